/* Prices the cases by replays, and keeps those that matter. */
#include "analysis/diagnosis/findings.h"

#include "analysis/diagnosis/cases.h"
#include "analysis/replay/replay.h"
#include "analysis/support/thresholds.h"

enum { MOST_CASES = 6 };

const char *rs_cause_key(enum rs_cause cause) {
    static const char *const keys[] = {[RS_MORE_WORK] = "more_work",
                                       [RS_SLOWER_GPU] = "slower_gpu",
                                       [RS_SHARED_GPU] = "shared_gpu",
                                       [RS_HOST_WORK] = "host_work",
                                       [RS_TRANSFERS] = "transfers",
                                       [RS_NETWORK] = "network",
                                       [RS_STAGE] = "stage",
                                       [RS_MOVING_WORK] = "moving",
                                       [RS_IO] = "io",
                                       [RS_GC] = "gc",
                                       [RS_SHARED_CORE] = "shared_core"};
    RS_ASSERT_ALL_CAUSES(keys);
    return keys[cause];
}

const char *rs_pattern_key(enum rs_pattern pattern) {
    static const char *const keys[] = {
        [RS_STEADY] = "steady", [RS_MOVING] = "moving", [RS_SPIKES] = "spikes"};
    return keys[pattern];
}

const char *rs_remedy_key(enum rs_remedy remedy) {
    static const char *const keys[] = {
        [RS_REMOVE] = "remove", [RS_SPREAD] = "spread", [RS_REORDER] = "reorder"};
    return keys[remedy];
}

static bool matters(const struct rs_search *search, const struct rs_case *one, int64_t lost_ns) {
    const struct rs_finding *finding = &one->finding;
    bool is_steady = (finding->pattern == RS_STEADY && finding->steps >= RS_LEAST_STEADY_STEPS) ||
                     (one->farm_fixes && finding->pattern == RS_STEADY);
    /* A heavy step of all ranks would look like a delay that comes and goes among them. */
    if (search->steps->may_be_offset &&
        (!is_steady || 4 * finding->steps < 3 * (finding->last_step - finding->first_step + 1)))
        return false;
    double run_ns = (double)search->graph->reported_ns;
    /* Stages that take turns on one GPU do unlike work there, and disturb each other. */
    bool is_disturbed = rs_is_shared(search->graph, finding->gpu) &&
                        search->roles->families.items[search->roles->largest].stages;
    bool is_exact = rs_is_in_kernels(finding->cause) && finding->pattern == RS_STEADY &&
                    !one->farm_fixes && !is_disturbed;
    bool is_shared_out = finding->cause == RS_STAGE || finding->cause == RS_MOVING_WORK;
    bool is_master = finding->suspects.items[0].detail == RS_BUSY_MASTER;
    double least_ns = (is_exact        ? RS_LEAST_KERNEL_LOSS
                       : is_master     ? RS_LEAST_MASTER_LOSS
                       : is_shared_out ? RS_LEAST_SHARED_LOSS
                                       : RS_LEAST_OTHER_LOSS) *
                      (double)search->steps->steady_ns;
    bool is_rare = !finding->steps || one->fixes[RS_REMOVE] == RS_FIX_CUT_RARE;
    least_ns = RS_MAX(least_ns, (is_rare ? RS_LEAST_RARE_LOSS : RS_LEAST_SHARE_OF_RUN) * run_ns);
    bool is_on_gpu = rs_is_in_kernels(finding->cause) || finding->cause == RS_SHARED_GPU ||
                     (finding->cause == RS_TRANSFERS && is_steady) ||
                     (is_shared_out && finding->suspects.items[0].detail != RS_IN_HOST_CODE);
    if (!is_on_gpu)
        least_ns = RS_MAX(least_ns, is_steady ? RS_LEAST_STEADY_HOST_NS : RS_LEAST_PASSING_HOST_NS);
    return lost_ns > 0 && (double)lost_ns >= least_ns;
}

/* A question for a replay is a set of cases to fix, or one of these. The last is followed by one
 * for each case, which fixes it by its other remedy, and the rest by their own. */
enum {
    IDEAL_NETWORK = 1 << MOST_CASES,
    BALANCE_ALL,
    BALANCE_KERNELS,
    OTHER_REMEDY,
    QUESTIONS = OTHER_REMEDY + MOST_CASES
};

struct pricing {
    struct rs_graph *graph;
    struct rs_search search;
    unsigned kept; /* the set of the cases that cost enough */
    bool is_asked[QUESTIONS];
    RS_VECTOR(unsigned) due;
    int64_t saved_ns[QUESTIONS]; /* once replayed; the empty set saves 0 */
};

static void ask(struct pricing *pricing, unsigned question) {
    if (question && !pricing->is_asked[question])
        RS_PUSH(&pricing->due, question);
    pricing->is_asked[question] = true;
}

static unsigned cases_of(const struct pricing *pricing, unsigned question) {
    return question < IDEAL_NETWORK ? question : question >= OTHER_REMEDY ? pricing->kept : 0;
}

/* `fixes` is by own rank, and zeroed. */
static struct rs_change change_of(const struct pricing *pricing, unsigned question,
                                  uint32_t *fixes) {
    const struct rs_search *search = &pricing->search;
    if (question == IDEAL_NETWORK)
        return (struct rs_change){.ideal_network = true};
    struct rs_change change = {.remedies = &search->remedies, .fixes = fixes};
    for (size_t own = 0; own < pricing->graph->own.count; own++)
        fixes[own] = question == BALANCE_KERNELS ? RS_FIX_BALANCE << RS_KERNELS | RS_FIX_SPREAD_GPUS
                     : question == BALANCE_ALL
                         ? RS_FIX_BALANCE << RS_KERNELS | RS_FIX_SPREAD_GPUS |
                               RS_FIX_BALANCE << RS_HOST_CODE | RS_FIX_CUT << RS_LOCKED
                         : 0;
    unsigned cases = cases_of(pricing, question);
    for (size_t i = 0; cases >> i; i++) {
        const struct rs_case *one = &search->cases.items[i];
        if (!(cases >> i & 1))
            continue;
        if (one->finding.cause == RS_SHARED_GPU)
            change.crowding = search->crowding;
        bool spreads = (one->finding.remedy == RS_SPREAD) != (question == OTHER_REMEDY + i);
        rs_add_fixes(search, one, spreads ? RS_SPREAD : RS_REMOVE, fixes);
    }
    return change;
}

static int64_t saved_in_farms(const struct pricing *pricing, unsigned question) {
    unsigned fixes = question == BALANCE_ALL || question == BALANCE_KERNELS ? RS_FARM_ORDER : 0;
    unsigned cases = cases_of(pricing, question);
    for (size_t i = 0; cases >> i; i++)
        fixes |= cases >> i & 1 ? pricing->search.cases.items[i].farm_fixes : 0;
    return pricing->search.farm_saved_ns[fixes];
}

static void replay_due(struct pricing *pricing) {
    struct rs_graph *graph = pricing->graph;
    for (size_t first = 0; first < pricing->due.count; first += RS_MOST_CHANGES) {
        size_t count = RS_MIN(pricing->due.count - first, RS_MOST_CHANGES);
        const unsigned *questions = pricing->due.items + first;
        struct rs_change changes[RS_MOST_CHANGES];
        int64_t saved_ns[RS_MOST_CHANGES];
        uint32_t *fixes = RS_NEW(uint32_t, graph->own.count * count);
        for (size_t i = 0; i < count; i++)
            changes[i] = change_of(pricing, questions[i], fixes + i * graph->own.count);
        rs_replay(graph, changes, count, saved_ns);
        for (size_t i = 0; i < count; i++)
            pricing->saved_ns[questions[i]] = saved_ns[i] + saved_in_farms(pricing, questions[i]);
        free(fixes);
    }
    pricing->due.count = 0;
}

/* One straggler hides another, so each is measured in a run without the others. */
static int64_t loss_of(const struct pricing *pricing, unsigned question, size_t number) {
    return pricing->saved_ns[question] - pricing->saved_ns[pricing->kept & ~(1U << number)];
}

static bool has_network(const struct rs_graph *graph) {
    int64_t communicates = graph->trace->row_count[rs_table_nccl] > 0;
    RS_VECTOR_EACH (own, &graph->own)
        communicates |= own->has_mpi && graph->ranks[own->rank].selected;
    rs_team_sum(graph->team, &communicates, 1);
    return communicates && graph->windows.state == RS_COMPARABLE;
}

/* Spreading one case's excess would spread that of another in the same sort of work too. */
static bool has_other_remedy(const struct pricing *pricing, size_t number) {
    const struct rs_case *cases = pricing->search.cases.items;
    for (size_t i = 0; pricing->kept >> i; i++)
        if (i != number && (pricing->kept >> i & 1) &&
            cases[i].fixes[RS_SPREAD] == cases[number].fixes[RS_SPREAD])
            return false;
    return (pricing->kept >> number & 1) && cases[number].fixes[RS_REMOVE] &&
           cases[number].fixes[RS_SPREAD];
}

static unsigned spread_cases(const struct pricing *pricing) {
    unsigned cases = 0;
    for (size_t i = 0; pricing->kept >> i; i++)
        cases |= (unsigned)(pricing->search.cases.items[i].finding.remedy != RS_REMOVE) << i;
    return cases & pricing->kept;
}

/* Asks for all that the findings need, so that one replay is enough where no case is dropped. */
static void ask_about_kept(struct pricing *pricing) {
    ask(pricing, pricing->kept);
    ask(pricing, spread_cases(pricing));
    for (size_t i = 0; pricing->kept >> i; i++) {
        ask(pricing, pricing->kept & ~(1U << i));
        ask(pricing, pricing->kept & 1U << i);
        pricing->is_asked[OTHER_REMEDY + i] = false;
        if (has_other_remedy(pricing, i))
            ask(pricing, OTHER_REMEDY + (unsigned)i);
    }
}

static void price_cases(struct pricing *pricing) {
    const struct rs_search *search = &pricing->search;
    if (has_network(pricing->graph))
        ask(pricing, IDEAL_NETWORK);
    if (pricing->graph->compared_count > 1 || search->remedies.among_gpus)
        ask(pricing, BALANCE_ALL);
    /* Host code that a longer kernel hides looks like less of it, and is then best left alone. */
    if (pricing->graph->compared_count > 1 && pricing->graph->trace->gpu_count)
        ask(pricing, BALANCE_KERNELS);
    unsigned kept = (1U << RS_MIN(search->cases.count, MOST_CASES)) - 1;
    do {
        pricing->kept = kept;
        ask_about_kept(pricing);
        replay_due(pricing);
        unsigned hidden = 0;
        for (size_t i = 0; pricing->kept >> i; i++) {
            const struct rs_case *one = &search->cases.items[i];
            if (!(pricing->kept >> i & 1) ||
                matters(search, one, loss_of(pricing, pricing->kept, i)))
                continue;
            /* Of two that do the same good, one must stay. */
            if (matters(search, one, pricing->saved_ns[1U << i]))
                hidden = 1U << i;
            else
                kept &= ~(1U << i);
        }
        kept &= kept == pricing->kept ? ~hidden : ~0U;
    } while (kept != pricing->kept);
}

static void add_finding(const struct rs_graph *graph, struct rs_finding finding,
                        struct rs_diagnosis *diagnosis) {
    finding.certain = graph->clock_known && !graph->clipped && !graph->leniency &&
                      graph->trace->complete && graph->all_whole;
    RS_PUSH(&diagnosis->findings, finding);
}

/* Transfer time that no rank stands out in. It is no imbalance, and no part of `lost_ns`. */
static void find_slow_network(const struct rs_search *search, struct rs_diagnosis *diagnosis) {
    double least_ns = RS_MAX(RS_LEAST_JOB_NETWORK_LOSS * (double)search->steps->steady_ns,
                             RS_LEAST_PASSING_HOST_NS);
    RS_VECTOR_EACH (finding, &diagnosis->findings)
        if (finding->cause == RS_NETWORK || finding->cause == RS_SHARED_CORE)
            return;
    struct rs_finding finding = rs_finding_of(search->steps, RS_NETWORK);
    finding.lost_ns = finding.alone_ns = diagnosis->network_ns;
    if (!search->graph->clock_known || search->graph->compared_count < 2 ||
        (double)RS_MIN(diagnosis->network_ns, search->transfers_ns) < least_ns)
        return;
    /* A rank that waits for a core inside a call makes its messages look slow. */
    for (int32_t rank = 0; (size_t)rank < search->graph->rank_count; rank++) {
        if (search->cores[rank].sharing != RS_TOO_FEW_CORES || !search->graph->ranks[rank].compared)
            continue;
        finding.worst_rank = finding.ranks.count ? finding.worst_rank : rank;
        finding.cause = RS_SHARED_CORE;
        RS_PUSH(&finding.ranks, rank);
        RS_PUSH(&finding.suspects, (struct rs_suspect){.excess_ns = search->cores[rank].queued_ns,
                                                       .rank = rank,
                                                       .gpu = -1,
                                                       .name = -1,
                                                       .site = -1});
    }
    diagnosis->lost_ns = RS_MAX(diagnosis->lost_ns, finding.ranks.count ? finding.lost_ns : 0);
    add_finding(search->graph, finding, diagnosis);
}

static int by_falling_loss(const struct rs_finding *a, const struct rs_finding *b) {
    return a->lost_ns != b->lost_ns ? RS_COMPARE(b->lost_ns, a->lost_ns)
                                    : RS_COMPARE(a->cause, b->cause);
}

void rs_finding_free(struct rs_finding *finding) {
    rs_vector_free(&finding->ranks);
    rs_vector_free(&finding->suspects);
}

/* The findings take over their cases' lists. */
static void list_findings(const struct pricing *pricing, struct rs_diagnosis *diagnosis) {
    const struct rs_search *search = &pricing->search;
    diagnosis->lost_ns = pricing->saved_ns[pricing->kept];
    diagnosis->network_ns = pricing->saved_ns[IDEAL_NETWORK];
    diagnosis->has_further_cases =
        search->cases.count > MOST_CASES && pricing->kept >> (MOST_CASES - 1) &&
        matters(search, &search->cases.items[MOST_CASES], search->cases.items[MOST_CASES].peak_ns);
    for (size_t i = 0; i < search->cases.count; i++) {
        struct rs_finding finding = search->cases.items[i].finding;
        if (i >= MOST_CASES || !(pricing->kept >> i & 1)) {
            rs_finding_free(&finding);
            continue;
        }
        finding.lost_ns = loss_of(pricing, pricing->kept, i);
        finding.alone_ns = pricing->saved_ns[1U << i];
        if (has_other_remedy(pricing, i))
            finding.other_ns = RS_MAX(loss_of(pricing, OTHER_REMEDY + (unsigned)i, i), 0);
        add_finding(search->graph, finding, diagnosis);
    }
    find_slow_network(search, diagnosis);
    rs_vector_sort(&diagnosis->findings, by_falling_loss);
}

/* It saves no less than the findings that spread their work, and never less than nothing. */
static void choose_balance(const struct pricing *pricing, struct rs_diagnosis *diagnosis) {
    const unsigned questions[] = {BALANCE_ALL, BALANCE_KERNELS, spread_cases(pricing)};
    unsigned best = 0;
    for (size_t i = 0; i < RS_COUNT_OF(questions); i++)
        best = pricing->saved_ns[questions[i]] > pricing->saved_ns[best] ? questions[i] : best;
    diagnosis->balanced_ns = pricing->saved_ns[best];
    diagnosis->balance =
        (struct rs_balance){pricing->search.remedies, RS_NEW(uint32_t, pricing->graph->own.count),
                            saved_in_farms(pricing, best)};
    change_of(pricing, best, diagnosis->balance.fixes);
}

static int by_falling_peak(const struct rs_case *a, const struct rs_case *b) {
    return a->peak_ns != b->peak_ns ? RS_COMPARE(b->peak_ns, a->peak_ns)
           : a->finding.cause != b->finding.cause
               ? RS_COMPARE(a->finding.cause, b->finding.cause)
               : RS_COMPARE(a->finding.worst_rank, b->finding.worst_rank);
}

/* Drops those that cannot cost enough, and puts the likeliest first. */
static void sift_cases(struct rs_search *search) {
    size_t kept = 0;
    RS_VECTOR_EACH (one, &search->cases) {
        if (matters(search, one, one->bound_ns))
            search->cases.items[kept++] = *one;
        else
            rs_finding_free(&one->finding);
    }
    search->cases.count = kept;
    rs_vector_sort(&search->cases, by_falling_peak);
}

static struct rs_search search_of(const struct rs_diagnosis_input *input) {
    return (struct rs_search){input->graph,
                              input->roles,
                              input->steps,
                              input->work,
                              input->health,
                              input->cores,
                              .remedies = rs_remedies_of(input->work)};
}

struct rs_diagnosis rs_diagnose(const struct rs_diagnosis_input *input) {
    struct pricing pricing = {input->graph, search_of(input), .kept = 0};
    struct rs_search *search = &pricing.search;
    rs_find_crowding(search);
    rs_compare_own_gpus(search);
    rs_find_slow_gpus(search);
    if (!input->graph->trace->hides_stages)
        rs_find_uneven_work(search);
    rs_find_heavy_stages(search);
    rs_find_slow_paths(search);
    rs_find_farm_troubles(search);
    rs_find_shared_cores(search);
    rs_work_free_sizes(input->work);
    sift_cases(search);
    price_cases(&pricing);
    struct rs_diagnosis diagnosis = {.compares_gpus = search->remedies.among_gpus};
    choose_balance(&pricing, &diagnosis);
    list_findings(&pricing, &diagnosis);
    rs_vector_free(&pricing.due);
    rs_vector_free(&search->cases);
    free(search->crowding);
    return diagnosis;
}

struct rs_balance rs_balance_kernels(const struct rs_diagnosis_input *input, uint32_t categories) {
    input->work->sorts[RS_KERNELS] = categories;
    struct rs_search search = search_of(input);
    rs_even_out_kernels(&search);
    struct rs_balance balance = {search.remedies, RS_NEW(uint32_t, input->graph->own.count), 0};
    for (size_t own = 0; own < input->graph->own.count; own++)
        balance.fixes[own] = RS_FIX_BALANCE << RS_KERNELS;
    return balance;
}

void rs_balance_free(struct rs_balance *balance) {
    rs_remedies_free(&balance->remedies);
    free(balance->fixes);
    balance->fixes = NULL;
}

void rs_diagnosis_free(struct rs_diagnosis *diagnosis) {
    RS_VECTOR_EACH (finding, &diagnosis->findings)
        rs_finding_free(finding);
    rs_vector_free(&diagnosis->findings);
    rs_balance_free(&diagnosis->balance);
}
