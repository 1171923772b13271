"""GPU work in child processes, and after MPI_Finalize."""

import time
from pathlib import Path

import pytest

from harness import (
    INJECTION,
    PYTHON,
    TIMING,
    WRITER,
    double,
    files_here,
    our_lines,
    profile,
    program,
    rankscope,
    recovered,
    report,
    run,
)
from reading import Trace

WORKER = """
import multiprocessing, os, subprocess, sys, time
import fake_gpu as gpu

def work(name, launches=1, ms=1, number=0):
    gpu.start(number)
    for _ in range(launches):
        gpu.launch(name, ms * gpu.MS)
    gpu.synchronize()

def command(source):
    prelude = f"import sys; sys.path[0] = {os.getcwd()!r}; from worker import *; "
    return [sys.executable, "-c", prelude + source]

def in_process(method, *arguments):
    process = multiprocessing.get_context(method).Process(target=work, args=arguments)
    process.start()
    return process
"""
WITH_MPI = "from mpi4py import MPI; world = MPI.COMM_WORLD; rank = world.rank\n"


def script(source):
    Path("worker.py").write_text(WORKER)
    return [PYTHON, "-c", "from worker import *\n" + source]


def by_process(path="job.h5"):
    trace = Trace(path)
    return [(row.parent, trace.launches(i)) for i, row in enumerate(trace.rows("processes"))]


def wait_for(path):
    deadline = time.monotonic() + 20
    while files_here().count(path) == 0 or "job.h5.spool" in files_here():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    "statement",
    [
        "in_process('fork', name, 3).join()",
        "in_process('spawn', name, 3).join()",
        "in_process('forkserver', name, 3).join()",
        "import shlex; os.system(shlex.join(command(f'work({name!r}, 3)')))",
        "subprocess.run(command(f'work({name!r}, 3)'), env=dict(os.environ), cwd='/')",
        "subprocess.run(command(f'work({name!r}, 3)'), env={k: v for k, v in os.environ.items()"
        " if not k.startswith(('OMPI', 'PMIX'))})",
    ],
    ids=["fork", "spawn", "forkserver", "system", "elsewhere", "scrubbed"],
)
@pytest.mark.each_mpi
def test_a_child_appears_under_its_rank(statement):
    source = WITH_MPI + f"name = f'child of {{rank}}'; {statement}; work('own'); world.Barrier()"
    assert our_lines(profile(2, *script(source), env=double())) == []
    assert files_here() == ["job.h5", "worker.py"]
    assert by_process() == [(-1, {"own": 1})] * 2 + [(r, {f"child of {r}": 3}) for r in range(2)]
    trace = Trace()
    assert (trace.attributes["writer"], trace.attributes["complete"]) == (WRITER, 1)
    (barrier,) = trace.rows("mpi", 0, function="MPI_Barrier")
    assert all(kernel.end < barrier.end for kernel in trace.rows("kernels"))
    assert len(report()["ranks"]) == 2


def test_a_child_from_before_mpi_init_is_kept():
    profile(2, *script("in_process('spawn', 'early').join()\n" + WITH_MPI), env=double())
    assert by_process() == [(-1, {})] * 2 + [(rank, {"early": 1}) for rank in range(2)]


@pytest.mark.quiet
def test_a_childs_extra_work_is_held_against_its_rank():
    source = (
        "in_process('fork', 'solve', 20, 30 if rank == 1 else 10, rank).join(); world.Barrier()"
    )
    profile(3, *script(WITH_MPI + source), env=double())
    finding = report()["findings"][0]
    assert (finding["cause"], finding["ranks"], finding["name"]) == ("more_work", [1], "solve"), (
        TIMING
    )


def test_forks_beside_busy_threads_neither_deadlock_nor_repeat_records():
    result = profile(1, program("forks"), env=double())
    assert (our_lines(result), files_here()) == ([], ["job.h5"])
    trace = Trace()
    assert trace.calls()["MPI_Barrier"] == 40
    names = trace.tables["nvtx"]["name"].tolist()
    assert [names.count(name) for name in ("parent", "child", "busy")] == [
        1,
        10,
        int(result.stdout),
    ]
    assert by_process()[1:] == [(0, {"in a child": 1})] * 10


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_of_a_program_without_mpi_share_one_file(method):
    source = f"for name in 'ab': in_process({method!r}, name).join()"
    assert our_lines(rankscope("run", "-o", "job.h5", *script(source), env=double())) == []
    assert files_here() == ["job.h5", "worker.py"]
    assert by_process() == [(-1, {"a": 1}), (0, {"b": 1})]


def test_the_injection_alone_follows_a_child():
    source = "work('parent'); subprocess.run(command('work(\"child\")'))"
    variables = {"CUDA_INJECTION64_PATH": INJECTION, "RANKSCOPE_OUTPUT": "job.h5"}
    run(*script(source), env=double() | variables)
    assert by_process() == [(-1, {"parent": 1}), (0, {"child": 1})]


def test_a_program_under_a_shell_gets_its_file_when_the_shell_exits():
    rankscope(
        "run",
        "-o",
        "job.h5",
        "sh",
        "-c",
        '"$@"; exit 6',
        "-",
        *script("work('k')"),
        env=double(),
        status=6,
    )
    assert by_process() == [(-1, {"k": 1})]


@pytest.mark.parametrize("before", ["", "work('before');"], ids=["cuda later", "cuda earlier"])
def test_work_after_mpi_finalize_gets_a_file_of_its_own(before):
    source = WITH_MPI + f"{before}MPI.Finalize(); rank or work('after', 2)"
    (line,) = our_lines(profile(2, *script(source), env=double()))
    assert "job.rank-0.h5" in line
    assert files_here() == ["job.h5", "job.rank-0.h5", "worker.py"]
    assert Trace().launches() == ({"before": 2} if before else {})
    late = Trace("job.rank-0.h5")
    assert (late.launches(), late.rows("gpus")[0].model) == ({"after": 2}, "test double")
    assert late.assert_kernels_lie_between_launch_and_synchronise() == 2


def test_a_synchronise_after_mpi_finalize_makes_no_file():
    source = WITH_MPI + "work('k'); MPI.Finalize(); gpu.synchronize(); time.sleep(0.3)"
    assert our_lines(profile(1, *script(source), env=double())) == []
    assert files_here() == ["job.h5", "worker.py"]


def test_a_child_that_outlives_the_job_is_in_both_files():
    child = "os.setsid(); work('early'); print(flush=True); parent = os.getppid()\n"
    child += "while os.getppid() == parent: time.sleep(0.02)\nwork('late')"
    source = f"subprocess.Popen(command({child!r}), stdout=-1, stderr=-3).stdout.readline()"
    profile(1, *script(WITH_MPI + source), env=double())
    wait_for("job.late.h5")
    assert by_process() == [(-1, {}), (0, {"early": 1})]
    assert "a child process was still running" in " ".join(report()["warnings"])
    assert by_process("job.late.h5") == [(-1, {"early": 1, "late": 1})]


def test_a_killed_job_is_recovered_with_its_children():
    source = WITH_MPI + "in_process('fork', 'k').join(); time.sleep(0.3); os.kill(os.getpid(), 9)"
    profile(1, *script(source), env=double(), status=None)
    assert by_process(recovered()) == [(-1, {}), (0, {"k": 1})]


def test_a_killed_program_without_mpi_is_recovered():
    source = "work('k'); time.sleep(0.6); os.kill(os.getpid(), 9)"
    rankscope("run", "-o", "job.h5", *script(source), env=double(), status=-9)
    assert by_process(recovered()) == [(-1, {"k": 1})]
    assert Trace().attributes["complete"] == 0


def test_a_program_that_runs_another_in_its_place_keeps_both():
    source = "work('a'); time.sleep(0.4); words = command('work(\"b\")'); os.execv(words[0], words)"
    rankscope("run", "-o", "job.h5", *script(source), env=double())
    assert sorted(name for _, launches in by_process() for name in launches) == ["a", "b"]


@pytest.mark.parametrize("more", [{}, {"PMIX_NAMESPACE": "slurm.pmix.77.0", "PMIX_RANK": 0}])
def test_each_run_in_an_interactive_slurm_step_is_a_job_of_its_own(more):
    step = {"SLURM_JOB_ID": 77, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 1}
    for name in "ab":
        rankscope("run", "-o", "job.h5", *script(f"work({name!r})"), env=double() | step | more)
    assert (files_here(), by_process()) == (["job.h5", "worker.py"], [(-1, {"b": 1})])
