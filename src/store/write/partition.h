/* One writer's partition of a job: a run of consecutive processes, and all that is known about
 * them. The steps of the writer fill it in, in the order of the fields. One thread. */
#pragma once

#include "clock/gpu_time.h"
#include "clock/tighten.h"
#include "format/scan.h"
#include "team/team.h"

struct rs_process {
    int32_t parent;
    struct rs_scan scan; /* empty for a rank without data */

    /* See align.h. */
    struct rs_gpu_time gpu_time;
    struct rs_line line;        /* ticks to the common clock, before correction */
    struct rs_curve correction; /* its domain's */
    RS_VECTOR(struct rs_clock_record) clock_rows;
    int64_t clock_error_ns;
};

/* One kind of definition in the whole job. The lists are by member of the writer's own catalog. */
struct rs_numbering {
    int32_t *numbers; /* in the file */
    bool *is_first; /* then this writer supplies it, and such members' numbers follow each other */
    int64_t total;
};

struct rs_partition {
    struct rs_team team;
    int64_t first_process, job_processes;
    struct rs_process *processes;
    size_t count;
    bool is_imported;

    struct rs_catalog catalog; /* of these processes alone */

    /* See numbering.h. */
    struct rs_numbering numberings[RS_DEFINITION_KINDS];
    int64_t *first_members, job_members; /* rows of /members; the first is by communicator */

    RS_VECTOR(struct rs_knot) knots; /* what the corrections point into */
    int64_t origin_ns;               /* on the common clock, the run's start */
    int64_t start_unix_ns;
};

/* Its members follow it. */
static inline struct rs_communicator_definition *
rs_partition_communicator(const struct rs_partition *partition, size_t member) {
    return (void *)rs_set_member(&partition->catalog.sets[RS_DEFINE_COMMUNICATOR], member, NULL);
}

static inline int32_t *rs_communicator_members(struct rs_communicator_definition *comm) {
    return (int32_t *)(comm + 1);
}

/* A child's is its parent's. */
static inline int32_t rs_partition_rank(const struct rs_partition *partition, size_t index) {
    int32_t parent = partition->processes[index].parent;
    return parent >= 0 ? parent : (int32_t)(partition->first_process + (int64_t)index);
}

/* The file's number for one of a process's own; the empty string or -1 for one never defined. */
static inline int32_t rs_partition_number_of(const struct rs_partition *partition,
                                             const struct rs_scan *scan, enum rs_definition kind,
                                             int64_t local) {
    int32_t member = rs_scan_number(scan, kind, local);
    return member < 0 ? -1 : partition->numberings[kind].numbers[member];
}

/* Nanoseconds since the run's start. */
static inline int64_t rs_partition_time(const struct rs_partition *partition,
                                        const struct rs_process *process, int64_t ticks) {
    int64_t time_ns = rs_line_map(&process->line, ticks);
    if (process->correction.count)
        time_ns = rs_curve_map(&process->correction, time_ns);
    return time_ns - partition->origin_ns;
}

void rs_partition_free(struct rs_partition *partition);
