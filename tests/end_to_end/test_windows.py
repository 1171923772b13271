"""What is recorded when windows open and close."""

import json
from collections import Counter

import h5py
import numpy as np
import pytest

from harness import (
    PYTHON,
    RANKSCOPE,
    TIMING,
    built,
    double,
    our_lines,
    profile,
    profile_and_kill,
    profile_on_double,
    program,
    python,
    rankscope,
    recovered,
    report,
    report_text,
    run,
)
from reading import BY_CLOCK, BY_LAUNCHES, BY_PROGRAM, Trace

MS = 10**6
STEPS = """
data = bytearray(8)
begun = time.time()
while world.bcast(time.time() - begun < {seconds}):
    time.sleep({sleep})
    world.Sendrecv_replace(data, 1 - rank, 0, 1 - rank)
"""


def windows_of(trace, rank):
    return [window for window in trace.rows("windows", rank) if window.duration]


@pytest.mark.sanitized
@pytest.mark.parametrize("trigger", ["nvtx:chosen", "cuda", "mpi"])
@pytest.mark.each_mpi
def test_a_trigger_records_exactly_its_ranges_and_all_of_them_match(trigger):
    how = trigger.split(":")[0]
    result = profile(2, program("phases"), how, flags=["--trigger", trigger], env=double())
    trace = Trace()
    assert our_lines(result) == [] and trace.rows("gaps") == []
    for rank in range(2):
        kernels = trace.rows("kernels", rank)
        assert [(each.name, each.grid_x) for each in kernels] == [
            ("inside", n + 1) for n in range(20)
        ]
        edges = [(each.opened_by, each.closed_by) for each in windows_of(trace, rank)]
        assert edges == [(BY_PROGRAM, BY_PROGRAM)] * 20
        assert "outside" not in {each.name for each in trace.rows("nvtx", rank)}
    calls = trace.calls(0)
    assert (
        calls["MPI_Sendrecv"],
        calls["MPI_Irecv"],
        calls["MPI_Init"],
        calls["MPI_Finalize"],
    ) == (20, 0, 1, 1)
    pairs = trace.assert_all_matched()
    assert sorted(send.sequence for send, _ in pairs if (send.rank, send.tag) == (0, 0)) == list(
        range(1, 40, 2)
    )
    assert "in the 20 windows that the program opened" in report_text()


@pytest.mark.parametrize(
    ("flags", "outside", "inside"), [([], 1, 20), (["--trigger", "none"], 21, 20)]
)
@pytest.mark.each_mpi
def test_pcontrol_pauses_a_recording_unless_it_is_told_not_to(flags, outside, inside):
    profile(2, program("phases"), "mpi", flags=flags, env=double())
    assert Trace().launches(0) == {"outside": outside, "inside": inside}


def test_windows_of_any_length_hold_exactly_their_kernels_copies_and_calls():
    source = """
        import collections, json, random
        gpu.start(0); draw, made = random.Random(1), collections.Counter()
        for window in range(120):
            MPI.Pcontrol(window % 2 == 0)
            for _ in range(draw.choice([0, 1, 3, 10, 60])):
                gpu.launch(f"k{window}", 2000); gpu.copy(window + 1, 1000)
                gpu.record_event(window + 1)
                made[window] += window % 2 == 0
            if window % 3 == 0:
                gpu.synchronize()
        gpu.synchronize(); print(json.dumps(+made))
    """
    variables = {"DOUBLE_STRICT": 1, "DOUBLE_VERSION": 24}  # one that has event records
    made = json.loads(profile_on_double(1, source, env=variables).stdout)
    trace = Trace()
    assert trace.launches() == {f"k{window}": count for window, count in made.items()}
    assert Counter(str(each.bytes - 1) for each in trace.rows("copies")) == made
    records = trace.rows("synchronizations", kind="event record")
    assert Counter(str(each.cuda_event - 1) for each in records) == made
    assert len(trace.rows("synchronizations", kind="context")) == 20
    assert len(trace.rows("cuda_calls")) == 3 * sum(made.values()) + 20


@pytest.mark.sanitized
def test_skipped_launches_are_exactly_the_first_ones():
    profile(2, program("phases"), "nvtx", flags=["--skip-launches", 7], env=double())
    trace = Trace()
    assert [each.grid_x for each in trace.rows("kernels", 1)] == [n // 2 + 1 for n in range(7, 41)]
    assert [each.opened_by for each in windows_of(trace, 1)] == [BY_LAUNCHES]


def test_a_program_without_mpi_has_windows_too():
    source = "import fake_gpu as gpu; gpu.start(0)\n"
    source += "[gpu.launch(f'k{n}', 1000) for n in range(5)]; gpu.synchronize()"
    run(RANKSCOPE, "run", "-o", "job.h5", "--skip-launches=3", PYTHON, "-c", source, env=double())
    assert list(Trace().launches()) == ["k3", "k4"]


@pytest.mark.quiet
def test_a_timed_window_holds_no_warm_up_kernel_and_the_rest_shows_as_unrecorded():
    source = """
        gpu.start(rank)
        origin = int(os.environ["RANKSCOPE_FAMILY"].split()[6])
        while (age := time.time_ns() - origin) < 1.7e9:
            gpu.launch("warm-up" if age < 0.99e9 else "work" if age < 1.55e9 else "late", 2 * MS)
            gpu.synchronize()
    """
    profile_on_double(1, source, flags=["--delay", "1s", "--duration", "400 ms"])
    trace = Trace()
    (window,) = windows_of(trace, 0)
    assert (window.opened_by, window.closed_by) == (BY_CLOCK, BY_CLOCK)
    assert window.duration == pytest.approx(400 * MS, abs=80 * MS), TIMING
    assert list(trace.launches()) == ["work"]
    with h5py.File("job.h5") as file:
        unrecorded, in_mpi = (file["VTKHDF/CellData"][key][:] for key in ("unrecorded", "mpi"))
    run_ns = trace.rows("processes")[0].last_time
    outside = (unrecorded + in_mpi).mean()  # MPI_Init and MPI_Finalize are always recorded
    assert outside == pytest.approx(1 - window.duration / run_ns, abs=0.005), TIMING


@pytest.mark.quiet
def test_periodic_windows_open_together_on_hosts_whose_clocks_are_days_apart():
    def rank(offset_ns):
        skew = [
            "-x",
            f"SKEW=0 {offset_ns} 0",
            "-x",
            f"LD_PRELOAD={built('tests/libskewed_clock.so')}",
        ]
        flags = ["--clock", "monotonic", "--every", "0.5s", "--duration", "0.3s"]
        steps = python(STEPS.format(seconds=2.2, sleep="0.03 if rank else 0.005"))
        return ["-n", 1, *skew, RANKSCOPE, "run", "-o", "job.h5", *flags, *steps]

    run("mpirun", *rank(0), ":", *rank(3 * 86400 * 10**9 + 170 * MS))
    trace = Trace()
    first, second = (np.array([each.start for each in windows_of(trace, n)][-3:]) for n in range(2))
    assert np.diff(first) == pytest.approx([500 * MS] * 2, abs=40 * MS), TIMING
    assert np.median(abs(first - second)) < 20 * MS, TIMING
    pairs, lone = trace.messages()
    assert all(send.start <= receive.end for send, receive in pairs)
    assert len(pairs) > 5 * len(lone), TIMING
    result = report()
    assert [(each["cause"], each["ranks"]) for each in result["findings"]] == [
        ("host_work", [1])
    ], TIMING
    assert len(result["windows"]["surveyed"]) >= 3


def test_a_window_that_never_opens_is_said_to():
    profile(2, *python("world.Barrier()"), flags=["--delay", "1h"])
    assert set(Trace().calls()) == {"MPI_Init_thread", "MPI_Finalize"}
    assert "No window was ever open" in report_text()
    assert report()["findings"] == []


@pytest.mark.quiet
def test_a_hang_outside_the_windows_still_names_the_rank_that_never_arrived():
    source = """
        world.Barrier(); print(flush=True)
        time.sleep(60 * (rank == 1)); world.Allreduce(MPI.IN_PLACE, bytearray(8))
    """
    profile_and_kill(3, *python(source), after_s=1.8, flags=["--trigger", "ctl"])
    ending = report(recovered())["ending"]
    assert (ending["hung"], ending["never_arrived"]) == (True, [1])
    assert [each["function"] for each in ending["ranks"]] == [
        "MPI_Allreduce",
        "MPI_Barrier",
        "MPI_Allreduce",
    ]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--every 1m", "--every needs a --duration"),
        ("--every 2s --duration 2s", "that is shorter"),
        ("--delay soon", "not a duration such as 90s"),
        ("--duration 0", "not between 1ms and a year"),
        ("--skip-launches 1.5", "not a whole number"),
        ("--trigger nvtx:", "none of nvtx:NAME"),
        ("--no-gpu --trigger cuda", "with --no-gpu"),
        ("--metrics basic --pc-sampling", "exclude each other"),
        ("--sample-metrics --pc-sampling", "exclude each other"),
        ("--metrics-limit 3", "need --metrics"),
        ("--metrics basic --metrics-kernels (", "--metrics-kernels: '('"),
    ],
)
def test_wrong_or_conflicting_options_are_refused_before_the_job_starts(flags, words):
    result = rankscope("run", *flags.split(), "echo", "started", status=2)
    assert words in result.stderr and result.stdout == ""
