/* Replays the job without each case's excess, and makes findings of those that cost enough. */
#include "analysis/diagnosis/cases.h"
#include "analysis/render/finding_text.h"
#include "analysis/replay/replay.h"
#include "analysis/support/exchange.h"

/* One replay fixes all cases, all but each one, and the network. */
enum { MOST_CASES = RS_MOST_CHANGES - 2 };

/* Shares of the steady part of the run. Kernels' times are exact; the rest is noisy. */
#define LEAST_KERNEL_LOSS 0.01
#define LEAST_OTHER_LOSS 0.03
#define LEAST_JOB_NETWORK_LOSS 0.25
#define LEAST_SHARE_OF_RUN 0.001

/* On the host, less than these may be a few of the scheduler's time slices. */
#define LEAST_STEADY_HOST_NS 50e6
#define LEAST_PASSING_HOST_NS 250e6

const char *rs_cause_key(enum rs_cause cause) {
    static const char *const keys[] = {
        [RS_MORE_WORK] = "more_work",   [RS_SLOWER_GPU] = "slower_gpu",
        [RS_SHARED_GPU] = "shared_gpu", [RS_HOST_WORK] = "host_work",
        [RS_TRANSFERS] = "transfers",   [RS_NETWORK] = "network"};
    return keys[cause];
}

const char *rs_pattern_key(enum rs_pattern pattern) {
    static const char *const keys[] = {
        [RS_STEADY] = "steady", [RS_MOVING] = "moving", [RS_SPIKES] = "spikes"};
    return keys[pattern];
}

static bool matters(const struct rs_report *report, const struct rs_finding *finding,
                    int64_t lost_ns) {
    enum { LEAST_STEADY_STEPS = 4 };
    bool is_steady = finding->pattern == RS_STEADY && finding->steps >= LEAST_STEADY_STEPS;
    /* A heavy step of all ranks would look like a delay that comes and goes among them. */
    if (report->steps.may_be_offset &&
        (!is_steady || 4 * finding->steps < 3 * (finding->last_step - finding->first_step + 1)))
        return false;
    bool in_kernels = finding->cause <= RS_SLOWER_GPU && finding->pattern == RS_STEADY;
    double least_ns =
        (in_kernels ? LEAST_KERNEL_LOSS : LEAST_OTHER_LOSS) * (double)report->steps.steady_ns;
    least_ns = RS_MAX(least_ns, LEAST_SHARE_OF_RUN * (double)report->graph.reported_ns);
    if (finding->cause == RS_HOST_WORK || finding->cause == RS_NETWORK ||
        (finding->cause == RS_TRANSFERS && !is_steady))
        least_ns = RS_MAX(least_ns, is_steady ? LEAST_STEADY_HOST_NS : LEAST_PASSING_HOST_NS);
    return lost_ns > 0 && (double)lost_ns >= least_ns;
}

/* The sets of cases that can be fixed, and one more number for an ideal network. */
enum { IDEAL_NETWORK = 1 << MOST_CASES, FIXES };

struct rs_trial {
    struct rs_report *report;
    struct rs_suspects suspects;
    rs_cases cases;
    unsigned kept; /* the set of the cases that cost enough */
    bool is_asked[FIXES];
    unsigned due[RS_MOST_CHANGES]; /* the fixes for the next replay */
    size_t due_count;
    int64_t saved_ns[FIXES]; /* once replayed; the empty set saves 0 */
};

static void ask(struct rs_trial *trial, unsigned fixed) {
    if (fixed && !trial->is_asked[fixed])
        trial->due[trial->due_count++] = fixed;
    trial->is_asked[fixed] = true;
}

/* `remedies` is zeroed. */
static struct rs_change change_of(const struct rs_trial *trial, unsigned fixed,
                                  uint32_t *remedies) {
    if (fixed == IDEAL_NETWORK)
        return (struct rs_change){.ideal_network = true};
    const struct rs_graph *graph = &trial->report->graph;
    struct rs_change change = {.loads = &trial->report->loads, .remedies = remedies};
    for (size_t i = 0; fixed >> i; i++) {
        const struct rs_case *one = &trial->cases.items[i];
        if (!(fixed >> i & 1))
            continue;
        if (one->finding.cause == RS_SHARED_GPU)
            change.crowding = trial->suspects.crowding;
        RS_VECTOR_EACH (suspect, &one->suspects)
            if (graph->ranks[(*suspect)->rank].owner == graph->team->rank)
                remedies[graph->ranks[(*suspect)->rank].own] |= (uint32_t)(*suspect)->categories;
    }
    return change;
}

static void replay_due(struct rs_trial *trial) {
    struct rs_graph *graph = &trial->report->graph;
    struct rs_change changes[RS_MOST_CHANGES];
    int64_t saved_ns[RS_MOST_CHANGES];
    uint32_t *remedies = RS_NEW(uint32_t, graph->own.count * trial->due_count);
    for (size_t i = 0; i < trial->due_count; i++)
        changes[i] = change_of(trial, trial->due[i], remedies + i * graph->own.count);
    rs_replay(graph, changes, trial->due_count, saved_ns);
    for (size_t i = 0; i < trial->due_count; i++)
        trial->saved_ns[trial->due[i]] = saved_ns[i];
    trial->due_count = 0;
    free(remedies);
}

/* One straggler hides another, so each is measured in a run without the others. */
static int64_t loss_of(const struct rs_trial *trial, unsigned all, size_t number) {
    return trial->saved_ns[all] - trial->saved_ns[all & ~(1U << number)];
}

static bool has_network(const struct rs_report *report) {
    int64_t communicates = report->trace->row_count[rs_table_nccl] > 0;
    RS_VECTOR_EACH (own, &report->graph.own)
        communicates |= own->has_mpi && report->graph.ranks[own->rank].selected;
    RS_TEAM_SUM(report->team, &communicates, 1);
    return communicates && report->graph.windows.state == RS_COMPARABLE;
}

struct rs_trial *rs_report_try_cases(struct rs_report *report) {
    struct rs_trial *trial = RS_NEW(struct rs_trial, 1);
    trial->report = report;
    trial->suspects = rs_find_suspects(report);
    trial->cases = rs_find_cases(report, &trial->suspects);
    unsigned all = 0, kept = 0;
    for (size_t i = 0; i < RS_MIN(trial->cases.count, MOST_CASES); i++)
        kept |= (unsigned)matters(report, &trial->cases.items[i].finding,
                                  trial->cases.items[i].bound_ns)
                << i;
    if (has_network(report))
        ask(trial, IDEAL_NETWORK);
    while (kept != all) {
        all = kept;
        ask(trial, all);
        for (size_t i = 0; all >> i; i++)
            ask(trial, all & ~(1U << i));
        replay_due(trial);
        for (size_t i = 0; all >> i; i++)
            if ((all >> i & 1) &&
                !matters(report, &trial->cases.items[i].finding, loss_of(trial, all, i)))
                kept &= ~(1U << i);
    }
    for (size_t i = 0; kept >> i; i++)
        ask(trial, kept & 1U << i);
    replay_due(trial);
    trial->kept = kept;
    return trial;
}

static void add_finding(struct rs_report *report, const struct rs_suspects *suspects,
                        const struct rs_suspect *worst, struct rs_finding finding) {
    const struct rs_graph *graph = &report->graph;
    finding.certain = graph->clock_known && !graph->clipped && !graph->leniency &&
                      report->trace->complete && graph->all_whole;
    if (finding.cause == RS_MORE_WORK) {
        finding.symbol = report->loads.names[worst->category].name;
        finding.kernel = rs_report_kernel(report, finding.symbol);
    }
    if (report->team->rank == 0)
        rs_word_finding(&(struct rs_story){report, suspects, worst, &finding});
    RS_PUSH(&report->findings, finding);
}

/* Transfer time that no rank stands out in. It is no imbalance, and no part of `lost_ns`. */
static void find_slow_network(struct rs_report *report, const struct rs_suspects *suspects) {
    double least_ns =
        RS_MAX(LEAST_JOB_NETWORK_LOSS * (double)report->steps.steady_ns, LEAST_PASSING_HOST_NS);
    RS_VECTOR_EACH (finding, &report->findings)
        if (finding->cause == RS_NETWORK)
            return;
    struct rs_finding finding = rs_finding_of(&report->steps, RS_NETWORK);
    finding.lost_ns = finding.alone_ns = report->network_ns;
    if (report->graph.clock_known && report->graph.compared_count > 1 &&
        (double)RS_MIN(report->network_ns, report->loads.network_ns) >= least_ns)
        add_finding(report, suspects, NULL, finding);
}

static int by_falling_loss(const void *left, const void *right) {
    const struct rs_finding *a = left, *b = right;
    return a->lost_ns != b->lost_ns ? RS_COMPARE(b->lost_ns, a->lost_ns)
                                    : RS_COMPARE(a->cause, b->cause);
}

void rs_report_findings(struct rs_report *report, const struct rs_trial *trial) {
    const rs_cases cases = trial->cases;
    unsigned kept = trial->kept;
    report->lost_ns = trial->saved_ns[kept];
    report->network_ns = trial->saved_ns[IDEAL_NETWORK];
    for (size_t i = MOST_CASES; kept >> (MOST_CASES - 1) && i < cases.count; i++)
        report->has_further_cases |=
            matters(report, &cases.items[i].finding, cases.items[i].bound_ns);
    for (size_t i = 0; kept >> i; i++) {
        struct rs_case *one = &cases.items[i];
        if (!(kept >> i & 1))
            continue;
        one->finding.lost_ns = loss_of(trial, kept, i);
        one->finding.alone_ns = trial->saved_ns[1U << i];
        rs_name_ranks(report, one);
        add_finding(report, &trial->suspects, one->worst, one->finding);
    }
    find_slow_network(report, &trial->suspects);
    rs_vector_sort(&report->findings, by_falling_loss);
}

void rs_trial_free(struct rs_trial *trial) {
    RS_VECTOR_EACH (one, &trial->cases)
        rs_vector_free(&one->suspects);
    rs_vector_free(&trial->cases);
    free(trial->suspects.all);
    free(trial->suspects.crowding);
    free(trial->suspects.idle_gpus);
    free(trial);
}
