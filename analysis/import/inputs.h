/* Finds the traces among the paths that a user has named, by their content. One thread. */
#pragma once

#include "base/vector.h"

enum rs_source_format { RS_KINETO, RS_NSIGHT, RS_OTF2, RS_FLIGHT_RECORDER };

const char *rs_source_format_name(enum rs_source_format format);

/* All of one format. */
struct rs_inputs {
    enum rs_source_format format;
    RS_VECTOR(char *) paths;
};

/* A folder stands for the traces in it and below it. Free them after a failure too. */
rs_status rs_find_inputs(char *const *paths, size_t count, struct rs_inputs *inputs);
void rs_inputs_free(struct rs_inputs *inputs);
