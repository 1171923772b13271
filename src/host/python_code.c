#include "host/python_code.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/numbers.h"
#include "host/peek.h"

#include <stdlib.h>
#include <string.h>

enum {
    HEADER_BYTES = 160, /* of a code object */
    TYPE_AT = 8,
    LENGTH_AT = 16,
    STATE_AT = 32, /* of a string; a bytes object has its content there */
    MOST_CHARACTERS = 400,
    MOST_LINE_BYTES = 64 << 10,
    MOST_KEPT_BYTES = 4 << 20
};

struct code {
    uint64_t identity; /* another object may come to lie at its address */
    uint64_t key;
    int32_t first_line;
    size_t line_bytes;
    char *file;
    unsigned char *lines;
    char function[];
};

static struct codes {
    struct rs_map by_address;
    size_t kept_bytes;
} codes;

static char *put_utf8(char *to, uint32_t point) {
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *to++ = (char)(more ? 0xff80U >> more | point >> 6 * more : point);
    while (more--)
        *to++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    return to;
}

struct text {
    char bytes[4 * MOST_CHARACTERS + 1];
};

/* Of a long one, it takes the end. */
static bool read_text(uintptr_t string, struct text *text) {
    enum { COMPACT = 0x20, ASCII = 0x40 };
    unsigned char head[STATE_AT + 1] = {0}, raw[4 * MOST_CHARACTERS];
    rs_peek(string, head, sizeof head);
    size_t width = head[STATE_AT] >> 2 & 7, length = rs_word_in(head, LENGTH_AT),
           kept = RS_MIN(length, MOST_CHARACTERS);
    string +=
        head[STATE_AT] & ASCII ? rs_python_layout.ascii_bytes : rs_python_layout.compact_bytes;
    if (!(head[STATE_AT] & COMPACT) || !width || width > 4 || !kept ||
        rs_peek(string + (length - kept) * width, raw, kept * width) != kept * width)
        return false;
    char *to = text->bytes;
    for (size_t i = 0; i < kept; i++) {
        uint32_t point = 0;
        memcpy(&point, raw + i * width, width);
        to = put_utf8(to, point);
    }
    *to = '\0';
    return true;
}

static bool is_code_type(uintptr_t type) {
    enum { NAME_AT = 24 };
    char name[sizeof "code"] = "";
    rs_peek(rs_peek_word(type + NAME_AT), name, sizeof name);
    return memcmp(name, "code", sizeof name) == 0;
}

static struct code *read_code(const unsigned char *header) {
    const struct rs_python_layout *layout = &rs_python_layout;
    struct text function, file;
    uintptr_t lines = rs_word_in(header, layout->lines);
    if (!is_code_type(rs_word_in(header, TYPE_AT)) ||
        !read_text(rs_word_in(header, layout->name), &function) ||
        !read_text(rs_word_in(header, layout->file), &file))
        return NULL;
    size_t line_bytes = RS_MIN(rs_peek_word(lines + LENGTH_AT), MOST_LINE_BYTES);
    size_t size =
        sizeof(struct code) + strlen(function.bytes) + strlen(file.bytes) + 2 + line_bytes;
    struct code *code = malloc(size);
    if (!code)
        return NULL;
    code->key = rs_hash_text(rs_hash_text(0, function.bytes), file.bytes);
    memcpy(&code->first_line, header + layout->first_line, sizeof code->first_line);
    code->file = stpcpy(code->function, function.bytes) + 1;
    code->lines = (unsigned char *)stpcpy(code->file, file.bytes) + 1;
    code->line_bytes = rs_peek(lines + STATE_AT, code->lines, line_bytes);
    codes.kept_bytes += size;
    return code;
}

/* Pairs of a length in bytes and a step of the line. */
static int64_t line_in_version_10(const struct code *code, size_t unit) {
    int64_t line = code->first_line;
    for (size_t at = 0, end = 0; at + 1 < code->line_bytes && end <= 2 * unit; at += 2) {
        int step = (int)(code->lines[at + 1] ^ 0x80U) - 0x80;
        line += step == -128 ? 0 : step;
        end += code->lines[at];
    }
    return line;
}

/* Each entry begins with a byte that has its top bit set, its form, and how many units it covers.
 */
static int64_t line_in_later_versions(const struct code *code, size_t unit) {
    enum { SAME_LINE = 10, NO_COLUMNS = 13, NO_PLACE = 15 };
    int64_t line = code->first_line;
    for (size_t at = 0, end = 0; at < code->line_bytes && end <= unit;) {
        unsigned first = code->lines[at++], form = first >> 3 & 15;
        end += (first & 7) + 1;
        uint64_t step = 0;
        for (size_t i = 0;
             at + i < code->line_bytes && i < 5 && (!i || (code->lines[at + i - 1] & 64)); i++)
            step |= (uint64_t)(code->lines[at + i] & 63) << 6 * i;
        if (form >= NO_COLUMNS && form != NO_PLACE)
            line += step & 1 ? -(int64_t)(step >> 1) : (int64_t)(step >> 1);
        else if (form > SAME_LINE && form != NO_PLACE)
            line += form - SAME_LINE;
        while (at < code->line_bytes && code->lines[at] < 128)
            at++;
    }
    return line;
}

static void forget_all(void) {
    for (size_t i = 0; i < codes.by_address.capacity; i++)
        if (codes.by_address.slots[i].key)
            free(codes.by_address.slots[i].value.pointer);
    rs_map_free(&codes.by_address);
    codes.kept_bytes = 0;
}

bool rs_python_place_of(const struct rs_python_frame *frame, struct rs_python_place *place) {
    const struct rs_python_layout *layout = &rs_python_layout;
    unsigned char header[HEADER_BYTES];
    if (codes.kept_bytes > MOST_KEPT_BYTES)
        forget_all();
    struct rs_map_slot *slot = rs_peek(frame->code, header, sizeof header) == sizeof header
                                   ? rs_map_insert(&codes.by_address, frame->code)
                                   : NULL;
    if (!slot)
        return false;
    const uintptr_t parts[] = {rs_word_in(header, layout->name), rs_word_in(header, layout->file),
                               rs_word_in(header, layout->lines)};
    uint64_t identity = rs_hash_bytes(0, parts, sizeof parts);
    struct code *code = slot->value.pointer;
    if (!code || code->identity != identity) {
        free(code);
        slot->value.pointer = code = read_code(header);
        codes.kept_bytes += sizeof *slot;
    }
    if (!code)
        return false;
    code->identity = identity;
    int64_t unit = layout->instructions
                       ? (int64_t)(frame->instruction - frame->code - layout->instructions) / 2
                       : (int32_t)frame->instruction;
    int64_t line = (layout->instructions ? line_in_later_versions
                                         : line_in_version_10)(code, (size_t)RS_MAX(unit, 0));
    *place = (struct rs_python_place){code->function, code->file, code->key,
                                      (int32_t)RS_MIN(RS_MAX(line, 0), INT32_MAX)};
    return true;
}

void rs_python_code_after_fork(void) {
    codes = (struct codes){.kept_bytes = 0};
}
