#include "analysis/import/common/ranges.h"

#include "analysis/support/allocation.h"

void rs_import_range(struct rs_spool_writer *spool, struct rs_range_nesting *nesting,
                     struct rs_nvtx_record range) {
    if (range.depth >= 0) {
        rs_spans *open =
            RS_ITEM_AT(&nesting->numbers, rs_map_key32(range.domain) << 32 | (uint32_t)range.thread,
                       &nesting->open, (rs_spans){0});
        while (open->count &&
               (RS_LAST(open)->end <= range.start || RS_LAST(open)->start > range.start))
            open->count--;
        range.depth = (int16_t)open->count;
        if (open->count < INT16_MAX)
            RS_PUSH(open, (struct rs_span){range.start, range.start + range.duration});
    }
    RS_SPOOL_ROW(spool, nvtx, &range);
}

void rs_range_nesting_free(struct rs_range_nesting *nesting) {
    RS_VECTOR_EACH (open, &nesting->open)
        rs_vector_free(open);
    rs_vector_free(&nesting->open);
    rs_map_free(&nesting->numbers);
}
