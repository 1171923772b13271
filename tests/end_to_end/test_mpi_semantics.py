"""Unusual but valid MPI programs behave as before, and are still matched."""

from collections import Counter
from pathlib import Path

import pytest

from harness import HYDRA, mpirun, needs, profile, program, python, report, run
from reading import CANCELLED, COMPLETED, EMPTY_POLL, FAILED, RECEIVED, Trace

pytestmark = pytest.mark.each_mpi


@pytest.mark.sanitized
def test_ignored_arguments_null_handles_and_errors_change_nothing():
    result = profile(2, program("odd_arguments"))
    assert result.stdout == mpirun(2, program("odd_arguments")).stdout
    assert result.stdout.endswith("inside MPI_Finalize: 0\n")
    trace = Trace()
    pairs = trace.assert_all_matched()
    sizes = [(send.bytes, receive.bytes) for send, receive in pairs if send.tag == 1]
    assert sorted(sizes)[2:] == [(16, 16), (20, 20), (24, 24)]
    assert sum(row.flags & FAILED for row in trace.rows("mpi", 0)) == 15
    for rank in range(2):
        rows = [row for row in trace.rows("mpi", rank) if "ather" in row.function]
        rows += [row for row in trace.rows("mpi", rank) if "Scatter" in row.function]
        assert [row.bytes for row in rows] == [4, 4, 4, 4, 4 * rank, 4, 4]


@pytest.mark.sanitized
@pytest.mark.threaded
def test_requests_complete_on_other_threads():
    result = profile(2, program("threads"))
    assert "Sanitizer" not in result.stderr
    trace = Trace()
    pairs = trace.assert_all_matched()
    assert Counter((send.bytes, receive.bytes) for send, receive in pairs) == {
        (size, size): 2 for size in range(8 * 60)
    }
    for rank in range(2):
        calls = trace.calls(rank)
        assert (calls["MPI_Testall"], calls["MPI_Iprobe"], calls["MPI_Barrier"]) == (480, 8, 24)
        starts = {row.request: row for row in trace.rows("mpi", rank) if row.request >= 0}
        ends = trace.rows("requests", rank)
        assert sorted(row.request for row in ends) == sorted(starts)
        for end in ends:
            start = starts[end.request]
            assert start.thread != end.thread
            assert end.event == (RECEIVED if start.function == "MPI_Irecv" else COMPLETED)


def test_a_polling_loop_is_one_row_for_each_kind_of_poll():
    source = """
        request = world.Irecv(bytearray(1), 0)
        for _ in range(100_000):
            request.Test()
            world.Iprobe()
        world.Send(b"x", 0)
        while not request.Test():
            pass
    """
    profile(1, *python(source))
    trace = Trace()
    polls = [row for row in trace.rows("mpi") if row.flags & EMPTY_POLL]
    assert len(polls) <= 6  # a long preemption may cut the loop
    assert sum(row.count for row in polls) == 200_000
    assert trace.calls()["MPI_Test"] == 100_001
    assert len(trace.assert_all_matched()) == 1


def test_work_between_polls_is_not_time_in_mpi():
    source = """
        for _ in range(200):
            world.Iprobe()
            time.sleep(0.001)
    """
    profile(1, *python(source))
    times = report()["ranks"][0]
    assert times["outside_mpi_ns"] > 200e6
    assert times["mpi_ns"] < times["outside_mpi_ns"] / 4


def test_a_buffered_send_is_started_again_while_its_last_message_is_under_way():
    """Open MPI then gives the request another handle."""
    source = """
        data = bytearray(1 << 18)
        if rank == 0:
            MPI.Attach_buffer(bytearray(1 << 22))
            request = world.Bsend_init(data, 1)
            for _ in range(3):
                request.Start(); request.Wait()
            world.Barrier(); world.Send(data[:8], 1); request.Free(); MPI.Detach_buffer()
        else:
            world.Barrier()
            for _ in range(4):
                world.Recv(data, 0)
    """
    profile(2, *python(source))
    sizes = [(send.bytes, receive.bytes) for send, receive in Trace().assert_all_matched()]
    assert sorted(sizes) == [(8, 8)] + 3 * [(1 << 18, 1 << 18)]


def test_waitall_reports_a_truncated_message_as_it_does_unprofiled():
    expected = mpirun(2, program("ways_in"), "waitall").stdout
    assert len(expected.split()) == 4 and set(expected.split()) != {"0"}
    assert profile(2, program("ways_in"), "waitall").stdout == expected


@pytest.mark.sanitized
def test_wildcard_receives_that_end_in_reverse_are_numbered_as_they_were_matched():
    profile(1, program("ways_in"), "pending", 4000)
    trace = Trace()
    pairs = trace.assert_all_matched()
    assert len(pairs) == len(trace.events(CANCELLED)) == 2000
    posted = [row.request for row in trace.rows("mpi", function="MPI_Irecv")]
    pairs.sort(key=lambda pair: pair[0].start)
    assert [end.request for _, end in pairs] == posted[:2000]


@pytest.mark.parametrize("is_too_late", [False, True])
def test_a_cancelled_persistent_receive_keeps_its_status_and_misnumbers_nothing(is_too_late):
    source = f"""
        request, status = world.Recv_init(bytearray(8), 0, 0), MPI.Status()
        request.Start()
        if {is_too_late}:
            world.Ssend(bytes(3), 0)
        request.Cancel()
        later = world.Irecv(bytearray(8), 0, 0)
        world.Ssend(bytes(5), 0)
        later.Wait()
        request.Wait(status)
        print(status.Is_cancelled() or status.count)
    """
    assert profile(1, *python(source)).stdout.strip() == ("3" if is_too_late else "True")
    pairs, lone = Trace().messages()
    assert all(send.bytes == receive.bytes for send, receive in pairs)
    assert HYDRA or (len(pairs), len(lone)) == (1 + is_too_late, 0)


def test_another_tool_gets_the_further_arguments_of_pcontrol():
    tool = r"""
        #include <stdarg.h>
        #include <stdio.h>
        int MPI_Pcontrol(int level, ...) {
            va_list rest;
            va_start(rest, level);
            return vdprintf(1, "%s %d\n", rest) < 0;
        }
        void mpi_pcontrol_(int *level, char *name, size_t length) {
            dprintf(1, "%.*s\n", (int)length, name);
        }
    """
    Path("tool.c").write_text(tool)
    run(needs("cc"), "-shared", "-fPIC", "tool.c", "-o", "tool.so")
    source = """
        import ctypes as c
        c.CDLL(None).MPI_Pcontrol(1, b"solve", 7)
        c.CDLL(None).mpi_pcontrol_(c.byref(c.c_int(1)), b"output", c.c_size_t(3))
    """
    result = profile(1, *python(source), env={"LD_PRELOAD": Path("tool.so").absolute()})
    assert result.stdout == "solve 7\nout\n"


def test_a_watched_job_counts_the_calls_of_threads_that_last_one_step():
    source = """
        import threading
        for _ in range(40):
            thread = threading.Thread(target=world.Barrier)
            thread.start(); thread.join()
            while os.path.exists(f"/proc/self/task/{thread.native_id}"):
                time.sleep(0.001)
    """
    profile(1, *python(source), flags=["--watch"])
    assert 35 <= sum(row.calls_made for row in Trace().rows("sums")) <= 45
