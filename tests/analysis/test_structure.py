"""What the report says of roles, phases and remedies, on simulated jobs."""

from dataclasses import replace

import numpy as np
import pytest

from harness import report, report_text, whatif
from simulator import Job, fault_on, shapes, simulate
from simulator.shapes.cluster import Cluster
from simulator.shapes.halo import Halo
from simulator.shapes.phases import Phases
from simulator.shapes.pipeline import Pipeline

pytestmark = pytest.mark.sanitized


def report_on(case, **options):
    return report(shapes.write(case, "job.h5", **options))


def run_of(case):
    return shapes.run_of(case.job, case.details)


def with_job(case, **changes):
    return replace(case, job=replace(case.job, **changes))


@pytest.mark.parametrize("shape", ["pipeline", "particles", "farm_in_rounds", "farm_on_demand"])
@pytest.mark.parametrize("seed", range(3))
def test_the_roles_are_those_of_the_program(shape, seed):
    case = shapes.healthy(seed, shape, 12)
    roles = [role["ranks"] for role in report_on(case)["roles"]]
    assert sorted(roles) == sorted(sorted(role.tolist()) for role in run_of(case).roles())
    assert "Roles (" in report_text()


def test_stages_are_numbered_along_the_pipeline():
    case = shapes.healthy(1, "pipeline", 12)
    stages = {role["stage"]: role["ranks"] for role in report_on(case)["roles"]}
    assert stages == dict(enumerate(run_of(case).stages.tolist()))


def test_a_grids_corners_edges_and_faces_are_roles():
    roles = report_on(shapes.healthy(0, "halo", 27))["roles"]
    sizes = {role["neighbours"]: len(role["ranks"]) for role in roles}
    assert sizes == {3: 8, 4: 12, 5: 6, 6: 1}


@pytest.mark.parametrize("nvtx", [False, True])
def test_the_phases_follow_the_program_and_add_up_to_the_run(nvtx):
    case = with_job(shapes.healthy(0, "phases", 8), nvtx=nvtx, wrapped=False)
    result, run = report_on(case), run_of(case)
    phases = result["phases"]
    kinds = [phase["kind"] for phase in phases]
    assert kinds == ["set_up", "loop", "file_access", "loop", "wind_down"]
    names = (
        ["explicit", "implicit"] if nvtx else ["loop around fluxes", "loop around matrix_vector"]
    )
    assert [phases[1]["name"], phases[3]["name"]] == names
    assert phases[1]["steps"] == run.explicit_steps
    assert phases[2]["visits"] == 2
    assert sum(phase["time_ns"] for phase in phases) == pytest.approx(result["run_ns"], 0.01)


@pytest.mark.parametrize(
    ("fault", "phase"),
    [("host_in_setup", "set-up"), ("host_at_end", "wind-down"), ("slow_writer", "file access")],
)
def test_what_happens_once_or_twice_is_found_in_its_phase(fault, phase):
    case = with_job(shapes.planted(0, "phases", 12, fault), nvtx=False)
    (finding,) = report_on(case)["findings"]
    assert (sorted(finding["ranks"]), finding["phase"]) == (list(case.culprits), phase)
    assert f"It lies in the phase '{phase}'." in finding["evidence"]


@pytest.mark.parametrize(("period", "words"), [(4, "in every fourth step"), (12, "every 12 steps")])
def test_a_period_is_told(period, words):
    fault = fault_on([3], "host_work", 2, range(1, 48, period))
    (finding,) = report(simulate(Job("allreduce", steps=48, nvtx=True, faults=(fault,))))[
        "findings"
    ]
    assert (finding["period"], finding["steps"]) == (period, 48 // period)
    assert words in finding["evidence"]


def test_no_ratio_is_given_against_almost_nothing():
    job = Job("allreduce", faults=(fault_on([3], "host_work", 4),))
    (finding,) = report(simulate(job))["findings"]
    assert "on rank 3, against almost nothing on a typical rank." in finding["evidence"]


def test_the_slow_gpus_model_is_named_where_it_differs():
    def edit(tables, strings):
        tables["gpus"]["model"] = np.where(np.arange(8) == 5, strings["A100"], strings["H100"])

    job = Job("allreduce", faults=(fault_on([5], "slower_gpu"),))
    (finding,) = report(simulate(job, edit=edit))["findings"]
    assert "Its model is A100, and that of the fast ones H100." in finding["evidence"]
    assert "one model" in finding["advice"]
    assert "model" not in report(simulate(job))["findings"][0]["evidence"]


@pytest.mark.parametrize(
    ("shape", "fault", "remedy"),
    [
        ("pipeline", "heavy_stage", "spread"),
        ("particles", "heavy_mesh", "spread"),
        ("ddp", "moving", "spread"),
        ("farm_on_demand", "long_last_task", "reorder"),
    ],
)
def test_where_work_can_only_be_moved_balancing_gains_what_the_finding_says(shape, fault, remedy):
    case = shapes.planted(2, shape, 12, fault)
    result = report_on(case)
    assert result["findings"][0]["remedy"] == remedy
    saved_ns = result["run_ns"] - whatif("--balance")["predicted_ns"]
    assert result["lost_ns"] <= saved_ns == result["balanced_ns"]
    assert saved_ns == pytest.approx(case.lost_ns, 0.15)


@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_balancing_a_healthy_job_predicts_no_loss_and_little_gain(shape):
    result = report_on(shapes.healthy(3, shape, 8))
    assert 0.95 * result["run_ns"] <= whatif("--balance")["predicted_ns"] <= result["run_ns"]


def test_what_balancing_would_gain_is_told_even_without_a_finding():
    """Each rank has a little more host code than the one before, but none has a tenth more than the
    typical one."""
    faults = tuple(fault_on([rank], "host_work", 20 + 0.5 * rank) for rank in range(8))
    result = report(simulate(Job("stencil", jitter=0.001, faults=faults)))
    assert result["findings"] == []
    assert result["unexplained_ns"] == pytest.approx(24 * 1.75 * Job.step_ns, 0.1)
    assert "but no rank or cause stands out" in report_text()
    assert "No rank steadily" not in report_text()


def test_a_transfer_is_no_waiting_on_a_network_that_moves_data_by_itself():
    """Each rank comes back into MPI while its neighbours' long messages are still on their way."""
    case = shapes.planted(0, "halo", 27, "slow_nic")
    result = report_on(case)
    (waitall,) = (each for each in result["mpi"] if each["function"] == "MPI_Waitall")
    assert result["waiting"]["late_receiver_ns"] < 0.02 * waitall["time_ns"]
    assert result["findings"][0]["lost_ns"] == pytest.approx(case.lost_ns, 0.05)


def test_advice_on_one_node_is_not_about_the_network():
    for job in (
        Job("stencil", 4, faults=(fault_on([1], "network"),)),
        Job("allreduce", 4, latency=2),
    ):
        (finding,) = report(simulate(job))["findings"]
        assert finding["cause"] == "network"
        assert "network" not in finding["advice"]


def all_forward_then_all_backward(self, stage):
    for work, source, target in ((self.forward, -1, 1), (self.backward, 1, -1)):
        for batch in range(self.batches):
            yield from self.pass_on(stage, source=stage + source)
            work(stage, batch)
            yield from self.pass_on(stage, target=stage + target)


@pytest.mark.parametrize("schedule", [Pipeline.schedule, all_forward_then_all_backward])
@pytest.mark.parametrize("has_collectives", [False, True])
@pytest.mark.parametrize("fault", [None, "heavy_stage", "slow_gpu"])
def test_a_pipeline_needs_neither_ranges_nor_collectives(
    schedule, has_collectives, fault, monkeypatch
):
    monkeypatch.setattr(Pipeline, "schedule", schedule)
    if not has_collectives:
        monkeypatch.setattr(Cluster, "nccl", lambda *_: None)
    case = shapes.planted(2, "pipeline", 12, fault) if fault else shapes.healthy(2, "pipeline", 12)
    result = report_on(with_job(case, nvtx=False))
    assert len(result["roles"]) == run_of(case).depth
    assert result["steps"]["count"] == case.steps
    findings = [(each["cause"], sorted(each["ranks"])) for each in result["findings"]]
    assert findings == ([(case.cause, list(case.culprits))] if fault else [])
    assert result["lost_ns"] == pytest.approx(case.lost_ns if fault else 0, 0.15)


def test_a_slow_node_at_the_end_of_a_row_is_not_taken_for_its_neighbour():
    case = shapes.planted(2161)
    assert (case.shape, case.fault, min(case.culprits)) == ("halo", "slow_nic", 0)
    assert report_on(case)["findings"][0]["ranks"] == list(case.culprits)


def test_a_set_up_with_hundreds_of_call_sites_changes_no_phase(monkeypatch):
    def set_up(self):
        for place in range(300):
            self.machine.together(self.world, "MPI_Bcast", f"input {place}", 8)

    case = with_job(shapes.planted(1, "phases", 12, "host_at_end"), nvtx=False, wrapped=False)
    monkeypatch.setattr(Phases, "set_up", set_up)
    result = report_on(case)
    kinds = [phase["kind"] for phase in result["phases"]]
    assert kinds == ["set_up", "loop", "file_access", "loop", "wind_down"]
    assert [each["phase"] for each in result["findings"]] == ["wind-down"]


def test_a_slow_link_is_found_among_the_dozens_that_one_call_waits_for(monkeypatch):
    def plan(self):
        self.steps, self.step_ns = 8, self.job.length_ns / 8
        size = self.machine.bytes_in(0.05 * self.step_ns)
        self.routes = [
            self.machine.route(self.all, np.roll(self.all, shift), size, shift)
            for shift in self.all[1:]
        ]

    def one_step(self):
        self.kernel(self.all, "fluxes", 0.8 * self.step_ns)
        self.machine.synchronize(self.all)
        self.machine.swap(self.routes, "halo")

    monkeypatch.setattr(Halo, "plan", plan)
    monkeypatch.setattr(Halo, "one_step", one_step)
    case = replace(shapes.healthy(0, "halo", 48), details=shapes.Fault("slow_link", 15, (2, 9)))
    (finding,) = report_on(case)["findings"]
    assert (finding["cause"], finding["ranks"]) == ("network", [2, 9])
    assert "link" in finding["title"]
