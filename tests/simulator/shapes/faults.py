"""Chooses where a fault strikes, such that the trace holds the evidence to tell."""

from typing import NamedTuple

import numpy as np

from simulator.shapes.farms import OnDemand
from simulator.shapes.program import HOST_WORK, Fault


class Kind(NamedTuple):
    cause: str
    least: float  # the first size is drawn from here
    most: float  # to here
    limit: float  # and may grow to this


KINDS = {
    "slow_gpu": Kind("slower_gpu", 0.15, 0.7, 2),
    "throttled_gpu": Kind("slower_gpu", 0.25, 0.8, 2),
    "most_gpus_slow": Kind("slower_gpu", 0.15, 0.5, 1),
    "more_work": Kind("more_work", 0.4, 1.5, 6),
    "more_work_in_stretches": Kind("more_work", 0.5, 1.5, 5),
    "long_last_task": Kind("more_work", 0.15, 0.5, 0.8),
    **dict.fromkeys(HOST_WORK, Kind("host_work", 0.12, 0.4, 2)),
    "heavy_stage": Kind("stage", 0.2, 0.6, 1),
    "heavy_mesh": Kind("stage", 0.15, 0.6, 1),
    "moving": Kind("moving", 0.3, 0.7, 0.95),
    "slow_link": Kind("network", 6, 25, 100),
    "slow_nic": Kind("network", 4, 15, 50),
    "slow_writer": Kind("io", 3, 10, 30),
}
LIKE_LINKS = 3  # that a slow one can be compared with, at least


def a_few(run, random, least_role):
    """Ranks of one role, and at most a quarter of it if they are several."""
    roles = [role for role in run.roles() if len(role) >= least_role]
    if not roles:
        return []
    role = roles[random.integers(len(roles))]
    count = min(random.choice([1, 1, 2, 3]), max(1, len(role) // 4))
    if isinstance(run, OnDemand):  # where the others make up for one
        count = max(1, round(len(role) * random.uniform(0.2, 0.4)))
    return random.choice(role, count, replace=False)


def most(run, random):
    """Every role keeps a fast GPU."""
    share = random.uniform(0.6, 0.8)
    slow = [
        random.choice(role, min(round(share * len(role)), len(role) - 1), replace=False)
        for role in run.roles()
    ]
    slow = np.concatenate(slow)
    return slow if 2 * len(slow) > run.machine.has_gpu.sum() else []


def links_of(run):
    """A row for each link and size of message: its two ranks, and a number that like ones share."""
    node, rows = run.machine.node, [np.zeros((0, 3), int)]
    for route in run.machine.routes:
        low, high = np.sort([route.senders, route.receivers], axis=0)
        rows.append(np.stack([low, high, 2 * route.size + (node[low] != node[high])], axis=1))
    return np.unique(np.concatenate(rows), axis=0).T


def a_link(run, random):
    """It is between two nodes if there is such a one."""
    low, high, like = links_of(run)
    _, index, counts = np.unique(like, return_inverse=True, return_counts=True)
    fit = (counts[index] > LIKE_LINKS) & run.may_be_slow(low, high)
    far = fit & (like % 2 == 1)
    if not fit.any():
        return []
    link = random.choice(np.flatnonzero(far if far.any() else fit))
    return [low[link], high[link]]


def a_node(run, random):
    """It talks to two others or more, or else its partner might as well be the slow one."""
    node = run.machine.node
    low, high, like = links_of(run)
    far = like % 2 == 1
    low, high, like = node[low[far]], node[high[far]], like[far]
    for each in random.permutation(node[-1] + 1):
        own = (low == each) | (high == each)
        compared = all((like[~own] == kind).sum() >= LIKE_LINKS for kind in set(like[own]))
        if compared and len({*low[own], *high[own]}) > 2 and (node == each).sum() > 1:
            return np.flatnonzero(node == each)
    return []


def choose_ranks(name, run, random):
    match name:
        case "most_gpus_slow":
            return most(run, random)
        case "slow_link":
            return a_link(run, random)
        case "slow_nic":
            return a_node(run, random)
        case "heavy_stage":
            return run.roles()[random.choice([-1, random.integers(run.depth)])]
        case "heavy_mesh":
            return run.mesh
        case "more_work_in_stretches":  # in the same team of four, so that they wait for each other
            first = 4 * random.integers(run.job.ranks // 4)
            return first + random.choice(4, 2, replace=False)
        case "slow_gpu" | "throttled_gpu":
            return a_few(run, random, 2)
    return a_few(run, random, 3)


def choose(name, run, random):
    """A fault for the job of this healthy run, or None if it has no place for one."""
    kind, details = KINDS[name], {}
    ranks = ()
    if name not in ("moving", "long_last_task"):
        ranks = tuple(sorted(int(rank) for rank in choose_ranks(name, run, random)))
        if not ranks:
            return None
    if name == "more_work":
        details["kernels"] = (str(random.choice(run.main_kernels(ranks[0]))),) * len(ranks)
    if name == "more_work_in_stretches":
        details["kernels"] = run.STRETCHES[:: random.choice([1, -1])]
    if "kernels" in details:
        details["way"] = str(random.choice(["blocks", "blocks", "longer", "launches"]))
    if name == "host_periodic":
        details["period"] = int(random.integers(2, np.clip(run.steps // 3, 2, 5) + 1))
    if kind.cause == "slower_gpu":
        details["low_clock"] = name != "slow_gpu" or random.random() < 0.5
    return Fault(name, random.uniform(kind.least, kind.most), ranks, **details)
