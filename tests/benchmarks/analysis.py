"""Prints the time and memory of `rankscope report`, against h5py reading the same file."""

import os
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import h5py
from launching import (
    events_in,
    interleaved,
    output_of,
    parser_of,
    peak_of,
    pinned,
    print_row,
    timed,
)

from simulator import Job, fault_on, simulate


def simulated(shape, ranks):
    """Steps are so long that both faults are findings at either size: each adds to the replay."""

    def make(path, events):
        steps = events // ranks // {"stencil": 34, "pipeline": 58, "allreduce": 16}[shape]
        faults = (
            fault_on([1], "slower_gpu", steps=range(steps)),
            fault_on([2], "host_work", 0.2, range(steps // 2)),
        )
        simulate(Job(shape, ranks, steps, 1e9, streams=True, faults=faults), path, compress=True)

    return make


def read_all(path):
    with h5py.File(path) as file:
        for table in (each for name, each in file.items() if name not in ("VTKHDF", "strings")):
            for column in table.values():
                column[:]


def measure(name, make, settings):
    """Returns the ratio to h5py, and the most bytes an event in K times the largest process."""
    make("small.h5", settings.events // 10)
    make("large.h5", settings.events)
    few, events = events_in("small.h5"), events_in("large.h5")
    report = [settings.build / "bin/rankscope", "report"]
    measures = {
        size: partial(timed, output_of, *report, f"{size}.h5") for size in ("small", "large")
    }
    results = interleaved(measures | {"h5py": partial(timed, read_all, "large.h5")}, settings.runs)
    ratio, growth = (
        statistics.median(a / b for a, b in zip(results["large"], results[base], strict=True))
        for base in ("h5py", "small")
    )
    growth, seconds = growth * 10 * few / events, statistics.median(results["large"])
    launchers = [["mpirun", "-n", k, "--oversubscribe"] * (k > 1) for k in settings.processes]
    peaks = [peak_of(*each, *report, "large.h5") / events for each in launchers]
    sizes = "".join(f"{peak:8.1f}" for peak in peaks)
    print(
        f"{name:20}{events / 1e6:7.1f}M{seconds:8.2f} s{ratio:8.1f}{growth:8.1f}{sizes}", flush=True
    )
    ranks = int(name.split()[-1])
    shares = zip(peaks, settings.processes, strict=True)
    return ratio, growth, max(peak * min(processes, ranks) for peak, processes in shares)


def main():
    parser = parser_of(__doc__, 3)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2, 4])
    settings = parser.parse_args()

    def recorded(path, events):
        tool = [settings.build / "bin/rankscope", "run", "-o", path]
        output_of(*pinned(2), *tool, settings.build / "tests/mpi_calls", events // 12)

    jobs = {
        "recorded ring, 2": recorded,
        "stencil, 64": simulated("stencil", 64),
        "stencil, 4096": simulated("stencil", 4096),
        "pipeline, 256": simulated("pipeline", 256),
        "all-reduce, 1024": simulated("allreduce", 1024),
    }
    sizes = "".join(f"{f'K={k}':>8}" for k in settings.processes)
    print(f"{'':54}bytes an event in each of K processes")
    print(f"{'':20}{'events':>8}{'report':>10}{'/ h5py':>8}{'growth':>8}{sizes}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        results = [measure(name, make, settings) for name, make in jobs.items()]
    ratio, growth, size = map(max, zip(*results, strict=True))
    print_row("the slowest report", ratio, 5, "times h5py")
    print_row("ten times the events", growth, 12, "times the time")
    print_row("the largest report", size, 120, "bytes an event")


if __name__ == "__main__":
    main()
