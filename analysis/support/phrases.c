#include "analysis/support/phrases.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct rs_phrase rs_phrase(const char *format, ...) {
    struct rs_phrase result;
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return length < sizeof result.text ? result : rs_phrase_name(result.text, length);
}

enum { UNITS = 4 };

static struct rs_phrase with_unit(double value, const char *const units[UNITS]) {
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < UNITS; unit++)
        value /= 1000;
    int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    return value == 0 ? rs_phrase("0") : rs_phrase("%.*f %s", decimals, value, units[unit]);
}

struct rs_phrase rs_phrase_time(double time_ns) {
    return with_unit(time_ns, (const char *[]){"ns", "us", "ms", "s"});
}

struct rs_phrase rs_phrase_bytes(double bytes) {
    return with_unit(bytes, (const char *[]){"B", "kB", "MB", "GB"});
}

struct rs_phrase rs_phrase_count(int64_t count, const char *noun) {
    return rs_phrase("%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

struct rs_phrase rs_phrase_ranks(const int32_t *ranks, size_t count) {
    enum { MOST_LISTED = 4 };
    struct rs_phrase list = rs_phrase("rank%s %d", count > 1 ? "s" : "", ranks[0]);
    size_t listed = count > MOST_LISTED ? MOST_LISTED - 1 : count;
    for (size_t i = 1; i < listed; i++)
        list = rs_phrase("%s%s %d", list.text, i + 1 == count ? " and" : ",", ranks[i]);
    return listed < count ? rs_phrase("%s and %zu more", list.text, count - listed) : list;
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
