#include "symbols/module_symbols.h"

#include "base/numbers.h"
#include "base/text.h"
#include "base/vector.h"
#include "format/build_id.h"
#include "symbols/debug_file.h"
#include "symbols/demangle.h"

#include <dwarf.h>
#include <inttypes.h>
#include <setjmp.h>
#include <string.h>

/* The debug information of a larger file may take seconds and gigabytes to unpack. */
#define MOST_DEBUG_BYTES (256 * RS_MIB)

struct function {
    uint64_t start, end;
    const char *name;
    size_t demerit; /* among the names of one function */
};

struct rs_module_symbols {
    Dwfl *session;
    Dwfl_Module *module;
    RS_VECTOR(struct function) functions; /* by address; libdw's own search is linear */
    enum { LINES_UNTRIED, LINES_OPEN, NO_LINES, LINES_BROKEN } lines;
};

static bool is_build(Dwfl_Module *module, const struct stat *file, const char *wanted) {
    const unsigned char *bytes = NULL;
    GElf_Addr unused;
    char own[RS_BUILD_ID_TEXT] = "";
    int size = dwfl_module_build_id(module, &bytes, &unused);
    for (size_t i = 0; size > 0 && i < (size_t)size && 2 * i + 2 < sizeof own; i++)
        sprintf(own + 2 * i, "%02x", bytes[i]);
    if (*wanted && !*own)
        rs_build_id_of_file(file, own);
    return strcmp(own, wanted) == 0;
}

static int by_start(const struct function *a, const struct function *b) {
    return a->start != b->start       ? RS_COMPARE(a->start, b->start)
           : a->demerit != b->demerit ? RS_COMPARE(b->demerit, a->demerit)
                                      : strcmp(b->name, a->name);
}

static void list_functions(struct rs_module_symbols *symbols) {
    for (int i = 1, count = dwfl_module_getsymtab(symbols->module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr start;
        const char *name =
            dwfl_module_getsym_info(symbols->module, i, &symbol, &start, NULL, NULL, NULL);
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_size ||
            symbol.st_shndx == SHN_UNDEF)
            continue;
        size_t demerit = 2 * strspn(name, "_") + (GELF_ST_BIND(symbol.st_info) == STB_LOCAL);
        if (rs_vector_push(&symbols->functions, (struct function){start, start + symbol.st_size,
                                                                  name, demerit}) != RS_OK)
            break;
    }
    rs_vector_sort(&symbols->functions, by_start);
}

struct rs_module_symbols *rs_module_symbols_open(const char *path, const char *build_id) {
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = rs_find_debug_file};
    struct stat facts;
    struct rs_module_symbols *symbols =
        stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? calloc(1, sizeof *symbols) : NULL;
    if (!symbols)
        return NULL;
    symbols->session = dwfl_begin(&callbacks);
    symbols->module =
        symbols->session ? dwfl_report_elf(symbols->session, path, path, -1, 0, true) : NULL;
    if (!symbols->module || dwfl_report_end(symbols->session, NULL, NULL) != 0 ||
        !is_build(symbols->module, &facts, build_id)) {
        rs_module_symbols_close(symbols);
        return NULL;
    }
    list_functions(symbols);
    return symbols;
}

void rs_module_symbols_close(struct rs_module_symbols *symbols) {
    if (!symbols)
        return;
    if (symbols->lines != LINES_BROKEN)
        dwfl_end(symbols->session);
    rs_vector_free(&symbols->functions);
    free(symbols);
}

struct inlined {
    Dwarf_Die unit;
    size_t count;
    struct {
        const char *name, *called_in;
        Dwarf_Word called_at;
    } each[RS_MOST_INLINED - 1];
    const char *file;
    int line;
};

static void note_inlined(Dwarf_Die *scope, struct inlined *inlined) {
    Dwarf_Attribute value;
    Dwarf_Files *files;
    Dwarf_Word file;
    const char *name = dwarf_formstring(dwarf_attr_integrate(scope, DW_AT_linkage_name, &value));
    name = name ? name : dwarf_diename(scope);
    if (!name || inlined->count == RS_COUNT_OF(inlined->each))
        return;
    __typeof__(&inlined->each[0]) call = &inlined->each[inlined->count++];
    call->name = name;
    dwarf_formudata(dwarf_attr(scope, DW_AT_call_line, &value), &call->called_at);
    if (dwarf_formudata(dwarf_attr(scope, DW_AT_call_file, &value), &file) == 0 &&
        dwarf_getsrcfiles(&inlined->unit, &files, NULL) == 0)
        call->called_in = dwarf_filesrc(files, file, NULL, NULL);
}

/* Returns whether one of the scope's children holds the address. */
static bool descend(Dwarf_Die *scope, Dwarf_Addr address, int depth_left, struct inlined *inlined) {
    Dwarf_Die child;
    for (int ends = !depth_left || dwarf_child(scope, &child); !ends;
         ends = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_namespace || tag == DW_TAG_module) &&
            descend(&child, address, depth_left - 1, inlined))
            return true;
        if ((tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine &&
             tag != DW_TAG_lexical_block) ||
            dwarf_haspc(&child, address) != 1)
            continue;
        if (tag == DW_TAG_inlined_subroutine)
            note_inlined(&child, inlined);
        descend(&child, address, depth_left - 1, inlined);
        return true;
    }
    return false;
}

static jmp_buf out_of_memory;

/* libdw would end the process, which may be the user's. */
__attribute__((noreturn)) static void escape(void) {
    longjmp(out_of_memory, 1);
}

static bool open_lines(Dwfl_Module *module) {
    const char *main_file = NULL, *debug_file = NULL;
    struct stat facts;
    Dwarf_Addr bias;
    dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, &main_file, &debug_file);
    Dwarf *debug =
        stat(debug_file ? debug_file : main_file, &facts) == 0 && facts.st_size < MOST_DEBUG_BYTES
            ? dwfl_module_getdwarf(module, &bias)
            : NULL;
    if (debug)
        dwarf_new_oom_handler(debug, escape);
    return debug;
}

static void find_lines(struct rs_module_symbols *symbols, Dwarf_Addr address,
                       struct inlined *inlined) {
    enum { MOST_DEPTH = 64 };
    if (symbols->lines == LINES_UNTRIED)
        symbols->lines = open_lines(symbols->module) ? LINES_OPEN : NO_LINES;
    if (symbols->lines != LINES_OPEN)
        return;
    if (setjmp(out_of_memory)) {
        symbols->lines = LINES_BROKEN;
        return;
    }
    Dwarf_Addr bias;
    Dwarf_Die *unit = dwfl_module_addrdie(symbols->module, address, &bias);
    Dwfl_Line *line = dwfl_module_getsrc(symbols->module, address);
    inlined->file = line ? dwfl_lineinfo(line, NULL, &inlined->line, NULL, NULL, NULL) : NULL;
    if (unit) {
        inlined->unit = *unit;
        descend(unit, address - bias, MOST_DEPTH, inlined);
    }
}

struct rs_code_places rs_module_symbols_find(struct rs_module_symbols *symbols, int64_t address,
                                             bool wants_lines) {
    const struct function *functions = symbols->functions.items;
    size_t after =
        RS_BISECT(i, 0, symbols->functions.count, functions[i].start <= (uint64_t)address);
    struct rs_code_places places = {0};
    struct inlined inlined = {.count = 0};
    if (!after || functions[after - 1].end <= (uint64_t)address)
        return places;
    if (wants_lines)
        find_lines(symbols, (Dwarf_Addr)address, &inlined);
    for (size_t i = 0; i <= inlined.count && places.count == i; i++) {
        bool is_last = i == inlined.count;
        const char *file = is_last ? inlined.file : inlined.each[i].called_in;
        char *name =
            rs_function_of_symbol(i ? inlined.each[i - 1].name : functions[after - 1].name);
        if (name)
            places.each[places.count++] =
                (struct rs_code_place){name, file ? rs_text_utf8(file) : NULL,
                                       is_last ? inlined.line : (int32_t)inlined.each[i].called_at};
    }
    return places;
}

struct rs_code_places rs_name_frame(struct rs_module_symbols *symbols, const char *path,
                                    int64_t address, int64_t function, bool wants_lines) {
    struct rs_code_places places = {0};
    if (symbols)
        places = rs_module_symbols_find(
            symbols, address, wants_lines && address != function && !rs_is_runtime_library(path));
    for (size_t i = 0; i < places.count; i++)
        rs_drop_template_arguments(places.each[i].function);
    if (places.count)
        return places;
    places.each->function = !*path ? strdup("generated code")
                            : *path == '['
                                ? strdup(path)
                                : rs_text_format("%s+0x%" PRIx64, basename(path), function);
    places.count = places.each->function != NULL;
    return places;
}

void rs_code_places_free(struct rs_code_places *places) {
    for (size_t i = 0; i < places->count; i++) {
        free(places->each[i].function);
        free(places->each[i].file);
    }
    places->count = 0;
}

bool rs_is_runtime_library(const char *path) {
    static const char *const names[] = {
        "libc.so",  "libc-",       "libm.so", "libm-",  "libmvec", "libpthread",  "librt.so",
        "librt-",   "libdl.so",    "libdl-",  "ld-",    "[vdso]",  "libstdc++",   "libc++",
        "libgcc_s", "libgfortran", "libgomp", "libomp", "libiomp", "librankscope"};
    return rs_text_begins_with_any(basename(path), names, RS_COUNT_OF(names));
}
