#include "base/quantities.h"

#include "base/numbers.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"
#define YEAR_NS (366 * 86400e9)

rs_status rs_parse_size(const char *text, int64_t least, int64_t most, const char *range,
                        int64_t *bytes) {
    static const char prefixes[] = "KMGT";
    char *unit;
    double size = strtod(text, &unit);
    bool is_number = unit != text;
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        size *= (double)(RS_KIB << 10 * (prefix - prefixes));
        unit += unit[1] == 'i' || unit[1] == 'I' ? 2 : 1;
    }
    unit += *unit == 'B' || *unit == 'b';
    if (!is_number || unit[strspn(unit, SPACES)])
        return rs_fail("'%s' is not a size such as 64MiB", text);
    if (!(size >= (double)least && size <= (double)most))
        return rs_fail("'%s' is not between %s", text, range);
    *bytes = (int64_t)size;
    return RS_OK;
}

double rs_read_time_unit(const char **at) {
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1},         {"us", 1e3},       {"\u00b5s", 1e3}, {"ms", 1e6},
                 {"s", 1e9},        {"sec", 1e9},      {"secs", 1e9},    {"second", 1e9},
                 {"seconds", 1e9},  {"m", 60e9},       {"min", 60e9},    {"mins", 60e9},
                 {"minute", 60e9},  {"minutes", 60e9}, {"h", 3600e9},    {"hour", 3600e9},
                 {"hours", 3600e9}, {"d", 86400e9},    {"day", 86400e9}, {"days", 86400e9}};
    const char *word = *at + strspn(*at, SPACES);
    size_t length = strcspn(word, SPACES ":-.0123456789");
    *at = word + length + strspn(word + length, SPACES);
    for (size_t i = 0; i < RS_COUNT_OF(units); i++)
        if (strlen(units[i].name) == length && strncasecmp(word, units[i].name, length) == 0)
            return units[i].ns;
    return length ? -1 : 0;
}

rs_status rs_parse_duration(const char *text, int64_t least_ns, int64_t *duration_ns) {
    const char *first = text + strspn(text, SPACES), *at = first;
    double sum_ns = 0;
    do {
        char *end;
        double number = strtod(at, &end);
        bool is_number = (isdigit((unsigned char)*at) || *at == '.') && end > at;
        bool is_first = at == first;
        at = end;
        double unit_ns = rs_read_time_unit(&at);
        if (!is_number || unit_ns < 0 || (unit_ns == 0 && (*at || !is_first)))
            return rs_fail("'%s' is not a duration such as 90s, 1.5m or 1h30m", text);
        sum_ns += number * (unit_ns > 0 ? unit_ns : 1e9);
    } while (*at);
    if (!(sum_ns >= (double)least_ns && sum_ns <= YEAR_NS))
        return rs_fail("'%s' is not between %gms and a year", text, (double)least_ns / 1e6);
    *duration_ns = rs_round(sum_ns);
    return RS_OK;
}

rs_status rs_parse_count(const char *text, int64_t least, int64_t most, int64_t *count) {
    char *end;
    int64_t number = strtoll(text, &end, 10);
    if (end == text || end[strspn(end, SPACES)] || number < least || number > most)
        return rs_fail("'%s' is not a whole number from %" PRId64 " to %" PRId64, text, least,
                       most);
    *count = number;
    return RS_OK;
}

rs_status rs_parse_pattern(const char *text, regex_t *pattern) {
    char words[RS_MESSAGE_BYTES];
    int error = regcomp(pattern, text, REG_EXTENDED | REG_NOSUB);
    regerror(error, pattern, words, sizeof words);
    return error ? rs_fail("'%s': %s", text, words) : RS_OK;
}
