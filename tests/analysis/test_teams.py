"""Under a launcher, the analysis gives the answer that it gives alone."""

import h5py
import pytest

from harness import BUILD, RANKSCOPE, RECORDED, mpirun, our_lines, rankscope, report
from simulator import Job, cases, fault_on, shapes, simulate

pytestmark = pytest.mark.sanitized


def assert_same(processes, *arguments):
    assert mpirun(processes, RANKSCOPE, *arguments).stdout == rankscope(*arguments).stdout


@pytest.mark.parametrize(
    "seed", [*range(12), *range(cases.FIRST_OVER_NCCL, cases.FIRST_OVER_NCCL + 5, 4)]
)
def test_planted_cases(seed):
    assert_same(2 + seed % 4, "report", "--json", simulate(cases.planted(seed)[0]))


@pytest.mark.parametrize(
    ("shape", "fault"),
    [
        ("pipeline", "heavy_stage"),
        ("pipeline", "moving"),
        ("particles", "slow_link"),
        ("halo", "slow_nic"),
        ("phases", "slow_writer"),
        ("fsdp", "most_gpus_slow"),
        ("farm_on_demand", "slow_gpu"),
    ],
)
def test_jobs_with_roles_and_phases(shape, fault):
    path = shapes.write(shapes.planted(0, shape, 27 if shape == "halo" else 16, fault), "job.h5")
    assert_same(3, "report", "--html", "-", path)


@pytest.mark.threaded
def test_the_second_core_finds_the_fault_and_disorder_at_any_border_of_what_it_reads():
    path = simulate(
        Job("stencil", 4, 2000, faults=(fault_on([1], "slower_gpu", steps=range(2000)),))
    )
    assert report(path)["findings"][0]["ranks"] == [1]
    for row in 8191, 8192, 8193, 20_001:
        with h5py.File(path, "r+") as file:
            start, file["mpi/start"][row] = file["mpi/start"][row], 0
        assert f"row {row} is out of order" in rankscope("report", path, status=1).stderr
        with h5py.File(path, "r+") as file:
            file["mpi/start"][row] = start


@pytest.mark.large
@pytest.mark.parametrize("processes", [2, 3])
def test_ranks_so_long_that_mail_is_exchanged_while_they_are_read(processes):
    job = Job("stencil", 3, 2000, streams=True, faults=(fault_on([1], "slower_gpu"),))
    assert_same(processes, "report", "--json", simulate(job))


@pytest.mark.large
def test_more_collectives_than_one_exchange_holds():
    mpirun(2, RANKSCOPE, "run", "-o", "ring.h5", BUILD / "tests/mpi_calls", 45_000)
    assert_same(2, "report", "--json", "ring.h5")


@pytest.mark.parametrize("name", ["heat-stiff", "ddp-skip"])
def test_more_processes_than_ranks_and_a_real_trace_with_a_shared_gpu(name):
    assert_same(6, "report", RECORDED / f"{name}.h5")


@pytest.mark.parametrize(
    "arguments",
    [
        "whatif a.h5 --balance --scale update=0.5 --ideal-network --json",
        "diff a.h5 b.h5 --json",
        "report a.h5 --ranks 2-9 --time 2s-6s --json",
    ],
)
def test_other_questions(arguments):
    simulate(Job("stencil", 16, faults=(fault_on([5], "slower_gpu"),)), "a.h5")
    simulate(Job("stencil", 16), "b.h5")
    assert_same(3, *arguments.split())


@pytest.mark.parametrize(
    "arguments", ["report none.h5", "report job.h5 --ranks 99", "whatif job.h5 --scale none=2"]
)
def test_an_error_is_said_once(arguments):
    simulate(Job("stencil"))
    result = mpirun(3, RANKSCOPE, *arguments.split(), status=1)
    assert our_lines(result) == our_lines(rankscope(*arguments.split(), status=1))
