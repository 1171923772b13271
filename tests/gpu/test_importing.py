"""One real training job on a shared GPU, recorded by PyTorch's own tools and by rankscope."""

import pytest

from harness import PYTHON, RANKSCOPE, TESTS, nccl_variables, rankscope, report, run
from reading import Trace

STEPS = 40
pytestmark = pytest.mark.usefixtures("torch")


def train(mode, *arguments, under=(), env=None, **options):
    variables = nccl_variables()
    launcher = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", variables["MASTER_PORT"]]
    words = [*under, *launcher, TESTS / "programs/torch_ddp.py", mode, STEPS, *arguments]
    return run(*words, env=variables | (env or {}), timeout=150, **options)


def late_ranks(path):
    return [each for each in report(path)["findings"] if each["ranks"]]


@pytest.mark.parametrize("mode", ["loader", "longer", "even"])
def test_the_traces_of_torch_profiler_give_the_findings_of_a_recording(mode):
    train(mode, "traces")
    rankscope("import", "traces", "-o", "imported.h5")
    Trace("imported.h5").assert_nccl_matched()
    train(mode, under=[RANKSCOPE, "run", "-o", "job.h5", "--"])
    imported, recorded = late_ranks("imported.h5"), late_ranks("job.h5")
    print(imported, recorded, sep="\n")
    expected = {"loader": [("host_work", [1])], "longer": [("more_work", [1])], "even": []}[mode]
    for findings in imported, recorded:
        assert [(each["cause"], each["ranks"]) for each in findings] == expected
    if mode == "loader":
        for (finding,), steps in (imported, STEPS - 2), (recorded, STEPS):
            assert finding["lost_ns"] == pytest.approx(steps * 30e6, rel=0.25)
        assert "sleep" in imported[0]["evidence"]


def test_the_flight_recorder_of_a_timed_out_job_names_the_rank_that_stopped(tmp_path):
    dumps = {"TORCH_FR_BUFFER_SIZE": 2000, "TORCH_NCCL_DUMP_ON_TIMEOUT": 1}
    train("stop", env=dumps | {"TORCH_FR_DUMP_TEMP_FILE": tmp_path / "dump_"}, status=1)
    rankscope("import", *tmp_path.glob("dump_*"), "-o", "job.h5")
    ending = report()["ending"]
    assert (ending["never_arrived"], ending["ranks"][0]["bytes"]) == ([1], 4)
