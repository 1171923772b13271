#include "analysis/waits/bandwidth.h"

#include "analysis/support/exchange.h"
#include "analysis/support/thresholds.h"

static void add_class(struct rs_transfer_class *total, const struct rs_transfer_class *more) {
    total->count += more->count;
    total->bytes = rs_add_saturating(total->bytes, more->bytes);
    total->timed += more->timed;
    total->timed_bytes = rs_add_saturating(total->timed_bytes, more->timed_bytes);
    total->time_ns = rs_add_saturating(total->time_ns, more->time_ns);
}

/* A transfer begins on one rank's clock, and ends on another's. */
static bool is_measurable(const struct rs_graph *graph, const struct rs_transfer_class *each) {
    return (graph->clock_known || !each->is_remote) &&
           (double)each->time_ns >=
               RS_LEAST_TRANSFER_PER_MARGIN * (double)graph->margin_ns * (double)each->timed;
}

static int by_falling_bytes(const struct rs_transfer_class *a, const struct rs_transfer_class *b) {
    return a->bytes != b->bytes ? RS_COMPARE(b->bytes, a->bytes)
                                : RS_COMPARE(rs_transfer_class_key(a), rs_transfer_class_key(b));
}

rs_transfer_classes rs_total_transfers(const struct rs_graph *graph) {
    rs_transfer_classes parts = {0}, totals = {0};
    RS_VECTOR_EACH (each, &graph->transfer_classes)
        if (each->count || each->timed)
            RS_PUSH(&parts, *each);
    RS_TEAM_JOIN(graph->team, &parts);
    struct rs_map numbers = {0};
    RS_VECTOR_EACH (part, &parts) {
        size_t known = totals.count;
        struct rs_transfer_class *total =
            RS_ITEM_AT(&numbers, rs_transfer_class_key(part), &totals, *part);
        if (totals.count == known)
            add_class(total, part);
    }
    rs_map_free(&numbers);
    rs_vector_free(&parts);
    size_t kept = 0;
    RS_VECTOR_EACH (total, &totals) {
        if (!is_measurable(graph, total))
            total->timed = total->timed_bytes = total->time_ns = 0;
        if (total->count)
            totals.items[kept++] = *total;
    }
    totals.count = kept;
    rs_vector_sort(&totals, by_falling_bytes);
    return totals;
}
