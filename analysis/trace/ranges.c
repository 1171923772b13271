#include "analysis/trace/ranges.h"

#include "analysis/support/allocation.h"
#include "base/hash.h"

#include <ctype.h>
#include <string.h>

size_t rs_range_stem_length(const char *name) {
    size_t whole = strlen(name), length = whole;
    while (length && isdigit((unsigned char)name[length - 1]))
        length--;
    while (length && length < whole && strchr(" _-#:=", name[length - 1]))
        length--;
    return length ? length : whole;
}

struct rs_ranges rs_ranges_open(const struct rs_trace *trace, rs_status *status) {
    const uint32_t columns = RS_SPAN_BITS | RS_BIT(rs_nvtx_name) | RS_BIT(rs_nvtx_thread);
    struct rs_ranges ranges = {rs_scanner_of(trace, rs_table_nvtx, columns, status),
                               RS_NEW(int32_t, trace->string_count)};
    struct rs_map firsts = {0};
    for (size_t i = 0; trace->row_count[rs_table_nvtx] && i < trace->string_count; i++) {
        const char *name = trace->strings[i];
        union rs_word *first =
            rs_map_at(&firsts, rs_hash_bytes(0, name, rs_range_stem_length(name)) | 1);
        first->number = first->number ? first->number : i + 1;
        ranges.stems[i] = (int32_t)first->number - 1;
    }
    rs_map_free(&firsts);
    return ranges;
}

void rs_ranges_close(struct rs_ranges *ranges) {
    rs_scanner_free(&ranges->rows);
    free(ranges->stems);
}

bool *rs_ranges_named(const struct rs_trace *trace, const char *name) {
    bool *chosen = RS_NEW(bool, trace->string_count);
    size_t length = strlen(name);
    for (size_t i = 0; i < trace->string_count; i++) {
        const char *text = trace->strings[i];
        chosen[i] = strncmp(text, name, length) == 0 &&
                    (!text[length] || rs_range_stem_length(text) == length);
    }
    return chosen;
}

void rs_ranges_read(struct rs_ranges *ranges, int32_t rank, const bool *chosen, rs_spans *spans) {
    spans->count = 0;
    RS_SCAN (&ranges->rows, (size_t)rank) {
        struct rs_span span = rs_scanner_span(&ranges->rows);
        if (chosen[rs_scanner_get(&ranges->rows, rs_nvtx_name)] && rs_span_length(span) &&
            (!spans->count || span.start >= RS_LAST(spans)->end))
            RS_PUSH(spans, span);
    }
}

struct rs_span rs_range_beyond_earlier(const struct rs_ranges *ranges, struct rs_map *ends) {
    union rs_word *end =
        rs_map_at(ends, rs_map_key32(ranges->stems[rs_scanner_get(&ranges->rows, rs_nvtx_name)]));
    struct rs_span span =
        rs_span_clip(rs_scanner_span(&ranges->rows),
                     (struct rs_span){(int64_t)end->number + RS_ALL_TIME.start, RS_ALL_TIME.end});
    end->number = (uint64_t)(span.end - RS_ALL_TIME.start);
    return span;
}
