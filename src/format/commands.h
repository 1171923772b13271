/* The files through which `rankscope ctl` steers a job. They are marks in its spool's folder, so
 * only its owner can write them. Any thread.
 *
 *   JOB/.order       the latest command
 *   .answer-ENTRY    beside each spool: its process's answer to that
 *   .copy-ENTRY      for a snapshot, a copy of a spool that lies on another node */
#pragma once

#include "base/spans.h"

#include <stdbool.h>

/* Job and command may be of different releases. Change it with either layout, unless
 * fields are appended for which zeros mean none. */
enum { RS_COMMAND_VERSION = 1 };

enum rs_verb {
    RS_VERB_STATUS,
    RS_VERB_START,
    RS_VERB_STOP,
    RS_VERB_SAMPLE,
    RS_VERB_SNAPSHOT,
    RS_VERB_DETACH
};

/* What all commands so far come to, so that it also reaches a process that missed some. */
enum rs_override { RS_NO_OVERRIDE, RS_FORCED_OPEN, RS_FORCED_CLOSED, RS_DETACHED };

enum { RS_MOST_RANK_SPANS = 256 };

struct rs_command {
    int64_t version, serial;
    int32_t verb, override;
    int64_t duration_ns;
    int64_t wants_copies;
    int64_t rank_spans; /* 0 for all ranks */
    struct rs_span ranks[RS_MOST_RANK_SPANS];
};

enum { RS_ANSWERED_SERIES = 32, RS_ANSWERED_STACK_BYTES = 2560 };

struct rs_nccl_answer {
    char function[32]; /* of the latest launch, or "" */
    int64_t sequence, quiet_ns;
    double share; /* of the last few seconds in NCCL's kernels; -1 if unknown */
    struct rs_answered_series {
        uint64_t communicator;
        int64_t count;
        char function[32];             /* of the last */
    } collectives[RS_ANSWERED_SERIES]; /* of the newest communicators */
};

struct rs_answer {
    int64_t version, serial;
    int64_t for_ns;   /* in the call, or since it */
    double mpi_share; /* of the last few seconds */
    int32_t world_size, peer;
    int32_t sampled_gpus;
    bool recording, in_call, has_gpu;
    char host[256];
    char function[64]; /* its latest MPI call, or "" */
    char trouble[256]; /* why it samples no GPU, or has no copy */
    struct rs_nccl_answer nccl;
    /* A line for each frame, the innermost first: the kind and, in hexadecimal, both addresses of a
     * struct rs_frame_record; and after a tab each its texts, which are empty if they repeat. */
    char stack[RS_ANSWERED_STACK_BYTES];
};

/* Each is allocated, and NULL when out of memory. */
char *rs_command_path(const char *job_folder);
char *rs_answer_path(const char *entry);
char *rs_copy_path(const char *entry);

/* Among a command's ranks, this stands for the process with that spool. It is above all ranks. */
int64_t rs_command_process_key(const char *entry);

bool rs_command_is_for(const struct rs_command *command, int64_t rank);

/* A command or an answer appears whole or not at all. Writing sets errno on failure. Reading leaves
 * zeros if there is none; with another version, only that and the serial number are valid. */
bool rs_control_file_write(const char *path, const void *message, size_t size);
void rs_control_file_read(const char *path, void *message, size_t size);
