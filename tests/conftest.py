import os
import warnings
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "reading")

from harness import DOES_NOT_APPLY, THOROUGH, TIMING  # noqa: E402

DISTURBING_S = 0.03
REPEATS = 2


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("job"))


def stolen_s():
    """How long a hypervisor has kept this machine's cores from running."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


@pytest.fixture(autouse=True)
def repeated_if_disturbed(request, tmp_path_factory):
    """Lost time changes what a job planted, and not all of it is counted as stolen."""
    run = request.node.runtest

    def run_undisturbed():
        for repeats in range(REPEATS):
            before = stolen_s()
            try:
                return run()
            except AssertionError as failure:
                stolen = stolen_s() - before
                may_be_chance = stolen >= DISTURBING_S or not (repeats or THOROUGH)
                if not may_be_chance or not str(failure).startswith(TIMING):
                    raise
                warnings.warn(f"repeated, with {stolen:.2f} s stolen: {failure}", stacklevel=1)
            os.chdir(tmp_path_factory.mktemp("job"))
        return run()

    if request.node.get_closest_marker("quiet"):
        request.node.runtest = run_undisturbed


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With RANKSCOPE_TEST_STRICT, a test may not be skipped for lack of anything but a GPU."""
    report = yield
    if report.skipped and os.environ.get("RANKSCOPE_TEST_STRICT"):
        reason = report.longrepr[2]
        if DOES_NOT_APPLY not in reason and item.path.parent.name != "gpu":
            report.outcome, report.longrepr = "failed", reason
    return report
