/* Work that a second core does meanwhile. Each is started and awaited by one thread. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* A zeroed one has no work. */
struct rs_aside {
    pthread_t thread;
    bool is_running;
};

/* Does the work at once if there is no thread to be had. */
static inline void rs_aside_start(struct rs_aside *aside, void *(*work)(void *), void *argument) {
    aside->is_running = pthread_create(&aside->thread, NULL, work, argument) == 0;
    if (!aside->is_running)
        work(argument);
}

static inline void rs_aside_await(struct rs_aside *aside) {
    if (aside->is_running)
        pthread_join(aside->thread, NULL);
    aside->is_running = false;
}
