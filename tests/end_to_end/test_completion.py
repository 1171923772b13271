"""Completion in bash."""

import pytest

from harness import RANKSCOPE, SOURCE, run


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", "report recover"),
        ("scaling a.h5 --w", "--weak --whole-run --window"),
        ("run --wri", "--write --write-budget"),
        ("run --out", "--output"),
        ("run --trigger ", "cuda mpi ctl none"),
        ("run --output ", ""),
        ("run -- ./app --wri", ""),
        ("export job.h5 --p", "--perfetto --paraview"),
        ("ctl job.h5 st", "status start stop"),
        ("report ", ""),
        ("nonsense --o", ""),
    ],
)
def test_bash_completes_commands_options_and_values(typed, offered):
    lines = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1));'
    lines += '_rankscope "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
    script = SOURCE / "jobs/completion.bash"
    result = run("bash", "-c", lines, script, RANKSCOPE, *typed.split(" "))
    assert (result.stdout.strip(), result.stderr) == (offered, "")
