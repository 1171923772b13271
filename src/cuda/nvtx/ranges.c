#include "cuda/nvtx/ranges.h"

#include "base/lock.h"
#include "base/map.h"
#include "base/vector.h"
#include "preload/interface.h"

#include <pthread.h>
#include <unistd.h>

/* Bounds the memory of a program that opens ranges and never closes them. */
enum { MOST_OPEN_PUSHES = 4096, MOST_OPEN_STARTS = 65536 };

struct stack {
    rs_lock lock; /* contended only by the heartbeat */
    int32_t thread;
    size_t unkept; /* pushes on top that were not stored */
    RS_VECTOR(struct rs_nvtx_record) open;
    struct stack *next;
};

static struct {
    pthread_mutex_t lock;
    pthread_key_t stack_key;
    bool usable;
    int32_t trigger; /* the name of the ranges that open a window, or -1 */
    struct stack *stacks;
    struct rs_map started; /* id to record */
    uint64_t last_id;
} ranges = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void note_edge(int32_t name, bool begins) {
    if (name >= 0 && name == ranges.trigger)
        rankscope_runtime.trigger(RS_TRIGGER_NVTX, begins);
}

static void put_range(const struct rs_nvtx_record *range) {
    if (range->name < 0)
        rankscope_runtime.buffer_drop(range->start);
    else
        rankscope_runtime.buffer_put(rs_table_nvtx, range, sizeof *range);
}

static void record_range(struct rs_nvtx_record *range, bool unfinished) {
    range->duration = rankscope_runtime.ticks() - range->start;
    range->unfinished = (int8_t)unfinished;
    put_range(range);
}

static void close_stack(struct stack *stack) {
    RS_VECTOR_EACH (range, &stack->open) {
        record_range(range, true);
        note_edge(range->name, false);
    }
    rs_vector_free(&stack->open);
}

static bool give(rs_open_row_sink *sink, struct rs_nvtx_record range) {
    range.duration = rankscope_runtime.ticks() - range.start;
    range.unfinished = true;
    return range.name < 0 || sink(rs_table_nvtx, &range, sizeof range);
}

static void give_open_rows(rs_open_row_sink *sink) {
    bool room = true;
    pthread_mutex_lock(&ranges.lock);
    for (struct stack *stack = ranges.stacks; stack && room; stack = stack->next) {
        rs_lock_take(&stack->lock);
        for (size_t i = stack->open.count; room && i-- > 0;)
            room = give(sink, stack->open.items[i]);
        rs_lock_release(&stack->lock);
    }
    for (size_t i = 0; room && i < ranges.started.capacity; i++)
        if (ranges.started.slots[i].key)
            room = give(sink, *(struct rs_nvtx_record *)ranges.started.slots[i].value.pointer);
    pthread_mutex_unlock(&ranges.lock);
}

/* The parent records the ranges that were open. */
static bool after_fork(void) {
    ranges.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ranges.stacks = NULL;
    ranges.started = (struct rs_map){0};
    pthread_setspecific(ranges.stack_key, NULL);
    return true;
}

static void on_thread_exit(void *stack) {
    pthread_mutex_lock(&ranges.lock);
    struct stack **link = &ranges.stacks;
    while (*link != stack)
        link = &(*link)->next;
    *link = (*link)->next;
    pthread_mutex_unlock(&ranges.lock);
    close_stack(stack);
    free(stack);
}

static void prepare_once(void) {
    static const struct rs_collector collector = {.give_open_rows = give_open_rows,
                                                  .after_fork = after_fork};
    ranges.usable = strcmp(rankscope_runtime.version, RS_VERSION) == 0 &&
                    rankscope_runtime.prepare() && rs_is_running(rankscope_runtime.state()) &&
                    pthread_key_create(&ranges.stack_key, on_thread_exit) == 0;
    if (!ranges.usable)
        return;
    const char *trigger = rankscope_runtime.prepare()->trigger_range;
    ranges.trigger = trigger ? rankscope_runtime.string(trigger) : -1;
    rankscope_runtime.register_collector(RS_COLLECTOR_NVTX, &collector);
}

bool rs_range_prepare(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_once);
    return ranges.usable;
}

static void report_overflow(void) {
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&reported))
        rankscope_runtime.problem(
            RS_GAP_OTHER, rankscope_runtime.ticks(),
            "some NVTX ranges are not recorded: too many are open, or memory is short");
}

/* NULL when nothing is being recorded. */
static struct stack *own_stack(void) {
    if (!rs_is_running(rankscope_runtime.state()))
        return NULL;
    struct stack *stack = pthread_getspecific(ranges.stack_key);
    if (!stack && (stack = calloc(1, sizeof *stack))) {
        stack->thread = gettid();
        pthread_setspecific(ranges.stack_key, stack);
        pthread_mutex_lock(&ranges.lock);
        stack->next = ranges.stacks;
        ranges.stacks = stack;
        pthread_mutex_unlock(&ranges.lock);
    }
    if (!stack)
        report_overflow();
    return stack;
}

static struct rs_nvtx_record open_range(const struct stack *stack, int32_t domain, int32_t name,
                                        int depth) {
    return (struct rs_nvtx_record){.start = rankscope_runtime.ticks(),
                                   .name = name,
                                   .domain = domain,
                                   .depth = (int16_t)depth,
                                   .thread = stack->thread};
}

void rs_range_mark(int32_t domain, int32_t name) {
    struct stack *stack = own_stack();
    if (!stack)
        return;
    struct rs_nvtx_record mark = open_range(stack, domain, name, RS_NVTX_MARK);
    put_range(&mark);
}

/* Each domain nests on its own. */
static struct rs_nvtx_record *innermost(const struct stack *stack, int32_t domain) {
    for (size_t i = stack->open.count; i-- > 0;)
        if (stack->open.items[i].domain == domain)
            return &stack->open.items[i];
    return NULL;
}

int rs_range_push(int32_t domain, int32_t name) {
    struct stack *stack = own_stack();
    if (!stack)
        return -1;
    note_edge(name, true);
    rs_lock_take(&stack->lock);
    const struct rs_nvtx_record *outer = innermost(stack, domain);
    int depth = outer ? outer->depth + 1 : 0;
    bool kept = !stack->unkept && stack->open.count < MOST_OPEN_PUSHES &&
                rs_vector_push(&stack->open, open_range(stack, domain, name, depth)) == RS_OK;
    stack->unkept += !kept;
    rs_lock_release(&stack->lock);
    if (!kept) {
        note_edge(name, false);
        report_overflow();
    }
    return depth;
}

int rs_range_pop(int32_t domain) {
    struct stack *stack = own_stack();
    if (!stack)
        return -1;
    rs_lock_take(&stack->lock);
    struct rs_nvtx_record *range = innermost(stack, domain);
    int depth = range ? range->depth : -1;
    int32_t name = range && !stack->unkept ? range->name : 0;
    if (stack->unkept) {
        stack->unkept--;
    } else if (range) {
        record_range(range, false);
        size_t later = (size_t)(stack->open.items + --stack->open.count - range);
        memmove(range, range + 1, later * sizeof *range);
    }
    rs_lock_release(&stack->lock);
    note_edge(name, false);
    return depth;
}

uint64_t rs_range_start(int32_t domain, int32_t name) {
    struct stack *stack = own_stack();
    struct rs_nvtx_record *range = stack ? malloc(sizeof *range) : NULL;
    if (stack && !range)
        report_overflow();
    if (!range)
        return 0;
    note_edge(name, true);
    *range = open_range(stack, domain, name, RS_NVTX_START_END);
    pthread_mutex_lock(&ranges.lock);
    uint64_t id = ++ranges.last_id;
    struct rs_map_slot *slot =
        ranges.started.count < MOST_OPEN_STARTS ? rs_map_insert(&ranges.started, id) : NULL;
    if (slot)
        slot->value.pointer = range;
    pthread_mutex_unlock(&ranges.lock);
    if (!slot) {
        free(range);
        note_edge(name, false);
        report_overflow();
    }
    return id;
}

void rs_range_end(uint64_t id) {
    if (!id || !rs_is_running(rankscope_runtime.state()))
        return;
    pthread_mutex_lock(&ranges.lock);
    struct rs_map_slot *slot = rs_map_find(&ranges.started, id);
    struct rs_nvtx_record *range = slot ? slot->value.pointer : NULL;
    if (slot)
        rs_map_remove(&ranges.started, slot);
    pthread_mutex_unlock(&ranges.lock);
    if (range) {
        record_range(range, false);
        note_edge(range->name, false);
    }
    free(range);
}
