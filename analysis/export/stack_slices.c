#include "analysis/export/stack_slices.h"

#include "analysis/support/allocation.h"

/* A pause of more than so many times a sample's weight ends its slices. */
enum { MOST_WEIGHTS_APART = 3 };

struct sample {
    int64_t thread, frame;
    struct rs_span time;
    size_t shared; /* the outer functions that go on from the sample before it */
};
typedef RS_VECTOR(struct sample) sample_list;
typedef RS_VECTOR(int64_t) function_list; /* the innermost first */

static int by_thread_then_time(const struct sample *a, const struct sample *b) {
    return a->thread != b->thread           ? RS_COMPARE(a->thread, b->thread)
           : a->time.start != b->time.start ? RS_COMPARE(a->time.start, b->time.start)
                                            : RS_COMPARE(a->frame, b->frame);
}

static void list_functions(const struct rs_trace *trace, int64_t frame, function_list *functions) {
    for (functions->count = 0; frame >= 0; frame = RS_JOB(trace, frames, caller)[frame])
        RS_PUSH(functions, RS_JOB(trace, frames, function)[frame]);
}

static void link_samples(const struct rs_trace *trace, sample_list *samples) {
    function_list stacks[2] = {{0}, {0}};
    for (size_t i = 0; i < samples->count; i++) {
        struct sample *sample = &samples->items[i], *before = i ? sample - 1 : NULL;
        const function_list *own = &stacks[i % 2], *earlier = &stacks[1 - i % 2];
        list_functions(trace, sample->frame, &stacks[i % 2]);
        if (!before || before->thread != sample->thread ||
            sample->time.start - before->time.start >
                MOST_WEIGHTS_APART * rs_span_length(before->time))
            continue;
        before->time.end = sample->time.start;
        while (sample->shared < RS_MIN(own->count, earlier->count) &&
               own->items[own->count - 1 - sample->shared] ==
                   earlier->items[earlier->count - 1 - sample->shared])
            sample->shared++;
    }
    rs_vector_free(&stacks[0]);
    rs_vector_free(&stacks[1]);
}

void rs_slice_stacks(struct rs_scanner *rows, size_t process, struct rs_span time,
                     rs_slice_taker *take, void *context) {
    sample_list samples = {0};
    RS_SCAN (rows, process) {
        int64_t start_ns = rs_scanner_span(rows).start,
                weight_ns = RS_MAX(rs_scanner_get(rows, rs_stacks_weight), 0) * RS_US;
        if (start_ns >= time.start && start_ns < time.end)
            RS_PUSH(&samples, (struct sample){rs_scanner_get(rows, rs_stacks_thread),
                                              rs_scanner_get(rows, rs_stacks_frame),
                                              {start_ns, RS_MIN(start_ns + weight_ns, time.end)},
                                              0});
    }
    rs_vector_sort(&samples, by_thread_then_time);
    link_samples(rows->trace, &samples);
    function_list functions = {0};
    RS_VECTOR_EACH (sample, &samples) {
        list_functions(rows->trace, sample->frame, &functions);
        for (size_t depth = sample->shared; depth < functions.count; depth++) {
            const struct sample *last = sample;
            while (last < RS_LAST(&samples) && last[1].shared > depth)
                last++;
            take(context, sample->thread,
                 rows->trace->strings[functions.items[functions.count - 1 - depth]],
                 (struct rs_span){sample->time.start, last->time.end});
        }
    }
    rs_vector_free(&functions);
    rs_vector_free(&samples);
}
