"""What is recorded of waits, against CUPTI's own records of them, and under a CUDA-aware MPI."""

import pytest

from harness import our_lines, profile, program, report, run
from reading import Trace


def waits_in(path):
    """Events are numbered in the order in which they appear."""
    trace, events = Trace(path), {}
    calls = {call.correlation: call for call in trace.rows("cuda_calls")}
    rows = trace.rows("synchronizations")
    half = len(rows) // 2
    assert trace.rows("gaps") == [] and trace.assert_kernels_lie_between_launch_and_synchronise()
    return [
        (
            calls[row.correlation].function,
            row.kind,
            row.context,
            row.stream,
            events.setdefault(row.cuda_event, len(events)),
        )
        for row in rows[half:]
    ]


@pytest.mark.parametrize("flags", [[], ["--delay", "1ms"]], ids=["whole", "later window"])
def test_the_rows_are_those_that_cupti_makes_once_another_tool_has_subscribed(flags):
    profile(1, program("cuda_waits"), "alone", output="ours.h5", flags=flags)
    result = profile(1, program("cuda_waits"), "subscribes", output="cupti.h5")
    assert (result.stdout, our_lines(result)) == ("subscribed: 0\n", [])
    assert len(waits_in("cupti.h5")) == 4 * 6 + 2
    assert waits_in("ours.h5") == waits_in("cupti.h5")


def test_a_loop_of_queries_has_few_rows_and_waits_for_its_kernel():
    queries = int(profile(1, program("cuda_waits"), "polls").stdout)
    trace = Trace()
    (kernel,), rows = trace.rows("kernels"), trace.rows("synchronizations", kind="event")
    assert queries > 50 * len(rows) and len(rows) < 10 + kernel.duration / 1e6
    on_the_path = {
        each["name"]: each["time_ns"] for each in report()["critical_path"]["activities"]
    }
    assert on_the_path["spin"] == pytest.approx(kernel.duration, rel=0.02)


@pytest.mark.parametrize("between_gpus", [1, 0], ids=["directly", "through the host"])
def test_a_cuda_aware_mpi_floods_nothing_and_its_copies_are_communication(between_gpus):
    if (
        "mpi_built_with_cuda_support:value:true"
        not in run("ompi_info", "--parsable", "--all").stdout
    ):
        pytest.skip("this MPI is not CUDA-aware")
    settings = {
        "btl": "self,smcuda",
        "opal_cuda_support": "true",
        "btl_smcuda_use_cuda_ipc": between_gpus,
    }
    variables = {f"OMPI_MCA_{name}": value for name, value in settings.items()}
    assert our_lines(profile(2, program("cuda_waits"), "device-mpi", env=variables)) == []
    trace, result = Trace(), report()
    print(
        {
            table: len(trace.rows(table))
            for table in ("mpi", "cuda_calls", "synchronizations", "copies")
        }
    )
    assert len(trace.rows("copies")) >= 20 and trace.rows("gaps") == []
    assert len(trace.rows("synchronizations")) <= len(trace.rows("cuda_calls"))
    assert trace.rows("synchronizations", kind="event") == []
    assert all(rank["copies_ns"] == 0 < rank["gpu_communication_ns"] for rank in result["ranks"])
