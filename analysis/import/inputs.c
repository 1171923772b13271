#include "analysis/import/inputs.h"

#include "analysis/import/common/stream.h"
#include "analysis/support/allocation.h"
#include "base/hash.h"
#include "base/text.h"
#include "format/schema.h"

#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

enum { HEAD_BYTES = 64 << 10 };

/* Those after the formats are not imported. */
enum content { UNKNOWN = RS_FLIGHT_RECORDER + 1, EMPTY, NSIGHT_REPORT, ARCHIVE, HDF5, PACKED };

const char *rs_source_format_name(enum rs_source_format format) {
    static const char *const names[] = {[RS_KINETO] = "PyTorch's profiler",
                                        [RS_NSIGHT] = "Nsight Systems",
                                        [RS_OTF2] = "OTF2",
                                        [RS_FLIGHT_RECORDER] = RS_FROM_FLIGHT_RECORDER};
    return names[format];
}

struct head {
    char bytes[HEAD_BYTES];
    size_t size;
};

static bool has_at(const struct head *head, size_t offset, const char *text) {
    return head->size >= offset + strlen(text) && !memcmp(head->bytes + offset, text, strlen(text));
}

static bool has_any(const struct head *head, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (memmem(head->bytes, head->size, words[i], strlen(words[i])))
            return true;
    return false;
}

static int content_of(const struct head *head) {
    static const char *const kineto[] = {"\"traceEvents\"", "\"distributedInfo\"",
                                         "\"deviceProperties\""};
    static const char *const dump[] = {"pg_config", "pg_status", "profiling_name", "pg_id"};
    size_t first = rs_byte_order_mark(head->bytes, head->size);
    while (first < head->size && strchr(" \t\r\n", head->bytes[first]))
        first++;
    bool is_json = has_at(head, first, "{");
    return !head->size                                             ? EMPTY
           : has_at(head, 0, "SQLite format 3")                    ? RS_NSIGHT
           : has_at(head, 2, "OTF2")                               ? RS_OTF2
           : is_json && has_any(head, kineto, RS_COUNT_OF(kineto)) ? RS_KINETO
           : (is_json || has_at(head, 0, "\x80")) && has_any(head, dump, RS_COUNT_OF(dump))
               ? RS_FLIGHT_RECORDER
           : has_at(head, 0, "NVIDIA Tegra Profiler")                ? NSIGHT_REPORT
           : has_at(head, 257, "ustar") || has_at(head, 0, "PK\3\4") ? ARCHIVE
           : has_at(head, 0, "\x89HDF")                              ? HDF5
                                                                     : UNKNOWN;
}

static rs_status look_into(const char *path, bool is_expected, int *content) {
    static struct head head;
    gzFile stream = rs_stream_open(path);
    head.size = sizeof head.bytes;
    if (!stream)
        return RS_FAILED;
    rs_status status = rs_stream_read(stream, head.bytes, &head.size);
    *content = content_of(&head);
    /* MLflow and Optuna keep databases beside a run's traces. This is Nsight's first table. */
    if (*content == RS_NSIGHT && !is_expected && !has_any(&head, &(const char *){"StringIds"}, 1))
        *content = UNKNOWN;
    if (!gzdirect(stream) && (*content == RS_NSIGHT || *content == RS_OTF2))
        *content = PACKED;
    gzclose(stream);
    return status;
}

static rs_status refuse(const char *path, int content) {
    char *word = rs_non_null(rs_text_shell_word(path));
    if (content == NSIGHT_REPORT || fnmatch("*.@(nsys-rep|qdrep)", path, FNM_EXTMATCH) == 0)
        rs_failure_set("only Nsight Systems can read its reports; import the file that this makes: "
                       "nsys export --type sqlite %s",
                       word);
    else if (content == ARCHIVE || content == PACKED)
        rs_failure_set("it is packed; unpack it first");
    else if (content == HDF5)
        rs_failure_set("it is an HDF5 file; if it is rankscope's, run: rankscope report %s", word);
    else
        rs_failure_set(content == EMPTY
                           ? "it is empty"
                           : "it is no trace of PyTorch's profiler or Flight Recorder, "
                             "no SQLite export of Nsight Systems, and no OTF2 anchor");
    free(word);
    return rs_fail("cannot import %s: %s", path, rs_failure());
}

struct search {
    struct rs_inputs *inputs;
    struct rs_map seen; /* files, since a folder and a file in it may both be named */
    char *nearest_miss; /* the other file that comes nearest to a trace */
    int missed_content;
};

/* In a folder other files are passed over, unless their names say that they should be traces. */
static rs_status take_file(struct search *search, const FTSENT *file) {
    const char *path = file->fts_path;
    struct rs_inputs *inputs = search->inputs;
    int content = UNKNOWN;
    if (rs_map_at(&search->seen,
                  rs_hash_combine(file->fts_statp->st_dev, file->fts_statp->st_ino) | 1)
            ->number++)
        return RS_OK;
    bool is_expected = !file->fts_level ||
                       fnmatch("*.@(pt.trace.json?(.gz)|sqlite|otf2)", path, FNM_EXTMATCH) == 0;
    if (look_into(path, is_expected, &content) != RS_OK && (is_expected || content < UNKNOWN))
        return rs_fail("cannot import %s: %s", path, rs_failure());
    if (content >= UNKNOWN && is_expected)
        return refuse(path, content);
    if (content > EMPTY && content != HDF5 && !search->nearest_miss) {
        search->nearest_miss = rs_non_null(strdup(path));
        search->missed_content = content;
    }
    if (content >= UNKNOWN)
        return RS_OK;
    if (inputs->paths.count && (content != (int)inputs->format || content == RS_OTF2))
        return rs_fail("%s is from %s, and %s from %s; import one job's traces at a time",
                       *inputs->paths.items, rs_source_format_name(inputs->format), path,
                       content == (int)inputs->format ? "another run"
                                                      : rs_source_format_name(content));
    inputs->format = content;
    RS_PUSH(&inputs->paths, rs_non_null(strdup(path)));
    return RS_OK;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static rs_status walk(struct search *search, char *path) {
    FTS *tree = fts_open((char *[]){path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    rs_status status = tree ? RS_OK : rs_fail("cannot import '%s': %s", path, strerror(errno));
    for (FTSENT *entry; status == RS_OK && (entry = fts_read(tree));) {
        bool is_folder = entry->fts_info == FTS_D || entry->fts_info == FTS_DP;
        /* An OTF2 archive has thousands of files of events. */
        if (entry->fts_level && (*entry->fts_name == '.' ||
                                 fnmatch("*.@(evt|def)", entry->fts_name, FNM_EXTMATCH) == 0))
            fts_set(tree, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F)
            status = take_file(search, entry);
        else if (entry->fts_info == FTS_DNR || (!entry->fts_level && !is_folder))
            status = rs_fail("cannot import %s: %s", entry->fts_path,
                             entry->fts_errno ? strerror(entry->fts_errno) : "it is no plain file");
    }
    if (tree)
        fts_close(tree);
    return status;
}

rs_status rs_find_inputs(char *const *paths, size_t count, struct rs_inputs *inputs) {
    *inputs = (struct rs_inputs){0};
    struct search search = {.inputs = inputs};
    rs_status status = RS_OK;
    for (size_t i = 0; i < count && status == RS_OK; i++)
        status = walk(&search, paths[i]);
    if (status == RS_OK && !inputs->paths.count)
        status = search.nearest_miss ? refuse(search.nearest_miss, search.missed_content)
                                     : rs_fail("%s holds no trace that can be imported", *paths);
    free(search.nearest_miss);
    rs_map_free(&search.seen);
    return status;
}

void rs_inputs_free(struct rs_inputs *inputs) {
    RS_VECTOR_EACH (path, &inputs->paths)
        free(*path);
    rs_vector_free(&inputs->paths);
}
