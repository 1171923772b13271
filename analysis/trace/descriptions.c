#include "analysis/trace/descriptions.h"

#include "analysis/trace/symbols.h"

#include <inttypes.h>
#include <string.h>

struct rs_phrase rs_phrase_kernel(const char *short_name, size_t width) {
    char *brief = rs_symbol_abbreviate(short_name, width);
    struct rs_phrase result = rs_phrase_name(brief, width);
    free(brief);
    return result;
}

struct rs_phrase rs_phrase_site(const struct rs_trace *trace,
                                const struct rs_source_location *locations, int32_t site) {
    enum { WIDTH = 40 };
    if (site < 0)
        return rs_phrase("%s", "");
    const struct rs_source_location *location = &locations[site];
    const char *module = trace->strings[RS_JOB(trace, sites, module)[site]];
    if (strstr(module, "/mpi4py/")) /* its generated names would tell the user nothing */
        return rs_phrase("mpi4py");
    struct rs_phrase where =
        location->file ? rs_phrase("%s:%d", rs_phrase_name(basename(location->file), WIDTH).text,
                                   location->line)
                       : rs_phrase("%s+0x%" PRIx64, rs_phrase_name(basename(module), WIDTH).text,
                                   (uint64_t)RS_JOB(trace, sites, address)[site]);
    if (!location->function)
        return where;
    return rs_phrase("%s, %s", rs_phrase_name(location->function, WIDTH).text, where.text);
}

struct rs_phrase rs_phrase_gpu(const struct rs_trace *trace, int32_t gpu) {
    const char *uuid = trace->strings[RS_JOB(trace, gpus, uuid)[gpu]];
    return rs_phrase("%.*s", strncmp(uuid, "GPU-", 4) == 0 ? 12 : 64,
                     rs_phrase_name(uuid, 64).text);
}

bool rs_has_uuid(const struct rs_trace *trace, int64_t gpu) {
    return strncmp(trace->strings[RS_JOB(trace, gpus, uuid)[gpu]], "rank ", 5) != 0;
}

struct rs_phrase rs_phrase_host(const struct rs_trace *trace, int32_t rank) {
    return rs_phrase_name(trace->strings[RS_JOB(trace, processes, host)[rank]], 32);
}
