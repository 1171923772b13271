#include "host/unwind.h"

#include "base/map.h"
#include "base/numbers.h"
#include "host/peek.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>

#if RS_WITH_UNWINDER
#include <libunwind.h>

#define TEXT_OF(name) #name
#define SYMBOL_OF(name) TEXT_OF(name)

enum {
    PAGE_BYTES = 4096,
    CACHED_PAGES = 64,
    CACHED_RULES = 2048,
    MOST_FUNCTIONS = 1 << 16,
    MOST_GUESSES = 16
};

/* Its header leaves this one out, though every tool that unwinds a copy needs it. */
typedef int search_table(unw_addr_space_t space, unw_word_t address, unw_dyn_info_t *table,
                         unw_proc_info_t *found, int wants_rules, void *argument);

static struct {
    __typeof__(unw_init_remote) *begin;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    __typeof__(unw_flush_cache) *flush;
    search_table *search;
    unw_addr_space_t space;

    struct rs_map functions; /* from an address to its function's start */
    struct page {
        uintptr_t address;
        unsigned char bytes[PAGE_BYTES];
    } pages[CACHED_PAGES]; /* of modules */
} unwinder;

struct walk {
    const struct rs_capture *capture;
    struct rs_native_stack *stack;
    /* These stand in for the capture's, and `frame_pointer` is 0 while it is not known. */
    uintptr_t program_counter, stack_pointer, frame_pointer;
    bool lacks_frame_pointer;
};

static bool read_module(uintptr_t address, void *to, size_t size) {
    for (size_t part; size; address += part, size -= part, to = (char *)to + part) {
        uintptr_t start = address - address % PAGE_BYTES;
        struct page *page = &unwinder.pages[start / PAGE_BYTES % CACHED_PAGES];
        if (page->address != start)
            page->address =
                rs_module_at(address) && rs_peek(start, page->bytes, PAGE_BYTES) == PAGE_BYTES
                    ? start
                    : 0;
        if (!page->address)
            return false;
        part = RS_MIN(size, start + PAGE_BYTES - address);
        memcpy(to, page->bytes + (address - start), part);
    }
    return true;
}

static bool read_stack(const struct rs_capture *capture, uintptr_t address, uintptr_t *word) {
    size_t offset = address - capture->stack_start;
    if (offset >= capture->stack_bytes || capture->stack_bytes - offset < sizeof *word)
        return false;
    memcpy(word, capture->stack + offset, sizeof *word);
    return true;
}

/* Nothing else is read, since a wrong address could lead into a device's memory. */
static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *word, int writes,
                         void *argument) {
    struct walk *walk = argument;
    size_t offset = address - walk->capture->stack_start;
    (void)space;
    if (offset < RS_MOST_STACK_BYTES)
        walk->stack->needed_bytes = RS_MAX(walk->stack->needed_bytes, offset + sizeof *word);
    return !writes && (read_stack(walk->capture, address, word) ||
                       read_module(address, word, sizeof *word))
               ? 0
               : -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int writes, void *argument) {
    struct walk *walk = argument;
    (void)space;
    if (writes || number < 0 || number >= RS_REGISTERS)
        return -UNW_EBADREG;
    *value = number == RS_PROGRAM_COUNTER ? walk->program_counter
             : number == RS_STACK_POINTER ? walk->stack_pointer
             : number == RS_FRAME_POINTER ? walk->frame_pointer
                                          : walk->capture->registers[number];
    walk->lacks_frame_pointer |= number == RS_FRAME_POINTER && !*value;
    return 0;
}

/* The table that linkers write: four bytes of encodings, two 32-bit numbers, and pairs of such. */
static int find_rules(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *found,
                      int wants_rules, void *argument) {
    enum { UNSIGNED_32 = 0x03, SIGNED_32 = 0x0b, FROM_TABLE = 0x30, PAIR_BYTES = 8 };
    const struct rs_module *module = rs_module_at(address);
    struct {
        uint8_t version, pointer_form, count_form, entry_form;
        uint32_t pointer, count;
    } header;
    if (!module || !module->unwind_table ||
        !read_module(module->unwind_table, &header, sizeof header) ||
        (header.pointer_form & 7) != UNSIGNED_32 || header.count_form != UNSIGNED_32 ||
        header.entry_form != (FROM_TABLE | SIGNED_32))
        return -UNW_ENOINFO;
    unw_dyn_info_t table = {
        .start_ip = module->start,
        .end_ip = module->end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = module->unwind_table,
                  .table_len = (unw_word_t)header.count * PAIR_BYTES / sizeof(unw_word_t),
                  .table_data = module->unwind_table + sizeof header}};
    return unwinder.search(space, address, &table, found, wants_rules, argument);
}

static void put_rules(unw_addr_space_t space, unw_proc_info_t *rules, void *argument) {
    (void)space, (void)rules, (void)argument;
}

static int find_no_list(unw_addr_space_t space, unw_word_t *list, void *argument) {
    (void)space, (void)argument;
    *list = 0;
    return -UNW_ENOINFO;
}

bool rs_unwind_open(void) {
    static unw_accessors_t accessors = {find_rules, put_rules, find_no_list, access_memory,
                                        .access_reg = access_register};
    void *library = dlopen("libunwind-" SYMBOL_OF(UNW_TARGET) ".so.8", RTLD_NOW | RTLD_LOCAL);
    dlerror();
    if (!library)
        return false;
    __typeof__(unw_create_addr_space) *create = dlsym(library, SYMBOL_OF(unw_create_addr_space));
    __typeof__(unw_set_caching_policy) *set_policy =
        dlsym(library, SYMBOL_OF(unw_set_caching_policy));
    __typeof__(unw_set_cache_size) *set_size = dlsym(library, SYMBOL_OF(unw_set_cache_size));
    unwinder.begin = dlsym(library, SYMBOL_OF(unw_init_remote));
    unwinder.step = dlsym(library, SYMBOL_OF(unw_step));
    unwinder.get_register = dlsym(library, SYMBOL_OF(unw_get_reg));
    unwinder.flush = dlsym(library, SYMBOL_OF(unw_flush_cache));
    unwinder.search = dlsym(library, SYMBOL_OF(UNW_OBJ(dwarf_search_unwind_table)));
    dlerror();
    unwinder.functions = (struct rs_map){0};
    unwinder.space =
        create && set_policy && set_size && unwinder.search ? create(&accessors, 0) : NULL;
    if (unwinder.space) {
        set_policy(unwinder.space, UNW_CACHE_GLOBAL);
        set_size(unwinder.space, CACHED_RULES, 0);
    }
    return unwinder.space;
}

static void forget_addresses(void) {
    unwinder.flush(unwinder.space, 0, 0);
    rs_map_free(&unwinder.functions);
    for (size_t i = 0; i < CACHED_PAGES; i++)
        unwinder.pages[i].address = 0;
}

static uintptr_t function_at(struct walk *walk, uintptr_t address) {
    struct rs_map_slot *slot = rs_map_insert(&unwinder.functions, address);
    unw_proc_info_t found;
    if (slot && !slot->value.number)
        slot->value.number =
            1 + (find_rules(unwinder.space, address, &found, 0, walk) == 0 ? found.start_ip : 0);
    return slot ? slot->value.number - 1 : 0;
}

/* Returns whether it has reached the outermost frame. */
static bool add_frames(struct walk *walk) {
    struct rs_native_stack *stack = walk->stack;
    unw_cursor_t cursor;
    int outcome = unwinder.begin(&cursor, unwinder.space, walk) == 0 ? 1 : -1;
    for (bool is_first = true; outcome > 0 && stack->count < RS_MOST_NATIVE_FRAMES;
         is_first = false) {
        unw_word_t address = 0, top = 0;
        unwinder.get_register(&cursor, UNW_REG_IP, &address);
        unwinder.get_register(&cursor, UNW_REG_SP, &top);
        if (address <= PAGE_BYTES)
            break;
        address -= !is_first;
        const struct rs_module *module = rs_module_at(address);
        stack->frames[stack->count++] =
            (struct rs_native_frame){module, address, module ? function_at(walk, address) : 0, top};
        walk->lacks_frame_pointer = false;
        outcome = unwinder.step(&cursor);
    }
    return outcome >= 0 && !walk->lacks_frame_pointer;
}

/* Whether the instruction before that address calls the function, or else calls through a pointer.
 */
static bool may_call(struct walk *walk, uintptr_t after, uintptr_t function, bool is_direct) {
    if (!rs_module_at(after) || !function_at(walk, after - 1))
        return false;
#if defined(__x86_64__)
    enum { DIRECT = 0xe8, INDIRECT = 0xff, LONGEST = 7 };
    unsigned char code[LONGEST], stub[LONGEST];
    int32_t distance;
    if (!read_module(after - LONGEST, code, LONGEST))
        return false;
    memcpy(&distance, code + LONGEST - sizeof distance, sizeof distance);
    uintptr_t target = after + (uintptr_t)(int64_t)distance;
    if (code[LONGEST - 1 - sizeof distance] == DIRECT && rs_module_at(target))
        return is_direct
                   ? target == function
                   : read_module(target, stub, LONGEST) && memmem(stub, LONGEST, "\xff\x25", 2);
    for (size_t i = 0; i + 1 < LONGEST && !is_direct; i++)
        if (code[i] == INDIRECT && (code[i + 1] >> 3 & 7) == 2)
            return true;
    return false;
#else
    return (void)function, is_direct;
#endif
}

/* Tries the words on the stack as the last frame's pointer, which lies before its return address.
 * The stack is full of old frames, so the rest must then lead to where the thread's stacks begin.
 */
static bool guess_frame_pointer(struct walk *walk, uintptr_t root, bool is_direct) {
    struct rs_native_stack *stack = walk->stack;
    const size_t known = stack->count - 1;
    const struct rs_native_frame last = stack->frames[known];
    uintptr_t after;
    int tries = MOST_GUESSES;
    for (uintptr_t at = (last.stack_pointer + 15) / 16 * 16;
         tries && read_stack(walk->capture, at + sizeof after, &after); at += 16) {
        if (after <= PAGE_BYTES || after - walk->capture->stack_start < RS_MOST_STACK_BYTES ||
            !may_call(walk, after, last.function, is_direct))
            continue;
        *walk = (struct walk){walk->capture, stack, last.address, last.stack_pointer, at, false};
        stack->count = known;
        bool is_whole = add_frames(walk);
        const struct rs_native_frame *outermost = &stack->frames[RS_MAX(stack->count, 1) - 1];
        if (is_whole &&
            (outermost->stack_pointer == root || outermost->function == getauxval(AT_ENTRY)))
            return true;
        tries--;
    }
    stack->count = known + 1;
    stack->frames[known] = last;
    return false;
}

static bool unwind_with_library(const struct rs_capture *capture, bool is_stale, uintptr_t *root,
                                struct rs_native_stack *stack) {
    if (!unwinder.space)
        return false;
    if (is_stale || unwinder.functions.count > MOST_FUNCTIONS)
        forget_addresses();
    const uintptr_t *registers = capture->registers;
    struct walk walk = {capture,
                        stack,
                        registers[RS_PROGRAM_COUNTER],
                        registers[RS_STACK_POINTER],
                        registers[RS_FRAME_POINTER],
                        false};
    if (add_frames(&walk) && stack->count > 1)
        *root = stack->frames[stack->count - 1].stack_pointer;
    /* /proc does not give a blocked thread's frame pointer. */
    else if (walk.lacks_frame_pointer && capture->is_blocked && stack->count &&
             !guess_frame_pointer(&walk, *root, true) && !guess_frame_pointer(&walk, *root, false))
        stack->needed_bytes = capture->stack_bytes + 1;
    return true;
}
#else
bool rs_unwind_open(void) {
    return false;
}

static bool unwind_with_library(const struct rs_capture *capture, bool is_stale, uintptr_t *root,
                                struct rs_native_stack *stack) {
    return (void)capture, (void)is_stale, (void)stack, *root = 0, false;
}
#endif

void rs_unwind(const struct rs_capture *capture, uintptr_t *root, struct rs_native_stack *stack) {
    uintptr_t address = capture->registers[RS_PROGRAM_COUNTER];
    stack->count = stack->needed_bytes = 0;
    if (address && !unwind_with_library(capture, rs_modules_refresh(), root, stack))
        stack->frames[stack->count++] = (struct rs_native_frame){
            rs_module_at(address), address, 0, capture->registers[RS_STACK_POINTER]};
}
