"""An ordinary data-parallel training script, for torchrun or mpirun. Prints rank 0's losses.

torch_ddp.py even|longer|loader|gc|skip STEPS: rank 1 has longer inputs, a slow loader or much
garbage, or skips the reduction of the loss in the last step but two."""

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
dist.init_process_group("nccl", rank=rank, world_size=size)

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
    if (mode, rank, step) != ("skip", 1, steps - 3):
        dist.all_reduce(total)
    value = total.item()
    if rank == 0:
        print(f"{value:.6f}", flush=True)
dist.destroy_process_group()
