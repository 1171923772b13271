/* Follows the waits in one-sided epochs. MPI does not say in which call an origin waits for its
 * target, so each call is paired with the last release that came while it ran, as a guess. That is
 * done in the process that holds the target. */
#include "analysis/graph/nodes/builder.h"
#include "base/hash.h"

/* What ends a wait on one target's window. */
enum release { POSTED, COMPLETED, UNLOCKED };

struct event {
    uint64_t key; /* the window, the target and the release */
    struct rs_span time;
    uint32_t node;
    int32_t rank;
    bool is_release;
};

/* From MPI_Win_start on. Its targets are known only from the transfers. */
struct epoch {
    uint32_t start; /* a node, or 0 */
    rs_node_list targets;
};

struct rs_one_sided {
    struct rs_builder *builder;
    struct rs_exchange exchange;
    RS_VECTOR(struct event) events;
    RS_VECTOR(struct epoch) epochs; /* one for each window */
    struct rs_map epoch_numbers;
};

static void take_event(void *context, const void *item) {
    RS_PUSH(&((struct rs_one_sided *)context)->events, *(const struct event *)item);
}

struct rs_one_sided *rs_one_sided_start(struct rs_builder *builder) {
    struct rs_one_sided *all = RS_NEW(struct rs_one_sided, 1);
    all->builder = builder;
    all->exchange =
        (struct rs_exchange){builder->graph->team, sizeof(struct event), take_event, all, NULL, 0};
    return all;
}

static void add_event(struct rs_one_sided *all, uint32_t node, int32_t window, int32_t target,
                      enum release release, bool is_release) {
    const struct rs_graph *graph = all->builder->graph;
    struct event event = {rs_hash_combine((uint64_t)window << 2 | release, (uint64_t)target),
                          rs_node_span(&graph->nodes.items[node]), node, all->builder->own->rank,
                          is_release};
    if (is_release || rs_span_length(event.time) > RS_LEAST_GUESSED_WAIT_NS)
        rs_exchange_send(&all->exchange, graph->ranks[target].owner, &event);
}

static void add_target(struct epoch *epoch, int32_t target) {
    RS_VECTOR_EACH (known, &epoch->targets)
        if (*known == (uint32_t)target)
            return;
    RS_PUSH(&epoch->targets, (uint32_t)target);
}

void rs_one_sided_add(struct rs_one_sided *all, uint32_t node, uint8_t meaning, int32_t window,
                      int32_t target) {
    const struct rs_own_rank *own = all->builder->own;
    if (window < 0)
        return;
    struct epoch *epoch =
        RS_ITEM_AT(&all->epoch_numbers, rs_map_key32(window), &all->epochs, (struct epoch){0});
    bool is_open = epoch->start >= own->first_node;
    if (meaning == RS_MEANS_EXPOSURE) {
        add_event(all, node, window, own->rank, POSTED, true);
    } else if (meaning == RS_MEANS_EXPOSURE_END) {
        add_event(all, node, window, own->rank, COMPLETED, false);
    } else if (meaning == RS_MEANS_ACCESS) {
        epoch->start = node;
        epoch->targets.count = 0;
    } else if (meaning == RS_MEANS_ACCESS_END && is_open) {
        RS_VECTOR_EACH (each, &epoch->targets) {
            add_event(all, epoch->start, window, (int32_t)*each, POSTED, false);
            add_event(all, node, window, (int32_t)*each, POSTED, false);
            add_event(all, node, window, (int32_t)*each, COMPLETED, true);
        }
        epoch->start = 0;
    } else if (target >= 0 && (size_t)target < all->builder->graph->rank_count) {
        add_event(all, node, window, target, is_open ? POSTED : UNLOCKED, false);
        if (is_open)
            add_target(epoch, target);
        else if (meaning == RS_MEANS_UNLOCK)
            add_event(all, node, window, target, UNLOCKED, true);
    }
}

void rs_one_sided_exchange(struct rs_one_sided *all) {
    rs_exchange_flush(&all->exchange);
}

/* A key's releases come before its waits. */
static int by_key_then_time(const struct event *a, const struct event *b) {
    return a->key != b->key                 ? RS_COMPARE(a->key, b->key)
           : a->is_release != b->is_release ? RS_COMPARE(b->is_release, a->is_release)
           : a->time.start != b->time.start ? RS_COMPARE(a->time.start, b->time.start)
                                            : RS_COMPARE(a->rank, b->rank);
}

static void guess_wait(struct rs_one_sided *all, const struct event *wait,
                       const struct event *releases, size_t count) {
    const struct rs_graph *graph = all->builder->graph;
    size_t before = RS_BISECT(i, 0, count, releases[i].time.start < wait->time.end);
    before -= before && releases[before - 1].rank == wait->rank;
    if (!before || !rs_may_have_awaited(graph, wait->time, releases[before - 1].time.start))
        return;
    const struct event *release = &releases[before - 1];
    uint32_t point = rs_point(release->node, RS_START);
    struct rs_notice notice = {{release->time.start,
                                point,
                                {(uint32_t)release->rank, point},
                                graph->ranks[release->rank].owner},
                               wait->node,
                               RS_EDGE_GUESSED_SENDER};
    rs_exchange_send(&all->builder->notices, graph->ranks[wait->rank].owner, &notice);
}

void rs_one_sided_finish(struct rs_one_sided *all) {
    rs_vector_sort(&all->events, by_key_then_time);
    const struct event *releases = all->events.items;
    size_t count = 0;
    RS_VECTOR_EACH (event, &all->events) {
        if (event->key != releases->key) {
            releases = event;
            count = 0;
        }
        if (event->is_release)
            count++;
        else
            guess_wait(all, event, releases, count);
    }
    RS_VECTOR_EACH (epoch, &all->epochs)
        rs_vector_free(&epoch->targets);
    rs_vector_free(&all->epochs);
    rs_map_free(&all->epoch_numbers);
    rs_vector_free(&all->events);
    rs_exchange_free(&all->exchange);
    free(all);
}
