/* Turns a process's samples into nested slices: a function lasts for as long as one sample after
 * the other shows it. One thread. */
#pragma once

#include "analysis/trace/scanner.h"

/* On each thread, slices come in the order of their starts, and callers first. */
typedef void rs_slice_taker(void *context, int64_t thread, const char *function,
                            struct rs_span time);

/* `rows` scans all columns of /stacks. */
void rs_slice_stacks(struct rs_scanner *rows, size_t process, struct rs_span time,
                     rs_slice_taker *take, void *context);
