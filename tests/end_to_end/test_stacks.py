"""Stacks are sampled rightly, get their names, and do the program no harm."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import (
    PYTHON,
    RANKSCOPE,
    TESTS,
    THOROUGH,
    double,
    our_lines,
    profile,
    program,
    rankscope,
    report,
    run,
)
from reading import BLOCKED, COLLECTING, Trace

PYTHONS = [PYTHON, *filter(None, os.environ.get("RANKSCOPE_TEST_PYTHONS", "").split(":"))]
HABITS = "brief_calls own_profiler set_ids load_and_fork generated_code fibres take_descriptors"


def functions_of(rank):
    return {name for sample in Trace().stacks(rank) for name in sample.functions}


@pytest.mark.parametrize("habit", HABITS.split())
def test_a_program_is_sampled_without_harm_where_tracing_is_forbidden(habit):
    variables = {"OMPI_MCA_btl": "self"}  # Open MPI's shared memory would use what is forbidden
    result = profile(1, program("sampled"), habit, 40 if THOROUGH else 1.5, env=variables)
    assert result.stderr == ""
    assert sum(not sample.flags & BLOCKED for sample in Trace().stacks(0)) >= 5


@pytest.mark.sanitized
@pytest.mark.threaded
def test_running_and_blocked_threads_are_unwound_to_main_without_frame_pointers():
    profile(2, program("slow_code"), "large_frame")
    samples = Trace().stacks(1)
    for function, is_blocked in ("spin", False), ("doze", True), ("large_frame", True):
        own = [each for each in samples if function in each.functions]
        right = [
            each
            for each in own
            if "main" in each.functions and bool(each.flags & BLOCKED) == is_blocked
        ]
        assert len(right) >= max(0.7 * len(own), 3), function
    paths = {
        tuple(each.functions[each.functions.index("main") :][:3])
        for each in samples
        if {"main", "doze"} <= set(each.functions)
    }
    assert paths == {("main", "common_work", "doze"), ("main", "large_frame", "doze")}


def test_no_stacks_turns_it_off():
    profile(2, program("slow_code"), "sleeping", flags=["--no-stacks"])
    assert Trace().rows("stacks") == Trace().rows("frames") == []


@pytest.mark.parametrize("folder", [".", ".debug"])
def test_names_come_from_a_debug_link_and_stay_in_the_file(folder):
    Path(folder).mkdir(exist_ok=True)
    run("objcopy", "--only-keep-debug", program("slow_code"), f"{folder}/own.debug")
    run(
        "objcopy",
        "--strip-all",
        f"--add-gnu-debuglink={folder}/own.debug",
        program("slow_code"),
        "own",
    )
    profile(2, "./own", "sleeping")
    assert "reduce, slow_code.cc" in rankscope("report", "job.h5").stdout
    Path("own").unlink()
    assert {"main", "sleeping"} <= functions_of(1)


def test_a_stripped_program_is_named_by_the_address_of_the_slow_function():
    run("objcopy", "--strip-all", program("slow_code"), "own")
    profile(2, "./own", "sleeping")
    name = report()["findings"][0]["functions"][0]["function"]
    assert "sleeping" in run("addr2line", "-f", "-e", program("slow_code"), name[4:]).stdout


@pytest.mark.parametrize(
    "removal", [[], ["--remove-section=.note.gnu.build-id"]], ids=["build id", "none"]
)
@pytest.mark.parametrize("is_rebuilt", [False, True], ids=["kept", "rebuilt"])
def test_names_never_come_from_a_program_that_has_been_rebuilt(removal, is_rebuilt):
    run("objcopy", *removal, program("slow_code"), "own")
    profile(2, "./own", "sleeping", flags=["--write", "later"])
    if is_rebuilt:
        run("objcopy", *removal, program("sampled"), "other")
        shutil.move("other", "own")
    rankscope("recover", "job.h5")
    own = {frame.function for frame in Trace().rows("frames") if frame.module.endswith("/own")}
    assert own and all(name.startswith("own+0x") == is_rebuilt for name in own)


@pytest.mark.parametrize("python", PYTHONS)
def test_pythons_stacks_are_those_that_it_sees_itself(python):
    result = run(
        RANKSCOPE, "run", "-o", "job.h5", python, TESTS / "programs/python_frames.py", env=double()
    )
    assert our_lines(result) == []
    samples = Trace().stacks(0)
    for sample in samples:
        sample.places = [
            [each.function.split(".")[-1], each.line] for each in sample.frames if not each.module
        ]
    found = {
        name: [each for each in samples if each.places[: len(stack)] == stack]
        for name, stack in json.loads(result.stdout).items()
    }
    assert min(map(len, found.values())) >= 3, {name: len(own) for name, own in found.items()}
    assert sum(bool(each.flags & COLLECTING) for each in found["collect"]) >= 0.8 * len(
        found["collect"]
    )
    assert not any(each.flags & COLLECTING for each in found["spin"] + found["sleep"])
    sleeping = found["sleep"][len(found["sleep"]) // 2]
    between = sleeping.functions[
        sleeping.functions.index("through_c") : sleeping.functions.index("sleep")
    ]
    assert sleeping.flags & BLOCKED and sleeping.frames[-1].module and len(between) > 1


def test_an_unknown_python_gets_native_stacks_and_one_line():
    Path("version.c").write_text('const char *Py_GetVersion(void) { return "3.99.1 (main)"; }')
    run("cc", "-shared", "-o", "version.so", "version.c")
    result = profile(
        2,
        "env",
        "sh",
        "-c",
        'LD_PRELOAD=$LD_PRELOAD:./version.so exec "$0" sleeping',
        program("slow_code"),
    )
    (line,) = our_lines(result)
    assert "Python (3.99.1)" in line and "sleeping" in functions_of(1)
