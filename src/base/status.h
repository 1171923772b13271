/* The one status type, and messages to the user. Any thread may call these.
 *
 * The function that finds an error words it with rs_fail(). Printing is left to the top of the
 * call chain, which knows whether this rank speaks for the job. */
#pragma once

#define RS_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum { RS_MESSAGE_BYTES = 1024 };

typedef enum { RS_OK, RS_FAILED } rs_status;

/* Keeps the text as this thread's last failure. The arguments may include rs_failure(). */
void rs_failure_set(const char *format, ...) RS_PRINTF(1);
const char *rs_failure(void);

#define rs_fail(...) (rs_failure_set(__VA_ARGS__), RS_FAILED)
#define RS_NO_MEMORY "out of memory"
#define rs_fail_memory() rs_fail(RS_NO_MEMORY)

/* Prints "rankscope: TEXT" on standard error in one write, past the application's stdio. If that
 * fails, it raises no signal. */
void rs_message(const char *format, ...) RS_PRINTF(1);
