#include "analysis/code/naming.h"

#include "analysis/support/thresholds.h"

enum { MOST_NAMED_RANKS = 3, MOST_FUNCTIONS = 2, MOST_PEERS = 32 };

struct naming {
    const struct rs_diagnosis_input *input;
    const struct rs_finding *finding;
    struct rs_profiler profiler;
};

static bool is_in_host_code(const struct rs_finding *finding) {
    return finding->ranks.count &&
           (finding->cause == RS_HOST_WORK || finding->suspects.items[0].detail == RS_IN_HOST_CODE);
}

/* Those of its role that have no such finding, or else those of its family. There are none where
 * the excess does not belong to one rank's stretches. */
static rs_rank_list find_peers(const struct naming *naming, int32_t late) {
    const struct rs_roles *roles = naming->input->roles;
    const struct rs_family *family = rs_family_of(roles, late);
    rs_rank_list peers = {0};
    if (!family || !rs_is_comparable(family) || naming->finding->cause != RS_HOST_WORK)
        return peers;
    bool *is_named = RS_NEW(bool, naming->input->graph->rank_count);
    RS_VECTOR_EACH (rank, &naming->finding->ranks)
        is_named[*rank] = true;
    for (int breadth = 0; breadth < 3 && !peers.count; breadth++)
        for (const int32_t *rank = family->ranks;
             rank < family->ranks + family->size && peers.count < MOST_PEERS; rank++)
            if (*rank != late && (breadth > 0 || roles->role_of[*rank] == roles->role_of[late]) &&
                (breadth > 1 || !is_named[*rank]))
                RS_PUSH(&peers, *rank);
    free(is_named);
    return peers;
}

enum { APART, SAME_KIND, COMPARED };

/* Collective. By stretch of the rank's family: whether it is of the finding's time, and whether the
 * rank has more host code there than the mean. */
static int64_t *mark_stretches(const struct naming *naming, int32_t late, bool has_peers) {
    const struct rs_diagnosis_input *input = naming->input;
    const struct rs_family_work *family = &input->work->families[input->roles->family_of[late]];
    const struct rs_own_rank *own = rs_own_rank_of(input->graph, late);
    uint32_t categories = input->work->sorts[RS_HOST_CODE] | input->work->sorts[RS_LOCKED];
    int64_t *marks = RS_NEW(int64_t, family->count);
    for (size_t i = 0; own && i < family->count; i++) {
        const struct rs_stretch *stretch = &family->stretches[i];
        double own_ns = rs_sum_cells(input->work->own[input->graph->ranks[late].own].times_ns,
                                     stretch, categories);
        if (rs_is_in_steps(input->steps, stretch) == (naming->finding->steps > 0))
            marks[i] =
                !has_peers || own_ns > RS_LEAST_NAMED_EXCESS *
                                           rs_sum_cells(family->means_ns, stretch, categories)
                    ? COMPARED
                    : SAME_KIND;
    }
    rs_team_sum(input->graph->team, marks, family->count);
    return marks;
}

static struct rs_profiled_time find_host_code(const struct rs_graph *graph,
                                              const struct rs_own_rank *own, const int64_t *marks) {
    struct rs_profiled_time time = {{0}, {0}};
    int64_t since_ns = own->lifetime.start;
    RS_EACH_CALL (call, graph, own) {
        struct rs_span code = {since_ns, RS_MAX(call->at[RS_START], since_ns)};
        int64_t mark = call->stretch ? marks[call->stretch - 1] : APART;
        if (mark >= SAME_KIND)
            RS_PUSH(&time.whole, code);
        if (mark == COMPARED)
            RS_PUSH(&time.compared, code);
        since_ns = RS_MAX(since_ns, call->at[RS_END]);
    }
    rs_spans_merge(&time.whole);
    rs_spans_merge(&time.compared);
    rs_require(rs_spans_intersect(&time.whole, &own->reported));
    rs_require(rs_spans_intersect(&time.compared, &own->reported));
    return time;
}

static void add_host_code(struct naming *naming, int32_t rank, bool is_late, const int64_t *marks,
                          struct rs_profile *profile) {
    const struct rs_own_rank *own = rs_own_rank_of(naming->input->graph, rank);
    if (!own)
        return;
    struct rs_profiled_time time = find_host_code(naming->input->graph, own, marks);
    rs_profile_add(&naming->profiler, own, is_late, &time, profile);
    rs_vector_free(&time.compared);
    rs_vector_free(&time.whole);
}

static struct rs_profile profile_host_code(struct naming *naming, int32_t late) {
    rs_rank_list peers = find_peers(naming, late);
    int64_t *marks = mark_stretches(naming, late, peers.count);
    struct rs_profile profile = rs_profile_begin(naming->input->graph->trace, peers.count);
    add_host_code(naming, late, true, marks, &profile);
    RS_VECTOR_EACH (peer, &peers)
        add_host_code(naming, *peer, false, marks, &profile);
    rs_profile_share(naming->input->graph, &profile);
    rs_vector_free(&peers);
    free(marks);
    return profile;
}

/* The launches of the finding's kernel, among all of the rank's time. */
static struct rs_profile profile_launches(struct naming *naming) {
    const struct rs_graph *graph = naming->input->graph;
    const struct rs_own_rank *own = rs_own_rank_of(graph, naming->finding->worst_rank);
    struct rs_profile profile = rs_profile_begin(graph->trace, 0);
    struct rs_profiled_time time = {{0}, {0}};
    if (own) {
        RS_PUSH(&time.whole, own->lifetime);
        RS_EACH_NODE (node, graph, own) {
            if (node->kind != RS_NODE_KERNEL || !node->step ||
                rs_activity_of(graph, node)->name != naming->finding->symbol)
                continue;
            RS_EACH_EDGE (edge, graph, node) {
                const struct rs_node *call = rs_node_of(graph, edge->source);
                if (edge->kind == RS_EDGE_ORDER && call->kind == RS_NODE_CUDA_CALL &&
                    edge->source % 2 == RS_START)
                    RS_PUSH(&time.compared, rs_span_clip(rs_node_span(call), own->lifetime));
            }
        }
        rs_spans_merge(&time.compared);
        rs_profile_add(&naming->profiler, own, true, &time, &profile);
    }
    rs_profile_share(graph, &profile);
    rs_vector_free(&time.compared);
    rs_vector_free(&time.whole);
    return profile;
}

static enum rs_cause refine_cause(const struct naming *naming, const struct rs_profile *profile) {
    struct rs_code_time sum = {0};
    for (int64_t i = 0; i < naming->input->graph->trace->row_count[rs_table_frames]; i++)
        rs_code_time_add(&sum, &profile->frames[i]);
    double least_ns = RS_DOMINANT_SHARE * (double)rs_code_excess_ns(&profile->total);
    if (naming->finding->cause != RS_HOST_WORK ||
        naming->finding->suspects.items[0].detail != RS_PLAIN ||
        profile->samples < RS_LEAST_STACK_SAMPLES || least_ns <= 0)
        return naming->finding->cause;
    return (double)sum.collecting_ns >= least_ns ? RS_GC
           : (double)sum.file_ns >= least_ns     ? RS_IO
                                                 : RS_HOST_WORK;
}

/* Further ranks are named only where their function is another. */
static void name_further_ranks(struct naming *naming, struct rs_finding_code *code) {
    const struct rs_function_facts *facts = naming->profiler.functions;
    for (size_t i = 1;
         i < RS_MIN(naming->finding->suspects.count, MOST_NAMED_RANKS) && code->profile.peers;
         i++) {
        int32_t rank = (int32_t)naming->finding->suspects.items[i].rank;
        if (!rs_family_of(naming->input->roles, rank))
            continue;
        struct rs_profile profile = profile_host_code(naming, rank);
        size_t before = code->culprits.count;
        rs_find_culprits(naming->input->graph->trace, facts, &profile, rank, 1, &code->culprits);
        for (size_t earlier = 0; earlier < before && code->culprits.count > before; earlier++)
            code->culprits.count -= facts[code->culprits.items[earlier].frame].function ==
                                    facts[RS_LAST(&code->culprits)->frame].function;
        rs_profile_free(&profile);
    }
}

static void name_finding(struct naming *naming, struct rs_finding_code *code) {
    const struct rs_diagnosis_input *input = naming->input;
    const struct rs_finding *finding = naming->finding;
    bool is_host = is_in_host_code(finding);
    if ((!is_host && finding->symbol < 0) || !rs_family_of(input->roles, finding->worst_rank))
        return;
    const struct rs_trace *trace = input->graph->trace;
    code->profile =
        is_host ? profile_host_code(naming, finding->worst_rank) : profile_launches(naming);
    rs_find_culprits(trace, naming->profiler.functions, &code->profile, finding->worst_rank,
                     is_host ? MOST_FUNCTIONS : 1, &code->culprits);
    code->range = rs_find_culprit_range(trace, &code->profile,
                                        input->steps->source == RS_STEPS_FROM_NVTX
                                            ? naming->profiler.ranges.stems[input->steps->name]
                                            : -1);
    if (code->range >= 0)
        code->range_time = code->profile.ranges[code->range];
    code->cause = refine_cause(naming, &code->profile);
    if (is_host)
        name_further_ranks(naming, code);
    else
        rs_profile_free(&code->profile);
}

rs_status rs_name_code(const struct rs_diagnosis_input *input, const struct rs_diagnosis *diagnosis,
                       struct rs_finding_code *codes) {
    const int64_t *rows = input->graph->trace->row_count;
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        codes[i] =
            (struct rs_finding_code){.range = -1, .cause = diagnosis->findings.items[i].cause};
    if (!diagnosis->findings.count || (!rows[rs_table_stacks] && !rows[rs_table_nvtx]))
        return RS_OK;
    rs_status status = RS_OK;
    struct naming naming = {input, NULL, rs_profiler_open(input->graph, &status)};
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        naming.finding = &diagnosis->findings.items[i];
        name_finding(&naming, &codes[i]);
    }
    rs_profiler_close(&naming.profiler);
    return rs_team_agree(input->graph->team, status);
}

void rs_finding_code_free(struct rs_finding_code *code) {
    rs_vector_free(&code->culprits);
    rs_profile_free(&code->profile);
}
