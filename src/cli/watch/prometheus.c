/* The job's state in Prometheus's text format. */
#include "analysis/support/printing.h"
#include "base/text.h"
#include "cli/watch/watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Only named ranks get a series, so a large job does not flood the database. */
enum { MOST_SERIES = 64 };

static void print_label(const char *before, const char *name, const char *value, FILE *out) {
    char *text = rs_non_null(rs_text_utf8(value));
    fprintf(out, "%s%s=\"", before, name);
    for (const char *letter = text; *letter; letter++) {
        if (strchr("\\\"\n", *letter))
            fputc('\\', out);
        fputc(*letter == '\n' ? 'n' : *letter, out);
    }
    fputc('"', out);
    free(text);
}

/* The caller closes the braces. */
static void begin_series(const struct rs_watcher *watcher, const char *metric, FILE *out) {
    fprintf(out, "rankscope_%s", metric);
    print_label("{", "file", watcher->output, out);
    if (getenv("SLURM_JOB_ID"))
        print_label(",", "slurm_job_id", getenv("SLURM_JOB_ID"), out);
}

static void describe(const char *metric, const char *type, const char *help, FILE *out) {
    fprintf(out, "# HELP rankscope_%s %s\n# TYPE rankscope_%s %s\n", metric, help, metric, type);
}

static void print_late_ranks(const struct rs_watcher *watcher, FILE *out) {
    static const char metric[] = "late_rank";
    size_t series = 0;
    describe(metric, "gauge", "1 for a rank that an alarm names.", out);
    RS_VECTOR_EACH (alarm, &watcher->judge.alarms) {
        bool is_on = rs_watcher_find_told(watcher, alarm->number);
        for (size_t i = 0; is_on && i < alarm->ranks.count && series < MOST_SERIES; i++, series++) {
            int32_t rank = alarm->ranks.items[i];
            begin_series(watcher, metric, out);
            print_label(",", "rank", rs_phrase("%d", rank).text, out);
            print_label(",", "node", rs_watcher_host_of(watcher, rank), out);
            print_label(",", "gpu",
                        (size_t)rank < watcher->judge.ranks.count
                            ? watcher->judge.ranks.items[rank].reading.gpu_uuid
                            : "",
                        out);
            print_label(",", "cause", rs_alarm_cause_key(alarm), out);
            fputs("} 1\n", out);
        }
    }
}

static void print_metrics(const struct rs_watcher *watcher, int64_t now_ns, FILE *out) {
    const struct rs_judge *judge = &watcher->judge;
    double fresh = 0, hangs = 0;
    RS_VECTOR_EACH (rank, &judge->ranks)
        fresh += rank->is_fresh;
    RS_VECTOR_EACH (alarm, &judge->alarms)
        hangs += alarm->is_hang && rs_watcher_find_told(watcher, alarm->number);
    const struct {
        const char *name, *type, *help;
        double value;
    } metrics[] = {{"updated_timestamp_seconds", "gauge", "When the job was last judged.",
                    (double)now_ns / 1e9},
                   {"ranks", "gauge", "The ranks that have reported in the last interval.", fresh},
                   {"loss_ratio", "gauge",
                    "The share of its time that the job loses to late ranks.",
                    hangs ? 1 : judge->loss},
                   {"calls_per_second", "gauge", "MPI calls and NCCL operations of the mean rank.",
                    hangs ? 0 : judge->calls_per_second},
                   {"hung", "gauge", "1 while the job hangs.", hangs},
                   {"alarms_total", "counter", "The alarms so far.", watcher->alarms_told}};
    for (size_t i = 0; i < RS_COUNT_OF(metrics); i++) {
        describe(metrics[i].name, metrics[i].type, metrics[i].help, out);
        begin_series(watcher, metrics[i].name, out);
        fprintf(out, "} %.12g\n", metrics[i].value);
    }
    print_late_ranks(watcher, out);
}

/* Many users may write to the collector's folder, so the draft is a new file of an unforeseen name.
 */
static bool replace_file(const char *path, const char *text) {
    char *draft = rs_non_null(rs_text_format("%s.XXXXXX", path));
    int file = mkostemp(draft, O_CLOEXEC);
    bool is_written = file >= 0 && fchmod(file, 0644) == 0 && dprintf(file, "%s", text) >= 0;
    is_written = file >= 0 && close(file) == 0 && is_written && rename(draft, path) == 0;
    int error = errno;
    if (file >= 0 && !is_written)
        unlink(draft);
    free(draft);
    errno = error;
    return is_written;
}

static bool is_foreign(const char *path) {
    static const char start[] = "# HELP rankscope_";
    char text[sizeof start] = "";
    struct stat facts;
    if (lstat(path, &facts) != 0)
        return false;
    int file = S_ISREG(facts.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    bool is_ours =
        file >= 0 && (read(file, text, sizeof text - 1) == 0 || strcmp(text, start) == 0);
    if (file >= 0)
        close(file);
    return !is_ours;
}

void rs_watcher_write_metrics(struct rs_watcher *watcher, int64_t now_ns) {
    if (!*watcher->prometheus)
        return;
    if (is_foreign(watcher->prometheus)) {
        rs_watcher_say(watcher, "--prometheus: %s holds something else, and is left alone",
                       watcher->prometheus);
        watcher->prometheus = "";
        return;
    }
    struct rs_printing printing;
    print_metrics(watcher, now_ns, rs_printing_begin(&printing));
    char *text = rs_printing_end(&printing);
    if (!replace_file(watcher->prometheus, text) && !watcher->has_failed_metrics) {
        rs_watcher_say(watcher, "--prometheus: cannot write %s: %s", watcher->prometheus,
                       strerror(errno));
        watcher->has_failed_metrics = true;
    }
    free(text);
}

void rs_watcher_remove_metrics(const struct rs_watcher *watcher) {
    if (*watcher->prometheus && !is_foreign(watcher->prometheus))
        unlink(watcher->prometheus);
}
