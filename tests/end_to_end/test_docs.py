"""The manual against the product."""

import json
import os
import re
import shutil
from pathlib import Path

from harness import (
    BUILD,
    PYTHON,
    RANKSCOPE,
    RECORDED,
    SOURCE,
    STIFF,
    built,
    files_here,
    needs,
    profile,
    rankscope,
    report,
    run,
)


def page(name):
    return (SOURCE / name).read_text()


def test_the_tables_page_is_what_the_declarations_say():
    run("cmake", "--build", BUILD, "--target", "format_page")
    assert run(BUILD / "src/format_page").stdout == page("docs/tables.md")


def run_examples(name):
    """As one script, on the recorded heat solver."""
    shutil.copy(STIFF, "job.h5")
    source = "".join(re.findall(r"```python\n(.*?)```", page(name), re.S))
    paths = {"PYTHONPATH": SOURCE / "analysis/python", "PATH": f"{BUILD}/bin:{os.environ['PATH']}"}
    return run(PYTHON, "-c", source, env=paths | {"MPLBACKEND": "agg"}).stdout


def test_the_h5py_examples_find_the_slow_kernel_and_rank():
    assert re.fullmatch(r"_Z5react\w+ [\d.]+ s\n2\n", run_examples("docs/format.md"))
    assert files_here() == ["heat.png", "job.h5"]


def test_the_packages_examples_find_them_too():
    assert run_examples("docs/python.md").splitlines()[:2] == [
        "more_work [2] react(float*, int, int)",
        "2 react(float*, int, int)",
    ]
    assert files_here() == ["heat.png", "job.h5", "timeline.png"]


def test_regions_can_be_marked_from_fortran_as_the_manual_says():
    built("lib/librankscope_cuda.so")
    c_source, module = re.findall(r"```(?:c|fortran)\n(.*?)```", page("docs/stacks.md"), re.S)
    main = """
        use regions
        use mpi_f08
        call MPI_Init()
        call region_begin("chemistry" // c_null_char)
        call MPI_Barrier(MPI_COMM_WORLD)
        call region_end()
        call MPI_Finalize()
        end
    """
    Path("regions.c").write_text(c_source)
    Path("main.f90").write_text(module + main)
    headers = re.search(r"(?m)^CUPTI_INCLUDE_DIR:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text())
    run(needs("mpif90"), "-I", headers[1], "regions.c", "main.f90", "-o", "main")
    profile(2, "./main")
    assert [each["name"] for each in report()["regions"]] == ["chemistry"]


def test_each_command_has_help_with_an_example_and_is_in_the_man_page():
    shown = run(needs("man"), "--warnings", "--local-file", SOURCE / "docs/rankscope.1")
    assert shown.stderr == ""
    commands = re.findall(r"^  (\w+)  ", rankscope("--help").stdout, re.M)
    assert len(commands) >= 6
    calls = [[RANKSCOPE, command] for command in commands]
    for call in calls + [[script] for script in BUILD.glob("bin/rankscope-*")]:
        name = " ".join([call[0].name, *call[1:]])
        usage, example = run(*call, "--help").stdout.split("Example:")
        assert name in example
        for word in [name, *re.findall(r"--[a-z0-9-]+|RANKSCOPE_[A-Z_]+", usage)]:
            assert re.search(rf"{word}(?![\w-])", shown.stdout) or word == "--partition"


def test_every_link_leads_to_a_page_and_a_heading():
    for path in [SOURCE / "README.md", *SOURCE.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", path.read_text()):
            text = (path.parent / target if target else path).read_bytes().decode(errors="replace")
            headings = [re.sub(r"\W+", "-", each.lower()) for each in re.findall("#+ (.*)", text)]
            assert not anchor or anchor in headings, (path.name, target, anchor)


def test_the_readme_shows_the_recorded_traces_report():
    lines = rankscope("report", STIFF).stdout.splitlines()
    assert "\n".join(lines[3:9]) in page("README.md")


def test_every_option_and_json_key_is_described():
    options = "".join(
        page(f"docs/{name}.md") for name in ("recording", "windows", "counters", "watching")
    )
    for word in re.findall(r"--[a-z0-9-]+|RANKSCOPE_\w+", rankscope("run", "--help").stdout):
        assert re.search(rf"{word}(?![\w-])", options) or word in ("--output", "--steps")
    keys = set()
    for path in RECORDED.glob("*.h5"):
        for words in (["report", path], ["whatif", path], ["diff", path, path]):
            json.loads(rankscope(*words, "--json").stdout, object_hook=keys.update)
    text = page("docs/json.md") + page("docs/report.md")
    assert [key for key in keys if not re.search(rf"`{key}(\[\])?`", text)] == []
