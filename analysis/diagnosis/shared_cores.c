/* Finds the ranks that are bound to too few cores. That is known as a fact, and needs no
 * comparison. A rank that waits for a core inside a call makes its messages look slow, to its
 * partners too. */
#include "analysis/diagnosis/cases.h"

static bool is_bound_badly(const struct rs_core_use *use) {
    return use->sharing == RS_BOUND_TOGETHER || use->sharing == RS_OWN_THREADS;
}

static bool has_such_rank(const struct rs_search *search, int32_t rank) {
    const int64_t *hosts = RS_JOB(search->graph->trace, processes, host);
    for (size_t other = 0; other < search->graph->rank_count; other++)
        if (hosts[other] == hosts[rank] && search->cores[other].sharing == RS_BOUND_TOGETHER)
            return true;
    return false;
}

/* Only the waiting that its calls cannot hold is certain to lie in host code. */
static void find_factors(const struct rs_search *search, size_t own) {
    const struct rs_own_rank *rank = &search->graph->own.items[own];
    const struct rs_core_use *use = &search->cores[rank->rank];
    double life_ns = (double)RS_MAX(rs_span_length(rank->lifetime), 1),
           in_calls = (double)rank->mpi_ns / life_ns;
    double queued = (double)use->queued_ns / (double)RS_MAX(use->time_ns, 1);
    double in_host_code = use->sharing == RS_OWN_THREADS ? queued : RS_MAX(queued - in_calls, 0);
    search->remedies.own[own].own_core =
        (float)(is_bound_badly(use) && in_calls < 1
                    ? RS_MAX(1 - in_host_code / (1 - in_calls), 1 - queued)
                    : 1);
    search->remedies.own[own].has_false_transfers = has_such_rank(search, rank->rank);
}

/* On one host, there is no network to blame for less than the rank has waited for a core. */
static bool is_false_network(const struct rs_search *search, const struct rs_finding *finding) {
    const struct rs_core_use *use = &search->cores[finding->worst_rank];
    return finding->cause == RS_NETWORK &&
           (has_such_rank(search, finding->worst_rank) ||
            (search->graph->host_count == 1 && use->sharing &&
             use->queued_ns >= finding->suspects.items[0].excess_ns));
}

void rs_find_shared_cores(struct rs_search *search) {
    const struct rs_graph *graph = search->graph;
    size_t kept = 0;
    RS_VECTOR_EACH (one, &search->cases) {
        if (is_false_network(search, &one->finding))
            rs_finding_free(&one->finding);
        else
            search->cases.items[kept++] = *one;
    }
    search->cases.count = kept;
    for (size_t rank = 0; rank < graph->rank_count; rank++)
        search->remedies.has_shared_cores |=
            graph->ranks[rank].compared && is_bound_badly(&search->cores[rank]);
    if (!search->remedies.has_shared_cores)
        return;
    struct rs_suspect *suspects = RS_NEW(struct rs_suspect, graph->rank_count);
    for (size_t own = 0; own < graph->own.count; own++) {
        int32_t rank = graph->own.items[own].rank;
        find_factors(search, own);
        if (graph->ranks[rank].compared && is_bound_badly(&search->cores[rank]))
            suspects[rank] = (struct rs_suspect){
                .excess_ns = search->cores[rank].queued_ns, .gpu = -1, .name = -1, .site = -1};
    }
    rs_add_cases(search, suspects,
                 (struct rs_case){.finding.cause = RS_SHARED_CORE,
                                  .fixes = {RS_FIX_OWN_CORE},
                                  .reaches_all = true});
}
