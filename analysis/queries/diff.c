#include "analysis/queries/diff.h"

#include "analysis/render/phrases.h"
#include "base/hash.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

enum { BEFORE, AFTER, RUNS, MOST_ROWS = 8 };

struct row {
    const char *name, *label;
    double time_ns[RUNS];
};

struct table {
    const char *key, *title;
    RS_VECTOR(struct row) rows; /* the largest change first */
    struct rs_map numbers;
};

/* One finding in either run, or both. */
struct pair {
    const struct rs_finding *finding[RUNS];
    const char *title; /* the later one's */
};

enum { WAITING, KERNELS, MPI_CALLS, TABLES };

struct diff {
    const struct rs_report *runs[RUNS];
    struct table tables[TABLES];
    RS_VECTOR(struct pair) pairs;
    const char *caution; /* or NULL */
};

static void add(struct table *table, int run, const char *name, const char *label, double time_ns) {
    RS_ITEM_AT(&table->numbers, rs_hash_text(0, name) | 1, &table->rows,
               (struct row){name, label, {0}})
        ->time_ns[run] += time_ns;
}

static const char *kernel_name(const struct rs_finding *finding) {
    return finding->kernel ? finding->kernel->name : "";
}

/* One cause and kernel; and some rank in common, unless it moves. */
static bool is_same_trouble(const struct rs_finding *old, const struct rs_finding *new) {
    bool meet = old->pattern == RS_MOVING || new->pattern == RS_MOVING ||
                (!old->ranks.count && !new->ranks.count);
    for (size_t i = 0; i < old->ranks.count && !meet; i++)
        RS_VECTOR_EACH (rank, &new->ranks)
            meet |= *rank == old->ranks.items[i];
    return meet && !strcmp(kernel_name(old), kernel_name(new)) && old->cause == new->cause;
}

static struct pair *pair_of(struct diff *diff, int run, const struct rs_finding *finding) {
    RS_VECTOR_EACH (pair, &diff->pairs)
        if (run == AFTER && pair->finding[BEFORE] && !pair->finding[AFTER] &&
            is_same_trouble(pair->finding[BEFORE], finding))
            return pair;
    RS_PUSH(&diff->pairs, (struct pair){0});
    return RS_LAST(&diff->pairs);
}

static void add_run(struct diff *diff, int run) {
    const struct rs_report *report = diff->runs[run];
    double compared = (double)RS_MAX(report->graph.compared_count, 1), calling = 0;
    for (size_t i = 0; i < report->graph.rank_count; i++)
        calling += report->graph.ranks[i].selected && report->graph.ranks[i].has_data;
    for (size_t i = 0; i < RS_WAIT_STATES; i++)
        if (report->waits_ns[i] > 0)
            add(&diff->tables[WAITING], run, rs_wait_names[i].label, rs_wait_names[i].label,
                report->waits_ns[i] / compared);
    RS_VECTOR_EACH (kernel, &report->kernels)
        add(&diff->tables[KERNELS], run, kernel->name, kernel->short_name, kernel->most_ns);
    RS_VECTOR_EACH (site, &report->call_sites) {
        const char *function = report->trace->strings[site->function];
        add(&diff->tables[MPI_CALLS], run, function, function, site->time_ns / RS_MAX(calling, 1));
    }
    RS_VECTOR_EACH (finding, &report->findings) {
        struct pair *pair = pair_of(diff, run, finding);
        pair->finding[run] = finding;
        pair->title = finding->title;
    }
}

static double change_of(const struct row *row) {
    return row->time_ns[AFTER] - row->time_ns[BEFORE];
}

static int by_falling_change(const void *left, const void *right) {
    const struct row *a = left, *b = right;
    return fabs(change_of(a)) != fabs(change_of(b))
               ? RS_COMPARE(fabs(change_of(b)), fabs(change_of(a)))
               : strcmp(a->name, b->name);
}

static const char *fate_of(const struct pair *pair) {
    return !pair->finding[AFTER] ? "gone" : !pair->finding[BEFORE] ? "new" : "remains";
}

static bool has_steps(const struct rs_report *report) {
    return report->steps.source != RS_NO_STEPS;
}

static double step_ns(const struct rs_report *report) {
    return (double)report->steps.steady_ns / (double)report->steps.count;
}

static const char *find_caution(const struct rs_report *before, const struct rs_report *after) {
    if (!before->nothing_missing || !after->nothing_missing)
        return "Data is missing, so a finding that seems gone or new may not be.";
    if (before->graph.rank_count != after->graph.rank_count)
        return "The runs have different numbers of ranks.";
    if (has_steps(before) && has_steps(after) &&
        llabs(before->steps.count - after->steps.count) > 2)
        return "The runs have different numbers of steps; compare the time per step.";
    return NULL;
}

static json_t *run_json(const struct rs_report *report) {
    return json_pack("{so sI sI so so sI so so}", "file", rs_json_text(report->trace->path),
                     "ranks", (json_int_t)report->graph.rank_count, "run_ns",
                     (json_int_t)report->graph.reported_ns, "steps",
                     rs_json_number(has_steps(report) ? report->steps.count : -1), "step_ns",
                     rs_json_number(has_steps(report) ? rs_whole(step_ns(report)) : -1), "lost_ns",
                     (json_int_t)report->lost_ns, "efficiency", rs_json_efficiency(report),
                     "warnings", rs_json_warnings(report));
}

static json_t *json_of(const struct diff *diff) {
    json_t *findings = json_array();
    RS_VECTOR_EACH (pair, &diff->pairs) {
        json_t *sides[RUNS];
        for (int run = 0; run < RUNS; run++)
            sides[run] = pair->finding[run] ? rs_json_finding(diff->runs[run], pair->finding[run])
                                            : json_null();
        findings =
            rs_json_append(findings, json_pack("{ss so so}", "status", fate_of(pair), "before",
                                               sides[BEFORE], "after", sides[AFTER]));
    }
    json_int_t change_ns =
        diff->runs[AFTER]->graph.reported_ns - diff->runs[BEFORE]->graph.reported_ns;
    json_t *root = json_pack("{so so sI so so}", "before", run_json(diff->runs[BEFORE]), "after",
                             run_json(diff->runs[AFTER]), "change_ns", change_ns, "warnings",
                             json_pack("[s*]", diff->caution), "findings", findings);
    for (const struct table *table = diff->tables; table < diff->tables + TABLES; table++) {
        json_t *rows = json_array();
        RS_VECTOR_EACH (row, &table->rows)
            rows = rs_json_append(rows,
                                  json_pack("{ss sI sI}", "name", row->name, "before_ns",
                                            (json_int_t)rs_whole(row->time_ns[BEFORE]), "after_ns",
                                            (json_int_t)rs_whole(row->time_ns[AFTER])));
        json_object_set_new(root, table->key, rs_non_null(rows));
    }
    return root;
}

static void print_change(const char *what, double before_ns, double after_ns, FILE *out) {
    fprintf(out, "%s takes %s instead of %s", what, RS_TIME_TEXT(after_ns),
            RS_TIME_TEXT(before_ns));
    if (before_ns > 0 && after_ns != before_ns)
        fprintf(out, ": %.1f%% %s", 100 * fabs(after_ns / before_ns - 1),
                after_ns < before_ns ? "less" : "more");
    fputs(".\n", out);
}

static void print_row(const struct row *row, FILE *out) {
    double change_ns = change_of(row);
    char change[sizeof(struct rs_phrase) + 1];
    snprintf(change, sizeof change, "%s%s",
             change_ns < 0   ? "-"
             : change_ns > 0 ? "+"
                             : "",
             RS_TIME_TEXT(fabs(change_ns)));
    fprintf(out, "  %9s %9s %9s  %s\n", RS_TIME_TEXT(row->time_ns[BEFORE]),
            RS_TIME_TEXT(row->time_ns[AFTER]), change,
            rs_phrase_kernel(row->label, RS_TEXT_WIDTH - 33).text);
}

static void print_text(const struct diff *diff, FILE *out) {
    const struct rs_report *before = diff->runs[BEFORE], *after = diff->runs[AFTER];
    rs_report_print_heading(before, out);
    rs_report_print_heading(after, out);
    if (diff->caution)
        rs_text_print_wrapped("Warning: ", diff->caution, out);
    fputc('\n', out);
    print_change("The run", (double)before->graph.reported_ns, (double)after->graph.reported_ns,
                 out);
    if (has_steps(before) && has_steps(after))
        print_change("A step", step_ns(before), step_ns(after), out);
    if (diff->pairs.count)
        fprintf(out, "\nFindings\n  %9s %9s\n", "before", "after");
    RS_VECTOR_EACH (pair, &diff->pairs) {
        const struct rs_finding *old = pair->finding[BEFORE], *new = pair->finding[AFTER];
        fprintf(out, "  %9s %9s  %-8s %s\n", old ? RS_TIME_TEXT(old->lost_ns) : "-",
                new ? RS_TIME_TEXT(new->lost_ns) : "-", fate_of(pair), pair->title);
    }
    fprintf(out, "\nEfficiency (1 is ideal)\n  %9s %9s\n", "before", "after");
    for (size_t i = 0; i < RS_EFFICIENCY_COUNT; i++)
        if (!isnan(before->efficiency[i]) && !isnan(after->efficiency[i]))
            fprintf(out, "  %9.2f %9.2f  %s\n", before->efficiency[i], after->efficiency[i],
                    rs_efficiency_names[i].label);
    for (const struct table *table = diff->tables; table < diff->tables + TABLES; table++) {
        if (table->rows.count)
            fprintf(out, "\n%s\n  %9s %9s %9s\n", table->title, "before", "after", "change");
        for (size_t i = 0; i < RS_MIN(table->rows.count, MOST_ROWS); i++)
            print_row(&table->rows.items[i], out);
    }
}

static struct diff compare(const struct rs_report *before, const struct rs_report *after) {
    struct diff diff = {{before, after},
                        {[WAITING] = {.key = "waiting", "Waiting (mean per rank)"},
                         [KERNELS] = {.key = "kernels", "Kernels (on the rank with most)"},
                         [MPI_CALLS] = {.key = "mpi", "MPI calls (mean per rank)"}},
                        .caution = find_caution(before, after)};
    add_run(&diff, BEFORE);
    add_run(&diff, AFTER);
    for (struct table *table = diff.tables; table < diff.tables + TABLES; table++)
        rs_vector_sort(&table->rows, by_falling_change);
    return diff;
}

static void free_diff(struct diff *diff) {
    for (struct table *table = diff->tables; table < diff->tables + TABLES; table++) {
        rs_vector_free(&table->rows);
        rs_map_free(&table->numbers);
    }
    rs_vector_free(&diff->pairs);
}

void rs_diff_print_text(const struct rs_report *before, const struct rs_report *after, FILE *out) {
    struct diff diff = compare(before, after);
    print_text(&diff, out);
    free_diff(&diff);
}

json_t *rs_diff_json(const struct rs_report *before, const struct rs_report *after) {
    struct diff diff = compare(before, after);
    json_t *root = json_of(&diff);
    free_diff(&diff);
    return root;
}
