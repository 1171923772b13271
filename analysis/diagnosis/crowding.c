/* Finds the GPUs that have more ranks than they need have. Where all are shared alike and none is
 * free, sharing is the user's choice. */
#include "analysis/diagnosis/cases.h"
#include "base/statistics.h"

struct host {
    int64_t gpus, visible, ranks;
};

/* Returns by GPU how many on its host its ranks could see, and none used. */
static int64_t *judge_gpus(struct rs_search *search) {
    const int64_t *sharers = search->graph->sharers,
                  *host_of = RS_JOB(search->graph->trace, gpus, host);
    size_t count = search->graph->trace->gpu_count, used = 0;
    search->crowding = RS_NEW(double, count);
    int64_t *idle_gpus = RS_NEW(int64_t, count);
    struct host *hosts = RS_NEW(struct host, search->graph->trace->string_count);
    double *numbers = RS_NEW(double, count);
    for (size_t gpu = 0; gpu < count; gpu++) {
        struct host *host = &hosts[host_of[gpu]];
        host->gpus++;
        host->ranks += sharers[gpu];
        host->visible = RS_MAX(host->visible, RS_JOB(search->graph->trace, gpus, visible)[gpu]);
        if (sharers[gpu])
            numbers[used++] = (double)sharers[gpu];
    }
    int64_t usual = (int64_t)rs_spread_of(numbers, used).median;
    for (size_t gpu = 0; gpu < count; gpu++) {
        const struct host *host = &hosts[host_of[gpu]];
        int64_t there = RS_MAX(host->gpus, host->visible);
        int64_t fair = RS_MIN(usual, (host->ranks + there - 1) / there);
        idle_gpus[gpu] = there - host->gpus;
        search->crowding[gpu] = sharers[gpu] <= fair ? 1
                                : fair <= 1          ? 0
                                                     : (double)fair / (double)sharers[gpu];
    }
    free(numbers);
    free(hosts);
    return idle_gpus;
}

/* A suspect's own figure is the number of idle GPUs. */
void rs_find_crowding(struct rs_search *search) {
    const struct rs_graph *graph = search->graph;
    int64_t *idle_gpus = judge_gpus(search);
    struct rs_suspect *suspects = RS_NEW(struct rs_suspect, graph->rank_count);
    RS_VECTOR_EACH (own, &graph->own) {
        int32_t gpu = rs_main_gpu(graph, own);
        if (gpu < 0 || search->crowding[gpu] == 1 || !graph->ranks[own->rank].compared ||
            graph->compared_count < 2)
            continue;
        suspects[own->rank] = (struct rs_suspect){.gpu = gpu, .own = idle_gpus[gpu]};
        RS_EACH_ACTIVITY (kernel, graph, own)
            suspects[own->rank].excess_ns += kernel->kind == RS_NODE_KERNEL ? kernel->time_ns : 0;
    }
    rs_add_cases(search, suspects, (struct rs_case){.finding.cause = RS_SHARED_GPU});
    free(idle_gpus);
}
