"""Training over NCCL in which every rank has the same job. The host runs ahead of its GPU."""

import numpy as np

from simulator.shapes.cluster import NCCL
from simulator.shapes.pipeline import BACKWARD, FORWARD
from simulator.shapes.program import Program


class Training(Program):
    LIBRARY = NCCL
    MEMORY_BOUND = ("layer_norm", "layer_norm_backward", "adam", "route_tokens")
    EVENTS_PER_LAYER = 0

    def plan(self):
        self.layers = int(self.choices.integers(2, 6)) if self.job.ranks <= 32 else 2
        least = 8 if self.job.ranks <= 64 else 6
        self.choose_steps(self.layers * self.EVENTS_PER_LAYER + 20, least)
        self.layer_ns = 0.9 * self.step_ns / self.layers
        self.weights = self.machine.bytes_in(self.choices.uniform(0.03, 0.12) * self.layer_ns)
        self.log_every = int(self.choices.choice([1, 1, 1, 4]))
        self.load = self.loads(1, self.job.ranks)

    def main_kernels(self, rank):
        return ["mlp_gemm", "mlp_gemm_backward", "attention_backward"]

    def layer(self, kernels):
        for name, share in kernels.items():
            self.kernel(self.all, name, share * self.layer_ns * self.load[self.step])

    def reduce_beside(self, groups, operation, size):
        self.machine.order_streams(self.all, 0, 1)
        self.machine.nccl(groups, operation, size, 1)

    def one_step(self):
        machine = self.machine
        self.prepare(self.all, 0.02)
        machine.upload(self.all, 0.005 * self.step_ns)
        self.passes()
        machine.order_streams(self.all, 1, 0)
        self.kernel(self.all, "adam", 0.04 * self.step_ns)
        if self.is_due(self.log_every):
            machine.nccl(self.world, "AllReduce", 4)
            machine.synchronize(self.all, 0)


class Ddp(Training):
    """Each bucket of gradients is reduced beside the rest of the backward pass."""

    OWN_FAULTS = ("moving",)
    EVENTS_PER_LAYER = 19

    def passes(self):
        for _ in range(self.layers):
            self.layer(FORWARD)
        for bucket in range(self.layers):
            self.layer(BACKWARD)
            self.reduce_beside(self.world, "AllReduce", self.weights // (1 if bucket else 4))


class Fsdp(Training):
    """A layer's weights are gathered while the layer before it runs."""

    OWN_FAULTS = ("moving", "more_work_in_stretches")
    STRETCHES = ("mlp_gemm", "mlp_gemm_backward")
    EVENTS_PER_LAYER = 41

    def passes(self):
        turns = [FORWARD] * self.layers + [BACKWARD] * self.layers
        self.reduce_beside(self.world, "AllGather", self.weights)
        for turn, kernels in enumerate(turns, 1):
            self.machine.order_streams(self.all, 1, 0)
            if turn < len(turns):
                self.reduce_beside(self.world, "AllGather", self.weights)
            self.layer(kernels)
            if kernels is BACKWARD:
                self.reduce_beside(self.world, "ReduceScatter", self.weights)


class Experts(Training):
    """Each rank of a team has one expert. Tokens go to the experts and back in each layer."""

    RANKS_MULTIPLE = 4
    OWN_FAULTS = ("moving", "more_work_in_stretches", "slow_link")
    STRETCHES = ("attention_backward", "expert_gemm_backward")
    EVENTS_PER_LAYER = 80

    def plan(self):
        super().plan()
        machine, ranks = self.machine, self.job.ranks
        self.width = width = int(self.choices.choice([4, 8])) if ranks in (8, 16, 24, 32) else 4
        teams = self.all.reshape(-1, width)
        comm = machine.groups(teams, NCCL).comm
        self.replicas = machine.groups(teams.T, NCCL)
        self.tokens = machine.bytes_in(self.choices.uniform(0.01, 0.03) * self.layer_ns)
        self.load = self.loads(len(teams), width)
        own, self.routes = self.all % width, []
        for shift in range(1, width):
            other = (own + shift) % width
            receivers, tag = self.all - own + other, own * width + other
            self.routes.append(machine.route(self.all, receivers, self.tokens, tag, comm))

    def main_kernels(self, rank):
        return ["attention_backward", "expert_gemm", "expert_gemm_backward"]

    def may_be_slow(self, one, other):
        """Neighbours are also joined by the ring that reduces the gradients."""
        return ~np.isin(abs(one - other), [1, self.job.ranks - 1])

    def all_to_all(self, to_experts):
        machine, operations = self.machine, []
        for route in self.routes:
            experts = route.receivers if to_experts else route.senders
            route.size = (self.tokens * self.load[self.step, experts]).astype(np.int64)
            order = np.argsort(route.receivers)
            receive = {k: v[order] if np.ndim(v) else v for k, v in route.receive().items()}
            operations += [route.send() | {"function": "ncclSend"}]
            operations += [receive | {"function": "ncclRecv"}]
        start, end_at = machine.nccl_kernel(self.all, "SendRecv", 0, operations)
        end = start
        for route in self.routes:
            done = np.maximum(start, start[route.receivers]) + machine.transfer_ns(route)
            end = np.maximum(end, done)
            end[route.receivers] = np.maximum(end[route.receivers], done)
        end_at(end)

    def experts(self, name, share):
        self.all_to_all(True)
        self.kernel(self.all, name, share * self.layer_ns * self.load[self.step])
        self.all_to_all(False)

    def passes(self):
        for _ in range(self.layers):
            for name, share in {
                "layer_norm": 0.02,
                "attention": 0.11,
                "route_tokens": 0.02,
            }.items():
                self.kernel(self.all, name, share * self.layer_ns)
            self.experts("expert_gemm", 0.17)
        for _ in range(self.layers):
            self.experts("expert_gemm_backward", 0.34)
            self.kernel(self.all, "attention_backward", 0.24 * self.layer_ns)
            self.kernel(self.all, "layer_norm_backward", 0.04 * self.layer_ns)
            self.reduce_beside(self.world, "AllReduce", self.weights // 2)
        if self.replicas.width > 1:
            self.reduce_beside(self.replicas, "AllReduce", self.weights)
