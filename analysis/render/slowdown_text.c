#include "analysis/render/slowdown_text.h"

#include <math.h>

static const char *const obstacles[] = {
    [RS_NO_OBSTACLE] = "",
    [RS_OTHER_RANKS] = "the runs have different numbers of ranks; rankscope scaling compares such",
    [RS_HUNG] = "a run hung",
    [RS_ONE_IS_WATCHED] = "only one of the runs was watched; record both in the same way",
    [RS_OTHER_PROGRAM] = "the runs are of different programs",
    [RS_LACKS_STEPS] = "a run has no steps; mark each with an NVTX range",
    [RS_OTHER_LOOP] = "the runs' steps are of different loops; mark each step with an NVTX range",
    [RS_TOO_FEW_STEPS] = "a run has too few steps to show their noise",
    [RS_TOO_FEW_SUMS] = "a watched loop spans too few intervals; lower --watch-interval",
    [RS_TOO_NOISY] = "the steps are too uneven to show a slowdown; run more of them"};

struct rs_phrase rs_phrase_verdict(const struct rs_slowdown *slowdown) {
    enum rs_slowdown_verdict verdict = slowdown->verdict;
    if (verdict == RS_NOT_COMPARABLE)
        return rs_phrase("Cannot judge: %s.", obstacles[slowdown->obstacle]);
    return rs_phrase(
        "%s: a step is %.1f%% %s, which is %s the limit of %g%%%s its noise %s %.1f%%.%s%s",
        verdict == RS_SLOWER ? "Failed" : "Passed", 100 * fabs(slowdown->change),
        slowdown->change < 0 ? "faster" : "slower", verdict == RS_WITHIN_LIMIT ? "within" : "above",
        100 * slowdown->limit,
        verdict == RS_SLOWER         ? " and"
        : verdict == RS_WITHIN_NOISE ? " but within"
                                     : ";",
        verdict == RS_WITHIN_LIMIT ? "is" : "of", 100 * slowdown->noise,
        slowdown->is_by_calls  ? " Watched runs go by their rate of calls, so a step must make as "
                                 "many in both."
        : slowdown->is_renamed ? " The programs' names differ."
                               : "",
        slowdown->is_trimmed ? " Uneven steps at the loop's ends are left out." : "");
}

json_t *rs_slowdown_json(const struct rs_slowdown *slowdown) {
    static const char *const keys[] = {[RS_WITHIN_LIMIT] = "within_limit",
                                       [RS_WITHIN_NOISE] = "within_noise",
                                       [RS_SLOWER] = "slower",
                                       [RS_NOT_COMPARABLE] = "not_comparable"};
    bool is_measured = slowdown->verdict != RS_NOT_COMPARABLE;
    return json_pack(
        "{ss sf so so ss ss}", "verdict", keys[slowdown->verdict], "limit", slowdown->limit,
        "change", is_measured ? json_real(slowdown->change) : json_null(), "noise",
        is_measured ? json_real(slowdown->noise) : json_null(), "basis",
        slowdown->is_by_calls ? "calls" : "steps", "text", rs_phrase_verdict(slowdown).text);
}
