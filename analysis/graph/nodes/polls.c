/* Tells the sites at which a program polls to wait from those at which it polls between pieces of
 * work. One loop may look the same either way: polls with pauses, until one succeeds. But a loop
 * that works does not end with its request, and so on some ranks it ends sooner, or goes on. */
#include "analysis/graph/nodes/builder.h"

/* One rank's polls since its last other call. */
struct loop {
    RS_VECTOR(int64_t) sites; /* of those that failed */
    int64_t thread;
    bool has_succeeded;
    int64_t success_site, success_end_ns;
};

static struct rs_poll_site *site_at(struct rs_poll_site *sites, int64_t site) {
    return &sites[site + 1];
}

static void end_loop(struct rs_poll_site *sites, struct loop *loop, bool works) {
    RS_VECTOR_EACH (site, &loop->sites) {
        site_at(sites, *site)->loops++;
        site_at(sites, *site)->working_loops += works;
    }
    loop->sites.count = 0;
    loop->has_succeeded = false;
}

static void add_failure(struct rs_poll_site *sites, struct loop *loop, int64_t site) {
    if (loop->has_succeeded)
        end_loop(sites, loop, false);
    RS_VECTOR_EACH (known, &loop->sites)
        if (*known == site)
            return;
    RS_PUSH(&loop->sites, site);
}

static bool completes_a_request(struct rs_scanner *requests, int64_t start_ns) {
    while (rs_scanner_has(requests) && rs_scanner_get(requests, RS_COLUMN_START) < start_ns)
        requests->next++;
    return rs_scanner_has(requests) && rs_scanner_get(requests, RS_COLUMN_START) == start_ns;
}

static void read_call(struct rs_builder *builder, const struct rs_scanner *calls,
                      struct rs_scanner *requests, struct loop *loop) {
    struct rs_poll_site *sites = builder->poll_sites;
    int64_t site = rs_scanner_get(calls, rs_mpi_site), flags = rs_scanner_get(calls, rs_mpi_flags);
    if (loop->thread != rs_scanner_get(calls, rs_mpi_thread))
        end_loop(sites, loop, false);
    loop->thread = rs_scanner_get(calls, rs_mpi_thread);
    if (flags & RS_CALL_EMPTY_POLL) {
        add_failure(sites, loop, site);
        return;
    }
    if (!loop->sites.count)
        return;
    struct rs_span span = rs_scanner_span(calls);
    uint8_t meaning = builder->name_kinds[rs_scanner_get(calls, rs_mpi_function)];
    if (loop->has_succeeded) {
        end_loop(sites, loop,
                 meaning == RS_MEANS_TEST && site == loop->success_site &&
                     span.start > loop->success_end_ns + RS_LEAST_ABSENCE_NS &&
                     !completes_a_request(requests, span.start));
    } else if (meaning == RS_MEANS_TEST || meaning == RS_MEANS_PROBE) {
        loop->has_succeeded = true;
        loop->success_site = site;
        loop->success_end_ns = span.end;
    } else {
        end_loop(sites, loop, true);
    }
}

static bool has_failed_polls(struct rs_scanner *flags, size_t rank) {
    RS_SCAN (flags, rank)
        if (rs_scanner_get(flags, rs_mpi_flags) & RS_CALL_EMPTY_POLL)
            return true;
    return false;
}

void rs_classify_polls(struct rs_builder *builder) {
    const struct rs_graph *graph = builder->graph;
    const struct rs_trace *trace = graph->trace;
    size_t count = (size_t)trace->row_count[rs_table_sites] + 1;
    builder->poll_sites = RS_NEW(struct rs_poll_site, count);
    uint32_t columns = RS_SPAN_BITS | RS_BIT(rs_mpi_function) | RS_BIT(rs_mpi_site) |
                       RS_BIT(rs_mpi_flags) | RS_BIT(rs_mpi_thread);
    struct rs_scanner flags =
        rs_scanner_of(trace, rs_table_mpi, RS_BIT(rs_mpi_flags), &builder->status);
    struct rs_scanner calls = rs_scanner_of(trace, rs_table_mpi, columns, &builder->status);
    struct rs_scanner requests =
        rs_scanner_of(trace, rs_table_requests, RS_BIT(RS_COLUMN_START), &builder->status);
    struct loop loop = {.thread = 0};
    RS_VECTOR_EACH (own, &graph->own) {
        if (!has_failed_polls(&flags, (size_t)own->rank))
            continue;
        rs_scanner_seek(&requests, (size_t)own->rank);
        RS_SCAN (&calls, (size_t)own->rank)
            read_call(builder, &calls, &requests, &loop);
        end_loop(builder->poll_sites, &loop, false);
    }
    RS_TEAM_SUM(graph->team, builder->poll_sites, count);
    rs_vector_free(&loop.sites);
    rs_scanner_free(&flags);
    rs_scanner_free(&calls);
    rs_scanner_free(&requests);
}

enum rs_polling rs_polling_at(const struct rs_builder *builder, int64_t site) {
    const struct rs_poll_site *known = site_at(builder->poll_sites, site);
    return !known->loops                                                     ? RS_POLLS_NEVER_FAIL
           : RS_LOOPS_PER_WORKING_LOOP * known->working_loops < known->loops ? RS_POLLS_WAIT
                                                                             : RS_POLLS_BESIDE_WORK;
}
