/* Divides the ranks among the processes that analyse them, by their number of rows. */
#include "analysis/graph/nodes/builder.h"

static size_t root_of(size_t *parents, size_t item) {
    while (parents[item] != item)
        item = parents[item] = parents[parents[item]];
    return item;
}

struct use {
    int32_t rank, gpu;
};
typedef RS_VECTOR(struct use) use_list;

static rs_status find_uses(const struct rs_graph *graph, use_list *uses) {
    static const enum rs_table_id tables[] = {rs_table_kernels, rs_table_copies, rs_table_memsets};
    const struct rs_trace *trace = graph->trace;
    const struct rs_team *team = graph->team;
    size_t end = rs_team_first(team, team->rank + 1, trace->process_count);
    rs_status status = RS_OK;
    struct rs_map seen = {0};
    for (size_t i = 0; i < RS_COUNT_OF(tables); i++) {
        struct rs_scanner work = rs_scanner_of(trace, tables[i], RS_BIT(rs_kernels_gpu), &status);
        for (size_t process = rs_team_first(team, team->rank, trace->process_count); process < end;
             process++) {
            struct use use = {(int32_t)RS_JOB(trace, processes, rank)[process], -1};
            RS_SCAN (&work, process) {
                if (use.gpu == rs_scanner_get(&work, rs_kernels_gpu))
                    continue;
                use.gpu = (int32_t)rs_scanner_get(&work, rs_kernels_gpu);
                if (use.gpu >= 0)
                    (void)RS_ITEM_AT(&seen, rs_label_key(0, use.gpu, use.rank), uses, use);
            }
        }
        rs_scanner_free(&work);
    }
    rs_map_free(&seen);
    return rs_team_agree(team, status);
}

/* Each group of ranks that GPUs tie together is named by its first rank. */
static size_t *find_groups(const struct rs_graph *graph, const use_list *uses) {
    size_t count = graph->rank_count + graph->trace->gpu_count;
    size_t *parents = RS_NEW(size_t, count);
    for (size_t i = 0; i < count; i++)
        parents[i] = i;
    RS_VECTOR_EACH (use, uses) {
        size_t a = root_of(parents, (size_t)use->rank);
        size_t b = root_of(parents, graph->rank_count + (size_t)use->gpu);
        parents[RS_MAX(a, b)] = RS_MIN(a, b);
    }
    return parents;
}

static void divide(const struct rs_graph *graph, size_t *groups, int64_t *owners) {
    const struct rs_trace *trace = graph->trace;
    double *weights = RS_NEW(double, graph->rank_count), total = 0, before = 0;
    for (size_t process = 0; process < trace->process_count; process++) {
        double rows = 1;
        for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++)
            if (trace->offsets[table])
                rows += (double)rs_trace_rows_of(trace, table, process);
        weights[root_of(groups, (size_t)RS_JOB(trace, processes, rank)[process])] += rows;
        total += rows;
    }
    for (size_t rank = 0; rank < graph->rank_count; rank++) {
        size_t group = root_of(groups, rank);
        owners[rank] = group < rank
                           ? owners[group]
                           : (int64_t)((before + weights[rank] / 2) / total * graph->team->size);
        before += weights[rank];
    }
    free(weights);
}

rs_status rs_assign_owners(struct rs_graph *graph) {
    const struct rs_team *team = graph->team;
    if (team->size == 1)
        return RS_OK;
    use_list uses = {0};
    rs_status status = find_uses(graph, &uses);
    RS_TEAM_JOIN(team, &uses);
    int64_t *owners = RS_NEW(int64_t, graph->rank_count);
    if (team->rank == 0) {
        size_t *groups = find_groups(graph, &uses);
        divide(graph, groups, owners);
        free(groups);
    }
    rs_team_sum(team, owners, graph->rank_count);
    for (size_t rank = 0; rank < graph->rank_count; rank++)
        graph->ranks[rank].owner = (int)owners[rank];
    free(owners);
    rs_vector_free(&uses);
    return status;
}
