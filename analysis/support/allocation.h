/* The analysis runs in the command alone, which can do nothing useful without memory and loses
 * nothing by exiting. So its passes allocate through these, and fail only on a damaged trace.
 * Any thread. */
#pragma once

#include "base/map.h"
#include "base/vector.h"

#include <stdbool.h>

/* Says so, with the remedy, and exits. A launcher then ends the other processes. */
_Noreturn void rs_too_large(void);

static inline void rs_require(rs_status status) {
    if (RS_UNLIKELY(status != RS_OK))
        rs_too_large();
}

static inline __attribute__((returns_nonnull)) void *rs_non_null(void *pointer) {
    if (RS_UNLIKELY(!pointer))
        rs_too_large();
    return pointer;
}

/* Zeroed. */
#define RS_NEW(type, count) ((type *)rs_non_null(rs_allocate(count, sizeof(type))))

#define RS_PUSH(vector, ...) rs_require(rs_vector_push(vector, __VA_ARGS__))
#define RS_LAST(vector) (&(vector)->items[(vector)->count - 1])

/* The key's value, which is 0 for a new key. */
static inline union rs_word *rs_map_at(struct rs_map *map, uint64_t key) {
    return &((struct rs_map_slot *)rs_non_null(rs_map_insert(map, key)))->value;
}

/* For a map that indexes a vector: the key's item, which for a new key is the one given. */
#define RS_ITEM_AT(map, key, vector, ...) \
    ({ \
        int64_t position_ = rs_map_position(map, key, (vector)->count); \
        rs_require(position_ < 0 ? RS_FAILED : RS_OK); \
        if ((size_t)position_ >= (vector)->count) \
            RS_PUSH(vector, __VA_ARGS__); \
        &(vector)->items[position_]; \
    })
