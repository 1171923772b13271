/* Short pieces of text for findings, warnings and tables. They are returned by value, so that they
 * can be used in a printf's arguments: rs_phrase_time(t).text. Any thread. */
#pragma once

#include "analysis/report/report.h"

struct rs_phrase {
    char text[256];
};

/* Three digits and a unit: "24.2 s", "457 us". */
struct rs_phrase rs_phrase_time(double time_ns);
#define RS_TIME_TEXT(time_ns) rs_phrase_time((double)RS_MAX(time_ns, 0)).text

/* "12.5 MB". */
struct rs_phrase rs_phrase_bytes(double bytes);

/* "1 rank", "4 ranks". */
struct rs_phrase rs_phrase_count(int64_t count, const char *noun);

/* "rank 2", "ranks 2 and 5", "ranks 2, 5, 7 and 12 more". */
struct rs_phrase rs_phrase_ranks(const int32_t *ranks, size_t count);

/* The user's text, at most `width` characters, with nothing that a terminal would act on. */
struct rs_phrase rs_phrase_name(const char *name, size_t width);

/* The same for a C++ name without its parameters, which first loses its least telling parts. */
struct rs_phrase rs_phrase_kernel(const char *short_name, size_t width);

/* "exchange, solver.c:212", or as much of that as is known; "" for no site. */
struct rs_phrase rs_phrase_site(const struct rs_trace *trace,
                                const struct rs_source_location *locations, int32_t site);

/* "MPI_Wait (exchange, solver.c:212)". */
struct rs_phrase rs_phrase_call(const struct rs_report *report, int32_t function, int32_t site);

/* "kernel react", "copies host to device", "host code before MPI_Wait (exchange, solver.c:212)". */
struct rs_phrase rs_phrase_activity(const struct rs_report *report,
                                    const struct rs_activity *activity, enum rs_part part);

/* "GPU-1a2b3c4d": enough of the UUID to find it in nvidia-smi -L. */
struct rs_phrase rs_phrase_gpu(const struct rs_trace *trace, int32_t gpu);
struct rs_phrase rs_phrase_host(const struct rs_report *report, int32_t rank);
