"""Four ranks, one with twice the work in one short kernel, in CUDA C++ and in Python."""

import pytest

from harness import (
    built,
    files_here,
    mpirun,
    needs_modules,
    our_lines,
    profile,
    rankscope,
    report,
    script,
)
from reading import Trace

STEPS = 200
HEAT_KERNELS = ["_Z7diffusePKfPfii", "_Z5reactPfii", "_Z8sum_heatPKfiPd"]
HEAT_CALLS = {
    "MPI_Init": 1,
    "MPI_Comm_split_type": 1,
    "MPI_Comm_free": 1,
    "MPI_Barrier": 1,
    "MPI_Irecv": 2 * STEPS,
    "MPI_Isend": 2 * STEPS,
    "MPI_Waitall": STEPS,
    "MPI_Allreduce": STEPS,
    "MPI_Finalize": 1,
}


def assert_exact(trace, kernels, calls, gpus):
    assert trace.attributes["writer"] == "collective"
    for rank in range(4):
        assert trace.launches(rank) == dict.fromkeys(kernels, STEPS)
        assert trace.calls(rank) == calls
    assert trace.rows("gaps") == []
    assert all(gpu.uuid in gpus and gpu.model in gpus for gpu in trace.rows("gpus"))
    trace.assert_all_matched()
    waited_for = trace.assert_kernels_lie_between_launch_and_synchronise()
    assert waited_for == 4 * STEPS * len(kernels)


def first_finding():
    print(rankscope("report", "job.h5").stdout)
    finding = report()["findings"][0]
    return finding["cause"], finding["ranks"], finding["name"]


def test_the_stiff_rank_and_its_kernel_are_named(gpus):
    heat = [built("examples/heat_cuda"), "--stiff-rank", 2]
    result = profile(4, *heat)
    assert result.stdout == mpirun(4, *heat).stdout
    assert our_lines(result) == []
    assert files_here() == ["job.h5"]
    assert first_finding() == ("more_work", [2], "react(float*, int, int)")
    assert_exact(Trace(), HEAT_KERNELS, HEAT_CALLS, gpus)


def test_the_balanced_run_has_no_finding(gpus):
    profile(4, built("examples/heat_cuda"))
    print(rankscope("report", "job.h5").stdout)
    assert report()["findings"] == []
    assert_exact(Trace(), HEAT_KERNELS, HEAT_CALLS, gpus)


def test_a_preempted_kernel_is_not_held_against_its_rank():
    profile(4, built("examples/heat_cuda"), "--steps", 20, "--width", 16384, "--rows", 16384)
    print(rankscope("report", "job.h5").stdout)
    assert [finding for finding in report()["findings"] if finding["gpu"]] == []


@pytest.mark.parametrize("heavy_rank", [1, -1])
def test_an_unmodified_cupy_script(gpus, heavy_rank):
    needs_modules("cupy", "mpi4py")
    profile(4, *script("cupy_ring.py"), STEPS, heavy_rank, timeout=300)
    if heavy_rank >= 0:
        assert first_finding() == ("more_work", [heavy_rank], "iterate")
    else:
        assert report()["findings"] == []
    calls = {"MPI_Sendrecv": STEPS, "MPI_Allreduce": STEPS}
    calls |= {"MPI_Init_thread": 1, "MPI_Barrier": 1, "MPI_Finalize": 1}
    assert_exact(Trace(), ["iterate", "damp"], calls, gpus)
