"""analysis/python, against the tests' own reader."""

import io
import re
import shutil
from pathlib import Path

import h5py
import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import rankscope
from harness import RANKSCOPE, SOURCE, STIFF, profile_on_double, report
from harness import rankscope as command
from reading import Trace

matplotlib.use("agg")
REACT = "react(float*, int, int)"


@pytest.fixture
def heat():
    with rankscope.open(STIFF, command=RANKSCOPE) as trace:
        yield trace
    pyplot.close("all")


def test_every_table_has_the_rows_of_the_file_with_names_resolved(heat):
    truth = Trace(STIFF)
    assert sorted(heat.tables) == sorted(truth.tables)
    for table in heat.tables:
        frame, rows = heat.frame(table), truth.rows(table)
        if table == "kernels":
            assert dict(zip(frame.symbol, frame.name, strict=True))["_Z5reactPfii"] == REACT
            frame["name"] = frame.pop("symbol")
        assert frame.drop(columns="process", errors="ignore").to_dict("records") == list(
            map(vars, rows)
        )


@pytest.mark.parametrize("overlapping", [False, True])
def test_random_ranks_and_times_give_exactly_their_rows(heat, overlapping):
    rows, random = Trace(STIFF).rows("mpi"), np.random.default_rng(5)
    for _ in range(30):
        ranks = random.choice(4, random.integers(5))
        start, end = sorted(rows[i].start + random.integers(2) for i in random.choice(len(rows), 2))
        found = heat.read("mpi", ranks=ranks, start_ns=start, end_ns=end, overlapping=overlapping)
        assert list(zip(found["rank"], found["start"], found["function"], strict=True)) == [
            (row.rank, row.start, row.function)
            for row in rows
            if row.rank in ranks
            and row.start < end
            and (row.start >= start or (overlapping and row.end > start))
        ]


def test_only_the_rows_asked_for_are_read(heat, monkeypatch):
    starts, values_read = heat.read("mpi", ranks=1)["start"], []
    original = h5py.Dataset.__getitem__

    def counting(dataset, *arguments, **options):
        values = original(dataset, *arguments, **options)
        values_read.append(np.size(values))
        return values

    monkeypatch.setattr(h5py.Dataset, "__getitem__", counting)
    found = heat.read("mpi", ranks=1, start_ns=starts[700], end_ns=starts[710], columns="bytes")
    assert len(found["bytes"]) == 10
    assert sum(values_read) < 10 + 5 + 2 * 12  # the rows, the offsets, and two binary searches


def test_findings_are_the_commands(heat):
    assert heat.report() == report(STIFF)
    assert [each["name"] for each in heat.findings()] == [REACT]
    with pytest.raises(rankscope.Error, match="cannot run absent.*command=PATH"):
        rankscope.open(STIFF, command="absent").findings()
    with pytest.raises(rankscope.Error, match="^--time lies outside the run"):
        heat.overview(start_ns=9e9)


def test_the_heat_map_shows_the_slow_rank(heat):
    axes = heat.heat_map(ranks=[1, 2], start_ns=1.6e9, end_ns=1.8e9, bins=20)
    cells = axes.images[0].get_array()
    assert cells.shape == (2, 20)
    assert cells[1].mean() / cells[0].mean() == pytest.approx(74.6 / 49.9, 0.05)
    assert axes.get_xlim() == (1.6, 1.8)
    axes.figure.canvas.draw()
    assert [label.get_text() for label in axes.get_yticklabels() if label.get_text()] == ["1", "2"]


def test_the_timeline_has_a_bar_for_each_row_in_its_lane(heat):
    axes = heat.timeline(ranks=[0, 2], start_ns=1.7e9, end_ns=1.71e9)
    names = [text.get_text() for text in axes.get_legend().get_texts()]
    assert names == ["MPI", "react", "diffuse", "sum_heat", "copies"]
    lanes = [label.get_text() for label in axes.get_yticklabels()]
    boxes = [path.get_extents() for path in axes.collections[1].get_paths()]
    assert [
        (lanes[round(box.y0 + 0.4)], round(box.x0 * 1e9), round(box.x1 * 1e9)) for box in boxes
    ] == [
        (f"rank {row.rank} GPU", row.start, row.end)
        for row in Trace(STIFF).rows("kernels", name="_Z5reactPfii")
        if row.rank in (0, 2) and row.end > 1.7e9 and row.start < 1.71e9
    ]


def test_a_fresh_trace_with_odd_names_is_drawn_without_the_command():
    profile_on_double(2, r"gpu.start(rank); gpu.launch('_Z$\\x$', MS); gpu.synchronize()")
    with rankscope.open("job.h5", command="absent") as trace:
        assert trace.heat_map().images[0].get_array().shape == (2, 256)
        axes = trace.timeline()
    axes.figure.savefig(io.BytesIO())
    assert r"_Z$\x$" in [text.get_text() for text in axes.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda trace: trace.read("kernel"), "no table 'kernel', only .*kernels"),
        (lambda trace: trace.read("mpi", columns=["name"]), "no column 'name', only .*function"),
        (lambda trace: trace.read("mpi", ranks=[4]), "no rank 4; the job has 4"),
        (lambda trace: trace.read("gpus", ranks=0), "one list for the whole job"),
        (lambda trace: trace.heat_map("gpu"), "no activity 'gpu', only gpu_compute"),
        (lambda trace: (trace.close(), trace.read("mpi")), "has been closed"),
    ],
)
def test_a_wrong_argument_is_named(heat, call, words):
    with pytest.raises(ValueError, match=words):
        call(heat)


def test_a_file_that_is_no_trace_is_explained():
    Path("cut.h5").write_bytes(STIFF.read_bytes()[:5000])
    Path("killed.h5.spool").mkdir()
    h5py.File("other.h5", "w").close()
    with h5py.File(shutil.copy(STIFF, "newer.h5"), "r+") as file:
        file.attrs["format_version"] = 2
    reasons = {"cut": "damaged", "killed": "recover", "other": "not a rank", "newer": "version 2"}
    for name, words in reasons.items():
        with pytest.raises(rankscope.Error, match=words):
            rankscope.open(f"{name}.h5")
    with pytest.raises(FileNotFoundError):
        rankscope.open("absent.h5")


def test_the_package_has_the_commands_version():
    project = (SOURCE / "analysis/python/pyproject.toml").read_text()
    assert (
        re.search('^version = "(.*)"', project, re.M).group(1)
        == command("--version").stdout.split()[1]
    )
