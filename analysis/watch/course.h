/* What a watched job's file tells of the whole run: its alarms, and how its ranks fared over time.
 * For the first process. */
#pragma once

#include "analysis/support/phrases.h"
#include "analysis/trace/selection.h"
#include "store/read/reader.h"

struct rs_past_alarm {
    int64_t number, cause, text; /* the last two are strings */
    rs_rank_list ranks;
    struct rs_span time; /* of the trouble; to the run's end unless it was over */
    bool is_over;
    double loss;
};

struct rs_course_period {
    struct rs_span time;
    double calls_per_second, waiting; /* of the median rank; the second is a share */
    int32_t busiest_rank;
    double least_waiting;
};

struct rs_course {
    int64_t interval_ns; /* 0 if the job was not watched */
    struct rs_span time;
    RS_VECTOR(struct rs_past_alarm) alarms; /* in order */
    RS_VECTOR(struct rs_course_period) periods;
};

/* Free it after a failure too. */
rs_status rs_course_read(const struct rs_trace *trace, const struct rs_selection *selection,
                         struct rs_course *course);
void rs_course_free(struct rs_course *course);

static inline bool rs_is_watched(const struct rs_trace *trace) {
    return trace->row_count[rs_table_sums];
}

/* What the alarms' troubles have cost, where each moment counts for the worst. */
int64_t rs_course_lost_ns(const struct rs_course *course);
