/* The overview, with waiting and blame. The whole run is analysed whatever time is shown, since a
 * wait's cause may lie before it. */
#include "analysis/export/export.h"
#include "analysis/report/report.h"
#include "analysis/waits/blame.h"

/* Each takes a pass over the file. */
enum { MOST_WINDOWS = 64 };

static rs_status add_waits(const struct rs_trace *trace, const struct rs_team *team, size_t window,
                           struct rs_overview *overview) {
    struct rs_selection selection = {
        .time = RS_ALL_TIME, .window = window, .leaner_option = "--shares-only"};
    struct rs_report report;
    rs_status status = rs_report_begin(trace, team, &selection, &report);
    if (status == RS_OK)
        rs_find_blame(&report.graph, overview);
    rs_report_free(&report);
    return status;
}

static rs_status add_all_waits(const struct rs_trace *trace, const struct rs_team *team,
                               struct rs_overview *overview) {
    struct rs_windows windows = {0};
    rs_status status = rs_team_agree(team, rs_windows_read(trace, &windows));
    RS_VECTOR(size_t) shown = {0};
    for (size_t i = 0; i < windows.parts.count; i++)
        if (rs_span_length(rs_span_clip(windows.parts.items[i], overview->time)))
            RS_PUSH(&shown, i + 1);
    if (status == RS_OK && shown.count > MOST_WINDOWS)
        status = rs_fail("waiting and blame are found for at most %d windows, and that time has "
                         "%zu; use --time or --shares-only",
                         MOST_WINDOWS, shown.count);
    if (!shown.count)
        RS_PUSH(&shown, 0);
    RS_VECTOR_EACH (window, &shown)
        status = status == RS_OK ? add_waits(trace, team, *window, overview) : status;
    rs_vector_free(&shown);
    rs_windows_free(&windows);
    return status;
}

rs_status rs_export_grid(const struct rs_trace *trace, const struct rs_team *team,
                         struct rs_span time, size_t bins, bool with_waits,
                         struct rs_overview *overview) {
    *overview = (struct rs_overview){0};
    time = rs_span_clip(time, rs_trace_extent(trace));
    bins = bins ? bins : rs_overview_usual_bins(trace);
    if (trace->rank_count > RS_OVERVIEW_MOST_CELLS / bins)
        return rs_fail("%zu ranks by %zu bins are more than %d cells; lower --bins",
                       trace->rank_count, bins, RS_OVERVIEW_MOST_CELLS);
    if (rs_overview_build(team, trace, NULL, time, bins, overview) != RS_OK)
        return RS_FAILED;
    return with_waits ? add_all_waits(trace, team, overview) : RS_OK;
}
