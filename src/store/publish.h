/* The file under its temporary name, and its step to the final one. For writer 0. */
#pragma once

#include "store/writer.h"

/* Creates it if there is room. Returns a descriptor that keeps other writers away until it is
 * closed, or -1. */
int rs_temporary_create(const char *path, int64_t spool_bytes);

rs_status rs_temporary_publish(const struct rs_write_order *order, const char *path, int file,
                               int64_t start_unix_ns, char **written);

/* Tells the user where the file is: always if that is not where they asked. */
void rs_write_announce(const char *output, const char *written, bool wanted);
