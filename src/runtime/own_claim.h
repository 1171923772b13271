/* Keeps this process's claim to a rank up to date. Any thread. */
#pragma once

#include "format/rank_claim.h"

/* When CUDA starts. Until then, the process claims nothing. */
void rs_own_claim_begin(void);

/* Reads the launcher's variables again. The program may be changing them, so only its own threads
 * call this, and only at moments at which libraries read them too. It waits for no lock. */
void rs_own_claim_renew(void);

/* The process has joined one of NCCL's communicators. */
void rs_own_claim_join(uint64_t identity, int size, int place);

struct rs_rank_claim rs_own_claim(void);

/* How many ranks the job has by this claim, or 1. */
int rs_own_claim_size(void);

void rs_own_claim_after_fork(void);
