/* Finds the transfers that take much longer than others of their size over a like path, once all
 * partners have come. A call that was there first shows the whole transfer, and one that came last
 * only the part that cannot run ahead. So the two are kept apart: else the ranks behind a straggler
 * would seem to have a slow network. */
#include "analysis/diagnosis/links.h"
#include "analysis/support/exchange.h"

enum { EXPOSED, HIDDEN, SITUATIONS, LEAST_CALLS = 3 };

/* One rank's transfers of one size over one kind of path. */
struct tally {
    uint64_t path;
    int32_t rank;
    unsigned size;
    bool has_several; /* partners in one call */
    double calls[SITUATIONS], time_ns[SITUATIONS];
};
typedef RS_VECTOR(struct tally) tally_list;

/* One rank's mean, or the job's usual one. */
struct sample {
    RS_SUMMED(path, size, situation, time_ns);
};
typedef RS_VECTOR(struct sample) sample_list;

/* The traffic that an activity had last, which it mostly has again. */
struct recent {
    struct rs_traffic traffic;
    uint32_t tally; /* from 1 */
};

static bool is_alike(struct rs_traffic a, struct rs_traffic b) {
    return a.size == b.size && a.is_remote == b.is_remote && a.joins == b.joins &&
           (a.joins ? a.partner == b.partner : !a.partner == !b.partner);
}

/* Also finds the search's `transfers_ns`. */
static tally_list tally_transfers(struct rs_search *search) {
    const struct rs_graph *graph = search->graph;
    tally_list tallies = {0};
    struct rs_map numbers = {0};
    struct recent *recents = RS_NEW(struct recent, graph->activities.count);
    RS_VECTOR_EACH (node, &graph->nodes) {
        if (!rs_is_timed_transfer(search, node))
            continue;
        struct recent *recent = &recents[node->activity];
        if (!recent->tally || !is_alike(recent->traffic, node->traffic)) {
            struct tally fresh = {rs_path_key(graph, node),
                                  rs_activity_of(graph, node)->rank,
                                  node->traffic.size,
                                  !node->traffic.partner,
                                  {0},
                                  {0}};
            const struct tally *tally = RS_ITEM_AT(
                &numbers, rs_transfer_key(fresh.path, fresh.size, fresh.rank), &tallies, fresh);
            *recent = (struct recent){node->traffic, (uint32_t)(tally - tallies.items) + 1};
        }
        struct rs_binding binding =
            rs_binding_of(graph, rs_point(rs_node_number(graph, node), RS_END), RS_ALL_EDGES);
        int situation = rs_is_exposed(node, binding) ? EXPOSED : HIDDEN;
        int64_t own_ns = node->at[RS_END] - binding.ready_ns;
        tallies.items[recent->tally - 1].calls[situation]++;
        tallies.items[recent->tally - 1].time_ns[situation] += (double)own_ns;
        search->transfers_ns += node->step ? own_ns : 0;
    }
    rs_team_sum(graph->team, &search->transfers_ns, 1);
    search->transfers_ns /= (int64_t)RS_MAX(graph->compared_count, 1);
    rs_map_free(&numbers);
    free(recents);
    return tallies;
}

static int by_class_then_time(const struct sample *a, const struct sample *b) {
    return a->path != b->path             ? RS_COMPARE(a->path, b->path)
           : a->size != b->size           ? RS_COMPARE(a->size, b->size)
           : a->situation != b->situation ? RS_COMPARE(a->situation, b->situation)
                                          : RS_COMPARE(a->time_ns, b->time_ns);
}

/* Keeps one for each path and size: the lower quartile, since one slow link slows all the ranks
 * around it; and rather of those that show the whole transfer. */
static void keep_usual(sample_list *samples) {
    struct sample *all = samples->items;
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < samples->count; first = end) {
        size_t alike = 0;
        for (; end < samples->count && all[end].path == all[first].path &&
               all[end].size == all[first].size;
             end++)
            alike += all[end].situation == all[first].situation;
        all[kept++] = all[first + (alike - 1) / 4];
    }
    samples->count = kept;
}

/* All ranks with one size may be slow. But a transfer takes no longer than a larger one, nor longer
 * than one of a similar size in proportion. */
static void compare_sizes(sample_list *samples) {
    enum { SIMILAR_CODES = 6 };
    int64_t *bounds_ns = RS_NEW(int64_t, samples->count);
    for (size_t i = 0, first = 0; i < samples->count; i++) {
        const struct sample *own = &samples->items[i];
        first = own->path == samples->items[first].path ? first : i;
        bounds_ns[i] = own->time_ns;
        for (const struct sample *other = samples->items + first;
             other < samples->items + samples->count && other->path == own->path; other++) {
            double ratio = rs_size_bytes((unsigned)own->size + 1) /
                           RS_MAX(rs_size_bytes((unsigned)other->size), 1);
            if (other->situation == EXPOSED && other != own &&
                llabs(other->size - own->size) <= SIMILAR_CODES)
                bounds_ns[i] =
                    RS_MIN(bounds_ns[i], rs_whole(RS_MAX(ratio, 1) * (double)other->time_ns));
        }
    }
    /* A class's own ranks are the better measure, unless they are all slow. */
    for (size_t i = 0; i < samples->count; i++)
        if (RS_SLOW_TRANSFERS * (double)bounds_ns[i] < (double)samples->items[i].time_ns)
            samples->items[i].time_ns = bounds_ns[i];
    free(bounds_ns);
}

/* Collective. By rs_transfer_key() with rank 0. */
static struct rs_map find_usual_times(const struct rs_team *team, const tally_list *tallies) {
    sample_list samples = {0};
    RS_VECTOR_EACH (tally, tallies)
        for (int situation = 0; situation < SITUATIONS; situation++)
            if (tally->calls[situation] >= LEAST_CALLS)
                RS_PUSH(&samples, (struct sample){(int64_t)tally->path, tally->size, situation,
                                                  .time_ns = rs_whole(tally->time_ns[situation] /
                                                                      tally->calls[situation])});
    RS_TEAM_JOIN(team, &samples);
    rs_vector_sort(&samples, by_class_then_time);
    keep_usual(&samples);
    compare_sizes(&samples);
    RS_TEAM_SHARE(team, &samples);
    struct rs_map usual = {0};
    RS_VECTOR_EACH (sample, &samples)
        rs_map_at(&usual, rs_transfer_key((uint64_t)sample->path, (unsigned)sample->size, 0))
            ->number = (uint64_t)sample->time_ns;
    rs_vector_free(&samples);
    return usual;
}

void rs_find_slow_paths(struct rs_search *search) {
    const struct rs_graph *graph = search->graph;
    tally_list tallies = tally_transfers(search);
    struct rs_map usual = find_usual_times(graph->team, &tallies);
    int64_t slow_us = 0;
    RS_VECTOR_EACH (tally, &tallies) {
        const struct rs_map_slot *known =
            rs_map_find(&usual, rs_transfer_key(tally->path, tally->size, 0));
        double usual_ns = known ? (double)known->value.number : 0;
        double limit_ns = rs_slow_transfer_ns(graph, usual_ns, tally->has_several);
        if (!known || !graph->clock_known || !graph->host_count || graph->lacks_sizes ||
            (tally->time_ns[EXPOSED] <= limit_ns * tally->calls[EXPOSED] &&
             tally->time_ns[HIDDEN] <= limit_ns * tally->calls[HIDDEN]))
            continue;
        rs_map_at(&search->remedies.usual_transfers,
                  rs_transfer_key(tally->path, tally->size, tally->rank))
            ->number = known->value.number;
        slow_us =
            rs_add_saturating(slow_us, rs_whole(tally->time_ns[EXPOSED] + tally->time_ns[HIDDEN] -
                                                usual_ns * tally->calls[EXPOSED]) /
                                           RS_US);
    }
    rs_team_sum(graph->team, &slow_us, 1);
    if ((double)slow_us * RS_US >
        RS_MAX(RS_LEAST_STEADY_HOST_NS, RS_LEAST_OTHER_LOSS * (double)search->steps->steady_ns))
        rs_add_cases(search, rs_find_slow_links(search, &usual),
                     (struct rs_case){.finding.cause = RS_NETWORK,
                                      .fixes = {RS_FIX_NETWORK},
                                      .reaches_all = true});
    rs_map_free(&usual);
    rs_vector_free(&tallies);
}
