"""The report on traces that were recorded on a real GPU (tests/traces/record)."""

import shutil

import h5py
import pytest

from harness import RECORDED, STIFF, rankscope, report, report_text, whatif
from reading import Trace

pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize(
    ("name", "findings"),
    [
        ("heat-stiff", [("more_work", [2], "react(float*, int, int)")]),
        ("heat-even", []),
        ("cupy-heavy", [("more_work", [1], "iterate")]),
    ],
)
def test_the_planted_rank_and_kernel_are_named(name, findings):
    path = RECORDED / f"{name}.h5"
    result, trace = report(path), Trace(path)
    assert [(each["cause"], each["ranks"], each["name"]) for each in result["findings"]] == findings
    assert result["warnings"] == ["4 ranks share a GPU."]
    for rank, times in enumerate(result["ranks"]):
        assert times["kernels_ns"] == sum(row.duration for row in trace.rows("kernels", rank))
        assert set(trace.launches(rank).values()) == {200}
    trace.assert_all_matched()


def test_paging_is_named_and_not_the_kernel_that_it_slows():
    (finding,) = report(RECORDED / "paging.h5")["findings"]
    assert (finding["cause"], finding["ranks"]) == ("transfers", [1])
    assert "The largest part is page migration" in finding["evidence"]


def test_kernels_that_run_in_time_slices_give_no_finding_and_scale_as_in_the_rerun():
    whole, half = (report(RECORDED / name) for name in ("sliced.h5", "sliced-half.h5"))
    assert whole["findings"] == half["findings"] == []
    predicted_ns = whatif("--scale", "solve=0.5", path=RECORDED / "sliced.h5")["predicted_ns"]
    saved_ns = whole["steps"]["steady_ns"] - half["steps"]["steady_ns"]
    assert whole["run_ns"] - predicted_ns == pytest.approx(saved_ns, 0.05)


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("ddp-even", []),
        ("ddp-longer", [("more_work", [1])]),
        ("ddp-loader", [("host_work", [1])]),
        ("nccl-graphs", [("more_work", [1])]),
    ],
)
def test_over_nccl_the_straggler_comes_first_and_no_waiting_kernel_is_blamed(name, first):
    path = RECORDED / f"{name}.h5"
    result = report(path)
    Trace(path).assert_nccl_matched()
    assert [(each["cause"], each["ranks"]) for each in result["findings"][:1]] == first
    assert "gpu_communication" not in {row["kind"] for row in result["blame"]}
    assert not [row for row in result["blame"] if "nccl" in (row["name"] or "")]
    blame_ns = [rank["blame_ns"] for rank in result["ranks"]]
    assert not first or blame_ns[1] == max(blame_ns)


@pytest.mark.parametrize("flags", [[], ["--ranks", 0]], ids=["all ranks", "the waiting rank"])
def test_in_an_even_run_on_a_shared_gpu_the_waiting_goes_back_to_the_turns(flags):
    result = report(RECORDED / "ddp-even.h5", *flags)
    waiting, rows = result["waiting"], result["blame"]
    assert waiting["gpu_turns_ns"] > 0.7 * waiting["total_ns"]
    blame_ns = sum(row["time_ns"] for row in rows)
    assert blame_ns + waiting["gpu_turns_ns"] + waiting["unexplained_ns"] == waiting["total_ns"]
    assert "taking turns on a shared GPU" in report_text(RECORDED / "ddp-even.h5")


def test_a_slow_loader_costs_what_the_even_run_saves():
    even, slow = (report(RECORDED / f"ddp-{mode}.h5") for mode in ("even", "loader"))
    assert (even["steps"]["source"], even["steps"]["count"]) == ("nccl", 40)
    lost_ns = slow["steps"]["steady_ns"] - even["steps"]["steady_ns"]
    assert slow["findings"][0]["lost_ns"] == pytest.approx(lost_ns, 0.1)


def test_nccls_kernels_keep_their_measured_times_on_a_shared_gpu():
    kernel = report(RECORDED / "ddp-loader.h5")["kernels"][0]
    assert kernel["communication"] and kernel["slowest_rank"] == 0
    assert all(each["time_ns"] == each["measured_ns"] for each in kernel["by_rank"])


def test_the_rank_that_skipped_a_collective_is_named_with_it():
    ending = report(RECORDED / "ddp-skip.h5")["ending"]
    assert (ending["hung"], ending["never_arrived"], ending["certain"]) == (True, [1], True)
    assert (ending["ranks"][0]["function"], ending["ranks"][0]["bytes"]) == ("ncclAllReduce", 4)


@pytest.mark.parametrize("path", sorted(RECORDED.glob("*.h5")), ids=lambda path: path.stem)
def test_the_invariants_hold(path):
    result = report(path)
    assert 0 <= result["waiting"]["unexplained_ns"] < 0.05 * result["waiting"]["total_ns"]
    assert result["critical_path"]["length_ns"] == result["run_ns"]
    assert whatif(path=path)["predicted_ns"] == result["run_ns"]


@pytest.mark.parametrize("lacking", ["gpu_samples", "nvtx", "gpus/visible", "memsets/graph_node"])
def test_a_file_may_lack_any_table_or_the_last_columns_of_one(lacking):
    shutil.copy(STIFF, "job.h5")
    with h5py.File("job.h5", "r+") as file:
        del file[lacking]
    rankscope("check", "job.h5")
    assert [(each["cause"], each["ranks"]) for each in report()["findings"]] == [("more_work", [2])]
