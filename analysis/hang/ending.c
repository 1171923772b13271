#include "analysis/hang/ending.h"

#include "analysis/hang/awaited.h"
#include "analysis/support/allocation.h"
#include "analysis/support/thresholds.h"
#include "analysis/trace/coverage.h"

#include <string.h>

const char *rs_place_key(enum rs_place place) {
    static const char *const keys[] = {[RS_NO_DATA] = "no_data",
                                       [RS_OUTSIDE_MPI] = "outside_mpi",
                                       [RS_IN_CALL] = "in_call",
                                       [RS_ABORTED] = "aborted",
                                       [RS_FINISHED] = "finished"};
    return keys[place];
}

static int64_t end_of(const struct rs_rows *calls, size_t i) {
    return rs_rows_span(calls, i).end;
}

static bool has_flag(const struct rs_rows *calls, size_t i, enum rs_call_flag flag) {
    return calls->column[rs_mpi_flags][i] & flag;
}

/* The newest call that is still going on, or else the one that ended last. */
static size_t find_last_call(const struct rs_rows *calls, int64_t last_ns, bool *going_on) {
    size_t found = 0;
    for (size_t i = 0; i < calls->count; i++) {
        bool open = has_flag(calls, i, RS_CALL_UNFINISHED);
        if (open || (!*going_on && end_of(calls, i) >= end_of(calls, found)))
            found = i;
        *going_on |= open;
    }
    *going_on |= has_flag(calls, found, RS_CALL_EMPTY_POLL) &&
                 end_of(calls, found) > last_ns - RS_POLL_PAUSE_NS;
    return found;
}

/* A loop that sleeps between its polls has a row for each. */
static size_t find_first_poll(const struct rs_rows *calls, size_t last) {
    size_t first = last;
    for (size_t i = last; has_flag(calls, last, RS_CALL_EMPTY_POLL) && i-- > 0;) {
        if (calls->column[rs_mpi_thread][i] != calls->column[rs_mpi_thread][last])
            continue;
        if (!has_flag(calls, i, RS_CALL_EMPTY_POLL))
            break;
        first = i;
    }
    return first;
}

static int64_t longest_before(const struct rs_rows *calls, size_t before,
                              const struct rs_rank_end *end) {
    int64_t longest_ns = 0;
    for (size_t i = 0; i < before; i++)
        if (calls->column[rs_mpi_function][i] == end->function &&
            calls->column[rs_mpi_site][i] == end->site)
            longest_ns = RS_MAX(longest_ns, calls->column[rs_mpi_duration][i]);
    return longest_ns;
}

int64_t rs_usual_pause(const struct rs_rows *calls) {
    enum { RECENT_CALLS = 256 };
    int64_t longest_ns = 0, second_ns = 0;
    for (size_t i = calls->count - RS_MIN(calls->count - 1, RECENT_CALLS); i < calls->count; i++) {
        int64_t pause_ns = calls->column[RS_COLUMN_START][i] - end_of(calls, i - 1);
        second_ns = RS_MAX(second_ns, RS_MIN(pause_ns, longest_ns));
        longest_ns = RS_MAX(longest_ns, pause_ns);
    }
    return second_ns;
}

/* Returns the row of the call that the rank is in, or -1. */
static int64_t place_rank(const struct rs_trace *trace, const struct rs_rows *calls, int64_t end_ns,
                          struct rs_rank_end *end) {
    bool going_on = false;
    size_t last = find_last_call(calls, end->last_ns, &going_on);
    end->function = (int32_t)calls->column[rs_mpi_function][last];
    end->site = (int32_t)calls->column[rs_mpi_site][last];
    end->peer = (int32_t)calls->column[rs_mpi_peer][last];
    end->tag = (int32_t)calls->column[rs_mpi_tag][last];
    end->since_ns = end_of(calls, last);
    const char *name = trace->strings[end->function];
    if (strcmp(name, "MPI_Abort") == 0)
        end->place = RS_ABORTED;
    end->active =
        end->place == RS_OUTSIDE_MPI && !end->silent &&
        end->last_ns - end->since_ns < RS_MAX(RS_LEAST_STUCK_NS / 2, 2 * rs_usual_pause(calls));
    if (end->place != RS_OUTSIDE_MPI || !(going_on || strcmp(name, "MPI_Finalize") == 0))
        return -1;
    size_t first = find_first_poll(calls, last);
    end->place = RS_IN_CALL;
    end->since_ns = calls->column[rs_mpi_start][first];
    end->stuck = end->last_ns >= end_ns - RS_KILLING_NS &&
                 end->last_ns - end->since_ns >=
                     RS_MAX(RS_LEAST_STUCK_NS, 2 * longest_before(calls, first, end));
    end->active = !end->stuck && !end->silent;
    return (int64_t)last;
}

static int64_t last_time(const struct rs_trace *trace, size_t rank) {
    return RS_MAX(RS_MIN(RS_JOB(trace, processes, last_time)[rank], RS_ALL_TIME.end), 0);
}

/* Ranks that do not write together end their recording as they enter MPI_Finalize. They stay in it
 * for as long as another rank has not come. */
static void extend_finalize(const struct rs_trace *trace, const struct rs_rows *calls,
                            int64_t last_cut_ns, struct rs_rank_end *end) {
    const char *name = trace->strings[calls->column[rs_mpi_function][calls->count - 1]];
    if (end->place == RS_FINISHED && strcmp(name, "MPI_Finalize") == 0 &&
        end->last_ns <= last_cut_ns - RS_LEAST_STUCK_NS) {
        end->place = RS_OUTSIDE_MPI;
        end->last_ns = last_cut_ns;
    }
}

static rs_status place_ranks(const struct rs_trace *trace, int64_t last_cut_ns,
                             struct rs_ending *ending, struct rs_waits *waits) {
    static const enum rs_place by_coverage[] = {RS_NO_DATA, RS_OUTSIDE_MPI, RS_FINISHED};
    struct rs_rows calls = {0};
    rs_status status = RS_OK;
    for (size_t rank = 0; rank < trace->rank_count && status == RS_OK; rank++) {
        struct rs_rank_end *end = &ending->ranks[rank];
        *end = (struct rs_rank_end){by_coverage[RS_JOB(trace, processes, coverage)[rank]],
                                    -1,
                                    -1,
                                    -1,
                                    -1,
                                    .last_ns = last_time(trace, rank)};
        end->silent = end->place == RS_OUTSIDE_MPI && end->last_ns < ending->end_ns - RS_SILENCE_NS;
        status = rs_trace_read(trace, rs_table_mpi, rank, RS_ALL_BITS, &calls);
        if (status != RS_OK || !calls.count)
            continue;
        extend_finalize(trace, &calls, last_cut_ns, end);
        status = rs_waits_add(waits, (int32_t)rank, &calls,
                              place_rank(trace, &calls, ending->end_ns, end));
    }
    rs_rows_free(&calls);
    return status;
}

/* Ranks that wait for ranks that are still at work, as in a task farm, are no hang. */
static void judge(const struct rs_waits *waits, struct rs_ending *ending) {
    bool stuck = false;
    for (const struct rs_rank_end *end = ending->ranks;
         end < ending->ranks + waits->trace->rank_count; end++) {
        stuck |= end->stuck;
        if (end->stuck)
            ending->hung_since_ns = RS_MAX(ending->hung_since_ns, end->since_ns);
    }
    if (stuck)
        rs_waits_follow(waits, ending);
    ending->hung = stuck;
    RS_VECTOR_EACH (rank, &ending->never_arrived)
        ending->hung &= !ending->ranks[*rank].active;
    /* A dump can also be missing because it could not be written. */
    RS_VECTOR_EACH (rank, &ending->never_arrived)
        ending->certain &= ending->ranks[*rank].place != RS_NO_DATA;
    ending->certain = !ending->disputed && (ending->certain || ending->never_arrived.count == 1);
    if (!ending->hung) {
        ending->deadlock = false;
        ending->never_arrived.count = 0;
    }
}

rs_status rs_ending_read(const struct rs_trace *trace, struct rs_ending *ending) {
    *ending = (struct rs_ending){0};
    int64_t last_cut_ns = -1;
    for (size_t rank = 0; rank < trace->rank_count; rank++) {
        ending->end_ns = RS_MAX(ending->end_ns, last_time(trace, rank));
        if (RS_JOB(trace, processes, coverage)[rank] == RS_COVERAGE_CUT_SHORT)
            last_cut_ns = RS_MAX(last_cut_ns, last_time(trace, rank));
    }
    if (last_cut_ns < 0 || last_cut_ns < ending->end_ns - RS_KILLING_NS ||
        !(trace->row_count[rs_table_mpi] + trace->row_count[rs_table_nccl]))
        return RS_OK;

    ending->is_dumped =
        trace->is_imported &&
        rs_trace_has_attribute(trace->path, RS_IMPORTED_ATTRIBUTE, RS_FROM_FLIGHT_RECORDER);
    struct rs_waits waits = {trace, ending->is_dumped,
                             .ranks = RS_NEW(struct rs_waiter, trace->rank_count)};
    ending->ranks = RS_NEW(struct rs_rank_end, trace->rank_count);
    bool ok = place_ranks(trace, last_cut_ns, ending, &waits) == RS_OK &&
              rs_place_in_nccl(&waits, ending) == RS_OK;
    if (ok)
        judge(&waits, ending);
    rs_waits_free(&waits);
    return ok ? RS_OK : RS_FAILED;
}

void rs_ending_free(struct rs_ending *ending) {
    free(ending->ranks);
    rs_vector_free(&ending->never_arrived);
}
