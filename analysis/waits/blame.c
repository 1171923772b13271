/* A wait is charged to what the late rank did in excess of the waiting one since the two last
 * synchronised. The share in which the late rank was itself waiting passes on to those waits.
 *
 * So each rank settles its waits from the last to the first, and a wait must rest until every later
 * wait that can pass something on to it has been settled. Amounts are rounded down, and so nothing
 * is ever charged twice. */
#include "analysis/waits/blame.h"

#include "analysis/support/exchange.h"
#include "analysis/waits/backward_walk.h"
#include "analysis/waits/rank_waits.h"
#include "analysis/waits/wait_map.h"

enum {
    /* These two bound the work for one wait, between ranks that rarely meet. */
    MOST_WAITS_BACK = 8,
    MOST_LEGS_PER_LEG = 8,
    SPARE_LEGS = 4096,
    RATE_BITS = 32
};

struct wait {
    int64_t ready_ns;  /* when the late rank came */
    int64_t before_ns; /* the sum of the rank's earlier waits */
    uint64_t rate;     /* inherited per ns by this wait and all earlier ones; wraps to subtract */
    uint32_t node, pending;
};

struct waiter {
    size_t first, end; /* of its waits; an empty one at `end` closes the sums */
    size_t settled;    /* from here on */
    uint64_t rate;
    bool is_listed;
};

/* To the late rank's process: a notice that a charge will come; or the waiting rank's times, and
 * then the charge. */
struct message {
    enum { NOTICE, TIME, CHARGED } kind;
    union {
        struct {
            uint64_t key;
            int64_t time_ns;
            enum rs_part part;
        };
        struct {
            struct rs_origin late;
            int64_t since_ns, wait_ns, cost_ns, waited_ns;
            size_t legs;
        };
    };
};

struct flow {
    struct rs_graph *graph;
    RS_VECTOR(struct wait) waits;
    struct waiter *waiters; /* by own rank */
    RS_VECTOR(size_t) ready;
    struct rs_walk walk;
    struct rs_slot_times offsets; /* the waiting rank's times, by label */
    struct rs_exchange exchange;
    struct rs_overview *map;    /* or NULL */
    struct rs_map pair_numbers; /* of the rank whose waits are being listed */
    double *rates;              /* by slot: the blame for each ns of the walk's legs */
};

/* The first of the rank's waits that lasted beyond the time. */
static size_t first_after(const struct flow *flow, const struct waiter *waiter, int64_t time_ns) {
    return RS_BISECT(i, waiter->first, waiter->end, flow->waits.items[i].ready_ns <= time_ns);
}

static int64_t length_of(const struct wait *wait) {
    return wait[1].before_ns - wait->before_ns;
}

/* The waits before `end` that reach beyond `since_ns`: the first of them, and their time since. */
static size_t waits_since(const struct flow *flow, const struct waiter *waiter, size_t end,
                          int64_t since_ns, int64_t *waited_ns) {
    const struct wait *waits = flow->waits.items;
    size_t first = RS_MIN(first_after(flow, waiter, since_ns + flow->graph->margin_ns), end);
    *waited_ns = waits[end].before_ns - waits[first].before_ns;
    if (first < end)
        *waited_ns -= RS_MAX(since_ns - (waits[first].ready_ns - length_of(&waits[first])), 0);
    return first;
}

/* Of a rank's waiting since then, as much as its last way back has room for. The rest was beside
 * that way, as a send's that no work follows, and so held nothing up. */
static int64_t waited_on_walk(const struct flow *flow, uint32_t point, int64_t since_ns,
                              int64_t waited_ns) {
    int64_t room_ns = rs_time_of(flow->graph, point) - since_ns;
    RS_VECTOR_EACH (slot, &flow->walk.times.used)
        room_ns -= flow->walk.times.times_ns[*slot];
    return RS_MIN(waited_ns, RS_MAX(room_ns, 0));
}

static int64_t share_of(int64_t amount, int64_t part, int64_t whole) {
    return whole > 0 ? (int64_t)((__int128)amount * part / whole) : 0;
}

/* To the last way back, which is `late`'s. A communication kernel's queueing is no rank's doing,
 * and explains only what the rest leaves. */
static void charge(struct flow *flow, struct rs_own_rank *late, int64_t direct_ns,
                   int64_t cost_ns) {
    struct rs_activity *activities = flow->graph->activities.items;
    int64_t *times_ns = flow->walk.times.times_ns, excess_ns = 0, turns_ns = 0;
    RS_VECTOR_EACH (slot, &flow->walk.times.used) {
        const struct rs_activity *activity = &activities[*slot / RS_PARTS];
        int64_t *offset_ns =
            &flow->offsets.times_ns[(size_t)activity->label * RS_PARTS + *slot % RS_PARTS];
        int64_t common_ns = RS_MIN(*offset_ns, times_ns[*slot]);
        *offset_ns -= common_ns;
        flow->rates[*slot] = 1 / (double)times_ns[*slot];
        times_ns[*slot] -= common_ns;
        if (*slot % RS_PARTS == RS_PART_QUEUE && activity->kind == RS_NODE_COMMUNICATION) {
            turns_ns += times_ns[*slot];
            times_ns[*slot] = 0;
        }
        excess_ns += times_ns[*slot];
    }
    late->turns_ns +=
        share_of(cost_ns, RS_MIN(turns_ns, RS_MAX(direct_ns - excess_ns, 0)), direct_ns);
    /* An excess that is shorter than the wait explains only its share of it. */
    RS_VECTOR_EACH (slot, &flow->walk.times.used) {
        int64_t blame_ns = share_of(cost_ns, times_ns[*slot], RS_MAX(excess_ns, direct_ns));
        activities[*slot / RS_PARTS].blame_ns[*slot % RS_PARTS] += blame_ns;
        flow->rates[*slot] *= (double)blame_ns;
    }
    RS_VECTOR_EACH (leg, &flow->walk.legs)
        rs_wait_map_add(flow->map, RS_LAYER_BLAME, activities[leg->slot / RS_PARTS].rank, leg->time,
                        flow->rates[leg->slot]);
}

static void list_ready(struct flow *flow, struct waiter *waiter) {
    if (!waiter->is_listed)
        RS_PUSH(&flow->ready, (size_t)(waiter - flow->waiters));
    waiter->is_listed = true;
}

/* `end` closes the late rank's waits before it came. */
static void take_charged(struct flow *flow, struct waiter *late, size_t end,
                         const struct message *charged) {
    struct wait *waits = flow->waits.items;
    int64_t waited_ns;
    size_t first = waits_since(flow, late, end, charged->since_ns, &waited_ns);
    rs_walk_back(flow->graph, charged->late.point, charged->since_ns,
                 MOST_LEGS_PER_LEG * charged->legs + SPARE_LEGS, &flow->walk);
    waited_ns = waited_on_walk(flow, charged->late.point, charged->since_ns, waited_ns);
    int64_t indirect_ns = RS_MAX(RS_MIN(waited_ns - charged->waited_ns, charged->wait_ns), 0);
    int64_t passed_ns = share_of(charged->cost_ns, indirect_ns, charged->wait_ns);
    bool is_awaited = end > late->first && waits[end - 1].pending;
    if (passed_ns > 0 && first < end && is_awaited) {
        uint64_t rate = (uint64_t)share_of(passed_ns, INT64_C(1) << RATE_BITS,
                                           waits[end].before_ns - waits[first].before_ns);
        waits[end - 1].rate += rate;
        if (first > late->first)
            waits[first - 1].rate -= rate;
    }
    if (indirect_ns < charged->wait_ns)
        charge(flow, &flow->graph->own.items[late - flow->waiters], charged->wait_ns - indirect_ns,
               charged->cost_ns - passed_ns);
    rs_slot_times_clear(&flow->walk.times);
    rs_slot_times_clear(&flow->offsets);
    if (is_awaited && --waits[end - 1].pending == 0)
        list_ready(flow, late);
}

static void take_message(void *context, const void *item) {
    struct flow *flow = context;
    const struct rs_graph *graph = flow->graph;
    const struct message *message = item;
    if (message->kind == TIME) {
        const struct rs_map_slot *label = rs_map_find(&graph->label_numbers, message->key);
        if (label)
            rs_slot_times_add(&flow->offsets, label->value.number - 1, message->part,
                              message->time_ns);
        return;
    }
    struct waiter *late = &flow->waiters[graph->ranks[message->late.rank].own];
    size_t end = first_after(flow, late, rs_time_of(graph, message->late.point));
    if (message->kind == CHARGED)
        take_charged(flow, late, end, message);
    else if (end > late->first)
        flow->waits.items[end - 1].pending++;
}

static struct rs_origin late_one(const struct rs_graph *graph, const struct wait *wait) {
    return rs_origin_of(graph, rs_binding_of(graph, rs_point(wait->node, RS_END), RS_WAITS).source);
}

/* For a kernel's wait: when its rank's work last went on from a barrier, or from communication that
 * had waited for the same rank. Work beside communication does not go on from it. */
static int64_t last_gpu_meeting(const struct flow *flow, const struct waiter *waiter, size_t number,
                                uint32_t late_rank) {
    const struct rs_graph *graph = flow->graph;
    const struct wait *waits = flow->waits.items;
    int64_t since_ns = number >= waiter->first + MOST_WAITS_BACK
                           ? graph->nodes.items[waits[number - MOST_WAITS_BACK].node].at[RS_END]
                           : graph->run.start;
    uint32_t point = rs_ready_point(graph, waits[number].node);
    since_ns = RS_MIN(since_ns, rs_time_of(graph, point));
    for (int64_t legs = 0; point && rs_time_of(graph, point) > since_ns && legs < 2 * graph->events;
         legs++) {
        struct rs_binding last = rs_binding_of(graph, point, RS_WAITS);
        if (point % 2 == RS_END &&
            ((rs_node_of(graph, point)->flags & RS_NODE_SYNCHRONISES) ||
             (last.kind != RS_EDGE_NONE && rs_origin_of(graph, last.source).rank == late_rank)))
            return rs_time_of(graph, point);
        point = rs_binding_of(graph, point, RS_ALL_EDGES & ~(RS_TURNS | RS_WAITS)).source;
    }
    return since_ns;
}

/* When the waiting rank last waited for the same one, or left a barrier. From a barrier or the
 * finish, the way back needs no bound, since no call is then passed twice. */
static int64_t last_meeting(const struct flow *flow, const struct waiter *waiter, size_t number,
                            uint32_t late_rank) {
    const struct rs_graph *graph = flow->graph;
    const struct wait *waits = flow->waits.items;
    int64_t since_ns = graph->run.start;
    size_t earlier = number;
    const struct rs_node *call = &graph->nodes.items[waits[number].node];
    if (rs_is_gpu(call->kind))
        return last_gpu_meeting(flow, waiter, number, late_rank);
    bool is_bounded = call->kind != RS_NODE_FINISH && !(call->flags & RS_NODE_SYNCHRONISES);
    while (call->previous) {
        uint32_t node = call->previous / 2;
        call = &graph->nodes.items[node];
        while (earlier > waiter->first &&
               rs_is_gpu(graph->nodes.items[waits[earlier - 1].node].kind))
            earlier--;
        bool waited = earlier > waiter->first && waits[earlier - 1].node == node;
        earlier -= waited;
        if ((call->flags & RS_NODE_SYNCHRONISES) ||
            (waited && ((is_bounded && number - earlier >= MOST_WAITS_BACK) ||
                        late_one(graph, &waits[earlier]).rank == late_rank)))
            return RS_MAX(call->at[RS_END], since_ns);
    }
    return since_ns;
}

static bool is_counted(const struct rs_graph *graph, const struct rs_node *node) {
    return !(node->flags & RS_NODE_OUTSIDE) &&
           graph->ranks[rs_activity_of(graph, node)->rank].compared;
}

static void settle(struct flow *flow, struct waiter *waiter) {
    const struct rs_graph *graph = flow->graph;
    size_t number = --waiter->settled;
    const struct wait *wait = &flow->waits.items[number];
    waiter->rate += wait->rate;
    struct message charged = {CHARGED, .late = late_one(graph, wait), .wait_ns = length_of(wait)};
    if (!graph->ranks[charged.late.rank].whole) /* its gaps would look like host code */
        return;
    charged.cost_ns = (int64_t)((unsigned __int128)charged.wait_ns * waiter->rate >> RATE_BITS) +
                      (is_counted(graph, &graph->nodes.items[wait->node]) ? charged.wait_ns : 0);
    charged.since_ns = last_meeting(flow, waiter, number, charged.late.rank);
    waits_since(flow, waiter, number, charged.since_ns, &charged.waited_ns);
    uint32_t ready = rs_ready_point(graph, wait->node);
    charged.legs =
        rs_walk_back(graph, ready, charged.since_ns, 2 * (size_t)graph->events, &flow->walk);
    charged.waited_ns = waited_on_walk(flow, ready, charged.since_ns, charged.waited_ns);
    int owner = graph->ranks[charged.late.rank].owner;
    RS_VECTOR_EACH (slot, &flow->walk.times.used) {
        uint32_t label = graph->activities.items[*slot / RS_PARTS].label;
        struct message time = {TIME, .key = graph->labels.items[label],
                               .time_ns = flow->walk.times.times_ns[*slot],
                               .part = *slot % RS_PARTS};
        rs_exchange_send(&flow->exchange, owner, &time);
    }
    rs_slot_times_clear(&flow->walk.times);
    rs_exchange_send(&flow->exchange, owner, &charged);
}

static void count_wait(struct flow *flow, struct rs_own_rank *own,
                       const struct rs_rank_wait *wait) {
    const struct rs_graph *graph = flow->graph;
    const struct rs_node *node = &graph->nodes.items[wait->node];
    struct rs_binding binding = rs_binding_of(graph, rs_point(wait->node, RS_END), RS_WAITS);
    struct rs_span time = {wait->ready_ns - wait->length_ns, wait->ready_ns};
    rs_activity_of(graph, node)->waiting_ns += wait->length_ns;
    struct rs_pair pair = {(int32_t)rs_origin_of(graph, binding.source).rank, own->rank,
                           .amounts[RS_PAIR_WAITING_NS] = wait->length_ns};
    rs_pairs_add(&flow->graph->pairs, &flow->pair_numbers, pair);
    own->unsteady_ns += node->step ? 0 : wait->length_ns;
    if (flow->map)
        rs_wait_map_add(flow->map, RS_LAYER_WAITING, own->rank, time, 1);
    /* By the usual definition, an early reduce ends when the first other member comes. */
    if (binding.kind == RS_EDGE_EARLY_REDUCE) {
        struct rs_span early = {time.start, rs_node_of(graph, binding.source)->at[RS_START]};
        early = rs_span_clip(early, time);
        own->waits_ns[binding.kind - RS_FIRST_WAIT] += rs_span_length(early);
        time.start = early.end;
        binding.kind = RS_EDGE_COLLECTIVE;
    }
    own->waits_ns[binding.kind - RS_FIRST_WAIT] += rs_span_length(time);
}

/* A kernel that had only queued behind one that waited for the same rank. As one wait, the two take
 * one way back. */
static bool continues(const struct rs_graph *graph, const struct wait *last,
                      const struct wait *next) {
    const struct rs_node *before = &graph->nodes.items[last->node],
                         *node = &graph->nodes.items[next->node];
    uint32_t ready = rs_ready_point(graph, next->node);
    return rs_is_gpu(before->kind) && ready / 2 != next->node &&
           rs_time_of(graph, ready) <= last->ready_ns &&
           is_counted(graph, before) == is_counted(graph, node) &&
           late_one(graph, last).rank == late_one(graph, next).rank;
}

static void list_waits(struct flow *flow, struct rs_own_rank *own, struct waiter *waiter) {
    struct rs_graph *graph = flow->graph;
    int64_t before_ns = 0;
    waiter->first = flow->waits.count;
    rs_rank_waits waits =
        graph->ranks[own->rank].whole ? rs_rank_waits_of(graph, own) : (rs_rank_waits){0};
    RS_VECTOR_EACH (each, &waits) {
        struct wait wait = {each->ready_ns, before_ns, .node = each->node};
        if (flow->waits.count > waiter->first && continues(graph, RS_LAST(&flow->waits), &wait))
            wait.before_ns = flow->waits.items[--flow->waits.count].before_ns;
        RS_PUSH(&flow->waits, wait);
        before_ns += each->length_ns;
        if (is_counted(graph, &graph->nodes.items[each->node]))
            count_wait(flow, own, each);
    }
    rs_vector_free(&waits);
    rs_map_free(&flow->pair_numbers);
    waiter->end = waiter->settled = flow->waits.count;
    RS_PUSH(&flow->waits, (struct wait){.before_ns = before_ns});
    list_ready(flow, waiter);
}

static void send_notices(struct flow *flow) {
    const struct rs_graph *graph = flow->graph;
    RS_VECTOR_EACH (wait, &flow->waits) {
        if (!wait->node)
            continue;
        if (rs_exchange_is_full(&flow->exchange))
            rs_exchange_flush(&flow->exchange);
        struct message notice = {NOTICE, .late = late_one(graph, wait)};
        if (graph->ranks[notice.late.rank].whole)
            rs_exchange_send(&flow->exchange, graph->ranks[notice.late.rank].owner, &notice);
    }
    rs_exchange_drain(&flow->exchange);
}

static bool can_settle(const struct flow *flow, const struct waiter *waiter) {
    return waiter->settled > waiter->first && !flow->waits.items[waiter->settled - 1].pending;
}

static void settle_ready(struct flow *flow) {
    while (flow->ready.count) {
        struct waiter *waiter = &flow->waiters[flow->ready.items[--flow->ready.count]];
        while (can_settle(flow, waiter) && !rs_exchange_is_full(&flow->exchange))
            settle(flow, waiter);
        waiter->is_listed = false;
        if (can_settle(flow, waiter)) {
            list_ready(flow, waiter);
            return;
        }
    }
}

/* After a cycle, which only a wrong guess or a damaged trace makes, each rank settles one wait
 * without what it was still to inherit. Returns whether any rank had to. */
static bool break_cycles(struct flow *flow) {
    int64_t stuck = 0;
    for (struct waiter *waiter = flow->waiters; waiter < flow->waiters + flow->graph->own.count;
         waiter++) {
        if (waiter->settled > waiter->first) {
            flow->waits.items[waiter->settled - 1].pending = 0;
            list_ready(flow, waiter);
            stuck++;
        }
    }
    rs_team_sum(flow->graph->team, &stuck, 1);
    return stuck;
}

void rs_find_blame(struct rs_graph *graph, struct rs_overview *overview) {
    struct flow flow = {
        .graph = graph,
        .waiters = RS_NEW(struct waiter, graph->own.count),
        .walk.times.times_ns = RS_NEW(int64_t, graph->activities.count * RS_PARTS),
        .offsets.times_ns = RS_NEW(int64_t, graph->labels.count * RS_PARTS),
        .exchange = {graph->team, sizeof(struct message), take_message, &flow, NULL, 0}};
    flow.rates = RS_NEW(double, graph->activities.count *RS_PARTS);
    flow.map = overview;
    flow.walk.keeps_legs = overview != NULL;
    if (overview)
        rs_wait_map_begin(graph, overview);
    for (size_t i = 0; i < graph->own.count; i++)
        list_waits(&flow, &graph->own.items[i], &flow.waiters[i]);
    send_notices(&flow);
    do
        settle_ready(&flow);
    while (rs_exchange_flush(&flow.exchange) || break_cycles(&flow));
    if (overview)
        rs_wait_map_end(graph, overview);
    rs_vector_free(&flow.walk.legs);
    free(flow.rates);
    rs_exchange_free(&flow.exchange);
    free(flow.walk.times.times_ns);
    rs_vector_free(&flow.walk.times.used);
    free(flow.offsets.times_ns);
    rs_vector_free(&flow.offsets.used);
    rs_vector_free(&flow.ready);
    rs_vector_free(&flow.waits);
    free(flow.waiters);
}
