/* The steps, the waiting, its causes and the critical path, as JSON. */
#include "analysis/render/json_values.h"
#include "analysis/trace/ranges.h"
#include "analysis/trace/symbols.h"

/* A rank and an activity make a row, so all would be too many to read. */
enum { MOST_BLAME_ROWS = 1000 };

static const char *kind_of(const struct rs_cost *cost) {
    static const char *const kinds[] = {[RS_NODE_MESSAGE] = "mpi",
                                        [RS_NODE_OTHER_MPI] = "mpi",
                                        [RS_NODE_CUDA_CALL] = "cuda_call",
                                        [RS_NODE_COPY_CALL] = "cuda_call",
                                        [RS_NODE_ALLOCATION] = "allocation",
                                        [RS_NODE_PAUSE] = "unrecorded",
                                        [RS_NODE_FINISH] = "mpi",
                                        [RS_NODE_KERNEL] = "kernel",
                                        [RS_NODE_COPY] = "copy",
                                        [RS_NODE_COMMUNICATION] = "gpu_communication"};
    return cost->part == RS_PART_HOST    ? "host"
           : cost->part == RS_PART_QUEUE ? "gpu_queue"
                                         : kinds[cost->activity->kind];
}

static json_t *name_of(const struct rs_report *report, const struct rs_activity *activity) {
    if (activity->name < 0)
        return json_null();
    char *name = rs_symbol_demangle(report->trace->strings[activity->name]);
    json_t *text = json_string(name);
    free(name);
    return text;
}

json_t *rs_json_costs(const struct rs_report *report, const rs_costs *costs) {
    bool is_blame = costs == &report->waiting.blame;
    json_t *array = json_array();
    for (size_t i = 0; i < (is_blame ? RS_MIN(costs->count, MOST_BLAME_ROWS) : costs->count); i++) {
        const struct rs_cost *cost = &costs->items[i];
        json_t *row = json_pack("{si ss so so sI}", "rank", cost->activity->rank, "kind",
                                kind_of(cost), "name", name_of(report, cost->activity), "site",
                                rs_json_site(report, cost->activity->site), "time_ns",
                                (json_int_t)rs_whole(cost->cost_ns));
        if (!is_blame)
            json_object_set_new(row, "imbalance_ns",
                                json_integer(rs_whole(rs_path_imbalance_ns(cost))));
        array = rs_json_append(array, row);
    }
    return array;
}

json_t *rs_json_waiting(const struct rs_report *report) {
    json_t *object =
        json_pack("{sI sI sI sI sI}", "total_ns", (json_int_t)rs_whole(report->waiting.total_ns),
                  "gpu_turns_ns", (json_int_t)rs_whole(report->waiting.turns_ns), "unexplained_ns",
                  (json_int_t)rs_whole(report->waiting.unexplained_ns), "unmatched_ns",
                  (json_int_t)rs_whole(report->waiting.unmatched_ns), "outside_steps_ns",
                  (json_int_t)rs_whole(report->waiting.unsteady_ns));
    json_object_set_new(object, "unfollowed_nccl_operations",
                        json_integer(report->waiting.unfollowed));
    for (size_t i = 0; i < RS_WAIT_STATES; i++)
        json_object_set_new(object, rs_wait_names[i].key,
                            json_integer(rs_whole(report->waiting.states_ns[i])));
    return object;
}

/* A key and its value on each line. */
/* clang-format off */

json_t *rs_json_steps(const struct rs_report *report) {
    const struct rs_steps *steps = &report->steps;
    if (steps->source == RS_NO_STEPS)
        return json_null();
    json_t *series = json_array();
    for (size_t i = 0; i < steps->group_count; i++) {
        const struct rs_step_group *group = &steps->groups[i];
        series = rs_json_append(series, json_pack("{sI sI sI sI sI}",
                                                  "step", (json_int_t)rs_first_step_of(steps, i),
                                                  "start_ns", (json_int_t)group->start_ns,
                                                  "duration_ns", (json_int_t)group->duration_ns,
                                                  "imbalance_ns", (json_int_t)group->imbalance_ns,
                                                  "slowest_rank", (json_int_t)group->slowest_rank));
    }
    const char *name = report->trace->strings[steps->name];
    return json_pack("{ss ss% so sI sI sI sI sI so}",
                     "source", steps->source == RS_STEPS_FROM_NVTX ? "nvtx" : steps->source == RS_STEPS_FROM_MPI ? "mpi" : "nccl",
                     "name", name, rs_range_stem_length(name),
                     "site", rs_json_site(report, steps->site),
                     "count", (json_int_t)steps->all,
                     "steady_count", (json_int_t)steps->count,
                     "per_entry", (json_int_t)steps->per_group,
                     "startup_ns", (json_int_t)steps->startup_ns,
                     "steady_ns", (json_int_t)steps->steady_ns,
                     "series", series);
}
/* clang-format on */
