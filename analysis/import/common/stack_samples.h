/* Samples a source's nested calls at a fixed rate, as the recorder samples a thread. One thread. */
#pragma once

#include "analysis/import/common/spool_writer.h"

struct rs_stack_sampler {
    struct rs_spool_writer *spool;
    RS_VECTOR(struct rs_sampled_thread) threads;
    struct rs_map thread_numbers;
};

/* Whether a sample falls into it. Other calls need not be given. */
bool rs_is_sampled(struct rs_span call);

/* A thread's calls come in the order of their starts. `frame` needs no caller. */
void rs_sample_call(struct rs_stack_sampler *sampler, int32_t thread, struct rs_span call,
                    struct rs_frame_record frame);

/* Also samples each thread from the spool's start to its first call, and on to the spool's end. */
void rs_stack_sampler_end(struct rs_stack_sampler *sampler);
