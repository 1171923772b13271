"""Runs the benchmarks' commands, and sums up interleaved runs."""

import argparse
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py

ROW_MARK = "=> "
ENVIRONMENT = os.environ | {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
EZTRACE = ["eztrace", "-t", "openmpi"]


def pinned(ranks):
    return ["mpirun", "-n", ranks, "--bind-to", "core", "--mca", "pml", "ob1"]


def nsight_systems(command):
    """At its cheapest. The copy inside Nsight Compute records, and then fails to make a report."""
    return [command, "profile", "-t", "cuda", "-s", "none", "--cpuctxsw=none"]


def bytes_in(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def events_in(path):
    with h5py.File(path) as file:
        tables = [table for table in file.values() if isinstance(table, h5py.Group)]
        return sum(len(table["start"]) for table in tables if "start" in table)


def peak_of(*command):
    """The peak memory of the largest of the command's processes, in bytes."""
    with tempfile.NamedTemporaryFile("r") as peak:
        output_of("/usr/bin/time", "--output", peak.name, "--format", "%M", *command)
        return 1024 * int(peak.read())


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def parser_of(description, runs=None):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("build", type=lambda path: Path(path).resolve(), help="a build with tests")
    if runs:
        parser.add_argument("--runs", type=int, default=runs)
    return parser


def output_of(*command, check=True, **options):
    words = [str(word) for word in command]
    result = subprocess.run(words, env=ENVIRONMENT, capture_output=True, text=True, **options)
    if check and result.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{result.stderr}")
    return result.stdout


def interleaved(measures, runs):
    """By name, the results of each function. The order is shuffled: a run disturbs the next."""
    results, order = {name: [] for name in measures}, random.Random(0)
    for _ in range(runs):
        for name in order.sample(list(measures), len(measures)):
            results[name].append(measures[name]())
    return results


def median_added(results, name, base="unprofiled"):
    return statistics.median(a - b for a, b in zip(results[name], results[base], strict=True))


def median_interval(values):
    """The median, and the narrowest pair of values that holds the true one with 95% confidence, or
    with fewer than six values the extremes."""
    values, count, skipped = sorted(values), len(values), 0
    while 2 * sum(math.comb(count, i) for i in range(skipped + 2)) <= 0.05 * 2**count:
        skipped += 1
    return statistics.median(values), values[skipped], values[-1 - skipped]


def print_row(what, ratio, target, peer):
    verdict = "met" if ratio <= target else "MISSED"
    print(
        f"{ROW_MARK}{what}: {ratio:.2f} {peer}; the target is at most {target}: {verdict}",
        flush=True,
    )
