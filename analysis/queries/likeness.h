/* Whether two runs are of one program, and whether a step means the same in both. What it keeps of
 * a run outlives the trace. One thread. */
#pragma once

#include "analysis/report/report.h"

struct rs_loop {
    int64_t steps;       /* 0 without any */
    uint64_t mark;       /* a hash of the name of the range or the function that marks them */
    uint64_t site;       /* and of where that is called */
    double calls, marks; /* of that function in a rank's step: from all sites, and from that one */
};

/* Collective; the report need only be begun. */
struct rs_loop rs_loop_of(const struct rs_report *report);
bool rs_is_same_loop(const struct rs_loop *a, const struct rs_loop *b);

struct rs_program {
    struct rs_phrase name; /* of the executable, or of Python's script; empty if it is unknown */
    /* Times, by the hashes of names. */
    struct rs_map kernels, functions;
};

/* Of a complete report, in the first process. */
struct rs_program rs_program_of(const struct rs_report *report);
void rs_program_free(struct rs_program *program);

bool rs_names_differ(const struct rs_program *a, const struct rs_program *b);

/* By their kernels. Without any, they must differ in both their names and their MPI functions,
 * since a build may be renamed, and a single rank sends nothing. */
bool rs_programs_differ(const struct rs_program *a, const struct rs_program *b);
