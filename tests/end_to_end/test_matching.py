"""The matching in the file against what the payloads of random programs say."""

import json
from pathlib import Path

import pytest

from harness import built, profile, python, rankscope, report, script
from reading import RECEIVED, SENT, Trace

pytestmark = pytest.mark.each_mpi
ROUNDS = 60


def run_program(seed, ranks, *words, **options):
    profile(ranks, *script("random_program.py"), seed, ROUNDS, *words, **options)
    truths = [json.loads(Path(f"truth-{rank}.json").read_text()) for rank in range(ranks)]
    return {
        4 * size: (sender, receiver, tag)
        for receiver, truth in enumerate(truths)
        for size, sender, tag in truth
    }


def assert_true_to_payloads(trace, truth):
    """Returns the sizes of the matched messages."""
    pairs, _ = trace.messages()
    for send, receive in pairs:
        assert send.bytes == receive.bytes
        assert truth[send.bytes] == (send.rank, receive.rank, receive.tag)
    for rows in trace.collectives().values():
        assert len({(row.function, row.bytes) for row in rows}) == 1
    return {send.bytes for send, _ in pairs}


@pytest.mark.parametrize("seed", range(6))
def test_every_message_meets_its_receive(seed):
    truth = run_program(seed, 2 + seed % 3)
    trace = Trace()
    assert len(truth) > 200
    assert assert_true_to_payloads(trace, truth) == set(truth)
    trace.assert_all_matched()


@pytest.mark.parametrize("seed", range(6, 10))
def test_dropped_records_lose_only_their_own_messages(seed):
    shim = {"LD_PRELOAD": built("tests/libstalled_disk.so")}
    truth = run_program(seed, 3, "drop", flags=["--buffer", "256KiB"], env=shim)
    trace = Trace()
    sent, received = ({row.bytes for row in trace.events(event)} for event in (SENT, RECEIVED))
    assert assert_true_to_payloads(trace, truth) == sent & received
    assert 0 < len(sent & received) < len(truth)

    gaps = trace.rows("gaps")
    assert sum(gap.dropped for gap in gaps) == sum(p.dropped for p in trace.rows("processes")) > 0
    for size, (sender, receiver, _) in truth.items():
        for kept, rank in (sent, sender), (received, receiver):
            assert size in kept or any(gap.rank == rank for gap in gaps)


@pytest.mark.parametrize(
    "receiving",
    [
        "MPI.Request.Waitall([world.Probe(1, tag) and world.Irecv(room, 1, tag) for tag in tags])",
        "[world.Probe(1, tag) for tag in tags]; [world.Recv(room, 1, tag) for tag in tags]",
        "MPI.Request.Waitall([world.Mprobe(1, tag).Irecv(room) for tag in tags])",
        "[world.Probe(1, tag) and world.Probe(1, tag) and world.Recv(room) for tag in tags]",
    ],
    ids=["posted in turn", "probed first", "matched", "probed twice"],
)
def test_each_of_several_probes_waits_for_its_own_message(receiving):
    source = f"""
        room, tags = bytearray(0), (7, 8)
        if rank == 0:
            {receiving}
        else:
            time.sleep(0.3)
            for tag in tags:
                world.Send(room, 0, tag)
    """
    profile(2, *python(source))
    trace = Trace()
    probe, send = (trace.rows("mpi", rank)[1] for rank in range(2))
    assert report()["waiting"]["late_sender_ns"] >= send.start - probe.start


@pytest.mark.parametrize(
    "begin", ["Irecv(room, 1) if rank == 0 else world.Isend(room, 0)", "Ibarrier()"]
)
def test_a_loop_that_asks_for_a_requests_status_waits_for_the_partner(begin):
    source = f"""
        room = bytearray(0)
        time.sleep(0.3 * rank)
        request = world.{begin}
        while not request.Get_status():
            pass
        request.Wait()
    """
    profile(2, *python(source))
    trace = Trace()
    early, late = (trace.rows("mpi", rank)[1] for rank in range(2))
    assert report()["waiting"]["total_ns"] >= 0.8 * (late.start - early.start)
    rankscope("check", "job.h5")
