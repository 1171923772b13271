/* What the text, the JSON and the plot of `scaling` share. One thread. */
#pragma once

#include "analysis/queries/scaling.h"
#include "analysis/support/json.h"

/* A row of POP's table. */
struct rs_scaling_row {
    const char *key, *label; /* the key is NULL where it is the report's */
    int depth;
    enum rs_scaling_side side;
    enum { RS_ROW_GLOBAL, RS_ROW_PARALLEL, RS_ROW_COMPUTATION, RS_ROW_OF_REPORT } source;
    enum rs_efficiency efficiency;
    bool is_factor; /* which is no product of others */
};

enum { RS_SCALING_ROWS = 13 };
extern const struct rs_scaling_row rs_scaling_rows[RS_SCALING_ROWS];

/* NAN where the run has none. */
double rs_scaling_value(const struct rs_scaling_row *row, const struct rs_scaling_run *run);
bool rs_scaling_has_row(const struct rs_scaling *scaling, const struct rs_scaling_row *row);

const char *rs_scaling_unit(const struct rs_scaling *scaling); /* "rank" or "GPU" */
struct rs_phrase rs_phrase_scaling_title(const struct rs_scaling *scaling);
struct rs_phrase rs_phrase_scaling_part(const struct rs_scaling_part *part, size_t width);

/* An array of sentences about the comparison; and those with the runs' own, in lines. */
json_t *rs_scaling_warnings(const struct rs_scaling *scaling);
void rs_scaling_print_warnings(const struct rs_scaling *scaling, FILE *out);

/* scaling_text.c, scaling_json.c and scaling_plot.c */
void rs_scaling_print_text(const struct rs_scaling *scaling, FILE *out);
void rs_scaling_print_json(const struct rs_scaling *scaling, FILE *out);
void rs_scaling_print_plot(const struct rs_scaling *scaling, FILE *out);
