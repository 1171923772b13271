"""A cluster's file systems: without locks, with caches, or with a site's hints."""

import errno
import os
import re
from pathlib import Path

import pytest

from harness import (
    BUILD,
    PYTHON,
    RANKSCOPE,
    SOURCE,
    ctl,
    file_system,
    files_here,
    mpi_io,
    mpirun,
    needs,
    profile,
    program,
    python,
    rankscope,
    run,
    running,
)
from reading import Trace

HEAT = [BUILD / "examples/heat_cpu", "--steps", 5]
HABITS = {"NFS": {"nfs": 1}} | {
    errno.errorcode[number]: {"lock_errno": number}
    for number in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EIO)
}
with_each_mpi_io = pytest.mark.parametrize("component", ["ompio", "romio"])
with_each_habit = pytest.mark.parametrize("habit", HABITS.values(), ids=list(HABITS))


def assert_whole(ranks):
    assert files_here() == ["job.h5"]
    trace = Trace()
    assert (trace.attributes["complete"], trace.calls()["MPI_Allreduce"]) == (1, 5 * ranks)
    return trace


@with_each_mpi_io
@with_each_habit
def test_the_job_and_recover_write_the_file_whatever_the_locks_do(component, habit):
    site = file_system(**habit) | mpi_io(component)
    assert profile(3, *HEAT, env=site).stderr == ""
    assert assert_whole(3).attributes["writer"] != "collective"
    profile(2, *HEAT, env=site, flags=["--write", "later"])
    mpirun(2, RANKSCOPE, "recover", "job.h5", env=site)
    assert_whole(2)


@with_each_habit
def test_a_job_is_steered_and_its_file_read_whatever_the_locks_do(habit):
    site = file_system(**habit, misses=1)
    source = """
        rank or print(flush=True)
        while not world.bcast("end" in os.listdir()):
            time.sleep(0.01)
    """
    with running(2, *python(source), env=site):
        assert len(ctl("status", env=site)["ranks"]) == 2
        ctl("snapshot", "now.h5", env=site)
    assert "2 ranks" in rankscope("report", "now.h5", env=site).stdout
    reading = "import rankscope; print(len(rankscope.Trace('job.h5').read('mpi')['start']))"
    site |= {"PYTHONPATH": SOURCE / "analysis/python"}
    assert int(run(PYTHON, "-c", reading, env=site).stdout) == len(Trace().rows("mpi"))


@pytest.mark.parametrize(
    ("hint", "writer"),
    [
        ("romio_no_indep_rw true", "collective"),
        ("romio_cb_write enable", "collective"),
        ("romio_cb_pfr enable", "recover"),
    ],
)
def test_the_sites_hints_are_overridden_or_avoided(hint, writer, tmp_path):
    (tmp_path / "hints").write_text(f"# for other files\n{hint}\n")
    result = profile(3, *HEAT, env=mpi_io("romio") | {"ROMIO_HINTS": tmp_path / "hints"})
    assert (result.stderr, assert_whole(3).attributes["writer"]) == ("", writer)


def test_each_rank_of_a_small_job_reads_the_file_fewer_than_50_times(tmp_path):
    calls = "trace=read,pread64,readv,preadv,preadv2"
    strace = [needs("strace"), "-ff", "-y", "-e", calls, "-o"]
    script = f'exec {" ".join(strace)} {tmp_path}/rank$OMPI_COMM_WORLD_RANK "$@"'
    mpirun(3, "sh", "-c", script, "-", RANKSCOPE, "run", "-o", "job.h5", *HEAT)
    assert assert_whole(3).attributes["writer"] == "collective"
    reads = [
        sum(
            len(re.findall(r"^\w+\(\d+<[^>]*\.partial>", path.read_text(), re.M))
            for path in tmp_path.glob(f"rank{rank}.*")
        )
        for rank in range(3)
    ]
    assert 0 < max(reads) < 50


def test_users_share_a_spool_folder_that_the_first_of_them_makes(tmp_path_factory):
    if os.getuid():
        pytest.skip("being two users needs root")
    run("cmake", "--install", BUILD, "--prefix", "prefix")
    run("cp", program("ring"), ".")
    Path("scratch").mkdir()
    Path("scratch").chmod(0o1777)
    Path().chmod(0o755)
    for user, flags in (61001, ["--write", "later"]), (61002, []), (61001, []):
        home = Path(f"home{user}")
        home.mkdir(exist_ok=True)
        os.chown(home, user, user)
        script = f"""mount --bind . /mnt && cd /mnt/{home} &&
            exec setpriv --reuid {user} --regid {user} --clear-groups "$@" """
        words = ["mpirun", "-n", 2, "/mnt/prefix/bin/rankscope", "run", "-o", "job.h5", *flags]
        variables = {"RANKSCOPE_SPOOL": "/mnt/scratch/spools", "HOME": f"/mnt/{home}"}
        words = ["unshare", "--mount", "sh", "-c", script, "-", *words, "/mnt/ring", 0, 0]
        result = run(*words, env=variables)
        assert flags or (result.stderr, Trace(home / "job.h5").size) == ("", 2)
    spools = list(Path("scratch").rglob("*-*.spool"))
    assert len(spools) == 2 and all(path.stat().st_mode & 0o077 == 0 for path in spools)


def test_romio_leaves_the_programs_random_numbers_alone():
    source = "import ctypes; c = ctypes.CDLL(None); c.srand(1); MPI.Finalize(); print(c.rand())"
    assert profile(2, *python(source), env=mpi_io("romio")).stdout.split() == 2 * ["1804289383"]
    assert Trace().attributes["writer"] == "collective"


def test_a_program_may_have_a_generator_of_its_own_under_the_c_librarys_names():
    profile(2, program("own_generator"))
    assert Trace().attributes["writer"] == "collective"
