#include "base/status.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Not _Thread_local: the preload's thread-local data must stay small enough for the static block
 * that glibc reserves for libraries loaded by dlopen. */
static pthread_key_t failure_key;
static pthread_once_t failure_once = PTHREAD_ONCE_INIT;

static void create_key(void) {
    pthread_key_create(&failure_key, free);
}

void rs_failure_set(const char *format, ...) {
    char text[RS_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    pthread_once(&failure_once, create_key);
    free(pthread_getspecific(failure_key));
    pthread_setspecific(failure_key, strdup(text));
}

const char *rs_failure(void) {
    pthread_once(&failure_once, create_key);
    const char *text = pthread_getspecific(failure_key);
    return text ? text : RS_NO_MEMORY;
}

/* A write to a pipe without a reader, or past a limit on file size, raises a signal that would end
 * the process. */
static void print_without_signals(const char *text) {
    sigset_t raised, previous;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &previous);
    bool has_failed = dprintf(STDERR_FILENO, "rankscope: %s\n", text) < 0;
    if (has_failed && (errno == EPIPE || errno == EFBIG))
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void rs_message(const char *format, ...) {
    char text[2 * RS_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_without_signals(text);
}
