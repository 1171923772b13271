/* Each rank's latest stack as one line, with equal ones merged. One thread. */
#pragma once

#include "analysis/code/functions.h"
#include "analysis/support/phrases.h"
#include "base/map.h"

typedef RS_VECTOR(struct rs_code_frame) rs_code_frames; /* the innermost first */

struct rs_stack_group {
    char *text;
    rs_rank_list ranks;
};

struct rs_stack_groups {
    RS_VECTOR(struct rs_stack_group) all;
    struct rs_map numbers;
};

/* "solve (main.c:12)" */
struct rs_phrase rs_phrase_frame(const struct rs_code_frame *frame);

/* It sets the frames' `is_below_python`. */
void rs_stack_groups_add(struct rs_stack_groups *groups, int32_t rank, rs_code_frames *frames);

/* The rarest come first. Nothing can be added afterwards. */
void rs_stack_groups_sort(struct rs_stack_groups *groups);
void rs_stack_groups_free(struct rs_stack_groups *groups);

/* Those at the end of the trace, sorted. */
rs_status rs_read_last_stacks(const struct rs_trace *trace, struct rs_stack_groups *groups);
