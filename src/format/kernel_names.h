/* Tells communication kernels by their symbols. Any thread. */
#pragma once

#include <stdbool.h>

/* Such a kernel spins until its peers arrive; as compute, it would make fast ranks look busy. */
bool rs_is_communication_kernel(const char *symbol);
bool rs_is_nccl_kernel(const char *symbol);
