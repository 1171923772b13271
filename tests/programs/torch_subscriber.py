"""After NCCL has started, opens CUPTI and subscribes to it, as JAX's profiler does."""

import ctypes
from pathlib import Path

import torch
import torch.distributed

DRIVER_CALLS = 1

torch.distributed.init_process_group("nccl", rank=0, world_size=1)
values = torch.ones(8, device="cuda")
torch.distributed.all_reduce(values)
torch.cuda.synchronize()

mapped = Path("/proc/self/maps").read_text().split()
cupti = ctypes.CDLL(next(word for word in mapped if "/libcupti.so" in word))
calls, handle = [], ctypes.c_void_p()
callback = ctypes.CFUNCTYPE(None)(lambda: calls.append(None))
print("subscribed:", cupti.cuptiSubscribe(ctypes.byref(handle), callback, None) == 0)
cupti.cuptiEnableDomain(1, handle, DRIVER_CALLS)
values += 1
cupti.cuptiUnsubscribe(handle)
print("called:", bool(calls), "sum:", values.sum().item())
torch.distributed.destroy_process_group()
