"""Simulated jobs of which only windows are recorded."""

import json

import h5py
import numpy as np
import pytest

from harness import RANKSCOPE, mpirun, rankscope, report
from reading import BY_CLOCK, BY_PROGRAM
from simulator import Job, fault_on, simulate
from simulator.writing import keep_rows

RANKS, CULPRIT, STEPS = 8, 5, 96
SHAPES = ["stencil", "pipeline", "allreduce"]


def ranks_of(table):
    return np.repeat(np.arange(RANKS), np.diff(table["offsets"]))


def keys_of(table):
    return (table["correlation"] * RANKS + ranks_of(table)).tolist()


def recording(windows_of, cause):
    """An edit that keeps what the recorder would. `windows_of` gives a rank's starts and ends."""

    def edit(tables, strings):
        windows = np.array([windows_of(tables, rank) for rank in range(RANKS)], np.int64)
        calls = tables["cuda_calls"]
        launched = dict(zip(keys_of(calls), calls["start"].tolist(), strict=True))
        for name, table in tables.items():
            if "offsets" in table:
                own = windows[ranks_of(table)]
                start = table["start"][:, None]
                if "correlation" in table:  # CUPTI decides at the launch
                    start = np.array([launched[key] for key in keys_of(table)])[:, None]
                end = start + table["duration"][:, None] * (name in ("mpi", "requests", "nvtx"))
                kept = ((end >= own[:, :, 0]) & (start < own[:, :, 1])).any(axis=1)
                always = [strings["MPI_Init"], strings["MPI_Finalize"]]
                keep_rows(table, kept | np.isin(table.get("function", -1), always))
        tables["windows"] = {
            "start": windows[:, :, 0].ravel(),
            "duration": np.diff(windows).ravel(),
            "opened_by": cause,
            "closed_by": cause,
            "offsets": np.arange(RANKS + 1) * windows.shape[1],
        }

    return edit


def periodic(seed):
    """Four windows, each a fifth of the run, whose edges differ by up to 2 ms among the ranks."""
    random = np.random.default_rng(seed)
    shares = random.uniform(0.03, 0.05) + 0.24 * np.arange(4)[:, None] + [0, 0.2]
    return recording(
        lambda tables, _: (
            shares * tables["processes"]["last_time"].max() + random.uniform(0, 2e6, (4, 2))
        ),
        BY_CLOCK,
    )


def every_third_step(tables, rank):
    ranges, own = tables["nvtx"], slice(*tables["nvtx"]["offsets"][rank : rank + 2])
    starts = ranges["start"][own][1::3]
    return np.stack([starts, starts + ranges["duration"][own][1::3]], axis=1)


def job_of(seed, *faults, **options):
    options = {"nvtx": seed % 2, "reduce_every": seed // 6 % 3} | options
    return Job(SHAPES[seed % 3], RANKS, STEPS, seed=seed, faults=faults, **options)


def found(result):
    return [(each["cause"], each["ranks"]) for each in result["findings"]]


@pytest.mark.parametrize("seed", [*range(9), 13, 121])
def test_periodic_windows_of_a_balanced_job_make_no_finding(seed):
    """Every fifth step is heavy on all ranks, so steps that are out of line would show."""
    heavy = fault_on(range(RANKS), "slower_gpu", 1, range(2, STEPS, 5))
    result = report(simulate(job_of(seed, heavy), edit=periodic(seed)))
    assert (found(result), len(result["windows"]["surveyed"])) == ([], 4)


@pytest.mark.parametrize("nvtx", [False, True])
@pytest.mark.parametrize("shape", ["allreduce", "data_parallel"])
def test_spikes_are_found_in_a_window_and_heavy_steps_of_all_are_not(shape, nvtx):
    spikes = fault_on([CULPRIT], "host_work", 2, range(0, STEPS, 5))
    heavy = fault_on(range(RANKS), "slower_gpu", 1, range(2, STEPS, 5))
    for fault, expected in (heavy, []), (spikes, [("host_work", [CULPRIT])]):
        job = Job(shape, RANKS, STEPS, nvtx=nvtx, faults=(fault,))
        result = report(simulate(job, edit=periodic(0)))
        assert found(result) == expected
    assert json.loads(mpirun(3, RANKSCOPE, "report", "--json", "job.h5").stdout) == result


@pytest.mark.sanitized
@pytest.mark.parametrize("seed", range(6))
def test_a_straggler_that_begins_late_is_found_in_the_last_window(seed):
    fault = fault_on([CULPRIT], "slower_gpu", 0.5, range(STEPS * 7 // 10, STEPS))
    result = report(simulate(job_of(seed, fault), edit=periodic(seed)))
    assert found(result) == [("slower_gpu", [CULPRIT])] and result["windows"]["window"] == 4
    assert [each["rank"] for each in result["windows"]["surveyed"]][:2] == [None, None]
    assert report("job.h5", "--window", 1)["findings"] == []
    assert "its last is 4" in rankscope("report", "job.h5", "--window", 5, status=1).stderr


@pytest.mark.sanitized
def test_the_programs_windows_are_analysed_together_and_their_pauses_blamed_on_nobody():
    fault = fault_on([CULPRIT], "slower_gpu", 0.5, range(STEPS))
    job = Job("allreduce", RANKS, STEPS, nvtx=True, faults=(fault,))
    whole = report(simulate(job))
    result = report(simulate(job, edit=recording(every_third_step, BY_PROGRAM)))
    assert found(result) == [("slower_gpu", [CULPRIT])] and result["windows"]["count"] == STEPS // 3
    # Whoever waits for a step's last kernel, 15% of its work, does so outside the window.
    assert result["lost_ns"] == pytest.approx(0.85 * whole["lost_ns"] / 3, 0.05)
    assert result["critical_path"]["length_ns"] == pytest.approx(result["run_ns"], 0.05)
    assert result["blame"][0]["rank"] == CULPRIT and result["blame"][0]["kind"] == "kernel"
    assert json.loads(mpirun(3, RANKSCOPE, "report", "--json", "job.h5").stdout) == result


def test_the_grid_for_paraview_has_the_waiting_and_blame_of_every_window():
    fault = fault_on([CULPRIT], "slower_gpu", 0.5, range(STEPS))
    simulate(job_of(2, fault, reduce_every=1), edit=periodic(2))
    mpirun(2, RANKSCOPE, "export", "job.h5", "--paraview", "job.hdf", "--bins", 100)
    with h5py.File("job.hdf") as file:
        length_ns = np.diff(file["VTKHDF"].attrs["time_ns"])[0] / 100
        blame = file["VTKHDF/CellData/blame"][:].reshape(RANKS, 100)[CULPRIT] * length_ns
    reports = [report("job.h5", "--window", window) for window in (1, 2, 3, 4)]
    expected = [each["ranks"][CULPRIT]["blame_ns"] for each in reports]
    sums = [np.nansum(part) for part in np.split(blame, [26, 50, 74])]
    assert sums == pytest.approx(expected, 1e-3)
    assert all(np.isnan(part).any() for part in np.split(blame, [26, 50, 74]))  # between windows


def test_several_processes_choose_the_same_window():
    fault = fault_on([CULPRIT], "slower_gpu", 0.5, range(30, 50))
    alone = report(simulate(job_of(0, fault), edit=periodic(0)))
    assert alone["windows"]["window"] == 2
    assert json.loads(mpirun(3, RANKSCOPE, "report", "--json", "job.h5").stdout) == alone


def test_the_longest_window_is_not_one_that_mpi_took_up_in_starting():
    def edit(tables, strings):
        recording(lambda *_: np.array([[0, 6e9], [7e9, 9e9]]), BY_CLOCK)(tables, strings)
        calls = tables["mpi"]
        calls["duration"][calls["function"] == strings["MPI_Init"]] = 5.5e9

    job = Job("allreduce", RANKS, STEPS, startup_ns=20e9)
    result = json.loads(rankscope("whatif", "--json", simulate(job, edit=edit)).stdout)
    assert result["measured_ns"] == pytest.approx(2e9, 0.01)
