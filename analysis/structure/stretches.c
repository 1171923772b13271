/* Cuts a family's run into stretches, at the ends of its steps and at its anchors. An anchor is a
 * call or a communication kernel that may wait, and that all its ranks make equally often in each
 * step. A pipeline's stages are in different microbatches at any time, and so have only the
 * collectives of all ranks. */
#include "analysis/structure/boundaries.h"
#include "analysis/structure/work.h"
#include "base/hash.h"

/* Each attempt takes fewer, for a family whose ranks pass them in different orders. */
enum attempt { ALL_ANCHORS, ONLY_COLLECTIVES, ONLY_OF_ALL_RANKS, NO_ANCHORS };

struct mark {
    int64_t time_ns; /* the stretch holds what is called or launched until then */
    uint32_t node;
    uint16_t step, anchor;
};

struct cutting {
    const struct rs_graph *graph;
    const struct rs_steps *steps;
    struct rs_family_work *family;
    bool is_paced;
    enum attempt attempt;
    struct rs_map numbers; /* of the anchors, from 1 */
    bool is_common[RS_MOST_ANCHORS + 1];
    RS_VECTOR(struct mark) marks; /* of the current rank */
};

static uint16_t step_of(const struct cutting *cutting, const struct rs_own_rank *own,
                        const struct rs_node *node, int64_t time_ns) {
    return node->step || time_ns < own->steady.start ? node->step
                                                     : (uint16_t)(cutting->steps->group_count + 1);
}

/* At a cut, the ranks may be in different parts of the program. */
static bool is_compared(const struct cutting *cutting, const struct rs_node *node, uint16_t step) {
    return !(node->flags & RS_NODE_OUTSIDE) &&
           (node->step || !cutting->graph->cut[step ? RS_END : RS_START]);
}

RS_INLINE bool may_anchor(const struct cutting *cutting, const struct rs_node *node) {
    if (node->kind != RS_NODE_COMMUNICATION && !(node->flags & RS_NODE_MAIN))
        return false;
    if (cutting->attempt == ONLY_OF_ALL_RANKS)
        return node->traffic.joins && node->traffic.partner &&
               rs_members_of(cutting->graph, node->traffic.partner - 1).count >=
                   cutting->family->family->size;
    return node->traffic.joins ||
           (cutting->attempt == ALL_ANCHORS &&
            (node->traffic.receives || rs_is_file_access(cutting->graph, node)));
}

/* One kernel of NCCL's may serve all operations. */
static uint64_t key_of(const struct rs_graph *graph, const struct rs_node *node) {
    uint64_t key = graph->labels.items[rs_activity_of(graph, node)->label];
    return node->kind == RS_NODE_COMMUNICATION && node->traffic.joins
               ? rs_hash_combine(key, node->traffic.size) | 1
               : key;
}

/* Collective. They are those of the family's first rank. */
static void list_anchors(struct cutting *cutting) {
    const struct rs_graph *graph = cutting->graph;
    struct rs_family_work *family = cutting->family;
    const struct rs_rank *first = &graph->ranks[family->family->ranks[0]];
    struct rs_map seen = {0};
    if (first->owner == graph->team->rank) {
        RS_EACH_NODE (node, graph, &graph->own.items[first->own]) {
            if (!may_anchor(cutting, node) || seen.count == RS_MOST_ANCHORS ||
                rs_map_at(&seen, key_of(graph, node))->number++)
                continue;
            const struct rs_activity *activity = rs_activity_of(graph, node);
            family->anchors[seen.count - 1] = (struct rs_anchor){
                (int64_t)key_of(graph, node), activity->name, .site = activity->site};
        }
    }
    rs_map_free(&seen);
    RS_TEAM_SUM(graph->team, family->anchors, RS_MOST_ANCHORS);
    for (size_t i = 0; i < RS_MOST_ANCHORS && family->anchors[i].key; i++) {
        rs_map_at(&cutting->numbers, (uint64_t)family->anchors[i].key)->number = i + 1;
        cutting->is_common[i + 1] = true;
    }
}

static int by_time(const struct mark *a, const struct mark *b) {
    return a->time_ns != b->time_ns ? RS_COMPARE(a->time_ns, b->time_ns)
                                    : RS_COMPARE(a->node, b->node);
}

static void list_marks(struct cutting *cutting, const struct rs_own_rank *own) {
    const struct rs_graph *graph = cutting->graph;
    bool is_sorted = true;
    cutting->marks.count = 0;
    if (cutting->attempt == NO_ANCHORS)
        return;
    RS_EACH_NODE (node, graph, own) {
        const struct rs_map_slot *known =
            may_anchor(cutting, node) ? rs_map_find(&cutting->numbers, key_of(graph, node)) : NULL;
        if (!known || !cutting->is_common[known->value.number])
            continue;
        int64_t time_ns = rs_is_gpu(node->kind) ? rs_launch_time(graph, node) : node->at[RS_START];
        struct mark mark = {time_ns, rs_node_number(graph, node),
                            step_of(cutting, own, node, time_ns), (uint16_t)known->value.number};
        if (!is_compared(cutting, node, mark.step))
            continue;
        is_sorted &= !cutting->marks.count || RS_LAST(&cutting->marks)->time_ns <= time_ns;
        RS_PUSH(&cutting->marks, mark);
        if (rs_is_file_access(graph, node))
            RS_PUSH(&cutting->marks, mark);
    }
    if (!is_sorted)
        rs_vector_sort(&cutting->marks, by_time);
}

/* The least and the greatest of some hashes. */
struct range {
    RS_SUMMED(most, negated_least);
};
static const struct range empty_range = {-INT64_MAX, .negated_least = -INT64_MAX};

static void widen(struct range *range, uint64_t hash) {
    range->most = RS_MAX(range->most, (int64_t)(hash >> 1));
    range->negated_least = RS_MAX(range->negated_least, -(int64_t)(hash >> 1));
}

static uint16_t pace_of(const struct cutting *cutting, uint16_t step) {
    return cutting->is_paced ? step : 0;
}

/* Collective. */
static void keep_common(struct cutting *cutting) {
    struct range ranges[RS_MOST_ANCHORS + 1];
    size_t count = cutting->numbers.count + 1;
    for (size_t i = 0; i < count; i++)
        ranges[i] = empty_range;
    RS_VECTOR_EACH (own, &cutting->family->owns) {
        uint64_t hashes[RS_MOST_ANCHORS + 1] = {0};
        list_marks(cutting, &cutting->graph->own.items[*own]);
        RS_VECTOR_EACH (mark, &cutting->marks)
            hashes[mark->anchor] += rs_hash_combine(0, pace_of(cutting, mark->step));
        for (size_t i = 0; i < count; i++)
            widen(&ranges[i], hashes[i]);
    }
    rs_team_reduce(cutting->graph->team, (void *)ranges, 2 * (int)count, MPI_MAX);
    for (size_t i = 0; i < count; i++)
        cutting->is_common[i] = ranges[i].most == -ranges[i].negated_least;
}

static void assign(const struct cutting *cutting, const struct rs_own_rank *own) {
    const struct rs_graph *graph = cutting->graph;
    const struct mark *marks = cutting->marks.items;
    size_t passed = 0; /* nodes come nearly in order, so this moves little */
    RS_EACH_NODE (node, graph, own) {
        if (node->kind >= RS_NODE_JUNCTION)
            continue;
        int64_t time_ns = rs_is_gpu(node->kind) ? rs_launch_time(graph, node) : node->at[RS_START];
        while (passed < cutting->marks.count && marks[passed].time_ns < time_ns)
            passed++;
        while (passed && marks[passed - 1].time_ns >= time_ns)
            passed--;
        uint16_t step = step_of(cutting, own, node, time_ns);
        node->stretch =
            is_compared(cutting, node, step) ? (uint32_t)passed + pace_of(cutting, step) + 1 : 0;
    }
}

/* Collective. Gives each stretch its step and its anchor. They are those of the first rank, whose
 * marks were listed last. */
static void describe(const struct cutting *cutting) {
    const struct rs_graph *graph = cutting->graph;
    struct rs_family_work *family = cutting->family;
    const struct rs_rank *first = &graph->ranks[family->family->ranks[0]];
    int64_t *words = RS_NEW(int64_t, family->count);
    if (first->owner == graph->team->rank) {
        size_t passed = 0;
        for (size_t i = 0; i < family->count; i++) {
            const struct mark *next =
                passed < cutting->marks.count ? &cutting->marks.items[passed] : NULL;
            bool is_anchored = next && pace_of(cutting, next->step) == i - passed;
            size_t step = cutting->is_paced ? i - passed : next ? next->step : 1;
            words[i] = (int64_t)(step << 16 | (is_anchored ? next->anchor : 0U));
            passed += is_anchored;
        }
    }
    rs_team_sum(graph->team, words, family->count);
    family->stretches = RS_NEW(struct rs_stretch, family->count);
    for (size_t i = 0; i < family->count; i++)
        family->stretches[i] =
            (struct rs_stretch){.step = (uint16_t)(words[i] >> 16), .anchor = (uint16_t)words[i]};
    free(words);
}

/* Collective. Other threads work on through whichever call their rank happens to wait in. */
static bool has_teamwork(const struct rs_graph *graph, const struct rs_family_work *family) {
    int64_t rests = 0;
    RS_VECTOR_EACH (own, &family->owns)
        rests += graph->own.items[*own].rests.count >= RS_ENOUGH_STEPS;
    rs_team_sum(graph->team, &rests, 1);
    return rests;
}

void rs_find_stretches(const struct rs_graph *graph, const struct rs_steps *steps,
                       struct rs_family_work *family) {
    const struct rs_family *ranks = family->family;
    struct cutting cutting = {graph, steps, family, graph->ranks[ranks->ranks[0]].paced,
                              .attempt = ALL_ANCHORS};
    if (ranks->is_on_demand || ranks->is_master)
        cutting.attempt = NO_ANCHORS;
    else if (ranks->stages)
        cutting.attempt = ONLY_OF_ALL_RANKS;
    else if (has_teamwork(graph, family))
        cutting.attempt = ONLY_COLLECTIVES;
    if (cutting.attempt != NO_ANCHORS)
        list_anchors(&cutting);
    for (bool is_sifted = false;; is_sifted = true) {
        enum { ORDER, COUNT, RANGES };
        struct range ranges[RANGES] = {empty_range, empty_range};
        /* The first rank comes last. */
        for (size_t row = family->owns.count; row-- > 0;) {
            const uint32_t *own = &family->owns.items[row];
            uint64_t hash = 0;
            list_marks(&cutting, &graph->own.items[*own]);
            RS_VECTOR_EACH (mark, &cutting.marks)
                hash =
                    hash * 1000003 + ((uint64_t)pace_of(&cutting, mark->step) << 8 | mark->anchor);
            widen(&ranges[ORDER], 2 * hash);
            widen(&ranges[COUNT], 2 * cutting.marks.count);
            assign(&cutting, &graph->own.items[*own]);
        }
        rs_team_reduce(graph->team, (void *)ranges, 2 * RANGES, MPI_MAX);
        family->count =
            (size_t)ranges[COUNT].most + (cutting.is_paced ? steps->group_count + 2 : 1);
        if (ranges[ORDER].most == -ranges[ORDER].negated_least)
            break;
        if (is_sifted)
            cutting.attempt++;
        else
            keep_common(&cutting);
    }
    describe(&cutting);
    rs_vector_free(&cutting.marks);
    rs_map_free(&cutting.numbers);
}
