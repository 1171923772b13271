/* Tells through PMIx which ranks carry rankscope, since a collective of ours would hang a job in
 * which one does not. Only the thread that initialises MPI calls these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Before PMPI_Init, whose fence spreads the announcement. */
void rs_pmix_announce(void);

struct rs_pmix_place {
    int local_rank, application; /* -1 if unknown */
    uint64_t job;                /* equal on all ranks */
};

/* After PMPI_Init. Returns false if the announcement has not gone out, as under a launcher without
 * PMIx. */
bool rs_pmix_find_place(struct rs_pmix_place *place);

/* Only after that has returned true. It can time out on one rank and not on another. */
bool rs_pmix_has_announced(int rank);

/* Whether MPI has been started in this process without an announcement. Any thread. */
bool rs_pmix_was_bypassed(void);

/* Takes the steps of MPI_Finalize that the launcher and the other ranks wait for, in its place. */
void rs_pmix_sign_off(void);
