/* Decides from the ranks' readings when a running job is held up, by whom and why. It knows no
 * clock and no file. One thread.
 *
 * A rank is *busy* while it neither is in MPI nor has its GPU wait for a peer. The rank that holds
 * the others up is busier than its peers, and the job loses the difference. A *sample* lasts for as
 * many intervals as it takes nearly all ranks to make a call. */
#pragma once

#include "analysis/diagnosis/findings.h"
#include "analysis/support/thresholds.h"
#include "analysis/watch/mixes.h"

struct rs_alarm {
    int32_t number; /* from 1 */
    bool is_hang, is_over;
    rs_rank_list ranks; /* the worst first. In a hang, those that wait for nobody */
    int64_t since_ns, until_ns;

    enum rs_cause cause;
    enum rs_remedy remedy;
    double loss;     /* a share of the time */
    double slowness; /* the first rank's work, as a multiple of its peers' */
    bool has_peers;  /* or else of its own earlier work */

    bool has_waiting_ranks;             /* in a hang: as far as the sums show */
    int calm_samples, alarming_samples; /* in a row */
};
typedef RS_VECTOR(struct rs_alarm) rs_alarms;

static inline const char *rs_alarm_cause_key(const struct rs_alarm *alarm) {
    return alarm->is_hang ? "hang" : rs_cause_key(alarm->cause);
}

struct rs_watched_rank {
    struct rs_reading reading; /* the latest */
    struct rs_sums at_round, at_sample, sample;
    bool is_fresh, is_sampled;
    struct rs_mix mix;
    int32_t role;  /* or -1 if it has no peers */
    int32_t alarm; /* that names it, or 0 */
    int samples;   /* behind `usual_cost` */
    struct rs_sampled_shares {
        float busy, excess, host_excess, queued;
    } shares[RS_LASTING_SAMPLES];
    struct rs_call_cost {
        float busy, host, kernels;
    } usual_cost;
    bool has_grown, is_throttled; /* the first: its excess is new */
    bool is_unlike_peers;         /* in the last sample; or else it was compared with its past */
    int64_t late_since_ns;
};

/* Of the busiest rank's share of waiting, and of the job's calls a second. */
struct rs_usual_pace {
    size_t phase;
    int64_t samples;
    double waiting, scatter, rate;
    int slow_samples; /* in a row */
    int64_t slow_since_ns;
    double loss_sum, rate_sum;
};

struct rs_judge {
    int64_t interval_ns;
    RS_VECTOR(struct rs_watched_rank) ranks;
    rs_alarms alarms; /* that are on, and those that the last round has ended */
    int32_t alarm_count;
    double loss;             /* in the last samples */
    double calls_per_second; /* of a rank, in the last one */

    struct rs_watched_phases phases;
    size_t judged_phase;
    struct rs_usual_pace pace;
    int64_t round_ns, samples, sample_start_ns;
    int64_t moved_ns, computed_ns, longest_pause_ns; /* the first two are times of the last such */
};

void rs_judge_take(struct rs_judge *judge, const struct rs_reading *reading);

/* Once in each interval, after the readings. New alarms have higher numbers than all before. */
void rs_judge_round(struct rs_judge *judge, int64_t now_ns);

void rs_judge_free(struct rs_judge *judge);

/* For the judge's own files. */
static inline double rs_waiting_share(const struct rs_sums *sums) {
    return RS_MIN((double)(sums->mpi_ns + sums->gpu_waiting_ns) / (double)RS_MAX(sums->time_ns, 1),
                  1);
}
void rs_judge_sample(struct rs_judge *judge, int64_t now_ns);
struct rs_alarm *rs_judge_raise(struct rs_judge *judge, struct rs_alarm alarm);
void rs_judge_network(struct rs_judge *judge, int64_t now_ns);
void rs_alarm_follow(struct rs_alarm *alarm, double loss, int64_t now_ns); /* of a sample */
