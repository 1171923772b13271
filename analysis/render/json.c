/* The report as JSON. docs/json.md lists the keys, which are stable. */
#include "analysis/render/code_text.h"
#include "analysis/render/json_values.h"
#include "analysis/render/structure_text.h"
#include "analysis/render/traffic_text.h"
#include "analysis/render/watch_text.h"

static json_t *findings(const struct rs_report *report) {
    json_t *array = json_array();
    RS_VECTOR_EACH (finding, &report->diagnosis.findings)
        array = rs_json_append(array, rs_json_finding(report, finding));
    return array;
}

static json_t *health_of(const struct rs_gpu_health *health) {
    if (!health->samples)
        return json_null();
    json_t *throttled = json_object();
    for (size_t i = 0; i < RS_THROTTLES; i++)
        json_object_set_new(throttled, rs_throttle_names[i].key,
                            json_integer(health->throttled[i]));
    return json_pack("{sI sI so so}", "samples", (json_int_t)health->samples, "sm_clock_mhz",
                     (json_int_t)(health->clock_mhz / health->samples), "temperature_c",
                     health->temperatures
                         ? json_integer(health->temperature_c / health->temperatures)
                         : json_null(),
                     "throttled", throttled);
}

/* A key and its value on each line. */
/* clang-format off */

static json_t *with_gpu_time(json_t *object, const struct rs_gpu_time_split *time) {
    json_object_set_new(object, "kernels_ns", json_integer(time->kernels_ns));
    json_object_set_new(object, "copies_ns", json_integer(time->copies_ns));
    json_object_set_new(object, "gpu_communication_ns", json_integer(time->communication_ns));
    json_object_set_new(object, "gpu_idle_ns", json_integer(time->idle_ns));
    return object;
}

static json_t *communication(const struct rs_communication *time) {
    if (time->total_ns <= 0)
        return json_null();
    return json_pack("{sI sI sI sI sf}",
                     "total_ns", (json_int_t)time->total_ns,
                     "waiting_ns", (json_int_t)time->waiting_ns,
                     "transfer_ns", (json_int_t)(time->total_ns - time->waiting_ns),
                     "hidden_ns", (json_int_t)time->hidden_ns,
                     "hidden_share", (double)time->hidden_ns / (double)time->total_ns);
}

static json_t *ranks(const struct rs_report *report) {
    const struct rs_trace *trace = report->trace;
    json_t *array = json_array();
    for (size_t i = 0; i < report->graph.rank_count; i++) {
        if (!report->graph.ranks[i].selected)
            continue;
        const struct rs_rank_time *time = &report->times.ranks[i];
        int64_t clock_error_ns = RS_JOB(trace, processes, clock_error)[i];
        json_t *rank = json_pack("{sI ss sb so sI sI sI sI sI sI sI so so}",
                                 "rank", (json_int_t)i,
                                 "host", trace->strings[RS_JOB(trace, processes, host)[i]],
                                 "has_data", report->graph.ranks[i].has_data,
                                 "clock_error_ns", rs_json_number(clock_error_ns),
                                 "dropped", (json_int_t)RS_JOB(trace, processes, dropped)[i],
                                 "invalid", (json_int_t)RS_JOB(trace, processes, invalid)[i],
                                 "mpi_ns", (json_int_t)time->mpi_ns,
                                 "outside_mpi_ns", (json_int_t)time->outside_mpi_ns,
                                 "waiting_ns", (json_int_t)time->waiting_ns,
                                 "blame_ns", (json_int_t)time->blame_ns,
                                 "critical_ns", (json_int_t)time->critical_ns,
                                 "communication", communication(&report->times.communication[i]),
                                 "cores", rs_json_cores(report, i));
        array = rs_json_append(array, with_gpu_time(rank, &report->times.rank_gpus[i]));
    }
    return array;
}

static json_t *gpus(const struct rs_report *report) {
    const struct rs_trace *trace = report->trace;
    json_t *array = json_array();
    for (size_t i = 0; i < report->trace->gpu_count; i++) {
        const rs_rank_list *users = &report->kernels.gpu_ranks[i];
        json_t *gpu = json_pack("{ss ss ss so so so}",
                                "uuid", trace->strings[RS_JOB(trace, gpus, uuid)[i]],
                                "model", trace->strings[RS_JOB(trace, gpus, model)[i]],
                                "host", trace->strings[RS_JOB(trace, gpus, host)[i]],
                                "ranks", rs_json_ranks(users->items, users->count),
                                "nvml", health_of(&report->health.gpus[i]),
                                "activity", rs_json_activity(report, i));
        array = rs_json_append(array, with_gpu_time(gpu, &report->times.gpus[i]));
    }
    return array;
}

static json_t *kernel_shares(const struct rs_kernel *kernel) {
    json_t *array = json_array();
    RS_VECTOR_EACH (share, &kernel->shares) {
        const struct rs_activity *work = share->activity;
        array = rs_json_append(array, json_pack("{si si sI sI sI sI sI}",
                                                "rank", work->rank,
                                                "gpu", work->gpu,
                                                "launches", (json_int_t)work->count,
                                                "preempted", (json_int_t)work->preempted,
                                                "blocks", (json_int_t)rs_whole(work->blocks),
                                                "time_ns", (json_int_t)rs_whole(share->own_ns),
                                                "measured_ns", (json_int_t)work->time_ns));
    }
    return array;
}

static json_t *kernels(const struct rs_report *report) {
    json_t *array = json_array();
    RS_VECTOR_EACH (kernel, &report->kernels.all)
        array = rs_json_append(array, json_pack("{ss ss sb sI sI sI sI sI si so}",
                                                "name", kernel->name,
                                                "symbol", report->trace->strings[kernel->symbol],
                                                "communication", kernel->communication,
                                                "launches", (json_int_t)kernel->launches,
                                                "total_ns", (json_int_t)rs_whole(kernel->total_ns),
                                                "min_ns", (json_int_t)rs_whole(kernel->least_ns),
                                                "median_ns", (json_int_t)rs_whole(kernel->median_ns),
                                                "max_ns", (json_int_t)rs_whole(kernel->most_ns),
                                                "slowest_rank", kernel->slowest_rank,
                                                "by_rank", kernel_shares(kernel)));
    return array;
}

static json_t *ending(const struct rs_report *report) {
    const struct rs_ending *end = &report->ending;
    if (!end->ranks)
        return json_null();
    json_t *array = json_array();
    for (size_t i = 0; i < report->trace->rank_count; i++) {
        const struct rs_rank_end *rank = &end->ranks[i];
        const char *function = rank->function >= 0 ? report->trace->strings[rank->function] : NULL;
        array = rs_json_append(array, json_pack("{sI ss ss? so so so so so sb sb ss?}",
                                                "rank", (json_int_t)i,
                                                "place", rs_place_key(rank->place),
                                                "function", function,
                                                "site", rs_json_site(report, rank->site),
                                                "peer", rs_json_number(rank->peer),
                                                "sequence", rs_json_number(rank->in_nccl ? rank->sequence : -1),
                                                "bytes", rs_json_number(rank->in_nccl ? rank->bytes : -1),
                                                "for_ns", end->is_dumped ? json_null() : json_integer(rank->last_ns - rank->since_ns),
                                                "stuck", rank->stuck,
                                                "silent", rank->silent,
                                                "doing", report->words.doing[i]));
    }
    json_t *absent = rs_json_ranks(end->never_arrived.items, end->never_arrived.count);
    return json_pack("{ss sb sb sb so so so}",
                     "summary", report->words.ending.items[0],
                     "hung", end->hung,
                     "deadlock", end->deadlock,
                     "certain", end->certain,
                     "never_arrived", absent,
                     "stacks", rs_json_stack_groups(&report->last_stacks),
                     "ranks", array);
}

static json_t *mpi_calls(const struct rs_report *report) {
    json_t *array = json_array();
    RS_VECTOR_EACH (site, &report->call_sites)
        array = rs_json_append(array, json_pack("{ss sI sI sI sI so}",
                                                "function", report->trace->strings[site->function],
                                                "calls", (json_int_t)site->calls,
                                                "time_ns", (json_int_t)rs_whole(site->time_ns),
                                                "waiting_ns", (json_int_t)rs_whole(site->waiting_ns),
                                                "bytes", (json_int_t)rs_whole(site->bytes),
                                                "site", rs_json_site(report, site->site)));
    return array;
}

void rs_report_print_json(const struct rs_report *report, FILE *out) {
    json_t *path = json_pack("{sI so}",
                             "length_ns", (json_int_t)report->critical_path.length_ns,
                             "activities", rs_json_costs(report, &report->critical_path.costs));
    json_t *root = json_pack("{so sb sI sI so so so sI sI sI so so so so so so so so so so so so so so so so so so}",
                             "file", rs_json_text(report->trace->path),
                             "complete", report->trace->complete,
                             "run_ns", (json_int_t)report->graph.reported_ns,
                             "nodes", (json_int_t)report->graph.host_count,
                             "clock_error_ns", rs_json_number(report->graph.clock_error_ns),
                             "warnings", rs_json_lines(&report->words.warnings),
                             "ending", ending(report),
                             "lost_ns", (json_int_t)report->diagnosis.lost_ns,
                             "balanced_ns", (json_int_t)report->diagnosis.balanced_ns,
                             "unexplained_ns", (json_int_t)rs_unexplained_ns(&report->diagnosis),
                             "findings", findings(report),
                             "roles", rs_json_roles(report),
                             "phases", rs_json_phases(report),
                             "regions", rs_json_regions(report),
                             "efficiency", rs_json_efficiency(report),
                             "steps", rs_json_steps(report),
                             "waiting", rs_json_waiting(report),
                             "communication", communication(&report->waiting.communication),
                             "blame", rs_json_costs(report, &report->waiting.blame),
                             "critical_path", path,
                             "ranks", ranks(report),
                             "gpus", gpus(report),
                             "kernels", kernels(report),
                             "mpi", mpi_calls(report),
                             "traffic", rs_json_traffic(report),
                             "windows", rs_json_windows(report),
                             "watch", rs_json_watch(report),
                             "inside_kernels", rs_json_kernel_metrics(report));
    rs_json_print(root, out);
}
/* clang-format on */
