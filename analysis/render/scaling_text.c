/* `scaling` for a terminal: the answer, the runs, POP's table, and what stops scaling. */
#include "analysis/render/scaling_words.h"
#include "analysis/support/thresholds.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_PARTS = 10, LABEL_WIDTH = 32, MOST_COLUMNS = 6 };

static void print_heading(const struct rs_scaling *scaling, FILE *out) {
    fprintf(out, "%s: %s.\n", rs_phrase_scaling_title(scaling).text,
            scaling->is_weak        ? "the problem grows with the size"
            : scaling->is_law_given ? "all runs solve one problem"
                                    : "all runs are taken to solve one problem");
    rs_scaling_print_warnings(scaling, out);
}

/* The factor that has lost the largest share since the smallest run, if that matters. */
static void print_worst_factor(const struct rs_scaling *scaling, enum rs_scaling_side side,
                               FILE *out) {
    const struct rs_scaling_run *first = scaling->runs.items, *last = RS_LAST(&scaling->runs);
    const struct rs_scaling_row *worst = NULL;
    double least = 1 - RS_LEAST_SCALING_EXCESS;
    for (const struct rs_scaling_row *row = rs_scaling_rows;
         row < rs_scaling_rows + RS_SCALING_ROWS; row++) {
        double kept = rs_scaling_value(row, last) / rs_scaling_value(row, first);
        if (row->side == side && row->is_factor && kept < least) {
            worst = row;
            least = kept;
        }
    }
    if (worst)
        fprintf(out, "Of the %s factors, %s falls most, from %.2f to %.2f.\n",
                side == RS_GPU_SIDE ? "GPUs'" : "ranks'", worst->label,
                rs_scaling_value(worst, first), rs_scaling_value(worst, last));
}

static void print_runs(const struct rs_scaling *scaling, FILE *out) {
    fprintf(out, "\n  %6s %6s %6s %8s %9s %8s %8s  %s\n", "ranks", "GPUs", "nodes", "steps",
            scaling->is_per_step ? "per step" : "run", "speedup", "ideal", "file");
    RS_VECTOR_EACH (run, &scaling->runs)
        fprintf(out, "  %6" PRId64 " %6" PRId64 " %6" PRId64 " %8s %9s %8.2f %8.2f  %s\n",
                run->ranks, run->gpus, run->nodes,
                run->steps ? rs_phrase("%" PRId64, run->steps).text : "-",
                RS_TIME_TEXT(run->time_ns), run->speedup, run->ideal_speedup,
                rs_phrase_name(run->path, 200).text);
}

/* The runs from `first` up to `end` are one block of columns. */
struct columns {
    const struct rs_scaling_run *first, *end;
};

static void print_sizes(const struct rs_scaling *scaling, struct columns columns, FILE *out) {
    fprintf(out, "  %*ss", LABEL_WIDTH - 1, rs_scaling_unit(scaling));
    for (const struct rs_scaling_run *run = columns.first; run < columns.end; run++)
        fprintf(out, " %8" PRId64, run->size);
}

static void print_efficiencies(const struct rs_scaling *scaling, struct columns columns,
                               FILE *out) {
    print_sizes(scaling, columns, out);
    for (const struct rs_scaling_row *row = rs_scaling_rows;
         row < rs_scaling_rows + RS_SCALING_ROWS; row++) {
        if (!rs_scaling_has_row(scaling, row))
            continue;
        fprintf(out, "\n  %*s%-*s", 2 * row->depth, "", LABEL_WIDTH - 2 * row->depth, row->label);
        for (const struct rs_scaling_run *run = columns.first; run < columns.end; run++) {
            double value = rs_scaling_value(row, run);
            fprintf(out, " %8s", isnan(value) ? "-" : rs_phrase("%.2f", value).text);
        }
    }
    fputc('\n', out);
}

static void print_parts(const struct rs_scaling *scaling, struct columns columns, FILE *out) {
    size_t rows = 0;
    print_sizes(scaling, columns, out);
    fprintf(out, " %8s %6s\n", "excess", "from");
    RS_VECTOR_EACH (part, &scaling->parts) {
        if (part->behind_from < 0 || rows++ >= MOST_PARTS)
            continue;
        fprintf(out, "  %-*s", LABEL_WIDTH, rs_phrase_scaling_part(part, LABEL_WIDTH).text);
        for (const struct rs_scaling_run *run = columns.first; run < columns.end; run++)
            fprintf(out, " %8s", RS_TIME_TEXT(rs_scaling_part_ns(part, run)));
        fprintf(out, " %8s %6" PRId64 "\n", RS_TIME_TEXT(part->excess_ns), part->behind_from);
    }
    if (rows > MOST_PARTS)
        fprintf(out, "  --json has %zu more.\n", rows - MOST_PARTS);
}

static void print_in_blocks(const struct rs_scaling *scaling,
                            void (*print)(const struct rs_scaling *, struct columns, FILE *),
                            FILE *out) {
    size_t count = scaling->runs.count, blocks = (count + MOST_COLUMNS - 1) / MOST_COLUMNS;
    for (size_t i = 0; i < blocks; i++) {
        fputs(i ? "\n" : "", out);
        print(scaling,
              (struct columns){scaling->runs.items + i * count / blocks,
                               scaling->runs.items + (i + 1) * count / blocks},
              out);
    }
}

void rs_scaling_print_text(const struct rs_scaling *scaling, FILE *out) {
    const struct rs_scaling_run *last = RS_LAST(&scaling->runs);
    print_heading(scaling, out);
    fprintf(out, "\nOn %s the %sspeedup is %.2f, which is %.0f%% of the ideal %.4g.\n",
            rs_phrase_count(last->size, rs_scaling_unit(scaling)).text,
            scaling->is_weak ? "scaled " : "", last->speedup,
            100 * last->speedup / last->ideal_speedup, last->ideal_speedup);
    print_worst_factor(scaling, RS_HOST_SIDE, out);
    print_worst_factor(scaling, RS_GPU_SIDE, out);
    print_runs(scaling, out);
    fputs("\nEfficiency (1 is ideal)\n", out);
    print_in_blocks(scaling, print_efficiencies, out);
    bool is_any_behind = false;
    RS_VECTOR_EACH (part, &scaling->parts)
        is_any_behind |= part->behind_from >= 0;
    if (!is_any_behind) {
        fputs("\nNo kernel or call stops scaling.\n", out);
        return;
    }
    fprintf(out,
            "\nWhat stops scaling (mean per %s%s; the excess is over the ideal at %" PRId64 ")\n",
            rs_scaling_unit(scaling), scaling->is_per_step ? " and step" : "", last->size);
    print_in_blocks(scaling, print_parts, out);
}
