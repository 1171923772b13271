/* Finds the GPU work that a call or a stream waited for: from the recorded synchronisations and
 * events where there are any, and else from what ended just before. */
#include "analysis/graph/nodes/builder.h"

/* Unless the times say that the node did not wait for it, as after a query that failed. */
static void add_wait(struct rs_graph *graph, uint32_t node, uint32_t source,
                     enum rs_edge_kind kind) {
    int64_t time_ns = graph->nodes.items[node].at[kind == RS_EDGE_BLOCKED];
    if (source > 1 && source / 2 != node &&
        rs_time_of(graph, source) <= time_ns + RS_LEAST_GPU_DELAY_NS)
        rs_add_edge(graph, node, source, kind);
}

/* Which copies block depends on their direction, size and memory. A copy from pageable memory may
 * return before it has run, but not before the stream has drained. */
void rs_link_copy(struct rs_builder *builder, uint32_t call, uint32_t copy) {
    struct rs_graph *graph = builder->graph;
    const struct rs_node *host = &graph->nodes.items[call], *work = &graph->nodes.items[copy];
    bool is_async = builder->name_kinds[rs_activity_of(graph, host)->name] == RS_MEANS_ASYNC_COPY;
    bool has_ended = work->at[RS_END] <= host->at[RS_END] + RS_GPU_TOLERANCE_NS;
    uint32_t source = has_ended ? rs_point(copy, RS_END) : work->previous;
    if (!is_async ||
        (source && rs_time_of(graph, source) > host->at[RS_START] + RS_LEAST_GPU_DELAY_NS))
        add_wait(graph, call, source, RS_EDGE_BLOCKED);
}

/* How much of the stream's work was launched before the call. */
static size_t count_before(const struct rs_stream *stream, uint32_t call) {
    return RS_BISECT(i, 0, stream->work.count, stream->work.items[i].launch < call);
}

/* The point at which all that the stream had been given before the call was done, or 0. */
static uint32_t drained(const struct rs_graph *graph, const struct rs_stream *stream,
                        uint32_t call) {
    size_t count = count_before(stream, call);
    uint32_t last = count ? rs_point(stream->work.items[count - 1].node, RS_END) : 0;
    bool awaited_is_later =
        stream->awaited && (!last || rs_time_of(graph, stream->awaited) > rs_time_of(graph, last));
    return awaited_is_later ? stream->awaited : last;
}

static void wait_for_context(struct rs_graph *graph, struct rs_streams *streams,
                             const struct rs_marker *marker) {
    RS_VECTOR_EACH (stream, &streams->all) {
        uint32_t last =
            stream->context == marker->context ? drained(graph, stream, marker->node) : 0;
        if (last && last != stream->synchronised) {
            add_wait(graph, marker->node, last, RS_EDGE_BLOCKED);
            stream->synchronised = last;
        }
    }
}

static void follow_marker(struct rs_graph *graph, struct rs_streams *streams, struct rs_map *events,
                          const struct rs_marker *marker) {
    if (marker->meaning == RS_MEANS_CONTEXT_WAIT) {
        wait_for_context(graph, streams, marker);
        return;
    }
    union rs_word *event = rs_map_at(events, rs_map_key32(marker->event));
    if (marker->meaning == RS_MEANS_EVENT_WAIT) {
        add_wait(graph, marker->node, (uint32_t)event->number, RS_EDGE_BLOCKED);
        return;
    }
    struct rs_stream *stream = rs_find_stream(streams, marker->context, marker->stream);
    if (marker->meaning == RS_MEANS_EVENT_RECORD) {
        event->number = drained(graph, stream, marker->node);
    } else if (marker->meaning == RS_MEANS_STREAM_WAIT) {
        add_wait(graph, marker->node, drained(graph, stream, marker->node), RS_EDGE_BLOCKED);
    } else if (marker->meaning == RS_MEANS_STREAM_ON_EVENT && event->number) {
        stream->awaited = (uint32_t)event->number;
        size_t next = count_before(stream, marker->node);
        if (next < stream->work.count)
            add_wait(graph, stream->work.items[next].node, stream->awaited, RS_EDGE_ORDER);
    }
}

/* Gives the point an edge from the latest work to end before it, if that explains a delay. */
static void explain_delay(struct rs_graph *graph, const rs_node_list *by_end, uint32_t point,
                          int64_t least_delay_ns) {
    int64_t time_ns = rs_time_of(graph, point);
    int64_t since_ns = rs_binding_of(graph, point, RS_ALL_EDGES).ready_ns + least_delay_ns;
    size_t ended = time_ns > since_ns ? rs_count_ended(graph, by_end, time_ns) : 0;
    if (!ended)
        return;
    uint32_t source = rs_point(by_end->items[ended - 1], RS_END);
    bool is_end = point % 2 == RS_END;
    if (rs_time_of(graph, source) > since_ns &&
        (is_end || time_ns - rs_time_of(graph, source) < RS_LEAST_GPU_DELAY_NS))
        add_wait(graph, point / 2, source, is_end ? RS_EDGE_BLOCKED : RS_EDGE_ORDER);
}

/* A launch may have met a full queue, freeing memory waits for the whole device, and a
 * synchronisation may lack its record. */
static void explain_calls(struct rs_builder *builder, const rs_node_list *by_end) {
    struct rs_graph *graph = builder->graph;
    size_t launched = 0, ended = 0;
    RS_VECTOR_EACH (launch, &builder->launches) {
        const struct rs_node *call = &graph->nodes.items[launch->node];
        while (ended < by_end->count &&
               graph->nodes.items[by_end->items[ended]].at[RS_END] <= call->at[RS_END])
            ended++;
        if (!rs_is_mpi(call->kind) && launch->launched && launched >= ended + RS_LEAST_FULL_QUEUE)
            explain_delay(graph, by_end, rs_point(launch->node, RS_END), 0);
        else if (call->kind == RS_NODE_ALLOCATION
                     ? launched <= ended
                     : builder->name_kinds[rs_activity_of(graph, call)->name] ==
                           RS_MEANS_SYNCHRONISATION)
            explain_delay(graph, by_end, rs_point(launch->node, RS_END), RS_LEAST_GPU_DELAY_NS);
        launched += rs_is_mpi(call->kind) ? 0 : launch->launched;
    }
}

void rs_link_gpu_waits(struct rs_builder *builder, struct rs_streams *streams) {
    struct rs_graph *graph = builder->graph;
    struct rs_map events = {0};
    RS_VECTOR_EACH (marker, &builder->markers)
        follow_marker(graph, streams, &events, marker);
    rs_map_free(&events);

    rs_node_list by_end = {0};
    RS_VECTOR_EACH (stream, &streams->all)
        RS_VECTOR_EACH (work, &stream->work)
            RS_PUSH(&by_end, work->node);
    rs_sort_nodes(graph, &by_end, RS_END);
    /* The default stream's implicit order, and the edges of a graph, have no records. */
    RS_VECTOR_EACH (node, &by_end)
        explain_delay(graph, &by_end, rs_point(*node, RS_START), RS_LEAST_GPU_DELAY_NS);
    explain_calls(builder, &by_end);
    rs_vector_free(&by_end);
}
