"""Findings name the function, the range or the core, and hangs their stacks."""

import os

import pytest

from harness import (
    CORES,
    RANKSCOPE,
    TIMING,
    ctl,
    double,
    mpirun,
    needs_namespaces,
    profile,
    profile_and_kill,
    profile_on_double,
    program,
    python,
    rankscope,
    recovered,
    report,
    report_text,
    run,
)
from reading import Trace

MS = 10**6


def first_finding():
    findings = report()["findings"]
    assert findings, TIMING
    return findings[0]


@pytest.mark.quiet
@pytest.mark.parametrize(
    ("fault", "function", "cause"),
    [
        ("computing", "chemistry::Rates::computing", "host_work"),
        ("sleeping", "sleeping", "host_work"),
        ("inlined", "inlined", "host_work"),
        ("large_frame", "large_frame", "host_work"),
        ("writing", "write_for", "io"),
    ],
)
def test_the_function_with_the_excess_is_named_and_not_the_one_with_most_time(
    fault, function, cause
):
    profile(2, program("slow_code"), fault)
    finding = first_finding()
    named = finding["functions"][0]
    assert (finding["cause"], named["rank"], named["function"]) == (cause, 1, function), TIMING
    assert named["file"].endswith("slow_code.cc")
    assert named["excess_ns"] == pytest.approx(30 * 20 * MS, 0.4), TIMING


@pytest.mark.quiet
def test_a_procedure_of_a_fortran_module():
    profile(2, program("slow_module"))
    assert first_finding()["functions"][0]["function"] == "radiation::absorb", TIMING


@pytest.mark.quiet
def test_a_callback_is_named_under_the_library_that_calls_it_however_many_processes_analyse():
    source = """
        import heapq
        def tokenize_slowly(item):
            time.sleep(0.01 * (rank == 1))
            return item
        for _ in range(30):
            time.sleep(0.02)
            heapq.nsmallest(2, iter([3, 2, 1]), key=tokenize_slowly)
            world.Barrier()
    """
    profile(2, *python(source))
    named = first_finding()["functions"][0]
    assert (named["function"], named["line"], named["under"]) == (
        "tokenize_slowly",
        8,
        "nsmallest",
    ), TIMING
    assert "more in each step in tokenize_slowly (<string>:8), under nsmallest." in report_text()
    assert (
        run("mpirun", "-n", 2, RANKSCOPE, "report", "job.h5").stdout
        == rankscope("report", "job.h5").stdout
    )


@pytest.mark.quiet
def test_a_short_loop_after_deep_stacks_like_those_of_imports_is_named():
    source = """
        def descend(depth):
            return list(map(descend, [depth - 1])) if depth else time.sleep(1.2)
        def load_slowly():
            time.sleep(0.03 * rank)
        descend(150)
        for _ in range(40):
            load_slowly()
            world.Barrier()
    """
    profile(2, *python(source))
    assert [each["function"] for each in first_finding()["functions"]] == ["load_slowly"], TIMING


@pytest.mark.quiet
def test_the_garbage_collector_is_a_cause_wherever_it_strikes():
    source = """
        import gc
        gc.freeze()
        kept = [[each] for each in range(500_000 * rank)]
        world.Barrier()
        for _ in range(30):
            time.sleep(0.01)
            gc.collect()
            world.Barrier()
        MPI.Finalize()
    """
    profile(2, *python(source))
    finding = first_finding()
    assert (finding["cause"], finding["ranks"]) == ("gc", [1]), TIMING


RANGES = """
    import contextlib, fake_gpu
    @contextlib.contextmanager
    def region(name):
        fake_gpu._driver.double_nccl_range(name.encode(), 0, None, 0)
        yield
        fake_gpu._driver.double_nccl_range_end()
"""


@pytest.mark.quiet
def test_ranges_name_host_work_without_a_gpu_and_can_be_chosen():
    source = """
    for step in range(30):
        with region(f"step {step}"):
            for name, seconds in ("advection", 0.015), ("chemistry", 0.005 + 0.015 * rank):
                with region(name):
                    time.sleep(seconds)
            world.Barrier()
    """
    profile(2, *python(RANGES + source), flags=["--no-gpu", "--no-stacks"], env=double())
    assert first_finding()["range"] == "chemistry", TIMING
    regions = {each["name"]: each for each in report()["regions"]}
    assert [regions[name]["visits"] for name in ("step", "advection", "chemistry")] == [30] * 3
    assert regions["chemistry"]["max_ns"] == pytest.approx(30 * 20 * MS, 0.1), TIMING
    assert [each["ranks"] for each in report("job.h5", "--nvtx", "chemistry")["findings"]] == [
        [1]
    ], TIMING
    assert report("job.h5", "--nvtx", "advection")["findings"] == [], TIMING


@pytest.mark.quiet
def test_a_kernel_is_named_by_the_range_that_launches_it():
    source = """
    gpu.start(rank)
    for step in range(20):
        with region("attention"):
            gpu.launch("gemm", (5 + 15 * rank) * MS, 100 + 300 * rank)
        with region("loss"):
            gpu.launch("softmax", 5 * MS)
        gpu.synchronize()
        world.Barrier()
    """
    profile_on_double(2, RANGES + source)
    assert (first_finding()["name"], first_finding()["range"]) == ("gemm", "attention"), TIMING


SPINNING = """
    import threading, zlib
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[{core}]])
    is_over = threading.Event()
    def spin():
        while not is_over.is_set():
            zlib.crc32(bytes(1 << 22))
    threads = [threading.Thread(target=spin) for _ in range({threads})]
    [thread.start() for thread in threads]
    for _ in range(100):
        zlib.crc32(bytes(1 << 22))
        world.Barrier()
    is_over.set()
    [thread.join() for thread in threads]
"""


@pytest.mark.quiet
@pytest.mark.skipif(CORES < 2, reason="it takes two cores")
@pytest.mark.parametrize(
    ("core", "threads", "shared"), [("0", 0, "binding"), ("rank", 2, "threads"), ("rank", 0, None)]
)
def test_ranks_or_threads_that_share_a_core_are_a_fact(core, threads, shared):
    command = [
        RANKSCOPE,
        "run",
        "-o",
        "job.h5",
        *python(SPINNING.format(core=core, threads=threads)),
    ]
    run("mpirun", "-n", 2, "--bind-to", "none", *command, env={"OMPI_MCA_mpi_yield_when_idle": 0})
    result = report()
    assert [each["cores"]["shared"] for each in result["ranks"]] == [shared] * 2, TIMING
    found = [each["ranks"] for each in result["findings"] if each["cause"] == "shared_core"]
    assert found == ([[0, 1]] if shared else []), TIMING


@pytest.mark.skipif(CORES < 2, reason="it takes two cores")
def test_writing_the_spool_does_not_pass_for_a_busy_thread_of_the_program():
    job = [RANKSCOPE, "run", "--no-stacks", "-o", "job.h5", program("ring"), 0.3, 0]
    run("mpirun", "-n", 1, "--bind-to", "core", *job)
    rows = Trace().rows("cpu_use", 0)
    others_ns = sum(row.process - row.running for row in rows)
    assert abs(others_ns) < 0.08 * sum(row.running for row in rows)
    assert report()["ranks"][0]["cores"]["shared"] is None


@pytest.mark.skipif(CORES < 2, reason="it takes two cores")
def test_a_rank_that_is_bound_far_from_its_gpu_is_a_fact():
    needs_namespaces()
    cores = sorted(os.sched_getaffinity(0))
    bus = "/sys/bus/pci/devices"
    plant = f"""
        mount -t tmpfs none {bus}
        for gpu in 0 1; do
            mkdir {bus}/0000:0$gpu:00.0
            echo {cores[0]} >{bus}/0000:0$gpu:00.0/local_cpulist
        done
        exec "$@"
    """
    source = f"""
        os.sched_setaffinity(0, [{cores}[rank]])
        gpu.start(rank)
        gpu.launch("gemm", MS)
        gpu.synchronize()
        time.sleep(0.3)
    """
    job = [RANKSCOPE, "run", "-o", "job.h5", *python(source, gpu=True)]
    mpirun(2, "unshare", "--mount", "sh", "-ec", plant, "-", *job, env=double())
    assert [each["cores"]["far_from_gpu"] for each in report()["ranks"]] == [False, True]
    assert f"Rank 1 is bound to core {cores[1]}, far from its GPU" in report_text()


@pytest.mark.parametrize("flags", [[], ["--delay", "1h"]], ids=["recording", "outside a window"])
def test_a_hang_and_status_give_the_stacks_with_the_odd_one_first(flags):
    source = """
        def read_forever():
            os.read(os.pipe()[0], 1)
        world.Barrier()
        print(flush=True)
        if rank == 2:
            read_forever()
        world.Barrier()
    """
    seen = []
    profile_and_kill(
        4, *python(source), after_s=2, flags=flags, meanwhile=lambda: seen.append(ctl("status"))
    )
    for stacks in seen[0]["stacks"], report(recovered())["ending"]["stacks"]:
        assert [each["ranks"] for each in stacks] == [[2], [0, 1, 3]]
        assert stacks[0]["stack"].endswith(
            "read < read_forever (<string>:7) < <module> (<string>:11)"
        )
        assert stacks[1]["stack"].endswith("<module> (<string>:12)")
    assert "Stack of rank 2: " in report_text()
