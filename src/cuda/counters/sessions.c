#include "cuda/counters/sessions.h"

#include "base/lock.h"
#include "cuda/control/idle_context.h"
#include "cuda/control/launch_gate.h"
#include "cuda/control/tracing.h"
#include "cuda/cupti/client.h"
#include "cuda/cupti/devices.h"
#include "preload/interface.h"

#include <stdio.h>

enum { MOST_SESSIONS = 64 };

#define BUSY_TIMEOUT_NS (5 * RS_SECOND)
/* Trying to close one holds launches back, so a failure is followed by a rest that doubles. */
#define FIRST_REST_NS (2 * RS_SECOND)

#define FROZEN "CUPTI no longer announces a thread's launches, so sampling cannot start or stop"

/* Whoever makes a session busy has it alone. A refusal lasts until the instrument is not wanted. */
enum state { CLOSED, BUSY, OPEN, REFUSED };

static struct slot {
    struct rs_counter_session session; /* first, so that it has the slot's address */
    _Atomic CUcontext context;         /* NULL in a vacant slot */
    const struct rs_instrument *instrument;
    _Atomic enum state state;
    struct rs_descriptor host_lock;
    atomic_int attempts; /* that have failed, to open it or to close it */
    bool has_failed;
    bool sees_all;            /* each launch that is under way has passed the gate */
    int64_t resting_until_ns; /* the control thread's */
} slots[MOST_SESSIONS];

static struct {
    rs_lock lock;
    char text[RS_MESSAGE_BYTES];
    uint64_t reported; /* its hash */
} trouble;

static atomic_int failed_shuts; /* in a row; each has held a launch back */

#if !RS_WITH_COUNTERS
const struct rs_instrument *const rs_counters = NULL, *const rs_pm_sampling = NULL;
#endif

const struct rs_instrument *rs_counter_sessions_wanted(void) {
    const struct rs_options *options = rankscope_runtime.prepare();
    if (rs_client_phase != RS_CLIENT_ATTACHED)
        return NULL;
    if (options->metrics)
        return rs_counters;
    if (rankscope_runtime.state() != RS_RECORDING)
        return NULL;
    return options->sample_metrics                                          ? rs_pm_sampling
           : options->pc_sampling || rankscope_runtime.samples_on_command() ? rs_pc_sampling
                                                                            : NULL;
}

void rs_counter_sessions_warn(const struct rs_instrument *instrument) {
    char text[RS_MESSAGE_BYTES];
    snprintf(text, sizeof text, "no %s: %.800s. Tracing goes on", instrument->product,
             rs_failure());
    uint64_t hash = rs_hash_text(0, text);
    rs_lock_take(&trouble.lock);
    snprintf(trouble.text, sizeof trouble.text, "%s", rs_failure());
    bool is_new = hash != trouble.reported;
    trouble.reported = hash;
    rs_lock_release(&trouble.lock);
    if (is_new)
        rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(), text);
}

static bool seize(struct slot *slot, enum state from) {
    return atomic_compare_exchange_strong(&slot->state, &from, BUSY);
}

static void release(struct slot *slot, enum state to) {
    slot->instrument->close(&slot->session);
    rs_tracing_release();
    rs_descriptor_close(&slot->host_lock);
    slot->attempts = 0;
    slot->has_failed = false;
    slot->state = to;
}

static rs_status await_moment(struct slot *slot) {
    if (!slot->instrument->drain)
        return RS_OK;
    if (slot->sees_all || rs_gate_sees_all)
        return rs_await_idleness(slot->context, slot->attempts);
    slot->sees_all = rs_await_unseen_launches(slot->context, slot->attempts) == RS_OK;
    return slot->sees_all ? RS_OK : RS_FAILED;
}

static void open_slot(struct slot *slot, const struct rs_instrument *instrument) {
    CUdevice device = 0;
    char uuid[RS_UUID_BYTES];
    slot->instrument = instrument;
    if (rs_cuda.cuCtxGetDevice(&device) != CUDA_SUCCESS ||
        !rs_device_uuid((uint32_t)device, uuid)) {
        rs_failure_set("the driver did not say which GPU is in use");
    } else if (!(slot->host_lock = rs_device_lock("counters", uuid)).is_open) {
        rs_failure_set("another rank or context on the same GPU owns its counters");
    } else if (await_moment(slot) != RS_OK) {
        rs_descriptor_close(&slot->host_lock);
        if (++slot->attempts < RS_IDLE_TRIES) {
            slot->state = CLOSED;
            return;
        }
    } else {
        slot->attempts = 0;
        rs_tracing_hold();
        slot->session = (struct rs_counter_session){slot->context, device, -1, NULL};
        if (instrument->open(&slot->session) == RS_OK)
            slot->state = OPEN;
        else
            rs_counter_session_fail(&slot->session);
        return;
    }
    rs_counter_sessions_warn(instrument);
    slot->attempts = 0;
    slot->state = REFUSED;
}

static struct slot *find_slot(CUcontext context) {
    for (struct slot *slot = slots; slot < slots + MOST_SESSIONS; slot++)
        if (slot->context == context)
            return slot;
    return NULL;
}

/* A copy that blocks inside the gate may be waiting for the very launches that are held back. */
static bool shut_gate(const struct rs_instrument *instrument) {
    if (failed_shuts >= RS_IDLE_TRIES || rs_gate_leaks)
        return false;
    if (rs_gate_shut()) {
        failed_shuts = 0;
        return true;
    }
    if (++failed_shuts == RS_IDLE_TRIES) {
        rs_failure_set("another thread stayed inside a copy or a launch");
        rs_counter_sessions_warn(instrument);
    }
    return false;
}

struct rs_counter_session *rs_counter_sessions_before_launch(CUcontext context) {
    const struct rs_instrument *instrument = rs_counter_sessions_wanted();
    struct slot *slot = instrument ? find_slot(context) : NULL;
    if (instrument && (!slot || slot->state == CLOSED) && shut_gate(instrument)) {
        if (!(slot = find_slot(context)) && (slot = find_slot(NULL)))
            slot->context = context;
        /* The sample, or the recording, may have ended while this thread waited for the gate. */
        if (slot && seize(slot, CLOSED)) {
            if (instrument == rs_counter_sessions_wanted() && rs_tracing_is_whole())
                open_slot(slot, instrument);
            else
                slot->state = CLOSED;
        }
        rs_gate_open();
    }
    /* One that is busy may be being opened, behind the gate. */
    return slot && slot->state != REFUSED ? &slot->session : NULL;
}

bool rs_counter_session_is_open(const struct rs_counter_session *session) {
    return ((const struct slot *)session)->state == OPEN;
}

void rs_counter_session_fail(struct rs_counter_session *session) {
    struct slot *slot = (struct slot *)session;
    rs_counter_sessions_warn(slot->instrument);
    release(slot, REFUSED);
}

void rs_counter_sessions_forget(CUcontext context) {
    struct slot *slot = context ? find_slot(context) : NULL;
    if (!slot)
        return;
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + BUSY_TIMEOUT_NS;
    while (!seize(slot, CLOSED) && !seize(slot, REFUSED)) {
        if (seize(slot, OPEN))
            release(slot, CLOSED);
        else if (rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
            rs_sleep_ns(RS_MS);
        else
            return;
    }
    slot->sees_all = false;
    slot->context = NULL;
    slot->attempts = 0;
    slot->state = CLOSED;
}

static bool is_rested(const struct slot *slot) {
    return rs_clock_ns(CLOCK_MONOTONIC) >= slot->resting_until_ns;
}

/* CUPTI may need the session's context to be the thread's current one. */
static void service(struct slot *slot, bool is_wanted, bool is_last_chance) {
    CUcontext context = slot->session.context;
    bool is_pushed = rs_cuda.cuCtxPushCurrent_v2(context) == CUDA_SUCCESS;
    const struct rs_instrument *instrument = slot->instrument;
    slot->session.gpu = rs_device_number((uint32_t)slot->session.ordinal);
    if (!slot->has_failed && instrument->drain &&
        instrument->drain(&slot->session, is_last_chance) != RS_OK) {
        rs_counter_sessions_warn(instrument);
        slot->has_failed = true;
    }
    bool closes = is_last_chance || ((!is_wanted || slot->has_failed) && is_rested(slot));
    if (closes && (instrument->drain ? rs_shut_gate_when_idle(context) == RS_OK : rs_gate_shut())) {
        release(slot, slot->has_failed ? REFUSED : CLOSED);
        rs_gate_open();
    } else {
        if (closes) {
            int failures = slot->attempts++;
            slot->resting_until_ns =
                rs_clock_ns(CLOCK_MONOTONIC) + (FIRST_REST_NS << RS_MIN(failures, 16));
        }
        slot->state = OPEN;
    }
    if (is_pushed)
        rs_cuda.cuCtxPopCurrent_v2(&context);
}

bool rs_counter_sessions_service(bool close_all) {
    const struct rs_instrument *wanted = rs_counter_sessions_wanted();
    bool any_open = false;
    for (struct slot *slot = slots; slot < slots + MOST_SESSIONS; slot++) {
        if (!wanted && seize(slot, REFUSED))
            slot->state = CLOSED;
        /* Counters have nothing to empty, and a busy session would cost a launch its row. */
        if ((close_all || !wanted || wanted->drain) && seize(slot, OPEN))
            service(slot, wanted, close_all);
        any_open |= slot->state == OPEN || slot->state == BUSY;
    }
    if (!wanted) {
        failed_shuts = 0;
        rs_lock_take(&trouble.lock);
        *trouble.text = '\0';
        rs_lock_release(&trouble.lock);
    }
    return any_open;
}

void rs_counter_sessions_end(void) {
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + BUSY_TIMEOUT_NS;
    for (const struct slot *slot = slots; slot < slots + MOST_SESSIONS; slot++)
        while (slot->state == BUSY && rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
            rs_sleep_ns(RS_MS);
    rs_counter_sessions_service(true);
}

void rs_counter_sessions_freeze(void) {
    if (!atomic_exchange(&rs_gate_leaks, true))
        rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(),
                                  FROZEN ". Tracing goes on");
}

void rs_counter_sessions_after_fork(void) {
    for (struct slot *slot = slots; slot < slots + MOST_SESSIONS; slot++)
        rs_descriptor_close(&slot->host_lock);
}

bool rs_counter_sessions_are_overdue(void) {
    bool any_open = false;
    for (const struct slot *slot = slots; slot < slots + MOST_SESSIONS; slot++)
        any_open |= slot->state == OPEN && is_rested(slot);
    return any_open && !rs_counter_sessions_wanted();
}

void rs_counter_sessions_answer(struct rs_answer *answer) {
    const struct rs_options *options = rankscope_runtime.prepare();
    bool is_taken = options->metrics || options->sample_metrics;
    answer->has_gpu = true;
    for (const struct slot *slot = slots; !is_taken && slot < slots + MOST_SESSIONS; slot++)
        answer->sampled_gpus += slot->state == OPEN;
    rs_lock_take(&trouble.lock);
    snprintf(answer->trouble, sizeof answer->trouble, "%.255s",
             is_taken        ? "--metrics or --sample-metrics has the GPU's counters"
             : rs_gate_leaks ? FROZEN
                             : trouble.text);
    rs_lock_release(&trouble.lock);
}
