#include "analysis/render/activity_text.h"

#include "analysis/trace/ranges.h"
#include "analysis/trace/symbols.h"

#include <string.h>

enum { NAME_WIDTH = 48 };

struct rs_phrase rs_phrase_symbol(const struct rs_trace *trace, int64_t symbol, size_t width) {
    char *name = rs_symbol_brief(trace->strings[symbol]);
    struct rs_phrase phrase = rs_phrase_kernel(name, width);
    free(name);
    return phrase;
}

struct rs_phrase rs_phrase_range(const struct rs_trace *trace, int64_t range, size_t width) {
    const char *name = trace->strings[range];
    char *stem = rs_non_null(strndup(name, rs_range_stem_length(name)));
    struct rs_phrase phrase = rs_phrase_name(stem, width);
    free(stem);
    return phrase;
}

struct rs_phrase rs_phrase_call(const struct rs_report *report, int32_t function, int32_t site) {
    struct rs_phrase name = rs_phrase_name(report->trace->strings[function], NAME_WIDTH);
    return site < 0 ? name
                    : rs_phrase("%s (%s)", name.text,
                                rs_phrase_site(report->trace, report->locations, site).text);
}

struct rs_phrase rs_phrase_activity(const struct rs_report *report,
                                    const struct rs_activity *activity, enum rs_part part) {
    if (activity->kind == RS_NODE_PAUSE)
        return rs_phrase(part == RS_PART_HOST ? "host code at a window's or range's end"
                                              : "what was not recorded");
    if (rs_is_host(activity->kind)) {
        struct rs_phrase call = activity->name >= 0
                                    ? rs_phrase_call(report, activity->name, activity->site)
                                    : rs_phrase("the end");
        return part == RS_PART_HOST ? rs_phrase("host code before %s", call.text) : call;
    }
    const char *lead = part == RS_PART_QUEUE ? "queueing for the GPU with " : "";
    if (activity->name < 0)
        return rs_phrase("%smemory fills", lead);
    const char *name = report->trace->strings[activity->name];
    if (!activity->is_kernel)
        return rs_phrase("%s%s%s", lead, strstr(name, RS_MIGRATION) ? "" : "copies ",
                         rs_phrase_name(name, NAME_WIDTH).text);
    return rs_phrase("%skernel %s", lead,
                     rs_phrase_symbol(report->trace, activity->name, NAME_WIDTH).text);
}
