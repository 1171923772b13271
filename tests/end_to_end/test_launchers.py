"""Workers become the right ranks, however they are started."""

import os
import signal
import textwrap
import time
from pathlib import Path

import pytest

from harness import (
    PYTHON,
    RANKSCOPE,
    TIMING,
    built,
    ctl,
    double,
    files_here,
    our_lines,
    profile,
    rankscope,
    recovered,
    report,
    report_text,
    run,
    script,
    start,
)
from reading import Trace

RUN = [RANKSCOPE, "run", "-o", "job.h5", "--"]
WORKERS = script("launched_workers.py")
NAMED = ["forward0", "forward1", "forward2"]


def first_kernels(path="job.h5"):
    trace = Trace(path)
    return [next(iter(trace.launches(process)), "") for process in range(trace.size)]


def outputs():
    return [name for name in files_here() if not name.startswith(".")]


def finish(launches):
    for launch in launches:
        errors = launch.communicate(timeout=60)[1]
        assert (launch.returncode, errors) == (0, "")


def python(source):
    return [PYTHON, "-c", "import os, sys, time, fake_gpu as gpu\n" + textwrap.dedent(source)]


@pytest.mark.parametrize(
    ("style", "source"),
    [
        ("deepspeed", "variables"),
        ("lightning", "variables"),
        ("ray", "variables"),
        ("spawn", "NCCL"),
        ("fork", "NCCL"),
        ("forkserver", "NCCL"),
    ],
)
def test_the_workers_are_the_ranks_and_their_helpers_are_children(style, source):
    result = run(*RUN, *WORKERS, style, env=double() | {"NAMED": 1, "HELPERS": 1})
    assert our_lines(result) == []
    trace = Trace()
    assert outputs() == ["job.h5"]
    assert first_kernels() == [*NAMED, "decode0", "decode1", "decode2"]
    assert [row.parent for row in trace.rows("processes")] == [-1, -1, -1, 0, 1, 2]
    assert (trace.attributes["ranks_from"], trace.attributes["complete"]) == (source, 1)
    trace.assert_nccl_matched()
    assert report()["warnings"] == []


@pytest.mark.parametrize("style", ["lightning", "spawn"])
def test_workers_that_only_ask_mpi_for_its_size_are_still_one_job(style, tmp_path):
    (tmp_path / "libtorch_cpu.so").symlink_to(built("tests/libsite_plugin_5.so"))
    variables = {"NAMED": 1, "ASKS_MPI": 1, "LD_LIBRARY_PATH": tmp_path}
    assert our_lines(run(*RUN, *WORKERS, style, env=double() | variables)) == []
    assert (outputs(), first_kernels()) == (["job.h5"], NAMED)


def test_the_file_is_there_when_a_first_worker_has_left_that_does_not_wait_for_the_others():
    source = """
        import subprocess
        rank = int(os.environ.setdefault("LOCAL_RANK", "0"))
        gpu.start(rank)
        if rank == 0:
            other = os.environ | {"LOCAL_RANK": "1"}
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            subprocess.Popen(sys.orig_argv, env=other, **streams).stdout.readline()
        gpu.launch(f"k{rank}", gpu.MS)
        gpu.synchronize()
        if rank == 1:
            time.sleep(0.5)
            print(flush=True)
            time.sleep(0.5)
    """
    run(*RUN, *python(source), env=double())
    assert (outputs(), first_kernels()) == (["job.h5"], ["k0", "k1"])


def test_the_slow_worker_of_a_spawn_is_found():
    run(*RUN, *WORKERS, "spawn", env=double())
    assert [each["ranks"] for each in report()["findings"]][:1] == [[2]], TIMING


@pytest.mark.parametrize("inside", [False, True], ids=["around the loop", "in the loop"])
def test_a_shell_loop(inside):
    loop = ["sh", "-c", 'for i in 2 0 1; do "$@" $i & done; wait', "-"]
    words = [*loop, *RUN] if inside else [*RUN, *loop]
    assert our_lines(run(*words, *WORKERS, "told", env=double() | {"NAMED": 1})) == []
    assert (outputs(), first_kernels()) == (["job.h5"], NAMED)


def test_each_task_of_a_launcher_starts_workers_of_its_own():
    node = 'for i in $(seq $OMPI_COMM_WORLD_RANK 2 2); do "$@" $i & done; wait'
    profile(2, "sh", "-c", node, "-", *WORKERS, "told", env=double() | {"NAMED": 1})
    assert (outputs(), first_kernels()) == (["job.h5"], NAMED)


def test_two_jobs_with_one_output_stay_apart():
    def job(name):
        source = f"""
            rank = int(os.environ["RANK"])
            gpu.start(rank)
            gpu.launch(f"{name}{{rank}}", gpu.MS)
            open(f".came {name}{{rank}}", "w").close()
            while sum(each.startswith(".came") for each in os.listdir()) < 4:
                time.sleep(0.001)
            gpu.synchronize()
        """
        shared = double() | {"WORLD_SIZE": 2, "MASTER_PORT": ord(name)}
        return [start(*RUN, *python(source), env=shared | {"RANK": rank}) for rank in range(2)]

    for launch in job("a") + job("b"):
        launch.communicate(timeout=60)
    assert sorted(map(first_kernels, outputs())) == [["a0", "a1"], ["b0", "b1"]]


def lingering():
    environment = double() | {"NAMED": 1, "LINGER": 1}
    launches = [start(*RUN, *WORKERS, "told", rank, env=environment) for rank in (1, 2, 0)]
    pids = [int(launch.stdout.readline()) for launch in launches]
    time.sleep(0.7)
    return launches, pids


def test_ctl_finds_all_launches_and_knows_their_ranks():
    launches, _ = lingering()
    try:
        assert [each["rank"] for each in ctl("status")["ranks"]] == [0, 1, 2]
        asked = ctl("sample", "--ranks", 2, "--duration", "10ms", status=None)["ranks"]
        assert [(each["rank"], "launched since" in each["trouble"]) for each in asked] == [
            (2, True)
        ]
        rankscope("ctl", "job.h5", "snapshot", ".now.h5")
    finally:
        Path("end").touch()
        finish(launches)
    assert first_kernels(".now.h5") == first_kernels() == NAMED


def test_the_launches_of_a_killed_job_are_recovered_together():
    launches, pids = lingering()
    for launch, pid in zip(launches, pids, strict=True):
        os.kill(pid, signal.SIGKILL)
        launch.communicate()
    assert (first_kernels(recovered()), outputs()) == (NAMED, ["job.h5"])


MESH = """
    rank = int(sys.argv[1])
    gpu.start(rank)
    import fake_nccl as nccl
    nccl.rank = rank
    gpu.launch(f"k{rank}", gpu.MS)
    row, column = divmod(rank, 2)
    nccl.Communicator(1 + row, [2 * row, 2 * row + 1]).call("AllReduce", 8)
    nccl.Communicator(3 + column, [column, column + 2]).call("AllReduce", 16)
    gpu.synchronize()
"""


def test_workers_that_no_communicator_holds_together_are_ranks_in_some_order():
    loop = ["sh", "-c", 'for i in 0 1 2 3; do "$@" $i & done; wait', "-"]
    run(*RUN, *loop, *python(MESH), env=double())
    Trace().assert_nccl_matched()
    assert sorted(first_kernels()) == ["k0", "k1", "k2", "k3"]
    assert "may not be those that the program prints" in report_text()


def test_workers_that_cannot_be_told_apart_are_never_called_well():
    source = """
        gpu.start(int(sys.argv[1]))
        open(f".came{sys.argv[1]}", "w").close()
        while not (os.path.exists(".came0") and os.path.exists(".came1")):
            time.sleep(0.001)
        for _ in range(5):
            gpu.launch("forward", gpu.MS)
        gpu.synchronize()
    """
    run(*RUN, "sh", "-c", '"$@" 0 & "$@" 1; wait', "-", *python(source), env=double())
    text = report_text()
    assert "Several workers count as one rank" in text and "no imbalance" not in text


def test_members_that_were_not_recorded_are_missed():
    stranger = start(*WORKERS, "told", 2, env=double())
    command = ["sh", "-c", '"$@" $OMPI_COMM_WORLD_RANK', "-", *WORKERS, "told"]
    profile(2, *command, env=double())
    finish([stranger])
    text = report_text()
    assert "are not in this file" in text and "No rank steadily" not in text
