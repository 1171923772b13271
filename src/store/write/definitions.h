/* Writes what the writers' catalogs define: strings, attributes, GPUs, sites, communicators and
 * frames. Each comes from the first writer that has it, in pieces, and writer 0 puts it into the
 * file. Collective. */
#pragma once

#include "store/write/columns.h"
#include "store/write/partition.h"

/* `file` is open on writer 0, unless that has failed with `status`. Sets the portions of its tables
 * there. */
rs_status rs_definitions_write(const struct rs_partition *partition, hid_t file, rs_status status,
                               struct rs_portion_of_table portions[RS_TABLE_COUNT]);

/* The bytes that this writer's catalog holds. Not collective. */
int64_t rs_definitions_size(const struct rs_partition *partition);

/* Reads /strings back on writer 0. `file` is as above. */
rs_status rs_definitions_verify(const struct rs_partition *partition, hid_t file, rs_status status);
