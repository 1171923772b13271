"""The report on jobs that hung and were killed."""

import pytest

from harness import TIMING, double, profile_and_kill, python, recovered, report, report_text
from reading import UNFINISHED, Trace

pytestmark = pytest.mark.each_mpi
PRELUDE = """
import signal
box = bytearray(8)
for _ in range(5):
    world.Barrier()
print(flush=True)
"""
SLEEP = "time.sleep(60)"


def hang(*by_rank, after_s=1.8, gpu=False):
    """Each rank runs its own statement."""
    command = python(PRELUDE + f"exec({by_rank!r}[rank])", gpu=gpu)
    profile_and_kill(len(by_rank), *command, after_s=after_s, env=double() if gpu else {})
    return report(recovered())["ending"]


@pytest.mark.quiet
def test_the_rank_that_never_reached_a_collective_is_named_with_what_it_was_doing():
    waits = "world.Allreduce(MPI.IN_PLACE, [box, MPI.DOUBLE])"
    ending = hang(
        waits, waits, "gpu.start(0); gpu.launch('last_one', MS); " + SLEEP, waits, gpu=True
    )
    assert (ending["hung"], ending["deadlock"], ending["never_arrived"]) == (True, False, [2])
    assert [(rank["place"], rank["function"]) for rank in ending["ranks"]] == [
        ("outside_mpi", "MPI_Barrier") if rank == 2 else ("in_call", "MPI_Allreduce")
        for rank in range(4)
    ]
    text = report_text()
    assert "The job hung: 3 ranks had waited" in text
    assert "and rank 2 never arrived" in text
    assert "Its last kernel, last_one, ended" in text
    assert "It was asleep or blocked" in text, TIMING
    assert "Ranks 0, 1 and 3 had been in MPI_Allreduce" in text
    assert report()["findings"] == [], TIMING
    open_calls = [row for row in Trace().rows("mpi") if row.flags & UNFINISHED]
    assert [(row.rank, row.sequence, row.bytes) for row in open_calls] == [
        (r, 5, 8) for r in (0, 1, 3)
    ]


def test_a_kernel_that_never_ends_is_told_from_a_busy_cpu():
    stuck_on_gpu = "gpu.start(0); gpu.launch('k', 60_000 * MS); gpu.synchronize()"
    ending = hang("world.Barrier()", stuck_on_gpu, "while True: pass", gpu=True)
    assert ending["never_arrived"] == [1, 2]
    assert "Its GPU was still running" in ending["ranks"][1]["doing"]
    assert " the CPU (" in ending["ranks"][2]["doing"]


@pytest.mark.parametrize(
    ("statements", "never_arrived", "deadlock"),
    [
        (["world.Recv(box, 1)", "world.Ssend(box, 2)", SLEEP, SLEEP], [2], False),
        (
            [
                "MPI.Request.Waitall([world.Irecv(bytearray(8), peer) for peer in (1, 2)])",
                "world.Send(box, 0); " + SLEEP,
                SLEEP,
            ],
            [2],
            False,
        ),
        (
            ["r = world.Ibarrier()\nwhile not r.Test(): pass", "world.Ibarrier(); " + SLEEP, SLEEP],
            [2],
            False,
        ),
        (["world.Barrier()", "world.Barrier()", "pass"], [2], False),
        (["pass", "pass", SLEEP], [2], False),
        (["world.Recv(box, 1)", "world.Recv(box, 0)"], [0, 1], True),
        (["world.Barrier()", "world.Bcast(box, 0)", "world.Barrier()"], [1], True),
        (["world.Recv(box)", SLEEP], [1], False),
        (["world.Sendrecv_replace(box, 1, 0, 2)", SLEEP, SLEEP, "pass"], [2], False),
        (
            [
                "halves = [world.Irecv(bytearray(8), 1) for _ in range(2)]\n"
                "MPI.Request.Waitall([*halves, world.Issend(box, 2)])",
                "world.Send(box, 0); " + SLEEP,
                "world.Recv(box, 0); " + SLEEP,
            ],
            [1],
            False,
        ),
        (
            [
                "MPI.Request.Waitall([world.Issend(box, peer) for peer in (1, 2)])",
                "world.Recv(box, 0); " + SLEEP,
                SLEEP,
            ],
            [2],
            False,
        ),
    ],
    ids=[
        "chain",
        "waitall",
        "polling",
        "skipped",
        "finalize",
        "cycle",
        "mismatch",
        "wildcard",
        "sendrecv",
        "second message",
        "one send taken",
    ],
)
def test_waits_are_followed_to_their_cause(statements, never_arrived, deadlock):
    ending = hang(*statements)
    assert (ending["hung"], ending["never_arrived"], ending["deadlock"]) == (
        True,
        never_arrived,
        deadlock,
    )


def test_the_holder_of_a_lock_is_named_and_not_its_target():
    takes = "it = MPI.Win.Allocate(8, comm=world); rank == 2 and it.Lock(0); world.Barrier(); "
    ending = hang(*[takes + "it.Lock(0)"] * 2, takes + SLEEP)
    assert (ending["hung"], ending["deadlock"], ending["never_arrived"]) == (True, False, [2])


def test_a_stopped_rank_is_named():
    ending = hang("world.Barrier()", "os.kill(os.getpid(), signal.SIGSTOP)", after_s=2.8)
    assert ending["never_arrived"] == [1]
    assert "fell silent" in ending["ranks"][1]["doing"]


def test_one_wait_among_several_requests_names_candidates():
    ending = hang("other = world.Irecv(bytearray(1), 1); world.Irecv(box, 2).Wait()", SLEEP, SLEEP)
    assert (ending["never_arrived"], ending["certain"]) == ([1, 2], False)
    assert "one or more of ranks 1 and 2 never arrived" in report_text()


@pytest.mark.parametrize("waits", ["world.Recv(box)", "world.Recv(box, 1)", "pass"])
def test_waiting_for_ranks_that_are_still_at_work_is_no_hang(waits):
    talks = "while True: time.sleep(0.01); world.Sendrecv_replace(box, 3 - rank, 0, 3 - rank)"
    ending = hang(waits, talks, talks, waits)
    assert (ending["hung"], ending["never_arrived"]) == (False, [])
    assert "or more, but for ranks that were still making calls" in report_text()
    assert report()["run_ns"] > 1e9
