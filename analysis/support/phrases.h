/* Short pieces of text for findings, warnings and tables. They are returned by value, so that they
 * can be used in a printf's arguments: rs_phrase_time(t).text. Any thread. */
#pragma once

#include "base/numbers.h"
#include "base/status.h"
#include "base/vector.h"

struct rs_phrase {
    char text[256];
};

/* What the JSON and the text call a figure. */
struct rs_named {
    const char *key, *label;
};

struct rs_phrase rs_phrase(const char *format, ...) RS_PRINTF(1);

/* Three digits and a unit: "24.2 s", "457 us". */
struct rs_phrase rs_phrase_time(double time_ns);
#define RS_TIME_TEXT(time_ns) rs_phrase_time((double)RS_MAX(time_ns, 0)).text

/* "12.5 MB". */
struct rs_phrase rs_phrase_bytes(double bytes);

/* "1 rank", "4 ranks". */
struct rs_phrase rs_phrase_count(int64_t count, const char *noun);

typedef RS_VECTOR(int32_t) rs_rank_list;

/* "rank 2", "ranks 2 and 5", "ranks 2, 5-9, 11 and 12 more". They may come in any order. */
struct rs_phrase rs_phrase_ranks(const int32_t *ranks, size_t count);

/* The user's text, at most `width` characters, with nothing that a terminal would act on. */
struct rs_phrase rs_phrase_name(const char *name, size_t width);
