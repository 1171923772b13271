/* A case is the suspects of one cause and kernel, with the course of their excess over the steps.
 * It becomes a finding if a replay shows that it costs enough. One thread. */
#pragma once

#include "analysis/diagnosis/suspects.h"

struct rs_case {
    RS_VECTOR(const struct rs_suspect *) suspects; /* the worst first */
    const struct rs_suspect *worst;                /* of those that the finding names */
    int64_t bound_ns;                              /* about the most that it can cost */
    struct rs_finding finding;                     /* without its losses and words */
};
typedef RS_VECTOR(struct rs_case) rs_cases;

/* One that shows in every step, and names nothing yet. */
static inline struct rs_finding rs_finding_of(const struct rs_steps *steps, enum rs_cause cause) {
    return (struct rs_finding){.cause = cause,
                               .gpu = -1,
                               .node = -1,
                               .first_step = steps->first,
                               .last_step = steps->first + steps->count - 1,
                               .steps = steps->count,
                               .usual_group = steps->group_count / 2};
}

/* Collective. The largest bound comes first. */
rs_cases rs_find_cases(const struct rs_diagnosis_input *input, const struct rs_suspects *suspects);

/* Collective. Fills in the worst suspect, and the finding's ranks, GPU and node. */
void rs_name_ranks(const struct rs_diagnosis_input *input, struct rs_case *one);
