"""Spins, sleeps and collects under frames of many kinds. Prints each stack as Python sees it."""

import ctypes
import gc
import json
import time
import traceback

import fake_gpu

SECONDS = 0.3
stacks = {}


def note(name):
    """The caller goes on in its next line."""
    *callers, (function, line) = [
        (each.name, each.lineno) for each in traceback.extract_stack()[:-1]
    ]
    stacks[name] = [*callers, (function, line + 1)]


def spin():
    end = time.monotonic() + SECONDS
    note("spin")
    sum(iter(lambda: int(time.monotonic() < end), 0))


def sleep(*_):
    note("sleep")
    time.sleep(SECONDS)
    return 0


def collect():
    kept = [[each] for each in range(200_000)]
    for _ in range(40):
        note("collect")
        gc.collect()
    return kept


class Größe:
    def __iter__(self):
        spin()
        yield


def through_c():
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(sleep)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), ctypes.c_size_t(2), ctypes.c_size_t(4), compare)


def größer():
    list(Größe())


fake_gpu.start(0)
fake_gpu.launch("kernel", 1000)
fake_gpu.synchronize()
for each in größer, through_c, collect:
    each()
print(json.dumps(stacks))
