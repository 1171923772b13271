"""The readings that a simulated job would send under --watch, and the judge's alarms."""

import re
import subprocess
from collections import namedtuple

import h5py
import numpy as np

INTERVAL_NS, PIECES = 5 * 10**9, 500
SUMS = [
    "time",
    "mpi",
    "gpu_waiting",
    "kernels",
    "cuda",
    "queued",
    "process",
    "recorded",
    "file_bytes",
    "launches",
    "bytes",
]
READING = np.dtype(
    [(name, "i8") for name in SUMS]
    + [("calls", "i8", 9), ("groups", "u8"), ("rank", "i4"), ("gpu", "i4"), ("clock", "i4")]
    + [("rest", "V44")]
)
SENDING, RECEIVING, COMPLETING, REDUCING, EXCHANGING = range(5)
FROM_ROOT, TO_ROOT, ON_FILES, OTHER, POLLING = range(5, 10)
KINDS = {
    "Test|Iprobe": POLLING,
    "File_": ON_FILES,
    "(?i)allreduce|reduce_?scatter|ncclAll": REDUCING,
    "(?i)allgather|alltoall|barrier|fence": EXCHANGING,
    "(?i)cast|scatter": FROM_ROOT,
    "(?i)gather|reduce": TO_ROOT,
    "(?i)send": SENDING,
    "(?i)recv|probe": RECEIVING,
    "Wait": COMPLETING,
    "": OTHER,
}
Alarm = namedtuple("Alarm", "interval cause loss since until ranks")


def intervals(count, ranks):
    """What each rank adds in each; the caller fills it in."""
    added = np.zeros((count, ranks), READING)
    added["time"], added["rank"], added["gpu"] = INTERVAL_NS, np.arange(ranks), -1
    return added


def judge(program, added):
    """The alarms, and the judge's CPU seconds. A rank that adds no time says nothing."""
    rounds = np.zeros(len(added), [("count", "i8"), ("readings", READING, (added.shape[1],))])
    rounds["count"], rounds["readings"] = added.shape[1], added
    for name in [*SUMS, "calls"]:
        rounds["readings"][name] = added[name].cumsum(axis=0)
    result = subprocess.run([program], input=rounds.tobytes(), capture_output=True, check=True)
    *lines, (seconds,) = (line.split() for line in result.stdout.decode().splitlines())
    alarms = [
        Alarm(int(at), cause, float(loss), int(since), int(until), sorted(map(int, ranks)))
        for at, cause, loss, since, until, *ranks in lines
    ]
    return alarms, float(seconds)


def covered(starts, ends, edges):
    """The time between the edges that the spans cover."""
    if not len(starts):
        return np.zeros(len(edges) - 1)
    order = np.argsort(starts)
    ends = np.maximum.accumulate(ends[order])
    starts = np.maximum(starts[order], np.r_[0, ends[:-1]])
    totals = np.cumsum(ends - starts)
    times = np.column_stack([starts, ends]).ravel()
    return np.diff(
        np.interp(edges, times, np.column_stack([totals - ends + starts, totals]).ravel())
    )


def read_tables(file):
    names = ("mpi", "nccl", "kernels", "cuda_calls", "gpu_samples")
    tables = {
        name: {key: each[:] for key, each in file[name].items()} for name in names if name in file
    }
    for table in tables.values():
        table["end"] = table["start"] + table["duration"]
    return tables


def rows_of(table, rank):
    first, end = table["offsets"][rank : rank + 2]
    return {key: column[first:end] for key, column in table.items() if key != "offsets"}


def add_rank(added, tables, edges, kinds, is_nccl):
    def time_in(rows, chosen=slice(None)):
        return covered(rows["start"][chosen], rows["end"][chosen], edges)

    for rows in (tables[name] for name in ("mpi", "nccl") if name in tables):
        bins = [edges, np.arange(POLLING + 1) - 0.5]
        added["calls"] += np.histogram2d(rows["start"], kinds[rows["function"]], bins)[0].astype(
            int
        )
        added["bytes"] += np.histogram(rows["start"], edges, weights=rows["bytes"] * 1.0)[0].astype(
            int
        )
    if "mpi" in tables:
        added["mpi"] = time_in(tables["mpi"])
    if len((kernels := tables["kernels"])["start"]):
        added["gpu"], added["cuda"] = 0, time_in(tables["cuda_calls"])
        added["launches"] = np.histogram(kernels["start"], edges)[0]
        added["kernels"] = time_in(kernels, ~is_nccl[kernels["name"]])
        added["gpu_waiting"] = time_in(kernels) - added["kernels"]
    if len(clocks := tables.get("gpu_samples", {}).get("sm_clock", [])):
        added["clock"] = np.median(clocks)


def readings_of(path, start_ns, end_ns):
    """That part of the trace in short pieces, for `repeated`."""
    with h5py.File(path) as file:
        tables, strings = read_tables(file), file["strings"].asstr()[:]
        sizes, members = file["communicators/size"][:], file["members/rank"][:]
        added = intervals(PIECES, len(file["processes/rank"]))
    kinds = np.array(
        [next(kind for key, kind in KINDS.items() if re.search(key, each)) for each in strings]
    )
    is_nccl = np.array(["nccl" in each for each in strings])
    edges = np.linspace(start_ns, end_ns, PIECES + 1)
    added["time"] = (end_ns - start_ns) // PIECES
    groups = np.zeros(added.shape[1], "u8")
    np.bitwise_or.at(
        groups, members, np.repeat((sizes > 1) << sizes.astype(int) % 61, sizes).astype("u8")
    )
    added["groups"] = groups
    for rank in range(added.shape[1]):
        own = {name: rows_of(table, rank) for name, table in tables.items()}
        add_rank(added[:, rank], own, edges, kinds, is_nccl)
    return added


def repeated(pieces, count):
    """So many intervals of a job that does the same again and again."""
    added = np.repeat(pieces[:1], count, axis=0)
    laps, rest = np.divmod(np.arange(count + 1) * INTERVAL_NS // pieces["time"][0, 0], PIECES)
    for name in [*SUMS, "calls"]:
        totals = np.concatenate([0 * pieces[name][:1], pieces[name].cumsum(axis=0)])
        added[name] = np.diff(np.multiply.outer(laps, totals[-1]) + totals[rest], axis=0)
    return added
