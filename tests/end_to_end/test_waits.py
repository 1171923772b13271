"""No wait of the profiler's is unbounded. The jobs mostly sleep, so they run side by side."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import (
    BUILD,
    PYTHON,
    RANKSCOPE,
    SOURCE,
    built,
    double,
    file_system,
    files_here,
    mpi_io,
    our_lines,
    profile,
    program,
    python,
    rankscope,
    run,
)
from reading import Trace

STALL = "world.Barrier(); time.sleep(0.4); open('stall', 'w').close(); world.Barrier()"
BUDGET = {"RANKSCOPE_WRITE_BUDGET": "2s"}


def stalling(source=STALL, **variables):
    source += "; MPI.Finalize(); rank or print('done', MPI.Is_finalized())"
    return 3, python(source), variables


def slow_pmix(rank):
    shim = {"LD_PRELOAD": built("tests/libslow_pmix.so"), "SLOW_RANK": rank}
    return 4, [program("ways_in"), "barriers"], shim


@pytest.fixture(scope="module")
def ended(tmp_path_factory):
    """Goes to the folder of one of these jobs, and gives its result."""
    stall = {"LD_PRELOAD": built("tests/libfile_system.so")} | BUDGET
    jobs = {
        "start": stalling(FS_STALL_OPEN=".spool", **stall),
        "spool": stalling(FS_STALL_WRITE=".spool", **stall),
        "creation": stalling(FS_STALL_OPEN=".partial", **stall),
        "ompio": stalling(FS_STALL_WRITE=".partial", **stall, **mpi_io("ompio")),
        "romio": stalling(FS_STALL_WRITE=".partial", **stall, **mpi_io("romio")),
        "callback": (3, [program("ways_in"), "callback"], {}),
        "pmix 0": slow_pmix(0),
        "pmix 1": slow_pmix(1),
        "pmix 3": slow_pmix(3),
    }
    folders = {name: tmp_path_factory.mktemp("job") for name in jobs}
    (folders["start"] / "stall").touch()

    def run_job(name):
        ranks, command, variables = jobs[name]
        variables |= {"FS_FOLDER": folders[name], "OMPI_MCA_mpi_yield_when_idle": 1}
        return profile(ranks, *command, env=variables, cwd=folders[name], timeout=120)

    with ThreadPoolExecutor(len(jobs)) as pool:
        results = {name: pool.submit(run_job, name) for name in jobs}

    def enter(name):
        os.chdir(folders[name])
        return results[name].result()

    return enter


def test_a_disk_that_stalls_from_the_start_leaves_the_job_unrecorded(ended):
    result = ended("start")
    (line,) = our_lines(result)
    assert (result.stdout, "unrecorded" in line) == ("done True\n", True)


@pytest.mark.parametrize("step", ["spool", "creation", "ompio", "romio"])
def test_a_job_ends_on_a_stalled_disk_and_its_records_are_kept(ended, step):
    result = ended(step)
    assert result.stdout == "done True\n"
    assert "rankscope recover" in our_lines(result)[-1]
    os.remove("stall")
    assert "3 ranks" in rankscope("report", "job.h5").stdout
    assert files_here() == ["job.h5"]
    assert all(Trace().calls(rank)["MPI_Barrier"] >= 1 for rank in range(3))


@pytest.mark.parametrize("name", ["callback", "pmix 0", "pmix 1", "pmix 3"])
def test_ranks_that_get_different_answers_end_and_are_all_recorded(ended, name):
    assert our_lines(ended(name)) == []
    trace = Trace()
    assert (files_here(), trace.attributes["complete"]) == (["job.h5"], 1)
    assert trace.calls()["MPI_Barrier"] == 3 * trace.size


@pytest.mark.parametrize(
    "command",
    [
        [RANKSCOPE, "report", "job.h5"],
        [RANKSCOPE, "whatif", "job.h5"],
        [RANKSCOPE, "check", "job.h5"],
        [RANKSCOPE, "diff", "job.h5", "job.h5"],
        [RANKSCOPE, "export", "job.h5", "--perfetto", os.devnull],
        [PYTHON, "-c", f"import rankscope; rankscope.Trace('job.h5', command='{RANKSCOPE}')"],
    ],
    ids=["report", "whatif", "check", "diff", "export", "python"],
)
def test_past_its_budget_a_job_leaves_the_file_to_the_first_command(command):
    heat = [BUILD / "examples/heat_cpu", "--steps", 5]
    (line,) = our_lines(profile(2, *heat, flags=["--write-budget", "1ms"]))
    assert "budget" in line and files_here() == ["job.h5.spool"]
    run(*command, env={"PYTHONPATH": SOURCE / "analysis/python"})
    assert (files_here(), Trace().attributes["complete"]) == (["job.h5"], 1)


def test_a_helper_that_hangs_is_not_waited_for():
    shutil.copytree(BUILD / "lib", "lib")
    os.mkdir("bin")
    Path("bin/rankscope").write_text("#!/bin/sh\nexec sleep 600\n")
    Path("bin/rankscope").chmod(0o755)
    variables = {"LD_PRELOAD": Path("lib/librankscope.so").resolve(), "RANKSCOPE_OUTPUT": "job.h5"}
    (line,) = our_lines(run(program("gpu_user"), env=double() | variables | BUDGET, status=3))
    assert "rankscope recover" in line
    rankscope("report", "job.h5")
    assert Trace().launches()["first"] == 1


def test_the_budget_holds_without_mpi_too():
    words = ["run", "-o", "job.h5", "--write-budget", "1ms", program("gpu_user")]
    (line,) = our_lines(rankscope(*words, env=double(), status=3))
    assert "budget" in line and files_here() == ["job.h5.spool"]
    rankscope("report", "job.h5")
    assert Trace().launches()["first"] == 1


def test_a_process_without_mpi_exits_on_a_stalled_disk():
    source = """import fake_gpu as gpu, time
gpu.start(0); gpu.launch("k", gpu.MS); gpu.synchronize(); time.sleep(0.6); open("stall", "w")"""
    variables = double() | file_system(stall_write=".spool") | BUDGET
    rankscope("run", "-o", "job.h5", PYTHON, "-c", source, env=variables)
    os.remove("stall")
    rankscope("report", "job.h5")
    assert Trace().launches() == {"k": 1}
