/* Finds the GPUs that have more ranks than they need have. Where all are shared alike and none is
 * free, sharing is the user's choice. */
#include "analysis/diagnosis/suspects.h"
#include "base/statistics.h"

struct host {
    int64_t gpus, visible, ranks;
};

void rs_find_crowding(const struct rs_diagnosis_input *input, struct rs_suspects *suspects) {
    const int64_t *sharers = input->graph->sharers,
                  *host_of = RS_JOB(input->graph->trace, gpus, host);
    size_t count = input->graph->trace->gpu_count, used = 0;
    suspects->crowding = RS_NEW(double, count);
    suspects->idle_gpus = RS_NEW(int64_t, count);
    struct host *hosts = RS_NEW(struct host, input->graph->trace->string_count);
    double *numbers = RS_NEW(double, count);
    for (size_t gpu = 0; gpu < count; gpu++) {
        struct host *host = &hosts[host_of[gpu]];
        host->gpus++;
        host->ranks += sharers[gpu];
        host->visible = RS_MAX(host->visible, RS_JOB(input->graph->trace, gpus, visible)[gpu]);
        if (sharers[gpu])
            numbers[used++] = (double)sharers[gpu];
    }
    int64_t usual = (int64_t)rs_spread_of(numbers, used).median;
    for (size_t gpu = 0; gpu < count; gpu++) {
        const struct host *host = &hosts[host_of[gpu]];
        int64_t there = RS_MAX(host->gpus, host->visible);
        int64_t fair = RS_MIN(usual, (host->ranks + there - 1) / there);
        suspects->idle_gpus[gpu] = there - host->gpus;
        suspects->crowding[gpu] = sharers[gpu] <= fair ? 1
                                  : fair <= 1          ? 0
                                                       : (double)fair / (double)sharers[gpu];
    }
    free(numbers);
    free(hosts);
}
