"""--watch on real jobs, with intervals of a quarter second."""

import json
import os
import re
import signal
import textwrap
import time
from pathlib import Path

import h5py
import pytest

from harness import (
    PYTHON,
    RANKSCOPE,
    THOROUGH,
    TIMING,
    built,
    double,
    file_system,
    files_here,
    mpirun,
    needs,
    needs_namespaces,
    on_two_hosts,
    our_lines,
    profile,
    profile_and_kill,
    program,
    python,
    rankscope,
    recovered,
    report,
    report_text,
    run,
    start,
)
from reading import Trace

WATCH = ["--watch", "--watch-interval", "250ms"]
LOOP = """
    def tokenize_slowly():
        time.sleep(0.01)
    def loop(seconds, slow=None):
        end = time.monotonic() + seconds
        goes_on = bytearray([1])
        while goes_on[0]:
            goes_on[0] = time.monotonic() < end
            world.Allreduce(MPI.IN_PLACE, goes_on, MPI.BAND)
            time.sleep(0.01)
            if rank == slow:
                tokenize_slowly()
"""


def script(name, text):
    Path(name).write_text(f"#!/bin/sh\n{text}\n")
    Path(name).chmod(0o755)
    return f"./{name}"


def watchers():
    """Those of jobs in this folder."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            words = path.read_text(errors="replace").split("\0")
        except OSError:
            continue
        if words[1:2] == ["watcher"] and words[2].startswith(f"{Path.cwd()}/"):
            found.append(int(path.parent.name))
    return found


def await_true(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def await_hang():
    await_true(lambda: "has hung since" in rankscope("ctl", "job.h5", "status").stdout)
    time.sleep(1)  # for the ranks to write it down


@pytest.mark.quiet
@pytest.mark.each_mpi
def test_a_rank_that_turns_slow_gets_an_alarm_a_window_and_an_end():
    flags = [*WATCH, "--on-alarm", script("on alarm", "cat >>told")]
    source = LOOP + "    loop(2.5); loop(3.5, slow=1); loop(3.5)"
    result = profile(2, *python(source), flags=[*flags, "--prometheus", "state.prom"])
    lines = our_lines(result)
    assert len(lines) == 2, TIMING
    assert re.search(
        r"rank 1 \(\S+\) has been [12]\.\dx slower than its peers since [\d:]+, "
        r"in host code; the job loses [45]\d%",
        lines[0],
    ), TIMING
    assert "rank 1 has kept up again" in lines[1]

    whole = report()
    (alarm,), finding = whole["watch"]["alarms"], whole["findings"][0]
    assert (alarm["ranks"], alarm["cause"], alarm["over"]) == ([1], "host_work", True)
    assert alarm["duration_ns"] == pytest.approx(3.5e9, abs=0.6e9), TIMING
    assert (finding["ranks"], finding["functions"][0]["function"]) == ([1], "tokenize_slowly"), (
        TIMING
    )
    began, ended = map(json.loads, Path("told").read_text().splitlines())
    assert set(finding) <= set(began)
    assert [(each["ranks"], each["over"]) for each in (began, ended)] == [([1], False), ([1], True)]

    last = Trace().rows("sums", 0)[-1]
    assert last.mpi > 0 or last.calls_made < 3
    waiting = [each["waiting_share"] for each in whole["watch"]["course"]]
    assert max(waiting) > 0.4 > 0.2 > waiting[-2], TIMING
    with h5py.File("job.h5") as file:
        in_mpi = file["VTKHDF/CellData/mpi"][:].reshape(2, -1).mean(axis=1)
        assert file["VTKHDF/CellData/unrecorded"][:].mean() < 0.15
    assert in_mpi[0] - in_mpi[1] == pytest.approx(0.17, abs=0.06), TIMING
    assert "The job raised 1 alarm" in report_text()
    assert "It raises 1 alarm instead of 1" in rankscope("diff", "job.h5", "job.h5").stdout
    rankscope("check", "job.h5")
    await_true(lambda: not watchers())
    assert not Path("state.prom").exists()


@pytest.mark.quiet
def test_a_healthy_job_with_a_checkpoint_on_two_hosts_stays_silent():
    source = (
        LOOP
        + """
    loop(2)
    with open("checkpoint", "wb", buffering=0) as file:
        for _ in range(40 * (rank == 0)):
            file.write(bytes(1 << 17))
            time.sleep(0.1)
    loop(2)
    """
    )
    result = on_two_hosts(
        "-n", 2, "--host", "left,right", RANKSCOPE, "run", "-o", "job.h5", *WATCH, *python(source)
    )
    assert our_lines(result) == [], TIMING
    assert report()["warnings"] == report()["watch"]["alarms"] == []
    assert "raised no alarm" in report_text()
    assert len(Trace().rows("mpi")) == 4
    await_true(lambda: not watchers())
    assert files_here() == ["checkpoint", "job.h5"]


@pytest.mark.quiet
@pytest.mark.parametrize("slow", [0, 1])
@pytest.mark.each_mpi
def test_the_judge_hears_of_another_host(slow):
    command = [RANKSCOPE, "run", "-o", "job.h5", *WATCH, *python(LOOP + f"    loop(3, {slow})")]
    lines = our_lines(on_two_hosts("-n", 2, "--host", "left,right", *command))
    assert [each.split(" has been")[0] for each in lines] == [
        f"rankscope: rank {slow} ({['left', 'right'][slow]})"
    ], TIMING


def test_hosts_that_share_a_network_namespace_have_a_watcher_each():
    needs_namespaces()
    host = script("host", 'hostname node"$OMPI_COMM_WORLD_RANK" && exec "$@"')
    command = [RANKSCOPE, "run", "-o", "job.h5", *WATCH, *python(LOOP + "    loop(3)")]
    with start("mpirun", "-n", 2, "unshare", "--uts", host, *command):
        await_true(lambda: len(watchers()) == 2)


@pytest.mark.sanitized
@pytest.mark.threaded
def test_the_sums_count_every_call_while_the_judge_works():
    flags = ["--watch", "--watch-interval", "100ms", "--prometheus", "state.prom"]
    result = profile(2, program("ring"), 2, 20000, flags=flags)
    rounds = int(result.stdout.split()[1])
    assert "does not stay alive" not in result.stderr
    assert sum(row.calls_made for row in Trace().rows("sums", 1)) == 4 * rounds + 2
    assert report()["watch"]["course"]


@pytest.mark.each_mpi
def test_a_hang_gets_an_alarm_with_the_stack_and_the_killed_job_its_report():
    source = (
        LOOP
        + """
    def read_forever():
        os.read(os.pipe()[0], 1)
    loop(3)
    print(flush=True)
    if rank == 1:
        read_forever()
    world.Barrier()
    """
    )
    seen = {}

    def look():
        await_true(
            lambda: (
                Path("state.prom").exists()
                and re.search(r"hung\S+ 1\n", Path("state.prom").read_text())
            )
        )
        seen["metrics"] = Path("state.prom").read_text()
        seen["status"] = rankscope("ctl", 'a"\\.h5', "status").stdout
        time.sleep(1)

    flags = [*WATCH, "--prometheus", "state.prom", "-o", 'a"\\.h5']
    profile_and_kill(3, *python(source), after_s=0, flags=flags, meanwhile=look)
    assert "Alarm: the job has hung since" in seen["status"]
    result = report(recovered('a"\\.h5'))
    alarm = result["watch"]["alarms"][-1]
    assert (alarm["cause"], alarm["ranks"], result["ending"]["never_arrived"]) == ("hang", [1], [1])
    assert re.search(
        r"rank 1 \(\S+\) never arrived; stack of rank 1: .*read < read_forever", alarm["title"]
    )
    assert re.search(r'late_rank\S+,rank="1",\S+,cause="hang"} 1', seen["metrics"])
    Path("seen.prom").write_text(seen["metrics"])
    run("sh", "-c", f"{needs('promtool')} check metrics <seen.prom")
    await_true(lambda: not watchers())


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it brings machine code")
def test_what_the_sampler_reads_does_not_pass_for_a_checkpoint_of_a_hung_rank():
    """A process with PyTorch has thousands of mappings, whose list the sampler reads again when a
    frame lies in none."""
    source = (
        LOOP
        + """
    import ctypes, mmap
    mappings = [mmap.mmap(-1, 4096) for _ in range(10_000)]
    code = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(bytes.fromhex("b822000000 0f05 c3"))  # pause(), from code without a file
    loop(3)
    print(flush=True)
    if rank == 1:
        ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(code)))()
    world.Barrier()
    """
    )

    profile_and_kill(2, *python(source), after_s=3, flags=WATCH, meanwhile=await_hang)


TRAINING = """
    import ctypes, fake_gpu as gpu, fake_nccl as nccl, os, time
    gpu.start(nccl.rank)
    comm = nccl.Communicator()
    def reduce():
        comm.call("AllReduce", 1 << 20)
    def beside():
        gpu.set_stream(1); reduce(); gpu.join_streams()
    def profiled():
        reduce()
        if step == 20:
            subscribe = ctypes.CDLL(os.environ["RANKSCOPE_CUPTI"]).cuptiSubscribe
            assert subscribe(ctypes.byref(ctypes.c_void_p()), ignore, None) == 0
    ignore = ctypes.CFUNCTYPE(None)(lambda: None)
    graph = nccl.graph_of(reduce)
    for step in range(350):
        is_slow = nccl.rank == 1 and step >= 250
        time.sleep(0.002 + 0.01 * (is_slow and {fault!r} == "loader"))
        gpu.launch("gemm", (10 + 10 * (is_slow and {fault!r} == "gpu")) * gpu.MS)
        {reduce}()
        gpu.synchronize()
"""


def train(source):
    return run(
        "mpirun",
        "-n",
        2,
        RANKSCOPE,
        "run",
        "-o",
        "job.h5",
        *WATCH,
        PYTHON,
        "-c",
        textwrap.dedent(source),
        env=double(),
    )


def test_a_training_job_that_hangs_and_is_killed_on_nfs_keeps_its_alarm_and_its_stack():
    source = TRAINING.format(fault="none", reduce="reduce").replace("range(350)", "range(200)")
    source += """
    def load_forever():
        time.sleep(1000)
    print(flush=True)
    if nccl.rank == 1:
        load_forever()
    reduce()
    gpu.synchronize()
    """
    variables = double() | file_system(nfs=1, misses=1)
    profile_and_kill(
        2,
        PYTHON,
        "-c",
        textwrap.dedent(source),
        after_s=3,
        flags=WATCH,
        env=variables,
        meanwhile=await_hang,
    )
    result = json.loads(rankscope("report", "--json", recovered(), env=variables).stdout)
    assert (result["watch"]["alarms"][-1]["cause"], result["ending"]["never_arrived"]) == (
        "hang",
        [1],
    )
    assert any("load_forever" in each["stack"] for each in result["ending"]["stacks"])


@pytest.mark.quiet
@pytest.mark.parametrize(
    ("fault", "reduce", "cause"),
    [
        ("loader", "reduce", "host_work"),
        ("loader", "graph", "host_work"),
        ("gpu", "reduce", "more_work"),
        ("gpu", "beside", "more_work"),
    ],
)
def test_training_without_mpi(fault, reduce, cause):
    lines = our_lines(train(TRAINING.format(fault=fault, reduce=reduce)))
    assert len(lines) == 1 and re.search(r"rank 1 \(\S+, GPU 0\) has been", lines[0]), TIMING
    result = report()
    assert [each["cause"] for each in result["watch"]["alarms"]] == [cause], TIMING
    assert result["watch"]["alarms"][0]["loss"] == pytest.approx(0.43, abs=0.1), TIMING
    assert [each["ranks"] for each in result["findings"]][:1] == [[1]], TIMING
    assert 0 < len(Trace().rows("kernels", 0, name="gemm")) < 50


@pytest.mark.quiet
def test_a_slow_gpu_is_found_after_the_programs_profiler_has_taken_cupti():
    taken, alarm = our_lines(train(TRAINING.format(fault="gpu", reduce="profiled")))
    assert "the program uses CUPTI itself" in taken
    assert re.search(r"rank 1 \(\S+, GPU 0\) has been .* in GPU work", alarm), TIMING


def test_a_job_without_communication_is_not_called_healthy():
    source = "import fake_gpu as g, time; g.start(0); g.launch('gemm', g.MS); time.sleep(2)"
    run(RANKSCOPE, "run", "-o", "job.h5", *WATCH, PYTHON, "-c", source, env=double())
    assert "the job could not be judged" in report_text()
    assert sum(row.launches for row in Trace().rows("sums", 0)) == 1


def test_a_watcher_that_dies_is_replaced_and_harms_nothing():
    def kill_watchers():
        killed = set()
        for _ in range(3):
            await_true(lambda: set(watchers()) - killed)
            time.sleep(0.3)
            killed.update(own := watchers())
            for pid in own:
                os.kill(pid, signal.SIGKILL)
        time.sleep(1.5)

    source = LOOP + "    print(flush=True); loop(60)"
    profile_and_kill(1, *python(source), after_s=0, flags=WATCH, meanwhile=kill_watchers)
    assert "the watcher of its node does not stay alive" in report_text(recovered())


def test_what_the_watcher_cannot_do_gets_one_line_and_no_file_is_lost():
    Path("mine.prom").write_text("mine")
    result = profile(1, *python(LOOP + "    loop(2)"), flags=[*WATCH, "--prometheus", "mine.prom"])
    (line,) = our_lines(result)
    assert "mine.prom holds something else" in line and Path("mine.prom").read_text() == "mine"
    assert "need --watch" in rankscope("run", "--on-alarm", "true", "true", status=2).stderr


def test_a_sites_default_yields_to_the_user_and_never_fails_the_job():
    def run_ring(*flags, **variables):
        site = {"RANKSCOPE_WATCH": "site", "RANKSCOPE_SITE_OUTPUT": "site.h5"}
        agent = [RANKSCOPE, "run", "--"]
        command = [*agent, RANKSCOPE, "run", *flags, program("ring"), 0, 0]
        return our_lines(mpirun(1, *command, env=site | variables))

    assert run_ring() == run_ring("--no-stacks", RANKSCOPE_OUTPUT="own.h5") == []
    assert [bool(Trace(name).rows("sums")) for name in ("site.h5", "own.h5")] == [True, False]
    (line,) = run_ring(RANKSCOPE_SITE_OUTPUT="/proc/site.h5")
    assert "/proc/site.h5" in line


def test_the_program_has_no_child_of_ours_and_the_spool_is_written_rarely():
    source = (
        LOOP
        + """
    import contextlib, glob
    def writes(seconds):
        times = set()
        for _ in range(20 * seconds):
            loop(0.04)
            times.add(os.stat(*glob.glob("job.h5.spool/*/*.spool")).st_mtime_ns // 10**8)
        return len(times)
    loop(4.5)
    with contextlib.suppress(ChildProcessError):
        print(os.wait())
    print(writes(2))
    """
    )
    assert (
        int(profile(1, *python(source), flags=["--watch", "--watch-interval", "100ms"]).stdout) <= 6
    )


def test_status_is_followed_until_the_job_ends():
    source = f"""
    import subprocess
    command = [{str(RANKSCOPE)!r}, "ctl", "job.h5", "status", "--follow"]
    follower = subprocess.Popen(command, stdout=open("seen", "w"))
    loop(4)
    MPI.Finalize()
    sys.exit(follower.wait())
    """
    profile(1, *python(LOOP + source), flags=WATCH)
    assert Path("seen").read_text().count("1 of 1 rank answered") >= 2


def test_a_long_run_stays_small():
    days = 30 if THOROUGH else 2
    source = f"""
        import ctypes
        ctypes.CDLL(None).fast_clock_let_pass(ctypes.c_int64({days} * 86400))
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    flags = ["--watch", "--clock", "monotonic", "--write", "later", "--no-stacks"]
    shim = {"LD_PRELOAD": built("tests/libfast_clock.so")}
    peak_kib = int(profile(1, *python(source), flags=flags, env=shim).stdout)
    bare_kib = int(mpirun(1, *python(source.replace("ctypes.CDLL", "#"))).stdout)
    (spool,) = Path("job.h5.spool").glob("*/*.spool")
    spool_bytes = spool.stat().st_size
    rows = Trace(recovered()).rows("sums", 0)
    print(f"{peak_kib - bare_kib} KiB of memory, {spool_bytes} bytes of spool, {len(rows)} rows")
    assert peak_kib - bare_kib < 32 << 10 and spool_bytes < (8 << 20) * days / 30 + (1 << 17)
    assert sum(row.duration for row in rows) == pytest.approx(days * 86400e9, 0.001)
    assert 800 < len(rows) < 1500 and max(row.duration for row in rows) < days * 86400e9 / 100
    assert report()["watch"]["run_ns"] == pytest.approx(days * 86400e9, 0.001)
