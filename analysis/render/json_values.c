#include "analysis/render/json_values.h"

#include "analysis/render/code_text.h"
#include "analysis/render/structure_text.h"
#include "analysis/render/words.h"

#include <math.h>

json_t *rs_json_lines(const rs_lines *lines) {
    json_t *array = json_array();
    RS_VECTOR_EACH (line, lines)
        array = rs_json_append(array, rs_json_text(*line));
    return array;
}

json_t *rs_json_efficiency(const struct rs_report *report) {
    json_t *object = json_object();
    for (size_t i = 0; i < RS_EFFICIENCY_COUNT; i++)
        if (!isnan(report->efficiencies.values[i]))
            json_object_set_new(object, rs_efficiency_names[i].key,
                                json_real(report->efficiencies.values[i]));
    return object;
}

/* A key and its value on each line. */
/* clang-format off */

json_t *rs_json_site(const struct rs_report *report, int32_t site) {
    if (site < 0)
        return json_null();
    const struct rs_trace *trace = report->trace;
    const struct rs_source_location *location = &report->locations[site];
    return json_pack("{ss sI ss? ss? so}",
                     "module", trace->strings[RS_JOB(trace, sites, module)[site]],
                     "address", (json_int_t)RS_JOB(trace, sites, address)[site],
                     "function", location->function,
                     "file", location->file,
                     "line", rs_json_number(location->file ? location->line : -1));
}

json_t *rs_json_finding(const struct rs_report *report, const struct rs_finding *finding) {
    const struct rs_trace *trace = report->trace;
    const struct rs_kernel *kernel = rs_finding_kernel(report, finding);
    int64_t uuid = finding->gpu >= 0 ? RS_JOB(trace, gpus, uuid)[finding->gpu] : -1;
    json_t *object = json_pack("{ss so ss? ss? ss? sI sI ss so ss sI sI sI so ss? sb ss ss ss}",
                               "cause", rs_cause_key(rs_code_of(report, finding)->cause),
                               "ranks", rs_json_ranks(finding->ranks.items, finding->ranks.count),
                               "name", kernel ? kernel->name : NULL,
                               "gpu", uuid >= 0 ? trace->strings[uuid] : NULL,
                               "node", finding->node >= 0 ? trace->strings[finding->node] : NULL,
                               "lost_ns", (json_int_t)finding->lost_ns,
                               "alone_ns", (json_int_t)finding->alone_ns,
                               "remedy", rs_remedy_key(finding->remedy),
                               "other_remedy_ns", rs_json_number(finding->other_ns),
                               "pattern", rs_pattern_key(finding->pattern),
                               "first_step", (json_int_t)finding->first_step,
                               "last_step", (json_int_t)finding->last_step,
                               "steps", (json_int_t)finding->steps,
                               "period", rs_json_number(finding->period ? finding->period : -1),
                               "phase", rs_finding_phase(report, finding) ? rs_phrase_phase(report, rs_finding_phase(report, finding)).text : NULL,
                               "certain", finding->certain,
                               "title", rs_words_of(report, finding)->title,
                               "evidence", rs_words_of(report, finding)->evidence,
                               "advice", rs_words_of(report, finding)->advice);
    return rs_json_with_code(object, report, finding);
}
/* clang-format on */
