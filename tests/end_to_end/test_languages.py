"""One program gives one trace, whatever its language."""

from array import array
from pathlib import Path

import pytest

from harness import HYDRA, TESTS, mpirun, profile, program, report, script
from reading import CANCELLED, COLLECTIVE, COMPLETED, NONE, POSTED, RECEIVED, SENT, Trace

pytestmark = pytest.mark.each_mpi
WORLD, EVEN, BRIDGE = ([0, 1, 2, 3], []), ([2, 0], []), ([2, 0], [3, 1])
ANY = -1

# Rank 0's part of tests/programs/languages.c: function, event, members, peer, tag, bytes.
CALLS = [
    ("Init_thread", NONE, None, -1, -1, 0),
    ("Pcontrol", NONE, None, -1, 2, 0),
    ("Irecv", POSTED, WORLD, ANY, 7, 64),
    ("Issend", SENT, WORLD, 1, 7, 12),
    ("Waitall", NONE, None, -1, -1, 0),
    ("Sendrecv", SENT, WORLD, 3, 1, 8),
    ("Irecv", POSTED, WORLD, 3, 2, 64),
    ("Testany", NONE, None, -1, -1, 0),
    ("Barrier", COLLECTIVE, WORLD, -1, -1, 0),
    ("Send", SENT, WORLD, 1, 2, 16),
    ("Waitany", NONE, None, -1, -1, 0),
    ("Recv_init", NONE, WORLD, 3, ANY, 64),
    *[
        ("Start", NONE, None, -1, -1, 0),
        ("Ssend", SENT, WORLD, 1, 3, 20),
        ("Waitsome", NONE, None, -1, -1, 0),
    ]
    * 2,
    ("Request_free", NONE, None, -1, -1, 0),
    ("Issend", SENT, WORLD, 1, 4, 24),
    ("Mprobe", NONE, WORLD, 3, 4, 24),
    ("Mrecv", RECEIVED, WORLD, 3, 4, 24),
    ("Wait", NONE, None, -1, -1, 0),
    ("Irecv", POSTED, WORLD, 1, 99, 4),
    ("Cancel", NONE, None, -1, -1, 0),
    ("Wait", NONE, None, -1, -1, 0),
    ("Allreduce", COLLECTIVE, WORLD, -1, -1, 4),
    ("Allgather", COLLECTIVE, WORLD, -1, -1, 8),
    ("Alltoallw", COLLECTIVE, WORLD, -1, -1, 16),
    ("Comm_split", COLLECTIVE, WORLD, -1, -1, 0),
    ("Ibcast", COLLECTIVE, EVEN, 2, -1, 12),
    ("Wait", NONE, None, -1, -1, 0),
    ("Intercomm_create", COLLECTIVE, EVEN, -1, -1, 0),
    ("Sendrecv_replace", SENT, BRIDGE, 1, 6, 4),
    ("Comm_free", COLLECTIVE, BRIDGE, -1, -1, 0),
    ("Comm_free", COLLECTIVE, EVEN, -1, -1, 0),
    ("Win_create", COLLECTIVE, WORLD, -1, -1, 0),
    ("Win_fence", COLLECTIVE, WORLD, -1, -1, 0),
    ("Put", NONE, WORLD, 1, -1, 8),
    ("Win_fence", COLLECTIVE, WORLD, -1, -1, 0),
    ("Win_free", COLLECTIVE, WORLD, -1, -1, 0),
    ("File_open", COLLECTIVE, WORLD, -1, -1, 0),
    ("File_write_at_all", COLLECTIVE, WORLD, -1, -1, 4),
    ("File_close", COLLECTIVE, WORLD, -1, -1, 0),
    ("Finalize", NONE, None, -1, -1, 0),
]
EVENTS = [
    ("Waitall", RECEIVED, WORLD, 3, 7, 12),
    ("Waitall", COMPLETED, None, -1, -1, 0),
    ("Sendrecv", RECEIVED, WORLD, 1, 1, 8),
    ("Waitany", RECEIVED, WORLD, 3, 2, 16),
    *[("Start", POSTED, WORLD, 3, ANY, 64), ("Waitsome", RECEIVED, WORLD, 3, 3, 20)] * 2,
    ("Wait", COMPLETED, None, -1, -1, 0),
    ("Wait", CANCELLED, None, -1, -1, 0),
    ("Wait", COMPLETED, None, -1, -1, 0),
    ("Sendrecv_replace", RECEIVED, BRIDGE, 1, 6, 4),
]


@pytest.mark.parametrize(
    "language",
    [pytest.param(name, marks=pytest.mark.sanitized) for name in ("", "_header", "_module", "_f08")]
    + [".py"],
    ids=["C", "mpif.h", "use mpi", "use mpi_f08", "mpi4py"],
)
def test_the_trace_is_what_the_program_did(language):
    name = "languages" + language
    command = script(name) if language == ".py" else [program(name)]
    # In Debian's MPICH 4.0, mpi_f08 cannot write a file.
    uses_file = not (HYDRA and language == "_f08" and mpirun(4, *command, status=None).returncode)
    command += [] if uses_file else ["without a file"]
    result = profile(4, *command, env={"MALLOC_PERTURB_": 85})  # MPI's pending requests hold junk
    assert set(result.stdout.splitlines()) == {
        line
        for rank in range(4)
        for line in (f"{rank} got tag 1 from {(rank + 1) % 4}", f"{rank} has sum 6")
    }
    assert not uses_file or Path("data").read_bytes() == array("i", range(4)).tobytes()

    trace = Trace()
    functions = {row.start: row.function[4:] for row in trace.rows("mpi", 0)}

    def describe(row):
        members = trace.members(row.comm) if row.comm >= 0 else None
        return functions[row.start], row.event, members, row.peer, row.tag, row.bytes

    assert [describe(row) for row in trace.rows("mpi", 0)] == [
        call for call in CALLS if uses_file or not call[0].startswith("File")
    ]
    assert [describe(row) for row in trace.rows("requests", 0)] == EVENTS
    assert all(trace.calls(rank) == trace.calls(0) for rank in range(4))
    assert len(trace.assert_all_matched()) == 4 * 7
    if language in ("", "_f08"):
        assert_calls_have_their_places(TESTS / f"programs/languages.{'F90' if language else 'c'}")


def assert_calls_have_their_places(path):
    lines = path.read_text().splitlines()
    for call in report()["mpi"]:
        assert Path(call["site"]["file"]) == path
        end = call["site"]["line"]
        assert call["function"] + "(" in lines[end - 1] + lines[end - 2] * ("&" in lines[end - 2])
        if call["function"] == "MPI_Put":
            assert call["site"]["function"] == "window_and_file"
