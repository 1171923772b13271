#include "host/call_tree.h"

#include "base/hash.h"
#include "base/set.h"
#include "host/python_code.h"
#include "runtime/journal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    /* After the first so many, a frame must be seen several times to get a number. A sample then
     * counts for its nearest caller that has one. */
    FREE_FRAMES = 1500,
    LEAST_SIGHTINGS = 3,
    MOST_FRAMES = 1 << 15,
    SIGHTING_SLOTS = 1 << 16,
    /* Of the native frames below one of Python's, so many are kept at either end. */
    OUTER_NATIVE = 2,
    INNER_NATIVE = 4
};

struct node {
    struct rs_frame_record record;
    int32_t name, path; /* in `texts` */
};

static struct tree {
    struct rs_map numbers; /* by the hash of a path of calls */
    RS_VECTOR(struct node) nodes;
    struct rs_set texts;
    size_t misses;
} tree;

static uint8_t sightings[SIGHTING_SLOTS];

/* Where a stack has got to. */
struct descent {
    uint64_t path;
    int32_t frame;
    bool is_cut;
};

struct step {
    uint64_t key;
    const char *name, *path;
    struct rs_frame_record record;
};

static bool is_worth_a_number(uint64_t path) {
    if (tree.nodes.count < FREE_FRAMES)
        return true;
    if (++tree.misses % (SIGHTING_SLOTS / 2) == 0)
        memset(sightings, 0, sizeof sightings);
    uint8_t *count = &sightings[(path >> 1) % SIGHTING_SLOTS];
    *count += *count < LEAST_SIGHTINGS;
    return *count == LEAST_SIGHTINGS && tree.nodes.count < MOST_FRAMES && !rs_journal_is_filling();
}

static int32_t define(uint64_t path, int32_t caller, struct step step) {
    struct node node = {step.record, (int32_t)rs_set_add(&tree.texts, step.name, strlen(step.name)),
                        (int32_t)rs_set_add(&tree.texts, step.path, strlen(step.path))};
    struct rs_map_slot *slot = node.name >= 0 && node.path >= 0 &&
                                       rs_vector_reserve(&tree.nodes, tree.nodes.count + 1) == RS_OK
                                   ? rs_map_insert(&tree.numbers, path)
                                   : NULL;
    if (!slot)
        return -1;
    node.record.name = rs_journal_string(step.name);
    node.record.path = rs_journal_string(step.path);
    node.record.caller = caller;
    rs_journal_put(RS_RECORD_FRAME, &node.record, sizeof node.record);
    tree.nodes.items[tree.nodes.count] = node;
    return (int32_t)(slot->value.number = tree.nodes.count++);
}

static void descend(struct descent *descent, struct step step) {
    descent->path =
        rs_hash_combine(rs_hash_combine(descent->path, step.key), (uint64_t)step.record.address) |
        1;
    const struct rs_map_slot *known = rs_map_find(&tree.numbers, descent->path);
    bool is_new = !known && is_worth_a_number(descent->path) && !descent->is_cut;
    int32_t frame = known    ? (int32_t)known->value.number
                    : is_new ? define(descent->path, descent->frame, step)
                             : -1;
    descent->is_cut |= frame < 0;
    descent->frame = descent->is_cut ? descent->frame : frame;
}

static struct step native_step(const struct rs_native_frame *frame, bool is_exact) {
    const struct rs_module *module = frame->module;
    if (!module)
        return (struct step){0, "", "", {.kind = RS_FRAME_NATIVE}};
    uintptr_t start = frame->function ? frame->function : frame->address;
    return (struct step){module->key,
                         module->build_id,
                         module->path,
                         {.kind = RS_FRAME_NATIVE,
                          .address = (int64_t)((is_exact ? frame->address : start) - module->bias),
                          .function = (int64_t)(start - module->bias)}};
}

static bool is_ours(const struct rs_native_frame *frame) {
    return frame->module &&
           (uintptr_t)is_ours - frame->module->start < frame->module->end - frame->module->start;
}

/* Adds the frames from `outer` down to, and with, `inner`; but none of the interpreter's own. */
static void add_below_python(struct descent *descent, const struct rs_native_frame *outer,
                             const struct rs_native_frame *inner) {
    const struct rs_module *interpreter = rs_module_at(rs_python_address());
    size_t count = 0, seen = 0;
    for (const struct rs_native_frame *frame = inner; frame <= outer; frame++)
        count += frame->module != interpreter;
    for (const struct rs_native_frame *after = outer + 1; after > inner; after--)
        if (after[-1].module != interpreter &&
            (++seen <= OUTER_NATIVE || count - seen < INNER_NATIVE))
            descend(descent, native_step(after - 1, false));
}

/* Stacks grow downwards. What lies outside the outermost frame of Python's only starts it. */
static void add_mixed(struct descent *descent, const struct rs_native_frame *first,
                      const struct rs_native_frame *end, const struct rs_python_stack *python) {
    bool has_begun = false;
    for (size_t i = python->count; i-- > 0;) {
        const struct rs_native_frame *inner = end;
        while (inner > first && python->frames[i].native &&
               inner[-1].stack_pointer > python->frames[i].native)
            inner--;
        if (has_begun && inner < end)
            add_below_python(descent, end - 1, inner);
        end = inner;
        struct rs_python_place place;
        if (!rs_python_place_of(&python->frames[i], &place))
            continue;
        descend(descent, (struct step){place.key,
                                       place.function,
                                       place.file,
                                       {.kind = RS_FRAME_PYTHON, .address = place.line}});
        has_begun = true;
    }
    if (end > first)
        add_below_python(descent, end - 1, first);
}

/* The innermost address changes most, so it may have to do with its function's start. */
static void add_native(struct descent *descent, const struct rs_native_frame *first,
                       const struct rs_native_frame *end) {
    for (; end > first + 1; end--)
        descend(descent, native_step(end - 1, true));
    struct descent exact = *descent;
    descend(&exact, native_step(first, !is_ours(first)));
    if (exact.is_cut)
        descend(descent, native_step(first, false));
    else
        *descent = exact;
}

int32_t rs_call_tree_add(const struct rs_native_stack *native,
                         const struct rs_python_stack *python) {
    const struct rs_native_frame *first = native->frames, *end = first + native->count;
    /* What goes on inside an MPI call is left out. */
    for (const struct rs_native_frame *frame = first; frame < end; frame++)
        first = is_ours(frame) ? frame : first;
    struct descent descent = {.frame = -1};
    if (python->count)
        add_mixed(&descent, first, end, python);
    else if (first < end)
        add_native(&descent, first, end);
    return descent.frame;
}

void rs_call_tree_describe(int32_t frame, char text[RS_ANSWERED_STACK_BYTES]) {
    const struct node *before = NULL;
    for (size_t used = 0; frame >= 0; frame = before->record.caller) {
        const struct node *node = &tree.nodes.items[frame];
        bool repeats = before && before->name == node->name && before->path == node->path;
        size_t room = RS_ANSWERED_STACK_BYTES - used;
        size_t size = (size_t)snprintf(
            text + used, room, "%d %" PRIx64 " %" PRIx64 "\t%s\t%s\n", node->record.kind,
            node->record.address, node->record.function,
            repeats ? "" : (const char *)rs_set_member(&tree.texts, (size_t)node->name, NULL),
            repeats ? "" : (const char *)rs_set_member(&tree.texts, (size_t)node->path, NULL));
        if (size >= room) {
            text[used] = '\0';
            return;
        }
        used += size;
        before = node;
    }
}

void rs_call_tree_after_fork(void) {
    tree = (struct tree){.misses = 0};
}
