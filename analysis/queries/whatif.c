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

/* The diagnosis has the balance of all work, so that the report and the prediction agree. */
static struct rs_balance find_balance(const struct rs_diagnosis_input *input,
                                      const bool *balanced) {
    rs_find_work(input->graph, input->roles, input->steps, balanced, input->work);
    if (balanced) {
        uint32_t categories = 0;
        for (size_t i = input->work->first_kernel; i + 1 < input->work->categories; i++)
            categories |= (uint32_t)balanced[input->work->names[i].name] << i;
        return rs_balance_kernels(input, categories);
    }
    struct rs_diagnosis diagnosis = rs_diagnose(input);
    struct rs_balance balance = diagnosis.balance;
    diagnosis.balance = (struct rs_balance){0};
    rs_diagnosis_free(&diagnosis);
    return balance;
}

bool *rs_balanced_kernels(const struct rs_trace *trace, const struct rs_question *question) {
    return question->balanced_kernel ? find_kernels(trace, question->balanced_kernel) : NULL;
}

rs_status rs_predict(const struct rs_diagnosis_input *input, const struct rs_question *question,
                     const bool *balanced, int64_t *saved_ns) {
    struct rs_graph *graph = input->graph;
    rs_status status = balanced ? check_kernels(graph, balanced, question->balanced_kernel) : RS_OK;
    double *scales = RS_NEW(double, graph->trace->string_count);
    for (size_t i = 0; i < graph->trace->string_count; i++)
        scales[i] = 1;
    RS_VECTOR_EACH (scale, &question->scales) {
        bool *scaled = find_kernels(graph->trace, scale->kernel);
        status = status == RS_OK ? check_kernels(graph, scaled, scale->kernel) : status;
        for (size_t i = 0; i < graph->trace->string_count; i++)
            scales[i] *= scaled[i] ? scale->factor : 1;
        free(scaled);
    }
    struct rs_balance balance = {0};
    if (status == RS_OK && question->balance)
        balance = find_balance(input, balanced);
    struct rs_change change = {&balance.remedies, balance.fixes, scales, NULL,
                               question->ideal_network};
    if (status == RS_OK) {
        rs_replay(graph, &change, 1, saved_ns);
        *saved_ns += balance.farms_ns;
    }
    /* Nobody would keep a balance that made the run longer. */
    if (status == RS_OK && *saved_ns < 0 && !question->scales.count)
        *saved_ns = 0;
    rs_balance_free(&balance);
    free(scales);
    return status;
}
