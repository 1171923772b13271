/* Nsight Systems' export as a database. Which tables and columns it has differs between releases
 * and runs, so a missing one reads as empty. One thread. */
#pragma once

#include "analysis/import/common/cuda_rows.h"
#include "analysis/import/common/mpi_rows.h"
#include "analysis/import/common/ranges.h"

#include <sqlite3.h>

struct rs_nsight_process {
    struct rs_imported_process *process;
    struct rs_cuda_rows cuda;
    struct rs_range_nesting nesting;
    struct rs_map domains; /* to their names */
    int64_t pid;           /* Nsight's, which includes the host */
};

struct rs_nsight {
    struct rs_imported_job *job;
    const char *path;
    sqlite3 *database;
    rs_status status;
    int64_t start_unix_ns;
    sqlite3_stmt *string;
    RS_VECTOR(struct rs_nsight_process) processes;
    struct rs_map process_numbers;
};

/* `columns` are separated by spaces, and `rest` ends the statement. NULL for a missing table. */
sqlite3_stmt *rs_nsight_select(struct rs_nsight *nsight, const char *table, const char *columns,
                               const char *rest);

/* Whether there is another row. After the last it frees the statement. */
bool rs_nsight_next(struct rs_nsight *nsight, sqlite3_stmt **rows);

int64_t rs_nsight_number(sqlite3_stmt *row, int column, int64_t otherwise);
const char *rs_nsight_text(sqlite3_stmt *row, int column);

/* The text of the id in that column, which is valid until the next. */
const char *rs_nsight_string(struct rs_nsight *nsight, sqlite3_stmt *row, int column);

/* From the first two columns. */
struct rs_span rs_nsight_time(const struct rs_nsight *nsight, sqlite3_stmt *row);

/* By the id of a process or a thread. NULL if it is not among the ranks, and not to be added. */
struct rs_nsight_process *rs_nsight_process(struct rs_nsight *nsight, int64_t id, bool adds);

enum { RS_NSIGHT_THREAD_BITS = 24 };

static inline int32_t rs_nsight_thread(int64_t id) {
    return (int32_t)(id & ((1 << RS_NSIGHT_THREAD_BITS) - 1));
}

/* mpi.c */
void rs_nsight_read_mpi(struct rs_nsight *nsight);
