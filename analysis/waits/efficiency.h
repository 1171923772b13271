/* The efficiencies of the POP Centre of Excellence and of TALP. One thread. */
#pragma once

#include "analysis/structure/step_loads.h"
#include "analysis/support/phrases.h"
#include "analysis/waits/times.h"

enum rs_efficiency {
    RS_LOAD_BALANCE,
    RS_STEPWISE_LOAD_BALANCE,
    RS_COMMUNICATION_EFFICIENCY,
    RS_SERIALISATION_EFFICIENCY,
    RS_TRANSFER_EFFICIENCY,
    RS_GPU_LOAD_BALANCE,
    RS_GPU_LOAD_BALANCE_BY_RANK,
    RS_STEPWISE_GPU_LOAD_BALANCE,
    RS_GPU_COMMUNICATION_EFFICIENCY,
    RS_ORCHESTRATION,
    RS_EFFICIENCY_COUNT
};

extern const struct rs_named rs_efficiency_names[RS_EFFICIENCY_COUNT];

/* Each is from 0 to 1, or NAN where the run has nothing to base it on. */
struct rs_efficiencies {
    double values[RS_EFFICIENCY_COUNT];
};

/* `network_ns` is what an ideal network would save. */
struct rs_efficiencies rs_find_efficiencies(const struct rs_graph *graph,
                                            const struct rs_steps *steps,
                                            struct rs_step_loads outside_mpi_by_step,
                                            struct rs_step_loads kernels_by_step,
                                            const struct rs_times *times, int64_t network_ns);
