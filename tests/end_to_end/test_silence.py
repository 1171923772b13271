"""A job is recorded wherever that is possible, and otherwise one line says why not."""

import re
from pathlib import Path

import pytest

from harness import (
    PRELOAD,
    PYTHON,
    RANKSCOPE,
    TESTS,
    built,
    double,
    files_here,
    mpirun,
    our_lines,
    profile,
    program,
    rankscope,
    run,
)
from reading import Trace

COUNTED = 2 * "tool: 1 start, 3 barriers\n"


def barriers():
    return [program("ways_in"), "barriers"]


def assert_recorded(result):
    assert (result.stderr, Trace().attributes["complete"]) == ("", 1)
    assert Trace().calls() == {"MPI_Init": 2, "MPI_Barrier": 6, "MPI_Finalize": 2}


def assert_explained(result, reason):
    (line,) = our_lines(result)
    assert reason in line and not list(Path().glob("*.h5*"))


@pytest.mark.parametrize("language", ["C", "Fortran"])
@pytest.mark.parametrize("chains", [{}, {"TOOL_CHAINS": 1}], ids=["to PMPI", "to the next"])
@pytest.mark.parametrize("order", [1, -1], ids=["behind", "in front"])
def test_another_preloaded_tool_and_the_file_each_see_every_call_once(order, chains, language):
    libraries = ":".join(map(str, [PRELOAD, built("tests/libpmpi_tool.so")][::order]))
    command = barriers() if language == "C" else [program("barriers")]
    variables = chains | {"RANKSCOPE_OUTPUT": "job.h5"}
    result = mpirun(2, "-x", f"LD_PRELOAD={libraries}", *command, env=variables)
    assert result.stdout == COUNTED
    assert_recorded(result)


def test_a_tool_that_is_linked_in_is_recorded_beside_or_named():
    sources = [TESTS / "programs/ways_in.c", "-D_GNU_SOURCE", "-o", "app"]
    run("mpicc", *sources, TESTS / "programs/pmpi_tool.c")
    result = profile(2, "./app", "barriers")
    assert result.stdout == COUNTED
    assert_explained(result, "is linked into the program")
    run("mpicc", *sources, built("tests/libpmpi_tool.so"))
    result = profile(2, "./app", "barriers")
    assert result.stdout == COUNTED
    assert_recorded(result)


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_mpi_behind_a_library_handle_is_recorded(scope):
    library = re.search(r"/\S+/libmpi\.so\S*", run("ldd", program("ring")).stdout)[0]
    source = f"""import ctypes
mpi = ctypes.CDLL("{library}", ctypes.{scope})
world = ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world"))
mpi.MPI_Init(None, None)
for _ in range(3):
    mpi.MPI_Barrier(world)
mpi.MPI_Finalize()"""
    assert_recorded(profile(2, PYTHON, "-c", source))


def test_a_program_that_goes_around_the_wrappers_is_named():
    assert_explained(profile(2, program("ways_in"), "around"), "PMPI_Init")


def test_a_static_program_is_named():
    Path("app.c").write_text("int main(void) { return 4; }")
    run("cc", "-static", "app.c", "-o", "app")
    assert_explained(rankscope("run", "./app", status=4), "app is linked statically")


@pytest.mark.parametrize("script", ['unset LD_PRELOAD; exec "$@"', 'LD_PRELOAD= "$@"; true'])
def test_a_dropped_preload_is_named(script):
    assert_explained(profile(2, "sh", "-c", script, "-", *barriers()), "LD_PRELOAD")


def test_a_program_without_mpi_or_cuda_is_named():
    assert_explained(rankscope("run", "true"), "used MPI or CUDA")


def test_another_tools_injection_is_named():
    variables = double() | {"CUDA_INJECTION64_PATH": "libm.so.6"}
    result = rankscope("run", program("gpu_user"), env=variables, status=3)
    assert_explained(result, "CUDA_INJECTION64_PATH")


@pytest.mark.parametrize("command", [[], [RANKSCOPE, "run"]], ids=["preload", "run"])
def test_a_sites_preload_can_be_turned_off(command):
    variables = {"LD_PRELOAD": PRELOAD, "RANKSCOPE_OFF": 1} | double()
    result = mpirun(2, *command, program("gpu_user"), "mpi", env=variables)
    assert (result.stdout, files_here()) == (2 * "result 4\n", [])
    assert len(our_lines(result)) == bool(command)


@pytest.mark.parametrize("command", [[], [RANKSCOPE, "run"]], ids=["preload", "run"])
def test_a_mistyped_variable_gets_one_line(command):
    variables = {"RANKSCOPE_OUTPUT": "job.h5", "RANKSCOPE_MAXSIZE": "1G"}
    words = command or ["-x", f"LD_PRELOAD={PRELOAD}"]
    (line,) = our_lines(mpirun(3, *words, *barriers(), env=variables))
    assert "RANKSCOPE_MAXSIZE" in line and "RANKSCOPE_MAX_SIZE" in line
    assert Trace().size == 3
