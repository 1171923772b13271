#include "analysis/waits/costs.h"

const struct rs_named rs_wait_names[RS_WAIT_STATES] = {
    [RS_EDGE_LATE_SENDER - RS_FIRST_WAIT] = {"late_sender_ns", "late sender"},
    [RS_EDGE_LATE_RECEIVER - RS_FIRST_WAIT] = {"late_receiver_ns", "late receiver"},
    [RS_EDGE_COLLECTIVE - RS_FIRST_WAIT] = {"wait_at_collective_ns", "wait at a collective"},
    [RS_EDGE_LATE_BROADCAST - RS_FIRST_WAIT] = {"late_broadcast_ns", "late broadcast"},
    [RS_EDGE_EARLY_REDUCE - RS_FIRST_WAIT] = {"early_reduce_ns", "early reduce"},
    [RS_EDGE_FINISH - RS_FIRST_WAIT] = {"wait_at_end_ns", "wait at the end"}};

static int by_falling_cost(const struct rs_cost *a, const struct rs_cost *b) {
    return a->cost_ns != b->cost_ns     ? RS_COMPARE(b->cost_ns, a->cost_ns)
           : a->activity != b->activity ? RS_COMPARE(a->activity, b->activity)
                                        : RS_COMPARE(a->part, b->part);
}

struct rs_waiting rs_total_waiting(const struct rs_graph *graph, const struct rs_times *times,
                                   const rs_activities *all) {
    struct rs_waiting waiting = {0};
    for (size_t rank = 0; rank < graph->rank_count; rank++) {
        const struct rs_rank_time *time = &times->ranks[rank];
        for (size_t i = 0; i < RS_WAIT_STATES; i++)
            waiting.states_ns[i] += (double)time->waits_ns[i];
        waiting.total_ns += (double)time->waiting_ns;
        waiting.unexplained_ns += (double)(time->waiting_ns - time->blame_ns - time->turns_ns);
        waiting.turns_ns += (double)time->turns_ns;
        waiting.unsteady_ns += (double)time->unsteady_ns;
        waiting.unmatched_ns += (double)time->unmatched_ns;
        waiting.unfollowed += time->unfollowed;
        waiting.communication.total_ns += times->communication[rank].total_ns;
        waiting.communication.waiting_ns += times->communication[rank].waiting_ns;
        waiting.communication.hidden_ns += times->communication[rank].hidden_ns;
        waiting.communication.stalled_ns += times->communication[rank].stalled_ns;
    }
    RS_VECTOR_EACH (activity, all)
        for (enum rs_part part = 0; part < RS_PARTS; part++)
            if (activity->blame_ns[part] > 0)
                RS_PUSH(
                    &waiting.blame,
                    (struct rs_cost){activity, part, .cost_ns = (double)activity->blame_ns[part]});
    rs_vector_sort(&waiting.blame, by_falling_cost);
    return waiting;
}

struct rs_critical_path rs_total_critical_path(const struct rs_graph *graph,
                                               const rs_activities *all) {
    struct rs_critical_path path = {0};
    struct rs_map numbers[RS_PARTS] = {{0}};
    rs_costs costs = {0};
    RS_VECTOR_EACH (activity, all) {
        for (enum rs_part part = 0; part < RS_PARTS; part++) {
            struct rs_cost *cost = RS_ITEM_AT(
                &numbers[part], rs_label_key(activity->kind, activity->name, activity->site),
                &costs, (struct rs_cost){.activity = activity, .part = part});
            double time_ns = (double)activity->critical_ns[part];
            cost->cost_ns += time_ns;
            cost->activity = time_ns > cost->largest_ns ? activity : cost->activity;
            cost->largest_ns = RS_MAX(cost->largest_ns, time_ns);
            if (graph->ranks[activity->rank].compared)
                cost->mean_ns += (double)activity->spent_ns[part] / (double)graph->compared_count;
            path.length_ns += activity->critical_ns[part];
        }
    }
    RS_VECTOR_EACH (cost, &costs)
        if (cost->cost_ns > 0)
            RS_PUSH(&path.costs, *cost);
    rs_vector_sort(&path.costs, by_falling_cost);
    rs_vector_free(&costs);
    for (size_t part = 0; part < RS_PARTS; part++)
        rs_map_free(&numbers[part]);
    return path;
}
