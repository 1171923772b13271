#include "store/write/align.h"

#include "format/spool_folder.h"
#include "store/write/orderings.h"

enum { INNER_SEGMENTS = 32 };

/* The whole job's clocks, the same on every writer. */
struct clocks {
    rs_bytes summary_bytes, correction_bytes;
    const struct rs_clock_summary *summaries;
    struct rs_clock_fit *fits;
    int32_t reference;
};

static rs_status summarise(struct rs_process *process, struct rs_clock_summary *summary) {
    const struct rs_scan *scan = &process->scan;
    if (scan->coverage == RS_COVERAGE_NONE)
        return RS_OK;
    const rs_clock_pairs *monotonic = &scan->pairs[RS_PAIR_MONOTONIC];
    const struct rs_clock_pair_record *wall = scan->pairs[RS_PAIR_WALL].items;
    *summary = (struct rs_clock_summary){
        .key = scan->identity.clock_key | 1,
        .ns_per_tick = rs_clock_ns_per_tick(monotonic->items, monotonic->count),
        .wall = {wall->ticks, wall->other_ns},
        .first_ticks = scan->first_ticks,
        .last_ticks = scan->last_ticks,
        .probe_count = (int64_t)RS_MIN(scan->probes.count, RS_COUNT_OF(summary->probes))};
    for (int64_t i = 0; i < summary->probe_count; i++)
        summary->probes[i] = scan->probes.items[i];
    return rs_gpu_time_fit(scan->pairs[RS_PAIR_GPU].items, scan->pairs[RS_PAIR_GPU].count,
                           summary->ns_per_tick, &process->gpu_time);
}

static rs_status fit_lines(struct rs_partition *partition, struct clocks *clocks) {
    struct rs_clock_summary *own = rs_allocate(partition->count, sizeof *own);
    clocks->fits = rs_allocate((size_t)partition->job_processes, sizeof *clocks->fits);
    rs_status status = own && clocks->fits ? RS_OK : RS_FAILED;
    for (size_t i = 0; i < partition->count && status == RS_OK; i++)
        status = summarise(&partition->processes[i], &own[i]);
    status = rs_team_agree(&partition->team, status);
    if (status == RS_OK)
        status = rs_team_gather(&partition->team, own, partition->count * sizeof *own,
                                &clocks->summary_bytes);
    free(own);
    if (status != RS_OK || rs_team_broadcast(&partition->team, &clocks->summary_bytes) != RS_OK)
        return RS_FAILED;

    clocks->summaries = (const struct rs_clock_summary *)clocks->summary_bytes.items;
    status = rs_clock_fit_all(clocks->summaries, (size_t)partition->job_processes, clocks->fits,
                              &clocks->reference);
    if (status == RS_OK && clocks->reference < 0)
        status = rs_fail(RS_NOTHING_RECORDED);
    for (size_t i = 0; i < partition->count && status == RS_OK; i++)
        partition->processes[i].line = clocks->fits[(size_t)partition->first_process + i].line;
    return rs_team_agree(&partition->team, status);
}

/* A probe is two messages, so it is two orderings. */
static rs_status add_probes(const struct clocks *clocks, size_t count, rs_orderings *orderings) {
    for (size_t rank = 0; rank < count; rank++) {
        int32_t parent = rs_clock_parent(clocks->summaries, rank);
        const struct rs_clock_fit *own = &clocks->fits[rank];
        if (parent < 0 || clocks->fits[parent].domain == own->domain)
            continue;
        const struct rs_clock_fit *other = &clocks->fits[parent];
        for (int64_t i = 0; i < clocks->summaries[rank].probe_count; i++) {
            const struct rs_clock_probe_record *probe = &clocks->summaries[rank].probes[i];
            int64_t peer_ns = rs_line_map(&other->line, probe->peer_ticks);
            struct rs_ordering out = {own->domain, other->domain,
                                      rs_line_map(&own->line, probe->sent_ticks), peer_ns};
            struct rs_ordering back = {other->domain, own->domain, peer_ns,
                                       rs_line_map(&own->line, probe->returned_ticks)};
            if (rs_vector_push(orderings, out) != RS_OK || rs_vector_push(orderings, back) != RS_OK)
                return RS_FAILED;
        }
    }
    return RS_OK;
}

static rs_status solve(const struct clocks *clocks, size_t count, rs_orderings *orderings,
                       rs_bytes *result) {
    rs_corrections corrections = {0};
    rs_status status = RS_OK;
    /* Threads that share a channel can mismatch messages; then the probes alone must do. */
    for (int attempt = 0; attempt < 2 && status == RS_OK && !corrections.count; attempt++) {
        status = add_probes(clocks, count, orderings);
        if (status == RS_OK)
            status = rs_clock_tighten(orderings, clocks->fits, clocks->reference, &corrections);
        orderings->count = 0;
    }
    if (status == RS_OK)
        status = rs_bytes_append(result, corrections.items,
                                 corrections.count * sizeof(struct rs_correction));
    rs_vector_free(&corrections);
    return status;
}

static rs_status tighten(const struct rs_partition *partition, struct clocks *clocks) {
    bool one_domain = true;
    for (int64_t rank = 0; rank < partition->job_processes; rank++)
        one_domain &=
            clocks->fits[rank].domain < 0 || clocks->fits[rank].domain == clocks->reference;
    if (one_domain)
        return RS_OK;
    rs_orderings orderings = {0};
    rs_status status = rs_partition_orderings(partition, clocks->fits, &orderings);
    if (status == RS_OK && partition->team.rank == 0)
        status =
            solve(clocks, (size_t)partition->job_processes, &orderings, &clocks->correction_bytes);
    rs_vector_free(&orderings);
    if (rs_team_agree(&partition->team, status) != RS_OK)
        return RS_FAILED;
    return rs_team_broadcast(&partition->team, &clocks->correction_bytes);
}

/* A domain's corrections. */
struct stretch {
    const struct rs_correction *first, *end;
};

static struct stretch find_stretch(const struct clocks *clocks, int32_t domain) {
    const struct rs_correction *all = (const struct rs_correction *)clocks->correction_bytes.items;
    size_t count = clocks->correction_bytes.count / sizeof *all;
    size_t low = RS_BISECT(i, 0, count, all[i].domain < domain), high = low;
    while (high < count && all[high].domain == domain)
        high++;
    return low < high ? (struct stretch){all + low, all + high} : (struct stretch){NULL, NULL};
}

/* The domain's bound between two times on its straight line. */
static int64_t domain_error(struct stretch stretch, int64_t from_ns, int64_t to_ns) {
    if (!stretch.first || stretch.first->error_ns < 0)
        return -1;
    const struct rs_correction *last = stretch.end - 1;
    int64_t error_ns = 0;
    for (const struct rs_correction *at = stretch.first; at <= last; at++)
        if ((at == stretch.first || at->knot.from < to_ns) &&
            (at == last || at[1].knot.from > from_ns))
            error_ns = RS_MAX(error_ns, at->error_ns);
    int64_t outside_ns = RS_MAX(stretch.first->knot.from - from_ns, to_ns - last->knot.from);
    return error_ns + rs_round(last->error_growth * (double)RS_MAX(outside_ns, 0));
}

static int64_t ticks_within(const struct rs_clock_summary *summary, const struct rs_line *line,
                            int64_t time_ns) {
    struct rs_line back = {{line->through.to, line->through.from}, 1 / line->slope};
    return RS_MAX(RS_MIN(rs_line_map(&back, time_ns), summary->last_ticks), summary->first_ticks);
}

/* Cuts the process's time at its probes, or without MPI and in an import at its first and last
 * ordering, and the run between them into equal segments. */
static rs_status bound_error(const struct rs_partition *partition, const struct clocks *clocks,
                             size_t rank, struct rs_process *process) {
    const struct rs_clock_summary *summary = &clocks->summaries[rank];
    const struct rs_clock_fit *fit = &clocks->fits[rank];
    struct stretch stretch = find_stretch(clocks, fit->domain);
    int64_t run_first = summary->probe_count ? summary->probes[0].sent_ticks : summary->first_ticks;
    int64_t run_last =
        summary->probe_count == 2 ? summary->probes[1].returned_ticks : summary->last_ticks;
    if (!summary->probe_count && (partition->is_imported || !process->scan.rows[rs_table_mpi]) &&
        stretch.first) {
        run_first = ticks_within(summary, &fit->line, stretch.first->knot.from);
        run_last = ticks_within(summary, &fit->line, stretch.end[-1].knot.from);
    }
    int64_t cuts[INNER_SEGMENTS + 3] = {summary->first_ticks};
    for (int i = 0; i <= INNER_SEGMENTS; i++)
        cuts[i + 1] = run_last - (run_last - run_first) / INNER_SEGMENTS * (INNER_SEGMENTS - i);
    cuts[INNER_SEGMENTS + 2] = summary->last_ticks;

    process->clock_error_ns = 0;
    for (size_t i = 0; i + 1 < RS_COUNT_OF(cuts); i++) {
        int64_t error_ns = fit->domain == clocks->reference
                               ? 0
                               : domain_error(stretch, rs_line_map(&fit->line, cuts[i]),
                                              rs_line_map(&fit->line, cuts[i + 1]));
        if (error_ns >= 0)
            error_ns += fit->sharing_error_ns + RS_MAX(process->scan.identity.clock_error_ns, 0) +
                        rs_gpu_time_doubt_ns(&process->gpu_time, cuts[i], cuts[i + 1]);
        if (i >= 1 && i <= INNER_SEGMENTS)
            process->clock_error_ns = error_ns < 0 ? -1 : RS_MAX(process->clock_error_ns, error_ns);

        int64_t start = rs_partition_time(partition, process, cuts[i]);
        int64_t duration = rs_partition_time(partition, process, cuts[i + 1]) - start;
        size_t count = process->clock_rows.count;
        if (count && process->clock_rows.items[count - 1].error == error_ns)
            process->clock_rows.items[count - 1].duration += duration;
        else if (duration > 0 &&
                 rs_vector_push(&process->clock_rows,
                                (struct rs_clock_record){start, duration, error_ns}) != RS_OK)
            return RS_FAILED;
    }
    return RS_OK;
}

static rs_status apply(struct rs_partition *partition, const struct clocks *clocks) {
    const struct rs_correction *all = (const struct rs_correction *)clocks->correction_bytes.items;
    rs_status status = RS_OK;
    for (size_t i = 0; i < clocks->correction_bytes.count / sizeof *all && status == RS_OK; i++)
        status = rs_vector_push(&partition->knots, all[i].knot);

    int64_t origin_ns = INT64_MAX;
    for (size_t i = 0; i < partition->count && status == RS_OK; i++) {
        struct rs_process *process = &partition->processes[i];
        struct stretch stretch =
            find_stretch(clocks, clocks->fits[(size_t)partition->first_process + i].domain);
        if (stretch.first)
            process->correction = (struct rs_curve){partition->knots.items + (stretch.first - all),
                                                    (size_t)(stretch.end - stretch.first), 1};
        if (process->scan.coverage != RS_COVERAGE_NONE)
            origin_ns =
                RS_MIN(origin_ns, rs_partition_time(partition, process, process->scan.first_ticks));
    }
    rs_team_reduce(&partition->team, &origin_ns, 1, MPI_MIN);
    partition->origin_ns = origin_ns;
    /* The common clock read zero at the reference's first wall-clock reading. */
    partition->start_unix_ns =
        status == RS_OK ? clocks->summaries[clocks->reference].wall.to + origin_ns : 0;

    for (size_t i = 0; i < partition->count && status == RS_OK; i++) {
        partition->processes[i].clock_error_ns = -1;
        if (partition->processes[i].scan.coverage != RS_COVERAGE_NONE)
            status = bound_error(partition, clocks, (size_t)partition->first_process + i,
                                 &partition->processes[i]);
    }
    return rs_team_agree(&partition->team, status);
}

rs_status rs_partition_align(struct rs_partition *partition) {
    struct clocks clocks = {0};
    rs_status status = fit_lines(partition, &clocks);
    if (status == RS_OK)
        status = tighten(partition, &clocks);
    if (status == RS_OK)
        status = apply(partition, &clocks);
    free(clocks.fits);
    rs_vector_free(&clocks.summary_bytes);
    rs_vector_free(&clocks.correction_bytes);
    return status;
}
