"""The spool leaves the program its room, on a disk and under a quota."""

import os

import pytest

from harness import (
    RANKSCOPE,
    file_system,
    files_here,
    mpi_io,
    needs_namespaces,
    our_lines,
    profile,
    python,
    rankscope,
    recovered,
    report,
    run,
)
from reading import Trace

MIB = 2**20


def on_small_disk(size, ranks, *command, **options):
    """Profiles in a folder "disk" of that size, and goes to a copy of what is left there."""
    needs_namespaces()
    os.mkdir("disk")
    lines = f'mount -t tmpfs -o size={size} none disk && cd disk && "$@" && cp -a . ../left'
    job = ["mpirun", "-n", ranks, RANKSCOPE, "run", "-o", "job.h5", *command]
    result = run("unshare", "--mount", "sh", "-c", lines, "-", *job, **options)
    os.chdir("left")
    return result


def work_then_checkpoint(mib):
    """Each rank makes records for about 20 MiB of spool."""
    return python(f"""
        for _ in range(40):
            for _ in range(10_000):
                MPI.COMM_SELF.Barrier()
            time.sleep(0.02)
        time.sleep(0.4)
        world.Barrier()
        if rank == 0:
            with open("checkpoint", "wb", buffering=0) as file:
                for offset in range(0, {mib} << 20, 1 << 20):
                    assert os.pwrite(file.fileno(), bytes(1 << 20), offset) == 1 << 20
            os.remove("checkpoint")
        world.Barrier()
    """)


def test_all_ranks_together_leave_most_of_a_disk_and_keep_their_newest_records():
    assert our_lines(on_small_disk("64m", 4, *work_then_checkpoint(59))) == []
    assert all(Trace().rows("mpi", rank)[-1].function == "MPI_Finalize" for rank in range(4))
    assert "its share of the disk" in " ".join(report()["warnings"])


def test_a_quota_that_nothing_tells_of_is_left_to_the_program():
    result = profile(3, *work_then_checkpoint(36), env=file_system(quota=48 * MIB))
    assert "quota" in our_lines(result)[0]
    assert Trace(recovered() if "job.h5" not in files_here() else "job.h5").size == 3


def test_a_disk_that_is_slow_to_reserve_room_costs_no_records():
    source = "for level in range(1_500_000): MPI.Pcontrol(level % 3)"
    assert our_lines(profile(1, *python(source), env=file_system(busy=1))) == []
    assert "nothing dropped" in rankscope("report", "job.h5").stdout
    assert files_here() == ["job.h5"]


def test_the_spool_gives_its_room_back_as_the_program_fills_the_disk():
    source = """
        for _ in range(200_000):
            world.Barrier()
        time.sleep(0.4)
        with open("results", "wb", buffering=0) as file:
            for written in range(63):
                assert file.write(bytes(1 << 20)) == 1 << 20
                time.sleep(0.6 * (written > 54))  # for two looks at the disk
    """
    assert "running short" in our_lines(on_small_disk("64m", 1, *python(source)))[0]
    assert os.path.getsize("results") == 63 * MIB


@pytest.mark.parametrize("component", ["ompio", "romio"])
@pytest.mark.parametrize("free_kib", [0, 100, 900, 1300])
def test_a_disk_that_is_nearly_full_at_the_end(component, free_kib):
    source = f"""
        for _ in range(1000):
            world.Barrier()
        time.sleep(0.4)
        disk = os.statvfs(".")
        if rank == 0:
            with open("filler", "wb") as file:
                file.write(bytes(disk.f_bavail * disk.f_frsize - {free_kib} * 1024))
    """
    lines = our_lines(on_small_disk("4m", 2, *python(source), env=mpi_io(component)))
    if free_kib < 1024:
        assert "No space left on device" in lines[-1]
        assert files_here() == ["filler", "job.h5.spool"]
        recovered()
    assert files_here() == ["filler", "job.h5"]
    assert Trace().calls()["MPI_Barrier"] == 2000


def test_the_last_inodes_are_left_to_the_program():
    result = on_small_disk("64m,nr_inodes=9", 4, *python("open(f'checkpoint-{rank}', 'w')"))
    assert len(files_here()) == 4 and len(our_lines(result)) == 1


@pytest.mark.parametrize("spare_mib", [20, 60, 100, 140])
def test_a_job_ends_well_just_below_its_limit_on_addresses(spare_mib):
    source = f"""
        import resource
        limit = int(open("/proc/self/statm").read().split()[0]) * 4096 + {spare_mib * MIB}
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    """
    profile(2, *python(source))
    assert Trace().attributes["writer"] == "recover"
