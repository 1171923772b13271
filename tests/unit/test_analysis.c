#include "unit.h"

#include "analysis/graph/build/preemption.h"
#include "analysis/support/phrases.h"
#include "analysis/trace/symbols.h"
#include "base/numbers.h"
#include "base/statistics.h"

static void spans_cover_what_a_bitmap_does(void **state) {
    (void)state;
    enum { LENGTH = 200 };
    for (int round = 0; round < 300; round++) {
        bool covered[2 * LENGTH] = {false};
        rs_spans halves[2] = {{0}};
        for (int i = 0; i < round % 20; i++) {
            int64_t start = random_below(LENGTH), length = random_below(30);
            memset(covered + start, true, (size_t)length);
            assert_int_equal(
                rs_vector_push(&halves[i % 2], (struct rs_span){start, start + length}), RS_OK);
        }
        rs_spans_merge(&halves[0]);
        rs_spans_merge(&halves[1]);
        assert_int_equal(rs_spans_add(&halves[0], &halves[1]), RS_OK);
        struct rs_span window = {random_below(LENGTH), LENGTH - 50 + random_below(LENGTH)};
        int64_t expected = 0;
        for (int64_t at = window.start; at < window.end; at++)
            expected += covered[at];
        assert_int_equal(rs_spans_within(&halves[0], window), expected);
        rs_vector_free(&halves[0]);
        rs_vector_free(&halves[1]);
    }
}

static void selection_finds_what_counting_does(void **state) {
    (void)state;
    enum { MOST = 60 };
    for (int round = 0; round < 500; round++) {
        double values[MOST];
        size_t count = 1 + (size_t)random_below(MOST), index = (size_t)random_below((int64_t)count);
        for (size_t i = 0; i < count; i++)
            values[i] = (double)random_below(1 + round % 40);
        double chosen = rs_select(values, count, index);
        size_t below = 0, equal = 0;
        for (size_t i = 0; i < count; i++) {
            below += values[i] < chosen;
            equal += values[i] == chosen;
        }
        assert_in_range(index, below, below + equal - 1);
    }
}

static void only_another_ranks_kernel_preempts(void **state) {
    (void)state;
    struct rs_turn work[] = {{.span = {0, 100000}, .rank = 0},
                             {.span = {10000, 20000}, .rank = 0},
                             {.span = {200000, 300000}, .rank = 0},
                             {.span = {250000, 260000}, .rank = 1}};
    rs_mark_preempted(work, RS_COUNT_OF(work));
    for (size_t i = 0; i < RS_COUNT_OF(work); i++)
        assert_int_equal(work[i].preempted, i == 2);
}

static void symbols_become_short_names(void **state) {
    (void)state;
    assert_text(rs_symbol_demangle("f"), "f");
    assert_text(rs_symbol_demangle("_Z5reactPfii"), "react(float*, int, int)");
    assert_text(rs_symbol_shorten("void a::b<c<1, 2>, d (*)(int)>(e<f>, int)"),
                "a::b<c<1, 2>, d (*)(int)>");
    assert_text(rs_symbol_shorten("(anonymous namespace)::k(int)"), "(anonymous namespace)::k");
    assert_text(rs_symbol_shorten("a::b(std::vector<double>&) const &"), "a::b");
    assert_text(rs_symbol_shorten("f(int)::counter"), "f(int)::counter");
    assert_text(rs_symbol_shorten(")"), ")");
}

static void long_names_keep_their_operation(void **state) {
    (void)state;
    const char *torch =
        "at::native::elementwise_kernel<128, 2, at::native::impl<at::native::BinaryFunctor<float, "
        "c10::Half, at::native::detail::MulFunctor<float> > >(at::Iterator&)::{lambda(int)#1}>";
    assert_text(rs_symbol_abbreviate(torch, 200), torch);
    assert_text(rs_symbol_abbreviate(torch, 50),
                "elementwise_kernel<..BinaryFunctor..MulFunctor..>");
    assert_text(rs_symbol_abbreviate(torch, 30), "elementwise_..<..MulFunctor..>");
    assert_text(rs_symbol_abbreviate("a::(anonymous namespace)::scan<std::plus<int> >", 20),
                "scan<plus<int> >");
    assert_text(rs_symbol_abbreviate("tile<128, 128, 64, float, true>", 20), "tile<..>");
    assert_text(rs_symbol_abbreviate("k<<<((", 2), "k<..>");
    assert_text(rs_symbol_abbreviate("no_template_at_all", 9), "no_template_at_all");
}

static void phrases_round_and_cut_cleanly(void **state) {
    (void)state;
    assert_string_equal(rs_phrase_time(999.6).text, "1.00 us");
    assert_string_equal(rs_phrase_time(24.24e9).text, "24.2 s");
    assert_string_equal(rs_phrase_ranks((int32_t[]){1, 2, 3}, 3).text, "ranks 1-3");
    assert_string_equal(rs_phrase_ranks((int32_t[]){7, 1, 2, 3, 5}, 5).text, "ranks 1-3, 5 and 7");
    assert_string_equal(rs_phrase_name("ééééééé", 6).text, "ééé...");
    assert_string_equal(rs_phrase_name("a\033b", 6).text, "a?b");
    char wide[301] = "";
    for (char *end = wide; end < wide + 300;)
        end = stpcpy(end, "語");
    struct rs_phrase cut = rs_phrase_count(1, wide);
    assert_string_equal(cut.text + strlen(cut.text) - strlen("語..."), "語...");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(spans_cover_what_a_bitmap_does),
                                       cmocka_unit_test(selection_finds_what_counting_does),
                                       cmocka_unit_test(only_another_ranks_kernel_preempts),
                                       cmocka_unit_test(symbols_become_short_names),
                                       cmocka_unit_test(long_names_keep_their_operation),
                                       cmocka_unit_test(phrases_round_and_cut_cleanly)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
