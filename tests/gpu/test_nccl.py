"""Real NCCL and PyTorch on a real GPU, which the ranks share."""

import signal

import pytest

from harness import (
    PYTHON,
    RANKSCOPE,
    TESTS,
    files_here,
    nccl_variables,
    needs_modules,
    our_lines,
    profile,
    profile_and_kill,
    program,
    recovered,
    report,
    run,
    script,
)
from reading import Trace

STEPS = 40


def training(mode):
    return [TESTS / "programs/torch_ddp.py", mode, STEPS]


def torchrun(mode, *prefix):
    launcher = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", nccl_variables()["MASTER_PORT"]]
    return run(*prefix, *launcher, *training(mode), env=nccl_variables(), timeout=120)


def checked_report():
    assert files_here() == ["job.h5"]
    trace, result = Trace(), report()
    trace.assert_nccl_matched()
    assert (
        trace.size == 2 and len(trace.rows("nccl", 1, bytes=4, function="ncclAllReduce")) == STEPS
    )
    assert "gpu_communication" not in {row["kind"] for row in result["blame"]}
    assert not [row for row in result["blame"] if "nccl" in (row["name"] or "")]
    assert result["waiting"]["unexplained_ns"] < 0.05 * result["waiting"]["total_ns"]
    assert result["steps"]["source"] == "nccl" and STEPS - 3 <= result["steps"]["count"] <= STEPS
    return result


def imbalances(result):
    return [(each["cause"], each["ranks"]) for each in result["findings"] if each["ranks"]]


@pytest.mark.usefixtures("torch")
def test_an_even_run_under_torchrun_and_mpirun_keeps_its_losses_and_has_no_imbalance():
    losses = torchrun("even").stdout
    assert len(set(losses.split())) > STEPS // 2
    for launch in (
        lambda: torchrun("even", RANKSCOPE, "run", "-o", "job.h5", "--"),
        lambda: profile(2, PYTHON, *training("even"), env=nccl_variables(), timeout=120),
    ):
        result = launch()
        assert (result.stdout, our_lines(result)) == (losses, [])
        assert imbalances(checked_report()) == []


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize(
    ("mode", "cause"), [("longer", "more_work"), ("loader", "host_work"), ("gc", "gc")]
)
def test_the_straggler_is_named_first(mode, cause):
    torchrun(mode, RANKSCOPE, "run", "-o", "job.h5", "--")
    result = checked_report()
    assert (result["findings"][0]["cause"], result["findings"][0]["ranks"]) == (cause, [1])
    assert result["ranks"][1]["blame_ns"] > result["ranks"][0]["blame_ns"]


@pytest.mark.usefixtures("torch")
def test_the_workers_of_a_spawn_get_their_ranks_from_nccl():
    command = [*script("torch_spawn.py"), *training("loader")]
    run(RANKSCOPE, "run", "-o", "job.h5", "--", *command, env=nccl_variables(), timeout=120)
    assert imbalances(checked_report())[0] == ("host_work", [1])
    assert Trace().attributes["ranks_from"] == "NCCL"


@pytest.mark.parametrize("launcher", ["accelerate", "lightning ddp", "lightning ddp_spawn"])
def test_the_workers_of_other_launchers_get_their_ranks(launcher):
    name, variables = launcher.split()[0], nccl_variables()
    needs_modules(name)
    accelerate = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
    accelerate += [
        "--main_process_ip",
        "127.0.0.1",
        "--main_process_port",
        variables["MASTER_PORT"],
    ]
    command = [
        PYTHON,
        *(accelerate if name == "accelerate" else []),
        TESTS / "programs/torch_launched.py",
    ]
    run(
        RANKSCOPE,
        "run",
        "-o",
        "job.h5",
        "--",
        *command,
        *launcher.split(),
        env=variables,
        timeout=120,
    )
    result = report()
    first = result["findings"][0]
    assert (files_here(), len(result["ranks"])) == (["job.h5"], 2)
    assert (first["cause"], first["ranks"]) == ("host_work", [1])
    assert "tokenize_slowly" in first["evidence"]


@pytest.mark.usefixtures("torch")
def test_a_rank_that_skips_a_collective_is_named_with_it():
    profile_and_kill(
        2, PYTHON, *training("skip"), after_s=6, how=signal.SIGKILL, env=nccl_variables()
    )
    ending = report(recovered())["ending"]
    assert (ending["hung"], ending["never_arrived"], ending["certain"]) == (True, [1], True)
    assert (ending["ranks"][0]["function"], ending["ranks"][0]["bytes"]) == ("ncclAllReduce", 4)


@pytest.mark.usefixtures("torch")
def test_a_profiler_that_opens_cupti_gets_it_from_a_job_with_nccl():
    result = profile(1, *script("torch_subscriber.py"), env=nccl_variables(), timeout=120)
    assert result.stdout.endswith("subscribed: True\ncalled: True sum: 16.0\n")
    (line,) = our_lines(result)
    assert "the program uses CUPTI itself" in line and Trace().launches()


def test_groups_and_graphs_beside_mpi_are_matched_and_make_one_graph():
    result = profile(3, program("cuda_nccl"), 20, env=nccl_variables(), timeout=120)
    trace = Trace()
    assert our_lines(result) == []
    trace.assert_nccl_matched()
    assert [(row.function[4:], row.bytes, row.peer) for row in trace.rows("nccl", 1)] == 20 * [
        ("AllReduce", 4 << 16, -1),
        ("Broadcast", 100, 2),
        ("Send", 40, 0),
        ("Recv", 40, 2),
        ("AllGather", 200, -1),
        ("ReduceScatter", 240, -1),
        ("AlltoAll", 280, -1),
    ]
    assert sum(row.graph_node != 0 for row in trace.rows("nccl", 1)) == 70
    assert imbalances(report())[0] == ("more_work", [1])
