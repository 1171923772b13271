/* Turns one process's kernels, copies and fills into nodes, stream by stream, each tied to the call
 * that launched it. */
#include "analysis/graph/nodes/builder.h"

enum { KERNELS, COPIES, MEMSETS };

struct sweep {
    struct rs_builder *builder;
    struct rs_streams streams;
    size_t last_launch;
};

void rs_gpu_tables_open(struct rs_builder *builder) {
    /* The three tables begin with the same columns. */
    const uint32_t common = RS_BIT(rs_kernels_correlation + 1) - 1;
    const struct rs_trace *trace = builder->graph->trace;
    const uint32_t node = trace->row_count[rs_table_nccl] ? RS_BIT(rs_kernels_graph_node) : 0;
    const uint32_t columns[] = {[KERNELS] = (RS_BIT(rs_kernels_grid_z + 1) - 1) | node,
                                [COPIES] =
                                    common | RS_BIT(rs_copies_kind) | RS_BIT(rs_copies_bytes),
                                [MEMSETS] = common};
    const enum rs_table_id tables[] = {rs_table_kernels, rs_table_copies, rs_table_memsets};
    for (size_t i = 0; i < RS_GPU_TABLES; i++)
        builder->gpu_tables[i] = rs_scanner_of(trace, tables[i], columns[i], &builder->status);
    builder->nccl_table = rs_scanner_of(trace, rs_table_nccl, RS_ALL_BITS, &builder->status);
}

struct rs_stream *rs_find_stream(struct rs_streams *streams, uint32_t context, uint32_t id) {
    return RS_ITEM_AT(&streams->numbers, (uint64_t)context << 32 | UINT64_C(1) << 63 | id,
                      &streams->all, (struct rs_stream){.context = context});
}

static int by_correlation(const struct rs_launch *a, const struct rs_launch *b) {
    return a->correlation != b->correlation ? RS_COMPARE(a->correlation, b->correlation)
                                            : RS_COMPARE(a->node, b->node);
}

static void sort_launches(struct rs_builder *builder) {
    for (size_t i = 1; i < builder->launches.count; i++) {
        if (by_correlation(&builder->launches.items[i - 1], &builder->launches.items[i]) > 0) {
            rs_vector_sort(&builder->launches, by_correlation);
            return;
        }
    }
}

/* Returns the call's node, or 0. Where ids have wrapped, it is the latest call that fits. */
static uint32_t find_launch(struct sweep *sweep, uint32_t correlation, int64_t start_ns) {
    enum { NEARBY = 8 };
    struct rs_launch *launches = sweep->builder->launches.items;
    size_t count = sweep->builder->launches.count, low = 0, high = count, near = sweep->last_launch;
    if (near + NEARBY < count && launches[near].correlation < correlation &&
        launches[near + NEARBY].correlation > correlation) {
        low = near;
        high = near + NEARBY;
    }
    low = RS_BISECT(i, low, high, launches[i].correlation < correlation);
    if (low == count || launches[low].correlation != correlation)
        return 0;
    const struct rs_node *nodes = sweep->builder->graph->nodes.items;
    while (low + 1 < count && launches[low + 1].correlation == correlation &&
           nodes[launches[low + 1].node].at[RS_START] <= start_ns)
        low++;
    sweep->last_launch = low;
    launches[low].launched++;
    return launches[low].node;
}

static void enqueue(struct sweep *sweep, const struct rs_scanner *rows, uint32_t node,
                    uint32_t launch) {
    struct rs_graph *graph = sweep->builder->graph;
    struct rs_stream *stream =
        rs_find_stream(&sweep->streams, (uint32_t)rs_scanner_get(rows, rs_kernels_context),
                       (uint32_t)rs_scanner_get(rows, rs_kernels_stream));
    struct rs_queued last = stream->work.count ? *RS_LAST(&stream->work) : (struct rs_queued){0};
    struct rs_node *nodes = graph->nodes.items;
    if (last.node) {
        /* The branches of a graph overlap although they name one stream. */
        bool overlaps =
            nodes[node].at[RS_START] + RS_GPU_TOLERANCE_NS < nodes[last.node].at[RS_END];
        nodes[node].previous = rs_point(last.node, overlaps ? RS_START : RS_END);
        nodes[last.node].next = node;
    }
    RS_PUSH(&stream->work, (struct rs_queued){node, RS_MAX(launch, last.launch)});
    if (launch)
        rs_add_edge(graph, node, rs_point(launch, RS_START), RS_EDGE_ORDER);
    if (launch && nodes[launch].kind == RS_NODE_COPY_CALL)
        rs_link_copy(sweep->builder, launch, node);
}

static void read_work(struct sweep *sweep, const struct rs_scanner *rows) {
    struct rs_builder *builder = sweep->builder;
    struct rs_graph *graph = builder->graph;
    struct rs_span span = rs_scanner_span(rows);
    if (span.end < builder->covered.start || span.start >= builder->covered.end)
        return;
    builder->own->has_gpu = true;
    bool is_kernel = rows->table == rs_table_kernels;
    int32_t name = rows->table == rs_table_memsets ? -1
                   : is_kernel                     ? (int32_t)rs_scanner_get(rows, rs_kernels_name)
                                                   : (int32_t)rs_scanner_get(rows, rs_copies_kind);
    uint8_t meaning = name >= 0 ? builder->name_kinds[name] : RS_MEANS_NOTHING;
    bool migrates = !is_kernel && meaning == RS_MEANS_MIGRATION;
    bool communicates = is_kernel && meaning == RS_MEANS_COMMUNICATION_KERNEL;
    uint32_t launch =
        migrates ? 0
                 : find_launch(sweep, (uint32_t)rs_scanner_get(rows, rs_kernels_correlation),
                               span.start);
    if (!launch && !migrates && graph->windows.program_count)
        return; /* launched outside the windows, it would tie its stream to that time */
    const struct rs_node *call = &graph->nodes.items[launch];
    bool in_mpi = launch && rs_is_mpi(call->kind);
    bool outside = launch ? call->flags & RS_NODE_OUTSIDE : !rs_is_in_ranges(builder, span.start);
    int kind = in_mpi || communicates ? RS_NODE_COMMUNICATION
               : is_kernel            ? RS_NODE_KERNEL
                                      : RS_NODE_COPY;
    struct rs_node fresh = {
        .at = {span.start, span.end},
        .activity =
            rs_find_activity(builder, kind, name, (int32_t)rs_scanner_get(rows, rs_kernels_gpu)),
        .kind = (uint8_t)kind,
        .flags = (uint8_t)((outside ? RS_NODE_OUTSIDE : 0) | (migrates ? RS_NODE_PAGING : 0))};
    graph->activities.items[fresh.activity].is_kernel = is_kernel;
    if (is_kernel) {
        double blocks = (double)rs_scanner_get(rows, rs_kernels_grid_x) *
                        (double)rs_scanner_get(rows, rs_kernels_grid_y) *
                        (double)rs_scanner_get(rows, rs_kernels_grid_z);
        fresh.amount = (float)RS_MAX(blocks, 1);
    } else if (rows->table == rs_table_copies) {
        fresh.amount = (float)RS_MAX(rs_scanner_get(rows, rs_copies_bytes), 0);
    }
    uint32_t node = rs_add_node(graph, fresh);
    /* What MPI launches is part of its call, and a migration part of what it interrupts. */
    if (migrates)
        RS_PUSH(&builder->migrations,
                (struct rs_span){span.start, span.end + RS_MIGRATION_REACH_NS});
    else if (!in_mpi)
        enqueue(sweep, rows, node, launch);
    if (communicates && !in_mpi)
        rs_join_kernel(builder, node, rows);
}

void rs_read_gpu_work(struct rs_builder *builder, size_t process) {
    struct sweep sweep = {.builder = builder};
    sort_launches(builder);
    rs_read_nccl(builder, process);
    for (size_t i = 0; i < RS_GPU_TABLES; i++)
        rs_scanner_seek(&builder->gpu_tables[i], process);
    for (struct rs_scanner *rows; (rows = rs_scanner_earliest(builder->gpu_tables, RS_GPU_TABLES));
         rows->next++) {
        rs_count_row(builder);
        read_work(&sweep, rows);
    }
    rs_link_gpu_waits(builder, &sweep.streams);
    RS_VECTOR_EACH (stream, &sweep.streams.all)
        rs_vector_free(&stream->work);
    rs_vector_free(&sweep.streams.all);
    rs_map_free(&sweep.streams.numbers);
    rs_vector_free(&builder->launches);
    rs_vector_free(&builder->markers);
    rs_vector_free(&builder->carried);
    rs_map_free(&builder->first_carried);
}
