/* Takes the readings in, cuts them into samples, and finds hangs. */
#include "analysis/watch/judge.h"

#include "format/rank_claim.h"

void rs_judge_take(struct rs_judge *judge, const struct rs_reading *reading) {
    if (reading->rank < 0 || reading->rank >= RS_MOST_RANKS)
        return;
    while (judge->ranks.count <= (size_t)reading->rank)
        RS_PUSH(&judge->ranks, (struct rs_watched_rank){.role = -1});
    struct rs_watched_rank *rank = &judge->ranks.items[reading->rank];
    int64_t known_ns = rank->reading.sums.time_ns;
    if (!known_ns || reading->sums.time_ns < known_ns) /* as after a restart of the worker */
        *rank = (struct rs_watched_rank){.at_round = reading->sums,
                                         .at_sample = reading->sums,
                                         .role = -1,
                                         .alarm = rank->alarm};
    rank->reading = *reading;
}

struct rs_alarm *rs_judge_raise(struct rs_judge *judge, struct rs_alarm alarm) {
    alarm.number = ++judge->alarm_count;
    RS_PUSH(&judge->alarms, alarm);
    return RS_LAST(&judge->alarms);
}

/* A lesser trouble prolongs an alarm only if it would deserve one of its own. */
void rs_alarm_follow(struct rs_alarm *alarm, double loss, int64_t now_ns) {
    alarm->alarming_samples = loss >= RS_LEAST_ALARMING_LOSS ? alarm->alarming_samples + 1 : 0;
    bool is_calm = 2 * loss < alarm->loss && alarm->alarming_samples < RS_LASTING_SAMPLES;
    alarm->calm_samples = is_calm ? alarm->calm_samples + 1 : 0;
    alarm->until_ns = is_calm ? alarm->until_ns : now_ns;
    alarm->is_over = alarm->calm_samples >= 2 * RS_LASTING_SAMPLES;
}

static void forget_ended_alarms(struct rs_judge *judge) {
    size_t kept = 0;
    RS_VECTOR_EACH (alarm, &judge->alarms) {
        if (alarm->is_over)
            rs_vector_free(&alarm->ranks);
        else
            judge->alarms.items[kept++] = *alarm;
    }
    judge->alarms.count = kept;
}

struct round {
    size_t fresh, calling; /* the second: since the sample began */
    bool has_moved, has_computed, has_waiting_ranks;
    rs_rank_list free_ranks; /* that wait for nobody, or say nothing */
};

static struct round look_at_ranks(struct rs_judge *judge) {
    struct round round = {0};
    RS_VECTOR_EACH (rank, &judge->ranks) {
        struct rs_sums added = rs_sums_since(rank->reading.sums, &rank->at_round);
        rank->at_round = rank->reading.sums;
        rank->is_fresh = added.time_ns > 0;
        bool waits = rank->is_fresh && 2 * (added.mpi_ns + added.cuda_ns) > added.time_ns;
        if (!waits && rank->reading.sums.time_ns)
            RS_PUSH(&round.free_ranks, (int32_t)(rank - judge->ranks.items));
        if (!rank->is_fresh)
            continue;
        round.fresh++;
        round.calling += rs_sums_calls(&rank->reading.sums) > rs_sums_calls(&rank->at_sample);
        round.has_moved |= rs_sums_calls(&added) || added.launches ||
                           (!waits && (double)added.file_bytes * 1e9 >
                                          RS_MOVING_FILE_BYTES * (double)added.time_ns);
        round.has_computed |= !waits && 2 * added.process_ns > added.time_ns;
        round.has_waiting_ranks |= waits;
    }
    return round;
}

static void judge_hang(struct rs_judge *judge, struct round *round, int64_t now_ns) {
    struct rs_alarm *hang = NULL;
    RS_VECTOR_EACH (alarm, &judge->alarms)
        hang = alarm->is_hang ? alarm : hang;
    int64_t pause_ns = now_ns - judge->moved_ns;
    if (round->has_moved || !judge->moved_ns) {
        if (judge->moved_ns && judge->samples >= RS_LASTING_SAMPLES)
            judge->longest_pause_ns = RS_MAX(judge->longest_pause_ns, pause_ns);
        judge->moved_ns = now_ns;
        if (hang) {
            hang->is_over = true;
            hang->until_ns = now_ns;
        }
        return;
    }
    judge->computed_ns = round->has_computed ? now_ns : judge->computed_ns;
    int64_t patience = judge->samples < RS_LASTING_SAMPLES ? RS_START_HANG_INTERVALS
                       : now_ns - judge->computed_ns < RS_HANG_INTERVALS * judge->interval_ns
                           ? RS_BUSY_HANG_INTERVALS
                           : RS_HANG_INTERVALS;
    if (hang || !round->fresh ||
        pause_ns <
            RS_MAX(patience * judge->interval_ns, RS_HANG_PER_PAUSE * judge->longest_pause_ns))
        return;
    rs_judge_raise(judge, (struct rs_alarm){.is_hang = true,
                                            .ranks = round->free_ranks,
                                            .since_ns = judge->moved_ns - judge->interval_ns,
                                            .until_ns = now_ns,
                                            .loss = 1,
                                            .has_waiting_ranks = round->has_waiting_ranks});
    round->free_ranks = (rs_rank_list){0};
}

void rs_judge_round(struct rs_judge *judge, int64_t now_ns) {
    /* A job that was suspended, and its judge with it, has not hung meanwhile. */
    if (judge->moved_ns)
        judge->moved_ns += now_ns - judge->round_ns - judge->interval_ns;
    judge->round_ns = now_ns;
    forget_ended_alarms(judge);
    struct round round = look_at_ranks(judge);
    judge_hang(judge, &round, now_ns);
    if (round.fresh && (double)round.calling >= RS_MOVING_RANKS * (double)round.fresh)
        rs_judge_sample(judge, now_ns);
    rs_vector_free(&round.free_ranks);
}

void rs_judge_free(struct rs_judge *judge) {
    RS_VECTOR_EACH (alarm, &judge->alarms)
        rs_vector_free(&alarm->ranks);
    rs_vector_free(&judge->alarms);
    rs_vector_free(&judge->ranks);
}
