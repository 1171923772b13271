#include "analysis/import/common/job.h"

#include "analysis/support/allocation.h"
#include "base/text.h"

#include <errno.h>

struct rs_imported_process *rs_import_process(struct rs_imported_job *job, const char *source) {
    struct rs_imported_process *process = RS_NEW(struct rs_imported_process, 1);
    pthread_mutex_lock(&job->lock);
    *process = (struct rs_imported_process){
        .job = job,
        .source = source,
        .spool = {rs_non_null(rs_text_format("%s/%zu", job->folder, job->processes.count)),
                  .last_cpu_use = -1},
        .rank = -1,
        .identity = {.pid = -1, .local_rank = -1, .application = -1}};
    RS_PUSH(&job->processes, process);
    pthread_mutex_unlock(&job->lock);
    return process;
}

int16_t rs_import_gpu(struct rs_imported_process *process, int64_t device,
                      struct rs_gpus_record gpu) {
    if (process->gpus.count >= INT16_MAX)
        return -1;
    const struct rs_gpus_record *known =
        RS_ITEM_AT(&process->gpu_numbers, rs_map_key32(device), &process->gpus, gpu);
    return (int16_t)(known - process->gpus.items);
}

int32_t rs_import_membership(struct rs_imported_process *process, struct rs_membership membership) {
    if (membership.size < 1 || membership.size > RS_MOST_IMPORTED_RANKS ||
        membership.place >= membership.size)
        return -1;
    membership.identity = rs_hash_combine(membership.identity, (uint64_t)membership.size) | 1;
    const struct rs_membership *known = RS_ITEM_AT(
        &process->membership_numbers, membership.identity, &process->memberships, membership);
    return (int32_t)(known - process->memberships.items);
}

int32_t rs_import_operation(struct rs_imported_process *process,
                            struct rs_imported_operation operation) {
    operation.number = (int32_t)process->operations.count;
    operation.sequence = -1;
    RS_PUSH(&process->operations, operation);
    return operation.number;
}

static void note_error(struct rs_imported_process *process, bool ok) {
    if (!ok && !process->spool.error)
        process->spool.error = errno ? errno : EIO;
}

static FILE *open_held_rows(struct rs_imported_process *process, const char *mode) {
    char *path = rs_non_null(rs_text_format("%s.rows", process->spool.path));
    FILE *file = fopen(path, mode);
    note_error(process, file);
    free(path);
    return file;
}

void rs_import_hold(struct rs_imported_process *process, const struct rs_held_row *row) {
    rs_spool_cover(&process->spool,
                   (struct rs_span){row->mpi.start, row->mpi.start + row->mpi.duration});
    if (!process->held_rows && !process->spool.error)
        process->held_rows = open_held_rows(process, "we");
    if (process->held_rows)
        note_error(process, fwrite(row, sizeof *row, 1, process->held_rows) == 1);
}

void rs_import_each_held_row(struct rs_imported_process *process,
                             void (*visit)(void *context, struct rs_held_row *row), void *context) {
    FILE *file = process->operation_count ? open_held_rows(process, "a+e") : NULL;
    for (struct rs_held_row row; file && fread(&row, sizeof row, 1, file) == 1;)
        visit(context, &row);
    if (file) {
        note_error(process, !ferror(file));
        fclose(file);
    }
}

static void transfer(struct rs_imported_process *process, int64_t first,
                     const rs_imported_operations *operations, bool stores) {
    char *path = rs_non_null(rs_text_format("%s/operations", process->job->folder));
    rs_spool_transfer(&process->spool, path, operations->items,
                      operations->count * sizeof *operations->items,
                      first * (int64_t)sizeof *operations->items, stores);
    free(path);
}

void rs_import_load(struct rs_imported_process *process, int64_t first, int64_t count,
                    rs_imported_operations *operations) {
    rs_require(rs_vector_reserve(operations, (size_t)count));
    operations->count = (size_t)count;
    transfer(process, first, operations, false);
    if (process->spool.error)
        operations->count = 0;
}

void rs_import_store(struct rs_imported_process *process, int64_t first,
                     const rs_imported_operations *operations) {
    transfer(process, first, operations, true);
}

/* 0 if it can have no partner. */
static uint64_t series_key(const struct rs_imported_process *process,
                           const struct rs_imported_operation *operation) {
    if (operation->membership < 0)
        return operation->stream ? operation->shape | 1 : 0;
    const struct rs_membership *membership = &process->memberships.items[operation->membership];
    if (operation->event == RS_EVENT_COLLECTIVE)
        return membership->identity;
    bool sends = operation->event == RS_EVENT_SENT;
    const int32_t channel[] = {sends ? membership->place : operation->peer,
                               sends ? operation->peer : membership->place, operation->tag};
    return operation->peer < 0 || operation->peer >= membership->size
               ? 0
               : rs_hash_bytes(membership->identity, channel, sizeof channel) | 1;
}

static int by_series(const struct rs_imported_operation *a, const struct rs_imported_operation *b) {
    return a->stream != b->stream           ? RS_COMPARE(a->stream, b->stream)
           : a->time.start != b->time.start ? RS_COMPARE(a->time.start, b->time.start)
                                            : RS_COMPARE(a->number, b->number);
}

static void list_series(struct rs_imported_process *process) {
    rs_imported_operations *operations = &process->operations;
    RS_VECTOR_EACH (operation, operations) {
        uint64_t key = series_key(process, operation);
        operation->stream =
            key ? rs_hash_combine(key + (uint64_t)operation->event, operation->stream) | 1 : 0;
    }
    rs_vector_sort(operations, by_series);
    RS_VECTOR_EACH (operation, operations) {
        if (!operation->stream)
            continue;
        if (!process->series.count || operation->stream != operation[-1].stream)
            RS_PUSH(&process->series,
                    (struct rs_series){series_key(process, operation),
                                       process->first_operation + (operation - operations->items),
                                       0, operation->membership, operation->event});
        RS_LAST(&process->series)->count++;
    }
}

void rs_import_rest(struct rs_imported_process *process) {
    if (process->held_rows)
        note_error(process, fclose(process->held_rows) == 0);
    process->held_rows = NULL;
    if (process->operations.count) {
        process->operation_count = (int64_t)process->operations.count;
        process->first_operation = __atomic_fetch_add(&process->job->operation_count,
                                                      process->operation_count, __ATOMIC_RELAXED);
        list_series(process);
        rs_import_store(process, process->first_operation, &process->operations);
    }
    rs_vector_free(&process->operations);
    rs_spool_rest(&process->spool);
}

void rs_imported_job_free(struct rs_imported_job *job) {
    for (size_t i = 0; i < job->processes.count; i++) {
        struct rs_imported_process *process = job->processes.items[i];
        rs_import_rest(process);
        rs_vector_free(&process->gpus);
        rs_vector_free(&process->memberships);
        rs_vector_free(&process->series);
        rs_map_free(&process->gpu_numbers);
        rs_map_free(&process->membership_numbers);
        free(process->spool.path);
        free(process);
    }
    rs_vector_free(&job->processes);
}
