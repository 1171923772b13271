#include "analysis/trace/source_locations.h"

#include "analysis/support/allocation.h"
#include "analysis/trace/symbols.h"
#include "base/text.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <string.h>
#include <sys/stat.h>

static bool has_build_id(Dwfl_Module *module, const char *wanted) {
    const unsigned char *bytes = NULL;
    GElf_Addr unused;
    int size = RS_MAX(dwfl_module_build_id(module, &bytes, &unused), 0);
    bool same = strlen(wanted) == 2 * (size_t)size;
    for (size_t i = 0; same && i < (size_t)size; i++) {
        char digits[3];
        snprintf(digits, sizeof digits, "%02x", bytes[i]);
        same = strncmp(wanted + 2 * i, digits, 2) == 0;
    }
    return same;
}

/* The symbol table knows only the function that an inlined one ended up in. */
static const char *inlined_function(Dwfl_Module *module, Dwarf_Addr address) {
    Dwarf_Addr bias;
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, &bias), *scopes = NULL;
    int count = unit ? dwarf_getscopes(unit, address - bias, &scopes) : 0;
    const char *name = NULL;
    for (int i = 0; i < count && !name; i++)
        if (dwarf_tag(&scopes[i]) == DW_TAG_inlined_subroutine)
            name = dwarf_diename(&scopes[i]);
    free(scopes);
    return name;
}

static struct rs_source_location locate(Dwfl_Module *module, Dwarf_Addr address) {
    struct rs_source_location location = {0};
    const char *symbol = inlined_function(module, address);
    if (!symbol)
        symbol = dwfl_module_addrname(module, address);
    /* Compilers tell their copies of a function apart by endings such as .0 and .cold. */
    char *stem = symbol ? strndup(symbol, strcspn(symbol, ".")) : NULL;
    char *short_name = stem ? rs_symbol_brief(stem) : NULL;
    free(stem);
    location.function = short_name ? rs_text_utf8(short_name) : NULL;
    free(short_name);
    Dwfl_Line *line = dwfl_module_getsrc(module, address);
    const char *file = line ? dwfl_lineinfo(line, NULL, &location.line, NULL, NULL, NULL) : NULL;
    location.file = file ? rs_text_utf8(file) : NULL;
    return location;
}

/* Locates every site in the same module as `first`, unless that file is gone or was rebuilt. */
static void locate_module(const struct rs_trace *trace, size_t first, bool *done,
                          struct rs_source_location *locations) {
    /* Not dwfl_standard_find_debuginfo, which may ask a server. */
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_build_id_find_debuginfo};
    const int64_t *paths = RS_JOB(trace, sites, module), *ids = RS_JOB(trace, sites, build_id);
    const char *path = trace->strings[paths[first]];
    struct stat facts;
    Dwfl *session =
        stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? dwfl_begin(&callbacks) : NULL;
    Dwfl_Module *module = session ? dwfl_report_elf(session, path, path, -1, 0, true) : NULL;
    bool usable = module && dwfl_report_end(session, NULL, NULL) == 0 &&
                  has_build_id(module, trace->strings[ids[first]]);
    for (size_t site = first; site < (size_t)trace->row_count[rs_table_sites]; site++) {
        if (paths[site] != paths[first] || ids[site] != ids[first])
            continue;
        done[site] = true;
        if (usable)
            locations[site] = locate(module, (Dwarf_Addr)RS_JOB(trace, sites, address)[site]);
    }
    dwfl_end(session);
}

struct rs_source_location *rs_source_locations_find(const struct rs_trace *trace) {
    size_t count = (size_t)trace->row_count[rs_table_sites];
    bool *done = RS_NEW(bool, count);
    struct rs_source_location *locations = RS_NEW(struct rs_source_location, count);
    for (size_t site = 0; site < count; site++)
        if (!done[site])
            locate_module(trace, site, done, locations);
    free(done);
    return locations;
}

void rs_source_locations_free(const struct rs_trace *trace, struct rs_source_location *locations) {
    for (int64_t i = 0; locations && i < trace->row_count[rs_table_sites]; i++) {
        free(locations[i].function);
        free(locations[i].file);
    }
    free(locations);
}
