/* Times and counts as integers, which add up alike in any order, and so give one answer however
 * the ranks are divided among processes. Any thread. */
#pragma once

#include "base/numbers.h"

#define RS_MOST_AMOUNT (INT64_C(1) << 60)

/* Ignores an amount below 0. */
static inline int64_t rs_add_saturating(int64_t total, int64_t more) {
    return more <= 0 ? total : more > INT64_MAX - total ? INT64_MAX : total + more;
}

/* 0 for what is no number. */
static inline int64_t rs_whole(double value) {
    const double most = (double)RS_MOST_AMOUNT;
    return value > -most && value < most ? rs_round(value)
           : value >= most               ? RS_MOST_AMOUNT
           : value <= -most              ? -RS_MOST_AMOUNT
                                         : 0;
}
