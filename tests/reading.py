"""Reads a trace with stock h5py alone, following docs/format.md."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np

from harness import rankscope

NONE, SENT, POSTED, RECEIVED, COLLECTIVE, COMPLETED, CANCELLED, FREED = range(8)
FAILED, DEVICE_BUFFER, EMPTY_POLL, SYNCHRONISING, UNFINISHED = 1, 2, 4, 8, 16
BLOCKED, COLLECTING = 1, 2
GAP_RECORDS, GAP_OVERWRITTEN, GAP_GPU, GAP_OTHER = range(4)
BY_RECORDING, BY_CLOCK, BY_LAUNCHES, BY_PROGRAM, BY_COMMAND = range(5)


class Trace:
    def __init__(self, path="job.h5"):
        self.check = rankscope("check", path).stdout
        with h5py.File(path) as file:
            self.attributes = dict(file.attrs)
            strings = file["strings"].asstr()[:]
            self.tables = {
                name: {key: self._column(data, strings) for key, data in group.items()}
                for name, group in file.items()
                if isinstance(group, h5py.Group) and name != "VTKHDF"
            }
        self.size = len(self.tables["processes"]["rank"])

    @staticmethod
    def _column(data, strings):
        return strings[data[:]] if data.attrs["unit"] == "index in /strings" else data[:]

    def rows(self, table, rank=None, **wanted):
        """Rows as objects; those of a table by process also have `rank` and `end`."""
        columns = dict(self.tables[table])
        if (offsets := columns.pop("offsets", None)) is not None:
            columns["rank"] = np.repeat(np.arange(self.size), np.diff(offsets))
            columns["end"] = columns["start"] + columns["duration"]
        keep = np.ones(len(next(iter(columns.values()))), bool)
        for name, value in (wanted | ({} if rank is None else {"rank": rank})).items():
            keep &= columns[name] == value
        values = zip(*(column[keep].tolist() for column in columns.values()), strict=True)
        return [SimpleNamespace(**dict(zip(columns, row, strict=True))) for row in values]

    def calls(self, rank=None):
        counts = Counter()
        for row in self.rows("mpi", rank):
            counts[row.function] += row.count
        return counts

    def launches(self, rank=None):
        return Counter(row.name for row in self.rows("kernels", rank))

    def stacks(self, rank=None):
        """Each sample, with its frames from the outermost."""
        frames, samples = self.rows("frames"), self.rows("stacks", rank)
        for sample in samples:
            sample.frames, frame = [], sample.frame
            while frame >= 0:
                sample.frames.insert(0, frames[frame])
                frame = frames[frame].caller
            sample.functions = [each.function for each in sample.frames]
        return samples

    def members(self, comm):
        """The two groups of a communicator; the second is empty unless it is an inter one."""
        row = self.rows("communicators")[comm]
        ranks = self.tables["members"]["rank"][row.first_member :].tolist()
        return ranks[: row.size], ranks[row.size : row.size + row.remote_size]

    def events(self, event):
        return self.rows("mpi", event=event) + self.rows("requests", event=event)

    def messages(self):
        """Returns (send, receive) pairs, and the ends that have no partner."""
        sends, receives = self.events(SENT), self.events(RECEIVED)
        by_key = {(s.comm, s.rank, s.peer, s.tag, s.sequence): s for s in sends if s.sequence >= 0}
        assert len(by_key) == sum(send.sequence >= 0 for send in sends), "a number was used twice"
        pairs, lone = [], [send for send in sends if send.sequence < 0]
        for receive in receives:
            key = (receive.comm, receive.peer, receive.rank, receive.tag, receive.sequence)
            if key in by_key:
                pairs.append((by_key.pop(key), receive))
            else:
                lone.append(receive)
        return pairs, lone + list(by_key.values())

    def collectives(self):
        groups = defaultdict(list)
        for row in self.events(COLLECTIVE):
            groups[row.comm, row.sequence].append(row)
        return groups

    def assert_all_matched(self):
        pairs, lone = self.messages()
        assert lone == []
        assert [pair for pair in pairs if pair[1].end < pair[0].start] == []
        groups = self.collectives()
        members = {comm: sorted(sum(self.members(comm), [])) for comm in {c for c, _ in groups}}
        for (comm, _), rows in groups.items():
            assert sorted(row.rank for row in rows) == members[comm]
            assert len({getattr(row, "function", None) for row in rows}) == 1
        assert f"matched: {len(pairs)} messages, {len(groups)} collectives" in self.check
        assert "unmatched: 0 sends, 0 receives, 0 collectives, 0 unnumbered" in self.check
        assert "received before they were sent: 0" in self.check
        return pairs

    def true_clock_errors(self, table, **wanted):
        """Each rank's largest error at these rows, whose true times are in marks-RANK.json. Checks
        each against the stored bound."""
        largest = []
        for rank in np.flatnonzero(self.tables["processes"]["coverage"]):
            recorded = np.array([row.start for row in self.rows(table, rank, **wanted)])
            true = np.array(json.loads(Path(f"marks-{rank}.json").read_text()))
            if rank == 0:
                common_clock = np.polynomial.Polynomial.fit(true, recorded, 1)
            errors, segments = abs(recorded - common_clock(true)).round(), self.rows("clock", rank)
            for moment, error in zip(recorded, errors, strict=True):
                (bound,) = (each.error for each in segments if each.start <= moment < each.end)
                assert error <= bound + 2  # for rounding
                if table == "mpi":  # without MPI, that covers only the time of NCCL's operations
                    assert bound <= self.tables["processes"]["clock_error"][rank]
            largest.append(errors.max())
        return largest

    def nccl_kernels(self):
        """Each row of /nccl, with its row of /kernels."""
        kernels = {(k.rank, k.correlation, k.graph_node): k for k in self.rows("kernels")}
        return [(o, kernels[o.rank, o.correlation, o.graph_node]) for o in self.rows("nccl")]

    def assert_nccl_matched(self):
        """Every operation has its partners and its kernel, and every kernel of NCCL's has one."""
        groups, pairs = defaultdict(list), self.nccl_kernels()
        for call, kernel in pairs:
            groups[call.comm, call.tag, call.sequence].append((call, kernel))
        for (comm, tag, _), group in groups.items():
            calls, kernels = zip(*group, strict=True)
            assert len({call.bytes for call in calls}) == 1
            if tag < 0:
                assert sorted(call.rank for call in calls) == sorted(self.members(comm)[0])
                assert len({(call.function, call.peer) for call in calls}) == 1
            else:
                one, other = calls
                assert (one.peer, other.peer) == (other.rank, one.rank)
                assert {one.event, other.event} == {SENT, RECEIVED}
            if calls[0].flags & SYNCHRONISING:
                assert max(each.start for each in kernels) < min(each.end for each in kernels)
        tied = {(kernel.rank, kernel.start) for _, kernel in pairs}
        assert tied == {
            (k.rank, k.start) for k in self.rows("kernels") if re.search("nccl(Symk)?Dev", k.name)
        }
        assert "unmatched: 0 sends, 0 receives, 0 collectives, 0 unnumbered" in self.check

    def assert_kernels_lie_between_launch_and_synchronise(self):
        """Returns how many kernels a synchronise waited for."""
        waited_for = 0
        for rank in range(self.size):
            launches = {call.correlation: call for call in self.rows("cuda_calls", rank)}
            waits = self.rows("synchronizations", rank)
            for kernel in self.rows("kernels", rank):
                launch = launches[kernel.correlation]
                assert "Launch" in launch.function
                assert launch.start <= kernel.start, (launch, kernel)
                ends = [
                    wait.end
                    for wait in waits
                    if wait.start >= launch.end
                    and wait.context == kernel.context
                    and (
                        wait.kind == "context"
                        or (wait.kind, wait.stream) == ("stream", kernel.stream)
                    )
                ]
                assert kernel.end <= min(ends, default=kernel.end), (kernel, min(ends))
                waited_for += bool(ends)
        return waited_for
