"""What is recorded of the host's waits for the GPU, and of MPI's own CUDA calls."""

import pytest

from harness import (
    INJECTION,
    PYTHON,
    TIMING,
    built,
    double,
    our_lines,
    profile_on_double,
    report,
    run,
)
from reading import Trace

WITH_EVENT_RECORDS = {"DOUBLE_VERSION": 22}
SUBSCRIBE = """
import ctypes, os
ignore = ctypes.CFUNCTYPE(None)(lambda: None)
def subscribe():
    function = ctypes.CDLL(os.environ["RANKSCOPE_CUPTI"]).cuptiSubscribe
    assert function(ctypes.byref(ctypes.c_void_p()), ignore, None) == 0
def step():
    gpu.launch("work", 1000); gpu.record_event(5); gpu.synchronize()
"""


def assert_steps_have_their_waits(count):
    trace = Trace()
    calls = {call.correlation: call for call in trace.rows("cuda_calls")}
    rows = trace.rows("synchronizations")
    assert [(row.kind, calls[row.correlation].function) for row in rows] == count * [
        ("event record", "cuEventRecord"),
        ("context", "cuCtxSynchronize"),
    ]
    assert trace.launches() == {"work": count} and trace.rows("gaps") == []
    return [(row.start, row.end) for row in rows], [
        (calls[row.correlation].start, calls[row.correlation].end) for row in rows
    ]


@pytest.mark.parametrize("flags", [[], ["--trigger", "mpi"]], ids=["whole", "later window"])
def test_waits_are_recorded_without_the_kinds_that_make_cupti_look_at_every_call(flags):
    source = "gpu.start(0); MPI.Pcontrol(1); step(); step(); assert not gpu.costly_kinds()"
    profile_on_double(1, SUBSCRIBE + source, flags=flags)
    spans, spans_of_calls = assert_steps_have_their_waits(2)
    assert spans == spans_of_calls


@pytest.mark.parametrize(
    "source",
    ["subscribe(); gpu.start(0); step(); step()", "gpu.start(0); step(); subscribe(); step()"],
    ids=["before", "later"],
)
def test_a_tool_that_only_subscribes_costs_no_record(source):
    assert our_lines(profile_on_double(1, SUBSCRIBE + source, env=WITH_EVENT_RECORDS)) == []
    assert_steps_have_their_waits(2)


def test_a_tool_gets_the_subscription_without_the_preload_too():
    source = f"import fake_gpu as gpu\n{SUBSCRIBE}gpu.start(0); step(); subscribe(); step()"
    variables = {"CUDA_INJECTION64_PATH": INJECTION, "RANKSCOPE_OUTPUT": "job.h5"}
    run(PYTHON, "-c", source, env=double() | variables | WITH_EVENT_RECORDS)
    assert_steps_have_their_waits(2)


def test_waits_keep_their_rows_while_the_gpu_holds_their_calls_back_for_seconds():
    source = "gpu.start(0); gpu.launch('work', 3500 * MS); gpu.record_event(5); gpu.synchronize()"
    profile_on_double(1, source)
    assert_steps_have_their_waits(1)


@pytest.mark.quiet
def test_a_loop_of_queries_is_a_wait_of_few_rows():
    source = """
        gpu.start(0); gpu.launch("work", 100 * MS); gpu.record_event(5)
        print(next(count for count in range(10**9) if gpu.query_event(5)))
    """
    queries = int(profile_on_double(1, source).stdout)
    trace = Trace()
    rows, (kernel,) = trace.rows("synchronizations", kind="event"), trace.rows("kernels")
    assert queries > 5000 and 30 < len(rows) < 110, TIMING
    assert rows[0].start < kernel.start + 20e6 and rows[-1].end > kernel.end, TIMING
    assert {row.cuda_event for row in rows} == {5}


def test_queries_that_stand_alone_or_go_round_leave_no_rows():
    source = """
        gpu.start(0); gpu.query_event(1); gpu.launch("work", 50 * MS)
        while not gpu.query_event(2) | gpu.query_event(3):
            pass
    """
    profile_on_double(1, source)
    assert Trace().rows("synchronizations") == []


def test_what_mpi_copies_in_a_test_is_communication_and_its_queries_leave_no_rows():
    source = """
        gpu.start(0); request = world.Irecv(bytearray(1), 0)
        for _ in range(10):
            request.Test(); gpu.copy(200, MS); gpu.synchronize()
        world.Send(b"x", 0); request.Wait()
    """
    profile_on_double(1, source, env={"LD_PRELOAD": built("tests/libcuda_aware_mpi.so")})
    trace, (rank,) = Trace(), report()["ranks"]
    copies = trace.rows("cuda_calls", function="cuMemcpyHtoDAsync")
    assert [call.by_mpi for call in copies] == [1, 0] * 10
    assert {row.kind for row in trace.rows("synchronizations")} == {"event record", "context"}
    assert rank["copies_ns"] == pytest.approx(10 * 1e6, rel=0.01)
    assert rank["gpu_communication_ns"] == pytest.approx(10 * 3e6, rel=0.01)


def test_waits_beyond_the_buffer_are_counted_under_their_own_reason():
    events = 50_000
    source = f"""
        gpu.start(0); gpu.launch("holds the calls back", 700 * MS)
        for _ in range({events}):
            gpu.record_event(5)
        gpu.synchronize()
    """
    profile_on_double(1, source, flags=["--buffer", "256KiB"])
    trace = Trace()
    gaps = [gap for gap in trace.rows("gaps") if "rows of waits (raise --buffer)" in gap.reason]
    missing = events + 1 - len(trace.rows("synchronizations"))
    assert 0.7 * missing < sum(gap.dropped for gap in gaps) <= missing
