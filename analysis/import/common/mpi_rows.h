/* Turns a source's MPI calls, and what happened in them, into rows and operations. One thread. */
#pragma once

#include "analysis/import/common/job.h"

struct rs_mpi_rows {
    struct rs_imported_process *process;
    struct rs_map open; /* by the source's handle of a request: its operation */
    int64_t unended;    /* requests that wait for known partners */
};

struct rs_mpi_event {
    enum rs_event event;
    bool has_request;
    uint64_t request;
    bool has_envelope; /* the rest; some sources give it only when a request completes */
    int32_t membership, peer, tag; /* the peer or root is a place; -1 for a wildcard */
    int64_t bytes;
};

/* RS_EVENT_COMPLETED ends a request of any kind. */
void rs_import_mpi_call(struct rs_mpi_rows *rows, const char *function, struct rs_span time,
                        int32_t thread, const struct rs_mpi_event *events, size_t count);

/* A rank's share of a collective, from sums over all its partners as Nsight gives them. */
int64_t rs_share_of_collective(const char *function, int64_t sent, int64_t received,
                               int32_t members);

void rs_mpi_rows_end(struct rs_mpi_rows *rows);
