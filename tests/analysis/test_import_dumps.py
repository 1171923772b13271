"""Importing the dumps of PyTorch's Flight Recorder: recorded ones, and hangs that are made up."""

import json
import os
import pickle
from pathlib import Path

import pytest

from harness import RECORDED, rankscope, report, report_text

pytestmark = pytest.mark.sanitized

# Two stages of four ranks. A rank's ids of its groups count up as their names do.
GROUPS = {"0": range(8), "3": range(4), "4": range(4, 8)} | {
    str(10 + r): [r, r + 4] for r in range(4)
}


def groups_of(rank):
    return [name for name, ranks in GROUPS.items() if rank in ranks]


def entry(rank, group, name, number, is_done=False):
    is_message = name.startswith(("send", "recv"))
    return {
        "pg_id": groups_of(rank).index(group),
        "process_group": (group, "a group"),
        "collective_seq_id": 0 if is_message else number,
        "p2p_seq_id": number if is_message else 0,
        "profiling_name": f"nccl:{name}",
        "time_created_ns": 1_758_000_000 * 10**9 + 1000 * (number + 100 * is_message),
        "input_sizes": [[256, 4 + rank * (name == "all_to_all")]],
        "input_dtypes": ["BFloat16"],
        "state": "completed" if is_done else "scheduled",
        "is_p2p": is_message,
    }


def dump(rank, entries, **last):
    """`last` has the number of its last operation in each group without entries, by _NAME."""
    names = groups_of(rank)
    return {
        "version": "2.9",
        "pg_config": {name: {"name": name, "ranks": str(list(GROUPS[name]))} for name in names},
        "pg_status": {
            str(i): {"last_enqueued_collective": last.get(f"_{name}", 1)}
            for i, name in enumerate(names)
        },
        "entries": [entry(rank, *each) for each in entries],
    }


def stuck_behind(stopped):
    """The second stage waits in an all-to-all for those ranks, and the first for the second."""
    dumps = {rank: dump(rank, [(str(10 + rank), "recv 0<-1", 31)], _3=50) for rank in range(4)}
    for rank in range(4, 8):
        queued = [("4", "all_to_all", 71), (str(6 + rank), "send 1->0", 31)]
        dumps[rank] = dump(rank, [] if rank in stopped else queued, _4=70, **{f"_{6 + rank}": 30})
    return dumps


def ending_of(dumps, save=lambda content: pickle.dumps(content, 2)):
    Path("dumps").mkdir(exist_ok=True)
    for rank, content in dumps.items():
        Path(f"dumps/nccl_trace_rank_{rank}").write_bytes(save(content))
    rankscope("import", "dumps", "-o", "job.h5")
    rankscope("check", "job.h5")
    return report()["ending"]


def test_a_real_time_out_names_the_rank_that_stopped_and_the_line_that_waits():
    """tests/programs/torch_ddp.py stop 20"""
    rankscope("import", RECORDED / "flight-recorder", "-o", "job.h5")
    ending = report()["ending"]
    assert (ending["hung"], ending["never_arrived"], ending["certain"]) == (True, [1], True)
    waiting = ending["ranks"][0]
    assert (waiting["function"], waiting["bytes"], waiting["for_ns"]) == ("ncclAllReduce", 4, None)
    assert "torch_ddp.py" in ending["stacks"][0]["stack"] and "had waited" not in report_text()


@pytest.mark.parametrize(
    "save",
    [
        lambda content: pickle.dumps(content, 2),
        lambda content: pickle.dumps(content, 5),
        lambda content: json.dumps(content).encode(),
    ],
)
def test_ranks_without_entries_are_placed_by_their_groups_statuses(save):
    ending = ending_of(stuck_behind({5, 6}), save)
    assert (ending["never_arrived"], ending["certain"]) == ([5, 6], True)
    assert [each["stuck"] for each in ending["ranks"]] == [r not in (5, 6) for r in range(8)]
    assert "never arrived at ncclAlltoAll (number 71)" in ending["summary"]


def test_a_rank_that_left_no_dump_is_the_suspect():
    dumps = stuck_behind({6})
    del dumps[6]
    ending = ending_of(dumps)
    assert (ending["never_arrived"], ending["ranks"][6]["place"]) == ([6], "no_data")


def test_a_gpu_that_has_not_finished_what_its_partners_have_is_named_although_its_host_went_on():
    dumps = stuck_behind({5})
    dumps[7]["entries"].insert(0, entry(7, "4", "all_reduce", 69))
    ending = ending_of(dumps)
    assert ending["never_arrived"] == [5, 7] and "suspect its GPU" in ending["ranks"][7]["doing"]


def test_a_rank_in_another_collective_than_the_rest_is_named():
    dumps = {r: dump(r, [("0", "all_reduce", 8, True), ("0", "all_reduce", 9)]) for r in range(8)}
    dumps[2]["entries"][1] = entry(2, "0", "_all_gather_base", 9)
    assert ending_of(dumps)["never_arrived"] == [2]


def test_finished_batches_and_finished_jobs_are_no_hang():
    """The messages of a batch stay "scheduled" for ever."""
    dumps = {rank: dump(rank, [("0", "all_reduce", 9, True)]) for rank in range(8)}
    batch = entry(0, "10", "send 0->1", 3)
    dumps[0]["entries"] += [
        batch,
        batch | {"profiling_name": "nccl:coalesced", "state": "completed"},
    ]
    assert not ending_of(dumps)["hung"]


def gloo_dumps(launched, retired):
    """As PyTorch 2.13 writes them: no entry is ever "completed", and no group is listed."""

    def reduction(rank, number):
        own = {"profiling_name": "gloo:all_reduce", "retired": number <= retired}
        return entry(rank, "0", "all_reduce", number) | own

    return {
        rank: {
            "version": "2.10",
            "pg_config": {"": {"name": "", "ranks": "[]"}},
            "entries": [reduction(rank, number + 1) for number in range(count)],
        }
        for rank, count in enumerate(launched)
    }


def test_gloos_retired_collectives_are_no_hang():
    assert not ending_of(gloo_dumps([10, 10, 10], retired=10))["hung"]


@pytest.mark.parametrize("retired", [10, 12], ids=["waiting", "timed out"])
def test_gloo_waits_in_the_first_collective_that_a_rank_has_not_launched(retired):
    ending = ending_of(gloo_dumps([12, 10, 12], retired))
    assert "rank 1 never arrived at gloo:all_reduce (number 11" in ending["summary"]
    assert "had not finished" not in ending["ranks"][1]["doing"]


def test_a_pickle_that_would_run_code_is_refused_and_runs_none():
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    Path("dump_0").write_bytes(pickle.dumps(dump(0, []) | {"more": Payload()}, 2))
    result = rankscope("import", "dump_0", "-o", "job.h5", status=1)
    assert "dump_0: its pickle holds more than plain data" in result.stderr
    assert os.listdir() == ["dump_0"]
