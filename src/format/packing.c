#include "format/packing.h"

#include "base/numbers.h"
#include "format/spool.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

typedef uint32_t group __attribute__((vector_size(16)));

enum { SLOTS = 64, NEW_SLOT = SLOTS, AS_IS, WORD = 4, LEAST_BYTES = 20, MOST_BYTES = 112 };
enum { USUAL_GROUPS = 4, USUAL_BYTES = USUAL_GROUPS * sizeof(group) };
enum { IS_READY = 1 << 16 };
enum { START_BIT = 1, DURATION_BIT = 4 }; /* in a mask: the low words of a row's span */

struct slot {
    group groups[MOST_BYTES / sizeof(group)];
    uint16_t type, size; /* the size is 0 until the slot is used */
    uint32_t words;
    uint32_t row_header; /* IS_READY and their first two bytes, if its records are rows of usual
                            size that weigh 1 */
};

static bool suits_slot(size_t size) {
    return size >= LEAST_BYTES && size <= MOST_BYTES;
}

static size_t mask_bytes_of(size_t size) {
    return (size + (size_t)8 * WORD - 1) / 8 / WORD;
}

static struct slot fresh_slot(uint32_t type, uint32_t size) {
    bool is_plain = type < RS_TABLE_COUNT && type != rs_table_gaps && size <= USUAL_BYTES;
    return (struct slot){.type = (uint16_t)type,
                         .size = (uint16_t)size,
                         .words = (1U << (size + WORD - 1) / WORD) - 1,
                         .row_header = is_plain ? IS_READY | size << 8 | type : 0};
}

/* Rows of one function and site are alike, and in most tables those follow the span. */
RS_INLINE unsigned choose_slot(uint32_t header, const unsigned char *content) {
    uint32_t key;
    memcpy(&key, content + 2 * sizeof(int64_t), sizeof key);
    if ((uint8_t)header == rs_table_requests) /* its request id differs every time */
        key = 0;
    return ((key + header) * 0x9e3779b1U) >> 26;
}

RS_INLINE group compare_and_keep(struct slot *slot, const unsigned char *content, size_t i) {
    group now;
    memcpy(&now, content + i * sizeof now, sizeof now);
    group equal = (group)(now == slot->groups[i]);
    slot->groups[i] = now;
    return equal;
}

RS_INLINE uint32_t bits_of(group equal) {
    equal &= (group){1, 2, 4, 8};
    return equal[0] | equal[1] | equal[2] | equal[3];
}

/* A bit for each of the first words that is equal. It reads past a shorter record's end. */
RS_INLINE uint32_t compare_usual(struct slot *slot, const unsigned char *content) {
    group equal[USUAL_GROUPS] = {
        compare_and_keep(slot, content, 0), compare_and_keep(slot, content, 1),
        compare_and_keep(slot, content, 2), compare_and_keep(slot, content, 3)};
#if defined(__SSE2__)
    return (uint32_t)_mm_movemask_epi8(
        _mm_packs_epi16(_mm_packs_epi32((__m128i)equal[0], (__m128i)equal[1]),
                        _mm_packs_epi32((__m128i)equal[2], (__m128i)equal[3])));
#else
    return bits_of(equal[0]) | bits_of(equal[1]) << 4 | bits_of(equal[2]) << 8 |
           bits_of(equal[3]) << 12;
#endif
}

RS_INLINE unsigned char *put_changes(uint32_t changed, size_t size, const unsigned char *content,
                                     unsigned char *to) {
    /* A short duration often repeats, at random, which no branch predictor can follow. */
    uint32_t mask = changed | START_BIT | DURATION_BIT;
    memcpy(to, &mask, sizeof mask);
    to += mask_bytes_of(size);
    if (RS_LIKELY(!(mask & START_BIT << 1))) {
        to = mempcpy(to, content, WORD);
        to = mempcpy(to, content + sizeof(int64_t), WORD);
        mask ^= START_BIT | DURATION_BIT;
    }
    for (; mask; mask &= mask - 1, to += WORD)
        memcpy(to, content + (size_t)__builtin_ctz(mask) * WORD, WORD);
    return to;
}

static unsigned char *pack_record(struct slot *slots, const struct rs_record *record,
                                  unsigned char *to) {
    unsigned number = choose_slot((uint32_t)record->size << 8 | record->type, record->content);
    struct slot *slot = &slots[number];
    if (slot->size != record->size || slot->type != record->type) {
        *slot = fresh_slot(record->type, (uint32_t)record->size);
        *to++ = NEW_SLOT;
        *to++ = (unsigned char)number;
        *to++ = (unsigned char)record->type;
        *to++ = (unsigned char)record->size;
    } else {
        *to++ = (unsigned char)number;
    }
    uint32_t equal = compare_usual(slot, record->content);
    for (size_t i = USUAL_GROUPS; i * sizeof(group) < record->size; i++)
        equal |= bits_of(compare_and_keep(slot, record->content, i)) << 4 * i;
    return put_changes(~equal & slot->words, record->size, record->content, to);
}

struct progress {
    const unsigned char *at;
    unsigned char *to;
    uint64_t weight;
};

RS_INLINE uint32_t header_at(const unsigned char *at) {
    return (uint32_t)at[1] << 8 | at[0];
}

/* The same for as long as rows find their slots ready, which is nearly always. The next slot is
 * chosen ahead, since on many hosts a load waits for the addresses of all earlier stores. */
static struct progress pack_rows(struct slot *slots, struct progress now,
                                 const unsigned char *end) {
    enum { ROOM = 2 * (RS_RECORD_HEADER_BYTES + USUAL_BYTES) };
    if (end - now.at < ROOM)
        return now;
    uint32_t header = header_at(now.at);
    unsigned number = choose_slot(header, now.at + RS_RECORD_HEADER_BYTES);
    for (; end - now.at >= ROOM && slots[number].row_header == (IS_READY | header); now.weight++) {
        struct slot *slot = &slots[number];
        const unsigned char *content = now.at + RS_RECORD_HEADER_BYTES;
        uint32_t size = header >> 8, words = slot->words, code = number;
        now.at = content + size;
        header = header_at(now.at);
        number = choose_slot(header, now.at + RS_RECORD_HEADER_BYTES);
        uint32_t changed = ~compare_usual(slot, content) & words;
        *now.to = (unsigned char)code;
        now.to = put_changes(changed, size, content, now.to + 1);
    }
    return now;
}

size_t rs_pack(const unsigned char *records, size_t size, unsigned char *packed, int64_t *weight) {
    struct slot slots[SLOTS] = {{.size = 0}};
    const unsigned char *end = records + size;
    struct progress now = {records, packed, (uint64_t)*weight};
    for (struct rs_record record;;) {
        now = pack_rows(slots, now, end);
        const unsigned char *from = now.at;
        if (!rs_record_next(&now.at, end, &record))
            break;
        now.weight += (uint64_t)rs_record_weight(&record);
        if (suits_slot(record.size) && (size_t)(end - now.at) >= USUAL_BYTES - LEAST_BYTES) {
            now.to = pack_record(slots, &record, now.to);
        } else {
            *now.to++ = AS_IS;
            now.to = mempcpy(now.to, from, (size_t)(now.at - from));
        }
    }
    *weight = (int64_t)now.weight;
    return (size_t)(now.to - packed);
}

struct input {
    const unsigned char *at, *end;
};

/* The next bytes, or NULL past the end. */
static const unsigned char *take(struct input *input, size_t count) {
    if ((size_t)(input->end - input->at) < count)
        return NULL;
    input->at += count;
    return input->at - count;
}

static struct slot *read_slot(struct slot *slots, struct input *input, unsigned code) {
    if (code < SLOTS)
        return slots[code].size ? &slots[code] : NULL;
    const unsigned char *fields = code == NEW_SLOT ? take(input, 3) : NULL;
    if (!fields || fields[0] >= SLOTS || !suits_slot(fields[2]))
        return NULL;
    slots[fields[0]] = fresh_slot(fields[1], fields[2]);
    return &slots[fields[0]];
}

/* Leaves the record at `to`, which has room for MOST_BYTES. It is changed there and in the slot,
 * since a wide load of words that were just stored would stall the CPU. */
static bool read_record(struct input *input, struct slot *slot, unsigned char *to) {
    size_t mask_bytes = mask_bytes_of(slot->size);
    const unsigned char *from = take(input, mask_bytes);
    if (!from)
        return false;
    uint32_t mask = from[0];
    for (size_t i = 1; i < mask_bytes; i++)
        mask |= (uint32_t)from[i] << 8 * i;
    if (mask & ~slot->words)
        return false;
    memcpy(to, slot->groups, USUAL_BYTES);
    if (slot->size > USUAL_BYTES)
        memcpy(to, slot->groups, MOST_BYTES);
    for (; mask; mask &= mask - 1) {
        size_t place = (size_t)__builtin_ctz(mask) * WORD;
        uint32_t word;
        if (!(from = take(input, WORD)))
            return false;
        memcpy(&word, from, WORD);
        memcpy((unsigned char *)slot->groups + place, &word, WORD);
        memcpy(to + place, &word, WORD);
    }
    return true;
}

bool rs_unpack(const unsigned char *packed, size_t packed_size, unsigned char *records,
               size_t size) {
    struct slot slots[SLOTS] = {{.size = 0}};
    struct input input = {packed, packed + packed_size};
    unsigned char *to = records, *end = records + size;
    for (const unsigned char *code; (code = take(&input, 1));) {
        if (*code == AS_IS) {
            struct rs_record record;
            if (!rs_record_next(&input.at, input.end, &record) || input.at - (code + 1) > end - to)
                return false;
            to = mempcpy(to, code + 1, (size_t)(input.at - (code + 1)));
            continue;
        }
        struct slot *slot = read_slot(slots, &input, *code);
        if (!slot || RS_RECORD_HEADER_BYTES + slot->size > end - to)
            return false;
        *to++ = (unsigned char)slot->type;
        *to++ = (unsigned char)slot->size;
        unsigned char last[MOST_BYTES];
        bool has_room = end - to >= MOST_BYTES;
        if (!read_record(&input, slot, has_room ? to : last))
            return false;
        if (!has_room)
            memcpy(to, last, slot->size);
        to += slot->size;
    }
    return to == end;
}
