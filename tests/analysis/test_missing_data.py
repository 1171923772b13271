"""Missing records weaken a finding openly, and never make a wrong one."""

import json

import numpy as np
import pytest

from harness import rankscope, report
from reading import GAP_GPU, GAP_OVERWRITTEN, GAP_RECORDS
from simulator import Job, fault_on, simulate
from simulator.writing import CUT_SHORT, keep_rows

RANKS, CULPRIT = 8, 5
LOSSES = ["dropped", "no GPU records", "overwritten", "killed", "no data"]


def losing(loss, victim, random):
    """An edit that takes records from one rank, and notes it as the recorder does."""

    def edit(tables, strings):
        processes = tables["processes"]
        is_victim = np.arange(len(processes["last_time"])) == victim
        run_ns = int(processes["last_time"].max())
        start, end = (int(run_ns * share) for share in random.uniform([0.3, 0.6], [0.5, 0.8]))
        start = {"overwritten": int(tables["mpi"]["start"][0]) + 1, "no data": 0}.get(loss, start)
        end = end if loss in ("dropped", "overwritten") else 2 * run_ns
        dropped = 0
        for name, table in tables.items():
            if "offsets" in table and (loss != "no GPU records" or name not in ("mpi", "requests")):
                lost = np.repeat(is_victim, np.diff(table["offsets"]))
                lost &= (table["start"] >= start) & (table["start"] < end)
                lost &= random.random(len(lost)) < (0.5 if loss == "dropped" else 1)
                dropped += int(lost.sum())
                keep_rows(table, ~lost)
        if loss in ("killed", "no data"):
            coverage = CUT_SHORT if loss == "killed" else 0
            processes["coverage"] = np.where(is_victim, coverage, processes["coverage"])
            processes["last_time"][victim] = start
            return
        kind = {"dropped": GAP_RECORDS, "overwritten": GAP_OVERWRITTEN}.get(loss, GAP_GPU)
        dropped *= kind != GAP_GPU
        processes["dropped"] = dropped * is_victim
        tables["gaps"] = {
            "start": [start],
            "duration": 0 if kind == GAP_GPU else end - start,
            "reason": strings[loss],
            "dropped": dropped,
            "kind": kind,
            "offsets": np.concatenate([[0], np.cumsum(is_victim)]),
        }

    return edit


def report_after(loss, victim, seed, *faults):
    shape = ["stencil", "pipeline", "allreduce"][seed % 3]
    job = Job(shape, RANKS, 40, seed=seed, streams=seed % 2, nvtx=seed > 3, faults=faults)
    result = report(simulate(job, edit=losing(loss, victim, np.random.default_rng(seed))))
    assert any(warning.startswith(f"Rank {victim}: ") for warning in result["warnings"])
    assert not any(finding["certain"] for finding in result["findings"])
    assert all("Uncertain: " in finding["evidence"] for finding in result["findings"])
    return [(finding["cause"], finding["ranks"]) for finding in result["findings"]]


@pytest.mark.sanitized
@pytest.mark.parametrize("loss", LOSSES)
def test_a_balanced_job_gets_no_finding(loss):
    assert [report_after(loss, seed, seed) for seed in range(6)] == [[]] * 6


@pytest.mark.parametrize("loss", LOSSES)
def test_a_slow_gpu_is_still_found_beside_a_rank_with_losses(loss):
    fault = fault_on([CULPRIT], "slower_gpu", 0.5, range(40))
    found = [report_after(loss, seed % 4, seed, fault) for seed in range(6)]
    assert found == [[("slower_gpu", [CULPRIT])]] * 6


@pytest.mark.parametrize("loss", LOSSES)
def test_no_other_rank_is_blamed_for_a_straggler_with_losses(loss):
    fault = fault_on([CULPRIT], "slower_gpu", 0.5, range(40))
    for seed in range(6):
        assert report_after(loss, CULPRIT, seed, fault) in ([], [("slower_gpu", [CULPRIT])]), seed


@pytest.mark.parametrize("seed", range(12))
def test_a_window_that_cuts_through_steps_makes_no_finding(seed):
    """Every fifth step is heavy on all ranks, so steps that are out of line would show."""
    heavy = fault_on(range(RANKS), "slower_gpu", 1, range(2, 24, 5))
    shape = ["stencil", "pipeline", "allreduce"][seed % 3]
    job = Job(shape, seed=seed, nvtx=seed % 2, reduce_every=seed // 6, faults=(heavy,))
    assert report(simulate(job))["findings"] == []
    random = np.random.default_rng(seed)
    for length_s in (0.1, 0.4, 1, 2, 3, 5):
        start_s = random.uniform(0.5, 5)
        assert report("job.h5", "--time", f"{start_s}s-{start_s + length_s}s")["findings"] == []


def test_a_short_window_is_compared_between_its_barriers_or_not_at_all():
    fault = fault_on([CULPRIT], "slower_gpu", 1)
    series = report(simulate(Job("allreduce", faults=(fault,))))["steps"]["series"]
    start_ns, step_ns = series[5]["start_ns"], series[5]["duration_ns"]
    one, none = (
        report("job.h5", "--time", f"{start_ns - step_ns // 3}ns-{start_ns + int(length)}ns")
        for length in (1.4 * step_ns, 0.8 * step_ns)
    )
    assert [each["ranks"] for each in one["findings"]] == [[CULPRIT]]
    assert (one["warnings"], none["findings"]) == ([], [])
    assert "too few steps" in none["warnings"][0]


def test_a_rank_that_is_left_out_does_not_inflate_a_diffs_mean():
    job = Job("allreduce", RANKS, 40)
    whole = simulate(job, "whole.h5")

    def edit(tables, strings):
        kept = {name: dict(table) for name, table in tables.items()}
        losing("dropped", 3, np.random.default_rng(0))(tables, strings)
        tables["mpi"] = kept["mpi"]

    rows = json.loads(rankscope("diff", "--json", whole, simulate(job, edit=edit)).stdout)["mpi"]
    (row,) = (each for each in rows if each["name"] == "MPI_Allreduce")
    assert row["after_ns"] == row["before_ns"] > 0


def test_time_in_calls_without_a_partner_is_told_where_no_wait_is_known():
    simulate(Job("stencil", 2, 40), edit=losing("no data", 1, np.random.default_rng(0)))
    assert "in calls whose partner is not in the trace" in rankscope("report", "job.h5").stdout


@pytest.mark.parametrize("victim", [0, RANKS - 1])
def test_a_kernel_whose_nccl_call_was_overwritten_is_no_unfollowed_operation(victim):
    def edit(tables, strings):
        calls = tables["nccl"]
        first = calls["offsets"][victim]
        tables["gaps"] = {
            "start": [0],
            "duration": calls["start"][first] + 1,
            "kind": GAP_OVERWRITTEN,
            "offsets": np.arange(RANKS + 1) > victim,
        }
        keep_rows(calls, np.arange(len(calls["start"])) != first)

    simulate(Job("data_parallel", RANKS, 40, streams=True), edit=edit)
    assert report()["waiting"]["unfollowed_nccl_operations"] == 0
