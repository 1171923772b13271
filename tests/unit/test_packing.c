#include "unit.h"

#include "format/packing.h"
#include "format/spool.h"

/* Exactly as large as its content, so that a sanitizer sees any access past the end. */
static unsigned char *exact_copy(const unsigned char *bytes, size_t size) {
    return memcpy(calloc(size + !size, 1), bytes, size);
}

/* `noise` is one in how many bytes is random. */
static size_t make_records(unsigned char *to, int count, int noise) {
    static const unsigned char sizes[] = {0, 5, 20, 22, 46, 46, 46, 70, 112, 113, 254};
    size_t size = 0;
    for (int i = 0; i < count; i++) {
        to[size++] = (unsigned char)(rs_table_mpi + random_below(3));
        size_t length = to[size++] = sizes[random_below(sizeof sizes)];
        for (; length > 0; length--)
            to[size++] = (unsigned char)(random_below(noise) ? (int64_t)length : random_below(256));
    }
    return size;
}

static void any_records_come_back_and_are_counted(void **state) {
    (void)state;
    static unsigned char made[300 * 256];
    for (int count = 1; count < 300; count++) {
        size_t size = make_records(made, count, 1 + count % 50);
        unsigned char *records = exact_copy(made, size), *packed = malloc(RS_PACKED_MOST(size));
        int64_t weight = 0;
        size_t packed_size = rs_pack(records, size, packed, &weight);
        assert_int_equal(weight, count);
        assert_true(size / RS_UNPACKED_MOST < packed_size);
        memset(records, 0, size);
        assert_true(rs_unpack(packed, packed_size, records, size));
        assert_memory_equal(records, made, size);
        assert_false(rs_unpack(packed, packed_size - 1, records, size));
        assert_false(rs_unpack(packed, packed_size, records, size - 1));

        unsigned char *damaged = exact_copy(packed, packed_size);
        damaged[random_below((int64_t)packed_size)] ^= 0x41;
        (void)rs_unpack(damaged, packed_size, records, size); /* for the sanitizers */
        free(damaged);
        free(packed);
        free(records);
    }
}

/* Spools hold these bytes and this checksum, so neither may change. */
static void stored_bytes_keep_their_meaning(void **state) {
    (void)state;
    const unsigned char packed[] = {66,  9,    7,   20,  0x03, 0x03, /* new */
                                    'a', 'b',  'c', 'd', 'e',  'f',  'g', 'h',
                                    9,   0x0c, 0,   '1', '2',  '3',  '4', /* the same slot */
                                    65,  130,  1,   'x'};                 /* as it is */
    const char expected[] = "\7\24abcd\0\0\0\0\0\0\0\0\0\0\0\0efgh"
                            "\7\24abcd1234\0\0\0\0\0\0\0\0efgh\202\1x";
    unsigned char records[sizeof expected - 1];
    assert_true(rs_unpack(packed, sizeof packed, records, sizeof records));
    assert_memory_equal(records, expected, sizeof records);
    assert_int_equal(rs_checksum(1, expected, sizeof records), UINT64_C(0x1c384791c439faab));
}

static void repeated_masks_keep_their_meaning(void **state) {
    (void)state;
    const unsigned char packed[] = {66,  9,    7,   20,  0x01, 0x02, 'a', 'b', 'c', 'd', /* new */
                                    137, 'e',  'f', 'g', 'h', /* the same mask */
                                    9,   0x02, 0,   '1', '2'};
    const char expected[] = "\7\24ab\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0cd"
                            "\7\24ef\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0gh"
                            "\7\24ef12\0\0\0\0\0\0\0\0\0\0\0\0\0\0gh";
    unsigned char records[sizeof expected - 1];
    assert_true(rs_unpack(packed, sizeof packed, records, sizeof records));
    assert_memory_equal(records, expected, sizeof records);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_records_come_back_and_are_counted),
                                       cmocka_unit_test(stored_bytes_keep_their_meaning),
                                       cmocka_unit_test(repeated_masks_keep_their_meaning)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
