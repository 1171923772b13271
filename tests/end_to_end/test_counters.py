"""Counters and samples on the CUPTI double, whose header says what values a kernel gets."""

import math

import pytest

from harness import (
    TIMING,
    built,
    double,
    inside,
    our_lines,
    profile_on_double,
    program,
    rankscope,
    report,
    report_text,
    running,
)
from reading import Trace

TIME, BYTES = "gpu__time_duration.sum", "dram__bytes_read.sum"
DENIED, BUSY = 35, 26


def measure(source, *flags, ranks=1, gpu="rank", **options):
    built("lib/rankscope/metrics")
    source = f"gpu.start({gpu})\n{source}\ngpu.synchronize()"
    return our_lines(profile_on_double(ranks, source, flags=flags, **options))


def test_each_selected_launch_has_its_row_and_the_report_their_spread():
    source = "for n in range(3000): gpu.launch('copy', 1000, n + 1); gpu.launch('other', 1000)"
    assert measure(source, "--metrics", "DRAM__bytes_read", "--metrics-kernels", "^co") == []
    trace = Trace()
    blocks = {each.correlation: each.grid_x for each in trace.rows("kernels", name="copy")}
    assert {each.correlation: each.value / 4096 for each in trace.rows("counters")} == blocks
    expected = {
        "metric": BYTES,
        "rank": 0,
        "count": 3000,
        "min": 4096,
        "mean": 4096 * 1500.5,
        "max": 4096 * 3000,
    }
    assert inside("copy")["metrics"] == [expected]
    assert f"0 3000 4096 6.146e+06 1.229e+07 {BYTES}" in report_text()


def test_passes_are_spread_over_each_kernels_launches_up_to_the_limit():
    """On a GH100 the hit rate takes two passes, beside the one for the rest."""
    source = "for n in range(10): gpu.launch('a', 1000, n + 1); gpu.launch('b', 1000, n + 1)"
    measure(source, "--metrics", f"{TIME}, lts__t_sector_hit_rate", "--metrics-limit", 2)
    trace = Trace()
    assert trace.launches() == {"a": 10, "b": 10}
    for name in "ab":
        rows = trace.rows("counters", name=name)
        assert [(each.metric, each.passes) for each in rows] == [
            (TIME, 1),
            ("", 2),
            ("lts__t_sector_hit_rate.pct", 2),
        ] * 2
        assert [math.isnan(each.value) for each in rows] == [False, True, False] * 2


def test_no_kernel_is_measured_that_waits_for_a_peer_or_runs_beside_one_or_is_captured():
    source = """
gpu.launch('first', 1000)
for name in 'ncclDevKernel_AllReduce', 'my_nccl_spin':
    gpu.launch(name, 300 * MS); gpu.launch('beside', 1000); gpu.synchronize()
gpu.capture(True); gpu.launch('captured', 1000); gpu.capture(False)
gpu.launch('last', 1000); gpu.launch_graph()"""
    lines = measure(source, "--metrics", TIME, "--comm-kernels", "spin")
    assert [each.name for each in Trace().rows("counters")] == ["first", "last"]
    assert "waits for a peer" in lines[0] and "CUDA graphs" in lines[1] and len(lines) == 2


@pytest.mark.sanitized
@pytest.mark.threaded
def test_launches_of_four_threads_are_measured_one_at_a_time_and_only_in_a_window():
    built("lib/rankscope/metrics")
    flags = ["--metrics", "basic", "--skip-launches", 40, "--metrics-limit", 50]
    with running(2, program("launchers"), flags=flags, env=double() | {"DOUBLE_STRICT": 1}):
        for _ in range(100):
            rankscope("ctl", "job.h5", "snapshot", "so far.h5")
            if len(Trace("so far.h5").rows("counters", metric=BYTES)) == 100:
                break
    trace = Trace()
    for rank in range(2):
        rows = trace.rows("counters", rank, metric=BYTES)
        assert [each.value for each in rows] == [5 * 4096] * 50
        traced = {each.correlation for each in trace.rows("kernels", rank)}
        # One thread opens the window. Each of the others may have begun a launch just before.
        assert len({each.correlation for each in rows} - traced) <= 3


def test_an_unknown_metric_gets_near_matches_and_the_others_are_measured():
    (line,) = measure("gpu.launch('a', 1000)", "--metrics", f"dram__byte_read,{TIME}", ranks=2)
    assert "no metric 'dram__byte_read'; the nearest are dram__bytes_read," in line
    assert [each.metric for each in Trace().rows("counters")] == [TIME] * 2


@pytest.mark.parametrize(
    ("mode", "refusal", "remedy"),
    [
        ("--metrics=basic", DENIED, "NVreg_RestrictProfilingToAdminUsers=0"),
        ("--sample-metrics", BUSY, "dcgmi profile --pause"),
        ("--pc-sampling", BUSY, "dcgmi profile --pause"),
    ],
)
def test_denied_or_busy_counters_get_one_line_and_tracing_goes_on(mode, refusal, remedy):
    source = "for _ in range(9): gpu.launch('a', 1000)"
    (line,) = measure(source, mode, ranks=2, env={"DOUBLE_COUNTERS": refusal})
    assert remedy in line and Trace().launches() == {"a": 18}


@pytest.mark.parametrize(
    ("mode", "function"),
    [
        ("--metrics=basic", "cuptiSubscribe"),
        ("--metrics=basic", "cuptiRangeProfilerStart"),
        ("--metrics=basic", "cuptiRangeProfilerDecodeData"),
        ("--sample-metrics", "cuptiPmSamplingDecodeData"),
        ("--pc-sampling", "cuptiPCSamplingSetConfigurationAttribute"),
    ],
)
def test_a_failure_ends_the_instrument_and_nothing_else(mode, function):
    (line,) = measure(
        "for _ in range(9): gpu.launch('a', 1000)", mode, env={"DOUBLE_FAIL": function}
    )
    assert line.endswith("Tracing goes on") and Trace().launches() == {"a": 9}


@pytest.mark.parametrize("mode", ["--metrics=basic", "--sample-metrics", "--pc-sampling"])
def test_an_old_cupti_is_refused_and_tracing_goes_on(mode):
    (line,) = measure("gpu.launch('a', 1000)", mode, env={"DOUBLE_VERSION": 24})
    assert "12.8 or later" in line and Trace().launches() == {"a": 1}


def test_a_gpu_that_never_falls_idle_is_not_sampled():
    source = "gpu.launch('await', 1000); gpu.switch_profiler(True)\n"
    source += "for _ in range(9): gpu.launch('a', 1000)"
    (line,) = measure(source, "--pc-sampling", "--trigger", "cuda")
    assert "did not fall idle" in line and Trace().launches() == {"a": 9}


def test_one_rank_of_a_gpu_owns_the_counters_and_the_others_say_so():
    source = "gpu.launch('a', 1000); world.Barrier()"
    (line,) = measure(source, "--metrics", TIME, ranks=3, gpu=0)
    trace = Trace()
    (row,) = trace.rows("counters")
    assert "another rank or context on the same GPU owns its counters" in line
    assert sorted(each.rank for each in [row, *trace.rows("gaps")]) == [0, 1, 2]


def test_pm_samples_show_activity_and_bandwidth_where_the_kernel_ran():
    source = (
        "gpu.launch('a', 1000); time.sleep(0.1); gpu.launch('b', 100 * MS, 1000); time.sleep(0.2)"
    )
    assert measure(source, "--sample-metrics", "--sample-interval", "2ms") == []
    trace = Trace()
    (kernel,), rows = trace.rows("kernels", name="b"), trace.rows("pm_samples")
    busy = [each for each in rows if each.sm_active > 0.5]
    assert (busy[0].start, busy[-1].end) == pytest.approx((kernel.start, kernel.end), abs=1.1e6)
    activity = report()["gpus"][0]["activity"]
    seconds = sum(each.duration for each in rows) / 1e9
    assert activity["read_bytes_per_s"] * seconds == pytest.approx(1100 * 4096, 0.01)
    assert activity["sm_active"] * seconds == pytest.approx(0.1, 0.01)


def test_a_window_may_open_before_the_sampler_has_stopped():
    source = """
for _ in range(20):
    MPI.Pcontrol(1); gpu.launch("inside", 1000); MPI.Pcontrol(0); gpu.launch("outside", 1000)"""
    assert measure(source, "--pc-sampling", "--trigger", "mpi", env={"DOUBLE_STRICT": 1}) == []
    assert Trace().launches() == {"inside": 20}


def test_pc_samples_put_the_hot_line_first_and_tell_what_bounds_a_kernel():
    source = """
gpu.load_module(b'kernels.cu')
gpu.launch('gather', 10 * MS, 500); gpu.launch('multiply', 10 * MS, 9000)
gpu.synchronize(); gpu.destroy_context()"""
    assert measure(source, "--pc-sampling") == []
    gather, multiply = inside("gather"), inside("multiply")
    assert (gather["bound"], multiply["bound"], gather["samples"]) == ("memory", "compute", 10_000)
    spot = {
        "file": "/source/kernels.cu",
        "line": 32,
        "address": 32,
        "reason": "long_scoreboard",
        "samples": 9500,
    }
    assert gather["hot_spots"][0] == spot and multiply["hot_spots"][0]["line"] == 16
    assert "95.0% at kernels.cu:32, mostly long_scoreboard" in report_text()


def test_each_kernel_keeps_its_own_samples():
    """Their names get consecutive numbers, of which some differ in the last bit alone."""
    source = "for n in range(1, 7): gpu.launch(f'k{n}', n * MS, 100)"
    assert measure(source, "--pc-sampling") == []
    for n in range(1, 7):
        kernel = inside(f"k{n}")
        assert kernel["samples"] == sum(each["samples"] for each in kernel["hot_spots"]) == 1000 * n
        assert kernel["bound"] == "memory"
        assert sum(each["samples"] for each in kernel["stalls"]) == 1000 * n


@pytest.mark.parametrize("mode", ["--metrics=stalls", "--pc-sampling"])
def test_the_report_says_whether_the_slow_rank_executes_more_or_stalls_more(mode):
    source = """
for _ in range(8):
    slow = 1.5 if rank == 1 else 1
    gpu.launch('larger', slow * MS, int(200 * slow)); gpu.launch('stalled', slow * MS, 200)
    gpu.launch('even', MS, 200); gpu.synchronize(); world.Barrier()"""
    measure(source, mode, ranks=3)
    found = {each["name"]: each["comparison"] for each in report()["inside_kernels"]}
    assert {name: (each["verdict"], each["reason"]) for name, each in found.items()} == {
        "larger": ("executes_more", None),
        "stalled": ("stalls_more", "long_scoreboard"),
        "even": ("alike", None),
    }
    assert (found["larger"]["slowest_rank"], found["larger"]["instruction_ratio"]) == (1, 1.5)


@pytest.mark.quiet
def test_findings_come_from_the_time_that_counters_left_alone_and_cite_them():
    source = """
for _ in range(40):
    gpu.launch('solve', (1 + rank) * 8 * MS, 100 * (1 + rank)); gpu.launch('rest', 4 * MS)
    gpu.synchronize(); world.Barrier()"""
    measure(source, "--metrics", "basic", "--metrics-limit", 5, ranks=2)
    result = report()
    (finding,) = result["findings"]
    assert (finding["cause"], finding["ranks"], finding["name"]) == ("more_work", [1], "solve"), (
        TIMING
    )
    assert "It executes more: 2.00x the instructions" in finding["evidence"], TIMING
    assert result["windows"]["start_ns"] > max(each.end for each in Trace().rows("counters")), (
        TIMING
    )


def test_a_run_that_is_distorted_throughout_blames_nobody():
    source = """
for _ in range(20):
    gpu.launch('solve', (1 + 9 * rank) * MS); gpu.synchronize(); world.Barrier()"""
    measure(source, "--pc-sampling", ranks=2)
    result = report()
    assert (result["findings"], result["efficiency"]) == ([], {})
    assert "That is all of the GPU work" in result["warnings"][0]
    assert "distorted" in rankscope("whatif", "job.h5", "--balance").stdout


def test_metrics_are_listed_and_checked_without_a_gpu():
    built("lib/rankscope/metrics")

    def metrics(*words, **options):
        return rankscope("metrics", "--chip", "gh100", *words, **options)

    assert "dram__bytes_read\t" in metrics("DRAM").stdout and "basic\tpreset" in metrics().stdout
    assert metrics("--check", "basic").stdout.count("Launch") == 1
    assert "the nearest are memory," in metrics("--check", "memroy", status=1).stderr
    assert "are dram__bytes.sum," in metrics("--check", "dram__bytes.summ", status=1).stderr
    assert "knows no chip 'H100'" in rankscope("metrics", "--chip", "H100", status=1).stderr
