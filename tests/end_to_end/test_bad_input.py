"""Wrong files and wrong usage get a message that names the cause."""

import os
import shutil
from pathlib import Path

import h5py
import pytest

from harness import RANKSCOPE, STIFF, files_here, rankscope, run

pytestmark = pytest.mark.sanitized


def edited(change):
    def make():
        shutil.copy(STIFF, "job.h5")
        with h5py.File("job.h5", "r+") as file:
            change(file)

    return make


def with_value(path, row, value):
    return edited(lambda file: file[path].__setitem__(row, value))


def with_column(path, make_values):
    return edited(lambda file: file.create_dataset(path, data=make_values(file.pop(path)[:])))


BAD_FILES = {
    "No such file or directory": lambda: None,
    "is a folder": lambda: os.mkdir("job.h5"),
    "not a regular file": lambda: os.mkfifo("job.h5"),
    "is empty": lambda: Path("job.h5").touch(),
    "is not an HDF5 file": lambda: Path("job.h5").write_text("text\n" * 999),
    "is truncated at 90000 bytes": lambda: Path("job.h5").write_bytes(STIFF.read_bytes()[:90000]),
    "not a rankscope trace": lambda: h5py.File("job.h5", "w").close(),
    "format version 2": edited(lambda file: file.attrs.modify("format_version", 2)),
    "/kernels/name is missing": edited(lambda file: file.pop("kernels/name")),
    "/kernels/name: row 5 holds 99999": with_value("kernels/name", 5, 99999),
    "/mpi/start: row 9 is out of order": with_value("mpi/start", 9, 0),
    "/mpi/offsets does not divide": with_value("mpi/offsets", 1, 10**9),
    "/mpi/duration has the wrong type": with_column("mpi/duration", lambda values: values * 1.0),
    "/mpi/tag is not as long": with_column("mpi/tag", lambda values: values[1:]),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(cause):
    BAD_FILES[cause]()
    for command in ["check"], ["report"], ["report", "--json"]:
        result = rankscope(*command, "job.h5", status=1)
        (line,) = result.stderr.splitlines()
        assert cause in line
        assert "job.h5" in line
        assert result.stdout == ""


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (edited(lambda file: file["mpi/tag"].attrs.pop("unit")), "lacks its unit"),
        (with_value("processes/rank", 1, 0), "row 1 is not rank 1"),
        (with_value("processes/dropped", 1, 5), "disagree on what process 1 lost"),
        (with_value("communicators/size", 0, 999), "are not in /members"),
        (with_value("kernels/duration", 0, 10**12), "outside its process's recording"),
    ],
)
def test_check_finds_a_broken_invariant(make, cause):
    make()
    assert cause in rankscope("check", "job.h5", status=1).stderr


def test_check_counts_what_does_not_match():
    with h5py.File(STIFF) as file:
        send = file["mpi/event"][:].tolist().index(1)
    with_value("mpi/tag", send, 77)()
    assert "unmatched: 1 sends, 1 receives, 0 collectives" in rankscope("check", "job.h5").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "a command is needed"),
        ("reprot job.h5", "unknown command 'reprot'"),
        ("report", "report needs a file"),
        ("report a b", "'b' follows it"),
        ("report --jsno job.h5", "unknown option '--jsno'"),
        ("report --json=1 job.h5", "no value goes with the option '--json=1'"),
        ("run", "run needs a program"),
        ("run -o", "-o needs a value"),
        ("run -o . true", "'.' is a folder"),
        ("run -o /dev/null true", "'/dev/null' is a device or a pipe"),
        ("run --no-gpu -np 4 true", "unknown option '-n'"),
        ("run -z true", "unknown option '-z'"),
        ("run --buffer 3 true", "not between 256KiB and 64GiB"),
        ("run --clock sundial true", "'sundial' is neither 'auto' nor 'monotonic'"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, cause):
    assert cause in rankscope(*arguments.split(), status=2).stderr
    assert files_here() == []


def test_a_missing_program_has_the_shells_status():
    assert "cannot run ./absent: No such" in rankscope("run", "./absent", status=127).stderr


def test_a_full_disk_under_the_report_is_an_error():
    result = run("sh", "-c", '"$0" report "$1" >/dev/full', RANKSCOPE, STIFF, status=1)
    assert "No space left on device" in result.stderr
