/* Packs a block of records to as little as a fifth, for less than writing the other bytes would
 * cost the rank's core. Any thread; spools store the result, so no code may ever change its
 * meaning.
 *
 * A record is compared, a word of 2 bytes at a time, with the last one in its slot:
 *
 *   [NEW_SLOT slot type size | slot]  mask  each word in the mask
 *   SAME_MASK + slot                        each word in the slot's last mask
 *   AS_IS record
 *
 * The mask has a bit per word, in as few bytes as hold them. A new slot begins as zeros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Room for the worst case. */
#define RS_PACKED_MOST(size) (2 * (size) + 16)

/* No packed byte stands for more than this many. */
enum { RS_UNPACKED_MOST = 32 };

/* Returns the packed size, and adds the records' rs_record_weight() to `weight`. */
size_t rs_pack(const unsigned char *records, size_t size, unsigned char *packed, int64_t *weight);

/* False unless the packed bytes make exactly `size` bytes. */
bool rs_unpack(const unsigned char *packed, size_t packed_size, unsigned char *records,
               size_t size);
