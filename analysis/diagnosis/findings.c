#include "analysis/diagnosis/findings.h"

#include "analysis/diagnosis/cases.h"
#include "analysis/replay/replay.h"
#include "analysis/support/exchange.h"
#include "analysis/support/thresholds.h"

/* One replay fixes all cases, all but each one, and the network. */
enum { MOST_CASES = RS_MOST_CHANGES - 2 };

const char *rs_cause_key(enum rs_cause cause) {
    static const char *const keys[] = {
        [RS_MORE_WORK] = "more_work",   [RS_SLOWER_GPU] = "slower_gpu",
        [RS_SHARED_GPU] = "shared_gpu", [RS_HOST_WORK] = "host_work",
        [RS_TRANSFERS] = "transfers",   [RS_NETWORK] = "network"};
    RS_ASSERT_ALL_CAUSES(keys);
    return keys[cause];
}

const char *rs_pattern_key(enum rs_pattern pattern) {
    static const char *const keys[] = {
        [RS_STEADY] = "steady", [RS_MOVING] = "moving", [RS_SPIKES] = "spikes"};
    return keys[pattern];
}

static bool matters(const struct rs_diagnosis_input *input, const struct rs_finding *finding,
                    int64_t lost_ns) {
    bool is_steady = finding->pattern == RS_STEADY && finding->steps >= RS_LEAST_STEADY_STEPS;
    /* A heavy step of all ranks would look like a delay that comes and goes among them. */
    if (input->steps->may_be_offset &&
        (!is_steady || 4 * finding->steps < 3 * (finding->last_step - finding->first_step + 1)))
        return false;
    bool in_kernels = rs_is_in_kernels(finding->cause) && finding->pattern == RS_STEADY;
    double least_ns =
        (in_kernels ? RS_LEAST_KERNEL_LOSS : RS_LEAST_OTHER_LOSS) * (double)input->steps->steady_ns;
    least_ns = RS_MAX(least_ns, RS_LEAST_SHARE_OF_RUN * (double)input->graph->reported_ns);
    if (finding->cause == RS_HOST_WORK || finding->cause == RS_NETWORK ||
        (finding->cause == RS_TRANSFERS && !is_steady))
        least_ns = RS_MAX(least_ns, is_steady ? RS_LEAST_STEADY_HOST_NS : RS_LEAST_PASSING_HOST_NS);
    return lost_ns > 0 && (double)lost_ns >= least_ns;
}

/* The sets of cases that can be fixed, and one more number for an ideal network. */
enum { IDEAL_NETWORK = 1 << MOST_CASES, FIXES };

/* What replays say that the remedies of the cases save. */
struct pricing {
    const struct rs_diagnosis_input *input;
    struct rs_suspects suspects;
    rs_cases cases;
    unsigned kept; /* the set of the cases that cost enough */
    bool is_asked[FIXES];
    unsigned due[RS_MOST_CHANGES]; /* the fixes for the next replay */
    size_t due_count;
    int64_t saved_ns[FIXES]; /* once replayed; the empty set saves 0 */
};

static void ask(struct pricing *pricing, unsigned fixed) {
    if (fixed && !pricing->is_asked[fixed])
        pricing->due[pricing->due_count++] = fixed;
    pricing->is_asked[fixed] = true;
}

/* `remedies` is zeroed. */
static struct rs_change change_of(const struct pricing *pricing, unsigned fixed,
                                  uint32_t *remedies) {
    if (fixed == IDEAL_NETWORK)
        return (struct rs_change){.ideal_network = true};
    const struct rs_graph *graph = pricing->input->graph;
    struct rs_change change = {.loads = pricing->input->loads, .remedies = remedies};
    for (size_t i = 0; fixed >> i; i++) {
        const struct rs_case *one = &pricing->cases.items[i];
        if (!(fixed >> i & 1))
            continue;
        if (one->finding.cause == RS_SHARED_GPU)
            change.crowding = pricing->suspects.crowding;
        RS_VECTOR_EACH (suspect, &one->suspects)
            if (graph->ranks[(*suspect)->rank].owner == graph->team->rank)
                remedies[graph->ranks[(*suspect)->rank].own] |= (uint32_t)(*suspect)->categories;
    }
    return change;
}

static void replay_due(struct pricing *pricing) {
    struct rs_graph *graph = pricing->input->graph;
    struct rs_change changes[RS_MOST_CHANGES];
    int64_t saved_ns[RS_MOST_CHANGES];
    uint32_t *remedies = RS_NEW(uint32_t, graph->own.count * pricing->due_count);
    for (size_t i = 0; i < pricing->due_count; i++)
        changes[i] = change_of(pricing, pricing->due[i], remedies + i * graph->own.count);
    rs_replay(graph, changes, pricing->due_count, saved_ns);
    for (size_t i = 0; i < pricing->due_count; i++)
        pricing->saved_ns[pricing->due[i]] = saved_ns[i];
    pricing->due_count = 0;
    free(remedies);
}

/* One straggler hides another, so each is measured in a run without the others. */
static int64_t loss_of(const struct pricing *pricing, unsigned all, size_t number) {
    return pricing->saved_ns[all] - pricing->saved_ns[all & ~(1U << number)];
}

static bool has_network(const struct rs_diagnosis_input *input) {
    int64_t communicates = input->graph->trace->row_count[rs_table_nccl] > 0;
    RS_VECTOR_EACH (own, &input->graph->own)
        communicates |= own->has_mpi && input->graph->ranks[own->rank].selected;
    rs_team_sum(input->graph->team, &communicates, 1);
    return communicates && input->graph->windows.state == RS_COMPARABLE;
}

static void price_cases(struct pricing *pricing) {
    const struct rs_diagnosis_input *input = pricing->input;
    unsigned all = 0, kept = 0;
    for (size_t i = 0; i < RS_MIN(pricing->cases.count, MOST_CASES); i++)
        kept |= (unsigned)matters(input, &pricing->cases.items[i].finding,
                                  pricing->cases.items[i].bound_ns)
                << i;
    if (has_network(input))
        ask(pricing, IDEAL_NETWORK);
    while (kept != all) {
        all = kept;
        ask(pricing, all);
        for (size_t i = 0; all >> i; i++)
            ask(pricing, all & ~(1U << i));
        replay_due(pricing);
        for (size_t i = 0; all >> i; i++)
            if ((all >> i & 1) &&
                !matters(input, &pricing->cases.items[i].finding, loss_of(pricing, all, i)))
                kept &= ~(1U << i);
    }
    for (size_t i = 0; kept >> i; i++)
        ask(pricing, kept & 1U << i);
    replay_due(pricing);
    pricing->kept = kept;
}

static void add_finding(const struct rs_graph *graph, struct rs_finding finding,
                        struct rs_diagnosis *diagnosis) {
    finding.certain = graph->clock_known && !graph->clipped && !graph->leniency &&
                      graph->trace->complete && graph->all_whole;
    RS_PUSH(&diagnosis->findings, finding);
}

static void take_evidence(const struct pricing *pricing, const struct rs_suspect *worst,
                          struct rs_finding *finding) {
    struct rs_category_name category = pricing->input->loads->names[worst->category];
    finding->symbol = finding->cause == RS_MORE_WORK ? category.name : -1;
    finding->evidence =
        (struct rs_evidence){worst->own_ns,
                             worst->typical_ns,
                             category.name,
                             category.site,
                             worst->more_blocks,
                             worst->others_equal,
                             worst->gpu >= 0 ? pricing->suspects.idle_gpus[worst->gpu] : 0};
}

/* Transfer time that no rank stands out in. It is no imbalance, and no part of `lost_ns`. */
static void find_slow_network(const struct rs_diagnosis_input *input,
                              struct rs_diagnosis *diagnosis) {
    double least_ns = RS_MAX(RS_LEAST_JOB_NETWORK_LOSS * (double)input->steps->steady_ns,
                             RS_LEAST_PASSING_HOST_NS);
    RS_VECTOR_EACH (finding, &diagnosis->findings)
        if (finding->cause == RS_NETWORK)
            return;
    struct rs_finding finding = rs_finding_of(input->steps, RS_NETWORK);
    finding.lost_ns = finding.alone_ns = diagnosis->network_ns;
    if (input->graph->clock_known && input->graph->compared_count > 1 &&
        (double)RS_MIN(diagnosis->network_ns, input->loads->network_ns) >= least_ns)
        add_finding(input->graph, finding, diagnosis);
}

static int by_falling_loss(const struct rs_finding *a, const struct rs_finding *b) {
    return a->lost_ns != b->lost_ns ? RS_COMPARE(b->lost_ns, a->lost_ns)
                                    : RS_COMPARE(a->cause, b->cause);
}

static void list_findings(const struct pricing *pricing, struct rs_diagnosis *diagnosis) {
    const struct rs_diagnosis_input *input = pricing->input;
    const rs_cases cases = pricing->cases;
    unsigned kept = pricing->kept;
    diagnosis->lost_ns = pricing->saved_ns[kept];
    diagnosis->network_ns = pricing->saved_ns[IDEAL_NETWORK];
    for (size_t i = MOST_CASES; kept >> (MOST_CASES - 1) && i < cases.count; i++)
        diagnosis->has_further_cases |=
            matters(input, &cases.items[i].finding, cases.items[i].bound_ns);
    for (size_t i = 0; kept >> i; i++) {
        struct rs_case *one = &cases.items[i];
        if (!(kept >> i & 1))
            continue;
        one->finding.lost_ns = loss_of(pricing, kept, i);
        one->finding.alone_ns = pricing->saved_ns[1U << i];
        rs_name_ranks(input, one);
        take_evidence(pricing, one->worst, &one->finding);
        add_finding(input->graph, one->finding, diagnosis);
    }
    find_slow_network(input, diagnosis);
    rs_vector_sort(&diagnosis->findings, by_falling_loss);
}

struct rs_diagnosis rs_diagnose(const struct rs_diagnosis_input *input) {
    struct pricing pricing = {.input = input, .suspects = rs_find_suspects(input)};
    pricing.cases = rs_find_cases(input, &pricing.suspects);
    price_cases(&pricing);
    struct rs_diagnosis diagnosis = {0};
    list_findings(&pricing, &diagnosis);
    RS_VECTOR_EACH (one, &pricing.cases)
        rs_vector_free(&one->suspects);
    rs_vector_free(&pricing.cases);
    free(pricing.suspects.all);
    free(pricing.suspects.crowding);
    free(pricing.suspects.idle_gpus);
    return diagnosis;
}

void rs_diagnosis_free(struct rs_diagnosis *diagnosis) {
    RS_VECTOR_EACH (finding, &diagnosis->findings)
        rs_vector_free(&finding->ranks);
    rs_vector_free(&diagnosis->findings);
}
