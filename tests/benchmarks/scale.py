"""Prints the time and memory of recording, writing and reporting, as ranks and events grow."""

import os
import re
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from launching import events_in, interleaved, output_of, parser_of, peak_of, print_row, timed

from simulator import Job, fault_on, simulate


def print_report(tool, name):
    start = time.perf_counter()
    peak = peak_of(tool, "report", "job.h5")
    seconds, size = time.perf_counter() - start, os.path.getsize("job.h5")
    print(f"{name}: {events_in('job.h5') / 1e6:.1f}M events in {size / 1e6:.0f} MB;", end=" ")
    print(f"report {seconds:.1f} s in {peak / 2**20:.0f} MiB", flush=True)


def record(build, ranks, events):
    """A round of four calls makes five or six rows."""
    tool, command = build / "bin/rankscope", [build / "tests/mpi_calls", events // ranks // 5]
    launch = ["mpirun", "-n", ranks, "--oversubscribe", "--mca", "pml", "ob1"]
    text = output_of(*launch, tool, "run", "-o", "job.h5", *command)
    seconds, peak_kib = (
        max(map(float, re.findall(rf"{label}: ([\d.]+)", text)))
        for label in ("at the end", "peak KiB")
    )
    print(f"{ranks} ranks: MPI_Finalize {seconds:.1f} s in {peak_kib / 1024:.0f} MiB a rank")
    print_report(tool, f"{ranks} ranks")


def print_growth(tool, runs):
    """Ten small reports in a row last as long as a large one, and so meet the same noise."""

    def report(path, times):
        for _ in range(times):
            output_of(tool, "report", path)

    measures = {
        "small": partial(timed, report, f"{10**7}.h5", 10),
        "large": partial(timed, report, f"{10**8}.h5", 1),
    }
    results = interleaved(measures, runs)
    growths = [10 * a / b for a, b in zip(results["large"], results["small"], strict=True)]
    print("growth in each run:", *(f"{growth:.1f}" for growth in growths))
    print_row("a report of 100M events", statistics.median(growths), 12, "times one of 10M")


def main():
    settings = parser_of(__doc__, 3).parse_args()
    build = settings.build
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for ranks, events in (2, 10**7), (2, 10**8), (32, 250_000), (128, 10**6):
            record(build, ranks, events)
            os.rename("job.h5", f"{events}.h5")
        print_growth(build / "bin/rankscope", settings.runs)
        for ranks in 1024, 16_384:
            simulate(Job("stencil", ranks, faults=(fault_on([1], "slower_gpu"),)), compress=True)
            print_report(build / "bin/rankscope", f"{ranks} simulated ranks")


if __name__ == "__main__":
    main()
