/* Reads a file that may be gzipped. Each belongs to one thread. */
#pragma once

#include "base/status.h"

#include <stddef.h>
#include <zlib.h>

/* NULL on failure. Close it with gzclose(). */
gzFile rs_stream_open(const char *path);

/* `size` is the room, and then what was read: 0 at the end. Fails for damaged compression. */
rs_status rs_stream_read(gzFile stream, void *bytes, size_t *size);

/* The length of a byte-order mark at the start, or 0. */
size_t rs_byte_order_mark(const void *bytes, size_t size);
