"""Importing the traces of PyTorch's profiler and of Nsight Systems: recorded ones, and simulated
jobs in those formats, whose true partners and faults are known."""

import gzip
import json
import re
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from harness import RECORDED, rankscope, report, report_text, whatif
from reading import Trace
from simulator import foreign, shapes
from simulator.foreign import Habits

pytestmark = pytest.mark.sanitized
MS = 10**6


def simulate(tmp_path_factory, *arguments):
    case = shapes.planted(*arguments)
    return case, Trace(shapes.write(case, tmp_path_factory.mktemp("true") / "job.h5"))


@pytest.fixture(scope="module")
def ddp(tmp_path_factory):
    return simulate(tmp_path_factory, 0, "ddp", 4, "host_steady")


@pytest.fixture(scope="module")
def fsdp(tmp_path_factory):
    return simulate(tmp_path_factory, 5, "fsdp", 4, "throttled_gpu")


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    return simulate(tmp_path_factory, 15, "pipeline", 4, "heavy_stage")


def imported(*paths):
    rankscope("import", *paths, "-o", "job.h5")
    return Trace()


def assert_is_found(case):
    first = report()["findings"][0]
    assert (first["cause"], sorted(first["ranks"])) == (case.cause, sorted(case.culprits))
    assert first["lost_ns"] == pytest.approx(case.lost_ns, rel=0.15)


@pytest.mark.parametrize("has_groups", [True, False])
def test_a_planted_fault_is_found_in_kineto_with_or_without_groups(ddp, fsdp, has_groups):
    for case, true in ddp, fsdp:
        trace = imported(foreign.write_kineto(true, case.shape, Habits(has_groups)))
        assert foreign.pairing_errors(true, trace) == (1, 0)
        assert_is_found(case)
        assert ("names no groups" in report_text()) == (not has_groups)


def test_a_pipelines_stages_are_compared_only_where_the_peers_are_named(pipeline):
    case, true = pipeline
    imported(foreign.write_kineto(true))
    assert_is_found(case)
    imported(foreign.write_kineto(true, habits=Habits(has_groups=False)))
    assert [each for each in report()["findings"] if each["ranks"]] == []
    assert "The ranks' work cannot be compared" in report_text()


@pytest.mark.parametrize("has_groups", [True, False])
@pytest.mark.parametrize("skew_ns", [3 * MS, 2700 * MS])
def test_clocks_that_are_off_are_aligned_within_the_stored_bound(fsdp, skew_ns, has_groups):
    case, true = fsdp
    habits = Habits(has_groups, {1: skew_ns, 2: -skew_ns // 3, 3: skew_ns // 7}, drift=3e-5)
    trace = imported(foreign.write_kineto(true, habits=habits))
    assert foreign.pairing_errors(true, trace) == (1, 0)
    assert_is_found(case)
    origin_ns = trace.rows("kernels", 0)[0].start - true.rows("kernels", 0)[0].start
    for rank in range(1, 4):
        segments = trace.rows("clock", rank)
        for kernel, real in zip(
            trace.rows("kernels", rank), true.rows("kernels", rank), strict=True
        ):
            (bound,) = (each.error for each in segments if each.start <= kernel.start < each.end)
            assert abs(kernel.start - origin_ns - real.start) <= bound + 1000
        assert 0 < trace.tables["processes"]["clock_error"][rank] < 1000 * MS


@pytest.mark.parametrize("has_groups", [True, False])
@pytest.mark.parametrize(
    "habit", [{"spans": {0: (0, 0.7), 1: (0.2, 1), 2: (0.1, 0.9), 3: (0.2, 0.8)}}, {"kept": 0.6}]
)
def test_cut_and_sampled_traces_are_never_paired_wrongly(fsdp, has_groups, habit):
    _, true = fsdp
    trace = imported(foreign.write_kineto(true, habits=Habits(has_groups, **habit)))
    right, wrong = foreign.pairing_errors(true, trace)
    assert right > 0.5 and wrong == 0
    assert bool(trace.rows("windows")) == ("spans" in habit)


def test_traces_of_different_steps_are_not_paired_at_all(fsdp):
    _, true = fsdp
    habits = Habits(spans={0: (0, 0.4), 1: (0.6, 1)})
    trace = imported(foreign.write_kineto(true, habits=habits, ranks=[0, 1]))
    assert foreign.pairing_errors(true, trace) == (0, 0)
    assert "have no time in common" in report_text() and report()["findings"] == []


def test_two_cycles_of_one_profiler_are_not_ranks_that_wait_for_each_other():
    for cycle in 1, 2:
        step = {"ph": "X", "cat": "kernel", "name": "k", "ts": cycle * 10**6, "dur": cycle * 10**5}
        Path(f"cycle-{cycle}.json").write_text(json.dumps({"traceEvents": [step]}))
    imported(".")
    assert "have no time in common" in report_text() and "wait at the end" not in report_text()


def test_two_ranks_of_many_name_no_culprit(ddp):
    case, true = ddp
    present = [case.culprits[0] - 1, case.culprits[0]]
    trace = imported(foreign.write_kineto(true, habits=Habits(False), ranks=present))
    assert np.flatnonzero(trace.tables["processes"]["coverage"]).tolist() == present
    assert sorted(trace.members(0)[0]) == [0, 1, 2, 3]
    assert "Too few ranks have whole data" in report_text() and report()["findings"] == []


def test_nsight_gives_the_fault_from_one_file_or_one_for_each_rank(fsdp):
    case, true = fsdp
    trace = imported(foreign.write_nsight(true, "all.sqlite", range(4)))
    assert_is_found(case)
    assert (trace.attributes["ranks_from"], report()["clock_error_ns"]) == ("order", 0)
    assert report()["findings"][0]["gpu"] == f"GPU-{case.culprits[0]:08x}"
    habits = Habits(skews_ns={2: 40 * MS})
    paths = [foreign.write_nsight(true, f"{9 - r}.sqlite", [r], habits) for r in range(4)]
    trace = imported(*paths)
    assert_is_found(case)
    assert "ranks_from" not in trace.attributes
    assert foreign.pairing_errors(true, trace) == (1, 0)


def test_real_nsight_reports_of_mpi_have_every_message_with_its_size():
    """tests/programs/late_ring.c on 3 ranks."""
    trace = imported(RECORDED / "nsight-ring")
    pairs = trace.assert_all_matched()
    sizes = {(send.tag, send.rank, receive.rank): receive.bytes for send, receive in pairs}
    ring = {(tag, r, (r + 1) % 3): size for r in range(3) for tag, size in [(1, 80), (3, 24)]}
    assert sizes == ring | {(2, 0, 1): 56, (2, 1, 2): 56, (4, 0, 1): 16} and len(pairs) == 9 * 20
    assert {(row.bytes, row.peer) for row in trace.rows("mpi", 0, function="MPI_Bcast")} == {
        (40, 2)
    }
    assert {row.bytes for row in trace.rows("mpi", function="MPI_Allreduce")} == {32}
    first = report()["findings"][0]
    assert (first["cause"], first["ranks"]) == ("host_work", [1])
    assert first["lost_ns"] == pytest.approx(20 * 25 * MS, rel=0.05)


def test_a_capture_that_begins_in_mid_run_pairs_the_same_messages():
    def delays(trace):
        pairs, _ = trace.messages()
        return {(s.rank, s.tag, s.duration, r.duration) for s, r in pairs}

    whole = delays(imported(RECORDED / "nsight-ring"))
    shutil.copytree(RECORDED / "nsight-ring", "cut")
    for rank, first_step in enumerate([2, 5, 3]):
        foreign.cut_nsight(f"cut/ring-{rank}.sqlite", "MPI_Irecv", first_step)
    cut = delays(imported("cut"))
    assert len(cut) >= 9 * 14 and cut <= whole
    assert report()["findings"][0]["ranks"] == [1]


def test_a_job_that_polls_for_its_requests_under_nsight_is_not_said_to_be_well():
    """Nsight leaves out MPI_Test, so the other ranks' waiting for rank 1 looks like work."""
    waits = "textId IN (SELECT id FROM StringIds WHERE value GLOB 'MPI_Wait*')"
    for path in Path(shutil.copytree(RECORDED / "nsight-ring", "polled")).iterdir():
        database = sqlite3.connect(path)
        database.executescript(f"DELETE FROM MPI_START_WAIT_EVENTS WHERE {waits}")
        database.close()
    imported("polled")
    text = " ".join(report_text().split())
    assert "lacks the ends of many requests" in text and "Not all waiting can be seen" in text


def test_real_traces_of_torch_profiler_name_the_slow_loader_and_its_function():
    """tests/programs/torch_ddp.py loader 14, whose rank 1 sleeps for 30 ms in each step."""
    trace = imported(RECORDED / "kineto-loader")
    trace.assert_nccl_matched()
    assert len(trace.rows("nccl", 1, function="ncclAllReduce", bytes=4)) == 12
    (first,) = (each for each in report()["findings"] if each["ranks"])
    assert (first["cause"], first["ranks"], report()["steps"]["count"]) == ("host_work", [1], 12)
    assert first["lost_ns"] == pytest.approx(12 * 30 * MS, rel=0.2) and "sleep" in first["evidence"]
    source = json.loads(gzip.decompress(min((RECORDED / "kineto-loader").iterdir()).read_bytes()))
    kernels = [each for each in source["traceEvents"] if each.get("cat") == "kernel"]
    assert sum(row.duration for row in trace.rows("kernels", 0)) == pytest.approx(
        1000 * sum(each["dur"] for each in kernels), abs=len(kernels)
    )
    first_ns = source["baseTimeNanoseconds"] + round(1000 * min(each["ts"] for each in kernels))
    assert abs(trace.attributes["start_unix_ns"] + trace.rows("kernels")[0].start - first_ns) < 10


def edited_kineto(edit):
    Path("traces").mkdir()
    for path in (RECORDED / "kineto-loader").iterdir():
        Path("traces", path.stem).write_bytes(edit(gzip.decompress(path.read_bytes())))
    return "traces"


def test_names_of_python_functions_that_pytorch_has_not_escaped_cost_only_those_calls():
    whole = imported(RECORDED / "kineto-loader")
    name = b'"<built-in function isinstance>"'
    trace = imported(edited_kineto(lambda text: text.replace(name, b'"f("a", "b")\n\\c(1): g"')))
    assert b"isinstance>" in gzip.decompress(
        min((RECORDED / "kineto-loader").iterdir()).read_bytes()
    )
    assert trace.launches(0) == whole.launches(0) and "sleep" in report()["findings"][0]["evidence"]


def test_without_pythons_calls_the_time_between_operators_is_not_put_down_to_them():
    """Rank 1 sleeps for 30 ms in each step, and its operators take as long as rank 0's."""

    def drop_stacks(text):
        content = json.loads(text)
        del content["with_stack"]
        events = [each for each in content["traceEvents"] if each.get("cat") != "python_function"]
        return json.dumps(content | {"traceEvents": events}).encode()

    imported(edited_kineto(drop_stacks))
    evidence = report()["findings"][0]["evidence"]
    assert "in code that the profiler has not recorded" in evidence and "aten::" not in evidence


def test_kernels_without_times_are_said_to_be_missing():
    kernel = re.compile(rb'("cat": "kernel", .*\n *"ts": )[\d.]+')
    imported(edited_kineto(lambda text: kernel.sub(rb"\g<1>0.000", text, 100)))
    assert [rank["invalid"] for rank in report()["ranks"]] == [100, 100]
    assert "DATA MISSING" in report_text() and "without its times" in report_text()


def test_every_command_works_on_an_imported_file():
    imported(RECORDED / "kineto-loader")
    assert whatif("--balance")["predicted_ns"] < 0.9 * report()["run_ns"]
    for words in (
        ["report", "job.h5", "--html", "job.html"],
        ["diff", "job.h5", "job.h5", "--fail-above", "5%"],
        ["export", "job.h5", "--perfetto", "job.pftrace"],
        ["export", "job.h5", "--paraview", "job.hdf"],
        ["export", "job.h5", "--otf2", "archive"],
        ["export", "job.h5", "--csv", "nccl"],
        ["fleet", "job.h5"],
    ):
        rankscope(*words)
    assert all(Path(f"job.{ending}").stat().st_size for ending in ("html", "pftrace", "hdf"))


def test_old_spellings_and_files_as_editors_save_them():
    common = {"ph": "X", "pid": 7, "dur": 5}
    events = [
        common | {"cat": "Operator", "name": "ProfilerStep#3", "tid": "7", "ts": 1665536373730000},
        common | {"cat": "Runtime", "name": "cudaLaunchKernel", "tid": "7", "ts": 1665536373730001},
        common | {"cat": "Kernel", "name": 'k<"é">', "tid": "stream 9", "ts": 1665536373730003.5},
    ]
    for event in events[1:]:
        event["args"] = {"correlation": 4, "device": 2, "grid": [3, 2, 1], "more": [{"ts": 1}]}
    text = json.dumps({"traceEvents": events}, indent=1).replace("\n", "\r\n")
    Path("my trace").write_text(text, "utf-8-sig")
    trace = imported("my trace")
    (kernel,), (launch,) = trace.rows("kernels"), trace.rows("cuda_calls")
    assert (kernel.name, kernel.start, kernel.duration) == ('k<"é">', 3500, 5000)
    assert (kernel.stream, kernel.grid_x, kernel.grid_y, launch.correlation) == (9, 3, 2, 4)
    assert [row.name for row in trace.rows("nvtx")] == ["ProfilerStep#3"]
    assert trace.attributes["start_unix_ns"] == 1665536373730000000
