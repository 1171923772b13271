#include "format/packing.h"

#include "base/numbers.h"
#include "format/spool.h"

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

typedef uint32_t group __attribute__((vector_size(16)));

enum { SLOTS = 64, NEW_SLOT = SLOTS, AS_IS, WORD = 4, LEAST_BYTES = 20, MOST_BYTES = 112 };
enum { USUAL_GROUPS = 3, USUAL_BYTES = USUAL_GROUPS * sizeof(group) };
enum { START_BIT = 1, DURATION_BIT = 4 }; /* in a mask: the low words of a row's span */
enum { READ_AHEAD = USUAL_BYTES - LEAST_BYTES };

struct slot {
    group groups[MOST_BYTES / sizeof(group)];
    uint32_t type, size; /* the size is 0 until the slot is used */
    uint32_t words, mask_bytes;
};

static bool suits_slot(size_t size) {
    return size >= LEAST_BYTES && size <= MOST_BYTES;
}

static struct slot fresh_slot(uint32_t type, uint32_t size) {
    return (struct slot){.type = type,
                         .size = size,
                         .words = (1U << (size + WORD - 1) / WORD) - 1,
                         .mask_bytes = (size + 8 * WORD - 1) / 8 / WORD};
}

/* Rows of one function and site are alike, and in most tables those follow the span. */
static unsigned choose_slot(const struct rs_record *record) {
    uint32_t key = 0;
    if (record->type != rs_table_requests) /* its request id differs every time */
        memcpy(&key, record->content + 2 * sizeof(int64_t), sizeof key);
    return ((key + ((uint32_t)record->size << 8 | record->type)) * 0x9e3779b1U) >> 26;
}

/* A bit for each word that is equal. */
RS_INLINE uint32_t compare_and_keep(group *kept, const unsigned char *from) {
    group now;
    memcpy(&now, from, sizeof now);
    group equal = (group)(now == *kept);
    *kept = now;
#if defined(__SSE2__)
    return (uint32_t)_mm_movemask_ps((__m128)equal);
#else
    equal &= (group){1, 2, 4, 8};
    return equal[0] | equal[1] | equal[2] | equal[3];
#endif
}

/* Reads whole groups, and so past the record's end. */
RS_INLINE uint32_t find_changes(struct slot *slot, const struct rs_record *record) {
    uint32_t equal = 0;
#pragma GCC unroll 3
    for (size_t i = 0; i < USUAL_GROUPS; i++)
        equal |= compare_and_keep(&slot->groups[i], record->content + i * sizeof(group)) << 4 * i;
    for (size_t i = USUAL_GROUPS; i * sizeof(group) < record->size; i++)
        equal |= compare_and_keep(&slot->groups[i], record->content + i * sizeof(group)) << 4 * i;
    return ~equal & slot->words;
}

static unsigned char *pack_record(struct slot *slots, const struct rs_record *record,
                                  unsigned char *to) {
    unsigned number = choose_slot(record);
    struct slot *slot = &slots[number];
    if (RS_UNLIKELY(slot->size != record->size || slot->type != record->type)) {
        *slot = fresh_slot(record->type, (uint32_t)record->size);
        *to++ = NEW_SLOT;
        *to++ = (unsigned char)number;
        *to++ = (unsigned char)record->type;
        *to++ = (unsigned char)record->size;
    } else {
        *to++ = (unsigned char)number;
    }
    /* A short duration often repeats, at random, which no branch predictor can follow. */
    uint32_t mask = find_changes(slot, record) | START_BIT | DURATION_BIT;
    memcpy(to, &mask, sizeof mask);
    to += slot->mask_bytes;
    if (RS_LIKELY(!(mask & START_BIT << 1))) {
        to = mempcpy(to, record->content, WORD);
        to = mempcpy(to, record->content + sizeof(int64_t), WORD);
        mask ^= START_BIT | DURATION_BIT;
    }
    for (; mask; mask &= mask - 1, to += WORD)
        memcpy(to, record->content + (size_t)__builtin_ctz(mask) * WORD, WORD);
    return to;
}

size_t rs_pack(const unsigned char *records, size_t size, unsigned char *packed, int64_t *weight) {
    struct slot slots[SLOTS] = {{.size = 0}};
    const unsigned char *end = records + size;
    unsigned char *to = packed;
    uint64_t total = (uint64_t)*weight;
    struct rs_record record;
    for (const unsigned char *at = records, *from = at; rs_record_next(&at, end, &record);
         from = at) {
        total += (uint64_t)rs_record_weight(&record);
        if (RS_LIKELY(suits_slot(record.size) && (size_t)(end - at) >= READ_AHEAD)) {
            to = pack_record(slots, &record, to);
        } else {
            *to++ = AS_IS;
            to = mempcpy(to, from, (size_t)(at - from));
        }
    }
    *weight = (int64_t)total;
    return (size_t)(to - packed);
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
    const unsigned char *from = take(input, slot->mask_bytes);
    if (!from)
        return false;
    uint32_t mask = from[0];
    for (size_t i = 1; i < slot->mask_bytes; i++)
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
