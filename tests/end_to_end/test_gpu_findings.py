"""The report on jobs whose GPU times are planted through the CUPTI double."""

import json
import re
from pathlib import Path

import pytest

from harness import (
    RECORDED,
    TIMING,
    built,
    profile_on_double,
    rankscope,
    report,
)
from reading import Trace

pytestmark = pytest.mark.quiet

STEPS = 20
MS = 1e6
SOLVE = "_ZN6solver5sweepIdEEvPT_i"


def uuid(digit):
    return "GPU-" + "-".join(str(digit) * length for length in (8, 4, 4, 4, 12))


def run_steps(step, gpus="rank", ranks=4, **options):
    source = f"""
        gpu.start({gpus})
        world.Barrier()
        for step in range({STEPS}):
            {step}
            gpu.synchronize()
            world.Barrier()
    """
    profile_on_double(ranks, source, **options)
    return report()


def summary(findings):
    return [(each["cause"], each["ranks"], each["name"]) for each in findings]


def test_four_gpus_that_are_each_ordinal_0_give_the_planted_balance():
    result = run_steps(
        f"gpu.launch('pack', 4 * MS); gpu.launch('{SOLVE}', (16 if rank == 2 else 8) * MS);"
        "gpu.copy(4096, 1 * MS)"
    )
    assert [(gpu["uuid"], gpu["ranks"]) for gpu in result["gpus"]] == [
        (uuid(rank), [rank]) for rank in range(4)
    ]
    efficiency = result["efficiency"]
    assert efficiency["gpu_load_balance"] == pytest.approx((3 * 12 + 20) / 4 / 20, abs=1e-3), TIMING
    assert efficiency["gpu_communication_efficiency"] == pytest.approx(20 / 21, abs=1e-3), TIMING
    assert efficiency["orchestration"] == pytest.approx(STEPS * 21 * MS / result["run_ns"], 1e-3), (
        TIMING
    )
    for rank, times in enumerate(result["ranks"]):
        assert times["kernels_ns"] == pytest.approx(STEPS * (20 if rank == 2 else 12) * MS, 1e-3), (
            TIMING
        )
        assert times["copies_ns"] == pytest.approx(STEPS * MS, 1e-3), TIMING
        assert times["gpu_idle_ns"] == result["run_ns"] - times["kernels_ns"] - times["copies_ns"]

    name = "void solver::sweep<double>(double*, int)"
    assert summary(result["findings"]) == [("more_work", [2], name)], TIMING
    assert result["findings"][0]["gpu"] == uuid(2), TIMING
    assert result["findings"][0]["lost_ns"] == pytest.approx(STEPS * 8 * MS, 0.15), TIMING
    kernel = result["kernels"][0]
    assert (kernel["name"], kernel["launches"], kernel["slowest_rank"]) == (name, 4 * STEPS, 2)
    spread = [kernel[key] / STEPS / MS for key in ("min_ns", "median_ns", "max_ns")]
    assert spread == pytest.approx([8, 8, 16], 1e-3), TIMING

    lines = rankscope("report", "job.h5").stdout.splitlines()
    assert lines[0].startswith("job.h5: 4 ranks, 1 node, 4 GPUs, ")
    assert lines[0].endswith(", nothing dropped")
    assert lines[2].startswith("GPU imbalance costs ")
    assert lines[4].startswith("1. Rank 2 (")
    assert "GPU-22222222) has more work in solver::sweep<double>" in lines[4]
    assert "3 ranks wait for it, mostly in MPI_Barrier" in "".join(lines[5:9])

    trace = Trace()
    assert trace.attributes["writer"] == "collective"
    functions = {call.function for call in trace.rows("cuda_calls")}
    assert functions == {"cudaLaunchKernel", "cuMemcpyHtoDAsync", "cuCtxSynchronize"}
    assert all(trace.launches(rank) == {"pack": STEPS, SOLVE: STEPS} for rank in range(4))
    assert trace.assert_kernels_lie_between_launch_and_synchronise() == 8 * STEPS


def test_a_rank_with_two_gpus_counts_as_two():
    result = run_steps(
        "gpu.launch('solve', 8 * MS); rank or gpu.launch('solve', 2 * MS, ordinal=1)",
        gpus="*([0, 5] if rank == 0 else [rank])",
        ranks=3,
    )
    owners = {gpu["uuid"]: gpu["ranks"] for gpu in result["gpus"]}
    assert owners == {uuid(0): [0], uuid(5): [0], uuid(1): [1], uuid(2): [2]}
    assert result["efficiency"]["gpu_load_balance"] == pytest.approx(
        (3 * 8 + 2) / 4 / 8, abs=1e-3
    ), TIMING
    assert result["efficiency"]["gpu_load_balance_by_rank"] == pytest.approx(1, abs=1e-3), TIMING
    # Its second GPU costs nothing, but could make up for a step to which it comes late by chance.
    assert sum(each["lost_ns"] for each in result["findings"]) < STEPS * MS, TIMING


def test_the_slower_of_a_ranks_two_gpus_is_named_with_its_whole_loss():
    launch = "gpu.launch(name, (9 if rank == i == 1 else 6) * MS, ordinal=i)"
    step = f"[{launch} for i in (0, 1) for name in 'ab']; gpu.synchronize(1)"
    result = run_steps(step, gpus="2 * rank, 2 * rank + 1", ranks=2)
    first = result["findings"][0]
    assert (first["cause"], first["ranks"], first["gpu"]) == ("slower_gpu", [1], uuid(3)), TIMING
    assert first["lost_ns"] == pytest.approx(STEPS * 6 * MS, 0.2), TIMING


def test_a_balanced_job_has_no_finding():
    result = run_steps("gpu.launch('solve', (8 + (step * 7 + rank * 3) % 5 / 20) * MS)")
    assert (result["findings"], result["warnings"]) == ([], []), TIMING
    assert "No rank steadily holds the others up." in rankscope("report", "job.h5").stdout


@pytest.mark.parametrize(
    ("step", "finding", "evidence"),
    [
        (
            "[gpu.launch(name, (9 if rank == 1 else 6) * MS) for name in 'ab']",
            ("slower_gpu", [1], None),
            "1.50x",
        ),
        (
            "[gpu.launch('a', 6 * MS) for _ in range(2 if rank == 3 else 1)]",
            ("more_work", [3], "a"),
            "launched 40 times against 20",
        ),
        (
            "n = 2 if rank in (0, 3) else 1; gpu.launch('a', n * 6 * MS, blocks=n * 50)",
            ("more_work", [0, 3], "a"),
            "100 blocks against 50",
        ),
        (
            "time.sleep(0.02 * (rank == 1)); gpu.launch('a', 6 * MS)",
            ("host_work", [1], None),
            "Host code",
        ),
        (
            "gpu.copy(1000, (12 if rank == 0 else 1) * MS); gpu.launch('a', 6 * MS)",
            ("transfers", [0], None),
            "The largest part is copies host to device",
        ),
    ],
    ids=["slower", "launches", "grids", "host", "copies"],
)
def test_the_planted_cause_is_named(step, finding, evidence):
    first = run_steps(step)["findings"][0]
    assert (first["cause"], sorted(first["ranks"]), first["name"]) == finding, TIMING
    assert evidence in first["evidence"], TIMING


@pytest.mark.parametrize("slowdown", [1, 1.2])
def test_recorded_kernels_on_a_slowed_gpu_give_that_gpu(slowdown):
    """Each rank plays what a rank of a real run launched, on a GPU of its own. Ten steps are
    launched at a time, so that the GPU sets the pace and not Python."""
    trace = Trace(RECORDED / "heat-even.h5")
    kernels = [
        [(row.name, row.duration, row.grid_x * row.grid_y) for row in trace.rows("kernels", rank)]
        for rank in range(4)
    ]
    Path("kernels.json").write_text(json.dumps(kernels))
    source = f"""
        import json
        kernels = json.load(open("kernels.json"))[rank]
        gpu.start(rank)
        for first in range(0, len(kernels), 20):
            for name, time_ns, blocks in kernels[first : first + 20]:
                gpu.launch(name, time_ns * ({slowdown} if rank == 3 else 1), blocks)
            gpu.synchronize()
            world.Barrier()
    """
    profile_on_double(4, source)
    # The run is so short that the scheduler can outweigh it on the host.
    findings = [each for each in report()["findings"] if each["gpu"]]
    assert summary(findings) == [("slower_gpu", [3], None)] * (slowdown > 1), TIMING
    assert all(each["gpu"] == uuid(3) for each in findings), TIMING


@pytest.mark.parametrize("hot", [1, 7])
def test_nvml_tells_a_slower_gpu_from_more_work_in_a_lone_kernel(hot):
    variables = {"LD_LIBRARY_PATH": built("tests/double"), "DOUBLE_HOT_GPU": hot}
    result = run_steps("gpu.launch('a', (90 if rank == 1 else 60) * MS)", ranks=3, env=variables)
    (finding,) = result["findings"]
    if hot == 1:
        assert (finding["cause"], finding["ranks"]) == ("slower_gpu", [1]), TIMING
        words = "1320 MHz against the typical 1980, at 91 C, throttled by heat"
    else:
        assert "Run again with this rank on another GPU" in finding["advice"], TIMING
        words = "a slower GPU would look the same"
    assert words in finding["evidence"], TIMING


def test_a_temperature_that_nvml_does_not_give_is_not_zero():
    variables = {
        "LD_LIBRARY_PATH": built("tests/double"),
        "DOUBLE_NO_THERMOMETER": 1,
        "DOUBLE_HOT_GPU": 1,
    }
    result = run_steps("gpu.launch('a', (90 if rank == 1 else 60) * MS)", ranks=3, env=variables)
    assert [each["nvml"]["temperature_c"] for each in result["gpus"]] == 3 * [None]
    assert "against the typical 1980, throttled" in result["findings"][0]["evidence"], TIMING


def test_a_kernel_that_the_chosen_ranks_never_run_is_not_scaled_in_silence():
    run_steps("gpu.launch(f'k{rank}', MS)", ranks=2)
    result = rankscope("whatif", "job.h5", "--ranks", 0, "--scale", "k1=0.5", status=1)
    assert "no compute kernel named 'k1' on the chosen ranks" in result.stderr


def test_a_shared_gpu_is_sampled_by_one_of_its_ranks():
    variables = {"LD_LIBRARY_PATH": built("tests/double")}
    run_steps("gpu.launch('a', 30 * MS)", gpus="rank // 2", env=variables)
    samplers = {(row.gpu, row.rank) for row in Trace().rows("gpu_samples")}
    assert sorted(gpu for gpu, _ in samplers) == [0, 1]


def test_two_stragglers_in_steps_that_take_turns_are_both_steady():
    result = run_steps("gpu.launch('ab'[step % 2], (20 if rank == 1 + step % 2 else 8) * MS)")
    assert sorted(summary(result["findings"])) == [
        ("more_work", [1], "a"),
        ("more_work", [2], "b"),
    ], TIMING
    assert {each["pattern"] for each in result["findings"]} == {"steady"}, TIMING


def test_a_diff_keeps_two_findings_whose_kernels_have_one_name():
    steady, moving = (f"_ZN12_GLOBAL__N_{file}1kEv" for file in "12")  # in anonymous namespaces
    result = run_steps(
        f"gpu.launch('{steady}', (16 if rank == 3 else 4) * MS);"
        "gpu.synchronize(); world.Barrier();"
        f"gpu.launch('{moving}', (16 if rank == step % 3 else 4) * MS); gpu.launch('b', 4 * MS)"
    )
    assert [each["name"] for each in result["findings"]] == 2 * ["(anonymous namespace)::k()"], (
        TIMING
    )
    fates = json.loads(rankscope("diff", "--json", "job.h5", "job.h5").stdout)["findings"]
    assert [each["status"] for each in fates] == ["remains", "remains"]


def test_the_table_of_windows_names_the_worst_rank_of_a_shared_gpu():
    step = "gpu.launch('a', {1: 14, 3: 18}.get(rank, 4) * MS); gpu.launch('b', 4 * MS)"
    flags = ["--every", "200ms", "--duration", "190ms"]
    result = run_steps(step, gpus="1 if rank == 3 else rank", ranks=6, flags=flags)
    assert result["findings"][0]["ranks"] == [1, 3], TIMING
    assert {each["rank"] for each in result["windows"]["surveyed"]} - {None} == {3}


def test_ranks_with_equal_totals_are_found_where_each_is_late_in_its_own_stretch():
    step = (
        "gpu.launch('a', (30 if rank else 10) * MS); gpu.synchronize();"
        "world.Allreduce(MPI.IN_PLACE, bytearray(1)); gpu.launch('b', (10 if rank else 30) * MS)"
    )
    (finding,) = run_steps(step, ranks=2)["findings"]
    assert (sorted(finding["ranks"]), finding["remedy"]) == ([0, 1], "spread"), TIMING
    assert finding["lost_ns"] == pytest.approx(STEPS * 20 * MS, 0.2), TIMING
    assert re.search(r"Most of rank \d's excess is in [ab]", finding["evidence"]), TIMING


def test_a_finding_does_not_claim_the_call_in_which_ranks_wait_for_another():
    first = "gpu.launch('a', (16 if rank == 1 else 6) * MS); gpu.synchronize()"
    second = "gpu.launch('b', (11 if rank == 3 else 6) * MS)"
    result = run_steps(f"{first}; world.Allgather(b'x', bytearray(4)); {second}")
    assert [each["ranks"] for each in result["findings"]] == [[1], [3]], TIMING
    assert "MPI_Allgather" not in result["findings"][1]["evidence"], TIMING


def test_a_hostile_kernel_name_stays_text():
    name = r'b"a\x1b[2J\n\"%s%n\xff<b>\xc3\xa9\xc2\x9b"'
    result = run_steps(f"gpu.launch({name}, (12 if rank else 6) * MS)", ranks=2)
    assert result["findings"][0]["name"] == 'a\x1b[2J\n"%s%n<b>é\x9b'
    text = rankscope("report", "job.h5").stdout
    assert 'a?[2J?"%s%n<b>é¿' in text
    assert "\x1b" not in text and "\x9b" not in text
