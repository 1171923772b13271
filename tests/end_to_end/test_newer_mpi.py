"""MPI 4's large counts, persistent collectives and sessions."""

import pytest

from harness import (
    DOES_NOT_APPLY,
    PRELOAD,
    TIMING,
    files_here,
    our_lines,
    profile,
    program,
    python,
    report,
    run,
)
from reading import COLLECTIVE, Trace

pytestmark = pytest.mark.each_mpi
LACKING = 77


def profile_newer(ranks, mode):
    result = profile(ranks, program("newer_mpi"), mode, status=None)
    if result.returncode == LACKING:
        pytest.skip(f"{DOES_NOT_APPLY} this MPI is too old")
    assert (result.returncode, our_lines(result), files_here()) == (0, [], ["job.h5"]), (
        result.stderr
    )
    trace = Trace()
    trace.assert_all_matched()
    assert (trace.size, trace.attributes["complete"]) == (ranks, 1)
    return trace


def test_large_counts_are_recorded_under_the_usual_names():
    trace = profile_newer(2, "large")
    assert [(row.function[4:], row.bytes) for row in trace.rows("mpi", 1)][1:5] == [
        ("Recv", 24),
        ("Alltoallv", 32),
        ("Send", 0),
        ("Allreduce_init", 40),
    ]
    starts = trace.rows("requests", 1, event=COLLECTIVE)
    assert [(row.sequence, row.bytes) for row in starts] == [(0, 40), (1, 40), (2, 40)]


@pytest.mark.quiet
@pytest.mark.parametrize("mode", ["sessions", "both"])
def test_sessions_are_recorded_alone_and_beside_the_world(mode):
    trace = profile_newer(2, mode)
    assert trace.calls()["MPI_Allreduce"] == 2 * 20
    assert (
        trace.calls(1)["MPI_Session_init"]
        == trace.calls(1)["MPI_Session_finalize"]
        == 1 + (mode == "sessions")
    )
    assert {
        tuple(trace.members(row.comm)[0]) for row in trace.rows("mpi", function="MPI_Allreduce")
    } == {(0, 1)}
    result = report()
    assert result["warnings"] == [] and result["ending"] is None
    assert (result["findings"][0]["cause"], result["findings"][0]["ranks"]) == ("host_work", [1]), (
        TIMING
    )


def test_a_program_that_asks_for_a_function_of_mpi_4_gets_the_truth():
    source = """
        import ctypes
        asked = ctypes.CDLL(None)
        print([hasattr(asked, it) for it in ("MPI_Send_c", "MPI_Session_init", "MPI_Isendrecv")])
    """
    assert profile(1, *python(source)).stdout == run("mpirun", "-n", 1, *python(source)).stdout
    assert "MPI_Send_c" not in run("nm", "--dynamic", PRELOAD).stdout


def test_a_nonblocking_exchange_is_never_given_an_earlier_messages_status():
    source = """
        if MPI.Get_version() < (4, 0) and MPI.get_vendor() < ("Open MPI", (5,)):
            sys.exit(77)
        other, room = 1 - rank, bytearray(64)
        world.Sendrecv(bytes(16), other, 7, room, other, 7)
        world.Isendrecv(bytes(8), other, 5, room, other, 5).Wait()
        world.Isendrecv(bytes(4), other, 6, room, other, MPI.ANY_TAG).Wait()
        world.Sendrecv(bytes(12), other, 7, room, other, 7)
    """
    if profile(2, *python(source), status=None).returncode == LACKING:
        pytest.skip(f"{DOES_NOT_APPLY} this MPI is too old")
    pairs, _ = Trace().messages()
    assert {send.bytes for send, _ in pairs} >= {16, 8}
    assert all(receive.bytes in (0, send.bytes) for send, receive in pairs)
