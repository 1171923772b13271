#include "analysis/support/phrases.h"

#include "analysis/support/allocation.h"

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

static int by_number(const int32_t *left, const int32_t *right) {
    return RS_COMPARE(*left, *right);
}

/* How many go into the piece that begins there: a range of three or more, or else one. */
static size_t piece_at(const rs_rank_list *ranks, size_t first) {
    size_t length = 1;
    while (first + length < ranks->count &&
           ranks->items[first + length] - ranks->items[first] == (int32_t)length)
        length++;
    return length > 2 ? length : 1;
}

struct rs_phrase rs_phrase_ranks(const int32_t *ranks, size_t count) {
    enum { ENOUGH_CHARACTERS = 24 };
    rs_rank_list sorted = {0};
    for (size_t i = 0; i < count; i++)
        RS_PUSH(&sorted, ranks[i]);
    rs_vector_sort(&sorted, by_number);
    struct rs_phrase list = rs_phrase("rank%s", count > 1 ? "s" : "");
    for (size_t first = 0; first < count;) {
        size_t end = first + piece_at(&sorted, first);
        if (strlen(list.text) >= ENOUGH_CHARACTERS && end < count) {
            list = rs_phrase("%s and %zu more", list.text, count - first);
            break;
        }
        list = rs_phrase("%s%s %d", list.text,
                         !first         ? ""
                         : end == count ? " and"
                                        : ",",
                         sorted.items[first]);
        if (end > first + 1)
            list = rs_phrase("%s-%d", list.text, sorted.items[end - 1]);
        first = end;
    }
    rs_vector_free(&sorted);
    return list;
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
