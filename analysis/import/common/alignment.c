#include "analysis/import/common/alignment.h"

#include "analysis/support/allocation.h"
#include "analysis/support/thresholds.h"
#include "base/statistics.h"

#include <math.h>

enum { NEIGHBOURS = 2, VOTERS = 48, VOTES = 512, MOST_OFFSETS = 8 };

struct sides {
    const struct rs_imported_operation *a, *b;
    int64_t a_count, b_count;
};

static int64_t shorter_of(const struct rs_imported_operation *a,
                          const struct rs_imported_operation *b) {
    return RS_MIN(rs_span_length(a->time), rs_span_length(b->time));
}

static int64_t end_distance(const struct rs_imported_operation *a,
                            const struct rs_imported_operation *b, int64_t offset_ns) {
    return llabs(b->time.end - offset_ns - a->time.end);
}

static bool overlap(const struct rs_imported_operation *a, const struct rs_imported_operation *b,
                    int64_t offset_ns) {
    return a->time.start <= b->time.end - offset_ns + RS_PAIRING_SLACK_NS &&
           b->time.start - offset_ns <= a->time.end + RS_PAIRING_SLACK_NS;
}

/* The operation after one's partner may touch it too. */
static bool overlap_much(const struct rs_imported_operation *a,
                         const struct rs_imported_operation *b, int64_t offset_ns) {
    struct rs_span other = {b->time.start - offset_ns, b->time.end - offset_ns};
    return rs_span_length(rs_span_clip(a->time, other)) > shorter_of(a, b) / 2;
}

/* 1 if they end at once, and a half at the distance that is usual for a true pair. */
static double closeness(const struct rs_imported_operation *a,
                        const struct rs_imported_operation *b, int64_t offset_ns) {
    double usual_ns =
        RS_PAIRING_SLACK_NS + (b->is_pairwise ? 0 : RS_USUAL_END_SPREAD * (double)shorter_of(a, b));
    return 1 / (1 + (double)end_distance(a, b, offset_ns) / usual_ns);
}

/* The offset at which the two end together, or the nearest that drift in that time can reach. */
static int64_t follow_drift(const struct rs_imported_operation *a,
                            const struct rs_imported_operation *b, int64_t offset_ns,
                            int64_t elapsed_ns) {
    int64_t drift_ns = rs_round(RS_MOST_CLOCK_DRIFT * (double)llabs(elapsed_ns));
    return offset_ns + RS_MAX(RS_MIN(b->time.end - a->time.end - offset_ns, drift_ns), -drift_ns);
}

static int64_t count_ended(const struct rs_imported_operation *all, int64_t count, int64_t end_ns) {
    return (int64_t)RS_BISECT(i, 0, (size_t)count, all[i].time.end < end_ns);
}

/* The one of that shape that ends nearest to the time, or -1. */
static int64_t nearest(const struct rs_imported_operation *all, int64_t count, uint64_t shape,
                       int64_t end_ns) {
    int64_t middle = count_ended(all, count, end_ns), best = -1;
    for (int64_t i = RS_MAX(middle - NEIGHBOURS, 0); i < RS_MIN(middle + NEIGHBOURS, count); i++)
        if (all[i].shape == shape &&
            (best < 0 || llabs(all[i].time.end - end_ns) < llabs(all[best].time.end - end_ns)))
            best = i;
    return best;
}

/* How many of `all` ended while the other series was being recorded. */
static int64_t count_within(const struct rs_imported_operation *all, int64_t count,
                            const struct rs_imported_operation *other, int64_t other_count,
                            int64_t offset_ns) {
    return count_ended(all, count,
                       other[other_count - 1].time.end + offset_ns + RS_PAIRING_SLACK_NS) -
           count_ended(all, count, other[0].time.start + offset_ns - RS_PAIRING_SLACK_NS);
}

static int64_t count_common(struct sides sides, int64_t offset_ns) {
    int64_t of_a = count_within(sides.a, sides.a_count, sides.b, sides.b_count, -offset_ns);
    int64_t of_b = count_within(sides.b, sides.b_count, sides.a, sides.a_count, offset_ns);
    return RS_MAX(RS_MAX(of_a, of_b), 1);
}

/* Whether a neighbour of either could be the other's partner too. */
static bool has_rival(struct sides sides, int64_t i, int64_t j, int64_t offset_ns) {
    for (int64_t step = -1; step <= 1; step += 2)
        if ((i + step >= 0 && i + step < sides.a_count &&
             sides.a[i + step].shape == sides.b[j].shape &&
             overlap(&sides.a[i + step], &sides.b[j], offset_ns)) ||
            (j + step >= 0 && j + step < sides.b_count &&
             sides.b[j + step].shape == sides.a[i].shape &&
             overlap(&sides.a[i], &sides.b[j + step], offset_ns)))
            return true;
    return false;
}

/* Pairs those that are each other's nearest, and close. The offset follows the clocks' drift. */
static void find_anchors(struct sides sides, int64_t offset_ns, double least_closeness,
                         struct rs_alignment *result) {
    int64_t last = -1, last_ns = sides.b[0].time.end;
    double quality = 0;
    RS_VECTOR(double) offsets = {0};
    *result = (struct rs_alignment){result->partners, .offset_ns = offset_ns};
    for (int64_t j = 0; j < sides.b_count; j++) {
        const struct rs_imported_operation *b = &sides.b[j];
        int64_t i = nearest(sides.a, sides.a_count, b->shape, b->time.end - offset_ns);
        const struct rs_imported_operation *a = &sides.a[RS_MAX(i, 0)];
        result->partners.items[j] = -1;
        if (i <= last || nearest(sides.b, sides.b_count, a->shape, a->time.end + offset_ns) != j)
            continue;
        int64_t drifted_ns = follow_drift(a, b, offset_ns, b->time.end - last_ns);
        double close = closeness(a, b, drifted_ns);
        if (end_distance(a, b, drifted_ns) > RS_PAIRING_SLACK_NS + shorter_of(a, b) / 2 ||
            close < least_closeness ||
            (close < RS_UNMISTAKABLE_ENDS && has_rival(sides, i, j, drifted_ns)))
            continue;
        offset_ns = drifted_ns;
        last_ns = b->time.end;
        result->partners.items[j] = last = i;
        quality += close;
        RS_PUSH(&offsets, (double)(b->time.end - a->time.end - result->offset_ns));
    }
    result->pairs = offsets.count;
    result->offset_ns += rs_round(rs_spread_of(offsets.items, offsets.count).median);
    result->quality =
        quality / (double)RS_MAX(count_common(sides, result->offset_ns), (int64_t)result->pairs);
    rs_vector_free(&offsets);
}

/* How closely the pairs end if the second series lags by `shift` places throughout; below 0 if then
 * some are never in it together. */
static double try_shift(struct sides sides, int64_t shift, int64_t offset_ns) {
    int64_t first = RS_MAX(-shift, 0), end = RS_MIN(sides.b_count, sides.a_count - shift),
            shown = 0;
    double sum = 0;
    for (int64_t j = first, last_ns = 0; j < end; j++) {
        const struct rs_imported_operation *a = &sides.a[j + shift], *b = &sides.b[j];
        int64_t drifted_ns = follow_drift(a, b, offset_ns, shown ? b->time.end - last_ns : 0);
        bool meet = overlap(a, b, drifted_ns);
        if (a->shape != b->shape || (!meet && !b->is_rooted))
            return -1;
        if (meet) {
            shown++;
            last_ns = b->time.end;
            offset_ns =
                closeness(a, b, drifted_ns) >= RS_UNMISTAKABLE_ENDS ? drifted_ns : offset_ns;
            sum += closeness(a, b, drifted_ns);
        }
    }
    return shown && 2 * shown >= end - first ? sum / (double)(end - first) : -1;
}

/* The usual case, in which neither lacks any in between. Leaves `result` alone if it is not. */
static void find_shift(struct sides sides, int64_t offset_ns, struct rs_alignment *result) {
    int64_t first = count_ended(sides.b, sides.b_count, sides.a[0].time.end + offset_ns);
    int64_t end =
        count_ended(sides.b, sides.b_count, sides.a[sides.a_count - 1].time.end + offset_ns);
    int64_t middle = RS_MIN((first + end) / 2, sides.b_count - 1), shift = 0;
    int64_t near =
        count_ended(sides.a, sides.a_count, sides.b[middle].time.end - offset_ns) - middle;
    double best = -1;
    for (int64_t each = near - NEIGHBOURS; each <= near + NEIGHBOURS; each++) {
        double quality = try_shift(sides, each, offset_ns);
        shift = quality > best ? each : shift;
        best = RS_MAX(best, quality);
    }
    if (best < 0)
        return;
    *result = (struct rs_alignment){result->partners, .offset_ns = offset_ns, .quality = best,
                                    .is_in_order = true};
    for (int64_t j = 0; j < sides.b_count; j++) {
        bool is_paired = j + shift >= 0 && j + shift < sides.a_count;
        result->partners.items[j] = is_paired ? j + shift : -1;
        result->pairs += is_paired;
    }
}

/* Also tries the offset that the pairs themselves suggest, unless it is known. */
static void try_offset(struct sides sides, int64_t offset_ns, bool is_exact,
                       struct rs_alignment *result) {
    find_anchors(sides, offset_ns, 0, result);
    int64_t refined_ns = is_exact ? offset_ns : result->offset_ns;
    if (refined_ns != offset_ns)
        find_anchors(sides, refined_ns, 0, result);
    size_t anchors = result->pairs;
    result->offset_ns = is_exact ? offset_ns : result->offset_ns;
    find_shift(sides, result->offset_ns, result);
    if (!result->is_in_order && refined_ns != offset_ns)
        find_shift(sides, offset_ns, result);
    result->anchors = anchors;
}

static int by_value(const int64_t *a, const int64_t *b) {
    return RS_COMPARE(*a, *b);
}

struct candidate {
    int64_t offset_ns, votes, distance_ns;
    double quality;
};

static int by_votes(const struct candidate *a, const struct candidate *b) {
    return a->votes != b->votes ? RS_COMPARE(b->votes, a->votes)
                                : RS_COMPARE(a->distance_ns, b->distance_ns);
}

typedef RS_VECTOR(struct candidate) candidate_list;

/* Each of some operations votes for the offsets at which it would end with one of its like. Gives
 * the offsets with most votes, and the nearest with half as many. */
static candidate_list vote(struct sides sides, int64_t expected_ns) {
    RS_VECTOR(int64_t) votes = {0};
    for (int64_t j = 0; j < sides.b_count; j += sides.b_count / VOTERS + 1) {
        int64_t middle = count_ended(sides.a, sides.a_count, sides.b[j].time.end - expected_ns);
        for (int64_t i = RS_MAX(middle - VOTES, 0); i < RS_MIN(middle + VOTES, sides.a_count); i++)
            if (sides.a[i].shape == sides.b[j].shape)
                RS_PUSH(&votes, sides.b[j].time.end - sides.a[i].time.end);
    }
    rs_vector_sort(&votes, by_value);
    candidate_list all = {0};
    for (size_t first = 0, end = 0; first < votes.count; first = end) {
        while (end < votes.count && votes.items[end] - votes.items[first] <= RS_VOTE_WIDTH_NS)
            end++;
        int64_t offset_ns = votes.items[(first + end) / 2];
        RS_PUSH(&all, (struct candidate){offset_ns, (int64_t)(end - first),
                                         llabs(offset_ns - expected_ns), 0});
    }
    rs_vector_free(&votes);
    rs_vector_sort(&all, by_votes);
    for (size_t i = MOST_OFFSETS; i < all.count && 2 * all.items[i].votes >= all.items->votes; i++)
        if (all.items[i].distance_ns < all.items[MOST_OFFSETS - 1].distance_ns)
            all.items[MOST_OFFSETS - 1] = all.items[i];
    all.count = RS_MIN(all.count, MOST_OFFSETS);
    return all;
}

/* A loop fits itself again a step later. So of the offsets that fit about equally well, one must be
 * much nearer to the clocks' own word than the others. Returns `expected_ns` if none is.
 * `scratch` begins as the alignment at that. */
static int64_t search_offset(struct sides sides, int64_t expected_ns, double least_quality,
                             struct rs_alignment *scratch) {
    candidate_list all = vote(sides, expected_ns);
    bool was_in_order = scratch->is_in_order;
    double best = 0;
    RS_VECTOR_EACH (each, &all) {
        try_offset(sides, each->offset_ns, false, scratch);
        bool counts =
            scratch->pairs > RS_LEAST_ALIGNING_PAIRS && (scratch->is_in_order || !was_in_order);
        *each = (struct candidate){
            scratch->offset_ns, each->votes, llabs(scratch->offset_ns - expected_ns),
            !counts ? 0
            : scratch->is_in_order && !was_in_order && scratch->pairs >= RS_CONVINCING_PAIRS
                ? RS_MAX(scratch->quality, RS_CONVINCING_ALIGNMENT)
                : scratch->quality};
        best = RS_MAX(best, each->quality);
    }
    struct candidate chosen = {expected_ns, .distance_ns = INT64_MAX / 4};
    RS_VECTOR_EACH (each, &all)
        if (each->quality > best / 2 && each->distance_ns < chosen.distance_ns)
            chosen = *each;
    bool is_clear =
        chosen.quality >=
        RS_MAX(least_quality, chosen.distance_ns > RS_USUAL_SKEW_NS ? RS_CONVINCING_ALIGNMENT : 0);
    RS_VECTOR_EACH (each, &all)
        is_clear &= each->quality <= best / 2 || each->distance_ns / 4 >= chosen.distance_ns ||
                    llabs(each->offset_ns - chosen.offset_ns) <= 2 * RS_VOTE_WIDTH_NS;
    rs_vector_free(&all);
    return is_clear ? chosen.offset_ns : expected_ns;
}

/* Pairs those from `first` to `end` by the order of the anchors on both sides, if these agree. */
static void fill_between(struct sides sides, int64_t first, int64_t end, int64_t shift,
                         bool share_communicator, struct rs_alignment *result) {
    bool is_enclosed = first > 0 && end < sides.b_count;
    int64_t anchor = first > 0 ? first - 1 : end;
    int64_t offset_ns = follow_drift(&sides.a[anchor + shift], &sides.b[anchor], result->offset_ns,
                                     sides.b[sides.b_count - 1].time.end - sides.b[0].time.start);
    for (int64_t j = RS_MAX(first, -shift); j < RS_MIN(end, sides.a_count - shift); j++) {
        const struct rs_imported_operation *a = &sides.a[j + shift], *b = &sides.b[j];
        bool may_be_apart = b->is_rooted && share_communicator &&
                            (is_enclosed || (!shift && sides.a_count == sides.b_count));
        if (a->shape == b->shape && (may_be_apart || overlap_much(a, b, offset_ns) ||
                                     overlap_much(a, b, result->offset_ns))) {
            result->partners.items[j] = j + shift;
            result->pairs++;
        }
    }
}

static void fill(struct sides sides, bool share_communicator, struct rs_alignment *result) {
    const int64_t *partners = result->partners.items;
    for (int64_t first = 0, end = 0; first < sides.b_count; first = ++end) {
        while (end < sides.b_count && partners[end] < 0)
            end++;
        bool has_before = first > 0, has_after = end < sides.b_count;
        int64_t before = has_before ? partners[first - 1] - (first - 1) : 0;
        int64_t after = has_after ? partners[end] - end : 0;
        if (has_before && has_after ? before == after : has_before || has_after)
            fill_between(sides, first, end, has_before ? before : after, share_communicator,
                         result);
    }
}

static bool run_same_code(struct sides sides, const struct rs_alignment *result) {
    int64_t last = -1, alike = 0, all = 0;
    for (int64_t j = 0; j < (int64_t)result->partners.count; j++) {
        const int64_t *partners = result->partners.items;
        if (partners[j] >= 0 && last >= 0) {
            double a = sides.a[partners[j]].correlation - sides.a[partners[last]].correlation;
            double b = sides.b[j].correlation - sides.b[last].correlation;
            alike += RS_MIN(a, b) >= RS_LEAST_PAIRED_SHARE * RS_MAX(a, b);
            all++;
        }
        last = partners[j] >= 0 ? j : last;
    }
    return (double)alike >= RS_LEAST_PAIRED_SHARE * (double)all;
}

void rs_align_collectives(const rs_imported_operations *first, const rs_imported_operations *second,
                          struct rs_offset offset, bool share_communicator,
                          struct rs_alignment *result) {
    struct sides sides = {first->items, second->items, (int64_t)first->count,
                          (int64_t)second->count};
    rs_require(rs_vector_reserve(&result->partners, second->count));
    *result = (struct rs_alignment){result->partners, .offset_ns = offset.ns};
    result->partners.count = first->count ? second->count : 0;
    if (!result->partners.count)
        return;
    try_offset(sides, offset.ns, offset.source == RS_SAME_CLOCK, result);
    if (offset.source == RS_BY_WALL_CLOCKS && result->quality < RS_CONVINCING_ALIGNMENT) {
        double least = RS_MAX(2 * result->quality,
                              share_communicator ? RS_FAIR_ALIGNMENT : RS_CONVINCING_ALIGNMENT);
        try_offset(sides, search_offset(sides, offset.ns, least, result), false, result);
    }
    if (offset.source == RS_BY_WALL_CLOCKS && !result->is_in_order &&
        result->quality < RS_FAIR_ALIGNMENT) {
        result->pairs = result->partners.count = 0;
        return;
    }
    double common = (double)count_common(sides, result->offset_ns);
    result->is_same_code = run_same_code(sides, result);
    /* Pipelines that run side by side overlap too, so their messages must end together. */
    bool is_likely =
        share_communicator ||
        (sides.b->is_pairwise ? result->quality >= RS_TIGHT_ALIGNMENT
                              : (double)result->anchors >= RS_LEAST_ANCHORED_SHARE * common);
    if (is_likely && !result->is_in_order)
        fill(sides, share_communicator, result);
    if (share_communicator ||
        (is_likely && (double)result->pairs >= RS_LEAST_PAIRED_SHARE * common))
        return;
    /* A sample, or a stream that serves several communicators. */
    find_anchors(sides, result->offset_ns, RS_UNMISTAKABLE_ENDS, result);
    result->is_same_code = run_same_code(sides, result);
    double quality_of_pairs = result->quality * common / (double)RS_MAX(result->pairs, 1);
    if (result->pairs < RS_LEAST_ALIGNING_PAIRS || result->quality < RS_FAIR_ALIGNMENT ||
        (sides.b->is_pairwise && quality_of_pairs < RS_TIGHT_ALIGNMENT))
        result->pairs = result->partners.count = 0;
}

/* The shift at which the receive would take the last message that was sent before it ended. */
static int64_t latest_shift(const rs_imported_operations *sends,
                            const rs_imported_operations *receives, size_t j, int64_t offset_ns) {
    int64_t end_ns = receives->items[j].time.end - offset_ns;
    return (int64_t)RS_BISECT(i, 0, sends->count, sends->items[i].time.start <= end_ns) - 1 -
           (int64_t)j;
}

/* The greatest at which none arrives too early. Only a receive among the sends can tell. */
static int64_t greatest_shift(const rs_imported_operations *sends,
                              const rs_imported_operations *receives, int64_t offset_ns) {
    int64_t shift = INT64_MAX;
    for (size_t j = 0; j < receives->count; j++) {
        int64_t own = latest_shift(sends, receives, j, offset_ns), place = own + (int64_t)j;
        if (rs_span_length(receives->items[j].time) && place >= 0 &&
            place < (int64_t)sends->count - 1)
            shift = RS_MIN(shift, own);
    }
    return shift;
}

bool rs_align_messages(const rs_imported_operations *sends, const rs_imported_operations *receives,
                       struct rs_offset offset, int64_t *shift) {
    int64_t doubt_ns = offset.source == RS_BY_WALL_CLOCKS   ? RS_USUAL_SKEW_NS
                       : offset.source == RS_BY_COLLECTIVES ? RS_PAIRING_SLACK_NS
                                                            : RS_GPU_TOLERANCE_NS;
    int64_t least = greatest_shift(sends, receives, offset.ns + doubt_ns);
    *shift = greatest_shift(sends, receives, offset.ns - doubt_ns);
    if (!sends->count || !receives->count)
        return false;
    bool meet = receives->items->time.start - offset.ns <= RS_LAST(sends)->time.end + doubt_ns &&
                sends->items->time.start <= RS_LAST(receives)->time.end - offset.ns + doubt_ns;
    if (sends->count == receives->count && *shift >= 0 && (least <= 0 || least == INT64_MAX)) {
        *shift = 0;
        return meet;
    }
    if (*shift == INT64_MAX || (offset.source == RS_BY_WALL_CLOCKS && least != *shift))
        return false;
    /* Where some are missing in between, most receives would take a message from long before. */
    int64_t pairs = 0, prompt = 0;
    for (size_t j = 0; j < receives->count; j++) {
        int64_t place = (int64_t)j + *shift;
        if (place < 0 || place >= (int64_t)sends->count)
            continue;
        pairs++;
        prompt += latest_shift(sends, receives, j, offset.ns - doubt_ns) == *shift ||
                  (j + 1 < receives->count &&
                   receives->items[j + 1].time.start < receives->items[j].time.end);
    }
    return (double)prompt >= RS_LEAST_PAIRED_SHARE * (double)pairs;
}
