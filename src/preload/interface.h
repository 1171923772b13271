/* All that librankscope_cuda.so may use of the process's one runtime, which lives in
 * librankscope.so. A single exported table keeps our names out of the application's way. */
#pragma once

#include "format/spool.h"
#include "preload/driver_hook.h"
#include "runtime/collectors.h"
#include "runtime/state.h"
#include "system/options.h"

/* The other way round: that library answers when NCCL looks in a plug-in for this and a version. */
#define RS_NCCL_PROFILER_PREFIX "ncclProfiler_v"
typedef const void *rs_nccl_look_up(void *library, int version);

struct rs_runtime_interface {
    const char *version; /* both libraries must be of one build */

    /* See runtime.h. Call the first before any other. */
    const struct rs_options *(*prepare)(void);
    bool (*start)(void);
    void (*attach)(bool (*is_device_memory)(const void *));
    void (*problem)(enum rs_gap_kind kind, int64_t since_ticks, const char *reason);

    enum rs_state (*state)(void);
    bool (*is_in_mpi)(void); /* this thread */
    void (*register_collector)(enum rs_collector_id id, const struct rs_collector *collector);
    void (*wake)(void);
    void (*note_thread)(int id);
    void (*note_gpu)(const char *pci_bus); /* see cpu_use.h */

    /* See driver_hook.h and cupti_guard.h. */
    void (*take_instantiations)(rs_driver_runner *runner);
    bool (*take_work)(void *driver, rs_driver_runner *runner);
    bool (*guard_cupti)(void *cupti, bool (*release_subscription)(void));

    /* See ticks.h, buffer.h and journal.h. */
    int64_t (*ticks)(void);
    struct rs_clock_pair_record (*pair)(enum rs_pair_clock clock, int64_t (*read_ns)(void));
    void (*buffer_put)(enum rs_table_id table, const void *record, size_t size);
    void (*define)(unsigned type, const void *record, size_t size);
    void (*put_row)(unsigned type, const void *record, size_t size);
    void (*buffer_drop)(int64_t start_ticks);
    int32_t (*string)(const char *text);
    int32_t (*name)(const char *text, bool may_refuse);
    uint32_t (*name_generation)(void);
    void (*attribute)(const char *name, const char *value);

    void (*claim_place)(uint64_t identity, int size, int place); /* see own_claim.h */

    /* See windows.h. */
    bool (*samples_on_command)(void);
    void (*announce_window)(void);
    void (*trigger)(enum rs_trigger trigger, bool on);
    void (*end_warm_up)(void);
};

extern const struct rs_runtime_interface rankscope_runtime;
