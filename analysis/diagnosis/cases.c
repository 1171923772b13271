/* Makes cases of suspects, and names their ranks. */
#include "analysis/diagnosis/cases.h"

#include "analysis/support/thresholds.h"

int32_t rs_main_gpu(const struct rs_graph *graph, const struct rs_own_rank *own) {
    const struct rs_activity *heaviest = NULL;
    RS_EACH_ACTIVITY (activity, graph, own)
        if (activity->kind == RS_NODE_KERNEL &&
            (!heaviest || activity->time_ns > heaviest->time_ns))
            heaviest = activity;
    return heaviest ? heaviest->gpu : -1;
}

bool rs_shares_gpus(const struct rs_graph *graph) {
    size_t shared = 0;
    for (int32_t gpu = 0; (size_t)gpu < graph->trace->gpu_count; gpu++)
        shared += rs_is_shared(graph, gpu);
    return 2 * shared > graph->trace->gpu_count;
}

bool rs_has_low_clock(const struct rs_health *health, int64_t gpu) {
    return gpu >= 0 && health->gpus[gpu].samples &&
           rs_mean_clock_mhz(&health->gpus[gpu]) < RS_LOW_CLOCK * health->usual_clocks_mhz[gpu];
}

void rs_add_fixes(const struct rs_search *search, const struct rs_case *one, enum rs_remedy remedy,
                  uint32_t *fixes) {
    const struct rs_graph *graph = search->graph;
    uint32_t fix = one->fixes[remedy == RS_SPREAD];
    uint64_t families = one->reaches_all ? UINT64_MAX : 0;
    RS_VECTOR_EACH (suspect, &one->finding.suspects) {
        const struct rs_rank *rank = &graph->ranks[suspect->rank];
        if (rank->compared && (remedy == RS_SPREAD || one->reaches_family))
            families |= UINT64_C(1) << search->roles->family_of[suspect->rank];
        if (rank->compared && rank->owner == graph->team->rank)
            fixes[rank->own] |= fix;
    }
    for (size_t own = 0; families && own < graph->own.count; own++) {
        int32_t family = search->roles->family_of[graph->own.items[own].rank];
        fixes[own] |= family >= 0 && (families >> family & 1) ? fix : 0;
    }
}

static int by_falling_excess(const struct rs_suspect *a, const struct rs_suspect *b) {
    return a->excess_ns != b->excess_ns ? RS_COMPARE(b->excess_ns, a->excess_ns)
                                        : RS_COMPARE(a->rank, b->rank);
}

static void find_node(const struct rs_graph *graph, struct rs_finding *finding) {
    const int64_t *hosts = RS_JOB(graph->trace, processes, host);
    int64_t host = hosts[finding->ranks.items[0]];
    size_t named_there = 0, there = 0;
    RS_VECTOR_EACH (rank, &finding->ranks)
        named_there += hosts[*rank] == host;
    for (size_t rank = 0; rank < graph->rank_count; rank++)
        there += graph->ranks[rank].compared && hosts[rank] == host;
    if (graph->host_count > 1 && there > 1 && named_there == there && there == finding->ranks.count)
        finding->node = (int32_t)host;
}

static int by_number(const int32_t *left, const int32_t *right) {
    return RS_COMPARE(*left, *right);
}

static void name_ranks(const struct rs_graph *graph, struct rs_finding *finding) {
    const struct rs_suspect *worst = finding->suspects.items;
    finding->one_gpu = worst->gpu >= 0;
    RS_VECTOR_EACH (suspect, &finding->suspects) {
        RS_PUSH(&finding->ranks, (int32_t)suspect->rank);
        finding->one_gpu &= suspect->gpu == worst->gpu;
    }
    finding->worst_rank = (int32_t)worst->rank;
    finding->gpu = (int32_t)worst->gpu;
    finding->symbol = finding->cause == RS_MORE_WORK ? (int32_t)worst->name : -1;
    if (finding->cause != RS_STAGE && worst->detail != RS_ON_LINK)
        find_node(graph, finding);
    if (finding->node >= 0 || finding->one_gpu || finding->cause == RS_STAGE ||
        finding->cause == RS_SHARED_CORE)
        rs_vector_sort(&finding->ranks, by_number);
}

/* Of the cases from `first` on, those whose whole excess is less than any finding's loss. */
static void drop_slight_cases(struct rs_search *search, size_t first) {
    size_t kept = first;
    for (size_t i = first; i < search->cases.count; i++) {
        struct rs_case *one = &search->cases.items[i];
        double excess_ns = 0;
        RS_VECTOR_EACH (suspect, &one->finding.suspects)
            excess_ns += (double)suspect->excess_ns;
        if (one->finding.cause == RS_SHARED_GPU ||
            excess_ns >= RS_LEAST_KERNEL_LOSS / 2 * (double)search->steps->steady_ns)
            search->cases.items[kept++] = *one;
        else
            rs_vector_free(&one->finding.suspects);
    }
    search->cases.count = kept;
}

void rs_add_cases(struct rs_search *search, struct rs_suspect *suspects, struct rs_case pattern) {
    const struct rs_graph *graph = search->graph;
    RS_TEAM_SUM(graph->team, suspects, graph->rank_count);
    size_t first = search->cases.count;
    struct rs_map numbers = {0};
    pattern.finding = rs_finding_of(search->steps, pattern.finding.cause);
    for (size_t rank = 0; rank < graph->rank_count; rank++) {
        struct rs_suspect suspect = suspects[rank];
        if (suspect.excess_ns <= 0)
            continue;
        suspect.rank = (int64_t)rank;
        pattern.finding.remedy = (enum rs_remedy)suspect.remedy;
        struct rs_case *one =
            RS_ITEM_AT(&numbers, rs_label_key((int)suspect.remedy, (int32_t)suspect.group, 0),
                       &search->cases, pattern);
        RS_PUSH(&one->finding.suspects, suspect);
    }
    drop_slight_cases(search, first);
    for (size_t i = first; i < search->cases.count; i++) {
        struct rs_case *one = &search->cases.items[i];
        rs_vector_sort(&one->finding.suspects, by_falling_excess);
        rs_find_course(search, one);
        name_ranks(graph, &one->finding);
    }
    rs_map_free(&numbers);
    free(suspects);
}
