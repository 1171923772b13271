"""The CUDA double (tests/double), for the scripts that tests run as ranks."""

import ctypes
import os

MS = 1_000_000
_driver = ctypes.CDLL(os.environ["DOUBLE_DRIVER"])
_driver.double_device_memory.restype = ctypes.c_void_p


def start(*gpus):
    """Ordinal i is the GPU whose UUID is made of the digit gpus[i]."""
    os.environ["DOUBLE_GPUS"] = "".join(map(str, gpus))
    assert _driver.cuInit(0) == 0


def launch(name, duration_ns, blocks=100, ordinal=0):
    _driver.double_launch(ordinal, os.fsencode(name), blocks, ctypes.c_int64(int(duration_ns)))


def launch_without_times(name):
    _driver.double_launch_without_times(0, os.fsencode(name))


def copy(size, duration_ns, blocks=False):
    _driver.double_copy(0, ctypes.c_int64(size), ctypes.c_int64(int(duration_ns)), blocks)


def synchronize(ordinal=0):
    _driver.double_synchronize(ordinal)


_driver.double_query_event.restype = ctypes.c_bool
query_event = _driver.double_query_event
set_stream = _driver.double_set_stream
join_streams = _driver.double_join_streams
record_event = _driver.double_record_event
allocate_managed = _driver.double_allocate_managed
copy_until = _driver.double_copy_until
launch_graph = _driver.double_launch_graph
capture = _driver.double_capture
switch_profiler = _driver.double_switch_profiler
load_module = _driver.double_load_module
destroy_context = _driver.double_destroy_context


def migrate(size, duration_ns):
    _driver.double_migrate(ctypes.c_int64(size), ctypes.c_int64(int(duration_ns)))


def counters_are_taken():
    return bool(ctypes.c_void_p.in_dll(_driver, "double_kernel_observer"))


def traced(kinds=None):
    """Which work CUPTI makes records of now, or which of those kinds."""
    traces = ctypes.CDLL(os.environ["RANKSCOPE_CUPTI"]).double_traces
    traces.restype = ctypes.c_bool
    kinds = kinds or {"copies": 1, "kernels": 10}
    return {name for name, kind in kinds.items() if traces(kind)}


def costly_kinds():
    """With any of these on, CUPTI looks at every call."""
    return traced({"driver": 4, "runtime": 5, "events": 36, "synchronisations": 38})


def device_memory():
    return (ctypes.c_char * 8).from_address(_driver.double_device_memory())
