/* Compares the whole reports of two runs. Things are paired by name, since ranks, sites and string
 * numbers need not agree. One thread. */
#pragma once

#include "analysis/queries/slowdown.h"
#include "analysis/report/report.h"

enum { RS_BEFORE, RS_AFTER, RS_RUNS };

struct rs_diff_row {
    const char *name, *label;
    double time_ns[RS_RUNS];
};

struct rs_diff_table {
    const char *key, *title;
    RS_VECTOR(struct rs_diff_row) rows; /* the largest change first */
    struct rs_map numbers;
};

/* One finding in either run, or both. */
struct rs_diff_pair {
    const struct rs_finding *finding[RS_RUNS];
};

enum { RS_DIFF_WAITING, RS_DIFF_KERNELS, RS_DIFF_MPI_CALLS, RS_DIFF_TABLES };

struct rs_diff {
    const struct rs_report *runs[RS_RUNS];
    struct rs_diff_table tables[RS_DIFF_TABLES];
    RS_VECTOR(struct rs_diff_pair) pairs;
    struct rs_loop loops[RS_RUNS];
    bool has_same_loop;          /* so that a step means the same in both */
    struct rs_slowdown slowdown; /* if the caller has it judged */
};

static inline double rs_diff_change(const struct rs_diff_row *row) {
    return row->time_ns[RS_AFTER] - row->time_ns[RS_BEFORE];
}

/* Collective. Only the first process gets the tables and the pairs. It points into the reports. */
struct rs_diff rs_diff_of(const struct rs_report *before, const struct rs_report *after);
void rs_diff_free(struct rs_diff *diff);
