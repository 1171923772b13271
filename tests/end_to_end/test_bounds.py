"""Memory and disk stay within their limits, and the spool keeps no secrets."""

import os
import stat
from pathlib import Path

import h5py
import pytest

from harness import (
    TIMING,
    built,
    double,
    mpirun,
    our_lines,
    profile,
    profile_and_kill,
    program,
    python,
    recovered,
    report,
    report_text,
)
from reading import GAP_OVERWRITTEN, Trace

MIB = 1 << 20


def spool_sizes():
    return [path.stat().st_size for path in Path("job.h5.spool").glob("*/*.spool")]


@pytest.mark.sanitized
def test_at_the_cap_the_newest_records_are_kept_and_the_rest_counted():
    flags = ["--max-size", "1M", "--write", "later", "--no-stacks"]  # samples are dropped too
    result = profile(2, program("ring"), 1, 0, flags=flags)
    rounds = int(result.stdout.split()[1])
    assert all(MIB // 2 < size <= MIB for size in spool_sizes())
    trace = Trace(recovered())
    for rank in range(2):
        (gap,) = trace.rows("gaps", rank)
        calls = trace.rows("mpi", rank)
        assert (gap.kind, calls[0].function, calls[-1].function) == (
            GAP_OVERWRITTEN,
            "MPI_Init",
            "MPI_Finalize",
        )
        counted = len(calls) + len(trace.rows("requests", rank)) + gap.dropped
        assert 0 <= counted - (5 * rounds + 2) <= 3  # rows of /cpu_use are lost too
        newest = [
            call.sequence for call in calls if call.function == "MPI_Send" and call.start > gap.end
        ]
        assert newest == list(range(rounds - len(newest), rounds))
        assert sum(call.start > gap.start for call in calls) > 25_000
    assert "the spool reached --max-size" in report_text()


@pytest.mark.quiet
def test_the_end_of_a_capped_and_killed_run_still_explains_it():
    source = """
        gpu.start(rank)
        for _ in range(300_000):
            MPI.Pcontrol(1)
        late = world.Dup()
        for _ in range(40):
            gpu.launch("named late", (24 if rank else 8) * MS)
            gpu.synchronize()
            late.Barrier()
        print(flush=True)
        time.sleep(60) if rank else late.Barrier()
    """
    command = python(source, gpu=True)
    profile_and_kill(2, *command, after_s=1.8, flags=["--max-size", "1MiB"], env=double())
    result = report(recovered())
    assert result["ending"]["never_arrived"] == [1]
    assert [(each["ranks"], each["name"]) for each in result["findings"]] == [
        ([1], "named late")
    ], TIMING


def test_definitions_that_outgrow_their_part_end_the_recording():
    source = "for _ in range(40_000): world.Dup().Free()"
    lines = our_lines(profile(1, *python(source), flags=["--max-size", "1MiB", "--write", "later"]))
    assert "raise --max-size" in lines[0]
    assert spool_sizes()[0] <= MIB
    assert Trace(recovered()).calls()["MPI_Comm_dup"] > 1000


def test_a_stalled_disk_costs_counted_drops_and_bounded_memory():
    source = """
        import ctypes
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
        stall = getattr(ctypes.CDLL(None), "stalled_disk_set")
        gpu.start(0)
        stall(1)
        time.sleep(0.3)
        for _ in range(1_500_000):
            MPI.Pcontrol(1)
        for _ in range(100_000):
            gpu.launch("k", 1)
        for tag in range(300_000):
            world.Sendrecv_replace(bytearray(1), 0, tag, 0, tag)
        print(resident())
        gpu.synchronize()
        stall(0)
        time.sleep(0.5)
    """
    variables = double() | {"LD_PRELOAD": built("tests/libstalled_disk.so")}
    plain = int(mpirun(1, *python(source, gpu=True), env=variables).stdout)
    added = int(profile(1, *python(source, gpu=True), env=variables).stdout) - plain
    print(f"{added / MIB:.1f} MiB more are resident")
    assert 32 * MIB < added <= 64 * MIB
    with h5py.File("job.h5") as file:
        tables = "mpi", "requests", "kernels", "cuda_calls"
        kept, dropped = (
            sum(len(file[table]["start"]) for table in tables),
            file["processes/dropped"][0],
        )
    assert dropped > 0
    assert kept + dropped == 1_500_002 + 2 * 300_000 + 2 * 100_000 + 1


def test_memory_does_not_grow_with_the_run():
    short, long = (
        int(
            profile(
                1, program("ring"), seconds, 0, flags=["--write", "later"], output=f"{seconds}.h5"
            ).stdout.split()[2]
        )
        for seconds in (0.2, 2)
    )
    assert (long - short) * 1024 <= 20 * MIB  # the pool; the longer run's records take 500 MiB


def test_spools_are_private_and_hold_no_other_variables():
    secret = "do-not-store-this"
    variables = {"API_TOKEN": secret, "SLURM_JOB_ACCOUNT": secret, "SLURM_JOB_ID": 77}
    command = ["sh", "-c", 'umask 0; exec "$@"', "-", program("gpu_user"), "mpi"]
    os.mkdir("local")
    flags = ["--write", "later", "--spool", "local"]
    profile(
        1, "env", *(f"{k}={v}" for k, v in variables.items()), *command, flags=flags, env=double()
    )
    paths = [*Path().glob("*.spool/**/*"), *Path("local").rglob("*"), Path("job.h5.spool")]
    assert len(paths) >= 6
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in paths)
    assert not any(secret.encode() in path.read_bytes() for path in paths if path.is_file())
    trace = Trace(recovered())
    assert trace.attributes["slurm_job_id"] == "77"
    with h5py.File("job.h5") as file:
        assert secret not in str(file["strings"][:].tolist()) + str(trace.attributes)
