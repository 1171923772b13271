/* Edges between processes: a relay in the source's process feeds a ghost in the target's. */
#include "analysis/graph/nodes/builder.h"

struct rs_source rs_source_at(const struct rs_graph *graph, uint32_t point) {
    if (!point)
        return (struct rs_source){0};
    return (struct rs_source){rs_time_of(graph, point), point, rs_origin_of(graph, point),
                              graph->team->rank};
}

uint32_t rs_link(struct rs_building *building, const struct rs_source *source) {
    struct rs_graph *graph = building->graph;
    if (source->member == graph->team->rank)
        return source->point;
    uint32_t ghost = rs_add_node(graph, (struct rs_node){.at = {source->time_ns, source->time_ns},
                                                         .origin_rank = source->origin.rank,
                                                         .origin_point = source->origin.point,
                                                         .kind = RS_NODE_GHOST});
    struct rs_relay relay = {source->point, ghost, graph->team->rank};
    rs_post_send(&building->subscriptions, source->member, &relay);
    return rs_point(ghost, RS_END);
}

static void subscribe(void *context, const void *item) {
    RS_PUSH(&((struct rs_graph *)context)->relays, *(const struct rs_relay *)item);
}

struct rs_post rs_subscriptions_of(struct rs_graph *graph) {
    return (struct rs_post){graph->team, sizeof(struct rs_relay), subscribe, graph, NULL, 0};
}

static void take_notice(void *context, const void *item) {
    struct rs_building *building = context;
    const struct rs_notice *notice = item;
    if (notice->source.point)
        rs_add_edge(building->graph, notice->node, rs_link(building, &notice->source),
                    notice->kind);
    else
        building->graph->nodes.items[notice->node].flags |= RS_NODE_UNMATCHED;
}

struct rs_post rs_notices_of(struct rs_building *building) {
    return (struct rs_post){
        building->graph->team, sizeof(struct rs_notice), take_notice, building, NULL, 0};
}

bool rs_exchange_mail(struct rs_building *building, bool is_reading) {
    building->rows_since_mail = 0;
    rs_messages_exchange(building->messages);
    rs_collectives_exchange(building->collectives);
    rs_post_exchange(&building->notices);
    rs_post_exchange(&building->subscriptions);
    int64_t readers = is_reading;
    RS_TEAM_SUM(building->graph->team, &readers, 1);
    return readers;
}

static int by_point(const void *left, const void *right) {
    const struct rs_relay *a = left, *b = right;
    return RS_ORDER(a->point, b->point);
}

void rs_links_finish(struct rs_building *building) {
    rs_post_exchange(&building->notices);
    rs_post_exchange(&building->subscriptions);
    rs_post_free(&building->notices);
    rs_post_free(&building->subscriptions);
    rs_vector_sort(&building->graph->relays, by_point);
}
