/* How each rank's main thread fared on its cores, and with whom it shared them. One thread. */
#pragma once

#include "store/read/reader.h"
#include "team/team.h"

enum rs_sharing {
    RS_OWN_CORES,
    RS_OWN_THREADS, /* the rank's other threads take its cores, though it could be bound to more */
    RS_BOUND_TOGETHER, /* ranks are bound to fewer cores than they are, though there are more */
    RS_TOO_FEW_CORES   /* they have all cores, and are more */
};

struct rs_core_use {
    RS_SUMMED(time_ns, running_ns, queued_ns, process_ns, preemptions, cores, usable_cores,
              gpu_cores, /* strings */
              /* The rest follows from all ranks. */
              sharing,    /* only if it has cost the thread much waiting */
              first_rank, /* of those that share these cores */
              sharers, core_count, is_far_from_gpu);
};

/* Collective. `*uses` is by rank, and must be freed after a failure too. */
rs_status rs_core_uses_read(const struct rs_trace *trace, const struct rs_team *team,
                            struct rs_span time, struct rs_core_use **uses);
