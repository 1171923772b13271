/* A trace as an OTF2 archive, for Vampir and Scalasca. One thread. */
#pragma once

#include "store/read/reader.h"

/* Writes traces.otf2 and its files into the folder, which is empty. If that fails it exits, with
 * a message that calls the folder `name`. */
rs_status rs_export_otf2(const struct rs_trace *trace, const char *folder, const char *name);
