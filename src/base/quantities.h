/* Sizes, durations, counts and patterns, as people type them. Any thread. */
#pragma once

#include "base/status.h"

#include <regex.h>
#include <stdint.h>

/* `range` words the limits, as in "1MiB and 1TiB". */
rs_status rs_parse_size(const char *text, int64_t least, int64_t most, const char *range,
                        int64_t *bytes);

/* Such as 90s, 1.5m or 1h 30min, from `least_ns` to a year. A bare number is seconds. */
rs_status rs_parse_duration(const char *text, int64_t least_ns, int64_t *duration_ns);

rs_status rs_parse_count(const char *text, int64_t least, int64_t most, int64_t *count);

/* An extended regular expression. The caller frees it, if this succeeds. */
rs_status rs_parse_pattern(const char *text, regex_t *pattern);

/* Steps over a unit of time and the spaces around it. Returns its ns, 0 if there is none, and -1
 * for a word that is no unit. */
double rs_read_time_unit(const char **at);
