#include "analysis/import/common/pairing.h"

#include "analysis/import/common/alignment.h"
#include "analysis/support/allocation.h"
#include "analysis/support/progress.h"
#include "analysis/support/thresholds.h"

/* So many groups are tried with a search for the clocks' offset, which takes long. */
enum { MOST_SEARCHED_GROUPS = 8 };

struct side {
    struct rs_imported_process *process;
    struct rs_series series;
};
typedef RS_VECTOR(struct side) side_list;

struct pairing {
    rs_imported_operations first, second, whole;
    struct rs_alignment alignment;
};

static void load(const struct side *side, rs_imported_operations *operations) {
    rs_import_load(side->process, side->series.first, side->series.count, operations);
}

static void store(const struct side *side, const rs_imported_operations *operations) {
    rs_import_store(side->process, side->series.first, operations);
}

static int64_t lead_of(const struct rs_imported_process *process) {
    return process->skew_ns - process->wall_offset_ns;
}

static struct rs_offset offset_between(const struct side *first, const struct side *second) {
    const struct rs_imported_process *a = first->process, *b = second->process;
    if (a == b || (a->identity.clock_key && a->identity.clock_key == b->identity.clock_key))
        return (struct rs_offset){0, RS_SAME_CLOCK};
    return (struct rs_offset){lead_of(b) - lead_of(a), a->is_aligned && b->is_aligned
                                                           ? RS_BY_COLLECTIVES
                                                           : RS_BY_WALL_CLOCKS};
}

static void learn_offset(const struct side *first, const struct side *second,
                         const struct rs_alignment *alignment) {
    struct rs_imported_process *a = first->process, *b = second->process;
    int64_t change_ns = alignment->offset_ns - (lead_of(b) - lead_of(a));
    if (alignment->quality < RS_FAIR_ALIGNMENT || alignment->pairs < RS_LEAST_ALIGNING_PAIRS)
        return;
    if (!b->is_aligned)
        b->skew_ns += change_ns;
    else if (!a->is_aligned)
        a->skew_ns -= change_ns;
    a->is_aligned = b->is_aligned = true;
}

static void align(struct pairing *pairing, const struct side *first, const struct side *second,
                  bool share_communicator, bool may_search) {
    struct rs_offset offset = offset_between(first, second);
    bool is_known = offset.source == RS_BY_COLLECTIVES;
    if (!may_search && offset.source == RS_BY_WALL_CLOCKS)
        offset.source = RS_BY_COLLECTIVES;
    rs_align_collectives(&pairing->first, &pairing->second, offset, share_communicator,
                         &pairing->alignment);
    /* Each may have been aligned with other ranks only. */
    if (is_known && may_search && pairing->alignment.quality < RS_FAIR_ALIGNMENT)
        rs_align_collectives(&pairing->first, &pairing->second,
                             (struct rs_offset){offset.ns, RS_BY_WALL_CLOCKS}, share_communicator,
                             &pairing->alignment);
}

static bool can_be_counted(const struct side *a, const struct side *b) {
    return a->process->is_from_start && b->process->is_from_start;
}

static bool have_same_shapes(const rs_imported_operations *a, const rs_imported_operations *b) {
    for (size_t i = 0; i < RS_MIN(a->count, b->count); i++)
        if (a->items[i].shape != b->items[i].shape)
            return false;
    return true;
}

/* The longest series gives the numbers. */
static void pair_members(struct pairing *pairing, const struct side *sides, size_t count) {
    const struct side *leader = sides;
    for (const struct side *side = sides; side < sides + count; side++)
        leader = side->series.count > leader->series.count ? side : leader;
    load(leader, &pairing->first);
    bool is_nccl = leader->process->memberships.items[leader->series.membership].is_nccl;
    for (const struct side *side = sides; side < sides + count; side++) {
        load(side, &pairing->second);
        bool is_counted = side == leader || (!is_nccl && can_be_counted(leader, side) &&
                                             have_same_shapes(&pairing->first, &pairing->second));
        if (!is_counted) {
            align(pairing, leader, side, true, true);
            learn_offset(leader, side, &pairing->alignment);
        }
        for (size_t i = 0; i < pairing->second.count; i++)
            pairing->second.items[i].sequence = is_counted ? (int32_t)i
                                                : i < pairing->alignment.partners.count
                                                    ? (int32_t)pairing->alignment.partners.items[i]
                                                    : -1;
        store(side, &pairing->second);
    }
}

/* Ranks whose series keep ending together. Its own series has the times that all were in each. */
struct group {
    struct side side;
    const struct rs_imported_process *newest;
};
typedef RS_VECTOR(struct group) group_list;

/* Copies those that have no group yet. Their numbers become their places in the whole. */
static void take_unpaired(const rs_imported_operations *whole, rs_imported_operations *unpaired) {
    unpaired->count = 0;
    RS_VECTOR_EACH (operation, whole) {
        if (operation->membership < 0) {
            RS_PUSH(unpaired, *operation);
            RS_LAST(unpaired)->number = (int32_t)(operation - whole->items);
        }
    }
}

/* Leaves the group's series and its alignment in `pairing`. NULL if none fits. */
static struct group *find_group(struct pairing *pairing, const group_list *groups,
                                const struct side *side) {
    for (int searches = 0; searches < 2; searches++) {
        struct group *best = NULL;
        double quality = 0;
        for (size_t i = 0; i < groups->count && quality < RS_TIGHT_ALIGNMENT &&
                           (!searches || i < MOST_SEARCHED_GROUPS);
             i++) {
            struct group *group = &groups->items[groups->count - 1 - i];
            if (group->newest == side->process)
                continue;
            load(&group->side, &pairing->first);
            align(pairing, &group->side, side, false, searches);
            if (pairing->alignment.pairs && (!best || pairing->alignment.quality > quality)) {
                best = group;
                quality = pairing->alignment.quality;
            }
        }
        if (best) {
            load(&best->side, &pairing->first);
            align(pairing, &best->side, side, false, true);
            return pairing->alignment.pairs ? best : NULL;
        }
    }
    return NULL;
}

static struct group *found_group(struct pairing *pairing, group_list *groups,
                                 const struct side *side) {
    struct rs_imported_job *job = side->process->job;
    struct side own = {side->process,
                       {.first = job->operation_count, .count = (int64_t)pairing->second.count}};
    job->operation_count += own.series.count;
    store(&own, &pairing->second);
    load(&own, &pairing->first);
    pairing->alignment = (struct rs_alignment){.partners = pairing->alignment.partners};
    pairing->alignment.partners.count = 0;
    for (size_t i = 0; i < pairing->first.count; i++)
        RS_PUSH(&pairing->alignment.partners, (int64_t)i);
    RS_PUSH(groups, (struct group){own, side->process});
    return RS_LAST(groups);
}

static void join(struct pairing *pairing, struct group *group, const struct side *side) {
    struct rs_imported_process *process = side->process;
    uint64_t identity = rs_hash_combine(0, (uint64_t)group->side.series.first) | 1;
    RS_PUSH(&process->memberships, (struct rs_membership){identity, 0, -1, true, true});
    group->newest = process;
    for (size_t i = 0; i < pairing->alignment.partners.count; i++) {
        int64_t partner = pairing->alignment.partners.items[i];
        if (partner < 0)
            continue;
        struct rs_imported_operation *own = &pairing->whole.items[pairing->second.items[i].number];
        own->membership = (int32_t)process->memberships.count - 1;
        own->sequence = (int32_t)partner;
        struct rs_span *common = &pairing->first.items[partner].time;
        int64_t start_ns = own->time.start - pairing->alignment.offset_ns;
        common->start =
            own->is_rooted ? common->start : RS_MIN(RS_MAX(common->start, start_ns), common->end);
    }
    store(&group->side, &pairing->first);
}

/* Sends and receives that all ranks are in at once, at one place in their code, are all-to-alls. */
static bool are_all_to_alls(struct pairing *pairing, const struct side *sides, size_t count) {
    load(sides, &pairing->first);
    bool are = pairing->first.count && pairing->first.items->is_pairwise &&
               count == sides->process->job->processes.count;
    for (const struct side *side = sides + 1; are && side < sides + count; side++) {
        load(side, &pairing->second);
        align(pairing, sides, side, true, true);
        are = side->process != side[-1].process && pairing->alignment.is_in_order &&
              pairing->alignment.is_same_code;
    }
    return are;
}

/* What does not fit one group may fit another, as where a stream serves two neighbours. */
static void infer_groups(struct pairing *pairing, const struct side *sides, size_t count) {
    group_list groups = {0};
    bool involve_all = are_all_to_alls(pairing, sides, count);
    for (const struct side *side = sides; side < sides + count; side++) {
        load(side, &pairing->whole);
        RS_VECTOR_EACH (operation, &pairing->whole)
            operation->is_pairwise &= !involve_all;
        take_unpaired(&pairing->whole, &pairing->second);
        while ((double)pairing->second.count >
               (1 - RS_LEAST_PAIRED_SHARE) * (double)pairing->whole.count) {
            struct group *group = find_group(pairing, &groups, side);
            if (group)
                learn_offset(&group->side, side, &pairing->alignment);
            else
                group = found_group(pairing, &groups, side);
            size_t before = pairing->second.count;
            if (pairing->second.items->is_pairwise && group->newest != side->process &&
                (!pairing->alignment.is_same_code || !pairing->alignment.is_in_order))
                side->process->lacks |= RS_LACKS_STAGES;
            join(pairing, group, side);
            take_unpaired(&pairing->whole, &pairing->second);
            if (pairing->second.count == before) /* the disk has failed */
                break;
        }
        store(side, &pairing->whole);
    }
    rs_vector_free(&groups);
}

static bool sizes_fit(const struct pairing *pairing, int64_t shift) {
    for (int64_t j = RS_MAX(-shift, 0);
         j < RS_MIN((int64_t)pairing->second.count, (int64_t)pairing->first.count - shift); j++)
        if (pairing->second.items[j].bytes >= 0 &&
            pairing->second.items[j].bytes < pairing->first.items[j + shift].bytes)
            return false;
    return true;
}

/* A receive may know only how much room it had, so it takes its send's size. */
static void pair_messages(struct pairing *pairing, const struct side *sender,
                          const struct side *receiver) {
    rs_imported_operations *sends = &pairing->first, *receives = &pairing->second;
    load(sender, sends);
    load(receiver, receives);
    int64_t shift = 0;
    bool is_nccl = sender->process->memberships.items[sender->series.membership].is_nccl;
    bool lacks_some = sends->count != receives->count && (sender->process->has_unseen_messages ||
                                                          receiver->process->has_unseen_messages);
    if (lacks_some ||
        ((is_nccl || !can_be_counted(sender, receiver)) &&
         !rs_align_messages(sends, receives, offset_between(sender, receiver), &shift)) ||
        !sizes_fit(pairing, shift))
        return;
    for (size_t i = 0; i < sends->count; i++)
        sends->items[i].sequence = (int32_t)((int64_t)i + RS_MAX(-shift, 0));
    for (int64_t j = 0; j < (int64_t)receives->count; j++) {
        receives->items[j].sequence = (int32_t)(j + RS_MAX(shift, 0));
        if (j + shift >= 0 && j + shift < (int64_t)sends->count)
            receives->items[j].bytes = sends->items[j + shift].bytes;
    }
    store(sender, sends);
    store(receiver, receives);
}

/* All series with one key. Known collectives come first and long ones before short ones, since each
 * leaves the clocks better aligned for the next. */
struct kin {
    enum { COLLECTIVES, UNKNOWN, MESSAGES } kind;
    int64_t length;
    size_t first, count;
};

static int by_key(const struct side *a, const struct side *b) {
    return a->series.key != b->series.key       ? RS_COMPARE(a->series.key, b->series.key)
           : a->series.event != b->series.event ? RS_COMPARE(a->series.event, b->series.event)
           : a->process != b->process           ? RS_COMPARE(a->process->rank, b->process->rank)
                                                : RS_COMPARE(a->series.first, b->series.first);
}

static int by_evidence(const struct kin *a, const struct kin *b) {
    return a->kind != b->kind       ? RS_COMPARE(a->kind, b->kind)
           : a->length != b->length ? RS_COMPARE(b->length, a->length)
                                    : RS_COMPARE(a->first, b->first);
}

void rs_pair_operations(struct rs_imported_job *job) {
    side_list sides = {0};
    for (size_t i = 0; i < job->processes.count; i++)
        RS_VECTOR_EACH (series, &job->processes.items[i]->series)
            RS_PUSH(&sides, (struct side){job->processes.items[i], *series});
    rs_vector_sort(&sides, by_key);
    RS_VECTOR(struct kin) kins = {0};
    RS_VECTOR_EACH (side, &sides) {
        if (side == sides.items || side->series.key != side[-1].series.key)
            RS_PUSH(&kins, (struct kin){side->series.membership < 0                 ? UNKNOWN
                                        : side->series.event == RS_EVENT_COLLECTIVE ? COLLECTIVES
                                                                                    : MESSAGES,
                                        side->series.count, (size_t)(side - sides.items), 0});
        RS_LAST(&kins)->count++;
    }
    rs_vector_sort(&kins, by_evidence);
    struct pairing pairing = {0};
    RS_VECTOR_EACH (kin, &kins) {
        const struct side *first = sides.items + kin->first;
        rs_progress("pairing", (size_t)(kin - kins.items), kins.count);
        if (kin->kind == COLLECTIVES)
            pair_members(&pairing, first, kin->count);
        else if (kin->kind == UNKNOWN)
            infer_groups(&pairing, first, kin->count);
        else if (kin->count == 2 && first[0].series.event != first[1].series.event)
            pair_messages(&pairing, first, first + 1);
    }
    rs_vector_free(&pairing.first);
    rs_vector_free(&pairing.second);
    rs_vector_free(&pairing.whole);
    rs_vector_free(&pairing.alignment.partners);
    rs_vector_free(&kins);
    rs_vector_free(&sides);
}
