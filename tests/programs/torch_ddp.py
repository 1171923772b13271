"""An ordinary data-parallel training script, for torchrun or mpirun. Prints rank 0's losses.

torch_ddp.py even|longer|loader|gc|skip|stop STEPS [FOLDER]: rank 1 has longer inputs, a slow loader
or much garbage. Or, in the last step but two, it skips the reduction of the loss, or stops before
it until the other rank has timed out. With FOLDER, torch.profiler saves its traces there."""

import datetime
import gc
import os
import sys
import time

import torch
import torch.distributed as dist

mode, steps = sys.argv[1], int(sys.argv[2])
rank, size = globals().get("spawned_as") or (
    int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"]),
    int(os.environ.get("WORLD_SIZE") or os.environ["OMPI_COMM_WORLD_SIZE"]),
)
os.environ["NCCL_HOSTID"] = f"host{rank}"  # lets the ranks share one GPU
timeout = datetime.timedelta(seconds=15) if mode == "stop" else None
dist.init_process_group("nccl", rank=rank, world_size=size, timeout=timeout)

torch.manual_seed(0)
width = 512
layers = [
    layer
    for _ in range(4)
    for layer in (torch.nn.Linear(width, width), torch.nn.GELU(), torch.nn.LayerNorm(width))
]
model = torch.nn.parallel.DistributedDataParallel(
    torch.nn.Sequential(*layers).cuda(), bucket_cap_mb=2
)
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
torch.manual_seed(rank)
tokens = 8192 * (6 if (mode, rank) == ("longer", 1) else 1)
heap = [[i] for i in range(500_000 * ((mode, rank) == ("gc", 1)))]
profiler = sys.argv[3:] and torch.profiler.profile(
    schedule=torch.profiler.schedule(wait=1, warmup=1, active=steps - 2, repeat=1),
    on_trace_ready=torch.profiler.tensorboard_trace_handler(sys.argv[3], use_gzip=True),
    with_stack=True,
)
if profiler:
    profiler.start()
for step in range(steps):
    if heap and step % 4 == 0:
        gc.collect()
    if (mode, rank) == ("loader", 1):
        time.sleep(0.03)
    batch = torch.randn(tokens, width, device="cuda")
    optimiser.zero_grad()
    loss = (model(batch) - batch).square().mean()
    loss.backward()
    optimiser.step()
    total = loss.detach()
    if (mode, rank, step) == ("stop", 1, steps - 3):
        time.sleep(60)
    if (mode, rank, step) != ("skip", 1, steps - 3):
        dist.all_reduce(total)
    value = total.item()
    if rank == 0:
        print(f"{value:.6f}", flush=True)
    if profiler:
        profiler.step()
dist.destroy_process_group()
