"""The report on real jobs with one fault, against a rerun without it. The program times itself."""

from typing import NamedTuple

import pytest

from harness import TIMING, profile, program, report, whatif

pytestmark = pytest.mark.quiet

# Ranks that wait must give way to those that wake up, wherever they are.
SHARING_CORES = {"OMPI_MCA_mpi_yield_when_idle": 1, "OMPI_MCA_hwloc_base_binding_policy": "none"}
LEAST_GAIN_S = 0.3  # Each shape plants 0.4 s or more.


class Run(NamedTuple):
    path: str
    seconds: float
    printed: list
    report: dict


def record(path, ranks, *words):
    output = profile(ranks, program("reruns"), *words, output=path, env=SHARING_CORES).stdout
    *printed, seconds = output.split()
    return Run(path, float(seconds), printed, report(path))


def run_twice(shape, ranks):
    faulty, fixed = record("job.h5", ranks, shape), record("fixed.h5", ranks, shape, "fixed")
    print(f"{faulty.seconds:.3f} s, and {fixed.seconds:.3f} s without the fault")
    assert faulty.seconds - fixed.seconds > LEAST_GAIN_S, TIMING
    return faulty, fixed


def first_finding(run):
    assert run.report["findings"], TIMING
    finding = run.report["findings"][0]
    return finding | {"ranks": sorted(finding["ranks"])}


def named_ranks(run):
    return sorted({rank for finding in run.report["findings"] for rank in finding["ranks"]})


def saved_by_balancing_s(run):
    prediction = whatif("--balance", path=run.path)
    return (prediction["measured_ns"] - prediction["predicted_ns"]) / 1e9


def assert_loss_is_the_gain(faulty, fixed):
    gain_s = faulty.seconds - fixed.seconds
    assert faulty.report["lost_ns"] / 1e9 == pytest.approx(gain_s, 0.15), TIMING


def assert_balancing_predicts_the_rerun(faulty, fixed):
    predicted_s = faulty.seconds - saved_by_balancing_s(faulty)
    assert predicted_s == pytest.approx(fixed.seconds, 0.1), TIMING


@pytest.mark.parametrize(("ranks", "heavy"), [(6, [3, 4, 5]), (2, [1])], ids=["six", "two"])
def test_work_that_can_only_be_spread_costs_what_spreading_gains(ranks, heavy):
    faulty, fixed = run_twice("half", ranks)
    assert first_finding(faulty)["ranks"] == heavy, TIMING
    assert_loss_is_the_gain(faulty, fixed)
    assert_balancing_predicts_the_rerun(faulty, fixed)


def test_a_rank_that_stands_out_costs_its_excess():
    faulty, fixed = run_twice("straggler", 5)
    assert first_finding(faulty)["ranks"] == [3], TIMING
    assert_loss_is_the_gain(faulty, fixed)


def test_ranks_that_are_slow_in_different_stretches_are_both_named():
    faulty, fixed = run_twice("stretches", 6)
    assert first_finding(faulty)["ranks"] in ([4], [1, 4]), TIMING
    assert named_ranks(faulty) == [1, 4], TIMING
    assert_loss_is_the_gain(faulty, fixed)


def test_equal_totals_do_not_hide_uneven_stretches():
    faulty, fixed = run_twice("seesaw", 2)
    assert named_ranks(faulty) == [0, 1], TIMING
    assert_loss_is_the_gain(faulty, fixed)
    assert_balancing_predicts_the_rerun(faulty, fixed)


@pytest.mark.parametrize(("shape", "heavy"), [("pools", 0), ("one_way", 1)])
def test_more_work_is_found_where_ranks_make_unlike_calls(shape, heavy):
    faulty, fixed = run_twice(shape, 2)
    assert (first_finding(faulty)["cause"], named_ranks(faulty)) == ("host_work", [heavy]), TIMING
    assert_loss_is_the_gain(faulty, fixed)
    assert_balancing_predicts_the_rerun(faulty, fixed)


def test_the_iterations_of_an_inner_solver_are_not_steps():
    faulty, fixed = run_twice("solver", 5)
    finding = first_finding(faulty)
    assert faulty.report["steps"]["count"] == 14
    assert (finding["ranks"], finding["pattern"]) == ([0], "steady"), TIMING
    assert_loss_is_the_gain(faulty, fixed)


@pytest.mark.parametrize("ranks", [5, 2])
def test_a_delay_in_every_sixth_step_is_given_its_period(ranks):
    faulty, fixed = run_twice("periodic", ranks)
    finding = first_finding(faulty)
    assert (finding["ranks"], finding["period"]) == ([2 % ranks], 6), TIMING
    assert_loss_is_the_gain(faulty, fixed)


FARMS = [("farm_in_rounds", 6, 3), ("farm_on_demand", 4, 1)]


@pytest.mark.parametrize(("shape", "ranks"), [farm[:2] for farm in FARMS])
def test_a_healthy_farm_gets_no_finding(shape, ranks):
    healthy = record("job.h5", ranks, shape, "fixed")
    assert saved_by_balancing_s(healthy) >= 0
    assert healthy.report["findings"] == [], TIMING


@pytest.mark.parametrize(("shape", "ranks", "slow"), FARMS)
def test_a_slow_worker_is_named_alone(shape, ranks, slow):
    faulty, fixed = run_twice(shape, ranks)
    assert first_finding(faulty)["ranks"] == [slow], TIMING
    assert_loss_is_the_gain(faulty, fixed)


def test_a_long_last_task_costs_what_starting_with_it_gains():
    faulty, fixed = run_twice("long_last_task", 7)
    assert first_finding(faulty)["ranks"] == [int(faulty.printed[0])], TIMING
    assert_loss_is_the_gain(faulty, fixed)
    assert_balancing_predicts_the_rerun(faulty, fixed)


@pytest.mark.parametrize(("shape", "cause"), [("late_writer", "host_work"), ("heavy_writer", "io")])
def test_the_rank_that_holds_up_a_collective_write_is_named(shape, cause):
    faulty, fixed = run_twice(shape, 5)
    finding = first_finding(faulty)
    assert (finding["ranks"], finding["cause"]) == ([4], cause), TIMING
    assert_loss_is_the_gain(faulty, fixed)


@pytest.mark.parametrize(
    ("shape", "ranks", "culprit"), [("fence", 5, 1), ("post", 6, 3), ("lock", 5, 1)]
)
def test_the_rank_that_holds_up_a_one_sided_epoch_is_named(shape, ranks, culprit):
    faulty, fixed = run_twice(shape, ranks)
    assert first_finding(faulty)["ranks"] == [culprit], TIMING
    assert_loss_is_the_gain(faulty, fixed)


@pytest.mark.parametrize(("shape", "ranks"), [("working_threads", 5), ("sending_threads", 3)])
def test_a_rank_whose_other_threads_are_slow_is_named(shape, ranks):
    faulty, fixed = run_twice(shape, ranks)
    assert first_finding(faulty)["ranks"] == [2], TIMING
    assert_loss_is_the_gain(faulty, fixed)
