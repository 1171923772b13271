"""Stores a simulated run as a trace. A recorded trace gives the columns and their types. A table or
column that it lacks is stored with the type that it is given in."""

from functools import cache

import h5py
import numpy as np

from harness import RECORDED

DEFAULTS = dict.fromkeys(["site", "comm", "sequence", "peer", "tag", "request", "parent"], -1)
DEFAULTS |= dict.fromkeys(["count", "thread", "grid_y", "grid_z", "block_y", "block_z"], 1)
CUT_SHORT, WHOLE = 1, 2
START_NS = 10**6  # so that a slow clock reads no negative time


@cache
def layout():
    with h5py.File(RECORDED / "ddp-even.h5") as file:
        return {
            name: {key: (column.dtype, dict(column.attrs)) for key, column in table.items()}
            for name, table in file.items()
            if isinstance(table, h5py.Group) and name != "VTKHDF"
        }


class Strings(dict):
    def __missing__(self, text):
        self[text] = len(self)
        return self[text]

    def of(self, value):
        return self[value] if isinstance(value, str) else value


def join(pieces, ranks, offsets_ns, strings):
    """One table's columns, by rank and start, on clocks that are each a little off."""
    lengths = [len(who) for who, *_ in pieces]
    rank, start, end = (np.concatenate([piece[i] for piece in pieces]) for i in range(3))
    start, end = (np.rint(time).astype(np.int64) + offsets_ns[rank] for time in (start, end))
    columns = {"start": start, "duration": end - start}
    for name in sorted({name for *_, values in pieces for name in values}):
        columns[name] = column = np.empty(len(rank), np.int64)
        for at, length, (*_, values) in zip(np.cumsum(lengths), lengths, pieces, strict=True):
            column[at - length : at] = strings.of(values.get(name, DEFAULTS.get(name, 0)))
    order = np.lexsort((start, rank))
    offsets = np.searchsorted(rank[order], np.arange(ranks + 1))
    return {name: column[order] for name, column in columns.items()} | {"offsets": offsets}


def tables_of(run, strings):
    job, machine = run.job, run.machine
    node = machine.node
    errors = np.random.default_rng(job.seed).integers(-1000, 1001, node[-1] + 1)
    offsets_ns = START_NS + (errors * job.clock_error_ns // 1000)[node] * (node > 0)
    tables = {
        name: join(pieces, job.ranks, offsets_ns, strings) for name, pieces in machine.rows.items()
    }
    hosts = np.array([strings[f"node{number:04}"] for number in node])
    used = np.unique(machine.gpu_of[machine.has_gpu])
    gpus = np.searchsorted(used, machine.gpu_of)
    for name in {"kernels", "copies", "gpu_samples"} & tables.keys():
        tables[name]["gpu"] = gpus[tables[name]["gpu"]]
    return tables | {
        "processes": {
            "rank": machine.all,
            "host": hosts,
            "coverage": WHOLE,
            "first_time": offsets_ns,
            "last_time": machine.now.astype(np.int64) + 1 + offsets_ns,
            "clock_error": job.clock_error_ns * (node > 0),
        },
        "gpus": {
            "uuid": np.array([strings[f"GPU-{gpu:08x}"] for gpu in used]),
            "model": strings["simulated"],
            "host": hosts[used],
            "visible": 1,
        },
        "communicators": {"kind": np.array([strings["communicator"]]), "size": job.ranks},
        "members": {"rank": machine.all},
    }


def keep_rows(table, keep):
    offsets = np.concatenate([[0], np.cumsum(keep)])[table["offsets"]]
    table.update({name: table[name][keep] for name in table if name != "offsets"}, offsets=offsets)


def write(run, path="job.h5", compress=False, edit=None):
    """`edit` may change the tables, each a dict of columns, and the strings."""
    strings = Strings({"": 0})
    tables = tables_of(run, strings)
    if edit:
        edit(tables, strings)
    with h5py.File(path, "w") as file:
        file.attrs.update(format_version=1, complete=1, writer="simulator")
        file["strings"] = np.array(list(strings), h5py.string_dtype())
        for name in layout() | tables:
            given = tables.get(name, {"offsets": np.zeros(run.job.ranks + 1), "start": []})
            rows = len(next(value for key, value in given.items() if key != "offsets"))
            group = file.create_group(name)
            columns = dict.fromkeys(given, (None, {})) | layout().get(name, {})
            for key, (kind, attributes) in columns.items():
                values = given.get(key, DEFAULTS.get(key, 0))
                values = np.asarray(values if np.ndim(values) else np.full(rows, values), kind)
                options = {"shuffle": True, "compression": 1, "chunks": min(len(values), 1 << 16)}
                column = group.create_dataset(
                    key, data=values, **options if compress and rows else {}
                )
                column.attrs.update(attributes if compress else {})
    return path
