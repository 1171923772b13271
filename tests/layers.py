"""layers.py [TOP]: fails if a folder includes from one that it may not use."""

import re
import sys
from pathlib import Path


def inside(top, names):
    return [f"{top}/{name}".rstrip("/.") for name in names.split()]


COMMON = inside("src", "base system format clock")
RUNTIME = COMMON + inside("src", "job runtime host watch preload")
READING = COMMON + inside("src", "symbols team store/hdf5 store/read")
STORE = READING + inside("src/store", "write recover .")
ANALYSIS = inside("analysis", "support trace graph graph/nodes graph/build structure")
ANALYSIS += inside(
    "analysis", "waits hang kernels replay diagnosis code watch report queries render page export"
)
ANALYSIS += ["analysis/export/otf2"]
ANALYSIS += inside("analysis/import", "common kineto nsight otf2 flight_recorder .")

# In each list, a folder may use those before it.
DIRECTIONS = [
    RUNTIME + inside("src/cuda", "cupti control activity counters nccl nvtx watch ."),
    RUNTIME + inside("wrappers", "dispatch abi ."),
    READING + ANALYSIS,
    STORE,
]
COMMAND = [*STORE, "src/job", *ANALYSIS, "src/cli"]
ALLOWED = {folder: set(each[: i + 1]) for each in DIRECTIONS for i, folder in enumerate(each)}
ALLOWED |= {folder: {*COMMAND, folder} for folder in inside("src/cli", ". ctl doctor")}
ALLOWED["wrappers/dispatch"].add("wrappers/abi")  # the two choose the family together
ALLOWED["src/cli/watch"] = {*COMMAND, "src/cli/ctl", "src/cli/watch"}

# Headers with other rules: the start of a name, and the starts of the paths that may include it.
SPECIAL = {
    "store/module.h": ("src/store/", "wrappers/"),  # the preload opens that module at run time
    "cupti": ("src/cuda/",),
    "hdf5.h": ("src/store/",),
    "analysis/report/": tuple(
        inside("analysis", "report render page export")
        + inside("analysis/queries", "diff fleet likeness scaling slowdown")
    )
    + ("src/cli/",),
    "analysis/diagnosis/series.h": ("analysis/diagnosis/",),
    "analysis/diagnosis/cases.h": ("analysis/diagnosis/",),
}


def may_include(path, header, top):
    for start, users in SPECIAL.items():
        if header.startswith(start):
            return path.as_posix().startswith(users)
    found = [each for each in (Path(header), "src" / Path(header)) if (top / each).exists()]
    return not found or found[0].parent.as_posix() in ALLOWED[path.parent.as_posix()]


def breaches(top):
    for folder in "src", "wrappers", "analysis":
        for file in sorted((top / folder).rglob("*.[ch]")):
            path = file.relative_to(top)
            if "stand_in" in path.parts:
                continue
            if path.parent.as_posix() not in ALLOWED:
                yield f"{path.parent} has no place in tests/layers.py"
                continue
            for header in re.findall(r'^#include ["<](.*?)[">]', file.read_text(), re.M):
                if not may_include(path, header, top):
                    yield f"{path} may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(breaches(Path(*sys.argv[1:]))) or 0)
