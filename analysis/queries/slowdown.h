/* Judges whether a step has become slower than a limit allows, and than chance explains. One
 * thread. */
#pragma once

#include "analysis/queries/loop.h"
#include "analysis/report/report.h"

enum rs_slowdown_verdict {
    RS_NOT_JUDGED,
    RS_WITHIN_LIMIT,
    RS_WITHIN_NOISE,
    RS_SLOWER,
    RS_NOT_COMPARABLE
};

enum rs_obstacle {
    RS_NO_OBSTACLE,
    RS_OTHER_RANKS,
    RS_HUNG,
    RS_ONE_IS_WATCHED,
    RS_OTHER_PROGRAM,
    RS_LACKS_STEPS,
    RS_OTHER_LOOP,
    RS_TOO_FEW_STEPS,
    RS_TOO_FEW_SUMS,
    RS_TOO_NOISY
};

struct rs_slowdown {
    enum rs_slowdown_verdict verdict;
    enum rs_obstacle obstacle;
    bool is_by_calls;            /* from the sums of watched jobs, which count no steps */
    bool is_trimmed;             /* some steps at the ends were left out */
    bool is_renamed;             /* the program */
    double limit, change, noise; /* as shares of the time before */
};

/* Of complete reports and their two loops, in the first process. */
rs_status rs_judge_slowdown(const struct rs_report *before, const struct rs_report *after,
                            const struct rs_loop *loops, double limit,
                            struct rs_slowdown *slowdown);
