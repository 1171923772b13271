/* The tables of waiting, blame and the critical path, from all ranks' activities. */
#include "analysis/report/report.h"

const struct rs_named rs_wait_names[RS_WAIT_STATES] = {
    [RS_EDGE_LATE_SENDER - RS_FIRST_WAIT] = {"late_sender_ns", "late sender"},
    [RS_EDGE_LATE_RECEIVER - RS_FIRST_WAIT] = {"late_receiver_ns", "late receiver"},
    [RS_EDGE_COLLECTIVE - RS_FIRST_WAIT] = {"wait_at_collective_ns", "wait at a collective"},
    [RS_EDGE_LATE_BROADCAST - RS_FIRST_WAIT] = {"late_broadcast_ns", "late broadcast"},
    [RS_EDGE_EARLY_REDUCE - RS_FIRST_WAIT] = {"early_reduce_ns", "early reduce"},
    [RS_EDGE_FINISH - RS_FIRST_WAIT] = {"wait_at_end_ns", "wait at the end"}};

static int by_falling_cost(const void *left, const void *right) {
    const struct rs_cost *a = left, *b = right;
    return a->cost_ns != b->cost_ns     ? RS_COMPARE(b->cost_ns, a->cost_ns)
           : a->activity != b->activity ? RS_COMPARE(a->activity, b->activity)
                                        : RS_COMPARE(a->part, b->part);
}

static void list_blame(struct rs_report *report) {
    for (size_t rank = 0; rank < report->graph.rank_count; rank++) {
        const struct rs_rank_time *time = &report->ranks[rank];
        for (size_t i = 0; i < RS_WAIT_STATES; i++)
            report->waits_ns[i] += (double)time->waits_ns[i];
        report->waiting_ns += (double)time->waiting_ns;
        report->unexplained_ns += (double)(time->waiting_ns - time->blame_ns - time->turns_ns);
        report->turns_ns += (double)time->turns_ns;
        report->unsteady_ns += (double)time->unsteady_ns;
        report->unmatched_ns += (double)time->unmatched_ns;
        report->communication.total_ns += time->communication.total_ns;
        report->communication.waiting_ns += time->communication.waiting_ns;
        report->communication.hidden_ns += time->communication.hidden_ns;
        report->communication.stalled_ns += time->communication.stalled_ns;
    }
    RS_VECTOR_EACH (activity, &report->activities)
        for (enum rs_part part = 0; part < RS_PARTS; part++)
            if (activity->blame_ns[part] > 0)
                RS_PUSH(
                    &report->blame,
                    (struct rs_cost){activity, part, .cost_ns = (double)activity->blame_ns[part]});
    rs_vector_sort(&report->blame, by_falling_cost);
}

static void list_critical_path(struct rs_report *report) {
    struct rs_map numbers[RS_PARTS] = {{0}};
    rs_costs all = {0};
    RS_VECTOR_EACH (activity, &report->activities) {
        for (enum rs_part part = 0; part < RS_PARTS; part++) {
            struct rs_cost *cost = RS_ITEM_AT(
                &numbers[part], rs_label_key(activity->kind, activity->name, activity->site), &all,
                (struct rs_cost){.activity = activity, .part = part});
            double time_ns = (double)activity->critical_ns[part];
            cost->cost_ns += time_ns;
            cost->activity = time_ns > cost->largest_ns ? activity : cost->activity;
            cost->largest_ns = RS_MAX(cost->largest_ns, time_ns);
            if (report->graph.ranks[activity->rank].compared)
                cost->mean_ns +=
                    (double)activity->spent_ns[part] / (double)report->graph.compared_count;
            report->critical_ns += activity->critical_ns[part];
        }
    }
    RS_VECTOR_EACH (cost, &all)
        if (cost->cost_ns > 0)
            RS_PUSH(&report->critical_path, *cost);
    rs_vector_sort(&report->critical_path, by_falling_cost);
    rs_vector_free(&all);
    for (size_t part = 0; part < RS_PARTS; part++)
        rs_map_free(&numbers[part]);
}

void rs_report_costs(struct rs_report *report) {
    list_blame(report);
    list_critical_path(report);
}
