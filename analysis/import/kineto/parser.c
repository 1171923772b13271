#include "analysis/import/kineto/parser.h"

#include "analysis/import/common/stream.h"
#include "analysis/support/allocation.h"

#include <inttypes.h>
#include <string.h>
#include <yajl/yajl_parse.h>

enum {
    MOST_DEPTH = 64,
    LONGEST_VALUE = 16 << 10,
    CHUNK_BYTES = 256 << 10,
    LONGEST_TOKEN = 8 << 20
};

/* What an object or a list is. */
enum place { OTHER, OUTSIDE, ROOT, JOB, DEVICES, DEVICE, EVENTS, EVENT, ARGUMENTS, LIST };

enum { NO_FIELD = RS_KINETO_FIELD_COUNT };

struct key {
    enum place place;
    const char *text;
    size_t length;
    int field;
    enum place leads_to;
};

#define FIELD_KEY(id, place, text) {place, text, sizeof(text) - 1, RS_KINETO_##id, LIST},
#define INNER_KEY(place, text, inner) \
    { place, text, sizeof(text) - 1, NO_FIELD, inner }
static const struct key keys[] = {
    INNER_KEY(EVENT, "args", ARGUMENTS),
    RS_KINETO_FIELDS(FIELD_KEY) INNER_KEY(ROOT, "traceEvents", EVENTS),
    INNER_KEY(ROOT, "deviceProperties", DEVICES), INNER_KEY(ROOT, "distributedInfo", JOB)};

struct parser {
    const struct rs_kineto_visitor *visitor;
    struct rs_kineto_values values;
    enum place places[MOST_DEPTH + 1];
    int depth;
    const struct key *key; /* the last, or NULL if it is of no interest */
    bool has_events, has_moved, is_skipping;
    size_t seen_of_end; /* of the event that it skips */
    yajl_handle json;
};

static int on_key(void *context, const unsigned char *text, size_t length) {
    struct parser *parser = context;
    enum place place = parser->places[parser->depth];
    parser->has_moved = true;
    parser->key = NULL;
    for (const struct key *key = keys; place != OTHER && key < keys + RS_COUNT_OF(keys); key++) {
        if (key->length == length && key->place == place && memcmp(key->text, text, length) == 0) {
            parser->key = key;
            break;
        }
    }
    return true;
}

static int on_number(void *context, const char *text, size_t length) {
    struct parser *parser = context;
    parser->has_moved = true;
    if (!parser->key || parser->key->field == NO_FIELD)
        return true;
    rs_bytes *value = &parser->values.texts[parser->key->field];
    size_t first = parser->places[parser->depth] == LIST ? value->count : 0;
    if (first >= LONGEST_VALUE)
        return true;
    length = RS_MIN(length, LONGEST_VALUE);
    rs_require(rs_vector_reserve(value, first + length + 1));
    if (first)
        value->items[first - 1] = ' ';
    memcpy(value->items + first, text, length);
    value->items[first + length] = '\0';
    value->count = first + length + 1;
    return true;
}

static int on_string(void *context, const unsigned char *text, size_t length) {
    return on_number(context, (const char *)text, length);
}

static void forget(struct parser *parser, enum rs_kineto_field first, enum rs_kineto_field end) {
    for (enum rs_kineto_field field = first; field < end; field++)
        parser->values.texts[field].count = 0;
}

static int on_start(void *context) {
    struct parser *parser = context;
    enum place outer = parser->places[parser->depth];
    enum place inner = outer == OUTSIDE               ? ROOT
                       : outer == EVENTS              ? EVENT
                       : outer == DEVICES             ? DEVICE
                       : parser->key && outer != LIST ? parser->key->leads_to
                                                      : OTHER;
    if (parser->depth == MOST_DEPTH)
        return false;
    parser->places[++parser->depth] = inner;
    parser->has_events |= inner == EVENTS;
    if (inner == EVENT || inner == DEVICE)
        forget(parser, 0, RS_KINETO_RANK);
    if (inner != LIST)
        parser->key = NULL;
    return true;
}

static int on_end(void *context) {
    struct parser *parser = context;
    enum place place = parser->places[parser->depth--];
    parser->key = NULL;
    parser->has_moved = true;
    if (place == EVENT)
        parser->visitor->event(parser->visitor->context, &parser->values);
    else if (place == DEVICE)
        parser->visitor->device(parser->visitor->context, &parser->values);
    return true;
}

static void start_json(struct parser *parser) {
    static const yajl_callbacks callbacks = {.yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_start,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_end,
                                             .yajl_start_array = on_start,
                                             .yajl_end_array = on_end};
    parser->json = rs_non_null(yajl_alloc(&callbacks, NULL, parser));
    parser->depth = 0;
    yajl_config(parser->json, yajl_dont_validate_strings, true); /* the writer does */
}

static rs_status explain(yajl_handle handle, yajl_status result, int64_t offset) {
    if (result == yajl_status_client_canceled)
        return rs_fail("its JSON is nested over %d deep", MOST_DEPTH);
    unsigned char *text = yajl_get_error(handle, false, NULL, 0);
    rs_failure_set("its JSON is damaged at byte %" PRId64 ": %.*s",
                   offset + (int64_t)yajl_get_bytes_consumed(handle),
                   (int)strcspn((char *)text, "\n"), text);
    yajl_free_error(handle, text);
    return RS_FAILED;
}

/* Some releases write the name of a Python function as it is, with its quotes and line breaks. Such
 * an event is left out. Its end is known by how they indent. Returns the bytes that it has passed.
 */
static size_t skip_event(struct parser *parser, const unsigned char *text, size_t size) {
    static const unsigned char end[] = "\n  }", again[] = "{\"traceEvents\": [{}";
    size_t passed = 0;
    for (; passed < size && end[parser->seen_of_end]; passed++)
        parser->seen_of_end = text[passed] == end[parser->seen_of_end] ? parser->seen_of_end + 1
                                                                       : text[passed] == *end;
    if (!end[parser->seen_of_end]) {
        parser->is_skipping = false;
        yajl_free(parser->json);
        start_json(parser);
        yajl_parse(parser->json, again, sizeof again - 1);
    }
    return passed;
}

/* `offset` is that of the text in the file. */
static rs_status take(struct parser *parser, const unsigned char *text, size_t size,
                      int64_t offset) {
    for (size_t at = 0; at < size;) {
        if (parser->is_skipping) {
            at += skip_event(parser, text + at, size - at);
            continue;
        }
        yajl_status result = yajl_parse(parser->json, text + at, size - at);
        if (result == yajl_status_ok)
            break;
        rs_status status = explain(parser->json, result, offset + (int64_t)at);
        if (parser->places[parser->depth] != EVENT ||
            strcmp(rs_kineto_text(&parser->values, RS_KINETO_CATEGORY), "python_function") != 0)
            return status;
        at += RS_MIN(yajl_get_bytes_consumed(parser->json), size - at);
        parser->is_skipping = true;
        parser->seen_of_end = 0;
    }
    return RS_OK;
}

/* While it skips an event, the failure has been set already. */
static rs_status feed(gzFile stream, struct parser *parser, unsigned char *chunk) {
    for (int64_t offset = 0, moved = 0;;) {
        size_t size = CHUNK_BYTES;
        if (rs_stream_read(stream, chunk, &size) != RS_OK || (!size && parser->is_skipping))
            return RS_FAILED;
        if (!size)
            return yajl_complete_parse(parser->json) == yajl_status_ok ? RS_OK
                                                                       : rs_fail("it is cut short");
        size_t mark = offset ? 0 : rs_byte_order_mark(chunk, size);
        parser->has_moved = false;
        if (take(parser, chunk + mark, size - mark, offset) != RS_OK)
            return RS_FAILED;
        offset += (int64_t)size;
        moved = parser->has_moved ? offset : moved;
        if (offset - moved > LONGEST_TOKEN)
            return parser->is_skipping
                       ? RS_FAILED
                       : rs_fail("it has a value of over %d MiB", LONGEST_TOKEN >> 20);
    }
}

rs_status rs_kineto_parse(const char *path, const struct rs_kineto_visitor *visitor) {
    gzFile stream = rs_stream_open(path);
    if (!stream)
        return RS_FAILED;
    struct parser parser = {visitor, .places = {OUTSIDE}};
    start_json(&parser);
    unsigned char *chunk = rs_non_null(malloc(CHUNK_BYTES));
    rs_status status = feed(stream, &parser, chunk);
    if (status == RS_OK && !parser.has_events)
        status = rs_fail("it has no traceEvents");
    visitor->end(visitor->context, &parser.values);
    for (size_t i = 0; i < RS_KINETO_FIELD_COUNT; i++)
        rs_vector_free(&parser.values.texts[i]);
    free(chunk);
    yajl_free(parser.json);
    gzclose(stream);
    return status;
}
