/* Whether two runs are of one program. What it keeps of a run outlives the trace. One thread. */
#pragma once

#include "analysis/report/report.h"

/* That of the executable, or of Python's script; empty if it is unknown. */
struct rs_phrase rs_program_name(const struct rs_trace *trace);

struct rs_program {
    struct rs_phrase name;
    /* Times, by the hashes of names. */
    struct rs_map kernels, calls;
};

/* Of a complete report, in the first process. */
struct rs_program rs_program_of(const struct rs_report *report);
void rs_program_free(struct rs_program *program);

bool rs_names_differ(const struct rs_program *a, const struct rs_program *b);

/* By their kernels. Without any, they must differ in both their names and their MPI calls,
 * since a build may be renamed, and a single rank sends nothing. */
bool rs_programs_differ(const struct rs_program *a, const struct rs_program *b);
