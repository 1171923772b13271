"""Prints how much slower an application's main loop runs under rankscope, beside the difference
between two unprofiled runs."""

import json
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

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


def main():
    parser = parser_of(__doc__, 41)
    parser.add_argument("application", choices=["heat", "lammps"])
    parser.add_argument("--steps", type=int, default=1000)
    settings = parser.parse_args()
    build = settings.build
    prefixes = {
        "unprofiled": [],
        "unprofiled again": [],
        "rankscope": [build / "bin/rankscope", "run", "-o", "job.h5"],
    }
    with tempfile.TemporaryDirectory() as folder:
        if settings.application == "heat":
            launch = ["mpirun", "-n", 1, "--bind-to", "none"]
            command = [
                build / "examples/heat_cuda",
                "--timed",
                "--steps",
                settings.steps,
                "--rows",
                5000,
            ]
            prefixes["periodic windows"] = [
                *prefixes["rankscope"][:-1],
                "periodic.h5",
                *PERIODIC.split(),
            ]
            prefixes["bare CUPTI"] = [
                "env",
                f"CUDA_INJECTION64_PATH={build}/tests/libbare_cupti.so",
            ]
        else:
            launch, command = pinned(2), lammps(folder, settings.steps)
        measures = {
            name: partial(loop_seconds, launch, prefix, command, folder)
            for name, prefix in prefixes.items()
        }
        results = interleaved(measures, settings.runs)
        if settings.application == "lammps":
            compare_sizes(prefixes["rankscope"])
        else:
            kernels = json.loads(
                output_of(build / "bin/rankscope", "report", "--json", "job.h5", cwd=folder)
            )["kernels"]
            print(
                "us a kernel:", [each["total_ns"] // each["launches"] // 1000 for each in kernels]
            )
    print(f"{settings.application}: {median_interval(results['unprofiled'])[0]:.3f} s unprofiled")
    slowdowns = {
        name: median_interval(
            [100 * (a / b - 1) for a, b in zip(times, results["unprofiled"], strict=True)]
        )
        for name, times in list(results.items())[1:]
    }
    for name, (median, least, most) in slowdowns.items():
        print(f"  {name:18}{median:+7.2f}%, with 95% confidence from {least:+.2f} to {most:+.2f}")
    print_row(
        f"slowdown of {settings.application}",
        slowdowns["rankscope"][2],
        1,
        "percent at most, with 95% confidence",
    )


if __name__ == "__main__":
    main()
