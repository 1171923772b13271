/* A hash map from non-zero 64-bit keys to one word, with look-ups inline for the hot path.
 * A zeroed one is empty. The caller serialises access. */
#pragma once

#include "base/numbers.h"

#include <stddef.h>
#include <stdint.h>

union rs_word {
    uint64_t number;
    void *pointer;
    int32_t halves[2];
};

struct rs_map_slot {
    uint64_t key; /* 0 in a free slot */
    union rs_word value;
};

struct rs_map {
    struct rs_map_slot *slots;
    size_t capacity; /* 0 or a power of two */
    size_t count;
};

/* Consecutive keys lie within a page of each other, since in a large map finding the page costs
 * more than all else; but not side by side, which would make long probes. */
static inline size_t rs_map_home(const struct rs_map *map, uint64_t key) {
    enum { NEIGHBOURS = 32, STRIDE = 5 };
    uint64_t group = key / NEIGHBOURS;
    size_t first = (size_t)(((group ^ group >> 32) * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
    return (first + key % NEIGHBOURS * STRIDE) & (map->capacity - 1);
}

/* The key's slot, or the free one where it belongs. The map must have slots. */
static inline struct rs_map_slot *rs_map_probe(const struct rs_map *map, uint64_t key) {
    size_t at = rs_map_home(map, key);
    while (map->slots[at].key != key && map->slots[at].key != 0)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

/* Slots returned here and below are valid until the next insertion or removal. */
static inline struct rs_map_slot *rs_map_find(const struct rs_map *map, uint64_t key) {
    if (map->count == 0)
        return NULL;
    struct rs_map_slot *slot = rs_map_probe(map, key);
    return slot->key ? slot : NULL;
}

/* Brings the key's slot into the cache. GCC drops a call to this unless it is inlined early. */
RS_INLINE void rs_map_prefetch(const struct rs_map *map, uint64_t key) {
    if (map->count)
        __builtin_prefetch(&map->slots[rs_map_home(map, key)]);
}

int rs_map_grow(struct rs_map *map);

/* Finds the key, or adds it with a zero value. NULL when out of memory. */
static inline struct rs_map_slot *rs_map_insert(struct rs_map *map, uint64_t key) {
    if (RS_UNLIKELY(2 * map->count >= map->capacity) && !rs_map_grow(map))
        return rs_map_find(map, key);
    struct rs_map_slot *slot = rs_map_probe(map, key);
    if (!slot->key) {
        *slot = (struct rs_map_slot){.key = key};
        map->count++;
    }
    return slot;
}

/* For a map that indexes a list of `count` items: the key's position in it. That is `count` for a
 * new key, whose item the caller then appends; -1 when out of memory. */
static inline int64_t rs_map_position(struct rs_map *map, uint64_t key, size_t count) {
    struct rs_map_slot *slot = rs_map_insert(map, key);
    if (slot && !slot->value.number)
        slot->value.number = count + 1;
    return slot ? (int64_t)slot->value.number - 1 : -1;
}

void rs_map_remove(struct rs_map *map, struct rs_map_slot *slot);
void rs_map_free(struct rs_map *map);

/* A distinct key, never 0, for each 32-bit number of either sign. */
static inline uint64_t rs_map_key32(int64_t number) {
    return (uint64_t)(uint32_t)number + 1;
}
