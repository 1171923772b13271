"""A 1F1B pipeline over NCCL with data and tensor parallelism, in Megatron's order of ranks."""

import numpy as np

from simulator.shapes.cluster import NCCL
from simulator.shapes.program import Program

# Each kernel's share of a layer's time, forward and backward.
FORWARD = {"layer_norm": 0.03, "attention": 0.12, "mlp_gemm": 0.18}
BACKWARD = {"mlp_gemm_backward": 0.36, "attention_backward": 0.26, "layer_norm_backward": 0.05}


class Pipeline(Program):
    LIBRARY = NCCL
    RANKS_MULTIPLE = 2
    OWN_FAULTS = ("heavy_stage", "moving", "slow_link", "slow_nic", "slow_nic")
    MEMORY_BOUND = ("layer_norm", "layer_norm_backward", "embedding", "embedding_backward", "adam")

    def plan(self):
        job, machine, choices = self.job, self.machine, self.choices
        depths = [n for n in (2, 3, 4, 5, 6) if job.ranks % n == 0 and job.ranks >= 2 * n]
        depths = [n for n in depths if n <= 4 or job.ranks <= 36]
        self.depth = depth = int(choices.choice(depths, p=np.divide(depths, sum(depths))))
        self.stages = self.all.reshape(depth, -1)
        lanes = self.stages.shape[1]
        widths = [n for n in (1, 2, 4) if lanes % n == 0 and job.ranks_per_node % n == 0]
        self.width = width = int(choices.choice([n for n in widths if n < lanes]))
        small = job.ranks <= 24
        self.batches = int(choices.integers(max(depth, 3), 9)) if small else max(depth, 4)
        self.layers = int(choices.integers(2, 5 if small else 4 if job.ranks <= 64 else 3))
        events = self.batches * (self.layers * (12 + 6 * (width > 1)) + 24) + 30
        self.choose_steps(events, least=6 if job.ranks <= 64 else 4, most=8)
        self.batch_ns = self.step_ns / (self.batches + depth - 1)
        self.layer_ns = self.batch_ns / self.layers
        self.log_every = int(choices.choice([1, 1, 2]))
        self.load = np.repeat(self.loads(1, lanes // width), width, axis=1)

        self.activations = machine.bytes_in(choices.uniform(0.01, 0.04) * self.batch_ns)
        self.gradients = machine.bytes_in(choices.uniform(0.003, 0.01) * self.step_ns / self.layers)
        self.tensor = [machine.groups(who.reshape(-1, width), NCCL) for who in self.stages]
        self.data = [machine.groups(who.reshape(-1, width).T, NCCL) for who in self.stages]
        pipes = machine.groups(self.stages.T, NCCL).ids
        self.routes = {
            (a, b): machine.route(*self.stages[[a, b]], self.activations, a * depth + b, pipes)
            for a in range(depth)
            for b in (a - 1, a + 1)
            if 0 <= b < depth
        }
        self.first_layer = np.concatenate([[0], np.cumsum(self.share_layers())])

    def share_layers(self):
        """A heavy stage takes layers from the others in turn, and leaves each at least one."""
        counts = np.full(self.depth, self.layers)
        if self.fault.name == "heavy_stage":
            heavy = self.fault.ranks[0] // self.stages.shape[1]
            givers = np.tile(np.delete(np.arange(self.depth), heavy), self.layers - 1)
            for giver in givers[: int(np.ceil(self.fault.size * self.layers))]:
                counts[giver] -= 1
                counts[heavy] += 1
        return counts

    def roles(self):
        return list(self.stages)

    def main_kernels(self, rank):
        return ["mlp_gemm", "mlp_gemm_backward", "attention_backward"]

    def one_step(self):
        machine = self.machine
        self.prepare(self.all, 0.01)
        for who in self.stages[[0, -1]]:
            machine.upload(who, 0.002 * self.batch_ns)
        self.begun, self.done = {}, {}
        running = [self.schedule(stage) for stage in range(self.depth)]
        while running:
            running = [stage for stage in running if next(stage, False)]
        layers = np.diff(self.first_layer)
        for groups, count in zip(self.data, layers, strict=True):
            machine.order_streams(groups.who, 0, 1)
            machine.nccl(groups, "AllReduce", self.gradients * int(count), 1)
            machine.order_streams(groups.who, 1, 0)
        machine.nccl(self.world, "AllReduce", 4)  # the norm of the gradients
        self.kernel(
            self.all, "adam", 0.08 * self.layer_ns * np.repeat(layers, self.stages.shape[1])
        )
        if self.is_due(self.log_every):
            machine.synchronize(self.all, 0)

    def schedule(self, stage):
        """Yields whenever it needs to know of a neighbour's kernel that is not launched yet."""
        before, after = stage - 1, stage + 1
        filling = min(self.depth - after, self.batches)
        steady = self.batches - filling
        for batch in range(filling):
            yield from self.pass_on(stage, source=before)
            self.forward(stage, batch)
            yield from self.pass_on(stage, target=after)
        yield from self.pass_on(stage, source=before if steady else None)
        for batch in range(steady):
            self.forward(stage, filling + batch)
            yield from self.pass_on(stage, after, after)
            self.backward(stage, batch)
            yield from self.pass_on(stage, before, before if batch + 1 < steady else None)
        for batch in range(steady, self.batches):
            yield from self.pass_on(stage, source=after)
            self.backward(stage, batch)
            yield from self.pass_on(stage, target=before)

    def pass_on(self, stage, target=None, source=None):
        """A send and a receive share a kernel, which lasts until both are through."""
        machine, who = self.machine, self.stages[stage]
        messages = {}
        if route := self.routes.get((stage, target)):
            messages[stage, target, route.sent] = route.send() | {"function": "ncclSend"}
        if route := self.routes.get((source, stage)):
            messages[source, stage, route.received] = route.receive() | {"function": "ncclRecv"}
        if not messages:
            return
        machine.order_streams(who, 0, 2)
        start, end_at = machine.nccl_kernel(who, "SendRecv", 2, list(messages.values()))
        for key in messages:
            if key in self.begun:
                ready = np.maximum(start, self.begun[key])
                self.done[key] = ready + machine.transfer_ns(self.routes[key[:2]])
            self.begun[key] = start
        while not messages.keys() <= self.done.keys():
            yield True
        end_at(np.max([self.done[key] for key in messages], axis=0))
        machine.order_streams(who, 2, 0)

    def forward(self, stage, batch):
        if stage == 0:
            self.kernel(self.stages[stage], "embedding", 0.005 * self.batch_ns)
        for layer in range(*self.first_layer[stage : stage + 2]):
            self.layer(stage, batch, layer, FORWARD)
        if stage == self.depth - 1:
            self.kernel(self.stages[stage], "cross_entropy", 0.008 * self.batch_ns)

    def backward(self, stage, batch):
        if stage == self.depth - 1:
            self.kernel(self.stages[stage], "cross_entropy_backward", 0.012 * self.batch_ns)
        for layer in reversed(range(*self.first_layer[stage : stage + 2])):
            self.layer(stage, batch, layer, BACKWARD)
        if stage == 0:
            self.kernel(self.stages[stage], "embedding_backward", 0.01 * self.batch_ns)

    def layer(self, stage, batch, layer, kernels):
        with self.machine.noise_of(self.step, batch, layer, int(kernels is FORWARD)):
            for name, share in kernels.items():
                self.kernel(self.stages[stage], name, share * self.layer_ns * self.load[self.step])
            self.machine.nccl(self.tensor[stage], "AllReduce", self.activations)
