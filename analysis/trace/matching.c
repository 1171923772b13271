#include "analysis/trace/matching.h"

#include "base/numbers.h"
#include "base/vector.h"

#include <string.h>

struct end {
    struct {
        int32_t comm, sender, receiver, tag, sequence; /* -1 for a collective's ranks and tag */
    } key;
    int32_t event;
    int64_t time_ns; /* a send's entry; a receive's exit, if the call waits for it */
};
typedef RS_VECTOR(struct end) end_list;

static rs_status add_ends(const struct rs_rows *rows, enum rs_table_id table, int32_t rank,
                          end_list *ends, struct rs_matching *matching) {
    struct rs_message_columns at = rs_message_columns_of(table);
    for (size_t i = 0; i < rows->count; i++) {
        int64_t event = rows->column[at.event][i], start = rows->column[RS_COLUMN_START][i];
        int32_t peer = (int32_t)rows->column[at.peer][i];
        if (table == rs_table_nccl && (rows->column[rs_nccl_flags][i] & RS_CALL_HISTORY))
            continue;
        struct end end = {.key = {(int32_t)rows->column[at.comm][i], rank, peer,
                                  (int32_t)rows->column[at.tag][i],
                                  (int32_t)rows->column[at.sequence][i]},
                          .event = (int32_t)event,
                          .time_ns = start};
        if (event == RS_EVENT_RECEIVED || (event == RS_EVENT_FREED && end.key.comm >= 0)) {
            end.key.sender = peer;
            end.key.receiver = rank;
            end.event = RS_EVENT_RECEIVED;
            end.time_ns = event == RS_EVENT_FREED || table == rs_table_nccl
                              ? INT64_MAX
                              : start + rows->column[RS_COLUMN_DURATION][i];
        } else if (event == RS_EVENT_COLLECTIVE) {
            end.key.sender = end.key.receiver = end.key.tag = -1;
        } else if (event != RS_EVENT_SENT) {
            continue;
        }
        if (end.key.sequence < 0 || end.key.comm < 0)
            matching->unnumbered++;
        else if (rs_vector_push(ends, end) != RS_OK)
            return RS_FAILED;
    }
    return RS_OK;
}

static int by_key_then_time(const struct end *a, const struct end *b) {
    int order = memcmp(&a->key, &b->key, sizeof a->key);
    return order                  ? order
           : a->event != b->event ? RS_COMPARE(a->event, b->event)
                                  : RS_COMPARE(a->time_ns, b->time_ns);
}

/* Members of other worlds are not in this file. */
static int64_t *count_members(const struct rs_trace *trace) {
    size_t count = (size_t)trace->row_count[rs_table_communicators];
    int64_t *members = rs_allocate(count, sizeof *members);
    for (size_t comm = 0; members && comm < count; comm++) {
        int64_t first = RS_JOB(trace, communicators, first_member)[comm];
        int64_t end = first + RS_JOB(trace, communicators, size)[comm] +
                      RS_JOB(trace, communicators, remote_size)[comm];
        for (int64_t row = first; row < end; row++)
            members[comm] += RS_JOB(trace, members, rank)[row] >= 0;
    }
    return members;
}

/* A key has more than one message only after its count has wrapped; those pair up in time order. */
static void count_group(const struct end *group, int64_t size, const int64_t *members,
                        struct rs_matching *matching) {
    if (group->event == RS_EVENT_COLLECTIVE) {
        int64_t expected = RS_MAX(members[group->key.comm], 1);
        matching->collectives += size / expected;
        matching->partial_collectives += size % expected != 0;
        return;
    }
    int64_t sends = 0;
    while (sends < size && group[sends].event == RS_EVENT_SENT)
        sends++;
    int64_t pairs = RS_MIN(sends, size - sends);
    matching->messages += pairs;
    matching->lone_sends += sends - pairs;
    matching->lone_receives += size - sends - pairs;
    for (int64_t i = 0; i < pairs; i++)
        matching->early += group[sends + i].time_ns < group[i].time_ns;
}

rs_status rs_match(const struct rs_trace *trace, struct rs_matching *matching) {
    static const enum rs_table_id tables[] = {rs_table_mpi, rs_table_requests, rs_table_nccl};
    *matching = (struct rs_matching){0};
    end_list ends = {0};
    struct rs_rows rows = {0};
    int64_t *members = count_members(trace);
    rs_status status = members ? RS_OK : RS_FAILED;
    for (size_t t = 0; t < RS_COUNT_OF(tables); t++) {
        struct rs_message_columns at = rs_message_columns_of(tables[t]);
        uint32_t columns = RS_SPAN_BITS | RS_BIT(at.event) | RS_BIT(at.comm) | RS_BIT(at.sequence) |
                           RS_BIT(at.peer) | RS_BIT(at.tag) |
                           (tables[t] == rs_table_nccl ? RS_BIT(rs_nccl_flags) : 0);
        for (size_t process = 0; process < trace->process_count && status == RS_OK; process++) {
            status = rs_trace_read(trace, tables[t], process, columns, &rows);
            if (status == RS_OK)
                status =
                    add_ends(&rows, tables[t], (int32_t)RS_JOB(trace, processes, rank)[process],
                             &ends, matching);
        }
    }
    rs_vector_sort(&ends, by_key_then_time);
    for (size_t first = 0, end = 0; first < ends.count && status == RS_OK; first = end) {
        while (end < ends.count &&
               memcmp(&ends.items[end].key, &ends.items[first].key, sizeof ends.items->key) == 0)
            end++;
        count_group(ends.items + first, (int64_t)(end - first), members, matching);
    }
    free(members);
    rs_rows_free(&rows);
    rs_vector_free(&ends);
    return status;
}
