"""A machine with communicators, call sites, files, and links whose time grows with the bytes."""

from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from simulator.machine import (
    COLLECTIVE,
    COMPLETED,
    POSTED,
    RECEIVED,
    SENT,
    SYNCHRONISING,
    US,
    Machine,
)

MPI, NCCL, FILE = "communicator", "NCCL communicator", "file"
DEVICE_MEMORY = 2
FULL_CLOCK = 1980  # MHz


@dataclass
class Groups:
    """Communicators of one size that make the same calls at the same place in the program."""

    members: np.ndarray  # a row for each
    ids: np.ndarray
    ns_per_byte: np.ndarray  # of the slowest link in each one's ring
    calls: int = 0

    def __post_init__(self):
        self.who, self.width = self.members.ravel(), self.members.shape[1]
        self.comm = np.repeat(self.ids, self.width)

    def join(self):
        """The columns of their next collective."""
        self.calls += 1
        return {"event": COLLECTIVE, "comm": self.comm, "sequence": self.calls - 1}

    def last(self, times):
        return np.repeat(times.reshape(-1, self.width).max(axis=1), self.width)


@dataclass
class Route:
    """Pairs of ranks that pass messages again and again. No rank is twice on the same side."""

    senders: np.ndarray
    receivers: np.ndarray
    size: int | np.ndarray
    tag: int
    comm: int | np.ndarray
    sent: int = 0
    received: int = 0

    def columns(self, peer, sequence):
        place = {"comm": self.comm, "tag": self.tag, "bytes": self.size}
        return place | {"peer": peer, "sequence": sequence}

    def send(self):
        self.sent += 1
        return self.columns(self.receivers, self.sent - 1) | {"event": SENT}

    def receive(self):
        self.received += 1
        return self.columns(self.senders, self.received - 1) | {"event": RECEIVED}


class Cluster(Machine):
    def __init__(self, job, record):
        super().__init__(job.ranks, [job.seed, 2], job.jitter, 5 * US, record=record)
        self.job, self.node = job, self.all // job.ranks_per_node
        self.far_ns_per_byte = 1 / self.random.uniform(4, 20)
        self.near_ns_per_byte = self.far_ns_per_byte / self.random.uniform(3, 8)
        self.slow_link, self.slow_node, self.slowdown = None, None, 1
        self.communicators, self.routes, self.sites = [], [], {}

    @contextmanager
    def noise_of(self, *work):
        """Gives a piece of work the same noise wherever and whenever it runs."""
        usual, self.random = self.random, np.random.default_rng([self.job.seed, 3, *work])
        yield
        self.random = usual

    def upload(self, who, time_ns):
        columns = {"kind": "host to device", "bytes": int(time_ns * 20)}
        time_ns = time_ns * self.vary(who, self.jitter)
        self.enqueue("copies", who, "cudaMemcpyAsync", 0, time_ns, **columns)

    def sample_gpus(self, clocks, reasons):
        who = self.all[self.has_gpu]
        phase = self.random.uniform(0.1e9, 1e9, len(who))
        for second in range(int(self.now.max() / 1e9)):
            start = phase + second * 1e9
            readings = {
                "sm_clock": (clocks[who] // 15 - (self.random.random(len(who)) < 0.1)) * 15,
                "memory_clock": 2619,
                "temperature": self.random.integers(55, 66, len(who)) + 25 * (reasons[who] >= 32),
                "throttle_reasons": reasons[who],
            }
            self.note("gpu_samples", who, start, start + 20 * US, gpu=who, **readings)

    # The network moves data by itself, once both ends are ready.

    def ns_per_byte(self, one, other):
        far = self.node[one] != self.node[other]
        usual = np.where(far, self.far_ns_per_byte, self.near_ns_per_byte)
        if self.slow_link:
            low, high = self.slow_link
            slow = (np.minimum(one, other) == low) & (np.maximum(one, other) == high)
        elif self.slow_node is not None:
            slow = far & ((self.node[one] == self.slow_node) | (self.node[other] == self.slow_node))
        else:
            return usual
        return np.where(slow, usual * self.slowdown, usual)

    def bytes_in(self, time_ns):
        """The size of a message that takes so long between two nodes."""
        return int(time_ns / self.far_ns_per_byte) // 1024 * 1024 + 1024

    def transfer_ns(self, route):
        time_ns = self.latency_ns + route.size * self.ns_per_byte(route.senders, route.receivers)
        return time_ns * self.vary(route.senders, 2 * self.jitter)

    def route(self, senders, receivers, size, tag, comm=0):
        self.routes.append(Route(senders, receivers, size, tag, comm))
        return self.routes[-1]

    def groups(self, members, kind):
        members = np.atleast_2d(members)
        ids = len(self.communicators) + np.arange(len(members))
        self.communicators += [(kind, row) for row in members]
        ring = self.ns_per_byte(members, np.roll(members, 1, axis=1))
        return Groups(members, ids, ring.max(axis=1))

    def collective_ns(self, groups, size):
        """`size` is what goes round the ring."""
        width = groups.width
        time_ns = self.latency_ns * np.log2(width) + size * (1 - 1 / width) * groups.ns_per_byte
        time_ns = np.repeat(time_ns * self.vary(groups.ids, 2 * self.jitter), width)
        return time_ns + self.random.uniform(1, 3, len(time_ns)) * US

    # MPI.

    def site(self, function, place):
        """Through a wrapper such as mpi4py, all calls of a function have one site."""
        key = function, "" if self.job.wrapped else place
        return self.sites.setdefault(key, len(self.sites))

    def mpi(self, who, function, place="", **columns):
        return super().mpi(who, function, site=self.site(function, place), **columns)

    def together(self, groups, function, place, size=0, own_ns=0, flags=SYNCHRONISING):
        """A collective. `own_ns` is what each member does in it after all have come."""
        until = groups.last(self.now[groups.who]) + 300
        cost_ns = own_ns + self.collective_ns(groups, 0 if np.any(own_ns) else size)
        columns = groups.join() | {"flags": flags, "bytes": size}
        self.mpi(groups.who, function, place, until=until, cost_ns=cost_ns, **columns)

    def post(self, routes, place):
        """Irecv and Isend. Returns the requests, each as ranks, when it is done, and columns."""
        receives, requests = [], []
        for route in routes:
            who = route.receivers
            columns = route.receive() | {"request": self.calls[who]}
            posting = columns | {"event": POSTED, "sequence": -1, "flags": DEVICE_MEMORY}
            receives.append((self.mpi(who, "MPI_Irecv", place, **posting)[1], columns))
        for route, (posted, columns) in zip(routes, receives, strict=True):
            who, request = route.senders, self.calls[route.senders]
            sending = route.send() | {"request": request, "flags": DEVICE_MEMORY}
            _, sent = self.mpi(who, "MPI_Isend", place, **sending)
            done = np.maximum(sent, posted) + self.transfer_ns(route)
            requests.append((route.receivers, done, columns))
            requests.append((who, done, {"event": COMPLETED, "request": request}))
        return requests

    def wait_all(self, requests, place):
        until, start, end = np.zeros((3, self.size))
        for who, done, _ in requests:
            until[who] = np.maximum(until[who], done)
        who = np.flatnonzero(until)
        start[who], end[who] = self.mpi(who, "MPI_Waitall", place, until=until[who])
        for who, _, columns in requests:
            self.note("requests", who, start[who], end[who], **columns)

    def swap(self, routes, place):
        self.wait_all(self.post(routes, place), place)

    # NCCL.

    def nccl_kernel(self, who, name, stream, operations):
        """One kernel for all operations. Returns when it starts, and a function that ends it."""
        began = self.now[who] + 100
        self.now[who] += len(operations) * US
        called, returned = self.call("cuda_calls", who, "cuLaunchKernelEx", cost_ns=4 * US)
        correlation = self.calls[who]
        for i, columns in enumerate(operations):
            self.note(
                "nccl", who, began + i * US, returned + 100, correlation=correlation, **columns
            )
        start = np.maximum(called + 7 * US, self.stream_free[stream, who] + US)

        def end_at(end):
            self.stream_free[stream, who] = end
            place = {"gpu": who, "context": 1, "stream": 7 + stream, "correlation": correlation}
            self.note("kernels", who, start, end, name=f"ncclDevKernel_{name}", grid_x=16, **place)

        return start, end_at

    def nccl(self, groups, operation, size, stream=0):
        """`size` is that of the whole buffer."""
        if groups.width == 1:
            return
        twice = operation == "AllReduce"
        columns = {"function": f"nccl{operation}", "flags": SYNCHRONISING} | groups.join()
        columns["bytes"] = size if twice else size // groups.width
        start, end_at = self.nccl_kernel(groups.who, f"{operation}_RING_LL", stream, [columns])
        end_at(groups.last(start) + self.collective_ns(groups, size * (1 + twice)))
