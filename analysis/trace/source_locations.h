/* Finds the sites of a trace in the source, with libdw. One thread. */
#pragma once

#include "store/read/reader.h"

/* Each part is NULL, or 0, where it is not known. */
struct rs_source_location {
    char *function, *file;
    int line;
};

/* By row of /sites. */
struct rs_source_location *rs_source_locations_find(const struct rs_trace *trace);
void rs_source_locations_free(const struct rs_trace *trace, struct rs_source_location *locations);
