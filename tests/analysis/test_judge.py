"""The judge of watched jobs, on the readings of simulated ones."""

import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from harness import THOROUGH, program, report
from simulator import shapes
from simulator.watching import (
    FROM_ROOT,
    INTERVAL_NS,
    REDUCING,
    intervals,
    judge,
    readings_of,
    repeated,
)

FIRST = int(os.environ.get("RANKSCOPE_TEST_SEED", 0))
SEEDS = [
    seed for seed in range(FIRST, FIRST + (330 if THOROUGH else 44)) if shapes.ranks_of(seed) <= 64
]
PASSING = ("host_in_setup", "host_at_end", "long_last_task")
IN_FEW_RANKS = ("slow_gpu", "throttled_gpu", "more_work", "host_steady", "host_periodic")
MINUTE, DAY = 12, 17280  # in intervals


def alarms_of(*parts):
    return judge(program("judging"), np.concatenate(parts))[0]


def two_minutes_of(case):
    result = report(shapes.write(case, "job.h5"))
    starts = [each["start_ns"] for each in (result["steps"] or {}).get("series", [])]
    loop = (
        (starts[0], starts[-1]) if starts else (result["run_ns"] // 10, result["run_ns"] * 9 // 10)
    )
    return repeated(readings_of("job.h5", *loop), 2 * MINUTE)


def verdict(case, alarms, onset):
    alarms = [each for each in alarms if each.cause != "over"]
    named = {rank for each in alarms for rank in each.ranks}
    if not alarms:
        return "missed"
    if named != set(case.culprits or named):
        return "too few ranks" if named < set(case.culprits) else "wrong ranks"
    return "right" if onset <= alarms[0].interval < onset + 5 else "right but late"


def test_simulated_jobs_get_alarms_for_their_faults_and_none_before():
    false_alarms, early_ends, counts = [], [], Counter()
    for seed in SEEDS:
        case = shapes.planted(seed)
        if case.fault in PASSING or case.lost_ns < case.run_ns / 11:
            continue
        healthy, faulty = (
            two_minutes_of(replace(case, details=shapes.Fault())),
            two_minutes_of(case),
        )
        false_alarms += [(seed, each) for each in alarms_of(healthy)]
        kind = (
            "few ranks"
            if case.fault in IN_FEW_RANKS and case.shape != "farm_on_demand"
            else case.cause
        )
        later = alarms_of(healthy, faulty)
        counts[kind, "later", verdict(case, later, len(healthy))] += 1
        early_ends += [seed for each in later if each.cause == "over" and kind == "few ranks"]
        counts[kind, "at once", verdict(case, alarms_of(faulty), 1)] += 1
    print(*sorted(counts.items()), sep="\n")
    assert false_alarms == early_ends == []
    own = {key[2]: count for key, count in counts.items() if key[:2] == ("few ranks", "later")}
    assert own["right"] + own.get("right but late", 0) >= 0.9 * sum(own.values())


def loop(count, ranks=8, slow=(), more=0.0, noise=0.01, seed=0):
    """Steps of 100 ms of work and 10 ms of transfer."""
    added, random = intervals(count, ranks), np.random.default_rng(seed)
    work = 0.1 * (1 + more * np.isin(range(ranks), slow)) * random.normal(1, noise, added.shape)
    step = work.max(axis=1, keepdims=True) + 0.01
    added["mpi"] = INTERVAL_NS * (1 - work / step)
    added["calls"][..., REDUCING] = 4 * 5 / step
    added["bytes"] = added["calls"][..., REDUCING] << 20
    added["process"] = INTERVAL_NS
    return added


def standstill(count, ranks=8, free=0, **doing):
    """All wait for one rank."""
    added = intervals(count, ranks)
    added["mpi"] = added["process"] = INTERVAL_NS * (np.arange(ranks) != free)
    for name, value in doing.items():
        added[name][:, free] = value
    return added


def test_an_alarm_comes_once_within_25_s_has_the_loss_and_ends():
    began, ended = alarms_of(loop(MINUTE), loop(10 * MINUTE, slow=[5], more=0.12), loop(MINUTE))
    assert (began.interval, began.cause, began.ranks) == (MINUTE + 3, "host_work", [5])
    assert began.loss == pytest.approx(0.012 / 0.122, abs=0.02)
    assert (ended.cause, ended.ranks) == ("over", [5]) and ended.interval > 11 * MINUTE


def test_between_two_ranks_old_work_is_spread_and_new_work_removed():
    uneven = loop(MINUTE, 2, slow=[1], more=2)
    assert alarms_of(uneven)[0].loss == pytest.approx(0.1 / 0.31, abs=0.02)
    assert alarms_of(loop(MINUTE, 2), uneven)[0].loss == pytest.approx(0.2 / 0.31, abs=0.02)


def test_a_second_slow_rank_gets_an_alarm_of_its_own():
    later = loop(MINUTE, slow=[2, 5], more=0.6)
    later["mpi"][:, 5] += INTERVAL_NS // 4
    assert [each.ranks for each in alarms_of(loop(MINUTE, slow=[5], more=0.2), later)] == [[5], [2]]


def second_solver(count, **options):
    """Its calls are fewer and larger."""
    added = loop(count, **options)
    added["calls"] //= 3
    added["bytes"] *= 10
    return added


def slow_network(count, pace=0.5):
    added = loop(count)
    added["mpi"] = INTERVAL_NS - pace * (INTERVAL_NS - added["mpi"])
    for name in "calls", "bytes":
        added[name] = pace * added[name]
    return added


def slow_rank(count, pace=0.5):
    return loop(count, slow=[5], more=1.1 / pace - 1.1, noise=0.002)


@pytest.mark.parametrize("trouble", [slow_rank, slow_network])
@pytest.mark.parametrize("calm", [1, 6])
def test_a_hiccup_soon_after_a_trouble_does_not_move_its_end(trouble, calm):
    parts = [loop(MINUTE), trouble(MINUTE), loop(calm), trouble(2, pace=0.85), loop(MINUTE)]
    _, ended = alarms_of(*parts)
    assert (ended.since, ended.until) == (MINUTE, 2 * MINUTE)


@pytest.mark.parametrize("trouble", [slow_rank, slow_network])
def test_a_trouble_that_shrinks_or_pauses_goes_on(trouble):
    parts = [trouble(MINUTE), loop(2), trouble(1), loop(2), trouble(2 * MINUTE, pace=0.85)]
    _, ended = alarms_of(loop(MINUTE), *parts, loop(MINUTE))
    assert (ended.since, ended.until) == (MINUTE, 4 * MINUTE + 5)


def test_a_rank_that_is_always_a_little_late_has_an_alarm_only_for_its_trouble():
    usual = slow_rank(10 * MINUTE, pace=0.95)
    began, ended = alarms_of(usual, slow_rank(MINUTE), usual)
    assert (began.since, ended.until) == (10 * MINUTE, 11 * MINUTE)


@pytest.mark.parametrize(
    ("trouble", "still_slow", "causes"),
    [
        (loop(2 * MINUTE, slow=[5], more=0.3), [], ["host_work", "over"]),
        (loop(2 * MINUTE, slow=[5], more=0.3), [5], ["host_work"]),
        (slow_network(2 * MINUTE), [], ["network", "over"]),
    ],
)
def test_an_alarm_ends_when_the_next_phase_is_healthy(trouble, still_slow, causes):
    later = second_solver(10 * MINUTE, slow=still_slow, more=0.3)
    assert [each.cause for each in alarms_of(loop(2 * MINUTE), trouble, later)] == causes


def test_start_up_checkpoints_and_evaluation_give_no_alarm():
    handing_out, evaluation = standstill(3 * MINUTE), loop(2 * MINUTE, slow=[0], more=0.5)
    handing_out["calls"][..., FROM_ROOT] = 10
    evaluation["bytes"] //= 1000
    start_up = [standstill(10 * MINUTE), handing_out]
    pauses = [
        standstill(10 * MINUTE, file_bytes=10**8),
        standstill(3 * MINUTE, process=INTERVAL_NS),
        evaluation,
    ]
    assert (
        alarms_of(*start_up, *(part for pause in pauses for part in (loop(10 * MINUTE), pause)))
        == []
    )


@pytest.mark.parametrize(
    ("process", "minutes"), [(0, 1), (INTERVAL_NS, 5)], ids=["asleep", "spinning"]
)
def test_a_hang_names_the_rank_that_waits_for_nobody(process, minutes):
    hang, over = alarms_of(loop(MINUTE), standstill(6 * MINUTE, free=3, process=process), loop(1))
    assert (hang.interval, hang.cause, hang.ranks) == ((1 + minutes) * MINUTE - 1, "hang", [3])
    assert over.cause == "over"


def test_a_node_whose_readings_are_missing_for_a_while_changes_nothing():
    added = loop(5 * MINUTE)
    for name in "time", "mpi", "process", "bytes", "calls":
        added[name][30, 4:] = added[name][20:31, 4:].sum(axis=0)
        added[name][20:30, 4:] = 0
    assert alarms_of(added) == []


def test_noisy_healthy_days_give_no_alarm():
    """Each day has its own size and noise, a slow spell of one rank an hour, and checkpoints."""
    days, alarms = 300 if THOROUGH else 10, []
    for day in range(days):
        random = np.random.default_rng([FIRST, day])
        ranks, noise = random.choice([2, 4, 8, 16, 64]), random.uniform(0.002, 0.02)
        added = loop(DAY, ranks, noise=noise, seed=day)
        for at in range(100, DAY, 60 * MINUTE):
            added[at : at + 2] = loop(2, ranks, slow=[random.integers(ranks)], more=0.5)
            added[at + 300 : at + 310] = standstill(10, ranks, file_bytes=10**8)
        alarms += alarms_of(added)
    assert alarms == []


def test_one_slow_rank_among_16384():
    added = np.concatenate([loop(MINUTE, 16384), loop(MINUTE, 16384, slow=[9001], more=0.2)])
    alarms, seconds = judge(program("judging"), added)
    print(f"{1000 * seconds / len(added):.1f} ms of one core for each interval")
    assert [each.ranks for each in alarms] == [[9001]]
