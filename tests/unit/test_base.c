#include "unit.h"

#include "base/set.h"
#include "base/text.h"
#include "system/options.h"
#include "system/path.h"
#include "system/process.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void rounding_is_to_nearest_and_bounded(void **state) {
    (void)state;
    assert_int_equal(rs_round(-2.6), -3);
    assert_int_equal(rs_round(2.4), 2);
    assert_int_equal(rs_round(2.2e20), INT64_C(1) << 61);
    assert_int_equal(rs_round(-2.2e20), -(INT64_C(1) << 61));
}

static void a_map_agrees_with_an_array(void **state) {
    (void)state;
    enum { KEYS = 300 };
    uint64_t values[KEYS] = {0};
    struct rs_map map = {0};
    for (uint64_t step = 1; step < 50000; step++) {
        int64_t index = random_below(KEYS);
        uint64_t key = (uint64_t)(index + 1) << 12;
        struct rs_map_slot *slot = rs_map_find(&map, key);
        assert_int_equal(slot ? slot->value.number : 0, values[index]);
        values[index] = slot && step % 2 ? 0 : step;
        if (values[index])
            rs_map_insert(&map, key)->value.number = step;
        else
            rs_map_remove(&map, slot);
    }
    rs_map_free(&map);
}

static void a_set_numbers_members_once_and_can_be_sent(void **state) {
    (void)state;
    struct rs_set set = {0}, copy = {0};
    char text[64];
    for (int i = 0; i < 2000; i++) {
        int length = sprintf(text, "%*d", i % 1000 % 20, i % 1000);
        assert_int_equal(rs_set_add(&set, text, (size_t)length), i % 1000);
    }
    assert_int_equal(rs_set_add_packed(&copy, &set.packed), RS_OK);
    assert_string_equal(rs_set_member(&copy, 7, NULL), "      7");
    assert_int_equal(rs_set_find(&copy, "7", 1), -1);
    rs_set_free(&set);
    rs_set_free(&copy);
}

static void text_is_made_safe(void **state) {
    (void)state;
    assert_text(rs_text_shell_word("a/b.h5"), "a/b.h5");
    assert_text(rs_text_shell_word(""), "''");
    assert_text(rs_text_shell_word("it's $x"), "'it'\\''s $x'");
    assert_text(rs_text_utf8("a\xff\xc3\xa9\xc3"), "a\xc3\xa9");
    /* A surrogate, a character past Unicode's last, and the last itself. */
    assert_text(rs_text_utf8("\xed\xa0\x80-\xf4\x90\x80\x80-\xf4\x8f\xbf\xbf"),
                "--\xf4\x8f\xbf\xbf");
    assert_text(rs_path_with_tag("a.b/job.h5", "x"), "a.b/job.x.h5");
    assert_text(rs_path_with_tag("a.b/job", "x"), "a.b/job.x");
}

static void sizes_are_read_as_people_type_them(void **state) {
    (void)state;
    const char *const same[] = {"1.5G", "1536 MiB", "1536mb", "1610612736", "1572864k", " 1.5 GB "};
    const char *const wrong[] = {"lots", "-1G", "1X", "nan", "2T", "1k", "G"};
    struct rs_options options;
    for (size_t i = 0; i < RS_COUNT_OF(same); i++) {
        setenv("RANKSCOPE_MAX_SIZE", same[i], 1);
        assert_int_equal(rs_options_from_environment(&options), RS_OK);
        assert_int_equal(options.spool_bytes, 1610612736);
    }
    for (size_t i = 0; i < RS_COUNT_OF(wrong); i++) {
        setenv("RANKSCOPE_MAX_SIZE", wrong[i], 1);
        assert_int_equal(rs_options_from_environment(&options), RS_FAILED);
        assert_non_null(strstr(rs_failure(), wrong[i]));
        assert_int_equal(options.spool_bytes, INT64_C(4) << 30);
    }
}

static void an_exited_process_is_gone_before_it_is_reaped(void **state) {
    (void)state;
    assert_true(rs_process_birth(getpid()) > 0);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    siginfo_t how;
    assert_int_equal(waitid(P_PID, (id_t)child, &how, WEXITED | WNOWAIT), 0);
    assert_int_equal(rs_process_birth(child), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_is_to_nearest_and_bounded),
        cmocka_unit_test(a_map_agrees_with_an_array),
        cmocka_unit_test(a_set_numbers_members_once_and_can_be_sent),
        cmocka_unit_test(text_is_made_safe),
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(an_exited_process_is_gone_before_it_is_reaped)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
