/* Names the code behind each finding: the function and the NVTX range that hold a rank's excess of
 * host code, or that launch its kernel. One thread. */
#pragma once

#include "analysis/code/culprits.h"
#include "analysis/diagnosis/findings.h"

struct rs_finding_code {
    rs_culprits culprits; /* the worst rank's first */
    int32_t range;        /* the worst rank's, as a string; or -1 */
    struct rs_code_time range_time;
    enum rs_cause cause;       /* the finding's own, or the more exact one that the samples show */
    struct rs_profile profile; /* of the worst rank; its `frames` are NULL without one */
};

/* Collective. `codes` is by finding. */
rs_status rs_name_code(const struct rs_diagnosis_input *input, const struct rs_diagnosis *diagnosis,
                       struct rs_finding_code *codes);
void rs_finding_code_free(struct rs_finding_code *code);
