#include "analysis/graph/build/build.h"

#include "analysis/graph/build/memory_need.h"
#include "analysis/graph/nodes/builder.h"
#include "analysis/support/progress.h"
#include "analysis/trace/coverage.h"
#include "analysis/trace/ranges.h"

struct reading {
    struct rs_builder builder;
    struct rs_span whole_data; /* `covered`, before the user's choice of time */
    struct rs_ranges ranges;
    struct rs_scanner windows;
    bool *chosen_ranges;  /* or NULL */
    size_t *next_process; /* by process: the rank's next child, or 0 */
};

/* Decides the time that the graph covers. `whole` is by rank. */
static rs_status choose_time(struct reading *reading, const struct rs_selection *selection,
                             int64_t until_ns, bool *whole) {
    struct rs_graph *graph = reading->builder.graph;
    const struct rs_trace *trace = graph->trace;
    struct rs_windows *windows = &graph->windows;
    if (rs_windows_read(trace, windows) != RS_OK ||
        rs_find_coverage(trace, until_ns, selection->time, &reading->whole_data, whole) != RS_OK)
        return RS_FAILED;
    if (selection->window > windows->parts.count)
        return windows->parts.count
                   ? rs_fail("%s has no window %zu; its last is %zu", trace->path,
                             selection->window, windows->parts.count)
                   : rs_fail("%s has no windows to choose from; --time takes any part of it",
                             trace->path);
    reading->builder.may_lack_rows =
        trace->row_count[rs_table_windows] ||
        rs_span_length(reading->whole_data) < rs_span_length(RS_ALL_TIME);
    graph->available = reading->builder.covered =
        rs_span_clip(selection->time, reading->whole_data);
    if (!windows->parts.count)
        return RS_OK;
    struct rs_span window = rs_windows_choose(windows, selection->window, graph->available);
    reading->builder.covered = rs_span_clip(window, graph->available);
    struct rs_span unchanged;
    return rs_find_coverage(trace, until_ns, reading->builder.covered, &unchanged, whole);
}

static rs_status describe_ranks(struct reading *reading, const struct rs_selection *selection,
                                int64_t until_ns) {
    struct rs_graph *graph = reading->builder.graph;
    const struct rs_trace *trace = graph->trace;
    bool *whole = RS_NEW(bool, graph->rank_count);
    rs_status status = choose_time(reading, selection, until_ns, whole);
    graph->clock_known = true;
    size_t absent = 0;
    for (size_t i = 0; trace->is_imported && i < graph->rank_count; i++)
        absent += RS_JOB(trace, processes, coverage)[i] == RS_COVERAGE_NONE;
    bool is_sample = (double)absent > RS_MOST_ABSENT_RANKS * (double)graph->rank_count;
    for (size_t i = 0; i < graph->rank_count; i++) {
        struct rs_rank *rank = &graph->ranks[i];
        rank->has_data = RS_JOB(trace, processes, coverage)[i] != RS_COVERAGE_NONE;
        rank->selected = !selection->ranks || selection->ranks[i];
        rank->whole =
            whole[i] && (graph->windows.state == RS_NEVER_OPEN || !graph->windows.never_open[i]);
        graph->all_whole = (i == 0 || graph->all_whole) && rank->whole;
        rank->compared =
            rank->selected && rank->whole && graph->windows.state == RS_COMPARABLE && !is_sample;
        graph->compared_count += rank->compared;
        int64_t error_ns = rank->has_data ? RS_JOB(trace, processes, clock_error)[i] : 0;
        graph->clock_known &= error_ns >= 0;
        if (error_ns > 0)
            graph->margin_ns = RS_MAX(graph->margin_ns, 2 * RS_MIN(error_ns, RS_MOST_AMOUNT));
    }
    free(whole);
    reading->next_process = RS_NEW(size_t, trace->process_count);
    for (size_t child = trace->process_count; child-- > trace->rank_count;) {
        size_t *first = &reading->next_process[RS_JOB(trace, processes, rank)[child]];
        reading->next_process[child] = *first;
        *first = child;
    }
    return status;
}

static void read_processes(struct reading *reading, struct rs_own_rank *own) {
    struct rs_builder *builder = &reading->builder;
    size_t process = (size_t)own->rank;
    do {
        struct rs_span recording = rs_trace_recording(builder->graph->trace, process);
        if (process == (size_t)own->rank) {
            own->lifetime = recording;
        } else if (!own->has_mpi && rs_span_length(recording)) {
            own->lifetime.start = RS_MIN(own->lifetime.start, recording.start);
            own->lifetime.end = RS_MAX(own->lifetime.end, recording.end);
        }
        rs_read_host_calls(builder, process);
        rs_read_gpu_work(builder, process);
    } while ((process = reading->next_process[process]));
}

static void read_rank(struct reading *reading, struct rs_own_rank *own) {
    struct rs_builder *builder = &reading->builder;
    struct rs_graph *graph = builder->graph;
    builder->own = own;
    own->first_node = (uint32_t)graph->nodes.count;
    own->first_activity = (uint32_t)graph->activities.count;
    if (reading->chosen_ranges) {
        rs_ranges_read(&reading->ranges, own->rank, reading->chosen_ranges, &own->reported);
        builder->ranges = &own->reported;
    }
    if (graph->windows.program_count) {
        rs_windows_of(&reading->windows, (size_t)own->rank, &builder->windows);
        if (!reading->chosen_ranges)
            RS_PUSH(&own->reported, RS_ALL_TIME);
        rs_require(rs_spans_intersect(&own->reported, &builder->windows));
        builder->ranges = &own->reported;
    }
    read_processes(reading, own);
    own->lifetime = rs_span_clip(own->lifetime, RS_ALL_TIME);
    struct rs_span wanted =
        graph->windows.chosen
            ? rs_span_clip(own->lifetime, graph->windows.parts.items[graph->windows.chosen - 1])
            : own->lifetime;
    graph->clipped |=
        wanted.start < reading->whole_data.start || wanted.end > reading->whole_data.end;
    graph->cut[RS_START] |= own->lifetime.start < builder->covered.start;
    graph->cut[RS_END] |= own->lifetime.end > builder->covered.end;
    own->lifetime.start = RS_MIN(own->lifetime.start, builder->covered.end);
    own->lifetime = rs_span_clip(own->lifetime, builder->covered);
    if (!builder->ranges)
        RS_PUSH(&own->reported, own->lifetime);
    RS_VECTOR_EACH (span, &own->reported)
        *span = rs_span_clip(*span, own->lifetime);
    rs_finish_threads(builder);
    rs_traffic_end_rank(builder);
    rs_map_free(&builder->activity_numbers);
    rs_map_free(&builder->communication_counts);
    rs_map_free(&builder->places_of_roots);
    rs_vector_free(&builder->threads);
    rs_vector_free(&builder->migrations);
}

static void read_ranks(struct reading *reading) {
    struct rs_builder *builder = &reading->builder;
    struct rs_graph *graph = builder->graph;
    rs_classify_polls(builder);
    rs_host_tables_open(builder);
    rs_gpu_tables_open(builder);
    /* Several processes use the cores by themselves. Children's rows lie out of the ranks' order.
     */
    if (graph->team->size == 1 && graph->trace->process_count == graph->rank_count) {
        for (size_t i = 0; i < RS_HOST_TABLES; i++)
            rs_scanner_read_ahead(&builder->host_tables[i]);
        for (size_t i = 0; i < RS_GPU_TABLES; i++)
            rs_scanner_read_ahead(&builder->gpu_tables[i]);
    }
    builder->notices = rs_notices_of(builder);
    builder->subscriptions = rs_subscriptions_of(graph);
    builder->messages = rs_messages_start(builder);
    builder->collectives = rs_collectives_start(builder);
    builder->one_sided = rs_one_sided_start(builder);
    builder->traffic = rs_traffic_start(graph);
    for (size_t done = 0; done < graph->own.count; done++) {
        rs_progress("reading", done, graph->own.count);
        read_rank(reading, &graph->own.items[done]);
    }
    while (rs_exchange_mail(builder, false))
        continue;
    for (size_t i = 0; i < RS_HOST_TABLES; i++)
        rs_scanner_free(&builder->host_tables[i]);
    for (size_t i = 0; i < RS_GPU_TABLES; i++)
        rs_scanner_free(&builder->gpu_tables[i]);
    rs_scanner_free(&builder->nccl_table);
    rs_progress("matching", 0, 0);
    rs_messages_finish(builder->messages);
    rs_collectives_finish(builder->collectives);
    rs_one_sided_finish(builder->one_sided);
    rs_traffic_finish(builder->traffic);
    rs_links_finish(builder);
}

static rs_status find_run(struct rs_graph *graph, const struct rs_selection *selection) {
    enum { EARLIEST, LATEST, CLIPPED, CUT_START, CUT_END, LACKS_SIZES, REPORTED, FACTS };
    int64_t most[FACTS] = {-INT64_MAX,           -INT64_MAX,         graph->clipped,
                           graph->cut[RS_START], graph->cut[RS_END], graph->lacks_sizes};
    RS_VECTOR_EACH (own, &graph->own) {
        most[EARLIEST] = RS_MAX(most[EARLIEST], -own->lifetime.start);
        most[LATEST] = RS_MAX(most[LATEST], graph->nodes.items[own->finish].at[RS_START]);
        if (graph->ranks[own->rank].selected)
            most[REPORTED] = RS_MAX(most[REPORTED], rs_spans_within(&own->reported, RS_ALL_TIME));
        RS_EACH_NODE (node, graph, own)
            graph->events += node->kind < RS_NODE_JUNCTION;
    }
    rs_team_reduce(graph->team, most, FACTS, MPI_MAX);
    rs_team_sum(graph->team, &graph->events, 1);
    graph->run = (struct rs_span){-most[EARLIEST], most[LATEST]};
    graph->clipped = most[CLIPPED];
    graph->lacks_sizes = most[LACKS_SIZES];
    graph->cut[RS_START] = most[CUT_START];
    graph->cut[RS_END] = most[CUT_END] || !graph->trace->complete;
    const char *path = graph->trace->path;
    if (graph->run.start > graph->run.end)
        return rs_fail("%s holds no rank's data", path);
    graph->reported_ns = selection->nvtx || graph->windows.program_count
                             ? most[REPORTED]
                             : rs_span_length(graph->run);
    if (!most[REPORTED] && selection->nvtx)
        return rs_fail("%s has no NVTX range named '%s' in the chosen time and ranks", path,
                       selection->nvtx);
    if (!most[REPORTED] && rs_selects_time(selection))
        return rs_fail("%s has nothing %sin that time range, which counts from the start of the "
                       "recording",
                       path, graph->windows.chosen ? "that ranks can be compared by " : "");
    RS_VECTOR_EACH (own, &graph->own)
        graph->nodes.items[own->finish].at[RS_END] = graph->run.end;
    return RS_OK;
}

static void describe_hosts(struct rs_graph *graph) {
    const struct rs_trace *trace = graph->trace;
    struct rs_map hosts = {0};
    for (size_t i = 0; i < trace->rank_count; i++) {
        if (!graph->ranks[i].has_data)
            continue;
        if (RS_JOB(trace, processes, host)[i])
            rs_map_at(&hosts, rs_map_key32(RS_JOB(trace, processes, host)[i]));
        graph->clock_error_ns =
            RS_MAX(graph->clock_error_ns, RS_JOB(trace, processes, clock_error)[i]);
    }
    graph->clock_error_ns = graph->clock_known ? graph->clock_error_ns : -1;
    graph->host_count = hosts.count;
    rs_map_free(&hosts);
}

rs_status rs_graph_build(const struct rs_trace *trace, const struct rs_team *team,
                         const struct rs_selection *selection, int64_t until_ns,
                         struct rs_graph *graph) {
    *graph = (struct rs_graph){.trace = trace,
                               .team = team,
                               .ranks = RS_NEW(struct rs_rank, trace->rank_count),
                               .rank_count = trace->rank_count,
                               .has_rank_selection = selection->ranks != NULL};
    RS_PUSH(&graph->nodes, (struct rs_node){.kind = RS_NODE_GHOST});
    RS_PUSH(&graph->edges, (struct rs_edge){0});
    struct rs_progress_tally progress[RS_PATHS] = {0};
    struct reading reading = {
        .builder = {.graph = graph,
                    .progress = progress,
                    .name_kinds = rs_classify_names(trace, selection->comm_kernels)},
        .chosen_ranges = selection->nvtx ? rs_ranges_named(trace, selection->nvtx) : NULL};
    rs_status *status = &reading.builder.status;
    reading.ranges = rs_ranges_open(trace, status);
    reading.windows = rs_scanner_of(trace, rs_table_windows, RS_ALL_BITS, status);
    *status = rs_team_agree(team, describe_ranks(&reading, selection, until_ns));
    if (*status == RS_OK)
        *status = rs_team_agree(team, rs_assign_owners(graph));
    if (*status == RS_OK)
        *status = rs_check_memory_need(graph, reading.builder.covered, selection->leaner_option);
    if (*status == RS_OK) {
        describe_hosts(graph);
        for (int32_t rank = 0; (size_t)rank < graph->rank_count; rank++) {
            graph->ranks[rank].own = (uint32_t)graph->own.count;
            if (graph->ranks[rank].has_data && graph->ranks[rank].owner == team->rank)
                RS_PUSH(&graph->own, (struct rs_own_rank){.rank = rank});
        }
        read_ranks(&reading);
    }
    rs_ranges_close(&reading.ranges);
    rs_scanner_free(&reading.windows);
    rs_vector_free(&reading.builder.windows);
    free(reading.chosen_ranges);
    free(reading.next_process);
    free(reading.builder.poll_sites);
    bool is_read = rs_team_agree(team, *status) == RS_OK && find_run(graph, selection) == RS_OK;
    if (is_read) {
        rs_pack_edges(graph);
        rs_settle_guesses(graph, progress);
        rs_find_sharing(graph);
        rs_time_transfers(&reading.builder);
    }
    rs_transfers_free(&reading.builder.transfers);
    free(reading.builder.name_kinds);
    if (!is_read)
        return RS_FAILED;
    rs_total_activities(graph);
    rs_find_latencies(graph);
    return RS_OK;
}
