"""From the spool to the file."""

import os
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import (
    BUILD,
    RANKSCOPE,
    TESTS,
    files_here,
    mpirun,
    needs,
    our_lines,
    profile,
    python,
    rankscope,
    run,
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
    for writers in 2, 4:
        shutil.copytree("job.h5.spool", f"{writers}.h5.spool")
        mpirun(writers, RANKSCOPE, "recover", f"{writers}.h5")
    rankscope("recover", "job.h5")
    assert files_here() == ["2.h5", "4.h5", "job.h5"]
    alone = Trace()
    assert len(alone.assert_all_matched()) == 5 * 4
    for other in Trace("2.h5"), Trace("4.h5"):
        assert all(other.rows(table) == alone.rows(table) for table in alone.tables)


def test_a_file_that_does_not_read_back_is_not_published_and_one_process_writes_it_anew():
    result = profile(2, *HEAT, env={"LD_PRELOAD": BUILD / "tests/liblost_writes.so"})
    assert (result.stderr, files_here()) == ("", ["job.h5"])
    assert (Trace().attributes["writer"], Trace().calls()["MPI_Allreduce"]) == ("recover", 10)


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


@pytest.mark.parametrize("folder", ["scratch", "with:colon"])
def test_a_link_is_written_through_whether_or_not_its_file_exists(folder):
    os.mkdir(folder)
    os.symlink(f"{folder}/link.h5", "job.h5")
    os.symlink("real.h5", f"{folder}/link.h5")
    for ranks in 2, 1:
        assert our_lines(profile(ranks, *HEAT)) == []
        assert Trace(f"{folder}/real.h5").size == ranks
    assert Path("job.h5").is_symlink() and sorted(os.listdir(folder)) == ["link.h5", "real.h5"]


def test_a_pipe_is_not_replaced_and_the_spool_stays():
    profile(1, *HEAT, flags=["--write", "later"])
    os.mkfifo("job.h5")
    assert "is a device or a pipe" in rankscope("recover", "job.h5", status=1).stderr
    assert Path("job.h5").is_fifo() and files_here() == ["job.h5", "job.h5.spool"]


def test_a_lone_task_can_report_on_the_program_that_it_has_run():
    script = '"$0" run -o job.h5 -- "$@" && "$0" report job.h5'
    assert "job.h5: 1 rank" in mpirun(1, "sh", "-c", script, RANKSCOPE, *HEAT).stdout


@pytest.mark.system_mpi
def test_operators_lambdas_and_a_compilers_own_functions_keep_their_names():
    source = """
        #include <mpi.h>
        struct Grid {
            void step() const { [] { MPI_Pcontrol(1); }(); }
            operator double() const { return MPI_Pcontrol(1); }
        };
        template <class T> Grid &operator<<(Grid &grid, T) { return MPI_Pcontrol(1), grid; }
        void outlined() asm(".omp_outlined.");
        void outlined() { MPI_Pcontrol(1); }
        int main() {
            Grid grid;
            MPI_Init(0, 0), grid.step(), grid << double(grid), outlined(), MPI_Finalize();
        }
    """
    Path("app.cc").write_text(source)
    run(needs("mpicxx"), "-DOMPI_SKIP_MPICXX", "app.cc", "-o", "app")
    profile(1, "./app")
    sites = rankscope("export", "job.h5", "--csv", "mpi").stdout
    assert re.findall(r'"MPI_Pcontrol",\d+,"(.*?), app', sites) == [
        "Grid::step() const::{lambda()#1}::ope...",
        "Grid::operator double",
        "operator<< <double>",
        "omp_outlined",
    ]


@pytest.mark.system_mpi
def test_a_program_without_a_build_id_gives_no_lines_once_it_is_newer_than_the_run():
    run("mpicc", "-g", "-Wl,--build-id=none", TESTS / "programs/ring.c", "-o", "app")
    profile(1, "./app", 0, 0)
    assert "ring.c:" in rankscope("export", "job.h5", "--csv", "sites").stdout
    Path("app").touch()
    assert "ring.c:" not in rankscope("export", "job.h5", "--csv", "sites").stdout
