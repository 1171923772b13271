#include "analysis/import/import.h"

#include "analysis/import/common/completion.h"
#include "analysis/import/common/readers.h"
#include "analysis/support/allocation.h"
#include "analysis/support/background_task.h"
#include "analysis/support/progress.h"

#include <inttypes.h>
#include <sched.h>

/* A login node has many cores, and other users. */
enum { MOST_THREADS = 8 };

struct reading {
    struct rs_imported_job *job;
    const struct rs_inputs *inputs;
    _Atomic size_t next;
    size_t failed; /* the first such input; under the job's lock, like its failure */
    char failure[RS_MESSAGE_BYTES];
};

static void read_files(struct reading *reading, bool shows_progress) {
    static rs_status (*const readers[])(struct rs_imported_job *, const char *) = {
        [RS_KINETO] = rs_read_kineto, [RS_NSIGHT] = rs_read_nsight, [RS_OTF2] = rs_read_otf2};
    size_t count = reading->inputs->paths.count;
    for (size_t i; (i = reading->next++) < count;) {
        const char *path = reading->inputs->paths.items[i];
        if (shows_progress)
            rs_progress("reading", i, count);
        if (readers[reading->inputs->format](reading->job, path) == RS_OK)
            continue;
        reading->next = count;
        pthread_mutex_lock(&reading->job->lock);
        if (i < reading->failed) {
            reading->failed = i;
            snprintf(reading->failure, sizeof reading->failure, "cannot import %s: %s", path,
                     rs_failure());
        }
        pthread_mutex_unlock(&reading->job->lock);
    }
}

static void *help_reading(void *reading) {
    read_files(reading, false);
    return NULL;
}

static rs_status read_inputs(struct rs_imported_job *job, const struct rs_inputs *inputs) {
    if (inputs->format == RS_FLIGHT_RECORDER)
        return rs_read_flight_recorder(job, inputs->paths.items, inputs->paths.count);
    struct reading reading = {job, inputs, .failed = SIZE_MAX};
    cpu_set_t cores;
    size_t threads =
        sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
    threads = RS_MIN(RS_MIN(threads, MOST_THREADS), inputs->paths.count);
    struct rs_background_task helpers[MOST_THREADS] = {0};
    for (size_t i = 1; i < threads; i++)
        rs_background_task_start(&helpers[i], help_reading, &reading);
    read_files(&reading, true);
    for (size_t i = 1; i < threads; i++)
        rs_background_task_await(&helpers[i]);
    return reading.failed == SIZE_MAX ? RS_OK : rs_fail("%s", reading.failure);
}

rs_status rs_import(const struct rs_inputs *inputs, const char *folder,
                    struct rs_imported_spools *spools) {
    struct rs_imported_job job = {folder, rs_source_format_name(inputs->format),
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    int32_t rank_count = 0;
    bool ok = read_inputs(&job, inputs) == RS_OK && rs_number_ranks(&job, &rank_count) == RS_OK &&
              rs_complete_spools(&job, rank_count) == RS_OK;
    *spools = (struct rs_imported_spools){0};
    if (ok)
        snprintf(spools->job, sizeof spools->job, "%010" PRIx64,
                 rs_hash_bytes(0, &job.processes.items[0]->spool.time, sizeof(struct rs_span)) >>
                     24);
    for (int32_t rank = 0; ok && rank < rank_count; rank++)
        RS_PUSH(&spools->all, (struct rs_imported_spool){NULL, -1});
    for (size_t i = 0; ok && i < job.processes.count; i++) {
        const struct rs_imported_process *process = job.processes.items[i];
        if (process->is_child)
            RS_PUSH(&spools->all, (struct rs_imported_spool){NULL, process->rank});
        size_t place = process->is_child ? spools->all.count - 1 : (size_t)process->rank;
        spools->all.items[place].path = rs_non_null(strdup(process->spool.path));
    }
    rs_imported_job_free(&job);
    return ok ? RS_OK : RS_FAILED;
}

void rs_imported_spools_free(struct rs_imported_spools *spools) {
    RS_VECTOR_EACH (spool, &spools->all)
        free(spool->path);
    rs_vector_free(&spools->all);
}
