"""/VTKHDF and `export --paraview`, against a count made from the rows, and in the real ParaView."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from matplotlib.image import imread

from harness import (
    RANKSCOPE,
    RECORDED,
    STIFF,
    TESTS,
    files_here,
    mpirun,
    needs,
    profile,
    profile_on_double,
    program,
    python,
    rankscope,
    report,
    run,
)
from reading import Trace
from simulator import Job, fault_on, loss_ns, simulate

ACTIVITIES = ["gpu_compute", "copies", "mpi", "unrecorded", "idle"]
WAITS = ["waiting", "blame"]
JOB = """
    gpu.start(rank)
    for step in range(10):
        gpu.copy(64, 2 * MS)
        gpu.launch("solve", (24 if rank == 2 else 8) * MS)
        gpu.launch("ncclDevKernel_AllReduce", MS)
        world.Barrier()
        gpu.synchronize()
        time.sleep(0.002)
        world.Barrier()
"""


def stored(path):
    with h5py.File(path) as file:
        group = file["VTKHDF"]
        bins, time = group.attrs["bins"], group.attrs["time_ns"]
        shares = np.array([group["CellData"][name][:].reshape(-1, bins) for name in ACTIVITIES])
    return shares, time


def counted(trace, bins, time):
    """Paints each rank's rows onto 1,000 samples a bin, the weakest activity first."""
    moments = time[0] + (np.arange(bins * 1000) + 0.5) * (time[1] - time[0]) / bins / 1000
    shares = []
    for rank, process in enumerate(trace.rows("processes")):
        doing = np.where((moments < process.first_time) | (moments > process.last_time), 3, 4)
        kernels = trace.rows("kernels", rank)
        layers = [
            (2, trace.rows("mpi", rank) + [row for row in kernels if "nccl" in row.name]),
            (1, trace.rows("copies", rank) + trace.rows("memsets", rank)),
            (0, [row for row in kernels if "nccl" not in row.name]),
        ]
        for activity, rows in layers:
            for row in rows:
                doing[slice(*np.searchsorted(moments, [row.start, row.end]))] = activity
        shares.append([(doing == each).reshape(bins, -1).mean(axis=1) for each in range(5)])
    return np.array(shares).swapaxes(0, 1)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overview")
    profile_on_double(4, JOB, cwd=folder)
    return folder / "job.h5"


def test_the_trace_carries_the_shares_of_its_rows(job):
    shares, time = stored(job)
    assert shares.shape == (5, 4, 256)
    assert shares.sum(axis=0) == pytest.approx(1, abs=1e-5)
    assert shares == pytest.approx(counted(Trace(job), 256, time), abs=0.01)
    compute_ms = shares[0].mean(axis=1) * (time[1] - time[0]) / 1e6
    assert compute_ms == pytest.approx([80, 80, 240, 80], 1e-3)
    assert all(activity.max() > 0.5 for activity in shares[[1, 2, 4]])


def test_a_busier_progress_thread_does_not_stand_for_the_rank():
    """That thread sits in MPI all the time, and the main one hardly at all."""
    source = """
        import threading
        def serve():
            for _ in range(20):
                world.Recv(bytearray(1), 0)
                [MPI.Pcontrol(2) for _ in range(5)]
        thread = threading.Thread(target=serve)
        thread.start()
        for _ in range(20):
            time.sleep(0.02)
            world.Send(b"x", 0)
        thread.join()
    """
    profile(1, *python(source))
    shares, time = stored("job.h5")
    assert shares[ACTIVITIES.index("idle")].mean() * (time[1] - time[0]) > 0.35e9


@pytest.mark.parametrize("text", ["1.1s:1.25s", "1100-1250ms", " 1.1 : 1.25 ", "1100000 us:1.25S"])
def test_an_export_has_the_chosen_bins_and_time(text):
    rankscope("export", STIFF, "--paraview", "a b é.hdf", "--bins", 1000, "--time", text)
    assert files_here() == ["a b é.hdf", "a b é.hdf.py"]
    shares, time = stored("a b é.hdf")
    assert list(time) == [1_100_000_000, 1_250_000_000]
    assert shares == pytest.approx(counted(Trace(STIFF), 1000, time), abs=0.01)


def waits_in(path):
    """Waiting and blame in ns, by rank and bin."""
    with h5py.File(path) as file:
        bins, (start, end) = (file["VTKHDF"].attrs[name] for name in ("bins", "time_ns"))
        layers = [file["VTKHDF/CellData"][name][:].reshape(-1, bins) for name in WAITS]
    return np.array(layers, float) * (end - start) / bins


@pytest.mark.sanitized
def test_waiting_and_blame_lie_where_they_were_planted_and_add_up_to_the_reports():
    fault = fault_on([5], "host_work", 1, range(12, 18))
    job = Job("allreduce", 8, jitter=0.001, startup_ns=0, faults=(fault,))
    simulate(job)
    rankscope("export", "job.h5", "--paraview", "job.hdf", "--bins", 30)
    waiting, blame = np.nan_to_num(waits_in("job.hdf"))
    ranks = report()["ranks"]
    assert waiting.sum(axis=1) == pytest.approx([each["waiting_ns"] for each in ranks], 1e-3)
    assert blame.sum(axis=1) == pytest.approx([each["blame_ns"] for each in ranks], 1e-3, 1000)
    # A late step takes about two bins: first the host code, and then the others wait.
    assert blame[5, 12:24].sum() == pytest.approx(7 * loss_ns(job, fault), 0.02)
    assert waiting[0, 12:25].sum() == pytest.approx(loss_ns(job, fault), 0.02)
    assert blame[5, 12] > 2 * blame[5, 13] and waiting[0, 13] > 5 * waiting[0, 12]

    mpirun(3, RANKSCOPE, "export", "job.h5", "--paraview", "team.hdf", "--bins", 30)
    assert np.array_equal(waits_in("team.hdf"), waits_in("job.hdf"), equal_nan=True)
    rankscope("export", "job.h5", "--paraview", "job.hdf", "--shares-only")
    with h5py.File("job.hdf") as file:
        assert set(file["VTKHDF/CellData"]) == {*ACTIVITIES, "rank", "time"}


def test_waiting_is_not_known_after_one_ranks_records_have_ended():
    shutil.copy(STIFF, "job.h5")
    with h5py.File("job.h5", "r+") as file:
        file.attrs["complete"] = 0
        file["processes/coverage"][3] = 1
        file["processes/last_time"][3] = 1.75e9
    rankscope("export", "job.h5", "--paraview", "job.hdf", "--bins", 4, "--time", "1.6s:1.92s")
    assert (np.isnan(waits_in("job.hdf")) == [False, False, True, True]).all()


def test_more_rows_than_one_slice_holds_are_all_counted():
    profile(1, program("mpi_calls"), 100_000)
    shares, time = stored("job.h5")
    with h5py.File("job.h5") as file:
        assert len(file["mpi/duration"]) > 2**16
        in_mpi_ns = file["mpi/duration"][:].sum()
    assert shares[2].mean() * (time[1] - time[0]) == pytest.approx(in_mpi_ns, 1e-4)


def test_a_loop_that_polls_between_its_work_is_spread_and_a_missing_rank_is_marked():
    shutil.copy(RECORDED / "heat-even.h5", "job.h5")
    with h5py.File("job.h5", "r+") as file:
        file["mpi/outside"][0] = file["mpi/duration"][0] // 4  # of rank 0's MPI_Init
        start_ns, duration_ns = file["mpi/start"][0], file["mpi/duration"][0]
        file["processes/first_time"][3] = file["processes/last_time"][3] = 0
    time = f"{start_ns}ns:{start_ns + duration_ns}ns"
    rankscope("export", "job.h5", "--paraview", "job.hdf", "--bins", 8, "--time", time)
    shares = stored("job.hdf")[0]
    assert shares[2, 0] == pytest.approx(0.75, abs=1e-3)
    assert shares[4, 3].max() == 0


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ([], 2, "needs --paraview"),
        (["--paraview", "./job.h5"], 1, "looks like a trace"),
        (["--paraview", "none/a.hdf"], 1, "cannot write none/a.hdf: No such file"),
        (["--paraview", "a.hdf", "--bins", "0"], 2, "'0' is not a whole number"),
        (["--paraview", "a.hdf", "--bins", "9000000"], 1, "lower --bins"),
        (["--paraview", "a.hdf", "--time", "2s:1s"], 2, "does not end after"),
        (["--paraview", "a.hdf", "--time", "1 moon:"], 2, "is not a range"),
        (["--paraview", "a.hdf", "--time", "1h:"], 1, "outside the run"),
    ],
)
def test_a_wrong_export_is_refused_and_changes_nothing(options, status, words):
    shutil.copy(RECORDED / "heat-even.h5", "job.h5")
    assert words in rankscope("export", "job.h5", *options, status=status).stderr
    assert files_here() == ["job.h5"]
    assert Path("job.h5").read_bytes() == (RECORDED / "heat-even.h5").read_bytes()


def view_in_paraview(*paths):
    viewer = ["timeout", "-s", "KILL", 100, needs("pvbatch")]
    viewer += [TESTS / "programs/view_in_paraview.py"]
    system = {"PATH": os.defpath, "PYTHONPATH": ""}
    # Without -noreset the server restarts between ParaView's two connections.
    screen = [needs("xvfb-run"), "-a", "-s", "-noreset -screen 0 1280x768x24"]
    run(*screen, *viewer, *paths, env=system, timeout=120)
    return [json.loads(Path(f"{path}.json").read_text()) for path in paths]


@pytest.mark.system_mpi
def test_paraview_reads_the_same_values_and_shows_the_slow_rank(job):
    shutil.copy(job, "job.h5")
    rankscope("export", "job.h5", "--paraview", "job.hdf", "--bins", 40)
    names = "job.h5", "job.hdf"
    for name, seen in zip(names, view_in_paraview(*names), strict=True):
        shares, time = stored(name)
        for activity, values in zip(ACTIVITIES, shares, strict=True):
            assert seen[activity] == values.ravel().tolist()
        left, right, bottom, top = np.array(seen["bounds"]).T[:4]
        assert left == pytest.approx(seen["time"])
        assert right - left == pytest.approx((time[1] - time[0]) / 1e9 / shares.shape[2], 1e-4)
        assert bottom / (top - bottom) == pytest.approx(seen["rank"])

        picture = imread(f"{name}.png")[::-1, :, :3]
        drawn = (picture != picture[0, 0]).any(axis=2)
        picture = picture[drawn.any(axis=1)][:, drawn.any(axis=0)]
        assert picture.shape[0] > 200 and 1.5 < picture.shape[1] / picture.shape[0] < 1.8
        warmth = [(band[..., 0] - band[..., 2]).mean() for band in np.array_split(picture, 4)]
        assert np.argmax(warmth) == 2
    with h5py.File("job.hdf") as file:
        for name in WAITS:
            assert np.array_equal(seen[name], file["VTKHDF/CellData"][name][:], equal_nan=True)
    assert np.nansum(np.reshape(seen["blame"], (4, 40)), axis=1).argmax() == 2


@pytest.mark.system_mpi
def test_the_script_labels_the_map_after_a_move_and_paraview_opens_a_watched_job():
    simulate(Job("stencil", 4, faults=(fault_on([2], "slower_gpu", 1),)))
    odd = "a 'b\" é\\n%s\n.hdf"
    os.mkdir("first")
    rankscope("export", "job.h5", "--paraview", f"first/{odd}", "--time", "2s:12s", "--bins", 8)
    os.rename("first", "moved")
    os.rename(f"moved/{odd}.py", "moved/view.py")
    source = "for _ in range(60): time.sleep(0.01 * rank); world.Barrier()"
    profile(2, *python(source), output="watched.h5", flags=["--watch", "--watch-interval", "100ms"])
    rankscope("export", "watched.h5", "--paraview", "old.hdf")
    for ending in ("hdf", "hdf.py"):
        os.rename(f"old.{ending}", f"watched.{ending}")

    labels, watched_labels, *watched = view_in_paraview(
        "moved/view.py", "watched.hdf.py", "watched.h5", "watched.hdf"
    )
    assert labels["titles"] == watched_labels["titles"] == ["Time (s)", "Rank"]
    assert labels["legend"] == "GPU compute (share of the time)"
    assert labels["extent"] == pytest.approx([2, 12, -0.5, 3.5])
    assert labels["ticks"] == [[2, 4, 6, 8, 10, 12], [0, 1, 2, 3]]
    picture = imread("moved/view.py.png")[::-1, :, :3]
    coloured = np.ptp(picture, axis=2) > 0.02
    rows = np.flatnonzero(coloured[:, 200:900].any(axis=1))
    middle = picture[rows[0] : rows[-1], 200:900].mean(axis=1)
    assert np.argmax([(band[:, 0] - band[:, 2]).mean() for band in np.array_split(middle, 4)]) == 2
    assert coloured[:, 1040:].any(), "the legend is drawn"

    assert watched_labels["legend"] == "Communication (share of the time)"
    for seen in watched:
        waiting, sleeping = np.reshape(seen["mpi"], (2, -1)).mean(axis=1)
        assert waiting > sleeping + 0.2
