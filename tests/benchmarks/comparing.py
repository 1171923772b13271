"""Prints how `diff --fail-above` and `scaling` judge real programs, beside the programs' own
timers."""

import json
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from launching import output_of, parser_of, pinned
from slowdown import lammps, loop_seconds

LIMIT = 0.05
MORE_WORK = 1.2


def heat(build, work):
    return [build / "examples/heat_cpu", "--timed", "--steps", 1000, "--rows", round(100 * work)]


def melt(folder, work):
    command, path = lammps(folder, 1000), Path(folder, "in.melt")
    path.write_text(path.read_text().replace("block 0 10", f"block 0 {round(10 * work)}"))
    return command


def record(tool, command, folder, output, ranks=2, flags=()):
    return loop_seconds(pinned(ranks), [tool, "run", "-o", output, *flags], command, folder)


def judge(tool, name, command_for, flags, runs, folder):
    verdicts, errors, also_slower = {1: Counter(), MORE_WORK: Counter()}, [], 0
    for _ in range(runs):
        before = record(tool, command_for(1), folder, "before.h5", flags=flags)
        for work, counts in verdicts.items():
            change = record(tool, command_for(work), folder, "after.h5", flags=flags) / before - 1
            words = "diff", "--json", "--fail-above", f"{LIMIT:%}", "before.h5", "after.h5"
            result = json.loads(output_of(tool, *words, check=False, cwd=folder))["fail_above"]
            counts[result["verdict"]] += 1
            if result["change"] is not None:
                errors.append(abs(result["change"] - change))
            also_slower += work == 1 and result["verdict"] == "slower" and change > LIMIT
    print(name)
    for work, counts in verdicts.items():
        print(f"  with {work} times the work: {dict(counts)}")
    print(f"  failed unchanged runs that its own timer also puts above the limit: {also_slower}")
    print(f"  off its own timer by {statistics.median(errors):.2%}, at most {max(errors):.2%}")


def scale(tool, folder):
    one, two = (record(tool, melt(folder, 1), folder, f"{ranks}.h5", ranks) for ranks in (1, 2))
    runs = json.loads(output_of(tool, "scaling", "--json", "1.h5", "2.h5", cwd=folder))["runs"]
    print(f"LAMMPS from 1 rank to 2: {runs[1]['speedup']:.2f}, by its own timer {one / two:.2f}")


def main():
    settings = parser_of(__doc__, 20).parse_args()
    tool, watch = settings.build / "bin/rankscope", ["--watch", "--watch-interval", "100ms"]
    with tempfile.TemporaryDirectory() as folder:
        for name, command_for, flags in [
            ("heat", lambda work: heat(settings.build, work), []),
            ("heat, watched", lambda work: heat(settings.build, work), watch),
            ("LAMMPS", lambda work: melt(folder, work), []),
        ]:
            judge(tool, name, command_for, flags, settings.runs, folder)
        scale(tool, folder)


if __name__ == "__main__":
    main()
