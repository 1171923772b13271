"""Bad input gets an error that names the file and the cause, and leaves nothing behind."""

import gzip
import json
import os
import pickle
import shutil
import sqlite3
import tarfile
from pathlib import Path

import pytest

from harness import RECORDED, STIFF, rankscope

pytestmark = pytest.mark.sanitized
KERNEL = {"ph": "X", "cat": "kernel", "name": "k", "ts": 5, "dur": 1}
DUMP = {"version": "2.9", "pg_config": {"0": {"ranks": "[0, 1]"}}, "entries": []}


def kineto(rank=0, size=2, events=200):
    information = {} if rank is None else {"distributedInfo": {"rank": rank, "world_size": size}}
    return json.dumps(information | {"traceEvents": [KERNEL] * events}).encode()


def refusal(*paths):
    before = sorted(os.listdir())
    (line,) = rankscope("import", *paths, "-o", "job.h5", status=1, timeout=20).stderr.splitlines()
    assert sorted(os.listdir()) == before
    return line


BAD_FILES = {
    "it is empty": b"",
    "it is cut short": kineto()[:-900],
    "is cut short": gzip.compress(kineto(events=20000))[:-40],
    "cut short": pickle.dumps(DUMP, 2)[:-9],
    "its JSON is damaged at byte 21": b'{"traceEvents": [{},]}',
    "its compression is damaged": gzip.compress(kineto())[:-8] + bytes(8),
    "its JSON is nested over 64 deep": b'{"traceEvents": ' + b"[" * 10**6,
    "its JSON is damaged": b'{"pg_config": ' + b"[" * 10**6,
    "its pickle is nested over 256 deep": b"\x80\x02X\x05\0\0\0pg_id" + b"(" * 10**6,
    "it is no dump": b"\x80\x02X\x05\0\0\0pg_id" + b"\x85" * 10**6 + b".",
    "it has a value of over 8 MiB": b'{"traceEvents": ["' + b"a" * (10 << 20),
    "it has no events": kineto(events=0),
    "it is no trace": b'{"learning_rate": 0.1}',
    "over 1048576 ranks": kineto(rank=2**40, size=0),
    "nsys export --type sqlite 'my input_0'": b"NVIDIA Tegra Profiler Report 2023@4",
    "rankscope report 'my input_0'": STIFF.read_bytes(),
    "malformed": (RECORDED / "nsight-ring/ring-0.sqlite").read_bytes()[:20000],
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file(cause):
    Path("my input_0").write_bytes(BAD_FILES[cause])
    line = refusal("my input_0")
    assert "my input_0" in line and cause in line


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (kineto(0), "are both of rank 0"),
        (kineto(1, 4), "is of a job with 2 ranks"),
        (kineto(None), "names its rank"),
        (pickle.dumps(DUMP, 2), "Flight Recorder; import one job's traces at a time"),
    ],
    ids=range(4),
)
def test_files_that_are_not_of_one_job(content, cause):
    os.mkdir("traces")
    Path("traces/a_0").write_bytes(kineto(0))
    Path("traces/b_1").write_bytes(content)
    line = refusal("traces")
    assert "traces/a_0" in line and "traces/b_1" in line and cause in line


def test_a_process_that_uses_the_gpu_beside_mpis_ranks_is_left_out():
    Path("a.sqlite").write_bytes((RECORDED / "nsight-ring/ring-0.sqlite").read_bytes())
    sqlite3.connect("a.sqlite").executescript(
        "CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL AS SELECT 5 AS start, 77 << 24 AS globalPid"
    ).connection.close()
    rankscope("import", "a.sqlite", "-o", "job.h5")
    assert "no ranks of MPI are left out" in " ".join(rankscope("report", "job.h5").stdout.split())


def test_other_things_in_place_of_traces():
    os.mkdir("folder")
    assert "folder holds no trace" in refusal("folder")
    assert "absent: No such file" in refusal("absent")
    sqlite3.connect("other.db").execute("CREATE TABLE t (a)").connection.close()
    assert "no export of Nsight Systems" in refusal("other.db")
    with tarfile.open("folder/traces.tar.gz", "w:gz") as archive:
        archive.add("other.db")
    assert "traces.tar.gz: it is packed" in refusal("folder")
    Path("dump").write_bytes(pickle.dumps(DUMP, 2))
    assert "rank is the last number in its name" in refusal("dump")
    os.mkfifo("pipe")
    assert "no plain file" in refusal("pipe")


def test_a_folders_other_files_are_passed_over_but_not_a_damaged_trace():
    os.mkdir("run")
    Path("run/config.json").write_text("{}")
    sqlite3.connect("run/mlflow.db").execute("CREATE TABLE t (a)").connection.close()
    Path("run/a.pt.trace.json").write_bytes(kineto(0))
    rankscope("import", "run/", "run/a.pt.trace.json", "-o", "first.h5")
    Path("run/b.pt.trace.json").touch()
    assert "b.pt.trace.json: it is empty" in refusal("run")


def test_the_output_replaces_only_a_trace():
    Path("a.json").write_bytes(kineto())
    assert "would be lost" in rankscope("import", "a.json", "-o", "a.json", status=1).stderr
    assert Path("a.json").read_bytes() == kineto()
    shutil.copy(STIFF, "job.h5")
    rankscope("import", "a.json", "-o", "job.h5")
    assert "200 kernels" in rankscope("check", "job.h5").stdout
    assert "No such file" in rankscope("import", "a.json", "-o", "no/job.h5", status=1).stderr
    assert "-o job.h5" in rankscope("import", "a.json", status=2).stderr
    assert sorted(os.listdir()) == ["a.json", "job.h5"]


@pytest.mark.parametrize("name", ["traces.def", "traces/0.evt", "traces/1.evt"])
def test_a_cut_or_missing_part_of_an_otf2_archive(name):
    rankscope("export", STIFF, "--otf2", "archive")
    part = Path("archive", name)
    part.write_bytes(part.read_bytes()[: part.stat().st_size // 2])
    assert "archive/traces.otf2" in refusal("archive")
    part.unlink()
    assert "archive/traces.otf2" in refusal("archive")
