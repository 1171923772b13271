#include "analysis/waits/call_sites.h"

static int by_falling_time(const struct rs_call_site *left, const struct rs_call_site *right) {
    return RS_COMPARE(right->time_ns, left->time_ns);
}

rs_call_sites rs_total_call_sites(const struct rs_graph *graph, const rs_activities *all) {
    rs_call_sites sites = {0};
    struct rs_map index = {0};
    RS_VECTOR_EACH (call, all) {
        if (!rs_is_mpi(call->kind) || !call->count || !graph->ranks[call->rank].selected)
            continue;
        struct rs_call_site *site =
            RS_ITEM_AT(&index, rs_label_key(0, call->name, call->site), &sites,
                       (struct rs_call_site){.function = call->name, .site = call->site});
        site->calls = rs_add_saturating(site->calls, call->count);
        site->time_ns += (double)call->time_ns;
        site->waiting_ns += (double)call->waiting_ns;
        site->bytes += (double)call->bytes;
    }
    rs_map_free(&index);
    rs_vector_sort(&sites, by_falling_time);
    return sites;
}
