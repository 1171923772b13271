/* An imported job, between its sources and its spools. A reader adds processes and gives them rows.
 * The rows of communication are held back, since only all ranks together show which belong to each
 * other. Several threads may add processes; each process belongs to one thread at a time. */
#pragma once

#include "analysis/import/common/spool_writer.h"

#include <pthread.h>

enum { RS_MOST_IMPORTED_RANKS = 1 << 20 };

/* What a source does not tell. */
enum rs_lack {
    RS_LACKS_GROUPS = 1,
    RS_LACKS_SIZES = 2,
    RS_LACKS_PEERS = 4,
    RS_LACKS_DUMP_TIME = 8,
    RS_LACKS_ARGUMENTS = 16,
    RS_LACKS_GRAPH_NODES = 32,
    RS_LACKS_STAGES = 64,
    RS_LACKS_REQUEST_ENDS = 128,
    RS_LACKS_OTHER_PROCESSES = 256
};

/* A process's part in a communicator. */
struct rs_membership {
    uint64_t identity;   /* equal in all members */
    int32_t size, place; /* -1 for a place that follows from the order of the ranks */
    bool is_nccl;
    bool is_inferred; /* it may have further members, among the ranks without data */
};

/* One end of a message, or one member's part in a collective. */
struct rs_imported_operation {
    struct rs_span time;  /* NCCL's kernel; or from MPI's call until that is complete, if known */
    int64_t bytes;        /* -1 if unknown */
    uint64_t shape;       /* equal in all members of a collective */
    uint64_t stream;      /* in place of an unknown membership: what its like have in common */
    uint32_t correlation; /* of NCCL's kernel, which counts the calls before it */
    int32_t number;       /* in its process */
    int32_t membership, sequence;
    int32_t peer, tag; /* the peer or root is a place; each of these four may be -1 */
    int8_t event;      /* RS_EVENT_SENT, RS_EVENT_RECEIVED or RS_EVENT_COLLECTIVE */
    bool is_rooted;    /* then members need not be in it at the same time */
    bool is_pairwise;  /* sends and receives whose peers are unknown */
};
typedef RS_VECTOR(struct rs_imported_operation) rs_imported_operations;

/* A process's operations that follow one order with their partners'. They lie in a file. */
struct rs_series {
    uint64_t key; /* equal in the partners' series; without a membership, in those that may be */
    int64_t first, count;
    int32_t membership;
    int8_t event;
};

struct rs_imported_process {
    struct rs_imported_job *job;
    const char *source; /* a path */
    struct rs_spool_writer spool;

    /* For the reader to set, at any time. */
    int32_t rank; /* -1 if unknown; then `order` sorts the processes of one source */
    int64_t order;
    int32_t world_size;                 /* 0 if unknown */
    struct rs_identity_record identity; /* a `clock_key` of 0 is a clock of its own */
    int64_t wall_offset_ns;
    unsigned lacks;
    bool is_from_start;       /* it has every MPI call from MPI_Init on */
    bool has_unseen_messages; /* so a count of them may be too low */
    bool is_cut_short;
    bool is_child; /* of its rank */

    RS_VECTOR(struct rs_gpus_record) gpus; /* without a UUID, `visible` is its number */
    RS_VECTOR(struct rs_membership) memberships;
    struct rs_map gpu_numbers, membership_numbers;
    rs_imported_operations operations; /* until it rests */
    FILE *held_rows;
    RS_VECTOR(struct rs_series) series;
    int64_t first_operation, operation_count; /* in the job's file */

    /* Found by the pairing. */
    int64_t skew_ns; /* how far its wall clock is ahead of the others' */
    bool is_aligned;
};

struct rs_imported_job {
    const char *folder; /* an empty one, for the spools */
    const char *format; /* in words */
    bool is_whole;      /* its source is rankscope's own, and says itself what it lacks */
    RS_VECTOR(struct rs_imported_process *) processes;
    int64_t operation_count;
    pthread_mutex_t lock;
};

struct rs_imported_process *rs_import_process(struct rs_imported_job *job, const char *source);

/* These two return its number in the process, and take the first description that they get. */
int16_t rs_import_gpu(struct rs_imported_process *process, int64_t device,
                      struct rs_gpus_record gpu);
int32_t rs_import_membership(struct rs_imported_process *process, struct rs_membership membership);

/* Returns its number, by which it can be changed in `operations`. */
int32_t rs_import_operation(struct rs_imported_process *process,
                            struct rs_imported_operation operation);

/* A row of /mpi, /requests or /nccl. It gets its partners and numbers from that operation. */
struct rs_held_row {
    int32_t operation;
    enum rs_table_id table;
    union {
        struct rs_mpi_record mpi;
        struct rs_requests_record requests;
        struct rs_nccl_record nccl;
    };
};
void rs_import_hold(struct rs_imported_process *process, const struct rs_held_row *row);

/* When a reader is done with a process: moves all that grows with its length to the disk. */
void rs_import_rest(struct rs_imported_process *process);

/* These work on the operations of a process that rests. */
void rs_import_load(struct rs_imported_process *process, int64_t first, int64_t count,
                    rs_imported_operations *operations);
void rs_import_store(struct rs_imported_process *process, int64_t first,
                     const rs_imported_operations *operations);
void rs_import_each_held_row(struct rs_imported_process *process,
                             void (*visit)(void *context, struct rs_held_row *row), void *context);

void rs_imported_job_free(struct rs_imported_job *job);
