"""Rank 0 has no GPU, and deals out tasks to the others over MPI. The messages are small, so a
send does not wait for its receive."""

import heapq

import numpy as np

from simulator.machine import RECEIVED, SENT, US
from simulator.shapes.program import SLOW_GPUS, Program

KERNELS = {"sample": 0.1, "simulate": 0.55, "score": 0.32}  # shares of a task
TASK, RESULT = 1, 2  # tags
BYTES = 2048
CALL_NS, GAP_NS = 2 * US, US  # of the master's calls


def message(event, peer, tag, sequence):
    columns = {"event": event, "peer": peer, "tag": tag, "sequence": sequence}
    return columns | {"comm": 0, "bytes": BYTES}


class Farm(Program):
    MEMORY_BOUND = ("sample",)

    def plan(self):
        machine = self.machine
        machine.has_gpu[0] = False
        self.workers = self.all[1:]
        self.trip_ns = machine.latency_ns + BYTES * machine.ns_per_byte(0, self.all)

    def roles(self):
        return [self.all[:1], self.workers]

    def main_kernels(self, rank):
        return ["simulate", "score"]

    def note_master(self, function, start, end, columns):
        site = self.machine.site(function, "master")
        who = np.zeros(len(start), int)
        self.machine.note("mpi", who, start, end, function=function, site=site, **columns)

    def take_task(self, who, sent, sequence):
        columns = message(RECEIVED, 0, TASK, sequence)
        self.machine.mpi(who, "MPI_Recv", "worker", until=sent + self.trip_ns[who], **columns)

    def give_result(self, who, sequence):
        """Returns when it arrives."""
        start, _ = self.machine.mpi(who, "MPI_Send", "worker", **message(SENT, 0, RESULT, sequence))
        return start + self.trip_ns[who]


class Rounds(Farm):
    """Each worker gets one task in a round, and all tasks are alike."""

    def plan(self):
        super().plan()
        self.choose_steps(14)

    def master_calls(self, function, until, columns):
        """One call after the other, each of which returns no sooner than its `until`."""
        now = self.machine.now
        busy = np.arange(len(until)) * (GAP_NS + CALL_NS)
        end = np.maximum.accumulate(np.maximum(until - busy, now[0] + GAP_NS)) + busy + CALL_NS
        start = np.concatenate([now[:1], end[:-1]]) + GAP_NS
        self.note_master(function, start, end, columns)
        now[0] = end[-1]
        return start

    def one_step(self):
        machine, who = self.machine, self.workers
        tasks = message(SENT, who, TASK, self.step)
        self.take_task(who, self.master_calls("MPI_Send", np.zeros(len(who)), tasks), self.step)
        self.prepare(who, 0.015)
        for name, share in KERNELS.items():
            self.kernel(who, name, share * self.step_ns)
        machine.synchronize(who, 0)
        arrival = self.give_result(who, self.step)
        order = np.argsort(arrival)
        results = message(RECEIVED, who[order], RESULT, self.step)
        self.master_calls("MPI_Recv", arrival[order], results)
        machine.host(self.all[:1], 0.005 * self.step_ns)


class OnDemand(Farm):
    """A worker gets its next task when it brings a result. The tasks differ in size."""

    COUNTS_STEPS = False
    COMMON_FAULTS = SLOW_GPUS
    OWN_FAULTS = ("long_last_task",)

    def plan(self):
        super().plan()
        machine, fault = self.machine, self.fault
        self.choose_steps(14, least=30 if self.job.ranks <= 1024 else 20, most=60)
        tasks = self.steps * len(self.workers) + int(self.choices.integers(len(self.workers)))
        spread = self.choices.choice([0, 0.2, 0.4])
        self.task_ns = self.step_ns * (1 + spread * self.choices.integers(-4, 5, tasks) / 4)
        self.noise = np.exp(machine.random.normal(0, machine.jitter, (len(KERNELS) + 1, tasks)))
        self.queue = list(range(tasks))[::-1]
        if fault.name == "long_last_task":
            self.task_ns[-1] = fault.size * self.job.length_ns
            if fault.mended:
                self.queue.append(self.queue.pop(0))

    def victims(self):
        return (self.drew_last,) if self.fault.name == "long_last_task" else self.fault.ranks

    def work(self):
        """Workers that have been dealt a task run together, before any of them can be back."""
        self.taken = np.zeros(self.job.ranks, int)
        requests = self.requests_of(self.workers)
        heapq.heapify(requests)
        now, served, dealt, stopped, soonest = self.machine.now[0], [], [], [], np.inf
        while requests or dealt:
            if not requests or requests[0][0] > soonest:
                for request in self.run_tasks(*map(np.array, zip(*dealt, strict=True))):
                    heapq.heappush(requests, request)
                dealt, soonest = [], np.inf
                continue
            arrival, worker = heapq.heappop(requests)
            asked = now + GAP_NS
            received = max(asked, arrival) + CALL_NS
            sent = received + 3 * GAP_NS
            now = sent + CALL_NS
            served.append((asked, received, sent, worker, self.taken[worker]))
            if self.queue:
                task, self.drew_last = self.queue.pop(), worker
                dealt.append((worker, sent, task))
                soonest = min(soonest, sent + 0.8 * self.task_ns[task])
            else:
                stopped.append((worker, sent))
        who, sent = map(np.array, zip(*stopped, strict=True))
        self.take_task(who, sent, self.taken[who])
        asked, received, sent, who, sequence = map(np.array, zip(*served, strict=True))
        self.note_master("MPI_Recv", asked, received, message(RECEIVED, who, RESULT, sequence))
        self.note_master("MPI_Send", sent, sent + CALL_NS, message(SENT, who, TASK, sequence))
        self.machine.now[0] = now

    def requests_of(self, who):
        arrival = self.give_result(who, self.taken[who])
        return list(zip(arrival.tolist(), who.tolist(), strict=True))

    def run_tasks(self, who, sent, tasks):
        self.take_task(who, sent, self.taken[who])
        self.taken[who] += 1
        with self.range(who, "task"):
            self.machine.now[who] += 0.015 * self.step_ns * self.noise[-1, tasks] ** 3
            for i, (name, share) in enumerate(KERNELS.items()):
                self.kernel(who, name, share * self.task_ns[tasks], noise=self.noise[i, tasks])
            self.machine.synchronize(who, 0)
        return self.requests_of(who)
