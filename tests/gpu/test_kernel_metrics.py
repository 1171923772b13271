"""Hardware counters, PM sampling and PC sampling on a real GPU."""

import csv
import statistics

import pytest

from harness import (
    TESTS,
    inside,
    mpirun,
    needs,
    needs_modules,
    our_lines,
    profile,
    program,
    rankscope,
    run,
    script,
)
from reading import Trace

GIB = 1 << 30
BYTES = "dram__bytes_read.sum"


def measure(*flags, rounds=5, ranks=1):
    lines = our_lines(
        profile(ranks, program("cuda_kernel_metrics"), "kernels", rounds, flags=flags)
    )
    if any("for administrators only" in line for line in lines):
        pytest.skip("this user may not read the GPU's counters")
    return lines


def means(name):
    return {each["metric"]: each["mean"] for each in inside(name)["metrics"]}


def test_a_kernel_reads_its_array_and_the_counters_agree_with_ncu():
    metrics = [
        BYTES,
        "smsp__inst_executed.sum",
        "sm__warps_active.avg.pct_of_peak_sustained_active",
    ]
    assert measure("--metrics", ",".join(metrics)) == []
    assert Trace().launches() == {"stream_in": 5, "multiply": 5}
    ours = means("stream_in")
    assert ours[BYTES] == pytest.approx(GIB, 0.02)
    flags = "--clock-control none --csv --print-units base --kernel-name stream_in --metrics"
    peer = mpirun(
        1,
        needs("ncu"),
        *flags.split(),
        ",".join(metrics),
        program("cuda_kernel_metrics"),
        "kernels",
        1,
    )
    rows = csv.DictReader(line for line in peer.stdout.splitlines() if line.startswith('"'))
    theirs = {row["Metric Name"]: float(row["Metric Value"].replace(",", "")) for row in rows}
    print(ours, theirs)
    assert ours == pytest.approx(theirs, 0.05)


def test_metrics_of_several_passes_are_spread_and_no_kernel_runs_twice():
    assert measure("--metrics", "memory,stalls,sm__throughput", rounds=40) == []
    assert Trace().launches() == {"stream_in": 40, "multiply": 40}
    streaming, computing = means("stream_in"), means("multiply")
    throughput = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
    assert streaming[BYTES] == pytest.approx(GIB, 0.02)
    assert len(streaming) == 19 and None not in streaming.values()
    assert 100 >= computing[throughput] > 2 * streaming[throughput] > 0


def test_a_pytorch_model_has_a_row_for_each_of_over_ten_thousand_launches():
    needs_modules("torch")
    model = [*script("torch_model.py"), 145]
    result = rankscope("run", "-o", "job.h5", "--metrics", BYTES, *model, timeout=300)
    trace = Trace()
    launched = sorted(each.correlation for each in trace.rows("kernels"))
    assert len(launched) > 10_000 and our_lines(result) == []
    assert sorted(each.correlation for each in trace.rows("counters", metric=BYTES)) == launched
    assert result.stdout == run(*model).stdout


def test_of_two_ranks_on_a_gpu_one_owns_the_counters():
    (line,) = measure("--metrics", "basic", ranks=2)
    assert "owns its counters" in line
    assert len({each.rank for each in Trace().rows("counters")}) == 1


def test_pm_samples_add_up_to_the_traffic_and_lie_where_the_kernels_do():
    assert measure("--sample-metrics", "--sample-interval", "100us", rounds=100) == []
    trace = Trace()
    samples = trace.rows("pm_samples")
    assert sum(each.read_bytes for each in samples) == pytest.approx(100 * GIB, 0.05)

    def within(name):
        kernels = trace.rows("kernels", name=name)
        return [
            each
            for each in samples
            if any(k.start <= each.start and each.end <= k.end for k in kernels)
        ]

    quiet, streaming = (
        [each.read_bytes for each in within(name)] for name in ("multiply", "stream_in")
    )
    assert statistics.mean(quiet) < statistics.mean(streaming) / 50
    assert statistics.mean(each.sm_active for each in within("multiply")) > 0.9


def test_pc_sampling_puts_the_hot_line_first_and_tells_what_bounds_each_kernel():
    assert measure("--pc-sampling", rounds=300) == []
    source = (TESTS / "programs/cuda_kernel_metrics.cu").read_text().splitlines()
    hottest = inside("multiply")["hot_spots"][0]
    assert hottest["file"].endswith("cuda_kernel_metrics.cu")
    assert source[hottest["line"] - 1].endswith("// the hot line")
    assert (inside("stream_in")["bound"], inside("multiply")["bound"]) == ("memory", "compute")
