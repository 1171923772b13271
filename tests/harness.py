"""Runs jobs under the built product. RANKSCOPE_TEST_BUILD names the build folder.

For MPICH's family, RANKSCOPE_TEST_HYDRA names its launcher, and RANKSCOPE_TEST_PROGRAMS a build
whose test programs are linked to it."""

import contextlib
import importlib.util
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

TESTS = Path(__file__).resolve().parent
SOURCE = TESTS.parent
BUILD = Path(os.environ.get("RANKSCOPE_TEST_BUILD", SOURCE / "build")).resolve()
HYDRA = os.environ.get("RANKSCOPE_TEST_HYDRA")
PROGRAMS = Path(os.environ.get("RANKSCOPE_TEST_PROGRAMS", BUILD)).resolve()
WRITER = "recover" if HYDRA else "collective"  # of a healthy job
RANKSCOPE = BUILD / "bin/rankscope"
PRELOAD = BUILD / "lib/librankscope.so"
INJECTION = BUILD / "lib/librankscope_cuda.so"
RECORDED = TESTS / "traces"
STIFF = RECORDED / "heat-stiff.h5"
PYTHON = sys.executable
THOROUGH = bool(os.environ.get("RANKSCOPE_TEST_THOROUGH"))
CORES = len(os.sched_getaffinity(0))

# The message of an assertion that stolen time can upset, and the start of a reason to skip that is
# not a missing dependency. conftest.py looks for both.
TIMING = "the times are not as planted"
DOES_NOT_APPLY = "does not apply:"

# Unbuffered, Python writes a line and its end separately, so the lines of several ranks get mixed.
NOT_INHERITED = ("RANKSCOPE_", "PYTHONUNBUFFERED")

ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)},
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",  # spares each rank the search for network hardware
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONPATH": str(TESTS / "programs"),
    "OPENBLAS_NUM_THREADS": "1",
}


if HYDRA:
    ENVIRONMENT |= {
        "HYDRA": HYDRA,
        "PATH": f"{TESTS / 'hydra'}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(PROGRAMS / "tests/mpi"),
        "MPI4PY_MPIABI": "mpich",
        "UCX_TLS": "self,posix",
        "I_MPI_FABRICS": "shm",
    }


def built(path):
    """A file that needs an optional part of the build, such as CUDA or Fortran."""
    folder = BUILD if path.startswith("lib/") else PROGRAMS
    if not (folder / path).exists():
        pytest.skip(f"this build has no {path}")
    return folder / path


def program(name):
    return built(f"tests/{name}")


def script(name):
    return [PYTHON, TESTS / "programs" / name]


def needs(command):
    if not shutil.which(command):
        pytest.skip(f"{command} is not installed")
    return command


def needs_modules(*names):
    if missing := [name for name in names if not importlib.util.find_spec(name)]:
        pytest.skip(f"Python lacks {' and '.join(missing)}")


def start(*command, env=None, stdin=subprocess.DEVNULL, **options):
    return subprocess.Popen(
        [str(word) for word in command],
        env=ENVIRONMENT | {name: str(value) for name, value in (env or {}).items()},
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        **options,
    )


def run(*command, status=0, timeout=60, **options):
    """Checks the exit status, unless it is given as None."""
    process = start(*command, **options)
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.terminate()  # so that mpirun takes its ranks with it
        pytest.fail(f"hung: {command}\n{process.communicate(timeout=20)}")
    assert status in (None, process.returncode), f"{process.returncode}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def mpirun(ranks, *command, **options):
    return run("mpirun", "-n", ranks, *command, **options)


def needs_namespaces():
    if run("unshare", "--net", "--uts", "--mount", needs("ip"), "link", status=None).returncode:
        pytest.skip("making namespaces needs root")


def on_two_hosts(*arguments, **options):
    """mpirun, with the hosts "left" and "right"."""
    needs_namespaces()
    return run(TESTS / "two_hosts", *arguments, **options)


def profile(ranks, *command, output="job.h5", flags=(), **options):
    return mpirun(ranks, RANKSCOPE, "run", "-o", output, *flags, "--", *command, **options)


def mpi_io(name):
    """The variable that makes Open MPI use "ompio" or "romio"."""
    if name == "romio":
        version = run("ompi_info").stdout.partition("io: romio")[2].split()[:1]
        name += version[0] if version else pytest.skip("this Open MPI has no ROMIO")
    return {"OMPI_MCA_io": name}


def file_system(**habits):
    """The variables that give the current folder those of tests/programs/file_system.c."""
    shim = {"LD_PRELOAD": built("tests/libfile_system.so"), "FS_FOLDER": Path.cwd()}
    return shim | {f"FS_{name.upper()}": value for name, value in habits.items()}


def children_of(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    return sorted(int(pid) for task in tasks for pid in task.read_text().split())


def ranks_of(launcher):
    """Hydra's are the children of its proxy."""
    children = children_of(launcher)
    return (
        [pid for each in children for pid in children_of(SimpleNamespace(pid=each))]
        if HYDRA
        else children
    )


def show_and_end(job):
    """For a failure that may be a hang: prints where each thread is, and what the job has said."""
    for pid in ranks_of(job) if shutil.which("eu-stack") else []:
        print(run("eu-stack", "--module", "--pid", pid, status=None).stdout)
    job.terminate()
    print(job.communicate(timeout=20)[1])


def profile_and_kill(
    ranks, *command, after_s, how=signal.SIGKILL, victims=None, flags=(), meanwhile=None, **options
):
    """Signals the ranks some time after the program's first line. Returns the wall time of that."""
    words = ["mpirun", "-n", ranks, "--mca", "odls_base_sigkill_timeout", 0]
    words += ["--mca", "opal_signal", ""]  # its backtrace deadlocks if the signal lands in malloc
    launcher = start(*words, RANKSCOPE, "run", "-o", "job.h5", *flags, "--", *command, **options)
    try:
        assert launcher.stdout.readline(), launcher.stderr.read()
        handles = [os.pidfd_open(pid) for pid in ranks_of(launcher)[:victims]]
        time.sleep(after_s)
        if meanwhile:
            meanwhile()
        killed_ns = time.time_ns()
        for handle in handles:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, how)
            os.close(handle)
        launcher.communicate(timeout=30)
    finally:
        launcher.terminate()
    return killed_ns


@contextlib.contextmanager
def running(ranks, *command, flags=(), launcher=None, **options):
    """A job that has printed its first line. It must end well once there is a file "end"."""
    words = [*(launcher or ["mpirun", "-n", ranks]), RANKSCOPE, "run", "-o", "job.h5", *flags]
    job = start(*words, "--", *command, **options)
    try:
        assert job.stdout.readline(), job.stderr.read()
        yield job
        Path("end").touch()
        job.errors = job.communicate(timeout=60)[1]
        assert job.returncode == 0, job.errors
    finally:
        if job.poll() is None:
            show_and_end(job)


def ctl(*words, **options):
    result = rankscope("ctl", "job.h5", *words, "--json", **options)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def python(source, *, gpu=False):
    """A command that runs the source with `MPI`, `world`, `rank` and perhaps the double's `gpu`."""
    lines = ["import os, sys, time", "from mpi4py import MPI", "world = MPI.COMM_WORLD"]
    lines += ["rank = world.rank", *(["import fake_gpu as gpu", "MS = gpu.MS"] if gpu else [])]
    return [PYTHON, "-c", "\n".join([*lines, textwrap.dedent(source)])]


def double():
    """The variables that give a process the CUDA double."""
    folder = built("tests/double/libcuda.so.1").parent
    return {"DOUBLE_DRIVER": folder / "libcuda.so.1", "RANKSCOPE_CUPTI": folder / "libcupti.so"}


def profile_on_double(ranks, source, *, env=None, **options):
    return profile(ranks, *python(source, gpu=True), env=double() | (env or {}), **options)


def nccl_variables():
    """Those that keep NCCL and PyTorch's rendezvous on the loopback interface."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": unused.getsockname()[1]}
    shim = {"LD_PRELOAD": built("tests/libloopback_only.so")}
    return address | shim | {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1}


def rankscope(*arguments, **options):
    return run(RANKSCOPE, *arguments, **options)


def recovered(path="job.h5"):
    """Ages the spools first, since `recover` waits to see whether a fresh one is still written."""
    for spool in filter(Path.is_file, Path(f"{path}.spool").rglob("*.spool")):
        os.utime(spool, ns=(spool.stat().st_mtime_ns - 3600 * 10**9,) * 2)
    rankscope("recover", path)
    return path


def report(path="job.h5", *flags):
    return json.loads(rankscope("report", "--json", path, *flags).stdout)


def inside(name):
    """What the report says of a kernel's counters and samples."""
    return next(each for each in report()["inside_kernels"] if each["name"] == name)


def whatif(*flags, path="job.h5"):
    return json.loads(rankscope("whatif", "--json", path, *flags).stdout)


def report_text(path="job.h5"):
    """On one line."""
    return " ".join(rankscope("report", path).stdout.split())


def our_lines(result):
    return [line for line in result.stderr.splitlines() if line.startswith("rankscope: ")]


def files_here():
    return sorted(os.listdir())
