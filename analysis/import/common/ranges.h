/* Gives a source's named ranges the depths that /nvtx has. One thread. */
#pragma once

#include "analysis/import/common/spool_writer.h"

struct rs_range_nesting {
    struct rs_map numbers; /* by thread and domain */
    RS_VECTOR(rs_spans) open;
};

/* A thread's ranges come in the order of their starts. A depth below 0 stays. */
void rs_import_range(struct rs_spool_writer *spool, struct rs_range_nesting *nesting,
                     struct rs_nvtx_record range);

void rs_range_nesting_free(struct rs_range_nesting *nesting);
