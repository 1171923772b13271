/* Which of CUDA's calls have rows. Any thread. */
#pragma once

#include <stdbool.h>

/* `stem` is a function's name without "cu" or "cuda". */
bool rs_is_recorded_cuda_call(const char *stem);
