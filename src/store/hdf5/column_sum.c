#include "store/hdf5/column_sum.h"

#include "base/numbers.h"

enum { STRIDE = 4 };

RS_INLINE uint64_t value_at(const void *values, size_t size, int64_t i) {
    return size == 1   ? ((const uint8_t *)values)[i]
           : size == 4 ? ((const uint32_t *)values)[i]
                       : ((const uint64_t *)values)[i];
}

/* Odd, so that no bit of a value is lost. */
static uint64_t weight_of(int64_t row) {
    return 2 * (uint64_t)row + 1;
}

/* Sums of sums give rising weights without multiplying. */
RS_INLINE uint64_t weighted_sum(const void *values, size_t size, int64_t first, int64_t count) {
    uint64_t sums[STRIDE] = {0}, sums_of_sums[STRIDE] = {0}, total = 0;
    int64_t done = 0;
    for (; done + STRIDE <= count; done += STRIDE) {
#pragma GCC unroll 4
        for (int i = 0; i < STRIDE; i++)
            sums_of_sums[i] += sums[i] += value_at(values, size, done + i);
    }
    for (int i = 0; i < STRIDE; i++)
        total += weight_of(first + done + i) * sums[i] - sums_of_sums[i] * 2 * STRIDE;
    for (; done < count; done++)
        total += weight_of(first + done) * value_at(values, size, done);
    return total;
}

uint64_t rs_column_sum(const void *values, enum rs_file_type type, int64_t first, int64_t count) {
    const uint64_t bias = UINT64_C(0x9e3779b97f4a7c15); /* makes rows of zeros count */
    uint64_t sum = type >= RS_TYPE_I64  ? weighted_sum(values, 8, first, count)
                   : type == RS_TYPE_I8 ? weighted_sum(values, 1, first, count)
                                        : weighted_sum(values, 4, first, count);
    return sum + bias * (uint64_t)count * (2 * (uint64_t)first + (uint64_t)count);
}
