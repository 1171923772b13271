"""Simulated jobs with roles, phases and farms: is the fault named, and is its cost right?
RANKSCOPE_TEST_SEED shifts all seeds."""

import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from harness import CORES, THOROUGH, rankscope, report, whatif
from simulator import shapes

FIRST = int(os.environ.get("RANKSCOPE_TEST_SEED", 0))
PLANTED, HEALTHY = (800, 600) if THOROUGH else (160, 120)
TOLERANCE = 0.15


def analyse(make, seed):
    case = make(seed)
    path = shapes.write(case, f"{make.__name__}-{seed}.h5")
    result = report(path)
    kept = {key: result[key] for key in ("findings", "lost_ns", "run_ns")}
    kept["steps"] = (result.get("steps") or {}).get("count")
    if case.ranks <= 256:
        kept["checked"] = rankscope("check", path).stdout
        kept["replayed_ns"] = whatif(path=path)["predicted_ns"]
    os.remove(path)
    return case, kept


def outcomes(make, count, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    with ProcessPoolExecutor(CORES, initializer=os.chdir, initargs=[folder]) as pool:
        return list(pool.map(analyse, [make] * count, range(FIRST, FIRST + count)))


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return outcomes(shapes.planted, PLANTED, tmp_path_factory)


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return outcomes(shapes.healthy, HEALTHY, tmp_path_factory)


def answer(case, result):
    """The first finding's cause, ranks and loss. Two ranks with more work in different kernels may
    have a finding each, and then the loss is that of both."""
    first, *others = result["findings"]
    cause, ranks, lost_ns = first["cause"], set(first["ranks"]), first["lost_ns"]
    split = case.fault == "more_work_in_stretches" and len(ranks) == 1
    if split and others and others[0]["cause"] == cause:
        return cause, ranks | set(others[0]["ranks"]), result["lost_ns"]
    return cause, ranks, lost_ns


def is_right(case, result):
    if not result["findings"]:
        return False
    cause, ranks, lost_ns = answer(case, result)
    return (
        cause == case.cause
        and (case.culprits is None or ranks == set(case.culprits))
        and all(abs(ns / case.lost_ns - 1) <= TOLERANCE for ns in (lost_ns, result["lost_ns"]))
    )


def claim(cause, ranks, lost_ns):
    ranks = sorted(ranks or [])
    shown = f"{ranks[:6]}" + (f" of {len(ranks)}" if len(ranks) > 6 else "")
    return f"{cause} {shown} {lost_ns / 1e9:.2f} s"


def line(case, expected, got):
    job = f"seed {case.seed}, {case.shape}, {case.ranks} ranks, {case.fault or 'healthy'}"
    return f"{job}: expected {expected}; got {got}"


def verdict(case, result):
    expected = claim(case.cause, case.culprits, case.lost_ns) if case.fault else "no finding"
    got = [claim(each["cause"], each["ranks"], each["lost_ns"]) for each in result["findings"][:2]]
    headline = f"headline {result['lost_ns'] / 1e9:.2f} of {result['run_ns'] / 1e9:.2f} s"
    return line(case, expected, ", ".join([*(got or ["no finding"]), headline]))


def allow(share, wrong, total):
    summary = "\n".join([f"{len(wrong)} of {total} are wrong", *wrong])
    if len(wrong) > share * total:
        pytest.fail(summary, pytrace=False)
    print(summary)


def test_the_cases_cover_what_they_should(planted):
    cases = [case for case, _ in planted]
    assert {case.shape for case in cases} == set(shapes.SHAPES)
    assert {case.cause for case in cases} == set(shapes.FAULTS.values())
    assert len({case.fault for case in cases}) >= len(shapes.FAULTS) - 2
    assert {4, 256, 1024, 4096} <= {case.ranks for case in cases}


def test_everything_is_matched_and_an_unchanged_replay_lasts_as_long_as_the_run(planted, healthy):
    for case, result in planted + healthy:
        if "checked" in result:
            assert "unmatched: 0 sends, 0 receives, 0 collectives" in result["checked"], case
            assert result["replayed_ns"] == result["run_ns"], case


def test_the_fault_is_named_first_with_its_ranks_and_its_loss(planted):
    wrong = [verdict(case, result) for case, result in planted if not is_right(case, result)]
    allow(0.05, wrong, len(planted))


def test_healthy_jobs_get_no_finding(healthy):
    wrong = [verdict(case, result) for case, result in healthy if result["findings"]]
    allow(0.01, wrong, len(healthy))


def test_steps_are_counted_as_the_user_would(planted, healthy):
    counts = [(case, result["steps"]) for case, result in planted + healthy if case.steps]
    wrong = [
        line(case, f"{case.steps} steps", count)
        for case, count in counts
        if abs((count or 0) - case.steps) > 1
    ]
    allow(0.1, wrong, len(counts))
