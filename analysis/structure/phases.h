/* The parts of the run: set-up, each loop, file access and wind-down. They are found in the
 * stretches of the largest family, and timed on its first rank. One thread. */
#pragma once

#include "analysis/structure/work.h"

enum rs_phase_kind { RS_SET_UP, RS_LOOP, RS_FILE_ACCESS, RS_BETWEEN_LOOPS, RS_WIND_DOWN };

struct rs_phase {
    RS_SUMMED(kind, start_ns, time_ns, visits, steps, /* 0 but for a loop */
              imbalance_ns,                           /* as in a stretch */
              range,                                  /* the NVTX range that it is; or -1 */
              kernel,                                 /* its heaviest; or -1 */
              function, site                          /* the anchor after most of its time; or -1 */
    );
};
typedef RS_VECTOR(struct rs_phase) rs_phases; /* in the order of their starts */

/* Collective. Gives those stretches their phases. It reads the NVTX ranges, and so can fail. */
rs_status rs_find_phases(const struct rs_graph *graph, const struct rs_roles *roles,
                         const struct rs_steps *steps, struct rs_work *work, rs_phases *phases);
