#include "wrappers/call_sums.h"

#include "wrappers/open_calls.h"

static _Atomic uint64_t groups;

/* RS_CALL_KINDS for a poll. */
static enum rs_call_kind kind_of(const char *name) {
    static const struct {
        enum rs_call_kind kind;
        const char *parts[6];
    } kinds[] = {
        {RS_CALL_KINDS, {"_Test", "_Iprobe", "_Improbe", "_get_status", "_Win_test", "_Parrived"}},
        {RS_CALLS_ON_FILES, {"_File_"}},
        {RS_CALLS_REDUCING, {"llreduce", "educe_scatter"}},
        {RS_CALLS_EXCHANGING, {"llgather", "lltoall", "arrier", "_fence"}},
        {RS_CALLS_FROM_ROOT, {"cast", "catter"}},
        {RS_CALLS_TO_ROOT, {"ather", "educe"}},
        {RS_CALLS_SENDING, {"send", "_Send", "_Start", "_Put", "ccumulate"}},
        {RS_CALLS_RECEIVING, {"recv", "_Recv", "robe", "_Get"}},
        {RS_CALLS_COMPLETING, {"_Wait"}}};
    for (size_t i = 0; i < RS_COUNT_OF(kinds); i++)
        for (size_t j = 0; j < RS_COUNT_OF(kinds[i].parts) && kinds[i].parts[j]; j++)
            if (strstr(name, kinds[i].parts[j]))
                return kinds[i].kind;
    return RS_CALLS_OTHER;
}

static struct rs_sums count_calls(const struct rs_caller *caller) {
    struct rs_sums sums = {.message_bytes = caller->counts.message_bytes};
    for (int function = 1; function < RS_MPI_FUNCTION_COUNT; function++) {
        int64_t count = caller->counts.calls[function];
        enum rs_call_kind kind = count ? kind_of(rs_function_name(function)) : RS_CALL_KINDS;
        if (kind < RS_CALL_KINDS)
            sums.calls[kind] += count;
    }
    return sums;
}

static void add_calls(struct rs_sums *to, const struct rs_sums *more) {
    to->message_bytes += more->message_bytes;
    for (int kind = 0; kind < RS_CALL_KINDS; kind++)
        to->calls[kind] += more->calls[kind];
}

void rs_call_sums_add(struct rs_caller *callers, struct rs_raw_reading *to) {
    static struct rs_sums total;
    static int64_t total_ticks;
    struct rs_sums chosen = {0};
    int64_t chosen_ticks = 0, most_calls = 0;
    for (struct rs_caller *caller = callers; caller; caller = caller->next) {
        struct rs_sums own = count_calls(caller),
                       added = rs_sums_since(own, &caller->counts.summed);
        int64_t ticks = rs_open_calls_spending(caller).spent;
        bool is_active = caller->thread || rs_sums_calls(&added);
        if (is_active && rs_sums_calls(&own) >= most_calls) {
            most_calls = rs_sums_calls(&own);
            chosen = added;
            chosen_ticks = ticks - caller->counts.summed_ticks;
        }
        caller->counts.summed = own;
        caller->counts.summed_ticks = ticks;
    }
    add_calls(&total, &chosen);
    total_ticks += chosen_ticks;
    add_calls(&to->reading.sums, &total);
    to->mpi_ticks = total_ticks;
    to->reading.groups |= groups;
}

void rs_call_sums_note_group(int size) {
    groups |= rs_group_bit(size);
}
