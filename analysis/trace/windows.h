/* The parts of a run in which ranks can be compared: where all were recording, and no GPU was being
 * slowed by counters or PC sampling. One thread. */
#pragma once

#include "analysis/trace/scanner.h"

struct rs_windows {
    bool has_pauses; /* some rank did not record all the time */

    /* The program itself opened and closed them, equally often on all ranks. So they are the same
     * pieces of the program, though not the same times, and are analysed together. */
    size_t program_count;

    /* Otherwise one of these is analysed. There are none if the whole run is, or nothing can be. */
    rs_spans parts;
    size_t chosen;      /* from 1 */
    struct rs_span run; /* roughly, and only where there are parts */

    enum { RS_COMPARABLE, RS_NEVER_OPEN, RS_ALL_DISTORTED } state;
    int64_t distorted_ns;
    bool *never_open; /* by rank */
};

/* Free them after a failure too. */
rs_status rs_windows_read(const struct rs_trace *trace, struct rs_windows *windows);
void rs_windows_free(struct rs_windows *windows);

/* Takes the part with that number, or with 0 the one that has most of the wanted time. Returns its
 * time, which is open where the recording's own start or end bounds it. */
struct rs_span rs_windows_choose(struct rs_windows *windows, size_t number, struct rs_span wanted);

/* A part's length in the run. */
int64_t rs_windows_length(const struct rs_windows *windows, struct rs_span part);

/* Replaces `spans` with a process's windows, open-ended likewise; none if it never paused.
 * Returns whether only the program opened and closed them. */
bool rs_windows_of(struct rs_scanner *rows, size_t process, rs_spans *spans);
