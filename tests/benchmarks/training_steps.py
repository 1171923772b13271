"""The work that training.py times. For each name on its input, this prints the least time of a few
steps of that work. The models are GPT-2 (124M) with random weights, and with RANK a small one."""

import os
import sys
import time
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel

IS_PARALLEL = "RANK" in os.environ
SMALL = {"n_layer": 4, "n_embd": 256, "n_head": 4, "vocab_size": 2048}
RANGES = 1000

with torch.device("cuda"):
    model = trained = GPT2LMHeadModel(
        GPT2Config(**SMALL) if IS_PARALLEL else GPT2Config()
    ).bfloat16()
if IS_PARALLEL:
    torch.distributed.init_process_group(
        "nccl", Path("meeting").resolve().as_uri(), rank=int(os.environ["RANK"]), world_size=2
    )
    trained = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
tokens = torch.randint(2000, (16, 1024), device="cuda")
right_side = torch.rand(1, 1, 1024, 1024, device="cuda")


def step(batch):
    trained.train()(batch, labels=batch).loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def decode():
    model.eval().generate(tokens[:1, :16], min_new_tokens=2, max_new_tokens=2, pad_token_id=0)


def solve():
    """Conjugate gradients for Poisson's equation. The host waits for each dot product."""
    x, residual, direction = torch.zeros_like(right_side), right_side.clone(), right_side.clone()
    norm = residual.square().sum().item()
    for _ in range(20):
        image = 4 * direction - sum(direction.roll(by, axis) for by in (1, -1) for axis in (2, 3))
        image += direction
        length = norm / (direction * image).sum().item()
        x.add_(direction, alpha=length)
        residual.sub_(image, alpha=length)
        earlier, norm = norm, residual.square().sum().item()
        direction = residual.add(direction, alpha=norm / earlier)


def mark():
    for _ in range(RANGES):
        torch.cuda.nvtx.range_push("a range")
        torch.cuda.nvtx.range_pop()


WORK = {
    "training": lambda: step(tokens[:1, :256]),
    "decoding": decode,
    "solver": solve,
    "ranges": mark,
    "large batches": lambda: step(tokens),
}


def seconds_of(work):
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def pin():
    """Cores differ in speed, so a rank keeps to one in all jobs. Tracers' threads stay free."""
    core = sorted(os.sched_getaffinity(0))[-1 - int(os.environ.get("RANK", 0))]
    for task in Path("/proc/self/task").iterdir():
        if int(task.name) == os.getpid() or (task / "comm").read_text().startswith("pt_autograd"):
            os.sched_setaffinity(int(task.name), {core})


def own_threads_s():
    """The CPU time of rankscope's threads."""
    tasks = [
        task
        for task in Path("/proc/self/task").iterdir()
        if "rankscope" in (task / "comm").read_text()
    ]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


for name in map(str.strip, sys.stdin):
    if name == "warm up":  # for long enough that rankscope pauses kernels between windows
        result = sum(seconds_of(WORK["training"]) for _ in range(30))
        pin()
    elif name == "threads":
        before = own_threads_s()
        seconds = sum(seconds_of(WORK["training"]) for _ in range(40))
        result = (own_threads_s() - before) / seconds
    else:
        result = min(seconds_of(WORK[name]) for _ in range(2 + (name == "large batches")))
    if name == "large batches":
        torch.cuda.empty_cache()
    print("result:", result, flush=True)
if IS_PARALLEL:
    torch.distributed.destroy_process_group()
