"""What CUPTI and NVTX record of a program that uses each kind of GPU work."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest

from harness import (
    INJECTION,
    files_here,
    needs_modules,
    our_lines,
    profile,
    program,
    rankscope,
    report,
    run,
    script,
)
from reading import DEVICE_BUFFER, Trace

GRAPH_LAUNCHES = 5


def assert_features(trace, rank):
    assert trace.launches(rank) == {"on_stream": 2, "on_thread": 4, "in_graph": 2 * GRAPH_LAUNCHES}
    first, second = trace.rows("kernels", rank, name="on_stream")
    assert first.stream != second.stream
    for kernel in first, second:
        assert (kernel.grid_x, kernel.grid_y, kernel.grid_z) == (2, 3, 4)
        assert (kernel.block_x, kernel.block_y, kernel.block_z) == (32, 2, 1)
        assert (kernel.shared_memory, kernel.graph) == (1024, 0)

    calls = {call.correlation: call for call in trace.rows("cuda_calls", rank)}
    nodes = trace.rows("kernels", rank, name="in_graph")
    assert {calls[node.correlation].function for node in nodes} == {"cudaGraphLaunch"}
    assert len({node.correlation for node in nodes}) == GRAPH_LAUNCHES
    assert len({node.graph_node for node in nodes}) == 2
    threads = {calls[k.correlation].thread for k in trace.rows("kernels", rank, name="on_thread")}
    assert len(threads) == 4

    copies = trace.rows("copies", rank)
    assert [(copy.kind, copy.bytes, copy.pageable) for copy in copies] == [
        ("host to device", 4000, 1),
        ("device to device", 2000, 0),
        ("device to host", 1000, 0),
    ]
    (fill,) = trace.rows("memsets", rank)
    assert fill.bytes == 8000
    assert all(calls[work.correlation].start <= work.start for work in [fill, *copies])
    kinds = {wait.kind for wait in trace.rows("synchronizations", rank)}
    assert kinds == {"context", "stream", "event", "stream on event", "event record"}
    assert {"cudaMalloc", "cudaHostAlloc"} < {call.function for call in calls.values()}

    (graphs,) = trace.rows("nvtx", rank, name="graphs")
    assert graphs.thread == calls[first.correlation].thread == trace.rows("processes")[rank].pid
    assert all(graphs.start < node.start and node.end < graphs.end for node in nodes)
    assert trace.rows("gaps", rank) == []
    assert trace.assert_kernels_lie_between_launch_and_synchronise() > 0


@pytest.mark.parametrize("order", ["cuda-first", "mpi-first"])
def test_every_kind_of_work_is_recorded_whichever_starts_first(order):
    assert our_lines(profile(2, program("cuda_features"), order)) == []
    assert files_here() == ["job.h5"]
    trace = Trace()
    for rank in range(2):
        assert_features(trace, rank)
        on_device = [
            call.flags & DEVICE_BUFFER != 0 for call in trace.rows("mpi", rank, function="MPI_Send")
        ]
        assert on_device == [True, False, False]


def test_the_injection_alone_writes_a_file_at_exit():
    variables = {"CUDA_INJECTION64_PATH": INJECTION, "NVTX_INJECTION64_PATH": INJECTION}
    run(program("cuda_features"), "no-mpi", env=variables | {"RANKSCOPE_OUTPUT": "job.h5"})
    assert files_here() == ["job.h5"]
    trace = Trace()
    assert_features(trace, 0)
    assert trace.rows("gpus")[0].uuid.startswith("GPU-")


def test_another_cupti_than_the_one_built_against():
    path = os.environ.get("RANKSCOPE_TEST_CUPTI")
    if not path:
        pytest.skip("RANKSCOPE_TEST_CUPTI does not name another libcupti.so")
    profile(1, program("cuda_features"), "mpi-first", output="usual.h5")
    result = profile(2, program("cuda_features"), "mpi-first", flags=["--cupti", path])
    assert our_lines(result) == []
    trace = Trace()
    print("CUPTI API version", trace.attributes["cupti_version"])
    assert trace.attributes["cupti_version"] != Trace("usual.h5").attributes["cupti_version"]
    assert_features(trace, 0)


def test_counts_and_times_are_those_of_torch_profiler_in_another_run():
    needs_modules("torch")
    model = [*script("torch_model.py"), 100, 65536]
    rankscope("run", "-o", "job.h5", *model, timeout=120)
    run(*model, "theirs.json", timeout=120)
    ours, theirs = report()["kernels"], json.loads(Path("theirs.json").read_text())
    our_ns, their_ns = sum(each["total_ns"] for each in ours), sum(time for _, time in theirs)
    print(f"{len(theirs)} kernels; {our_ns} ns against torch.profiler's {their_ns:.0f}")
    counts = Counter(name for name, _ in theirs)
    assert sorted(each["launches"] for each in ours) == sorted(counts.values())
    assert our_ns == pytest.approx(their_ns, 0.03)


def test_the_doctor_records_on_the_gpu():
    lines = rankscope("doctor").stdout
    print(lines)
    assert all(f"ok       {subject} " in lines for subject in ("HDF5", "driver", "CUPTI"))
