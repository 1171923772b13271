/* Splits each rank's and each GPU's time into what it was spent on. One thread. */
#pragma once

#include "analysis/graph/graph.h"

/* The four add up to the run's length. Copies count where no compute kernel covers them, and
 * communication where neither does. */
struct rs_gpu_time_split {
    RS_SUMMED(kernels_ns, copies_ns, communication_ns, idle_ns);
};

/* The time in which a rank's communication kernels run, summed over its GPUs, and its parts. */
struct rs_communication {
    RS_SUMMED(total_ns, waiting_ns, /* for partners; the rest is transfer */
              hidden_ns,            /* beside compute kernels */
              stalled_ns /* the waiting that counts as the rank's, since nothing hides it */
    );
};

struct rs_rank_time {
    RS_SUMMED(has_mpi, has_gpu, mpi_ns, outside_mpi_ns, others_mpi_ns, waits_ns[RS_WAIT_STATES],
              waiting_ns, unmatched_ns, unsteady_ns, turns_ns, blame_ns, critical_ns, unfollowed);
};

struct rs_times {
    /* By rank. */
    struct rs_rank_time *ranks;
    struct rs_gpu_time_split *rank_gpus;
    struct rs_communication *communication;

    struct rs_gpu_time_split *gpus;
};

/* Collective. The graph must have its blame and its critical path. */
struct rs_times rs_split_times(const struct rs_graph *graph);
void rs_times_free(struct rs_times *times);
