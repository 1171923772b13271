/* One rank's dump of PyTorch's Flight Recorder. One thread. */
#pragma once

#include "analysis/import/common/job.h"

/* A process group, as one rank knows it. */
struct rs_dumped_group {
    uint64_t identity;
    RS_VECTOR(int32_t) ranks; /* empty if the dump does not list them */
    int64_t status;           /* the number of its last operation of either kind, or -1 */

    /* From its entries. */
    bool has_entries, ends_with_message;
    int64_t collectives, messages; /* how many it has launched */
    int64_t first_pending;         /* the number of its first unfinished collective, or 0 */
    int32_t only_peer;             /* the place that all its messages concern; or one of these */
};
enum { RS_NO_PEER = -1, RS_SEVERAL_PEERS = -2 };

/* Its row's `comm` is a position in `groups`. */
struct rs_pending_message {
    struct rs_nccl_record row;
    int64_t number; /* among all its rank's messages in the group */
};

struct rs_flight_dump {
    struct rs_imported_process *process;
    RS_VECTOR(struct rs_dumped_group) groups;
    RS_VECTOR(struct rs_pending_message) pending;
    RS_VECTOR(struct rs_nccl_record) retired; /* Gloo's collectives, which may have timed out */
    int32_t last_frame; /* of its first unfinished operation, or else its last; -1 without */
};

/* Writes the rows of all but `pending` and `retired`. Free it after a failure too. */
rs_status rs_flight_dump_read(struct rs_imported_job *job, const char *path,
                              struct rs_flight_dump *dump);
void rs_flight_dump_free(struct rs_flight_dump *dump);
