#include "analysis/code/last_stacks.h"

#include "analysis/support/allocation.h"
#include "analysis/support/printing.h"
#include "analysis/support/thresholds.h"
#include "base/hash.h"

#include <inttypes.h>
#include <string.h>

enum { NAME_WIDTH = 64, FILE_WIDTH = 40, MOST_SHOWN = 6, LAST_ROWS = 4096 };

struct rs_phrase rs_phrase_frame(const struct rs_code_frame *frame) {
    struct rs_phrase name = rs_phrase_name(frame->function, NAME_WIDTH);
    return *frame->file
               ? rs_phrase("%s (%s:%" PRId64 ")", name.text,
                           rs_phrase_name(basename(frame->file), FILE_WIDTH).text, frame->line)
               : name;
}

static bool is_native_library(const struct rs_code_frame *frame) {
    return !rs_is_python_frame(frame) && rs_is_library_frame(frame);
}

/* Where in a native library a rank spins is chance, so only the way into it is shown. The innermost
 * of the program's own frames always is. */
static char *describe(const rs_code_frames *frames) {
    const struct rs_code_frame *first = frames->items, *end = first + frames->count;
    const struct rs_code_frame *inside = first;
    while (inside < end && is_native_library(inside))
        inside++;
    first = inside < end && inside > first ? inside - 1 : first;
    while (inside < end && is_native_library(end - 1))
        end--;
    struct rs_printing printing;
    FILE *out = rs_printing_begin(&printing);
    bool has_own = false;
    const struct rs_code_frame *shown = first;
    for (const struct rs_code_frame *frame = first; frame < end; frame++) {
        bool is_own = !rs_is_library_frame(frame);
        if (frame - first >= MOST_SHOWN && (has_own || !is_own))
            continue;
        fprintf(out, "%s%s",
                frame == first      ? ""
                : frame > shown + 1 ? " < ... < "
                                    : " < ",
                rs_phrase_frame(frame).text);
        has_own |= is_own;
        shown = frame;
    }
    return rs_printing_end(&printing);
}

void rs_stack_groups_add(struct rs_stack_groups *groups, int32_t rank, rs_code_frames *frames) {
    if (!frames->count)
        return;
    bool is_below_python = false;
    for (size_t i = frames->count; i-- > 0;)
        frames->items[i].is_below_python = is_below_python |= rs_is_python_frame(&frames->items[i]);
    char *text = describe(frames);
    struct rs_stack_group *group = RS_ITEM_AT(&groups->numbers, rs_hash_text(0, text) | 1,
                                              &groups->all, (struct rs_stack_group){.text = text});
    if (group->ranks.count)
        free(text);
    RS_PUSH(&group->ranks, rank);
}

static int by_rarity(const struct rs_stack_group *a, const struct rs_stack_group *b) {
    return a->ranks.count != b->ranks.count ? RS_COMPARE(a->ranks.count, b->ranks.count)
                                            : RS_COMPARE(a->ranks.items[0], b->ranks.items[0]);
}

void rs_stack_groups_sort(struct rs_stack_groups *groups) {
    rs_map_free(&groups->numbers);
    rs_vector_sort(&groups->all, by_rarity);
}

void rs_stack_groups_free(struct rs_stack_groups *groups) {
    RS_VECTOR_EACH (group, &groups->all) {
        free(group->text);
        rs_vector_free(&group->ranks);
    }
    rs_vector_free(&groups->all);
    rs_map_free(&groups->numbers);
}

/* Rather the process's first thread than another. */
static int64_t find_last_frame(const struct rs_trace *trace, size_t rank,
                               const struct rs_rows *rows) {
    int64_t frame = -1, since_ns = RS_JOB(trace, processes, last_time)[rank] - RS_KILLING_NS;
    for (size_t i = rows->count; i-- > 0 && rows->column[RS_COLUMN_START][i] >= since_ns;) {
        if (rows->column[rs_stacks_thread][i] == RS_JOB(trace, processes, pid)[rank])
            return rows->column[rs_stacks_frame][i];
        frame = frame < 0 ? rows->column[rs_stacks_frame][i] : frame;
    }
    return frame;
}

rs_status rs_read_last_stacks(const struct rs_trace *trace, struct rs_stack_groups *groups) {
    struct rs_rows rows = {0};
    rs_code_frames frames = {0};
    rs_status status = RS_OK;
    for (size_t rank = 0; rank < trace->rank_count && status == RS_OK; rank++) {
        const int64_t *offsets = trace->offsets[rs_table_stacks] + rank;
        int64_t count = RS_MIN(offsets[1] - offsets[0], LAST_ROWS);
        if (!count || RS_JOB(trace, processes, coverage)[rank] != RS_COVERAGE_CUT_SHORT)
            continue;
        status = rs_trace_read_slice(trace, rs_table_stacks, offsets[1] - count, count, RS_ALL_BITS,
                                     &rows);
        frames.count = 0;
        for (int64_t frame = status == RS_OK ? find_last_frame(trace, rank, &rows) : -1; frame >= 0;
             frame = RS_JOB(trace, frames, caller)[frame])
            RS_PUSH(&frames, rs_code_frame_of(trace, frame));
        rs_stack_groups_add(groups, (int32_t)rank, &frames);
    }
    rs_stack_groups_sort(groups);
    rs_vector_free(&frames);
    rs_rows_free(&rows);
    return status;
}
