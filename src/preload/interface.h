/* All that librankscope_cuda.so may use of the process's one runtime, which lives in
 * librankscope.so. A single exported table keeps our names out of the application's way. */
#pragma once

#include "format/spool.h"
#include "preload/driver_hook.h"
#include "runtime/control.h"
#include "runtime/heartbeat.h"
#include "runtime/windows.h"
#include "system/options.h"

struct rs_runtime_interface {
    const char *version; /* both libraries must be of one build */

    /* Readies the buffers, but starts no thread and makes no file. Call it first. */
    const struct rs_options *(*prepare)(void);
    /* False once recording has failed. */
    bool (*accepts_records)(void);
    /* Starts the runtime if need be; false if nothing can be recorded. */
    bool (*start)(void);
    /* `is_device_memory` is called from any thread that calls MPI. */
    void (*attach)(const struct rs_source *source, bool (*is_device_memory)(const void *));
    void (*take_instantiations)(rs_instantiation_runner *runner); /* see driver_hook.h */
    void (*watch)(enum rs_witness_place place, const struct rs_witness *witness);
    void (*wake)(void);

    int64_t (*ticks)(void);
    struct rs_clock_pair_record (*pair)(enum rs_pair_clock clock, int64_t (*read_ns)(void));
    void (*buffer_put)(enum rs_table_id table, const void *record, size_t size);
    void (*define)(unsigned type, const void *record, size_t size);
    void (*put_row)(unsigned type, const void *record, size_t size);
    void (*buffer_drop)(int64_t start_ticks);
    int32_t (*string)(const char *text);
    int32_t (*name)(const char *text, bool may_refuse);
    void (*attribute)(const char *name, const char *value);
    /* Notes it in the file, and tells the user unless another process has. */
    void (*problem)(enum rs_gap_kind kind, int64_t since_ticks, const char *reason);

    /* See windows.h. */
    bool (*is_open)(void);
    bool (*samples_on_command)(void);
    void (*follow_windows)(rs_tracing_switch *tracing, bool is_on);
    void (*trigger)(enum rs_trigger trigger, bool on);
    void (*end_warm_up)(void);
};

extern const struct rs_runtime_interface rankscope_runtime;
