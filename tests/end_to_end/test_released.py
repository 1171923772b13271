"""What each release has stored still opens, whole. tests/released/record made it."""

import shutil

import numpy as np
import pytest

import rankscope as package
from harness import TESTS, files_here, rankscope, report
from reading import Trace

pytestmark = pytest.mark.sanitized


@pytest.fixture(params=sorted((TESTS / "released").glob("*.*.*")), ids=lambda path: path.name)
def release(request):
    return request.param


def assert_holds_the_job(path):
    trace = Trace(path)
    assert [trace.launches(row)["solve"] for row in range(4)] == [20, 20, 0, 0]
    assert [trace.launches(row)["child"] for row in range(4)] == [0, 0, 1, 1]
    assert len(trace.messages()[0]) == len(trace.rows("nccl")) == 40
    first = report(path)["findings"][0]
    assert (first["cause"], first["ranks"], first["name"]) == ("more_work", [1], "solve")
    return trace


@pytest.mark.parametrize("name", ["finished.h5", "killed.h5"])
def test_a_released_file_opens_in_every_command(release, name):
    path = release / name
    assert_holds_the_job(path)
    for words in (
        ["report", path, "--html", "page.html"],
        ["whatif", path, "--balance"],
        ["diff", path, path],
        ["export", path, "--perfetto", "job.pftrace"],
        ["export", path, "--paraview", "job.hdf"],
        ["export", path, "--otf2", "archive"],
        ["import", "archive", "-o", "imported.h5"],
        ["check", path],
        ["fleet", path],
    ):
        rankscope(*words)
    assert_holds_the_job("imported.h5")
    assert rankscope("export", path, "--csv", "copies").stdout.count("host to device") == 40
    with package.open(path) as trace:
        assert list(trace.read("nvtx")["name"]).count("step") == 40


def test_a_released_spool_gives_all_that_its_own_release_recovered(release):
    shutil.copytree(release / "spool", "job.h5.spool")
    rankscope("recover", "--ended", "job.h5")
    assert files_here() == ["job.h5"] and report()["ending"]["never_arrived"] == [1]
    now, then = assert_holds_the_job("job.h5"), Trace(release / "killed.h5")
    for table, columns in then.tables.items():
        for name, values in columns.items():
            assert np.array_equal(now.tables[table][name], values), (table, name)
    del then.attributes["hdf5_version"]
    assert now.attributes.items() >= then.attributes.items()
