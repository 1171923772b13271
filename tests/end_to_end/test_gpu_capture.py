"""How the injection library starts, and what it says of records that it lacks."""

from collections import Counter

import pytest

from harness import (
    INJECTION,
    PYTHON,
    WRITER,
    double,
    files_here,
    our_lines,
    profile,
    profile_on_double,
    program,
    rankscope,
    report,
    run,
)
from reading import DEVICE_BUFFER, Trace

ONE_KERNEL = "gpu.start(0); gpu.launch('k', 1000); gpu.synchronize(); "


def test_cuda_may_start_before_mpi():
    source = f"import fake_gpu as gpu; {ONE_KERNEL} from mpi4py import MPI; {ONE_KERNEL}"
    assert our_lines(profile(2, PYTHON, "-c", source, env=double())) == []
    assert files_here() == ["job.h5"]
    trace = Trace()
    for rank in range(2):
        before, after = trace.rows("kernels", rank)
        init = trace.rows("mpi", rank)[0]
        assert before.end < init.start < init.end < after.start


def test_the_injection_alone_records_a_program_without_mpi():
    variables = {"CUDA_INJECTION64_PATH": INJECTION, "RANKSCOPE_OUTPUT": "job.h5"}
    run(PYTHON, "-c", f"import fake_gpu as gpu; {ONE_KERNEL}", env=double() | variables)
    assert files_here() == ["job.h5"]
    assert Trace().launches() == {"k": 1}
    assert "With one rank" in rankscope("report", "job.h5").stdout


@pytest.mark.each_mpi
def test_ranks_without_gpu_rows_take_part_in_the_write():
    profile_on_double(4, f"if rank == 2: {ONE_KERNEL}")
    trace = Trace()
    assert trace.attributes["writer"] == WRITER
    assert trace.tables["kernels"]["offsets"].tolist() == [0, 0, 0, 1, 1]


def test_records_without_times_are_counted():
    source = f"""
        {ONE_KERNEL}
        gpu.launch_without_times('broken')
        gpu.launch('still running at the end', 100_000 * MS)
    """
    profile_on_double(1, source)
    trace = Trace()
    assert trace.launches() == {"k": 1}
    assert trace.rows("processes")[0].invalid == 2
    assert "2 invalid" in report()["warnings"][0]
    assert rankscope("report", "job.h5").stdout.splitlines()[0].endswith("DATA MISSING")


@pytest.mark.parametrize("cupti_version", [22, 130001])
def test_with_a_starved_buffer_kept_and_dropped_add_up(cupti_version):
    launches = 5000
    source = f"""
        gpu.start(0)
        gpu.launch('holds all buffers back', 500 * MS)
        for _ in range({launches} - 1):
            gpu.launch('k', 1000)
        gpu.synchronize()
    """
    variables = {"DOUBLE_VERSION": cupti_version}
    profile_on_double(1, source, flags=["--buffer", "256KiB"], env=variables)
    trace = Trace()
    kept = sum(len(trace.rows(table)) for table in ("kernels", "cuda_calls"))
    dropped = trace.rows("processes")[0].dropped
    assert dropped > 0
    assert kept + dropped == 2 * launches + 1
    assert f"{dropped} dropped" in report()["warnings"][0]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"RANKSCOPE_CUPTI": "absent.so"}, "absent.so: cannot open shared object file"),
        ({"DOUBLE_VERSION": 17}, "older than CUDA 12"),
        ({"DOUBLE_FAIL": "cuptiActivityEnable"}, "could not start tracing: CUPTI_ERROR_UNKNOWN"),
    ],
)
def test_without_a_usable_cupti_the_job_runs_and_mpi_is_kept(variables, cause):
    result = profile_on_double(2, ONE_KERNEL + "world.Barrier()", env=variables)
    (line,) = our_lines(result)
    assert cause in line
    assert Trace().calls()["MPI_Barrier"] == 2
    assert cause in report()["warnings"][0]


def test_no_gpu_leaves_cupti_unloaded():
    source = ONE_KERNEL + "assert 'libcupti' not in open('/proc/self/maps').read()"
    profile_on_double(1, source, flags=["--no-gpu"])
    assert Trace().launches() == {}


def test_device_buffers_are_marked():
    source = """
        gpu.start(0)
        for buffer in 2 * [gpu.device_memory(), bytearray(8)]:
            world.Bcast([buffer, MPI.BYTE])
    """
    profile_on_double(1, source)
    flags = [call.flags for call in Trace().rows("mpi", function="MPI_Bcast")]
    assert flags == [DEVICE_BUFFER, 0, DEVICE_BUFFER, 0]


def test_nvtx_ranges_are_recorded_in_every_spelling():
    assert profile(1, program("nvtx_ranges")).stdout == "0 1 0 1 0 0\n"
    trace = Trace()
    ranges = trace.rows("nvtx")
    assert [(each.name, each.domain, each.depth, each.unfinished) for each in ranges] == [
        ("before MPI_Init", "", 0, 0),
        ("größe", "", 1, 0),
        ("registered", "library", 0, 0),
        ("ends on another thread", "", -1, 0),
        ("mark", "", -2, 0),
        ("never popped", "", 0, 1),
    ]
    (barrier,) = trace.rows("mpi", function="MPI_Barrier")
    assert ranges[1].start < barrier.start < barrier.end < ranges[1].end < ranges[2].end
    assert {each.thread for each in ranges} == {barrier.thread}


@pytest.mark.parametrize(
    ("version", "may_subscribe", "events"),
    [(26, True, [5, 6]), (22, False, [5, 6]), (26, False, [])],
)
def test_event_records_are_kept_unless_cupti_would_time_them_on_the_gpu(
    version, may_subscribe, events
):
    source = "gpu.start(0); gpu.record_event(5); gpu.record_event(6)"
    refusal = {} if may_subscribe else {"DOUBLE_FAIL": "cuptiSubscribe"}
    profile_on_double(1, source, env={"DOUBLE_VERSION": version} | refusal)
    trace = Trace()
    records = trace.rows("synchronizations", kind="event record")
    assert [(row.cuda_event, row.stream) for row in records] == [(event, 7) for event in events]
    assert len(trace.rows("cuda_calls", function="cuEventRecord")) == 2


def test_page_migrations_are_recorded_once_there_is_managed_memory():
    source = """
        gpu.start(0)
        gpu.migrate(1, MS)
        gpu.allocate_managed()
        time.sleep(0.8)
        gpu.migrate(4096, MS)
    """
    profile_on_double(1, source)
    trace = Trace()
    assert [(row.kind, row.bytes) for row in trace.rows("copies")] == [
        ("page migration to device", 4096)
    ]
    assert [row.function for row in trace.rows("cuda_calls")] == ["cuMemAllocManaged"]


@pytest.mark.parametrize(("flags", "same_thread"), [([], False), (["--no-gpu"], True)])
def test_graphs_are_instantiated_on_a_thread_that_launches_nothing(flags, same_thread):
    """CUPTI 13 leaks at each later launch of the thread that has."""
    source = """
        import ctypes, threading
        gpu.start(0)
        driver, made = ctypes.CDLL(os.environ["DOUBLE_DRIVER"]), ctypes.c_size_t()
        found = ctypes.CFUNCTYPE(ctypes.c_int, *3 * [ctypes.c_void_p])()
        driver.cuGetProcAddress_v2(b"cuGraphInstantiateWithFlags", ctypes.byref(found), 0, 0, None)
        linked = ctypes.CDLL(None).cuGraphInstantiateWithFlags
        for instantiate in driver.cuGraphInstantiateWithFlags, found, linked:
            results = [instantiate(ctypes.byref(made), None, flags) for flags in (4, None)]
            print(results, made.value == threading.get_native_id())
    """
    assert profile_on_double(1, source, flags=flags).stdout == 3 * f"[1, 0] {same_thread}\n"


def test_an_nvtx_push_takes_no_mutex_once_its_thread_knows_the_name():
    first, later = map(int, profile(1, program("nvtx_locks")).stdout.split())
    assert first > 0 and later == 0
    assert Counter(row.name for row in Trace().rows("nvtx")) == {"narrow": 5001, "wide": 5001}
