"""Times and ids that pass the reader's checks, but that no job could have had."""

import numpy as np
import pytest

from harness import RANKSCOPE, THOROUGH, mpirun, our_lines, rankscope
from simulator import Job, fault_on, shapes, simulate

EXTREMES = [-(2**60), -1, 0, 1, 2**31 - 1, 2**60]
COMMANDS = [
    "whatif --balance --ideal-network",
    "export --paraview job.hdf",
    "export --perfetto job.pftrace",
    "report --time 1s:3s",
    "report --json --html job.html",
]


def scramble(tables, random):
    columns = [
        (name, column)
        for table in tables.values()
        for name, column in table.items()
        if "offsets" in table and name != "offsets" and np.ndim(column)
    ]
    for _ in range(random.integers(1, 12)):
        name, column = columns[random.integers(len(columns))]
        hit = random.random(len(column)) < random.choice([0.01, 0.2, 1])
        if name == "start":  # rows must stay in order
            column += np.cumsum(hit * random.integers(0, 10**8, len(hit)))
        elif name in ("duration", "grid_x", "bytes") and random.random() < 0.5:
            column[hit] = abs(random.choice(EXTREMES))
        else:
            column[hit] = random.choice(column, hit.sum())


@pytest.mark.sanitized
@pytest.mark.parametrize("seed", range(300 if THOROUGH else 20))
def test_they_are_analysed_or_refused_also_by_several_processes(seed):
    random = np.random.default_rng(seed)
    faults = fault_on([0, 1], "shared_gpu"), fault_on([2], "host_work"), fault_on([3], "network")
    shape = ["stencil", "pipeline", "allreduce"][seed % 3]
    job = Job(shape, 4, 10, streams=True, nvtx=seed % 2, faults=faults[: seed % 4])
    simulate(job, edit=lambda tables, _: scramble(tables, random))
    assert_analysed_or_refused(seed)


@pytest.mark.sanitized
@pytest.mark.parametrize("seed", range(300 if THOROUGH else 11))
def test_so_they_are_in_jobs_with_roles_and_phases(seed):
    random = np.random.default_rng(seed)
    case = shapes.planted(seed, ranks=4)
    shapes.write(case, "job.h5", edit=lambda tables, _: scramble(tables, random))
    assert_analysed_or_refused(seed)


def assert_analysed_or_refused(seed):
    for words in COMMANDS:
        result = rankscope(*words.split(), "job.h5", status=None, timeout=10)
        assert (result.returncode, len(result.stderr.splitlines())) in [(0, 0), (1, 1)], result
        assert len(our_lines(result)) == result.returncode
    if seed % 5 == 0:
        mpirun(3, RANKSCOPE, "report", "job.h5", status=result.returncode)
