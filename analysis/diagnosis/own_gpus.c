/* Compares the GPUs of a rank that has several with each other, kernel by kernel. */
#include "analysis/diagnosis/cases.h"
#include "analysis/support/thresholds.h"
#include "base/statistics.h"

#include <string.h>

struct load {
    double time_ns, blocks;
};

/* One rank's kernels in the steps. Each table has a row for each kernel's name. */
struct table {
    struct rs_map gpus, names; /* to their positions */
    size_t gpu_count, name_count;
    struct load *loads;   /* a column for each GPU */
    struct load *typical; /* one column */
    double *totals_ns;    /* by GPU */
    double typical_ns;    /* among those */
};

static size_t position_in(struct rs_map *map, int32_t number, size_t *count) {
    int64_t position = rs_map_position(map, rs_map_key32(number), *count);
    rs_require(position < 0 ? RS_FAILED : RS_OK);
    *count += (size_t)position == *count;
    return (size_t)position;
}

static bool is_compared(const struct rs_activity *activity) {
    return activity->kind == RS_NODE_KERNEL && activity->count && activity->gpu >= 0;
}

static size_t cell_of(struct table *table, const struct rs_activity *kernel) {
    size_t gpu = position_in(&table->gpus, kernel->gpu, &table->gpu_count);
    return position_in(&table->names, kernel->name, &table->name_count) * table->gpu_count + gpu;
}

/* The lower median, so that one of two can stand out. */
static double typical_of(double *values, size_t count) {
    return rs_select(values, count, (count - 1) / 2);
}

/* `loads` is by activity, from the rank's first. A GPU with next to no work is left out, such as
 * the first one, on which libraries start. */
static struct table table_of(const struct rs_graph *graph, const struct rs_own_rank *own,
                             const struct load *loads) {
    const struct rs_activity *first = graph->activities.items + own->first_activity;
    struct table table = {.gpu_count = 0};
    double *busy_ns = RS_NEW(double, graph->trace->gpu_count), most_ns = 0;
    RS_EACH_ACTIVITY (kernel, graph, own)
        if (is_compared(kernel))
            busy_ns[kernel->gpu] += loads[kernel - first].time_ns;
    for (size_t gpu = 0; gpu < graph->trace->gpu_count; gpu++)
        most_ns = RS_MAX(most_ns, busy_ns[gpu]);
    RS_EACH_ACTIVITY (kernel, graph, own)
        if (is_compared(kernel) && busy_ns[kernel->gpu] > RS_LEAST_SHARE_OF_GPU * most_ns)
            cell_of(&table, kernel);
    free(busy_ns);
    table.loads = RS_NEW(struct load, table.name_count * table.gpu_count);
    table.typical = RS_NEW(struct load, table.name_count);
    table.totals_ns = RS_NEW(double, table.gpu_count);
    RS_EACH_ACTIVITY (kernel, graph, own)
        if (is_compared(kernel) && rs_map_find(&table.gpus, rs_map_key32(kernel->gpu)))
            table.loads[cell_of(&table, kernel)] = loads[kernel - first];
    return table;
}

static void find_typical(struct table *table) {
    size_t count = table->gpu_count;
    double *values = RS_NEW(double, 2 * count);
    for (size_t name = 0; name < table->name_count; name++) {
        for (size_t gpu = 0; gpu < count; gpu++) {
            table->totals_ns[gpu] += values[gpu] = table->loads[name * count + gpu].time_ns;
            values[count + gpu] = table->loads[name * count + gpu].blocks;
        }
        table->typical[name] =
            (struct load){typical_of(values, count), typical_of(values + count, count)};
    }
    memcpy(values, table->totals_ns, count * sizeof *values);
    table->typical_ns = typical_of(values, count);
    free(values);
}

struct verdict {
    double excess_ns, gross_ns; /* the second leaves out the kernels of which it has less */
    size_t worst_name;
    bool is_slower; /* in several kernels of weight, and in all of those, with no more blocks */
};

static struct verdict judge_gpu(const struct table *table, size_t gpu) {
    struct verdict verdict = {.excess_ns = table->totals_ns[gpu] - table->typical_ns};
    size_t weighty = 0, slowed = 0;
    double most_ns = 0;
    for (size_t name = 0; name < table->name_count; name++) {
        struct load own = table->loads[name * table->gpu_count + gpu],
                    typical = table->typical[name];
        double excess_ns = RS_MAX(own.time_ns - typical.time_ns, 0);
        verdict.gross_ns += excess_ns;
        verdict.worst_name = excess_ns > most_ns ? name : verdict.worst_name;
        most_ns = RS_MAX(most_ns, excess_ns);
        bool is_weighty =
            RS_MAX(own.time_ns, typical.time_ns) > RS_WEIGHTY_KERNEL * table->typical_ns;
        weighty += is_weighty;
        slowed += is_weighty && excess_ns > RS_CHANCE_SLOWDOWN * typical.time_ns &&
                  own.blocks <= RS_EQUAL_COUNTS * typical.blocks;
    }
    verdict.is_slower = weighty > 1 && slowed == weighty;
    if (verdict.excess_ns < RS_LEAST_OWN_GPU_EXCESS * table->typical_ns || verdict.gross_ns <= 0)
        verdict.excess_ns = 0;
    return verdict;
}

/* `suspects` are the rank's among those with more work, and with a slower GPU. */
static void examine(struct rs_search *search, const struct rs_own_rank *own, struct table *table,
                    struct rs_suspect *suspects[2]) {
    find_typical(table);
    struct verdict *verdicts = RS_NEW(struct verdict, table->gpu_count), *worst = verdicts;
    double mean_ns = 0;
    for (size_t gpu = 0; gpu < table->gpu_count; gpu++) {
        verdicts[gpu] = judge_gpu(table, gpu);
        worst = verdicts[gpu].excess_ns > worst->excess_ns ? &verdicts[gpu] : worst;
        mean_ns += table->totals_ns[gpu] / (double)table->gpu_count;
    }
    RS_EACH_ACTIVITY (kernel, search->graph, own) {
        if (!is_compared(kernel) || !rs_map_find(&table->gpus, rs_map_key32(kernel->gpu)))
            continue;
        size_t cell = cell_of(table, kernel), name = cell / table->gpu_count,
               gpu = cell % table->gpu_count;
        const struct verdict *verdict = &verdicts[gpu];
        double own_ns = table->loads[cell].time_ns, typical_ns = table->typical[name].time_ns;
        struct rs_gpu_factors *factors =
            &search->remedies.among_gpus[kernel - search->graph->activities.items];
        factors->even = (float)(mean_ns / table->totals_ns[gpu]);
        if (verdict->excess_ns && own_ns > typical_ns)
            factors->cut = (float)(1 - RS_MIN(verdict->excess_ns / verdict->gross_ns, 1) *
                                           (own_ns - typical_ns) / own_ns);
        if (verdict == worst && name == worst->worst_name)
            *suspects[worst->is_slower] = (struct rs_suspect){
                .excess_ns = rs_whole(worst->excess_ns),
                .gpu = kernel->gpu,
                .detail = RS_AMONG_OWN_GPUS,
                .own = rs_whole(worst->is_slower ? table->totals_ns[gpu] : own_ns),
                .typical = rs_whole(worst->is_slower ? table->typical_ns : typical_ns),
                .name = kernel->name,
                .site = -1};
    }
    free(verdicts);
}

/* Returns whether it has several GPUs that work. */
static bool compare_rank(struct rs_search *search, const struct rs_own_rank *own,
                         struct rs_suspect *suspects[2]) {
    const struct rs_graph *graph = search->graph;
    struct load *loads = RS_NEW(struct load, own->end_activity - own->first_activity);
    RS_EACH_NODE (node, graph, own) {
        if (node->kind != RS_NODE_KERNEL || !node->step || (node->flags & RS_NODE_OUTSIDE))
            continue;
        loads[node->activity - own->first_activity].time_ns += rs_kernel_own_ns(graph, node);
        loads[node->activity - own->first_activity].blocks += node->amount;
    }
    struct table table = table_of(graph, own, loads);
    if (table.gpu_count > 1)
        examine(search, own, &table, suspects);
    free(loads);
    free(table.loads);
    free(table.typical);
    free(table.totals_ns);
    rs_map_free(&table.gpus);
    rs_map_free(&table.names);
    return table.gpu_count > 1;
}

static bool has_several_gpus(const struct rs_graph *graph, const struct rs_own_rank *own) {
    int32_t main_gpu = rs_main_gpu(graph, own);
    RS_EACH_ACTIVITY (kernel, graph, own)
        if (is_compared(kernel) && kernel->gpu != main_gpu)
            return graph->ranks[own->rank].compared;
    return false;
}

void rs_compare_own_gpus(struct rs_search *search) {
    const struct rs_graph *graph = search->graph;
    struct rs_gpu_factors *factors = search->remedies.among_gpus =
        RS_NEW(struct rs_gpu_factors, graph->activities.count);
    for (size_t i = 0; i < graph->activities.count; i++)
        factors[i] = (struct rs_gpu_factors){1, 1};
    struct rs_suspect *heavy = RS_NEW(struct rs_suspect, graph->rank_count),
                      *slow = RS_NEW(struct rs_suspect, graph->rank_count);
    int64_t ranks = 0;
    RS_VECTOR_EACH (own, &graph->own)
        ranks +=
            has_several_gpus(graph, own) &&
            compare_rank(search, own, (struct rs_suspect *[]){&heavy[own->rank], &slow[own->rank]});
    rs_team_sum(graph->team, &ranks, 1);
    if (!ranks) {
        free(heavy);
        free(slow);
        free(factors);
        search->remedies.among_gpus = NULL;
        return;
    }
    rs_add_cases(search, heavy,
                 (struct rs_case){.finding.cause = RS_MORE_WORK,
                                  .fixes = {RS_FIX_CUT_GPUS, RS_FIX_SPREAD_GPUS}});
    rs_add_cases(search, slow,
                 (struct rs_case){.finding.cause = RS_SLOWER_GPU, .fixes = {RS_FIX_CUT_GPUS}});
}
