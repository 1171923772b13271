/* Pairs each send with its receive and each collective with its partners, by their sequence
 * numbers, and counts what is left over. One thread. */
#pragma once

#include "store/read/reader.h"

struct rs_matching {
    int64_t messages, lone_sends, lone_receives;
    int64_t unnumbered; /* sends, receives and collectives that cannot be matched */
    int64_t early;      /* messages that seem to arrive before they were sent */
    int64_t collectives, partial_collectives;
};

/* The trace must have passed rs_trace_check(). */
rs_status rs_match(const struct rs_trace *trace, struct rs_matching *matching);
