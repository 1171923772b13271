#include "host/python.h"

#include "base/numbers.h"
#include "host/peek.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST = 10, FIRST_WITH_TABLE = 13, NEWEST = 14, MOST_THREADS = 1024, FRAME_BYTES = 112 };

/* From 3.13 on, the runtime begins with a table of its offsets, and these are places in that. */
/* clang-format off */
static const struct rs_python_layout layouts[] = {
    /*   interpreter and thread     frames                  code objects             strings */
    {10, 8,  8,   176, 48, 24,      8,  24,  32,  96,  0,   104, 112, 40,  120, 0,   48, 72},
    {11, 16, 8,   152, 56, 8,       16, 48,  32,  56,  68,  112, 128, 72,  136, 184, 48, 72},
    {12, 72, 8,   136, 56, 0,       0,  8,   0,   56,  70,  112, 128, 68,  136, 192, 40, 56},
    {13, 72, 168, 192, 0,  184,     0,  232, 240, 248, 264, 280, 296, 312, 304, 344, 40, 56},
    {14, 72, 192, 216, 0,  208,     0,  256, 264, 272, 288, 320, 336, 352, 344, 384, 40, 56}};
/* clang-format on */
static const struct { size_t state, flag; } collector_places[] = {{80, 576}, {88, 656}};
enum { FREE_THREADED_PLACE = 16 };

struct rs_python_layout rs_python_layout;

static struct {
    void *(*main_interpreter)(void); /* which only reads a variable */
    size_t collecting;               /* the flag's offset in the interpreter, or 0 */
    _Atomic uintptr_t collecting_at;
} python;

static bool take_table(const char *runtime, struct rs_python_layout *layout) {
    const uint64_t *table = (const uint64_t *)runtime;
    if (!runtime || memcmp(runtime, "xdebugpy", sizeof *table) != 0)
        return false;
    size_t *places[] = {&layout->threads,     &layout->next_thread, &layout->thread_id,
                        &layout->top_frame,   &layout->caller,      &layout->code,
                        &layout->instruction, &layout->entry_mark,  &layout->file,
                        &layout->name,        &layout->first_line,  &layout->lines,
                        &layout->instructions};
    for (size_t i = 0; i < RS_COUNT_OF(places); i++)
        *places[i] = table[*places[i] / sizeof *table];
    size_t row = (size_t)layout->minor - FIRST_WITH_TABLE;
    python.collecting = table[collector_places[row].state / sizeof *table] +
                        table[collector_places[row].flag / sizeof *table];
    return !table[FREE_THREADED_PLACE / sizeof *table] &&
           RS_MAX(RS_MAX(layout->caller, layout->code),
                  RS_MAX(layout->instruction, layout->entry_mark)) <=
               FRAME_BYTES - sizeof(uintptr_t);
}

const char *rs_python_find(void) {
    const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    void *main_interpreter = dlsym(RTLD_DEFAULT, "PyInterpreterState_Main");
    const char *runtime = dlsym(RTLD_DEFAULT, "_PyRuntime");
    dlerror();
    const char *version = get_version ? get_version() : NULL;
    long minor = version && strncmp(version, "3.", 2) == 0 ? strtol(version + 2, NULL, 10) : 0;
    if (!main_interpreter || minor < OLDEST || minor > NEWEST)
        return version;
    struct rs_python_layout layout = layouts[minor - OLDEST];
    if (minor >= FIRST_WITH_TABLE && !take_table(runtime, &layout))
        return version;
    rs_python_layout = layout;
    python.main_interpreter = main_interpreter;
    return NULL;
}

uintptr_t rs_python_address(void) {
    return (uintptr_t)python.main_interpreter;
}

/* Before 3.13, the collector's state is known by a pointer to its three generations, which follows
 * them. */
static size_t find_collecting(uintptr_t interpreter) {
    enum { GENERATIONS_BYTES = 72, FLAG_AFTER_POINTER = 104, SEARCHED_WORDS = 256 };
    uintptr_t words[SEARCHED_WORDS];
    size_t count = rs_peek(interpreter, words, sizeof words) / sizeof *words;
    for (size_t i = 0; i < count; i++)
        if (words[i] == interpreter + i * sizeof *words - GENERATIONS_BYTES)
            return i * sizeof *words + FLAG_AFTER_POINTER;
    return 0;
}

uintptr_t rs_python_thread(int id, uintptr_t self) {
    const struct rs_python_layout *layout = &rs_python_layout;
    uintptr_t interpreter = python.main_interpreter ? (uintptr_t)python.main_interpreter() : 0;
    if (interpreter && !python.collecting)
        python.collecting = find_collecting(interpreter);
    python.collecting_at = interpreter && python.collecting ? interpreter + python.collecting : 0;
    uintptr_t thread = interpreter ? rs_peek_word(interpreter + layout->threads) : 0;
    for (int i = 0; thread && i < MOST_THREADS; i++) {
        uintptr_t ids[2] = {0}; /* from 3.11 on, the system's follows */
        rs_peek(thread + layout->thread_id, ids, sizeof ids);
        if (layout->minor > OLDEST ? ids[1] == (uintptr_t)id : self && ids[0] == self)
            return thread;
        thread = rs_peek_word(thread + layout->next_thread);
    }
    return 0;
}

/* Each entry into the interpreter leaves a struct on the native stack. Up to 3.11 those form a
 * chain of their own; later they are frames without code. */
void rs_python_walk(uintptr_t thread, struct rs_python_stack *stack) {
    enum { FIRST_ENTRY_OWNER = 3, TAG_BITS = 3 };
    const struct rs_python_layout *layout = &rs_python_layout;
    int32_t collecting = 0;
    stack->count = 0;
    stack->is_collecting =
        thread && rs_peek(python.collecting_at, &collecting, sizeof collecting) && collecting == 1;
    if (!thread)
        return;
    uintptr_t chain = layout->native_chain ? rs_peek_word(thread + layout->native_chain) : 0;
    uintptr_t frame = rs_peek_word(
        (layout->native_chain && layout->minor > OLDEST ? chain : thread) + layout->top_frame);
    unsigned char bytes[FRAME_BYTES];
    for (size_t placed = 0, left = 2UL * RS_MOST_PYTHON_FRAMES;
         left && stack->count < RS_MOST_PYTHON_FRAMES &&
         rs_peek(frame, bytes, sizeof bytes) == sizeof bytes;
         left--) {
        bool is_entry = layout->minor > 11 && bytes[layout->entry_mark] >= FIRST_ENTRY_OWNER;
        if (!is_entry)
            stack->frames[stack->count++] =
                (struct rs_python_frame){rs_word_in(bytes, layout->code) & ~(uintptr_t)TAG_BITS,
                                         rs_word_in(bytes, layout->instruction), 0};
        bool ends_run =
            layout->minor == OLDEST || (layout->minor == 11 && bytes[layout->entry_mark]);
        for (; (is_entry || ends_run) && placed < stack->count; placed++)
            stack->frames[placed].native = is_entry ? frame : chain;
        if (ends_run)
            chain = rs_peek_word(chain + layout->previous_chain);
        frame = rs_word_in(bytes, layout->caller);
    }
}
