"""Prints what rankscope, each of its modes and its peers add to a kernel launch, on a GPU."""

import json
import re
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

import h5py
from launching import PERIODIC, interleaved, median_added, output_of, parser_of, print_row

COMPARED = {"tracing": "", "windows, 5% of the time": PERIODIC}
MODES = {
    "before the first window": "--trigger ctl",
    "skipping launches": "--skip-launches 100000000",
    "--sample-metrics": "--sample-metrics",
    "--pc-sampling": "--pc-sampling",
    "--metrics basic": "--metrics basic",
    "--metrics, past the limit": "--metrics basic --metrics-limit 1",
}
# Kernels, the cycles of each, and how many are launched as one graph.
EMPTY, LONG, GRAPHS = (200_000, 0, 0), (2000, 350_000, 0), (200_000, 2000, 50)
BEFORE_PAUSE = 300_000  # short kernels, after which windows cost what they do in a long job
MEASURED_LAUNCHES = 50
bytes_a_kernel = []


def time_launches(build, shape, prefix=(), folder=None, check=True):
    """Returns microseconds a kernel."""
    first = BEFORE_PAUSE if "--every" in prefix and shape != LONG else 0
    words = ["mpirun", "-n", 1, "--bind-to", "none", *prefix, build / "tests/cuda_insides", "cost"]
    with tempfile.TemporaryDirectory() as scratch:
        text = output_of(*words, *shape, first, cwd=folder or scratch, check=check)
    return float(re.search(r"ns per launch: (\S+)", text)[1]) / 1000


def under_rankscope(build, shape, flags):
    tool = build / "bin/rankscope"
    shape = (MEASURED_LAUNCHES, *shape[1:]) if flags == "--metrics basic" else shape
    with tempfile.TemporaryDirectory() as folder:
        time_us = time_launches(build, shape, [tool, "run", "-o", "job.h5", *flags.split()], folder)
        with h5py.File(Path(folder, "job.h5")) as file:
            if len(file["gaps/start"]):
                result = json.loads(output_of(tool, "report", "--json", file.filename))
                print(f"Not valid, since records are missing: {flags}", *result["warnings"])
            if not flags and shape == EMPTY:
                bytes_a_kernel.append(
                    Path(file.filename).stat().st_size / len(file["kernels/start"])
                )
    return time_us


def compare(settings, shape, modes, peers=None, runs=None):
    build = settings.build
    measures = {"unprofiled": partial(time_launches, build, shape), **(peers or {})}
    measures |= {
        name: partial(under_rankscope, build, shape, flags) for name, flags in modes.items()
    }
    results = interleaved(measures, runs or settings.runs)
    plain_us = statistics.median(results["unprofiled"])
    where = " in a graph" if shape[2] else ""
    print(f"A kernel of {shape[1]} cycles{where} takes {plain_us:.2f} us unprofiled")
    added = {name: median_added(results, name) for name in list(results)[1:]}
    for name, time_us in added.items():
        print(f"  {name:28}{time_us:+10.2f} us", flush=True)
    return added


def main():
    parser = parser_of(__doc__, 7)
    parser.add_argument("--nsys", default=shutil.which("nsys"), help="Nsight Systems' command")
    parser.add_argument("--mode-runs", type=int, default=3)
    settings = parser.parse_args()
    bare = ["env", f"CUDA_INJECTION64_PATH={settings.build}/tests/libbare_cupti.so"]
    peers = {"bare CUPTI": partial(time_launches, settings.build, EMPTY, bare)}
    if settings.nsys:  # the copy inside Nsight Compute records, and then fails to make a report
        nsys = [settings.nsys, "profile", "-t", "cuda", "-s", "none", "--cpuctxsw=none"]
        peers["Nsight Systems"] = partial(time_launches, settings.build, EMPTY, nsys, check=False)
    added = compare(settings, EMPTY, COMPARED, peers)
    print_row("a launch", added["tracing"] / added["bare CUPTI"], 1.05, "of bare CUPTI's cost")
    for name, target in zip(COMPARED, (0.95, 0.2), strict=True):
        if settings.nsys:
            print_row(
                f"a launch, {name}",
                added[name] / added["Nsight Systems"],
                target,
                "of Nsight Systems' cost",
            )
    print_row("the file", statistics.median(bytes_a_kernel), 16, "bytes a kernel, with its launch")
    if settings.mode_runs:
        compare(settings, (EMPTY[0] // 2, 0, 0), MODES, runs=settings.mode_runs)
        compare(settings, LONG, COMPARED | MODES, runs=settings.mode_runs)
        compare(settings, GRAPHS, COMPARED, runs=settings.mode_runs)


if __name__ == "__main__":
    main()
