"""`rankscope doctor`, with one thing broken at a time."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import (
    BUILD,
    RANKSCOPE,
    TESTS,
    built,
    double,
    file_system,
    files_here,
    needs,
    needs_namespaces,
    run,
)

pytestmark = pytest.mark.system_mpi


def doctor(*before, command=RANKSCOPE, arguments=(), **variables):
    """By subject: the verdict, and the words with the remedy."""
    variables = {"TMPDIR": os.getcwd()} | variables
    result = run(*before, command, "doctor", *arguments, status=None, env=variables)
    found = re.findall(r"^(\S+) +(\S+(?: time)?) +(.*(?:\n .*)*)", result.stdout, re.M)
    checks = {subject: (verdict, " ".join(words.split())) for verdict, subject, words in found}
    assert result.returncode == any(verdict == "FAULT" for verdict, _ in checks.values())
    assert all("->" in words for verdict, words in checks.values() if verdict not in ("ok", "-"))
    return checks


def assert_says(checks, subject, verdict, *phrases):
    assert checks[subject][0] == verdict, checks
    assert all(phrase in checks[subject][1] for phrase in phrases), checks


def gpu():
    return {"LD_LIBRARY_PATH": double()["DOUBLE_DRIVER"].parent}


def test_a_sound_machine_passes_and_keeps_no_files():
    options = {"RANKSCOPE_WRITE": "later", "RANKSCOPE_OUTPUT": "mine.h5", "RANKSCOPE_DELAY": "1h"}
    checks = doctor(**gpu(), **options)
    subjects = ["install", "MPI", "PMIx", "HDF5", "output", "driver", "CUPTI"]
    assert [checks[subject][0] for subject in subjects] == ["ok"] * 7
    assert {"counters", "clock", "wall time"} < set(checks)
    assert files_here() == []


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"DOUBLE_INIT_ERROR": 100}, ("driver", "warning", "no visible GPU", "srun --gpus=1")),
        ({"DOUBLE_INIT_ERROR": 803}, ("driver", "FAULT", "error 803", "nvidia-smi")),
        ({"RANKSCOPE_CUPTI": "/absent.so"}, ("CUPTI", "FAULT", "/absent.so", "RANKSCOPE_CUPTI")),
        ({"DOUBLE_VERSION": 17}, ("CUPTI", "FAULT", "older than CUDA 12")),
        ({"CUDA_INJECTION64_PATH": "/other.so"}, ("CUPTI", "FAULT", "another tool", "Unset")),
        ({"OMPI_MCA_pml": "absent"}, ("MPI", "FAULT", "a job of 2 ranks failed", "absent")),
        ({"RANKSCOPE_BUFFER": "lots"}, ("options", "FAULT", "RANKSCOPE_BUFFER: 'lots'")),
        ({"RANKSCOPE_BUFER": "1M"}, ("options", "warning", "RANKSCOPE_BUFFER")),
        ({"TMPDIR": "/absent"}, ("TMPDIR", "FAULT", "cannot write in /absent")),
    ],
)
@pytest.mark.quiet
def test_a_fault_is_named_with_its_remedy(variables, expected):
    assert_says(doctor(**gpu(), **variables), *expected)


def test_a_missing_or_foreign_mpirun_is_a_fault():
    os.symlink(shutil.which("timeout"), "timeout")
    assert_says(doctor(PATH=os.getcwd()), "MPI", "FAULT", "there is no mpirun", "PATH")
    Path("mpirun").write_text("#!/bin/sh\necho Another MPI; exit 1")
    Path("mpirun").chmod(0o755)
    assert_says(doctor(PATH=os.getcwd()), "MPI", "FAULT", "mpirun says: Another MPI")


@pytest.mark.system_mpi
def test_it_tries_the_family_of_the_mpirun_on_the_path():
    os.symlink(TESTS / "hydra/mpirun", "mpirun")
    variables = {"HYDRA": shutil.which(needs("mpiexec.mpich")), "UCX_TLS": "self,posix"}
    result = doctor(PATH=f"{os.getcwd()}:{os.environ['PATH']}", **variables)
    assert_says(result, "MPI", "ok", "MPICH")


def test_without_pmix_or_a_collective_write_it_warns():
    assert_says(doctor(LD_PRELOAD=built("tests/libno_pmix.so")), "PMIx", "warning", "external")
    assert_says(doctor("prlimit", f"--fsize={2**32}"), "HDF5", "warning", "ulimit -f")
    losing = doctor(LD_PRELOAD=built("tests/liblost_writes.so"))
    assert_says(losing, "HDF5", "warning", "one process wrote", "MPI-IO")


def test_the_outputs_file_system_is_tried():
    os.mkdir("runs")
    nfs = file_system(nfs=1) | {"FS_FOLDER": Path("runs").resolve()}
    assert_says(doctor(**nfs), "output", "ok", os.getcwd())
    assert_says(doctor(**nfs, RANKSCOPE_OUTPUT="runs/%j.h5"), "output", "warning", "runs", "NFS")
    assert_says(doctor(arguments=["absent"]), "output", "FAULT", "cannot write in absent")
    assert (files_here(), os.listdir("runs")) == (["runs"], [])


def test_a_sound_mpirun_may_say_anything_of_its_version():
    real = shutil.which("mpirun")
    Path("mpirun").write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo PRRTE || exec {real} "$@"')
    Path("mpirun").chmod(0o755)
    assert_says(doctor(PATH=f"{os.getcwd()}:{os.environ['PATH']}"), "MPI", "ok")


def test_a_broken_install_is_a_fault():
    run("cmake", "--install", BUILD, "--prefix", "here")
    os.remove("here/lib/rankscope/openmpi/store.so")
    Path("here/lib/librankscope_cuda.so").unlink(missing_ok=True)
    checks = doctor(command="here/bin/rankscope", **gpu())
    assert_says(checks, "HDF5", "FAULT", "store.so", "Install rankscope again")
    assert_says(checks, "CUPTI", "FAULT", "built without CUDA")
    os.rename("here", "a b")
    assert_says(doctor(command="a b/bin/rankscope"), "install", "FAULT", "space or colon")


def test_restricted_counters_and_an_unstable_counter_are_found():
    needs_namespaces()
    source = "/sys/devices/system/clocksource/clocksource0"
    setup = f"""mount -t tmpfs none /proc/driver && mount -t tmpfs none {source} &&
        mkdir /proc/driver/nvidia && echo 'RmProfilingAdminOnly: 1' >/proc/driver/nvidia/params &&
        echo hpet >{source}/current_clocksource && exec "$@" """
    planted = ["unshare", "--mount", "sh", "-c", setup, "-"]
    checks = doctor(*planted, "setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin")
    assert_says(checks, "counters", "warning", "NVreg_RestrictProfilingToAdminUsers=0")
    assert "monotonic" in checks["clock"][1]  # as the remedy, or since the CPU has no counter
    checks = doctor(*planted, RANKSCOPE_CLOCK="monotonic")
    assert_says(checks, "counters", "ok", "such as this user")
    assert checks["clock"][0] != "FAULT"
