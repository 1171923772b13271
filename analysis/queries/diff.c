#include "analysis/queries/diff.h"

#include "base/hash.h"

#include <math.h>
#include <string.h>

static void add(struct rs_diff_table *table, int run, const char *name, const char *label,
                double time_ns) {
    RS_ITEM_AT(&table->numbers, rs_hash_text(0, name) | 1, &table->rows,
               (struct rs_diff_row){name, label, {0}})
        ->time_ns[run] += time_ns;
}

static const char *kernel_name(const struct rs_report *report, const struct rs_finding *finding) {
    const struct rs_kernel *kernel = rs_finding_kernel(report, finding);
    return kernel ? kernel->name : "";
}

/* One cause and kernel; and some rank in common, unless it moves. */
static bool is_same_trouble(const struct rs_diff *diff, const struct rs_finding *old,
                            const struct rs_finding *new) {
    bool meet = old->pattern == RS_MOVING || new->pattern == RS_MOVING ||
                (!old->ranks.count && !new->ranks.count);
    for (size_t i = 0; i < old->ranks.count && !meet; i++)
        RS_VECTOR_EACH (rank, &new->ranks)
            meet |= *rank == old->ranks.items[i];
    return meet &&
           !strcmp(kernel_name(diff->runs[RS_BEFORE], old),
                   kernel_name(diff->runs[RS_AFTER], new)) &&
           old->cause == new->cause;
}

static struct rs_diff_pair *pair_of(struct rs_diff *diff, int run,
                                    const struct rs_finding *finding) {
    RS_VECTOR_EACH (pair, &diff->pairs)
        if (run == RS_AFTER && pair->finding[RS_BEFORE] && !pair->finding[RS_AFTER] &&
            is_same_trouble(diff, pair->finding[RS_BEFORE], finding))
            return pair;
    RS_PUSH(&diff->pairs, (struct rs_diff_pair){0});
    return RS_LAST(&diff->pairs);
}

static void add_run(struct rs_diff *diff, int run) {
    const struct rs_report *report = diff->runs[run];
    double compared = (double)RS_MAX(report->graph.compared_count, 1), calling = 0;
    for (size_t i = 0; i < report->graph.rank_count; i++)
        calling += report->graph.ranks[i].selected && report->graph.ranks[i].has_data;
    for (size_t i = 0; i < RS_WAIT_STATES; i++)
        if (report->waiting.states_ns[i] > 0)
            add(&diff->tables[RS_DIFF_WAITING], run, rs_wait_names[i].label, rs_wait_names[i].label,
                report->waiting.states_ns[i] / compared);
    RS_VECTOR_EACH (kernel, &report->kernels.all)
        add(&diff->tables[RS_DIFF_KERNELS], run, kernel->name, kernel->short_name, kernel->most_ns);
    RS_VECTOR_EACH (site, &report->call_sites) {
        const char *function = report->trace->strings[site->function];
        add(&diff->tables[RS_DIFF_MPI_CALLS], run, function, function,
            site->time_ns / RS_MAX(calling, 1));
    }
    RS_VECTOR_EACH (finding, &report->diagnosis.findings)
        pair_of(diff, run, finding)->finding[run] = finding;
}

static int by_falling_change(const struct rs_diff_row *a, const struct rs_diff_row *b) {
    return fabs(rs_diff_change(a)) != fabs(rs_diff_change(b))
               ? RS_COMPARE(fabs(rs_diff_change(b)), fabs(rs_diff_change(a)))
               : strcmp(a->name, b->name);
}

struct rs_diff rs_diff_of(const struct rs_report *before, const struct rs_report *after) {
    struct rs_diff diff = {
        .runs = {before, after},
        {[RS_DIFF_WAITING] = {.key = "waiting", "Waiting (mean per rank)"},
         [RS_DIFF_KERNELS] = {.key = "kernels", "Kernels (on the rank with most)"},
         [RS_DIFF_MPI_CALLS] = {.key = "mpi", "MPI calls (mean per rank)"}}};
    for (int run = 0; run < RS_RUNS; run++)
        diff.loops[run] = rs_loop_of(&diff.runs[run]->graph, &diff.runs[run]->steps);
    diff.has_same_loop = rs_is_same_loop(&diff.loops[RS_BEFORE], &diff.loops[RS_AFTER]);
    if (before->team->rank != 0)
        return diff;
    add_run(&diff, RS_BEFORE);
    add_run(&diff, RS_AFTER);
    for (struct rs_diff_table *table = diff.tables; table < diff.tables + RS_DIFF_TABLES; table++)
        rs_vector_sort(&table->rows, by_falling_change);
    return diff;
}

void rs_diff_free(struct rs_diff *diff) {
    for (struct rs_diff_table *table = diff->tables; table < diff->tables + RS_DIFF_TABLES;
         table++) {
        rs_vector_free(&table->rows);
        rs_map_free(&table->numbers);
    }
    rs_vector_free(&diff->pairs);
    for (int run = 0; run < RS_RUNS; run++)
        rs_loop_free(&diff->loops[run]);
}
