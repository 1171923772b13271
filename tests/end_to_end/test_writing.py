"""From the spool to the file."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import (
    BUILD,
    RANKSCOPE,
    files_here,
    mpirun,
    our_lines,
    profile,
    python,
    rankscope,
)
from reading import Trace

HEAT = [BUILD / "examples/heat_cpu", "--steps", 5]


def test_uneven_ranks_are_written_in_slices_and_compressed():
    counts = [600_000, 0, 70_000]
    profile(3, *python(f"for level in range({counts}[rank]): MPI.Pcontrol(level % 3)"))
    rankscope("check", "job.h5")
    with h5py.File("job.h5") as file:
        assert file.attrs["writer"] == "collective"
        offsets, tags = file["mpi/offsets"][:], file["mpi/tag"]
        for rank, count in enumerate(counts):
            rows = slice(offsets[rank] + 1, offsets[rank + 1] - 1)
            assert np.array_equal(tags[rows], np.arange(count) % 3)
        assert (tags.compression, tags.shuffle) == ("gzip", True)
    assert os.path.getsize("job.h5") < 8 * sum(counts)


@pytest.mark.sanitized
def test_any_number_of_writers_builds_the_same_file_later():
    (line,) = our_lines(profile(3, *HEAT, flags=["--write", "later"]))
    assert line.endswith(f"run: rankscope recover {Path.cwd()}/job.h5")
    assert files_here() == ["job.h5.spool"]
    assert "rankscope recover job.h5" in rankscope("report", "job.h5", status=1).stderr
    for writers in 2, 4:
        shutil.copytree("job.h5.spool", f"{writers}.h5.spool")
        mpirun(writers, RANKSCOPE, "recover", f"{writers}.h5")
    rankscope("recover", "job.h5")
    assert files_here() == ["2.h5", "4.h5", "job.h5"]
    alone = Trace()
    assert len(alone.assert_all_matched()) == 5 * 4
    for other in Trace("2.h5"), Trace("4.h5"):
        assert all(other.rows(table) == alone.rows(table) for table in alone.tables)


def test_a_file_that_does_not_read_back_is_not_published_and_the_spool_stays():
    shim = {"LD_PRELOAD": BUILD / "tests/liblost_writes.so"}
    result = profile(2, *HEAT, env=shim)
    (line,) = our_lines(result)
    assert "cannot write" in line
    assert "The data is kept; run: rankscope recover" in line
    assert files_here() == ["job.h5.spool"]
    rankscope("recover", "job.h5")
    assert Trace().calls()["MPI_Allreduce"] == 10


def test_one_wrong_bit_is_found_whether_or_not_the_overview_reads_its_column():
    profile(2, *HEAT, flags=["--write", "later"])
    for column in "/mpi/start", "/mpi/duration", "/mpi/outside", "/mpi/event", "/requests/tag":
        shim = {"LD_PRELOAD": BUILD / "tests/libaltered_column.so", "ALTERED_COLUMN": column}
        result = rankscope("recover", "job.h5", env=shim, status=1)
        assert f"{column} does not read back as written" in result.stderr
        assert files_here() == ["job.h5.spool"]


def test_the_spool_may_lie_on_another_disk():
    source = "import glob; assert len(glob.glob('scratch/*/*/*.spool')) == 2; world.Barrier()"
    profile(2, *python(source), flags=["--spool", "scratch"])
    assert (files_here(), os.listdir("scratch")) == (["job.h5", "scratch"], [])
    assert Trace().calls()["MPI_Barrier"] == 2
