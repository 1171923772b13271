/* Who sent how much to whom, and who waited for whom, among ranks and among nodes. One thread. */
#pragma once

#include "analysis/graph/graph.h"
#include "analysis/support/phrases.h"

enum rs_level { RS_AMONG_RANKS, RS_AMONG_NODES, RS_LEVELS };

/* A node goes by the number of its first rank. */
struct rs_matrix {
    rs_rank_list members;  /* the selected ranks, or their nodes; in order */
    size_t per_cell, side; /* members in a row or a column of cells; and the number of those */
    int64_t (*cells)[RS_PAIR_AMOUNTS]; /* by `from`, and then by `to` */
    int64_t pair_count, totals[RS_PAIR_AMOUNTS];
    int64_t inner[RS_PAIR_AMOUNTS]; /* of the pairs whose two ends are the same */
    /* All, or the heaviest by each amount; most bytes first; in the first process. */
    rs_pairs pairs;
};

/* Collective. The graph must have its blame. */
struct rs_matrix rs_find_matrix(const struct rs_graph *graph, enum rs_level level,
                                bool with_all_pairs);
void rs_matrix_free(struct rs_matrix *matrix);

/* Of those listed, or NULL if none has any. */
const struct rs_pair *rs_heaviest_pair(const struct rs_matrix *matrix, enum rs_pair_amount amount);
