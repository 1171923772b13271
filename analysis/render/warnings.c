/* Says what is missing from the trace, and what else weakens the report. */
#include "analysis/render/activity_text.h"
#include "analysis/render/words.h"
#include "analysis/support/thresholds.h"
#include "analysis/trace/rank_doubts.h"
#include "base/map.h"
#include "base/text.h"
#include "format/kernel_names.h"
#include "format/spool.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

/* Gives it a capital. */
RS_PRINTF(2) static void warn(struct rs_report *report, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    rs_require(vasprintf(&text, format, arguments) > 0 ? RS_OK : RS_FAILED);
    va_end(arguments);
    text[0] = (char)toupper(text[0]);
    RS_PUSH(&report->words.warnings, text);
}

static bool lacks_data(const struct rs_report *report, size_t rank) {
    return !report->graph.ranks[rank].has_data;
}

/* Without MPI, a worker may stand as the rank. */
static bool may_be_worker(const struct rs_trace *trace) {
    return !trace->row_count[rs_table_mpi] && trace->process_count > 1 && trace->rank_count == 1;
}

static bool is_cut_short(const struct rs_report *report, size_t rank) {
    return RS_JOB(report->trace, processes, coverage)[rank] == RS_COVERAGE_CUT_SHORT &&
           !may_be_worker(report->trace) && !report->trace->is_snapshot;
}

static bool has_child_cut_short(const struct rs_report *report, size_t rank) {
    const struct rs_trace *trace = report->trace;
    for (size_t child = may_be_worker(trace) ? 0 : trace->rank_count; child < trace->process_count;
         child++)
        if (RS_JOB(trace, processes, rank)[child] == (int64_t)rank &&
            RS_JOB(trace, processes, coverage)[child] != RS_COVERAGE_WHOLE && !trace->is_snapshot)
            return true;
    return false;
}

static bool is_left_out(const struct rs_report *report, size_t rank) {
    return report->graph.ranks[rank].has_data && !report->graph.ranks[rank].whole;
}

static bool waits_on_other_threads(const struct rs_report *report, size_t rank) {
    return report->times.ranks && report->times.ranks[rank].others_mpi_ns >
                                      report->graph.reported_ns / RS_RUN_PER_OTHER_THREADS;
}

static bool has_unbounded_clock(const struct rs_report *report, size_t rank) {
    return !lacks_data(report, rank) && RS_JOB(report->trace, processes, clock_error)[rank] < 0;
}

static void warn_of_ranks(struct rs_report *report,
                          bool (*applies)(const struct rs_report *, size_t), const char *text) {
    rs_rank_list ranks = {0};
    for (size_t rank = 0; rank < report->graph.rank_count; rank++)
        if (applies(report, rank))
            RS_PUSH(&ranks, (int32_t)rank);
    if (ranks.count)
        warn(report, "%s: %s.", rs_phrase_ranks(ranks.items, ranks.count).text, text);
    rs_vector_free(&ranks);
}

/* All gaps with one reason. */
struct loss {
    int64_t reason;
    uint64_t dropped, invalid;
    rs_rank_list ranks;
};
typedef RS_VECTOR(struct loss) loss_list;

/* `index` has each reason's position, and each pair of a rank and a position that is listed. */
static void total_gaps(const struct rs_rows *gaps, int32_t rank, struct rs_map *index,
                       loss_list *losses) {
    for (size_t i = 0; i < gaps->count; i++) {
        int64_t reason = gaps->column[rs_gaps_reason][i];
        struct loss *loss =
            RS_ITEM_AT(index, (uint64_t)reason + 1, losses, (struct loss){.reason = reason});
        loss->dropped += (uint64_t)gaps->column[rs_gaps_dropped][i];
        loss->invalid += (uint64_t)gaps->column[rs_gaps_invalid][i];
        if (!rs_map_at(index, (uint64_t)(rank + 1) << 32 | (uint64_t)(loss - losses->items))
                 ->number++)
            RS_PUSH(&loss->ranks, rank);
    }
}

static void warn_of_loss(struct rs_report *report, const struct loss *loss) {
    const char *reason = report->trace->strings[loss->reason];
    /* A running job has work in flight; the analysis ends before it. */
    if (report->trace->is_snapshot && strcmp(reason, RS_GPU_UNFINISHED) == 0)
        return;
    char count[64] = "";
    if (loss->dropped || loss->invalid)
        snprintf(count, sizeof count, "%" PRIu64 " %s: ", loss->dropped + loss->invalid,
                 loss->dropped ? "dropped" : "invalid");
    warn(report, "%s: %s%s.", rs_phrase_ranks(loss->ranks.items, loss->ranks.count).text, count,
         rs_phrase_name(reason, 240).text);
}

static rs_status warn_of_gaps(struct rs_report *report) {
    struct rs_rows gaps = {0};
    struct rs_map index = {0};
    loss_list losses = {0};
    rs_status status = RS_OK;
    const struct rs_trace *trace = report->trace;
    for (size_t process = 0; process < trace->process_count && status == RS_OK; process++) {
        status = rs_trace_read(trace, rs_table_gaps, process, RS_ALL_BITS, &gaps);
        if (status == RS_OK)
            total_gaps(&gaps, (int32_t)RS_JOB(trace, processes, rank)[process], &index, &losses);
    }
    RS_VECTOR_EACH (loss, &losses) {
        warn_of_loss(report, loss);
        rs_vector_free(&loss->ranks);
    }
    rs_vector_free(&losses);
    rs_map_free(&index);
    rs_rows_free(&gaps);
    return status;
}

static void warn_of_sharing(struct rs_report *report) {
    int64_t most_ranks = 0, preempted = 0;
    bool untimed = false;
    for (size_t gpu = 0; gpu < report->trace->gpu_count; gpu++)
        most_ranks = RS_MAX(most_ranks, report->graph.sharers[gpu]);
    RS_VECTOR_EACH (kernel, &report->kernels.all) {
        preempted += kernel->preempted;
        untimed |= kernel->untimed;
    }
    const char *up_to = report->trace->gpu_count > 1 ? "up to " : "";
    if (most_ranks > 1 && !preempted)
        warn(report, "%s%" PRId64 " ranks share a GPU.", up_to, most_ranks);
    else if (most_ranks > 1)
        warn(report,
             "%s%" PRId64
             " ranks share a GPU, and %s overlapped another rank's. Times marked ~ are "
             "estimated without those.%s",
             up_to, most_ranks, rs_phrase_count(preempted, "kernel run").text,
             untimed ? " Kernels marked ? are compared by their grids alone." : "");
}

static void warn_of_spool(struct rs_report *report) {
    char *path = rs_non_null(rs_text_utf8(report->trace->path)),
         *word = rs_non_null(rs_text_shell_word(path));
    char *spool = rs_non_null(rs_text_format("%s" RS_SPOOL_ENDING, report->trace->path));
    if (access(spool, F_OK) == 0)
        warn(report,
             "a spool lies beside this file, perhaps from a later run that was killed. If that has "
             "ended, run: rankscope recover %s",
             rs_phrase_name(word, 240).text);
    free(spool);
    free(word);
    free(path);
}

static void warn_of_clipping(struct rs_report *report) {
    struct rs_span run = report->graph.run;
    if (report->graph.clipped && (!report->trace->is_snapshot || report->ending.hung))
        warn(report, "findings and tables cover the time from %s to %s%s.", RS_TIME_TEXT(run.start),
             RS_TIME_TEXT(run.end),
             report->ending.hung ? ", before the hang" : ", for which the ranks have whole data");
}

static void warn_of_windows(struct rs_report *report) {
    const struct rs_windows *windows = &report->graph.windows;
    if (windows->state == RS_NEVER_OPEN && report->trace->is_imported &&
        !report->course.interval_ns)
        warn(report, "the ranks' traces have no time in common, so they are not of the "
                     "same steps of one job.");
    else if (windows->state == RS_NEVER_OPEN && !report->course.interval_ns)
        warn(report, "no window was ever open on all ranks at once. Check --delay, --skip-launches "
                     "and --trigger; and MPI_Pcontrol(0), which --trigger none ignores.");
    else if (windows->distorted_ns)
        warn(report, "counters or PC sampling distorted %s. %s",
             RS_TIME_TEXT(windows->distorted_ns),
             windows->state == RS_COMPARABLE
                 ? "That time is left out of all but 'Inside the kernels'."
                 : "That is all of the GPU work, so there are no findings, and the tables' times "
                   "are too long. --metrics-limit, or 'ctl sample' in place of --pc-sampling, "
                   "leaves time to compare.");
}

static bool lacks_nccl_calls(const struct rs_report *report) {
    bool has_kernels = false;
    for (size_t i = 0; i < report->trace->string_count; i++)
        has_kernels |= rs_is_nccl_kernel(report->trace->strings[i]);
    return has_kernels && !report->trace->row_count[rs_table_nccl];
}

static void warn_of_doubts(struct rs_report *report) {
    struct rs_rank_doubts doubts = rs_find_rank_doubts(report->trace);
    report->words.has_unknown_ranks = doubts.has_merged_ranks || doubts.lacks_members;
    if (doubts.has_merged_ranks)
        warn(report, "several workers count as one rank here, so a slow one among them gets no "
                     "finding. Workers are told apart by NCCL, or by RANK in their environment.");
    if (doubts.lacks_members)
        warn(report, "some members of NCCL's communicators are not in this file, so waiting for "
                     "them gets no finding. Record all of the job's processes, with one -o.");
    if (doubts.are_in_order)
        warn(report, "nothing in the trace numbers all workers, so the ranks here "
                     "may not be those that the program prints. Go by their hosts and GPUs.");
}

static void warn_of_source(struct rs_report *report) {
    const char *path = report->trace->path;
    char *tool = rs_trace_attribute(path, RS_IMPORTED_ATTRIBUTE);
    char *lacks = rs_trace_attribute(path, RS_SOURCE_LACKS_ATTRIBUTE);
    for (char *at = lacks; at && *at; at++)
        *at = isprint((unsigned char)*at) ? *at : '?';
    if (tool && lacks)
        warn(report, "this trace is from %s. %s", rs_phrase_name(tool, 40).text, lacks);
    free(tool);
    free(lacks);
}

rs_status rs_word_warnings(struct rs_report *report) {
    warn_of_ranks(report, lacks_data, "no data");
    if (report->ending.is_dumped) {
        report->words.nothing_missing = report->words.warnings.count == 0;
        warn_of_source(report);
        return RS_OK;
    }
    warn_of_ranks(report, is_cut_short, "the recording was cut short");
    warn_of_ranks(report, has_child_cut_short,
                  "a process's recording was cut short, as by a signal. A pool's workers end "
                  "cleanly after close() and join()");
    if (warn_of_gaps(report) != RS_OK)
        return RS_FAILED;
    report->words.nothing_missing = report->words.warnings.count == 0;
    warn_of_source(report);
    warn_of_doubts(report);
    warn_of_spool(report);
    warn_of_windows(report);
    warn_of_clipping(report);
    if (report->steps.steady_ns <= 0 && report->graph.compared_count > 1)
        warn(report,
             "this part of the run has too few steps, or barriers, to compare the ranks' work.");
    if (report->diagnosis.has_further_cases)
        warn(report, "further ranks may be late for other reasons. Only the largest findings are "
                     "measured, so the whole loss may be greater.");
    if (report->graph.leniency)
        warn(report,
             "some recorded times contradict the order of the messages. Those waits stay as "
             "they are in a replay, so savings may be understated.");

    if (lacks_nccl_calls(report))
        warn(report,
             "NCCL's calls are not recorded, so its kernels are paired by name and order. They "
             "take NCCL 2.28 or later, with NCCL_NVTX_DISABLE unset, and no profiler plug-in of a "
             "version that rankscope cannot stand beside.");
    if (report->waiting.unfollowed && !report->trace->is_imported)
        warn(report,
             "%s cannot be followed, such as those on copy engines and one-sided ones. "
             "Waiting in them is not seen, so a slow rank may get no finding.",
             rs_phrase_count(report->waiting.unfollowed, "NCCL operation").text);
    warn_of_ranks(report, is_left_out,
                  "left out of the findings, and miscounted in the tables, because records are "
                  "missing");
    warn_of_ranks(report, waits_on_other_threads,
                  "a second thread spends much time in MPI, which counts neither as waiting nor in "
                  "the findings");
    warn_of_ranks(report, has_unbounded_clock,
                  "aligned by the wall clock alone, with an unknown error");
    warn_of_sharing(report);
    return RS_OK;
}
