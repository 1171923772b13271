#include "analysis/queries/likeness.h"

#include "analysis/support/thresholds.h"
#include "base/hash.h"

#include <string.h>

struct rs_phrase rs_program_name(const struct rs_trace *trace) {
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

static void add_time(struct rs_map *times, uint64_t key, double time_ns) {
    rs_map_at(times, key | 1)->number += (uint64_t)rs_whole(RS_MAX(time_ns, 1));
}

struct rs_program rs_program_of(const struct rs_report *report) {
    struct rs_program program = {.name = rs_program_name(report->trace)};
    /* A change of precision or of a tile's size changes only a template's arguments. */
    RS_VECTOR_EACH (kernel, &report->kernels.all)
        if (!kernel->communication)
            add_time(&program.kernels,
                     rs_hash_bytes(0, kernel->short_name, strcspn(kernel->short_name, "<")),
                     kernel->total_ns);
    RS_VECTOR_EACH (site, &report->call_sites) {
        const char *caller = site->site >= 0 ? report->locations[site->site].function : NULL;
        uint64_t key =
            rs_hash_text(rs_hash_text(0, caller), report->trace->strings[site->function]);
        if (site->calls >= RS_LEAST_STEPS * (int64_t)report->graph.compared_count)
            add_time(&program.calls, key, site->time_ns);
    }
    return program;
}

void rs_program_free(struct rs_program *program) {
    rs_map_free(&program->kernels);
    rs_map_free(&program->calls);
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
    return rs_names_differ(a, b) && !share_work(&a->calls, &b->calls);
}
