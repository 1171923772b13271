/* The file under its temporary name, and its step to the final one. For writer 0. */
#pragma once

#include "store/write/writer.h"

/* Creates it if there is room, with a name that no other writer has, and removes what killed
 * writers of the job have left. Returns its allocated path, or NULL. */
char *rs_temporary_create(const struct rs_write_request *request, int64_t spool_bytes);

rs_status rs_temporary_publish(const struct rs_write_request *request, const char *path,
                               int64_t start_unix_ns, char **written);

/* Whether that is the output, or one of the names that the job's file gets in its place. */
bool rs_is_name_for(const char *path, const char *output, const char *job);

/* Tells the user where the file is: always if that is not where they asked. */
void rs_write_announce(const char *output, const char *written, bool wanted);
