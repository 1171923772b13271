"""Debian's GROMACS on a slab of water, against a rerun with a balanced decomposition."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import CORES, DOES_NOT_APPLY, TIMING, needs, profile, report, run, whatif

pytestmark = [pytest.mark.system_mpi, pytest.mark.quiet]

SLAB_NM, BOX_NM = 4.4, 6.2
ACROSS_THE_SLAB, ALONG_THE_SLAB = (1, 1, 2), (2, 1, 1)
TOPOLOGY = """\
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
slab
[ molecules ]
"""
PARAMETERS = """\
nsteps = 400
dt = 0.001
coulombtype = reaction-field
rcoulomb = 1.2
rvdw = 1.2
tcoupl = v-rescale
tc-grps = System
tau-t = 0.1
ref-t = 300
gen-vel = yes
gen-seed = 1
ld-seed = 1
"""


class Times(NamedTuple):
    """The means of the ranks, from GROMACS's own log."""

    wall_s: float
    force_s: float
    waiting_s: float


def make_slab():
    """The water fills the lower part of the box, so the lower half holds 70% of it."""
    gmx = [needs("gmx_mpi"), "-quiet", "-nobackup"]
    Path("topol.top").write_text(TOPOLOGY)
    Path("grompp.mdp").write_text(PARAMETERS)
    run(*gmx, "solvate", "-cs", "spc216.gro", "-box", *[SLAB_NM] * 3, "-p", "-o", "conf.gro")
    *atoms, _ = Path("conf.gro").read_text().splitlines()
    Path("conf.gro").write_text("\n".join([*atoms, f"{SLAB_NM} {SLAB_NM} {BOX_NM}\n"]))
    run(*gmx, "grompp")


def simulate(name, grid):
    options = ["-ntomp", 1, "-dlb", "no", "-dd", *grid, "-noconfout", "-g", f"{name}.log"]
    profile(2, "gmx_mpi", "-quiet", "-nobackup", "mdrun", *options, output=f"{name}.h5")
    table = Path(f"{name}.log").read_text().partition("T I M E   A C C O U N T I N G")[2]

    def seconds(row):
        return float(re.search(rf"^ {re.escape(row)}(?: +\d+)* +(\d+\.\d+)", table, re.M)[1])

    waiting_s = seconds("Comm. coord.") + seconds("Wait + Comm. F")
    return Times(seconds("Total"), seconds("Force"), waiting_s)


def simulate_evenly(name):
    """A core that slows down makes any decomposition uneven. The log tells when that happened."""
    for _ in range(4):
        Path(f"{name}.h5").unlink(missing_ok=True)
        times = simulate(name, ALONG_THE_SLAB)
        if times.waiting_s < 0.04 * times.wall_s:
            break
    return times


def test_the_loss_in_gromacs_is_what_a_balanced_decomposition_gains():
    if CORES < 2:
        pytest.skip(f"{DOES_NOT_APPLY} each of the two ranks needs a core")
    make_slab()
    uneven, balanced = simulate("uneven", ACROSS_THE_SLAB), simulate_evenly("balanced")

    # A virtual machine's speed wanders. Both runs compute the same forces, so the time that the
    # logs give for those converts the rerun to the speed of the first run.
    rerun_s = balanced.wall_s * uneven.force_s / balanced.force_s
    gain_s = uneven.wall_s - rerun_s
    print(uneven, balanced, gain_s)
    assert gain_s > 0.2 * uneven.wall_s, TIMING

    result, prediction = report("uneven.h5"), whatif("--balance", path="uneven.h5")
    assert [each["ranks"] for each in result["findings"][:1]] == [[0]], TIMING
    assert result["lost_ns"] / 1e9 == pytest.approx(gain_s, 0.15), TIMING
    saved_s = (prediction["measured_ns"] - prediction["predicted_ns"]) / 1e9
    assert uneven.wall_s - saved_s == pytest.approx(rerun_s, 0.1), TIMING
    assert [each for each in report("balanced.h5")["findings"] if each["ranks"]] == [], TIMING
