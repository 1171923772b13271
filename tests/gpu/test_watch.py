"""--watch on real two-rank training. The ranks share the GPU."""

import re

import pytest

from harness import (
    THOROUGH,
    nccl_variables,
    our_lines,
    profile,
    profile_and_kill,
    program,
    recovered,
    report,
    script,
)
from reading import Trace

WATCH = ["--watch", "--watch-interval", "0.5s"]


def train(fault, seconds, flags=WATCH):
    command = [*script("torch_watched.py"), fault, seconds]
    result = profile(2, *command, flags=flags, env=nccl_variables(), timeout=seconds + 100)
    print(*our_lines(result), sep="\n")
    return our_lines(result)


@pytest.mark.usefixtures("torch")
def test_a_loader_that_turns_slow_gets_one_alarm_and_its_function_is_named():
    (line,) = train("loader", 15)
    assert re.search(r"rank 1 \(\S+, GPU 0\) has been .* in host code", line)
    first = report()["findings"][0]
    assert (first["cause"], first["ranks"]) == ("host_work", [1])
    assert "tokenize_slowly" in first["evidence"]


@pytest.mark.usefixtures("torch")
def test_the_alarm_also_comes_after_torch_profiler_has_taken_cupti():
    taken, line = train("profiler", 15)
    assert "the program uses CUPTI itself" in taken
    assert re.search(r"rank 1 \(\S+, GPU 0\) has been .* in host code", line)


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize(("fault", "patience_s"), [("hang", 6), ("spin", 30)])
def test_a_rank_that_hangs_is_named_with_its_stack(fault, patience_s):
    command = [*script("torch_watched.py"), fault, 24]
    profile_and_kill(2, *command, after_s=8 + patience_s + 6, flags=WATCH, env=nccl_variables())
    result = report(recovered())
    (alarm,) = result["watch"]["alarms"]
    print(alarm, result["ending"]["summary"])
    assert (alarm["cause"], alarm["ranks"], result["ending"]["never_arrived"]) == ("hang", [1], [1])
    assert any("tokenize_slowly" in each["stack"] for each in result["ending"]["stacks"])


@pytest.mark.usefixtures("torch")
def test_healthy_training_gets_no_alarm():
    assert (train("healthy", 300, ["--watch"]) if THOROUGH else train("healthy", 15)) == []
    assert report()["watch"]["alarms"] == [] and Trace().rows("kernels") == []


def test_the_sampled_time_of_kernels_is_close_to_that_of_a_full_trace():
    command = [program("cuda_planted"), "even", 6000, 20_000]
    profile(1, *command, output="whole.h5")
    profile(1, *command, flags=WATCH)
    sums, kernels = Trace().rows("sums"), Trace("whole.h5").rows("kernels")
    assert sum(row.launches for row in sums) == len(kernels)
    assert sum(row.kernels for row in sums) == pytest.approx(
        sum(row.duration for row in kernels), rel=0.15
    )


@pytest.mark.parametrize(
    ("words", "output"),
    [
        (["cuda_stress", "reset"], "counted 4\n"),
        (["cuda_stress", "threads", 100_000], "counted 400000\n"),
        (["cuda_features", "mpi-first"], ""),
        (["cuda_waits", "alone"], ""),
    ],
)
def test_resets_threads_and_captures_are_unharmed(words, output):
    result = profile(1, program(words[0]), *words[1:], flags=WATCH)
    assert (result.stdout, our_lines(result)) == (output, [])
    assert sum(row.launches for row in Trace().rows("sums")) >= 7
