"""torch_spawn.py SCRIPT ARGUMENTS...: runs two workers, whose ranks are in no variable."""

import runpy
import sys

import torch.multiprocessing


def work(rank, words):
    sys.argv = words
    runpy.run_path(words[0], {"spawned_as": (rank, 2)})


if __name__ == "__main__":
    torch.multiprocessing.spawn(work, (sys.argv[1:],), nprocs=2)
