/* An operation of NCCL's begins when its kernel starts, and is done when that ends. */
#include "analysis/graph/nodes/builder.h"
#include "base/hash.h"
#include "format/kernel_names.h"

static uint64_t kernel_key(int64_t correlation, int64_t graph_node) {
    return rs_hash_combine((uint64_t)correlation, (uint64_t)graph_node) | 1;
}

/* Where the root's process has further members, the file does not tell which of them it is. */
static bool has_plain_root(struct rs_builder *builder, const struct rs_operation *operation) {
    union rs_word *places = rs_map_at(
        &builder->places_of_roots, rs_map_key32(operation->comm) << 32 | (uint32_t)operation->peer);
    struct rs_members members = rs_members_of(builder->graph, operation->comm);
    if (!places->halves[0]) {
        places->halves[0] = 1;
        for (size_t i = 0; i < members.count; i++)
            places->halves[1] += members.ranks[i] == operation->peer;
    }
    return places->halves[1] <= 1;
}

/* What a killed process had only just called may yet have been launched. */
static bool is_unfollowed(const struct rs_builder *builder, size_t process,
                          const struct rs_operation *operation) {
    const struct rs_scanner *rows = &builder->nccl_table;
    const struct rs_trace *trace = builder->graph->trace;
    int64_t start_ns = rs_scanner_get(rows, RS_COLUMN_START);
    bool is_last = RS_JOB(trace, processes, coverage)[process] != RS_COVERAGE_WHOLE &&
                   start_ns > RS_JOB(trace, processes, last_time)[process] - RS_LEAST_STUCK_NS;
    return start_ns >= builder->covered.start && !is_last &&
           (operation->comm < 0 || operation->sequence < 0 ||
            !rs_scanner_get(rows, rs_nccl_correlation));
}

void rs_read_nccl(struct rs_builder *builder, size_t process) {
    struct rs_scanner *rows = &builder->nccl_table;
    builder->spare_kernels = 0;
    RS_SCAN (rows, process) {
        int64_t flags = rs_scanner_get(rows, rs_nccl_flags);
        bool is_spread = flags & RS_CALL_SPREAD, is_synchronising = flags & RS_CALL_SYNCHRONISING;
        struct rs_operation operation = {
            .comm = (int32_t)rs_scanner_get(rows, rs_nccl_comm),
            .sequence = (int32_t)rs_scanner_get(rows, rs_nccl_sequence),
            .peer = (int32_t)rs_scanner_get(rows, rs_nccl_peer),
            .tag = (int32_t)rs_scanner_get(rows, rs_nccl_tag),
            .function = (int32_t)rs_scanner_get(rows, rs_nccl_function),
            .bytes = rs_scanner_get(rows, rs_nccl_bytes),
            .event = (uint8_t)rs_scanner_get(rows, rs_nccl_event),
            .meaning = is_spread && !is_synchronising
                           ? RS_MEANS_SOME_PEERS
                           : builder->name_kinds[rs_scanner_get(rows, rs_nccl_function)],
            .synchronising = is_synchronising && !is_spread,
            .may_end_later = is_spread};
        if ((flags & RS_CALL_HISTORY) ||
            rs_scanner_get(rows, RS_COLUMN_START) >= builder->covered.end)
            continue;
        bool is_lost = is_unfollowed(builder, process, &operation);
        builder->own->unfollowed += is_lost;
        builder->spare_kernels += is_lost || is_spread;
        if (operation.comm < 0 || operation.sequence < 0)
            continue;
        bool is_rooted =
            operation.meaning == RS_MEANS_BROADCAST || operation.meaning == RS_MEANS_REDUCTION;
        if (is_rooted && (operation.peer < 0 || !has_plain_root(builder, &operation)))
            operation.meaning = RS_MEANS_SOME_PEERS;
        union rs_word *first = rs_map_at(&builder->first_carried,
                                         kernel_key(rs_scanner_get(rows, rs_nccl_correlation),
                                                    rs_scanner_get(rows, rs_nccl_graph_node)));
        RS_PUSH(&builder->carried, (struct rs_carried){operation, (uint32_t)first->number});
        first->number = builder->carried.count;
    }
}

/* Without a communicator, the ranks' kernels of one name are paired in order, and believed only
 * where their times agree. */
static void join_by_name(struct rs_builder *builder, uint32_t node, int32_t name) {
    union rs_word *count = rs_map_at(&builder->communication_counts, rs_map_key32(name));
    struct rs_operation operation = {.comm = RS_COMM_OF_FINISHES - 1 - name,
                                     .sequence = (int32_t)count->number++,
                                     .posted = node,
                                     .done = node};
    builder->graph->nodes.items[node].traffic.joins = true;
    rs_collectives_add(builder->collectives, &operation);
}

void rs_join_kernel(struct rs_builder *builder, uint32_t node, const struct rs_scanner *kernels) {
    struct rs_graph *graph = builder->graph;
    int32_t name = (int32_t)rs_scanner_get(kernels, rs_kernels_name);
    if (!graph->trace->row_count[rs_table_nccl] ||
        !rs_is_nccl_kernel(graph->trace->strings[name])) {
        join_by_name(builder, node, name);
        return;
    }
    const struct rs_map_slot *first = rs_map_find(
        &builder->first_carried, kernel_key(rs_scanner_get(kernels, rs_kernels_correlation),
                                            rs_scanner_get(kernels, rs_kernels_graph_node)));
    if (!first)
        graph->nodes.items[node].flags |= RS_NODE_UNMATCHED;
    /* At a window's edge, and where records are missing, a kernel may simply lack its row. */
    if (!first && --builder->spare_kernels < 0 && !builder->may_lack_rows)
        builder->own->unfollowed++;
    for (size_t next = first ? first->value.number : 0; next;
         next = builder->carried.items[next - 1].next) {
        struct rs_operation operation = builder->carried.items[next - 1].operation;
        operation.posted = operation.done = node;
        operation.is_lone_send = operation.event == RS_EVENT_SENT && next == first->value.number &&
                                 !builder->carried.items[next - 1].next;
        rs_traffic_add(builder, &operation);
        if (operation.event == RS_EVENT_COLLECTIVE)
            rs_collectives_add(builder->collectives, &operation);
        else
            rs_messages_add(builder->messages, &operation);
    }
}
