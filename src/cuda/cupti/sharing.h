/* From 13.3 on, CUPTI has a second set of functions, with which several tools can trace side by
 * side. Once a process has traced through the first set, it cannot use the second any more, whereas
 * the reverse works. So rankscope takes the second wherever it can. */
#pragma once

#include <stdbool.h>

/* While CUDA starts. If it returns true, the functions in rs_cuda lead to the second set. */
bool rs_sharing_start(void);

/* For the control thread, when no record is left to read. Unsubscribing through rs_cuda only ends
 * the callbacks. */
bool rs_sharing_is_on(void);
void rs_sharing_end(void);
