"""A killed job's spool becomes the file."""

import os
import random
import shutil
import signal
from pathlib import Path

import pytest

from harness import (
    RANKSCOPE,
    THOROUGH,
    TIMING,
    double,
    files_here,
    mpirun,
    needs_namespaces,
    our_lines,
    profile,
    profile_and_kill,
    program,
    python,
    rankscope,
    recovered,
    report,
    report_text,
    run,
)
from reading import Trace

pytestmark = pytest.mark.each_mpi
KILLS = 200 if THOROUGH else 6
SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV]


def missing_s(trace, killed_ns, table="mpi"):
    ends = [max(row.end for row in trace.rows(table, rank)) for rank in range(trace.size)]
    return (killed_ns - trace.attributes["start_unix_ns"] - min(ends)) / 1e9


def spools():
    return sorted(Path("job.h5.spool").glob("*/rank-*.spool"))


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_any_moment_recovers_to_a_valid_file(seed):
    """Every other kill is aimed at the final write, which begins after 0.4 s."""
    choose = random.Random(seed)
    moment = choose.uniform(0.4, 0.7) if seed % 2 else choose.uniform(0.05, 0.4)
    options = {"how": choose.choice(SIGNALS)}
    options |= {
        "flags": choose.choice([[], ["--max-size", "1MiB"]]),
        "victims": choose.choice([1, 2]),
    }
    profile_and_kill(2, program("ring"), 0.4, 0, after_s=moment, **options)
    print("left by the kill:", [name.rpartition(".")[2] for name in files_here()])
    if spools():
        mpirun(2, RANKSCOPE, "recover", "job.h5") if seed % 3 == 0 else recovered()
    assert [name for name in files_here() if name != "job.h5.spool"] == ["job.h5"]
    assert spools() == []
    assert "received before they were sent: 0" in rankscope("check", "job.h5").stdout
    assert all(rank["has_data"] for rank in report()["ranks"])


@pytest.mark.parametrize("how", SIGNALS)
def test_at_most_two_seconds_are_missing(how):
    killed_ns = profile_and_kill(2, program("ring"), 60, 1000, after_s=2.2, how=how)
    assert "building job.h5 from the spool" in rankscope("report", "job.h5").stderr
    trace = Trace()
    assert files_here() == ["job.h5"]
    assert (trace.attributes["complete"], trace.attributes["writer"]) == (0, "recover")
    assert missing_s(trace, killed_ns) < 2
    for rank in range(2):
        sequences = [row.sequence for row in trace.rows("mpi", rank, function="MPI_Send")]
        assert sequences == list(range(len(sequences)))
    assert report()["ending"]["hung"] is False
    assert "no sign of a hang" in report_text()
    assert report()["clock_error_ns"] is not None


@pytest.mark.quiet
def test_the_straggler_of_a_killed_job_is_still_named():
    source = """
        gpu.start(rank)
        print(flush=True)
        while True:
            gpu.launch("solve", (16 if rank == 1 else 8) * MS)
            gpu.synchronize()
            world.Barrier()
    """
    killed_ns = profile_and_kill(3, *python(source, gpu=True), after_s=2.2, env=double())
    assert missing_s(Trace(recovered()), killed_ns, "kernels") < 2, TIMING
    (finding,) = report()["findings"]
    assert (finding["cause"], finding["ranks"], finding["name"]) == ("more_work", [1], "solve"), (
        TIMING
    )


def test_an_abort_is_recorded_with_everything_before_it():
    source = (
        "world.Barrier(); time.sleep(0.3); MPI.Pcontrol(2); rank or world.Abort(9); world.Barrier()"
    )
    (line,) = our_lines(profile(2, *python(source), status=9))
    assert "rank 0 aborts the job. The data is kept; run: rankscope recover" in line
    calls = Trace(recovered()).rows("mpi", 0)
    assert [(call.function, call.tag) for call in calls[-2:]] == [
        ("MPI_Pcontrol", 2),
        ("MPI_Abort", 9),
    ]
    assert "Rank 0 aborted the job" in report_text()


def test_the_programs_signal_handlers_and_mask_are_untouched():
    source = """
        wanted = "SigBlk", "SigIgn", "SigCgt"
        print(*(line for line in open("/proc/self/status") if line.startswith(wanted)))
    """
    assert profile(1, *python(source)).stdout == mpirun(1, *python(source)).stdout


def test_a_handler_that_exits_at_once_still_flushes():
    source = """
        import signal
        signal.signal(signal.SIGTERM, lambda *_: os._exit(4))
        world.Barrier()
        signal.raise_signal(signal.SIGTERM)
    """
    profile(1, *python(source), status=4)
    assert Trace(recovered()).calls()["MPI_Barrier"] == 1


def test_a_running_job_is_left_alone():
    def try_too_early():
        assert "is still running" in rankscope("recover", "job.h5", status=1).stderr

    profile_and_kill(1, program("ring"), 60, 1000, after_s=0.1, meanwhile=try_too_early)
    assert Trace(recovered()).calls()["MPI_Send"] > 1000


def test_an_older_file_points_to_a_later_run_and_gives_way_once_that_has_ended():
    def read_too_early():
        assert "run: rankscope recover job.h5" in report()["warnings"][0]

    profile(1, program("ring"), 0, 0)
    profile_and_kill(1, program("ring"), 60, 1000, after_s=0.1, meanwhile=read_too_early)
    profile_and_kill(2, program("ring"), 60, 1000, after_s=0.1)
    assert len(report()["ranks"]) == 2
    assert "job.h5 is newer than this run, of the same" in rankscope("recover", "job.h5").stderr
    assert sorted(Trace(name).size for name in files_here()) == [1, 2]
    assert Trace().size == 2


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ring")
    result = profile(
        3, program("ring"), 0.7, 50, flags=["--write", "later", "--no-stacks"], cwd=folder
    )
    return folder, int(result.stdout.split()[1])


@pytest.fixture
def sends(ring):
    """Leaves the spools of three ranks, and returns how many messages each sent."""
    folder, count = ring
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    return count


@pytest.mark.sanitized
@pytest.mark.only_open_mpi  # MPICH spins, so three ranks on two cores send too little
def test_torn_damaged_and_missing_spools_cost_only_their_own_records(sends):
    damaged, torn, missing = spools()
    content = bytearray(damaged.read_bytes())
    content[-len(content) // 4] ^= 0xFF
    damaged.write_bytes(content)
    os.truncate(torn, os.path.getsize(torn) - 3000)
    missing.unlink()
    trace = Trace(recovered())
    assert [process.coverage for process in trace.rows("processes")][1:] == [1, 0]
    for rank in 0, 1:
        dropped = trace.rows("processes")[rank].dropped
        kept = len(trace.rows("mpi", rank)) + len(trace.rows("requests", rank))
        assert 0 < dropped < kept
        assert 0 <= kept + dropped - (5 * sends + 2) <= 3  # rows of /cpu_use are lost too
    assert "the spool is damaged" in report_text()


@pytest.mark.sanitized
def test_a_file_that_is_no_spool_is_named_and_kept(sends):
    spools()[1].write_text("text\n" * 99)
    assert "rank-1.spool, which cannot be read" in rankscope("recover", "job.h5").stderr
    assert len(spools()) == 3
    assert [Trace().calls(rank)["MPI_Send"] for rank in range(3)] == [sends, 0, sends]


def test_a_spool_that_turns_up_late_is_merged(sends):
    late = spools()[1]
    late.rename("elsewhere")
    assert "rank 1 has no spool here" in rankscope("recover", "job.h5.spool/").stderr
    Path("elsewhere").rename(late)
    assert Trace(recovered()).calls()["MPI_Send"] == 3 * sends
    assert files_here() == ["job.h5"]


def test_spools_that_the_file_lacks_are_never_thrown_away(sends):
    late = spools()[1]
    late.rename("elsewhere")
    recovered()
    for spool in spools():
        spool.unlink()
    Path("elsewhere").rename(late)
    recovered()
    assert sorted(Trace(path).calls()["MPI_Send"] for path in Path().glob("*.h5")) == [
        sends,
        2 * sends,
    ]


def test_spools_left_after_the_write_do_not_replace_the_file(sends):
    shutil.copytree("job.h5.spool", "copy")
    recovered()
    os.rename("copy", "job.h5.spool")
    spools()[0].unlink()
    assert "already written" in rankscope("recover", "job.h5").stderr
    assert files_here() == ["job.h5"]
    assert Trace().calls()["MPI_Send"] == 3 * sends


def test_mpirun_collects_spools_from_the_nodes_own_disks():
    needs_namespaces()
    for folder in "local", "disk0", "disk1":
        os.mkdir(folder)
    on_own_disk = ["unshare", "--mount", "sh", "-c"]
    disk = "disk$((${OMPI_COMM_WORLD_RANK:-$PMI_RANK} % 2))"
    on_own_disk += [
        f'mount --bind "{disk}" local && exec "$@"',
        "-",
    ]
    command = python("world.Barrier(); time.sleep(0.5); world.Barrier(); os.kill(os.getpid(), 9)")
    mpirun(
        4, *on_own_disk, RANKSCOPE, "run", "-o", "job.h5", "--spool", "local", *command, status=None
    )

    alone = run(*on_own_disk, RANKSCOPE, "recover", "job.h5", env={"OMPI_COMM_WORLD_RANK": 0})
    assert "rank-1.spool, which is on another node" in alone.stderr
    assert [process.coverage for process in Trace().rows("processes")] == [1, 0, 1, 0]
    mpirun(2, *on_own_disk, RANKSCOPE, "recover", "job.h5")
    assert all(Trace().calls(rank)["MPI_Barrier"] >= 1 for rank in range(4))
    assert [path for path in Path().rglob("*") if "spool" in str(path)] == []
