"""What the shapes have in common: set-up, steps and an end, and how a fault takes effect."""

import zlib
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from simulator.machine import US
from simulator.shapes.cluster import FULL_CLOCK, MPI, NCCL, Cluster

SLOW_GPUS = ("slow_gpu", "throttled_gpu", "most_gpus_slow")
HOST_WORK = ("host_steady", "host_periodic", "host_in_setup", "host_at_end")
CLOCK_SETTING, HEAT = 2, 32  # NVML's reasons
EVENTS = 130_000  # in a job, if it has few ranks


@dataclass(frozen=True)
class Job:
    shape: str
    ranks: int
    seed: int
    length_ns: float  # of all steps, roughly
    ranks_per_node: int
    jitter: float
    clock_error_ns: int
    nvtx: bool
    nvml: bool
    wrapped: bool  # calls MPI through a wrapper


@dataclass(frozen=True)
class Fault:
    name: str = "none"
    size: float = 0  # the extra, as a multiple of the usual
    ranks: tuple = ()
    kernels: tuple = ()  # with more work: one for each of the ranks
    way: str = ""  # of more work: "blocks", "longer" or "launches"
    period: int = 1  # in steps
    low_clock: bool = False
    mended: bool = False  # the long task of a farm is dealt out first


class Program:
    """A run of a job. It draws the same noise whatever the fault is."""

    LIBRARY = MPI
    RANKS_MULTIPLE = 1
    COUNTS_STEPS = True  # whether there is one right number
    COMMON_FAULTS = (*SLOW_GPUS, "more_work", *HOST_WORK)
    OWN_FAULTS = ()  # One that is listed twice is drawn twice as often.
    MEMORY_BOUND = ()  # kernels; the others are compute-bound
    STRETCHES = ()  # two kernels of a step with a synchronisation between them

    def __init__(self, job, fault, record=True):
        self.job, self.fault = job, fault
        self.machine = machine = Cluster(job, record)
        self.choices = np.random.default_rng([job.seed, 4])  # for the program's own settings
        self.all, self.step = machine.all, -1
        self.hit = np.isin(self.all, fault.ranks)
        self.more_work = {
            name: np.isin(self.all, np.compress(np.equal(fault.kernels, name), fault.ranks))
            for name in set(fault.kernels)
        }
        machine.slowdown = 1 + fault.size
        if fault.name == "slow_link":
            machine.slow_link = fault.ranks
        if fault.name == "slow_nic":
            machine.slow_node = machine.node[fault.ranks[0]]
        self.world = machine.groups(self.all, self.LIBRARY)
        self.numbered = self.choices.random() < 0.5
        self.plan()
        self.start()
        self.work()
        self.finish()
        self.run_ns = machine.now.max()
        if job.nvml and record:
            low = self.hit & fault.low_clock
            reason = HEAT if fault.name == "throttled_gpu" else CLOCK_SETTING
            machine.sample_gpus((FULL_CLOCK / (1 + low * fault.size)).astype(int), low * reason)

    # What a shape tells of itself.

    def plan(self):
        """Chooses the settings, the steps among them, and makes communicators and routes."""
        raise NotImplementedError

    def one_step(self):
        raise NotImplementedError

    def roles(self):
        return [self.all]

    def main_kernels(self, rank):
        """Those that may get more work."""
        raise NotImplementedError

    def may_be_slow(self, one, other):
        """Whether a fault of these links would show in messages only."""
        return np.ones(len(one), bool)

    def victims(self):
        return self.fault.ranks

    # The course of a run.

    def choose_steps(self, events_per_step, least=8, most=40):
        """The events are those of one rank."""
        affordable = EVENTS // (self.job.ranks * events_per_step)
        self.steps = int(max(least, min(self.choices.integers(least, most + 1), affordable)))
        self.step_ns = self.job.length_ns / self.steps

    def start(self):
        machine = self.machine
        if self.LIBRARY == MPI:
            machine.mpi(self.all, "MPI_Init", cost_ns=200e6 * machine.vary(self.all, 0.005))
        with self.range(self.all, "set-up"):
            usual_ns = self.choices.uniform(0.02, 0.08) * self.job.length_ns
            machine.now += usual_ns * machine.random.uniform(0.85, 1.15, self.job.ranks)
            machine.now += self.extra("host_in_setup", self.all) * self.job.length_ns
            self.set_up()
            self.barrier("start")

    def set_up(self):
        who = self.all[self.machine.has_gpu]
        self.machine.upload(who, 0.002 * self.job.length_ns)
        self.machine.synchronize(who)

    def work(self):
        for _ in range(self.steps):
            with self.next_step():
                self.one_step()

    def finish(self):
        machine = self.machine
        machine.synchronize(self.all[machine.has_gpu])
        machine.host(self.all, 0.005 * self.job.length_ns)
        machine.now += self.extra("host_at_end", self.all) * self.job.length_ns
        self.barrier("end")
        if self.LIBRARY == MPI:
            machine.mpi(self.all, "MPI_Finalize", cost_ns=1000 * US)

    def barrier(self, place):
        if self.LIBRARY == NCCL:
            self.machine.nccl(self.world, "AllReduce", 4)
            self.machine.synchronize(self.all, 0)
        else:
            self.machine.together(self.world, "MPI_Barrier", place)

    @contextmanager
    def range(self, who, name, depth=0):
        self.machine.now[who] += 200
        start = self.machine.now[who]
        yield
        self.machine.now[who] += 200
        if self.job.nvtx:
            self.machine.note("nvtx", who, start, self.machine.now[who], name=name, depth=depth)

    def next_step(self, depth=0):
        self.step += 1
        return self.range(self.all, f"step {self.step}" if self.numbered else "step", depth)

    def is_due(self, period):
        return period > 0 and self.step % period == period - 1

    # Work, and what a fault adds to it.

    def extra(self, name, who):
        return self.fault.size * self.hit[who] if self.fault.name == name else 0

    def prepare(self, who, share):
        """The host code of a step, as a share of the step."""
        self.machine.host(who, share * self.step_ns)
        if self.fault.name in ("host_steady", "host_periodic") and self.is_due(self.fault.period):
            extra = self.extra(self.fault.name, who) * self.fault.period
            self.machine.now[who] += extra * self.step_ns

    def kernel(self, who, name, time_ns, noise=None):
        """The grid grows with `time_ns`, which is what the work takes on a usual GPU."""
        machine, fault = self.machine, self.fault
        mark = zlib.crc32(name.encode())
        blocks = time_ns / (1000 + mark % 4000)
        time_ns = time_ns * (machine.vary(who, machine.jitter) if noise is None else noise)
        if fault.name in SLOW_GPUS:
            spared = fault.name == "throttled_gpu" and name in self.MEMORY_BOUND
            felt = 0.12 + mark % 16 / 100 if spared else 1
            time_ns *= 1 + felt * fault.size * self.hit[who]
        more = self.more_work[name][who] * fault.size if name in self.more_work else None
        if more is not None and fault.way != "launches":
            time_ns *= 1 + more
            blocks = blocks * (1 + more) if fault.way == "blocks" else blocks
        machine.launch(who, name, time_ns, np.ceil(blocks))
        if more is not None and fault.way == "launches" and (again := more > 0).any():
            blocks = np.ceil(blocks * more)[again]
            machine.launch(who[again], name, (time_ns * more)[again], blocks)

    def loads(self, teams, members):
        """By step and rank. A team's total is the same in each step, and nobody is favoured."""
        if self.fault.name != "moving":
            return np.ones((self.steps, teams * members))
        random = np.random.default_rng([self.job.seed, 5])
        loads = random.uniform(-1, 1, (self.steps, teams, members))
        loads -= loads.mean(axis=0)
        loads -= loads.mean(axis=2, keepdims=True)
        return 1 + self.fault.size * loads.reshape(self.steps, -1) / -loads.min()
