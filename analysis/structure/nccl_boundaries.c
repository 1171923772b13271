/* A training step has many of NCCL's operations, such as one for each bucket of gradients, but some
 * size occurs only once in it. A step ends with the launch of that one. */
#include "analysis/structure/boundaries.h"
#include "analysis/trace/scanner.h"
#include "base/hash.h"

struct launch {
    int64_t correlation, next_sequence;
};

/* One rank's operations that differ only in their number. Those of one launch count as one. */
struct kind {
    uint64_t key;
    int64_t function, event;
    int64_t count, earlier;
    struct launch last;
    double bytes;
    struct rs_span time;
};
typedef RS_VECTOR(struct kind) kind_list;

static uint64_t key_of(const struct rs_scanner *rows) {
    const int64_t parts[] = {rs_scanner_get(rows, rs_nccl_function),
                             rs_scanner_get(rows, rs_nccl_comm), rs_scanner_get(rows, rs_nccl_tag),
                             rs_scanner_get(rows, rs_nccl_bytes)};
    return rs_hash_bytes(0, parts, sizeof parts) | 1;
}

/* A process with several GPUs has an operation once for each. */
static bool is_new_launch(const struct rs_scanner *rows, struct launch *last) {
    struct launch own = {rs_scanner_get(rows, rs_nccl_correlation),
                         rs_scanner_get(rows, rs_nccl_sequence) + 1};
    bool is_repeat =
        own.next_sequence && last->next_sequence &&
        ((last->next_sequence - own.next_sequence) & RS_COUNTER_MASK) < RS_COUNTER_MASK / 2;
    if (is_repeat || (rs_scanner_get(rows, rs_nccl_flags) & RS_CALL_HISTORY))
        return false;
    bool is_new = !own.correlation || own.correlation != last->correlation;
    *last = own;
    return is_new;
}

static kind_list tally_kinds(struct rs_scanner *rows, const struct rs_own_rank *own) {
    kind_list kinds = {0};
    struct rs_map numbers = {0};
    RS_SCAN (rows, (size_t)own->rank) {
        uint64_t key = key_of(rows);
        struct kind *kind =
            RS_ITEM_AT(&numbers, key, &kinds,
                       (struct kind){key, rs_scanner_get(rows, rs_nccl_function),
                                     rs_scanner_get(rows, rs_nccl_event), .count = 0});
        int64_t time_ns = rs_scanner_span(rows).end;
        bool is_new = is_new_launch(rows, &kind->last);
        kind->earlier += is_new && time_ns < own->lifetime.start;
        if (!rs_is_reported(own, time_ns))
            continue;
        kind->time = (struct rs_span){kind->count ? kind->time.start : time_ns, time_ns};
        kind->count += is_new;
        kind->bytes += (double)rs_scanner_get(rows, rs_nccl_bytes);
    }
    rs_map_free(&numbers);
    return kinds;
}

/* A light kind marks steps too if some of the rank's real work comes as often. */
static bool keeps_pace_with_work(const struct rs_graph *graph, const struct rs_own_rank *own,
                                 int64_t count) {
    double all_ns = 0, alike_ns = 0;
    RS_EACH_ACTIVITY (kernel, graph, own) {
        double time_ns = kernel->kind == RS_NODE_KERNEL ? kernel->ns_per_block * kernel->blocks : 0;
        all_ns += time_ns;
        alike_ns += llabs(kernel->count - count) <= 1 ? time_ns : 0;
    }
    return alike_ns > RS_LEAST_NCCL_WEIGHT * all_ns;
}

/* Keeps the kinds of weight that go on through much of the rank's computing, unlike the broadcasts
 * that set a model up. */
static void keep_candidates(const struct rs_graph *graph, const struct rs_own_rank *own,
                            kind_list *kinds) {
    RS_VECTOR(int64_t) launches = {0};
    RS_EACH_NODE (node, graph, own)
        if (node->kind == RS_NODE_KERNEL && !(node->flags & RS_NODE_OUTSIDE))
            RS_PUSH(&launches, rs_launch_time(graph, node));
    size_t kept = 0;
    double most_bytes = 0;
    /* A sample is enough, however many kinds there are. */
    size_t stride = launches.count / 256 + 1;
    RS_VECTOR_EACH (kind, kinds) {
        size_t covered = 0;
        for (size_t i = 0; kind->count >= RS_LEAST_STEPS && i < launches.count; i += stride)
            covered += launches.items[i] > kind->time.start && launches.items[i] <= kind->time.end;
        if (kind->count >= RS_LEAST_STEPS &&
            (double)(covered * stride) >= RS_LEAST_STEP_COVERAGE * (double)launches.count) {
            most_bytes = RS_MAX(most_bytes, kind->bytes);
            kinds->items[kept++] = *kind;
        }
    }
    kinds->count = kept;
    kept = 0;
    RS_VECTOR_EACH (kind, kinds)
        if (kind->bytes >= RS_LEAST_NCCL_WEIGHT * most_bytes ||
            keeps_pace_with_work(graph, own, kind->count))
            kinds->items[kept++] = *kind;
    kinds->count = kept;
    rs_vector_free(&launches);
}

/* The fewest, but rather enough. In a pipeline, what comes more often is a microbatch. */
static int64_t own_count(const kind_list *kinds, bool is_pipeline) {
    int64_t best = 0, enough = is_pipeline ? RS_LEAST_STEPS : RS_ENOUGH_STEPS;
    RS_VECTOR_EACH (kind, kinds)
        if (best < enough ? kind->count > best : kind->count >= enough && kind->count < best)
            best = kind->count;
    return best;
}

/* Rather a collective than a send, and that than a receive; then the last in the step. Or NULL. */
static const struct kind *choose(const struct rs_graph *graph, const kind_list *kinds,
                                 int64_t count) {
    static const int merits[RS_EVENT_COUNT] = {[RS_EVENT_COLLECTIVE] = 2, [RS_EVENT_SENT] = 1};
    const struct kind *best = NULL;
    RS_VECTOR_EACH (kind, kinds) {
        int lead = best ? merits[kind->event] - merits[best->event] : 1;
        if (rs_counts_agree(graph, kind->count, count) &&
            (lead > 0 || (!lead && kind->time.end > best->time.end)))
            best = kind;
    }
    return best;
}

static void mark(struct rs_scanner *rows, const struct rs_own_rank *own, uint64_t key,
                 int64_t count, rs_boundaries *boundaries) {
    struct launch last = {0};
    rs_boundaries ends = {0};
    size_t first_boundary = 0;
    RS_PUSH(boundaries, own->lifetime.start);
    RS_SCAN (rows, (size_t)own->rank) {
        int64_t time_ns = rs_scanner_span(rows).end;
        if (boundaries->count < 3)
            RS_PUSH(&ends, time_ns + 1);
        if (key_of(rows) != key || !is_new_launch(rows, &last) || !rs_is_reported(own, time_ns) ||
            (int64_t)boundaries->count > count)
            continue;
        first_boundary = first_boundary ? first_boundary : ends.count;
        RS_PUSH(boundaries, RS_MAX(time_ns + 1, *RS_LAST(boundaries)));
    }
    rs_begin_first_step(boundaries, &ends, first_boundary);
}

rs_status rs_find_nccl_boundaries(const struct rs_graph *graph, bool is_pipeline,
                                  struct rs_steps *steps, rs_boundaries *boundaries,
                                  int64_t *earlier) {
    rs_status status = RS_OK;
    struct rs_scanner rows = rs_scanner_of(graph->trace, rs_table_nccl, RS_ALL_BITS, &status);
    kind_list *kinds = RS_NEW(kind_list, graph->own.count);
    int64_t wanted = 0;
    for (size_t i = 0; i < graph->own.count; i++) {
        if (graph->ranks[graph->own.items[i].rank].paced) {
            kinds[i] = tally_kinds(&rows, &graph->own.items[i]);
            keep_candidates(graph, &graph->own.items[i], &kinds[i]);
            wanted = RS_MAX(wanted, own_count(&kinds[i], is_pipeline));
        }
    }
    rs_team_reduce(graph->team, &wanted, 1, MPI_MAX);
    enum { COUNT, NAME };
    int64_t least[2] = {INT64_MAX, INT64_MAX}; /* the name is behind the rank */
    for (size_t i = 0; i < graph->own.count; i++) {
        const struct kind *kind = choose(graph, &kinds[i], wanted);
        int64_t rank = graph->own.items[i].rank;
        if (graph->ranks[rank].paced)
            least[COUNT] = RS_MIN(least[COUNT], kind ? kind->count : 0);
        if (kind)
            least[NAME] = RS_MIN(least[NAME], rank << 32 | kind->function);
    }
    rs_team_reduce(graph->team, least, 2, MPI_MIN);
    if (steps->source == RS_STEPS_FROM_MPI &&
        least[COUNT] <= RS_MOST_NCCL_STEPS_PER_MPI_STEP * steps->count)
        least[COUNT] = 0;
    for (size_t i = 0; i < graph->own.count; i++) {
        if (least[COUNT])
            boundaries[i].count = 0;
        const struct kind *kind = least[COUNT] ? choose(graph, &kinds[i], wanted) : NULL;
        if (kind) {
            mark(&rows, &graph->own.items[i], kind->key, least[COUNT], &boundaries[i]);
            /* The last stage of a pipeline receives before its work; the others send after it. */
            earlier[i] = (rs_knows_earlier_steps(graph) ? kind->earlier : 0) -
                         (kind->event == RS_EVENT_RECEIVED);
        }
        rs_vector_free(&kinds[i]);
    }
    if (least[COUNT])
        *steps =
            (struct rs_steps){RS_STEPS_FROM_NCCL, (int32_t)least[NAME], -1, .count = least[COUNT]};
    free(kinds);
    rs_scanner_free(&rows);
    return status;
}
