/* Each thread, stream and junction has a walker that goes on until it needs a time that is not
 * known yet, and sleeps until it is. Processes exchange times once all their walkers sleep.
 *
 * True dependencies form no cycle, but a wrong guess or a damaged trace can. Every cycle has an
 * edge whose source was measured no earlier than its target. So a replay that gets stuck starts
 * again without those edges, and if need be once more without any. */
#include "analysis/replay/replay.h"

#include "analysis/support/exchange.h"
#include "analysis/support/progress.h"

#include <string.h>

enum { KEEP_ALL_EDGES, KEEP_FORWARD_EDGES, KEEP_NO_EDGES };

/* A point's state is how many will read its times. Then it may become IS_AWAITED plus the last
 * walker to sleep on it, and in the end IS_KNOWN plus its row. */
enum { IS_AWAITED = 1 << RS_INDEX_BITS };
#define IS_KNOWN (UINT32_C(1) << (RS_INDEX_BITS + 1))

/* A point's new times, one for each change, are kept only until all have read them. */
struct row {
    int64_t readers; /* or the next vacant row */
    int64_t times_ns[];
};

/* It carries the times of the point that it has just passed, so most points need no row. */
struct walker {
    uint32_t point, edge; /* the edge that it sleeps on */
    uint32_t next;        /* that sleeps on the same point, is awake too, or is vacant too */
    uint32_t readers;     /* of the point that it sleeps on */
    uint32_t row;         /* what it carries, or 0 */
    uint32_t own;         /* its rank; to look that up at each point would miss the cache */
};

struct arrival {
    uint32_t ghost;
    int64_t times_ns[RS_MOST_CHANGES]; /* only those in use are sent */
};

struct replay {
    const struct rs_graph *graph;
    struct rs_changes changes;
    size_t count;      /* of those */
    uint32_t *states;  /* by point */
    uint64_t *relayed; /* a bit for each point */
    RS_VECTOR(int64_t) rows;
    uint32_t row_count, vacant_row;
    RS_VECTOR(struct walker) walkers;
    uint32_t awake, vacant;
    int64_t asleep;
    struct rs_exchange exchange;
};

static bool is_known(const struct replay *replay, uint32_t point) {
    return replay->states[point] & IS_KNOWN;
}

static struct row *row_at(const struct replay *replay, uint32_t number) {
    return (struct row *)(replay->rows.items + number * (replay->count + 1));
}

static uint32_t keep_times(struct replay *replay, const int64_t *times_ns, uint32_t readers) {
    uint32_t number = replay->vacant_row;
    if (number) {
        replay->vacant_row = (uint32_t)row_at(replay, number)->readers;
    } else {
        number = ++replay->row_count;
        replay->rows.count = (number + 1) * (replay->count + 1);
        rs_require(rs_vector_reserve(&replay->rows, replay->rows.count));
    }
    struct row *row = row_at(replay, number);
    row->readers = readers;
    for (size_t i = 0; i < replay->count; i++)
        row->times_ns[i] = times_ns[i];
    return number;
}

static void read_row(struct replay *replay, uint32_t number, int64_t *times_ns) {
    struct row *row = row_at(replay, number);
    for (size_t i = 0; i < replay->count; i++)
        times_ns[i] = row->times_ns[i];
    if (--row->readers == 0) {
        row->readers = replay->vacant_row;
        replay->vacant_row = number;
    }
}

/* Copies a known point's times for one of its readers. */
static void read_times(struct replay *replay, uint32_t point, int64_t *times_ns) {
    read_row(replay, replay->states[point] - IS_KNOWN, times_ns);
}

static uint32_t readers_of(const struct replay *replay, uint32_t state) {
    return state & IS_AWAITED ? replay->walkers.items[state - IS_AWAITED].readers : state;
}

static void relay_times(struct replay *replay, uint32_t point, const int64_t *times_ns) {
    const struct rs_relay *relays = replay->graph->relays.items;
    size_t count = replay->graph->relays.count;
    struct arrival arrival;
    memcpy(arrival.times_ns, times_ns, replay->count * sizeof *times_ns);
    for (size_t at = RS_BISECT(i, 0, count, relays[i].point < point);
         at < count && relays[at].point == point; at++) {
        arrival.ghost = relays[at].ghost;
        rs_exchange_queue(&replay->exchange, relays[at].member, &arrival);
    }
}

static void set_times(struct replay *replay, uint32_t point, const int64_t *times_ns) {
    if (replay->graph->relays.count && (replay->relayed[point / 64] >> point % 64 & 1))
        relay_times(replay, point, times_ns);
    uint32_t state = replay->states[point];
    if (!state)
        return;
    replay->states[point] = IS_KNOWN + keep_times(replay, times_ns, readers_of(replay, state));
    for (uint32_t number = state & IS_AWAITED ? state - IS_AWAITED : 0, next; number;
         number = next) {
        struct walker *walker = &replay->walkers.items[number];
        next = walker->next;
        walker->next = replay->awake;
        replay->awake = number;
    }
}

static void arrive(void *replay, const void *item) {
    const struct arrival *arrival = item;
    set_times(replay, rs_point(arrival->ghost, RS_END), arrival->times_ns);
}

static void fall_asleep(struct replay *replay, uint32_t point, const struct rs_edge *edge,
                        uint32_t row, uint32_t own) {
    if (!replay->vacant) {
        replay->vacant = (uint32_t)replay->walkers.count;
        RS_PUSH(&replay->walkers, (struct walker){0});
    }
    uint32_t number = replay->vacant;
    struct walker *walker = &replay->walkers.items[number];
    replay->vacant = walker->next;
    uint32_t state = replay->states[edge->source];
    *walker = (struct walker){.point = point,
                              .edge = (uint32_t)(edge - replay->graph->edges.items),
                              .next = state & IS_AWAITED ? state - IS_AWAITED : 0,
                              .readers = readers_of(replay, state),
                              .row = row,
                              .own = own};
    replay->states[edge->source] = IS_AWAITED + number;
    replay->asleep++;
}

static bool leads_to(const struct rs_edge *edge, uint32_t point) {
    return (point % 2 == RS_END ? RS_TO_END : RS_TO_START) >> edge->kind & 1;
}

static bool is_kept(const struct rs_graph *graph, const struct rs_edge *edge, uint32_t point) {
    return graph->leniency == KEEP_ALL_EDGES ||
           rs_node_of(graph, point)->kind >= RS_NODE_JUNCTION ||
           (graph->leniency == KEEP_FORWARD_EDGES &&
            rs_time_of(graph, edge->source) < rs_time_of(graph, point));
}

/* Whether the node follows the start of the one before it, which its walker has left behind. */
static bool overlaps(const struct rs_node *node) {
    return node->previous && node->previous % 2 == RS_START;
}

/* Turns `base_ns` from the times of the point before this one into this one's. */
static void time_point(struct replay *replay, uint32_t point, uint32_t own, int64_t *base_ns) {
    const struct rs_graph *graph = replay->graph;
    const struct rs_node *node = rs_node_of(graph, point);
    uint32_t before = point % 2 == RS_END ? point - 1 : node->previous;
    int64_t sources_ns[RS_MOST_CHANGES], times_ns[RS_MOST_CHANGES];
    struct rs_awaited awaited = {
        .base = {-RS_LATEST_TIME, base_ns}, .sources = {-RS_LATEST_TIME, sources_ns}, .own = own};
    for (size_t i = 0; i < RS_MOST_CHANGES; i++)
        sources_ns[i] = -RS_LATEST_TIME;
    if (before)
        awaited.base.was_ns = rs_time_of(graph, before);
    if (point % 2 == RS_START && overlaps(node))
        read_times(replay, before, base_ns);
    RS_EACH_EDGE (edge, graph, node) {
        if (!leads_to(edge, point))
            continue;
        awaited.kinds |= 1U << edge->kind;
        if (edge->kind == RS_EDGE_TURN && edge->source % 2 == RS_START)
            awaited.running = rs_node_of(graph, edge->source);
        int64_t was_ns = rs_time_of(graph, edge->source);
        /* A source that seems to come after its target is off by the clocks' error. */
        int64_t error_ns = RS_MAX(was_ns - node->at[point % 2], 0);
        awaited.sources.was_ns = RS_MAX(awaited.sources.was_ns, was_ns - error_ns);
        bool is_read = is_kept(graph, edge, point);
        if (is_read)
            read_times(replay, edge->source, times_ns);
        for (size_t i = 0; i < replay->count; i++) {
            int64_t now_ns = is_read ? times_ns[i] : was_ns + base_ns[i] - awaited.base.was_ns;
            if (!(RS_TURNS >> edge->kind & 1) ||
                !rs_change_ends_turns(graph, &replay->changes.each[i], node))
                sources_ns[i] = RS_MAX(sources_ns[i], now_ns - error_ns);
        }
    }
    rs_change_times(graph, &replay->changes, point, &awaited);
    set_times(replay, point, base_ns);
}

static void time_junction(struct replay *replay, uint32_t point, int64_t *latest_ns) {
    RS_EACH_EDGE (edge, replay->graph, rs_node_of(replay->graph, point)) {
        int64_t times_ns[RS_MOST_CHANGES];
        read_times(replay, edge->source, times_ns);
        for (size_t i = 0; i < replay->count; i++)
            latest_ns[i] = RS_MAX(latest_ns[i], times_ns[i]);
    }
    set_times(replay, point, latest_ns);
}

/* The point's edges before `first_edge` are known already. */
static void walk(struct replay *replay, uint32_t point, uint32_t first_edge, uint32_t row,
                 uint32_t own) {
    const struct rs_graph *graph = replay->graph;
    const struct rs_edge *edges = graph->edges.items;
    int64_t times_ns[RS_MOST_CHANGES];
    for (size_t i = 0; i < RS_MOST_CHANGES; i++)
        times_ns[i] = -RS_LATEST_TIME;
    if (row)
        read_row(replay, row, times_ns);
    while (point) {
        const struct rs_node *node = rs_node_of(graph, point);
        for (const struct rs_edge *edge = edges + first_edge; edge > edges;
             edge = edges + edge->next) {
            if (leads_to(edge, point) && !is_known(replay, edge->source) &&
                is_kept(graph, edge, point)) {
                bool carries = node->kind != RS_NODE_JUNCTION;
                fall_asleep(replay, point, edge, carries ? keep_times(replay, times_ns, 1) : 0,
                            own);
                return;
            }
        }
        if (node->kind == RS_NODE_JUNCTION) {
            time_junction(replay, point, times_ns);
            return;
        }
        time_point(replay, point, own, times_ns);
        point = point % 2 == RS_START ? point + 1 : rs_point(node->next, RS_START);
        first_edge = rs_node_of(graph, point)->edges;
    }
}

static void wake_all(struct replay *replay) {
    while (replay->awake) {
        uint32_t number = replay->awake;
        struct walker walker = replay->walkers.items[number];
        replay->awake = walker.next;
        replay->walkers.items[number].next = replay->vacant;
        replay->vacant = number;
        replay->asleep--;
        walk(replay, walker.point, walker.edge, walker.row, walker.own);
    }
}

static void count_readers(struct replay *replay) {
    const struct rs_graph *graph = replay->graph;
    RS_VECTOR_EACH (node, &graph->nodes) {
        uint32_t start = rs_point(rs_node_number(graph, node), RS_START);
        if (node->kind < RS_NODE_JUNCTION && overlaps(node))
            replay->states[node->previous]++;
        RS_EACH_EDGE (edge, graph, node) {
            uint32_t point = leads_to(edge, start) ? start : start + 1;
            replay->states[edge->source] += leads_to(edge, point) && is_kept(graph, edge, point);
        }
    }
    RS_VECTOR_EACH (own, &graph->own)
        replay->states[rs_point(own->finish, RS_START)]++;
    RS_VECTOR_EACH (relay, &graph->relays)
        replay->relayed[relay->point / 64] |= UINT64_C(1) << relay->point % 64;
}

static void walk_all(struct replay *replay) {
    const struct rs_graph *graph = replay->graph;
    RS_VECTOR_EACH (node, &graph->nodes) {
        uint32_t number = rs_node_number(graph, node);
        if (node->kind == RS_NODE_JUNCTION)
            walk(replay, rs_point(number, RS_END), node->edges, 0, 0);
        else if (node->kind < RS_NODE_JUNCTION && !node->previous)
            walk(replay, rs_point(number, RS_START), node->edges, 0,
                 (uint32_t)graph->ranks[rs_activity_of(graph, node)->rank].own);
    }
    do
        wake_all(replay);
    while (rs_exchange_flush(&replay->exchange));
}

/* Gives when the last own rank finishes. Returns whether it came to the end everywhere. */
static bool run(const struct rs_graph *graph, const struct rs_change *changes, size_t count,
                int64_t *end_ns) {
    size_t arrival_size = offsetof(struct arrival, times_ns) + count * sizeof(int64_t);
    struct replay replay = {graph,
                            rs_changes_of(changes, count),
                            count,
                            RS_NEW(uint32_t, 2 * graph->nodes.count),
                            RS_NEW(uint64_t, 2 * graph->nodes.count / 64 + 1),
                            .exchange = {graph->team, arrival_size, arrive, &replay, NULL, 0}};
    RS_PUSH(&replay.walkers, (struct walker){0}); /* so that 0 means none */
    count_readers(&replay);
    walk_all(&replay);
    for (size_t i = 0; i < RS_MOST_CHANGES; i++)
        end_ns[i] = graph->run.start;
    RS_VECTOR_EACH (own, &graph->own) {
        int64_t times_ns[RS_MOST_CHANGES];
        if (!is_known(&replay, rs_point(own->finish, RS_START)))
            continue;
        read_times(&replay, rs_point(own->finish, RS_START), times_ns);
        for (size_t i = 0; i < replay.count; i++)
            end_ns[i] = RS_MAX(end_ns[i], times_ns[i]);
    }
    rs_exchange_free(&replay.exchange);
    rs_vector_free(&replay.walkers);
    rs_vector_free(&replay.rows);
    free(replay.relayed);
    free(replay.states);
    rs_team_sum(graph->team, &replay.asleep, 1);
    return !replay.asleep;
}

void rs_replay(struct rs_graph *graph, const struct rs_change *changes, size_t count,
               int64_t *saved_ns) {
    rs_progress("replaying", 0, 0);
    int64_t end_ns[RS_MOST_CHANGES];
    while (!run(graph, changes, count, end_ns) && graph->leniency < KEEP_NO_EDGES)
        graph->leniency++;
    rs_team_reduce(graph->team, end_ns, (int)count, MPI_MAX);
    for (size_t i = 0; i < count; i++)
        saved_ns[i] = graph->run.end - end_ns[i];
}
