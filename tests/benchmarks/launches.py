"""Prints what rankscope, each of its modes and its peers add to a kernel launch, on a GPU.

The processes all stay alive and take turns at bursts of launches, since the machine's speed drifts
by more between two starts than the tracers differ."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
from launching import (
    ENVIRONMENT,
    interleaved,
    median_added,
    nsight_systems,
    output_of,
    parser_of,
    print_row,
)

# A burst lasts about as long as this period.
COMPARED = {"tracing": "", "windows, 5% of the time": "--every 200ms --duration 10ms"}
WAITING = {
    "before the first window": "--trigger ctl",
    "skipping launches": "--skip-launches 100000000",
}
INSTRUMENTS = {  # one process at a time has the GPU's counters
    "--sample-metrics": "--sample-metrics",
    "--pc-sampling": "--pc-sampling",
    "--metrics, past the limit": "--metrics basic --metrics-limit 1",
}
# A burst's kernels, the cycles of each, and how many are launched as one graph.
EMPTY, LONG, GRAPHS = (40_000, 0, 0), (1000, 350_000, 0), (100_000, 2000, 50)
COUNTED = [(10, *EMPTY[1:]), (10, *LONG[1:])]


class Launcher:
    def __init__(self, build, prefix, folder):
        words = ["mpirun", "-n", "1", "--bind-to", "none", *prefix]
        words += [build / "tests/cuda_kernel_metrics", "cost"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.file = Path(folder, "job.h5")
        self.process = subprocess.Popen(words, cwd=folder, env=ENVIRONMENT, text=True, **pipes)

    def time_us(self, burst):
        print(*burst, file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("us a kernel:"):
                return float(line.split()[-1])
            print(line, end="")
        sys.exit(f"{self.process.args} has ended")

    def examine_file(self, tool):
        with h5py.File(self.file) as file:
            gaps, kernels = len(file["gaps/start"]), len(file["kernels/start"])
        self.bytes_a_kernel = self.file.stat().st_size / max(kernels, 1)
        if gaps:
            warnings = json.loads(output_of(tool, "report", "--json", self.file))["warnings"]
            print("Not valid, since records are missing:", *self.process.args, *warnings)


@contextmanager
def started(build, modes, peers=None, copies=1):
    """Gives each one's launchers by its name, and afterwards checks their files."""
    tool = build / "bin/rankscope"
    prefixes = {"unprofiled": [], **(peers or {})}
    prefixes |= {name: [tool, "run", "-o", "job.h5", *modes[name].split()] for name in modes}
    with tempfile.TemporaryDirectory() as folder:
        launchers = {
            name: [Launcher(build, prefix, tempfile.mkdtemp(dir=folder)) for _ in range(copies)]
            for name, prefix in prefixes.items()
        }
        yield launchers
        for name, group in launchers.items():
            for launcher in group:
                launcher.process.communicate()
                if name in modes:
                    launcher.examine_file(tool)


def compare(launchers, burst, rounds):
    """Each round is one burst of each process. The first warms up."""
    measures = {
        (name, launcher): partial(launcher.time_us, burst)
        for name, group in launchers.items()
        for launcher in group
    }
    results = {name: [] for name in launchers}
    for (name, _), times in interleaved(measures, rounds + 1).items():
        results[name] += times[1:]
    plain_us = statistics.median(results["unprofiled"])
    where = " in a graph" if burst[2] else ""
    print(f"A kernel of {burst[1]} cycles{where} takes {plain_us:.2f} us unprofiled")
    added = {name: median_added(results, name) for name in list(results)[1:]}
    for name, time_us in added.items():
        print(f"  {name:28}{time_us:+10.2f} us", flush=True)
    return added


def compare_peers(settings):
    bare = ["env", f"CUDA_INJECTION64_PATH={settings.build}/tests/libbare_cupti.so"]
    peers = {"bare CUPTI": bare}
    if settings.nsys:
        peers["Nsight Systems"] = nsight_systems(settings.nsys)
    with started(settings.build, COMPARED, peers, settings.copies) as launchers:
        added = compare(launchers, EMPTY, settings.runs)
    print_row("a launch", added["tracing"] / added["bare CUPTI"], 1.05, "of bare CUPTI's cost")
    size = statistics.median(each.bytes_a_kernel for each in launchers["tracing"])
    print_row("the file", size, 16, "bytes a kernel, with its launch")
    for name, target in zip(COMPARED, (0.95, 0.2), strict=True):
        if settings.nsys:
            ratio = added[name] / added["Nsight Systems"]
            print_row(f"a launch, {name}", ratio, target, "of Nsight Systems' cost")


def compare_modes(build, rounds):
    groups = [(COMPARED | WAITING, [EMPTY, LONG, GRAPHS])]
    groups += [({name: flags}, [EMPTY, LONG]) for name, flags in INSTRUMENTS.items()]
    for modes, bursts in [*groups, ({"--metrics basic": "--metrics basic"}, COUNTED)]:
        with started(build, modes) as launchers:
            for burst in bursts:
                compare(launchers, burst, rounds)


def main():
    parser = parser_of(__doc__, 9)
    parser.add_argument("--nsys", default=shutil.which("nsys"), help="Nsight Systems' command")
    parser.add_argument("--copies", type=int, default=5, help="processes of each tracer")
    parser.add_argument("--mode-runs", type=int, default=5)
    settings = parser.parse_args()
    compare_peers(settings)
    if settings.mode_runs:
        compare_modes(settings.build, settings.mode_runs)


if __name__ == "__main__":
    main()
