#include "analysis/render/json_values.h"
#include "analysis/render/scaling_words.h"

#include <math.h>

static json_t *efficiency_json(const struct rs_scaling_run *run) {
    json_t *object = json_object();
    for (const struct rs_scaling_row *row = rs_scaling_rows;
         row < rs_scaling_rows + RS_SCALING_ROWS; row++)
        if (!isnan(rs_scaling_value(row, run)))
            json_object_set_new(object,
                                row->key ? row->key : rs_efficiency_names[row->efficiency].key,
                                json_real(rs_scaling_value(row, run)));
    return object;
}

/* A key and its value on each line. */
/* clang-format off */

static json_t *run_json(const struct rs_scaling_run *run) {
    return json_pack("{so sI sI sI so sI sf sf so so}",
                     "file", rs_json_text(run->path),
                     "ranks", (json_int_t)run->ranks,
                     "gpus", (json_int_t)run->gpus,
                     "nodes", (json_int_t)run->nodes,
                     "steps", rs_json_number(run->steps ? run->steps : -1),
                     "time_ns", (json_int_t)rs_whole(run->time_ns),
                     "speedup", run->speedup,
                     "ideal_speedup", run->ideal_speedup,
                     "efficiency", efficiency_json(run),
                     "warnings", rs_json_lines(&run->warnings));
}

static json_t *part_json(const struct rs_scaling *scaling, const struct rs_scaling_part *part) {
    static const char *const kinds[] = {[RS_SCALING_KERNEL] = "kernel", [RS_SCALING_MPI] = "mpi",
                                        [RS_SCALING_COPIES] = "copies", [RS_SCALING_HOST] = "host"};
    json_t *times = json_array();
    RS_VECTOR_EACH (run, &scaling->runs)
        times = rs_json_append(times, json_integer(rs_whole(rs_scaling_part_ns(part, run))));
    return json_pack("{ss so so sI so}",
                     "kind", kinds[part->kind],
                     "name", rs_json_text(*part->name ? part->name : rs_phrase_scaling_part(part, 0).text),
                     "times_ns", times,
                     "excess_ns", (json_int_t)rs_whole(part->excess_ns),
                     "behind_from", rs_json_number(part->behind_from));
}

void rs_scaling_print_json(const struct rs_scaling *scaling, FILE *out) {
    json_t *runs = json_array(), *parts = json_array();
    RS_VECTOR_EACH (run, &scaling->runs)
        runs = rs_json_append(runs, run_json(run));
    RS_VECTOR_EACH (part, &scaling->parts)
        parts = rs_json_append(parts, part_json(scaling, part));
    rs_json_print(json_pack("{ss ss ss so so so}",
                            "scaling", scaling->is_weak ? "weak" : "strong",
                            "per", scaling->is_per_step ? "step" : "run",
                            "size", scaling->is_by_gpus ? "gpus" : "ranks",
                            "warnings", rs_scaling_warnings(scaling),
                            "runs", runs,
                            "parts", parts), out);
}
/* clang-format on */
