/* A suspect is one rank that exceeds the typical one in one way. Findings are made of suspects,
 * once a replay has shown that they cost the job time. One thread. */
#pragma once

#include "analysis/diagnosis/findings.h"

/* A rank can be a suspect for each. */
enum rs_excess_kind {
    RS_IN_KERNELS,
    RS_IN_SHARING,
    RS_IN_HOST_CODE,
    RS_IN_TRANSFERS,
    RS_IN_NETWORK,
    RS_EXCESS_KINDS
};

struct rs_suspect {
    RS_SUMMED(excess_ns,                    /* 0 if the rank is none */
              cause, rank, gpu, categories, /* a bit for each that the remedy shortens */
              category,                     /* the one with most excess */
              own_ns, typical_ns, more_blocks, others_equal /* see rs_evidence */
    );
};

struct rs_suspects {
    struct rs_suspect *all; /* by rank and kind, in every process */
    double *crowding;       /* by GPU, as in a replay's change; 1 if it is not overcrowded */
    int64_t *idle_gpus;     /* by GPU: those on its host that its ranks could see, and none used */
};

/* Collective. Sets the loads' factors to what would remove each excess. The caller frees the three
 * lists. */
struct rs_suspects rs_find_suspects(const struct rs_diagnosis_input *input);

/* crowding.c. Fills in the last two lists. */
void rs_find_crowding(const struct rs_diagnosis_input *input, struct rs_suspects *suspects);
