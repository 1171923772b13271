"""`export --otf2`, as OTF2's own tool reads it, and back again."""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import h5py
import pytest

from harness import RANKSCOPE, RECORDED, STIFF, TESTS, needs, rankscope, report, run
from reading import Trace
from simulator import shapes

pytestmark = pytest.mark.sanitized


def export(path):
    """The events that otf2-print sees, once it has accepted the archive without a warning."""
    rankscope("export", path, "--otf2", "archive/")
    result = run(needs("otf2-print"), "-Werror", "archive/traces.otf2")
    assert result.stderr == ""
    return re.findall(r"^([A-Z_]+) +(\d+) +(\d+) +(.*)", result.stdout, re.M)


def disown():
    """Then the import reads only OTF2's own records, as another tool would."""
    anchor = Path("archive/traces.otf2")
    anchor.write_bytes(anchor.read_bytes().replace(b"rankscope", b"some tool"))


@pytest.mark.parametrize(
    "path",
    [STIFF, *(RECORDED / f"{name}.h5" for name in ("ddp-loader", "ddp-skip", "nccl-graphs"))]
    + [TESTS / f"released/0.1.0/{name}.h5" for name in ("finished", "killed")],
    ids=lambda path: path.stem,
)
def test_importing_an_export_gives_every_row_and_the_same_findings(path):
    export(path)
    rankscope("import", "archive", "-o", "job.h5")
    before, after = Trace(path), Trace()
    for table in "mpi", "requests", "kernels", "copies", "synchronizations", "nvtx", "nccl":
        columns = before.tables[table].keys() - {"comm", "site", "gpu"}
        rows = [
            sorted(zip(*(t.tables[table][c].tolist() for c in columns - {"offsets"}), strict=True))
            for t in (before, after)
        ]
        assert rows[0] == rows[1]
    for key in "findings", "lost_ns", "ending":
        assert report()[key] == report(path)[key]


def test_messages_collectives_and_streams_are_otf2s_own_records():
    trace, events = Trace(STIFF), export(STIFF)
    kinds = Counter(kind for kind, *_ in events)
    pairs, _ = trace.messages()
    assert (
        kinds["MPI_SEND"] + kinds["MPI_ISEND"]
        == kinds["MPI_RECV"] + kinds["MPI_IRECV"]
        == len(pairs)
        > 0
    )
    reductions = [text for kind, *_, text in events if "Operation: ALLREDUCE" in text]
    assert len(reductions) == trace.calls()["MPI_Allreduce"] > 0
    definitions = run("otf2-print", "-G", "archive/traces.otf2").stdout
    streams = set(re.findall(r"^LOCATION +(\d+) .*ACCELERATOR_STREAM", definitions, re.M))
    on_streams = sum(kind == "ENTER" and location in streams for kind, location, *_ in events)
    assert on_streams == sum(len(trace.rows(table)) for table in ("kernels", "copies", "memsets"))


@pytest.mark.parametrize("fault", ["host_steady", "slow_gpu"])
def test_otf2s_own_records_alone_give_the_planted_fault(fault):
    case = shapes.planted(3, "halo", 6, fault)
    true = Trace(shapes.write(case, "true.h5"))
    export("true.h5")
    disown()
    rankscope("import", "archive/traces.otf2", "-o", "job.h5")
    assert len(Trace().assert_all_matched()) == len(true.messages()[0])
    first = report()["findings"][0]
    assert sorted(first["ranks"]) == sorted(case.culprits)
    assert first["lost_ns"] == pytest.approx(case.lost_ns, rel=0.15)


def test_a_function_of_the_programs_that_is_named_like_mpis_hides_no_calls():
    shutil.copy(RECORDED / "paging.h5", "true.h5")
    with h5py.File("true.h5", "r+") as file:
        file["strings"][file["nvtx/name"][0]] = "mpi_step"
    export("true.h5")
    disown()
    rankscope("import", "archive", "-o", "job.h5")
    assert Trace().calls() == Trace("true.h5").calls()
    assert {row.name for row in Trace().rows("nvtx")} == {"mpi_step"}


def test_a_message_whose_other_end_was_not_recorded_is_left_out():
    def lose_the_start_of_rank_1(tables, _):
        for name in "mpi", "requests":
            table = tables[name]
            keep = table["start"] > table["start"].max() // 3
            keep[: table["offsets"][1]] = keep[table["offsets"][2] :] = True
            shapes.writing.keep_rows(table, keep)

    true = Trace(shapes.write(shapes.healthy(3, "halo", 4), "true.h5", lose_the_start_of_rank_1))
    pairs, lone = true.messages()
    kinds = Counter(kind for kind, *_ in export("true.h5"))
    assert lone and kinds["MPI_SEND"] + kinds["MPI_ISEND"] == len(pairs)
    assert kinds["MPI_RECV"] + kinds["MPI_IRECV"] == len(pairs)


def test_a_disk_that_fills_up_gets_an_error_and_leaves_nothing():
    """The stream's events are more than the 4 MiB that OTF2 writes at once."""
    kernel = {"ph": "X", "cat": "kernel", "name": "k", "dur": 1}
    events = [kernel | {"ts": 2 * i + 1} for i in range(100_000)]
    Path("a.json").write_text(json.dumps({"traceEvents": events}))
    rankscope("import", "a.json", "-o", "job.h5")
    limited = "sh", "-c", 'trap "" XFSZ; ulimit -f 100; exec "$@"', "-", RANKSCOPE
    result = run(*limited, "export", "job.h5", "--otf2", "archive", status=1)
    assert "cannot write archive: File is too large" in result.stderr
    assert "File too large" in run(*limited, "import", "a.json", "-o", "b.h5", status=1).stderr
    assert sorted(os.listdir()) == ["a.json", "job.h5"]


def test_a_folder_that_holds_something_is_never_replaced():
    os.mkdir("archive")
    Path("archive/notes").touch()
    assert "name a new folder" in rankscope("export", STIFF, "--otf2", "archive", status=1).stderr
    assert "whole trace" in rankscope("export", STIFF, "--otf2", "a", "--ranks", 0, status=2).stderr
    assert (os.listdir(), os.listdir("archive")) == (["archive"], ["notes"])
