/* The values of options, as people type them. */
#include "base/numbers.h"
#include "base/quantities.h"
#include "cli/subcommands.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static const char *after_spaces(const char *text) {
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

int64_t rs_count_argument(const struct rs_subcommand *subcommand, const char *flag,
                          const char *text, int64_t most) {
    int64_t count;
    if (rs_parse_count(text, 1, most, &count) != RS_OK)
        rs_usage_error(subcommand, "%s: %s", flag, rs_failure());
    return count;
}

int64_t rs_duration_argument(const struct rs_subcommand *subcommand, const char *flag,
                             const char *text) {
    int64_t duration_ns;
    if (rs_parse_duration(text, RS_MS, &duration_ns) != RS_OK)
        rs_usage_error(subcommand, "%s: %s", flag, rs_failure());
    return duration_ns;
}

double rs_percent_argument(const struct rs_subcommand *subcommand, const char *flag,
                           const char *text, int argc, char **argv) {
    enum { MOST_PERCENT = 1000000 };
    const char *number = after_spaces(text);
    char *end;
    double percent = strtod(number, &end);
    const char *rest = after_spaces(end);
    if (*rest == '%')
        rest = after_spaces(rest + 1);
    else if (optind < argc && strcmp(argv[optind], "%") == 0)
        optind++;
    if (end == number || end != number + strspn(number, "+.0123456789") || *rest ||
        percent > MOST_PERCENT)
        rs_usage_error(subcommand, "%s: '%s' is not a percentage such as 5%% or 2.5%%", flag, text);
    return percent / 100;
}

/* One end of a range. An end that is left out keeps `value`; a missing unit keeps `unit_ns`. */
static bool read_time(const char **at, double *value, double *unit_ns) {
    *at = after_spaces(*at);
    if (!isdigit((unsigned char)**at) && **at != '.')
        return true;
    char *end;
    *value = strtod(*at, &end);
    *at = end;
    double given_ns = rs_read_time_unit(at);
    *unit_ns = given_ns > 0 ? given_ns : *unit_ns;
    return given_ns >= 0;
}

struct rs_span rs_time_argument(const struct rs_subcommand *subcommand, const char *text) {
    const char *at = text;
    double from = -1, to = -1, from_unit_ns = 0, to_unit_ns = 1e9;
    bool ok = read_time(&at, &from, &from_unit_ns) && (*at == ':' || *at == '-');
    at += ok;
    if (!ok || !read_time(&at, &to, &to_unit_ns) || *at)
        rs_usage_error(subcommand, "--time: '%s' is not a range such as 1.5s:2s, 30s: or :500ms",
                       text);
    double start = from * (from_unit_ns > 0 ? from_unit_ns : to_unit_ns), end = to * to_unit_ns;
    struct rs_span time = RS_ALL_TIME;
    time.start = from < 0 ? time.start : rs_round(RS_MIN(start, (double)RS_ALL_TIME.end));
    time.end = to < 0 ? time.end : rs_round(RS_MIN(end, (double)RS_ALL_TIME.end));
    if (time.start >= time.end)
        rs_usage_error(subcommand, "--time: '%s' does not end after it begins", text);
    return time;
}

static bool read_rank(const char **at, int64_t *rank) {
    char *end;
    *at = after_spaces(*at);
    if (!isdigit((unsigned char)**at))
        return false;
    *rank = strtoll(*at, &end, 10);
    *at = after_spaces(end);
    return *rank < INT32_MAX;
}

rs_spans rs_ranks_argument(const struct rs_subcommand *subcommand, const char *text) {
    rs_spans ranks = {0};
    const char *at = text + strspn(text, " [");
    do {
        struct rs_span span = {0};
        bool ok = read_rank(&at, &span.start);
        span.end = span.start;
        if (ok && *at == '-') {
            at++;
            ok = read_rank(&at, &span.end);
        }
        if (!ok || span.end++ < span.start || rs_vector_push(&ranks, span) != RS_OK)
            rs_usage_error(subcommand, "--ranks: '%s' is not a list such as 0-3,8", text);
        at += strspn(at, ",] \t\r\n");
    } while (*at);
    return ranks;
}
