"""Trouble that is planted on one of three ranks, and predictions against reruns."""

import itertools

import pytest

from harness import our_lines, profile, program, rankscope, report, whatif
from reading import Trace

STEPS, ROUNDS = 300, 20_000


def run_planted(trouble, ranks=3, steps=STEPS, rounds=ROUNDS, output="job.h5"):
    result = profile(ranks, program("cuda_planted"), trouble, steps, rounds, output=output)
    assert our_lines(result) == []
    return report(output)


@pytest.mark.parametrize(
    ("trouble", "cause", "kernel", "evidence"),
    [
        ("work", "more_work", "solve", "other kernels take their usual time"),
        ("polling", "more_work", "solve", "other kernels take their usual time"),
        ("host", "host_work", None, "sleep"),
        ("copies", "transfers", None, "copies device to host"),
        ("paging", "transfers", None, "page migration"),
        ("allocation", "transfers", None, "Host"),
    ],
)
def test_the_planted_trouble_is_the_first_finding(trouble, cause, kernel, evidence):
    result = run_planted(trouble)
    print(rankscope("report", "job.h5").stdout)
    first = result["findings"][0]
    assert (first["cause"], first["ranks"], first["name"]) == (cause, [1], kernel)
    assert evidence in first["evidence"]
    assert result["waiting"]["unexplained_ns"] < 0.05 * result["waiting"]["total_ns"]
    assert result["critical_path"]["length_ns"] == result["run_ns"] == whatif()["predicted_ns"]


def test_an_even_run_has_its_events_and_one_series_of_samples_but_no_finding():
    result = run_planted("even", steps=2000)
    assert result["findings"] == []
    assert (result["steps"]["source"], result["steps"]["name"]) == ("nvtx", "step")
    trace = Trace()
    for rank in range(3):
        records = trace.rows("synchronizations", rank, kind="event record")
        waits = trace.rows("synchronizations", rank, kind="stream on event")
        assert len(records) == len(waits) == 2000
        assert {row.cuda_event for row in records} == {row.cuda_event for row in waits}
        assert {row.stream for row in records} == {trace.rows("kernels", rank)[0].stream}
    samples = trace.rows("gpu_samples")
    print(*samples, sep="\n")
    assert len({sample.rank for sample in samples}) == 1
    assert all(0.9e9 < b.start - a.start < 2e9 for a, b in itertools.pairwise(samples))
    assert all(200 < each.sm_clock < 4000 and 10 < each.temperature < 110 for each in samples)
    assert result["gpus"][0]["nvml"]["samples"] >= 2


@pytest.mark.parametrize(
    ("ranks", "steps", "rounds"),
    [(1, 4000, 2 * ROUNDS), (3, 1500, 2 * ROUNDS), (3, 300, 25 * ROUNDS)],
    ids=["alone", "in turns", "preempted"],
)
def test_a_scaled_kernel_is_predicted_within_a_tenth_of_the_rerun(ranks, steps, rounds):
    measured_ns = run_planted("even", ranks, steps, rounds)["run_ns"]
    predicted_ns = whatif("--scale", "solve=0.5")["predicted_ns"]
    rerun_ns = run_planted("even", ranks, steps, rounds // 2, "half.h5")["run_ns"]
    print(f"measured {measured_ns}, predicted {predicted_ns}, rerun {rerun_ns}")
    assert measured_ns > 1.2 * rerun_ns
    assert predicted_ns == pytest.approx(rerun_ns, 0.1)
