#include "analysis/import/common/cuda_rows.h"

#include "analysis/support/allocation.h"
#include "format/cuda_calls.h"
#include "format/kernel_names.h"

bool rs_import_cuda_call(struct rs_imported_process *process, const char *name,
                         struct rs_cuda_calls_record call) {
    char function[64];
    name += strspn(name, "_");
    snprintf(function, sizeof function, "%.*s", (int)RS_MIN(strcspn(name, "_"), sizeof function),
             name);
    const char *stem = function + strspn(function, "abcdefghijklmnopqrstuvwxyz");
    /* An old Kineto has no name for the newer launches. */
    if (!rs_is_recorded_cuda_call(stem) && !strstr(stem, "Launch") && strcmp(stem, "INVALID") != 0)
        return false;
    call.function = rs_spool_string(&process->spool, function);
    RS_SPOOL_ROW(&process->spool, cuda_calls, &call);
    return true;
}

/* A message's two ends make a communicator of their own. */
static void find_membership(struct rs_imported_process *process, const struct rs_nccl_facts *facts,
                            struct rs_imported_operation *operation) {
    struct rs_membership membership = {facts->group, facts->group_size, -1, .is_nccl = true};
    if (facts->has_peer) {
        bool sends = operation->event == RS_EVENT_SENT;
        const int32_t ends[] = {sends ? facts->rank : facts->peer,
                                sends ? facts->peer : facts->rank};
        membership = (struct rs_membership){rs_hash_bytes(facts->group, ends, sizeof ends), 2,
                                            !sends, .is_nccl = true};
        operation->peer = sends;
        operation->tag = 1;
    }
    operation->membership = rs_import_membership(process, membership);
}

static void add_operation(struct rs_cuda_rows *rows, const struct rs_kernels_record *kernel,
                          struct rs_nccl_facts facts) {
    struct rs_imported_process *process = rows->process;
    facts.has_peer &= facts.kind->event != RS_EVENT_COLLECTIVE && facts.peer != facts.rank;
    bool is_known = facts.has_peer || (facts.group && !facts.kind->is_pairwise);
    if (!is_known && facts.kind->is_pairwise)
        facts.kind = rs_nccl_kind_of("SendRecv");
    struct rs_imported_operation operation = {
        .time = {kernel->start, kernel->start + kernel->duration},
        .bytes = facts.bytes > 0 ? facts.bytes : -1,
        .shape = rs_hash_text(is_known && facts.kind->has_one_size ? (uint64_t)facts.bytes : 0,
                              facts.kind->function),
        .correlation = kernel->correlation,
        .membership = -1,
        .peer = -1,
        .tag = -1,
        .event = facts.kind->event,
        .is_rooted = facts.kind->is_rooted,
        .is_pairwise = !is_known && facts.kind->is_pairwise};
    if (is_known)
        find_membership(process, &facts, &operation);
    if (operation.membership < 0)
        operation.stream =
            rs_hash_combine(facts.group, (uint64_t)(uint16_t)kernel->gpu << 32 | kernel->stream) |
            1;
    process->lacks |= (is_known      ? 0
                       : facts.group ? RS_LACKS_PEERS
                                     : RS_LACKS_GROUPS) |
                      (operation.bytes < 0 ? RS_LACKS_SIZES : 0);
    struct rs_held_row row = {rs_import_operation(process, operation), rs_table_nccl,
                              .nccl = RS_RECORD_DEFAULTS(nccl)};
    row.nccl.start = kernel->start;
    row.nccl.function = rs_spool_string(&process->spool, facts.kind->function);
    row.nccl.event = facts.kind->event;
    row.nccl.flags = facts.kind->is_synchronising ? RS_CALL_SYNCHRONISING : 0;
    row.nccl.correlation = kernel->correlation;
    row.nccl.graph_node = kernel->graph_node;
    RS_PUSH(&rows->nccl, row);
}

void rs_import_kernel(struct rs_cuda_rows *rows, const char *name, struct rs_kernels_record kernel,
                      const struct rs_nccl_facts *facts) {
    if (!rs_spool_takes((struct rs_span){kernel.start, kernel.start + kernel.duration}))
        return;
    kernel.name = rs_spool_string(&rows->process->spool, name);
    if (rs_is_nccl_kernel(name)) {
        /* A graph's kernels share their correlation, and not every source numbers its nodes. */
        union rs_word *first = rs_map_at(&rows->nccl_numbers, rs_map_key32(kernel.correlation));
        if (first->number && !kernel.graph_node)
            kernel.graph_node = (int64_t)(rows->nccl.count + 1 - first->number);
        first->number = first->number ? first->number : rows->nccl.count + 1;
        add_operation(rows, &kernel,
                      facts ? *facts : (struct rs_nccl_facts){.kind = rs_nccl_kind_of(name)});
    }
    RS_SPOOL_ROW(&rows->process->spool, kernels, &kernel);
}

void rs_import_event_record(struct rs_cuda_rows *rows, uint32_t correlation, uint32_t context,
                            uint32_t stream, uint32_t event) {
    RS_ITEM_AT(&rows->event_numbers, rs_map_key32(correlation), &rows->event_records,
               (struct rs_synchronizations_record){
                   .start = -1,
                   .kind = rs_spool_string(&rows->process->spool, RS_EVENT_RECORD),
                   .context = context,
                   .stream = stream,
                   .correlation = correlation,
                   .cuda_event = event});
}

const char *rs_copy_kind(const char *letters) {
    if (strlen(letters) < 4 || strncasecmp(letters + 1, "to", 2) != 0)
        return "unknown";
    bool from_host = letters[0] == 'H', to_host = letters[3] == 'H';
    return letters[0] == 'P' ? "peer to peer"
           : from_host       ? to_host ? "host to host" : "host to device"
           : to_host         ? "device to host"
                             : "device to device";
}

static void take_call(void *context, const void *record) {
    struct rs_cuda_rows *rows = context;
    const struct rs_cuda_calls_record *call = record;
    const struct rs_map_slot *slot =
        rs_map_find(&rows->nccl_numbers, rs_map_key32(call->correlation));
    if (slot) {
        struct rs_nccl_record *row = &rows->nccl.items[slot->value.number - 1].nccl;
        row->start = call->start;
        row->duration = call->duration;
        row->thread = call->thread;
    }
    slot = rs_map_find(&rows->event_numbers, rs_map_key32(call->correlation));
    if (slot) {
        rows->event_records.items[slot->value.number - 1].start = call->start;
        rows->event_records.items[slot->value.number - 1].duration = call->duration;
    }
}

void rs_cuda_rows_end(struct rs_cuda_rows *rows) {
    struct rs_spool_writer *spool = &rows->process->spool;
    if (rows->nccl.count || rows->event_records.count)
        rs_spool_revisit(spool, rs_table_cuda_calls, take_call, rows);
    RS_VECTOR_EACH (row, &rows->nccl) {
        const union rs_word *first =
            rs_map_at(&rows->nccl_numbers, rs_map_key32(row->nccl.correlation));
        const struct rs_nccl_record *launched = &rows->nccl.items[first->number - 1].nccl;
        struct rs_imported_operation *operation = &rows->process->operations.items[row->operation];
        if (operation->is_pairwise && rows->has_all_to_alls && !rows->has_messages) {
            operation->is_pairwise = false;
            row->nccl.function = rs_spool_string(spool, rs_nccl_kind_of("AlltoAll")->function);
        }
        if (launched->thread) {
            row->nccl.start = launched->start;
            row->nccl.thread = launched->thread;
        }
        rs_import_hold(rows->process, row);
    }
    RS_VECTOR_EACH (record, &rows->event_records)
        RS_SPOOL_ROW(spool, synchronizations, record);
    rs_vector_free(&rows->nccl);
    rs_vector_free(&rows->event_records);
    rs_map_free(&rows->nccl_numbers);
    rs_map_free(&rows->event_numbers);
}
