/* Notes in each node with whom it communicates and how much, and counts each rank's peers. */
#include "analysis/graph/nodes/builder.h"

enum reach { UNKNOWN, ONE_HOST, SEVERAL_HOSTS };

struct rs_traffic_tally {
    uint8_t *reaches;   /* by communicator */
    uint32_t *messages; /* of the current rank, by peer */
    rs_node_list peers; /* those with any */
    uint32_t node;      /* the latest to complete something */
    int64_t bytes;      /* all of that one's */
};

struct rs_traffic_tally *rs_traffic_start(const struct rs_graph *graph) {
    struct rs_traffic_tally *tally = RS_NEW(struct rs_traffic_tally, 1);
    tally->reaches = RS_NEW(uint8_t, (size_t)graph->trace->row_count[rs_table_communicators]);
    tally->messages = RS_NEW(uint32_t, graph->rank_count);
    return tally;
}

static bool is_elsewhere(const struct rs_builder *builder, int64_t rank) {
    const int64_t *hosts = RS_JOB(builder->graph->trace, processes, host);
    return rank >= 0 && hosts[rank] != hosts[builder->own->rank];
}

bool rs_spans_hosts(const struct rs_builder *builder, int32_t comm) {
    uint8_t *reach = &builder->traffic->reaches[comm];
    if (*reach == UNKNOWN) {
        struct rs_members members = rs_members_of(builder->graph, comm);
        *reach = ONE_HOST;
        for (size_t i = 0; i < members.count && *reach == ONE_HOST; i++)
            *reach = is_elsewhere(builder, members.ranks[i]) ? SEVERAL_HOSTS : ONE_HOST;
    }
    return *reach == SEVERAL_HOSTS;
}

static void mark(struct rs_traffic *traffic, struct rs_traffic more) {
    bool has_other = (traffic->sends || traffic->receives || traffic->joins) &&
                     (traffic->partner != more.partner || traffic->joins != more.joins);
    traffic->partner = has_other ? 0 : more.partner;
    traffic->size = RS_MAX(traffic->size, more.size);
    traffic->sends |= more.sends;
    traffic->receives |= more.receives;
    traffic->joins |= more.joins;
    traffic->is_remote |= more.is_remote;
}

void rs_traffic_add(struct rs_builder *builder, const struct rs_operation *operation) {
    struct rs_traffic_tally *tally = builder->traffic;
    struct rs_node *nodes = builder->graph->nodes.items;
    bool joins = operation->event == RS_EVENT_COLLECTIVE;
    int32_t partner = joins ? operation->comm : operation->peer;
    if (partner < 0 || (!joins && (size_t)partner >= builder->graph->rank_count))
        return;
    if (!joins && !tally->messages[partner]++)
        RS_PUSH(&tally->peers, (uint32_t)partner);
    builder->graph->lacks_sizes |= operation->bytes < 0;
    const uint32_t most = (1U << RS_PARTNER_BITS) - 1;
    struct rs_traffic traffic = {
        .partner = ((uint32_t)partner < most ? (uint32_t)partner + 1 : 0) & most,
        .size = rs_size_code(operation->bytes) & UINT8_MAX,
        .sends = operation->event == RS_EVENT_SENT,
        .receives = operation->event == RS_EVENT_RECEIVED,
        .joins = joins,
        .is_remote = joins ? rs_spans_hosts(builder, partner) : is_elsewhere(builder, partner)};
    if (traffic.sends)
        rs_count_message(builder, operation->posted, rs_messages_in(&nodes[operation->posted]),
                         (struct rs_message){builder->own->rank, partner, operation->bytes});
    if (traffic.sends && operation->posted && operation->posted != operation->done)
        mark(&nodes[operation->posted].traffic, traffic);
    if (!operation->done)
        return;
    if (traffic.sends && !operation->is_lone_send)
        rs_note_sent(builder, operation->done, operation->bytes);
    tally->bytes =
        rs_add_saturating(tally->node == operation->done ? tally->bytes : 0, operation->bytes);
    tally->node = operation->done;
    traffic.size = rs_size_code(tally->bytes) & UINT8_MAX;
    mark(&nodes[operation->done].traffic, traffic);
}

void rs_traffic_end_rank(struct rs_builder *builder) {
    struct rs_traffic_tally *tally = builder->traffic;
    uint32_t most = 0;
    RS_VECTOR_EACH (peer, &tally->peers)
        most = RS_MAX(most, tally->messages[*peer]);
    RS_VECTOR_EACH (peer, &tally->peers) {
        if (tally->messages[*peer] >= RS_MAX(RS_LEAST_STEPS, most / RS_MOST_PER_REGULAR_PEER)) {
            builder->own->peers++;
            builder->own->last_peer = (int32_t)*peer;
        }
        tally->messages[*peer] = 0;
    }
    tally->peers.count = 0;
    rs_map_free(&builder->transfers.pair_numbers);
}

void rs_traffic_finish(struct rs_traffic_tally *tally) {
    rs_vector_free(&tally->peers);
    free(tally->messages);
    free(tally->reaches);
    free(tally);
}
