"""Ranks without the preload, programs with their own HDF5 or CUPTI, and other jobs."""

import os
from pathlib import Path

import h5py
import pytest

from harness import (
    DOES_NOT_APPLY,
    PYTHON,
    RANKSCOPE,
    TESTS,
    built,
    double,
    files_here,
    on_two_hosts,
    our_lines,
    profile,
    profile_on_double,
    program,
    python,
    run,
    start,
)
from reading import GAP_GPU, Trace

RECORD = [RANKSCOPE, "run", "-o", "job.h5"]


@pytest.mark.parametrize("last_rank", [RECORD, []], ids=["all", "all but one"])
def test_the_roll_call_on_two_hosts_that_collect_no_data(last_rank):
    ring = [program("ring"), 0, 0]
    words = ["--mca", "pmix_base_collect_data", 0, "-n", 2, "--host", "left:2", *RECORD, *ring]
    for prefix in RECORD, last_rank:
        words += [":", "-n", 1, "--host", "right:2", *prefix, *ring]
    on_two_hosts(*words)
    assert files_here() == ["job.h5"]
    trace = Trace()
    assert trace.attributes["writer"] == ("collective" if last_rank else "recover")
    assert [trace.calls(rank)["MPI_Send"] for rank in range(4)] == [1, 1, 1, int(bool(last_rank))]


def test_without_pmix_the_spools_are_merged():
    profile(3, program("ring"), 0, 0, env={"LD_PRELOAD": built("tests/libno_pmix.so")})
    assert files_here() == ["job.h5"]
    trace = Trace()
    assert (trace.attributes["writer"], trace.attributes["complete"]) == ("recover", 1)
    assert len(trace.assert_all_matched()) == 3


def assert_both_files_right():
    for rank in range(2):
        with h5py.File(f"own-{rank}.h5") as file:
            assert file["values"][()] == rank
    assert Trace().calls()["MPI_Barrier"] == 2
    assert "job.h5.spool" not in files_here()


def build_with_hdf5(package, *options):
    if package == "another version":
        prefix = os.environ.get("RANKSCOPE_TEST_HDF5") or pytest.skip(
            f"{DOES_NOT_APPLY} tests/matrix runs it"
        )
        flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lhdf5"]
    else:
        found = run("pkg-config", "--cflags", "--libs", package, status=None)
        flags = found.stdout.split() or pytest.skip(f"{package} is not installed")
    run("mpicc", *options, TESTS / "programs/own_hdf5.c", "-o", "app", *flags)


@pytest.mark.system_mpi
@pytest.mark.parametrize("package", ["hdf5-serial", "hdf5-openmpi", "another version"])
@pytest.mark.parametrize("loading", ["linked", "opened"])
def test_a_program_with_its_own_hdf5(package, loading):
    if loading == "linked":
        build_with_hdf5(package)
        command = ["./app"]
    else:
        build_with_hdf5(package, "-shared", "-fPIC")
        command = [PYTHON, "-c", "import ctypes; exit(ctypes.CDLL('./app').main(0, None))"]
    assert profile(2, *command).stderr == ""
    assert_both_files_right()


def test_a_program_with_an_h5py_wheel():
    source = """
        import h5py
        with h5py.File(f"own-{rank}.h5", "w") as file:
            world.Barrier()
            MPI.Finalize()
            file["values"] = rank
    """
    assert profile(2, *python(source)).stderr == ""
    assert_both_files_right()


@pytest.mark.parametrize(
    ("how", "kernels"),
    [
        ("first", {}),
        ("linked", {"before": 1, "just before": 1}),
        ("opened", {"before": 1, "just before": 1}),
        ("direct", {"before": 1, "just before": 1}),
        ("unseen", {"before": 1}),
    ],
)
def test_a_program_that_uses_cupti_gets_it_and_the_file_says_from_when(how, kernels):
    result = profile(2, program("own_cupti"), how, env=double())
    assert result.stdout == "5\n5\n"
    (line,) = our_lines(result)
    assert "the program uses CUPTI itself" in line
    trace = Trace()
    assert trace.calls()["MPI_Barrier"] == 2
    assert trace.launches(0).items() >= kernels.items()
    (gap,) = trace.rows("gaps", 0, kind=GAP_GPU)
    assert all(kernel.start < gap.start for kernel in trace.rows("kernels", 0))
    assert gap.start < trace.rows("mpi", 0, function="MPI_Barrier")[0].start


def test_a_client_that_took_cupti_is_noticed_outside_a_window_too():
    (line,) = our_lines(profile(1, program("own_cupti"), "unseen", "paused", env=double()))
    assert "the program uses CUPTI itself" in line and Trace().rows("gaps", kind=GAP_GPU)


def test_a_profiler_that_opens_cupti_gets_the_subscription_that_a_window_held():
    source = """
        import ctypes
        gpu.start(0); gpu.launch("before", 1000); gpu.synchronize()
        subscribe = ctypes.CDLL(os.environ["RANKSCOPE_CUPTI"]).cuptiSubscribe
        callback = ctypes.CFUNCTYPE(None)(lambda: None)
        assert subscribe(ctypes.byref(ctypes.c_void_p()), callback, None) == 0
    """
    (line,) = our_lines(profile_on_double(1, source, flags=["--duration", "1h"]))
    assert "the program uses CUPTI itself" in line and Trace().launches() == {"before": 1}


def test_no_gpu_leaves_cupti_to_the_program():
    result = profile(1, program("own_cupti"), "linked", env=double(), flags=["--no-gpu"])
    assert (result.stdout, result.stderr, Trace().rows("gaps")) == ("5\n", "", [])


@pytest.mark.parametrize("naming", [[], ["-o", "job.h5"]], ids=["default names", "one name"])
def test_two_jobs_at_once_in_one_folder(naming, tmp_path_factory):
    source = """
        import glob
        open(f"ready-{world.size}", "w").close()
        deadline = time.monotonic() + 30
        while len(glob.glob("ready-*")) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
    """

    def start_job(ranks):
        own = {"TMPDIR": tmp_path_factory.mktemp("tmp")}  # or both create one folder of Open MPI's
        return start("mpirun", "-n", ranks, RANKSCOPE, "run", *naming, *python(source), env=own)

    jobs = [start_job(1), start_job(2)]
    said = "".join(job.communicate(timeout=60)[1] for job in jobs)
    assert [job.returncode for job in jobs] == [0, 0], said
    files = [name for name in files_here() if not name.startswith("ready")]
    assert sorted(Trace(name).size for name in files) == [1, 2]
    assert all(name in said or name == "job.h5" for name in files)


def test_an_mpi_program_started_by_a_rank_does_not_take_the_jobs_file():
    source = f"""
        import ctypes, subprocess
        MPI.Finalize()
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_char_p
        variables = {{k: v for k, v in os.environ.items() if not k.startswith(("OMPI_", "PMI"))}}
        variables["RANKSCOPE_FAMILY"] = getenv(b"RANKSCOPE_FAMILY").decode()
        rank or subprocess.run(["{program("ring")}", "0", "0"], env=variables, check=True)
    """
    profile(2, *python(source))
    assert Trace().size == 2
    assert [Trace(path).size for path in Path().glob("job.*.h5")] == [1]


@pytest.mark.parametrize(
    ("client", "is_first", "kernels"),
    [
        ("old", False, 1),
        ("kineto", False, 1),
        ("alone", False, 1),
        ("beside", False, 2),
        ("alone", True, 0),
    ],
)
def test_a_cupti_for_several_subscribers_is_shared_with_those_that_allow_it(
    client, is_first, kernels
):
    source = f"""
        import ctypes, other_client
        cupti = ctypes.CDLL(os.environ["RANKSCOPE_CUPTI"])
        def work():
            gpu.start(0); gpu.launch("k", 1000); gpu.synchronize()
        {is_first} or work()
        assert not any(other_client.{client}(cupti))
        work()
        assert {client == "beside"} or other_client.has_records(cupti)
    """
    lines = our_lines(profile_on_double(1, source, env={"DOUBLE_VERSION": 130300}))
    assert ["the program uses CUPTI itself" in line for line in lines] == [True] * (kernels < 2), (
        lines
    )
    assert len(Trace().rows("kernels")) == kernels
