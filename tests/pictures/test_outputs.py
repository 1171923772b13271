"""What the commands that write pages and exports do with the file's name, and under a launcher."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import RANKSCOPE, STIFF, files_here, mpirun, our_lines, rankscope, run, start
from simulator import Job, cases, simulate

pytestmark = pytest.mark.sanitized

WRITERS = [
    "report job.h5 --html",
    "diff job.h5 job.h5 --html",
    "export job.h5 --perfetto",
    "export job.h5 --csv mpi -o",
]


@pytest.fixture(autouse=True)
def trace(in_empty_folder):
    shutil.copy(STIFF, "job.h5")


@pytest.mark.parametrize("words", WRITERS)
def test_a_file_is_whole_or_untouched(words):
    shutil.copy("job.h5", "other.h5")
    Path("cut.h5").write_bytes(Path("job.h5").read_bytes()[:100_000])
    for name, reason in [
        ("./job.h5", "like a trace"),
        ("other.h5", "like a trace"),
        ("cut.h5", "like a trace"),
        ("none/out", "cannot write none/out: No such file"),
        (".", "Is a directory"),
        ("/dev/full", "No space left"),
    ]:
        result = rankscope(*words.split(), name, status=None)
        (line,) = our_lines(result)
        assert result.returncode and reason in line
    Path("a b é").write_text("earlier")
    os.symlink("a b é", "link")
    for name in ("a b é", "link"):
        rankscope(*words.split(), name, "--ranks", 9, status=1)
        assert Path("a b é").read_text() == "earlier"
    rankscope(*words.split(), "link")
    assert os.path.getsize("a b é") > 10_000
    assert files_here() == ["a b é", "cut.h5", "job.h5", "link", "other.h5"]
    assert Path("job.h5").read_bytes() == Path("other.h5").read_bytes()


def test_a_page_is_kept_when_the_reader_of_the_report_has_left():
    reading, writing = os.pipe()
    os.close(reading)
    command = RANKSCOPE, "report", "job.h5", "--json", "--html", "page.html"
    assert subprocess.run(command, stdout=writing, check=False).returncode == -signal.SIGPIPE
    os.close(writing)
    assert files_here() == ["job.h5", "page.html"]


def test_an_export_that_is_stopped_leaves_nothing():
    simulate(Job("stencil", 1024))
    export = start(RANKSCOPE, "export", "job.h5", "--perfetto", "out")
    while files_here() == ["job.h5"] and export.poll() is None:
        time.sleep(0.001)
    export.terminate()
    export.communicate()
    assert (export.returncode, files_here()) == (-signal.SIGTERM, ["job.h5"])


def test_a_page_leaves_the_printed_report_as_it_is_or_takes_its_place():
    for flags in ([], ["--json"]):
        plain = rankscope("report", "job.h5", *flags).stdout
        assert rankscope("report", "job.h5", *flags, "--html", "page.html").stdout == plain
    assert rankscope("report", "job.h5", "--html", "-").stdout == Path("page.html").read_text()


@pytest.mark.parametrize("seed", [3, 7, 8])
def test_several_processes_draw_the_same_page(seed):
    words = "report", simulate(cases.planted(seed)[0], "planted.h5"), "--html"
    mpirun(3, RANKSCOPE, *words, "team.html")
    assert rankscope(*words, "-").stdout == Path("team.html").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--csv mpi --perfetto a", "one thing at a time"),
        ("--csv kernel", "none of the tables: processes, gpus,"),
        ("--csv gpus --ranks 1", "takes no --ranks"),
        ("--perfetto a --bins 9", "go with --paraview"),
        ("--perfetto --ranks 1", "--perfetto needs a file to write"),
        ("--paraview a.hdf --ranks 1", "the grid has all ranks"),
        ("--otf2 -", "--otf2 needs a folder"),
        ("--perfetto a -o b", "--output goes with --csv"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, words):
    assert words in rankscope("export", "job.h5", *options.split(), status=2).stderr
    assert files_here() == ["job.h5"]


@pytest.mark.parametrize("writer", [*WRITERS, "export job.h5 --paraview"])
def test_a_limit_on_file_size_is_named_and_leaves_no_part(writer):
    result = run("prlimit", "--fsize=4096", RANKSCOPE, *writer.split(), "out", status=1)
    assert our_lines(result) == ["rankscope: cannot write out: File too large"]
    assert files_here() == ["job.h5"]
