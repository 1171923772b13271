#include "base/statistics.h"

#include "base/numbers.h"

double rs_select(double *values, size_t count, size_t index) {
    ptrdiff_t low = 0, high = (ptrdiff_t)count - 1, wanted = (ptrdiff_t)index;
    while (low < high) {
        double pivot = values[wanted];
        ptrdiff_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                double moved = values[left];
                values[left++] = values[right];
                values[right--] = moved;
            }
        }
        low = right < wanted ? left : low;
        high = wanted < left ? right : high;
    }
    return values[wanted];
}

struct rs_spread rs_spread_of(double *values, size_t count) {
    if (!count)
        return (struct rs_spread){0};
    double least = values[0], most = values[0], sum = 0;
    for (size_t i = 0; i < count; i++) {
        least = RS_MIN(least, values[i]);
        most = RS_MAX(most, values[i]);
        sum += values[i];
    }
    return (struct rs_spread){least, rs_select(values, count, (count - 1) / 2), sum / (double)count,
                              most};
}

static rs_status tally_run(struct rs_tally *tally, int64_t value, size_t length) {
    struct rs_map_slot *slot = rs_map_insert(&tally->counts, rs_map_key32(value));
    if (slot && (slot->value.number += length) > tally->most) {
        tally->most = slot->value.number;
        tally->commonest = value;
    }
    return slot ? RS_OK : RS_FAILED;
}

rs_status rs_tally_add(struct rs_tally *tally, int64_t value) {
    return tally_run(tally, value, 1);
}

rs_status rs_tally_add_all(struct rs_tally *tally, const int64_t *values, size_t count) {
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && values[end] == values[first])
            end++;
        if (tally_run(tally, values[first], end - first) != RS_OK)
            return RS_FAILED;
    }
    return RS_OK;
}
