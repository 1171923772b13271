/* One step of one pipeline, as its users draw it: a row for each stage, with a block for each
 * microbatch's pass. One thread. */
#pragma once

#include "analysis/structure/roles.h"
#include "analysis/support/phrases.h"

/* No message lies between the two passes where a microbatch turns, or in the first stage between
 * one's backward pass and another's forward one. */
enum rs_pass { RS_NO_PASS, RS_FORWARD, RS_BACKWARD, RS_BOTH_PASSES };

struct rs_block {
    struct rs_span time;
    int32_t stage, pass;
};

struct rs_schedule {
    size_t group;                      /* of steps */
    rs_rank_list ranks;                /* by stage; none if the job is no pipeline */
    RS_VECTOR(struct rs_block) blocks; /* by stage and in order; in the first process */
};

/* Collective. It takes the pipeline that holds the rank, which may be -1, or else the first. */
struct rs_schedule rs_schedule_of(const struct rs_graph *graph, const struct rs_roles *roles,
                                  int32_t rank, size_t group);
void rs_schedule_free(struct rs_schedule *schedule);
