/* Finds the spools in a job's or a family's folder, and which of them are still being written.
 * One thread. */
#pragma once

#include "base/vector.h"
#include "format/heartbeat.h"

struct rs_found {
    char *path;
    int rank;
    bool in_family;

    /* Set by rs_survey_examine(). */
    enum { RS_FOUND_READABLE, RS_FOUND_ELSEWHERE, RS_FOUND_UNREADABLE } state;
    bool live;          /* for certain */
    bool has_ended;     /* likewise: nothing more will be written to it */
    bool job_has_ended; /* as far as this spool tells: nor will its process or family do more */
    bool is_root;
    int world_size;
    int64_t birth;

    /* For its own use. */
    bool undecided;
    int64_t serial;
};
typedef RS_VECTOR(struct rs_found) rs_survey;

/* Appends what the folder holds: the ranks' spools by rank, then the families' by rank. */
rs_status rs_survey_list(const char *folder, rs_survey *survey);
void rs_survey_sort(rs_survey *survey);

/* The newest run in `from`, or with NULL in the output's spool; `from` may be the run itself. Fills
 * `folder` with its absolute path, and `survey` with what is there. */
rs_status rs_survey_find_run(const char *output, const char *from, bool quietly, rs_bytes *folder,
                             rs_survey *survey);

/* Reads the heartbeats. Takes a moment where one may still be beating, and a few seconds where a
 * rank's is, since killed ranks may linger. `at_exit` means that the caller is of the job. */
void rs_survey_examine(rs_survey *survey, bool at_exit);

/* The same, without waiting to see which are live. */
void rs_survey_glance(rs_survey *survey);

/* After either: whether the job in that folder is certainly over, and all its spools are here. */
bool rs_survey_is_over(const rs_survey *survey, const char *job_folder);

/* The first that is in this state, or NULL. */
const struct rs_found *rs_survey_first(const rs_survey *survey, int state);
const struct rs_found *rs_survey_first_live(const rs_survey *survey, bool families_too);

void rs_survey_free(rs_survey *survey);
