/* The readers of other tools' traces. Each adds its source's processes to the job, and leaves them
 * at rest. A failure does not name the path, which must outlive the job. Several threads may read
 * Kineto's or Nsight's files at once. */
#pragma once

#include "analysis/import/common/job.h"

rs_status rs_read_kineto(struct rs_imported_job *job, const char *path);
rs_status rs_read_nsight(struct rs_imported_job *job, const char *path);
rs_status rs_read_otf2(struct rs_imported_job *job, const char *anchor_path);

/* The dumps complete each other, so they are read together. A failure names its file. */
rs_status rs_read_flight_recorder(struct rs_imported_job *job, char *const *paths, size_t count);
