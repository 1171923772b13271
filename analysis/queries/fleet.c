#include "analysis/queries/fleet.h"

#include "analysis/queries/likeness.h"
#include "analysis/support/thresholds.h"
#include "analysis/trace/descriptions.h"
#include "analysis/trace/scanner.h"
#include "base/hash.h"

#include <string.h>

struct job {
    struct rs_fleet *fleet;
    const struct rs_trace *trace;
    uint64_t program;
};

static struct rs_fleet_part *part_of(const struct job *job, int64_t node, int64_t gpu) {
    char *const *strings = job->trace->strings;
    struct rs_fleet *fleet = job->fleet;
    uint64_t key = rs_hash_text(gpu >= 0, strings[gpu >= 0 ? gpu : node]) | 1;
    struct rs_fleet_part *part =
        RS_ITEM_AT(&fleet->numbers, key, &fleet->parts, (struct rs_fleet_part){0});
    if (!part->node) {
        part->node = rs_non_null(strdup(strings[node]));
        part->gpu = gpu >= 0 ? rs_non_null(strdup(strings[gpu])) : NULL;
    }
    part->jobs += part->seen_in != fleet->jobs;
    part->seen_in = fleet->jobs;
    return part;
}

static void charge(const struct job *job, struct rs_fleet_part *part, int32_t rank,
                   const char *cause, int64_t lost_ns) {
    uint64_t setting = rs_hash_combine(job->program, (uint64_t)rank) | 1;
    bool is_new_job = part->slow_in != job->fleet->jobs;
    part->is_to_blame |= strcmp(cause, rs_cause_key(RS_SLOWER_GPU)) == 0 ||
                         strcmp(cause, rs_cause_key(RS_NETWORK)) == 0 ||
                         (is_new_job && part->first_setting && part->first_setting != setting);
    if (!is_new_job)
        return;
    part->first_setting = part->first_setting ? part->first_setting : setting;
    part->slow_in = job->fleet->jobs;
    part->slow_jobs++;
    part->lost_ns += lost_ns;
    free(part->cause);
    part->cause = rs_non_null(strdup(cause));
}

/* Of its first row that names one; or -1. */
static int64_t gpu_of(const struct rs_trace *trace, int32_t rank) {
    const enum rs_table_id tables[] = {rs_table_sums, rs_table_kernels};
    const int columns[] = {rs_sums_gpu, rs_kernels_gpu};
    int64_t gpu = -1;
    rs_status unused = RS_OK;
    for (size_t i = 0; i < RS_COUNT_OF(tables) && gpu < 0; i++) {
        struct rs_scanner rows = rs_scanner_of(trace, tables[i], RS_BIT(columns[i]), &unused);
        RS_SCAN (&rows, (size_t)rank)
            if ((gpu = rs_scanner_get(&rows, columns[i])) >= 0)
                break;
        rs_scanner_free(&rows);
    }
    return gpu;
}

/* What holds many ranks on several nodes up is the program's doing. */
static void add_trouble(const struct job *job, const rs_rank_list *ranks, const char *cause,
                        int64_t gpu, int64_t lost_ns) {
    const struct rs_trace *trace = job->trace;
    const int64_t *hosts = RS_JOB(trace, processes, host);
    bool is_on_gpu =
        !strcmp(cause, rs_cause_key(RS_SLOWER_GPU)) || !strcmp(cause, rs_cause_key(RS_MORE_WORK));
    bool is_one_node = true;
    RS_VECTOR_EACH (rank, ranks)
        is_one_node &= hosts[*rank] == hosts[*ranks->items];
    if (!is_one_node && ranks->count * RS_RANKS_PER_FAULTY > trace->rank_count)
        return;
    RS_VECTOR_EACH (rank, ranks) {
        int64_t own = !is_on_gpu ? -1 : gpu >= 0 && ranks->count == 1 ? gpu : gpu_of(trace, *rank);
        charge(job, part_of(job, hosts[*rank], -1), *rank, cause, lost_ns);
        if (own >= 0 && rs_has_uuid(trace, own))
            charge(job, part_of(job, hosts[*rank], RS_JOB(trace, gpus, uuid)[own]), *rank, cause,
                   lost_ns);
    }
}

/* Notes the job as known. */
static bool is_known(struct rs_fleet *fleet, const struct rs_trace *trace) {
    char *id = rs_trace_attribute(trace->path, "job_id");
    bool known = id && rs_map_at(&fleet->known_jobs, rs_hash_text(0, id) | 1)->number++;
    free(id);
    return known;
}

rs_status rs_fleet_add(struct rs_fleet *fleet, const struct rs_report *report) {
    const struct rs_trace *trace = report->trace;
    if (!report->graph.host_count)
        return rs_fail("%s names no nodes", trace->path);
    if (is_known(fleet, trace))
        return RS_OK;
    fleet->jobs++;
    struct job job = {fleet, trace, rs_hash_text(0, rs_program_name(trace).text)};
    for (size_t rank = 0; rank < trace->rank_count; rank++)
        if (report->graph.ranks[rank].has_data)
            part_of(&job, RS_JOB(trace, processes, host)[rank], -1);
    for (size_t gpu = 0; gpu < trace->gpu_count; gpu++)
        if (rs_has_uuid(trace, (int64_t)gpu))
            part_of(&job, RS_JOB(trace, gpus, host)[gpu], RS_JOB(trace, gpus, uuid)[gpu]);
    RS_VECTOR_EACH (alarm, &report->course.alarms)
        if (strcmp(trace->strings[alarm->cause], rs_cause_key(RS_SHARED_CORE)) != 0)
            add_trouble(&job, &alarm->ranks, trace->strings[alarm->cause], -1,
                        rs_round(alarm->loss * (double)rs_span_length(alarm->time)));
    RS_VECTOR_EACH (finding, &report->diagnosis.findings) {
        enum rs_cause cause = rs_code_of(report, finding)->cause;
        if (cause == RS_SLOWER_GPU || cause == RS_NETWORK || cause == RS_HOST_WORK ||
            cause == RS_TRANSFERS ||
            (cause == RS_MORE_WORK && finding->suspects.items[0].detail != RS_MORE_BLOCKS))
            add_trouble(&job, &finding->ranks, rs_cause_key(cause), finding->gpu, finding->lost_ns);
    }
    return RS_OK;
}

static int worst_first(const struct rs_fleet_part *a, const struct rs_fleet_part *b) {
    int order = RS_COMPARE(b->is_to_blame, a->is_to_blame);
    order = order ? order : RS_COMPARE(b->slow_jobs, a->slow_jobs);
    order = order ? order : RS_COMPARE(b->lost_ns, a->lost_ns);
    order = order ? order : strcmp(a->node, b->node);
    return order ? order : strcmp(a->gpu ? a->gpu : "", b->gpu ? b->gpu : "");
}

static void free_part(struct rs_fleet_part *part) {
    free(part->node);
    free(part->gpu);
    free(part->cause);
}

void rs_fleet_rank(struct rs_fleet *fleet) {
    size_t kept = 0;
    RS_VECTOR_EACH (part, &fleet->parts) {
        if (part->slow_jobs > 1)
            fleet->parts.items[kept++] = *part;
        else
            free_part(part);
    }
    fleet->parts.count = kept;
    rs_vector_sort(&fleet->parts, worst_first);
}

bool rs_fleet_is_to_exclude(const struct rs_fleet_part *part) {
    return part->is_to_blame && (double)part->slow_jobs >= RS_EXCLUDED_SHARE * (double)part->jobs;
}

void rs_fleet_free(struct rs_fleet *fleet) {
    RS_VECTOR_EACH (part, &fleet->parts)
        free_part(part);
    rs_vector_free(&fleet->parts);
    rs_map_free(&fleet->numbers);
    rs_map_free(&fleet->known_jobs);
}
