"""Seeded jobs, with and without planted faults, and the verdict on their reports."""

from dataclasses import replace

import numpy as np

from simulator.programs import KERNELS, OVER_MPI, OVER_NCCL, Fault, Job, Run

CAUSES = ["more_work", "slower_gpu", "shared_gpu", "host_work", "transfers", "network"]
LEAST_LOSS = 0.05
FIRST_OVER_NCCL = 10_000  # of the seeds


def balanced(seed):
    random = np.random.default_rng([seed, 0])
    shape = OVER_MPI[seed % 3] if seed < FIRST_OVER_NCCL else OVER_NCCL[seed // 4 % 2]
    ranks = int(random.choice([4, 4, 8, 8, 16, 16, 32, 64, 128, 256]))
    ranks = 4096 if seed % 50 == 49 else 1024 if seed % 50 == 24 else ranks
    steps = int(random.integers(16, 20 if ranks > 256 or "pipeline" in shape else 48))
    return Job(
        shape,
        ranks,
        steps,
        step_ns=10 ** random.uniform(9.8, 10.8) / steps,
        seed=seed,
        jitter=random.uniform(0.003, 0.03),
        latency=random.uniform(0.001, 0.02),
        clock_error_ns=int(random.choice([0, 2000, 20_000, 200_000])),
        streams=random.random() < 0.5,
        nvtx=random.random() < 0.3,
        reduce_every=int(random.choice([0, 1, 1, 4])),
        startup_ns=random.uniform(0.1e9, 2e9),
        beside_mpi=seed % 5 == 0,
    )


def choose_victims(job, cause, random):
    rank, steps = int(random.integers(job.ranks)), range(job.steps)
    if cause == "shared_gpu":
        return dict.fromkeys(steps, (rank, rank ^ 1))
    course = random.choice(["steady", "steady", "onset", "moving", "spikes"])
    if course == "moving" and cause != "network":
        return {step: (int(random.integers(job.ranks)),) for step in steps}
    first = int(random.integers(job.steps // 4, 3 * job.steps // 4)) if course == "onset" else 0
    return dict.fromkeys(steps[2::5] if course == "spikes" else steps[first:], (rank,))


def choose_fault(job, cause, random):
    """A size is drawn again until the fault costs enough; some hide behind other work."""
    kernel = str(random.choice(list(KERNELS[job.shape]))) if cause == "more_work" else None
    way = str(random.choice(["longer", "blocks", "launches"]))
    victims = choose_victims(job, cause, random)
    size = 10 ** random.uniform(-1.1, -0.3)
    clean_ns = Run(job, False).run_ns
    while True:
        fault = Fault(cause, size, victims, kernel, way)
        lost_ns = Run(replace(job, faults=(fault,)), False).run_ns - clean_ns
        if lost_ns >= LEAST_LOSS * (clean_ns + lost_ns):
            return fault, lost_ns
        size *= 1.5


def planted(seed):
    """Returns the job, and its faults with what each costs, the largest first. In a collective, a
    slow link slows all ranks alike, so only jobs with messages get one."""
    job, random = balanced(1000 + seed), np.random.default_rng([seed, 1])
    causes = [cause for cause in CAUSES if cause != "network" or job.shape != "allreduce"]
    if job.shape in OVER_NCCL:  # which refuses ranks that share a GPU
        causes = [cause for cause in CAUSES if cause not in ("shared_gpu", "network")]
    chosen = random.choice(causes, 2 if seed % 4 == 3 else 1, replace=False)
    losses = [choose_fault(job, str(cause), random) for cause in chosen]
    losses.sort(key=lambda each: -each[1])
    return replace(job, faults=tuple(fault for fault, _ in losses)), losses


def judge(findings, losses):
    """Whether the first finding is right, and its relative error in the time lost. Either of two
    faults may come first if their losses are within a tenth."""
    for fault, lost_ns in losses:
        first = findings[0] if findings else None
        if (
            first
            and lost_ns >= 0.9 * losses[0][1]
            and (first["cause"], first["name"]) == (fault.cause, fault.kernel)
            and first["ranks"]
            and set(first["ranks"]) <= fault.ranks()
        ):
            return True, first["lost_ns"] / lost_ns - 1
    return False, None
