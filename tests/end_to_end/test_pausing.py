"""What CUPTI traces between windows and after a detach, and that no switch meets a launch."""

import time
from collections import Counter
from pathlib import Path

import pytest

from harness import ctl, double, our_lines, profile_on_double, program, python, report, running
from reading import Trace

STRICT = {"DOUBLE_STRICT": 1}


def test_copies_are_not_traced_between_windows_that_lie_apart():
    source = """
        gpu.start(0); gpu.launch("before", 1000)
        assert gpu.traced() == set()
        for window in range(1, 6):
            MPI.Pcontrol(1); gpu.copy(window, 1000); gpu.launch("inside", 1000); MPI.Pcontrol(0)
            time.sleep(0.02); gpu.copy(99, 1000)
            assert gpu.traced() == {"kernels"}
        gpu.synchronize()
    """
    profile_on_double(1, source, flags=["--trigger", "mpi"], env=STRICT)
    trace = Trace()
    assert [each.bytes for each in trace.rows("copies")] == [1, 2, 3, 4, 5]
    assert (trace.launches(), trace.rows("gaps")) == ({"inside": 5}, [])


@pytest.mark.parametrize(
    ("flags", "cupti", "at_last"),
    [([], 130001, set()), (["--pc-sampling"], 130001, {"kernels"}), ([], 130000, {"kernels"})],
)
def test_timed_windows_pause_kernels_once_many_have_run_fast(flags, cupti, at_last):
    source = f"""
        def traced_after(launches):
            MPI.Pcontrol(0)
            for _ in range(launches):
                gpu.launch("outside", 0)
            gpu.synchronize(); time.sleep(0.4); gpu.launch("outside", 0)
            return gpu.traced()
        gpu.start(0)
        assert traced_after(19_000) == {{"kernels"}}
        assert traced_after(20_000) == {at_last}
        MPI.Pcontrol(1); gpu.launch("inside", 1000); gpu.synchronize()
    """
    variables = STRICT | {"DOUBLE_VERSION": cupti}
    profile_on_double(1, source, flags=["--duration", "1h", *flags], env=variables)
    assert Trace().launches() == {"inside": 1}


def test_a_pause_that_cupti_refuses_changes_no_row():
    source = """
        gpu.start(0)
        for window in 1, 2:
            MPI.Pcontrol(1); gpu.copy(window, 1000); MPI.Pcontrol(0)
            time.sleep(0.02); gpu.copy(99, 1000)
        gpu.synchronize()
    """
    variables = {"DOUBLE_FAIL": "cuptiActivityDisable"}
    profile_on_double(1, source, flags=["--trigger", "mpi"], env=variables)
    assert Path("failed").readlink().name == "cuptiActivityDisable"
    assert [each.bytes for each in Trace().rows("copies")] == [1, 2]


@pytest.mark.sanitized
@pytest.mark.threaded
def test_no_launch_in_a_window_is_lost_while_threads_pause_and_resume():
    flags = ["--every", "40ms", "--duration", "15ms"]
    with running(1, program("launchers"), flags=flags, env=double() | STRICT) as job:
        time.sleep(1.5)
    trace = Trace()
    work = {each.correlation for table in ("kernels", "copies") for each in trace.rows(table)}
    calls = [each for each in trace.rows("cuda_calls") if "Synchronize" not in each.function]
    windows = [each for each in trace.rows("windows") if each.duration]
    inside = [
        call for call in calls if any(w.start < call.start and call.end < w.end for w in windows)
    ]
    assert len(windows) > 10 and len(Counter(each.function for each in inside)) == 2
    assert {each.correlation for each in inside} - work == set()
    assert "rankscope:" not in job.errors and trace.rows("gaps") == []


def test_a_window_that_a_blocking_copy_keeps_untraced_says_so_and_holds_launches_back_once():
    source = """
        import threading
        gpu.start(0)
        copier = threading.Thread(target=gpu.copy_until, args=[b"launched"])
        copier.start(); time.sleep(0.1)
        MPI.Pcontrol(1)
        for _ in range(1000):
            gpu.launch("awaited", 1000)
        open("launched", "w").close(); copier.join()
        gpu.launch("later", 1000); gpu.synchronize()
        MPI.Pcontrol(0); time.sleep(0.02); gpu.launch("outside", 1000)
        assert gpu.traced() == {"kernels", "copies"}
    """
    result = profile_on_double(1, source, flags=["--trigger", "mpi"], env=STRICT, timeout=30)
    trace = Trace()
    assert (our_lines(result), trace.launches()) == ([], {"later": 1})
    assert sum(each.dropped for each in trace.rows("gaps")) == 1000
    assert any("stays inside a copy" in each for each in report()["warnings"])


@pytest.mark.parametrize(("copy_ms", "at_last"), [(100, set()), (4000, {"kernels", "copies"})])
def test_a_detach_switches_tracing_off_unless_a_copy_stays_under_way(copy_ms, at_last):
    source = f"""
        gpu.start(0); print(flush=True)
        while not os.path.exists("end"):
            gpu.copy(8, {copy_ms} * MS, blocks=True)
        assert gpu.traced() == {at_last}
    """
    with running(1, *python(source, gpu=True), env=double() | STRICT):
        ctl("detach")


def test_a_long_wait_to_resume_loses_nothing_and_is_not_repeated():
    source = """
        import threading
        gpu.start(0); MPI.Pcontrol(1); gpu.launch("k", 1000); MPI.Pcontrol(0)
        time.sleep(0.02); gpu.launch("outside", 1000)
        copier = threading.Thread(target=gpu.copy, args=[1, 300 * MS, True])
        copier.start(); time.sleep(0.1)
        assert gpu.traced() == {"kernels"}
        MPI.Pcontrol(1); gpu.copy(2, 1000); MPI.Pcontrol(0)
        copier.join(); time.sleep(0.02); gpu.launch("outside", 1000); gpu.synchronize()
        assert gpu.traced() == {"kernels", "copies"}
    """
    profile_on_double(1, source, flags=["--trigger", "mpi"], env=STRICT)
    assert [each.bytes for each in Trace().rows("copies")] == [2]


def test_an_exit_switches_nothing_under_a_thread_that_copies():
    source = """
        import threading
        gpu.start(0); gpu.launch("k", 1000); gpu.synchronize()
        threading.Thread(target=gpu.copy_until, args=[b"never"], daemon=True).start()
        time.sleep(0.05)
    """
    assert our_lines(profile_on_double(1, source, env=STRICT)) == []
    assert Trace().launches() == {"k": 1}
