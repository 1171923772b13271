/* What happens in MPI_Finalize: the last clock probes, and the write, within the job's budget of
 * time. Only the thread that initialises or finalises MPI calls these. */
#pragma once

#include <stdbool.h>

/* In MPI_Init. */
void rs_finalize_prepare(void);

/* `finalize` makes the call that the wrapper hides. */
int rs_finalize(int (*finalize)(void *next), void *next, const void *return_address);

/* Whether MPI was left as it stood, because the write hung inside it. To the program it has ended.
 * Any thread. */
bool rs_finalize_was_cut_short(void);
