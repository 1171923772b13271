"""A second client of CUPTI, through ctypes. Each function returns the results of its calls."""

import ctypes as c

KERNELS = 10
handle, memory, returned = c.c_void_p(), (c.c_uint64 * (1 << 16))(), []
ignore = c.CFUNCTYPE(None)(lambda: None)


@c.CFUNCTYPE(None, c.POINTER(c.c_void_p), c.POINTER(c.c_size_t), c.POINTER(c.c_size_t))
def lend(buffer, size, most_records):
    buffer[0], size[0], most_records[0] = c.addressof(memory), c.sizeof(memory), 0


take_old = c.CFUNCTYPE(None, *5 * [c.c_size_t])(lambda *words: returned.append(words[4]))
take_new = c.CFUNCTYPE(None, *3 * [c.c_size_t])(lambda *words: returned.append(words[2]))


def old(cupti):
    """NVIDIA's samples enable first."""
    return [
        cupti.cuptiActivityEnable(KERNELS),
        cupti.cuptiActivityRegisterCallbacks(lend, take_old),
    ]


def kineto(cupti):
    return [
        cupti.cuptiSetThreadIdType(1),
        cupti.cuptiSubscribe(c.byref(handle), ignore, None),
        cupti.cuptiActivityRegisterCallbacks(lend, take_old),
        cupti.cuptiActivityEnable(KERNELS),
    ]


def alone(cupti, allows_others=False):
    settings = (c.c_uint64 * 5)(40, 0, 0, 0, allows_others)
    return [
        cupti.cuptiSubscribe_v2(c.byref(handle), ignore, None, settings),
        cupti.cuptiActivityRegisterCallbacks_v2(handle, lend, take_new),
        cupti.cuptiActivityEnable_v2(handle, KERNELS, None),
    ]


def beside(cupti):
    return alone(cupti, allows_others=True)


def has_records(cupti):
    cupti.cuptiActivityFlushAll(1)
    return any(returned)
