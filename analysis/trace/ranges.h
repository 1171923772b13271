/* NVTX ranges by name. Digits at the end do not count, so "step 7" is one of the ranges "step".
 * One thread. */
#pragma once

#include "analysis/trace/scanner.h"
#include "base/map.h"

struct rs_ranges {
    struct rs_scanner rows;
    int32_t *stems; /* by string number: the first string with the same name */
};

struct rs_ranges rs_ranges_open(const struct rs_trace *trace, rs_status *status);
void rs_ranges_close(struct rs_ranges *ranges);

/* The length of the name without its number. */
size_t rs_range_stem_length(const char *name);

/* By string number, whether it is that name, with or without its number. The caller frees it. */
bool *rs_ranges_named(const struct rs_trace *trace, const char *name);

/* Replaces `spans` with the rank's ranges of the chosen names, but for those that begin inside an
 * earlier one. */
void rs_ranges_read(struct rs_ranges *ranges, int32_t rank, const bool *chosen, rs_spans *spans);

/* The current row's span, without what earlier ones of its name have covered. `ends` remembers
 * those, and is empty at first. */
struct rs_span rs_range_beyond_earlier(const struct rs_ranges *ranges, struct rs_map *ends);
