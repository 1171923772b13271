#include "analysis/support/json.h"

#include "analysis/support/allocation.h"
#include "base/text.h"

json_t *rs_json_append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *rs_json_number(int64_t value) {
    return value >= 0 ? json_integer(value) : json_null();
}

json_t *rs_json_ranks(const int32_t *ranks, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        array = rs_json_append(array, json_integer(ranks[i]));
    return array;
}

json_t *rs_json_text(const char *bytes) {
    char *valid = rs_non_null(rs_text_utf8(bytes));
    json_t *text = json_string(valid);
    free(valid);
    return text;
}

void rs_json_print(json_t *root, FILE *out) {
    json_dumpf(rs_non_null(root), out, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    fputc('\n', out);
    json_decref(root);
}
