"""Seeded jobs from the simulator: is the planted fault found, and do the invariants hold?"""

import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from harness import CORES, THOROUGH, report, whatif
from simulator import cases, simulate

PLANTED, BALANCED = 200, 100
LARGEST_KEPT = 24, 49  # of 1,024 and 4,096 ranks; the other large jobs take most of the time


def seeds_from(first):
    """Over NCCL, a step has many more events."""
    too_many_ranks = 16 if first else 128
    return [
        seed
        for seed in range(first, first + PLANTED + BALANCED)
        if THOROUGH
        or cases.balanced(seed + 1000 * (first and is_planted(seed))).ranks < too_many_ranks
        or seed in LARGEST_KEPT
    ]


def is_planted(seed):
    return seed % cases.FIRST_OVER_NCCL < PLANTED


def analyse(seed):
    job, losses = cases.planted(seed) if is_planted(seed) else (cases.balanced(seed), None)
    path = simulate(job, f"{seed}.h5")
    result = report(path) | {"replayed_ns": whatif(path=path)["predicted_ns"]}
    os.remove(path)
    return job, losses, result


@pytest.fixture(scope="module", params=[0, cases.FIRST_OVER_NCCL], ids=["MPI", "NCCL"])
def outcomes(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("cases")
    with ProcessPoolExecutor(CORES, initializer=os.chdir, initargs=[folder]) as pool:
        return list(pool.map(analyse, seeds_from(request.param)))


@pytest.fixture
def planted(outcomes):
    return [(job, losses, result) for job, losses, result in outcomes if losses]


def test_the_cases_cover_what_they_should(planted):
    jobs = [job for job, _, _ in planted]
    shapes = {job.shape for job in jobs}
    causes = {fault.cause for job in jobs for fault in job.faults}
    if "stencil" in shapes:
        assert {4, 4096} <= {job.ranks for job in jobs}
        assert (shapes, causes) == ({"stencil", "pipeline", "allreduce"}, set(cases.CAUSES))
    else:
        assert shapes == {"data_parallel", "pipeline_parallel"}
        assert causes == {"more_work", "slower_gpu", "host_work", "transfers"}
    assert sum(len(job.faults) == 2 for job in jobs) >= len(jobs) // 5
    assert sum(len(job.faults[0].ranks()) > 2 for job in jobs) > len(jobs) // 10


def test_the_first_finding_is_the_planted_one_and_its_loss_is_within_a_tenth(planted):
    verdicts = [cases.judge(result["findings"], losses) for _, losses, result in planted]
    errors = sorted(abs(error) for right, error in verdicts if right)
    close = sum(error <= 0.1 for error in errors)
    print(f"of {len(planted)}: {len(errors)} right, {close} also within 10%;", end=" ")
    print(f"median error {errors[len(errors) // 2]:.1%}, largest {errors[-1]:.1%}")
    assert close >= 0.95 * len(planted)


def test_balanced_jobs_get_no_finding(outcomes):
    alarms = [bool(result["findings"]) for _, losses, result in outcomes if not losses]
    print(f"of {len(alarms)}: {sum(alarms)} with a finding")
    assert not any(alarms)


def test_blame_sums_to_the_waiting_and_explains_nearly_all_of_it(outcomes):
    for job, _, result in outcomes:
        waiting, ranks = result["waiting"], result["ranks"]
        blame_ns = sum(rank["blame_ns"] for rank in ranks)
        assert sum(rank["waiting_ns"] for rank in ranks) == waiting["total_ns"], job
        assert 0.95 * waiting["total_ns"] <= blame_ns <= waiting["total_ns"], job
        assert (
            blame_ns + waiting["gpu_turns_ns"] + waiting["unexplained_ns"] == waiting["total_ns"]
        ), job


def test_the_critical_path_and_an_unchanged_replay_last_as_long_as_the_run(outcomes):
    for job, _, result in outcomes:
        on_path_ns = sum(rank["critical_ns"] for rank in result["ranks"])
        assert on_path_ns == result["critical_path"]["length_ns"] == result["run_ns"], job
        assert result["replayed_ns"] == result["run_ns"], job


def test_serialisation_and_transfer_multiply_to_communication_efficiency(outcomes):
    for job, _, result in outcomes:
        efficiency = result["efficiency"]
        if job.shape in cases.OVER_NCCL and not job.beside_mpi:
            assert "communication_efficiency" not in efficiency
            continue
        assert all(0 < value <= 1 for value in efficiency.values()), job
        product = efficiency["serialisation_efficiency"] * efficiency["transfer_efficiency"]
        assert product == pytest.approx(efficiency["communication_efficiency"], abs=1e-3), job
