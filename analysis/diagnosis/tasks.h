/* The tasks of a farm whose workers get one whenever they ask. Under any change they would be dealt
 * out differently, which a replay of the recorded messages cannot show. One thread. */
#pragma once

#include "analysis/structure/roles.h"

enum rs_task_part { RS_TASK_KERNELS, RS_TASK_REST, RS_TASK_PARTS };

/* From a worker's receive to its next send. */
struct rs_task {
    int64_t start_ns;
    float parts_ns[RS_TASK_PARTS];
    float blocks;
    float pause_ns; /* until its next task */
    int32_t rank;
    int32_t round; /* the collectives that the worker has passed */
};
typedef RS_VECTOR(struct rs_task) rs_tasks;

/* Collective. The first process gets them, by round and then in the order of their starts. */
rs_tasks rs_read_tasks(const struct rs_graph *graph, const struct rs_roles *roles,
                       const struct rs_family *workers);

/* How each part of a task compares with the same on a fast worker, by rank. */
struct rs_slowness {
    double parts[RS_TASK_PARTS];
};

/* The task's length on a fast worker. */
double rs_task_length_ns(const struct rs_task *task, const struct rs_slowness *slowness);

/* Deals the tasks out to whichever worker is free, and returns the sum of the rounds' ends. The
 * workers had the slowness `was`, and now have `now`. Without `pauses`, the master serves each at
 * once. */
double rs_deal_tasks(const rs_tasks *tasks, size_t rank_count, const struct rs_slowness *was,
                     const struct rs_slowness *now, bool longest_first, bool pauses);
