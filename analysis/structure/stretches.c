/* Cuts a family's run into stretches, at the ends of its steps and at its anchors. An anchor is a
 * call or a communication kernel that may wait, and that all its ranks make equally often in each
 * step. A pipeline's stages are in different microbatches at any time, and so have only the
 * collectives of all ranks. */
#include "analysis/structure/hash_range.h"
#include "analysis/structure/work.h"
#include "analysis/support/exchange.h"
#include "analysis/support/thresholds.h"
#include "base/hash.h"

enum { MOST_ANCHORS = UINT16_MAX };

/* Each attempt takes fewer, for a family whose ranks pass them in different orders. */
enum attempt { ALL_ANCHORS, ONLY_COLLECTIVES, ONLY_OF_ALL_RANKS, NO_ANCHORS };

/* Each has anchors of its own, so that what ranks do differently in set-up costs the loop none. A
 * call at the loop's edge may be inside it on one rank, and outside on another. */
enum zone { OUTSIDE_STEPS, OUTER_STEPS, INNER_STEPS, ZONES };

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
    enum attempt first_attempt, attempts[ZONES];
    struct rs_map numbers;        /* of the anchors, from 1 */
    bool *is_uncommon;            /* by anchor and zone; NULL until that is known */
    RS_VECTOR(struct mark) marks; /* of the current rank */
};

static uint16_t step_of(const struct cutting *cutting, const struct rs_own_rank *own,
                        const struct rs_node *node, int64_t time_ns) {
    return node->step || time_ns < own->steady.start ? node->step
                                                     : (uint16_t)(cutting->steps->group_count + 1);
}

static uint16_t pace_of(const struct cutting *cutting, uint16_t step) {
    return cutting->is_paced ? step : 0;
}

static enum zone zone_of(const struct cutting *cutting, uint16_t step) {
    size_t pace = pace_of(cutting, step), last = cutting->steps->group_count;
    return !pace || pace > last        ? OUTSIDE_STEPS
           : pace == 1 || pace == last ? OUTER_STEPS
                                       : INNER_STEPS;
}

/* At a cut, the ranks may be in different parts of the program. */
static bool is_compared(const struct cutting *cutting, const struct rs_node *node, uint16_t step) {
    return !(node->flags & RS_NODE_OUTSIDE) &&
           (node->step || !cutting->graph->cut[step ? RS_END : RS_START]);
}

static bool joins_all(const struct cutting *cutting, const struct rs_node *node) {
    return node->traffic.joins && node->traffic.partner &&
           rs_members_of(cutting->graph, node->traffic.partner - 1).count >=
               cutting->family->family->size;
}

RS_INLINE bool may_anchor(const struct cutting *cutting, const struct rs_node *node,
                          enum attempt attempt) {
    if (attempt == NO_ANCHORS ||
        (node->kind != RS_NODE_COMMUNICATION && !(node->flags & RS_NODE_MAIN)))
        return false;
    if (attempt == ONLY_OF_ALL_RANKS)
        return joins_all(cutting, node);
    return node->traffic.joins ||
           (attempt == ALL_ANCHORS &&
            (node->traffic.receives || rs_is_file_access(cutting->graph, node)));
}

/* One kernel of NCCL's may serve all operations. And one wrapper of the program's may serve both
 * all ranks and smaller groups, which need not call it equally often. */
static uint64_t key_of(const struct cutting *cutting, const struct rs_node *node) {
    uint64_t key = cutting->graph->labels.items[rs_activity_of(cutting->graph, node)->label];
    if (node->kind == RS_NODE_COMMUNICATION && node->traffic.joins)
        key = rs_hash_combine(key, node->traffic.size) | 1;
    return node->traffic.joins && !joins_all(cutting, node) ? rs_hash_combine(key, 0) | 1 : key;
}

/* Collective. They are those of the family's first rank. */
static void list_anchors(struct cutting *cutting) {
    const struct rs_graph *graph = cutting->graph;
    struct rs_family_work *family = cutting->family;
    const struct rs_own_rank *first = rs_own_rank_of(graph, family->family->ranks[0]);
    struct rs_map seen = {0};
    if (first) {
        RS_EACH_NODE (node, graph, first) {
            if (!may_anchor(cutting, node, cutting->first_attempt) || seen.count == MOST_ANCHORS ||
                rs_map_at(&seen, key_of(cutting, node))->number++)
                continue;
            const struct rs_activity *activity = rs_activity_of(graph, node);
            RS_PUSH(&family->anchors, (struct rs_anchor){(int64_t)key_of(cutting, node),
                                                         activity->name, .site = activity->site});
        }
    }
    rs_map_free(&seen);
    RS_TEAM_JOIN(graph->team, &family->anchors);
    RS_TEAM_SHARE(graph->team, &family->anchors);
    for (size_t i = 0; i < family->anchors.count; i++)
        rs_map_at(&cutting->numbers, (uint64_t)family->anchors.items[i].key)->number = i + 1;
}

static int by_time(const struct mark *a, const struct mark *b) {
    return a->time_ns != b->time_ns ? RS_COMPARE(a->time_ns, b->time_ns)
                                    : RS_COMPARE(a->node, b->node);
}

static void list_marks(struct cutting *cutting, const struct rs_own_rank *own) {
    const struct rs_graph *graph = cutting->graph;
    bool is_sorted = true;
    cutting->marks.count = 0;
    RS_EACH_NODE (node, graph, own) {
        const struct rs_map_slot *known =
            may_anchor(cutting, node, cutting->first_attempt)
                ? rs_map_find(&cutting->numbers, key_of(cutting, node))
                : NULL;
        if (!known)
            continue;
        int64_t time_ns = rs_launch_time(graph, node);
        struct mark mark = {time_ns, rs_node_number(graph, node),
                            step_of(cutting, own, node, time_ns), (uint16_t)known->value.number};
        enum zone zone = zone_of(cutting, mark.step);
        if ((cutting->is_uncommon && cutting->is_uncommon[mark.anchor * ZONES + zone]) ||
            !is_compared(cutting, node, mark.step) ||
            (cutting->attempts[zone] != cutting->first_attempt &&
             !may_anchor(cutting, node, cutting->attempts[zone])))
            continue;
        is_sorted &= !cutting->marks.count || RS_LAST(&cutting->marks)->time_ns <= time_ns;
        RS_PUSH(&cutting->marks, mark);
        if (rs_is_file_access(graph, node))
            RS_PUSH(&cutting->marks, mark);
    }
    if (!is_sorted)
        rs_vector_sort(&cutting->marks, by_time);
}

/* Collective. */
static void keep_common(struct cutting *cutting) {
    size_t count = (cutting->numbers.count + 1) * ZONES;
    struct rs_hash_range *ranges = RS_NEW(struct rs_hash_range, count);
    for (size_t i = 0; i < count; i++)
        ranges[i] = RS_EMPTY_HASH_RANGE;
    RS_VECTOR_EACH (own, &cutting->family->owns) {
        uint64_t *hashes = RS_NEW(uint64_t, count);
        list_marks(cutting, &cutting->graph->own.items[*own]);
        RS_VECTOR_EACH (mark, &cutting->marks)
            hashes[mark->anchor * ZONES + zone_of(cutting, mark->step)] +=
                rs_hash_combine(0, pace_of(cutting, mark->step));
        for (size_t i = 0; i < count; i++)
            rs_hash_range_add(&ranges[i], hashes[i]);
        free(hashes);
    }
    rs_hash_ranges_join(cutting->graph->team, ranges, count);
    cutting->is_uncommon = RS_NEW(bool, count);
    for (size_t i = 0; i < count; i++)
        cutting->is_uncommon[i] = !rs_is_one_hash(ranges[i]);
    free(ranges);
}

static void assign(const struct cutting *cutting, const struct rs_own_rank *own) {
    const struct rs_graph *graph = cutting->graph;
    const struct mark *marks = cutting->marks.items;
    size_t passed = 0; /* nodes come nearly in order, so this moves little */
    RS_EACH_NODE (node, graph, own) {
        if (node->kind >= RS_NODE_JUNCTION)
            continue;
        int64_t time_ns = rs_launch_time(graph, node);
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
    int64_t *words = RS_NEW(int64_t, family->count);
    if (rs_own_rank_of(graph, family->family->ranks[0])) {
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

/* All ranks make the same functions in a collective of all, but not always from the same site: as
 * they take turns, the one whose turn it is may call it in another branch. */
static uint64_t order_of(const struct cutting *cutting, const struct mark *mark) {
    const struct rs_node *node = &cutting->graph->nodes.items[mark->node];
    uint64_t place = rs_is_mpi(node->kind) && joins_all(cutting, node)
                         ? (uint64_t)rs_activity_of(cutting->graph, node)->name + MOST_ANCHORS + 1
                         : mark->anchor;
    return place << 16 | pace_of(cutting, mark->step);
}

/* Collective. Other threads work on through whichever call their rank happens to wait in. */
static bool has_teamwork(const struct rs_graph *graph, const struct rs_family_work *family) {
    int64_t rests = 0;
    RS_VECTOR_EACH (own, &family->owns)
        rests += graph->own.items[*own].rests.count >= RS_ENOUGH_STEPS;
    rs_team_sum(graph->team, &rests, 1);
    return rests;
}

/* Collective. Cuts each rank at the current anchors, and finds the zones in which the ranks pass
 * those in one order. */
static bool try_anchors(struct cutting *cutting, bool agrees[ZONES]) {
    const struct rs_graph *graph = cutting->graph;
    struct rs_family_work *family = cutting->family;
    enum { COUNT = ZONES, RANGES };
    struct rs_hash_range ranges[RANGES];
    for (size_t i = 0; i < RANGES; i++)
        ranges[i] = RS_EMPTY_HASH_RANGE;
    /* The first rank comes last. */
    for (size_t row = family->owns.count; row-- > 0;) {
        const struct rs_own_rank *own = &graph->own.items[family->owns.items[row]];
        uint64_t hashes[ZONES] = {0};
        list_marks(cutting, own);
        RS_VECTOR_EACH (mark, &cutting->marks) {
            uint64_t *hash = &hashes[zone_of(cutting, mark->step)];
            *hash = *hash * 1000003 + order_of(cutting, mark);
        }
        for (size_t zone = 0; zone < ZONES; zone++)
            rs_hash_range_add(&ranges[zone], 2 * hashes[zone]);
        rs_hash_range_add(&ranges[COUNT], 2 * cutting->marks.count);
        assign(cutting, own);
    }
    rs_hash_ranges_join(graph->team, ranges, RANGES);
    family->count =
        (size_t)ranges[COUNT].most + (cutting->is_paced ? cutting->steps->group_count + 2 : 1);
    bool all_agree = true;
    for (size_t zone = 0; zone < ZONES; zone++)
        all_agree &= agrees[zone] = rs_is_one_hash(ranges[zone]);
    return all_agree;
}

void rs_find_stretches(const struct rs_graph *graph, const struct rs_steps *steps,
                       struct rs_family_work *family) {
    const struct rs_family *ranks = family->family;
    enum attempt first = ranks->is_on_demand || ranks->is_master ? NO_ANCHORS
                         : ranks->stages                         ? ONLY_OF_ALL_RANKS
                         : has_teamwork(graph, family)           ? ONLY_COLLECTIVES
                                                                 : ALL_ANCHORS;
    struct cutting cutting = {graph,  steps,
                              family, graph->ranks[ranks->ranks[0]].paced,
                              first,  .attempts = {first, first, first}};
    if (first != NO_ANCHORS)
        list_anchors(&cutting);
    bool agrees[ZONES];
    for (bool is_sifted = false; !try_anchors(&cutting, agrees); is_sifted = true) {
        if (!is_sifted)
            keep_common(&cutting);
        for (size_t zone = 0; is_sifted && zone < ZONES; zone++)
            cutting.attempts[zone] += !agrees[zone];
    }

    describe(&cutting);
    free(cutting.is_uncommon);
    rs_vector_free(&cutting.marks);
    rs_map_free(&cutting.numbers);
}
