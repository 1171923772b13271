"""NCCL's operations, their clocks and their hangs, on the stand-in for NCCL."""

import textwrap
import time

import pytest

from harness import (
    PYTHON,
    RANKSCOPE,
    TIMING,
    built,
    ctl,
    double,
    our_lines,
    profile,
    profile_and_kill,
    recovered,
    report,
    report_text,
    run,
    running,
    whatif,
)
from reading import UNFINISHED, Trace

PRELUDE = """
import os, sys, time
import fake_gpu as gpu, fake_nccl as nccl
rank, size = nccl.rank, nccl.size
gpu.start(rank)
world = nccl.Communicator()
"""
ROUND = """
backwards = nccl.Communicator(2, range(size)[::-1])
def round():
    world.call("AllReduce", 4000, 3)
    backwards.call("Broadcast", 100, 0)
    with nccl.group():
        backwards.call("Send", 40, (backwards.place + 1) % size)
        world.call("AllGather", 200)
        backwards.call("Recv", 40, (backwards.place - 1) % size)
    world.call("AlltoAll", 280)
"""


def task(*sources):
    return [PYTHON, "-c", PRELUDE + "\n".join(map(textwrap.dedent, sources))]


@pytest.mark.parametrize("mpi", ["", "from mpi4py import MPI"], ids=["alone", "with MPI"])
def test_calls_groups_and_graphs_are_matched_and_tied_to_their_kernels(mpi):
    source = """
        launch = nccl.graph_of(round)
        for step in range(6):
            launch() if step % 2 else round()
        gpu.synchronize()
        backwards.destroy()
    """
    assert our_lines(profile(3, *task(mpi, ROUND, source), env=double())) == []
    trace = Trace()
    trace.assert_nccl_matched()
    calls = [(row.function, row.bytes, row.peer) for row in trace.rows("nccl", 1)]
    assert calls == 6 * [
        ("ncclAllReduce", 4000, -1),
        ("ncclBroadcast", 100, 2),
        ("ncclSend", 40, 0),
        ("ncclAllGather", 200, -1),
        ("ncclRecv", 40, 2),
        ("ncclAlltoAll", 280, -1),
    ]
    assert sum(row.graph_node != 0 for row in trace.rows("nccl", 1)) == 18
    assert trace.members(trace.rows("nccl", function="ncclSend")[0].comm) == ([2, 1, 0], [])
    assert report()["warnings"] == []


def test_numbers_go_on_outside_a_window():
    source = """
        launch = nccl.graph_of(round)
        for step in range(6):
            gpu.synchronize()
            step == 4 and gpu.switch_profiler(True)
            launch() if step % 2 else round()
        gpu.synchronize()
    """
    profile(2, *task(ROUND, source), flags=["--trigger", "cuda"], env=double())
    trace = Trace()
    trace.assert_nccl_matched()
    assert [row.sequence for row in trace.rows("nccl", 0, function="ncclSend")] == [4, 5]


def test_a_call_that_launches_nothing_is_not_given_the_next_kernel():
    source = """
        nccl.depth += 1
        world.call("AllGather", 8)
        nccl.depth, nccl.pending[:] = 0, []
        world.call("AllReduce", 16)
        gpu.synchronize()
    """
    profile(2, *task(source), env=double())
    first, second = Trace().rows("nccl", 0)
    assert (first.correlation, first.flags & UNFINISHED, second.flags & UNFINISHED) == (0, 16, 0)


def test_kernels_that_nccl_does_not_announce_are_tied_to_their_calls():
    source = """
        world.path = backwards.path = "symmetric"
        def round():
            with nccl.group():
                world.call("AllReduce", 64)
                nccl.driver.double_launch_ex(b"unrelated", nccl.LENGTH(lambda _: 1000), None)
            backwards.call("Broadcast", 100, 0)
        launch = nccl.graph_of(round)
        for step in range(4):
            launch() if step % 2 else round()
        gpu.synchronize()
    """
    profile(2, *task(ROUND, source), env=double())
    trace = Trace()
    trace.assert_nccl_matched()
    assert len(trace.rows("nccl")) == 16 and report()["warnings"] == []


def test_operations_that_cannot_be_followed_are_counted_and_nothing_is_called_well():
    source = """
        world.path = "copy engines"
        for _ in range(10):
            gpu.launch("work", gpu.MS)
            world.call("AllGather", 64)
            schema, length = nccl.c.c_uint64(23 + (1 << 24)), nccl.c.c_size_t(16)
            nccl.driver.double_nccl_range(b"ncclWaitSignal", schema, bytes(16), length)
            nccl.driver.double_nccl_range_end()
            gpu.synchronize()
        world.destroy()
    """
    profile(2, *task(source), env=double())
    assert report()["waiting"]["unfollowed_nccl_operations"] == 40
    text = report_text()
    assert "40 NCCL operations cannot be followed" in text and "No rank steadily" not in text


@pytest.mark.parametrize("mpi", ["", "from mpi4py import MPI"], ids=["alone", "with MPI"])
def test_communicators_with_one_hash_are_kept_apart_or_left_unpaired(mpi):
    source = """
        again, pair = nccl.Communicator(1), nccl.Communicator(1, [rank & 2, rank | 1])
        again.posts_as, pair.posts_as = "again", f"pair {rank & 2}"
        for comm, length in (world, 8), (again, 16), (again, 16), (world, 8), (pair, 32):
            comm.call("AllReduce", length)
        gpu.synchronize()
    """
    profile(4, *task(mpi, source), env=double())
    calls = {(row.bytes, row.comm, row.sequence) for row in Trace().rows("nccl")}
    assert sorted((length, number) for length, _, number in calls) == [
        (8, 0),
        (8, 1),
        (16, 0),
        (16, 1),
        (32, 0),
    ]
    assert len({comm for _, comm, _ in calls}) == 3 and (32, -1, 0) in calls
    assert report()["waiting"]["unfollowed_nccl_operations"] == 4


def test_the_programs_own_subscriber_gets_cupti():
    source = """
        import ctypes
        world.call("AllReduce", 16)
        gpu.synchronize()
        ctypes.CDLL(os.environ["RANKSCOPE_CUPTI"], ctypes.RTLD_GLOBAL)
        handle, callback = ctypes.c_void_p(), ctypes.CDLL(None).getpid
        assert ctypes.CDLL(None).cuptiSubscribe(ctypes.byref(handle), callback, None) == 0
        world.call("AllReduce", 16)
    """
    result = profile(2, *task(source), env=double())
    assert "the program uses CUPTI itself" in result.stderr


def test_kernels_without_calls_get_a_warning():
    source = "gpu.launch(nccl.KERNEL, gpu.MS); gpu.synchronize()"
    profile(1, *task(source), env=double())
    assert "NCCL's calls are not recorded" in report_text()
    assert "NCCL's calls are not recorded" in whatif("--ideal-network")["warnings"][0]


@pytest.mark.quiet
@pytest.mark.parametrize("exchange", ["world.call('AllReduce', 4)", "ring()"])
def test_the_true_error_of_planted_clocks_stays_inside_the_stored_bound(exchange):
    """Each rank has a wall clock and a counter of its own. The marks are NVTX ranges."""
    source = f"""
        import ctypes, json
        shim = ctypes.CDLL(None)
        shim.skewed_clock_last_true_ns.restype = ctypes.c_int64
        def ring():
            with nccl.group():
                for step in 1, size - 1:
                    world.call("Send", 4, (rank + step) % size)
                    world.call("Recv", 4, (rank + step) % size)
        marks = []
        for step in range(100):
            gpu.launch("work", gpu.MS * (1 + (step + rank) % 3))
            {exchange}
            gpu.synchronize()
            nccl.driver.double_nccl_range(b"mark", 0, None, 0)
            marks.append(shim.skewed_clock_last_true_ns())
            nccl.driver.double_nccl_range_end()
        json.dump(marks, open(f"marks-{{rank}}.json", "w"))
    """
    words, shim = [], built("tests/libskewed_clock.so")
    for offset_s, ppm in (0, 0), (0.04, 100), (-3, -60):
        step = "import ctypes; ctypes.CDLL(None).skewed_clock_step_wall"
        step += f"(ctypes.c_int64({int(offset_s * 1e9)}))"
        *python, text = task(source)
        words += [":", "-n", 1, "env", f"LD_PRELOAD={shim}", f"SKEW=0 {int(offset_s * 7e9)} {ppm}"]
        words += [RANKSCOPE, "run", "-o", "job.h5", "--clock", "monotonic", "--no-stacks"]
        words += [*python, step + text]
    run("mpirun", *words[1:], env=double())
    trace = Trace()
    trace.assert_nccl_matched()
    errors, bounds = (
        trace.true_clock_errors("nvtx", name="mark"),
        trace.tables["processes"]["clock_error"],
    )
    print(errors, bounds)
    assert len(errors) == 3 and min(bounds) >= 0
    assert all(0 <= bound < 1_000_000 for bound in bounds), TIMING


def hang(ranks, last_step, flags=(), meanwhile=None):
    source = f"""
        def step(skips=False):
            world.call("AllReduce", 1 << 20)
            world.call("AllReduce", 1 << 20)
            skips or world.call("AllReduce", 4)
            gpu.synchronize()
        for _ in range(10):
            step()
        print(flush=True)
        nccl.PATIENCE_S = 0.1
        {last_step}
        time.sleep(60)
    """
    profile_and_kill(
        ranks, *task(source), after_s=2, env=double(), flags=flags, meanwhile=meanwhile
    )
    return report(recovered())["ending"]


@pytest.mark.parametrize(
    ("ranks", "last_step", "awaited"),
    [
        (2, "step(rank == 1); step()", "ncclAllReduce (number 32, 4 B)"),
        (3, "step(rank == 1)", "ncclAllReduce (number 32, 4 B)"),
        (
            3,
            "world.call('AllGather' if rank == 1 else 'AlltoAll', 8 + (rank == 1))",
            "ncclAlltoAll (number 30, 8 B)",
        ),
        (3, "rank == 1 or world.call('Recv', 8, (rank + 2) % 3)", "ncclRecv (number 0, 8 B)"),
    ],
    ids=["goes on", "sleeps", "calls another", "does not send"],
)
def test_a_rank_that_skips_an_operation_is_named_with_it(ranks, last_step, awaited):
    ending = hang(ranks, last_step)
    assert (ending["hung"], ending["never_arrived"], ending["certain"]) == (True, [1], True)
    assert ending["summary"].endswith(f"rank 1 never arrived at {awaited}.")


def run_ahead(count):
    calls = f"[world.call('AllReduce', 8) for _ in range(0 if rank == 1 else {count})]"
    return f"nccl.length_of = lambda *_: nccl.HOUR_NS; {calls}"


@pytest.mark.parametrize(
    ("flags", "ahead", "awaited"),
    [
        ([], 5000, "ncclAllReduce (number 30, 8 B)"),
        (["--delay", "1h"], 900, "ncclAllReduce (number 30, 8 B)"),
        (["--delay", "1h"], 5000, "an NCCL operation (number 30)"),
    ],
    ids=["recording", "outside a window", "beyond the history"],
)
def test_the_operation_is_named_however_far_the_host_has_run_ahead(flags, ahead, awaited):
    ending = hang(2, run_ahead(ahead), flags)
    assert ending["summary"].endswith(f"rank 1 never arrived at {awaited}.")


def test_a_hang_that_began_in_a_window_is_explained_after_it():
    ending = hang(2, run_ahead(3), meanwhile=lambda: (ctl("stop"), time.sleep(0.6)))
    assert ending["summary"].endswith("rank 1 never arrived at ncclAllReduce (number 30, 8 B).")


@pytest.mark.parametrize("last_step", ["while True: step()", "pass"], ids=["at work", "asleep"])
def test_a_job_that_is_killed_outside_a_window_has_not_hung(last_step):
    assert not hang(2, f"nccl.PATIENCE_S = 20\n        {last_step}", ["--delay", "1h"])["hung"]


def test_status_names_the_operation_that_waits_and_the_rank_that_it_waits_for():
    seen = []
    hang(3, run_ahead("1 + rank"), meanwhile=lambda: seen.append(ctl("status")))
    places = [(each["function"], each["in_call"], each["sequence"]) for each in seen[0]["ranks"]]
    assert places == [
        ("ncclAllReduce", True, 30),
        ("ncclAllReduce", False, 29),
        ("an NCCL operation", True, 30),
    ]
    assert seen[0]["behind"] == [1]


def test_status_names_the_rank_that_spends_least_time_in_nccl():
    source = """
        for step in range(40):
            gpu.launch("work", (30 if rank == 1 else 5) * gpu.MS)
            world.call("AllReduce", 8)
            gpu.synchronize()
        print(flush=True)
        while not os.path.exists("end"):
            time.sleep(0.01)
    """
    with running(3, *task(source), env=double()):
        status = ctl("status")
    assert status["behind"] == [1], TIMING
    assert [each["nccl_share"] > 0.5 for each in status["ranks"]] == [True, False, True], TIMING


def test_two_ranks_in_different_new_collectives_are_both_named_with_doubt():
    ending = hang(2, "world.call('AllGather', 8 + rank)")
    assert (ending["hung"], ending["never_arrived"], ending["certain"]) == (True, [0, 1], False)


def test_a_transfer_that_never_ends_names_no_rank():
    ending = hang(2, "nccl.TRANSFER_NS = nccl.HOUR_NS; step()")
    assert (ending["hung"], ending["deadlock"], ending["never_arrived"]) == (True, False, [])


@pytest.mark.parametrize("last_step", ["while True: step()", "pass"], ids=["at work", "asleep"])
def test_a_job_that_is_merely_killed_has_not_hung(last_step):
    assert not hang(2, f"nccl.PATIENCE_S = 20\n        {last_step}")["hung"]
