"""Spawned worlds, ranks without the preload, and what launchers do differently."""

from pathlib import Path

import pytest

from harness import (
    HYDRA,
    RANKSCOPE,
    STIFF,
    files_here,
    mpirun,
    our_lines,
    profile,
    program,
    python,
    report,
    run,
)
from reading import Trace


def test_each_spawned_world_writes_its_own_file():
    result = profile(1, program("spawner"))
    assert sorted(result.stdout.splitlines()) == ["42 hello", "42 plain", "42 plain"]
    assert our_lines(result) == []
    traces = {name: Trace(name) for name in files_here()}
    parent = traces.pop("job.h5")
    assert parent.calls()["MPI_Bcast"] == 2
    assert sorted(trace.size for trace in traces.values()) == [1, 2]
    for name, trace in traces.items():
        assert Path(name).match("job.*.h5")
        for call in trace.rows("mpi", function="MPI_Bcast"):
            assert trace.members(call.comm) == (list(range(trace.size)), [-1])
        assert trace.calls()["MPI_Bcast"] == trace.size


@pytest.mark.each_mpi
def test_the_file_waits_for_a_rank_that_ends_late():
    source = """
        import time
        world.Barrier()
        time.sleep(1.5 * world.rank)
        MPI.COMM_SELF.Barrier()
    """
    assert our_lines(profile(2, *python(source))) == []
    assert files_here() == ["job.h5"]
    trace = Trace()
    assert trace.attributes["complete"] == 1
    assert [trace.calls(rank)["MPI_Barrier"] for rank in range(2)] == [2, 2]


@pytest.mark.each_mpi
def test_the_analysis_is_the_same_under_the_launcher():
    command = [RANKSCOPE, "report", "--json", STIFF]
    assert mpirun(3, *command).stdout == run(*command).stdout


@pytest.mark.each_mpi
def test_a_rank_without_the_preload_hangs_nothing():
    command = python("world.Barrier()")
    run("mpirun", "-n", 1, *command, ":", "-n", 2, RANKSCOPE, "run", "-o", "job.h5", *command)
    assert files_here() == ["job.h5"]
    trace = Trace()
    assert [trace.calls(rank)["MPI_Barrier"] for rank in range(3)] == [0, 1, 1]
    assert HYDRA or [process.application for process in trace.rows("processes")] == [-1, 1, 1]
    assert report()["warnings"][0] == "Rank 0: no data."
