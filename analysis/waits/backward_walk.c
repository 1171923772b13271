#include "analysis/waits/backward_walk.h"

RS_INLINE void add_leg(struct rs_walk *walk, const struct rs_node *node, enum rs_part part,
                       struct rs_span time) {
    rs_slot_times_add(&walk->times, node->activity, part, rs_span_length(time));
    if (walk->keeps_legs && time.end > time.start)
        RS_PUSH(&walk->legs, (struct rs_leg){time, (size_t)node->activity * RS_PARTS + part});
}

/* What a point's own time counts as. RS_PARTS is nothing: the time of a collective of all ranks is
 * no more one partner's doing than another's. On a shared GPU, communication kernels spin through
 * their turns, so that another rank's takes longer, and its next work starts later. */
RS_INLINE enum rs_part part_before(const struct rs_graph *graph, uint32_t point) {
    const struct rs_node *node = rs_node_of(graph, point);
    bool communicates = node->kind == RS_NODE_COMMUNICATION;
    if (!rs_is_gpu(node->kind))
        return point % 2 == RS_END ? RS_PART_OWN : RS_PART_HOST;
    if ((communicates || point % 2 == RS_START) &&
        rs_is_shared(graph, rs_activity_of(graph, node)->gpu))
        return RS_PART_QUEUE;
    return !communicates || (rs_shows_network(graph, node) && !(node->flags & RS_NODE_SYNCHRONISES))
               ? RS_PART_OWN
               : RS_PARTS;
}

size_t rs_walk_back(const struct rs_graph *graph, uint32_t point, int64_t since_ns,
                    size_t most_legs, struct rs_walk *walk) {
    size_t legs = 0;
    walk->legs.count = 0;
    for (int64_t time_ns = rs_time_of(graph, point);
         point && time_ns > since_ns && legs < most_legs; legs++) {
        const struct rs_node *node = rs_node_of(graph, point);
        struct rs_binding last = rs_binding_of(graph, point, RS_ALL_EDGES), local = last;
        if ((RS_TURNS | RS_WAITS) >> last.kind & 1)
            local = rs_binding_of(graph, point, RS_ALL_EDGES & ~(RS_TURNS | RS_WAITS));
        int64_t ready_ns = RS_MAX(RS_MIN(last.ready_ns, time_ns), since_ns);
        enum rs_part part = part_before(graph, point);
        if (part != RS_PARTS)
            add_leg(walk, node, part, (struct rs_span){ready_ns, time_ns});
        time_ns = RS_MAX(RS_MIN(local.ready_ns, ready_ns), since_ns);
        if (RS_TURNS >> last.kind & 1)
            add_leg(walk, node, RS_PART_QUEUE, (struct rs_span){time_ns, ready_ns});
        point = local.source;
    }
    return legs;
}
