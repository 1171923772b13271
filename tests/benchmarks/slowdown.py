"""Prints how much slower an application's main loop runs under rankscope, beside the difference
between two unprofiled runs."""

import json
import re
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

import h5py
from launching import (
    EZTRACE,
    bytes_in,
    interleaved,
    median_interval,
    output_of,
    parser_of,
    pinned,
    print_row,
)

LAMMPS_EXAMPLES = Path("/usr/share/lammps/examples")
PERIODIC = "--every 1s --duration 50ms"  # open for 5% of the time
LEAST_RUNS = 6  # for an interval of 95%


def lammps(folder, steps):
    """Writes the input of LAMMPS's melt example, made longer, and returns the command."""
    text = (LAMMPS_EXAMPLES / "melt/in.melt").read_text()
    Path(folder, "in.melt").write_text(re.sub(r"(?m)^run.*", f"run {steps}", text))
    return [shutil.which("lmp"), "-log", "none", "-in", "in.melt"]


def loop_seconds(launch, prefix, command, folder):
    return float(
        re.search(r"Loop time of (\S+)", output_of(*launch, *prefix, *command, cwd=folder))[1]
    )


def lammps_trace_bytes(prefix, steps):
    with tempfile.TemporaryDirectory() as folder:
        command, before = lammps(folder, steps), bytes_in(folder)
        output_of(*pinned(2), *prefix, *command, cwd=folder)
        return bytes_in(folder) - before


def compare_sizes(tool):
    """A short run shows what a file takes however little it holds."""
    for steps in 1000, 10_000:
        ratio = lammps_trace_bytes(tool, steps) / lammps_trace_bytes(EZTRACE, steps)
        print_row(f"the file of LAMMPS, {steps} steps", ratio, 0.2, "of EZTrace's")


def measure_growth_by_stacks(tool):
    """By the bytes of their tables and names, which differ less between runs than the file does."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = loop_seconds(pinned(2), tool, lammps(folder, 20_000), folder)
        with h5py.File(Path(folder, "job.h5")) as file:
            columns = [
                *file["stacks"].values(),
                *file["frames"].values(),
                *file["cpu_use"].values(),
            ]
            size = sum(column.id.get_storage_size() for column in columns)
            size += sum(map(len, file["strings"]))
    print_row("the stacks of LAMMPS", size / 2 / seconds / 1000, 2, "KB a rank and second")


def heat(build, steps):
    program = [build / "examples/heat_cuda", "--timed", "--steps", steps, "--rows", 5000]
    return ["mpirun", "-n", 1, "--bind-to", "none"], program


def compare_loops(launch, command, prefixes, runs, folder):
    """Returns the most that each slows the loop down, in percent."""
    measures = {
        name: partial(loop_seconds, launch, prefix, command, folder)
        for name, prefix in ({"unprofiled": []} | prefixes).items()
    }
    results, bounds = interleaved(measures, runs), {}
    plain = results.pop("unprofiled")
    print(f"The loop takes {statistics.median(plain):.3f} s unprofiled")
    for name, times in results.items():
        percents = [100 * (a / b - 1) for a, b in zip(times, plain, strict=True)]
        median, least, most = median_interval(percents)
        print(f"  {name:18}{median:+7.2f}%, with 95% confidence from {least:+.2f} to {most:+.2f}")
        bounds[name] = most
    return bounds


def main():
    parser = parser_of(__doc__, 41)
    parser.add_argument("application", choices=["heat", "lammps"])
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--window-steps", type=int, default=30_000, help="of heat, or 0")
    settings = parser.parse_args()
    build, steps = settings.build, settings.steps
    tool = [build / "bin/rankscope", "run", "-o", "job.h5"]
    prefixes = {"unprofiled again": [], "rankscope": tool}
    with tempfile.TemporaryDirectory() as folder:
        if settings.application == "lammps":
            prefixes |= {flag: [*tool, flag] for flag in ("--no-stacks", "--watch")}
            bounds = compare_loops(
                pinned(2), lammps(folder, steps), prefixes, settings.runs, folder
            )
            compare_sizes(tool)
            measure_growth_by_stacks(tool)
        else:
            prefixes["bare CUPTI"] = [
                "env",
                f"CUDA_INJECTION64_PATH={build}/tests/libbare_cupti.so",
            ]
            bounds = compare_loops(*heat(build, steps), prefixes, settings.runs, folder)
            report = json.loads(output_of(tool[0], "report", "--json", "job.h5", cwd=folder))
            times_us = [each["total_ns"] // each["launches"] // 1000 for each in report["kernels"]]
            print("us a kernel:", times_us)
            if settings.window_steps:  # long enough for kernels to pause
                windows = {"periodic windows": [*tool, *PERIODIC.split()]}
                compare_loops(*heat(build, settings.window_steps), windows, LEAST_RUNS, folder)
    what = f"slowdown of {settings.application}"
    print_row(what, bounds["rankscope"], 1, "percent at most, with 95% confidence")


if __name__ == "__main__":
    main()
