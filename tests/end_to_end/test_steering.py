"""`rankscope ctl` on running jobs."""

import os
import signal
import time
from pathlib import Path

import pytest

from harness import (
    THOROUGH,
    TIMING,
    ctl,
    double,
    files_here,
    needs_namespaces,
    our_lines,
    profile_and_kill,
    profile_on_double,
    program,
    python,
    rankscope,
    report,
    report_text,
    running,
)
from reading import BY_COMMAND, Trace

LOOP = """
Path = __import__("pathlib").Path
Path(f"pid{{rank}}").write_text(str(os.getpid()))
world.Barrier(); print(flush=True)
while not world.allreduce(os.path.exists("end")):
    time.sleep({sleep})
"""


def loop(sleep=0.005):
    return python(LOOP.format(sleep=sleep))


def launchers(*flags, **variables):
    return running(2, program("launchers"), flags=flags, env=double() | variables)


@pytest.mark.quiet
def test_status_names_the_rank_that_the_others_wait_for():
    with running(3, *loop("0.2 if rank == 2 else 0.01")):
        time.sleep(0.6)
        assert ctl("status")["behind"] == [2], TIMING
        text = rankscope("ctl", "status", "job.h5").stdout
    assert text.startswith("3 of 3 ranks answered.\nRecording: yes.\nBehind: rank 2."), TIMING
    assert Trace().rows("windows") == [] and "job.h5.spool" not in files_here()


@pytest.mark.each_mpi
def test_status_gives_each_ranks_current_call_and_tells_of_a_silent_one():
    source = """
        open(f"pid{rank}", "w").write(str(os.getpid())); world.Barrier(); print(flush=True)
        while rank == 0 and not os.path.exists("end"):
            time.sleep(0.01)
        world.Recv(bytearray(1), 0) if rank else [world.Send(b"x", peer) for peer in (1, 2)]
    """
    with running(3, *python(source)):
        time.sleep(0.1)
        ranks = ctl("status")["ranks"]
        places = [(each["function"], each["in_call"]) for each in ranks]
        assert places == [("MPI_Barrier", False), ("MPI_Recv", True), ("MPI_Recv", True)]
        assert ranks[1]["peer"] == 0 and ranks[1]["for_ns"] > 0
        victim = int(Path("pid1").read_text())
        os.kill(victim, signal.SIGSTOP)
        try:
            result = rankscope("ctl", "job.h5", "status", "--timeout", "4s", status=1)
        finally:
            os.kill(victim, signal.SIGCONT)
        assert "2 of 3 ranks answered" in result.stdout and "rank 1 did not answer" in result.stderr


@pytest.mark.sanitized
@pytest.mark.threaded
def test_rounds_of_starts_stops_and_samples_beside_launching_threads():
    rounds, samples = (500, 100) if THOROUGH else (15, 5)
    with launchers("--trigger", "ctl", "--pc-sampling", DOUBLE_STRICT=1) as job:
        for _ in range(rounds):
            assert [each["recording"] for each in ctl("start")["ranks"]] == [True, True]
            assert [each["recording"] for each in ctl("stop")["ranks"]] == [False, False]
        for _ in range(samples):
            assert [each["sampling"] for each in ctl("sample")["ranks"]] == [True, True]
            ctl("stop")
    trace = Trace()
    assert "rankscope:" not in job.errors and trace.rows("gaps") == []
    for rank in range(2):
        edges = [(each.opened_by, each.closed_by) for each in trace.rows("windows", rank)[1:]]
        assert edges == [(BY_COMMAND, BY_COMMAND)] * (rounds + samples)
    assert {each.line for each in trace.rows("pc_samples")} == {0x10, 0x20}


@pytest.mark.sanitized
@pytest.mark.threaded
def test_a_job_without_options_is_sampled_on_demand_on_the_chosen_rank_only():
    with launchers(DOUBLE_STRICT=1):
        text = rankscope("ctl", "job.h5", "sample", "--duration", "0.3s", "--ranks", "1").stdout
        assert text == "1 of 1 rank answered.\nSampling for 300 ms on rank 1.\n"
        time.sleep(0.6)
        assert "no rank 2" in rankscope("ctl", "job.h5", "sample", "--ranks", "2", status=1).stderr
    rows = Trace().rows("pc_samples")
    assert {(each.rank, each.name, each.file) for each in rows} == {(1, "busy", "/source/busy.cu")}
    assert Trace().rows("windows") == []
    assert report()["windows"]["distorted_ns"] == max(each.duration for each in rows)


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        ("launch('await', 50_000)", "launch('release', 1000)"),
        (
            "capture(True); gpu.launch('captured', 1000)",
            "capture(False); time.sleep(0.02); gpu.launch('release', 1000)",
        ),
    ],
    ids=["a kernel waits for the next launch", "a graph is captured"],
)
def test_sampling_starts_and_stops_at_no_moment_when(begin, end):
    source = f"""
        gpu.start(0); print(flush=True)
        while not os.path.exists("end"):
            gpu.{begin}; time.sleep(0.02); gpu.launch('between', 1000); gpu.{end}
    """
    with running(1, *python(source, gpu=True), env=double()) as job:
        assert ctl("sample")["ranks"][0]["sampling"]
        time.sleep(0.1)
        assert not ctl("stop")["ranks"][0]["sampling"]
    assert "rankscope:" not in job.errors and Trace().rows("pc_samples", name="release")


def test_a_first_sample_waits_for_a_capture_that_began_before_it():
    """The double aborts if its context is asked anything during a capture."""
    source = """
        gpu.start(0); gpu.capture(True); print(flush=True)
        while not os.path.exists("ordered"):
            gpu.launch("captured", 1000); time.sleep(0.002)
        gpu.capture(False)
        while not os.path.exists("end"):
            gpu.launch("later", 1000); time.sleep(0.002)
    """
    with running(1, *python(source, gpu=True), env=double()):
        assert not ctl("sample", status=None)["ranks"][0]["sampling"]
        Path("ordered").touch()
        assert any(ctl("status")["ranks"][0]["sampling"] for _ in range(100))
        time.sleep(0.1)
    assert Trace().rows("pc_samples", name="later")


@pytest.mark.parametrize(("cupti", "still_traced"), [(130000, {"kernels"}), (130001, set())])
def test_a_detach_leaves_kernels_traced_where_ending_that_can_deadlock(cupti, still_traced):
    source = """
        gpu.start(0); print(flush=True)
        while not os.path.exists("end"):
            gpu.launch("k", 1000); time.sleep(0.002)
        open("traced", "w").write(" ".join(gpu.traced()))
    """
    with running(1, *python(source, gpu=True), env=double() | {"DOUBLE_VERSION": cupti}):
        ctl("detach")
    assert set(Path("traced").read_text().split()) == still_traced


def test_sampling_waits_for_a_launch_that_was_preempted_before_the_order():
    """Beside a spinning thread, one of the lowest priority needs about 0.1 s for its launch."""
    source = """
        import hashlib, threading
        def repeat(work, niceness=0):
            os.nice(niceness)
            while not os.path.exists("end"):
                work()
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        gpu.start(0)
        spin = lambda: hashlib.md5(bytes(1 << 25))
        for job in [lambda: gpu.launch("laborious", 1000), 19], [spin]:
            threading.Thread(target=repeat, args=job).start()
        print(flush=True)
        repeat(lambda: (gpu.launch("quick", 1000), time.sleep(0.001)))
    """
    with running(1, *python(source, gpu=True), env=double() | {"DOUBLE_STRICT": 1}):
        ctl("sample", status=None)
        assert any(ctl("status")["ranks"][0]["sampling"] for _ in range(100))
    assert Trace().rows("pc_samples", name="quick")


@pytest.mark.parametrize("is_sampling", [False, True])
def test_no_sampler_is_switched_once_a_launch_has_come_unannounced(is_sampling):
    source = f"""
        gpu.start(0); print(flush=True)
        while not os.path.exists("end"):
            gpu.launch("k", 1000); time.sleep(0.001)
            if gpu.counters_are_taken() == {is_sampling}:
                gpu.launch("unannounced", 1000)
        assert gpu.counters_are_taken() == {is_sampling}
    """
    with running(1, *python(source, gpu=True), env=double()) as job:
        if not is_sampling:
            ctl("sample", "--duration", "1ms", status=None)
        answer = ctl("sample", status=None)["ranks"][0]
        assert answer["sampling"] == ctl("stop")["ranks"][0]["sampling"] == is_sampling
    assert is_sampling or "no longer announces" in answer["trouble"]
    assert job.errors.count("rankscope:") == job.errors.count("cannot start or stop") == 1
    assert Trace().launches()["unannounced"]


def test_a_sampler_that_cannot_stop_still_gives_its_last_samples():
    source = "gpu.start(0)\nfor name in 'k', 'unannounced', 'unannounced': gpu.launch(name, MS)"
    profile_on_double(1, source + "\ngpu.synchronize()", flags=["--pc-sampling"])
    assert Trace().rows("pc_samples", name="k") and report()["windows"]["distorted_ns"]


def test_launches_that_a_blocking_copy_waits_for_are_held_back_only_a_few_times():
    source = """
        import threading
        gpu.start(0)
        threading.Thread(target=gpu.copy_until, args=[b"launched"]).start()
        time.sleep(0.1)
        for _ in range(1000):
            gpu.launch("awaited", 1000)
        open("launched", "w").close()
    """
    (line,) = our_lines(profile_on_double(1, source, flags=["--pc-sampling"], timeout=30))
    assert "no PC samples: another thread stayed inside a copy or a launch" in line
    assert Trace().launches() == {"awaited": 1000}


def test_a_sampler_that_is_starting_at_a_detach_is_stopped():
    source = """
        gpu.start(0); print(flush=True)
        while not os.path.exists("end"):
            gpu.launch("k", 1000); time.sleep(0.001)
        assert not gpu.counters_are_taken()
    """
    slow, flags = double() | {"DOUBLE_START_US": 1_000_000}, ["--trigger", "ctl", "--pc-sampling"]
    with running(1, *python(source, gpu=True), flags=flags, env=slow):
        ctl("start")
        time.sleep(0.1)
        ctl("detach")
    assert Trace().rows("pc_samples")


def test_a_child_that_was_forked_during_a_sample_does_not_keep_the_counters():
    source = """
        gpu.start(0); print(flush=True)
        child = None
        while not os.path.exists("end"):
            if child != 0:
                gpu.launch("k", 1000)
            if child is None and gpu.counters_are_taken():
                child = os.fork()
            time.sleep(0.001)
        os.waitpid(child, 0) if child else os._exit(0)
    """
    with running(1, *python(source, gpu=True), env=double()):
        for _ in range(2):
            assert ctl("sample")["ranks"][0]["sampling"]
            ctl("stop")


def test_of_ranks_on_one_gpu_one_samples_and_the_other_says_why_not():
    with launchers(DOUBLE_GPUS=0):
        ranks = sorted(ctl("sample")["ranks"], key=lambda each: each["sampling"])
    assert [each["sampling"] for each in ranks] == [False, True]
    assert "same GPU owns its counters" in ranks[0]["trouble"]


def test_a_snapshot_holds_the_run_so_far_and_takes_nothing_from_the_job():
    with launchers():
        time.sleep(0.3)
        rankscope("ctl", "job.h5", "snapshot", "early.h5")
        asked_ns = time.time_ns()
        rankscope("ctl", "job.h5", "snapshot", "so far.h5")
    early, snapshot, whole = Trace("early.h5"), Trace("so far.h5"), Trace()
    assert (snapshot.attributes["complete"], snapshot.attributes["snapshot"]) == (0, 1)
    for rank, process in enumerate(snapshot.rows("processes")):
        assert snapshot.attributes["start_unix_ns"] + process.last_time > asked_ns
        assert (
            0
            < early.launches(rank)["busy"]
            <= snapshot.launches(rank)["busy"]
            < whole.launches(rank)["busy"]
        )
    whole.assert_all_matched()
    assert "a snapshot of the running job" in report_text("so far.h5")
    assert report("so far.h5")["warnings"] == []


def test_a_job_on_other_hosts_with_spools_on_their_own_disks_is_steered_too():
    needs_namespaces()
    os.mkdir("local")
    hide = 'mount -t tmpfs none local && exec "$@"'
    launcher = ["mpirun", "-n", 2, "unshare", "--mount", "sh", "-c", hide, "-"]
    with running(2, *loop(), flags=["--spool", "local"], launcher=launcher):
        assert os.listdir("local") == []
        rankscope("ctl", "job.h5", "snapshot", "so far.h5")
        assert not list(Path().glob("job.h5.spool/*/.copy*"))
    assert all(Trace("so far.h5").calls(rank)["MPI_Barrier"] == 1 for rank in range(2))


@pytest.mark.sanitized
def test_after_a_detach_the_job_goes_on_unrecorded_and_still_gets_its_file():
    with launchers(DOUBLE_STRICT=1) as job:
        time.sleep(0.1)
        assert len(ctl("detach")["ranks"]) == 2
        detached_ns = time.time_ns()
        assert "has been detached" in rankscope("ctl", "job.h5", "start", status=1).stderr
        time.sleep(0.3)
    trace = Trace()
    assert "rankscope:" not in job.errors and files_here() == ["end", "job.h5"]
    last_ns = max(each.start for table in ("mpi", "kernels") for each in trace.rows(table))
    assert trace.launches()["busy"] and trace.attributes["start_unix_ns"] + last_ns < detached_ns
    assert report()["ending"] is None


def test_a_job_that_is_gone_is_a_clear_failure():
    def complaint():
        return rankscope("ctl", "job.h5", "stop", status=1).stderr

    assert "no running job writes job.h5" in complaint()
    profile_and_kill(2, *loop(), after_s=0.3)
    assert "the job is gone" in complaint() and "rankscope recover job.h5" in complaint()
    rankscope("recover", "job.h5")
    assert "the job that wrote job.h5 has ended" in complaint()


def test_an_order_to_a_dead_run_does_not_make_it_the_newest():
    profile_and_kill(1, *loop(), after_s=0.1)
    (dead,) = Path("job.h5.spool").iterdir()
    with running(2, *loop()):
        rankscope("ctl", "job.h5", "status", "--from", dead, "--timeout", "1ms", status=1)
        assert len(ctl("status")["ranks"]) == 2


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("job.h5", "needs a file and a command"),
        ("job.h5 pause", "unknown command 'pause'"),
        ("job.h5 snapshot", "needs one file to write"),
        ("job.h5 snapshot job.h5", "name another file"),
        ("job.h5 snapshot ./job.h5", "name another file"),
        ("job.h5 stop --duration 1s", "goes with start and sample"),
        ("job.h5 start --ranks 1", "goes with sample"),
        ("job.h5 sample --duration 5x", "not a duration"),
    ],
)
def test_wrong_usage_is_named(words, complaint):
    assert complaint in rankscope("ctl", *words.split(), status=2).stderr
