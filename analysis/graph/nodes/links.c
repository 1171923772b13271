/* Edges between processes: a relay in the source's process feeds a ghost in the target's. */
#include "analysis/graph/nodes/builder.h"

struct rs_source rs_source_at(const struct rs_graph *graph, uint32_t point) {
    if (!point)
        return (struct rs_source){0};
    return (struct rs_source){rs_time_of(graph, point), point, rs_origin_of(graph, point),
                              graph->team->rank};
}

uint32_t rs_link(struct rs_builder *builder, const struct rs_source *source) {
    struct rs_graph *graph = builder->graph;
    if (source->member == graph->team->rank)
        return source->point;
    uint32_t ghost = rs_add_node(graph, (struct rs_node){.at = {source->time_ns, source->time_ns},
                                                         .origin_rank = source->origin.rank,
                                                         .origin_point = source->origin.point,
                                                         .kind = RS_NODE_GHOST});
    struct rs_relay relay = {source->point, ghost, graph->team->rank};
    rs_exchange_send(&builder->subscriptions, source->member, &relay);
    return rs_point(ghost, RS_END);
}

static void subscribe(void *context, const void *item) {
    RS_PUSH(&((struct rs_graph *)context)->relays, *(const struct rs_relay *)item);
}

struct rs_exchange rs_subscriptions_of(struct rs_graph *graph) {
    return (struct rs_exchange){graph->team, sizeof(struct rs_relay), subscribe, graph, NULL, 0};
}

static void take_notice(void *context, const void *item) {
    struct rs_builder *builder = context;
    const struct rs_notice *notice = item;
    if (notice->source.point)
        rs_add_edge(builder->graph, notice->node, rs_link(builder, &notice->source), notice->kind);
    else
        builder->graph->nodes.items[notice->node].flags |= RS_NODE_UNMATCHED;
}

struct rs_exchange rs_notices_of(struct rs_builder *builder) {
    return (struct rs_exchange){
        builder->graph->team, sizeof(struct rs_notice), take_notice, builder, NULL, 0};
}

bool rs_exchange_mail(struct rs_builder *builder, bool is_reading) {
    builder->rows_since_flush = 0;
    rs_messages_exchange(builder->messages);
    rs_collectives_exchange(builder->collectives);
    rs_one_sided_exchange(builder->one_sided);
    rs_exchange_flush(&builder->notices);
    rs_exchange_flush(&builder->subscriptions);
    int64_t readers = is_reading;
    rs_team_sum(builder->graph->team, &readers, 1);
    return readers;
}

static int by_point(const struct rs_relay *a, const struct rs_relay *b) {
    return RS_COMPARE(a->point, b->point);
}

void rs_links_finish(struct rs_builder *builder) {
    rs_exchange_flush(&builder->notices);
    rs_exchange_flush(&builder->subscriptions);
    rs_exchange_free(&builder->notices);
    rs_exchange_free(&builder->subscriptions);
    rs_vector_sort(&builder->graph->relays, by_point);
}
