#include "analysis/queries/scaling.h"

#include "analysis/support/thresholds.h"
#include "base/hash.h"

#include <math.h>
#include <string.h>

rs_status rs_scaling_survey(const struct rs_report *report, struct rs_scaling_survey *survey) {
    *survey = (struct rs_scaling_survey){rs_loop_of(&report->graph, &report->steps),
                                         report->graph.windows.chosen};
    rs_status status =
        report->ending.is_dumped
            ? rs_fail("%s has only a job's last operations, and not the times of a run",
                      report->trace->path)
            : rs_report_require_rows(report);
    if (rs_team_agree(report->team, status) != RS_OK)
        return RS_FAILED;
    if (report->graph.compared_count && report->graph.reported_ns > 0)
        return RS_OK;
    return rs_fail("%s has no time in which its ranks can be compared; its report says why",
                   report->trace->path);
}

void rs_scaling_plan(struct rs_scaling *scaling, const struct rs_scaling_survey *surveys) {
    scaling->is_per_step = !scaling->is_whole_run_given;
    for (size_t i = 0; i < scaling->planned; i++)
        for (size_t other = 0; other < i; other++)
            scaling->is_per_step &= rs_is_same_loop(&surveys[i].loop, &surveys[other].loop);
}

void rs_scaling_select(const struct rs_scaling *scaling, const struct rs_scaling_survey *survey,
                       struct rs_selection *selection) {
    selection->window = survey->window;
    if (scaling->is_per_step)
        selection->time = rs_span_clip(survey->loop.time, selection->time);
}

static char *copy_of(const char *text) {
    return rs_non_null(strdup(text));
}

static void add_part(struct rs_scaling *scaling, enum rs_scaling_kind kind, const char *name,
                     const char *label, double time_ns) {
    struct rs_scaling_part *part =
        RS_ITEM_AT(&scaling->numbers, rs_hash_text(kind, name) | 1, &scaling->parts,
                   (struct rs_scaling_part){kind, copy_of(name), copy_of(label),
                                            .total_ns = RS_NEW(double, scaling->planned)});
    part->total_ns[RS_LAST(&scaling->runs)->number] += time_ns;
}

/* Beside a GPU, most time outside MPI is waiting for that, so it is no part of its own. */
static void add_parts(struct rs_scaling *scaling, const struct rs_report *report, double steps) {
    RS_VECTOR_EACH (kernel, &report->kernels.all)
        add_part(scaling, RS_SCALING_KERNEL, kernel->name, kernel->short_name,
                 kernel->total_ns / steps);
    RS_VECTOR_EACH (site, &report->call_sites) {
        const char *function = report->trace->strings[site->function];
        add_part(scaling, RS_SCALING_MPI, function, function, site->time_ns / steps);
    }
    for (size_t rank = 0; rank < report->graph.rank_count; rank++) {
        if (report->times.rank_gpus[rank].copies_ns)
            add_part(scaling, RS_SCALING_COPIES, "", "",
                     (double)report->times.rank_gpus[rank].copies_ns / steps);
        if (!report->kernels.all.count)
            add_part(scaling, RS_SCALING_HOST, "", "",
                     (double)report->times.ranks[rank].outside_mpi_ns / steps);
    }
}

void rs_scaling_add(struct rs_scaling *scaling, const struct rs_scaling_survey *survey,
                    const struct rs_report *report) {
    double steps = scaling->is_per_step ? (double)survey->loop.kept_steps : 1;
    struct rs_scaling_run run = {.number = scaling->runs.count,
                                 .ranks = (int64_t)report->graph.rank_count,
                                 .gpus = (int64_t)report->trace->gpu_count,
                                 .nodes = (int64_t)report->graph.host_count,
                                 .is_watched = rs_is_watched(report->trace),
                                 .program = rs_program_of(report),
                                 .steps = survey->loop.steps,
                                 .time_ns = (double)report->graph.reported_ns / steps,
                                 .efficiencies = report->efficiencies};
    RS_PUSH(&scaling->runs, run);
    RS_LAST(&scaling->runs)->path = copy_of(report->trace->path);
    RS_VECTOR_EACH (warning, &report->words.warnings)
        RS_PUSH(&RS_LAST(&scaling->runs)->warnings, copy_of(*warning));
    add_parts(scaling, report, steps);
}

/* Of the smallest runs, the fastest is the reference. Of the largest, the slowest comes last. */
static int by_size(const struct rs_scaling_run *a, const struct rs_scaling_run *b) {
    return a->size != b->size         ? RS_COMPARE(a->size, b->size)
           : a->time_ns != b->time_ns ? RS_COMPARE(a->time_ns, b->time_ns)
                                      : strcmp(a->path, b->path);
}

static void sort_runs(struct rs_scaling *scaling) {
    bool all_have_gpus = true;
    RS_VECTOR_EACH (run, &scaling->runs) {
        scaling->is_by_gpus |= run->gpus > run->ranks;
        all_have_gpus &= run->gpus > 0;
    }
    scaling->is_by_gpus &= all_have_gpus;
    RS_VECTOR_EACH (run, &scaling->runs)
        run->size = scaling->is_by_gpus ? run->gpus : run->ranks;
    rs_vector_sort(&scaling->runs, by_size);
}

static rs_status check_runs(const struct rs_scaling *scaling) {
    const struct rs_scaling_run *first = scaling->runs.items;
    for (const struct rs_scaling_run *run = first + 1; run < first + scaling->runs.count; run++)
        if (rs_programs_differ(&run[-1].program, &run->program))
            return rs_fail(
                "%s and %s are runs of different programs: they have hardly a %s in common",
                run[-1].path, run->path,
                run[-1].gpus || run->gpus ? "kernel" : "repeated MPI call");
    if (first->size == RS_LAST(&scaling->runs)->size)
        return rs_fail("all runs have %s; scaling needs several sizes, and diff compares two runs "
                       "of one size",
                       rs_phrase_count(first->size, scaling->is_by_gpus ? "GPU" : "rank").text);
    return RS_OK;
}

/* By how much the whole problem is larger than the reference's. */
static double growth_of(const struct rs_scaling *scaling, const struct rs_scaling_run *run) {
    return scaling->is_weak ? run->ideal_speedup : 1;
}

static void rate_run(const struct rs_scaling *scaling, struct rs_scaling_run *run) {
    const struct rs_scaling_run *reference = scaling->runs.items;
    const double *values = run->efficiencies.values;
    run->ideal_speedup = (double)run->size / (double)reference->size;
    run->speedup = growth_of(scaling, run) * reference->time_ns / run->time_ns;
    run->sides[RS_HOST_SIDE].parallel =
        values[RS_LOAD_BALANCE] * values[RS_COMMUNICATION_EFFICIENCY];
    run->sides[RS_GPU_SIDE].parallel = values[RS_GPU_LOAD_BALANCE] *
                                       values[RS_GPU_COMMUNICATION_EFFICIENCY] *
                                       values[RS_ORCHESTRATION];
    for (int i = 0; i < RS_SCALING_SIDES; i++) {
        struct rs_hierarchy *side = &run->sides[i];
        side->useful_ns =
            side->parallel * run->time_ns * (double)(i == RS_GPU_SIDE ? run->gpus : run->ranks);
        bool is_scaled = side->useful_ns > 0 && (i == RS_GPU_SIDE || !scaling->is_by_gpus);
        side->computation =
            is_scaled ? growth_of(scaling, run) * reference->sides[i].useful_ns / side->useful_ns
                      : NAN;
        side->global = side->parallel * side->computation;
    }
}

/* The total work stays the same in strong scaling, and grows with the size in weak scaling. The
 * geometric mean divides the two. */
static bool seems_other_law(const struct rs_scaling *scaling) {
    const struct rs_scaling_run *first = scaling->runs.items, *last = RS_LAST(&scaling->runs);
    int side = isnan(last->sides[RS_GPU_SIDE].computation) ? RS_HOST_SIDE : RS_GPU_SIDE;
    double growth = last->sides[side].useful_ns / first->sides[side].useful_ns;
    return scaling->is_weak ? growth < sqrt(last->ideal_speedup)
                            : growth > sqrt(last->ideal_speedup);
}

static double ideal_part_ns(const struct rs_scaling *scaling, const struct rs_scaling_part *part,
                            const struct rs_scaling_run *run) {
    return rs_scaling_part_ns(part, scaling->runs.items) * growth_of(scaling, run) /
           run->ideal_speedup;
}

static void rate_part(const struct rs_scaling *scaling, struct rs_scaling_part *part) {
    part->behind_from = -1;
    RS_VECTOR_EACH (run, &scaling->runs) {
        double time_ns = rs_scaling_part_ns(part, run),
               ideal_ns = ideal_part_ns(scaling, part, run);
        part->excess_ns = time_ns - ideal_ns;
        if (ideal_ns >= RS_GOOD_EFFICIENCY * time_ns ||
            part->excess_ns < RS_LEAST_SCALING_EXCESS * run->time_ns)
            part->behind_from = -1;
        else if (part->behind_from < 0)
            part->behind_from = run->size;
    }
}

static int by_falling_excess(const struct rs_scaling_part *a, const struct rs_scaling_part *b) {
    return a->excess_ns != b->excess_ns ? RS_COMPARE(b->excess_ns, a->excess_ns)
           : a->kind != b->kind         ? RS_COMPARE(a->kind, b->kind)
                                        : strcmp(a->name, b->name);
}

rs_status rs_scaling_compare(struct rs_scaling *scaling) {
    sort_runs(scaling);
    if (check_runs(scaling) != RS_OK)
        return RS_FAILED;
    RS_VECTOR_EACH (run, &scaling->runs)
        rate_run(scaling, run);
    scaling->seems_other_law = seems_other_law(scaling);
    RS_VECTOR_EACH (part, &scaling->parts)
        rate_part(scaling, part);
    rs_vector_sort(&scaling->parts, by_falling_excess);
    return RS_OK;
}

void rs_scaling_free(struct rs_scaling *scaling) {
    RS_VECTOR_EACH (run, &scaling->runs) {
        free(run->path);
        rs_lines_free(&run->warnings);
        rs_program_free(&run->program);
    }
    RS_VECTOR_EACH (part, &scaling->parts) {
        free(part->name);
        free(part->label);
        free(part->total_ns);
    }
    rs_vector_free(&scaling->runs);
    rs_vector_free(&scaling->parts);
    rs_map_free(&scaling->numbers);
}
