"""Waiting, blame and predictions on real ranks, with times that the programs plant."""

import re

import pytest

from harness import TIMING, profile, python, report, report_text, whatif
from reading import Trace

pytestmark = pytest.mark.quiet

NOTHING = "data = bytearray(8); world.Barrier()"


def run_steps(ranks, step, steps=1, output="job.h5", before=""):
    profile(
        ranks, *python(f"{before}\n{NOTHING}\nfor step in range({steps}): {step}"), output=output
    )
    return report(output)


@pytest.mark.parametrize(
    ("state", "late", "calls", "waiting_call", "late_call"),
    [
        ("late_sender", 0, ["world.Send(data, 1)", "world.Recv(data, 0)"], "Recv", "Send"),
        (
            "late_sender",
            0,
            ["world.Send(data, 1)", "world.Irecv(data, 0).Wait()"],
            "Wait",
            "Send",
        ),
        (
            "late_sender",
            0,
            ["world.Send(data, 1)", "[*iter(world.Irecv(data, 0).Test, True)]"],
            "Test",
            "Send",
        ),
        ("late_receiver", 1, ["world.Ssend(data, 1)", "world.Recv(data, 0)"], "Ssend", "Recv"),
        ("wait_at_collective", 1, ["world.Allreduce(MPI.IN_PLACE, data)"] * 2, *["Allreduce"] * 2),
        ("late_broadcast", 0, ["world.Bcast(data, 0)"] * 2, "Bcast", "Bcast"),
        ("early_reduce", 1, ["world.Reduce(data, bytearray(8))"] * 2, "Reduce", "Reduce"),
    ],
)
def test_a_wait_state_follows_its_definition(state, late, calls, waiting_call, late_call):
    step = f"time.sleep(0.2 * (rank == {late})); {calls[1]} if rank else {calls[0]}"
    result, trace = run_steps(2, step), Trace()
    entered = trace.rows("mpi", 1 - late, function=f"MPI_{waiting_call}")[0]
    came = trace.rows("mpi", late, function=f"MPI_{late_call}")[0]
    assert came.start - entered.start > 0.1e9, TIMING
    assert result["waiting"][f"{state}_ns"] == pytest.approx(came.start - entered.start, 0.05), (
        TIMING
    )
    first = result["blame"][0]
    assert (first["rank"], first["kind"], first["name"]) == (late, "host", f"MPI_{late_call}"), (
        TIMING
    )


def test_an_eager_send_and_a_root_that_broadcasts_early_do_not_wait():
    step = "time.sleep(0.2 * rank); world.Bcast(data); (world.Recv if rank else world.Send)"
    waiting = run_steps(2, f"{step}(data, 1 - rank)")["waiting"]
    assert waiting["late_receiver_ns"] == waiting["late_sender_ns"] == 0, TIMING
    assert waiting["late_broadcast_ns"] == 0, TIMING


def test_a_delay_that_travels_down_a_chain_is_charged_to_its_origin():
    step = (
        "time.sleep(0.06 if rank == 0 else 0.02);"
        "[world.Sendrecv_replace(data, peer, 0, peer) for peer in (rank - 1, rank + 1)"
        " if 0 <= peer < world.size]"
    )
    result = run_steps(5, step, 20)
    waiting_ns = result["waiting"]["total_ns"]
    assert all(each["waiting_ns"] > 0.15 * waiting_ns for each in result["ranks"][1:]), TIMING
    assert result["ranks"][0]["blame_ns"] > 0.9 * waiting_ns, TIMING
    assert result["waiting"]["unexplained_ns"] < 0.05 * waiting_ns, TIMING
    assert [(each["cause"], each["ranks"]) for each in result["findings"]] == [
        ("host_work", [0])
    ], TIMING
    assert result["critical_path"]["length_ns"] == result["run_ns"] == whatif()["predicted_ns"]


def test_balancing_is_predicted_within_a_twentieth_of_the_rerun():
    step = "time.sleep({}[rank]); world.Allreduce(MPI.IN_PLACE, data)"
    measured_ns = run_steps(2, step.format([0.03, 0.09]), 25)["run_ns"]
    rerun_ns = run_steps(2, step.format([0.06, 0.06]), 25, "even.h5")["run_ns"]
    assert measured_ns > 1.3 * rerun_ns, TIMING
    assert whatif("--balance")["predicted_ns"] == pytest.approx(rerun_ns, 0.05), TIMING


WORK = "time.sleep(0.05 if rank == 2 else 0.02)"
BUFFERS = "inbox, outbox = bytearray(300_000), bytearray(300_000)"
HEARTBEAT = """
import threading
def beat():
    for beat in range(210):  # now and then one is slow, as when it loses its core
        MPI.COMM_SELF.Sendrecv_replace(bytearray(1 if beat % 20 else 1_000_000), 0)
        time.sleep(0.003)
threading.Thread(target=beat).start()
"""


@pytest.mark.parametrize(
    ("before", "step"),
    [
        (
            BUFFERS,
            f"it = world.Irecv(inbox, (rank - 1) % 3); {WORK}; world.Send(outbox, (rank + 1) % 3);"
            "it.Wait()",
        ),
        (BUFFERS, f"it = world.Iallreduce(MPI.IN_PLACE, data); {WORK}; it.Wait()"),
        (BUFFERS, f"it = world.Ialltoall(outbox, inbox); {WORK}; it.Wait()"),
        (HEARTBEAT, f"{WORK}; world.Barrier()"),
    ],
    ids=["early receive", "Iallreduce", "Ialltoall", "heartbeat"],
)
def test_a_straggler_is_found_behind_overlap_and_beside_a_busier_thread(before, step):
    result = run_steps(3, step, 15, before=before)
    assert [(each["cause"], each["ranks"]) for each in result["findings"]] == [
        ("host_work", [2])
    ], TIMING
    assert result["lost_ns"] == pytest.approx(15 * 0.03e9, 0.2), TIMING


POLLING = """
def chunks(it, until_done):
    for _ in range(10 if rank == 2 else 4):
        time.sleep(0.005)
        if it or not until_done:
            it.Test()
def poking(until_done):
    it = world.Irecv(data, (rank - 1) % 3)
    chunks(it, until_done)
    world.Send(bytes(8), (rank + 1) % 3)
    it.Wait()
    world.Barrier()
def overlapping():
    it = world.Iallreduce(MPI.IN_PLACE, data)
    chunks(it, False)
    it.Wait()
def napping():
    time.sleep(0.05 if rank == 2 else 0.02)
    it = world.Iallreduce(MPI.IN_PLACE, data)
    while not it.Test():
        time.sleep(0.0005)
"""


@pytest.mark.parametrize("step", ["poking(False)", "poking(True)", "overlapping()", "napping()"])
def test_work_between_tests_is_told_from_naps_between_them(step):
    """Evenly, each rank would work for 30 ms a step."""
    result = run_steps(3, step, 12, before=POLLING)
    assert [(each["cause"], each["ranks"]) for each in result["findings"]] == [
        ("host_work", [2])
    ], TIMING
    assert result["lost_ns"] == pytest.approx(12 * 0.03e9, 0.2), TIMING
    assert whatif("--balance")["predicted_ns"] == pytest.approx(0.6 * result["run_ns"], 0.2), TIMING
    assert whatif("--ideal-network")["predicted_ns"] > 0.9 * result["run_ns"], TIMING


def test_ranks_that_take_turns_at_a_lock_wait_for_each_other_and_none_is_blamed():
    step = "window.Lock(0); time.sleep(0.02); window.Unlock(0); world.Barrier()"
    result = run_steps(2, step, 8, before="window = MPI.Win.Allocate(8, comm=world)")
    assert (result["findings"], result["warnings"]) == ([], []), TIMING
    assert result["waiting"]["late_sender_ns"] == pytest.approx(8 * 20e6, 0.3), TIMING
    assert re.search(r"Ranks wait \d+ ms each all the same.*before MPI_Win_unlock", report_text())


def test_sends_that_overlap_are_not_taken_to_wait_for_each_other():
    step = "it = world.Irecv(inbox, 1 - rank); world.Send(outbox, 1 - rank); it.Wait()"
    before = "inbox, outbox = bytearray(1000), bytearray(1000)"
    assert run_steps(2, step, 5000, before=before)["warnings"] == []


def test_long_waits_of_a_second_thread_are_warned_of():
    listener = "import threading; threading.Thread(target=world.Recv, args=[bytearray(8)]).start()"
    step = "time.sleep(0.02); world.Barrier(); step == 9 and world.Send(data, rank)"
    (warning,) = run_steps(1, step, 10, before=listener)["warnings"]
    assert warning.startswith("Rank 0: a second thread spends much time in MPI")


def test_threads_that_work_while_the_main_one_waits_show_that_work_by_their_polls():
    """The others' threads work 8 ms beside the reduction, so only 24 ms of 32 are excess."""
    before = """import concurrent.futures; pool = concurrent.futures.ThreadPoolExecutor(1)
def work(): [(time.sleep(0.016 if rank == 1 else 0.004), world.Iprobe()) for _ in "ab"]"""
    result = run_steps(3, "it = pool.submit(work); world.Barrier(); it.result()", 30, before=before)
    assert result["findings"][0]["ranks"] == [1], TIMING
    assert result["lost_ns"] == pytest.approx(30 * 24e6, 0.15), TIMING


@pytest.mark.parametrize("steps", [2, 3])
def test_a_job_of_few_steps_loses_in_each(steps):
    result = run_steps(3, "time.sleep(0.5 if rank == 2 else 0.3); world.Barrier()", steps)
    assert result["findings"][0]["ranks"] == [2], TIMING
    assert result["lost_ns"] == pytest.approx(steps * 0.2e9, 0.1), TIMING


def test_a_sweep_over_a_grid_blames_only_its_slow_rank():
    before = """x, y = rank % 3, rank // 3
first, last = [rank - 1] * (x > 0) + [rank - 3] * y, [rank + 1] * (x < 2) + [rank + 3] * (1 - y)
def sweep(sources, targets):
    for block in range(6):
        [world.Recv(data, source) for source in sources]
        time.sleep(0.016 if rank == 4 else 0.008)
        [world.Send(data, target) for target in targets]"""
    step = "sweep(first, last); sweep(last, first); world.Allreduce(MPI.IN_PLACE, data)"
    result = run_steps(6, step, 5, before=before)
    assert [each["ranks"] for each in result["findings"]] == [[4]], TIMING
    assert result["steps"]["count"] == 5


def test_a_master_that_deals_out_a_round_slowly_is_named():
    """Without its 10 ms for each of three workers, a round would take only their 60 ms."""
    before = """def deal():
    for worker in (1, 2, 3): time.sleep(0.01); world.Send(data, worker)
    for worker in (1, 2, 3): world.Recv(data, worker)
def work(): world.Recv(data, 0); time.sleep(0.06); world.Send(data, 0)"""
    (finding,) = run_steps(4, "work() if rank else deal()", 15, before=before)["findings"]
    assert "too busy to serve its workers" in finding["title"]
    assert (finding["ranks"], finding["lost_ns"]) == ([0], pytest.approx(15 * 30e6, 0.15)), TIMING


def test_a_master_that_workers_queue_for_is_named():
    """Each of 60 results takes the master 15 ms, where three workers could finish one in 5."""
    before = """def deal():
    status = MPI.Status()
    for worker in (1, 2, 3): world.Send(data, worker, 1)
    for task in range(60):
        world.Recv(data, status=status); time.sleep(0.015)
        world.Send(data, status.source, int(task < 57))
def work():
    status = MPI.Status()
    while world.Recv(data, 0, status=status) or status.tag:
        time.sleep(0.015); world.Send(data, 0)"""
    (finding,) = run_steps(4, "work() if rank else deal()", before=before)["findings"]
    assert "too busy to serve its workers" in finding["title"]
    assert (finding["ranks"], finding["lost_ns"]) == ([0], pytest.approx(60 * 10e6, 0.15)), TIMING
