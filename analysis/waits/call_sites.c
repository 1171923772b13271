/* Totals the MPI calls by function and site. */
#include "analysis/report/report.h"

static int by_falling_time(const void *left, const void *right) {
    return RS_COMPARE(((const struct rs_call_site *)right)->time_ns,
                      ((const struct rs_call_site *)left)->time_ns);
}

void rs_report_call_sites(struct rs_report *report) {
    struct rs_map index = {0};
    RS_VECTOR_EACH (call, &report->activities) {
        if (!rs_is_mpi(call->kind) || !call->count || !report->graph.ranks[call->rank].selected)
            continue;
        struct rs_call_site *site =
            RS_ITEM_AT(&index, rs_label_key(0, call->name, call->site), &report->call_sites,
                       (struct rs_call_site){.function = call->name, .site = call->site});
        site->calls = rs_add_saturating(site->calls, call->count);
        site->time_ns += (double)call->time_ns;
        site->waiting_ns += (double)call->waiting_ns;
        site->bytes += (double)call->bytes;
    }
    rs_map_free(&index);
    rs_vector_sort(&report->call_sites, by_falling_time);
    report->locations = rs_source_locations_find(report->trace);
}
