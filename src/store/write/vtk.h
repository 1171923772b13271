/* Writes an overview as the group /VTKHDF, which ParaView reads. One thread. */
#pragma once

#include "store/read/overview.h"

/* Into a new file, or else beside what the file holds. Reads it back. */
rs_status rs_vtk_write(const char *path, bool create, const struct rs_overview *overview);
