#include "analysis/diagnosis/cases.h"

#include "analysis/support/exchange.h"
#include "analysis/support/thresholds.h"

#include <math.h>

static int by_falling_excess(const struct rs_suspect *const *left,
                             const struct rs_suspect *const *right) {
    const struct rs_suspect *a = *left, *b = *right;
    return a->excess_ns != b->excess_ns ? RS_COMPARE(b->excess_ns, a->excess_ns)
                                        : RS_COMPARE(a->rank, b->rank);
}

/* Ranks are late side by side, so in each group of steps only the largest excess counts. */
static int64_t find_peaks(const struct rs_diagnosis_input *input, const struct rs_case *one,
                          int64_t *peaks_ns) {
    const struct rs_loads *loads = input->loads;
    for (size_t group = 0; group < loads->groups; group++)
        peaks_ns[group] = 0;
    RS_VECTOR_EACH (suspect, &one->suspects) {
        const struct rs_rank *rank = &input->graph->ranks[(*suspect)->rank];
        for (size_t group = 0; rank->owner == input->graph->team->rank && group < loads->groups;
             group++) {
            double excess_ns = rs_excess_ns(loads, rank->own, group, (*suspect)->categories);
            peaks_ns[group] = RS_MAX(peaks_ns[group], rs_whole(excess_ns));
        }
    }
    rs_team_reduce(input->graph->team, peaks_ns, (int)loads->groups, MPI_MAX);
    int64_t sum_ns = 0;
    for (size_t group = 0; group < loads->groups; group++)
        sum_ns = rs_add_saturating(sum_ns, peaks_ns[group]);
    return sum_ns;
}

/* Weighted by size, so that steps with none, or with noise, count little. */
static double usual_peak_ns(const struct rs_steps *steps, const int64_t *peaks_ns, int64_t sum_ns) {
    double weighted = 0;
    for (size_t group = 0; group < steps->group_count; group++)
        weighted += (double)peaks_ns[group] * (double)peaks_ns[group];
    return weighted / (double)RS_MAX(sum_ns, 1);
}

/* Of those near the usual size, the one nearest to the middle of the course. */
static size_t find_usual_group(const int64_t *peaks_ns, double usual_ns, size_t first,
                               size_t last) {
    size_t best = first;
    double least = INFINITY;
    for (size_t group = first; group <= last; group++) {
        double off_centre =
            fabs(2 * (double)group - (double)(first + last)) / (double)(last - first + 1);
        double distance = fabs((double)peaks_ns[group] - usual_ns) + 0.05 * usual_ns * off_centre;
        best = distance < least ? group : best;
        least = RS_MIN(least, distance);
    }
    return best;
}

static void find_course(const struct rs_diagnosis_input *input, const int64_t *peaks_ns,
                        struct rs_case *one) {
    const struct rs_steps *steps = input->steps;
    double usual_ns = usual_peak_ns(steps, peaks_ns, one->bound_ns);
    double least_ns = RS_LEAST_BESIDE_WORST * usual_ns;
    size_t first = 0, last = 0, active = 0;
    for (size_t group = 0; group < steps->group_count; group++) {
        if ((double)peaks_ns[group] >= least_ns) {
            first = active++ ? first : group;
            last = group;
        }
    }
    struct rs_finding *finding = &one->finding;
    finding->usual_group = find_usual_group(peaks_ns, usual_ns, first, last);
    finding->first_step = rs_first_step_of(steps, first);
    finding->last_step = RS_MIN(rs_first_step_of(steps, last + 1), steps->first + steps->count) - 1;
    finding->steps =
        RS_MIN((int64_t)active * steps->per_group, finding->last_step - finding->first_step + 1);
    /* A kernel cannot be late in a step that does not run it. */
    size_t category = (size_t)one->suspects.items[0]->category, chances = 0;
    for (size_t group = first; group <= last; group++)
        chances += finding->cause != RS_MORE_WORK ||
                   input->loads->mean[rs_cell(input->loads, 0, group) + category] > 0;
    if (2 * active < chances || (active < 3 && steps->group_count > 2 * active))
        finding->pattern = RS_SPIKES;
    else if ((double)one->suspects.items[0]->excess_ns <
                 RS_DOMINANT_SHARE * (double)one->bound_ns ||
             (one->suspects.count == input->graph->compared_count && finding->cause != RS_NETWORK))
        finding->pattern = RS_MOVING;
}

static void describe(const struct rs_diagnosis_input *input, struct rs_case *one,
                     int64_t *peaks_ns) {
    rs_vector_sort(&one->suspects, by_falling_excess);
    double worst_ns = (double)one->suspects.items[0]->excess_ns;
    if (one->finding.cause == RS_SHARED_GPU) {
        one->bound_ns = input->graph->reported_ns;
        return;
    }
    one->bound_ns = find_peaks(input, one, peaks_ns);
    double measure_ns =
        worst_ns >= RS_DOMINANT_SHARE * (double)one->bound_ns
            ? worst_ns
            : RS_MIN(usual_peak_ns(input->steps, peaks_ns, one->bound_ns), worst_ns);
    while ((double)(*RS_LAST(&one->suspects))->excess_ns < RS_LEAST_BESIDE_WORST * measure_ns)
        one->suspects.count--;
    one->bound_ns = find_peaks(input, one, peaks_ns);
    find_course(input, peaks_ns, one);
}

static int by_falling_bound(const struct rs_case *a, const struct rs_case *b) {
    return a->bound_ns != b->bound_ns ? RS_COMPARE(b->bound_ns, a->bound_ns)
                                      : RS_COMPARE(a->suspects.items[0], b->suspects.items[0]);
}

rs_cases rs_find_cases(const struct rs_diagnosis_input *input, const struct rs_suspects *suspects) {
    const struct rs_steps *steps = input->steps;
    rs_cases cases = {0};
    struct rs_map numbers = {0};
    for (const struct rs_suspect *suspect = suspects->all;
         suspect < suspects->all + input->graph->rank_count * RS_EXCESS_KINDS; suspect++) {
        if (suspect->excess_ns <= 0)
            continue;
        struct rs_case fresh = {.finding = rs_finding_of(steps, (enum rs_cause)suspect->cause)};
        int32_t kernel = suspect->cause == RS_MORE_WORK ? (int32_t)suspect->category : 0;
        struct rs_case *one =
            RS_ITEM_AT(&numbers, rs_label_key((int)suspect->cause, kernel, 0), &cases, fresh);
        RS_PUSH(&one->suspects, suspect);
    }
    rs_map_free(&numbers);
    int64_t *peaks_ns = RS_NEW(int64_t, steps->group_count);
    RS_VECTOR_EACH (one, &cases)
        describe(input, one, peaks_ns);
    free(peaks_ns);
    rs_vector_sort(&cases, by_falling_bound);
    return cases;
}

/* A slow link shows on every rank that receives through it. Each of those votes for itself and for
 * its senders, and the link is at the rank that they have in common. */
static int64_t *vote_on_links(const struct rs_diagnosis_input *input, const struct rs_case *one) {
    const struct rs_graph *graph = input->graph;
    int64_t *votes = RS_NEW(int64_t, graph->rank_count),
            *voter = RS_NEW(int64_t, graph->rank_count);
    RS_VECTOR_EACH (suspect, &one->suspects) {
        int64_t rank = (*suspect)->rank;
        if (graph->ranks[rank].owner != input->graph->team->rank)
            continue;
        votes[rank]++;
        voter[rank] = rank + 1;
        RS_EACH_CALL (call, graph, &graph->own.items[graph->ranks[rank].own]) {
            RS_EACH_EDGE (edge, graph, call) {
                if (edge->kind != RS_EDGE_LATE_SENDER || !call->step)
                    continue;
                uint32_t sender = rs_origin_of(graph, edge->source).rank;
                votes[sender] += voter[sender] != rank + 1;
                voter[sender] = rank + 1;
            }
        }
    }
    free(voter);
    rs_team_sum(input->graph->team, votes, graph->rank_count);
    return votes;
}

/* Where a rank hears from one other alone, the link may be slow at either end. */
static void name_other_end(const struct rs_diagnosis_input *input, const int64_t *votes,
                           struct rs_finding *finding) {
    int32_t named = finding->ranks.items[0], other = -1, others = 0;
    for (int32_t rank = 0; (size_t)rank < input->graph->rank_count; rank++) {
        if (rank != named && votes[rank] == votes[named]) {
            other = rank;
            others++;
        }
    }
    if (others == 1)
        RS_PUSH(&finding->ranks, other);
}

static void find_node(const struct rs_diagnosis_input *input, struct rs_finding *finding) {
    const int64_t *hosts = RS_JOB(input->graph->trace, processes, host);
    int64_t host = hosts[finding->ranks.items[0]];
    size_t named_there = 0, there = 0;
    RS_VECTOR_EACH (rank, &finding->ranks)
        named_there += hosts[*rank] == host;
    for (size_t rank = 0; rank < input->graph->rank_count; rank++)
        there += input->graph->ranks[rank].compared && hosts[rank] == host;
    if (input->graph->host_count > 1 && there > 1 && named_there == there &&
        there == finding->ranks.count)
        finding->node = (int32_t)host;
}

static int by_number(const int32_t *left, const int32_t *right) {
    return RS_COMPARE(*left, *right);
}

void rs_name_ranks(const struct rs_diagnosis_input *input, struct rs_case *one) {
    struct rs_finding *finding = &one->finding;
    int64_t *votes = finding->cause == RS_NETWORK ? vote_on_links(input, one) : NULL, most = 0;
    RS_VECTOR_EACH (suspect, &one->suspects)
        most = votes ? RS_MAX(most, votes[(*suspect)->rank]) : 0;
    RS_VECTOR_EACH (suspect, &one->suspects) {
        if (votes && votes[(*suspect)->rank] < most)
            continue;
        one->worst = one->worst ? one->worst : *suspect;
        RS_PUSH(&finding->ranks, (int32_t)(*suspect)->rank);
        finding->one_gpu = (*suspect)->gpu >= 0 && (*suspect)->gpu == one->worst->gpu &&
                           (finding->one_gpu || *suspect == one->worst);
    }
    if (votes && finding->ranks.count == 1)
        name_other_end(input, votes, finding);
    free(votes);
    finding->worst_rank = (int32_t)one->worst->rank;
    finding->gpu = (int32_t)one->worst->gpu;
    find_node(input, finding);
    if (finding->node >= 0 || finding->one_gpu)
        rs_vector_sort(&finding->ranks, by_number);
}
