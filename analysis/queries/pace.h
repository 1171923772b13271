/* How fast a run got on, piece by piece. One thread. */
#pragma once

#include "analysis/queries/loop.h"

struct rs_pace_piece {
    double time_ns, work; /* in steps, or in calls */
};
typedef RS_VECTOR(struct rs_pace_piece) rs_pace;

rs_pace rs_pace_of_steps(const struct rs_steps *steps, const struct rs_loop *loop);

/* From a watched job's sums, without its start-up and wind-down. Its work is a rank's calls of MPI
 * and NCCL, or in a job without any its launches. Free it after a failure too. */
rs_status rs_pace_of_sums(const struct rs_trace *trace, const struct rs_selection *selection,
                          rs_pace *pace);

/* The sum of the pieces from `first` up to `end`. */
struct rs_pace_piece rs_pace_total(const rs_pace *pace, size_t first, size_t end);
