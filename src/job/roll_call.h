/* Finds out through PMIx whether every rank carries rankscope, since a collective of ours would
 * hang a job in which one does not. Only the thread that initialises MPI calls these. */
#pragma once

#include <stdbool.h>

struct rs_roll {
    bool everyone;
    int local_rank, application; /* -1 if unknown */
};

/* Before PMPI_Init, whose fence spreads the announcement. */
void rs_roll_call_announce(void);

/* After PMPI_Init. All ranks that carry rankscope get the same `everyone`. */
struct rs_roll rs_roll_call_count(int world_size);

/* Whether MPI has been started in this process without an announcement. Any thread. */
bool rs_roll_call_was_bypassed(void);

/* Takes the steps of MPI_Finalize that the launcher and the other ranks wait for, in its place. */
void rs_roll_call_sign_off(void);
