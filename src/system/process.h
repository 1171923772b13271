/* What the kernel tells of the host, its processes and their threads. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* The start of a file in /proc or /sys, or "". Safe in a signal handler. */
void rs_read_kernel_text(const char *path, char *text, size_t size);

struct rs_host_name {
    char text[256];
};
struct rs_host_name rs_host_name(void);

/* When it started; 0 once it has exited, but not if only its main thread has. Safe in a signal
 * handler. */
int64_t rs_process_birth(int pid);

/* The same by the wall clock, to a hundredth of a second. */
int64_t rs_process_start_ns(int pid);

/* Or 0. */
int rs_process_parent(int pid);

/* Whether the process of that birth has the file open, which also tells when it has run another
 * program. One whose files we cannot list counts as having it open. */
bool rs_process_has_open(int pid, int64_t birth, const struct stat *file);

/* Equal in two processes only if an id means the same process to both: they share a running kernel
 * and a namespace of ids. */
uint64_t rs_process_id_space(void);

/* Whether this process's parent was started with the same value of the variable. */
bool rs_process_inherits(const char *variable);

/* A hash of the word after that option in the process's command line, or 0. */
uint64_t rs_process_hash_option(int pid, const char *option);

/* Of all threads of this process but the calling one. */
int64_t rs_process_others_cpu_ns(void);

/* Returns true once each other thread of this process is asleep, or has run for 10 ms since the
 * call. None is then still preempted in a short piece of work that it began before. */
bool rs_process_await_turns(int64_t timeout_ns);
