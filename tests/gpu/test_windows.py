"""Windows and live control on a real GPU."""

import time
from pathlib import Path

import numpy as np
import pytest

from harness import ctl, our_lines, profile, program, rankscope, running
from reading import Trace

PINNED = ["mpirun", "-n", 4, "--bind-to", "core"]


@pytest.mark.parametrize("trigger", ["nvtx:chosen", "cuda", "mpi"])
def test_a_window_holds_exactly_the_kernels_that_were_launched_in_it(trigger):
    how = trigger.split(":")[0]
    result = profile(2, program("cuda_kernel_metrics"), "phases", how, flags=["--trigger", trigger])
    trace = Trace()
    assert (our_lines(result), trace.rows("gaps")) == ([], [])
    assert trace.launches(1) == {"inside": 50, "spin": 50}
    calls = {each.correlation for each in trace.rows("cuda_calls", 1)}
    assert {each.correlation for each in trace.rows("kernels", 1)} <= calls
    assert len(trace.rows("cuda_calls", 1, function="cuEventRecord")) == 50


@pytest.mark.parametrize("mode", ["--pc-sampling", "--sample-metrics", "--metrics basic"])
def test_windows_follow_each_other_closely_beside_an_instrument(mode):
    flags = ["--trigger", "nvtx:chosen", *mode.split()]
    lines = our_lines(profile(1, program("cuda_kernel_metrics"), "phases", "nvtx", flags=flags))
    assert [line for line in lines if "inside CUDA graphs" not in line] == []
    assert Trace().launches() == {"inside": 50, "spin": 50}


def test_a_job_whose_window_never_opens_says_nothing():
    assert (
        our_lines(
            profile(1, program("cuda_kernel_metrics"), "kernels", 2, flags=["--trigger", "ctl"])
        )
        == []
    )
    assert Trace().launches() == {}


def test_no_warm_up_kernel_appears_after_skipped_launches():
    """One launch is captured, and each round has two kernels and two graphs."""
    profile(
        1, program("cuda_kernel_metrics"), "phases", "nvtx", flags=["--skip-launches", 1 + 4 * 30]
    )
    trace = Trace()
    assert [each.grid_x for each in trace.rows("kernels", name="outside")] == list(range(31, 51))
    assert trace.rows("gaps") == []


def assert_only_nameless_samples(job):
    """A rank that has been sampled goes on sending samples to whichever is next on its GPU."""
    assert all("named no kernel" in line for line in job.errors.splitlines())


def sample_once(seconds):
    assert ctl("sample")["ranks"][0]["sampling"]
    time.sleep(seconds)
    assert not ctl("stop")["ranks"][0]["sampling"]


@pytest.mark.parametrize("flags", ["", "--trigger ctl --pc-sampling"])
def test_a_kernel_that_was_loaded_long_ago_is_sampled_on_demand(flags):
    with running(1, program("cuda_kernel_metrics"), "launchers", flags=flags.split()) as job:
        sample_once(0.4)
    rows = Trace().rows("pc_samples")
    assert "rankscope:" not in job.errors and {each.name for each in rows} == {"spin"}
    assert any(each.file.endswith("cuda_kernel_metrics.cu") for each in rows)


def test_a_first_sample_leaves_a_capture_on_another_thread_unharmed():
    with running(1, program("cuda_stress"), "capturing"):
        assert not ctl("sample", status=None)["ranks"][0]["sampling"]
        Path("ordered").touch()
        assert any(ctl("status")["ranks"][0]["sampling"] for _ in range(100))
        time.sleep(0.4)
    assert Trace().rows("pc_samples", name="spin")


@pytest.mark.parametrize("attempt", range(3))
def test_threads_that_were_launching_at_a_stop_are_recorded_and_sampled_again(attempt):
    """Switching CUPTI's calls off hides a thread's launches in about one rank of ten."""
    with running(4, program("cuda_kernel_metrics"), "launchers", launcher=PINNED) as job:
        ctl("stop")
        for rank in 0, 0, 1, 2, 3:
            assert ctl("sample", "--ranks", rank)["ranks"][0]["sampling"]
            ctl("stop")
        ctl("start")
        time.sleep(0.3)
        ctl("stop")
    trace = Trace()
    assert_only_nameless_samples(job)
    assert "rank 0" not in job.errors
    for rank in range(4):
        last = [each for each in trace.rows("windows", rank) if each.duration][-1]
        calls = trace.rows("cuda_calls", rank)
        inside = [each for each in calls if last.start < each.start and each.end < last.end]
        launches = [each for each in inside if "Launch" in each.function]
        kernels = {each.correlation for each in trace.rows("kernels", rank)}
        called = {each.correlation for each in calls}
        print(f"{len(kernels - called)} of {len(kernels)} kernels have no call")
        assert len({each.thread for each in launches}) == 4
        assert len(kernels - called) < len(kernels) / 20
        assert {each.correlation for each in launches} - kernels == set()


@pytest.mark.parametrize("work", ["launchers", "mixed"])
def test_a_snapshot_and_a_detach_leave_preempted_launches_unharmed(work):
    with running(4, program("cuda_kernel_metrics"), work, launcher=PINNED) as job:
        rankscope("ctl", "job.h5", "snapshot", "so far.h5")
        assert len(ctl("detach")["ranks"]) == 4
        time.sleep(0.5)
    assert "rankscope:" not in job.errors
    assert 0 < Trace("so far.h5").launches()["spin"] <= Trace().launches()["spin"]


def test_a_kernel_that_ran_between_windows_is_sampled():
    with running(1, program("cuda_kernel_metrics"), "launchers", flags=["--trigger", "ctl"]) as job:
        for order in "start", "stop":
            ctl(order)
            time.sleep(0.1)
        sample_once(0.1)
    assert "rankscope:" not in job.errors and Trace().rows("pc_samples", name="spin")


def assert_work_of_all_calls(trace, rank):
    """Leaves out the calls that an edge cuts, and kernel launches, which may be captured."""

    def column(table, name):
        first, end = trace.tables[table]["offsets"][rank : rank + 2]
        return trace.tables[table][name][first:end]

    starts = column("cuda_calls", "start")
    window = np.searchsorted(column("windows", "start"), starts) - 1
    closed = (column("windows", "start") + column("windows", "duration"))[window]
    is_inside = (window >= 0) & (starts + column("cuda_calls", "duration") < closed)
    tables = {
        "cudaGraphLaunch": "kernels",
        "cudaMemsetAsync": "memsets",
        "cudaMemcpyAsync": "copies",
    }
    for function, table in tables.items():
        is_it = is_inside & (column("cuda_calls", "function") == function)
        called = column("cuda_calls", "correlation")[is_it]
        assert len(called) > 100, function
        assert np.setdiff1d(called, column(table, "correlation")).size == 0, function


def test_hundreds_of_pauses_under_threads_that_copy_fill_and_capture_lose_nothing():
    """A bare client that switches beside such threads crashes about once in sixty times."""
    flags = ["--every", "20ms", "--duration", "4ms"]
    with running(2, program("cuda_kernel_metrics"), "mixed", flags=flags) as job:
        time.sleep(8)
    trace = Trace()
    assert "rankscope:" not in job.errors and trace.rows("gaps") == []
    assert len(trace.rows("windows", 1)) > 200
    for rank in range(2):
        assert_work_of_all_calls(trace, rank)


@pytest.mark.parametrize("mode", ["--pc-sampling", "--sample-metrics"])
def test_a_sampler_starts_again_after_each_pause(mode):
    flags = ["--every", "0.8s", "--duration", "0.4s", mode]
    with running(1, program("cuda_kernel_metrics"), "launchers", flags=flags) as job:
        time.sleep(2.5)
    trace = Trace()
    last = [each for each in trace.rows("windows") if each.duration > 0.3e9][-1]
    table = "pc_samples" if mode == "--pc-sampling" else "pm_samples"
    assert "rankscope:" not in job.errors
    assert any(last.start < each.start < last.end for each in trace.rows(table))


def test_kernels_that_are_still_queued_at_a_pause_are_recorded():
    """The queue holds half a second's work."""
    flags = ["--every", "100ms", "--duration", "20ms"]
    Path("bursts").write_text("100000 0 0\n3000 1000000 0\n")
    with open("bursts") as bursts:
        profile(1, program("cuda_kernel_metrics"), "cost", flags=flags, stdin=bursts)
    trace = Trace()
    kernels = trace.rows("kernels")
    launches = {each.correlation for each in trace.rows("cuda_calls") if "Launch" in each.function}
    assert len([each for each in kernels if each.grid_x == 128]) > 200
    assert {each.correlation for each in kernels} == launches and trace.rows("gaps") == []


def test_a_kernel_that_runs_only_in_graphs_is_sampled_from_the_start():
    profile(1, program("cuda_kernel_metrics"), "phases", "nvtx", flags=["--pc-sampling"])
    assert Trace().rows("pc_samples", name="spin")


def test_sampling_never_makes_a_kernel_wait_in_vain_for_the_next_launch():
    with running(1, program("cuda_kernel_metrics"), "pairs") as job:
        sample_once(0.3)
    assert job.errors == "given up: 0\n" and Trace().rows("pc_samples", name="await")


def test_500_rounds_of_tracing_and_100_of_sampling_while_four_threads_launch_on_two_ranks():
    with running(2, program("cuda_kernel_metrics"), "launchers", flags=["--trigger", "ctl"]) as job:
        for pair in range(50):
            for rank in range(2):
                assert ctl("sample", "--ranks", rank)["ranks"][0]["sampling"], pair
                assert [each["sampling"] for each in ctl("stop")["ranks"]] == [False, False], pair
            for _ in range(10):
                assert [each["recording"] for each in ctl("start")["ranks"]] == [True, True]
                assert [each["recording"] for each in ctl("stop")["ranks"]] == [False, False]
    trace = Trace()
    assert [len(trace.rows("windows", rank)) for rank in range(2)] == [551, 551]
    periods = {(each.rank, each.start) for each in trace.rows("pc_samples", name="spin")}
    assert len(periods) >= 90
    assert_only_nameless_samples(job)
