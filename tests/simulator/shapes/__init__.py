"""Seeded jobs with roles, phases and farms, healthy or with one fault whose true cost is known."""

from dataclasses import dataclass, field, replace

import numpy as np

from simulator import writing
from simulator.shapes import faults
from simulator.shapes.data_parallel import Ddp, Experts, Fsdp
from simulator.shapes.farms import OnDemand, Rounds
from simulator.shapes.halo import Halo
from simulator.shapes.particles import Particles
from simulator.shapes.phases import Phases
from simulator.shapes.pipeline import Pipeline
from simulator.shapes.program import Fault, Job

__all__ = ["FAULTS", "SHAPES", "Case", "healthy", "planted", "ranks_of", "write"]

SHAPES = {
    "pipeline": Pipeline,
    "ddp": Ddp,
    "fsdp": Fsdp,
    "experts": Experts,
    "particles": Particles,
    "halo": Halo,
    "phases": Phases,
    "farm_in_rounds": Rounds,
    "farm_on_demand": OnDemand,
}
FAULTS = {name: kind.cause for name, kind in faults.KINDS.items()}
TURNS = [*SHAPES, "pipeline", "halo"]  # of the seeds
USUAL_RANKS = [4, 4, 6, 8, 8, 10, 12, 12, 16, 16, 18, 24, 27, 32, 36, 48, 64]
LARGE_RANKS = {19: 256, 59: 1024, 99: 256, 139: 4096}  # by the seed's remainder
LARGE_EVERY = 160
LEAST_SHARE, LEAST_NS = 0.07, 0.4e9  # that a fault costs


@dataclass(frozen=True)
class Case:
    seed: int
    shape: str
    ranks: int
    steps: int | None  # as the user would count them
    run_ns: int
    fault: str | None = None
    cause: str | None = None
    culprits: tuple | None = None  # the ranks to be named; None if they are not judged
    lost_ns: int = 0
    job: Job = field(default=None, repr=False)
    details: Fault = field(default=Fault(), repr=False)


def ranks_of(seed):
    """Without running the job. A shape may round it up to a multiple of two or four."""
    usual = int(np.random.default_rng([seed, 0]).choice(USUAL_RANKS))
    return LARGE_RANKS.get(seed % LARGE_EVERY, usual)


def job_of(seed, shape, ranks, planted):
    shape, ranks = shape or TURNS[seed % len(TURNS)], ranks or ranks_of(seed)
    random = np.random.default_rng([seed, 1, planted])
    return Job(
        shape,
        ranks + -ranks % SHAPES[shape].RANKS_MULTIPLE,
        seed=2 * seed + planted,
        length_ns=10 ** random.uniform(9.6, 10.3) * (1 + (ranks > 256)),
        ranks_per_node=int(random.choice([2, 4, 4, 4, 8])),
        jitter=random.uniform(0.005, 0.02),
        clock_error_ns=int(random.choice([0, 2000, 20_000, 200_000])),
        nvtx=random.random() < 0.4,
        nvml=random.random() < 0.5,
        wrapped=random.random() < 0.25,
    )


def run_of(job, fault, record=False):
    return SHAPES[job.shape](job, fault, record)


def describe(seed, run, **truth):
    job = run.job
    steps = run.steps if run.COUNTS_STEPS else None
    truth |= {"run_ns": round(run.run_ns), "job": job, "details": run.fault}
    return Case(seed, job.shape, job.ranks, steps, **truth)


def healthy(seed, shape=None, ranks=None):
    return describe(seed, run_of(job_of(seed, shape, ranks, 0), Fault()))


def grow(fault, clean):
    """The run and its loss, once the fault costs enough; or None if it would have to be absurd."""
    while fault.size <= faults.KINDS[fault.name].limit:
        run = run_of(clean.job, fault)
        if fault.name == "long_last_task":
            clean = run_of(clean.job, replace(fault, mended=True))
        lost_ns = run.run_ns - clean.run_ns
        if lost_ns >= max(LEAST_SHARE * run.run_ns, LEAST_NS):
            return run, round(lost_ns)
        fault = replace(fault, size=1.5 * fault.size)
    return None


def planted(seed, shape=None, ranks=None, fault=None):
    """The seed chooses what is not given. A fault that the job has no place for is a ValueError."""
    clean = run_of(job_of(seed, shape, ranks, 1), Fault())
    random = np.random.default_rng([seed, 6])
    names = [*clean.COMMON_FAULTS, *clean.OWN_FAULTS * 3]
    for name in random.permutation([name for name in names if fault in (None, name)]).tolist():
        chosen = faults.choose(name, clean, random)
        if grown := chosen and grow(chosen, clean):
            run, lost_ns = grown
            truth = {"cause": FAULTS[name], "culprits": run.victims() or None, "lost_ns": lost_ns}
            return describe(seed, run, fault=name, **truth)
    raise ValueError(f"{clean.job} has no place for the fault {fault}")


def write(case, path, edit=None):
    """`edit` may change the tables and the strings, as in `writing.write`."""
    run = run_of(case.job, case.details, record=True)
    kinds, members = zip(*run.machine.communicators, strict=True)
    sizes = np.array([len(each) for each in members])

    def complete(tables, strings):
        tables["communicators"] = {
            "kind": np.array([strings[kind] for kind in kinds]),
            "size": sizes,
            "first_member": np.cumsum(sizes) - sizes,
        }
        tables["members"] = {"rank": np.concatenate(members)}
        tables["sites"] = {
            "address": 0x1000 + 0x40 * np.arange(len(run.machine.sites)),
            "module": strings[f"/opt/simulated/{case.shape}"],
        }
        tables["processes"]["local_rank"] = run.all % case.job.ranks_per_node
        tables["kernels"]["block_x"] = 256
        if edit:
            edit(tables, strings)

    return writing.write(run, path, compress=True, edit=complete)
