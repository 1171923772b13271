#include "analysis/render/phrases.h"

#include "analysis/trace/symbols.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

RS_PRINTF(1) static struct rs_phrase phrase(const char *format, ...) {
    struct rs_phrase result;
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return length < sizeof result.text ? result : rs_phrase_name(result.text, length);
}

enum { UNITS = 4, NAME_WIDTH = 48 };

static struct rs_phrase with_unit(double value, const char *const units[UNITS]) {
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < UNITS; unit++)
        value /= 1000;
    int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    return value == 0 ? phrase("0") : phrase("%.*f %s", decimals, value, units[unit]);
}

struct rs_phrase rs_phrase_time(double time_ns) {
    return with_unit(time_ns, (const char *[]){"ns", "us", "ms", "s"});
}

struct rs_phrase rs_phrase_bytes(double bytes) {
    return with_unit(bytes, (const char *[]){"B", "kB", "MB", "GB"});
}

struct rs_phrase rs_phrase_count(int64_t count, const char *noun) {
    return phrase("%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

struct rs_phrase rs_phrase_ranks(const int32_t *ranks, size_t count) {
    enum { MOST_LISTED = 4 };
    struct rs_phrase list = phrase("rank%s %d", count > 1 ? "s" : "", ranks[0]);
    size_t listed = count > MOST_LISTED ? MOST_LISTED - 1 : count;
    for (size_t i = 1; i < listed; i++)
        list = phrase("%s%s %d", list.text, i + 1 == count ? " and" : ",", ranks[i]);
    return listed < count ? phrase("%s and %zu more", list.text, count - listed) : list;
}

static bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

struct rs_phrase rs_phrase_name(const char *name, size_t width) {
    static const char ellipsis[] = "...";
    struct rs_phrase result = {""};
    size_t bytes = 0, characters = 0, cut = 0;
    for (; name[bytes]; bytes++) {
        if (!continues_character(name[bytes])) {
            if (characters + strlen(ellipsis) <= width)
                cut = bytes;
            if (++characters > width || bytes + 2 * sizeof ellipsis >= sizeof result.text)
                break;
        }
        if (bytes + sizeof ellipsis >= sizeof result.text)
            break;
        unsigned char byte = (unsigned char)name[bytes];
        /* U+0080 to U+009F are controls too. They become U+00BF, a question mark of two bytes. */
        bool is_wide_control = bytes && (unsigned char)name[bytes - 1] == 0xc2 && byte < 0xa0;
        result.text[bytes] = (char)(byte < ' ' || byte == 0x7f ? '?'
                                    : is_wide_control          ? 0xbf
                                                               : byte);
    }
    if (name[bytes])
        memcpy(result.text + cut, ellipsis, sizeof ellipsis);
    return result;
}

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
        return phrase("%s", "");
    const struct rs_source_location *location = &locations[site];
    const char *module = trace->strings[RS_JOB(trace, sites, module)[site]];
    if (strstr(module, "/mpi4py/")) /* its generated names would tell the user nothing */
        return phrase("mpi4py");
    struct rs_phrase where =
        location->file
            ? phrase("%s:%d", rs_phrase_name(basename(location->file), WIDTH).text, location->line)
            : phrase("%s+0x%" PRIx64, rs_phrase_name(basename(module), WIDTH).text,
                     (uint64_t)RS_JOB(trace, sites, address)[site]);
    if (!location->function)
        return where;
    return phrase("%s, %s", rs_phrase_name(location->function, WIDTH).text, where.text);
}

struct rs_phrase rs_phrase_call(const struct rs_report *report, int32_t function, int32_t site) {
    struct rs_phrase name = rs_phrase_name(report->trace->strings[function], NAME_WIDTH);
    return site < 0 ? name
                    : phrase("%s (%s)", name.text,
                             rs_phrase_site(report->trace, report->locations, site).text);
}

struct rs_phrase rs_phrase_activity(const struct rs_report *report,
                                    const struct rs_activity *activity, enum rs_part part) {
    if (activity->kind == RS_NODE_PAUSE)
        return phrase(part == RS_PART_HOST ? "host code before a window closes"
                                           : "what was not recorded");
    if (rs_is_host(activity->kind)) {
        struct rs_phrase call = activity->name >= 0
                                    ? rs_phrase_call(report, activity->name, activity->site)
                                    : phrase("the end");
        return part == RS_PART_HOST ? phrase("host code before %s", call.text) : call;
    }
    const char *lead = part == RS_PART_QUEUE ? "queueing for the GPU with " : "";
    if (activity->name < 0)
        return phrase("%smemory fills", lead);
    const char *name = report->trace->strings[activity->name];
    if (!activity->is_kernel)
        return phrase("%s%s%s", lead, strstr(name, RS_MIGRATION) ? "" : "copies ",
                      rs_phrase_name(name, NAME_WIDTH).text);
    char *short_name = rs_symbol_brief(name);
    struct rs_phrase result =
        phrase("%skernel %s", lead, rs_phrase_kernel(short_name, NAME_WIDTH).text);
    free(short_name);
    return result;
}

struct rs_phrase rs_phrase_gpu(const struct rs_trace *trace, int32_t gpu) {
    const char *uuid = trace->strings[RS_JOB(trace, gpus, uuid)[gpu]];
    return phrase("%.*s", strncmp(uuid, "GPU-", 4) == 0 ? 12 : 64, rs_phrase_name(uuid, 64).text);
}

struct rs_phrase rs_phrase_host(const struct rs_report *report, int32_t rank) {
    return rs_phrase_name(report->trace->strings[RS_JOB(report->trace, processes, host)[rank]], 32);
}
