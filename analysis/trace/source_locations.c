#include "analysis/trace/source_locations.h"

#include "analysis/support/allocation.h"
#include "symbols/module_symbols.h"

#include <sys/stat.h>

static struct rs_source_location locate(struct rs_module_symbols *symbols, int64_t address) {
    struct rs_code_places places = rs_module_symbols_find(symbols, address, true);
    struct rs_code_place innermost =
        places.count ? places.each[--places.count] : (struct rs_code_place){0};
    rs_code_places_free(&places);
    return (struct rs_source_location){
        .function = innermost.function, .file = innermost.file, .line = innermost.line};
}

/* Without a build id, only the time tells. */
static bool may_be_rebuilt(const struct rs_trace *trace, const char *path, const char *build_id) {
    struct stat facts;
    return !*build_id && stat(path, &facts) == 0 &&
           rs_timespec_ns(facts.st_mtim) > trace->start_unix_ns;
}

/* Locates every site in the same module as `first`, unless that file is gone or was rebuilt. */
static void locate_module(const struct rs_trace *trace, size_t first, bool *done,
                          struct rs_source_location *locations) {
    const int64_t *paths = RS_JOB(trace, sites, module), *ids = RS_JOB(trace, sites, build_id);
    const char *path = trace->strings[paths[first]], *build_id = trace->strings[ids[first]];
    struct rs_module_symbols *symbols =
        may_be_rebuilt(trace, path, build_id) ? NULL : rs_module_symbols_open(path, build_id);
    for (size_t site = first; site < (size_t)trace->row_count[rs_table_sites]; site++) {
        if (paths[site] != paths[first] || ids[site] != ids[first])
            continue;
        done[site] = true;
        if (symbols)
            locations[site] = locate(symbols, RS_JOB(trace, sites, address)[site]);
    }
    rs_module_symbols_close(symbols);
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
