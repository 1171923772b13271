#include "analysis/diagnosis/writers.h"

#include "analysis/support/thresholds.h"

#include <fnmatch.h>

static bool is_collective(const struct rs_search *search, const struct rs_family_work *family,
                          const struct rs_stretch *stretch) {
    return stretch->anchor &&
           !fnmatch("MPI_File_*_@(all|ordered)*",
                    search->graph->trace
                        ->strings[RS_MAX(family->anchors.items[stretch->anchor - 1].name, 0)],
                    FNM_EXTMATCH);
}

/* Unless it is told otherwise, MPI chooses the first rank of each host. */
void rs_allow_for_collectives(const struct rs_search *search, const struct rs_series *times,
                              float *deviations) {
    const struct rs_graph *graph = search->graph;
    const struct rs_family_work *family = times->family;
    const int64_t *hosts = RS_JOB(graph->trace, processes, host);
    const int32_t *ranks = family->family->ranks;
    const uint16_t *marks = search->remedies.families[family - search->work->families].marks;
    bool *is_first = RS_NEW(bool, graph->rank_count);
    for (size_t i = 0; i < family->family->size; i++)
        is_first[ranks[i]] = !i || hosts[ranks[i]] != hosts[ranks[i - 1]];
    struct rs_sample sample = rs_sample_of(graph, family, is_first);
    float *usual_ns = RS_NEW(float, times->count);
    rs_find_medians(&sample, times->values, times->count, false, usual_ns);
    for (size_t i = 0; i < times->count; i++) {
        bool is_explained = marks[times->stretches[i]] >> RS_FILES & RS_MARK_UNEVEN;
        float common_ns = is_collective(search, family, rs_stretch_at(times, i))
                              ? RS_MAX(usual_ns[i] - times->medians[i], 0)
                              : 0;
        for (size_t row = 0; row < family->owns.count; row++) {
            float *own_ns = &deviations[row * times->count + i];
            if (is_explained)
                *own_ns = 0;
            else if (*own_ns > 0 && is_first[graph->own.items[family->owns.items[row]].rank])
                *own_ns = *own_ns > 2 * common_ns ? *own_ns - common_ns : 0;
        }
    }
    free(usual_ns);
    free(is_first);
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
