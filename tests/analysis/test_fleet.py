"""`rankscope fleet` on simulated jobs whose ranks lie on planted nodes."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import RECORDED, rankscope
from simulator import shapes


def write_job(name, seed, fault, node, **attributes):
    """The late ranks are on that node and its GPU, and each other rank has a node of its own."""
    case = shapes.planted(seed, "ddp", 4, fault)

    def place(tables, strings):
        names = [node if rank in case.culprits else f"good{rank}" for rank in range(4)]
        hosts = np.array([strings[name] for name in names])
        tables["processes"]["host"] = tables["gpus"]["host"] = hosts
        tables["gpus"]["uuid"] = np.array([strings[f"GPU-{name}"] for name in names])

    Path(name).parent.mkdir(exist_ok=True)
    shapes.write(case, name, place)
    with h5py.File(name, "r+") as file:
        file.attrs.update(attributes)


def test_what_was_slow_in_several_jobs_is_ranked_and_excluded():
    for seed in range(3):
        write_job(f"day {seed}/hot.h5", seed, "throttled_gpu", "hot")
    for seed in range(2):
        write_job(f"day {seed}/odd.h5", seed, "throttled_gpu", "$(odd)")
        write_job(f"day {seed}/logging.h5", 0, "host_steady", "first")
    write_job("once.h5.kept", 4, "throttled_gpu", "once")
    Path("once.h5").symlink_to("once.h5.kept")
    Path("day 0/other.h5").write_text("no trace")
    result = rankscope("fleet", ".", "--json")
    fleet = json.loads(result.stdout)
    assert (fleet["jobs"], fleet["left_out"]) == (8, 1) and "other.h5" in result.stderr
    assert [(each["gpu"], each["slow_jobs"]) for each in fleet["gpus"]] == [
        ("GPU-hot", 3),
        ("GPU-$(odd)", 2),
    ]
    assert [(each["node"], each["certain"]) for each in fleet["nodes"]] == [
        ("hot", True),
        ("$(odd)", True),
        ("first", False),
    ]
    assert fleet["exclude"] == ["hot"]
    assert rankscope("fleet", ".").stdout.endswith("\n--exclude=hot\n")
    assert "No GPU or node was slow" in rankscope("fleet", "once.h5").stdout


@pytest.mark.parametrize(
    ("commands", "excluded"),
    [
        (["./app monday.in", "/home/a/app tuesday.in"], []),
        (["python3 -u train.py", "python3 -u solve.py"], ["first"]),
    ],
)
def test_a_program_is_known_by_its_name_and_not_by_its_arguments(commands, excluded):
    for number, command in enumerate(commands):
        write_job(f"{number}.h5", 0, "host_steady", "first", command=command)
    assert json.loads(rankscope("fleet", ".", "--json").stdout)["exclude"] == excluded


def test_a_snapshot_counts_only_where_its_job_has_no_other_file():
    write_job("early.h5", 0, "throttled_gpu", "cold", job_id="a", snapshot=1)
    write_job("job.h5", 0, "throttled_gpu", "hot", job_id="a")
    write_job("running.h5", 0, "throttled_gpu", "hot", job_id="b", snapshot=1)
    fleet = json.loads(rankscope("fleet", ".", "--json").stdout)
    assert (fleet["jobs"], fleet["exclude"]) == (2, ["hot"])


def test_a_trace_without_nodes_is_not_left_out_in_silence():
    rankscope("import", RECORDED / "flight-recorder", "-o", "dump.h5")
    assert "dump.h5 names no nodes" in rankscope("fleet", ".", status=1).stderr


def test_nothing_to_read_is_an_error():
    assert "No such file" in rankscope("fleet", "missing", status=1).stderr
