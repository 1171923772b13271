/* Finds the NVTX range that marks a step. */
#include "analysis/structure/boundaries.h"
#include "analysis/support/exchange.h"
#include "analysis/trace/ranges.h"

#include <string.h>

/* By stem, over the paced ranks. */
struct range_tallies {
    int64_t *fewest, *most, *ranks, *time_us; /* `fewest` is negated */
    int64_t *count, *end_ns;                  /* on the current rank */
};

static void tally_ranges(struct rs_ranges *ranges, const struct rs_own_rank *own,
                         const struct range_tallies *tallies) {
    RS_VECTOR(int32_t) seen = {0};
    RS_SCAN (&ranges->rows, (size_t)own->rank) {
        int32_t stem = ranges->stems[rs_scanner_get(&ranges->rows, rs_nvtx_name)];
        struct rs_span span = rs_scanner_span(&ranges->rows);
        if (!rs_span_length(span) || !rs_is_reported(own, span.start) ||
            (tallies->count[stem] && span.start < tallies->end_ns[stem]))
            continue;
        if (!tallies->count[stem]++)
            RS_PUSH(&seen, stem);
        tallies->end_ns[stem] = span.end;
        tallies->time_us[stem] += rs_span_length(span) / RS_US;
    }
    RS_VECTOR_EACH (stem, &seen) {
        tallies->fewest[*stem] = RS_MAX(tallies->fewest[*stem], -tallies->count[*stem]);
        tallies->most[*stem] = RS_MAX(tallies->most[*stem], tallies->count[*stem]);
        tallies->ranks[*stem]++;
        tallies->count[*stem] = 0;
    }
    rs_vector_free(&seen);
}

/* The range that covers most; but rather one that is called a step, and one that repeats often. */
static void choose_range(const struct rs_graph *graph, struct rs_ranges *ranges,
                         struct rs_steps *steps) {
    size_t stems = graph->trace->string_count;
    int64_t *all = RS_NEW(int64_t, 6 * stems), computing_us = 0;
    struct range_tallies tallies = {
        all, all + stems, all + 2 * stems, all + 3 * stems, all + 4 * stems, all + 5 * stems};
    for (size_t stem = 0; stem < stems; stem++)
        tallies.fewest[stem] = -INT64_MAX;
    RS_VECTOR_EACH (own, &graph->own) {
        if (graph->ranks[own->rank].paced) {
            tally_ranges(ranges, own, &tallies);
            computing_us += rs_spans_within(&own->reported, own->computing) / RS_US;
        }
    }
    rs_team_reduce(graph->team, tallies.fewest, (int)(2 * stems), MPI_MAX);
    rs_team_sum(graph->team, tallies.ranks, 2 * stems);
    rs_team_sum(graph->team, &computing_us, 1);
    double best = 0;
    for (size_t stem = 0; stem < stems; stem++) {
        const char *name = graph->trace->strings[stem];
        int64_t count = -tallies.fewest[stem];
        double score = (double)tallies.time_us[stem];
        /* NCCL's own first ranges are long, since they make its connections. */
        if (tallies.ranks[stem] != (int64_t)graph->paced_count || strncmp(name, "nccl", 4) == 0 ||
            strncmp(name, "gloo:", 5) == 0 || !rs_counts_agree(graph, count, tallies.most[stem]) ||
            score < RS_LEAST_STEP_COVERAGE * (double)computing_us)
            continue;
        score *= (strcasestr(name, "step") || strcasestr(name, "iter") ? 8 : 1) *
                 (count >= RS_ENOUGH_STEPS ? 3 : 1);
        if (score > best) {
            best = score;
            *steps = (struct rs_steps){RS_STEPS_FROM_NVTX, (int32_t)stem, -1, .count = count};
        }
    }
    free(all);
}

/* A step lasts from the start of one range to the start of the next. */
static void mark_ranges(const struct rs_graph *graph, struct rs_ranges *ranges,
                        const struct rs_steps *steps, rs_boundaries *boundaries, int64_t *earlier) {
    bool *chosen = RS_NEW(bool, graph->trace->string_count);
    for (size_t i = 0; i < graph->trace->string_count; i++)
        chosen[i] = ranges->stems[i] == steps->name;
    rs_spans spans = {0};
    RS_VECTOR_EACH (own, &graph->own) {
        rs_boundaries *own_boundaries = boundaries++;
        rs_ranges_read(ranges, own->rank, chosen, &spans);
        RS_VECTOR_EACH (span, &spans) {
            earlier[own - graph->own.items] +=
                rs_knows_earlier_steps(graph) && span->start < own->lifetime.start;
            if (!rs_is_reported(own, span->start) || (int64_t)own_boundaries->count > steps->count)
                continue;
            own_boundaries->count -= own_boundaries->count > 0;
            RS_PUSH(own_boundaries, span->start);
            RS_PUSH(own_boundaries, span->end);
        }
    }
    rs_vector_free(&spans);
    free(chosen);
}

rs_status rs_find_nvtx_boundaries(const struct rs_graph *graph, struct rs_steps *steps,
                                  rs_boundaries *boundaries, int64_t *earlier) {
    rs_status status = RS_OK;
    struct rs_ranges ranges = rs_ranges_open(graph->trace, &status);
    choose_range(graph, &ranges, steps);
    if (steps->source == RS_STEPS_FROM_NVTX)
        mark_ranges(graph, &ranges, steps, boundaries, earlier);
    rs_ranges_close(&ranges);
    return status;
}
