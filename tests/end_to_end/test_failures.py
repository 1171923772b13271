"""Whatever fails on our side, the job goes on, and the file or a message says what is missing."""

import itertools
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import (
    BUILD,
    DOES_NOT_APPLY,
    PYTHON,
    RANKSCOPE,
    SOURCE,
    THOROUGH,
    TIMING,
    built,
    double,
    files_here,
    mpirun,
    needs_namespaces,
    our_lines,
    profile,
    program,
    python,
    rankscope,
    recovered,
    report,
    run,
)
from reading import GAP_GPU, Trace

KERNELS = {"first": 1, "on a thread": 12}
INSTRUMENTS = {
    "--pc-sampling": "PCSampling",
    "--sample-metrics": "PmSampling",
    "--metrics=basic": "RangeProfiler",
}
STRIDE = 1 if THOROUGH else 97


def in_turn(attempt, numbers):
    """Yields each number's result and what failed, in a fresh folder, until nothing does."""
    top = Path.cwd()
    for number in numbers:
        os.mkdir(top / str(number))
        os.chdir(top / str(number))
        result = attempt(number)
        if not os.path.islink("failed"):
            return
        yield result, os.readlink("failed")


def assert_whole_or_explained(result, process=0):
    lines = our_lines(result)
    assert len(lines) <= 2
    if not os.path.exists("job.h5"):
        assert lines
        if "rankscope recover" not in lines[-1]:
            return
        recovered()
    trace = Trace()
    assert all(send.bytes == receive.bytes for send, receive in trace.messages()[0])
    assert not any("raise --buffer" in gap.reason for gap in trace.rows("gaps"))
    if trace.launches(process) != KERNELS:
        assert lines
        assert report()["warnings"] or lines[0].endswith("GPU work is not recorded: out of memory")


def run_alone(variables, *flags):
    result = rankscope(
        "run", "-o", "job.h5", *flags, program("gpu_user"), env=double() | variables, status=3
    )
    assert result.stdout == "result 0\n"
    return result


def test_each_cupti_call_may_fail():
    failed = set()
    for result, function in in_turn(lambda n: run_alone({"DOUBLE_FAIL": n}), itertools.count(1)):
        failed.add(function)
        assert len(our_lines(result)) <= 1
        assert files_here() == ["failed", "job.h5"]
        assert_whole_or_explained(result)
    assert len(failed) == 14  # all that a whole run calls, but the one that names errors


@pytest.mark.parametrize("mode", INSTRUMENTS)
def test_each_function_of_an_instrument_may_fail(mode):
    built("lib/rankscope/metrics")
    headers = "".join(path.read_text() for path in (SOURCE / "src/cuda").rglob("*.h"))
    names = re.findall(rf"X\((cupti{INSTRUMENTS[mode]}\w+)\)", headers)
    attempts = in_turn(lambda n: run_alone({"DOUBLE_FAIL": names[n]}, mode), range(len(names)))
    for name, (result, function) in zip(names, attempts, strict=True):
        assert (function, Trace().launches()) == (name, KERNELS)
        assert_whole_or_explained(result)
    assert len(names) >= 8


@pytest.mark.skipif(not THOROUGH, reason=f"{DOES_NOT_APPLY} it takes minutes")
@pytest.mark.parametrize("mode", INSTRUMENTS)
@pytest.mark.parametrize("variable", ["DOUBLE_FAIL", "FAIL_ALLOCATION"])
def test_each_cupti_call_and_allocation_may_fail_beside_an_instrument(mode, variable):
    built("lib/rankscope/metrics")
    shim = {"LD_PRELOAD": built("tests/libfailing_allocation.so")}
    shim = shim if variable == "FAIL_ALLOCATION" else {}
    for result, _ in in_turn(lambda n: run_alone(shim | {variable: n}, mode), itertools.count(1)):
        assert_whole_or_explained(result)
    assert int(Path.cwd().name) > 30


@pytest.mark.parametrize("cupti_version", [22, 130001])
def test_each_allocation_may_fail(cupti_version):
    numbers = itertools.count(1)
    variables = {"LD_PRELOAD": built("tests/libfailing_allocation.so")}
    variables |= {"DOUBLE_VERSION": cupti_version}
    libraries = set()
    for result, library in in_turn(
        lambda number: run_alone(variables | {"FAIL_ALLOCATION": number}), numbers
    ):
        libraries.add(Path(library).name)
        assert_whole_or_explained(result)
    assert libraries == {"librankscope.so", "librankscope_cuda.so"}


WITH_NCCL = """
import fake_gpu as gpu, fake_nccl as nccl
gpu.start(0)
world = nccl.Communicator()
replay = nccl.graph_of(lambda: world.call("AllReduce", 40))
for _ in range(3):
    with nccl.group():
        world.call("AllGather", 8)
        world.call("Broadcast", 16)
    replay()
gpu.synchronize()
world.destroy()
"""
IN_WINDOWS = """
import ctypes, os, fake_gpu as gpu
gpu.start(0)
for is_open in 3 * [True, False]:
    ctypes.CDLL(os.environ["DOUBLE_DRIVER"]).double_switch_profiler(is_open)
    gpu.launch("inside" if is_open else "outside", 1000)
    gpu.synchronize()
"""


@pytest.mark.parametrize("variable", ["DOUBLE_FAIL", "FAIL_ALLOCATION"])
@pytest.mark.parametrize(
    ("source", "flags", "is_whole"),
    [
        (
            WITH_NCCL,
            [],
            lambda trace: (
                len(trace.rows("nccl")) == 9 and all(row.correlation for row in trace.rows("nccl"))
            ),
        ),
        (IN_WINDOWS, ["--trigger", "cuda"], lambda trace: trace.launches() == {"inside": 3}),
    ],
    ids=["NCCL", "the edges of windows"],
)
def test_each_cupti_call_and_allocation_may_fail_around(source, flags, is_whole, variable):
    shim = {"LD_PRELOAD": built("tests/libfailing_allocation.so")}

    def attempt(number):
        command = [*flags, PYTHON, "-c", source + "print('done')"]
        result = rankscope(
            "run",
            "-o",
            "job.h5",
            *command,
            env=double() | shim | {variable: number, "RANK": 0, "WORLD_SIZE": 1},
        )
        assert result.stdout == "done\n"
        return result

    assert our_lines(attempt(0)) == [] and is_whole(Trace())
    for result, _ in in_turn(attempt, itertools.count(1, 1 if THOROUGH else 3)):
        if os.path.exists("job.h5"):
            rankscope("check", "job.h5", status=None if our_lines(result) else 0)
        assert our_lines(result) or is_whole(Trace())
    assert int(Path.cwd().name) > 30


def test_allocations_may_fail_on_one_rank_of_a_job():
    command = [RANKSCOPE, "run", "-o", "job.h5", program("gpu_user"), "mpi"]
    shim = f"LD_PRELOAD={built('tests/libfailing_allocation.so')}"

    def attempt(number):
        failing = ["env", shim, f"FAIL_ALLOCATION={number}", *command]
        first, second = (command, failing) if number % 2 else (failing, command)
        return mpirun(1, *first, ":", "-n", 1, *second, env=double())

    libraries = set()
    for result, library in in_turn(attempt, itertools.count(1, STRIDE)):
        libraries.add(Path(library).name)
        assert result.stdout == 2 * "result 4\n"
        assert_whole_or_explained(result, process=int(Path.cwd().name) % 2)
    assert {"librankscope.so", "store.so"} <= libraries


@pytest.mark.quiet
def test_a_cupti_failure_mid_run_keeps_what_came_before_and_blames_nobody():
    source = """
        gpu.start(rank)
        for step in range(60):
            if step == 45 and rank > 0:
                os.environ["DOUBLE_FAIL"] = "cuptiActivityGetNumDroppedRecords"
            gpu.launch("k", 20 * MS)
            gpu.synchronize()
            world.Barrier()
    """
    (line,) = our_lines(profile(3, *python(source, gpu=True), env=double()))
    assert "GPU work is not recorded from here on: CUPTI could not count" in line
    trace = Trace()
    assert [gap.rank for gap in trace.rows("gaps", kind=GAP_GPU)] == [1, 2]
    assert trace.launches(0)["k"] == trace.calls(1)["MPI_Barrier"] == 60
    assert trace.launches(1)["k"] >= 45
    assert report()["findings"] == [], TIMING


def test_a_read_only_folder_on_one_rank():
    needs_namespaces()
    command = [RANKSCOPE, "run", "-o", "job.h5", BUILD / "examples/heat_cpu", "--steps", 3]
    read_only = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount --bind -o ro "$PWD" "$PWD"; exec "$@"',
        "-",
    ]
    result = mpirun(2, *command, ":", "-n", 1, *read_only, *command)
    assert result.stdout.startswith("mean temperature")
    assert "Read-only file system. Rank 2 runs unrecorded" in our_lines(result)[0]
    assert files_here() == ["job.h5"]
    assert [Trace().calls(rank)["MPI_Allreduce"] for rank in range(3)] == [3, 3, 0]


def test_a_limit_on_file_size_kills_nothing():
    command = ["sh", "-c", 'ulimit -f 200; exec "$@"', "-", RANKSCOPE, "run", "-o", "job.h5"]
    result = mpirun(1, "--mca", "btl", "self", *command, *python("world.Barrier()"))
    assert "File too large" in our_lines(result)[-1]
    assert Trace(recovered()).calls()["MPI_Barrier"] == 1


def test_descriptors_that_the_program_reuses_are_neither_written_to_nor_closed():
    source = """
        import glob
        time.sleep(0.3)
        claims = [line.split()[6] for line in open("/proc/net/unix") if "@rankscope-" in line]
        marks = [".spool", *(f"socket:[{inode}]" for inode in claims)]
        paths = {int(os.path.basename(fd)): os.path.realpath(fd) for fd in glob.glob("/dev/fd/*")}
        ours = [fd for fd, path in paths.items() if any(mark in path for mark in marks)]
        for number in ours:
            os.dup2(os.open("own", os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
        world.Barrier()
        time.sleep(0.5)
        for number in ours:
            os.write(number, b"x")
    """
    (line,) = our_lines(profile(1, *python(source)))
    assert "the program has closed the spool's file descriptor" in line
    assert Path("own").read_text() == "xx"


def test_without_its_helper_the_data_is_kept():
    shutil.copytree(BUILD / "lib", "lib")
    variables = {"LD_PRELOAD": Path("lib/librankscope.so").resolve(), "RANKSCOPE_OUTPUT": "job.h5"}
    (line,) = our_lines(run(program("gpu_user"), env=double() | variables, status=3))
    assert "The data is kept" in line
    assert Trace(recovered()).launches() == KERNELS
