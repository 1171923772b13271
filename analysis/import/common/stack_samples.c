#include "analysis/import/common/stack_samples.h"

#include "analysis/support/allocation.h"

#define INTERVAL_NS RS_MS

enum { MOST_SAMPLES = 1 << 21, MOST_DEPTH = 512 };

struct open_call {
    int64_t end_ns;
    int32_t frame;
};

struct rs_sampled_thread {
    int32_t id;
    int64_t first_ns, next_ns; /* the first sample in a call, and the next of any kind */
    RS_VECTOR(struct open_call) calls;
};

static int64_t next_sample(int64_t time_ns) {
    return (time_ns + INTERVAL_NS - 1) / INTERVAL_NS * INTERVAL_NS;
}

bool rs_is_sampled(struct rs_span call) {
    return rs_spool_takes(call) && next_sample(call.start) < call.end;
}

static void sample_frame(struct rs_spool_writer *spool, struct rs_sampled_thread *thread,
                         int32_t frame, int64_t end_ns) {
    for (; thread->next_ns < end_ns && spool->rows[rs_table_stacks] < MOST_SAMPLES;
         thread->next_ns += INTERVAL_NS)
        RS_SPOOL_ROW(spool, stacks,
                     &((struct rs_stacks_record){.start = thread->next_ns,
                                                 .frame = frame,
                                                 .weight = INTERVAL_NS / RS_US,
                                                 .thread = thread->id}));
}

/* The analysis shares all of a thread's time out among its samples. So the time outside the calls
 * needs samples too, or it would be put down to those calls. */
static void sample_until(struct rs_spool_writer *spool, struct rs_sampled_thread *thread,
                         int64_t end_ns) {
    for (; thread->calls.count; thread->calls.count--) {
        const struct open_call *innermost = RS_LAST(&thread->calls);
        sample_frame(spool, thread, innermost->frame, RS_MIN(innermost->end_ns, end_ns));
        if (innermost->end_ns > end_ns)
            return;
    }
    if (thread->next_ns >= end_ns)
        return;
    struct rs_frame_record outside = {.caller = -1, .kind = RS_FRAME_PYTHON};
    outside.name = rs_spool_string(spool, "code that the profiler has not recorded");
    sample_frame(spool, thread, rs_spool_frame(spool, outside), end_ns);
}

void rs_sample_call(struct rs_stack_sampler *sampler, int32_t id, struct rs_span call,
                    struct rs_frame_record frame) {
    int64_t first_ns = next_sample(call.start);
    struct rs_sampled_thread *thread =
        RS_ITEM_AT(&sampler->thread_numbers, rs_map_key32(id), &sampler->threads,
                   (struct rs_sampled_thread){id, first_ns, .next_ns = first_ns});
    if (first_ns < thread->next_ns)
        return;
    sample_until(sampler->spool, thread, first_ns);
    thread->next_ns = first_ns;
    frame.caller = thread->calls.count ? RS_LAST(&thread->calls)->frame : -1;
    if (thread->calls.count < MOST_DEPTH)
        RS_PUSH(&thread->calls,
                (struct open_call){call.end, rs_spool_frame(sampler->spool, frame)});
}

void rs_stack_sampler_end(struct rs_stack_sampler *sampler) {
    struct rs_span time = sampler->spool->time;
    RS_VECTOR_EACH (thread, &sampler->threads) {
        int64_t end_ns = time.end;
        RS_VECTOR_EACH (call, &thread->calls)
            end_ns = RS_MAX(end_ns, call->end_ns);
        sample_until(sampler->spool, thread, end_ns);
        thread->next_ns = time.end ? next_sample(time.start) : thread->first_ns;
        sample_until(sampler->spool, thread, thread->first_ns);
        rs_vector_free(&thread->calls);
    }
    rs_vector_free(&sampler->threads);
    rs_map_free(&sampler->thread_numbers);
}
