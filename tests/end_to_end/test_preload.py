"""The profiler leaves the job as it was, and writes one file."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import (
    BUILD,
    ENVIRONMENT,
    INJECTION,
    PRELOAD,
    PYTHON,
    RANKSCOPE,
    TESTS,
    TIMING,
    double,
    files_here,
    mpirun,
    our_lines,
    profile,
    program,
    python,
    rankscope,
    recovered,
    report,
    run,
    running,
)
from reading import Trace

HEAT = [BUILD / "examples/heat_cpu", "--steps", 20]


def without_times(trace):
    varying = {"start", "duration", "thread"}
    return {
        (table, name): values.tolist()
        for table in ("mpi", "requests", "communicators", "members", "sites")
        for name, values in trace.tables[table].items()
        if name not in varying
    }


@pytest.mark.sanitized
def test_the_example_runs_as_before_and_every_call_is_in_the_file():
    result = profile(4, *HEAT)
    assert (result.stdout, result.stderr) == (mpirun(4, *HEAT).stdout, "")
    assert files_here() == ["job.h5"]
    trace = Trace()
    assert (trace.attributes["writer"], trace.attributes["complete"]) == ("collective", 1)
    assert trace.attributes["command"].endswith("heat_cpu --steps 20")
    assert sorted(process.local_rank for process in trace.rows("processes")) == [0, 1, 2, 3]
    once = ["MPI_Init", "MPI_Comm_split_type", "MPI_Comm_free", "MPI_Barrier", "MPI_Finalize"]
    steps = {"MPI_Irecv": 40, "MPI_Isend": 40, "MPI_Waitall": 20, "MPI_Allreduce": 20}
    assert all(trace.calls(rank) == dict.fromkeys(once, 1) | steps for rank in range(4))
    assert len(trace.assert_all_matched()) == 20 * 6


def test_run_and_plain_preload_give_the_same_file():
    command = python("world.Sendrecv_replace(bytearray(9), 1 - rank); world.Dup().Barrier()")
    profile(2, *command)
    mpirun(2, "-x", f"LD_PRELOAD={PRELOAD}", "-x", "RANKSCOPE_OUTPUT=plain.h5", *command)
    first, second = Trace(), Trace("plain.h5")
    assert without_times(first) == without_times(second)
    assert first.attributes.keys() == second.attributes.keys()


@pytest.mark.quiet
def test_a_delay_that_the_scheduler_could_cause_is_no_finding():
    lines = [
        "import mpi4py, time",
        "mpi4py.rc.initialize = False",  # keeps the import out of the run
        "from mpi4py import MPI",
        "MPI.Init()",
        "for _ in range(10): time.sleep(0.001 * MPI.COMM_WORLD.rank); MPI.COMM_WORLD.Barrier()",
        "MPI.Finalize()",
    ]
    profile(2, PYTHON, "-c", "\n".join(lines))
    result = report()
    assert result["ranks"][1]["outside_mpi_ns"] > 10e6, TIMING
    assert result["findings"] == [], TIMING


@pytest.mark.quiet
def test_the_stiff_rank_of_the_cpu_example_is_named():
    profile(2, BUILD / "examples/heat_cpu", "--stiff-rank", 1)
    result = report()
    assert [(each["cause"], each["ranks"]) for each in result["findings"]] == [
        ("host_work", [1])
    ], TIMING
    outside = [rank["outside_mpi_ns"] for rank in result["ranks"]]
    assert result["efficiency"]["load_balance"] == pytest.approx(
        sum(outside) / 2 / outside[1], 1e-4
    ), TIMING


@pytest.mark.parametrize("status", [0, 3])
def test_output_and_exit_status_are_the_programs(status):
    source = f"print('out'); print('err', file=sys.stderr); MPI.Finalize(); sys.exit({status})"
    result = rankscope("run", "-o", "job.h5", *python(source), status=status)
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    assert Trace().calls()["MPI_Finalize"] == 1


def test_a_shell_or_mpirun_that_inherits_the_preload_does_nothing():
    script = "ls /proc/$$/task | wc -l; mpirun -n 2 echo hello; exit 5"
    result = run("bash", "-c", script, env={"LD_PRELOAD": PRELOAD}, status=5)
    assert (result.stdout, result.stderr, files_here()) == ("1\nhello\nhello\n", "", [])


@pytest.mark.system_mpi
def test_a_program_built_with_address_sanitizer_still_starts():
    run("mpicc", "-fsanitize=address", TESTS / "programs/ring.c", "-o", "app")
    profile(2, "./app", 0, 0, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert Trace().calls()["MPI_Send"] == 2


def test_the_whole_launch_may_be_wrapped():
    rankscope("run", "-o", "job.h5", "mpirun", "-n", 2, *HEAT)
    assert files_here() == ["job.h5"]
    assert Trace().size == 2


def test_each_job_gets_a_default_name_of_its_own_and_says_it():
    lines = [line for _ in range(2) for line in our_lines(mpirun(2, RANKSCOPE, "run", *HEAT))]
    assert sorted(Path(line.split()[-1]).name for line in lines) == files_here()
    assert len(files_here()) == 2


@pytest.mark.parametrize("name", ["my job: ü.h5", "x" * 200 + ".h5"], ids=["odd", "long"])
def test_any_file_name_works_after_the_program_changes_folder(name):
    profile(2, *python("os.chdir('/')"), output=name)
    assert files_here() == [name]
    assert Trace(name).size == 2


@pytest.mark.parametrize(
    ("folder", "cause"), [("absent", "No such file or directory"), ("file", "Not a directory")]
)
def test_with_an_unwritable_folder_the_job_still_runs(folder, cause):
    Path("file").touch()
    result = profile(3, *HEAT, output=f"{folder}/job.h5")
    assert result.stdout.startswith("mean temperature")
    (line,) = our_lines(result)
    assert f"{folder}/job.h5: {cause}. The job runs unrecorded" in line
    assert files_here() == ["file"]


def test_a_folder_without_permission_is_named_too():
    os.mkdir("locked", 0o555)
    as_ordinary_user = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    result = mpirun(2, *as_ordinary_user, RANKSCOPE, "run", "-o", "locked/job.h5", *HEAT)
    assert result.stdout.startswith("mean temperature")
    (line,) = our_lines(result)
    assert "locked/job.h5: Permission denied" in line


def test_a_wrong_variable_is_named_once_and_the_job_runs():
    variables = ["-x", f"LD_PRELOAD={PRELOAD}", "-x", "RANKSCOPE_OUTPUT=job.h5"]
    (line,) = our_lines(mpirun(2, *variables, "-x", "RANKSCOPE_BUFFER=lots", *HEAT))
    assert "RANKSCOPE_BUFFER: 'lots' is not a size" in line
    assert Trace().size == 2


def test_the_libraries_need_libc_alone_and_export_only_entry_points():
    for library, own in (PRELOAD, set()), (INJECTION, {PRELOAD.name}):
        if not library.exists():
            continue
        needed = set(re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", library).stdout))
        assert {name for name in needed if not name.startswith("ld-linux")} == own | {"libc.so.6"}
        listing = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).stdout
        allowed = r"MPI_\w+|mpi_\w+_|InitializeInjection(Nvtx2|NvtxExtension)?|rankscope_runtime"
        allowed += "|_exit|_Exit|__asan_default_options|PMIx_Commit|rankscope_nccl_look_up"
        allowed += "|cuptiActivityRegisterCallbacks(_v2)?"
        allowed += "|cuptiSubscribe(_v2)?|ncclProfiler_v5|dlsym|cuGraphInstantiate[A-Za-z0-9_]*"
        assert [name for name in listing.split() if not re.fullmatch(allowed, name)] == []


def with_habit(habit, work, *flags):
    return [RANKSCOPE, "run", *flags, "--", program("habits"), habit, work]


def test_the_programs_floating_point_traps_do_not_hold_for_the_writer():
    mpirun(2, *with_habit("traps", "mpi", "-o", "job.h5"))
    assert Trace().calls()["MPI_Barrier"] == 2


@pytest.mark.parametrize("work", ["neither", "gpu"])
def test_a_signal_handler_on_a_small_stack_may_exit(work):
    run(*with_habit("small-stack", work, "-o", "job.h5"), env=double())
    assert work == "neither" or Trace(recovered()).launches() == {"first": 1}


def test_the_spool_does_not_take_the_place_of_a_closed_standard_output():
    run(*with_habit("no-output", "gpu", "-o", "job.h5"), env=double())
    assert Trace().launches() == {"first": 1}


@pytest.mark.parametrize(("flags", "files"), [([], [".h5"]), (["-o", "missing/job.h5"], [])])
def test_a_message_that_nobody_reads_ends_no_process(flags, files):
    reading, writing = os.pipe()
    os.close(reading)
    command = with_habit("none", "gpu", *flags)
    subprocess.run(command, env=ENVIRONMENT | double(), stderr=writing, timeout=60, check=True)
    os.close(writing)
    assert [Path(name).suffix for name in files_here()] == files


def test_a_process_whose_main_thread_has_ended_still_runs():
    with running(1, program("habits"), "main-ends", "mpi") as job:
        assert "still running" in rankscope("recover", "job.h5", status=1).stderr
    assert "rankscope: " not in job.errors
    assert Trace().calls()["MPI_Barrier"] == 1
