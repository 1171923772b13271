/* From an instruction of a kernel to its line. CUPTI needs the module's binary for that, and shows
 * it only in callbacks. Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Copies the binary if it has line information. CUPTI shows it again at each launch, so only the
 * first call for a module's id reads it. */
void rs_lines_keep(uint32_t id, const char *binary, size_t size);

struct rs_source_line {
    int32_t file, line; /* a string number; both are 0 where they are not known */
};

/* A look-up is slow, so one that is not remembered is made only before the deadline, which is by
 * the monotonic clock. */
struct rs_source_line rs_lines_find(uint64_t module, const char *function, uint64_t address,
                                    int64_t deadline_ns);
