"""Prints the time and the bytes that rankscope and EZTrace add to an MPI call."""

import json
import re
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from launching import (
    EZTRACE,
    bytes_in,
    interleaved,
    median_added,
    output_of,
    parser_of,
    pinned,
    print_row,
)


def rankscope_calls(build, folder):
    report = json.loads(output_of(build / "bin/rankscope", "report", "--json", folder / "job.h5"))
    return sum(site["calls"] for site in report["mpi"])


def eztrace_calls(_build, folder):
    (archive,) = folder.glob("*/*.otf2")
    return int(output_of("sh", "-c", 'otf2-print "$0" | grep -c ^ENTER', archive))


def main():
    parser = parser_of(__doc__, 31)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=500_000, help="of four calls each")
    parser.add_argument("--mpich", type=Path, help="a build for MPICH alone, whose program is run")
    settings = parser.parse_args()
    launcher, programs, eztrace = pinned(settings.ranks), settings.build, EZTRACE
    if settings.mpich:
        launcher = ["env", "HYDRA=mpiexec.mpich", "UCX_TLS=self,posix"]
        launcher += [
            Path(__file__).resolve().parents[1] / "hydra/mpirun",
            *pinned(settings.ranks)[1:],
        ]
        programs, eztrace = settings.mpich.resolve(), [*EZTRACE[:-1], "mpich"]
    build, calls = settings.build, 4 * settings.rounds * settings.ranks
    tool, sizes = [build / "bin/rankscope", "run", "-o", "job.h5"], {}

    def measure(name, prefix, count_calls=None):
        """Returns nanoseconds a call. Counting takes long, so only the first run is checked."""
        with tempfile.TemporaryDirectory() as folder:
            command = [*launcher, *prefix, programs / "tests/mpi_calls", settings.rounds]
            text = output_of(*command, cwd=folder)
            if name not in sizes and count_calls and count_calls(build, Path(folder)) < calls:
                sys.exit(f"{name} did not record every call")
            sizes[name] = bytes_in(folder) / calls
        return float(re.search(r"ns per call: (\S+)", text)[1])

    tools = {
        "unprofiled": [[]],
        "bare wrapper": [["env", f"LD_PRELOAD={programs}/tests/libbare_mpi.so"]],
        "rankscope": [tool, rankscope_calls],
        "outside a window": [[*tool, "--trigger", "ctl"]],
        "EZTrace": [eztrace, eztrace_calls],
    }
    results = interleaved(
        {name: partial(measure, name, *how) for name, how in tools.items()}, settings.runs
    )
    print(f"{'':18}{'ns a call':>10}{'least':>8}{'most':>8}{'added':>8}{'bytes a call':>14}")
    for name, times in results.items():
        spread = f"{statistics.median(times):10.1f}{min(times):8.1f}{max(times):8.1f}"
        print(f"{name:18}{spread}{median_added(results, name):8.1f}{sizes[name]:14.1f}")
    ratio = median_added(results, "rankscope") / median_added(results, "EZTrace")
    print_row("an MPI call", ratio, 0.25, "of EZTrace's cost")
    print_row("the file of the calls", sizes["rankscope"] / sizes["EZTrace"], 0.2, "of EZTrace's")


if __name__ == "__main__":
    main()
