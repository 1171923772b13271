"""Two ranks that fill most tables, on the CUDA double. With "hang", rank 1 then never arrives."""

import ctypes
import os
import subprocess
import sys
import time

from mpi4py import MPI

import fake_gpu as gpu
import fake_nccl as nccl

world = MPI.COMM_WORLD
rank = world.rank
gpu.start(rank)
subprocess.run(
    [
        sys.executable,
        "-c",
        "import fake_gpu as g; g.start(0); g.launch('child', 1000); g.synchronize()",
    ],
    check=True,
)
backwards, devices = world.Split(0, -rank), nccl.Communicator()
nvtx = ctypes.CDLL("./nvtx.so")
for _ in range(20):
    nvtx.push(b"step")
    gpu.copy(4096, gpu.MS // 10)
    gpu.launch("solve", (1 + 3 * rank) * gpu.MS)
    gpu.record_event(1)
    devices.call("AllReduce", 4000)
    gpu.synchronize()
    receive = backwards.Irecv(bytearray(8), MPI.ANY_SOURCE)
    backwards.Send(bytes(8), rank, 7)
    receive.Wait()
    world.Barrier()
    nvtx.pop()
if sys.argv[1] == "hang":
    if rank == 1:
        print(os.getpid(), flush=True)
        time.sleep(60)
    world.Barrier()
MPI.Finalize()
