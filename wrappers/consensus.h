/* Lets the ranks agree whether all of them are here, when some may never come and each can only
 * wait so long. A collective cannot tell: it would wait for good, or end on some ranks and time out
 * on others. So this is a two-phase commit along a tree, in which a rank waits without a limit only
 * for a parent that has already shown itself. Only the thread that initialises or finalises MPI
 * calls these. */
#pragma once

#include "wrappers/abi/library.h"

/* All ranks that call it get the same answer, which is true only if all ranks of `comm` have,
 * within about 10 s of each other. No message goes to a rank unless `will_listen` is NULL or holds
 * for it. */
bool rs_consensus_reach(MPI_Comm comm, int tag, bool (*will_listen)(int rank));

/* After a "no", some receives stay posted, so that a message which comes late cannot reach the
 * program. Call this before MPI ends. */
void rs_consensus_withdraw(void);
