/* Kinds of stretches that often follow each other make up a loop. */
#include "analysis/structure/phases.h"

#include "analysis/support/thresholds.h"
#include "analysis/trace/ranges.h"

enum { MOST_LOOPS = 12 };

struct search {
    const struct rs_graph *graph;
    const struct rs_work *work;
    struct rs_family_work *family;
    int64_t *ends_ns; /* by stretch */
    double step_ns;   /* or 0 */
    /* By kind. A loop is named by one of its kinds. */
    struct part {
        size_t parent, visits;
        double time_ns;
        size_t phase; /* from 1 */
    } * parts;
};

static int64_t *find_ends(const struct search *search, const struct rs_own_rank *own) {
    const struct rs_graph *graph = search->graph;
    const struct rs_family_work *family = search->family;
    int64_t *ends_ns = RS_NEW(int64_t, family->count);
    for (const struct rs_node *node = own ? graph->nodes.items + own->first_node : NULL;
         own && node < graph->nodes.items + own->end_node; node++) {
        size_t stretch = node->stretch;
        if (!stretch--)
            continue;
        if (rs_is_file_access(graph, node)) {
            ends_ns[stretch] = RS_MAX(ends_ns[stretch], node->at[RS_START] - graph->run.start);
            stretch = (size_t)(rs_file_stretch(family, &family->stretches[stretch],
                                               rs_activity_of(graph, node)) -
                               family->stretches);
        }
        ends_ns[stretch] = RS_MAX(ends_ns[stretch], node->at[RS_END] - graph->run.start);
    }
    rs_team_sum(graph->team, ends_ns, family->count);
    for (size_t i = 0; i < family->count; i++)
        ends_ns[i] = RS_MAX(graph->run.start + ends_ns[i], i ? ends_ns[i - 1] : graph->run.start);
    return ends_ns;
}

static struct rs_span time_of(const struct search *search, size_t stretch) {
    return (struct rs_span){stretch ? search->ends_ns[stretch - 1] : search->graph->run.start,
                            search->ends_ns[stretch]};
}

static size_t loop_of(const struct search *search, size_t kind) {
    while (search->parts[kind].parent != kind)
        kind = search->parts[kind].parent = search->parts[search->parts[kind].parent].parent;
    return kind;
}

/* The waiting that follows a write belongs to it, and so does the packing between two calls. */
static bool is_file_access(const struct search *search, size_t number) {
    const struct rs_stretch *stretch = &search->family->stretches[number];
    uint32_t files = search->work->sorts[RS_FILES];
    if (!((stretch->categories | stretch[number ? -1 : 0].categories) & files))
        return false;
    double work_ns = rs_sum_cells(search->family->means_ns, stretch, UINT32_MAX) -
                     rs_sum_cells(search->family->means_ns, stretch, files);
    const struct rs_stretch_kind *kind = &search->family->kinds.items[stretch->kind];
    bool follows = number && stretch[-1].categories == files;
    if (follows && number + 1 < search->family->count && stretch[1].categories == files &&
        kind->usual_ns < (double)kind->count * search->step_ns / 2)
        return true;
    return ((stretch->categories & files) || follows) &&
           2 * work_ns < (double)rs_span_length(time_of(search, number));
}

static bool may_loop(const struct search *search, size_t number) {
    const struct rs_stretch *stretch = &search->family->stretches[number];
    return stretch->categories && !is_file_access(search, number) &&
           search->family->kinds.items[stretch->kind].count >= RS_LEAST_STEPS;
}

/* What takes about a step each time is a part of one, or a step with more to do, such as rebuilding
 * a list. */
static bool is_brief(const struct search *search, size_t loop) {
    const struct part *part = &search->parts[loop];
    return part->time_ns < RS_LEAST_STEPS_IN_PHASE * search->step_ns * (double)part->visits;
}

/* Joins the loops that follow each other in more than a share of their turns, or `least` times. */
static void join_loops(const struct search *search, double share, size_t least, bool only_brief) {
    struct rs_map counts = {0};
    RS_VECTOR(uint64_t) joins = {0};
    for (size_t i = 0, before = SIZE_MAX; i < search->family->count; i++) {
        if (!may_loop(search, i))
            continue;
        size_t loop = loop_of(search, search->family->stretches[i].kind);
        if (before != SIZE_MAX && before != loop &&
            (!only_brief || (is_brief(search, before) && is_brief(search, loop)))) {
            uint64_t key = (uint64_t)before << 32 | (loop + 1);
            size_t turns = RS_MAX(search->family->kinds.items[before].count,
                                  search->family->kinds.items[loop].count);
            if (rs_map_at(&counts, key)->number++ == (size_t)(share * (double)turns) + least)
                RS_PUSH(&joins, key);
        }
        before = loop;
    }
    RS_VECTOR_EACH (key, &joins) {
        size_t a = loop_of(search, *key >> 32), b = loop_of(search, (uint32_t)*key - 1);
        search->parts[RS_MAX(a, b)].parent = RS_MIN(a, b);
    }
    rs_vector_free(&joins);
    rs_map_free(&counts);
}

static bool is_in_loop(const struct search *search, size_t number) {
    if (!may_loop(search, number))
        return false;
    size_t loop = loop_of(search, search->family->stretches[number].kind);
    return search->parts[loop].time_ns >=
               RS_LEAST_PHASE * (double)rs_span_length(search->graph->run) &&
           !is_brief(search, loop);
}

static void total_loops(const struct search *search) {
    for (size_t kind = 0; kind <= search->family->kinds.count; kind++)
        search->parts[kind] = (struct part){.parent = search->parts[kind].parent};
    for (size_t i = 0, before = SIZE_MAX; i < search->family->count; i++) {
        if (!may_loop(search, i))
            continue;
        size_t loop = loop_of(search, search->family->stretches[i].kind);
        search->parts[loop].time_ns += (double)rs_span_length(time_of(search, i));
        search->parts[loop].visits += loop != before;
        before = loop;
    }
}

/* `number` is from 1, and 0 for a phase that has not begun. */
static size_t enter(rs_phases *phases, size_t *number, enum rs_phase_kind kind) {
    if (!*number) {
        RS_PUSH(phases,
                (struct rs_phase){kind, .range = -1, .kernel = -1, .function = -1, .site = -1});
        *number = phases->count;
    }
    return *number - 1;
}

static void assign_phases(const struct search *search, rs_phases *phases) {
    struct rs_family_work *family = search->family;
    size_t first = family->count, last = 0, fixed[RS_WIND_DOWN + 1] = {0}, current = SIZE_MAX,
           last_loop = 0;
    for (size_t i = 0; i < family->count; i++) {
        first = is_in_loop(search, i) ? RS_MIN(first, i) : first;
        last = is_in_loop(search, i) ? i : last;
    }
    double least_ns = RS_LEAST_PHASE * (double)rs_span_length(search->graph->run);
    for (size_t i = 0; first < family->count && i < family->count; i++) {
        struct rs_stretch *stretch = &family->stretches[i];
        struct rs_span time = time_of(search, i);
        if (!stretch->categories)
            continue;
        size_t *loop = &search->parts[loop_of(search, stretch->kind)].phase, phase = last_loop;
        enum rs_phase_kind kind = is_file_access(search, i) ? RS_FILE_ACCESS
                                  : i < first               ? RS_SET_UP
                                  : i > last                ? RS_WIND_DOWN
                                                            : RS_BETWEEN_LOOPS;
        if (is_in_loop(search, i) && (*loop || phases->count < MOST_LOOPS))
            phase = last_loop = enter(phases, loop, RS_LOOP);
        else if (kind != RS_BETWEEN_LOOPS ||
                 (double)rs_span_length(time) >=
                     RS_MAX(least_ns, RS_LEAST_STEPS_IN_PHASE * search->step_ns))
            phase = enter(phases, &fixed[kind], kind);
        struct rs_phase *entered = &phases->items[phase];
        entered->start_ns = entered->visits ? entered->start_ns : time.start;
        entered->visits += phase != current;
        entered->time_ns += rs_span_length(time);
        entered->imbalance_ns += rs_whole(stretch->imbalance_ns);
        stretch->phase = (uint8_t)(current = phase);
    }
}

/* A loop that holds the job's steps has those. Another counts the turns of its outermost part.
 * `other_ns` is the time in the steps that is in no loop. */
static void describe_loop(const struct search *search, const struct rs_steps *steps,
                          int64_t other_ns, struct rs_phase *phase, size_t number) {
    const struct rs_family_work *family = search->family;
    double kernels_ns[RS_MOST_CATEGORIES] = {0}, steady_ns = 0, most_ns = 0;
    struct anchored {
        double time_ns;
        int64_t count;
    } *anchors = RS_NEW(struct anchored, family->anchors.count + 1);
    for (size_t i = 0; i < family->count; i++) {
        const struct rs_stretch *stretch = &family->stretches[i];
        double time_ns = (double)rs_span_length(time_of(search, i));
        if (stretch->phase != number || !stretch->categories)
            continue;
        RS_EACH_CELL (cell, category, stretch, search->work->sorts[RS_KERNELS])
            kernels_ns[category] += family->means_ns[cell];
        anchors[stretch->anchor].time_ns += time_ns;
        anchors[stretch->anchor].count++;
        steady_ns += rs_is_in_steps(steps, stretch) ? time_ns : 0;
    }
    for (size_t i = search->work->first_kernel; i + 1 < search->work->categories; i++) {
        phase->kernel = kernels_ns[i] > most_ns ? search->work->names[i].name : phase->kernel;
        most_ns = RS_MAX(most_ns, kernels_ns[i]);
    }
    size_t longest = 0;
    for (size_t i = 1; i <= family->anchors.count; i++) {
        longest = anchors[i].time_ns > (longest ? anchors[longest].time_ns : 0) ? i : longest;
        if (anchors[i].count >= RS_LEAST_STEPS &&
            (!phase->steps || anchors[i].count < phase->steps))
            phase->steps = anchors[i].count;
    }
    free(anchors);
    phase->function = longest ? family->anchors.items[longest - 1].name : -1;
    phase->site = longest ? family->anchors.items[longest - 1].site : -1;
    if (steps->source != RS_NO_STEPS &&
        steady_ns > RS_NEARLY_ALL * (double)(steps->steady_ns - other_ns))
        phase->steps = steps->all;
}

/* The ranges of one name that cover most of the phase, and little else. */
static void find_range(const struct search *search, struct rs_ranges *ranges, int32_t rank,
                       size_t number, struct rs_phase *phase) {
    rs_spans spans = {0};
    for (size_t i = 0; i < search->family->count; i++)
        if (search->family->stretches[i].phase == number && search->family->stretches[i].categories)
            RS_PUSH(&spans, time_of(search, i));
    rs_spans_merge(&spans);
    size_t stems = search->graph->trace->string_count;
    double *all_ns = RS_NEW(double, 2 * stems), *inside_ns = all_ns + stems,
           best = RS_LEAST_RANGE_OVERLAP;
    RS_SCAN (&ranges->rows, (size_t)rank) {
        int32_t stem = ranges->stems[rs_scanner_get(&ranges->rows, rs_nvtx_name)];
        all_ns[stem] += (double)rs_span_length(rs_scanner_span(&ranges->rows));
        inside_ns[stem] += (double)rs_spans_within(&spans, rs_scanner_span(&ranges->rows));
    }
    for (size_t stem = 0; stem < stems; stem++) {
        double overlap =
            inside_ns[stem] / (all_ns[stem] + (double)phase->time_ns - inside_ns[stem] + 1);
        phase->range = overlap > best ? (int64_t)stem : phase->range;
        best = RS_MAX(best, overlap);
    }
    free(all_ns);
    rs_vector_free(&spans);
}

/* Collective. */
static rs_status name_phases(const struct search *search, const struct rs_own_rank *own,
                             rs_phases *phases) {
    const struct rs_graph *graph = search->graph;
    rs_status status = RS_OK;
    if (own && graph->trace->row_count[rs_table_nvtx]) {
        struct rs_ranges ranges = rs_ranges_open(graph->trace, &status);
        for (size_t i = 0; i < phases->count; i++)
            find_range(search, &ranges, own->rank, i, &phases->items[i]);
        rs_ranges_close(&ranges);
    }
    RS_VECTOR_EACH (phase, phases)
        rs_team_reduce(graph->team, &phase->range, 1, MPI_MAX);
    return rs_team_agree(graph->team, status);
}

rs_status rs_find_phases(const struct rs_graph *graph, const struct rs_roles *roles,
                         const struct rs_steps *steps, struct rs_work *work, rs_phases *phases) {
    if (!work->family_count || graph->reported_ns != rs_span_length(graph->run))
        return RS_OK;
    struct rs_family_work *family = &work->families[roles->largest];
    const struct rs_own_rank *own = rs_own_rank_of(graph, family->family->ranks[0]);
    struct search search = {graph, work, family,
                            .parts = RS_NEW(struct part, family->kinds.count + 1)};
    search.ends_ns = find_ends(&search, own);
    search.step_ns =
        steps->source == RS_NO_STEPS ? 0 : (double)steps->steady_ns / (double)steps->count;
    for (size_t kind = 0; kind <= family->kinds.count; kind++)
        search.parts[kind].parent = kind;
    join_loops(&search, RS_LEAST_SHARE_OF_TURNS, 0, false);
    /* What comes in many of the steps is a part of them. */
    join_loops(&search, 0,
               steps->source == RS_NO_STEPS ? RS_ENOUGH_STEPS
                                            : (size_t)RS_MAX(steps->count / RS_LEAST_STEPS, 2),
               false);
    total_loops(&search);
    join_loops(&search, 0, 1, true);
    total_loops(&search);
    assign_phases(&search, phases);
    int64_t other_ns = 0;
    for (size_t i = 0; phases->count && i < family->count; i++) {
        const struct rs_stretch *stretch = &family->stretches[i];
        if (stretch->categories && rs_is_in_steps(steps, stretch) &&
            phases->items[stretch->phase].kind != RS_LOOP)
            other_ns += rs_span_length(time_of(&search, i));
    }
    for (size_t i = 0; i < phases->count; i++)
        if (phases->items[i].kind == RS_LOOP)
            describe_loop(&search, steps, other_ns, &phases->items[i], i);
    rs_status status = name_phases(&search, own, phases);
    free(search.parts);
    free(search.ends_ns);
    return status;
}
