"""`diff --fail-above`, on simulated jobs."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from harness import RANKSCOPE, THOROUGH, mpirun, our_lines, rankscope
from simulator import Job, Run, fault_on, simulate, write

JOB = Job("allreduce", 2, 40)


class Rerun(Run):
    """On the same GPUs, whatever the seed."""

    def allreduce(self):
        self.machine.gpu_speed[:] = 1
        super().allreduce()


def rerun(path, slower=0, **changes):
    return write(Rerun(replace(JOB, step_ns=JOB.step_ns * (1 + slower), **changes)), path)


def gate(limit, *words):
    result = rankscope("diff", "--json", "--fail-above", limit, *words, status=None)
    return json.loads(result.stdout)["fail_above"] | {"status": result.returncode}


def test_a_step_that_is_slower_than_the_limit_fails_with_a_status_of_its_own():
    paths = rerun("a.h5"), rerun("b.h5", 0.08, seed=1, steps=25)
    for limit in ["5"], ["5%"], ["5 %"], ["5", "%"], [" 5.0% "]:
        result = rankscope("diff", paths[0], "--fail-above", *limit, paths[1], status=3)
        assert "slower, which is above the limit of 5% and its noise" in result.stdout
    assert our_lines(result)[0].startswith("rankscope: Failed: a step is")
    verdict = gate("2.5%", *paths)
    assert (verdict["verdict"], verdict["limit"], verdict["status"]) == ("slower", 0.025, 3)
    assert verdict["change"] == pytest.approx(0.08, abs=0.006)
    assert gate("10", *paths)["verdict"] == gate("0", *paths[::-1])["verdict"] == "within_limit"
    text = rankscope("diff", *paths, "--fail-above=10%").stdout
    assert "Passed: a step is" in text
    assert mpirun(2, RANKSCOPE, "diff", *paths, "--fail-above", 10).stdout == text


@pytest.mark.parametrize("limit", ["", "%", "-5", "five", "5%%", "5ms", "nan", "0x5", "2,5"])
def test_a_limit_that_is_no_percentage_is_wrong_usage(limit):
    assert "not a percentage" in rankscope("diff", "a", "b", "--fail-above", limit, status=2).stderr


def test_noisy_reruns_pass_even_without_a_limit_and_a_slowdown_among_them_fails():
    paths = [rerun(f"{seed}.h5", seed=seed, jitter=0.1) for seed in range(16)]
    verdicts = [gate("0", *pair) for pair in zip(paths, paths[1:], strict=False)]
    assert {(each["verdict"], each["status"]) for each in verdicts} == {
        ("within_limit", 0),
        ("within_noise", 0),
    }
    scatter = np.std([each["change"] for each in verdicts])
    assert 2 < np.mean([each["noise"] for each in verdicts]) / scatter < 5
    slower = rerun("slower.h5", 0.15, seed=16, jitter=0.1)
    assert {gate("5", path, slower)["status"] for path in paths[:5]} == {3}


def test_no_rerun_fails_and_most_slower_runs_do_whatever_their_jitter():
    jobs, again, slower = 200 if THOROUGH else 10, Counter(), Counter()
    for number, jitter in enumerate(np.linspace(0.01, 0.2, jobs)):
        before = rerun("a.h5", seed=3 * number, jitter=jitter)
        for seed, change, verdicts in (1, 0, again), (2, 0.1, slower):
            after = rerun("b.h5", change, seed=3 * number + seed, jitter=jitter)
            verdicts[gate("5", before, after)["verdict"]] += 1
    print(f"unchanged: {again}; 10% slower: {slower}")
    assert set(again) <= {"within_limit", "within_noise"}
    assert slower["slower"] >= 0.9 * jobs


def test_a_checkpoint_in_both_runs_is_no_noise():
    pause = (fault_on([0], "host_work", 15, steps=[20]),)
    verdict = gate("5", rerun("a.h5", faults=pause), rerun("b.h5", 0.08, seed=1, faults=pause))
    assert verdict["verdict"] == "slower" and verdict["noise"] < 0.05


@pytest.mark.sanitized
def test_steps_in_which_the_host_runs_ahead_are_compared_by_whole_cycles():
    job = Job("data_parallel", 2, 48, reduce_every=8)
    slower = replace(job, steps=61, step_ns=1.1 * job.step_ns)
    verdict = gate("5", simulate(job, "a.h5"), simulate(slower, "b.h5"))
    assert (verdict["verdict"], verdict["change"]) == ("slower", pytest.approx(0.1, abs=0.01))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"steps": 1}, "has no steps"),
        ({"ranks": 4}, "different numbers of ranks"),
        ({"shape": "stencil"}, "different programs"),
        ({"faults": (fault_on([0], "host_work", 90, steps=[20]),)}, "too uneven"),
    ],
)
def test_runs_that_cannot_be_compared_do_not_pass(changes, reason):
    paths = rerun("a.h5"), rerun("b.h5", **changes)
    verdict = gate("500", *paths)
    assert (verdict["verdict"], verdict["change"], verdict["status"]) == ("not_comparable", None, 1)
    assert reason in verdict["text"]
    result = rankscope("diff", *paths, "--fail-above", 500, status=1)
    assert "Cannot judge" in result.stdout and reason in our_lines(result)[0]


def test_three_steps_are_too_few_to_judge():
    path = rerun("a.h5", steps=3, nvtx=True)
    assert "too few steps" in gate("5", path, path)["text"]


def test_a_step_of_one_run_that_is_two_of_the_other_is_not_compared():
    class Twice(Run):
        def allreduce(self):
            super().allreduce()
            super().allreduce()

    paths = write(Twice(replace(JOB, nvtx=True)), "a.h5"), rerun("b.h5", 0.5, steps=80)
    assert "different loops" in gate("5", *paths)["text"]


def test_a_watched_jobs_start_up_and_its_bursts_of_calls_do_not_count():
    def watched(path, calls):
        def add_sums(tables, _):
            starts = np.tile(np.arange(len(calls)) * 10**8, 2)
            tables["sums"] = {"start": starts, "duration": 10**8, "calls_made": np.tile(calls, 2)}
            tables["sums"] |= {"offsets": np.arange(3) * len(calls)}
            tables["sums"] |= dict.fromkeys(["gpu", "sm_clock"], np.int32(-1))
            unused = "mpi gpu_waiting kernels cuda queued launches throttle_reasons"
            tables["sums"] |= dict.fromkeys(unused.split(), 0)

        return simulate(JOB, path, edit=add_sums)

    before = watched("a.h5", [100, 0, 0, 0, 0, 9000, 70, *[110] * 20, 30, 0, 100])
    verdict = gate("5", before, watched("b.h5", [0, 60, *[100] * 30, 80]))
    assert (verdict["verdict"], verdict["change"]) == ("slower", pytest.approx(0.1))
    fading = watched("c.h5", [*[110] * 22, *[10] * 12])
    assert gate("5", before, fading)["change"] == pytest.approx(
        32 * 110 / (21 * 110 + 11 * 10) - 1, abs=0.001
    )
