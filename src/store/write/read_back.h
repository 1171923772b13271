/* Proves that the file gives back what was written, since MPI-IO can report success on a full disk.
 * The overview is made on the way: it needs all tables side by side, and what it reads need not be
 * read again. Collective. */
#pragma once

#include "store/read/overview.h"
#include "store/write/columns.h"
#include "store/write/partition.h"

/* `portions` are this writer's. Free the overview after a failure too. */
rs_status rs_read_back(const char *path, const struct rs_partition *partition,
                       const struct rs_portion_of_table portions[RS_TABLE_COUNT],
                       struct rs_overview *overview);
