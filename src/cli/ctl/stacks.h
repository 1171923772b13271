/* The ranks' stacks from their answers, with the names that this host's files give. One thread. */
#pragma once

#include "analysis/code/last_stacks.h"
#include "cli/ctl/request.h"

struct rs_stack_groups rs_answered_stacks(const struct rs_ctl_request *request);
