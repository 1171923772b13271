#include "unit.h"

#include "store/hdf5/column_sum.h"

static void parts_add_up_and_any_change_shows(void **state) {
    (void)state;
    enum { ROWS = 50, FIRST = 1000 };
    for (enum rs_file_type type = RS_TYPE_I8; type <= RS_TYPE_I64; type++) {
        size_t size = rs_file_type_size(type);
        uint64_t room[ROWS];
        unsigned char *bytes = (unsigned char *)room;
        for (size_t i = 0; i < sizeof room; i++)
            bytes[i] = (unsigned char)random_below(256);
        uint64_t whole = rs_column_sum(bytes, type, FIRST, ROWS);
        for (int cut = 0; cut <= ROWS; cut++)
            assert_int_equal(whole,
                             rs_column_sum(bytes, type, FIRST, cut) +
                                 rs_column_sum(bytes + cut * size, type, FIRST + cut, ROWS - cut));
        assert_int_not_equal(whole, rs_column_sum(bytes, type, FIRST + 1, ROWS));
        for (size_t i = 0; i < ROWS * size; i++) {
            bytes[i] ^= 0x80;
            assert_int_not_equal(whole, rs_column_sum(bytes, type, FIRST, ROWS));
            bytes[i] ^= 0x80;
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(parts_add_up_and_any_change_shows)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
