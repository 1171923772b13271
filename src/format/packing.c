#include "format/packing.h"

#include "base/numbers.h"
#include "format/spool.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

typedef uint16_t group __attribute__((vector_size(16)));

enum { SLOTS = 64, AS_IS = SLOTS + 1, NEW_SLOT, SAME_MASK = 128 };
enum { WORD = 2, LEAST_BYTES = 20, MOST_BYTES = 112 };
enum { USUAL_BYTES = 4 * sizeof(group) };
/* The low words of a row's span are always given: a short duration often repeats, at random, which
 * no branch predictor can follow. */
enum { DURATION_BIT = 1 << sizeof(int64_t) / WORD, SPAN_BITS = 1 | DURATION_BIT };
enum { IS_READY = 1 << 16 };

struct slot {
    group groups[MOST_BYTES / sizeof(group)];
    uint64_t mask;         /* the last one */
    uint32_t row_header;   /* with IS_READY, if its records are of usual size and weigh 1 */
    uint8_t type, size;    /* the size is 0 until the slot is used */
    uint8_t changed_bytes; /* that the mask stands for; only in unpacking */
};

static bool suits_slot(size_t size) {
    return size >= LEAST_BYTES && size <= MOST_BYTES;
}

static uint64_t all_words(size_t size) {
    return (UINT64_C(1) << (size + WORD - 1) / WORD) - 1;
}

static size_t mask_bytes(size_t size) {
    return (size + 8 * WORD - 1) / (8 * WORD);
}

static struct slot fresh_slot(uint32_t type, uint32_t size) {
    bool is_plain = type < RS_TABLE_COUNT && type != rs_table_gaps && size <= USUAL_BYTES;
    return (struct slot){.row_header = is_plain ? IS_READY | size << 8 | type : 0,
                         .type = (uint8_t)type,
                         .size = (uint8_t)size};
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

RS_INLINE uint64_t bits_of(group low, group high) {
#if defined(__SSE2__)
    return (uint32_t)_mm_movemask_epi8(_mm_packs_epi16((__m128i)low, (__m128i)high));
#else
    const group weights = {1, 2, 4, 8, 16, 32, 64, 128};
    group bits = (low & weights) | (high & weights) << 8;
    return bits[0] | bits[1] | bits[2] | bits[3] | bits[4] | bits[5] | bits[6] | bits[7];
#endif
}

/* A bit for each of the first words that is equal. It reads past a shorter record's end. */
RS_INLINE uint64_t compare_usual(struct slot *slot, const unsigned char *content) {
    return bits_of(compare_and_keep(slot, content, 0), compare_and_keep(slot, content, 1)) |
           bits_of(compare_and_keep(slot, content, 2), compare_and_keep(slot, content, 3)) << 16;
}

RS_INLINE unsigned char *put_changes(struct slot *slot, unsigned number, uint64_t mask,
                                     const unsigned char *content, unsigned char *to) {
    if (RS_LIKELY(mask == slot->mask)) {
        *to++ = (unsigned char)(SAME_MASK + number);
    } else {
        if (slot->mask) /* else the slot has just been named */
            *to++ = (unsigned char)number;
        slot->mask = mask;
        memcpy(to, &mask, sizeof mask);
        to += mask_bytes(slot->size);
    }
    if (RS_LIKELY((mask & (2 * DURATION_BIT - 1)) == SPAN_BITS)) {
        to = mempcpy(to, content, WORD);
        to = mempcpy(to, content + sizeof(int64_t), WORD);
        mask ^= SPAN_BITS;
    }
    for (; mask; mask &= mask - 1)
        to = mempcpy(to, content + (size_t)(unsigned)__builtin_ctzll(mask) * WORD, WORD);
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
        *to++ = slot->type;
        *to++ = slot->size;
    }
    uint64_t equal = compare_usual(slot, record->content);
    for (size_t i = USUAL_BYTES / sizeof(group); i * sizeof(group) < record->size; i++)
        equal |= bits_of(compare_and_keep(slot, record->content, i), (group){0}) << 8 * i;
    return put_changes(slot, number, (~equal & all_words(record->size)) | SPAN_BITS,
                       record->content, to);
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
    unsigned next = choose_slot(header, now.at + RS_RECORD_HEADER_BYTES);
    for (; end - now.at >= ROOM && slots[next].row_header == (IS_READY | header); now.weight++) {
        const unsigned char *content = now.at + RS_RECORD_HEADER_BYTES;
        unsigned size = header >> 8, number = next;
        now.at = content + size;
        header = header_at(now.at);
        next = choose_slot(header, now.at + RS_RECORD_HEADER_BYTES);
        uint64_t changed = ~compare_usual(&slots[number], content) & all_words(size);
        now.to = put_changes(&slots[number], number, changed | SPAN_BITS, content, now.to);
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

RS_INLINE struct slot *open_slot(struct slot *slots, struct input *input) {
    const unsigned char *fields = take(input, 3);
    if (!fields || fields[0] >= SLOTS || !suits_slot(fields[2]))
        return NULL;
    slots[fields[0]] = fresh_slot(fields[1], fields[2]);
    return &slots[fields[0]];
}

/* The slot that the code names, with the record's mask in it; NULL if that is damaged. */
RS_INLINE struct slot *read_slot(struct slot *slots, struct input *input, unsigned code) {
    if (RS_LIKELY(code - SAME_MASK < SLOTS))
        return slots[code - SAME_MASK].size ? &slots[code - SAME_MASK] : NULL;
    struct slot *slot = code == NEW_SLOT ? open_slot(slots, input)
                        : code < SLOTS   ? &slots[code]
                                         : NULL;
    if (!slot || !slot->size)
        return NULL;
    size_t count = mask_bytes(slot->size);
    const unsigned char *from = take(input, count);
    slot->mask = 0;
    for (size_t i = 0; from && i < count; i++)
        slot->mask |= (uint64_t)from[i] << 8 * i;
    slot->changed_bytes = (uint8_t)(WORD * __builtin_popcountll(slot->mask));
    return from && !(slot->mask & ~all_words(slot->size)) ? slot : NULL;
}

/* Leaves the record at `to`, which has room for MOST_BYTES. It is changed there and in the slot,
 * since a wide load of words that were just stored would stall the CPU. */
RS_INLINE void read_words(const unsigned char *from, struct slot *slot, unsigned char *to) {
    memcpy(to, slot->groups, USUAL_BYTES);
    if (slot->size > USUAL_BYTES)
        memcpy(to, slot->groups, MOST_BYTES);
    for (uint64_t mask = slot->mask; mask; mask &= mask - 1, from += WORD) {
        size_t place = (size_t)__builtin_ctzll(mask) * WORD;
        uint16_t value;
        memcpy(&value, from, WORD);
        memcpy((unsigned char *)slot->groups + place, &value, WORD);
        memcpy(to + place, &value, WORD);
    }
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
        const unsigned char *from = slot ? take(&input, slot->changed_bytes) : NULL;
        if (!from || RS_RECORD_HEADER_BYTES + slot->size > end - to)
            return false;
        *to++ = slot->type;
        *to++ = slot->size;
        unsigned char last[MOST_BYTES], *room = end - to >= MOST_BYTES ? to : last;
        read_words(from, slot, room);
        if (room == last)
            memcpy(to, last, slot->size);
        to += slot->size;
    }
    return to == end;
}
