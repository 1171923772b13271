/* What follows from tables.h: a record struct and column numbers per table, and the same facts as
 * data for code that treats all tables alike. Constant, so any thread may use it. */
#pragma once

#include "format/tables.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* rs_table_mpi, ... */
#define RS_DECLARE_TABLE(table, ...) rs_table_##table,
enum rs_table_id { RS_TABLES(RS_DECLARE_TABLE) RS_TABLE_COUNT };

/* struct rs_mpi_record, ... and rs_mpi_start, ..., rs_mpi_columns */
#define RS_DECLARE_FIELD(table, name, spool_type, ...) spool_type name;
#define RS_DECLARE_COLUMN(table, name, ...) rs_##table##_##name,
#define RS_DECLARE_RECORD(table, ...) \
    struct __attribute__((packed)) rs_##table##_record { \
        RS_COLUMNS_##table(RS_DECLARE_FIELD, table) \
    }; \
    enum { RS_COLUMNS_##table(RS_DECLARE_COLUMN, table) rs_##table##_columns };
RS_TABLES(RS_DECLARE_RECORD)

/* An initialiser with every column's default. */
#define RS_DEFAULT_FIELD(table, name, spool_type, file_type, role, fallback, ...) \
    .name = (fallback),
#define RS_RECORD_DEFAULTS(table) \
    { RS_COLUMNS_##table(RS_DEFAULT_FIELD, table) }

/* The size of a record that stops before the given column. */
#define RS_SIZE_BEFORE(table, column) offsetof(struct rs_##table##_record, column)

/* Stands beside code that stores such a shortened record, which would lose an appended column. */
#define RS_ASSERT_LAST_COLUMN(table, column) \
    _Static_assert(rs_##table##_##column == rs_##table##_columns - 1, \
                   "/" #table " has a new column, which this code must store too")

enum { RS_MOST_COLUMNS = 24, RS_COLUMN_START = 0, RS_COLUMN_DURATION = 1 };

/* Sequence counts and request ids wrap here. */
#define RS_COUNTER_MASK INT32_MAX

enum rs_event {
    RS_EVENT_NONE,
    RS_EVENT_SENT,
    RS_EVENT_POSTED,
    RS_EVENT_RECEIVED,
    RS_EVENT_COLLECTIVE,
    RS_EVENT_COMPLETED,
    RS_EVENT_CANCELLED,
    RS_EVENT_FREED,
    RS_EVENT_COUNT
};

enum rs_call_flag {
    RS_CALL_FAILED = 1,
    RS_CALL_DEVICE_BUFFER = 2,
    RS_CALL_EMPTY_POLL = 4,
    RS_CALL_SYNCHRONISING = 8,
    RS_CALL_UNFINISHED = 16,
    /* Only in /nccl. */
    RS_CALL_PENDING = 4,
    RS_CALL_SPREAD = 32,
    RS_CALL_HISTORY = 64
};

/* The root attribute that all steps, array tasks and restarts of one batch job share. */
#define RS_BATCH_ATTRIBUTE "slurm_batch_id"
#define RS_OTHER_BATCH_ATTRIBUTE "batch_id"

/* Only where no launcher gave the ranks their numbers; and its values. */
#define RS_RANKS_FROM_ATTRIBUTE "ranks_from"
#define RS_RANKS_FROM_VARIABLES "variables"
#define RS_RANKS_FROM_NCCL "NCCL"
#define RS_RANKS_FROM_ORDER "order"

/* Others that the recorder sets and the writer reads. */
#define RS_COMMAND_ATTRIBUTE "command"
#define RS_JOB_NAME_ATTRIBUTE "slurm_job_name"
#define RS_SLURM_RESTARTS_ATTRIBUTE "slurm_restart_count"
#define RS_TORCHRUN_RESTARTS_ATTRIBUTE "torchrun_restart_count"
#define RS_LAUNCH_ATTRIBUTE "launch_unix_ns"
#define RS_STACKS_LACK_ATTRIBUTE "stacks_lack"
#define RS_WATCH_ATTRIBUTE "watch_interval_ns"

/* Only in an imported file: the tool in words, and sentences on what its trace does not tell. */
#define RS_IMPORTED_ATTRIBUTE "imported_from"
#define RS_SOURCE_LACKS_ATTRIBUTE "source_lacks"
#define RS_HIDES_WAITING_ATTRIBUTE "source_hides_waiting"
#define RS_HIDES_STAGES_ATTRIBUTE "source_hides_stages"
#define RS_FROM_FLIGHT_RECORDER "PyTorch's Flight Recorder"

/* A kind in /communicators. */
#define RS_NCCL_COMMUNICATOR "NCCL communicator"

/* The reason of the gap that stands for the records that CUPTI held when a process was killed. */
#define RS_GPU_UNFINISHED "the last GPU records are missing: some of that work had not finished"

/* A kind in /synchronizations, and the beginning of two in /copies. */
#define RS_EVENT_RECORD "event record"
#define RS_MIGRATION "page migration"

/* The metrics by which the report compares ranks. A stall's is this, the reason and ".sum". */
#define RS_TIME_METRIC "gpu__time_duration.sum"
#define RS_INSTRUCTION_METRIC "smsp__inst_executed.sum"
#define RS_STALL_METRIC "smsp__warps_issue_stalled_"

enum rs_sample_flag { RS_SAMPLE_BLOCKED = 1, RS_SAMPLE_COLLECTING = 2, RS_SAMPLE_ON_STREAM = 4 };

enum rs_gap_kind { RS_GAP_RECORDS, RS_GAP_OVERWRITTEN, RS_GAP_GPU, RS_GAP_OTHER };

/* Where /mpi, /requests or /nccl has the columns that they share. */
struct rs_message_columns {
    int event, comm, sequence, peer, tag, bytes;
};

#define RS_MESSAGE_COLUMNS_OF(table) \
    (struct rs_message_columns) { \
        rs_##table##_event, rs_##table##_comm, rs_##table##_sequence, rs_##table##_peer, \
            rs_##table##_tag, rs_##table##_bytes \
    }

static inline struct rs_message_columns rs_message_columns_of(enum rs_table_id table) {
    return table == rs_table_mpi    ? RS_MESSAGE_COLUMNS_OF(mpi)
           : table == rs_table_nccl ? RS_MESSAGE_COLUMNS_OF(nccl)
                                    : RS_MESSAGE_COLUMNS_OF(requests);
}

enum rs_coverage { RS_COVERAGE_NONE, RS_COVERAGE_CUT_SHORT, RS_COVERAGE_WHOLE };
enum { RS_NVTX_START_END = -1, RS_NVTX_MARK = -2 };

/* What opens or closes a window. */
enum rs_edge_cause { RS_BY_RECORDING, RS_BY_CLOCK, RS_BY_LAUNCHES, RS_BY_PROGRAM, RS_BY_COMMAND };

/* In a widened row, a float64 is its bits. */
enum rs_file_type { RS_TYPE_I8, RS_TYPE_I32, RS_TYPE_U32, RS_TYPE_I64, RS_TYPE_F64 };

union rs_real {
    double value;
    int64_t bits;
};

/* Says how the writer translates a value, and which values the reader accepts. */
enum rs_role {
    RS_ROLE_PLAIN,
    RS_ROLE_TIME,
    RS_ROLE_DURATION,
    RS_ROLE_STRING,
    RS_ROLE_COMM,
    RS_ROLE_GPU,
    RS_ROLE_SITE,
    RS_ROLE_FRAME,
    RS_ROLE_RANK,
    RS_ROLE_EVENT,
    RS_ROLE_THREAD /* where a record leaves it out, the thread that made the record */
};

enum rs_layout {
    RS_LAYOUT_JOB,    /* one list for the job */
    RS_LAYOUT_PROCESS /* by process, sorted by start, with an offsets dataset */
};

enum rs_time_source { RS_TIME_HOST, RS_TIME_GPU };

/* A host's and its GPU's times, or two processes' GPU times, agree only about this well. */
#define RS_GPU_TOLERANCE_NS INT64_C(2000)

struct rs_column {
    const char *name, *unit, *description;
    enum rs_file_type type;
    enum rs_role role;
    int64_t fallback;
};

struct rs_table {
    const char *name, *description;
    enum rs_layout layout;
    enum rs_time_source time_source;
    const struct rs_column *columns;
    size_t column_count;
};

extern const struct rs_table rs_tables[RS_TABLE_COUNT];

size_t rs_file_type_size(enum rs_file_type type);

/* Widens a spool record of `size` bytes to a value per column. */
void rs_record_unpack(const struct rs_table *table, const void *record, size_t size, int32_t thread,
                      int64_t *row);

/* The other way. Returns the record's size, which is at most the row's. */
size_t rs_record_pack(const struct rs_table *table, const int64_t *row, void *record);
