/* What the parts that build the graph share. One thread. */
#pragma once

#include "analysis/graph/graph.h"
#include "analysis/support/exchange.h"
#include "analysis/support/thresholds.h"
#include "analysis/trace/scanner.h"

/* What a string means where it names a function, a kernel or a kind of synchronisation. */
enum rs_name_kind {
    RS_MEANS_NOTHING,
    RS_MEANS_INIT,
    RS_MEANS_FINALIZE,
    RS_MEANS_SEND, /* a blocking one */
    RS_MEANS_PROBE,
    RS_MEANS_WAIT,
    RS_MEANS_TEST,
    RS_MEANS_FILE_ACCESS,
    RS_MEANS_EXPOSURE,     /* of a window: MPI_Win_post */
    RS_MEANS_EXPOSURE_END, /* MPI_Win_wait */
    RS_MEANS_ACCESS,       /* to other ranks' windows: MPI_Win_start */
    RS_MEANS_ACCESS_END,   /* MPI_Win_complete */
    RS_MEANS_LOCK,
    RS_MEANS_UNLOCK,
    RS_MEANS_PUT,
    RS_MEANS_GET, /* or another one-sided call that fetches */
    RS_MEANS_FLUSH,
    RS_MEANS_BROADCAST,  /* the root gives */
    RS_MEANS_REDUCTION,  /* the root takes */
    RS_MEANS_SOME_PEERS, /* a collective in which each member depends on a few others */
    RS_MEANS_COMMUNICATION_KERNEL,
    RS_MEANS_SYNCHRONISATION,
    RS_MEANS_COPY,
    RS_MEANS_ASYNC_COPY,
    RS_MEANS_ALLOCATION,
    RS_MEANS_MIGRATION,
    RS_MEANS_CONTEXT_WAIT,
    RS_MEANS_STREAM_WAIT,
    RS_MEANS_EVENT_WAIT,
    RS_MEANS_STREAM_ON_EVENT,
    RS_MEANS_EVENT_RECORD
};

/* By string number; the caller frees it. */
uint8_t *rs_classify_names(const struct rs_trace *trace, const bool *comm_kernels);

/* One rank's part in a message or a collective. */
struct rs_operation {
    int32_t comm, sequence, peer, tag;
    int32_t function; /* that began it */
    uint32_t probe;   /* the node that found it complete, or its message, beforehand; or 0 */
    int64_t bytes;
    uint32_t posted, done; /* the nodes that began and completed it, or 0 */
    uint32_t resumed;      /* the call with which its thread last came back into MPI, or 0 */
    uint8_t event, meaning;
    bool synchronising;
    bool is_lone_send;  /* its call or kernel does nothing else */
    bool may_end_later; /* than `done`, so that only the times can show a wait */
};

/* One of NCCL's, and the next in its kernel, from 1. */
struct rs_carried {
    struct rs_operation operation;
    uint32_t next;
};

/* A CUDA call that may have launched GPU work. */
struct rs_launch {
    uint32_t correlation, node; /* the node is an MPI call's, if it was made inside one */
    uint32_t launched;          /* pieces of work */
};

/* A synchronisation or an event record, in the order of the calls. */
struct rs_marker {
    uint32_t node, context, stream, event;
    uint8_t meaning;
};

struct rs_thread_summary {
    int32_t id;
    uint32_t first, last; /* nodes */
    int64_t mpi_calls, calls, mpi_ns;
    int64_t turns;       /* MPI calls that follow another thread's */
    bool initialised;    /* MPI */
    rs_spans polls;      /* its loops of polls between pieces of work */
    int64_t poll_pauses; /* in those */
};

typedef RS_VECTOR(uint32_t) rs_node_list;

/* A message that a node received, a collective that it waited in, or the largest of its sends. */
struct rs_completion {
    uint32_t node, class_number;
    uint32_t junction; /* of a collective */
    uint32_t next;     /* of the same node, from 1 */
    int32_t partner;   /* the sender or the communicator; -1 for the sends */
    int64_t begin_ns;  /* from when the data could move */
    int64_t bytes;
};
typedef RS_VECTOR(struct rs_completion) rs_completions;

struct rs_transfers {
    rs_completions completions;
    struct rs_map rule_numbers, class_numbers;
    struct rs_map pair_numbers; /* of the rank that is being read */
};

enum { RS_HOST_TABLES = 4, RS_GPU_TABLES = 3 };

struct rs_builder {
    struct rs_graph *graph;
    rs_status status;
    struct rs_span covered;
    bool may_lack_rows; /* for windows, overwritten records, a kill or a hang */
    uint8_t *name_kinds;
    struct rs_poll_site {
        RS_SUMMED(loops, working_loops);
    } * poll_sites; /* by row of /sites, from -1 */
    struct rs_scanner host_tables[RS_HOST_TABLES], gpu_tables[RS_GPU_TABLES], nccl_table;
    struct rs_messages *messages;
    struct rs_collectives *collectives;
    struct rs_one_sided *one_sided;
    struct rs_traffic_tally *traffic;
    struct rs_transfers transfers;
    struct rs_progress_tally {
        /* By whether a send or a receive is the one that waits. See inference.c. */
        struct rs_progress_sums {
            RS_SUMMED(ended_alone, overlaps, since_post_us[2],
                      since_return_us[2]); /* and squares */
        } sums[2];
    } * progress; /* by rs_path_of() */
    struct rs_exchange notices, subscriptions;
    int rows_since_flush;

    /* Of the rank that is being read. */
    struct rs_own_rank *own;
    const rs_spans *ranges; /* the parts that are reported on, or NULL for all */
    rs_spans windows;       /* if the program opened them */
    struct rs_map activity_numbers, communication_counts, places_of_roots;
    rs_spans migrations;
    RS_VECTOR(struct rs_thread_summary) threads;

    /* Of its process that is being read. */
    RS_VECTOR(struct rs_launch) launches;
    RS_VECTOR(struct rs_marker) markers;
    RS_VECTOR(struct rs_carried) carried;
    struct rs_map first_carried; /* by kernel */
    int64_t spare_kernels;       /* how many of NCCL's without an operation are accounted for */
};

/* additions.c. Pointers to nodes and activities last only until the next is added. */
uint32_t rs_add_node(struct rs_graph *graph, struct rs_node node);
void rs_add_edge(struct rs_graph *graph, uint32_t node, uint32_t source, enum rs_edge_kind kind);
/* Stores the edges in the order of their nodes, in which most passes read them. */
void rs_pack_edges(struct rs_graph *graph);
uint32_t rs_find_activity(struct rs_builder *builder, int kind, int32_t name, int32_t place);
bool rs_is_in_ranges(const struct rs_builder *builder, int64_t time_ns);
/* Stable; fast where the list is made of a few sorted runs. */
void rs_sort_nodes(const struct rs_graph *graph, rs_node_list *nodes, int side);
/* How many of the nodes, which are sorted by their ends, have ended by then. */
size_t rs_count_ended(const struct rs_graph *graph, const rs_node_list *nodes, int64_t time_ns);

/* A key for the `sequence`-th of a series, such as one communicator's collectives. */
static inline uint64_t rs_series_key(uint64_t hash, int32_t sequence) {
    return (hash >> 2 | UINT64_C(1) << 63) + (uint32_t)sequence;
}

/* Such a key's slot. A series comes in order, so one that is soon due is fetched meanwhile. */
static inline struct rs_map_slot *rs_series_slot(struct rs_map *map, uint64_t key) {
    enum { AHEAD = 4 };
    rs_map_prefetch(map, key + AHEAD);
    return rs_non_null(rs_map_insert(map, key));
}

/* A point in any process, with what others need to know of it. */
struct rs_source {
    int64_t time_ns;
    uint32_t point;
    struct rs_origin origin;
    int32_t member;
};

/* links.c */
struct rs_source rs_source_at(const struct rs_graph *graph, uint32_t point);
/* An edge for a node of any process. Without a source, it marks the node as unmatched. */
struct rs_notice {
    struct rs_source source;
    uint32_t node;
    enum rs_edge_kind kind;
};
struct rs_exchange rs_notices_of(struct rs_builder *builder);
/* The point in this process that has the source's time: the source itself, or a new ghost. */
uint32_t rs_link(struct rs_builder *builder, const struct rs_source *source);
struct rs_exchange rs_subscriptions_of(struct rs_graph *graph);
/* Collective. Returns whether any process is still reading. */
bool rs_exchange_mail(struct rs_builder *builder, bool is_reading);
void rs_links_finish(struct rs_builder *builder); /* collective */

/* Keeps messages from piling up behind a long rank. Call it before a row: delivery adds nodes. */
static inline void rs_count_row(struct rs_builder *builder) {
    enum { ROWS_A_ROUND = 1 << 15 };
    if (RS_UNLIKELY(++builder->rows_since_flush == ROWS_A_ROUND))
        rs_exchange_mail(builder, true);
}

/* polls.c. The classification is collective, and comes before any rank is read. */
void rs_classify_polls(struct rs_builder *builder);
enum rs_polling { RS_POLLS_NEVER_FAIL, RS_POLLS_WAIT, RS_POLLS_BESIDE_WORK };
enum rs_polling rs_polling_at(const struct rs_builder *builder, int64_t site);

/* traffic.c: notes in the nodes what they move, and counts each rank's peers. */
struct rs_traffic_tally *rs_traffic_start(const struct rs_graph *graph);
void rs_traffic_add(struct rs_builder *builder, const struct rs_operation *operation);
void rs_traffic_end_rank(struct rs_builder *builder);
void rs_traffic_finish(struct rs_traffic_tally *tally);
bool rs_spans_hosts(const struct rs_builder *builder, int32_t comm);

struct rs_message {
    int32_t from, to;
    int64_t bytes;
};

/* transfer_classes.c. A message's `function` is RS_MPI_MESSAGES or the like, and `node` began it.
 * A member of a collective has a `junction` if it waits there. */
uint32_t rs_message_class(struct rs_builder *builder, int32_t function, struct rs_message message);
void rs_count_message(struct rs_builder *builder, uint32_t node, int32_t function,
                      struct rs_message message);
void rs_count_collective(struct rs_builder *builder, const struct rs_operation *operation,
                         uint32_t junction);

/* transfer_times.c. The timing needs the graph's guesses settled. */
void rs_note_sent(struct rs_builder *builder, uint32_t node, int64_t bytes);
void rs_time_transfers(struct rs_builder *builder);
void rs_transfers_free(struct rs_transfers *transfers);

static inline int32_t rs_messages_in(const struct rs_node *node) {
    return node->kind == RS_NODE_COMMUNICATION ? RS_NCCL_MESSAGES : RS_MPI_MESSAGES;
}

/* Messages of about one size, within a host or between hosts. */
enum { RS_PATHS = 128 };
static inline size_t rs_path_of(struct rs_traffic traffic) {
    return traffic.size / 4U * 2 + traffic.is_remote;
}

/* one_sided.c. Exchanging and finishing are collective, and finishing frees. */
struct rs_one_sided *rs_one_sided_start(struct rs_builder *builder);
/* For each call of the current rank that names a window. `target` may be -1. */
void rs_one_sided_add(struct rs_one_sided *all, uint32_t node, uint8_t meaning, int32_t window,
                      int32_t target);
void rs_one_sided_exchange(struct rs_one_sided *all);
void rs_one_sided_finish(struct rs_one_sided *all);

/* owners.c. Collective. Ranks that share a GPU get the same owner. */
rs_status rs_assign_owners(struct rs_graph *graph);

struct rs_queued {
    uint32_t node, launch; /* the launch is the latest in the stream so far */
};

/* One stream's work, in order. */
struct rs_stream {
    uint32_t context;
    RS_VECTOR(struct rs_queued) work;
    uint32_t synchronised; /* the latest that a wait for its context has covered */
    uint32_t awaited;      /* the point that it was last told to wait for */
};

struct rs_streams {
    RS_VECTOR(struct rs_stream) all;
    struct rs_map numbers;
};

struct rs_stream *rs_find_stream(struct rs_streams *streams, uint32_t context, uint32_t id);

/* gpu_waits.c: ties the process's markers and blocking calls to the work that they waited for. */
void rs_link_gpu_waits(struct rs_builder *builder, struct rs_streams *streams);
/* For a copy's call, as soon as the copy has its node. */
void rs_link_copy(struct rs_builder *builder, uint32_t call, uint32_t copy);

/* host_calls.c and gpu_work.c: for each process of the current rank, in this order. */
void rs_host_tables_open(struct rs_builder *builder);
void rs_gpu_tables_open(struct rs_builder *builder);
void rs_read_host_calls(struct rs_builder *builder, size_t process);
void rs_read_gpu_work(struct rs_builder *builder, size_t process);

/* nccl.c: reads the process's operations, and joins a communication kernel to its partners. */
void rs_read_nccl(struct rs_builder *builder, size_t process);
void rs_join_kernel(struct rs_builder *builder, uint32_t node, const struct rs_scanner *kernels);

/* threads.c: after the rank's processes. */
void rs_finish_threads(struct rs_builder *builder);

/* After all ranks, in this order. All are collective. */
void rs_settle_guesses(struct rs_graph *graph,
                       struct rs_progress_tally *progress); /* inference.c */
void rs_find_sharing(struct rs_graph *graph);               /* sharing.c */
void rs_total_activities(struct rs_graph *graph);           /* totals.c */
void rs_find_latencies(struct rs_graph *graph);             /* latency.c */

/* Whether a call may have been waiting for something that a partner did at that time. */
bool rs_may_have_awaited(const struct rs_graph *graph, struct rs_span call, int64_t time_ns);

/* messages.c and collectives.c. Exchanging and finishing are collective, and finishing frees. */
struct rs_messages *rs_messages_start(struct rs_builder *builder);
void rs_messages_add(struct rs_messages *messages, const struct rs_operation *operation);
void rs_messages_exchange(struct rs_messages *messages);
void rs_messages_finish(struct rs_messages *messages);

/* In place of a communicator: the ranks' ends, and from there down each communication kernel. */
enum { RS_COMM_OF_FINISHES = -2 };

struct rs_collectives *rs_collectives_start(struct rs_builder *builder);
void rs_collectives_add(struct rs_collectives *collectives, const struct rs_operation *operation);
void rs_collectives_exchange(struct rs_collectives *collectives);
void rs_collectives_finish(struct rs_collectives *collectives);
