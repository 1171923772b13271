#include "analysis/render/code_text.h"

#include "analysis/render/activity_text.h"
#include "analysis/support/printing.h"
#include "analysis/support/thresholds.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

enum { NAME_WIDTH = 48, MOST_CORE_LINES = 6 };

static struct rs_phrase phrase_function(const struct rs_report *report, int32_t frame) {
    return rs_phrase_name(rs_code_frame_of(report->trace, frame).function, NAME_WIDTH);
}

/* "60 ms more in each step" */
static struct rs_phrase phrase_excess(const struct rs_report *report,
                                      const struct rs_finding *finding,
                                      const struct rs_code_time *time) {
    const char *more = rs_code_of(report, finding)->profile.peers ? " more" : "";
    int64_t steps =
        report->steps.source == RS_NO_STEPS || finding->pattern == RS_MOVING ? 0 : finding->steps;
    return rs_phrase("%s%s%s", RS_TIME_TEXT(rs_code_excess_ns(time) / RS_MAX(steps, 1)), more,
                     steps < 2                       ? ""
                     : finding->pattern == RS_STEADY ? " in each step"
                                                     : " in each of those steps");
}

static void print_culprit(const struct rs_report *report, const struct rs_finding *finding,
                          const struct rs_culprit *culprit, FILE *out) {
    struct rs_code_frame frame = rs_code_frame_of(report->trace, culprit->frame);
    if (finding->symbol >= 0)
        fputs("\nIt is launched by ", out);
    else
        fprintf(out, "\nRank %d spends %s in ", culprit->rank,
                phrase_excess(report, finding, &culprit->time).text);
    fputs(rs_phrase_frame(&frame).text, out);
    if (culprit->caller >= 0)
        fprintf(out, ", under %s", phrase_function(report, culprit->caller).text);
    fputc('.', out);
    if (finding->symbol >= 0)
        return;
    double most_ns = RS_NEARLY_ALL * (double)rs_code_excess_ns(&culprit->time);
    bool is_blocked = (double)culprit->time.blocked_ns >= most_ns;
    if ((double)culprit->time.collecting_ns >= most_ns)
        fputs(" That is the garbage collector's time.", out);
    else if (culprit->callee >= 0)
        fprintf(out, " There it is %s in %s.", is_blocked ? "blocked" : "mostly",
                phrase_function(report, culprit->callee).text);
    else if (is_blocked)
        fputs(" It is blocked there.", out);
}

bool rs_print_code(const struct rs_report *report, const struct rs_finding *finding, FILE *out) {
    const struct rs_finding_code *code = rs_code_of(report, finding);
    if (code->range >= 0 && finding->symbol >= 0)
        fprintf(out, "\nIt is launched in the NVTX range '%s'.",
                rs_phrase_range(report->trace, code->range, NAME_WIDTH).text);
    else if (code->range >= 0)
        fprintf(out, "\nRank %d spends %s in the NVTX range '%s'.", finding->worst_rank,
                phrase_excess(report, finding, &code->range_time).text,
                rs_phrase_range(report->trace, code->range, NAME_WIDTH).text);
    RS_VECTOR_EACH (culprit, &code->culprits)
        print_culprit(report, finding, culprit, out);
    char *lack = finding->cause == RS_HOST_WORK && !code->culprits.count
                     ? rs_trace_attribute(report->trace->path, RS_STACKS_LACK_ATTRIBUTE)
                     : NULL;
    if (lack)
        fprintf(out, "\nThe file lacks %s.", rs_phrase_name(lack, 120).text);
    free(lack);
    return code->culprits.count;
}

static struct rs_phrase phrase_cores(const struct rs_report *report, int64_t string) {
    const char *list = report->trace->strings[string];
    return rs_phrase("core%s %s", strpbrk(list, ",-") ? "s" : "",
                     rs_phrase_name(list, NAME_WIDTH).text);
}

static double queued_percent(const struct rs_core_use *use) {
    return 100 * (double)use->queued_ns / (double)RS_MAX(use->time_ns, 1);
}

static void print_sharing(const struct rs_report *report, int32_t rank, FILE *out) {
    const struct rs_core_use *use = &report->cores[rank];
    if (use->sharing == RS_OWN_THREADS)
        fprintf(out, "The threads of rank %d share %s of %s", rank,
                phrase_cores(report, use->cores).text, rs_phrase_host(report->trace, rank).text);
    else
        fprintf(out, "%" PRId64 " ranks %s %s of %s", use->sharers,
                use->sharing == RS_BOUND_TOGETHER ? "are bound to" : "share",
                phrase_cores(report, use->cores).text, rs_phrase_host(report->trace, rank).text);
    if (use->sharing != RS_TOO_FEW_CORES)
        fprintf(out, ", where the job may use %s", phrase_cores(report, use->usable_cores).text);
    fprintf(out, ". Rank %d waits for a core in %.0f%% of the time.", rank, queued_percent(use));
}

void rs_print_shared_cores(const struct rs_report *report, const struct rs_finding *finding,
                           FILE *out) {
    print_sharing(report, finding->worst_rank, out);
}

static void print_distance(const struct rs_report *report, int32_t rank, FILE *out) {
    fprintf(out, "Rank %d is bound to %s, far from its GPU, which is near %s.", rank,
            phrase_cores(report, report->cores[rank].cores).text,
            phrase_cores(report, report->cores[rank].gpu_cores).text);
}

void rs_print_core_trouble(const struct rs_report *report, const struct rs_finding *finding,
                           FILE *out) {
    const struct rs_core_use *use = &report->cores[finding->worst_rank];
    bool is_on_host = finding->cause == RS_HOST_WORK || finding->cause == RS_NETWORK;
    if (is_on_host && use->queued_ns >= finding->suspects.items[0].excess_ns / 2 &&
        queued_percent(use) >= 100 * RS_LEAST_QUEUED_OF_RUN) {
        fputc('\n', out);
        if (use->sharing)
            print_sharing(report, finding->worst_rank, out);
        else
            fprintf(out, "Other threads keep rank %d from its %s in %.0f%% of the time.",
                    finding->worst_rank, phrase_cores(report, use->cores).text,
                    queued_percent(use));
    }
    if ((is_on_host || finding->cause == RS_TRANSFERS) && use->is_far_from_gpu) {
        fputc('\n', out);
        print_distance(report, finding->worst_rank, out);
    }
}

static void print_regions(const struct rs_report *report, FILE *out) {
    if (report->regions.count <= (report->steps.source == RS_STEPS_FROM_NVTX))
        return;
    fprintf(out, "\nRegions (NVTX ranges; time per rank)\n  %9s %9s %9s %8s  %s\n", "visits",
            "median", "most", "on rank", "name");
    RS_VECTOR_EACH (region, &report->regions)
        fprintf(out, "  %9" PRId64 " %9s %9s %8d  %s\n", region->visits,
                RS_TIME_TEXT(region->median_ns), RS_TIME_TEXT(region->most_ns),
                region->slowest_rank,
                rs_phrase_range(report->trace, region->name, NAME_WIDTH).text);
}

static void print_core_line(const struct rs_report *report, int32_t rank,
                            void (*print)(const struct rs_report *, int32_t, FILE *), size_t *lines,
                            FILE *out) {
    if (++*lines > MOST_CORE_LINES)
        return;
    struct rs_printing line;
    print(report, rank, rs_printing_begin(&line));
    char *text = rs_printing_end(&line);
    fputs(*lines == 1 ? "\nCores\n" : "", out);
    rs_text_print_wrapped("  ", text, out);
    free(text);
}

static void print_cores(const struct rs_report *report, FILE *out) {
    struct rs_map told = {0};
    size_t lines = 0;
    for (int32_t rank = 0; (size_t)rank < report->graph.rank_count; rank++) {
        const struct rs_core_use *use = &report->cores[rank];
        if (report->graph.ranks[rank].selected && use->sharing &&
            !rs_map_at(&told, rs_map_key32(use->first_rank))->number++)
            print_core_line(report, rank, print_sharing, &lines, out);
        if (report->graph.ranks[rank].selected && use->is_far_from_gpu)
            print_core_line(report, rank, print_distance, &lines, out);
    }
    if (lines > MOST_CORE_LINES)
        fprintf(out, "  --json has %zu more.\n", lines - MOST_CORE_LINES);
    rs_map_free(&told);
}

void rs_report_print_code(const struct rs_report *report, FILE *out) {
    print_regions(report, out);
    print_cores(report, out);
}

static json_t *json_of_text(const char *text) {
    return *text ? json_string(text) : json_null();
}

static json_t *json_of_function(const struct rs_report *report, int32_t frame) {
    return frame < 0 ? json_null() : json_string(rs_code_frame_of(report->trace, frame).function);
}

static json_t *json_of_range(const struct rs_report *report, int32_t range) {
    return range < 0 ? json_null()
                     : json_stringn(report->trace->strings[range],
                                    rs_range_stem_length(report->trace->strings[range]));
}

/* A key and its value on each line. */
/* clang-format off */

json_t *rs_json_with_code(json_t *object, const struct rs_report *report, const struct rs_finding *finding) {
    const struct rs_finding_code *code = rs_code_of(report, finding);
    json_t *array = json_array();
    RS_VECTOR_EACH (culprit, &code->culprits) {
        struct rs_code_frame frame = rs_code_frame_of(report->trace, culprit->frame);
        array = rs_json_append(array, json_pack("{si ss so so so so sI sI}",
                                                "rank", culprit->rank,
                                                "function", frame.function,
                                                "file", json_of_text(frame.file),
                                                "line", rs_json_number(*frame.file ? frame.line : -1),
                                                "module", json_of_text(frame.module),
                                                "under", json_of_function(report, culprit->caller),
                                                "excess_ns", (json_int_t)rs_code_excess_ns(&culprit->time),
                                                "blocked_ns", (json_int_t)RS_MAX(culprit->time.blocked_ns, 0)));
    }
    json_object_set_new(object, "functions", array);
    json_object_set_new(object, "range", json_of_range(report, code->range));
    return object;
}

json_t *rs_json_regions(const struct rs_report *report) {
    json_t *array = json_array();
    RS_VECTOR_EACH (region, &report->regions)
        array = rs_json_append(array, json_pack("{so sI sI sI si}",
                                                "name", json_of_range(report, region->name),
                                                "visits", (json_int_t)region->visits,
                                                "median_ns", (json_int_t)region->median_ns,
                                                "max_ns", (json_int_t)region->most_ns,
                                                "slowest_rank", region->slowest_rank));
    return array;
}

json_t *rs_json_cores(const struct rs_report *report, size_t rank) {
    static const char *const keys[] = {[RS_OWN_CORES] = NULL, [RS_OWN_THREADS] = "threads",
                                       [RS_BOUND_TOGETHER] = "binding", [RS_TOO_FEW_CORES] = "too_few"};
    const struct rs_core_use *use = &report->cores[rank];
    if (!use->time_ns)
        return json_null();
    return json_pack("{ss sI sI sI ss? sb}",
                     "bound_to", report->trace->strings[use->cores],
                     "running_ns", (json_int_t)use->running_ns,
                     "queued_ns", (json_int_t)use->queued_ns,
                     "preemptions", (json_int_t)use->preemptions,
                     "shared", keys[use->sharing],
                     "far_from_gpu", (int)use->is_far_from_gpu);
}

json_t *rs_json_stack_groups(const struct rs_stack_groups *groups) {
    json_t *array = json_array();
    RS_VECTOR_EACH (group, &groups->all)
        array = rs_json_append(array, json_pack("{so so}",
                                                "ranks", rs_json_ranks(group->ranks.items, group->ranks.count),
                                                "stack", rs_json_text(group->text)));
    return array;
}
/* clang-format on */
