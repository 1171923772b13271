/* Divides each family into the stages of a pipeline, or by the number of neighbours in a grid. */
#include "analysis/structure/roles.h"

#include "analysis/support/thresholds.h"

/* Messages that are 16 times smaller than a rank's largest only describe the others. */
enum { CODES_OF_PAYLOAD = 16, MESSAGES_READ = 256 };

struct place {
    RS_SUMMED(upstream, /* from 1 */
              peers);
};

/* The calls that deal out the data at the start are few. */
static bool is_message(const struct rs_graph *graph, const struct rs_node *node,
                       int64_t least_calls) {
    return (node->traffic.sends || node->traffic.receives) && !node->traffic.joins &&
           rs_activity_of(graph, node)->count >= least_calls;
}

static int64_t least_calls_of(const struct rs_graph *graph, const struct rs_own_rank *own) {
    int64_t most = rs_highest_count(graph, own, RS_NODE_MESSAGE);
    return RS_MAX(most / RS_MOST_PER_REGULAR_PEER, RS_LEAST_STEPS);
}

static unsigned largest_size(const struct rs_graph *graph, const struct rs_own_rank *own,
                             int64_t least_calls) {
    unsigned most = 0, seen = 0;
    RS_EACH_NODE (node, graph, own) {
        if (!is_message(graph, node, least_calls) || node->at[RS_END] < own->steady.start)
            continue;
        most = RS_MAX(most, node->traffic.size);
        if (++seen == MESSAGES_READ)
            break;
    }
    return most;
}

/* A later stage begins by receiving from one rank, and works between a receive and a send. In a
 * halo exchange, a rank that receives first sends at once. Returns that rank from 1, or 0. */
static int64_t find_upstream(const struct rs_graph *graph, const struct rs_own_rank *own) {
    int64_t least_calls = least_calls_of(graph, own);
    unsigned largest = largest_size(graph, own, least_calls), seen = 0;
    const struct rs_node *first = NULL, *last = NULL;
    double passing_ns = 0, all_ns = 0;
    bool sends = false;
    RS_EACH_NODE (node, graph, own) {
        if (!is_message(graph, node, least_calls) ||
            node->traffic.size + (unsigned)CODES_OF_PAYLOAD < largest ||
            node->at[RS_END] < own->steady.start)
            continue;
        first = first ? first : node;
        if (first->traffic.sends || ++seen == MESSAGES_READ)
            break;
        double gap_ns = last ? (double)RS_MAX(node->at[RS_START] - last->at[RS_END], 0) : 0;
        /* A last stage may take in all its microbatches, and then send them all back. */
        bool repeats = last && last->traffic.sends == node->traffic.sends &&
                       node->traffic.partner == first->traffic.partner;
        passing_ns +=
            repeats || (last && last->traffic.receives && node->traffic.sends) ? gap_ns : 0;
        all_ns += gap_ns;
        sends |= node->traffic.sends;
        last = node;
    }
    bool is_fed = sends ? passing_ns > RS_LEAST_PASSED_WORK * all_ns : own->peers == 1;
    return first && !first->traffic.sends && is_fed ? first->traffic.partner : 0;
}

/* `depths` is by rank. Returns the number of stages if all have equally many ranks, and else 0. */
static int32_t count_stages(const struct rs_family *family, const struct rs_roles *roles,
                            int32_t *depths) {
    enum { MOST_STAGES = 256 };
    size_t sizes[MOST_STAGES] = {0};
    int32_t stages = 0;
    for (size_t i = 0; i < family->size; i++) {
        int32_t depth = 0;
        for (int32_t rank = family->ranks[i]; roles->upstream[rank] >= 0;
             rank = roles->upstream[rank])
            if (++depth == MOST_STAGES)
                return 0;
        sizes[depths[family->ranks[i]] = depth]++;
        stages = RS_MAX(stages, depth + 1);
    }
    for (int32_t stage = 0; stage < stages; stage++)
        if (sizes[stage] != sizes[0])
            return 0;
    /* A lone chain of ranks without GPUs is more often a sweep over one grid. */
    return stages > 1 && (family->has_gpu || sizes[0] > 1) ? stages : 0;
}

/* Whether the ranks have a few different numbers of neighbours, as corners, edges and faces do. */
static bool is_grid(const struct rs_family *family, const struct place *places) {
    enum { LEAST_RANKS = 6, MOST_KINDS = 4, MOST_NEIGHBOURS = 63 };
    uint64_t kinds = 0;
    for (size_t i = 0; i < family->size; i++) {
        int64_t peers = places[family->ranks[i]].peers;
        if (peers < 2 || peers > MOST_NEIGHBOURS)
            return false;
        kinds |= UINT64_C(1) << peers;
    }
    int count = __builtin_popcountll(kinds);
    return family->size >= LEAST_RANKS && count > 1 && count <= MOST_KINDS;
}

/* A role for each value of `marks`, which is by rank. */
static void add_roles(struct rs_roles *roles, const struct rs_family *family, const int32_t *marks,
                      bool has_grid) {
    for (size_t done = 0, mark = 0; done < family->size; mark++) {
        struct rs_rank_role role = {(int32_t)(family - roles->families.items), -1, 0,
                                    family->stages ? (int32_t)mark : -1,
                                    has_grid ? (int32_t)mark : -1};
        for (size_t i = 0; i < family->size; i++) {
            if (marks[family->ranks[i]] != (int32_t)mark)
                continue;
            role.first_rank = role.size++ ? role.first_rank : family->ranks[i];
            roles->role_of[family->ranks[i]] = (int32_t)roles->all.count;
        }
        done += (size_t)role.size;
        if (role.size)
            RS_PUSH(&roles->all, role);
    }
}

void rs_find_roles(const struct rs_graph *graph, struct rs_roles *roles) {
    struct place *places = RS_NEW(struct place, graph->rank_count);
    RS_VECTOR_EACH (own, &graph->own)
        places[own->rank] =
            (struct place){own->peers ? find_upstream(graph, own) : 0, .peers = own->peers};
    RS_TEAM_SUM(graph->team, places, graph->rank_count);
    roles->role_of = RS_NEW(int32_t, graph->rank_count);
    roles->upstream = RS_NEW(int32_t, graph->rank_count);
    for (size_t rank = 0; rank < graph->rank_count; rank++) {
        int64_t upstream = places[rank].upstream - 1;
        bool is_kin = upstream >= 0 && roles->family_of[upstream] == roles->family_of[rank];
        roles->upstream[rank] = is_kin ? (int32_t)upstream : -1;
        roles->role_of[rank] = -1;
    }
    int32_t *marks = RS_NEW(int32_t, graph->rank_count);
    RS_VECTOR_EACH (family, &roles->families) {
        family->stages = count_stages(family, roles, marks);
        size_t fed = 0;
        for (size_t i = 0; i < family->size; i++)
            fed += roles->upstream[family->ranks[i]] >= 0;
        bool has_grid = !family->stages && is_grid(family, places);
        family->is_sweep = has_grid && fed + 1 == family->size;
        for (size_t i = 0; !family->stages && i < family->size; i++)
            marks[family->ranks[i]] = has_grid ? (int32_t)places[family->ranks[i]].peers : 0;
        add_roles(roles, family, marks, has_grid);
    }
    free(marks);
    free(places);
}
