#include "analysis/queries/likeness.h"

#include "analysis/support/thresholds.h"
#include "analysis/trace/ranges.h"
#include "base/hash.h"

#include <string.h>

static bool is_like_mark(const struct rs_steps *steps, const struct rs_activity *activity) {
    return steps->source == RS_STEPS_FROM_NCCL
               ? activity->kind == RS_NODE_COMMUNICATION && activity->is_kernel
               : rs_is_mpi(activity->kind) && activity->name == steps->name;
}

struct rs_loop rs_loop_of(const struct rs_report *report) {
    const struct rs_steps *steps = &report->steps;
    const struct rs_graph *graph = &report->graph;
    if (steps->source == RS_NO_STEPS || steps->steady_ns <= 0)
        return (struct rs_loop){0};
    struct {
        RS_SUMMED(calls, marks);
    } counts = {0};
    RS_VECTOR_EACH (activity, &graph->activities) {
        if (!graph->ranks[activity->rank].paced || !is_like_mark(steps, activity))
            continue;
        counts.calls += activity->count;
        counts.marks += activity->site == steps->site ? activity->count : 0;
    }
    RS_TEAM_SUM(report->team, &counts, 1);
    const char *name = report->trace->strings[steps->name];
    double rank_steps = (double)steps->all * (double)graph->paced_count;
    return (struct rs_loop){
        steps->all, rs_hash_bytes(steps->source, name, rs_range_stem_length(name)),
        steps->site < 0 ? 0 : (uint64_t)RS_JOB(report->trace, sites, address)[steps->site],
        (double)counts.calls / rank_steps, (double)counts.marks / rank_steps};
}

static bool are_alike(double a, double b) {
    return RS_MAX(a, b) <= RS_LIKE_MARKS * RS_MIN(a, b);
}

/* Of several calls that come once in a step, it is chance which one marks it. So equal counts
 * settle the matter. A new build moves the sites. */
bool rs_is_same_loop(const struct rs_loop *a, const struct rs_loop *b) {
    int64_t fewest = RS_MIN(a->steps, b->steps), apart = llabs(a->steps - b->steps);
    if (!fewest)
        return false;
    if (apart <= RS_MIN(RS_MOST_STEPS_APART, fewest / RS_STEPS_PER_STEP_APART))
        return true;
    return a->mark == b->mark &&
           (are_alike(a->calls, b->calls) ||
            (a->site == b->site && a->marks > 0 && are_alike(a->marks, b->marks)));
}

static struct rs_phrase name_program(const struct rs_trace *trace) {
    char *command = rs_trace_attribute(trace->path, RS_COMMAND_ATTRIBUTE), *rest = NULL;
    struct rs_phrase name = {""};
    for (char *word = command ? strtok_r(command, " '", &rest) : NULL;
         word && strcmp(word, "-c") != 0; word = strtok_r(NULL, " '", &rest)) {
        if (*word == '-')
            continue;
        name = rs_phrase_name(basename(word), 40);
        if (strncmp(name.text, "python", strlen("python")) != 0)
            break;
    }
    free(command);
    return name;
}

static void add_time(struct rs_map *times, const char *name, size_t length, double time_ns) {
    rs_map_at(times, rs_hash_bytes(0, name, length) | 1)->number +=
        (uint64_t)rs_whole(RS_MAX(time_ns, 1));
}

struct rs_program rs_program_of(const struct rs_report *report) {
    struct rs_program program = {.name = name_program(report->trace)};
    /* A change of precision or of a tile's size changes only a template's arguments. */
    RS_VECTOR_EACH (kernel, &report->kernels.all)
        if (!kernel->communication)
            add_time(&program.kernels, kernel->short_name, strcspn(kernel->short_name, "<"),
                     kernel->total_ns);
    RS_VECTOR_EACH (site, &report->call_sites) {
        const char *function = report->trace->strings[site->function];
        if (site->calls >= RS_LEAST_STEPS * (int64_t)report->graph.compared_count)
            add_time(&program.functions, function, strlen(function), site->time_ns);
    }
    return program;
}

void rs_program_free(struct rs_program *program) {
    rs_map_free(&program->kernels);
    rs_map_free(&program->functions);
}

static bool is_partly_in(const struct rs_map *times, const struct rs_map *other) {
    double all_ns = 0, shared_ns = 0;
    for (size_t i = 0; i < times->capacity; i++) {
        const struct rs_map_slot *slot = &times->slots[i];
        if (!slot->key)
            continue;
        all_ns += (double)slot->value.number;
        shared_ns += rs_map_find(other, slot->key) ? (double)slot->value.number : 0;
    }
    return shared_ns > RS_LEAST_SHARED_WORK * all_ns;
}

static bool share_work(const struct rs_map *a, const struct rs_map *b) {
    return is_partly_in(a, b) || is_partly_in(b, a);
}

bool rs_names_differ(const struct rs_program *a, const struct rs_program *b) {
    return *a->name.text && *b->name.text && strcmp(a->name.text, b->name.text) != 0;
}

bool rs_programs_differ(const struct rs_program *a, const struct rs_program *b) {
    if (a->kernels.count || b->kernels.count)
        return !share_work(&a->kernels, &b->kernels);
    return rs_names_differ(a, b) && !share_work(&a->functions, &b->functions);
}
