"""Nothing is replaced, merged, dropped or given away."""

import csv
import json
import os
import random
import signal
import statistics
import time
from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace as Timeline

from harness import (
    PYTHON,
    RANKSCOPE,
    STIFF,
    children_of,
    double,
    files_here,
    needs_namespaces,
    our_lines,
    profile,
    profile_and_kill,
    profile_on_double,
    program,
    python,
    rankscope,
    run,
    running,
    script,
)
from reading import FAILED, Trace

ELSEWHERE = ["unshare", "--uts", "--pid", "--fork", "--mount-proc"]
ELSEWHERE += ["sh", "-c", 'hostname login && exec "$@"', "-", RANKSCOPE]
MAKE_HDF5 = "import h5py; h5py.File('job.h5', 'w')['temperature'] = [1, 2]"


@pytest.mark.parametrize("flags", [[], ["--write", "later"]], ids=["job", "recover"])
@pytest.mark.parametrize("maker", [MAKE_HDF5, "open('job.h5', 'w').write('notes')"])
def test_a_file_that_is_no_trace_is_never_replaced(maker, flags):
    run(PYTHON, "-c", maker)
    os.utime("job.h5", (0, 0))
    content = Path("job.h5").read_bytes()
    said = profile(2, program("ring"), 0, 0, flags=flags).stderr
    said += rankscope("recover", "job.h5").stderr if flags else ""
    (ours,) = set(files_here()) - {"job.h5"}
    assert (Path("job.h5").read_bytes(), Trace(ours).size, ours in said) == (content, 2, True)


@pytest.mark.parametrize("naming", [[], ["-o", "job.h5"]], ids=["default name", "one name"])
def test_each_attempt_of_a_restarted_job_keeps_its_file(naming):
    worker = """import fake_gpu as gpu, os
gpu.start(0); gpu.launch("attempt " + os.environ["TORCHELASTIC_RESTART_COUNT"], 1)
gpu.synchronize()"""
    agent = [*script("fake_torchrun.py"), 2, 0, 1, PYTHON, "-c", worker]
    rankscope("run", *naming, *agent, env=double() | {"FAKE_RESTARTS": 2})
    found = sorted(item for name in files_here() for item in Trace(name).launches().items())
    assert found == [(f"attempt {number}", 2) for number in range(3)]


def test_a_suspended_job_keeps_its_spool_when_seen_from_another_host():
    needs_namespaces()
    source = """
        world.Barrier(); time.sleep(0.4); rank or print(flush=True)
        while not os.path.exists("end"):
            time.sleep(0.01)
        world.Barrier()
    """
    with running(2, *python(source)) as job:
        ranks = children_of(job)
        for pid in ranks:
            os.kill(pid, signal.SIGSTOP)
        try:
            assert "may still" in run(*ELSEWHERE, "report", "job.h5", status=1).stderr
            assert "--ended" in run(*ELSEWHERE, "recover", "job.h5").stderr
            assert Trace().calls()["MPI_Barrier"] == 2
        finally:
            for pid in ranks:
                os.kill(pid, signal.SIGCONT)
    assert (files_here(), Trace().calls()["MPI_Barrier"]) == (["end", "job.h5"], 4)


def test_what_a_spool_has_gained_since_a_file_is_kept_when_another_spool_is_lost():
    needs_namespaces()
    source = """
        open(f"pids/{os.getpid()}", "w")
        world.Barrier(); time.sleep(0.4); rank or print(flush=True)
        while not os.path.exists("go"):
            time.sleep(0.01)
        world.Barrier(); time.sleep(60)
    """

    def recover_from_afar():
        pids = [int(each.name) for each in Path("pids").iterdir()]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        run(*ELSEWHERE, "recover", "job.h5")
        Path("go").touch()
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        time.sleep(2)

    Path("pids").mkdir()

    profile_and_kill(2, *python(source), after_s=0, meanwhile=recover_from_afar)
    next(Path("job.h5.spool").glob("*/rank-1.spool")).unlink()
    rankscope("recover", "--ended", "job.h5")
    files = [Trace(each) for each in Path().glob("*.h5")]
    assert sorted(each.calls(0)["MPI_Barrier"] for each in files) == [1, 2]


def test_the_user_may_vouch_that_a_job_on_another_host_has_ended():
    needs_namespaces()
    profile_and_kill(2, program("ring"), 60, 1000, after_s=0.4)
    run(*ELSEWHERE, "recover", "--ended", "job.h5")
    assert (files_here(), Trace().size) == (["job.h5"], 2)


def test_a_million_ranges_keep_their_names():
    profile(1, program("many_names"), 1_000_000, timeout=200)
    trace = Trace()
    names = trace.tables["nvtx"]["name"]
    assert len(set(names)) == len(names) == 1_000_001
    assert names[-2].startswith("step 999999 ") and names[-1] == "last"
    assert "1 rank" in rankscope("report", "job.h5", timeout=200).stdout


def test_kernels_and_gpus_stay_apart_after_many_names():
    source = """
        gpu.start(2 * rank, 2 * rank + 1)
        for number in range(4000):
            gpu.launch(f"{number:04}" * 500, 1)
            if number % 50 == 0:
                gpu.synchronize(); time.sleep(0.01)
        gpu.launch("late", 1, ordinal=1); gpu.synchronize(1)
    """
    profile_on_double(2, source)
    trace = Trace()
    assert [len(trace.launches(rank)) for rank in range(2)] == [4001, 4001]
    assert len({row.uuid for row in trace.rows("gpus")}) == 4


def test_a_ranks_memory_does_not_grow_with_the_names_of_the_others():
    def peaks(ranks):
        result = profile(ranks, program("many_names"), 60_000, timeout=200)
        assert len(set(Trace().tables["nvtx"]["name"])) == 60_000 * ranks + 1
        return list(map(int, result.stdout.split()))

    few, many = peaks(2), peaks(8)
    assert statistics.median(many) < 1.2 * statistics.median(few) and max(many) < 1.4 * max(few)


@pytest.mark.parametrize("how", ["throw", "longjmp"])
def test_a_call_that_never_returns_has_its_row(how):
    profile(2, program("leaving"), how)
    trace = Trace()
    rows = trace.rows("mpi", 0)
    expected = ["MPI_Init", *3 * ["MPI_Sendrecv_replace", "MPI_Send"], "MPI_Finalize"]
    assert [row.function for row in rows] == expected
    assert [bool(row.flags & FAILED) for row in rows] == [name == "MPI_Send" for name in expected]
    assert all(one.end <= other.start for one, other in zip(rows, rows[1:], strict=False))
    assert len(trace.assert_all_matched()) == 6


def test_any_bytes_in_a_name_give_a_report_a_page_and_exports():
    choose = random.Random(1)
    names = [b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xf8\x88\x80\x80\x80", b"\xc0\xaf", b"\xff"]
    names += [b"\xef\xbf\xbe", b"\x1b[2J", b"_Z" + b"P" * 300 + b"\x80", "é".encode() * 3000]
    names += [bytes(choose.choices(range(1, 256), k=choose.randrange(1, 400))) for _ in range(40)]
    source = f"""
        gpu.start(rank)
        for _ in range(3):
            for number, name in enumerate({names}):
                gpu.launch(name, (20 if number < 9 and rank else 1) * MS // 10)
            gpu.synchronize(); world.Barrier()
    """
    profile(2, *python(source, gpu=True), os.fsdecode(names[0] + names[1]), env=double())
    assert Trace().calls()["MPI_Barrier"] == 6
    assert "\x1b" not in rankscope("report", "job.h5", "--html", "page.html").stdout
    assert "</html>" in Path("page.html").read_bytes().decode()
    for words in ["report", "job.h5"], ["whatif", "job.h5"], ["diff", "job.h5", "job.h5"]:
        assert json.loads(rankscope(*words, "--json").stdout)
    rankscope("export", "job.h5", "--perfetto", "job.pftrace")
    assert Timeline.FromString(Path("job.pftrace").read_bytes()).packet
    rankscope("export", "job.h5", "--csv", "kernels", "-o", "kernels.csv")
    with open("kernels.csv", encoding="utf-8", newline="") as table:
        assert len(list(csv.DictReader(table))) == 6 * len(names)


def test_no_file_that_others_can_read_holds_a_secret():
    arguments = ["--api-key", "S3CR3T1", "--hf_token=S3CR3T2", "db.password=S3CR3T3"]
    arguments += ["s3://me:S3CR3T4@bucket/x", "--max-tokens", "512"]
    source = "gpu.start(rank); gpu.launch('get https://u:S3CR3T5@host/', MS); gpu.synchronize()"
    Path("app.py").write_text(python(source, gpu=True)[2])
    result = profile(2, PYTHON, "app.py", *arguments, env=double(), flags=["--write", "later"])
    assert "S3CR3T" not in " ".join(our_lines(result))
    for path in Path("job.h5.spool").rglob("*"):
        assert not path.is_file() or path.stat().st_mode & 0o077 == 0 or not path.stat().st_size
    said = rankscope("report", "job.h5", "--html", "page.html").stdout
    trace = Trace()
    said += repr(trace.attributes) + repr(trace.rows("processes")) + repr(trace.launches())
    assert "S3CR3T" not in said + Path("page.html").read_text()
    assert b"S3CR3T" not in Path("job.h5").read_bytes()
    assert trace.attributes["command"].endswith("s3://*@bucket/x --max-tokens 512")


@pytest.mark.parametrize("clearing", ["shutil.rmtree('out')", "os.rename('out', 'old')"])
def test_a_program_may_clear_the_outputs_folder(clearing):
    os.mkdir("out")
    source = (
        f"import shutil; world.Barrier(); rank or [{clearing}, os.mkdir('out')]; world.Barrier()"
    )
    assert our_lines(profile(2, *python(source), output="out/job.h5")) == []
    assert os.listdir("out") == ["job.h5"]
    assert all(
        len(Trace("out/job.h5").rows("mpi", rank, function="MPI_Barrier")) == 2 for rank in (0, 1)
    )


def test_a_folder_that_is_gone_at_the_end_gets_one_line():
    os.mkdir("out")
    source = "import shutil; world.Barrier(); rank or shutil.rmtree('out'); world.Barrier()"
    (line,) = our_lines(profile(2, *python(source), output="out/job.h5"))
    assert "cannot be put back" in line


def test_each_step_of_one_run_keeps_its_file():
    step = f"mpirun -n 2 {program('ring')} 0 0"
    rankscope("run", "-o", "job.h5", "sh", "-c", f"{step} && {step}")
    assert len(files_here()) == 2


@pytest.mark.parametrize("reason", ["PBS_JOBID", "LSB_JOBID", "read-only"])
def test_a_trace_of_the_same_batch_job_or_a_protected_one_stays(reason):
    for _ in range(2):
        profile(1, program("ring"), 0, 0, env={reason: 7})
        os.chmod("job.h5", 0o400 if reason == "read-only" else 0o600)
    assert len(files_here()) == 2


@pytest.mark.parametrize("flags", [["report", "--html"], ["export", "--paraview"]], ids=" ".join)
def test_no_command_writes_over_the_users_hdf5_data(flags):
    run(PYTHON, "-c", MAKE_HDF5)
    assert "would be lost" in rankscope(*flags, "job.h5", STIFF, status=1).stderr
