"""Prints what rankscope and its peers add to real training, to decoding and to a solver, on a GPU.

The processes all stay alive and take short turns, since the machine's speed drifts by more within
a second than the tracers differ. It needs PyTorch and Transformers."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from launching import (
    ENVIRONMENT,
    interleaved,
    median_interval,
    nsight_systems,
    output_of,
    parser_of,
    print_row,
)

WINDOW = ["--skip-launches", "2000", "--duration", "100ms"]
QUIET = {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
TARGETS = {"rankscope": 0.5, "after a window": 0.3, "--watch": 0.15}


class Job:
    def __init__(self, prefix, ranks, folder):
        self.file = Path(tempfile.mkdtemp(dir=folder), "job.h5")
        shared = LOOPBACK | {"WORLD_SIZE": "2"}
        self.processes = [
            subprocess.Popen(
                [*prefix, sys.executable, Path(__file__).resolve().with_name("training_steps.py")],
                cwd=self.file.parent,
                # With hosts of their own, the ranks may share a GPU.
                env=ENVIRONMENT
                | QUIET
                | (shared | {"RANK": rank, "NCCL_HOSTID": rank} if ranks > 1 else {}),
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            for rank in map(str, range(ranks))
        ]

    def ask(self, work):
        for process in self.processes:
            print(work, file=process.stdin, flush=True)

    def answer(self):
        return max(map(result_of, self.processes))

    def measure(self, work):
        self.ask(work)
        return self.answer()


def result_of(process):
    said = []
    for line in process.stdout:
        if line.startswith("result:"):
            return float(line.split()[1])
        said.append(line)
    sys.exit(f"{process.args} has ended:\n{''.join(said)}")


def compare(jobs, work, rounds):
    """By name, the share of time added. Each round is compared with its own unprofiled turns."""
    measures = {(name, job): partial(job.measure, work) for name in jobs for job in jobs[name]}
    results = {key: times[1:] for key, times in interleaved(measures, rounds + 1).items()}
    plain = [
        statistics.mean(each)
        for each in zip(*(results["unprofiled", job] for job in jobs["unprofiled"]), strict=True)
    ]
    print(f"{work}: {1e3 * statistics.median(plain):.2f} ms unprofiled")
    added = {}
    for name in list(jobs)[1:]:
        shares = [
            a / b - 1 for job in jobs[name] for a, b in zip(results[name, job], plain, strict=True)
        ]
        added[name], least, most = median_interval(shares)
        print(
            f"  {name:28}{added[name]:+7.1%}, with 95% confidence from {least:+.1%} to {most:+.1%}",
            flush=True,
        )
    return added


def ways_of(settings):
    tool = [settings.build / "bin/rankscope", "run", "-o", "job.h5"]
    bare = ["env", f"CUDA_INJECTION64_PATH={settings.build}/tests/libbare_cupti.so"]
    ways = {"unprofiled": [], "rankscope": tool, "--watch": [*tool, "--watch"]}
    ways |= {"Nsight Systems": nsight_systems(settings.nsys)} if settings.nsys else {}
    if settings.parallel:
        blind = ["env", "NCCL_PROFILER_PLUGIN=none", "NCCL_NVTX_DISABLE=1"]
        return ways | {"without NCCL's plug-in": [*blind, *tool]}
    return ways | {
        "--no-stacks": [*tool, "--no-stacks"],
        "after a window": [*tool, *WINDOW],
        "--watch, after a window": [*tool, "--watch", *WINDOW],
        "bare CUPTI": bare,
        "bare CUPTI, switched off": [*bare, "BARE_CUPTI_STOP=1"],
    }


def compare_all(jobs, rounds):
    for work in "training", "decoding", "solver":
        added = compare(jobs, work, rounds)
        for name, target in (
            TARGETS.items() if work != "solver" and "Nsight Systems" in added else ()
        ):
            print_row(
                f"{work}, {name}",
                added[name] / added["Nsight Systems"],
                target,
                "of Nsight Systems' cost",
            )
    few = {
        name: jobs[name]
        for name in ("unprofiled", "rankscope", "--watch", "Nsight Systems")
        if name in jobs
    }
    added = compare(few, "large batches", rounds // 10)
    print_row("large batches, --watch", 100 * added["--watch"], 0.5, "percent")
    compare(few, "ranges", rounds)
    for name in "rankscope", "--no-stacks":
        print(f"{name}: its own threads take {jobs[name][0].measure('threads'):.1%} of a core")


def main():
    parser = parser_of(__doc__, 30)
    parser.add_argument("--nsys", default=shutil.which("nsys"), help="Nsight Systems' command")
    parser.add_argument("--copies", type=int, default=2, help="jobs for each tracer")
    parser.add_argument("--parallel", action="store_true", help="DDP on two ranks")
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            name: [Job(prefix, 1 + settings.parallel, folder) for _ in range(settings.copies)]
            for name, prefix in ways_of(settings).items()
        }
        everyone = [job for group in jobs.values() for job in group]
        for job in everyone:
            job.ask("warm up")
        for job in everyone:
            job.answer()
        if settings.parallel:
            compare(jobs, "training", settings.runs)
        else:
            compare_all(jobs, settings.runs)
        processes = [process for job in everyone for process in job.processes]
        for process in processes:
            process.stdin.close()
        for process in processes:
            process.stdout.read()
            process.wait()
        report = output_of(
            settings.build / "bin/rankscope", "report", "--json", jobs["rankscope"][0].file
        )
        print("Warnings on the trace:", *json.loads(report)["warnings"] or ["none"])


if __name__ == "__main__":
    main()
