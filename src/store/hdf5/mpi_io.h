/* Decides whether MPI-IO can write the file here. Once it has begun there is no way back: it hangs
 * or aborts the job where locks fail, and obeys whatever hints a site has set for other files. */
#pragma once

#include "team/team.h"

/* Collective. `path` is the file, which writer 0 has made. The failure says what speaks against
 * it. */
rs_status rs_mpi_io_check(const struct rs_team *team, const char *path);

/* The same for one process, which need not have started MPI. */
rs_status rs_mpi_io_check_alone(const char *path);

/* The hints to open it with, which override the site's. The caller frees them. */
MPI_Info rs_mpi_io_hints(void);
