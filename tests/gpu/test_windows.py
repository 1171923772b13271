"""Windows and live control on a real GPU."""

import time

import pytest

from harness import ctl, our_lines, profile, program, rankscope, running
from reading import Trace

PINNED = ["mpirun", "-n", 4, "--bind-to", "core"]


@pytest.mark.parametrize("trigger", ["nvtx:chosen", "cuda", "mpi"])
def test_a_window_holds_exactly_the_kernels_that_were_launched_in_it(trigger):
    how = trigger.split(":")[0]
    result = profile(2, program("cuda_insides"), "phases", how, flags=["--trigger", trigger])
    trace = Trace()
    assert (our_lines(result), trace.rows("gaps")) == ([], [])
    assert trace.launches(1) == {"inside": 50, "spin": 50}
    calls = {each.correlation for each in trace.rows("cuda_calls", 1)}
    assert {each.correlation for each in trace.rows("kernels", 1)} <= calls
    assert len(trace.rows("cuda_calls", 1, function="cuEventRecord")) == 50


@pytest.mark.parametrize("mode", ["--pc-sampling", "--sample-metrics", "--metrics basic"])
def test_windows_follow_each_other_closely_beside_an_instrument(mode):
    flags = ["--trigger", "nvtx:chosen", *mode.split()]
    lines = our_lines(profile(1, program("cuda_insides"), "phases", "nvtx", flags=flags))
    assert [line for line in lines if "inside CUDA graphs" not in line] == []
    assert Trace().launches() == {"inside": 50, "spin": 50}


def test_a_job_whose_window_never_opens_says_nothing():
    assert (
        our_lines(profile(1, program("cuda_insides"), "kernels", 2, flags=["--trigger", "ctl"]))
        == []
    )
    assert Trace().launches() == {}


def test_no_warm_up_kernel_appears_after_skipped_launches():
    """One launch is captured, and each round has two kernels and two graphs."""
    profile(1, program("cuda_insides"), "phases", "nvtx", flags=["--skip-launches", 1 + 4 * 30])
    trace = Trace()
    assert [each.grid_x for each in trace.rows("kernels", name="outside")] == list(range(31, 51))
    assert trace.rows("gaps") == []


def assert_only_nameless_samples(job):
    """Short samples on a shared GPU may mostly have no kernel."""
    assert all("named no kernel" in line for line in job.errors.splitlines())


def sample_once(seconds):
    assert ctl("sample")["ranks"][0]["sampling"]
    time.sleep(seconds)
    assert not ctl("stop")["ranks"][0]["sampling"]


@pytest.mark.parametrize("flags", ["", "--trigger ctl --pc-sampling"])
def test_a_kernel_that_was_loaded_long_ago_is_sampled_on_demand(flags):
    with running(1, program("cuda_insides"), "launchers", flags=flags.split()) as job:
        sample_once(0.4)
    rows = Trace().rows("pc_samples")
    assert "rankscope:" not in job.errors and {each.name for each in rows} == {"spin"}
    assert any(each.file.endswith("cuda_insides.cu") for each in rows)


@pytest.mark.parametrize("attempt", range(3))
def test_threads_that_were_launching_at_a_stop_are_recorded_and_sampled_again(attempt):
    """Switching CUPTI's calls off hides a thread's launches in about one rank of ten."""
    with running(4, program("cuda_insides"), "launchers", launcher=PINNED) as job:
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


def test_a_snapshot_and_a_detach_leave_preempted_launches_unharmed():
    with running(4, program("cuda_insides"), "launchers", launcher=PINNED) as job:
        rankscope("ctl", "job.h5", "snapshot", "so far.h5")
        assert len(ctl("detach")["ranks"]) == 4
        time.sleep(0.5)
    assert "rankscope:" not in job.errors
    assert 0 < Trace("so far.h5").launches()["spin"] <= Trace().launches()["spin"]


def test_a_kernel_that_ran_between_windows_is_sampled():
    with running(1, program("cuda_insides"), "launchers", flags=["--trigger", "ctl"]) as job:
        for order in "start", "stop":
            ctl(order)
            time.sleep(0.1)
        sample_once(0.1)
    assert "rankscope:" not in job.errors and Trace().rows("pc_samples", name="spin")


def test_sampling_never_makes_a_kernel_wait_in_vain_for_the_next_launch():
    with running(1, program("cuda_insides"), "pairs") as job:
        sample_once(0.3)
    assert job.errors == "given up: 0\n" and Trace().rows("pc_samples", name="await")


def test_500_rounds_of_tracing_and_100_of_sampling_while_four_threads_launch_on_two_ranks():
    with running(2, program("cuda_insides"), "launchers", flags=["--trigger", "ctl"]) as job:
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
