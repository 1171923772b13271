"""One process that drives several GPUs has them compared with each other."""

import pytest

from harness import PYTHON, TIMING, double, profile, rankscope, report, report_text, whatif

STEPS, MS = 20, 10**6
SOURCE = """
import time, fake_gpu as gpu, fake_nccl as nccl
own = range(4 * nccl.rank, 4 * nccl.rank + 4)
gpu.start(*own)
places = [nccl.Communicator(1, range(4 * nccl.size), place, place % 4) for place in own]
for step in range({steps}):
    ready = {{}}
    for place in own:
        ready[place] = time.monotonic_ns()
        for name, ms, blocks in {kernels}:
            gpu.launch(name, ms * gpu.MS, blocks, place % 4)
            ready[place] += int(ms * gpu.MS)
    partners = [post for comm in places for post in comm.post("AllReduce", 8, 0, ready[comm.place])]
    while not all(post.is_symlink() for post in partners):
        time.sleep(0.0002)
    end_ns = max(int(post.readlink().name) for post in partners) + nccl.TRANSFER_NS
    nccl.length_of = lambda _, start_ns: max(end_ns - start_ns, 1000)
    with nccl.group():
        for comm in places:
            comm.call("AllReduce", 1 << 20)
    for place in own:
        gpu.synchronize(place % 4)
"""


def train(kernels, ranks=1):
    profile(ranks, PYTHON, "-c", SOURCE.format(steps=STEPS, kernels=kernels), env=double())
    return report()


@pytest.mark.parametrize(
    ("kernels", "cause"),
    [
        (
            "[('forward', 30, 300) if place == 2 else ('forward', 10, 100), ('backward', 10, 100)]",
            "more_work",
        ),
        (
            "[(name, 20 if place == 2 else 10, 100) for name in ('forward', 'backward')]",
            "slower_gpu",
        ),
    ],
    ids=["more work", "slower"],
)
def test_the_finding_names_the_gpu_and_the_waiting_is_that_of_all(kernels, cause):
    result = train(kernels)
    assert result["warnings"] == [] and result["steps"]["count"] == STEPS
    first = result["findings"][0]
    assert (first["cause"], "GPU-22222222" in first["title"]) == (cause, True)
    assert first["lost_ns"] == pytest.approx(STEPS * 20 * MS, 0.15), TIMING
    assert result["communication"]["waiting_ns"] == pytest.approx(3 * STEPS * 20 * MS, 0.15), TIMING
    balanced = whatif("--balance")
    assert balanced["measured_ns"] - balanced["predicted_ns"] == pytest.approx(
        STEPS * 15 * MS, 0.2
    ), TIMING
    rankscope("report", "job.h5", "--html", "job.html")


def test_the_gpu_is_named_in_one_of_several_such_processes():
    result = train("[('forward', 40 if place == 6 else 20, 100)]", ranks=2)
    assert [(each["ranks"], "GPU-66666666" in each["title"]) for each in result["findings"]] == [
        ([1], True)
    ], TIMING
    assert result["lost_ns"] == pytest.approx(STEPS * 20 * MS, 0.15), TIMING


def test_even_gpus_get_no_finding():
    assert train("[('forward', 20, 100)]")["findings"] == []
    assert "None of the rank's GPUs steadily holds the others up" in report_text()
