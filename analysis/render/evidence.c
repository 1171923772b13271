/* The sentences that say how we know of a finding: after its excess, its course, who waits for it,
 * what was priced, and what weakens it. */
#include "analysis/render/activity_text.h"
#include "analysis/render/code_text.h"
#include "analysis/render/structure_text.h"
#include "analysis/render/words.h"

#include "analysis/support/thresholds.h"

#include <inttypes.h>

static void print_phase(const struct rs_report *report, const struct rs_finding *finding,
                        FILE *out) {
    const struct rs_phase *phase = rs_finding_phase(report, finding);
    size_t loops = 0;
    RS_VECTOR_EACH (each, &report->phases)
        loops += each->kind == RS_LOOP;
    if (phase && (phase->kind != RS_LOOP || loops > 1))
        fprintf(out, "\nIt lies in the phase '%s'.", rs_phrase_phase(report, phase).text);
    else if (!finding->steps)
        fputs("\nIt lies outside the steps.", out);
}

static struct rs_phrase phrase_period(int64_t period) {
    static const char *const ordinals[] = {"second",  "third",  "fourth", "fifth", "sixth",
                                           "seventh", "eighth", "ninth",  "tenth"};
    return (size_t)period - 2 < RS_COUNT_OF(ordinals)
               ? rs_phrase("in every %s step", ordinals[period - 2])
               : rs_phrase("every %" PRId64 " steps", period);
}

static void print_course(const struct rs_report *report, const struct rs_finding *finding,
                         FILE *out) {
    const struct rs_steps *steps = &report->steps;
    int64_t last = steps->first + steps->count - 1;
    bool from_first = finding->first_step <= steps->first + steps->per_group;
    bool to_last = finding->last_step >= last - steps->per_group;
    if (steps->source == RS_NO_STEPS || !finding->steps || finding->cause == RS_SHARED_GPU ||
        finding->cause == RS_STAGE || finding->cause == RS_MOVING_WORK)
        return;
    if (finding->period) {
        fprintf(out, "\nIt comes %s, %" PRId64 " times from step %" PRId64 " on.",
                phrase_period(finding->period).text, finding->steps, finding->first_step);
        return;
    }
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
                steps->all, finding->pattern == RS_SPIKES ? "" : " steps");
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
    const struct rs_family *family = rs_family_of(&report->roles, finding->worst_rank);
    if (finding->suspects.items[0].detail == RS_AMONG_OWN_GPUS) {
        if (report->waiting.communication.waiting_ns >= finding->lost_ns / 2)
            fprintf(out, "\nThe GPUs wait %s in all in communication kernels.",
                    RS_TIME_TEXT(report->waiting.communication.waiting_ns));
        return;
    }
    /* There, most waiting is by design, or is for the ranks that write for others. */
    if (family && (family->is_on_demand || finding->cause == RS_STAGE ||
                   finding->suspects.items[0].detail == RS_MORE_BYTES))
        return;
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

static void print_remedy(const struct rs_finding *finding, FILE *out) {
    if (finding->cause == RS_SHARED_GPU || (finding->remedy == RS_REMOVE && finding->other_ns < 0))
        return;
    fprintf(out, "\nThe loss is for %s",
            finding->remedy == RS_REORDER      ? "handing out the longest tasks first"
            : finding->remedy == RS_REMOVE     ? "taking the excess away"
            : finding->cause == RS_STAGE       ? "spreading the work over the roles"
            : finding->cause == RS_MOVING_WORK ? "spreading the work within each step"
                                               : "spreading the work");
    if (finding->other_ns >= 0)
        fprintf(out, "; %s would save %s",
                finding->remedy == RS_REMOVE ? "spreading it" : "taking the excess away",
                finding->other_ns > finding->lost_ns / RS_OWN_PER_NOTHING
                    ? RS_TIME_TEXT(finding->other_ns)
                    : "almost nothing");
    fputc('.', out);
}

static void print_doubts(const struct rs_report *report, const struct rs_finding *finding,
                         FILE *out) {
    const struct rs_graph *graph = &report->graph;
    if (finding->alone_ns < finding->lost_ns / 10 * 9)
        fprintf(out, "\nOther findings hide some of it: fixing only this one saves %s.",
                finding->alone_ns > finding->lost_ns / RS_OWN_PER_NOTHING
                    ? RS_TIME_TEXT(finding->alone_ns)
                    : "almost nothing");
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
        fputs(report->trace->row_count[rs_table_cpu_use]
                  ? "\nNo rank stands out."
                  : "\nNo rank stands out. Ranks that share a core would look the same.",
              out);
    } else if (finding->cause == RS_SHARED_CORE) {
        rs_print_excess(report, finding, out);
        fputs("\nThe loss is rough, since the trace does not show when that happens.", out);
    } else {
        rs_print_excess(report, finding, out);
        print_phase(report, finding, out);
        print_course(report, finding, out);
        print_waiting(report, finding, out);
        rs_print_core_trouble(report, finding, out);
        print_remedy(finding, out);
    }
    print_doubts(report, finding, out);
}
