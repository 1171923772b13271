"""Debian's LAMMPS and HPCC, unmodified, against a count that shares nothing with the profiler."""

import json
import re
import shutil
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import TESTS, THOROUGH, TIMING, mpirun, needs, profile, rankscope, report, run, whatif
from table import read_table

pytestmark = pytest.mark.system_mpi
LAMMPS_EXAMPLES = Path("/usr/share/lammps/examples")
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


def build_counter(command):
    """A library that counts each MPI function that the program or its own library imports."""
    path = shutil.which(command)
    files = [path, *re.findall(r"/\S+/liblammps\S+", run("ldd", path).stdout)]
    imported = run("nm", "--dynamic", "--undefined-only", "--just-symbols", *files).stdout
    names = set(re.findall(r"^MPI_[A-Z][a-z]\w+", imported, re.M)) - {"MPI_Wtime", "MPI_Wtick"}
    functions = " ".join(f"X({name})" for name in sorted(names))
    source = TESTS / "programs/count_calls.c"
    run(
        "cc",
        "-shared",
        "-fPIC",
        "-D_GNU_SOURCE",
        f"-DFUNCTIONS(X)={functions}",
        source,
        "-o",
        "counter.so",
    )
    return {"LD_PRELOAD": Path("counter.so").resolve()}


def assert_counted_and_matched():
    functions, left_out = read_table()
    wrapped = {f"MPI_{function.name}" for function in functions}
    with h5py.File("job.h5") as file:
        names, calls = file["strings"].asstr()[:], file["mpi"]
        for rank in range(4):
            rows = slice(*calls["offsets"][rank : rank + 2])
            totals = np.bincount(calls["function"][rows], calls["count"][rows])
            recorded = {names[i]: int(totals[i]) for i in np.flatnonzero(totals)}
            lines = Path(f"counts-{rank}").read_text().splitlines()
            counted = Counter({name: int(count) for name, count in map(str.split, lines)})
            assert recorded == {
                name: count for name, count in (+counted).items() if name in wrapped
            }
            for name in counted.keys() - wrapped:
                assert any(fnmatchcase(name[4:], pattern) for pattern in left_out)
    summary = rankscope("check", "job.h5").stdout
    print(summary)
    assert re.search(r"  matched: \d{4,} messages, \d{2,} collectives", summary)
    assert "unmatched: 0 sends, 0 receives, 0 collectives, 0 unnumbered" in summary
    assert "received before they were sent: 0" in summary
    assert "nothing dropped" in rankscope("report", "job.h5").stdout


@pytest.mark.parametrize("example", ["melt", "peptide"] if THOROUGH else ["melt"])
def test_lammps(example):
    command = [needs("lmp"), "-log", "none", "-in", f"in.{example}"]
    shutil.copytree(LAMMPS_EXAMPLES / example, ".", dirs_exist_ok=True)

    def physics(output):
        run_output = output[output.index("Step") : output.index("Loop time")]
        return re.sub(r"CPU = *\S+", "", run_output)

    plain = mpirun(4, *command).stdout
    assert physics(profile(4, *command, env=build_counter("lmp")).stdout) == physics(plain)
    assert_counted_and_matched()


def run_disc(name, balancer):
    """LAMMPS's balance example, larger, and ended before the disc has crossed to the second rank.
    Returns the load balance of its own times for forces and neighbour lists."""
    text = (LAMMPS_EXAMPLES / "balance/in.balance").read_text().replace("10000", "1500")
    Path("in").write_text(text if balancer else re.sub(r"fix +10 .*| f_10\S*", "", text))
    sizes = ["-var", "x", "250", "-var", "y", "100", "-var", "d", "100"]
    output = profile(2, needs("lmp"), "-log", "none", "-in", "in", *sizes, output=name).stdout
    times = np.array(
        re.findall(r"^(?:Pair|Neigh) +\| \S+ +\| (\S+) +\| (\S+)", output, re.M), float
    )
    mean, most = times.sum(axis=0)
    return mean / most


@pytest.mark.quiet
def test_lammps_agrees_on_its_load_balance_and_diff_shows_what_its_balancer_gains():
    for name, balancer in ("fixed.h5", False), ("job.h5", True):
        theirs, ours = run_disc(name, balancer), report(name)["efficiency"]["load_balance"]
        print(name, theirs, ours)
        assert ours == pytest.approx(theirs, abs=0.05), TIMING
    diff = json.loads(rankscope("diff", "--json", "fixed.h5", "job.h5").stdout)
    print(diff["before"]["run_ns"], whatif("--balance", path="fixed.h5"), diff["after"]["run_ns"])
    first = diff["findings"][0]["before"]
    assert (first["cause"], first["ranks"]) == ("host_work", [0]), TIMING
    assert diff["after"]["lost_ns"] < diff["before"]["lost_ns"] / 2 and diff["change_ns"] < 0, (
        TIMING
    )


def test_hpcc():
    command = needs("hpcc")
    Path("hpccinf.txt").write_text(re.sub(r"\d+( +Ns)", r"400\1", HPCC_INPUT.read_text()))

    def results():
        text = Path("hpccoutf.txt").read_text()
        Path("hpccoutf.txt").unlink()
        keys = r"Success|HPL_\w*norm\w*|PTRANS_residual|\w+_Errors|\w+_maxErr"
        return dict(re.findall(rf"^({keys})=(.*)", text, re.M))

    mpirun(4, command, timeout=300)
    plain = results()
    assert plain["Success"] == "1"
    assert len(plain) > 8
    profile(4, command, env=build_counter(command), timeout=300)
    assert results() == plain
    assert_counted_and_matched()
