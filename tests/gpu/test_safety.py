"""What must not harm a job on a real GPU, and what must survive its death."""

import re

import h5py
import pytest

from harness import (
    built,
    files_here,
    mpirun,
    needs_modules,
    our_lines,
    profile,
    profile_and_kill,
    program,
    rankscope,
    recovered,
    report,
    report_text,
    script,
)
from reading import GAP_GPU, Trace


@pytest.fixture
def stress():
    return program("cuda_stress")


def rows_and_drops():
    with h5py.File("job.h5") as file:
        tables = "kernels", "copies", "cuda_calls"
        return [len(file[table]["start"]) for table in tables], file["processes/dropped"][0]


@pytest.mark.parametrize("allocation", [10, 20])
def test_a_failure_in_a_buffer_callback_while_four_threads_launch(stress, allocation):
    variables = {"LD_PRELOAD": built("tests/libfailing_allocation.so")}
    variables |= {"FAIL_BUFFERS": 1, "FAIL_ALLOCATION": allocation}
    result = profile(1, stress, "threads", 100_000, env=variables)
    assert result.stdout == "counted 400000\n"
    (line,) = our_lines(result)
    assert "GPU work is not recorded from here on: out of memory" in line
    trace = Trace()
    assert len(trace.rows("gaps", kind=GAP_GPU)) == 1
    assert 0 < trace.launches()["count"] < 400_000
    assert trace.calls()["MPI_Barrier"] == 1


def test_flushing_without_pause_crashes_no_launching_thread(stress):
    assert profile(1, stress, "flushed", 200_000).stdout == "counted 800000\n"
    (kernels, *_), dropped = rows_and_drops()
    assert (kernels, dropped) == (800_000, 0)


def test_exit_with_a_kernel_in_flight(stress):
    assert our_lines(rankscope("run", "-o", "job.h5", stress, "in-flight", 3)) == []
    trace = Trace()
    print(trace.launches(), trace.rows("gaps"))
    assert trace.launches()["count"] == 3
    assert trace.launches()["spin"] + trace.rows("processes")[0].invalid == 1


def test_recording_goes_on_after_a_device_reset(stress):
    assert profile(2, stress, "reset").stdout == 2 * "counted 4\n"
    trace = Trace()
    assert (trace.launches(0), trace.rows("gaps")) == ({"count": 7}, [])


def test_children_by_fork_and_by_system_appear_under_their_rank(stress):
    assert our_lines(profile(2, stress, "children")) == []
    assert files_here() == ["job.h5"]
    trace = Trace()
    assert [process.parent for process in trace.rows("processes")] == [-1, -1, 0, 0, 1, 1]
    assert [trace.launches(row)["count"] for row in range(6)] == [1, 1, 7, 5, 7, 5]


def test_work_after_mpi_finalize_gets_a_file_of_its_own(stress):
    (line,) = our_lines(profile(1, stress, "late", 6))
    assert line.endswith("job.late.h5")
    assert (Trace().launches(), Trace("job.late.h5").launches()) == ({}, {"count": 6})


@pytest.mark.parametrize("kernel_ms", [1, 50])
def test_a_gpu_that_is_never_idle_loses_at_most_two_seconds_to_a_kill(stress, kernel_ms):
    killed_ns = profile_and_kill(1, stress, "busy", kernel_ms, after_s=5)
    trace = Trace(recovered())
    last_ns = trace.attributes["start_unix_ns"] + max(row.end for row in trace.rows("kernels"))
    print(f"the last {(killed_ns - last_ns) / 1e9:.2f} s are missing")
    assert killed_ns - last_ns < 2e9


@pytest.mark.parametrize(
    ("rank", "doing"), [(1, "Its GPU was still running"), (-1, "Its last kernel, count, ended")]
)
def test_a_hang_in_a_kernel_is_told_from_one_on_the_host(stress, rank, doing):
    profile_and_kill(2, stress, "hang", rank, after_s=2.5)
    ending = report(recovered())["ending"]
    print(report_text()[:900])
    assert ending["never_arrived"] == [1]
    assert doing in ending["ranks"][1]["doing"]


def test_torch_profiler_keeps_working_and_the_file_says_what_it_cost():
    needs_modules("torch", "mpi4py")
    result = profile(1, *script("torch_profiler.py"), timeout=300)
    (line,) = our_lines(result)
    assert "the program uses CUPTI itself" in line
    trace = Trace()
    first, second, _ = trace.rows("mpi", function="MPI_Barrier")
    (gap,) = trace.rows("gaps")
    assert first.end < gap.start < second.start
    products = sum(count for name, count in trace.launches().items() if "gemm" in name.lower())
    assert int(result.stdout) == 2 * products >= 20

    alone = profile(1, *script("torch_profiler.py"), flags=["--no-gpu"], timeout=300)
    assert (alone.stdout, our_lines(alone)) == (result.stdout, [])
    assert Trace().rows("gaps") == []


def test_with_a_starved_buffer_kept_and_dropped_add_up(stress):
    profile(1, stress, "threads", 100_000)
    whole, none = rows_and_drops()
    assert (whole[0], none) == (400_000, 0)
    result = profile(1, stress, "threads", 100_000, flags=["--buffer", "256KiB"])
    assert result.stdout == "counted 400000\n"
    kept, dropped = rows_and_drops()
    print(whole, kept, dropped)
    assert dropped > 0
    assert sum(kept) + dropped == sum(whole)


def test_thirty_million_launches_with_flat_memory_and_none_dropped(stress):
    def resident_mib(result):
        return [int(kib) // 1024 for kib in re.findall(r"resident (\d+)", result.stdout)]

    plain = resident_mib(mpirun(1, stress, "many", 300_000))[-1]
    result = profile(1, stress, "many", 30_000_000, timeout=300)
    assert "counted 30000000" in result.stdout
    (kernels, *_), dropped = rows_and_drops()
    resident = resident_mib(result)
    print("resident MiB by tenth:", resident, "unprofiled:", plain)
    assert (kernels, dropped) == (30_000_000, 0)
    assert max(resident) - resident[0] <= 20  # the pool may still grow to its limit
