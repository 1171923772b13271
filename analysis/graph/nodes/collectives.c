/* Joins the members of each collective in a junction. Where they lie in several processes, each
 * process joins its own, and one of them, the collective's home, adds the others' parts to its. */
#include "analysis/graph/nodes/builder.h"
#include "base/hash.h"

/* A member of a collective that some may leave before all have come; or of a nonblocking one, which
 * without hardware support moves only once its members are back inside MPI. */
struct member {
    uint64_t key;
    int64_t entry_ns, exit_ns;
    uint32_t entry, done;
    int32_t rank, size;
};

/* One process's part of a junction on its way home, or the whole on its way back. */
struct part {
    uint64_t key; /* 0 on the way back */
    struct rs_source latest;
    int64_t earliest_ns;
    uint32_t ghost; /* that will stand for the whole */
    int32_t member, size, missing;
};

/* While it is being built, a junction's `activity` counts the members that are missing. */
struct rs_collectives {
    struct rs_builder *builder;
    struct rs_graph *graph;
    struct rs_map junctions; /* to the node, and the number of members */
    struct rs_map foreign;   /* to the node, for those at home here without a member here */
    int32_t ranks_with_data;
    struct rs_exchange member_exchange, part_exchange;
    RS_VECTOR(struct member) members;
};

static int home_of(const struct rs_collectives *collectives, uint64_t key) {
    return (int)(key % (uint64_t)collectives->graph->team->size);
}

static uint32_t add_junction(struct rs_graph *graph, int32_t size) {
    return rs_add_node(graph, (struct rs_node){.at = {RS_ALL_TIME.end, RS_ALL_TIME.start},
                                               .activity = (uint32_t)size,
                                               .kind = RS_NODE_JUNCTION});
}

static void feed(struct rs_graph *graph, uint32_t junction, uint32_t point, int64_t earliest_ns) {
    rs_add_edge(graph, junction, point, RS_EDGE_COLLECTIVE);
    struct rs_node *node = &graph->nodes.items[junction];
    struct rs_source source = rs_source_at(graph, point);
    struct rs_origin latest = {node->origin_rank, node->origin_point};
    node->at[RS_START] = RS_MIN(node->at[RS_START], earliest_ns);
    if (!latest.point || source.time_ns > node->at[RS_END] ||
        (source.time_ns == node->at[RS_END] && rs_origin_precedes(source.origin, latest))) {
        node->at[RS_END] = source.time_ns;
        node->origin_rank = source.origin.rank;
        node->origin_point = source.origin.point;
    }
}

static void take_member(void *context, const void *item) {
    RS_PUSH(&((struct rs_collectives *)context)->members, *(const struct member *)item);
}

static void join_part(struct rs_collectives *collectives, const struct part *part) {
    struct rs_graph *graph = collectives->graph;
    struct rs_map_slot *own = rs_map_find(&collectives->junctions, part->key);
    union rs_word *known = own ? &own->value : rs_map_at(&collectives->foreign, part->key);
    if (!known->number)
        known->halves[0] = (int32_t)add_junction(graph, part->size);
    uint32_t whole = (uint32_t)known->halves[0];
    graph->nodes.items[whole].activity -= (uint32_t)part->size - (uint32_t)part->missing;
    if (part->latest.point)
        feed(graph, whole, rs_link(collectives->builder, &part->latest), part->earliest_ns);
    RS_PUSH(&graph->relays, (struct rs_relay){rs_point(whole, RS_END), part->ghost, part->member});
}

static void take_part(void *context, const void *item) {
    struct rs_collectives *collectives = context;
    const struct part *part = item;
    if (part->key) {
        join_part(collectives, part);
        return;
    }
    collectives->graph->nodes.items[part->ghost] =
        (struct rs_node){.at = {part->earliest_ns, part->latest.time_ns},
                         .origin_rank = part->latest.origin.rank,
                         .origin_point = part->latest.origin.point,
                         .activity = (uint32_t)part->missing,
                         .kind = RS_NODE_GHOST};
}

struct rs_collectives *rs_collectives_start(struct rs_builder *builder) {
    struct rs_collectives *all = RS_NEW(struct rs_collectives, 1);
    all->builder = builder;
    all->graph = builder->graph;
    all->member_exchange =
        (struct rs_exchange){all->graph->team, sizeof(struct member), take_member, all, NULL, 0};
    all->part_exchange =
        (struct rs_exchange){all->graph->team, sizeof(struct part), take_part, all, NULL, 0};
    for (size_t rank = 0; rank < all->graph->rank_count; rank++)
        all->ranks_with_data += all->graph->ranks[rank].has_data;
    return all;
}

/* Whether the member's entry holds others up, and how it waits for them itself. */
static bool find_role(const struct rs_operation *operation, int32_t rank, enum rs_edge_kind *wait) {
    bool is_root = operation->peer == rank;
    *wait = operation->comm == RS_COMM_OF_FINISHES ? RS_EDGE_FINISH
            : operation->synchronising             ? RS_EDGE_COLLECTIVE
                                                   : RS_EDGE_IF_ALL_CAME;
    if (operation->meaning == RS_MEANS_BROADCAST) {
        *wait = is_root ? RS_EDGE_NONE : RS_EDGE_LATE_BROADCAST;
        return is_root;
    }
    if (operation->meaning == RS_MEANS_REDUCTION) {
        *wait = is_root ? RS_EDGE_EARLY_REDUCE : RS_EDGE_NONE;
        return !is_root;
    }
    return true;
}

void rs_collectives_add(struct rs_collectives *collectives, const struct rs_operation *operation) {
    struct rs_graph *graph = collectives->graph;
    int32_t comm = operation->comm;
    int32_t size =
        comm >= 0 ? (int32_t)rs_members_of(graph, comm).count : collectives->ranks_with_data;
    if (size < 2 && comm != RS_COMM_OF_FINISHES)
        return;
    uint32_t entry = RS_MAX(operation->posted, operation->resumed);
    struct member member = {
        .key = rs_series_key(rs_hash_combine(0, (uint32_t)comm), operation->sequence),
        .entry_ns = graph->nodes.items[entry].at[RS_START],
        .exit_ns = graph->nodes.items[operation->done].at[RS_END],
        .entry = entry,
        .done = operation->done,
        .rank = collectives->builder->own->rank,
        .size = size};
    if (comm >= 0 && (!operation->synchronising || operation->done != operation->posted))
        rs_exchange_send(&collectives->member_exchange, home_of(collectives, member.key), &member);
    if (operation->meaning == RS_MEANS_SOME_PEERS) {
        rs_count_collective(collectives->builder, operation, 0);
        return;
    }

    union rs_word *known = &rs_series_slot(&collectives->junctions, member.key)->value;
    if (!known->number)
        *known = (union rs_word){.halves = {(int32_t)add_junction(graph, size), size}};
    uint32_t junction = (uint32_t)known->halves[0];
    graph->nodes.items[junction].activity--;
    enum rs_edge_kind wait;
    if (find_role(operation, member.rank, &wait))
        feed(graph, junction, rs_point(operation->posted, RS_START),
             graph->nodes.items[operation->posted].at[RS_START]);
    bool waits = member.done && wait != RS_EDGE_NONE;
    if (waits)
        rs_add_edge(graph, member.done, rs_point(junction, RS_END), wait);
    if (comm >= 0)
        rs_count_collective(collectives->builder, operation, waits ? junction : 0);
    if (operation->synchronising && (size_t)size == graph->rank_count)
        graph->nodes.items[member.done].flags |= RS_NODE_SYNCHRONISES;
}

void rs_collectives_exchange(struct rs_collectives *collectives) {
    rs_exchange_flush(&collectives->member_exchange);
}

static int by_key_then_entry(const struct member *a, const struct member *b) {
    return a->key != b->key             ? RS_COMPARE(a->key, b->key)
           : a->entry_ns != b->entry_ns ? RS_COMPARE(a->entry_ns, b->entry_ns)
                                        : RS_COMPARE(a->rank, b->rank);
}

/* Who depends on whom is up to MPI's algorithm. Each member may have waited for the last to come
 * before it left. */
static void guess_waits(struct rs_collectives *collectives, const struct member *group,
                        size_t count) {
    const struct rs_graph *graph = collectives->graph;
    for (const struct member *member = group; member < group + count; member++) {
        const struct member *last =
            &group[RS_BISECT(i, 1, count, group[i].entry_ns <= member->exit_ns) - 1];
        uint32_t point = rs_point(last->entry, RS_START);
        struct rs_notice notice = {.node = member->done, .kind = RS_EDGE_GUESSED_COLLECTIVE};
        int owner = graph->ranks[member->rank].owner;
        if (member->done && count != (size_t)member->size)
            rs_exchange_send(&collectives->builder->notices, owner, &notice);
        notice.source = (struct rs_source){
            last->entry_ns, point, {(uint32_t)last->rank, point}, graph->ranks[last->rank].owner};
        struct rs_span call = {member->entry_ns, member->exit_ns};
        if (member->done && rs_may_have_awaited(graph, call, last->entry_ns))
            rs_exchange_send(&collectives->builder->notices, owner, &notice);
    }
}

/* The members' edges lead to the junction, which becomes a ghost. So a copy keeps its inputs,
 * unless there is only one. */
static struct rs_source latest_of(struct rs_graph *graph, uint32_t junction) {
    struct rs_node own = graph->nodes.items[junction];
    const struct rs_edge *input = &graph->edges.items[own.edges];
    return rs_source_at(graph, input->next ? rs_point(rs_add_node(graph, own), RS_END)
                                           : (uint32_t)input->source);
}

static void send_part(struct rs_collectives *collectives, const struct part *part, int member) {
    rs_exchange_send(&collectives->part_exchange, member, part);
    if (rs_exchange_is_full(&collectives->part_exchange))
        rs_exchange_flush(&collectives->part_exchange);
}

static void send_parts_home(struct rs_collectives *collectives) {
    struct rs_graph *graph = collectives->graph;
    for (size_t i = 0; i < collectives->junctions.capacity; i++) {
        const struct rs_map_slot *slot = &collectives->junctions.slots[i];
        uint32_t junction = (uint32_t)slot->value.halves[0];
        int home = home_of(collectives, slot->key);
        if (!slot->key || home == graph->team->rank || !graph->nodes.items[junction].activity)
            continue;
        struct part part = {.key = slot->key,
                            .earliest_ns = graph->nodes.items[junction].at[RS_START],
                            .ghost = junction,
                            .member = graph->team->rank,
                            .size = slot->value.halves[1],
                            .missing = (int32_t)graph->nodes.items[junction].activity};
        part.latest = latest_of(graph, junction);
        send_part(collectives, &part, home);
    }
    rs_exchange_drain(&collectives->part_exchange);
}

/* Each part that came has left a relay, from `first` on. */
static void send_wholes_back(struct rs_collectives *collectives, size_t first) {
    const struct rs_graph *graph = collectives->graph;
    for (size_t i = first; i < graph->relays.count; i++) {
        struct rs_relay relay = graph->relays.items[i];
        struct part whole = {.latest = rs_source_at(graph, relay.point),
                             .earliest_ns = rs_node_of(graph, relay.point)->at[RS_START],
                             .ghost = relay.ghost,
                             .missing = (int32_t)rs_node_of(graph, relay.point)->activity};
        send_part(collectives, &whole, relay.member);
    }
    rs_exchange_drain(&collectives->part_exchange);
}

void rs_collectives_finish(struct rs_collectives *collectives) {
    size_t first_relay = collectives->graph->relays.count;
    if (collectives->graph->team->size > 1)
        send_parts_home(collectives);
    rs_map_free(&collectives->junctions);
    rs_map_free(&collectives->foreign);
    send_wholes_back(collectives, first_relay);

    rs_vector_sort(&collectives->members, by_key_then_entry);
    const struct member *members = collectives->members.items;
    for (size_t first = 0, end = 0; first < collectives->members.count; first = end) {
        while (end < collectives->members.count && members[end].key == members[first].key)
            end++;
        guess_waits(collectives, members + first, end - first);
    }
    rs_vector_free(&collectives->members);
    rs_exchange_free(&collectives->member_exchange);
    rs_exchange_free(&collectives->part_exchange);
    free(collectives);
}
