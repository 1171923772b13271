"""`export --csv`, against the rows that h5py reads."""

import csv
import io
import math
import re
import shutil

import h5py
import pytest

from harness import STIFF, built, profile, profile_on_double, program, rankscope
from reading import Trace


def table(path, name, *flags, **dialect):
    rankscope("export", path, "--csv", name, "-o", "table.csv", *flags)
    with open("table.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, strict=not dialect, **dialect))


@pytest.mark.sanitized
def test_every_table_has_all_its_rows_and_columns():
    trace = Trace(STIFF)
    for name in trace.tables:
        rows = table(STIFF, name)
        for row, truth in zip(rows, trace.rows(name), strict=True):
            row["name"] = row.get("symbol", row.get("name"))
            values = {key: str(value) for key, value in vars(truth).items() if key != "end"}
            assert values.items() <= row.items()
    first = table(STIFF, " /Kernels/")[0]
    assert first["name"] == "diffuse(float const*, float*, int, int)"
    assert first["gpu_uuid"] == trace.rows("gpus")[0].uuid


def test_ranks_and_time_choose_rows_by_their_start():
    text = rankscope("export", STIFF, "--csv", "mpi", "--ranks", "1,3", "--time", "1.7:1.8").stdout
    rows = [(int(row["rank"]), int(row["start"])) for row in csv.DictReader(io.StringIO(text))]
    truth = [(row.rank, row.start) for row in Trace(STIFF).rows("mpi")]
    assert rows and rows == [each for each in truth if each[0] % 2 and 1.7e9 <= each[1] < 1.8e9]


def test_sites_are_named_by_their_source():
    profile(2, program("ring"), 0.01, 1000)
    places = {row["called_from"] for row in table("job.h5", "mpi")}
    assert places == {row["called_from"] for row in table("job.h5", "sites")}
    assert all(re.fullmatch(r"\w+, ring\.c:\d+", place) for place in places)


def test_counters_keep_all_their_digits():
    built("lib/rankscope/metrics")
    source = "gpu.start(0); gpu.launch('a', 123456789)"
    profile_on_double(1, source, flags=["--metrics", "gpu__time_duration.sum"])
    with h5py.File("job.h5", "r+") as file:
        file["counters/value"][0] = math.pi
    assert [float(row["value"]) for row in table("job.h5", "counters")] == [math.pi]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ('a "b", c\r\nd é', 'a "b", c\r\nd é'),
        ("=cmd|' /C calc'!A0", "'=cmd|' /C calc'!A0"),
        ("+1", "'+1"),
        (" -2+3", "' -2+3"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\uff1d1", "'\uff1d1"),
        ("\t=1", "\t'=1"),
        ('a;=1;"+2\n@3', "a;'=1;'\"+2\n'@3"),
    ],
)
def test_no_text_becomes_a_formula_whatever_the_separator(name, stored):
    shutil.copy(STIFF, "job.h5")
    with h5py.File("job.h5", "r+") as file:
        file["strings"][file["gpus/model"][0]] = name
    assert table("job.h5", "gpus")[0]["model"] == stored
    for separator in ";\t":
        with open("table.csv", newline="", encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))] == []
