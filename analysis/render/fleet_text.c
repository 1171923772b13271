#include "analysis/render/fleet_text.h"

#include "analysis/support/json.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_ROWS = 20 };

/* A name from a file must not become anything else in the user's shell. */
static bool is_host_name(const char *name) {
    return *name &&
           !name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")];
}

static json_t *list_nodes_to_exclude(const struct rs_fleet *fleet) {
    json_t *nodes = json_array(), *listed = rs_non_null(json_object());
    RS_VECTOR_EACH (part, &fleet->parts) {
        if (!rs_fleet_is_to_exclude(part) || !is_host_name(part->node) ||
            json_object_get(listed, part->node))
            continue;
        json_object_set_new(listed, part->node, json_null());
        nodes = rs_json_append(nodes, json_string(part->node));
    }
    json_decref(listed);
    return nodes;
}

static void print_table(const struct rs_fleet *fleet, bool of_gpus, FILE *out) {
    size_t rows = 0;
    RS_VECTOR_EACH (part, &fleet->parts) {
        if ((part->gpu != NULL) != of_gpus || rows++ >= MOST_ROWS)
            continue;
        if (rows == 1)
            fprintf(out, "\n%s\n  %7s %7s %9s  %-11s %s\n", of_gpus ? "GPUs" : "Nodes", "slow in",
                    "of jobs", "lost", "cause", "name");
        fprintf(out, "  %7" PRId64 " %7" PRId64 " %9s  %-11s %s%s%s%s\n", part->slow_jobs,
                part->jobs, RS_TIME_TEXT(part->lost_ns), rs_phrase_name(part->cause, 11).text,
                rs_phrase_name(part->node, 40).text, of_gpus ? " " : "",
                of_gpus ? rs_phrase_name(part->gpu, 40).text : "",
                part->is_to_blame ? "" : " (always one rank of one program)");
    }
    if (rows > MOST_ROWS)
        fprintf(out, "  --json has %zu more.\n", rows - MOST_ROWS);
}

void rs_fleet_print_text(const struct rs_fleet *fleet, FILE *out) {
    fprintf(out, "%s read%s. %s\n", rs_phrase_count(fleet->jobs, "job").text,
            fleet->left_out
                ? rs_phrase(", and %s left out", rs_phrase_count(fleet->left_out, "file").text).text
                : "",
            fleet->parts.count ? "These were slow in several of them."
                               : "No GPU or node was slow in several of them.");
    print_table(fleet, true, out);
    print_table(fleet, false, out);
    json_t *nodes = list_nodes_to_exclude(fleet);
    for (size_t i = 0; i < json_array_size(nodes); i++)
        fprintf(out, "%s%s", i ? "," : "\n--exclude=", json_string_value(json_array_get(nodes, i)));
    fputs(json_array_size(nodes) ? "\n" : "", out);
    json_decref(nodes);
}

/* A key and its value on each line. */
/* clang-format off */

void rs_fleet_print_json(const struct rs_fleet *fleet, FILE *out) {
    json_t *lists[] = {json_array(), json_array()};
    RS_VECTOR_EACH (part, &fleet->parts)
        lists[part->gpu != NULL] = rs_json_append(lists[part->gpu != NULL], json_pack("{ss ss? sI sI sI ss sb}",
                                                  "node", part->node,
                                                  "gpu", part->gpu,
                                                  "jobs", (json_int_t)part->jobs,
                                                  "slow_jobs", (json_int_t)part->slow_jobs,
                                                  "lost_ns", (json_int_t)part->lost_ns,
                                                  "cause", part->cause,
                                                  "certain", part->is_to_blame));
    rs_json_print(json_pack("{sI sI so so so}",
                            "jobs", (json_int_t)fleet->jobs,
                            "left_out", (json_int_t)fleet->left_out,
                            "gpus", lists[1],
                            "nodes", lists[0],
                            "exclude", list_nodes_to_exclude(fleet)), out);
}
/* clang-format on */
