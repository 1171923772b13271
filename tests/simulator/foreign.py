"""Stores a trace's GPU work as other tools would have, with what they lack left out."""

import gzip
import json
import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

BASE_NS = 1_700_000_000 * 10**9
LATER_NS = 100 * 10**9  # so that a slow clock reads no negative time
TORCH_NAMES = {
    "ncclAllReduce": "allreduce",
    "ncclAllGather": "_allgather_base",
    "ncclReduceScatter": "_reduce_scatter_base",
    "ncclAlltoAll": "all_to_allv",
    "ncclBroadcast": "broadcast",
    "ncclSend": "send",
    "ncclRecv": "recv",
}


@dataclass
class Habits:
    has_groups: bool = True
    skews_ns: dict = field(default_factory=dict)  # by rank
    drift: float = 0  # of odd ranks' clocks
    spans: dict = field(default_factory=dict)  # by rank: the shares of the run from and to
    kept: float = 1  # the share of NCCL's kernels

    def time(self, rank, time_ns):
        drifted_ns = round(time_ns * (1 + self.drift * (rank % 2)))
        return LATER_NS + self.skews_ns.get(rank, 0) + drifted_ns


def rows_of(trace, table, rank, habits):
    run_ns = trace.tables["processes"]["last_time"].max()
    first, last = (share * run_ns for share in habits.spans.get(rank, (0, 1)))
    random = np.random.default_rng(rank)
    for row in trace.rows(table, rank):
        is_lost = "nccl" in getattr(row, "name", "") and random.random() > habits.kept
        if first <= row.start and row.end <= last and not is_lost:
            row.start, row.end = habits.time(rank, row.start), habits.time(rank, row.end)
            yield row


def true_operations(trace):
    """By rank and correlation: what all ends of each operation in that kernel have in common."""
    keys = defaultdict(set)
    for row in trace.rows("nccl"):
        keys[row.rank, row.correlation].add((row.comm, row.tag, row.sequence))
    return keys


def pairing_errors(original, imported):
    """The shares of the imported operations that are paired rightly, and wrongly."""
    truth, groups = true_operations(original), defaultdict(list)
    rows = imported.rows("nccl")
    for row in rows:
        if row.comm >= 0 and row.sequence >= 0:
            groups[row.comm, row.tag, row.sequence].append(truth[row.rank, row.correlation])
    counts = Counter()
    for members in groups.values():
        joined = set(members[0])
        for _ in members:
            joined.update(*(each for each in members if each & joined))
        counts[all(each & joined for each in members)] += len(members) * (len(members) > 1)
    return counts[True] / len(rows), counts[False] / len(rows)


def nccl_arguments(trace, rank):
    """PyTorch names no peer for a batch of sends and receives."""
    rows = trace.rows("nccl", rank)
    counts, found = Counter(row.correlation for row in rows), {}
    members = {comm: trace.members(comm)[0] for comm in {row.comm for row in rows}}
    for row in rows:
        size = len(members[row.comm])
        found[row.correlation] = arguments = {
            "Collective name": TORCH_NAMES[row.function],
            "In msg nelems": row.bytes * (size if row.function == "ncclAlltoAll" else 1),
            "Out msg nelems": row.bytes,
            "Group size": size,
            "dtype": "Byte",
            "Process Group Name": str(row.comm),
            "Process Group Ranks": str(members[row.comm]),
        }
        if counts[row.correlation] >= 2 * size - 2 > 2:
            arguments["Collective name"] = "all_to_allv"
        elif row.tag >= 0 and counts[row.correlation] == 1:
            arguments["Dst Rank" if row.function == "ncclSend" else "Src Rank"] = row.peer
    return found


def kineto_events(trace, rank, habits):
    def event(category, name, row, **arguments):
        times = {"ts": row.start / 1000, "dur": (row.end - row.start) / 1000}
        thread = getattr(row, "thread", None) or row.stream
        return {"ph": "X", "cat": category, "name": name, "pid": 0, "tid": thread} | (
            times | {"args": arguments}
        )

    def where(row):
        return {"device": 0, "context": 1, "stream": row.stream, "correlation": row.correlation}

    operations = nccl_arguments(trace, rank) if habits.has_groups else {}
    for row in rows_of(trace, "nvtx", rank, habits):
        yield event("user_annotation", row.name, row)
    for row in rows_of(trace, "kernels", rank, habits):
        shape = {"grid": [row.grid_x, 1, 1], "block": [256, 1, 1]}
        more = operations.get(row.correlation, {})
        yield event("kernel", row.name, row, **where(row), **shape, **more)
    for row in rows_of(trace, "copies", rank, habits):
        name = f"Memcpy {'HtoD' if row.kind == 'host to device' else 'DtoH'} (Pinned)"
        yield event("gpu_memcpy", name, row, **where(row), bytes=row.bytes)
    for row in rows_of(trace, "cuda_calls", rank, habits):
        yield event("cuda_runtime", row.function, row, correlation=row.correlation)


def write_kineto(trace, folder="traces", habits=None, ranks=None):
    Path(folder).mkdir(exist_ok=True)
    for rank in ranks or range(trace.size):
        content = {
            "distributedInfo": {"backend": "nccl", "rank": rank, "world_size": trace.size},
            "traceEvents": list(kineto_events(trace, rank, habits or Habits())),
            "baseTimeNanoseconds": BASE_NS,
        }
        Path(folder, f"rank-{rank}.json.gz").write_bytes(
            gzip.compress(json.dumps(content).encode(), 1)
        )
    return folder


WORK = "start, end, deviceId, contextId, streamId, correlationId, globalPid"
NSIGHT_TABLES = {
    "StringIds": "id INTEGER PRIMARY KEY, value",
    "TARGET_INFO_SESSION_START_TIME": "utcEpochNs",
    "TARGET_INFO_SYSTEM_ENV": "name, value",
    "TARGET_INFO_CUDA_DEVICE": "gpuId, cudaId, pid",
    "TARGET_INFO_GPU": "id, name, uuid",
    "META_DATA_CAPTURE": "name, value",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{WORK}, demangledName, gridX, gridY, gridZ",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{WORK}, bytes, copyKind",
    "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION": f"{WORK}, eventId, syncType",
    "CUPTI_ACTIVITY_KIND_CUDA_EVENT": "contextId, streamId, correlationId, globalPid, eventId",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId",
    "NVTX_EVENTS": "start, end, eventType, text, globalTid",
}
SYNCHRONIZATIONS = {"event": 1, "stream on event": 2, "stream": 3, "context": 4}


def write_nsight(trace, path, ranks, habits=None):
    """One report of these ranks. That of a single rank has the launcher's variable."""
    habits, strings, database = habits or Habits(), {}, sqlite3.connect(path)
    for table, columns in NSIGHT_TABLES.items():
        database.execute(f"CREATE TABLE {table} ({columns})")

    def add(table, *values):
        database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(values))})", values)

    def string(text):
        return strings.setdefault(text, len(strings) + 1)

    add("TARGET_INFO_SESSION_START_TIME", BASE_NS)
    add("TARGET_INFO_SYSTEM_ENV", "Hostname", trace.tables["processes"]["host"][ranks[0]])
    if len(ranks) == 1:
        add("META_DATA_CAPTURE", "PROCESS_0:ENVIRONMENT_VARIABLE", f'SLURM_PROCID="{ranks[0]}"')
    for rank in ranks:
        pid = 1 << 48 | (500 + rank) << 24
        add("TARGET_INFO_CUDA_DEVICE", rank, 0, 500 + rank)
        add("TARGET_INFO_GPU", rank, "simulated", f"{rank:08x}")

        def work(row, pid=pid):
            return row.start, row.end, 0, row.context, row.stream, row.correlation, pid

        for row in rows_of(trace, "kernels", rank, habits):
            add("CUPTI_ACTIVITY_KIND_KERNEL", *work(row), string(row.name), row.grid_x, 1, 1)
        for row in rows_of(trace, "copies", rank, habits):
            kind = 1 if row.kind == "host to device" else 2
            add("CUPTI_ACTIVITY_KIND_MEMCPY", *work(row), row.bytes, kind)
        for row in rows_of(trace, "synchronizations", rank, habits):
            if kind := SYNCHRONIZATIONS.get(row.kind):
                add("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", *work(row), row.cuda_event, kind)
            else:
                add("CUPTI_ACTIVITY_KIND_CUDA_EVENT", *work(row)[3:], row.cuda_event)
        for row in rows_of(trace, "cuda_calls", rank, habits):
            call = (pid + row.thread, row.correlation, string(f"{row.function}_v3020"))
            add("CUPTI_ACTIVITY_KIND_RUNTIME", row.start, row.end, *call)
        for row in rows_of(trace, "nvtx", rank, habits):
            add("NVTX_EVENTS", row.start, row.end, 59, row.name, pid + row.thread)
    for text, number in strings.items():
        add("StringIds", number, text)
    database.commit()
    database.close()
    return path


def cut_nsight(path, function, calls):
    """Removes the MPI calls before so many of that function, as a capture range would."""
    database = sqlite3.connect(path)
    query = "SELECT start FROM MPI_P2P_EVENTS JOIN StringIds ON id = textId WHERE value = ?"
    start = sorted(database.execute(query, [function]))[calls][0]
    for table in "P2P", "COLLECTIVES", "START_WAIT", "OTHER":
        keep = "(SELECT id FROM StringIds WHERE value GLOB '*_init')"
        database.execute(
            f"DELETE FROM MPI_{table}_EVENTS WHERE start < ? AND textId NOT IN {keep}", [start]
        )
    database.commit()
    database.close()
