"""`scaling` and `diff --fail-above`, on real jobs whose steps sleep for planted times."""

import json

import pytest

from harness import TIMING, profile, python, rankscope

pytestmark = pytest.mark.quiet


def record(path, ranks, steps, step_s, *flags):
    source = f"""
        time.sleep(0.1)
        start = world.allreduce(time.monotonic(), MPI.MAX)
        for step in range({steps}):
            time.sleep(max(start + (step + 1) * {step_s} - time.monotonic(), 0))
            world.Allreduce(MPI.IN_PLACE, bytearray(1), MPI.BAND)
    """
    profile(ranks, *python(source), output=path, flags=flags)
    return path


def test_a_real_job_with_a_serial_part_follows_amdahls_law():
    paths = [record(f"{n}.h5", n, 10 * n, 0.01 + 0.03 / n) for n in (2, 1)]
    result = json.loads(rankscope("scaling", "--json", *paths).stdout)
    assert result["per"] == "step"
    assert result["runs"][1]["speedup"] == pytest.approx(40 / 25, rel=0.05), TIMING
    assert result["warnings"] == []
    excess = {each["name"]: each["excess_ns"] for each in result["parts"]}
    assert excess["host code"] + excess["MPI_Allreduce"] == pytest.approx(5e6, abs=1.5e6), TIMING


def test_watched_runs_are_judged_by_their_sums():
    watch = "--watch", "--watch-interval", "100ms"
    before = record("before.h5", 1, 240, 0.004, *watch)
    again, slower = record("again.h5", 1, 200, 0.004, *watch), record("b.h5", 1, 160, 0.006, *watch)

    def gate(after):
        result = rankscope("diff", before, after, "--json", "--fail-above", "5%", status=None)
        return result.returncode, json.loads(result.stdout)["fail_above"]

    assert gate(again)[0] == 0, TIMING
    status, verdict = gate(slower)
    assert (status, verdict["change"]) == (3, pytest.approx(0.5, abs=0.1)), TIMING
    assert verdict["basis"] == "calls"
    status, verdict = gate(record("full.h5", 1, 10, 0.004))
    assert status == 1 and "only one of the runs was watched" in verdict["text"]
    assert "only the sums of --watch" in rankscope("scaling", before, again, status=1).stderr
