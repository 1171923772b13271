"""A simulated cluster: hosts, GPUs with streams, and a network. It runs forward in time, on many
ranks at once, and knows nothing of how the analysis works. `who` is an array of ranks."""

import numpy as np

US = 1000
RANKS_PER_NODE = 4
SENT, POSTED, RECEIVED, COLLECTIVE, COMPLETED = 1, 2, 3, 4, 5
SYNCHRONISING = 8
NO_ID = 2**32 - 1
STREAMS = 3
NCCL_KERNEL = "ncclDevKernel_Generic"


class Machine:
    def __init__(self, ranks, seed, jitter, latency_ns, gpu_of=None, record=True):
        self.size, self.all = ranks, np.arange(ranks)
        self.random = np.random.default_rng(seed)
        self.jitter, self.latency_ns = jitter, latency_ns
        self.node = self.all // RANKS_PER_NODE
        self.has_gpu = np.ones(ranks, bool)
        self.gpu_of = self.all if gpu_of is None else gpu_of
        self.shared = np.bincount(self.gpu_of, minlength=ranks)[self.gpu_of] > 1
        self.gpu_speed = self.random.uniform(0.99, 1.01, ranks)
        self.link_ns = np.zeros(ranks)  # added to each message to or from the rank
        self.now = np.zeros(ranks)
        self.stream_free = np.zeros((STREAMS, ranks))
        self.turn_end = np.zeros(ranks)  # of its last kernel on a shared GPU
        self.calls = np.zeros(ranks, np.int64)  # gives correlation ids and request ids
        self.collectives = 0
        self.rows = {} if record else None

    def note(self, table, who, start, end, **columns):
        if self.rows is not None:
            self.rows.setdefault(table, []).append((who, start, end, columns))

    def vary(self, who, spread):
        return np.exp(self.random.normal(0, spread, len(who)))

    def host(self, who, time_ns):
        """With the odd interruption by the operating system."""
        interrupted = self.random.random(len(who)) < 0.002
        self.now[who] += time_ns * self.vary(who, 3 * self.jitter) + 300 * US * interrupted

    def call(self, table, who, function, until=0, cost_ns=2 * US, **columns):
        start = self.now[who] + 300
        self.now[who] = end = np.maximum(start, until) + cost_ns
        self.calls[who] += 1
        if table == "cuda_calls":
            columns["correlation"] = self.calls[who]
        self.note(table, who, start, end, function=function, **columns)
        return start, end

    def mpi(self, who, function, **columns):
        return self.call("mpi", who, function, **columns)

    # The GPU.

    def enqueue(self, table, who, function, stream, time_ns, **columns):
        called, _ = self.call("cuda_calls", who, function, cost_ns=4 * US)
        start = np.maximum(called + 7 * US, self.stream_free[stream, who] + US)
        if table == "kernels":
            for i in sorted(np.flatnonzero(self.shared[who]), key=lambda i: start[i]):
                rank = who[i]
                others = (self.gpu_of == self.gpu_of[rank]) & (self.all != rank)
                start[i] = max(start[i], self.turn_end[others].max() + 3 * US)
                self.turn_end[rank] = max(self.turn_end[rank], start[i] + time_ns[i])
        self.stream_free[stream, who] = end = start + time_ns
        place = {"gpu": self.gpu_of[who], "context": 1, "stream": 7 + stream}
        self.note(table, who, start, end, correlation=self.calls[who], **place, **columns)

    def launch(self, who, name, time_ns, blocks, stream=0):
        time_ns = time_ns * self.gpu_speed[who]
        self.enqueue("kernels", who, "cudaLaunchKernel", stream, time_ns, name=name, grid_x=blocks)

    def copy(self, who, time_ns, stream=0):
        size = (time_ns * 20).astype(np.int64)
        columns = {"kind": "device to host", "bytes": size}
        self.enqueue("copies", who, "cudaMemcpyAsync", stream, time_ns, **columns)

    def cuda_wait(self, who, function, kind, until=0, stream=NO_ID, event=NO_ID):
        start, end = self.call("cuda_calls", who, function, until)
        columns = {"context": 1, "stream": stream, "cuda_event": event}
        self.note(
            "synchronizations", who, start, end, kind=kind, correlation=self.calls[who], **columns
        )

    def synchronize(self, who, stream=None):
        if stream is None:
            until = self.stream_free[:, who].max(axis=0)
            self.cuda_wait(who, "cudaDeviceSynchronize", "context", until)
        else:
            until = self.stream_free[stream, who]
            self.cuda_wait(who, "cudaStreamSynchronize", "stream", until, 7 + stream)

    def order_streams(self, who, first, then):
        self.cuda_wait(who, "cudaEventRecord", "event record", stream=7 + first, event=1)
        self.cuda_wait(who, "cudaStreamWaitEvent", "stream on event", stream=7 + then, event=1)
        self.stream_free[then, who] = self.stream_free[[first, then]][:, who].max(axis=0)

    # The network. Sends are eager.

    def arrival(self, sender, receiver, sent):
        links = self.link_ns[sender] + self.link_ns[receiver]
        return sent + (self.latency_ns + links) * self.vary(sender, self.jitter)

    def send(self, who, peer, sequence):
        message = {"comm": 0, "peer": peer, "tag": 0, "sequence": sequence}
        start, _ = self.mpi(who, "MPI_Send", event=SENT, **message)
        return self.arrival(who, peer, start)

    def receive(self, who, peer, sequence, arrival):
        message = {"comm": 0, "peer": peer, "tag": 0, "sequence": sequence}
        self.mpi(who, "MPI_Recv", until=arrival, event=RECEIVED, **message)

    def exchange(self, routes, sequence):
        """Each route has senders and their receivers. Irecv, Isend, and one Waitall."""
        completions, until = [], np.zeros(self.size)
        for tag, (senders, receivers) in enumerate(routes):
            message = {"comm": 0, "peer": senders, "tag": tag, "request": self.calls[receivers]}
            self.mpi(receivers, "MPI_Irecv", event=POSTED, **message)
            completions.append((receivers, message | {"event": RECEIVED, "sequence": sequence}))
        for tag, (senders, receivers) in enumerate(routes):
            request = self.calls[senders]
            message = {"comm": 0, "peer": receivers, "tag": tag, "sequence": sequence}
            start, _ = self.mpi(senders, "MPI_Isend", event=SENT, request=request, **message)
            completions.append((senders, {"event": COMPLETED, "request": request}))
            until[receivers] = np.maximum(until[receivers], self.arrival(senders, receivers, start))
        start, end = self.mpi(self.all, "MPI_Waitall", until=until)
        for who, columns in completions:
            self.note("requests", who, start[who], end[who], **columns)

    def collective(self, function):
        cost_ns = self.latency_ns * np.log2(self.size) / 4 * self.vary(self.all, self.jitter)
        columns = {"comm": 0, "sequence": self.collectives, "flags": SYNCHRONISING}
        until = self.now.max() + 300
        self.mpi(self.all, function, until=until, cost_ns=cost_ns, event=COLLECTIVE, **columns)
        self.collectives += 1

    # NCCL. A kernel starts when its stream is free, and spins until its partners' have.

    def begin_nccl(self, who, function, stream, **columns):
        """Returns when the kernels start, and a function that ends them."""
        called, returned = self.call("cuda_calls", who, "cuLaunchKernelEx", cost_ns=4 * US)
        correlation = self.calls[who]
        columns |= {"function": function, "comm": 0, "correlation": correlation}
        self.note("nccl", who, called - 200, returned + 100, **columns)
        start = np.maximum(called + 7 * US, self.stream_free[stream, who] + US)

        def end_at(end):
            self.stream_free[stream, who] = end
            place = {"gpu": self.gpu_of[who], "context": 1, "stream": 7 + stream, "grid_x": 8}
            self.note(
                "kernels", who, start, end, correlation=correlation, name=NCCL_KERNEL, **place
            )

        return start, end_at

    def nccl_reduce(self, stream, size, part=1):
        columns = {"sequence": self.collectives, "flags": SYNCHRONISING, "bytes": size}
        start, end_at = self.begin_nccl(
            self.all, "ncclAllReduce", stream, event=COLLECTIVE, **columns
        )
        cost_ns = part * self.latency_ns * np.log2(self.size) * self.vary(self.all, self.jitter)
        end_at(start.max() + cost_ns)
        self.collectives += 1

    def nccl_pass(self, senders, receivers, sequence):
        """From stream 2 to stream 1."""
        message = {"tag": senders * self.size + receivers, "sequence": sequence, "bytes": 1 << 20}
        sent, end_send = self.begin_nccl(
            senders, "ncclSend", 2, event=SENT, peer=receivers, **message
        )
        posted, end_receive = self.begin_nccl(
            receivers, "ncclRecv", 1, event=RECEIVED, peer=senders, **message
        )
        end = self.arrival(senders, receivers, np.maximum(sent, posted))
        end_send(end)
        end_receive(end + US)
