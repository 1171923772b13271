/* Measures each rank's clock against its parent's in a tree, by MPI ping-pong, in log P rounds.
 * The tree joins one rank of each host first, and then the ranks within each host. Only the thread
 * that initialises or finalises MPI calls these. */
#pragma once

#include "base/vector.h"
#include "format/spool.h"
#include "wrappers/abi/library.h"

struct rs_probe_tree {
    int parent;              /* -1 at the root, and outside the tree */
    RS_VECTOR(int) children; /* in the order in which they are served */
};

/* `keys` has each rank's rs_ticks_key(), or 0 for a rank that takes no part. */
rs_status rs_probe_tree_build(const uint64_t *keys, int size, int rank, struct rs_probe_tree *tree);

/* Collective. Returns whether this rank has a parent, and so a probe. */
bool rs_probe_run(MPI_Comm comm, const struct rs_probe_tree *tree,
                  struct rs_clock_probe_record *probe);
