/* A growable array of any element type. A zeroed one is empty. The caller serialises access. */
#pragma once

#include "base/status.h"

#include <stddef.h>
#include <stdlib.h>

#define RS_VECTOR(type) \
    struct { \
        type *items; \
        size_t count, capacity; \
    }

typedef RS_VECTOR(unsigned char) rs_bytes;

/* `items` is the address of the vector's pointer. */
rs_status rs_vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

#define rs_vector_reserve(vector, wanted) \
    ((wanted) <= (vector)->capacity \
         ? RS_OK \
         : rs_vector_grow(&(vector)->items, &(vector)->capacity, wanted, \
                          sizeof(__typeof__(*(vector)->items))))

#define rs_vector_push(vector, ...) \
    ((vector)->count < (vector)->capacity || \
             rs_vector_grow(&(vector)->items, &(vector)->capacity, (vector)->count + 1, \
                            sizeof(__typeof__(*(vector)->items))) == RS_OK \
         ? ((vector)->items[(vector)->count] = (__VA_ARGS__), (vector)->count++, RS_OK) \
         : RS_FAILED)

/* `compare` takes two pointers to const items, and does not compile for any other type. */
#define rs_vector_sort(vector, compare) \
    ({ \
        typedef __typeof__(*(vector)->items) item_; \
        _Static_assert( \
            __builtin_types_compatible_p(__typeof__(compare), int(const item_ *, const item_ *)), \
            "the comparison is for another type"); \
        if ((vector)->count > 1) \
            qsort((vector)->items, (vector)->count, sizeof(item_), \
                  (int (*)(const void *, const void *))(compare)); \
    })

#define rs_vector_free(vector) \
    (free((vector)->items), (vector)->items = NULL, (vector)->count = (vector)->capacity = 0)

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here
#define RS_VECTOR_EACH(item, vector) \
    for (__typeof__(*(vector)->items) *item = (vector)->items; \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)
// NOLINTEND(bugprone-macro-parentheses)

rs_status rs_bytes_append(rs_bytes *bytes, const void *data, size_t size);

/* calloc that words its failure, and succeeds for no elements. */
void *rs_allocate(size_t count, size_t item_size) __attribute__((malloc));
