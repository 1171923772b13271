/* The checks of `rankscope doctor`. Where they can, they profile a real program rather than guess
 * from what is installed. One thread. */
#pragma once

#include "base/status.h"

#include <stdbool.h>

enum rs_check_result { RS_CHECK_OK, RS_CHECK_UNTESTED, RS_CHECK_WARNING, RS_CHECK_FAULT };

/* Prints one check's result. `remedy` may be NULL. Returns whether it is RS_CHECK_OK. */
bool rs_doctor_say(const char *subject, enum rs_check_result result, const char *remedy,
                   const char *format, ...) RS_PRINTF(4);

/* Fails if a fault has been printed. */
rs_status rs_doctor_status(void);

/* Each prints a line or more. `folder` is an empty one for trial runs, or NULL for no trials. */
bool rs_doctor_check_install(void);
bool rs_doctor_check_mpi(const char *folder); /* whether a job of two ranks gets its file */
void rs_doctor_check_gpu(const char *folder);
void rs_doctor_check_clock(void);

/* Tries the file system of `place`, with a job if `with_job`. `spool` may be NULL. A place that the
 * user has not `named` may be one that no job will use. */
void rs_doctor_check_output(const char *place, bool named, const char *spool, bool with_job);
