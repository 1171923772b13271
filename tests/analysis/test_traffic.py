"""The matrix of traffic and the bandwidths, against what the simulator's network was given."""

import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from harness import RANKSCOPE, mpirun, rankscope, report, report_text
from simulator import Job, fault_on, shapes, simulate
from simulator.machine import (
    COLLECTIVE,
    POSTED,
    RECEIVED,
    SENT,
    SYNCHRONISING,
    Machine,
)
from simulator.writing import write

pytestmark = pytest.mark.sanitized

MS, MB = 10**6, 10**6
FIRST, SECOND, THIRD = (np.array([rank]) for rank in range(3))


def planted(shape, ranks=16, edit=None):
    """Writes a healthy job, and returns its machine."""
    case = shapes.healthy(1, shape, ranks)
    shapes.write(case, "job.h5", edit)
    return shapes.run_of(case.job, case.details).machine


def sent_in(machine, name_of=int):
    sizes, counts = Counter(), Counter()
    for route in machine.routes:
        for *ends, size in np.broadcast(route.senders, route.receivers, route.size):
            pair = tuple(map(name_of, ends))
            sizes[pair] += route.sent * int(size)
            counts[pair] += route.sent
    return +sizes, +counts


def amounts(matrix, key):
    return {(pair["from"], pair["to"]): pair[key] for pair in matrix["pairs"] if pair[key]}


@pytest.mark.parametrize("shape", ["particles", "pipeline", "experts"])
def test_each_pair_has_its_messages_and_each_operation_the_networks_bandwidth(shape):
    machine = planted(shape)
    whole = report("job.h5", "--all-pairs")
    traffic = whole["traffic"]
    for level, name_of in ("ranks", int), ("nodes", lambda rank: f"node{machine.node[rank]:04}"):
        found = amounts(traffic[level], "bytes"), amounts(traffic[level], "messages")
        assert found == sent_in(machine, name_of)
        assert sum(amounts(traffic[level], "waiting_ns").values()) == whole["waiting"]["total_ns"]
    sizes = sent_in(machine, machine.node.__getitem__)[0]
    assert traffic["between_nodes"]["bytes"] == sum(sizes[a, b] for a, b in sizes if a != b)

    timed = [row for row in traffic["bandwidth"] if row["bytes_per_s"]]
    assert {row["collective"] for row in timed} == {False, True}
    for row in timed:
        ns_per_byte = machine.far_ns_per_byte if row["between_nodes"] else machine.near_ns_per_byte
        key = "bus_bytes_per_s" if row["collective"] else "bytes_per_s"
        assert row[key] == pytest.approx(1e9 / ns_per_byte, 0.06), row


def test_collectives_have_no_pairs_of_bytes_and_the_whole_buffer_as_their_size():
    machine = planted("fsdp")
    traffic = report()["traffic"]
    assert (traffic["total"]["bytes"], traffic["total"]["messages"]) == (0, 0)
    rows = traffic["bandwidth"][:2]
    assert [row["operation"] for row in rows] == ["ncclAllGather", "ncclReduceScatter"]
    for row in rows:
        assert row["bus_bytes_per_s"] == pytest.approx(1e9 / machine.far_ns_per_byte, 0.02)
        assert row["bus_bytes_per_s"] / row["bytes_per_s"] == pytest.approx(15 / 16, 1e-4)


def test_all_wait_for_the_late_member_of_a_collective():
    simulate(Job("allreduce", 8, startup_ns=0, faults=(fault_on([5], "host_work", 0.5),)))
    cells = np.array(report()["traffic"]["ranks"]["cells"]["waiting_ns"])
    late_ns = (24 * 0.5 - 23 * (0.15 - 0.04)) * 300e6  # the optimiser hides some host work
    assert np.delete(cells[5], 5) == pytest.approx([late_ns] * 7, 0.05)
    assert np.delete(cells, 5, axis=0).sum() < 0.01 * cells.sum()


def scripted(script, ranks=3, clock_error_ns=0):
    """The rows of bandwidth of a job without noise, in which `script` makes one round's calls."""
    machine = Machine(ranks, 0, 0, 0)
    machine.mpi(machine.all, "MPI_Init")
    for sequence in range(3):
        machine.now[:] = machine.now.max() + MS
        script(machine, machine.now[0], {"comm": 0, "tag": 0, "sequence": sequence})
    machine.mpi(machine.all, "MPI_Finalize")
    job = Job("scripted", ranks, clock_error_ns=clock_error_ns)
    return report(write(SimpleNamespace(job=job, machine=machine)))["traffic"]["bandwidth"]


def call(machine, who, function, start, end, **columns):
    machine.now[who] = start - 300
    machine.mpi(who, function, until=end, cost_ns=0, **columns)


def late_sender(machine, now, message, receiver=SECOND):
    message |= {"bytes": MB}
    call(
        machine,
        FIRST,
        "MPI_Send",
        now + 9 * MS,
        now + 10 * MS,
        event=SENT,
        peer=receiver,
        **message,
    )
    call(machine, receiver, "MPI_Recv", now, now + 10 * MS, event=RECEIVED, peer=0, **message)


def late_receiver(machine, now, message, send_ns=10 * MS):
    message |= {"bytes": MB}
    call(machine, FIRST, "MPI_Send", now, now + send_ns, event=SENT, peer=1, **message)
    call(
        machine, SECOND, "MPI_Recv", now + 9 * MS, now + 10 * MS, event=RECEIVED, peer=0, **message
    )


def already_there(machine, now, message):
    late_receiver(machine, now, message, send_ns=MS)


def probed(machine, now, message):
    message |= {"bytes": MB}
    call(machine, FIRST, "MPI_Send", now + 9 * MS, now + 10 * MS, event=SENT, peer=1, **message)
    call(machine, SECOND, "MPI_Probe", now, now + 9.01 * MS, comm=0, peer=0, tag=0)
    call(
        machine,
        SECOND,
        "MPI_Recv",
        now + 9.02 * MS,
        now + 10 * MS,
        event=RECEIVED,
        peer=0,
        **message,
    )


def several(*sends, wait_ns=MS, end_ns=10 * MS):
    """Rank 1 completes all in one call. Each send has a rank, a time and a size."""

    def script(machine, now, message):
        for tag, (sender, start_ns, size) in enumerate(sends):
            columns = message | {"tag": tag, "bytes": size, "request": tag}
            posted, sent = now + 1000 * tag, now + start_ns
            call(
                machine,
                SECOND,
                "MPI_Irecv",
                posted,
                posted + 500,
                event=POSTED,
                peer=sender,
                **columns,
            )
            call(machine, sender, "MPI_Isend", sent, sent + 500, event=SENT, peer=1, **columns)
            times = np.array([now + wait_ns]), np.array([now + end_ns])
            machine.note("requests", SECOND, *times, event=RECEIVED, peer=sender, **columns)
        call(machine, SECOND, "MPI_Waitall", now + wait_ns, now + end_ns)

    return script


@pytest.mark.parametrize(
    ("script", "bandwidths"),
    [
        pytest.param(late_sender, [1e9], id="late sender"),
        pytest.param(late_receiver, [1e9], id="late receiver"),
        pytest.param(already_there, [0], id="it had arrived"),
        pytest.param(probed, [0], id="a probe ends before the transfer"),
        pytest.param(several((FIRST, MS, MB), wait_ns=9.9 * MS), [0], id="behind other work"),
        pytest.param(
            several((FIRST, 2 * MS, MB), (THIRD, 9 * MS, MB)), [1e9], id="another sender is late"
        ),
        pytest.param(
            several((FIRST, 2 * MS, 8 * MB), (THIRD, 3 * MS, 8)), [0] * 2, id="beside a larger"
        ),
        pytest.param(
            several(*((FIRST, 2 * MS + 1000 * i, MB) for i in range(8))), [1e9], id="a burst"
        ),
        pytest.param(several((FIRST, 2 * MS, MB), (FIRST, 9 * MS, MB)), [0], id="two far apart"),
    ],
)
def test_a_message_is_timed_only_while_it_moves(script, bandwidths):
    """Each moves at 1 GB/s, and 0 stands for no claim."""
    assert [row["bytes_per_s"] or 0 for row in scripted(script)] == pytest.approx(bandwidths, 0.01)


@pytest.mark.parametrize(
    ("function", "size", "bus_factor"),
    [
        ("MPI_Allreduce", MB, 1.5),
        ("MPI_Allgather", 4 * MB, 0.75),
        ("MPI_Alltoall", MB, 0.75),
        ("MPI_Reduce_scatter_block", MB, 0.75),
        ("MPI_Bcast", MB, 1),
        ("MPI_Alltoallv", MB, None),
    ],
)
def test_a_collective_has_the_bandwidths_of_nccl_tests_from_its_last_member_on(
    function, size, bus_factor
):
    def script(machine, now, columns):
        flags = 0 if function in ("MPI_Bcast", "MPI_Alltoallv") else SYNCHRONISING
        columns |= {"event": COLLECTIVE, "bytes": MB, "peer": 3, "flags": flags}
        call(machine, machine.all, function, now + 3 * MS * machine.all, now + 10 * MS, **columns)

    (row,) = scripted(script, 4)
    assert (row["operation"], row["count"], row["bytes"]) == (function, 12, 12 * size)
    expected = [1000 * size, 1000 * size * bus_factor] if bus_factor else [0, 0]
    assert [row["bytes_per_s"] or 0, row["bus_bytes_per_s"] or 0] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize(("error_ns", "is_timed"), [(1000, True), (MS, False), (-1, False)])
def test_no_bandwidth_is_claimed_that_the_clocks_cannot_vouch_for(error_ns, is_timed):
    (row,) = scripted(lambda *round: late_sender(*round, np.array([4])), 5, error_ns)
    assert row["between_nodes"] and bool(row["bytes_per_s"]) == is_timed


@pytest.mark.parametrize("size", [0, -1])
def test_without_sizes_there_are_messages_but_no_bandwidth(size):
    def edit(tables, _):
        for name in "mpi", "requests":
            tables[name]["bytes"][:] = size

    machine = planted("particles", edit=edit)
    traffic = report("job.h5", "--all-pairs")["traffic"]
    assert amounts(traffic["ranks"], "messages") == sent_in(machine)[1]
    assert {(row["bytes"], row["bytes_per_s"]) for row in traffic["bandwidth"]} == {(0, None)}
    text = report_text().partition("Traffic")[2]
    assert f"{sent_in(machine)[1].total()} messages, " in text and "B" not in text


def test_many_ranks_share_cells_and_the_heaviest_pair_stays_exact():
    def edit(tables, _):
        calls = tables["mpi"]
        ranks = np.repeat(np.arange(200), np.diff(calls["offsets"]))
        calls["bytes"] = np.where((ranks == 133) & (calls["peer"] == 134), 5000, 1000)

    simulate(Job("pipeline", 200, 4, seed=1), edit=edit)
    matrix = report()["traffic"]["ranks"]
    assert matrix["groups"][33] == {"first": 132, "last": 135, "count": 4}
    expected = np.diag([3 * 12 * 1000] * 50)
    expected[33, 33] += 12 * 4000
    assert matrix["cells"]["bytes"] == expected.tolist()
    assert len(matrix["pairs"]) <= 60 and matrix["pair_count"] >= 150
    assert "Of all pairs, rank 133 sends most to rank 134: 60.0 kB." in report_text()

    chosen = report("job.h5", "--ranks", "133-134")["traffic"]["ranks"]
    assert chosen["cells"]["bytes"] == [[0, 60_000], [0, 0]]
    assert amounts(chosen, "messages") == {(132, 133): 12, (133, 134): 12, (134, 135): 12}
    for flags in [], ["--all-pairs"]:
        shared = mpirun(3, RANKSCOPE, "report", "--json", "job.h5", *flags).stdout
        assert json.loads(shared)["traffic"] == report("job.h5", *flags)["traffic"]


def test_a_part_of_the_run_has_only_its_messages():
    scripted(late_sender)
    (row,) = report("job.h5", "--time", "12.5ms:")["traffic"]["bandwidth"]
    assert (row["count"], row["bytes_per_s"]) == (2, pytest.approx(1e9))


def test_a_job_without_communication_has_no_traffic():
    simulate(Job("allreduce", 1))
    assert report()["traffic"] is None and "Traffic" not in report_text()


def test_all_pairs_are_only_for_json():
    assert "goes with --json" in rankscope("report", "job.h5", "--all-pairs", status=2).stderr
