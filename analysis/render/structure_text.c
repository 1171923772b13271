#include "analysis/render/structure_text.h"

#include "analysis/render/activity_text.h"

#include <inttypes.h>
#include <string.h>

enum { NAME_WIDTH = 32, MOST_ROLES = 8 };

/* The rank's longest kernel, or without any its most frequent MPI call; or NULL. */
static const struct rs_activity *main_activity(const struct rs_report *report, int32_t rank,
                                               bool has_gpu) {
    const struct rs_activity *all = report->activities.items, *best = NULL;
    size_t count = report->activities.count;
    for (size_t at = RS_BISECT(i, 0, count, all[i].rank < rank); at < count && all[at].rank == rank;
         at++)
        if (all[at].kind == (has_gpu ? RS_NODE_KERNEL : RS_NODE_MESSAGE) &&
            (!best || (has_gpu ? all[at].time_ns > best->time_ns : all[at].count > best->count)))
            best = &all[at];
    return best;
}

/* "stage 2", "workers", "ranks that run pme_fft". */
static struct rs_phrase phrase_role(const struct rs_report *report,
                                    const struct rs_rank_role *role) {
    const struct rs_family *family = &report->roles.families.items[role->family];
    if (role->stage >= 0)
        return rs_phrase("stage %d", role->stage);
    if (family->is_master || family->is_served)
        return rs_phrase(family->is_master      ? "master"
                         : family->is_on_demand ? "workers, on demand"
                                                : "workers");
    if (role->neighbours >= 0)
        return rs_phrase("%d neighbours", role->neighbours);
    if (report->roles.all.count == 1)
        return rs_phrase("all ranks");
    const struct rs_activity *main = main_activity(report, role->first_rank, family->has_gpu);
    return !main ? rs_phrase("no communication")
                 : rs_phrase("%s %s", family->has_gpu ? "runs" : "calls",
                             rs_phrase_symbol(report->trace, main->name, NAME_WIDTH).text);
}

struct rs_phrase rs_phrase_phase(const struct rs_report *report, const struct rs_phase *phase) {
    static const char *const names[] = {[RS_SET_UP] = "set-up",
                                        [RS_LOOP] = "loop",
                                        [RS_FILE_ACCESS] = "file access",
                                        [RS_BETWEEN_LOOPS] = "between the loops",
                                        [RS_WIND_DOWN] = "wind-down"};
    if (phase->range >= 0)
        return rs_phrase_range(report->trace, phase->range, NAME_WIDTH);
    if (phase->kernel >= 0)
        return rs_phrase("loop around %s",
                         rs_phrase_symbol(report->trace, phase->kernel, NAME_WIDTH).text);
    return phase->function < 0
               ? rs_phrase("%s", names[phase->kind])
               : rs_phrase(
                     "loop around %s",
                     rs_phrase_call(report, (int32_t)phase->function, (int32_t)phase->site).text);
}

/* Returns its ranks, and gives their mean time in kernels, or without any outside MPI. */
static rs_rank_list ranks_of(const struct rs_report *report, const struct rs_rank_role *role,
                             double *work_ns) {
    const struct rs_family *family = &report->roles.families.items[role->family];
    rs_rank_list ranks = {0};
    *work_ns = 0;
    for (const int32_t *rank = family->ranks; rank < family->ranks + family->size; rank++) {
        if (&report->roles.all.items[report->roles.role_of[*rank]] != role)
            continue;
        RS_PUSH(&ranks, *rank);
        *work_ns += (double)(family->has_gpu ? report->times.rank_gpus[*rank].kernels_ns
                                             : report->times.ranks[*rank].outside_mpi_ns) /
                    role->size;
    }
    return ranks;
}

static void print_roles(const struct rs_report *report, FILE *out) {
    size_t count = report->roles.all.count;
    fprintf(out, "\nRoles (ranks are compared with those that do the same job)\n  %9s  %-38s %s\n",
            "work each", "role", "ranks");
    for (size_t i = 0; i < count; i++) {
        const struct rs_rank_role *role = &report->roles.all.items[i];
        double work_ns;
        rs_rank_list ranks = ranks_of(report, role, &work_ns);
        if (count <= MOST_ROLES || i < MOST_ROLES - 2 || i + 1 == count)
            fprintf(out, "  %9s  %-38s %s\n", RS_TIME_TEXT(work_ns), phrase_role(report, role).text,
                    strchr(rs_phrase_ranks(ranks.items, ranks.count).text, ' ') + 1);
        else if (i == MOST_ROLES - 2)
            fprintf(out, "  %9s  --json has all %zu.\n", "...", count);
        rs_vector_free(&ranks);
    }
}

static void print_phases(const struct rs_report *report, FILE *out) {
    fprintf(out, "\nPhases\n  %9s %6s %7s %10s  %s\n", "time", "share", "steps", "imbalance",
            "phase");
    RS_VECTOR_EACH (phase, &report->phases) {
        double share = (double)phase->time_ns / (double)RS_MAX(report->graph.reported_ns, 1);
        if (share < 0.0005)
            continue;
        fprintf(out, "  %9s %5.1f%% %7s %10s  %s", RS_TIME_TEXT(phase->time_ns), 100 * share,
                phase->steps ? rs_phrase("%" PRId64, phase->steps).text : "",
                RS_TIME_TEXT(phase->imbalance_ns),
                rs_phrase_name(rs_phrase_phase(report, phase).text, 50).text);
        if (phase->visits > 1 && phase->kind != RS_WIND_DOWN && phase->kind != RS_SET_UP)
            fprintf(out, ", %" PRId64 " times", phase->visits);
        fputc('\n', out);
    }
}

void rs_report_print_structure(const struct rs_report *report, FILE *out) {
    if (report->roles.all.count > 1)
        print_roles(report, out);
    size_t long_ones = 0;
    RS_VECTOR_EACH (phase, &report->phases)
        long_ones += phase->time_ns >= report->graph.reported_ns / 100;
    if (long_ones > 1)
        print_phases(report, out);
}

/* A key and its value on each line. */
/* clang-format off */

json_t *rs_json_roles(const struct rs_report *report) {
    json_t *array = json_array();
    RS_VECTOR_EACH (role, &report->roles.all) {
        double work_ns;
        rs_rank_list ranks = ranks_of(report, role, &work_ns);
        array = rs_json_append(array, json_pack("{ss so so so sI}",
                                                "name", phrase_role(report, role).text,
                                                "ranks", rs_json_ranks(ranks.items, ranks.count),
                                                "stage", rs_json_number(role->stage),
                                                "neighbours", rs_json_number(role->neighbours),
                                                "work_ns", (json_int_t)rs_whole(work_ns)));
        rs_vector_free(&ranks);
    }
    return array;
}

json_t *rs_json_phases(const struct rs_report *report) {
    static const char *const kinds[] = {[RS_SET_UP] = "set_up", [RS_LOOP] = "loop", [RS_FILE_ACCESS] = "file_access",
                                        [RS_BETWEEN_LOOPS] = "between_loops", [RS_WIND_DOWN] = "wind_down"};
    json_t *array = json_array();
    RS_VECTOR_EACH (phase, &report->phases)
        array = rs_json_append(array, json_pack("{ss ss sI sI sI so sI}",
                                                "name", rs_phrase_phase(report, phase).text,
                                                "kind", kinds[phase->kind],
                                                "start_ns", (json_int_t)phase->start_ns,
                                                "time_ns", (json_int_t)phase->time_ns,
                                                "visits", (json_int_t)phase->visits,
                                                "steps", rs_json_number(phase->steps ? phase->steps : -1),
                                                "imbalance_ns", (json_int_t)phase->imbalance_ns));
    return array;
}
/* clang-format on */
