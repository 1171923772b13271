/* NCCL does not see a graph's launches. So the operations of a captured kernel follow its node into
 * each copy of the graph, and are recorded whenever one is launched. Any thread. */
#pragma once

#include "cuda/cupti/library.h"
#include "cuda/nccl/operations.h"

/* Takes over the operations. */
void rs_graphs_keep(CUgraphNode node, rs_nccl_operations operations);
void rs_graphs_copy_node(CUgraphNode original, CUgraphNode copy);
void rs_graphs_forget_node(CUgraphNode node);

/* The nodes that this thread copies in between are the executable graph's. That is NULL if it could
 * not be made. */
void rs_graphs_begin_instance(void);
void rs_graphs_end_instance(CUgraphExec instance);
void rs_graphs_forget_instance(CUgraphExec instance);

void rs_graphs_launched(CUgraphExec instance, uint32_t correlation);
bool rs_graphs_have_operations(CUgraphExec instance);
