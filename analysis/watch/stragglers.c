/* Compares the ranks in one sample, and raises and ends the alarms of those that stay late. */
#include "analysis/watch/judge.h"
#include "base/statistics.h"

#include <math.h>
#include <string.h>

enum { MOST_ROLES = 64 };

#define EACH_SAMPLED(rank, judge) \
    RS_VECTOR_EACH (rank, &(judge)->ranks) \
        if ((rank)->is_sampled)

static float busy_share(const struct rs_sums *sums) {
    return (float)(1 - rs_waiting_share(sums));
}

static float host_share(const struct rs_sums *sums) {
    return 1 - fminf((float)(sums->mpi_ns + sums->cuda_ns) / (float)sums->time_ns, 1);
}

static float kernels_share(const struct rs_sums *sums) {
    return (float)sums->kernels_ns / (float)sums->time_ns;
}

/* Returns whether the sample is one to judge by. */
static bool take_sample(struct rs_judge *judge) {
    struct rs_sums all = {0};
    size_t count = 0;
    RS_VECTOR_EACH (rank, &judge->ranks) {
        rank->is_sampled = rank->is_fresh && !rank->reading.is_blind;
        if (!rank->is_fresh)
            continue;
        rank->sample = rs_sums_since(rank->reading.sums, &rank->at_sample);
        rank->at_sample = rank->reading.sums;
        for (int i = 0; i < RS_SUMS_WORDS; i++)
            ((int64_t *)&all)[i] += ((int64_t *)&rank->sample)[i];
        count++;
    }
    judge->samples++;
    judge->calls_per_second = (double)rs_sums_calls(&all) * 1e9 / (double)all.time_ns;
    return rs_watched_phases_add(&judge->phases, &all, (double)all.time_ns / 1e9 / (double)count) &&
           !all.recorded_ns;
}

struct role {
    const struct rs_mix *mix;
    int32_t size, fastest_mhz;
    RS_VECTOR(double) busy, host, kernels;
    float typical_busy, typical_host, typical_kernels;
};

static void find_roles(struct rs_judge *judge, struct role roles[MOST_ROLES]) {
    EACH_SAMPLED (rank, judge) {
        rs_mix_add(&rank->mix, &rank->sample, 1 - 1.0F / (4 * RS_LASTING_SAMPLES));
        rank->mix.groups = rank->reading.groups;
        struct role *role = roles;
        while (role < roles + MOST_ROLES && role->mix &&
               !rs_mixes_are_one_role(role->mix, &rank->mix))
            role++;
        rank->role = role < roles + MOST_ROLES ? (int32_t)(role - roles) : -1;
        if (rank->role < 0)
            continue;
        role->mix = role->mix ? role->mix : &rank->mix;
        role->size++;
        role->fastest_mhz = RS_MAX(role->fastest_mhz, rank->reading.sm_clock_mhz);
    }
    /* Most GPUs may be throttled. */
    EACH_SAMPLED (rank, judge) {
        struct role *role = rank->role >= 0 ? &roles[rank->role] : NULL;
        int32_t mhz = rank->reading.sm_clock_mhz;
        rank->is_throttled = role && mhz && mhz < RS_THROTTLED_CLOCK * role->fastest_mhz;
        if (role && !rank->is_throttled) {
            RS_PUSH(&role->busy, busy_share(&rank->sample));
            RS_PUSH(&role->host, host_share(&rank->sample));
            RS_PUSH(&role->kernels, kernels_share(&rank->sample));
        }
    }
    for (struct role *role = roles; role < roles + MOST_ROLES; role++) {
        role->typical_busy = (float)rs_spread_of(role->busy.items, role->busy.count).median;
        role->typical_host = (float)rs_spread_of(role->host.items, role->host.count).median;
        role->typical_kernels =
            (float)rs_spread_of(role->kernels.items, role->kernels.count).median;
    }
    EACH_SAMPLED (rank, judge)
        if (rank->role >= 0 && roles[rank->role].size < 2)
            rank->role = -1;
}

/* A rank may be in MPI while its GPU works. One that is there less is then no later, so its excess
 * must also show in its kernels or its host code. */
static float excess_over(const struct role *role, const struct rs_watched_rank *rank) {
    const struct rs_sums *sample = &rank->sample;
    float excess = busy_share(sample) - role->typical_busy;
    float work = fmaxf(host_share(sample) - role->typical_host, 0) +
                 fmaxf(kernels_share(sample) - role->typical_kernels, 0);
    return rank->reading.gpu < 0 ? excess : fminf(excess, work);
}

/* A rank's seconds for each call. With a GPU, they are those of its host code and of its kernels.
 */
static struct rs_call_cost cost_of(const struct rs_watched_rank *rank) {
    const struct rs_sums *sample = &rank->sample;
    float seconds = (float)sample->time_ns / 1e9F / (float)RS_MAX(rs_sums_calls(sample), 1);
    return (struct rs_call_cost){seconds * busy_share(sample), seconds * host_share(sample),
                                 seconds * kernels_share(sample)};
}

/* How many times longer than usual the rank works for a call. */
static float growth_of(const struct rs_watched_rank *rank) {
    struct rs_call_cost cost = cost_of(rank), usual = rank->usual_cost;
    float more = cost.busy - usual.busy;
    if (rank->reading.gpu >= 0)
        more =
            fminf(more, fmaxf(cost.host - usual.host, 0) + fmaxf(cost.kernels - usual.kernels, 0));
    return rank->samples >= 2 * RS_LASTING_SAMPLES && usual.busy > 0 ? 1 + more / usual.busy : 1;
}

/* That of the ranks that have been spared, of which there may be few. */
static float common_growth(const struct rs_judge *judge) {
    RS_VECTOR(double) growths = {0};
    EACH_SAMPLED (rank, judge)
        RS_PUSH(&growths, growth_of(rank));
    double growth = growths.count ? rs_select(growths.items, growths.count,
                                              (size_t)(RS_SPARED_RANKS * (double)growths.count))
                                  : 1;
    rs_vector_free(&growths);
    return fmaxf((float)growth, 1);
}

static void learn_cost(struct rs_watched_rank *rank) {
    struct rs_call_cost cost = cost_of(rank), *usual = &rank->usual_cost;
    rank->samples = RS_MIN(rank->samples + 1, RS_BASELINE_SAMPLES);
    usual->busy += (cost.busy - usual->busy) / (float)rank->samples;
    usual->host += (cost.host - usual->host) / (float)rank->samples;
    usual->kernels += (cost.kernels - usual->kernels) / (float)rank->samples;
}

/* A rank may have been a little late all along. */
static bool is_onset(float last_excess, float excess) {
    return last_excess < fmax(RS_LEAST_SAMPLED_EXCESS, fmin(excess / 2, RS_LEAST_ALARMING_LOSS));
}

/* Each rank is compared with its peers, and with its own past in this phase. */
static void compare_ranks(struct rs_judge *judge, bool is_new_phase) {
    struct role roles[MOST_ROLES] = {0};
    find_roles(judge, roles);
    EACH_SAMPLED (rank, judge)
        rank->samples = is_new_phase ? 0 : rank->samples;
    float common = common_growth(judge);
    EACH_SAMPLED (rank, judge) {
        const struct role *role = rank->role >= 0 ? &roles[rank->role] : NULL;
        float busy = busy_share(&rank->sample), host = host_share(&rank->sample);
        float over_peers = role ? excess_over(role, rank) : 0,
              over_past = busy * (1 - common / fmaxf(growth_of(rank), common));
        rank->has_grown = rank->alarm ? rank->has_grown : 3 * over_past >= over_peers;
        rank->is_unlike_peers = role && 2 * over_peers >= over_past;
        float usual_host = rank->is_unlike_peers
                               ? role->typical_host
                               : host * rank->usual_cost.host / fmaxf(cost_of(rank).host, 1e-9F);
        memmove(rank->shares + 1, rank->shares, sizeof rank->shares - sizeof *rank->shares);
        rank->shares[0] = (struct rs_sampled_shares){
            busy, rank->is_unlike_peers ? over_peers : over_past, host - usual_host,
            (float)rank->sample.queued_ns / (float)rank->sample.time_ns};
        if (is_onset(rank->shares[1].excess, rank->shares[0].excess))
            rank->late_since_ns = judge->sample_start_ns;
        if (!rank->alarm || rank->shares[0].excess < RS_LEAST_SAMPLED_EXCESS)
            learn_cost(rank);
    }
    for (struct role *role = roles; role < roles + MOST_ROLES; role++) {
        rs_vector_free(&role->busy);
        rs_vector_free(&role->host);
        rs_vector_free(&role->kernels);
    }
}

/* The mean without the least and the most. */
#define USUAL(rank, field) \
    ({ \
        float sum_ = 0, least_ = INFINITY, most_ = -INFINITY; \
        for (int i_ = 0; i_ < RS_LASTING_SAMPLES; i_++) { \
            sum_ += (rank)->shares[i_].field; \
            least_ = RS_MIN(least_, (rank)->shares[i_].field); \
            most_ = RS_MAX(most_, (rank)->shares[i_].field); \
        } \
        (sum_ - least_ - most_) / (RS_LASTING_SAMPLES - 2); \
    })

/* The second least of the last samples, so that a short spell counts for nothing; or 0 if it has
 * not been late in each. */
static float lasting_excess(const struct rs_watched_rank *rank) {
    float least = INFINITY, second = INFINITY;
    for (int i = 0; i < RS_LASTING_SAMPLES; i++) {
        second = fminf(second, fmaxf(least, rank->shares[i].excess));
        least = fminf(least, rank->shares[i].excess);
    }
    return least >= RS_LEAST_SAMPLED_EXCESS ? second : 0;
}

static bool has_low_clock(const struct rs_judge *judge, const struct rs_watched_rank *late) {
    RS_VECTOR(double) clocks = {0};
    EACH_SAMPLED (rank, judge)
        if (!lasting_excess(rank) && rank->reading.sm_clock_mhz)
            RS_PUSH(&clocks, rank->reading.sm_clock_mhz);
    double usual_mhz = rs_spread_of(clocks.items, clocks.count).median;
    rs_vector_free(&clocks);
    return late->reading.sm_clock_mhz && late->reading.sm_clock_mhz < RS_LOW_CLOCK * usual_mhz;
}

static enum rs_cause cause_of(const struct rs_judge *judge, const struct rs_watched_rank *rank) {
    double most = RS_DOMINANT_SHARE * lasting_excess(rank), others_queued = 1;
    EACH_SAMPLED (other, judge)
        others_queued = fmin(others_queued, USUAL(other, queued));
    if (USUAL(rank, queued) - others_queued >= most)
        return RS_SHARED_CORE;
    if (rank->reading.gpu < 0 || USUAL(rank, host_excess) >= most)
        return RS_HOST_WORK;
    return has_low_clock(judge, rank) ? RS_SLOWER_GPU : RS_MORE_WORK;
}

static int by_falling_excess(const void *left, const void *right, void *ranks) {
    const struct rs_watched_rank *all = ranks;
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    int order = RS_COMPARE(lasting_excess(&all[b]), lasting_excess(&all[a]));
    return order ? order : RS_COMPARE(a, b);
}

/* The job goes at the pace of its busiest rank: as it is; with the late ranks mended; and with only
 * those that have an alarm. */
struct paces {
    float now, mended, known;
    enum rs_remedy remedy;
};

/* Adds the late ranks that have no alarm yet. As in the report, work that half of the ranks have
 * had more of all along can only be spread. */
static struct paces find_paces(const struct rs_judge *judge, rs_rank_list *ranks) {
    struct paces paces = {.remedy = RS_REMOVE};
    float most_excess = 0, count = 0, heavy = 0, all_busy = 0;
    EACH_SAMPLED (rank, judge)
        most_excess = fmaxf(most_excess, lasting_excess(rank));
    EACH_SAMPLED (rank, judge) {
        float excess = lasting_excess(rank), busy = USUAL(rank, busy);
        bool is_late = excess > 0 && 2 * excess >= most_excess;
        paces.now = fmaxf(paces.now, busy);
        paces.mended = fmaxf(paces.mended, is_late || rank->alarm ? busy - excess : busy);
        paces.known = fmaxf(paces.known, rank->alarm ? busy - excess : busy);
        count++;
        all_busy += busy;
        heavy += (float)(is_late && !rank->has_grown && !rank->is_throttled);
        if (is_late && !rank->alarm)
            RS_PUSH(ranks, (int32_t)(rank - judge->ranks.items));
    }
    if (heavy > 0 && 2 * heavy >= count) {
        paces.mended = fmaxf(paces.mended, all_busy / count);
        paces.remedy = RS_SPREAD;
    }
    return paces;
}

static void find_late_ranks(struct rs_judge *judge, int64_t now_ns) {
    rs_rank_list ranks = {0};
    struct paces paces = find_paces(judge, &ranks);
    judge->loss = paces.now - paces.mended;
    if (!ranks.count || paces.known - paces.mended < RS_LEAST_ALARMING_LOSS) {
        rs_vector_free(&ranks);
        return;
    }
    qsort_r(ranks.items, ranks.count, sizeof *ranks.items, by_falling_excess, judge->ranks.items);
    const struct rs_watched_rank *worst = &judge->ranks.items[*ranks.items];
    double busy = USUAL(worst, busy), excess = lasting_excess(worst);
    /* Where a graph holds all work, only the difference is known, and it is one of whole steps. */
    double work = busy >= RS_DOMINANT_SHARE ? busy : 1;
    const struct rs_alarm *alarm =
        rs_judge_raise(judge, (struct rs_alarm){.ranks = ranks,
                                                .since_ns = worst->late_since_ns,
                                                .until_ns = now_ns,
                                                .cause = cause_of(judge, worst),
                                                .remedy = paces.remedy,
                                                .loss = judge->loss,
                                                .slowness = work / fmax(work - excess, 0.01),
                                                .has_peers = worst->is_unlike_peers});
    RS_VECTOR_EACH (rank, &alarm->ranks)
        judge->ranks.items[*rank].alarm = alarm->number;
}

static void follow_alarm(struct rs_judge *judge, struct rs_alarm *alarm, int64_t now_ns) {
    bool is_seen = false;
    float excess = 0;
    RS_VECTOR_EACH (number, &alarm->ranks) {
        const struct rs_watched_rank *rank = &judge->ranks.items[*number];
        is_seen |= rank->is_sampled;
        excess = fmaxf(excess, rank->is_sampled ? rank->shares[0].excess : 0);
    }
    if (is_seen)
        rs_alarm_follow(alarm, excess, now_ns);
    RS_VECTOR_EACH (number, &alarm->ranks)
        judge->ranks.items[*number].alarm = alarm->is_over ? 0 : alarm->number;
}

void rs_judge_sample(struct rs_judge *judge, int64_t now_ns) {
    judge->sample_start_ns =
        judge->sample_start_ns ? judge->sample_start_ns : now_ns - judge->interval_ns;
    if (take_sample(judge)) {
        compare_ranks(judge, judge->phases.latest != judge->judged_phase);
        judge->judged_phase = judge->phases.latest;
        RS_VECTOR_EACH (alarm, &judge->alarms)
            if (!alarm->is_hang)
                follow_alarm(judge, alarm, now_ns);
        find_late_ranks(judge, now_ns);
        rs_judge_network(judge, now_ns);
    }
    judge->sample_start_ns = now_ns;
}
