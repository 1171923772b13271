/* Helpers for jansson. It passes failure along as NULL, so only the finished tree needs checking.
 * One thread. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Takes over the item, and returns the array. */
json_t *rs_json_append(json_t *array, json_t *item);

/* Null below 0. */
json_t *rs_json_number(int64_t value);

json_t *rs_json_ranks(const int32_t *ranks, size_t count);
json_t *rs_json_text(const char *bytes); /* which need not be UTF-8 */

/* Takes over the tree. */
void rs_json_print(json_t *root, FILE *out);
