#include "analysis/code/regions.h"

#include "analysis/trace/ranges.h"
#include "base/statistics.h"

#include <string.h>

enum { MOST_REGIONS = 12 };

struct total {
    RS_SUMMED(time_ns, visits);
};

/* `places` gives each stem's place in `totals`, from 1; with NULL, that is the stem. A range inside
 * another of its name counts once, and NCCL's own are left out. */
static void add_rank(const struct rs_graph *graph, struct rs_ranges *ranges,
                     const struct rs_own_rank *own, const size_t *places, struct total *totals) {
    struct rs_scanner *rows = &ranges->rows;
    struct rs_map ends = {0};
    RS_SCAN (rows, (size_t)own->rank) {
        size_t stem = (size_t)ranges->stems[rs_scanner_get(rows, rs_nvtx_name)];
        if ((places && !places[stem]) || strncmp(graph->trace->strings[stem], "nccl", 4) == 0 ||
            rs_scanner_get(rows, rs_nvtx_thread) != own->thread)
            continue;
        int64_t time_ns = rs_spans_within(&own->reported, rs_range_beyond_earlier(ranges, &ends));
        struct total *total = &totals[places ? places[stem] - 1 : stem];
        total->time_ns += time_ns;
        total->visits += time_ns > 0;
    }
    rs_map_free(&ends);
}

static void choose(const struct rs_graph *graph, struct rs_ranges *ranges, size_t *places,
                   rs_regions *regions) {
    size_t count = graph->trace->string_count;
    struct total *totals = RS_NEW(struct total, count);
    RS_VECTOR_EACH (own, &graph->own)
        if (graph->ranks[own->rank].compared)
            add_rank(graph, ranges, own, NULL, totals);
    RS_TEAM_SUM(graph->team, totals, count);
    while (regions->count < MOST_REGIONS) {
        size_t longest = 0;
        for (size_t stem = 0; stem < count; stem++)
            longest = totals[stem].time_ns > totals[longest].time_ns ? stem : longest;
        if (totals[longest].time_ns <= 0)
            break;
        RS_PUSH(regions, (struct rs_region){.name = (int32_t)longest});
        places[longest] = regions->count;
        totals[longest].time_ns = 0;
    }
    free(totals);
}

rs_status rs_find_regions(const struct rs_graph *graph, rs_regions *regions) {
    if (!graph->trace->row_count[rs_table_nvtx])
        return RS_OK;
    rs_status status = RS_OK;
    struct rs_ranges ranges = rs_ranges_open(graph->trace, &status);
    size_t *places = RS_NEW(size_t, graph->trace->string_count);
    choose(graph, &ranges, places, regions);
    struct total *totals = RS_NEW(struct total, graph->rank_count * regions->count);
    RS_VECTOR_EACH (own, &graph->own)
        if (graph->ranks[own->rank].compared)
            add_rank(graph, &ranges, own, places, totals + (size_t)own->rank * regions->count);
    RS_TEAM_SUM(graph->team, totals, graph->rank_count * regions->count);
    double *times_ns = RS_NEW(double, graph->rank_count);
    for (size_t i = 0; i < regions->count; i++) {
        struct rs_region *region = &regions->items[i];
        size_t count = 0;
        for (size_t rank = 0; rank < graph->rank_count; rank++) {
            const struct total *total = &totals[rank * regions->count + i];
            if (total->visits)
                times_ns[count++] = (double)total->time_ns;
            if (total->time_ns > region->most_ns)
                *region = (struct rs_region){region->name, (int32_t)rank, total->visits, 0,
                                             total->time_ns};
        }
        region->median_ns = rs_whole(rs_spread_of(times_ns, count).median);
    }
    free(times_ns);
    free(totals);
    free(places);
    rs_ranges_close(&ranges);
    return rs_team_agree(graph->team, status);
}
