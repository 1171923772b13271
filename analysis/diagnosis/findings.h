/* Finds what holds the job up, and what each remedy would save. This is all that the other folders
 * know of how ranks are compared. One thread. */
#pragma once

#include "analysis/kernels/gpu_health.h"
#include "analysis/loads/loads.h"

enum rs_cause {
    RS_MORE_WORK,
    RS_SLOWER_GPU,
    RS_SHARED_GPU,
    RS_HOST_WORK,
    RS_TRANSFERS,
    RS_NETWORK,
    RS_LAST_CAUSE = RS_NETWORK
};
const char *rs_cause_key(enum rs_cause cause);

static inline bool rs_is_in_kernels(enum rs_cause cause) {
    return cause == RS_MORE_WORK || cause == RS_SLOWER_GPU;
}

/* Stands beside a list by cause, so that a new cause cannot be forgotten in it. */
#define RS_ASSERT_ALL_CAUSES(list) \
    _Static_assert(RS_COUNT_OF(list) == RS_LAST_CAUSE + 1, #list " lacks the last cause")

enum rs_pattern { RS_STEADY, RS_MOVING, RS_SPIKES };
const char *rs_pattern_key(enum rs_pattern pattern);

/* Of the worst rank, in the steps in which it has an excess. */
struct rs_evidence {
    int64_t own_ns, typical_ns;
    int32_t function, site; /* for host work: the call that most of it precedes; or -1 */
    bool more_blocks;       /* its kernels have more of them in all */
    bool others_equal;      /* some other kernel of weight takes its usual time */
    int64_t idle_gpus;      /* for a shared GPU: those that its ranks could see, and none used */
};

struct rs_finding {
    enum rs_cause cause;
    rs_rank_list ranks; /* none if the cause is the whole job's */
    int32_t worst_rank; /* the first of them, unless they share a GPU or make up a node */
    int32_t gpu;        /* the worst rank's, or -1 */
    bool one_gpu;       /* all the ranks use that one */
    int32_t node;       /* a string number if the ranks are all of one host's, or -1 */
    int32_t symbol;     /* for more work: the kernel's, or -1 for the small ones */
    int64_t lost_ns;    /* saved by fixing it after all other findings */
    int64_t alone_ns;   /* saved by fixing nothing else */
    enum rs_pattern pattern;
    int64_t first_step, last_step, steps; /* in which it shows */
    size_t usual_group;                   /* of steps: one in which it has its usual size */
    bool certain;
    struct rs_evidence evidence; /* if it names ranks */
};

struct rs_diagnosis_input {
    struct rs_graph *graph; /* a replay notes in it which waits it could not follow */
    const struct rs_steps *steps;
    struct rs_loads *loads; /* its factors become those of the remedies */
    const struct rs_health *health;
};

struct rs_diagnosis {
    RS_VECTOR(struct rs_finding) findings; /* the largest loss first */
    int64_t lost_ns;                       /* saved by fixing all that name ranks */
    int64_t network_ns;                    /* what an ideal network would save */
    bool has_further_cases;                /* beyond the most that are replayed */
};

/* Collective. It reads nothing that rs_find_blame() writes, so the two may run side by side. */
struct rs_diagnosis rs_diagnose(const struct rs_diagnosis_input *input);
void rs_diagnosis_free(struct rs_diagnosis *diagnosis);
