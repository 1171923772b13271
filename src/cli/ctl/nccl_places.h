/* Where each rank is in NCCL. A host does not wait for its operations, so that follows only from
 * all answers together. One thread. */
#pragma once

#include "cli/ctl/request.h"

/* Where NCCL's place tells more than MPI's, it takes that one's fields in the answer. */
void rs_find_nccl_places(struct rs_ctl_request *request);
