"""torch_watched.py healthy|loader|hang|spin|profiler SECONDS: two-rank training of a small GPT-2.
After a third of that time, rank 1's loader turns slow, or sleeps or spins for good. With the last,
the loader turns slow too, but torch.profiler has been used before."""

import os
import sys
import time

import torch
import torch.distributed as dist
from transformers import GPT2Config, GPT2LMHeadModel

fault, seconds = sys.argv[1], float(sys.argv[2])
rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
os.environ["NCCL_HOSTID"] = f"host{rank}"  # lets the ranks share one GPU
dist.init_process_group("nccl", rank=rank, world_size=2)
configuration = GPT2Config(n_layer=2, n_embd=256, n_head=4, vocab_size=2048)
model = torch.nn.parallel.DistributedDataParallel(GPT2LMHeadModel(configuration).cuda())
optimizer = torch.optim.AdamW(model.parameters())


def tokenize_slowly(pause_s):
    if fault == "hang":
        time.sleep(pause_s)
    end = time.perf_counter() + pause_s
    while time.perf_counter() < end:
        pass


def load(has_fault):
    if has_fault and fault != "healthy":
        tokenize_slowly(1e6 if fault in ("hang", "spin") else 0.03)
    return torch.randint(2048, (8, 256))


def step(has_fault=False):
    tokens = load(has_fault).cuda()
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()


step()
if fault == "profiler":
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        step()
    assert any("nccl" in event.name for event in profiler.events())
print("started", flush=True)
start, passed = time.monotonic(), torch.zeros(1, device="cuda")
while passed.item() < seconds:
    step(rank == 1 and passed.item() > seconds / 3)
    dist.all_reduce(passed.fill_(time.monotonic() - start), dist.ReduceOp.MAX)
dist.destroy_process_group()
