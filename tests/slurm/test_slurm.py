"""A real Slurm with two nodes (tests/cluster)."""

import os
import re
from pathlib import Path

import pytest

from harness import TESTS, built, files_here, needs, our_lines, program, report
from reading import Trace

pytestmark = pytest.mark.system_mpi
SRUN = ["srun", "--mpi=pmix", "--nodes=2", "--ntasks=2"]
STEP = " ".join(SRUN)


def ring(seconds=0):
    return f"{program('ring')} {seconds} 20000"


def batch_script(*lines, name="job.sh"):
    Path(name).write_text("\n".join(["#!/bin/bash", "#SBATCH --nodes=2 --ntasks=2", *lines, ""]))
    return name


def submit(cluster, *command, **options):
    return re.search(r"\d+", cluster(*command, **options).stdout).group()


def complete(cluster, *command, **options):
    job = submit(cluster, *command, **options)
    cluster.wait_for(job)
    return job


def traces(folder="."):
    return sorted(path.name for path in Path(folder).glob("*.h5"))


def assert_whole(path, job):
    trace = Trace(path)
    assert (trace.attributes["writer"], trace.attributes["complete"]) == ("collective", 1)
    assert (trace.attributes["slurm_job_id"], trace.attributes["slurm_nodes"]) == (job, "node[1-2]")
    processes = trace.rows("processes")
    assert [(each.host, each.local_rank) for each in processes] == [("node1", 0), ("node2", 0)]
    assert all(each.application == 0 and each.clock_error >= 0 for each in processes)
    assert trace.assert_all_matched()
    return trace


def wait_for_output(cluster, path, text):
    cluster.wait_until(lambda: Path(path).exists() and text in Path(path).read_text())


@pytest.fixture(scope="module", autouse=True)
def timed_out(cluster, tmp_path_factory):
    """Two jobs that run into their limit. Slurm looks only every 30 s, so they begin first."""
    folder = tmp_path_factory.mktemp("limit")
    script = batch_script(f"{STEP} {ring(600)}", name=folder / "job.sh")
    ready = cluster.prefix / "share/rankscope/profile.sbatch"
    jobs = [
        submit(cluster, "rankscope-sbatch", "--time=5", script, cwd=folder),
        submit(cluster, "sbatch", "-N2", "-n2", ready, *ring(600).split(), cwd=folder),
    ]
    for job in jobs:
        wait_for_output(cluster, folder / f"slurm-{job}.out", "started")
        cluster("scontrol", "update", f"JobId={job}", "EndTime=now+2")
    return folder, jobs


def test_srun_names_the_file_by_job_and_step(cluster):
    result = cluster(*SRUN, "--job-name=a/b", "rankscope", "run", *ring().split())
    (name,) = files_here()
    job = re.fullmatch(r"rankscope-(\d+)\.0-[0-9a-f]{10}\.h5", name).group(1)
    assert our_lines(result) == [f"rankscope: done; run: rankscope report {Path(name).absolute()}"]
    attributes = assert_whole(name, job).attributes
    assert [attributes[f"slurm_{key}"] for key in ("step_id", "job_name", "cluster")] == [
        "0",
        "a/b",
        "testing",
    ]


def test_steps_and_mpirun_in_one_batch_job_do_not_collide(cluster):
    lines = [f"{STEP} rankscope run -o %x-%j.%s.h5 {ring()}"] * 2
    lines += [f"mpirun rankscope run -o %x-%J.h5 {ring()}"] * 2
    lines += [f"{STEP} rankscope run -o same.h5 {ring()}"] * 2
    job = complete(cluster, "sbatch", "--job-name=my/job", batch_script(*lines))
    names = [re.sub("[0-9a-f]{10}", "ID", name) for name in traces()]
    expected = [f"my_job-{job}.{step}.h5" for step in (0, 1, "ID", "ID")]
    assert sorted(names) == sorted([*expected, "same.h5", f"same.{job}.5-ID.h5"])
    assert len({assert_whole(name, job).attributes["job_id"] for name in traces()}) == 6
    assert "of the same batch job or launch" in Path(f"slurm-{job}.out").read_text()


def test_array_tasks_do_not_collide_and_are_all_reported(cluster):
    script = batch_script(f"{STEP} {ring()}", f"{STEP} rankscope run -o own-%A_%3a.h5 {ring()}")
    job = complete(cluster, "rankscope-sbatch", "--array=4,12", "-J", script, script)
    text = Path(f"rankscope-{job}.txt").read_text()
    assert re.findall(rf"^rankscope-{job}_(\d+)\.0-\w+\.h5: 2 ranks, 2", text, re.M) == ["4", "12"]
    for task in (4, 12):
        attributes = Trace(f"own-{job}_{task:03}.h5").attributes
        assert attributes["slurm_array_job_id"] == job
        assert attributes["slurm_array_task_id"] == str(task)


def test_a_requeued_job_keeps_the_files_of_both_runs(cluster):
    script = batch_script(
        f"{STEP} rankscope run -o job-%j.h5 {ring()}",
        f"{STEP} {program('ring')} $((SLURM_RESTART_COUNT ? 0 : 600)) 20000 | sed -u s/^/second-/",
    )
    job = submit(cluster, "rankscope-sbatch", "--requeue", script)
    wait_for_output(cluster, f"slurm-{job}.out", "second-started")
    cluster("scontrol", "requeue", job)
    cluster.wait_for(job)
    facts = [(name[:3], Trace(name).attributes) for name in traces()]
    runs = [(kind, each.get("slurm_restart_count", "0"), each["complete"]) for kind, each in facts]
    assert sorted(runs) == [("job", "0", 1), ("job", "1", 1), ("ran", "0", 0), ("ran", "1", 1)]
    assert Path(f"rankscope-{job}.txt").read_text().count("==> ") == 2


@pytest.mark.parametrize("export", ["", "#SBATCH --export=NONE", "#SBATCH --export ALL,MINE=1"])
def test_an_unchanged_script_gets_its_report_beside_its_output(cluster, export):
    os.mkdir("logs é")
    script = batch_script(
        "#SBATCH --output='logs é/%x.out' --partition=short --time=5",
        export,
        'echo "[$1] [$MINE] [$LOGIN]"',
        "export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_pml=ob1",
        f"{STEP} --export=ALL {ring()}",
        "exit 3",
    )
    command = ["rankscope-sbatch", "--traces", "100%s sure", script, "a b"]
    job = complete(cluster, *command, env={"LOGIN": "x"})
    seen = f"[a b] [{'1' * ('MINE' in export)}] [{'x' * ('NONE' not in export)}]"
    assert Path("logs é/job.sh.out").read_text().splitlines()[:2] == [seen, "started"]
    assert cluster.state(job) == "FAILED"
    (name,) = os.listdir("100%s sure")
    assert_whole(f"100%s sure/{name}", job)
    assert f"{name}: 2 ranks, 2 nodes" in Path(f"logs é/rankscope-{job}.txt").read_text()


def test_the_helper_covers_mpirun_and_recovers_a_cancelled_job(cluster):
    script = batch_script(f"mpirun {ring()}", f"echo next; mpirun {ring(600)}")
    job = submit(cluster, "rankscope-sbatch", script)
    wait_for_output(cluster, f"slurm-{job}.out", "next\nstarted")
    cluster("scancel", job)
    cluster.wait_for(job)
    assert sorted(Trace(name).attributes["complete"] for name in traces()) == [0, 1]
    text = Path(f"rankscope-{job}.txt").read_text()
    assert (text.count(": 2 ranks, 2 nodes"), text.count("DATA MISSING")) == (2, 1)
    assert not list(Path().glob("*.spool"))


def test_the_helper_passes_on_a_refusal_and_says_when_it_cannot_report(cluster):
    refused = cluster("rankscope-sbatch", "--partition=none", batch_script("true"), status=1)
    assert "partition" in refused.stderr
    wishes = {"RANKSCOPE_REPORT_SBATCH": "--partition=none"}
    result = cluster("rankscope-sbatch", "--parsable", "--wrap", "true", env=wishes)
    job = result.stdout.strip()
    assert f"run: rankscope-job-report {int(job)} " in result.stderr
    cluster.wait_for(job)
    assert "left no trace" in cluster("rankscope-job-report", job, status=1).stderr


def test_the_ready_script_reports_in_the_jobs_output(cluster):
    ready = cluster.prefix / "share/rankscope/profile.sbatch"
    job = complete(cluster, "sbatch", "-N2", "-n2", ready, *ring().split())
    (name,) = traces()
    assert_whole(name, job)
    assert f"{name}: 2 ranks, 2 nodes" in Path(f"slurm-{job}.out").read_text()


def test_srun_with_the_plug_in_records_only_when_asked(cluster):
    built("lib/rankscope/spank.so")
    assert "--rankscope" in cluster("srun", "--help").stdout
    cluster(*SRUN, *ring().split())
    assert files_here() == []
    cluster(*SRUN, "--rankscope=out-%j.h5", *ring().split())
    (name,) = files_here()
    assert_whole(name, re.fullmatch(r"out-(\d+)\.h5", name).group(1))
    shown = cluster("srun", "--rankscope", "--export=LD_PRELOAD=libm.so.6", "/usr/bin/printenv")
    assert f"LD_PRELOAD=libm.so.6:{cluster.prefix}/lib/librankscope.so\n" in shown.stdout
    assert "RANKSCOPE_OUTPUT" not in shown.stdout


@pytest.mark.parametrize("launcher", ["sbatch", "salloc"])
def test_an_allocation_with_the_plug_in_preloads_its_tasks_only(cluster, launcher):
    built("lib/rankscope/spank.so")
    lines = ["cat /proc/$$/maps >maps", f"{STEP} {ring()}", f"mpirun -x PATH {ring()}"]
    os.chmod(batch_script(*lines), 0o755)
    if launcher == "sbatch":
        job = complete(cluster, "sbatch", "--rankscope", "job.sh")
    else:
        said = cluster("salloc", "--rankscope", "-N2", "-n2", "./job.sh").stderr
        job = re.search(r"allocation (\d+)", said).group(1)
    assert "libc.so" in Path("maps").read_text()
    assert "rankscope" not in Path("maps").read_text()
    assert len([assert_whole(name, job) for name in traces()]) == 2


def test_a_site_watches_every_job_and_a_user_can_leave_or_ask_for_more(cluster):
    built("lib/rankscope/spank.so")
    settings = cluster.prefix.parent / "plugstack.conf"
    before = settings.read_text()
    settings.write_text(f"{before.strip()} watch output={Path.cwd()}/site-%i.h5\n")
    steps = [STEP, "mpirun -x PATH", f"RANKSCOPE_OFF=1 {STEP}", f"{STEP} --rankscope=off"]
    steps += [f"{STEP} --rankscope=asked.h5", f"{STEP} rankscope run -o own.h5"]
    try:
        complete(cluster, "sbatch", batch_script(*(f"{step} {ring()}" for step in steps)))
    finally:
        settings.write_text(before)
    watched = [(name[:4], bool(Trace(name).rows("sums"))) for name in sorted(traces())]
    assert watched == [("aske", False), ("own.", False), ("site", True), ("site", True)]


def test_the_doctor_works_inside_a_step(cluster):
    assert "the ranks wrote one file" in cluster("srun", "rankscope", "doctor").stdout


def test_jobs_that_hit_their_limit_are_recovered_and_reported(cluster, timed_out):
    folder, jobs = timed_out
    for job, name in zip(jobs, ("rankscope-{}.txt", "slurm-{}.out"), strict=True):
        cluster.wait_for(job)
        assert cluster.state(job) == "TIMEOUT"
        (path,) = folder.glob(f"rankscope-{job}.0-*")
        assert Trace(path).calls(1)["MPI_Allreduce"] > 10
        text = (folder / name.format(job)).read_text()
        assert f"{path.name}: 2 ranks, 2 nodes" in text
        assert "the recording was cut short" in text


def prepare_mpich(cluster):
    """Builds ./ring. Returns how to start rankscope, and the variables for that."""
    cluster(needs("mpicc.mpich"), "-g", "-D_GNU_SOURCE", TESTS / "programs/ring.c", "-o", "ring")
    variables = {"UCX_TLS": "self,posix"}  # over TCP, MPICH 4.0 often hangs in MPI_Finalize
    return ["srun", "--mpi=pmi2", "--nodes=2", "--ntasks=2", "rankscope"], variables


def test_a_watched_job_under_mpich_gets_its_alarm_and_its_function(cluster):
    step, variables = prepare_mpich(cluster)
    flags = ["--watch", "--watch-interval", "250ms", "-o", "job.h5"]
    script = "exec ./ring 6 $((SLURM_PROCID ? 50000 : 10000))"
    result = cluster(*step, "run", *flags, "sh", "-c", script, env=variables)
    assert re.search(r"rank 1 \(node2\) has been .* in host code", our_lines(result)[0])
    first = report()["findings"][0]
    assert (first["ranks"], first["functions"][0]["function"]) == ([1], "main")


def test_mpich_is_recorded_and_analysed_through_pmi2(cluster):
    step, variables = prepare_mpich(cluster)
    result = cluster(*step, "run", "-o", "job.h5", "./ring", 0, 20000, env=variables)
    assert (our_lines(result), files_here()) == ([], ["job.h5", "ring"])
    trace = Trace()
    assert trace.attributes["complete"] == 1 and trace.assert_all_matched()
    assert [each.host for each in trace.rows("processes")] == ["node1", "node2"]
    words = ["report", "--json", "job.h5"]
    assert cluster(*step, *words, env=variables).stdout == cluster("rankscope", *words).stdout
