#include "cuda/watch/stream_timer.h"

#include "base/hash.h"
#include "base/numbers.h"

#include <stdatomic.h>

/* Timing one piece takes five calls of the driver. The rates are of each kind. */
enum { MOST_PER_SECOND = 250, LEAST_PER_SECOND = 50, MOST_UNDER_WAY = 512 };

struct account {
    _Atomic int64_t pieces, total_ns, stride_bits;
    int64_t owed;                         /* pieces for which there was no room */
    int64_t counted, counted_ns, busy_ns; /* the control thread's */
};

static struct {
    struct account accounts[RS_TIMED_KINDS];
    _Atomic unsigned long long context; /* its id, plus 1: a handle outlives a reset */
    atomic_bool is_taken, has_ended;

    /* Of the thread that has taken it. */
    struct pair {
        CUevent begin, end;
        struct account *account;
        int64_t weight;
    } pairs[MOST_UNDER_WAY];
    uint64_t begun, done;
    CUstream stream;
} timer;

static void collect(void) {
    for (; timer.done < timer.begun; timer.done++) {
        const struct pair *pair = &timer.pairs[timer.done % MOST_UNDER_WAY];
        float ms = 0;
        CUresult result = rs_cuda.cuEventElapsedTime(&ms, pair->begin, pair->end);
        if (result == CUDA_ERROR_NOT_READY)
            return;
        timer.has_ended |= result != CUDA_SUCCESS;
        pair->account->total_ns += rs_round((double)ms * RS_MS) * pair->weight;
    }
}

/* An event in a capture would become a part of the program's graph. */
static bool record_begin(struct account *account, CUstream stream, int64_t weight) {
    CUstreamCaptureStatus capture;
    if (rs_cuda.cuStreamIsCapturing(stream, &capture) != CUDA_SUCCESS ||
        capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return false;
    collect();
    account->owed += weight;
    struct pair *pair = &timer.pairs[timer.begun % MOST_UNDER_WAY];
    if (timer.has_ended || timer.begun - timer.done == MOST_UNDER_WAY)
        return false;
    timer.has_ended |=
        !pair->begin && (rs_cuda.cuEventCreate(&pair->begin, CU_EVENT_DEFAULT) != CUDA_SUCCESS ||
                         rs_cuda.cuEventCreate(&pair->end, CU_EVENT_DEFAULT) != CUDA_SUCCESS);
    pair->weight = RS_MIN(account->owed, 2 * weight);
    account->owed -= pair->weight;
    pair->account = account;
    timer.stream = stream;
    return !timer.has_ended && rs_cuda.cuEventRecord(pair->begin, stream) == CUDA_SUCCESS;
}

static bool is_first_context(void) {
    unsigned long long id, first = timer.context;
    return rs_cuda.cuCtxGetId(NULL, &id) == CUDA_SUCCESS &&
           (first ? first == id + 1
                  : atomic_compare_exchange_strong(&timer.context, &first, id + 1));
}

/* Ranks that do the same job choose the same pieces, as far as their strides allow. */
bool rs_stream_timer_begin(enum rs_timed_work kind, CUstream stream) {
    struct account *account = &timer.accounts[kind];
    if (!is_first_context())
        return false;
    int64_t stride = INT64_C(1) << account->stride_bits;
    if (timer.has_ended ||
        (rs_hash_combine(0, (uint64_t)account->pieces++) & (uint64_t)(stride - 1)) ||
        atomic_exchange(&timer.is_taken, true))
        return false;
    /* Otherwise a query would break a capture on any other thread. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool has_begun = false;
    if (rs_cuda.cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS) {
        has_begun = record_begin(account, stream, stride);
        rs_cuda.cuThreadExchangeStreamCaptureMode(&mode);
    }
    timer.is_taken = has_begun;
    return has_begun;
}

void rs_stream_timer_end(void) {
    timer.begun += rs_cuda.cuEventRecord(timer.pairs[timer.begun % MOST_UNDER_WAY].end,
                                         timer.stream) == CUDA_SUCCESS;
    timer.is_taken = false;
}

/* Kernels are so many that timing them can hold the host up. So for those, only the time counts in
 * which that was busy, and a job that launches in bursts pays no more during them. But a host that
 * mostly sleeps must still time enough of them to show a slow GPU. */
int64_t rs_stream_timer_total_ns(enum rs_timed_work kind) {
    struct account *account = &timer.accounts[kind];
    int64_t now_ns = rs_clock_ns(CLOCK_MONOTONIC), busy_ns = rs_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    int64_t pieces = account->pieces, passed_ns = now_ns - account->counted_ns, bits = 0;
    double wall_rate = (double)(pieces - account->counted) * 1e9 / (double)RS_MAX(passed_ns, RS_MS);
    if (kind == RS_TIMED_KERNELS)
        passed_ns = RS_MIN(passed_ns, busy_ns - account->busy_ns);
    double rate = (double)(pieces - account->counted) * 1e9 / (double)RS_MAX(passed_ns, RS_MS);
    while (rate > (double)((int64_t)MOST_PER_SECOND << bits) &&
           wall_rate > (double)((int64_t)LEAST_PER_SECOND << (bits + 1)))
        bits++;
    if (pieces > account->counted)
        account->stride_bits = bits;
    account->counted = pieces;
    account->counted_ns = now_ns;
    account->busy_ns = busy_ns;
    return account->total_ns;
}
