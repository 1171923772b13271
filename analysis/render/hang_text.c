/* Puts a killed job's ending into words: a summary, the ranks that never arrived, then the others
 * in groups. */
#include "analysis/render/activity_text.h"
#include "analysis/render/words.h"
#include "analysis/support/printing.h"
#include "analysis/support/thresholds.h"
#include "base/numbers.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { MOST_DESCRIBED = 4, MOST_GROUPS = 8, NAME_WIDTH = 48 };

static char *add_line(struct rs_report *report, struct rs_printing *line) {
    char *text = rs_printing_end(line);
    text[0] = (char)toupper(text[0]);
    RS_PUSH(&report->words.ending, text);
    return text;
}

static void print_call(const struct rs_report *report, const struct rs_rank_end *end, FILE *out) {
    if (end->function < 0) {
        fprintf(out, "an NCCL operation (number %" PRId64 ")", end->sequence);
        return;
    }
    fputs(rs_phrase_call(report, end->function, end->in_nccl ? -1 : end->site).text, out);
    if (end->in_nccl && end->bytes < 0)
        fprintf(out, " (number %" PRId64 ")", end->sequence);
    else if (end->in_nccl)
        fprintf(out, " (number %" PRId64 ", %s)", end->sequence,
                rs_phrase_bytes((double)end->bytes).text);
}

static void print_dumped_place(const struct rs_report *report, const struct rs_rank_end *end,
                               bool several, FILE *out) {
    bool inside = end->place == RS_IN_CALL;
    if (!end->has_pending && end->function < 0) {
        fputs(" had no unfinished operation", out);
        return;
    }
    fputs(inside             ? several ? " were in " : " was in "
          : end->has_pending ? " had not finished "
                             : " had finished all operations, the last being ",
          out);
    print_call(report, end, out);
    if (!several && end->peer >= 0)
        fprintf(out, " with rank %d", end->peer);
    if (!inside && end->has_pending)
        fputs(end->is_left_behind ? ", although a partner had: suspect its GPU"
                                  : ", although all partners had launched it",
              out);
}

static void print_place(const struct rs_report *report, const struct rs_rank_end *end, bool several,
                        FILE *out) {
    bool has_mpi = report->trace->row_count[rs_table_mpi];
    if (end->place == RS_NO_DATA) {
        fputs(" left no data", out);
    } else if (report->ending.is_dumped) {
        print_dumped_place(report, end, several, out);
    } else if (end->place == RS_FINISHED) {
        fputs(has_mpi ? " had reached MPI_Finalize" : " had exited", out);
    } else if (end->place == RS_ABORTED) {
        fputs(" called ", out);
        print_call(report, end, out);
        fprintf(out, " with the error code %d", end->tag);
    } else if (end->function < 0 && !end->in_nccl) {
        fputs(has_mpi ? " left no record of an MPI call" : " had made no NCCL call", out);
    } else {
        bool inside = end->place == RS_IN_CALL;
        fprintf(out, " had been %s",
                inside         ? "in "
                : end->in_nccl ? "outside NCCL"
                               : "outside MPI");
        if (inside)
            print_call(report, end, out);
        if (inside && !several && end->peer >= 0)
            fprintf(out, " with rank %d", end->peer);
        fprintf(out, " for %s%s", several ? "at least " : "",
                RS_TIME_TEXT(end->last_ns - end->since_ns));
        if (!inside) {
            fputs(", since ", out);
            print_call(report, end, out);
        }
    }
    if (end->silent)
        fprintf(out,
                ", and fell silent %s before the end: crashed, stopped, or cut off from the disk",
                RS_TIME_TEXT(report->ending.end_ns - end->last_ns));
    fputc('.', out);
}

static rs_status print_ranges(const struct rs_trace *trace, size_t rank, struct rs_rows *rows,
                              FILE *out) {
    if (rs_trace_read(trace, rs_table_nvtx, rank, RS_ALL_BITS, rows) != RS_OK)
        return RS_FAILED;
    for (size_t i = rows->count; i-- > 0;) {
        if (rows->column[rs_nvtx_unfinished][i]) {
            fprintf(out, " It was inside the NVTX range '%s'.",
                    rs_phrase_name(trace->strings[rows->column[rs_nvtx_name][i]], NAME_WIDTH).text);
            break;
        }
    }
    return RS_OK;
}

static rs_status print_gpu(const struct rs_trace *trace, size_t rank, int64_t last_ns,
                           struct rs_rows *rows, FILE *out) {
    if (rs_trace_read(trace, rs_table_gaps, rank, RS_ALL_BITS, rows) != RS_OK)
        return RS_FAILED;
    for (size_t i = 0; i < rows->count; i++) {
        if (rows->column[rs_gaps_kind][i] != RS_GAP_GPU)
            continue;
        int64_t duration = rows->column[rs_gaps_duration][i];
        if (strcmp(trace->strings[rows->column[rs_gaps_reason][i]], RS_GPU_UNFINISHED) == 0)
            fprintf(out, " Its GPU was still running work launched within the last %s.",
                    RS_TIME_TEXT(duration));
        return RS_OK;
    }
    if (rs_trace_read(trace, rs_table_kernels, rank, RS_SPAN_BITS | RS_BIT(rs_kernels_name),
                      rows) != RS_OK)
        return RS_FAILED;
    if (!rows->count)
        return RS_OK;
    size_t last = rows->count - 1;
    fprintf(out, " Its last kernel, %s, ended %s before the end.",
            rs_phrase_symbol(trace, rows->column[rs_kernels_name][last], NAME_WIDTH).text,
            RS_TIME_TEXT(last_ns - rs_rows_span(rows, last).end));
    return RS_OK;
}

static rs_status describe_absentee(struct rs_report *report, int32_t rank) {
    const struct rs_trace *trace = report->trace;
    struct rs_rank_end *end = &report->ending.ranks[rank];
    struct rs_printing line;
    FILE *out = rs_printing_begin(&line);
    fprintf(out, "Rank %d", rank);
    if (rs_has_host(trace, rank))
        fprintf(out, " (%s)", rs_phrase_host(report->trace, rank).text);
    print_place(report, end, false, out);
    struct rs_rows rows = {0};
    bool ok = print_ranges(trace, (size_t)rank, &rows, out) == RS_OK &&
              print_gpu(trace, (size_t)rank, end->last_ns, &rows, out) == RS_OK;
    rs_rows_free(&rows);
    int64_t use = RS_JOB(trace, processes, last_cpu_use)[rank];
    if (use >= 0 && end->place == RS_OUTSIDE_MPI)
        fprintf(out, " It was %s (%d%% of a core).",
                use <= RS_IDLE_CPU_PERCENT   ? "asleep or blocked"
                : use >= RS_BUSY_CPU_PERCENT ? "busy on the CPU"
                                             : "using the CPU",
                (int)use);
    report->words.doing[rank] = add_line(report, &line);
    return ok ? RS_OK : RS_FAILED;
}

/* Of the ranks that wait in NCCL for a missed one, the one that has waited longest, rather in a
 * collective; or NULL. */
static const struct rs_rank_end *find_awaiting(const struct rs_report *report) {
    const struct rs_ending *ending = &report->ending;
    const struct rs_rank_end *found = NULL;
    size_t missed = 0;
    for (int32_t rank = 0; (size_t)rank < report->trace->rank_count; rank++) {
        const struct rs_rank_end *end = &ending->ranks[rank];
        if (missed < ending->never_arrived.count && ending->never_arrived.items[missed] == rank)
            missed++;
        else if (end->stuck && end->is_first_held &&
                 (!found ||
                  ((end->peer < 0) != (found->peer < 0) ? end->peer < 0
                                                        : end->since_ns < found->since_ns)))
            found = end;
    }
    return found;
}

static void print_summary(const struct rs_report *report, FILE *out) {
    const struct rs_ending *ending = &report->ending;
    int64_t stuck = 0;
    for (int32_t rank = 0; (size_t)rank < report->trace->rank_count; rank++) {
        stuck += ending->ranks[rank].stuck;
        if (ending->ranks[rank].place == RS_ABORTED) {
            fprintf(out, "Rank %d aborted the job after %s.", rank,
                    RS_TIME_TEXT(ending->ranks[rank].since_ns));
            return;
        }
    }
    if (!ending->hung && ending->is_dumped) {
        fputs("The dumps show no rank that waits for another.", out);
        return;
    }
    if (!ending->hung) {
        fprintf(out, "%s after %s",
                report->trace->is_snapshot ? "This is a snapshot of the running job"
                                           : "The recording was cut short",
                RS_TIME_TEXT(ending->end_ns));
        if (stuck)
            fprintf(out,
                    ". %s had waited for %s or more, but for ranks that were still making calls.",
                    rs_phrase_count(stuck, "rank").text,
                    RS_TIME_TEXT(ending->end_ns - ending->hung_since_ns));
        else
            fputs(", with no sign of a hang.", out);
        return;
    }
    fprintf(out, "The job hung%s: %s", ending->deadlock ? " in a deadlock" : "",
            rs_phrase_count(stuck, "rank").text);
    if (ending->is_dumped)
        fputs(stuck == 1 ? " was waiting" : " were waiting", out);
    else
        fprintf(out, " had waited for %s or more",
                RS_TIME_TEXT(ending->end_ns - ending->hung_since_ns));
    if (ending->never_arrived.count)
        fprintf(out, ", and %s%s never arrived", ending->certain ? "" : "one or more of ",
                rs_phrase_ranks(ending->never_arrived.items, ending->never_arrived.count).text);
    const struct rs_rank_end *awaiting = find_awaiting(report);
    if (ending->never_arrived.count && awaiting) {
        fputs(" at ", out);
        print_call(report, awaiting, out);
    }
    fputc('.', out);
    if (ending->stalled && !ending->never_arrived.count)
        fputs(" All had launched the same NCCL operations, so a kernel among or before the last "
              "ones has not ended: suspect the network, or a GPU.",
              out);
}

static int compare_places(const struct rs_rank_end *a, const struct rs_rank_end *b) {
    const int64_t first[] = {-(int32_t)a->place, -a->silent, a->function, a->site,
                             a->sequence,        a->bytes};
    const int64_t second[] = {-(int32_t)b->place, -b->silent, b->function, b->site,
                              b->sequence,        b->bytes};
    for (size_t i = 0; i < RS_COUNT_OF(first); i++)
        if (first[i] != second[i])
            return RS_COMPARE(first[i], second[i]);
    return 0;
}

static int by_place(const void *left, const void *right, void *ends) {
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    int order = compare_places((struct rs_rank_end *)ends + a, (struct rs_rank_end *)ends + b);
    return order ? order : RS_COMPARE(a, b);
}

static void describe_groups(struct rs_report *report) {
    int32_t *ranks = RS_NEW(int32_t, report->trace->rank_count);
    struct rs_rank_end *ends = report->ending.ranks;
    size_t count = 0;
    for (int32_t rank = 0; (size_t)rank < report->trace->rank_count; rank++)
        if (!report->words.doing[rank])
            ranks[count++] = rank;
    qsort_r(ranks, count, sizeof *ranks, by_place, ends);
    for (size_t first = 0, end = 0, groups = 0; first < count; first = end) {
        const struct rs_rank_end *newest = &ends[ranks[first]];
        for (; end < count && compare_places(&ends[ranks[end]], newest) == 0; end++)
            if (ends[ranks[end]].last_ns - ends[ranks[end]].since_ns <
                newest->last_ns - newest->since_ns)
                newest = &ends[ranks[end]];
        struct rs_printing line;
        FILE *out = rs_printing_begin(&line);
        if (++groups > MOST_GROUPS) {
            fprintf(out, "--json has the other %zu.", count - first);
            end = count;
        } else {
            fputs(rs_phrase_ranks(ranks + first, end - first).text, out);
            print_place(report, newest, end - first > 1, out);
        }
        add_line(report, &line);
    }
    free(ranks);
}

static void describe_stacks(struct rs_report *report) {
    const struct rs_stack_groups *groups = &report->last_stacks;
    for (size_t i = 0; i < RS_MIN(groups->all.count, MOST_GROUPS); i++) {
        const struct rs_stack_group *group =
            &groups->all.items[i < MOST_GROUPS - 1 ? i : groups->all.count - 1];
        struct rs_printing line;
        fprintf(rs_printing_begin(&line), "Stack of %s%s: %s",
                rs_phrase_ranks(group->ranks.items, group->ranks.count).text,
                report->ending.is_dumped ? " at the first unfinished operation, or else the last"
                                         : "",
                group->text);
        add_line(report, &line);
    }
}

rs_status rs_word_ending(struct rs_report *report) {
    struct rs_ending *ending = &report->ending;
    if (!ending->ranks)
        return RS_OK;
    report->words.doing = RS_NEW(const char *, report->trace->rank_count);
    struct rs_printing summary;
    print_summary(report, rs_printing_begin(&summary));
    add_line(report, &summary);
    for (size_t i = 0; i < RS_MIN(ending->never_arrived.count, MOST_DESCRIBED); i++)
        if (describe_absentee(report, ending->never_arrived.items[i]) != RS_OK)
            return RS_FAILED;
    describe_groups(report);
    if (ending->hung)
        describe_stacks(report);
    return RS_OK;
}
