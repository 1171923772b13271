#include "analysis/queries/whatif.h"

#include "analysis/replay/replay.h"
#include "analysis/support/exchange.h"
#include "analysis/trace/symbols.h"

/* By string number. The caller frees it. */
static bool *find_kernels(const struct rs_trace *trace, const char *name) {
    bool *found = RS_NEW(bool, trace->string_count);
    for (size_t i = 0; i < trace->string_count; i++)
        found[i] = rs_symbol_is_named(trace->strings[i], name);
    return found;
}

static rs_status check_kernels(const struct rs_graph *graph, const bool *found, const char *name) {
    int64_t launches[2] = {0}; /* on other ranks, and on the chosen ones */
    RS_VECTOR_EACH (activity, &graph->activities)
        if (activity->kind == RS_NODE_KERNEL && found[activity->name])
            launches[graph->ranks[activity->rank].selected] += activity->count;
    rs_team_sum(graph->team, launches, 2);
    if (launches[true])
        return RS_OK;
    return rs_fail("%s has no compute kernel named '%s'%s; rankscope report lists the kernels",
                   graph->trace->path, name, launches[false] ? " on the chosen ranks" : "");
}

/* Noise grows with the work. But where a rank has hardly any, the ratio is all error. */
static double with_noise(double new_ns, double measured_ns, double expected_ns) {
    return expected_ns > measured_ns / 2 && expected_ns < 2 * measured_ns
               ? new_ns * measured_ns / expected_ns
               : RS_MAX(new_ns + measured_ns - expected_ns, 0);
}

/* Each rank gets the mean of the ranks that have such work. A category that a rank lacks cannot be
 * given to it, so with `as_one` the rank's others make up for it. Noise stays as it was. */
static void balance(const struct rs_graph *graph, const struct rs_loads *loads, uint32_t categories,
                    bool as_one) {
    int64_t takers[RS_MOST_CATEGORIES] = {0};
    for (size_t own = 0; own < graph->own.count; own++) {
        for (size_t i = 0; i < loads->categories; i++) {
            bool takes = false;
            for (size_t group = 0; group < loads->groups; group++)
                takes |= loads->cells[rs_cell(loads, own, group) + i] > 0;
            takers[i] += takes;
        }
    }
    rs_team_sum(graph->team, takers, RS_MOST_CATEGORIES);
    double *excess = RS_NEW(double, loads->groups);
    for (size_t own = 0; own < graph->own.count; own++) {
        for (size_t i = 0; i < loads->categories; i++) {
            if (!(categories >> i & 1))
                continue;
            rs_find_excess(loads, own, i, 0, excess);
            for (size_t group = 0; group < loads->groups; group++) {
                const double *mean = &loads->mean[rs_cell(loads, 0, group)];
                const float *cell = &loads->cells[rs_cell(loads, own, group)];
                double all = 0, present = 0;
                for (size_t other = 0; as_one && other < loads->categories; other++) {
                    all += categories >> other & 1 ? mean[other] : 0;
                    present += categories >> other & 1 && cell[other] > 0 ? mean[other] : 0;
                }
                double share =
                    as_one ? all / present : (double)graph->compared_count / (double)takers[i];
                double expected = loads->typical[rs_cell(loads, 0, group) + i] + excess[group];
                if (cell[i] > 0 && mean[i] > 0)
                    loads->factors[rs_cell(loads, own, group) + i] =
                        (float)(with_noise(share * mean[i], cell[i], expected) / cell[i]);
            }
        }
    }
    free(excess);
}

bool *rs_balanced_kernels(const struct rs_trace *trace, const struct rs_question *question) {
    return question->balanced_kernel ? find_kernels(trace, question->balanced_kernel) : NULL;
}

rs_status rs_predict(struct rs_graph *graph, struct rs_loads *loads,
                     const struct rs_question *question, const bool *balanced, int64_t *saved_ns) {
    rs_status status = balanced ? check_kernels(graph, balanced, question->balanced_kernel) : RS_OK;
    uint32_t categories = 0, *remedies = RS_NEW(uint32_t, graph->own.count);
    for (size_t i = RS_FIRST_HOST_LOAD; question->balance && i < loads->categories; i++)
        if (!balanced || (i >= loads->first_kernel && loads->names[i].name >= 0 &&
                          balanced[loads->names[i].name]))
            categories |= UINT32_C(1) << i;
    balance(graph, loads, categories, !balanced);
    for (size_t own = 0; own < graph->own.count; own++)
        remedies[own] = categories;

    double *scales = RS_NEW(double, graph->trace->string_count);
    for (size_t i = 0; i < graph->trace->string_count; i++)
        scales[i] = 1;
    RS_VECTOR_EACH (scaling, &question->scalings) {
        bool *scaled = find_kernels(graph->trace, scaling->kernel);
        status = status == RS_OK ? check_kernels(graph, scaled, scaling->kernel) : status;
        for (size_t i = 0; i < graph->trace->string_count; i++)
            scales[i] *= scaled[i] ? scaling->factor : 1;
        free(scaled);
    }
    struct rs_change change = {loads, remedies, scales, NULL, question->ideal_network};
    if (status == RS_OK)
        rs_replay(graph, &change, 1, saved_ns);
    /* Host code that a longer kernel hides looks like less of it, and is then best left alone. */
    uint32_t kernels = categories >> loads->first_kernel << loads->first_kernel;
    if (status == RS_OK && graph->trace->gpu_count && kernels != categories) {
        balance(graph, loads, kernels, true);
        for (size_t own = 0; own < graph->own.count; own++)
            remedies[own] = kernels;
        int64_t kernels_ns;
        rs_replay(graph, &change, 1, &kernels_ns);
        *saved_ns = RS_MAX(*saved_ns, kernels_ns);
    }
    free(scales);
    free(remedies);
    return status;
}
