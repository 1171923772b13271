/* Pairs each send with its receive, in the process that holds the receiver. */
#include "analysis/graph/nodes/builder.h"
#include "base/hash.h"

/* The calls of one end that its partner may have waited for. */
enum moment { POSTED, RESUMED, DONE, MOMENTS };

/* A send or a receive. Its nodes are its owner's. */
struct end {
    uint64_t key; /* 0 in a vacant one */
    int64_t start_ns[MOMENTS], end_ns, bytes;
    uint32_t nodes[MOMENTS];
    int32_t rank;
    uint8_t path;
    bool is_send, is_lone_send, may_end_later;
};

struct rs_messages {
    struct rs_builder *builder;
    struct rs_exchange exchange;
    RS_VECTOR(struct end) lone; /* whose partner has not been read yet */
    rs_node_list vacant;
    struct rs_map numbers;
};

static void notify(struct rs_messages *messages, const struct end *target, const struct end *source,
                   enum moment moment, enum rs_edge_kind kind) {
    const struct rs_graph *graph = messages->builder->graph;
    if (!target->nodes[DONE] || (source && !source->nodes[moment]))
        return;
    struct rs_notice notice = {.node = target->nodes[DONE], .kind = kind};
    if (source) {
        uint32_t point = rs_point(source->nodes[moment], RS_START);
        int64_t time_ns = source->start_ns[moment];
        struct rs_span call = {target->start_ns[DONE], target->end_ns};
        if (kind != RS_EDGE_LATE_SENDER && !rs_may_have_awaited(graph, call, time_ns))
            return;
        notice.source = (struct rs_source){
            time_ns, point, {(uint32_t)source->rank, point}, graph->ranks[source->rank].owner};
    }
    rs_exchange_send(&messages->builder->notices, graph->ranks[target->rank].owner, &notice);
}

static void add_sample(int64_t sums[2], int64_t time_ns) {
    int64_t time_us = RS_MIN(time_ns, 10 * RS_SECOND) / RS_US;
    sums[0] += time_us;
    sums[1] += time_us * time_us;
}

/* Notes how one end fared while its partner was away from MPI. */
static void tally_progress(const struct rs_messages *messages, const struct end *end,
                           const struct end *partner) {
    int64_t posted_ns = RS_MAX(end->start_ns[POSTED], partner->start_ns[POSTED]);
    int64_t returned_ns = partner->start_ns[RESUMED];
    if (!end->nodes[DONE] || partner->nodes[RESUMED] == partner->nodes[POSTED] ||
        end->end_ns < posted_ns)
        return;
    struct rs_progress_sums *sums = &messages->builder->progress[end->path].sums[end->is_send];
    if (end->end_ns + messages->builder->graph->margin_ns < returned_ns) {
        sums->ended_alone++;
    } else if (returned_ns > RS_MAX(end->start_ns[DONE], posted_ns) && returned_ns < end->end_ns) {
        sums->overlaps++;
        add_sample(sums->since_post_us, end->end_ns - posted_ns);
        add_sample(sums->since_return_us, end->end_ns - returned_ns);
    }
}

/* A message can move once it is sent, unless its send was held up until the receive was posted. */
static void note_received(struct rs_builder *builder, const struct end *send,
                          const struct end *receive) {
    const struct rs_graph *graph = builder->graph;
    uint32_t node = receive->nodes[DONE];
    if (!node)
        return;
    struct rs_span sending = {send->start_ns[POSTED], send->end_ns};
    bool was_held =
        send->is_lone_send && rs_may_have_awaited(graph, sending, receive->start_ns[POSTED]);
    uint32_t class_number =
        rs_message_class(builder, rs_messages_in(&graph->nodes.items[node]),
                         (struct rs_message){send->rank, receive->rank, send->bytes});
    RS_PUSH(&builder->transfers.completions,
            (struct rs_completion){.node = node,
                                   .class_number = class_number,
                                   .partner = send->rank,
                                   .begin_ns = was_held ? receive->start_ns[POSTED] : sending.start,
                                   .bytes = send->bytes});
}

/* A receive always waits for its send. A large message also waits for its receive to be posted, and
 * without hardware support it moves only while both ranks are inside MPI. */
static void pair(struct rs_messages *messages, const struct end *send, const struct end *receive) {
    notify(messages, receive, send, POSTED,
           receive->may_end_later ? RS_EDGE_GUESSED_SENDER : RS_EDGE_LATE_SENDER);
    notify(messages, send, receive, POSTED, RS_EDGE_GUESSED_RECEIVER);
    for (enum moment moment = RESUMED; moment < MOMENTS; moment++) {
        if (send->nodes[moment] != send->nodes[moment - 1])
            notify(messages, receive, send, moment, RS_EDGE_GUESSED_SENDER);
        if (receive->nodes[moment] != receive->nodes[moment - 1])
            notify(messages, send, receive, moment, RS_EDGE_GUESSED_RETURN);
    }
    tally_progress(messages, send, receive);
    tally_progress(messages, receive, send);
    if (!receive->may_end_later)
        note_received(messages->builder, send, receive);
}

static void take_end(void *context, const void *item) {
    struct rs_messages *messages = context;
    const struct end *end = item;
    struct rs_map_slot *slot = rs_series_slot(&messages->numbers, end->key);
    if (!slot->value.number) {
        if (!messages->vacant.count) {
            RS_PUSH(&messages->vacant, (uint32_t)messages->lone.count);
            RS_PUSH(&messages->lone, *end);
        }
        uint32_t number = messages->vacant.items[--messages->vacant.count];
        messages->lone.items[number] = *end;
        slot->value.number = number + 1;
        return;
    }
    uint32_t number = (uint32_t)slot->value.number - 1;
    struct end *other = &messages->lone.items[number];
    if (other->is_send == end->is_send) {
        notify(messages, end, NULL, POSTED, RS_EDGE_NONE);
        return;
    }
    pair(messages, end->is_send ? end : other, end->is_send ? other : end);
    other->key = 0;
    RS_PUSH(&messages->vacant, number);
    rs_map_remove(&messages->numbers, slot);
}

struct rs_messages *rs_messages_start(struct rs_builder *builder) {
    struct rs_messages *messages = RS_NEW(struct rs_messages, 1);
    messages->builder = builder;
    messages->exchange =
        (struct rs_exchange){builder->graph->team, sizeof(struct end), take_end, messages, NULL, 0};
    return messages;
}

static uint64_t join(int32_t high, int32_t low) {
    return (uint64_t)(uint32_t)high << 32 | (uint32_t)low;
}

void rs_messages_add(struct rs_messages *messages, const struct rs_operation *operation) {
    const struct rs_graph *graph = messages->builder->graph;
    const struct rs_node *nodes = graph->nodes.items;
    struct end end = {.end_ns = nodes[operation->done].at[RS_END],
                      .bytes = operation->bytes,
                      .nodes = {operation->posted, RS_MAX(operation->posted, operation->resumed),
                                operation->done},
                      .rank = messages->builder->own->rank,
                      .path = (uint8_t)rs_path_of(nodes[operation->done].traffic),
                      .is_send = operation->event == RS_EVENT_SENT,
                      .is_lone_send = operation->is_lone_send,
                      .may_end_later = operation->may_end_later};
    for (enum moment moment = 0; moment < MOMENTS; moment++)
        end.start_ns[moment] = nodes[end.nodes[moment]].at[RS_START];
    if (operation->peer < 0 || (size_t)operation->peer >= graph->rank_count) {
        notify(messages, &end, NULL, POSTED, RS_EDGE_NONE);
        return;
    }
    int32_t sender = end.is_send ? end.rank : operation->peer;
    int32_t receiver = end.is_send ? operation->peer : end.rank;
    uint64_t channel =
        rs_hash_combine(join(sender, receiver), join(operation->comm, operation->tag));
    end.key = rs_series_key(channel, operation->sequence);
    rs_exchange_send(&messages->exchange, graph->ranks[receiver].owner, &end);
}

void rs_messages_exchange(struct rs_messages *messages) {
    rs_exchange_flush(&messages->exchange);
}

void rs_messages_finish(struct rs_messages *messages) {
    RS_VECTOR_EACH (end, &messages->lone)
        if (end->key)
            notify(messages, end, NULL, POSTED, RS_EDGE_NONE);
    rs_exchange_free(&messages->exchange);
    rs_vector_free(&messages->lone);
    rs_vector_free(&messages->vacant);
    rs_map_free(&messages->numbers);
    free(messages);
}
