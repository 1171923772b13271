"""The pages in a real browser, against what was planted in the jobs."""

import io
import os
import re
import shutil

import h5py
import numpy as np
import pytest
from matplotlib.image import imread

from harness import RECORDED, STIFF, profile_and_kill, python, rankscope, recovered, report
from simulator import Fault, Job, fault_on, shapes, simulate
from simulator.machine import SENT
from simulator.writing import keep_rows

UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
TWO_FAULTS = fault_on([17], "slower_gpu", 0.25, range(12, 24)), fault_on([40], "host_work", 0.1)
HOSTILE = [
    "</script><script>alert(1)</script>",
    "<!--<script>\u2028\u202e\\u003c &amp; /* script */",
    "\"'><img src=//127.0.0.1:1/x onerror=alert(2)>${alert(3)}",
]


def time_in(text):
    value, unit = re.search(r"([\d.]+) (ns|µs|ms|s)\b", text).groups()
    return float(value) * UNITS[unit]


def renaming(names):
    def edit(_, strings):
        renamed = {names.get(text, text): number for text, number in strings.items()}
        strings.clear()
        strings.update(renamed)

    return edit


def bars_of(page):
    """The tooltips of the timeline's wider bars, from the top left."""
    bars = [bar for bar in page.find(".scene .bar").all() if bar.bounding_box()["width"] > 20]
    return [page.point_at(bar, y=0.3) for bar in bars]


@pytest.mark.parametrize(("ranks", "slow"), [(4, 2), (64, 17), (4096, 2741)])
def test_one_slow_rank_is_seen_in_every_picture(show, ranks, slow):
    fault = fault_on([slow], "more_work", 0.15, range(12), kernel="backward")
    page = show("report", simulate(Job("allreduce", ranks, 12, 1e9, faults=(fault,))))
    assert os.path.getsize("page.html") < 10e6
    assert page.texts(".finding bdi")[0].startswith(f"1. Rank {slow} ")
    assert page.texts(".axis")[0::2][:2] == ["rank", "mean"]
    assert {"time (s) in the run", "imbalance (ms)", "step"} < set(page.texts(".axis"))

    cells, place = page.find(".map .area").first, (slow + 0.5) / ranks
    for layer in ("Holds others up", "GPU compute", "Waiting"):
        page.tab.get_by_role("button", name=layer).click()
        rows = page.lightness(cells)[2:-2, 2:-2].mean(axis=1)
        contrast = abs(rows - np.median(rows))
        standing_out = np.flatnonzero(contrast > contrast.max() / 2) + 2
        assert contrast.max() > 0.08 and len(standing_out) >= 3
        assert standing_out.mean() == pytest.approx(place * (len(rows) + 4), abs=3)
        assert page.point_at(cells, y=place)[0] == f"Rank {slow} (node{slow // 4:04})"

    row = page.find(".kernel").first
    assert row.locator("text").first.text_content() == "backward"
    columns = page.lightness(row.locator(".area").last)[2:4].mean(axis=0)
    assert np.flatnonzero(columns < 0.7).mean() == pytest.approx(place * len(columns), abs=4)
    lines = page.point_at(row.locator(".area").last, x=place)
    assert lines[0].startswith(f"Rank {slow} ")
    assert time_in(lines[0]) == pytest.approx(12 * (0.55 + 0.15) * 1e9, 0.03)

    lines = page.point_at(page.find(".steps .area"))
    assert (lines[0], lines[3]) == ("Step 6", f"Busiest: rank {slow}")
    assert time_in(lines[1]) == pytest.approx(0.15e9 * (1 - 1 / ranks), 0.25)

    if ranks == 4096:
        cells.click(position={"x": 99, "y": place * cells.bounding_box()["height"]})
        assert page.point_at(cells, y=17.5 / 32)[0].startswith(f"Rank {slow + 1} ")
        page.tab.get_by_role("button", name="All ranks").click()
        assert page.point_at(cells, y=0)[1].endswith("ranks 0 to 63")


def test_ranks_without_a_gpu_hide_the_slow_one_neither_in_its_row_nor_in_the_median(show):
    def edit(tables, _):
        for name in ("kernels", "copies", "cuda_calls", "synchronizations"):
            ranks = np.repeat(np.arange(512), np.diff(tables[name]["offsets"]))
            keep_rows(tables[name], ranks % 8 < 3)

    fault = fault_on([41], "more_work", 0.15, range(12), kernel="backward")
    page = show("report", simulate(Job("allreduce", 512, 12, 1e9, faults=(fault,)), edit=edit))
    page.tab.get_by_role("button", name="GPU compute").click()
    assert page.point_at(page.find(".map .area").first, y=41.5 / 512)[0].startswith("Rank 41 ")
    lines = page.point_at(page.find(".kernel").first.locator(".area").last, x=41.5 / 512)
    assert lines[0].startswith("Rank 41 ")
    assert time_in(lines[2]) == pytest.approx(12 * 0.55e9, 0.03)


def test_of_two_ranks_the_faster_one_is_the_median_as_in_the_text(show):
    fault = fault_on([1], "more_work", 0.55, range(12), kernel="backward")
    page = show("report", simulate(Job("allreduce", 2, 12, 1e9, faults=(fault,))))
    lines = page.point_at(page.find(".kernel").first.locator(".area").last, x=0.75)
    assert time_in(lines[1]) == pytest.approx(12 * 0.55e9, 0.03)


def test_a_click_on_a_finding_shows_its_evidence_and_its_timeline(show):
    page = show("report", simulate(Job("stencil", 64, faults=TWO_FAULTS)))
    findings = report()["findings"]
    assert sorted(each["ranks"] for each in findings) == [[17], [40]]
    for number in (1, 0):
        page.find(".finding > button").nth(number).click()
        finding = findings[number]
        assert page.texts(".evidence:visible li") == finding["evidence"].split("\n")
        assert page.texts(".evidence:visible .advice") == [finding["advice"]]
        assert page.texts(".scene text.marked") == [f"Rank {finding['ranks'][0]}, which is late"]
        assert page.texts(".map text.marked") == [str(finding["ranks"][0])]


def test_the_timeline_has_the_longer_kernel_on_the_path_and_the_wait_for_it(show):
    fault = fault_on([2], "more_work", 0.3, kernel="backward")
    page = show("report", simulate(Job("allreduce", 4, jitter=0.001, faults=(fault,))))
    bars = [lines for lines in bars_of(page) if "inside the picture" not in lines[1]]
    late, other = (lines for lines in bars if lines[0] == "kernel backward")
    assert time_in(late[1]) == pytest.approx(0.85 * 300e6, 0.02)
    assert time_in(other[1]) == pytest.approx(0.55 * 300e6, 0.02)
    assert (late[2:], other[2:]) == (["On the critical path"], [])
    waits = [time_in(lines[1]) for lines in bars if "waits for rank 2 in MPI_Allreduce" in lines]
    assert waits and waits == pytest.approx([0.3 * 300e6] * len(waits), 0.05)
    assert page.find(".scene .path").first.bounding_box()["width"] > 1000


def test_other_streams_do_not_hide_the_kernel_on_the_path(show):
    def edit(tables, strings):
        kernels = tables["kernels"]
        counts = np.where(kernels["name"] == strings["backward"], 5, 1)
        is_added = np.ones(counts.sum(), bool)
        is_added[np.cumsum(counts) - 1] = False
        kernels["offsets"] = np.concatenate([[0], np.cumsum(counts)])[kernels["offsets"]]
        kernels |= {key: kernels[key].repeat(counts) for key in kernels if key != "offsets"}
        kernels["name"][is_added] = strings["side"]
        kernels["duration"][is_added] = 0.5 * 300e6
        kernels["stream"][is_added] = 20 + np.arange(is_added.sum()) % 4

    fault = fault_on([2], "more_work", 0.3, kernel="backward")
    page = show("report", simulate(Job("allreduce", 4, jitter=0.001, faults=(fault,)), edit=edit))
    assert page.texts(".scene text.marked") == ["Rank 2, which is late"]
    bars = [bar for bar in page.find(".scene .bar").all() if bar.bounding_box()["width"] > 400]
    tips = [page.point_at(bar, y=0.3) for bar in bars]
    (late,) = (tip for tip in tips if tip[::2] == ["kernel backward", "On the critical path"])
    assert time_in(late[1]) == pytest.approx(0.85 * 300e6, 0.02)


def test_a_straggler_that_moves_is_shown_in_a_step_where_it_is_late(show):
    fault = Fault("host_work", 0.4, {step: (step * 5 % 8,) for step in range(24)})
    page = show("report", simulate(Job("allreduce", 8, faults=(fault,))))
    step = int(re.search(r"near step (\d+)", page.texts(".scene p")[0])[1])
    assert page.texts(".scene text.marked") == [f"Rank {step * 5 % 8}, which is late"]


def test_a_real_gpus_run_fits_a_phone_and_opens_on_the_layer_that_shows_its_rank(show):
    page = show("report", STIFF, width=400)
    assert page.tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.texts(".map [aria-pressed=true]") == ["GPU compute"]
    rows = page.lightness(page.find(".map .area").first).mean(axis=1)
    assert np.argmin([band.mean() for band in np.array_split(rows, 4)]) == 2
    scale = page.lightness(page.find(".map .scale"))[5, 2:-2]
    assert (np.diff(scale) <= 0).all() and scale[0] - scale[-1] > 0.8  # so it needs no hues


def test_an_even_job_does_not_look_as_if_it_had_a_straggler(show):
    page = show("report", simulate(Job("stencil", 64)))
    assert page.texts("h1") == ["No rank steadily holds the others up."]
    assert page.texts(".marked") == page.texts(".scene *") == []
    page.tab.get_by_role("button", name="Holds others up").click()
    assert page.lightness(page.find(".map .area").first).min() > 0.7


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(show, name):
    names = {"backward": name, "node0000": name[:30], "MPI_Allreduce": name + "!"}
    job = Job("allreduce", 4, faults=(fault_on([2], "more_work", kernel="backward"),))
    path = simulate(job, name.replace("/", "") + ".h5", edit=renaming(names))
    for words in (["report", path], ["diff", path, path]):
        page = show(*words)
        assert (page.find("script").count(), page.find("img").count()) == (2, 0)
        assert name[:20] in page.texts(".finding bdi")[0] and path in page.tab.title()
        assert page.point_at(page.find(".kernel .area").first)[1] == name
        assert page.point_at(page.find(".map .area").first)[0] == f"Rank 2 ({name[:30]})"


def test_hosts_names_stay_text_in_the_matrix(show):
    page = show("report", simulate(Job("stencil", 8, 4), edit=renaming({"node0000": HOSTILE[2]})))
    page.tab.get_by_role("button", name="By node").click()
    lines = page.point_at(page.find(".traffic .area"), 0.75, 0.25)
    assert lines[0] == f"From {HOSTILE[2]} to node0001" and page.find("img").count() == 0


def test_a_long_cpp_name_keeps_its_operation_and_is_whole_on_hovering(show):
    symbol = (
        "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEE"
        "St5arrayIPcLm3EEEEviT0_T1_"
    )
    job = Job("allreduce", 4, faults=(fault_on([2], "more_work", kernel="backward"),))
    page = show("report", simulate(job, edit=renaming({"backward": symbol})))
    assert page.texts(".finding bdi")[0].endswith("<..CUDAFunctor_add..>")
    assert re.fullmatch(r"vectorized.*CUDAFunctor_add..>", page.texts(".kernel text")[0])
    assert page.point_at(page.find(".kernel .area").first)[1] == report()["findings"][0]["name"]


def test_two_runs_stand_side_by_side_on_one_scale(show):
    job = Job("stencil", 64, faults=TWO_FAULTS)
    paths = simulate(job, "a.h5"), simulate(job.without(TWO_FAULTS[0]), "b.h5")
    page = show("diff", *paths, "--fail-above", "5%")
    assert page.texts("header p")[1].startswith("Passed")
    before, after = (report(path)["run_ns"] for path in paths)
    assert page.texts("h1")[0].endswith(f"{100 * (1 - after / before):.1f}% less.")
    fates = {row.split(" (")[0]: row for row in page.texts("main > section tr")[1:]}
    assert fates["Rank 17"].endswith("gone") and fates["Rank 40"].endswith("remains")
    maps = [page.find(".map").nth(side).locator(".area").first for side in (0, 1)]
    left, right = (each.bounding_box() for each in maps)
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]
    lead = "(h2) => getComputedStyle(h2, '::before').content"
    assert [h2.evaluate(lead) for h2 in page.find(".map h2").all()] == ['"Before: "', '"After: "']
    assert len(set(page.texts(".map .legend > :first-child"))) == 1
    assert [page.lightness(each)[17 * 4 + 2].min() < 0.5 for each in maps] == [True, False]


def test_only_the_chosen_ranks_are_drawn_and_one_without_data_is_marked(show):
    shutil.copy(STIFF, "job.h5")
    with h5py.File("job.h5", "r+") as file:
        file["processes/coverage"][3] = 0
    page = show("report", "job.h5", "--ranks", "1-3")
    assert "DATA MISSING" in page.texts("header")[0]
    lines = [page.point_at(page.find(".map .area").first, y=y) for y in (0.1, 0.9)]
    assert [each[0] for each in lines] == ["Rank 1 (vm)", "Rank 3 (vm)"]
    assert ["Waiting: not known" in each for each in lines] == [False, True]


def test_a_hang_comes_first(show):
    source = "world.Barrier(); print(flush=True); time.sleep(99) if rank else world.Barrier()"
    profile_and_kill(2, *python(source), after_s=1.7)
    page = show("report", recovered())
    assert page.texts(".ending")[0] == report()["ending"]["summary"]
    assert page.find(".ending").first.bounding_box()["y"] < page.find("h1").bounding_box()["y"]


def test_a_dump_has_its_hang_and_no_verdict_on_the_ranks_work(show):
    rankscope("import", RECORDED / "flight-recorder", "-o", "job.h5")
    page = show("report", "job.h5")
    assert page.texts(".ending")[0] == report()["ending"]["summary"]
    assert page.texts("h1") == []
    assert page.point_at(page.find(".map .area").first, y=0.1)[0] == "Rank 0"


def test_a_pipeline_is_drawn_with_its_microbatches_beside_its_roles_and_phases(show):
    case = shapes.planted(2, "pipeline", 12, "heavy_stage")
    run = shapes.run_of(case.job, case.details)
    page = show("report", shapes.write(case, "job.h5"))
    stages = [text for text in page.texts(".pipeline text") if text.startswith("stage")]
    assert [text.split(",")[0] for text in stages] == [f"stage {i}" for i in range(run.depth)]
    (marked,) = page.texts(".pipeline .marked")
    assert int(marked.split()[-1]) in case.culprits
    tips = [page.point_at(block)[0] for block in page.find(".pipeline rect").all()]
    for stage in range(run.depth):
        passes = re.findall(
            r"[FB]\d+", " ".join(t for t in tips if t.startswith(f"Stage {stage}:"))
        )
        assert sorted(passes) == [f"{way}{i + 1}" for way in "BF" for i in range(run.batches)]
    assert len(page.texts(".roles .strong")) == run.depth
    assert any(f"({case.steps} steps)" in text for text in page.texts(".phases .strong"))


def heavy_pair(ranks, sender):
    """A pipeline with 12 messages of 1 MB from stage to stage, but of 900 MB from one rank."""

    def edit(tables, _):
        calls = tables["mpi"]
        callers = np.repeat(np.arange(ranks), np.diff(calls["offsets"]))
        senders = np.where(calls["event"] == SENT, callers, calls["peer"])
        calls["bytes"] = np.where(senders == sender, 900 * 10**6, 10**6) * (calls["peer"] >= 0)

    fault = fault_on([sender], "host_work", steps=range(4))
    return simulate(Job("pipeline", ranks, 4, seed=1, jitter=0.0001, faults=(fault,)), edit=edit)


@pytest.mark.parametrize(
    ("ranks", "sender", "title", "amount"),
    [
        (8, 5, "From rank 5 to rank 6", "12 messages with 10.8 GB"),
        (1024, 701, "From ranks 688\u2013703 to ranks 688\u2013703", "144 messages with 10.9 GB"),
    ],
)
def test_the_heaviest_pair_is_the_darkest_cell_and_is_named(show, ranks, sender, title, amount):
    page = show("report", heavy_pair(ranks, sender))
    cells, place = page.find(".traffic .area"), ((sender + 1.5) / ranks, (sender + 0.5) / ranks)
    lightness = page.lightness(cells)
    darkest = np.argwhere(lightness < 0.2).mean(axis=0)[::-1] / len(lightness)
    assert darkest == pytest.approx(place, abs=0.01)
    assert page.point_at(cells, *place)[:2] == [title, amount]
    assert page.texts(".traffic td")[:2] == [f"{sender} → {sender + 1}", "10.8 GB"]
    assert amount.split("with ")[1] in page.texts(".traffic .legend")[0]

    page.tab.get_by_role("button", name="By node").click()
    page.tab.get_by_role("button", name="Messages").click()
    assert page.texts(".traffic td")[1] == "36 messages"
    page.tab.get_by_role("button", name="Time waited").click()
    assert page.texts(".traffic .axis") == ["late node", "waiting node"]


def test_the_curve_has_each_sizes_bandwidth(show):
    page = show("report", heavy_pair(8, 5))
    small, large = page.find(".bandwidth circle").all()
    assert page.point_at(small)[1:3] == ["Mean size: 1.00 MB", "Bandwidth: 666 MB/s"]  # in 1.5 ms
    assert page.point_at(large)[1:3] == ["Mean size: 900 MB", "Bandwidth: 599 GB/s"]
    low, high = small.bounding_box(), large.bounding_box()
    assert low["x"] < high["x"] and low["y"] > high["y"]


def test_firefox_draws_the_page_and_answers_clicks_and_the_pointer():
    from browser import firefox

    rankscope("report", heavy_pair(8, 5), "--html", "page.html")
    with firefox("page.html") as driver:

        def find(selector):
            return driver.find_element("css selector", selector)

        def point_at(element, x, y):
            """Returns the tooltip's first line, and the lightness there."""
            shot = imread(io.BytesIO(driver.screenshot(element, format="binary")))
            height, width = shot.shape[:2]
            mouse = driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
            offset = int((x - 0.5) * width), int((y - 0.5) * height)
            mouse.pointer_move(*offset, origin=element).perform()
            return find("#tip").text.split("\n")[0], shot[
                int(y * height), int(x * width), :3
            ].mean()

        titles = [each.text for each in driver.find_elements("css selector", "h2")]
        assert {"Findings", "Ranks over time", "Kernels by rank", "Bandwidth by size"} < set(titles)
        assert find(".finding bdi").text.startswith("1. Rank 5 ") and find(".scene .path")
        assert point_at(find(".map .area"), 0.5, 5.5 / 8)[0] == "Rank 5 (node0001)"
        tip, lightness = point_at(find(".traffic .area"), 6.5 / 8, 5.5 / 8)
        assert tip == "From rank 5 to rank 6" and lightness < 0.2
        driver.find_element("xpath", "//button[.='By node']").click()
        tip, lightness = point_at(find(".traffic .area"), 0.25, 0.75)
        assert tip == "From node0001 to node0000" and lightness > 0.9
        assert driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_an_imported_trace_has_its_finding_and_its_timeline(show):
    rankscope("import", RECORDED / "kineto-loader", "-o", "job.h5")
    page = show("report", "job.h5")
    assert page.texts(".finding bdi")[0].startswith("1. Rank 1 ")
    assert any("host code" in line.lower() for lines in bars_of(page) for line in lines)
    assert "sleep" in page.tab.inner_text("body")
