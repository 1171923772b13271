/* Ranks can be compared only over time of which all their records are there. This finds that time
 * in a job that was killed or outgrew its spool, and the ranks that lack records even then.
 * One thread. */
#pragma once

#include "base/spans.h"
#include "store/read/reader.h"

/* `covered` ends by `until_ns`, and is open where nothing limits it. `whole` is by rank, and speaks
 * of the part of that time which is `wanted`. */
rs_status rs_find_coverage(const struct rs_trace *trace, int64_t until_ns, struct rs_span wanted,
                           struct rs_span *covered, bool *whole);
