"""Prints the time of `rankscope import` and `report`, against HolisticTraceAnalysis only loading
the same traces of PyTorch's profiler. Without folders, it repeats a real trace."""

import gzip
import json
import os
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from launching import interleaved, output_of, parser_of, peak_of, print_row, timed

RECORDED = Path(__file__).resolve().parents[1] / "traces/kineto-loader"
IDS = ["correlation", "External id", "Ev Idx", "Python id", "Python parent id"]
LOADING = """
import sys, time
from hta.trace_analysis import TraceAnalysis
start = time.perf_counter()
TraceAnalysis(trace_dir=sys.argv[1])
print(time.perf_counter() - start)
"""


def shifted(event, turn):
    event, step = event | {"ts": event["ts"] + turn * 10**6}, turn * 10**7
    if arguments := event.get("args"):
        event["args"] = arguments | {
            key: arguments[key] + step for key in IDS if arguments.get(key)
        }
    if "id" in event:
        event["id"] += step
    if event["name"].startswith("ProfilerStep#"):
        event["name"] = f"ProfilerStep#{int(event['name'].partition('#')[2]) + 100 * turn}"
    return event


def repeated(times):
    """The recorded job takes less than a second."""
    folder = Path(f"{times} times")
    folder.mkdir()
    for path in RECORDED.iterdir():
        trace = json.loads(gzip.decompress(path.read_bytes()))
        events = trace["traceEvents"]
        trace["traceEvents"] = [shifted(each, turn) for turn in range(times) for each in events]
        (folder / path.stem).write_text(json.dumps(trace, indent=1))
    return folder.resolve()


def measure(folder, settings):
    command = settings.build / "bin/rankscope"

    def ours():
        output_of(command, "import", folder, "-o", "job.h5")
        output_of(command, "report", "job.h5")

    def theirs():
        return float(output_of(settings.python, "-c", LOADING, folder).split()[-1])

    results = interleaved({"ours": partial(timed, ours), "theirs": theirs}, settings.runs)
    ratio = statistics.median(a / b for a, b in zip(*results.values(), strict=True))
    size = sum(path.stat().st_size for path in folder.iterdir())
    peak = peak_of(command, "import", folder, "-o", "job.h5")
    times = "".join(f"{statistics.median(each):10.2f} s" for each in results.values())
    print(
        f"{folder.name:20}{size / 1e6:8.1f} MB{times}{ratio:8.2f}{peak / 1e6:8.0f} MB", flush=True
    )
    return ratio


def main():
    parser = parser_of(__doc__, 5)
    parser.add_argument("folders", nargs="*", type=lambda path: Path(path).resolve())
    parser.add_argument("--python", default=sys.executable, help="one with HolisticTraceAnalysis")
    settings = parser.parse_args()
    print(f"{'':20}{'on disk':>11}{'rankscope':>12}{'the peer':>12}{'ratio':>8}{'our peak':>11}")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        ratio = max(measure(each, settings) for each in settings.folders or [repeated(30)])
    print_row("import and report", ratio, 0.5, "of HolisticTraceAnalysis's loading")


if __name__ == "__main__":
    main()
