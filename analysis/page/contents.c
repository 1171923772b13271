#include "analysis/page/contents.h"

#include "analysis/page/flames.h"
#include "analysis/render/activity_text.h"
#include "analysis/render/diff_text.h"
#include "analysis/render/structure_text.h"
#include "analysis/render/text.h"
#include "analysis/render/traffic_text.h"
#include "analysis/support/printing.h"
#include "base/hash.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

enum { LABEL_WIDTH = 56, MOST_NAME_CHARACTERS = 4000, MOST_CHANGES = 8 };
enum { MOST_KERNELS = 64, LEAST_KERNELS = 8, KERNEL_CELLS = 1 << 16 };

#define LEAST_SHOWN 0.0005

/* A map's cell is two digits, which heat_map.js reads. */
enum { DIGITS = 64, FIRST_DIGIT = '?', UNKNOWN_LEVEL = DIGITS * DIGITS - 1 };

static json_t *text_of(void (*print)(const struct rs_report *, FILE *),
                       const struct rs_report *report) {
    struct rs_printing printing;
    print(report, rs_printing_begin(&printing));
    char *text = rs_printing_end(&printing);
    json_t *result = rs_json_text(text);
    free(text);
    return result;
}

/* Some C++ names run to megabytes. */
static json_t *name_of(const char *name) {
    char *start = rs_non_null(rs_text_format("%.*s", MOST_NAME_CHARACTERS, name));
    char *valid = rs_non_null(rs_text_utf8(start));
    json_t *result = json_sprintf("%s%s", valid, strlen(name) > MOST_NAME_CHARACTERS ? "..." : "");
    free(valid);
    free(start);
    return result;
}

static json_t *name_kernel(json_t *object, const char *name, const char *short_name) {
    json_object_set_new(object, "name", name_of(name));
    json_object_set_new(object, "label",
                        json_string(rs_phrase_kernel(short_name, LABEL_WIDTH).text));
    return object;
}

/* By the selected ranks and bin; null if all are known, and about 0. */
static json_t *layer_of(const struct rs_report *report,
                        double (*value_of)(const struct rs_overview *, size_t, int), int layer) {
    const struct rs_overview *overview = &report->overview;
    size_t cells = overview->ranks * overview->bins;
    double least = INFINITY, most = LEAST_SHOWN;
    bool is_shown = false;
    for (size_t cell = 0; cell < cells; cell++) {
        if (report->graph.ranks[cell / overview->bins].selected) {
            double value = value_of(overview, cell, layer);
            least = fmin(least, value);
            most = fmax(most, value);
            is_shown |= isnan(value) || value >= LEAST_SHOWN;
        }
    }
    if (!is_shown)
        return json_null();
    char *digits = RS_NEW(char, 2 * cells), *at = digits;
    for (size_t cell = 0; cell < cells; cell++) {
        if (!report->graph.ranks[cell / overview->bins].selected)
            continue;
        double value = value_of(overview, cell, layer);
        int64_t level = value >= 0 ? rs_whole(value / most * (UNKNOWN_LEVEL - 1)) : UNKNOWN_LEVEL;
        *at++ = (char)(FIRST_DIGIT + level / DIGITS);
        *at++ = (char)(FIRST_DIGIT + level % DIGITS);
    }
    json_t *result = json_pack("{sf sf ss%}", "least", fmin(least, most), "most", most, "cells",
                               digits, (size_t)(at - digits));
    free(digits);
    return result;
}

static json_t *map_of(const struct rs_report *report) {
    static const char *const shares[] = {[RS_DOING_COMPUTE] = "gpu_compute",
                                         [RS_DOING_COPIES] = "copies",
                                         [RS_DOING_MPI] = "mpi",
                                         [RS_DOING_UNRECORDED] = "unrecorded",
                                         [RS_DOING_IDLE] = "idle"};
    const struct rs_overview *overview = &report->overview;
    if (!rs_span_length(overview->time) ||
        (report->graph.windows.state == RS_NEVER_OPEN && !report->course.interval_ns))
        return json_null();
    json_t *layers =
        json_pack("{so so}", "blame", layer_of(report, rs_overview_wait, RS_LAYER_BLAME), "waiting",
                  layer_of(report, rs_overview_wait, RS_LAYER_WAITING));
    for (int share = 0; share < RS_DOING_COUNT; share++)
        json_object_set_new(layers, shares[share], layer_of(report, rs_overview_share, share));
    return json_pack("{sb s[II] s[II] sI so}", "watched", report->course.interval_ns > 0, "time",
                     (json_int_t)overview->time.start, (json_int_t)overview->time.end, "run",
                     (json_int_t)report->graph.run.start, (json_int_t)report->graph.run.end, "bins",
                     (json_int_t)overview->bins, "layers", layers);
}

/* steps.js names the parts of an entry. */
static json_t *steps_of(const struct rs_steps *steps) {
    if (steps->source == RS_NO_STEPS)
        return json_null();
    json_t *series = json_array();
    for (const struct rs_step_group *group = steps->groups;
         group < steps->groups + steps->group_count; group++)
        series = rs_json_append(series, json_pack("[III]", (json_int_t)group->duration_ns,
                                                  (json_int_t)group->imbalance_ns,
                                                  (json_int_t)group->slowest_rank));
    return json_pack("{sI sI sI sI so}", "first", (json_int_t)steps->first, "count",
                     (json_int_t)steps->count, "per_entry", (json_int_t)steps->per_group,
                     "steady_ns", (json_int_t)steps->steady_ns, "series", series);
}

/* structure.js names the parts of a block. */
static json_t *schedule_of(const struct rs_report *report) {
    const struct rs_schedule *schedule = &report->schedule;
    if (!schedule->blocks.count)
        return json_null();
    json_t *blocks = json_array();
    RS_VECTOR_EACH (block, &schedule->blocks)
        blocks = rs_json_append(blocks, json_pack("[iiII]", block->stage, block->pass,
                                                  (json_int_t)block->time.start,
                                                  (json_int_t)block->time.end));
    return json_pack("{sI so so}", "step",
                     (json_int_t)rs_first_step_of(&report->steps, schedule->group), "ranks",
                     rs_json_ranks(schedule->ranks.items, schedule->ranks.count), "blocks", blocks);
}

/* By selected rank. One with several GPUs counts as its busiest; one with none, or with missing
 * records, is null. */
static json_t *kernel_of(const struct rs_report *report, const struct rs_kernel *kernel) {
    double *times_ns = RS_NEW(double, report->graph.rank_count);
    for (size_t rank = 0; rank < report->graph.rank_count; rank++)
        times_ns[rank] = -1;
    RS_VECTOR_EACH (rank, &report->kernels.placements)
        times_ns[*rank] = 0;
    RS_VECTOR_EACH (share, &kernel->shares)
        times_ns[share->activity->rank] = fmax(times_ns[share->activity->rank], share->own_ns);
    json_t *times = json_array();
    for (size_t rank = 0; rank < report->graph.rank_count; rank++)
        if (report->graph.ranks[rank].selected)
            times = rs_json_append(
                times,
                rs_json_number(report->graph.ranks[rank].whole ? rs_whole(times_ns[rank]) : -1));
    free(times_ns);
    json_t *object =
        json_pack("{sI sb ss so}", "launches", (json_int_t)kernel->launches, "communication",
                  kernel->communication, "mark", rs_kernel_mark(kernel), "times", times);
    return name_kernel(object, kernel->name, kernel->short_name);
}

static json_t *kernels_of(const struct rs_report *report) {
    size_t most = RS_MAX(RS_MIN(KERNEL_CELLS / RS_MAX(report->graph.rank_count, 1), MOST_KERNELS),
                         LEAST_KERNELS);
    json_t *array = json_array();
    RS_VECTOR_EACH (kernel, &report->kernels.all) {
        bool is_shown = (size_t)(kernel - report->kernels.all.items) < most;
        RS_VECTOR_EACH (finding, &report->diagnosis.findings)
            is_shown |= rs_finding_kernel(report, finding) == kernel;
        if (is_shown)
            array = rs_json_append(array, kernel_of(report, kernel));
    }
    return array;
}

struct labels {
    json_t *texts;
    struct rs_map numbers;
};

static json_int_t label_of(const struct rs_report *report, const struct rs_bar *bar,
                           struct labels *labels) {
    enum rs_part part = bar->bar_kind == RS_BAR_KIND_HOST_CODE ? RS_PART_HOST : RS_PART_OWN;
    union rs_word *number = rs_map_at(
        &labels->numbers, rs_hash_combine(rs_label_key(bar->kind, bar->name, bar->site), part) | 1);
    if (!number->number) {
        struct rs_activity activity = {
            .name = bar->name, .site = bar->site, .kind = bar->kind, .is_kernel = bar->is_kernel};
        labels->texts = rs_json_append(
            labels->texts, json_string(rs_phrase_activity(report, &activity, part).text));
        number->number = labels->numbers.count;
    }
    return (json_int_t)number->number - 1;
}

/* scene.js names the parts of a bar. */
static json_t *timeline_of(const struct rs_report *report, const struct rs_finding *finding) {
    static const char *const bar_kinds[RS_BAR_KINDS] = {
        [RS_BAR_KIND_HOST_CODE] = "host",    [RS_BAR_KIND_CUDA_CALL] = "cuda",
        [RS_BAR_KIND_BLOCKED] = "blocked",   [RS_BAR_KIND_WAITING] = "waiting",
        [RS_BAR_KIND_COMMUNICATION] = "mpi", [RS_BAR_KIND_KERNEL] = "kernel",
        [RS_BAR_KIND_COPY] = "copy",         [RS_BAR_KIND_QUEUE] = "queue",
        [RS_BAR_KIND_LATENCY] = "latency",   [RS_BAR_KIND_UNRECORDED] = "unrecorded"};
    const struct rs_timeline *timeline = &report->timelines[rs_finding_number(report, finding)];
    struct labels labels = {json_array(), {0}};
    json_t *bars = json_array();
    RS_VECTOR_EACH (bar, &timeline->bars)
        bars = rs_json_append(bars, json_pack("[ii III sI ii ii]", bar->side, bar->lane,
                                              (json_int_t)bar->time.start - timeline->time.start,
                                              (json_int_t)rs_span_length(bar->time),
                                              (json_int_t)bar->longest_ns, bar_kinds[bar->bar_kind],
                                              label_of(report, bar, &labels), bar->pieces,
                                              bar->awaited, bar->is_critical, bar->is_cause));
    rs_map_free(&labels.numbers);
    return json_pack("{sI sI s[ii] sb sI so so}", "start", (json_int_t)timeline->time.start,
                     "length", (json_int_t)rs_span_length(timeline->time), "ranks",
                     timeline->ranks[RS_LATE], timeline->ranks[RS_WAITING], "waits",
                     timeline->waits, "step",
                     (json_int_t)rs_first_step_of(&report->steps, finding->usual_group), "bars",
                     bars, "labels", labels.texts);
}

static json_t *findings_of(const struct rs_report *report) {
    json_t *array = json_array();
    RS_VECTOR_EACH (finding, &report->diagnosis.findings) {
        json_t *object = rs_json_finding(report, finding);
        json_object_set_new(object, "scene", timeline_of(report, finding));
        json_object_set_new(object, "flames", rs_page_flames(report, finding));
        const struct rs_kernel *kernel = rs_finding_kernel(report, finding);
        if (kernel)
            name_kernel(object, kernel->name, kernel->short_name);
        array = rs_json_append(array, object);
    }
    return array;
}

/* A key and its value on each line. */
/* clang-format off */

json_t *rs_page_run(const struct rs_report *report) {
    json_t *ranks = json_array(), *hosts = json_array();
    for (int32_t rank = 0; (size_t)rank < report->graph.rank_count; rank++) {
        if (report->graph.ranks[rank].selected) {
            ranks = rs_json_append(ranks, json_integer(rank));
            hosts = rs_json_append(hosts, json_string(rs_phrase_host(report->trace, rank).text));
        }
    }
    return json_pack("{so so so so so so so so so so so so so so so sI so}",
                     "file", rs_json_text(report->trace->path),
                     "title", text_of(rs_report_print_title, report),
                     "warnings", rs_json_lines(&report->words.warnings),
                     "ending", rs_json_lines(&report->words.ending),
                     "verdict", text_of(rs_report_print_summary, report),
                     "findings", findings_of(report),
                     "ranks", ranks,
                     "hosts", hosts,
                     "map", map_of(report),
                     "steps", steps_of(&report->steps),
                     "roles", rs_json_roles(report),
                     "phases", rs_json_phases(report),
                     "schedule", schedule_of(report),
                     "traffic", rs_json_traffic(report),
                     "kernels", kernels_of(report),
                     "kernel_count", (json_int_t)report->kernels.all.count,
                     "text", text_of(rs_report_print_text, report));
}
/* clang-format on */

json_t *rs_page_diff(const struct rs_diff *comparison) {
    const double *before = comparison->runs[RS_BEFORE]->efficiencies.values,
                 *after = comparison->runs[RS_AFTER]->efficiencies.values;
    json_t *diff = rs_non_null(rs_diff_json(comparison)),
           *kernels = json_object_get(diff, "kernels");
    json_t *tables[] = {kernels, json_object_get(diff, "mpi"), json_object_get(diff, "waiting")};
    for (size_t i = 0; i < RS_COUNT_OF(tables); i++)
        while (json_array_size(tables[i]) > MOST_CHANGES)
            json_array_remove(tables[i], json_array_size(tables[i]) - 1);
    json_t *findings = json_object_get(diff, "findings");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        json_object_del(json_object_get(json_array_get(findings, i), "before"), "name");
        json_object_del(json_object_get(json_array_get(findings, i), "after"), "name");
    }
    const struct rs_diff_row *rows = comparison->tables[RS_DIFF_KERNELS].rows.items;
    for (size_t i = 0; i < json_array_size(kernels); i++)
        name_kernel(json_array_get(kernels, i), rows[i].name, rows[i].label);
    json_t *efficiencies = json_array();
    for (size_t i = 0; i < RS_EFFICIENCY_COUNT; i++)
        if (!isnan(before[i]) && !isnan(after[i]))
            efficiencies =
                rs_json_append(efficiencies, json_pack("[sff]", rs_efficiency_names[i].label,
                                                       before[i], after[i]));
    json_object_set_new(diff, "efficiencies", efficiencies);
    return diff;
}
