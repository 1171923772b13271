#include "analysis/trace/cores.h"

#include "analysis/support/allocation.h"
#include "analysis/support/amounts.h"
#include "analysis/support/thresholds.h"
#include "analysis/trace/scanner.h"

static void add_row(const struct rs_scanner *rows, struct rs_span time, struct rs_core_use *use) {
    struct rs_span span = rs_scanner_span(rows), inside = rs_span_clip(span, time);
    if (!rs_span_length(inside))
        return;
    double share = (double)rs_span_length(inside) / (double)rs_span_length(span);
    const int columns[] = {RS_COLUMN_DURATION, rs_cpu_use_running, rs_cpu_use_queued,
                           rs_cpu_use_process, rs_cpu_use_preemptions};
    int64_t *sums[] = {&use->time_ns, &use->running_ns, &use->queued_ns, &use->process_ns,
                       &use->preemptions};
    for (size_t i = 0; i < RS_COUNT_OF(columns); i++)
        *sums[i] =
            rs_add_saturating(*sums[i], rs_whole(share * (double)rs_scanner_get(rows, columns[i])));
    use->cores = rs_scanner_get(rows, rs_cpu_use_cores);
    use->usable_cores = rs_scanner_get(rows, rs_cpu_use_usable_cores);
    use->gpu_cores = rs_scanner_get(rows, rs_cpu_use_gpu_cores);
}

/* Of a list such as "0-3,8". `lists` is by string. */
static const rs_spans *cores_in(const struct rs_trace *trace, int64_t string, rs_spans *lists) {
    rs_spans *list = &lists[string];
    if (list->count)
        return list;
    for (char *at = trace->strings[string]; *at >= '0' && *at <= '9'; at += *at == ',') {
        int64_t first = (uint16_t)strtol(at, &at, 10),
                last = *at == '-' ? (uint16_t)strtol(at + 1, &at, 10) : first;
        RS_PUSH(list, (struct rs_span){first, RS_MAX(first, last) + 1});
    }
    rs_spans_merge(list);
    return list;
}

static int64_t count_common(const rs_spans *a, const rs_spans *b) {
    int64_t count = 0;
    RS_VECTOR_EACH (span, a)
        count += rs_spans_within(b, *span);
    return count;
}

/* `first` to `end` are the ranks of its host. Those share its cores that have no others. */
static void judge(const struct rs_trace *trace, const int32_t *first, const int32_t *end,
                  int32_t rank, rs_spans *lists, struct rs_core_use *uses) {
    struct rs_core_use *use = &uses[rank];
    const rs_spans *own = cores_in(trace, use->cores, lists),
                   *near = cores_in(trace, use->gpu_cores, lists),
                   *usable = cores_in(trace, use->usable_cores, lists);
    use->core_count = rs_spans_within(own, RS_ALL_TIME);
    use->is_far_from_gpu = own->count && !count_common(own, near) && count_common(usable, near);
    if (!own->count ||
        (double)use->queued_ns <
            RS_LEAST_QUEUED_OF_READY * ((double)use->queued_ns + (double)use->running_ns) ||
        (double)use->queued_ns < RS_LEAST_QUEUED_OF_RUN * (double)use->time_ns)
        return;
    for (const int32_t *other = end; other-- > first;) {
        const rs_spans *theirs = cores_in(trace, uses[*other].cores, lists);
        bool shares =
            theirs->count && count_common(theirs, own) == rs_spans_within(theirs, RS_ALL_TIME);
        use->sharers += shares;
        use->first_rank = shares ? *other : use->first_rank;
    }
    bool is_bound = use->core_count < rs_spans_within(usable, RS_ALL_TIME);
    use->sharing =
        use->sharers > use->core_count ? (is_bound ? RS_BOUND_TOGETHER : RS_TOO_FEW_CORES)
        : is_bound && use->process_ns - use->running_ns >= use->queued_ns / 2 ? RS_OWN_THREADS
                                                                              : RS_OWN_CORES;
}

static int by_host(const void *left, const void *right, void *hosts) {
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    int order = RS_COMPARE(((const int64_t *)hosts)[a], ((const int64_t *)hosts)[b]);
    return order ? order : RS_COMPARE(a, b);
}

static void judge_all(const struct rs_trace *trace, struct rs_core_use *uses) {
    int64_t *hosts = RS_JOB(trace, processes, host);
    int32_t *ranks = RS_NEW(int32_t, trace->rank_count), *last = ranks + trace->rank_count;
    rs_spans *lists = RS_NEW(rs_spans, trace->string_count);
    for (int32_t rank = 0; (size_t)rank < trace->rank_count; rank++)
        ranks[rank] = rank;
    qsort_r(ranks, trace->rank_count, sizeof *ranks, by_host, hosts);
    for (const int32_t *first = ranks, *end = ranks; first < last; first = end) {
        while (end < last && hosts[*end] == hosts[*first])
            end++;
        for (const int32_t *rank = first; rank < end; rank++)
            judge(trace, first, end, *rank, lists, uses);
    }
    for (size_t i = 0; i < trace->string_count; i++)
        rs_vector_free(&lists[i]);
    free(lists);
    free(ranks);
}

rs_status rs_core_uses_read(const struct rs_trace *trace, const struct rs_team *team,
                            struct rs_span time, struct rs_core_use **uses) {
    *uses = RS_NEW(struct rs_core_use, trace->rank_count);
    if (!trace->row_count[rs_table_cpu_use])
        return RS_OK;
    rs_status status = RS_OK;
    struct rs_scanner rows = rs_scanner_of(trace, rs_table_cpu_use, RS_ALL_BITS, &status);
    for (size_t rank = rs_team_first(team, team->rank, trace->rank_count);
         rank < rs_team_first(team, team->rank + 1, trace->rank_count); rank++)
        RS_SCAN (&rows, rank)
            add_row(&rows, time, &(*uses)[rank]);
    rs_scanner_free(&rows);
    if (rs_team_agree(team, status) != RS_OK)
        return RS_FAILED;
    RS_TEAM_SUM(team, *uses, trace->rank_count);
    judge_all(trace, *uses);
    return RS_OK;
}
