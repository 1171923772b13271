"""An open trace."""

from __future__ import annotations

import json
import operator
import os
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from rankscope import command as program
from rankscope.errors import Error
from rankscope.overview import Overview, read_overview
from rankscope.symbols import demangled
from rankscope.tables import Piece, find_pieces, read_pieces
from rankscope.traffic import AMOUNTS, LEVELS, Traffic, read_traffic

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

FORMAT_VERSION = 1
Ranks = int | Iterable[int] | None


def _find_file(path: Path, command: str | PathLike[str]) -> Path:
    """Has the file built first, if a job that has ended has left its spool instead."""
    with suppress(OSError):  # an NFS client then forgets which names were missing
        os.scandir(path.parent).close()
    if not Path(f"{path}.spool").exists():
        return path
    found = path
    if shutil.which(command):
        found = Path(program.run(command, "recover", "--if-due", path).removesuffix("\n"))
    if not found.exists():
        raise Error(
            f"{path} has not been written, and its job may still be running. If that has ended or "
            f"was killed, run: rankscope recover {shlex.quote(str(path))}"
        )
    return found


def _open_file(path: Path) -> h5py.File:
    path.open("rb").close()  # for the usual errors, which the driver below does not give
    try:
        # A trace never changes, and many cluster file systems have no locks. With the usual driver,
        # HDF5 would then refuse to open the same file for the user's own h5py code.
        file = h5py.File(path, driver="stdio", locking=False)
    except OSError as error:
        raise Error(f"{path} is damaged, or is no rankscope trace: {error}") from None
    version = file.attrs.get("format_version")
    if version is not None and version <= FORMAT_VERSION and "strings" in file:
        return file
    file.close()
    if version is None or version <= FORMAT_VERSION:
        raise Error(f"{path} is an HDF5 file, but not a rankscope trace")
    raise Error(f"{path} has format version {version}; this package reads up to {FORMAT_VERSION}")


class Trace:
    """Times are nanoseconds since the run's start. A child process counts as its rank."""

    def __init__(
        self, path: str | PathLike[str], *, command: str | PathLike[str] = "rankscope"
    ) -> None:
        self.path = _find_file(Path(path).expanduser().absolute(), command)
        self.command = command
        self.file = _open_file(self.path)
        self.attributes: dict[str, Any] = dict(self.file.attrs)
        self._process_ranks: NDArray[np.int32] = self.file["processes/rank"][:]
        self.ranks = range(int((self.file["processes/parent"][:] < 0).sum()))
        self.tables: list[str] = [name for name in self.file if name not in ("strings", "VTKHDF")]

    def __enter__(self) -> Trace:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<rankscope.Trace {self.path.name}: {len(self.ranks)} ranks>"

    def close(self) -> None:
        self.file.close()

    @cached_property
    def strings(self) -> NDArray[np.object_]:
        return np.asarray(self.file["strings"].asstr("utf-8", "ignore")[:], dtype=object)

    def select_ranks(self, ranks: Ranks) -> list[int]:
        """The ranks as a sorted list; None stands for all."""
        if ranks is None:
            return list(self.ranks)
        chosen = sorted(set(map(operator.index, ranks if isinstance(ranks, Iterable) else [ranks])))
        for rank in chosen:
            if rank not in self.ranks:
                raise ValueError(f"there is no rank {rank}; the job has {len(self.ranks)}")
        return chosen

    def columns(self, table: str) -> list[str]:
        """Those in the file, and the ones that follow from them."""
        if not self.file:
            raise ValueError(f"{self.path.name} has been closed")
        if table not in self.tables:
            raise ValueError(f"there is no table {table!r}, only {', '.join(self.tables)}")
        stored = list(self.file[table])
        if "offsets" not in stored:
            return stored
        first = ["rank", "process", "start", "end", "duration"]
        first += ["name", "symbol"] if table == "kernels" else []
        return first + [name for name in stored if name not in (*first, "offsets")]

    def read(
        self,
        table: str,
        *,
        ranks: Ranks = None,
        start_ns: float | None = None,
        end_ns: float | None = None,
        columns: str | Sequence[str] | None = None,
        overlapping: bool = False,
    ) -> dict[str, NDArray[Any]]:
        """An array for each column, of the rows that begin from `start_ns` and before `end_ns`.

        `overlapping` adds the rows that are still running at `start_ns`, which takes reading the
        times of all earlier ones. A kernel's `name` is demangled, and its `symbol` is not.
        """
        known = self.columns(table)
        wanted = known if columns is None else [columns] if isinstance(columns, str) else columns
        for name in wanted:
            if name not in known:
                raise ValueError(f"{table} has no column {name!r}, only {', '.join(known)}")
        group = self.file[table]
        if "offsets" in group:
            processes = np.flatnonzero(np.isin(self._process_ranks, self.select_ranks(ranks)))
            pieces = find_pieces(group, processes.tolist(), start_ns, end_ns, overlapping)
        elif ranks is None and start_ns is None and end_ns is None:
            pieces = [Piece(0, 0, len(group[known[0]]))]
        else:
            raise ValueError(
                f"{table} is one list for the whole job, with no ranks or times to pick"
            )
        return {name: self._column(table, name, pieces) for name in wanted}

    def _column(self, table: str, name: str, pieces: list[Piece]) -> NDArray[Any]:
        group = self.file[table]
        if name == "end":
            ends = read_pieces(group["start"], pieces) + read_pieces(group["duration"], pieces)
            return np.asarray(ends)
        if name in ("rank", "process") and "offsets" in group:
            owners = np.array([piece.process for piece in pieces], np.int32)
            processes = np.repeat(owners, [len(piece) for piece in pieces])
            return processes if name == "process" else self._process_ranks[processes]
        column = group["name" if name == "symbol" else name]
        values = read_pieces(column, pieces)
        if column.attrs["unit"] != "index in /strings":
            return values
        if (table, name) != ("kernels", "name"):
            return np.asarray(self.strings[values])
        numbers, places = np.unique(values, return_inverse=True)
        return np.array([demangled(symbol) for symbol in self.strings[numbers]], object)[places]

    def frame(
        self,
        table: str,
        *,
        ranks: Ranks = None,
        start_ns: float | None = None,
        end_ns: float | None = None,
        columns: str | Sequence[str] | None = None,
        overlapping: bool = False,
    ) -> DataFrame:
        """What read() gives, as a pandas frame."""
        from pandas import DataFrame

        arrays = self.read(
            table,
            ranks=ranks,
            start_ns=start_ns,
            end_ns=end_ns,
            columns=columns,
            overlapping=overlapping,
        )
        return DataFrame(arrays, copy=False)

    def stacks(
        self, *, ranks: Ranks = None, start_ns: float | None = None, end_ns: float | None = None
    ) -> dict[tuple[str, ...], int]:
        """The sampled time of each path of calls, from the outermost function; longest first."""
        if "stacks" not in self.tables:
            return {}
        frames = self.read("frames", columns=["function", "caller"])
        paths: list[tuple[str, ...]] = []
        for function, caller in zip(frames["function"], frames["caller"], strict=True):
            paths.append((*(paths[caller] if caller >= 0 else ()), function))
        samples = self.read(
            "stacks", ranks=ranks, start_ns=start_ns, end_ns=end_ns, columns=["frame", "weight"]
        )
        known = samples["frame"] >= 0
        microseconds = np.bincount(samples["frame"][known], samples["weight"][known])
        times: Counter[tuple[str, ...]] = Counter()
        for frame in np.flatnonzero(microseconds):
            times[paths[frame]] += 1000 * int(microseconds[frame])
        return dict(times.most_common())

    def report(self) -> dict[str, Any]:
        """What `rankscope report --json` prints."""
        result: dict[str, Any] = json.loads(
            program.run(self.command, "report", "--json", self.path)
        )
        return result

    def findings(self) -> list[dict[str, Any]]:
        """The report's findings, the largest loss first."""
        return list(self.report()["findings"])

    def overview(
        self, *, bins: int | None = None, start_ns: float | None = None, end_ns: float | None = None
    ) -> Overview:
        """The one in the file; for other bins or times, the rankscope command makes it."""
        options = program.time_option(start_ns, end_ns)
        options += [] if bins is None else ["--bins", str(bins)]
        if not options and "VTKHDF" in self.file:
            return read_overview(self.file["VTKHDF"])
        with TemporaryDirectory() as folder:
            path = Path(folder, "overview.hdf")
            program.run(
                self.command, "export", self.path, "--paraview", path, "--shares-only", *options
            )
            with h5py.File(path) as file:
                return read_overview(file["VTKHDF"])

    def traffic(
        self, between: str = "ranks", *, start_ns: float | None = None, end_ns: float | None = None
    ) -> Traffic:
        """The bytes, messages and waiting of every pair of ranks or nodes, and the bandwidths."""
        if between not in LEVELS:
            raise ValueError(f"there is no traffic between {between!r}, only {', '.join(LEVELS)}")
        options = ["--json", "--all-pairs", *program.time_option(start_ns, end_ns)]
        report = json.loads(program.run(self.command, "report", *options, self.path))
        hosts = list(dict.fromkeys(rank["host"] for rank in report["ranks"] if rank["has_data"]))
        members = hosts if between == "nodes" else list(self.ranks)
        return read_traffic(report["traffic"], between, members)

    def traffic_map(
        self,
        amount: str | None = None,
        *,
        between: str = "ranks",
        start_ns: float | None = None,
        end_ns: float | None = None,
        axes: Axes | None = None,
    ) -> Axes:
        """Draws the matrix of bytes, messages or waiting_ns: the first that the job has any of."""
        from rankscope.traffic_plots import draw_matrix

        traffic = self.traffic(between, start_ns=start_ns, end_ns=end_ns)
        amount = amount or next((each for each in AMOUNTS if traffic.pairs[each].any()), "bytes")
        return draw_matrix(traffic, amount, axes)

    def bandwidth_curve(
        self,
        *,
        start_ns: float | None = None,
        end_ns: float | None = None,
        axes: Axes | None = None,
    ) -> Axes:
        """Draws the bandwidth by size, for the operations that move most."""
        from rankscope.traffic_plots import draw_bandwidth

        return draw_bandwidth(
            self.traffic("nodes", start_ns=start_ns, end_ns=end_ns).bandwidth, axes
        )

    def heat_map(
        self,
        activity: str | None = None,
        *,
        ranks: Ranks = None,
        start_ns: float | None = None,
        end_ns: float | None = None,
        bins: int | None = None,
        axes: Axes | None = None,
    ) -> Axes:
        """Draws one activity's share by rank and time: GPU compute, or MPI without GPUs."""
        from rankscope.plots import draw_heat_map

        activity = activity or ("gpu_compute" if len(self.file["kernels/start"]) else "mpi")
        overview = self.overview(bins=bins, start_ns=start_ns, end_ns=end_ns)
        return draw_heat_map(overview, activity, self.select_ranks(ranks), axes)

    def timeline(
        self,
        *,
        ranks: Ranks = None,
        start_ns: float | None = None,
        end_ns: float | None = None,
        axes: Axes | None = None,
    ) -> Axes:
        """Draws each MPI call, kernel and copy of some ranks."""
        from rankscope.plots import draw_timeline

        return draw_timeline(self, self.select_ranks(ranks), start_ns, end_ns, axes)
