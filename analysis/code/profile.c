#include "analysis/code/profile.h"

struct rs_profiler rs_profiler_open(const struct rs_graph *graph, rs_status *status) {
    return (struct rs_profiler){graph, rs_find_functions(graph->trace),
                                rs_scanner_of(graph->trace, rs_table_stacks, RS_ALL_BITS, status),
                                rs_ranges_open(graph->trace, status)};
}

void rs_profiler_close(struct rs_profiler *profiler) {
    free(profiler->functions);
    rs_scanner_free(&profiler->stacks);
    rs_ranges_close(&profiler->ranges);
}

struct rs_profile rs_profile_begin(const struct rs_trace *trace, size_t peers) {
    return (struct rs_profile){
        RS_NEW(struct rs_code_time, (size_t)trace->row_count[rs_table_frames]),
        trace->row_count[rs_table_nvtx] ? RS_NEW(struct rs_code_time, trace->string_count) : NULL,
        .peers = peers};
}

void rs_code_time_add(struct rs_code_time *to, const struct rs_code_time *time) {
    to->late_ns += time->late_ns;
    to->peers_ns += time->peers_ns;
    to->whole_ns += time->whole_ns;
    to->blocked_ns += time->blocked_ns;
    to->collecting_ns += time->collecting_ns;
    to->file_ns += time->file_ns;
}

static struct rs_code_time time_of(bool is_late, const struct rs_profile *profile,
                                   double compared_ns, double whole_ns) {
    return is_late
               ? (struct rs_code_time){.late_ns = rs_whole(compared_ns),
                                       .whole_ns = rs_whole(whole_ns)}
               : (struct rs_code_time){.peers_ns = rs_whole(compared_ns / (double)profile->peers)};
}

static int64_t weight_of(const struct rs_scanner *stacks, const struct rs_own_rank *own) {
    bool counts = rs_scanner_get(stacks, rs_stacks_thread) == own->thread &&
                  rs_scanner_get(stacks, rs_stacks_frame) >= 0;
    return counts ? RS_MAX(rs_scanner_get(stacks, rs_stacks_weight), 0) : 0;
}

static void add_samples(struct rs_profiler *profiler, const struct rs_own_rank *own, bool is_late,
                        const struct rs_profiled_time *time, struct rs_profile *profile) {
    struct rs_scanner *stacks = &profiler->stacks;
    double weights[2] = {0, 0}; /* outside the compared time, and in it */
    RS_SCAN (stacks, (size_t)own->rank)
        if (rs_spans_contain(&time->whole, rs_scanner_span(stacks).start))
            weights[rs_spans_contain(&time->compared, rs_scanner_span(stacks).start)] +=
                (double)weight_of(stacks, own);
    double lengths_ns[2] = {0, (double)rs_spans_within(&time->compared, RS_ALL_TIME)};
    lengths_ns[0] = (double)rs_spans_within(&time->whole, RS_ALL_TIME) - lengths_ns[1];
    RS_SCAN (stacks, (size_t)own->rank) {
        if (!weight_of(stacks, own) ||
            !rs_spans_contain(&time->whole, rs_scanner_span(stacks).start))
            continue;
        bool is_compared = rs_spans_contain(&time->compared, rs_scanner_span(stacks).start);
        double time_ns =
            (double)weight_of(stacks, own) * lengths_ns[is_compared] / weights[is_compared];
        int64_t frame = rs_scanner_get(stacks, rs_stacks_frame),
                flags = rs_scanner_get(stacks, rs_stacks_flags);
        struct rs_code_time own_time =
            time_of(is_late, profile, is_compared ? time_ns : 0, time_ns);
        int64_t excess_ns = rs_code_excess_ns(&own_time);
        own_time.blocked_ns = flags & RS_SAMPLE_BLOCKED ? excess_ns : 0;
        own_time.collecting_ns = flags & RS_SAMPLE_COLLECTING ? excess_ns : 0;
        own_time.file_ns =
            profiler->functions[frame].accesses_file && !(flags & RS_SAMPLE_ON_STREAM) ? excess_ns
                                                                                       : 0;
        rs_code_time_add(&profile->frames[frame], &own_time);
        profile->samples += is_late && is_compared;
    }
}

static void add_ranges(struct rs_profiler *profiler, const struct rs_own_rank *own, bool is_late,
                       const struct rs_profiled_time *time, struct rs_profile *profile) {
    struct rs_scanner *rows = &profiler->ranges.rows;
    struct rs_map ends = {0};
    RS_SCAN (rows, (size_t)own->rank) {
        int32_t stem = profiler->ranges.stems[rs_scanner_get(rows, rs_nvtx_name)];
        if (rs_scanner_get(rows, rs_nvtx_thread) != own->thread)
            continue;
        struct rs_span span = rs_range_beyond_earlier(&profiler->ranges, &ends);
        struct rs_code_time own_time =
            time_of(is_late, profile, (double)rs_spans_within(&time->compared, span),
                    (double)rs_spans_within(&time->whole, span));
        rs_code_time_add(&profile->ranges[stem], &own_time);
    }
    rs_map_free(&ends);
}

void rs_profile_add(struct rs_profiler *profiler, const struct rs_own_rank *own, bool is_late,
                    const struct rs_profiled_time *time, struct rs_profile *profile) {
    struct rs_code_time total =
        time_of(is_late, profile, (double)rs_spans_within(&time->compared, RS_ALL_TIME),
                (double)rs_spans_within(&time->whole, RS_ALL_TIME));
    rs_code_time_add(&profile->total, &total);
    add_samples(profiler, own, is_late, time, profile);
    if (profile->ranges)
        add_ranges(profiler, own, is_late, time, profile);
}

void rs_profile_share(const struct rs_graph *graph, struct rs_profile *profile) {
    RS_TEAM_SUM(graph->team, profile->frames, (size_t)graph->trace->row_count[rs_table_frames]);
    if (profile->ranges)
        RS_TEAM_SUM(graph->team, profile->ranges, graph->trace->string_count);
    RS_TEAM_SUM(graph->team, &profile->total, 1);
    rs_team_sum(graph->team, &profile->samples, 1);
}

void rs_profile_free(struct rs_profile *profile) {
    free(profile->frames);
    free(profile->ranges);
    *profile = (struct rs_profile){.frames = NULL};
}
