"""`whatif`, `diff`, and the report on a part of the run."""

import json
import os
import pty
from dataclasses import replace

import numpy as np
import pytest

from harness import RANKSCOPE, RECORDED, mpirun, our_lines, rankscope, report, run, whatif
from simulator import Job, Run, fault_on, programs, simulate

pytestmark = pytest.mark.sanitized

SHAPES = programs.OVER_MPI + programs.OVER_NCCL
HEAVY = Job("stencil", nvtx=True, faults=(fault_on([2], "more_work", 0.8, kernel="update"),))


def rerun_ns(job):
    return Run(job, False).run_ns


def named(result):
    return [(each["cause"], each["ranks"]) for each in result["findings"]]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("factor", [0.3, 2.5])
def test_a_scaled_kernel_is_predicted(shape, streams, factor, monkeypatch):
    job = Job(shape, streams=streams)
    name, share = list(programs.KERNELS[shape].items())[1]
    predicted_ns = whatif("--scale", f"{name}={factor}", path=simulate(job))["predicted_ns"]
    monkeypatch.setitem(programs.KERNELS[shape], name, share * factor)
    assert predicted_ns == pytest.approx(rerun_ns(job), 0.01)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_ideal_network_is_predicted(shape):
    job = Job(shape, latency=0.2, streams=True)
    predicted_ns = whatif("--ideal-network", path=simulate(job))["predicted_ns"]
    assert predicted_ns == pytest.approx(rerun_ns(replace(job, latency=0)), 0.01)


@pytest.mark.parametrize(
    "words", ["job.h5 --balance", "--balance job.h5", "job.h5 --balance update", "--balance=update"]
)
def test_balanced_work_is_spread_and_not_removed(words):
    simulate(HEAVY)
    words = words.split() + ["job.h5"] * ("job.h5" not in words)
    result = json.loads(rankscope("whatif", "--json", *words).stdout)
    spread = fault_on(range(8), "more_work", 0.1, kernel="update")
    assert result["predicted_ns"] == pytest.approx(rerun_ns(replace(HEAVY, faults=(spread,))), 0.02)


def test_the_report_and_the_prediction_agree_on_what_balancing_saves():
    result, balanced = report(simulate(HEAVY)), whatif("--balance")
    assert result["balanced_ns"] == balanced["measured_ns"] - balanced["predicted_ns"]
    (finding,) = result["findings"]
    assert finding["remedy"] == "remove"
    assert finding["other_remedy_ns"] == pytest.approx(result["balanced_ns"], 0.02)
    assert finding["other_remedy_ns"] == pytest.approx(7 / 8 * finding["lost_ns"], 0.03)


def test_balancing_another_kernel_saves_nothing():
    result = whatif("--balance=interior", path=simulate(HEAVY))
    assert result["predicted_ns"] == pytest.approx(result["measured_ns"], 0.01)


def test_a_kernel_is_scaled_on_the_chosen_ranks_alone():
    simulate(HEAVY)
    late, other = (whatif("--scale", "update=0.5", "--ranks", rank) for rank in (2, 5))
    assert late["predicted_ns"] < 0.8 * late["measured_ns"]
    assert other["predicted_ns"] == pytest.approx(other["measured_ns"], 0.01)


def test_a_factor_may_be_typed_in_the_usual_ways():
    simulate(HEAVY)
    forms = "update=0.5", " update = .5 ", "update=50%", "update=0.5x"
    (text,) = {rankscope("whatif", "job.h5", "--scale", form).stdout for form in forms}
    assert "With update at 0.5 times its time:" in text
    assert "saves" in text


@pytest.mark.parametrize(
    ("words", "status", "reason"),
    [
        ("whatif job.h5 --scale update", 2, "'update' is not a kernel and a factor"),
        ("whatif job.h5 --scale update=-1", 2, "'update=-1' is not a kernel and a factor"),
        ("whatif job.h5 --scale update=nan", 2, "'update=nan' is not a kernel and a factor"),
        ("whatif job.h5 --scale updat=2", 1, "no compute kernel named 'updat'"),
        ("whatif job.h5 --balance updat", 1, "no compute kernel named 'updat'"),
        ("diff job.h5", 2, "needs two files"),
        ("diff job.h5 none.h5", 1, "none.h5"),
        ("report job.h5 --ranks 8", 1, "no rank 8"),
        ("report job.h5 --ranks two", 2, "'two'"),
        ("report job.h5 --time 5s-2s", 2, "'5s-2s'"),
        ("report job.h5 --time 1h-2h", 1, "job.h5"),
        ("report job.h5 --nvtx solve", 1, "'solve'"),
        ("report job.h5 --comm-kernels (", 2, "--comm-kernels: '('"),
    ],
)
def test_bad_input_is_named(words, status, reason):
    simulate(HEAVY)
    result = rankscope(*words.split(), status=status)
    assert result.stdout == ""
    assert reason in our_lines(result)[0]


def test_nothing_is_predicted_from_sums_alone():
    def edit(tables, _):
        tables["sums"] = {"start": np.zeros(8, int), "duration": 10**9, "offsets": np.arange(9)}
        tables["sums"] |= dict.fromkeys(["gpu", "sm_clock"], np.int32(-1))
        unused = "calls_made mpi gpu_waiting kernels cuda queued launches throttle_reasons"
        tables["sums"] |= dict.fromkeys(unused.split(), 0)
        tables["windows"] = {"start": np.zeros(8), "offsets": np.arange(9)}

    result = rankscope("whatif", simulate(HEAVY, edit=edit), "--balance", status=1)
    assert "only the sums of --watch" in result.stderr


def test_the_last_operations_in_a_dump_are_not_taken_for_a_run():
    rankscope("import", RECORDED / "flight-recorder", "-o", "dump.h5")
    scaling = [RANKSCOPE, "scaling", simulate(HEAVY), "dump.h5"]
    for result in run(*scaling, status=1), mpirun(2, *scaling, status=1):
        assert "last operations" in result.stderr
    assert "last operations" in whatif("--ideal-network", path="dump.h5")["warnings"][-1]
    assert "last operations" in rankscope("diff", "dump.h5", "dump.h5").stdout


def test_a_time_range_and_a_set_of_ranks_narrow_the_report():
    faults = (
        fault_on([1], "host_work", steps=range(12)),
        fault_on([6], "transfers", 1, range(12, 24)),
    )
    whole = report(simulate(Job("allreduce", nvtx=True, faults=faults)))
    early, late = ("host_work", [1]), ("transfers", [6])
    assert named(whole) == [late, early]
    middle_ns = whole["steps"]["series"][12]["start_ns"]
    first_half = report("job.h5", "--time", f"-{middle_ns}ns")
    second_half = report("job.h5", "--time", f"{middle_ns}ns-")
    assert (named(first_half), named(second_half)) == ([early], [late])
    assert first_half["run_ns"] + second_half["run_ns"] == whole["run_ns"]
    assert "% of that time)" in rankscope("report", "job.h5", "--time", f"{middle_ns}ns-").stdout
    some = report("job.h5", "--ranks", "0-2, 4")
    assert named(some) == [early]
    assert [each["rank"] for each in some["ranks"]] == [0, 1, 2, 4]


def test_an_nvtx_range_narrows_the_report():
    def edit(tables, strings):
        names = tables["nvtx"]["name"].reshape(8, 24)
        names[:, :16], names[:, 16:] = strings["train"], strings["validate"]

    fault = fault_on([3], "slower_gpu", 0.6, range(16, 24))
    simulate(Job("allreduce", nvtx=True, startup_ns=0, faults=(fault,)), edit=edit)
    train, validate = (report("job.h5", "--nvtx", name) for name in ("train", "validate"))
    assert (named(train), named(validate)) == ([], [("slower_gpu", [3])])
    assert {each["launches"] for each in train["kernels"]} == {8 * 16}
    assert validate["lost_ns"] == pytest.approx(8 * 0.6 * Job.step_ns, 0.1)
    assert report()["waiting"]["outside_steps_ns"] == pytest.approx(7 * validate["lost_ns"], 0.2)
    whole = report()
    assert whole["lost_ns"] == pytest.approx(validate["lost_ns"], 0.02)
    assert named(whole) == [("slower_gpu", [3])]


def test_a_diff_shows_what_went_what_stayed_and_what_came():
    stays = fault_on([4], "host_work")
    before = replace(HEAVY, faults=(*HEAVY.faults, stays))
    after = replace(HEAVY, faults=(stays, fault_on([7], "transfers", 0.2)))
    paths = simulate(before, "before.h5"), simulate(after, "after.h5")
    result = json.loads(rankscope("diff", "--json", *paths).stdout)
    fates = {
        (each["after"] or each["before"])["cause"]: each["status"] for each in result["findings"]
    }
    assert fates == {"more_work": "gone", "host_work": "remains", "transfers": "new"}
    assert result["change_ns"] == pytest.approx(rerun_ns(after) - rerun_ns(before), abs=10)
    kernel = result["kernels"][0]
    assert kernel["name"] == "update"
    assert kernel["before_ns"] - kernel["after_ns"] == pytest.approx(24 * 0.8 * HEAVY.step_ns, 0.03)
    assert result["warnings"] == []
    text = rankscope("diff", *paths).stdout
    assert "gone     Rank 2 (node0000, GPU-00000002) has more work in update" in text


def test_a_like_fault_on_another_rank_is_a_new_one():
    for rank in (1, 6):
        simulate(replace(HEAVY, faults=(fault_on([rank], "host_work"),)), f"{rank}.h5")
    result = json.loads(rankscope("diff", "--json", "1.h5", "6.h5").stdout)
    assert [each["status"] for each in result["findings"]] == ["gone", "new"]


def test_a_diff_warns_of_runs_that_are_not_alike():
    paths = simulate(HEAVY, "a.h5"), simulate(replace(HEAVY, steps=12), "b.h5")
    assert "different numbers of steps" in rankscope("diff", *paths).stdout


def test_a_diff_compares_no_steps_of_different_loops():
    paths = simulate(HEAVY, "a.h5"), RECORDED / "ddp-even.h5"
    assert "A step takes" not in rankscope("diff", *paths).stdout
    assert not json.loads(rankscope("diff", "--json", *paths).stdout)["same_loop"]


@pytest.mark.large
def test_progress_shows_on_a_terminal_or_on_request():
    simulate(Job("stencil", 1024, 30))
    assert rankscope("report", "job.h5").stderr == ""
    assert "rankscope: replaying" in rankscope("report", "job.h5", "--progress").stderr
    terminal, end = pty.openpty()
    begin = f"{RANKSCOPE} report job.h5 2>{os.ttyname(end)} &"
    await_reading = "until readlink /proc/$!/fd/* | grep -q job.h5; do :; done;"
    run("sh", "-c", f"{begin} {await_reading} kill -STOP $!; sleep 0.6; kill -CONT $!; wait $!")
    os.set_blocking(terminal, False)
    shown = os.read(terminal, 1 << 16)
    assert shown.startswith(b"\r\033[Krankscope: ")
    assert shown.endswith(b"\r\033[K")
