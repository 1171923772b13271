/* The part of the file that writer 0 adds after the collective one: the job's own tables, strings,
 * offsets and attributes. Parallel HDF5 cannot write variable-length text. */
#pragma once

#include "store/write/columns.h"
#include "store/write/partition.h"
#include "store/write/writer.h"

/* What writer 0 needs to know of each process; plain data, so it can be sent. */
struct rs_process_summary {
    int64_t row[rs_processes_columns];
    int64_t rows[RS_TABLE_COUNT];
};

struct rs_process_summary rs_partition_summarise(const struct rs_partition *partition,
                                                 size_t process);

/* Collective. Sets the portions of those tables on writer 0. */
rs_status rs_job_tables_write(const char *path, const struct rs_partition *partition,
                              const struct rs_write_request *request,
                              struct rs_portion_of_table portions[RS_TABLE_COUNT]);
