/* Finds what holds the job up, and what each remedy would save. This is all that the other folders
 * know of how ranks are compared. One thread. */
#pragma once

#include "analysis/kernels/gpu_health.h"
#include "analysis/replay/remedies.h"
#include "analysis/trace/cores.h"

enum rs_cause {
    RS_MORE_WORK,
    RS_SLOWER_GPU,
    RS_SHARED_GPU,
    RS_HOST_WORK,
    RS_TRANSFERS,
    RS_NETWORK,
    RS_STAGE,
    RS_MOVING_WORK,
    RS_IO,
    RS_GC, /* only as what a finding of host work turns out to be; see code/naming.h */
    RS_SHARED_CORE,
    RS_LAST_CAUSE = RS_SHARED_CORE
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

enum rs_remedy { RS_REMOVE, RS_SPREAD, RS_REORDER };
const char *rs_remedy_key(enum rs_remedy remedy);

/* What sets an excess apart from the usual one of its cause. */
enum rs_detail {
    RS_PLAIN,
    RS_MORE_BLOCKS,      /* the rank's kernels have more of them in all */
    RS_OTHERS_EQUAL,     /* or else some other kernel of weight takes its usual time */
    RS_UNEQUALLY_SLOWER, /* a slower GPU, but much more so in some kernels than in others */
    RS_HOLDS_LOCK,
    RS_MORE_BYTES, /* which the figures are then in */
    RS_IN_EACH_TASK,
    RS_LONG_TASK,
    RS_BUSY_MASTER,
    RS_ON_LINK,       /* between two ranks, and not on all of one's paths */
    RS_IN_HOST_CODE,  /* for a stage, or moving work */
    RS_AMONG_OWN_GPUS /* the figures are of one GPU, and of the rank's others */
};

/* One rank's excess, in the stretches in which it has one. */
struct rs_suspect {
    RS_SUMMED(excess_ns, /* 0 if the rank is no suspect */
              rank, gpu, remedy, detail, own, typical, name,
              site, /* the kernel with most of it, or the call after that host code; or -1 */
              group /* suspects with one cause, remedy and group make one finding */
    );
};

struct rs_finding {
    enum rs_cause cause;
    enum rs_remedy remedy;
    rs_rank_list ranks;                    /* none if the cause is the whole job's */
    RS_VECTOR(struct rs_suspect) suspects; /* of those, the worst first */
    int32_t worst_rank; /* the first of them, unless they share a GPU or make up a node */
    int32_t gpu;        /* the worst rank's, or -1 */
    bool one_gpu;       /* all the ranks use that one */
    int32_t node;       /* a string number if the ranks are all of one host's, or -1 */
    int32_t symbol;     /* for more work: the kernel's, or -1 for the small ones */
    int64_t lost_ns;    /* saved by fixing it after all other findings */
    int64_t alone_ns;   /* saved by fixing nothing else */
    int64_t other_ns;   /* as `lost_ns`, by the other of removing and spreading; or -1 */

    enum rs_pattern pattern;
    int64_t first_step, last_step, steps; /* in which it shows; no steps if it lies outside them */
    int64_t peak_ns; /* the largest excess of any rank in a usual one of those */
    int64_t period;  /* of its spikes, in steps; or 0 */
    int phase;       /* that holds nearly all of it, or -1 */
    /* Where it has its usual size: a group of steps, or else one of that rank's stretches. */
    size_t usual_group, usual_stretch; /* the stretch is from 1 */
    int32_t usual_rank;
    bool certain;
};

struct rs_diagnosis_input {
    struct rs_graph *graph; /* a replay notes in it which waits it could not follow */
    const struct rs_roles *roles;
    const struct rs_steps *steps;
    struct rs_work *work; /* its times become those on fast GPUs */
    const struct rs_health *health;
    const struct rs_core_use *cores; /* by rank */
};

/* The way of spreading the work that saves most, which may be to leave it as it is. */
struct rs_balance {
    struct rs_remedies remedies;
    uint32_t *fixes;  /* by own rank */
    int64_t farms_ns; /* saved by dealing out their tasks anew, which no replay can do */
};

struct rs_diagnosis {
    RS_VECTOR(struct rs_finding) findings; /* the largest loss first */
    int64_t lost_ns;                       /* saved by fixing all that name ranks */
    int64_t balanced_ns;                   /* saved by balancing */
    int64_t network_ns;                    /* saved by an ideal network */
    bool has_further_cases;                /* beyond the most that are replayed */
    bool compares_gpus;                    /* some rank has several */
    struct rs_balance balance;
};

/* Collective. */
struct rs_diagnosis rs_diagnose(const struct rs_diagnosis_input *input);
void rs_diagnosis_free(struct rs_diagnosis *diagnosis);

/* Collective. Spreads those of the kernels' categories alone, which must have no gaps. */
struct rs_balance rs_balance_kernels(const struct rs_diagnosis_input *input, uint32_t categories);
void rs_balance_free(struct rs_balance *balance);

/* What balancing would save beyond the findings. */
static inline int64_t rs_unexplained_ns(const struct rs_diagnosis *diagnosis) {
    return RS_MAX(diagnosis->balanced_ns - diagnosis->lost_ns, 0);
}
