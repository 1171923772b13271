#include "analysis/render/scaling_words.h"

#include "analysis/support/thresholds.h"
#include "analysis/trace/descriptions.h"
#include "base/text.h"

#include <math.h>

#define OF_REPORT(efficiency) RS_ROW_OF_REPORT, efficiency

/* clang-format off */
const struct rs_scaling_row rs_scaling_rows[RS_SCALING_ROWS] = {
    {"global_efficiency", "global efficiency", 0, RS_HOST_SIDE, .source = RS_ROW_GLOBAL},
    {"parallel_efficiency", "parallel efficiency", 1, RS_HOST_SIDE, .source = RS_ROW_PARALLEL},
    {NULL, "load balance", 2, RS_HOST_SIDE, OF_REPORT(RS_LOAD_BALANCE), true},
    {NULL, "communication efficiency", 2, RS_HOST_SIDE, OF_REPORT(RS_COMMUNICATION_EFFICIENCY), false},
    {NULL, "serialisation", 3, RS_HOST_SIDE, OF_REPORT(RS_SERIALISATION_EFFICIENCY), true},
    {NULL, "transfer", 3, RS_HOST_SIDE, OF_REPORT(RS_TRANSFER_EFFICIENCY), true},
    {"computation_scalability", "computation scalability", 1, RS_HOST_SIDE, RS_ROW_COMPUTATION, .is_factor = true},
    {"gpu_global_efficiency", "GPU global efficiency", 0, RS_GPU_SIDE, .source = RS_ROW_GLOBAL},
    {"gpu_parallel_efficiency", "GPU parallel efficiency", 1, RS_GPU_SIDE, .source = RS_ROW_PARALLEL},
    {NULL, "GPU load balance", 2, RS_GPU_SIDE, OF_REPORT(RS_GPU_LOAD_BALANCE), true},
    {NULL, "GPU communication efficiency", 2, RS_GPU_SIDE, OF_REPORT(RS_GPU_COMMUNICATION_EFFICIENCY), true},
    {NULL, "orchestration", 2, RS_GPU_SIDE, OF_REPORT(RS_ORCHESTRATION), true},
    {"gpu_computation_scalability", "GPU computation scalability", 1, RS_GPU_SIDE, RS_ROW_COMPUTATION, .is_factor = true}};
/* clang-format on */

double rs_scaling_value(const struct rs_scaling_row *row, const struct rs_scaling_run *run) {
    const struct rs_hierarchy *side = &run->sides[row->side];
    const double values[] = {[RS_ROW_GLOBAL] = side->global,
                             [RS_ROW_PARALLEL] = side->parallel,
                             [RS_ROW_COMPUTATION] = side->computation,
                             [RS_ROW_OF_REPORT] = run->efficiencies.values[row->efficiency]};
    return values[row->source];
}

bool rs_scaling_has_row(const struct rs_scaling *scaling, const struct rs_scaling_row *row) {
    RS_VECTOR_EACH (run, &scaling->runs)
        if (!isnan(rs_scaling_value(row, run)))
            return true;
    return false;
}

const char *rs_scaling_unit(const struct rs_scaling *scaling) {
    return scaling->is_by_gpus ? "GPU" : "rank";
}

struct rs_phrase rs_phrase_scaling_title(const struct rs_scaling *scaling) {
    return rs_phrase("%s scaling from %d to %s, %s", scaling->is_weak ? "Weak" : "Strong",
                     (int)scaling->runs.items->size,
                     rs_phrase_count(RS_LAST(&scaling->runs)->size, rs_scaling_unit(scaling)).text,
                     scaling->is_per_step ? "per step" : "by whole runs");
}

struct rs_phrase rs_phrase_scaling_part(const struct rs_scaling_part *part, size_t width) {
    return part->kind == RS_SCALING_KERNEL   ? rs_phrase_kernel(part->label, width)
           : part->kind == RS_SCALING_MPI    ? rs_phrase_name(part->label, width)
           : part->kind == RS_SCALING_COPIES ? rs_phrase("copies")
                                             : rs_phrase("host code");
}

static json_t *warn(json_t *warnings, struct rs_phrase sentence) {
    return rs_json_append(warnings, rs_json_text(sentence.text));
}

static json_t *warn_of_law(const struct rs_scaling *scaling, json_t *warnings) {
    if (scaling->seems_other_law && scaling->is_weak)
        return warn(warnings,
                    rs_phrase("The work of a %s shrinks as in strong scaling. If all runs "
                              "solve the same problem, leave out --weak.",
                              rs_scaling_unit(scaling)));
    if (scaling->seems_other_law && !scaling->is_law_given)
        return warn(warnings, rs_phrase("The total work grows with the size, as in weak scaling. "
                                        "If the problem grows too, these figures do not apply; add "
                                        "--weak. If it does not, --strong says so."));
    return warnings;
}

static json_t *warn_of_steps(const struct rs_scaling *scaling, json_t *warnings) {
    const struct rs_scaling_run *stepless = NULL;
    bool counts_differ = false;
    RS_VECTOR_EACH (run, &scaling->runs) {
        stepless = run->steps ? stepless : run;
        counts_differ |= llabs(run->steps - scaling->runs.items->steps) > RS_MOST_STEPS_APART;
    }
    if (scaling->is_per_step || (scaling->is_whole_run_given && !counts_differ))
        return warnings;
    struct rs_phrase reason =
        scaling->is_whole_run_given ? rs_phrase("The runs have different numbers of steps")
        : stepless ? rs_phrase("%s has no steps", rs_phrase_name(stepless->path, 60).text)
                   : rs_phrase("The runs' steps are those of different loops");
    return warn(warnings, rs_phrase("%s. Whole runs are compared, with their start-up, which is "
                                    "right only if all of them get equally far.",
                                    reason.text));
}

static json_t *warn_of_runs(const struct rs_scaling *scaling, json_t *warnings) {
    const struct rs_scaling_run *first = scaling->runs.items, *renamed = NULL;
    bool is_watched = false, gpus_keep_pace = true;
    RS_VECTOR_EACH (run, &scaling->runs) {
        renamed = rs_names_differ(&first->program, &run->program) ? run : renamed;
        is_watched |= run->is_watched;
        gpus_keep_pace &= run->gpus * first->size == first->gpus * run->size;
    }
    if (renamed)
        warnings = warn(warnings, rs_phrase("The runs may be of different programs: %s and %s.",
                                            first->program.name.text, renamed->program.name.text));
    if (is_watched)
        warnings = warn(warnings, rs_phrase("Of a watched job, only one window is compared. If an "
                                            "alarm opened that, it shows the job at its slowest."));
    if (!gpus_keep_pace)
        warnings = warn(warnings, rs_phrase("The GPUs do not grow in proportion to the ranks, by "
                                            "which the ideal speedup goes."));
    return warnings;
}

json_t *rs_scaling_warnings(const struct rs_scaling *scaling) {
    return rs_non_null(
        warn_of_runs(scaling, warn_of_law(scaling, warn_of_steps(scaling, json_array()))));
}

void rs_scaling_print_warnings(const struct rs_scaling *scaling, FILE *out) {
    json_t *warnings = rs_scaling_warnings(scaling);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        rs_text_print_wrapped("Warning: ", json_string_value(json_array_get(warnings, i)), out);
    json_decref(warnings);
    RS_VECTOR_EACH (run, &scaling->runs) {
        RS_VECTOR_EACH (warning, &run->warnings) {
            char *line = rs_text_format("%s: %s", rs_phrase_name(run->path, 60).text, *warning);
            rs_text_print_wrapped("Warning: ", rs_non_null(line), out);
            free(line);
        }
    }
}
