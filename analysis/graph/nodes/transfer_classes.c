/* Counts messages and collectives by pair of ranks, and by operation and size. */
#include "analysis/graph/nodes/builder.h"

#include <fnmatch.h>

/* As nccl-tests has them. Among n ranks, the bus bandwidth is the algorithm bandwidth times
 * `passes` (n - 1) / n; with 0 passes the two are equal. */
struct rs_collective_rule {
    const char *pattern;
    bool counts_one_block; /* the trace has one member's part of the size */
    bool has_bandwidth;
    int passes;
};

static const struct rs_collective_rule rules[] = {
    {"@(MPI_?(I)|nccl)Allreduce", false, true, 2},
    {"@(MPI_?(I)|nccl)@(Allgather|Gather|Scatter)", true, true, 1},
    {"nccl@(ReduceScatter|AlltoAll)", true, true, 1},
    {"MPI_?(I)@(Reduce_scatter?(_block)|Alltoall)", false, true, 1},
    {"@(MPI_?(I)|nccl)@(Bcast|Broadcast|Reduce)", false, true, 0},
    /* A member's time in these does not follow from its own bytes. */
    {"MPI_@(?(I)@(@(Allgather|Gather|Scatter|Alltoall)[vw]|?(Ex)scan|Neighbor_!(*_init))|Start*)",
     false, false, 0},
    {"nccl*", false, false, 0}};

/* NULL for a function that moves none of the program's data between ranks. */
static const struct rs_collective_rule *rule_of(struct rs_builder *builder, int32_t function) {
    union rs_word *known = rs_map_at(&builder->transfers.rule_numbers, rs_map_key32(function));
    if (!known->number) {
        size_t i = 0;
        while (i < RS_COUNT_OF(rules) &&
               fnmatch(rules[i].pattern, builder->graph->trace->strings[function],
                       FNM_EXTMATCH | FNM_CASEFOLD) != 0)
            i++;
        known->number = i + 1;
    }
    return known->number <= RS_COUNT_OF(rules) ? &rules[known->number - 1] : NULL;
}

static uint32_t find_class(struct rs_builder *builder, struct rs_transfer_class fresh,
                           int64_t bytes) {
    rs_transfer_classes *classes = &builder->graph->transfer_classes;
    fresh.size_bits = bytes > 0 ? (uint8_t)(64 - __builtin_clzll((uint64_t)bytes)) : 0;
    const struct rs_transfer_class *found = RS_ITEM_AT(
        &builder->transfers.class_numbers, rs_transfer_class_key(&fresh), classes, fresh);
    return (uint32_t)(found - classes->items);
}

static void count(struct rs_graph *graph, uint32_t class_number, int64_t bytes) {
    struct rs_transfer_class *counted = &graph->transfer_classes.items[class_number];
    counted->count++;
    counted->bytes = rs_add_saturating(counted->bytes, bytes);
}

uint32_t rs_message_class(struct rs_builder *builder, int32_t function, struct rs_message message) {
    const int64_t *hosts = RS_JOB(builder->graph->trace, processes, host);
    struct rs_transfer_class fresh = {function, 2,
                                      .is_remote = hosts[message.from] != hosts[message.to]};
    return find_class(builder, fresh, message.bytes);
}

void rs_count_message(struct rs_builder *builder, uint32_t node, int32_t function,
                      struct rs_message message) {
    struct rs_graph *graph = builder->graph;
    if ((graph->nodes.items[node].flags & RS_NODE_OUTSIDE) ||
        !(graph->ranks[message.from].selected || graph->ranks[message.to].selected))
        return;
    rs_pairs_add(&graph->pairs, &builder->transfers.pair_numbers,
                 (struct rs_pair){message.from, message.to, {message.bytes, 1}});
    count(graph, rs_message_class(builder, function, message), message.bytes);
}

void rs_count_collective(struct rs_builder *builder, const struct rs_operation *operation,
                         uint32_t junction) {
    struct rs_graph *graph = builder->graph;
    const struct rs_collective_rule *rule = rule_of(builder, operation->function);
    if (!rule || (graph->nodes.items[operation->posted].flags & RS_NODE_OUTSIDE) ||
        !graph->ranks[builder->own->rank].selected)
        return;
    double ranks = (double)rs_members_of(graph, operation->comm).count;
    struct rs_transfer_class fresh = {operation->function, (int32_t)ranks,
                                      .is_remote = rs_spans_hosts(builder, operation->comm)};
    if (rule->has_bandwidth)
        fresh.bus_factor = rule->passes ? rule->passes * (ranks - 1) / ranks : 1;
    int64_t bytes =
        rule->counts_one_block ? rs_whole(ranks * (double)operation->bytes) : operation->bytes;
    uint32_t class_number = find_class(builder, fresh, bytes);
    count(graph, class_number, bytes);
    if (junction && rule->has_bandwidth && !operation->may_end_later &&
        !RS_JOB(graph->trace, communicators, remote_size)[operation->comm])
        RS_PUSH(&builder->transfers.completions,
                (struct rs_completion){.node = operation->done,
                                       .class_number = class_number,
                                       .junction = junction,
                                       .partner = operation->comm,
                                       .bytes = bytes});
}
