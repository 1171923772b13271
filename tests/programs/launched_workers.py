"""launched_workers.py STYLE: three workers, as that launcher starts them. Rank 2 is slow.

The styles "worker" and "told" are single workers: one has its rank in LOCAL_RANK, and the other as
an argument. With HELPERS set, each worker has a child that uses the GPU too. With
ASKS_MPI, each process that is started anew loads a library of PyTorch's name, and starts MPI."""

import ctypes
import importlib
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import fake_gpu as gpu

SIZE, STEPS = 3, 12
MEETING = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}


def start(*words, **variables):
    own = {name: str(value) for name, value in variables.items()}
    command = [sys.executable, __file__, *map(str, words)]
    return subprocess.Popen(command, env=os.environ | own, stdin=subprocess.PIPE)


def train(rank, variables=None):
    gpu.start(rank)
    import fake_nccl as nccl  # NCCL's plug-in is named only once CUDA has started

    os.environ.update(variables or {})
    nccl.rank, nccl.size = rank, SIZE
    world = nccl.Communicator()
    helpers = [start("helper", rank)] if "HELPERS" in os.environ else []
    for _ in range(STEPS):
        gpu.launch(
            f"forward{rank}" if "NAMED" in os.environ else "forward",
            (30 if rank == 2 else 10) * gpu.MS,
        )
        world.call("AllReduce", 1 << 20)
        gpu.synchronize()
    assert not any(helper.wait() for helper in helpers)
    if "LINGER" in os.environ:
        print(os.getpid(), flush=True)
        while not Path("end").exists():
            time.sleep(0.01)


def main(style, *arguments):
    workers = []
    if "ASKS_MPI" in os.environ:
        ctypes.CDLL("libtorch_cpu.so")
        assert importlib.import_module("mpi4py.MPI").COMM_WORLD.size == 1
    if style == "worker":
        train(int(os.environ["LOCAL_RANK"]))
    elif style == "told":
        train(int(arguments[0]))
    elif style == "helper":
        gpu.start(int(arguments[0]))
        gpu.launch(f"decode{arguments[0]}", gpu.MS)
        gpu.synchronize()
    elif style == "deepspeed":
        gpu.start(0)  # it counts the GPUs
        shared = dict(MEETING, WORLD_SIZE=SIZE, LOCAL_SIZE=SIZE)
        workers = [start("worker", RANK=i, LOCAL_RANK=i, **shared) for i in range(SIZE)]
    elif style == "lightning":
        os.environ.update(MEETING, WORLD_SIZE=str(SIZE), NODE_RANK="0", LOCAL_RANK="0")
        workers = [start("worker", LOCAL_RANK=i) for i in range(1, SIZE)]
        train(0)
    elif style == "ray":
        workers = [start("idle") for _ in range(SIZE)]
        for rank, worker in enumerate(reversed(workers)):
            worker.stdin.write(b"%d\n" % rank)
            worker.stdin.close()
    elif style == "idle":
        rank = input()
        train(int(rank), dict(MEETING, RANK=rank, LOCAL_RANK="0", WORLD_SIZE=str(SIZE)))
    else:
        context = multiprocessing.get_context(style)
        for rank in reversed(range(SIZE)):
            context.Process(target=train, args=(rank,)).start()
    assert not any(worker.wait() for worker in workers)


if __name__ == "__main__":
    main(*sys.argv[1:])
