/* A case is the suspects of one cause, with their remedy. It becomes a finding if that saves
 * enough. Each cause has a file that looks for its cases. All functions are collective. One thread.
 */
#pragma once

#include "analysis/diagnosis/findings.h"

/* What can be fixed in a farm. */
enum {
    RS_FARM_GPUS = 1,
    RS_FARM_HOSTS = 2,
    RS_FARM_ORDER = 4,
    RS_FARM_MASTER = 8,
    RS_FARM_FIXES = 16
};

struct rs_case {
    struct rs_finding finding;
    /* Of enum rs_fix. The first removes the excess and the second spreads it; either may be 0. */
    uint32_t fixes[2];
    bool reaches_family, reaches_all; /* with the first too; the second always reaches the family */
    unsigned farm_fixes;
    int64_t peak_ns, bound_ns; /* about what it costs, and the most that it can */
};

struct rs_search {
    const struct rs_graph *graph;
    const struct rs_roles *roles;
    const struct rs_steps *steps;
    struct rs_work *work;
    const struct rs_health *health;
    const struct rs_core_use *cores;

    struct rs_remedies remedies;
    RS_VECTOR(struct rs_case) cases;
    double *crowding;                     /* as in a replay's change */
    int64_t farm_saved_ns[RS_FARM_FIXES]; /* by set of fixes */
    int64_t transfers_ns; /* MPI's and NCCL's own time in the steps, as a mean over the ranks */
};

/* In this order, since each sees the work without what those before it have explained. */
void rs_find_crowding(struct rs_search *search);
void rs_compare_own_gpus(struct rs_search *search);
void rs_find_slow_gpus(struct rs_search *search);
void rs_find_uneven_work(struct rs_search *search);
void rs_find_heavy_stages(struct rs_search *search);
void rs_find_slow_paths(struct rs_search *search);
void rs_find_farm_troubles(struct rs_search *search);
void rs_find_shared_cores(struct rs_search *search);

/* findings.c. Not collective. */
void rs_finding_free(struct rs_finding *finding);

/* uneven_work.c. Works out only how to spread the kernels, with no regard for roles. */
void rs_even_out_kernels(struct rs_search *search);

/* cases.c. `suspects` is by rank, with each filled in by one process, and is freed. `pattern` has
 * the cause and the fixes. */
void rs_add_cases(struct rs_search *search, struct rs_suspect *suspects, struct rs_case pattern);

/* Not collective. Adds what the case's remedy, or its other one, does to each own rank. */
void rs_add_fixes(const struct rs_search *search, const struct rs_case *one, enum rs_remedy remedy,
                  uint32_t *fixes);

/* Not collective: the GPU with most of an own rank's kernel time, or -1. */
int32_t rs_main_gpu(const struct rs_graph *graph, const struct rs_own_rank *own);
/* Whether most GPUs have several ranks, among which work would be moved in vain. */
bool rs_shares_gpus(const struct rs_graph *graph);
bool rs_has_low_clock(const struct rs_health *health, int64_t gpu);

/* course.c. Drops the minor suspects, and finds when the excess comes. */
void rs_find_course(const struct rs_search *search, struct rs_case *one);

/* One that shows in every step, and names nothing yet. */
static inline struct rs_finding rs_finding_of(const struct rs_steps *steps, enum rs_cause cause) {
    return (struct rs_finding){.cause = cause,
                               .gpu = -1,
                               .node = -1,
                               .symbol = -1,
                               .other_ns = -1,
                               .first_step = steps->first,
                               .last_step = steps->first + steps->count - 1,
                               .steps = steps->count,
                               .phase = -1,
                               .usual_group = steps->group_count / 2,
                               .usual_rank = -1};
}
