/* Learns from the trace what each MPI call takes once its partners have come. A call that was there
 * first shows the whole transfer, and one that came last only the part that cannot run ahead. A
 * replay needs both. */
#include "analysis/graph/nodes/builder.h"

enum { EXPOSED, HIDDEN, SITUATIONS, LEAST_CALLS = 3 };

struct tally {
    double calls[SITUATIONS], time_ns[SITUATIONS];
};

/* One rank's mean, or the job's usual one. */
struct sample {
    RS_SUMMED(key, situation, time_ns);
};
typedef RS_VECTOR(struct sample) sample_list;

static struct tally *tally_calls(const struct rs_graph *graph) {
    struct tally *tallies = RS_NEW(struct tally, graph->activities.count);
    RS_VECTOR_EACH (node, &graph->nodes) {
        if (node->kind != RS_NODE_MESSAGE ||
            (node->flags & (RS_NODE_UNMATCHED | RS_NODE_OUTSIDE)) || !node->edges)
            continue;
        struct rs_binding binding =
            rs_binding_of(graph, rs_point(rs_node_number(graph, node), RS_END), RS_WAITS);
        int situation = binding.kind == RS_EDGE_NONE ? HIDDEN : EXPOSED;
        tallies[node->activity].calls[situation]++;
        tallies[node->activity].time_ns[situation] += (double)(node->at[RS_END] - binding.ready_ns);
    }
    return tallies;
}

static int by_key_then_time(const struct sample *a, const struct sample *b) {
    return a->key != b->key               ? RS_COMPARE(a->key, b->key)
           : a->situation != b->situation ? RS_COMPARE(a->situation, b->situation)
                                          : RS_COMPARE(a->time_ns, b->time_ns);
}

/* Collective. The lower quartile, since one slow link slows all the ranks around it. */
static void keep_usual(const struct rs_team *team, sample_list *samples) {
    RS_TEAM_JOIN(team, samples);
    rs_vector_sort(samples, by_key_then_time);
    struct sample *all = samples->items;
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < samples->count; first = end) {
        while (end < samples->count && all[end].key == all[first].key &&
               all[end].situation == all[first].situation)
            end++;
        all[kept++] = all[first + (end - first - 1) / 4];
    }
    samples->count = kept;
    RS_TEAM_SHARE(team, samples);
}

void rs_find_latencies(struct rs_graph *graph) {
    struct tally *tallies = tally_calls(graph);
    sample_list samples = {0};
    for (size_t i = 0; i < graph->activities.count; i++)
        for (int situation = 0; situation < SITUATIONS; situation++)
            if (tallies[i].calls[situation] >= LEAST_CALLS)
                RS_PUSH(&samples,
                        (struct sample){graph->labels.items[graph->activities.items[i].label],
                                        situation,
                                        .time_ns = rs_whole(tallies[i].time_ns[situation] /
                                                            tallies[i].calls[situation]) +
                                                   1});
    keep_usual(graph->team, &samples);
    int64_t *usual_ns = RS_NEW(int64_t, graph->labels.count * SITUATIONS);
    RS_VECTOR_EACH (sample, &samples) {
        const struct rs_map_slot *label = rs_map_find(&graph->label_numbers, sample->key);
        if (label)
            usual_ns[(label->value.number - 1) * SITUATIONS + (size_t)sample->situation] =
                sample->time_ns;
    }
    RS_VECTOR_EACH (call, &graph->activities) {
        call->exposed_ns = usual_ns[(size_t)call->label * SITUATIONS + EXPOSED];
        call->hidden_ns = usual_ns[(size_t)call->label * SITUATIONS + HIDDEN];
    }
    free(usual_ns);
    rs_vector_free(&samples);
    free(tallies);
}
