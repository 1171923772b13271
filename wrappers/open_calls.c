#include "wrappers/open_calls.h"

#include "wrappers/call.h"

#include <stdio.h>

/* A share of time in MPI is taken over one to two times this. */
#define RECENT_NS (2 * RS_SECOND)

struct rs_mpi_record rs_open_calls_call(const struct rs_caller *caller) {
    struct rs_mpi_record row = RS_RECORD_DEFAULTS(mpi);
    int64_t start = caller->current.start;
#define READ_CURRENT(name) row.name = caller->current.name;
    RS_OPEN_CALLS_COLUMNS(READ_CURRENT)
    row.start = start == caller->current.start ? start : 0;
    int64_t failed = caller->current.failed;
    row.flags = row.start && failed >= row.start ? RS_CALL_FAILED : 0;
    row.duration = row.start ? (row.flags ? failed : rs_ticks()) - row.start : 0;
    row.thread = caller->thread;
    return row;
}

struct rs_spending rs_open_calls_spending(const struct rs_caller *caller) {
    int64_t spent = caller->current.spent, start = caller->current.start, now = rs_ticks();
    return (struct rs_spending){now, spent + (start ? now - start : 0)};
}

static void give_unfinished(const struct rs_caller *caller, struct rs_mpi_record row,
                            rs_open_row_sink *sink) {
    struct rs_requests_record receive = {row.start,
                                         row.duration,
                                         RS_EVENT_POSTED,
                                         .request = -1,
                                         .comm = row.comm,
                                         .sequence = -1,
                                         .peer = caller->current.source,
                                         .tag = caller->current.source_tag,
                                         .thread = caller->thread};
    bool folds = false; /* then it is one more poll of a row that is there already */
    for (size_t i = 0; i < caller->poll_count; i++)
        folds |= caller->polls[i].function == row.function && caller->polls[i].site == row.site;
    if (row.start != caller->current.start || folds)
        return;
    if (!row.flags)
        row.flags = RS_CALL_UNFINISHED;
    sink(rs_table_mpi, &row, sizeof row);
    if (receive.peer >= 0)
        sink(rs_table_requests, &receive, sizeof receive);
}

void rs_open_calls_give_rows(struct rs_caller *caller, rs_open_row_sink *sink) {
    struct rs_spending now = rs_open_calls_spending(caller);
    if (now.ticks - caller->readings[1].ticks > rs_ticks_roughly(RECENT_NS)) {
        caller->readings[0] = caller->readings[1];
        caller->readings[1] = now;
    }
    for (size_t i = 0; i < caller->poll_count; i++)
        sink(rs_table_mpi, &caller->polls[i], sizeof caller->polls[i]);
    struct rs_mpi_record row = rs_open_calls_call(caller);
    if (row.start) {
        give_unfinished(caller, row, sink);
    } else if (rs_callers_record() && !rs_state_keeps(caller->current.left)) {
        /* Outside the windows, only this tells where a killed rank was last seen. */
        row.start = caller->current.left;
        if (row.event == RS_EVENT_POSTED)
            row.event = RS_EVENT_NONE;
        sink(rs_table_mpi, &row, sizeof row);
    }
}

const char *rs_function_name(int function) {
#define NAME(name) [RS_MPI_##name] = "MPI_" #name,
    static const char *const names[] = {"", RS_MPI_FUNCTIONS(NAME)};
    return names[function];
}

void rs_open_calls_answer(const struct rs_caller *callers, struct rs_answer *answer) {
    for (const struct rs_caller *caller = callers; caller; caller = caller->next) {
        struct rs_spending now = rs_open_calls_spending(caller), then = caller->readings[0];
        double share = (double)(now.spent - then.spent) / (double)RS_MAX(now.ticks - then.ticks, 1);
        struct rs_mpi_record row = rs_open_calls_call(caller);
        if (!row.function || (*answer->function && share <= answer->mpi_share))
            continue;
        int64_t for_ticks = row.start ? row.duration : now.ticks - caller->current.left;
        answer->for_ns =
            rs_round((double)RS_MAX(for_ticks, 0) * 1e9 / (double)rs_ticks_roughly(RS_SECOND));
        answer->mpi_share = RS_MIN(RS_MAX(share, 0), 1);
        answer->in_call = row.start && !row.flags;
        answer->peer = row.peer;
        snprintf(answer->function, sizeof answer->function, "%s", rs_function_name(row.function));
    }
}
