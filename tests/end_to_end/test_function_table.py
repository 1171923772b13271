"""wrappers/functions.txt against the installed MPI."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from harness import PRELOAD, built, profile, program, run, script
from reading import FAILED, Trace
from table import read_table

WITHOUT_ROWS = {"MPI_Finalized", "MPI_Comm_create_errhandler"}


def symbols(library, *flags):
    listing = run("nm", "--dynamic", *flags, library).stdout
    return {line.split()[-1].split("@")[0] for line in listing.splitlines()}


def wrapped():
    return {
        name for name in symbols(PRELOAD, "--defined-only") if name[:4] == "MPI_"
    } - WITHOUT_ROWS


@pytest.mark.parametrize("family", ["openmpi", "mpich"])
def test_each_function_of_mpi_h_is_wrapped_or_left_out_on_purpose(family):
    header = built(f"wrappers/{family}/mpi.i").read_text()
    declared = {name.removesuffix("_c") for name in re.findall(r"\bP(MPI_\w+)\s*\(", header)}
    assert len(declared) > 400
    functions, left_out = read_table()
    assert wrapped() | WITHOUT_ROWS == declared & {
        f"MPI_{each.name}" for each in functions if each.is_exported
    }
    forgotten = {
        name
        for name in declared - {f"MPI_{each.name}" for each in functions}
        if not any(fnmatchcase(name, f"MPI_{pattern}") for pattern in left_out)
    }
    assert forgotten == set()


def test_each_fortran_spelling_of_a_wrapped_function_is_wrapped():
    libraries = re.findall(r"(/\S+/libmpi_\S+)", run("ldd", program("languages_f08")).stdout)
    offered = set().union(*(symbols(path, "--defined-only") for path in libraries))
    spelling = re.compile("|".join(rf"{name.lower()}(_f08(ts)?)?(_cptr)?_" for name in wrapped()))
    needed = set(filter(spelling.fullmatch, offered))
    assert len(needed) > 2 * 170
    assert needed - symbols(PRELOAD, "--defined-only") == set()


def test_every_wrapped_call_is_recorded_with_its_size():
    profile(4, *script("every_call.py"))
    trace = Trace()
    trace.assert_all_matched()
    between_worlds = {"spawn", "spawn_multiple", "accept", "connect", "disconnect", "join"}
    elsewhere = {
        "MPI_Init",
        "MPI_Abort",
    }
    elsewhere |= {f"MPI_Comm_{name}" for name in between_worlds}
    assert set(trace.calls()) == wrapped() - elsewhere
    for rank in range(4):
        rows = trace.rows("mpi", rank)
        assert not any(row.flags & FAILED for row in rows)
        expected = json.loads(Path(f"bytes-{rank}.json").read_text())
        expected["MPI_Issend"] = 12
        assert {row.function: row.bytes for row in rows if row.function in expected} == expected
