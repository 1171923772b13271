/* A suspect is one rank that exceeds the typical one in one way. Findings are made of suspects,
 * once a replay has shown that they cost the job time. One thread. */
#pragma once

#include "analysis/report/report.h"

/* The ways; a rank can be a suspect in each. */
enum rs_excess_kind {
    RS_IN_KERNELS,
    RS_IN_SHARING,
    RS_IN_HOST_CODE,
    RS_IN_TRANSFERS,
    RS_IN_NETWORK,
    RS_EXCESS_KINDS
};

/* Made of int64_t, so that the processes can sum their tables. */
struct rs_suspect {
    int64_t excess_ns; /* 0 if the rank is none */
    int64_t cause, rank, gpu;
    int64_t categories; /* a bit for each that the remedy shortens */
    int64_t category;   /* the one with most excess */

    /* Evidence, from the groups of steps in which it has an excess. */
    int64_t own_ns, typical_ns;
    int64_t more_blocks;  /* its kernels have more of them in all */
    int64_t others_equal; /* some other kernel of weight takes its usual time */
};

struct rs_suspects {
    struct rs_suspect *all; /* by rank and way, in every process */
    double *crowding;       /* by GPU, as in a replay's change; 1 if it is not overcrowded */
    int64_t *idle_gpus;     /* by GPU: those on its host that its ranks could see, and none used */
};

/* Collective. Sets the loads' factors to what would remove each excess. The caller frees the three
 * lists. */
struct rs_suspects rs_find_suspects(struct rs_report *report);

/* crowding.c. Fills in the last two lists. */
void rs_find_crowding(const struct rs_report *report, struct rs_suspects *suspects);
