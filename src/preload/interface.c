#include "preload/interface.h"

#include "clock/ticks.h"
#include "host/cpu_use.h"
#include "host/sampler.h"
#include "preload/cupti_guard.h"
#include "runtime/buffer.h"
#include "runtime/control.h"
#include "runtime/journal.h"
#include "runtime/own_claim.h"
#include "runtime/runtime.h"
#include "runtime/windows.h"
#include "watch/sums.h"

static int32_t add_name(const char *text, bool may_refuse) {
    int32_t number = rs_journal_name(text, may_refuse);
    if (rs_journal_is_filling())
        rs_control_wake();
    return number;
}

static bool is_in_mpi(void) {
    const struct rs_collector *mpi = rs_collector_at(RS_COLLECTOR_MPI);
    return mpi->is_in_call && mpi->is_in_call();
}

static bool start(void) {
    bool has_started = rs_runtime_start_for_cuda();
    if (has_started) {
        rs_sampler_start();
        rs_watch_start();
    }
    return has_started;
}

__attribute__((visibility("default"))) const struct rs_runtime_interface rankscope_runtime = {
    .version = RS_VERSION,
    .prepare = rs_runtime_prepare,
    .state = rs_state,
    .start = start,
    .attach = rs_runtime_attach_cuda,
    .is_in_mpi = is_in_mpi,
    .take_instantiations = rs_driver_hook_take_instantiations,
    .take_work = rs_driver_hook_take_work,
    .guard_cupti = rs_cupti_guard_start,
    .register_collector = rs_collector_register,
    .wake = rs_control_wake,
    .ticks = rs_ticks,
    .pair = rs_ticks_pair,
    .buffer_put = rs_buffer_put,
    .define = rs_journal_put,
    .put_row = rs_journal_put_row,
    .buffer_drop = rs_buffer_drop,
    .string = rs_journal_string,
    .name = add_name,
    .name_generation = rs_journal_generation,
    .attribute = rs_journal_attribute,
    .note_thread = rs_collectors_note_thread,
    .note_gpu = rs_cpu_use_note_gpu,
    .claim_place = rs_own_claim_join,
    .problem = rs_runtime_problem,
    .samples_on_command = rs_windows_samples_on_command,
    .announce_window = rs_windows_announce,
    .trigger = rs_windows_trigger,
    .end_warm_up = rs_windows_end_warm_up,
};
