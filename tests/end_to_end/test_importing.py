"""Importing what the real EZTrace records, and what the import needs of the machine."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from harness import RANKSCOPE, mpirun, needs, program, rankscope, report, report_text, run, start
from reading import Trace


@pytest.mark.system_mpi
def test_eztrace_gives_the_late_rank_and_says_what_it_lacks():
    mpirun(3, needs("eztrace"), "-t", "openmpi", program("late_ring"), "reduce")
    rankscope("import", "late_ring_trace", "-o", "job.h5")
    trace, first = Trace(), report()["findings"][0]
    assert (first["cause"], first["ranks"]) == ("host_work", [1])
    assert trace.calls(2)["MPI_Allreduce"] == 40
    pairs, _ = trace.messages()  # it has no end of a nonblocking receive
    assert [(send.rank, receive.rank, send.tag) for send, receive in pairs] == [(0, 1, 4)] * 20
    broadcasts = [row for row in trace.rows("mpi", function="MPI_Bcast") if row.sequence == 19]
    assert [trace.members(row.comm)[0] for row in broadcasts] == [[2, 0], [1], [2, 0]]
    assert "no certain partner" in " ".join(report_text().split())


def write_kineto(path, rank, kernels):
    rest = '"ts":%d,"args":{"correlation":%d}},'
    launch = '{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","dur":2,' + rest
    kernel = '{"ph":"X","cat":"kernel","name":"k","dur":4,' + rest
    with open(path, "w") as file:
        file.write(json.dumps({"distributedInfo": {"rank": rank}})[:-1] + ',"traceEvents":[')
        file.writelines(
            launch % (9 * i, i) + kernel % (9 * i + 3, i) for i in range(1, kernels + 1)
        )
        file.write("{}]}")


def peak_kib(*paths):
    words = [needs("/usr/bin/time"), "-f", "%M", RANKSCOPE, "import", *paths, "-o", "job.h5"]
    return int(run(*words).stderr.split()[-1])


def test_memory_does_not_grow_with_the_size_of_the_files():
    write_kineto("small.json", 0, 400_000)
    write_kineto("large.json", 0, 1_000_000)
    assert peak_kib("small.json") + 4 * 1024 > peak_kib("large.json")
    assert "1000000 kernels" in rankscope("check", "job.h5").stdout

    process = start(RANKSCOPE, "import", "large.json", "-o", "other.h5")
    while not list(Path().glob("other.h5.*/*")):
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    assert sorted(os.listdir()) == ["job.h5", "large.json", "small.json"]
