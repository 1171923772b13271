#include "analysis/export/protobuf.h"

#include "analysis/support/allocation.h"

#include <endian.h>
#include <string.h>

enum wire_type { VARINT, FIXED64, DELIMITED };
enum { MOST_VARINT_BYTES = 10, MORE = 0x80 };

static size_t encode(uint64_t value, unsigned char *bytes) {
    size_t count = 0;
    for (; value >= MORE; value >>= 7)
        bytes[count++] = (unsigned char)(value | MORE);
    bytes[count] = (unsigned char)value;
    return count + 1;
}

static void put_varint(rs_bytes *message, uint64_t value) {
    rs_require(rs_vector_reserve(message, message->count + MOST_VARINT_BYTES));
    message->count += encode(value, message->items + message->count);
}

static void put_key(rs_bytes *message, int field, enum wire_type type) {
    put_varint(message, (uint64_t)field << 3 | type);
}

void rs_proto_number(rs_bytes *message, int field, uint64_t value) {
    put_key(message, field, VARINT);
    put_varint(message, value);
}

void rs_proto_fixed64(rs_bytes *message, int field, uint64_t value) {
    put_key(message, field, FIXED64);
    value = htole64(value);
    rs_require(rs_bytes_append(message, &value, sizeof value));
}

void rs_proto_text(rs_bytes *message, int field, const char *text) {
    size_t opened = rs_proto_open(message, field);
    rs_require(rs_bytes_append(message, text, strlen(text)));
    rs_proto_close(message, opened);
}

size_t rs_proto_open(rs_bytes *message, int field) {
    put_key(message, field, DELIMITED);
    return message->count;
}

/* The length goes before the contents, and is known only now. */
void rs_proto_close(rs_bytes *message, size_t opened) {
    unsigned char bytes[MOST_VARINT_BYTES];
    size_t length = message->count - opened, count = encode(length, bytes);
    rs_require(rs_vector_reserve(message, message->count + count));
    memmove(message->items + opened + count, message->items + opened, length);
    memcpy(message->items + opened, bytes, count);
    message->count += count;
}
