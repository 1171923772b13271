/* The job as a dependency graph: a node for each MPI call, CUDA call and piece of GPU work, and an
 * edge for everything that one had to wait for. Under a launcher each process holds the nodes of
 * its own ranks, and only the times of synchronisation points cross between them. One thread.
 *
 * A node has two points, its start and its end. A start follows the node before it in its thread or
 * stream, and an end follows its start; edges add to that. The time from the latest of these to the
 * point is the point's own: host code before a call, a kernel's run, a message's transfer. */
#pragma once

#include "analysis/graph/transfers.h"
#include "analysis/support/allocation.h"
#include "analysis/support/amounts.h"
#include "analysis/trace/selection.h"
#include "analysis/trace/windows.h"
#include "team/team.h"

enum rs_node_kind {
    RS_NODE_MESSAGE,    /* an MPI call that sends, receives, joins a collective or completes one */
    RS_NODE_OTHER_MPI,  /* such as file access */
    RS_NODE_CUDA_CALL,  /* that launches or synchronises */
    RS_NODE_COPY_CALL,  /* that copies or fills */
    RS_NODE_ALLOCATION, /* or a call that frees or pins memory */
    RS_NODE_PAUSE,      /* between two windows that the program opened */
    RS_NODE_FINISH,     /* from a rank's end to the job's */
    RS_NODE_KERNEL,
    RS_NODE_COPY,          /* or a fill, or a page migration */
    RS_NODE_COMMUNICATION, /* NCCL, NVSHMEM, and whatever an MPI call launched */
    /* These belong to no rank, and have an end only. */
    RS_NODE_JUNCTION, /* the latest of its edges, as in a collective */
    RS_NODE_GHOST     /* stands for a point in another process */
};

enum rs_node_flag {
    RS_NODE_MAIN = 1,         /* on the thread that stands for its rank */
    RS_NODE_OUTSIDE = 2,      /* not in the part of the run that is reported on */
    RS_NODE_UNMATCHED = 4,    /* a partner's record is missing, so its own time may be waiting */
    RS_NODE_SYNCHRONISES = 8, /* it ends a collective that no rank leaves before all have come */
    RS_NODE_PREEMPTED = 16,   /* its time includes another rank's turn on the GPU */
    RS_NODE_PAGING = 32,      /* pages migrated during this kernel, or the code before this call */
};

enum { RS_PARTNER_BITS = 19 };

/* What a call or a communication kernel moves: the messages or the collective that it completes,
 * the send that it begins, or a file's data. */
struct rs_traffic {
    /* From 1: the peer, or in a collective the communicator. 0 if there are several. */
    uint32_t partner : RS_PARTNER_BITS;
    uint32_t size : 8; /* see rs_size_code() */
    uint32_t sends : 1, receives : 1, joins : 1;
    uint32_t is_remote : 1;  /* some partner is on another host */
    uint32_t holds_lock : 1; /* of a window, during the host code before this call */
};

/* Four codes for each doubling. */
static inline unsigned rs_size_code(int64_t bytes) {
    if (bytes < 8)
        return (unsigned)RS_MAX(bytes, 0);
    int shift = 61 - __builtin_clzll((uint64_t)bytes);
    return (unsigned)(4 * shift + (int)(bytes >> shift));
}

/* The least with that code. */
static inline double rs_size_bytes(unsigned code) {
    return code < 8 ? code : (double)(code % 4 + 4) * (double)(UINT64_C(1) << (code / 4 - 1));
}

struct rs_node {
    int64_t at[2]; /* a junction's first is when its earliest member came */
    union {
        struct {
            uint32_t previous; /* a point, or 0 */
            uint32_t next;     /* a node, or 0 */
        };
        struct { /* of a junction or a ghost: whose time it has; the point is its owner's */
            uint32_t origin_rank, origin_point;
        };
    };
    uint32_t edges; /* the first, or 0 */
    uint32_t activity;
    /* A kernel's blocks, or a copy's bytes. For a call, the ns of host code before it that no GPU
     * work hides. */
    float amount;
    struct rs_traffic traffic;
    uint32_t stretch; /* from 1; 0 if it is not compared. See structure/work.h. */
    uint16_t step;    /* its group of steps, from 1; 0 outside the steady part */
    uint8_t kind, flags;
};

enum { RS_START, RS_END, RS_INDEX_BITS = 30 };

enum rs_edge_kind {
    /* To a start. */
    RS_EDGE_ORDER, /* a launch, an event, another stream, another thread */
    RS_EDGE_TURN,  /* the end of another rank's kernel on the same GPU, or its start */
    /* To an end. */
    RS_EDGE_TURN_INSIDE, /* the same, while this one had begun */
    RS_EDGE_BLOCKED,     /* the host on its GPU */
    /* The wait states. */
    RS_EDGE_LATE_SENDER,
    RS_EDGE_LATE_RECEIVER,
    RS_EDGE_COLLECTIVE,
    RS_EDGE_LATE_BROADCAST,
    RS_EDGE_EARLY_REDUCE,
    RS_EDGE_FINISH,
    RS_EDGE_KINDS,
    RS_EDGE_NONE = RS_EDGE_KINDS,
    /* Only while building; the times then decide whether it is a wait. See inference.c. */
    RS_EDGE_IF_ALL_CAME,
    RS_EDGE_GUESSED_SENDER,
    RS_EDGE_GUESSED_RECEIVER,
    RS_EDGE_GUESSED_COLLECTIVE,
    RS_EDGE_GUESSED_RETURN /* of a receiver into MPI, after it had posted its receive */
};

enum { RS_FIRST_WAIT = RS_EDGE_LATE_SENDER, RS_WAIT_STATES = RS_EDGE_KINDS - RS_FIRST_WAIT };

/* Sets of kinds. */
enum {
    RS_TO_START = 1 << RS_EDGE_ORDER | 1 << RS_EDGE_TURN,
    RS_TO_END = (1 << RS_EDGE_KINDS) - 1 - RS_TO_START,
    RS_TURNS = 1 << RS_EDGE_TURN | 1 << RS_EDGE_TURN_INSIDE,
    RS_WAITS = (1 << RS_EDGE_KINDS) - (1 << RS_FIRST_WAIT),
    RS_ALL_EDGES = RS_TO_START | RS_TO_END
};

struct rs_edge {
    uint64_t source : RS_INDEX_BITS; /* a point */
    uint64_t next : RS_INDEX_BITS;   /* the node's next edge, or 0 */
    uint64_t kind : 4;
};

/* A point of this process's that has a ghost in another. */
struct rs_relay {
    uint32_t point, ghost;
    int32_t member;
};

/* The parts of an activity's time. */
enum rs_part {
    RS_PART_OWN,
    RS_PART_HOST,  /* the host code before a call */
    RS_PART_QUEUE, /* work that was ready, and waited for a shared GPU */
    RS_PARTS
};

/* All of one rank's nodes with one function and site, or one kernel and GPU. */
struct rs_activity {
    int32_t rank, gpu;  /* gpu is -1 on the host */
    int32_t name, site; /* a string number, or -1 for a fill and a finish; site is -1 if none */
    uint32_t label;     /* the same for this activity on all of this process's ranks */
    /* The activity that its time counts for in comparisons: itself. But for a test between pieces
     * of work, the call after those, since it is chance which test succeeds. */
    uint32_t counts_for;
    uint8_t kind;
    uint8_t category[2]; /* of its own time and of its host code; see structure/work.h */
    bool is_file_access;
    bool has_main_calls; /* an MPI function that the main thread calls */
    bool is_teamwork;    /* of another thread that keeps step with the main one */
    bool is_kernel;      /* a communication kernel too */

    bool timed; /* false if a disturbed launch's cost follows from its blocks alone */

    int64_t earlier; /* MPI calls before the run, where that is cut */

    /* In the part of the run that is reported on. */
    int64_t count, bytes, time_ns;
    int64_t disturbed; /* launches that were preempted or paging */
    int64_t preempted;
    double blocks, clean_blocks, clean_ns; /* clean: of the launches that were not disturbed */
    double ns_per_block;                   /* what a disturbed launch is taken to cost */
    /* An MPI call's usual own time in the job, if it came before its partners or after; or 0. */
    int64_t exposed_ns, hidden_ns;
    int64_t waiting_ns;
    int64_t transfers_ns; /* in the steps, of a copy, a migration or an allocation */
    int64_t spent_ns[RS_PARTS], blame_ns[RS_PARTS], critical_ns[RS_PARTS];
};
typedef RS_VECTOR(struct rs_activity) rs_activities;

/* What every process knows of every rank. */
struct rs_rank {
    int owner;    /* the member of the team that holds its nodes */
    uint32_t own; /* its place among that member's own */
    bool has_data;
    bool selected; /* by the user */
    bool whole;    /* nothing of it is missing in the run */
    bool compared; /* selected and whole */
    bool paced;    /* compared, and among those that the steps are looked for on */
};

/* One of this process's ranks. */
struct rs_own_rank {
    int32_t rank;
    uint32_t first_node, end_node; /* junctions may lie among them */
    uint32_t first_call, finish;   /* the ends of its main thread */
    uint32_t first_activity, end_activity;
    int32_t thread; /* the main one's id */
    bool has_mpi, has_gpu;
    struct rs_span lifetime; /* from the end of MPI_Init to the start of MPI_Finalize */
    rs_spans
        reported; /* the lifetime; or in it the NVTX ranges asked for, and the program's windows */
    /* Of the main thread, and the most of any other. One that listens would make it look idle. */
    int64_t mpi_ns, others_mpi_ns;
    int64_t unfollowed; /* NCCL's operations that lack their kernel or their partners */
    int32_t peers;      /* with which it exchanges messages again and again */
    int32_t last_peer;  /* one of those */
    /* Each begins when another of its threads has finished a piece of work, and ends when that
     * thread is next seen. In the order of their starts. */
    rs_spans rests;
    /* From the launch of its first kernel to the end of its last, or else its lifetime. */
    struct rs_span computing;
    struct rs_span steady; /* from its first step to its last */
    /* By rs_find_blame(): the waiting, and the part of it that lies outside the steps. */
    int64_t waits_ns[RS_WAIT_STATES], unsteady_ns;
    int64_t turns_ns; /* and the others' waiting while its communication kernels took turns */
};

struct rs_graph {
    const struct rs_trace *trace;
    const struct rs_team *team;
    struct rs_span run;  /* covers every rank's lifetime */
    int64_t reported_ns; /* its length, or the most that a rank spends in the chosen ranges */
    bool clipped;        /* by missing data, or by a hang */
    bool cut[2];         /* by side: by those or by the user, perhaps in the middle of a step */
    struct rs_windows windows;
    struct rs_span available; /* the time that a window was chosen from */
    bool clock_known, all_whole;
    bool has_rank_selection;
    size_t host_count;      /* 0 if the trace names none */
    bool lacks_sizes;       /* of some transfers */
    int64_t clock_error_ns; /* the greatest of any rank; -1 if unknown */
    int64_t margin_ns;      /* two ranks' times differ by no more than this */
    int64_t events;         /* the nodes of all ranks */

    struct rs_rank *ranks;
    size_t rank_count, compared_count, paced_count;
    int64_t *sharers; /* by GPU: how many ranks use it */

    RS_VECTOR(struct rs_own_rank) own; /* in order */
    RS_VECTOR(struct rs_node) nodes;   /* the first is unused, so that 0 means none */
    RS_VECTOR(struct rs_edge) edges;   /* likewise */
    RS_VECTOR(struct rs_relay) relays; /* in the order of their points */
    uint64_t *on_path;                 /* a bit for each point, once the critical path is known */
    rs_activities activities;
    RS_VECTOR(uint64_t) labels; /* each one's key, which is the same in every process */
    struct rs_map label_numbers;
    rs_pairs pairs; /* as this process's ranks saw them, so one may come several times */
    rs_transfer_classes transfer_classes;
    int leniency; /* see replay.c */
};

void rs_graph_free(struct rs_graph *graph);

/* The nodes are most of the memory, and no renderer needs them. */
void rs_graph_free_nodes(struct rs_graph *graph);

/* Collective. The first process gets all activities, by rank, however the ranks were divided. */
rs_activities rs_gather_activities(const struct rs_graph *graph);

static inline uint32_t rs_point(uint32_t node, int side) {
    return 2 * node + (uint32_t)side;
}

static inline struct rs_node *rs_node_of(const struct rs_graph *graph, uint32_t point) {
    return &graph->nodes.items[point / 2];
}

static inline int64_t rs_time_of(const struct rs_graph *graph, uint32_t point) {
    return rs_node_of(graph, point)->at[point % 2];
}

static inline struct rs_span rs_node_span(const struct rs_node *node) {
    return (struct rs_span){node->at[RS_START], node->at[RS_END]};
}

static inline struct rs_activity *rs_activity_of(const struct rs_graph *graph,
                                                 const struct rs_node *node) {
    return &graph->activities.items[node->activity];
}

/* NULL unless this process holds the rank's nodes. */
static inline const struct rs_own_rank *rs_own_rank_of(const struct rs_graph *graph, int32_t rank) {
    const struct rs_rank *known = &graph->ranks[rank];
    return known->has_data && known->owner == graph->team->rank ? &graph->own.items[known->own]
                                                                : NULL;
}

static inline bool rs_is_cut(const struct rs_graph *graph) {
    return graph->cut[RS_START] || graph->cut[RS_END];
}

/* Whether the steps before the run's start are all there to be counted. */
static inline bool rs_knows_earlier_steps(const struct rs_graph *graph) {
    return !graph->clipped && (!graph->windows.has_pauses || graph->windows.program_count);
}

static inline bool rs_is_mpi(int kind) {
    return kind <= RS_NODE_OTHER_MPI;
}

static inline bool rs_is_host(int kind) {
    return kind <= RS_NODE_FINISH;
}

static inline bool rs_is_gpu(int kind) {
    return kind >= RS_NODE_KERNEL && kind < RS_NODE_JUNCTION;
}

static inline bool rs_is_transfer(const struct rs_node *node) {
    return node->kind == RS_NODE_COPY || node->kind == RS_NODE_COPY_CALL ||
           node->kind == RS_NODE_ALLOCATION;
}

static inline bool rs_is_shared(const struct rs_graph *graph, int32_t gpu) {
    return gpu >= 0 && graph->sharers[gpu] > 1;
}

/* A communicator's world ranks, of which some may be -1. */
struct rs_members {
    const int64_t *ranks;
    size_t count;
};

static inline struct rs_members rs_members_of(const struct rs_graph *graph, int64_t comm) {
    const struct rs_trace *trace = graph->trace;
    int64_t count =
        RS_JOB(trace, communicators, size)[comm] + RS_JOB(trace, communicators, remote_size)[comm];
    return (struct rs_members){RS_JOB(trace, members, rank) +
                                   RS_JOB(trace, communicators, first_member)[comm],
                               (size_t)count};
}

/* On a shared GPU, a kernel's transfer cannot be told from the other ranks' turns. */
static inline bool rs_shows_network(const struct rs_graph *graph, const struct rs_node *node) {
    bool is_kernel = node->kind == RS_NODE_COMMUNICATION &&
                     graph->trace->row_count[rs_table_nccl] &&
                     !rs_is_shared(graph, rs_activity_of(graph, node)->gpu);
    return (is_kernel || node->kind == RS_NODE_MESSAGE) && !(node->flags & RS_NODE_UNMATCHED);
}

/* A kernel's time without the preemption or paging in it. */
static inline double rs_kernel_own_ns(const struct rs_graph *graph, const struct rs_node *node) {
    const struct rs_activity *activity = rs_activity_of(graph, node);
    return !activity->timed || (node->flags & (RS_NODE_PREEMPTED | RS_NODE_PAGING))
               ? node->amount * activity->ns_per_block
               : (double)rs_span_length(rs_node_span(node));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared here
#define RS_EACH_EDGE(edge, graph, node) \
    for (struct rs_edge *edge = (graph)->edges.items + (node)->edges; edge > (graph)->edges.items; \
         edge = (graph)->edges.items + edge->next)

#define RS_EACH_NODE(node, graph, own) \
    for (struct rs_node *node = (graph)->nodes.items + (own)->first_node; \
         node < (graph)->nodes.items + (own)->end_node; node++)

/* The main thread's calls, and the finish. */
#define RS_EACH_CALL(node, graph, own) \
    for (struct rs_node *node = (graph)->nodes.items + (own)->first_call; \
         node > (graph)->nodes.items; node = (graph)->nodes.items + node->next)

#define RS_EACH_ACTIVITY(activity, graph, own) \
    for (struct rs_activity *activity = (graph)->activities.items + (own)->first_activity; \
         activity < (graph)->activities.items + (own)->end_activity; activity++)
// NOLINTEND(bugprone-macro-parentheses)

/* Passes go through a rank's edges in order, forwards or backwards, and these lead far away. */
RS_INLINE void rs_prefetch_sources(const struct rs_graph *graph, const struct rs_edge *edge) {
    enum { AHEAD = 12 };
    size_t number = (size_t)(edge - graph->edges.items);
    if (number >= AHEAD && number + AHEAD < graph->edges.count) {
        __builtin_prefetch(rs_node_of(graph, edge[AHEAD].source));
        __builtin_prefetch(rs_node_of(graph, edge[-AHEAD].source));
    }
}

static inline bool rs_is_on_path(const struct rs_graph *graph, uint32_t point) {
    return graph->on_path[point / 64] >> point % 64 & 1;
}

static inline uint32_t rs_node_number(const struct rs_graph *graph, const struct rs_node *node) {
    return (uint32_t)(node - graph->nodes.items);
}

/* A point of a rank's, in whichever process. */
struct rs_origin {
    uint32_t rank, point;
};

static inline struct rs_origin rs_origin_of(const struct rs_graph *graph, uint32_t point) {
    const struct rs_node *node = rs_node_of(graph, point);
    if (node->kind >= RS_NODE_JUNCTION)
        return (struct rs_origin){node->origin_rank, node->origin_point};
    return (struct rs_origin){(uint32_t)rs_activity_of(graph, node)->rank, point};
}

/* Orders equal times alike however the ranks are split. */
static inline bool rs_origin_precedes(struct rs_origin a, struct rs_origin b) {
    return a.rank != b.rank ? a.rank < b.rank : a.point < b.point;
}

/* What a point waited for last. */
struct rs_binding {
    uint32_t source;  /* a point, or 0 for the first in a thread or stream */
    int kind;         /* RS_EDGE_NONE for the node before it, or its own start */
    int64_t ready_ns; /* at most the point's time */
};

/* Considers the edges of the given kinds. Like the rest here, it claims no wait on another rank
 * that the clocks' error could explain. */
struct rs_binding rs_binding_of(const struct rs_graph *graph, uint32_t point, unsigned kinds);

/* The label with that key, which is added if it is new. */
uint32_t rs_graph_label(struct rs_graph *graph, uint64_t key);

static inline uint64_t rs_label_key(int kind, int32_t name, int32_t site) {
    return ((uint64_t)(uint32_t)site << 32 ^ (uint64_t)(uint32_t)name << 4) + (uint64_t)kind + 1;
}
