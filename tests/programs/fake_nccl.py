"""A stand-in for NCCL 2.28 on the CUDA double. It tells the profiler what NCCL does, in its order.

A kernel ends soon after its last partner has started. The double must know that at the launch, so
a launch waits for the partners' launches; a kernel whose partners do not come runs for an hour."""

import contextlib
import ctypes as c
import itertools
import os
import struct
import time
from collections import Counter
from pathlib import Path

from fake_gpu import _driver as driver

# A program that has its rank from elsewhere sets these itself.
rank = int(
    os.environ.get("RANK")
    or os.environ.get("OMPI_COMM_WORLD_RANK")
    or os.environ.get("PMI_RANK", 0)
)
size = int(
    os.environ.get("WORLD_SIZE")
    or os.environ.get("OMPI_COMM_WORLD_SIZE")
    or os.environ.get("PMI_SIZE", 1)
)
TRANSFER_NS, PATIENCE_S, HOUR_NS = 200_000, 20, 3600 * 10**9
KERNEL = b"_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE"
SYMMETRIC_KERNEL = b"_Z40ncclSymkDevKernel_AllReduce_AGxLL_R_sum_f3221ncclSymkDevWorkArgs4K"
SCHEMAS = {"AllGather": 4, "AllReduce": 5, "Broadcast": 6, "Send": 9, "Recv": 10, "AlltoAll": 16}
GROUP, COLLECTIVE, MESSAGE, LAUNCH = (1 << bit for bit in range(8, 12))
LENGTH = c.CFUNCTYPE(c.c_int64, c.c_int64)
POSTS = Path(".posts")
P = c.c_void_p


class Profiler(c.Structure):
    _fields_ = (
        ("name", P),
        ("init", c.CFUNCTYPE(c.c_int, P, c.c_uint64, P, P, c.c_int, c.c_int, c.c_int, P)),
        ("start", c.CFUNCTYPE(c.c_int, P, P, P)),
        ("stop", c.CFUNCTYPE(c.c_int, P)),
        ("change", P),
        ("finalize", c.CFUNCTYPE(c.c_int, P)),
    )


plugin = os.environ.get("NCCL_PROFILER_PLUGIN")
library = plugin and c.CDLL(plugin)
tables = [
    name for name in (f"ncclProfiler_v{n}" for n in range(8, 4, -1)) if hasattr(library, name)
]
profiler = plugin and Profiler.in_dll(library, tables[0])
wanted, handles = c.c_int(), itertools.count(1)
pending, depth, capture = [], 0, None


class Communicator:
    """`members` are ranks, in the order of their places."""

    def __init__(self, identity=1, members=None, place=None, ordinal=0):
        self.identity, self.members = identity, list(members or range(size))
        self.place = self.members.index(rank) if place is None else place
        self.counts, self.context, self.ordinal = Counter(), P(), ordinal
        self.posts_as, self.path = identity, "usual"  # or "symmetric", or "copy engines"
        driver.double_set_device(ordinal)
        context, mask, count = c.byref(self.context), c.byref(wanted), len(self.members)
        if plugin:
            assert profiler.init(context, identity, mask, None, 1, count, self.place, None) == 0
        POSTS.mkdir(exist_ok=True)

    def destroy(self):
        if plugin:
            profiler.finalize(self.context)

    def tell(self, kind):
        handle, captured = P(), capture is not None
        details = struct.pack("iP?", 0, 0, captured) if kind == COLLECTIVE else b""
        event = struct.pack("QPiPNP", kind, 0, self.place, 0, 0, 0)
        event += details or struct.pack("P?", 0, captured) + bytes(8)
        event += bytes(128)
        if wanted.value & kind:
            assert profiler.start(self.context, c.byref(handle), event) == 0
        return handle

    def call(self, name, length, peer=0):
        """As in NCCL, what follows the size is the peer, the root or a reduction's number."""
        payload = struct.pack("QQi4x", self.identity, length, peer)
        payload = payload[:16] if name in ("AllGather", "AlltoAll") else payload
        schema, function = c.c_uint64(SCHEMAS[name] + (1 << 24)), f"nccl{name}".encode()
        driver.double_nccl_range(function, schema, payload, c.c_size_t(len(payload)))
        with group():
            if not pending:
                self.tell(GROUP)
            for _ in range(2 * len(self.members) if name == "AlltoAll" else 1):
                self.tell(MESSAGE if name in ("Send", "Recv", "AlltoAll") else COLLECTIVE)
            pending.append((self, name, length, peer))
        driver.double_nccl_range_end()

    def post(self, name, length, peer, start_ns):
        """Returns the files in which its partners post their starts."""
        ends = {"Send": (self.place, peer), "Recv": (peer, self.place)}.get(name)
        self.counts[name if ends else "", ends] += 1
        stem = f"{self.posts_as} {ends} {self.counts[name if ends else '', ends]} {length}"
        os.symlink(str(start_ns), POSTS / f"{stem} {self.place}")
        return [POSTS / f"{stem} {p}" for p in ([peer] if ends else range(len(self.members)))]


def length_of(calls, start_ns):
    posts = [post for comm, *call in calls for post in comm.post(*call, start_ns)]
    deadline = time.monotonic() + PATIENCE_S
    while not all(post.is_symlink() for post in posts):
        if time.monotonic() > deadline:
            return HOUR_NS
        time.sleep(0.0002)
    return max(start_ns, *(int(os.readlink(post)) for post in posts)) - start_ns + TRANSFER_NS


@contextlib.contextmanager
def group():
    """At its end, each communicator launches one kernel."""
    global depth
    depth += 1
    yield
    depth -= 1
    for comm in dict.fromkeys(comm for comm, *_ in pending if not depth):
        calls = [call for call in pending if call[0] is comm]
        node = 0 if capture is None else next(handles)
        if node:
            capture.append((node, calls))
        driver.double_set_device(comm.ordinal)
        handle = comm.path == "usual" and comm.tell(LAUNCH)
        if comm.path != "copy engines":
            kernel = KERNEL if comm.path == "usual" else SYMMETRIC_KERNEL
            driver.double_launch_ex(
                kernel, LENGTH(lambda ns, own=calls: length_of(own, ns)), P(node)
            )
        if handle:
            profiler.stop(handle)
    if not depth:
        pending.clear()


def graph_of(function):
    """Captures the function's calls, and returns a function that launches them."""
    global capture
    capture = nodes = []
    function()
    capture = None
    graph, array = P(next(handles)), P * len(nodes)
    copies = array(*(next(handles) for _ in nodes))
    driver.double_instantiate(graph, len(nodes), array(*(node for node, _ in nodes)), copies)

    def launch():
        order = iter(nodes)
        length = LENGTH(lambda start_ns: length_of(next(order)[1], start_ns))
        driver.double_run_graph(graph, len(nodes), copies, KERNEL, length)

    return launch
