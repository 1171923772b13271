#include "job/output_name.h"

#include "base/numbers.h"
#include "base/vector.h"
#include "job/launcher.h"
#include "system/path.h"

#include <string.h>

enum { MOST_PADDING = 10 }; /* as in Slurm */

static const char *variable_or(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

/* Where there is no job or step, the launch's own id stands in, so that names still differ. */
static const char *value_of(char letter, const char *job) {
    const char *dash = strrchr(job, '-'), *launch = dash ? dash + 1 : job;
    switch (letter) {
    case 'i':
        return job;
    case 'j':
        return variable_or("SLURM_JOB_ID", launch);
    case 's':
        return rs_launcher_step() ? rs_launcher_step() : launch;
    case 'A':
        return variable_or("SLURM_ARRAY_JOB_ID", value_of('j', job));
    case 'a':
        return variable_or("SLURM_ARRAY_TASK_ID", "0");
    case 'r':
        return variable_or("SLURM_RESTART_COUNT", "0");
    case 'x':
        return variable_or("SLURM_JOB_NAME", "job");
    case 'u':
        return variable_or("SLURM_JOB_USER", variable_or("USER", "user"));
    case '%':
        return "%";
    default:
        return NULL;
    }
}

static rs_status append_value(rs_bytes *name, const char *value, size_t width) {
    bool is_number = value[strspn(value, "0123456789")] == '\0';
    rs_status status = RS_OK;
    for (size_t length = strlen(value); is_number && length < width && status == RS_OK; length++)
        status = rs_vector_push(name, '0');
    for (; *value && status == RS_OK; value++)
        status = rs_vector_push(name, *value == '/' ? '_' : *value);
    return status;
}

/* Steps `*at` over one field, or else one character. */
static rs_status expand_next(const char **at, const char *job, rs_bytes *name) {
    const char *letter = *at + 1 + strspn(*at + 1, "0123456789");
    const char *value = **at == '%' ? value_of((char)(*letter == 'J' ? 'j' : *letter), job) : NULL;
    if (!value)
        return rs_vector_push(name, *(*at)++);
    size_t width = RS_MIN(strtoul(*at + 1, NULL, 10), MOST_PADDING);
    *at = letter + 1;
    rs_status status = append_value(name, value, width);
    if (status == RS_OK && *letter == 'J' && getenv("SLURM_JOB_ID"))
        status = rs_vector_push(name, '.') == RS_OK ? append_value(name, value_of('s', job), 0)
                                                    : RS_FAILED;
    return status;
}

char *rs_naming_expand(const char *pattern, const char *job, bool tagged) {
    rs_bytes name = {0};
    rs_status status = RS_OK;
    while (*pattern && status == RS_OK)
        status = expand_next(&pattern, job, &name);
    if (status != RS_OK || rs_vector_push(&name, '\0') != RS_OK)
        rs_vector_free(&name);
    if (!tagged || !name.items)
        return (char *)name.items;
    char *with_tag = rs_path_with_tag((char *)name.items, job);
    rs_vector_free(&name);
    return with_tag;
}
