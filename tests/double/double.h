/* A CUDA driver and a CUPTI without a GPU. Work takes the time that the test plants, and its
 * records travel as CUPTI's do. Any thread may call these.
 *
 * DOUBLE_GPUS     the GPUs behind ordinals 0, 1, ...: a digit each, which fills the UUID
 * DOUBLE_INIT_ERROR  what cuInit returns
 * DOUBLE_START_US  how long PC sampling takes to start
 * DOUBLE_VERSION  CUPTI's API version
 * DOUBLE_FAIL     a CUPTI function that fails, or the number of the one call that does; a link
 *                 named "failed" then points at the function's name */
#pragma once

#include <cupti.h>
#include <stdbool.h>
#include <stdint.h>

/* For the test program. Each GPU has one stream. Launching "laborious" takes 2 ms of CPU time, and
 * the subscriber gets only the exit of an "unannounced" launch. */
void double_launch(int ordinal, const char *name, int blocks, int64_t duration_ns);
void double_launch_without_times(int ordinal, const char *name);
void double_copy(int ordinal, int64_t bytes, int64_t duration_ns, bool blocks);
void double_copy_until(const char *path); /* the call blocks until that file is there */
void double_synchronize(int ordinal);
void *double_device_memory(void);
void double_record_event(uint32_t event);
bool double_query_event(uint32_t event); /* it is done when the GPU is idle */
void double_allocate_managed(void);
void double_migrate(int64_t bytes, int64_t duration_ns); /* to GPU 0, and just now */
void double_launch_graph(void);                          /* of nothing */
void double_capture(bool begins);
void double_switch_profiler(bool on);
void double_load_module(const char *source); /* with line information */
void double_destroy_context(void);
bool double_traces(CUpti_ActivityKind kind); /* in the CUPTI double */

/* For the NCCL double. Handles of graphs and nodes are numbers that it chooses. A kernel's length
 * is asked for once its start is known, by double_steady_ns(). */
typedef int64_t double_length(int64_t start_ns);
void double_set_device(int ordinal);
void double_set_stream(
    uintptr_t stream); /* of the next function; not 0 for one beside the others */
void double_join_streams(void);
void double_launch_ex(const char *name, double_length *length, uintptr_t node_if_captured);
void double_instantiate(uintptr_t graph, int nodes, const uintptr_t *originals,
                        const uintptr_t *copies);
void double_run_graph(uintptr_t graph, int nodes, const uintptr_t *copies, const char *name,
                      double_length *length);
void double_nccl_range(const char *name, uint64_t schema, const void *payload, size_t size);
void double_nccl_range_end(void);

/* For the CUPTI double. */

enum { DOUBLE_STREAM = 7 };

struct double_kernel {
    const char *name;
    int blocks;
    uint64_t start, end;
};

extern void (*_Atomic double_callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                       const void *data);
extern void (*_Atomic double_kernel_observer)(const struct double_kernel *kernel);
extern _Atomic bool double_has_started;       /* cuInit has returned */
extern _Atomic int double_launches_under_way; /* between their two callbacks */

void double_profile_module(void);

/* During a capture, while a kernel with "nccl" in its name runs, or from a launch of "await" to one
 * of "release". */
bool double_must_not_synchronize(void);
void double_await_gpu(int ordinal);

/* Every kind of record begins as CUPTI's does. `later` stands for a later version's fields. */
union double_record {
    CUpti_ActivityKind kind;
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpy5 copy;
    CUpti_ActivityMemset4 fill;
    CUpti_ActivityAPI call;
    CUpti_ActivitySynchronization wait;
    CUpti_ActivityCudaEvent event;
    CUpti_ActivityUnifiedMemoryCounter2 pages;
    struct {
        char known[sizeof(CUpti_ActivityKernel9)];
        int64_t done_ns; /* when its work ends, by double_steady_ns() */
    } later;
};

extern void (*_Atomic double_observer)(const union double_record *record);

/* CUPTI's clock is the wall clock. */
uint64_t double_now(void);
int64_t double_steady_ns(void);
