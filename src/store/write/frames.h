/* Gives the sampled addresses their names, so that the file needs no binary. Each module is opened
 * by one of the writers whose processes have used it. Collective. */
#pragma once

#include "store/write/partition.h"
#include "team/distinct.h"

/* With the catalog's numbers. */
struct rs_named_frame {
    struct rs_key key; /* of its names and its callers' */
    struct rs_frames_record row;
    int32_t padding;
};

/* Replaces the catalog's frames with named ones. */
rs_status rs_frames_name(struct rs_partition *partition);
