/* For reading back what was written. Any thread. */
#pragma once

#include "format/schema.h"

/* A checksum of a column's rows from `first`, as the file holds them. Those of the parts add up to
 * that of the whole, however it is cut. It is never stored. */
uint64_t rs_column_sum(const void *values, enum rs_file_type type, int64_t first, int64_t count);
