#include "host/cpu_use.h"

#include "clock/ticks.h"
#include "host/peek.h"
#include "runtime/collectors.h"
#include "runtime/journal.h"
#include "runtime/state.h"
#include "system/process.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PERIOD_NS RS_SECOND

enum { STATUS_BYTES = 8192, MOST_CORES = 8192 };

struct reading {
    int64_t ticks, run_ns, queued_ns, process_ns, preemptions;
    int32_t cores;
};

static struct cpu_use {
    atomic_int thread;
    atomic_bool is_stopping;
    /* The control thread's, after the start. */
    bool has_ended;
    struct reading last;
    int32_t usable_cores;
    _Atomic int32_t gpu_cores; /* -1 once they have differed */
} use;

static void read_file(int thread, const char *name, char *text, size_t size) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", thread, name);
    rs_read_kernel_text(path, text, size);
}

/* Ends the status after that line. */
static const char *field_of(char *status, const char *name) {
    char *value = strstr(status, name);
    if (!value)
        return "";
    value += strlen(name);
    value[strcspn(value, "\n")] = '\0';
    return value;
}

static struct reading read_thread(int thread) {
    char text[STATUS_BYTES], *rest = text;
    struct reading reading = {rs_ticks(), .process_ns = rs_process_others_cpu_ns()};
    read_file(thread, "schedstat", text, sizeof text);
    reading.run_ns = strtoll(rest, &rest, 10);
    reading.queued_ns = strtoll(rest, NULL, 10);
    read_file(thread, "status", text, sizeof text);
    reading.preemptions = strtoll(field_of(text, "nonvoluntary_ctxt_switches:\t"), NULL, 10);
    reading.cores = rs_journal_string(field_of(text, "Cpus_allowed_list:\t"));
    return reading;
}

/* A thread that asks for all cores gets those that the job has been given. */
static int32_t find_usable_cores(void) {
    cpu_set_t own[MOST_CORES / CPU_SETSIZE], all[MOST_CORES / CPU_SETSIZE];
    memset(all, -1, sizeof all);
    if (sched_getaffinity(0, sizeof own, own) != 0 || sched_setaffinity(0, sizeof all, all) != 0)
        return 0;
    int32_t cores = read_thread(gettid()).cores;
    sched_setaffinity(0, sizeof own, own);
    return cores;
}

static void flush(bool forced) {
    if (use.has_ended ||
        (!forced && !use.is_stopping && rs_ticks() - use.last.ticks < rs_ticks_roughly(PERIOD_NS)))
        return;
    use.has_ended = use.is_stopping;
    use.usable_cores = use.usable_cores ? use.usable_cores : find_usable_cores();
    struct reading now = read_thread(use.thread), last = use.last;
    struct rs_cpu_use_record row = {last.ticks,
                                    now.ticks - last.ticks,
                                    now.run_ns - last.run_ns,
                                    now.queued_ns - last.queued_ns,
                                    RS_MAX(now.process_ns - last.process_ns, 0),
                                    now.preemptions - last.preemptions,
                                    now.cores,
                                    use.usable_cores,
                                    RS_MAX(use.gpu_cores, 0)};
    use.last = now;
    if (now.cores && row.running >= 0 && rs_state_keeps(row.start))
        rs_journal_put_row(rs_table_cpu_use, &row, sizeof row);
}

static void stop(enum rs_stop why) {
    (void)why;
    use.is_stopping = true;
    flush(true);
}

/* Of one thread, or of the whole process for 0. */
static int64_t file_bytes_of(int thread) {
    char text[STATUS_BYTES];
    if (thread)
        read_file(thread, "io", text, sizeof text);
    else
        rs_read_kernel_text("/proc/self/io", text, sizeof text);
    int64_t written = strtoll(field_of(text, "wchar: "), NULL, 10);
    return written + strtoll(field_of(text, "rchar: "), NULL, 10);
}

static void add_sums(struct rs_raw_reading *to) {
    struct reading now = read_thread(use.thread);
    /* What we read and write ourselves must not make a hung program look as if it got on. */
    int sampler = rs_peek_own_thread();
    to->reading.sums.file_bytes = file_bytes_of(0) - file_bytes_of(gettid()) -
                                  (sampler ? file_bytes_of(sampler) : 0) -
                                  rs_peek_bytes_of_other_threads();
    to->reading.sums.queued_ns = now.queued_ns;
    to->reading.sums.process_ns = now.process_ns;
}

static bool after_fork(void) {
    use = (struct cpu_use){.has_ended = false};
    return false;
}

void rs_cpu_use_begin(void) {
    static const struct rs_collector collector = {
        .flush = flush, .stop = stop, .after_fork = after_fork, .add_sums = add_sums};
    if (!atomic_compare_exchange_strong(&use.thread, &(int){0}, gettid()))
        return;
    use.last = read_thread(use.thread);
    use.last.process_ns += rs_clock_ns(CLOCK_THREAD_CPUTIME_ID); /* the caller is the program's */
    rs_collector_register(RS_COLLECTOR_CPU_USE, &collector);
}

void rs_cpu_use_end(void) {
    use.is_stopping = true;
}

void rs_cpu_use_note_gpu(const char *pci_bus) {
    char path[96], text[STATUS_BYTES];
    snprintf(path, sizeof path, "/sys/bus/pci/devices/%s/local_cpulist", pci_bus);
    for (char *letter = path; *letter; letter++)
        *letter = (char)(*letter >= 'A' && *letter <= 'F' ? *letter - 'A' + 'a' : *letter);
    rs_read_kernel_text(path, text, sizeof text);
    int32_t cores = rs_journal_string(field_of(text, ""));
    use.gpu_cores = !use.gpu_cores || use.gpu_cores == cores ? cores : -1;
}
