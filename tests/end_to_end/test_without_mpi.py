"""Jobs that never call MPI become one file, whoever starts them."""

import signal
import textwrap
import time
from pathlib import Path

import pytest

from harness import (
    PYTHON,
    RANKSCOPE,
    ctl,
    double,
    files_here,
    our_lines,
    profile,
    profile_and_kill,
    rankscope,
    recovered,
    run,
    running,
    script,
    start,
)
from reading import Trace

PRELUDE = """
import os, subprocess, sys, time
import fake_gpu as gpu
rank = int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
def work(name="k"):
    gpu.start(rank)
    gpu.launch(f"{name}{rank}", gpu.MS)
    gpu.synchronize()
def meet(size):
    open(f".came{rank}", "w").close()
    while not all(os.path.exists(f".came{other}") for other in range(size)):
        time.sleep(0.001)
"""


def task(source):
    return [PYTHON, "-c", PRELUDE + textwrap.dedent(source)]


def torchrun(workers, source, node=0, nodes=1):
    agent = [*script("fake_torchrun.py"), workers, node, nodes]
    return [RANKSCOPE, "run", "-o", "job.h5", "--", *agent, *task(source)]


def outputs():
    return [name for name in files_here() if not name.startswith(".")]


def kernels(path="job.h5"):
    trace = Trace(path)
    return [" ".join(trace.launches(process)) for process in range(trace.size)]


def test_tasks_that_leave_together_write_one_file_once():
    words = ["mpirun", "-n", 6, RANKSCOPE, "run", *task("work(); meet(6)")]
    (line,) = our_lines(run(*words, env=double()))
    (path,) = outputs()
    assert line.endswith(path) and kernels(path) == [f"k{rank}" for rank in range(6)]
    assert Trace(path).attributes["complete"] == 1


def test_a_task_under_a_shell_is_a_rank_and_its_child_stays_a_child():
    child = "subprocess.run([sys.executable, '-c', sys.argv[1] + 'work(\"c\")'])"
    command = [*task(f"work(); rank or {child}; meet(2)"), PRELUDE]
    assert our_lines(profile(2, "sh", "-c", '"$@"; true', "-", *command, env=double())) == []
    assert (outputs(), kernels()) == (["job.h5"], ["k0", "k1", "c0"])
    assert [row.parent for row in Trace().rows("processes")] == [-1, -1, 0]


def test_a_task_that_starts_after_the_others_have_left_completes_the_file():
    source = "while rank and not os.path.exists('job.h5'): time.sleep(0.001)\nwork()"
    profile(2, *task(source), env=double())
    assert (outputs(), kernels()) == (["job.h5"], ["k0", "k1"])


def test_a_task_without_a_gpu_is_a_rank_without_data():
    (line,) = our_lines(profile(2, *task("rank and work()"), env=double()))
    assert "rank 0 has no spool" in line and kernels() == ["", "k1"]


@pytest.mark.parametrize("counts_gpus", [{}, {"DOUBLE_COUNT_GPUS": 1}], ids=["", "counting GPUs"])
def test_torchruns_workers_are_the_ranks(counts_gpus):
    assert our_lines(run(*torchrun(3, "work(); meet(3)"), env=double() | counts_gpus)) == []
    assert (outputs(), kernels()) == (["job.h5"], ["k0", "k1", "k2"])


def on_two_nodes(source):
    agents = [start(*torchrun(2, source, node, 2), env=double()) for node in range(2)]
    for agent in agents:
        agent.communicate(timeout=60)
    for path in Path().glob(".came*"):
        path.unlink()


def test_torchrun_on_two_nodes_makes_one_file_that_no_earlier_run_gets_into():
    on_two_nodes("work('done'); meet(4)")
    on_two_nodes("work('killed'); time.sleep(0.6); os.kill(os.getpid(), 9)")
    on_two_nodes("work(); meet(4)")
    assert kernels() == [f"k{rank}" for rank in range(4)]
    assert kernels(recovered()) == [f"k{rank}" for rank in range(4)]
    (earlier,) = (name for name in outputs() if name != "job.h5")
    assert kernels(earlier) == [f"killed{rank}" for rank in range(4)]


def test_one_torchrun_on_each_of_a_launchers_nodes():
    agent = " ".join(map(str, [*script("fake_torchrun.py"), 2, "$OMPI_COMM_WORLD_RANK", 2]))
    profile(2, "sh", "-c", agent + ' "$@"', "-", *task("work(); meet(4)"), env=double())
    assert (outputs(), kernels()) == (["job.h5"], [f"k{rank}" for rank in range(4)])


def test_a_killed_job_is_recovered_once_by_two_who_try():
    source = "work(); meet(2); print(flush=True); time.sleep(60)"
    profile_and_kill(2, *task(source), after_s=0.6, how=signal.SIGKILL, env=double())
    both = [start(RANKSCOPE, "recover", "job.h5") for _ in range(2)]
    assert sorted(each.wait() for each in both) == [0, 1]
    assert (outputs(), kernels(), Trace().attributes["complete"]) == (["job.h5"], ["k0", "k1"], 0)


def test_writing_later_gives_the_command_once():
    result = profile(3, *task("work(); meet(3)"), flags=["--write", "later"], env=double())
    (line,) = our_lines(result)
    assert "run: rankscope recover" in line
    run("mpirun", "-n", 2, RANKSCOPE, "recover", "job.h5")
    assert (outputs(), kernels()) == (["job.h5"], ["k0", "k1", "k2"])


def test_a_snapshot_has_the_ranks_and_children_that_the_file_will_have():
    source = """
        rank or subprocess.run([sys.executable, "-c", sys.argv[1] + "work('c')"])
        rank == 2 or work()
        meet(3)
        print(flush=True)
        while not os.path.exists("end"):
            time.sleep(0.01)
    """
    with running(3, *task(source), PRELUDE, env=double()):
        time.sleep(0.3)
        spools = Path("job.h5.spool").glob("*/family-0/*.spool")
        childs = min(spools, key=lambda path: path.stat().st_mtime)
        childs.rename(childs.with_name("-sorts-first.spool"))
        assert len(ctl("status")["ranks"]) == 2
        assert "used no GPU so far: rank 2." in rankscope("ctl", "job.h5", "status").stdout
        refusal = rankscope("ctl", "job.h5", "sample", "--ranks", 2, status=1)
        assert "none of those ranks has used a GPU" in refusal.stderr
        rankscope("ctl", "job.h5", "snapshot", "now.h5")
    assert kernels("now.h5") == kernels() == ["k0", "k1", "", "c0"]
