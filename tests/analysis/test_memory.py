"""The analysis knows beforehand whether it fits into the memory that it may take."""

import re
from pathlib import Path

import pytest

from harness import DOES_NOT_APPLY, RANKSCOPE, needs_namespaces, run
from simulator import Job, fault_on, programs, simulate

CGROUPS = {"::": "memory.max", ":memory:": "memory/memory.limit_in_bytes"}


@pytest.fixture(scope="module", params=[("stencil", 1200), (programs.OVER_NCCL[0], 1200)], ids=str)
def trace(request, tmp_path_factory):
    shape, steps = request.param
    faults = (fault_on([1], "slower_gpu", steps=range(steps)),)
    job = Job(shape, 64, steps, 1e9, streams=True, faults=faults)
    return simulate(job, tmp_path_factory.mktemp("large") / "job.h5")


def report_after(setup, *arguments, prefix=()):
    """Returns the exit status, the standard error and the peak memory."""
    timed = ["/usr/bin/time", "--quiet", "--output", "peak", "--format", "%M"]
    command = ["sh", "-c", f'{setup} && exec "$@"', "-", RANKSCOPE, "report", *arguments]
    result = run(*prefix, *timed, *command, status=None)
    return result.returncode, result.stderr, 1024 * int(Path("peak").read_text())


@pytest.mark.parametrize("controllers", CGROUPS, ids=["version 2", "version 1"])
def test_under_a_cgroup_it_refuses_at_once_and_names_a_part_that_fits(trace, controllers):
    """The limit is only planted, so the peak shows whether the kernel would have killed."""
    needs_namespaces()
    if controllers not in Path("/proc/self/cgroup").read_text():
        pytest.skip(f"{DOES_NOT_APPLY} the kernel has no such cgroups")

    def within(limit, *flags):
        setup = "mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory && "
        setup += f"echo {int(limit)} >/sys/fs/cgroup/{CGROUPS[controllers]}"
        return report_after(setup, trace, *flags, prefix=["unshare", "--mount"])

    *_, need = report_after("true", trace)
    assert within(2 * need)[0] == 0
    status, said, peak = within(0.85 * need)
    assert status == 1 and peak < need / 2
    status, _, peak = within(0.85 * need, *re.search(r"Add (--time) (\S+)", said).groups())
    assert status == 0 and peak < 0.85 * need


def test_under_any_limit_on_addresses_it_never_fails_late(trace):
    results = [report_after(f"ulimit -v {mib * 1024}", trace) for mib in range(200, 1000, 100)]
    assert {status for status, *_ in results} == {0, 1}
    assert all("of memory, and there is room for" in said for status, said, _ in results if status)
