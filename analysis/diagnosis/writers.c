/* In a collective read or write, MPI has a few ranks do the work of all. So the times do not show
 * whose data it is, but the bytes do. */
#include "analysis/diagnosis/cases.h"
#include "analysis/diagnosis/series.h"
#include "analysis/support/thresholds.h"

#include <fnmatch.h>

static bool is_collective(const struct rs_search *search, const struct rs_family_work *family,
                          const struct rs_stretch *stretch) {
    return stretch->anchor &&
           !fnmatch(
               "MPI_File_*_@(all|ordered)*",
               search->graph->trace->strings[RS_MAX(family->anchors[stretch->anchor - 1].name, 0)],
               FNM_EXTMATCH);
}

/* Unless it is told otherwise, MPI chooses the first rank of each host. */
bool rs_may_aggregate(const struct rs_search *search, const struct rs_family_work *family,
                      const struct rs_stretch *stretch, int32_t rank) {
    const int64_t *hosts = RS_JOB(search->graph->trace, processes, host);
    return (rank == 0 || hosts[rank - 1] != hosts[rank]) && is_collective(search, family, stretch);
}

/* The data is still on its way in the calls that follow, such as the one that closes the file. */
static void shorten(struct rs_search *search, const struct rs_family_work *family, size_t first,
                    double factor) {
    uint32_t files = search->work->sorts[RS_FILES];
    uint16_t *marks = search->remedies.families[family - search->work->families].marks;
    for (size_t i = first; i < family->count && family->stretches[i].categories == files; i += 2) {
        if (i > first && is_collective(search, family, &family->stretches[i]))
            return;
        marks[i] |= RS_MARK_UNEVEN << RS_FILES;
        RS_VECTOR_EACH (own, &family->owns)
            rs_factors_at(&search->remedies, *own,
                          &search->remedies.own[*own].cut)[family->stretches[i].first_cell] =
                (float)factor;
    }
}

void rs_find_heavy_writers(struct rs_search *search, const struct rs_family_work *family,
                           struct rs_suspect *suspects) {
    const struct rs_graph *graph = search->graph;
    uint32_t files = search->work->sorts[RS_FILES];
    struct rs_series bytes = rs_series_of(family, files);
    for (size_t row = 0; row < family->owns.count; row++)
        for (size_t i = 0; i < bytes.count; i++)
            rs_row_of(&bytes, row)[i] = (float)rs_sum_cells(
                search->work->own[family->owns.items[row]].sizes, rs_stretch_at(&bytes, i), files);
    struct rs_sample sample = rs_sample_of(graph, family, NULL);
    rs_series_summarise(&bytes, &sample);
    struct sums {
        RS_SUMMED(all, excess);
    } *sums = RS_NEW(struct sums, bytes.count);
    for (size_t i = 0; i < bytes.count; i++) {
        const struct rs_stretch *stretch = rs_stretch_at(&bytes, i);
        double usual = bytes.medians[i], time_ns = rs_sum_cells(family->means_ns, stretch, files);
        if (usual <= 0 || !is_collective(search, family, stretch))
            continue;
        for (size_t row = 0; row < family->owns.count; row++) {
            double own = rs_row_of(&bytes, row)[i];
            sums[i].all += rs_whole(own);
            if (own <= RS_HEAVY_WRITER * usual)
                continue;
            sums[i].excess += rs_whole(own - usual);
            struct rs_suspect *suspect = &suspects[graph->own.items[family->owns.items[row]].rank];
            *suspect =
                (struct rs_suspect){suspect->excess_ns + rs_whole(time_ns * (1 - usual / own)) + 1,
                                    .gpu = -1,
                                    .detail = RS_MORE_BYTES,
                                    .own = suspect->own + rs_whole(own),
                                    .typical = suspect->typical + rs_whole(usual),
                                    .name = -1,
                                    .site = -1};
        }
    }
    RS_TEAM_SUM(graph->team, sums, bytes.count);
    for (size_t i = 0; i < bytes.count; i++)
        if (sums[i].excess > 0 && sums[i].all > 0)
            shorten(search, family, bytes.stretches[i],
                    1 - (double)sums[i].excess / (double)sums[i].all);
    free(sums);
    rs_series_free(&bytes);
}
