"""The project's own checks can fail."""

import re
import shutil
from pathlib import Path

import pytest

from harness import PYTHON, SOURCE, TESTS, run


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("src/clock/new.c", "job/launcher.h"),
        ("src/runtime/new.c", "store/read/reader.h"),
        ("src/cuda/nccl/new.c", "cuda/callbacks.h"),
        ("analysis/waits/new.c", "analysis/report/report.h"),
        ("analysis/render/new.c", "analysis/diagnosis/cases.h"),
        ("wrappers/new.c", "cupti.h"),
    ],
)
def test_an_include_against_the_layers_is_named(file, header):
    for folder in "src", "wrappers", "analysis":
        shutil.copytree(SOURCE / folder, folder)
    Path(file).write_text(f'#include "{header}"\n')
    said = run(PYTHON, TESTS / "layers.py", status=1).stderr
    assert said == f"{file} may not include {header}\n"


@pytest.mark.parametrize(
    ("fields", "use", "compiles"),
    [
        ("RS_SUMMED(a, b[2]);", "RS_TEAM_SUM(team, list.items, 1)", True),
        ("int64_t a; double b;", "RS_TEAM_SUM(team, list.items, 1)", False),
        ("RS_SUMMED(a); double b;", "RS_TEAM_SUM(team, list.items, 1)", False),
        ("int a;", "rs_vector_sort(&list, by_item)", True),
        ("int a;", "rs_vector_sort(&list, by_number)", False),
    ],
)
def test_a_sum_or_a_sort_of_the_wrong_type_does_not_compile(fields, use, compiles):
    Path("use.c").write_text(f"""#include "team/team.h"
        struct item {{ {fields} }};
        int by_item(const struct item *, const struct item *), by_number(const int *, const int *);
        RS_VECTOR(struct item) list;
        void use(struct rs_team *team) {{ {use}; }}""")
    result = run("mpicc", "-D_GNU_SOURCE", f"-I{SOURCE}/src", "-c", "use.c", status=None)
    assert (result.returncode == 0) == compiles, result.stderr


def outcome_of(body, folder=".", stolen="time.monotonic_ns()", **variables):
    """Of a quiet test under the project's conftest.py, on a machine whose time is being stolen."""
    Path(folder).mkdir(exist_ok=True)
    stealing = f"\nimport time\ndef stolen_s(): return {stolen}\n"
    Path("conftest.py").write_text((TESTS / "conftest.py").read_text() + stealing)
    Path(folder, "test_it.py").write_text(
        "import pytest\nfrom harness import TIMING, run\ntries = []\n"
        f"@pytest.mark.quiet\ndef test_it():\n    tries.append(1)\n    {body}\n"
    )
    result = run(PYTHON, "-m", "pytest", "-q", env={"PYTHONPATH": TESTS} | variables, status=None)
    return re.search(r"1 (passed|failed|skipped)", result.stdout.splitlines()[-1])[1]


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("assert len(tries) == 2, TIMING", "passed"),
        ("assert len(tries) == 9, TIMING", "failed"),
        ("assert len(tries) == 2", "failed"),
        ("assert run('test', len(tries), '=', 2), TIMING", "failed"),
        ("assert run('sleep', 2 - len(tries), timeout=0.5), TIMING", "failed"),
    ],
    ids=["a time", "a time again and again", "a count", "a crash", "a hang"],
)
def test_only_a_judgement_of_times_is_repeated_after_stolen_time(body, outcome):
    assert outcome_of(body) == outcome


@pytest.mark.parametrize(
    ("tries", "thorough", "outcome"), [(2, "", "passed"), (3, "", "failed"), (2, "1", "failed")]
)
def test_without_stolen_time_it_is_repeated_once_and_never_if_thorough(tries, thorough, outcome):
    body = f"assert len(tries) == {tries}, TIMING"
    assert outcome_of(body, stolen=0, RANKSCOPE_TEST_THOROUGH=thorough) == outcome


def test_in_ci_a_missing_dependency_fails_unless_it_is_the_gpu():
    assert outcome_of("pytest.skip('no x')") == "skipped"
    assert outcome_of("pytest.skip('no x')", RANKSCOPE_TEST_STRICT=1) == "failed"
    Path("test_it.py").unlink()
    assert outcome_of("pytest.skip('no GPU')", "gpu", RANKSCOPE_TEST_STRICT=1) == "skipped"
