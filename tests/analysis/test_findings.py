"""What a finding says of its place and its course, on simulated jobs."""

from dataclasses import replace

import numpy as np
import pytest

from harness import rankscope, report, report_text
from simulator import Fault, Job, fault_on, loss_ns, programs, simulate

pytestmark = pytest.mark.sanitized


def findings_of(job, **options):
    return report(simulate(job, **options))["findings"]


@pytest.mark.parametrize("shape", ["stencil", "pipeline", "allreduce"])
@pytest.mark.parametrize("nvtx", [False, True])
def test_steps_are_counted_and_kept_apart_from_the_start_up(shape, nvtx):
    result = report(simulate(Job(shape, steps=30, nvtx=nvtx, startup_ns=20e9)))
    steps = result["steps"]
    assert (steps["source"], steps["count"]) == ("nvtx" if nvtx else "mpi", 30)
    assert 12e9 < steps["startup_ns"] < 20.1e9
    assert steps["startup_ns"] + steps["steady_ns"] == pytest.approx(result["run_ns"], 0.01)
    assert result["findings"] == []


@pytest.mark.parametrize(
    ("victims", "course", "words"),
    [
        (dict.fromkeys(range(24), (5,)), ("steady", 0, 23, 24), "stays there through all 24 steps"),
        (dict.fromkeys(range(9, 24), (5,)), ("steady", 9, 23, 15), "stays there from step 9 on"),
        (dict.fromkeys(range(6, 15), (5,)), ("steady", 6, 14, 9), "from step 6 to step 14"),
        (dict.fromkeys([4, 11, 17], (5,)), ("spikes", 4, 17, 3), "comes in spikes, in 3 steps"),
        ({step: (step % 8,) for step in range(24)}, ("moving", 0, 23, 24), "moves among 8 ranks"),
    ],
)
def test_the_course_is_told(victims, course, words):
    job = Job("allreduce", nvtx=True, faults=(Fault("more_work", 0.6, victims, "forward"),))
    result = report(simulate(job))
    (finding,) = result["findings"]
    assert tuple(finding[key] for key in ("pattern", "first_step", "last_step", "steps")) == course
    assert words in finding["evidence"]
    late = [step for step in result["steps"]["series"] if step["imbalance_ns"] > 0.3 * job.step_ns]
    assert {step["step"]: (step["slowest_rank"],) for step in late} == victims


@pytest.mark.parametrize("cause", ["host_work", "slower_gpu"])
def test_trouble_on_all_ranks_of_a_node_is_one_finding_on_that_node(cause):
    (finding,) = findings_of(Job("stencil", 16, faults=(fault_on(range(8, 12), cause),)))
    assert (finding["cause"], finding["node"]) == (cause, "node0002")
    assert finding["title"].startswith("Node node0002 (ranks 8-11) ")


def test_a_crowded_gpu_is_one_finding_on_that_gpu():
    (finding,) = findings_of(Job("stencil", faults=(fault_on([4, 5], "shared_gpu"),)))
    assert (finding["cause"], sorted(finding["ranks"])) == ("shared_gpu", [4, 5])
    assert finding["title"].startswith("GPU-00000004 (node0001, ranks 4 and 5)")


@pytest.mark.parametrize("visible", [1, 4])
def test_even_sharing_is_a_finding_only_while_other_gpus_lie_idle(visible):
    job = Job("stencil", 4, faults=(fault_on(range(4), "shared_gpu"),))
    findings = findings_of(job, edit=lambda tables, _: tables["gpus"].update(visible=visible))
    assert "4 ranks share a GPU." in report()["warnings"]
    assert [each["cause"] for each in findings] == ["shared_gpu"] * (visible > 1)
    for finding in findings:
        assert "3 GPUs that they can see have no work" in finding["evidence"]
        assert finding["lost_ns"] == pytest.approx(loss_ns(job, job.faults[0]), 0.1)


def test_a_network_that_is_slow_for_all_names_no_rank_and_is_no_imbalance():
    result = report(simulate(Job("allreduce", 16, latency=0.8)))
    (finding,) = result["findings"]
    assert (finding["cause"], finding["ranks"], result["lost_ns"]) == ("network", [], 0)
    assert "Most of that is in MPI_Allreduce" in finding["evidence"]


def test_a_straggler_behind_a_worse_one_is_reported_too():
    faults = fault_on([1], "host_work", 0.6), fault_on([6], "slower_gpu", 0.3)
    job = Job("allreduce", faults=faults)
    first, second = findings_of(job)
    assert [(each["cause"], each["ranks"]) for each in (first, second)] == [
        ("host_work", [1]),
        ("slower_gpu", [6]),
    ]
    assert first["alone_ns"] == pytest.approx(
        loss_ns(job, faults[0]) - loss_ns(job, faults[1]), 0.1
    )
    assert second["alone_ns"] < 0.02 * second["lost_ns"]
    assert "fixing only this one saves" in second["evidence"]


def test_six_faults_in_turn_each_get_their_own_loss():
    kinds = [
        ("more_work", {"kernel": "forward"}),
        ("more_work", {"kernel": "backward"}),
        ("slower_gpu", {}),
        ("host_work", {}),
        ("transfers", {}),
        ("more_work", {"kernel": "optimise"}),
    ]
    faults = tuple(
        fault_on([2 * i], cause, 0.5 + 0.2 * i, range(8 * i, 8 * i + 8), **details)
        for i, (cause, details) in enumerate(kinds)
    )
    job = Job("allreduce", 16, 50, faults=faults)
    findings = sorted(findings_of(job), key=lambda each: each["ranks"])
    assert [each["ranks"] for each in findings] == [[2 * i] for i in range(6)]
    for finding, fault in zip(findings, faults, strict=True):
        expected = pytest.approx(loss_ns(job, fault), 0.1)
        assert (finding["lost_ns"], finding["alone_ns"]) == (expected, expected)


def test_blame_passes_the_neighbours_and_reaches_the_kernel():
    fault = fault_on([0], "more_work", 1, kernel="interior")
    result = report(simulate(Job("stencil", 16, reduce_every=0, startup_ns=0, faults=(fault,))))
    first = result["blame"][0]
    assert (first["rank"], first["kind"], first["name"]) == (0, "kernel", "interior")
    assert first["time_ns"] > 0.95 * result["waiting"]["total_ns"]
    assert result["critical_path"]["activities"][0]["name"] == "interior"


def test_names_that_are_given_as_communication_are_not_compute():
    job = Job("allreduce", faults=(fault_on([3], "more_work", kernel="backward"),))
    result = report(simulate(job), "--comm-kernels", "^back")
    assert [each["name"] for each in result["kernels"] if each["communication"]] == ["backward"]
    assert "more_work" not in [each["cause"] for each in result["findings"]]


@pytest.mark.large
def test_the_answer_fits_the_first_screen_at_4096_ranks():
    random = np.random.default_rng(1)
    faults = (
        fault_on(random.choice(4096, 300, replace=False), "slower_gpu", 0.5, range(8)),
        fault_on(range(0, 4096, 97), "host_work", 0.4, range(8)),
        fault_on([4000], "transfers", 0.3, range(8)),
    )
    simulate(replace(Job("allreduce", 4096, 8), faults=faults))
    lines = rankscope("report", "job.h5").stdout.splitlines()
    assert lines.index("Efficiency (1 is ideal)") <= 24
    assert len(lines) < 120
    assert max(map(len, lines)) <= 100
    assert all(f"{number}. Rank" in report_text() for number in (1, 2, 3))


def test_a_send_that_no_work_follows_does_not_keep_blame_from_the_late_stage():
    """The stage before the late one waits in its sends, and again in the reduction after them."""
    fault = fault_on([2], "more_work", 0.4, steps=[2, 7, 12], kernel="mlp")
    job = Job("pipeline_parallel", 4, 17, streams=True, reduce_every=0, faults=(fault,))
    waiting = report(simulate(job))["waiting"]
    assert waiting["unexplained_ns"] < 0.01 * waiting["total_ns"]


def test_more_launches_of_a_small_grid_are_told_beside_large_grids():
    def edit(tables, strings):
        kernels = tables["kernels"]
        kernels["grid_x"] = np.where(kernels["name"] == strings["update"], 8, 100_000)

    fault = fault_on([2], "more_work", kernel="update", way="launches")
    (finding,) = findings_of(Job("stencil", faults=(fault,)), edit=edit)
    assert "It is launched 48 times against 24." in finding["evidence"]


@pytest.mark.parametrize("count", [6, 7])
def test_a_warning_tells_of_faults_beyond_the_six_largest(count, monkeypatch):
    """Each has its own steps, so that none hides another."""
    shares = {f"kernel{number}": 1 / count for number in range(count)}
    monkeypatch.setitem(programs.KERNELS, "pipeline_parallel", shares)
    faults = tuple(
        fault_on([4 * number], "more_work", 1, range(8 * number, 8 * number + 8), kernel=name)
        for number, name in enumerate(shares)
    )
    result = report(simulate(Job("pipeline_parallel", 32, 8 * count, nvtx=True, faults=faults)))
    assert len(result["findings"]) == 6
    assert len(result["warnings"]) == count - 6
    assert all("whole loss may be greater" in text for text in result["warnings"])
