/* Work that a second core does meanwhile. Each is started and awaited by one thread. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* A zeroed one has no work. */
struct rs_background_task {
    pthread_t thread;
    bool is_running;
};

/* Does the work at once if there is no thread to be had. */
static inline void rs_background_task_start(struct rs_background_task *task, void *(*work)(void *),
                                            void *argument) {
    task->is_running = pthread_create(&task->thread, NULL, work, argument) == 0;
    if (!task->is_running)
        work(argument);
}

static inline void rs_background_task_await(struct rs_background_task *task) {
    if (task->is_running)
        pthread_join(task->thread, NULL);
    task->is_running = false;
}
