/* The function, file and line of a frame of Python's. The sampler's thread. */
#pragma once

#include "host/python.h"

struct rs_python_place {
    const char *function, *file; /* valid until the next call */
    uint64_t key;                /* of those two */
    int32_t line;
};

/* False if the frame's code is gone, or the frame was being changed. */
bool rs_python_place_of(const struct rs_python_frame *frame, struct rs_python_place *place);

void rs_python_code_after_fork(void);
