/* A trace as an OTF2 archive, for Vampir and Scalasca. One thread. */
#pragma once

#include "store/read/reader.h"

/* Writes traces.otf2 and its files into the folder, which is empty. */
rs_status rs_export_otf2(const struct rs_trace *trace, const char *folder);
