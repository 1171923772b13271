/* The sentences that say how we know of a finding: the excess, its course, who waits for it, and
 * what weakens it. */
#include "analysis/render/activity_text.h"
#include "analysis/render/words.h"
#include "analysis/support/thresholds.h"
#include "base/statistics.h"

#include <inttypes.h>

struct shape {
    double launches, blocks;
};

static struct shape shape_of(const struct rs_kernel *kernel, int32_t rank) {
    struct shape own = {0};
    RS_VECTOR_EACH (share, &kernel->shares) {
        own.launches += share->activity->rank == rank ? (double)share->activity->count : 0;
        own.blocks += share->activity->rank == rank ? share->activity->blocks : 0;
    }
    return own;
}

static struct shape typical_shape(const struct rs_kernel *kernel) {
    size_t count = kernel->shares.count;
    double *values = RS_NEW(double, 2 * count);
    for (size_t i = 0; i < count; i++) {
        values[i] = (double)kernel->shares.items[i].activity->count;
        values[count + i] = kernel->shares.items[i].activity->blocks;
    }
    struct shape typical = {rs_spread_of(values, count).median,
                            rs_spread_of(values + count, count).median};
    free(values);
    return typical;
}

static void print_shape(const struct rs_report *report, const struct rs_finding *finding,
                        FILE *out) {
    const struct rs_kernel *kernel = rs_finding_kernel(report, finding);
    struct shape own = {1, 1}, typical = {1, 1};
    if (kernel) {
        own = shape_of(kernel, finding->worst_rank);
        typical = typical_shape(kernel);
    }
    double own_grid = own.blocks / own.launches, typical_grid = typical.blocks / typical.launches;
    bool more_launches = own.launches > RS_EQUAL_COUNTS * typical.launches,
         larger = own_grid > RS_EQUAL_COUNTS * typical_grid;
    if (more_launches)
        fprintf(out, "\nIt is launched %.0f times against %.0f.", own.launches, typical.launches);
    if (larger)
        fprintf(out, "\nIts grids average %.0f blocks against %.0f.", own_grid, typical_grid);
    if (more_launches || larger)
        return;
    fputs(finding->evidence.more_blocks
              ? "\nThe rank's kernels together have more blocks in those steps."
          : finding->evidence.others_equal
              ? "\nLaunches and grids are no larger, and other kernels take their usual time."
              : "\nLaunches and grids are no larger, so a slower GPU would look the same.",
          out);
}

static void print_health(const struct rs_report *report, int64_t gpu, FILE *out) {
    const struct rs_gpu_health *health = gpu >= 0 ? &report->health.gpus[gpu] : NULL;
    if (!health || !health->samples)
        return;
    fprintf(out, "\nNVML shows it at %.0f MHz against the typical %.0f", rs_mean_clock_mhz(health),
            report->health.usual_clocks_mhz[gpu]);
    if (health->temperatures)
        fprintf(out, ", at %" PRId64 " C", health->temperature_c / health->temperatures);
    size_t most = 0;
    for (size_t i = 0; i < RS_THROTTLES; i++)
        most = health->throttled[i] > health->throttled[most] ? i : most;
    if (health->throttled[most])
        fprintf(out, ", throttled by %s in %" PRId64 " of %s", rs_throttle_names[most].label,
                health->throttled[most], rs_phrase_count(health->samples, "sample").text);
    fputc('.', out);
}

/* Of the finding's kernel, or else of the heaviest. */
static void print_kernel_metrics(const struct rs_report *report, const struct rs_finding *finding,
                                 FILE *out) {
    const struct rs_kernel_metrics *kernel_metrics = &report->kernel_metrics;
    const struct rs_kernel *kernel = rs_finding_kernel(report, finding);
    const struct rs_measured_kernel *measured =
        kernel ? rs_measured_kernel_of(kernel_metrics, kernel->symbol)
               : kernel_metrics->kernels.items;
    if (measured && measured->verdict > RS_ALIKE && measured->slow_rank == finding->worst_rank)
        fprintf(out, "\nFrom the %s of %s: %s", measured->metrics.count ? "counters" : "PC samples",
                rs_phrase_kernel(measured->short_name, 40).text, measured->sentence);
}

/* What most of the rank's transfers are. */
static void print_transfer(const struct rs_report *report, int64_t rank, FILE *out) {
    const struct rs_activity *most = NULL;
    RS_VECTOR_EACH (activity, &report->activities)
        if (activity->rank == rank && activity->transfers_ns > (most ? most->transfers_ns : 0))
            most = activity;
    if (!most)
        return;
    fprintf(out, "\nThe largest part is %s", rs_phrase_activity(report, most, RS_PART_OWN).text);
    if (most->bytes)
        fprintf(out, ", %s in all", rs_phrase_bytes((double)most->bytes).text);
    fputc('.', out);
}

static void print_excess(const struct rs_report *report, const struct rs_finding *finding,
                         FILE *out) {
    static const char *const subjects[] = {
        [RS_MORE_WORK] = "This kernel takes",
        [RS_SLOWER_GPU] = "Kernels take",
        [RS_HOST_WORK] = "Host code, with no GPU work beside it, takes",
        [RS_TRANSFERS] = "Copies, paging and allocation take",
        [RS_NETWORK] = "Once all partners have come, MPI calls take"};
    RS_ASSERT_ALL_CAUSES(subjects);
    bool is_rest = finding->cause == RS_MORE_WORK && !rs_finding_kernel(report, finding);
    bool has_no_gpu = finding->cause == RS_HOST_WORK && !report->trace->gpu_count;
    fprintf(out, "%s %s on rank %d",
            is_rest      ? "They take"
            : has_no_gpu ? "Host code takes"
                         : subjects[finding->cause],
            RS_TIME_TEXT(finding->evidence.own_ns), finding->worst_rank);
    if (finding->cause == RS_NETWORK)
        fputs(" beyond what they take on other ranks.", out);
    else if (finding->evidence.typical_ns <= 0)
        fputs(", and nothing on a typical rank.", out);
    else
        fprintf(out, ", %.2fx the typical %s.",
                (double)finding->evidence.own_ns / (double)finding->evidence.typical_ns,
                RS_TIME_TEXT(finding->evidence.typical_ns));
    if (finding->cause == RS_MORE_WORK)
        print_shape(report, finding, out);
    if (finding->cause == RS_SLOWER_GPU) {
        fputs("\nAll its main kernels are slower by about that factor, with equal grids.", out);
        print_health(report, finding->gpu, out);
    }
    if (rs_is_in_kernels(finding->cause))
        print_kernel_metrics(report, finding, out);
    if (finding->cause == RS_HOST_WORK && finding->evidence.function >= 0)
        fprintf(out, "\nMost of the excess comes before %s.",
                rs_phrase_call(report, finding->evidence.function, finding->evidence.site).text);
    if (finding->cause == RS_TRANSFERS)
        print_transfer(report, finding->worst_rank, out);
}

static void print_crowding(const struct rs_report *report, const struct rs_finding *finding,
                           FILE *out) {
    int64_t gpu = finding->gpu, idle = finding->evidence.idle_gpus;
    fprintf(out, "%s take turns on %s, while ",
            rs_phrase_count(report->graph.sharers[gpu], "rank").text,
            rs_phrase_gpu(report->trace, (int32_t)gpu).text);
    if (idle)
        fprintf(out, "%s that they can see %s no work.", rs_phrase_count(idle, "GPU").text,
                idle == 1 ? "has" : "have");
    else
        fputs("other GPUs have fewer ranks.", out);
}

static void print_course(const struct rs_report *report, const struct rs_finding *finding,
                         FILE *out) {
    const struct rs_steps *steps = &report->steps;
    int64_t last = steps->first + steps->count - 1;
    bool from_first = finding->first_step <= steps->first + steps->per_group;
    bool to_last = finding->last_step >= last - steps->per_group;
    if (steps->source == RS_NO_STEPS || finding->cause == RS_SHARED_GPU)
        return;
    if (finding->pattern == RS_SPIKES && finding->steps == 1) {
        fprintf(out, "\nIt is one spike, in step %" PRId64 ".", finding->first_step);
        return;
    }
    if (finding->pattern == RS_SPIKES)
        fprintf(out, "\nIt comes in spikes, in %s%" PRId64 " steps",
                steps->per_group > 1 ? "up to " : "", finding->steps);
    else if (finding->pattern == RS_MOVING)
        fprintf(out, "\nIt moves among %s",
                rs_phrase_count((int64_t)finding->ranks.count, "rank").text);
    else
        fputs("\nIt stays there", out);
    if (from_first && to_last)
        fprintf(out, " %s all %" PRId64 "%s.", finding->pattern == RS_SPIKES ? "of" : "through",
                steps->count, finding->pattern == RS_SPIKES ? "" : " steps");
    else if (to_last)
        fprintf(out, " from step %" PRId64 " on.", finding->first_step);
    else
        fprintf(out, " from step %" PRId64 " to step %" PRId64 ".", finding->first_step,
                finding->last_step);
}

static const struct rs_call_site *find_busiest_site(const struct rs_report *report, bool waiting) {
    const struct rs_call_site *best = NULL;
    double best_ns = 0;
    RS_VECTOR_EACH (site, &report->call_sites) {
        double time_ns = waiting ? site->waiting_ns : site->time_ns - site->waiting_ns;
        best = time_ns > best_ns ? site : best;
        best_ns = RS_MAX(best_ns, time_ns);
    }
    return best;
}

static void print_waiting(const struct rs_report *report, const struct rs_finding *finding,
                          FILE *out) {
    if (finding->cause != RS_SHARED_GPU && rs_is_shared(&report->graph, finding->gpu)) {
        fprintf(out, "\n%s behind it for the same GPU.",
                report->graph.sharers[finding->gpu] == 2 ? "Another rank queues"
                                                         : "Other ranks queue");
        return;
    }
    double blame_ns = 0;
    int64_t waiting = 0;
    RS_VECTOR_EACH (rank, &finding->ranks)
        blame_ns += (double)report->times.ranks[*rank].blame_ns;
    for (size_t rank = 0; rank < report->graph.rank_count; rank++)
        waiting += report->times.ranks[rank].waiting_ns -
                       report->times.ranks[finding->worst_rank].waiting_ns >=
                   finding->lost_ns / 2;
    const struct rs_call_site *site = find_busiest_site(report, true);
    /* Waiting is known by rank and by place, and not by its cause. So where much has other causes,
     * only as much can be claimed as those could not account for. */
    double others_ns = RS_MAX(report->waiting.total_ns - report->waiting.unexplained_ns -
                                  report->waiting.turns_ns - blame_ns,
                              0);
    bool is_all = others_ns < blame_ns / 4 ||
                  (size_t)waiting + finding->ranks.count >= report->graph.compared_count;
    if (finding->pattern == RS_MOVING)
        fputs("\nThe other ranks wait", out);
    else if (waiting)
        fprintf(out, "\n%s%s wait%s for %s", is_all ? "" : "At least ",
                rs_phrase_count(waiting, "rank").text, waiting == 1 ? "s" : "",
                finding->ranks.count > 1 ? "them" : "it");
    else
        return;
    double most_ns = (report->waiting.total_ns + others_ns) / 2;
    if (site && site->waiting_ns >= most_ns)
        fprintf(out, ", mostly in %s", rs_phrase_call(report, site->function, site->site).text);
    else if ((double)report->waiting.communication.stalled_ns >= most_ns)
        fputs(", mostly in communication kernels", out);
    fputc('.', out);
    if (finding->pattern != RS_MOVING && blame_ns >= report->waiting.total_ns / 100)
        fprintf(out, "\n%.0f%% of all waiting goes back to %s.",
                100 * blame_ns / report->waiting.total_ns,
                finding->ranks.count > 1 ? "these ranks" : "this rank");
}

static void print_doubts(const struct rs_report *report, const struct rs_finding *finding,
                         FILE *out) {
    const struct rs_graph *graph = &report->graph;
    if (finding->alone_ns < finding->lost_ns / 10 * 9)
        fprintf(out, "\nOther findings hide some of it: fixing only this one saves %s.",
                RS_TIME_TEXT(RS_MAX(finding->alone_ns, 0)));
    if (finding->certain)
        return;
    fprintf(out, "\nUncertain: %s.",
            !graph->all_whole     ? "a rank whose records are missing may be slower still"
            : !graph->clock_known ? "the clocks' error is unknown, so the saving is rough"
            : graph->leniency     ? "some waits could not be replayed"
                                  : "only a part of the run is in the file");
}

void rs_print_evidence(const struct rs_report *report, const struct rs_finding *finding,
                       FILE *out) {
    if (!finding->ranks.count) {
        const struct rs_call_site *site = find_busiest_site(report, false);
        fprintf(out, "On an ideal network the run would take %s instead of %s.",
                RS_TIME_TEXT(report->graph.reported_ns - report->diagnosis.network_ns),
                RS_TIME_TEXT(report->graph.reported_ns));
        const struct rs_communication *kernels = &report->waiting.communication;
        if ((double)(kernels->total_ns - kernels->waiting_ns) >
            (site ? site->time_ns - site->waiting_ns : 0))
            fputs("\nMost of that is in communication kernels.", out);
        else if (site)
            fprintf(out, "\nMost of that is in %s.",
                    rs_phrase_call(report, site->function, site->site).text);
        fputs("\nNo rank stands out. Ranks that share a core would look the same.", out);
    } else {
        (finding->cause == RS_SHARED_GPU ? print_crowding : print_excess)(report, finding, out);
        print_course(report, finding, out);
        print_waiting(report, finding, out);
    }
    print_doubts(report, finding, out);
}
