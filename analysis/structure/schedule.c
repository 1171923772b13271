#include "analysis/structure/schedule.h"

#include "analysis/structure/steps.h"
#include "analysis/support/exchange.h"

enum { MOST_BLOCKS_A_STAGE = 512 };

static bool feeds(const struct rs_roles *roles, int32_t rank, int32_t last) {
    while (last >= 0 && last != rank)
        last = roles->upstream[last];
    return last >= 0;
}

static rs_rank_list choose_ranks(const struct rs_roles *roles, int32_t rank) {
    rs_rank_list ranks = {0};
    const struct rs_family *family = roles->families.items + roles->largest;
    int32_t last = -1;
    for (size_t i = 0; roles->families.count && family->stages && i < family->size; i++) {
        int32_t each = family->ranks[i];
        if (roles->all.items[roles->role_of[each]].stage == family->stages - 1 &&
            (last < 0 || feeds(roles, rank, each)))
            last = each;
    }
    for (int32_t each = last; each >= 0; each = roles->upstream[each])
        RS_PUSH(&ranks, 0);
    for (size_t stage = ranks.count; stage-- > 0; last = roles->upstream[last])
        ranks.items[stage] = last;
    return ranks;
}

/* Work or a message, in the order in which the program asked for them. */
struct event {
    int64_t called_ns;
    uint32_t order;
    struct rs_span work;
    struct rs_traffic traffic;
};
typedef RS_VECTOR(struct event) event_list;

static int by_call(const struct event *a, const struct event *b) {
    return a->called_ns != b->called_ns ? RS_COMPARE(a->called_ns, b->called_ns)
                                        : RS_COMPARE(a->order, b->order);
}

static event_list list_events(const struct rs_graph *graph, const struct rs_own_rank *own,
                              size_t group) {
    event_list events = {0};
    RS_EACH_NODE (node, graph, own) {
        if (node->kind >= RS_NODE_JUNCTION || node->step != group + 1)
            continue;
        struct event event = {rs_launch_time(graph, node), (uint32_t)events.count,
                              .traffic = node->traffic};
        if (node->kind == RS_NODE_KERNEL)
            event.work = rs_node_span(node);
        else if (!own->has_gpu && (node->flags & RS_NODE_MAIN))
            event.work =
                (struct rs_span){node->at[RS_START] - rs_whole(node->amount), node->at[RS_START]};
        RS_PUSH(&events, event);
    }
    rs_vector_sort(&events, by_call);
    return events;
}

/* A block is of the pass whose input it received, and of that whose result it sends. */
static void add_stage(const struct rs_graph *graph, int32_t stage, struct rs_schedule *schedule) {
    const struct rs_own_rank *own = rs_own_rank_of(graph, schedule->ranks.items[stage]);
    if (!own)
        return;
    uint32_t upstream = stage ? (uint32_t)schedule->ranks.items[stage - 1] + 1 : UINT32_MAX;
    event_list events = list_events(graph, own, schedule->group);
    size_t end = schedule->blocks.count + MOST_BLOCKS_A_STAGE;
    struct rs_block block = {.stage = stage};
    RS_VECTOR_EACH (event, &events) {
        if (rs_span_length(event->work))
            block.time = (struct rs_span){rs_span_length(block.time)
                                              ? RS_MIN(block.time.start, event->work.start)
                                              : event->work.start,
                                          RS_MAX(block.time.end, event->work.end)};
        struct rs_traffic traffic = event->traffic;
        if ((!traffic.sends && !traffic.receives) || traffic.joins)
            continue;
        if (rs_span_length(block.time) && schedule->blocks.count < end) {
            block.pass |= !traffic.sends                ? RS_NO_PASS
                          : traffic.partner == upstream ? RS_BACKWARD
                                                        : RS_FORWARD;
            RS_PUSH(&schedule->blocks, block);
            block = (struct rs_block){.stage = stage};
        }
        if (traffic.receives)
            block.pass = traffic.partner == upstream ? RS_FORWARD : RS_BACKWARD;
    }
    if (rs_span_length(block.time) && schedule->blocks.count < end)
        RS_PUSH(&schedule->blocks, block);
    rs_vector_free(&events);
}

static int by_stage_then_start(const struct rs_block *a, const struct rs_block *b) {
    return a->stage != b->stage             ? RS_COMPARE(a->stage, b->stage)
           : a->time.start != b->time.start ? RS_COMPARE(a->time.start, b->time.start)
                                            : RS_COMPARE(a->time.end, b->time.end);
}

struct rs_schedule rs_schedule_of(const struct rs_graph *graph, const struct rs_roles *roles,
                                  int32_t rank, size_t group) {
    struct rs_schedule schedule = {group, choose_ranks(roles, rank), {0}};
    for (size_t stage = 0; stage < schedule.ranks.count; stage++)
        add_stage(graph, (int32_t)stage, &schedule);
    RS_TEAM_JOIN(graph->team, &schedule.blocks);
    rs_vector_sort(&schedule.blocks, by_stage_then_start);
    return schedule;
}

void rs_schedule_free(struct rs_schedule *schedule) {
    rs_vector_free(&schedule->ranks);
    rs_vector_free(&schedule->blocks);
}
