"""The common clock against planted offsets, drifts and steps."""

import re
import time
from itertools import pairwise

import numpy as np
import pytest

from harness import (
    HYDRA,
    RANKSCOPE,
    TIMING,
    built,
    mpirun,
    on_two_hosts,
    profile_on_double,
    python,
    rankscope,
    report,
    run,
    script,
)
from reading import Trace

pytestmark = pytest.mark.each_mpi
# Each rank's offset in seconds, and drift in ppm.
SKEWS = [(3, 0), (-2, 100), (7.5, -100), (0.001, 35)]


def skewed(skews, *command, hosts=None):
    """mpirun's arguments for one rank per skew."""
    origin = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    shim = built("tests/libskewed_clock.so")
    words = []
    for rank, (offset, ppm) in enumerate(skews):
        words += [":", "-n", 1, *(["--host", hosts[rank]] if hosts else [])]
        words += ["env", f"LD_PRELOAD={shim}", f"SKEW={origin} {int(offset * 1e9)} {ppm}"]
        # A sample of the stack would read the clock between a mark and its true time.
        words += [RANKSCOPE, "run", "-o", "job.h5", "--clock", "monotonic", "--no-stacks", *command]
    return words[1:]


def true_errors(trace):
    return trace.true_clock_errors("mpi", function="MPI_Pcontrol")


def bounds_while_messages_flowed(trace):
    """Rank 1's bounds, less the segments in which the machine stalled the exchange.

    A stall of 50 ms makes round trips take milliseconds, so the run's median is no limit there."""
    marks = np.array([row.start for row in trace.rows("mpi", 1, function="MPI_Pcontrol")])
    steps = np.diff(marks)
    stalled = steps > 3 * np.median(steps)
    starts, ends = marks[:-1][stalled], marks[1:][stalled]
    segments = [each for each in trace.rows("clock", 1) if each.end > marks[0]]
    bounds = [each.error for each in segments if not any((starts < each.end) & (each.start < ends))]
    assert len(bounds) >= len(segments) / 3
    return bounds


@pytest.mark.only_open_mpi  # without probes, ranks on one host are taken to have one clock
def test_offsets_of_seconds_and_drifts_of_100_ppm_leave_under_2_us():
    run("mpirun", *skewed(SKEWS, *script("clock_marks.py"), 1.5))
    trace = Trace()
    errors = list(true_errors(trace))
    print("true errors", errors, "bounds", trace.tables["processes"]["clock_error"])
    assert max(errors) <= 2000
    trace.assert_all_matched()
    assert report()["clock_error_ns"] == max(trace.tables["processes"]["clock_error"])
    first_line = rankscope("report", "job.h5").stdout.splitlines()[0]
    assert re.search(r", clocks within [\d.]+ [nu]s, ", first_line)


@pytest.mark.quiet
@pytest.mark.parametrize("later_ppm", [[], [-60]], ids=["steady", "changing"])
def test_over_tcp_the_bound_holds_and_is_at_most_a_round_trip(later_ppm):
    command = [*script("clock_marks.py"), 2, *later_ppm]
    result = on_two_hosts(*skewed([(0, 0), (5, 80)], *command, hosts=["left", "right"]))
    trace = Trace()
    assert [process.host for process in trace.rows("processes")] == ["left", "right"]
    errors = list(true_errors(trace))
    trace.assert_all_matched()

    round_trip = int(result.stdout)
    bound = max(bounds_while_messages_flowed(trace))
    print("true errors", errors, "bound", bound, "round trip", round_trip)
    # MPICH's two hosts share memory, whose round trip is shorter than a call from Python.
    assert 0 < bound <= (100_000 if HYDRA else round_trip), TIMING


def test_without_probes_the_jobs_own_messages_align_the_ranks():
    command = [*script("clock_marks.py"), 1]
    recorded = skewed(SKEWS[:2], *command, hosts=["left", "right"])
    shim = f"LD_PRELOAD={built('tests/libskewed_clock.so')}"
    on_two_hosts(*recorded, ":", "-n", 1, "--host", "left", "env", shim, *command)
    trace = Trace()
    assert trace.attributes["writer"] == "recover"
    assert max(true_errors(trace)) < 50e6  # the wall clocks are 5 s apart
    assert "received before they were sent: 0" in trace.check


def test_ranks_that_read_one_counter_share_one_line():
    mpirun(3, RANKSCOPE, "run", "-o", "job.h5", *python("world.Barrier()"))
    trace = Trace()
    assert all(len(trace.rows("clock", rank)) == 1 for rank in range(3))
    assert all(process.clock_error >= 0 for process in trace.rows("processes"))


@pytest.mark.parametrize("step_s", [3600, -5])
def test_a_step_of_the_wall_clock_is_repaired(step_s):
    source = f"""
        import ctypes
        gpu.start(0)
        for number in range(40):
            if number == 20:
                ctypes.CDLL(None).skewed_clock_step_wall(ctypes.c_int64({step_s} * 10**9))
            MPI.Pcontrol(1)
            gpu.launch('k', 20 * MS)
            gpu.synchronize()
            MPI.Pcontrol(2)
    """
    profile_on_double(1, source, env={"LD_PRELOAD": built("tests/libskewed_clock.so")})
    trace = Trace()
    before, after = (trace.rows("mpi", function="MPI_Pcontrol", tag=level) for level in (1, 2))
    for first, kernel, last in zip(before, trace.rows("kernels"), after, strict=True):
        assert first.start < kernel.start < kernel.end < last.start
        assert kernel.duration == pytest.approx(20e6, rel=1e-3)


def test_an_interrupted_reading_of_the_wall_clock_moves_no_gpu_work():
    source = """
        import ctypes
        ctypes.CDLL(None).skewed_clock_interrupt_wall(7)
        gpu.start(0)
        for _ in range(50):
            gpu.launch('k', 4 * MS)
        gpu.synchronize()
    """
    profile_on_double(1, source, env={"LD_PRELOAD": built("tests/libskewed_clock.so")})
    kernels = Trace().rows("kernels")
    assert len(kernels) == 50
    assert min(later.start - earlier.end for earlier, later in pairwise(kernels)) > 0
