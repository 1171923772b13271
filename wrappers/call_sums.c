#include "wrappers/call_sums.h"

#include "base/text.h"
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
    struct rs_sums sums = {.message_bytes = caller->message_bytes};
    for (int function = 1; function < RS_MPI_FUNCTION_COUNT; function++) {
        int64_t count = caller->calls[function];
        enum rs_call_kind kind = count ? kind_of(rs_function_name(function)) : RS_CALL_KINDS;
        if (kind < RS_CALL_KINDS)
            sums.calls[kind] += count;
    }
    return sums;
}

void rs_call_sums_add(const struct rs_caller *callers, struct rs_raw_reading *to) {
    struct rs_sums most = {0};
    for (const struct rs_caller *caller = callers; caller; caller = caller->next) {
        struct rs_sums own = count_calls(caller);
        if (rs_sums_calls(&own) < rs_sums_calls(&most))
            continue;
        most = own;
        to->mpi_ticks = rs_open_calls_spending(caller).spent;
    }
    to->reading.sums.message_bytes += most.message_bytes;
    for (int kind = 0; kind < RS_CALL_KINDS; kind++)
        to->reading.sums.calls[kind] += most.calls[kind];
    to->reading.groups |= groups;
}

void rs_call_sums_note_group(int size) {
    groups |= rs_group_bit(size);
}
