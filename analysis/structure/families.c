/* Sorts the ranks into families, by what they run and with whom they talk. */
#include "analysis/structure/roles.h"
#include "analysis/support/thresholds.h"
#include "base/hash.h"
#include "base/statistics.h"

#include <string.h>

enum { SET_WORDS = 8, MOST_FAMILIES = 32 };

/* The first that a function's name holds counts. */
static const char *const collectives[] = {"allreduce", "alltoall", "allgather", "barrier", "bcast",
                                          "reduce",    "gather",   "scatter",   "mpi_"};
enum { COLLECTIVES = RS_COUNT_OF(collectives) };

/* What one rank does again and again. */
struct habits {
    /* The first three have a bit for the hash of each. Sites and functions are of its frequent MPI
     * calls, and replies go straight back to the rank that it has just heard from. */
    RS_SUMMED(kernels[SET_WORDS], sites[SET_WORDS], functions[SET_WORDS], collectives[COLLECTIVES],
              peers, last_peer, outside_mpi_ns, sends, receives, replies, replying_ns);
};

static void add_to_set(int64_t *set, uint64_t key) {
    uint64_t bit = rs_hash_combine(0, key) % (UINT64_C(64) * SET_WORDS);
    set[bit / 64] |= (int64_t)(UINT64_C(1) << bit % 64);
}

static int count_common(const int64_t *a, const int64_t *b) {
    int count = 0;
    for (size_t i = 0; i < SET_WORDS; i++)
        count += __builtin_popcountll((uint64_t)(a[i] & b[i]));
    return count;
}

/* The share of the smaller set that is in the other too; 0 if one is empty. */
static double overlap_of(const int64_t *a, const int64_t *b) {
    return (double)count_common(a, b) / RS_MAX(RS_MIN(count_common(a, a), count_common(b, b)), 1);
}

static void note_kernels(const struct rs_graph *graph, const struct rs_own_rank *own,
                         struct habits *habits) {
    int64_t most = rs_highest_count(graph, own, RS_NODE_KERNEL);
    RS_EACH_ACTIVITY (kernel, graph, own) {
        if (kernel->kind != RS_NODE_KERNEL || !kernel->count ||
            kernel->count < RS_MIN(most, RS_LEAST_STEPS))
            continue;
        add_to_set(habits->kernels, (uint64_t)kernel->name);
    }
}

/* `joins` is by activity, and zeroed. */
static void note_calls(const struct rs_graph *graph, const struct rs_own_rank *own, int64_t *joins,
                       struct habits *habits) {
    uint32_t heard = 0;
    int64_t heard_ns = 0;
    RS_EACH_CALL (call, graph, own) {
        if (call->kind != RS_NODE_MESSAGE)
            continue;
        joins[call->activity] += call->traffic.joins;
        if (call->traffic.sends && heard && call->traffic.partner == heard) {
            habits->replies++;
            habits->replying_ns += call->at[RS_START] - heard_ns;
        }
        heard_ns = call->traffic.receives ? call->at[RS_END] : heard_ns;
        habits->receives += call->traffic.receives;
        habits->sends += call->traffic.sends;
        heard = call->traffic.receives ? call->traffic.partner : call->traffic.sends ? 0 : heard;
    }
    RS_EACH_ACTIVITY (call, graph, own) {
        int64_t count = joins[call - graph->activities.items];
        for (size_t i = 0; count >= RS_LEAST_STEPS && i < COLLECTIVES; i++) {
            if (strcasestr(graph->trace->strings[call->name], collectives[i])) {
                habits->collectives[i] += count;
                break;
            }
        }
    }
}

static void note_sites(const struct rs_graph *graph, const struct rs_own_rank *own,
                       struct habits *habits) {
    int64_t most = rs_highest_count(graph, own, RS_NODE_MESSAGE);
    RS_EACH_ACTIVITY (call, graph, own) {
        if (call->kind == RS_NODE_MESSAGE && call->site >= 0 &&
            call->count >= RS_MAX(most / RS_MOST_PER_FREQUENT_CALL, RS_ENOUGH_STEPS)) {
            add_to_set(habits->sites, graph->labels.items[call->label]);
            add_to_set(habits->functions, (uint64_t)call->name);
        }
    }
}

static struct habits *find_habits(const struct rs_graph *graph) {
    struct habits *all = RS_NEW(struct habits, graph->rank_count);
    int64_t *joins = RS_NEW(int64_t, graph->activities.count);
    RS_VECTOR_EACH (own, &graph->own) {
        struct habits *habits = &all[own->rank];
        note_kernels(graph, own, habits);
        if (own->has_mpi)
            note_calls(graph, own, joins, habits);
        note_sites(graph, own, habits);
        habits->peers = own->peers;
        habits->last_peer = own->last_peer;
        habits->outside_mpi_ns = rs_spans_within(&own->reported, RS_ALL_TIME) - own->mpi_ns;
    }
    free(joins);
    RS_TEAM_SUM(graph->team, all, graph->rank_count);
    return all;
}

static bool has_kernels(const struct habits *habits) {
    return count_common(habits->kernels, habits->kernels) > 0;
}

static bool is_two_way(const struct habits *habits) {
    return count_common(habits->sites, habits->sites) &&
           RS_MIN(habits->sends, habits->receives) >= RS_ENOUGH_STEPS;
}

/* The two ends of an exchange may be different branches of one code, but those use the same
 * functions, or go one way. */
static bool run_other_code(const struct habits *a, const struct habits *b) {
    return is_two_way(a) && is_two_way(b) &&
           memcmp(a->functions, b->functions, sizeof a->functions) != 0 &&
           overlap_of(a->sites, b->sites) < RS_LEAST_LIKENESS;
}

/* From 0 to 1: by the kernels where there are any, and else by the MPI calls. */
static double likeness_of(const struct habits *a, const struct habits *b) {
    if (has_kernels(a) || has_kernels(b))
        return overlap_of(a->kernels, b->kernels);
    if (run_other_code(a, b))
        return 0;
    double common = 0, either = 0;
    for (size_t i = 0; i < COLLECTIVES; i++) {
        common += (double)RS_MIN(a->collectives[i], b->collectives[i]);
        either += (double)RS_MAX(a->collectives[i], b->collectives[i]);
    }
    return either > 0 ? common / either : 1;
}

/* The ranks that talk to one rank alone. */
struct star {
    RS_VECTOR(double) outside_mpi_ns;
    int64_t fewest, most; /* receives */
    bool is_master, is_on_demand;
};

/* A hub that works as much as the others only gathers their results, unless it serves them
 * unequally often, or does that work while one waits for its reply. */
static void judge_hub(const struct habits *hub, struct star *star) {
    size_t count = star->outside_mpi_ns.count;
    if (count < 2 || (int64_t)count < hub->peers)
        return;
    double usual_ns = rs_spread_of(star->outside_mpi_ns.items, count).median;
    bool replies = 3 * hub->replies > hub->receives;
    star->is_master =
        (double)hub->outside_mpi_ns <
            (count > 2 ? RS_MOST_WORK_OF_MASTER : RS_MOST_WORK_BETWEEN_TWO) * usual_ns ||
        (replies && (star->most > star->fewest + 2 ||
                     (count > 2 && 2 * hub->replying_ns > hub->outside_mpi_ns)));
    star->is_on_demand = star->is_master && replies;
}

/* By rank. */
static struct star *find_stars(const struct rs_graph *graph, const struct habits *habits) {
    struct star *stars = RS_NEW(struct star, graph->rank_count);
    for (const struct habits *leaf = habits; leaf < habits + graph->rank_count; leaf++) {
        if (leaf->peers != 1)
            continue;
        struct star *star = &stars[leaf->last_peer];
        star->fewest =
            star->outside_mpi_ns.count ? RS_MIN(star->fewest, leaf->receives) : leaf->receives;
        star->most = RS_MAX(star->most, leaf->receives);
        RS_PUSH(&star->outside_mpi_ns, (double)leaf->outside_mpi_ns);
    }
    for (size_t rank = 0; rank < graph->rank_count; rank++) {
        judge_hub(&habits[rank], &stars[rank]);
        rs_vector_free(&stars[rank].outside_mpi_ns);
    }
    return stars;
}

/* Each rank joins the family whose first rank is most like it. */
static int32_t choose_family(struct rs_roles *roles, const struct habits *all, int32_t *firsts,
                             int32_t rank, struct rs_family fresh) {
    double most = -1;
    int32_t best = 0;
    for (size_t i = 0; i < roles->families.count; i++) {
        const struct rs_family *family = &roles->families.items[i];
        double likeness =
            family->is_master == fresh.is_master && family->is_on_demand == fresh.is_on_demand
                ? likeness_of(&all[rank], &all[firsts[i]])
                : 0;
        best = likeness > most ? (int32_t)i : best;
        most = RS_MAX(most, likeness);
    }
    if (most >= RS_LEAST_LIKENESS || roles->families.count == MOST_FAMILIES)
        return best;
    firsts[roles->families.count] = rank;
    RS_PUSH(&roles->families, fresh);
    return (int32_t)roles->families.count - 1;
}

static void list_members(const struct rs_graph *graph, struct rs_roles *roles) {
    int32_t *next = roles->members = RS_NEW(int32_t, graph->rank_count);
    for (size_t i = 0; i < roles->families.count; i++) {
        struct rs_family *family = &roles->families.items[i];
        family->ranks = next;
        for (size_t rank = 0; rank < graph->rank_count; rank++)
            if (roles->family_of[rank] == (int32_t)i)
                next[family->size++] = (int32_t)rank;
        next += family->size;
        const struct rs_family *largest = &roles->families.items[roles->largest];
        if (largest->is_master || (!family->is_master && family->size > largest->size))
            roles->largest = i;
    }
}

void rs_find_families(const struct rs_graph *graph, struct rs_roles *roles) {
    *roles = (struct rs_roles){.family_of = RS_NEW(int32_t, graph->rank_count)};
    struct habits *all = find_habits(graph);
    struct star *stars = find_stars(graph, all);
    int32_t firsts[MOST_FAMILIES] = {0};
    for (int32_t rank = 0; (size_t)rank < graph->rank_count; rank++) {
        const struct habits *habits = &all[rank];
        struct star hub = habits->peers == 1 ? stars[habits->last_peer] : (struct star){.most = 0};
        struct rs_family fresh = {.has_gpu = has_kernels(habits),
                                  .is_master = stars[rank].is_master,
                                  .is_served = hub.is_master,
                                  .is_on_demand = hub.is_on_demand};
        roles->family_of[rank] =
            graph->ranks[rank].compared ? choose_family(roles, all, firsts, rank, fresh) : -1;
    }
    list_members(graph, roles);
    free(stars);
    free(all);
}

void rs_roles_free(struct rs_roles *roles) {
    rs_vector_free(&roles->families);
    rs_vector_free(&roles->all);
    free(roles->family_of);
    free(roles->role_of);
    free(roles->upstream);
    free(roles->members);
}
