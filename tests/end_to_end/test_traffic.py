"""The traffic of a real MPI program whose every byte is known, through the Python package."""

import io

import numpy as np
import pytest
from matplotlib import pyplot

import rankscope
from harness import RANKSCOPE, profile, python
from simulator import Job, fault_on, simulate

PROGRAM = """
    right, left = (rank + 1) % 3, (rank - 1) % 3
    backwards = world.Split(0, -rank)
    world.Sendrecv(bytes(1000 + rank), right, recvbuf=bytearray(9999), source=left)
    world.Send(bytes(50), MPI.PROC_NULL)
    if rank == 0:
        backwards.Isend([bytes(800), MPI.DOUBLE], 0).Wait()
        again = world.Send_init(bytes(7), 1)
        for _ in range(3):
            again.Start()
            again.Wait()
    if rank == 1:
        for _ in range(3):
            world.Recv(bytearray(99), MPI.ANY_SOURCE)
        time.sleep(0.5)
        world.Send(bytes(1 << 22), 0)
    if rank == 0:
        world.Recv(bytearray(1 << 22), 1)
    if rank == 2:
        backwards.Recv([bytearray(800), MPI.DOUBLE], 2)
    window = MPI.Win.Allocate(64, comm=world)
    window.Fence()
    if rank == 2:
        window.Put(bytes(16), 1)
        window.Get(bytearray(40), 0)
    window.Fence()
    world.Allgather(bytes(100), bytearray(300))
"""


def test_the_matrices_have_every_message_of_a_real_program_and_no_more():
    profile(3, *python(PROGRAM))
    with rankscope.open("job.h5", command=RANKSCOPE) as trace:
        ranks, nodes, curve = trace.traffic(), trace.traffic("nodes"), trace.bandwidth_curve()
    sizes = [[0, 1000 + 3 * 7, 800 + 40], [1 << 22, 0, 1001], [1002, 16, 0]]
    assert ranks.matrix("bytes").tolist() == sizes
    assert ranks.matrix("messages").tolist() == [[0, 4, 2], [1, 0, 1], [1, 1, 0]]
    assert nodes.matrix().tolist() == [[np.sum(sizes)]]
    assert ranks.matrix("waiting_ns")[1, 0] > 0.3e9

    largest = ranks.bandwidth[0]
    assert (largest["timed_bytes"], largest["operation"]) == (1 << 22, "MPI messages")
    assert largest["transfer_ns"] < 0.25e9  # the sender's sleep is not in it
    collectives = [(row["operation"], row["bytes"]) for row in ranks.bandwidth if row["collective"]]
    assert collectives == [("MPI_Allgather", 3 * 300)]
    assert curve.lines[0].get_xydata()[-1].tolist() == [1 << 22, largest["bytes_per_s"]]
    pyplot.close("all")


def test_the_map_shows_who_is_waited_for_and_keeps_names_as_text():
    def edit(_, strings):
        strings["$\\x$"] = strings.pop("node0000")

    simulate(
        Job("allreduce", 200, 4, startup_ns=0, faults=(fault_on([77], "host_work"),)), edit=edit
    )
    with rankscope.open("job.h5", command=RANKSCOPE) as trace:
        by_rank, by_node = trace.traffic_map(), trace.traffic_map(between="nodes")
        with pytest.raises(ValueError, match="no amount 'waiting', only bytes"):
            trace.traffic_map("waiting")
        with pytest.raises(ValueError, match="no traffic between 'hosts', only ranks"):
            trace.traffic("hosts")
        with pytest.raises(ValueError, match="has no bandwidth"):
            trace.bandwidth_curve()
    for axes, side, late in (by_rank, 100, 77 // 2), (by_node, 50, 77 // 4):
        cells = axes.images[0].get_array()
        assert cells.shape == (side, side) and cells.sum(axis=1).argmax() == late
    assert (by_rank.get_ylabel(), by_node.get_xlabel()) == ("late rank", "waiting node")
    by_node.figure.savefig(io.BytesIO())
    pyplot.close("all")
