/* A call that completes several messages is slow if any of them is. So each candidate is judged by
 * the slow calls that it would explain, and by the sound ones that it would have slowed. */
#include "analysis/diagnosis/links.h"

#include "base/hash.h"

#include <string.h>

enum { MOST_MEMBERS = 32, MOST_PLACES = 4 };

struct ends {
    int64_t rank;
    bool joins, is_remote;
    bool has_more;      /* peers, to which it sends */
    rs_rank_list peers; /* in order; none for a collective with very many members */
};

/* One rank's transfers of one size with the same peers. */
struct route {
    struct ends ends;
    uint64_t path;
    double calls, exposed, time_ns, slow_ns;
    double flight_ns;  /* since the latest sender began, which no transfer took longer than */
    int64_t excess_ns; /* 0 in a sound one, and once it is explained */
    bool is_slow;
};
typedef RS_VECTOR(struct route) route_list;

static size_t place_of_peer(const struct ends *ends, int64_t rank) {
    return RS_BISECT(i, 0, ends->peers.count, ends->peers.items[i] < rank);
}

static bool has_peer(const struct ends *ends, int64_t rank) {
    size_t place = place_of_peer(ends, rank);
    return place < ends->peers.count && ends->peers.items[place] == rank;
}

/* Edges come in an order that depends on the number of processes, so the list is kept sorted. */
static void add_peer(struct ends *ends, int64_t peer) {
    if (peer < 0 || peer == ends->rank || has_peer(ends, peer))
        return;
    size_t place = place_of_peer(ends, peer), later = ends->peers.count - place;
    RS_PUSH(&ends->peers, 0);
    int32_t *own = &ends->peers.items[place];
    memmove(own + 1, own, later * sizeof *own);
    *own = (int32_t)peer;
}

static struct ends ends_of(const struct rs_graph *graph, const struct rs_node *node) {
    struct rs_traffic traffic = node->traffic;
    struct ends ends = {rs_activity_of(graph, node)->rank, traffic.joins, traffic.is_remote,
                        .has_more = traffic.sends && !traffic.partner};
    if (traffic.joins && traffic.partner) {
        struct rs_members members = rs_members_of(graph, traffic.partner - 1);
        for (size_t i = 0; members.count <= MOST_MEMBERS && i < members.count; i++)
            add_peer(&ends, members.ranks[i]);
    } else if (traffic.partner) {
        add_peer(&ends, traffic.partner - 1);
    } else {
        RS_EACH_EDGE (edge, graph, node)
            if (edge->kind == RS_EDGE_LATE_SENDER)
                add_peer(&ends, rs_origin_of(graph, edge->source).rank);
    }
    return ends;
}

static uint64_t peers_key(const struct rs_graph *graph, const struct rs_node *node) {
    uint64_t key = node->traffic.partner;
    if (!key)
        RS_EACH_EDGE (edge, graph, node)
            if (edge->kind == RS_EDGE_LATE_SENDER)
                key |= UINT64_C(1)
                       << rs_hash_combine(0, rs_origin_of(graph, edge->source).rank) % 64;
    return key;
}

static route_list find_routes(const struct rs_search *search, const struct rs_map *usual) {
    const struct rs_graph *graph = search->graph;
    route_list routes = {0};
    struct rs_map numbers = {0};
    RS_VECTOR_EACH (node, &graph->nodes) {
        if (!rs_is_timed_transfer(search, node))
            continue;
        uint64_t path = rs_path_key(graph, node);
        const struct rs_map_slot *known =
            rs_map_find(usual, rs_transfer_key(path, node->traffic.size, 0));
        if (!known)
            continue;
        double usual_ns = (double)known->value.number;
        uint64_t key = rs_transfer_key(path, node->traffic.size, rs_activity_of(graph, node)->rank);
        struct route *route =
            RS_ITEM_AT(&numbers, rs_hash_combine(key, peers_key(graph, node)) | 1, &routes,
                       (struct route){ends_of(graph, node), path,
                                      .slow_ns = rs_slow_transfer_ns(graph, usual_ns,
                                                                     !node->traffic.partner)});
        struct rs_binding binding =
            rs_binding_of(graph, rs_point(rs_node_number(graph, node), RS_END), RS_ALL_EDGES);
        int64_t own_ns = node->at[RS_END] - binding.ready_ns;
        route->calls++;
        route->exposed += rs_is_exposed(node, binding);
        route->time_ns += (double)own_ns;
        int64_t sent_ns = RS_ALL_TIME.start;
        RS_EACH_EDGE (edge, graph, node)
            sent_ns = edge->kind == RS_EDGE_LATE_SENDER
                          ? RS_MAX(sent_ns, rs_time_of(graph, edge->source))
                          : sent_ns;
        route->flight_ns += (double)(node->at[RS_END] - sent_ns);
        route->excess_ns += rs_slowness_ns(graph, &search->remedies, node, own_ns);
    }
    RS_VECTOR_EACH (route, &routes) {
        bool is_slow = route->time_ns > route->slow_ns * route->calls ||
                       (double)route->excess_ns > route->time_ns / 2;
        route->excess_ns = is_slow ? route->excess_ns : 0;
        route->is_slow = is_slow;
    }
    rs_map_free(&numbers);
    return routes;
}

/* From the narrowest. */
enum place_kind { LINK, RANK, HOST };

struct place {
    enum place_kind kind;
    int64_t a, b; /* ranks; `b` only for a link */
};

static bool lies_on(const struct rs_graph *graph, struct place place, const struct ends *ends) {
    const int64_t *hosts = RS_JOB(graph->trace, processes, host);
    bool has_a = ends->rank == place.a || has_peer(ends, place.a);
    if (place.kind == RANK)
        return has_a;
    if (place.kind == LINK)
        return has_a && (ends->rank == place.b || has_peer(ends, place.b)) &&
               (ends->joins || ends->rank == place.a || ends->rank == place.b);
    RS_VECTOR_EACH (peer, &ends->peers)
        if ((hosts[ends->rank] == hosts[place.a]) != (hosts[*peer] == hosts[place.a]))
            return true;
    return false;
}

/* The targets of a call's several sends are not known. */
static bool may_lie_on(const struct rs_graph *graph, struct place place, const struct ends *ends) {
    const int64_t *hosts = RS_JOB(graph->trace, processes, host);
    return lies_on(graph, place, ends) ||
           (ends->has_more &&
            (place.kind == HOST ? ends->is_remote && hosts[ends->rank] == hosts[place.a]
                                : ends->rank == place.a || ends->rank == place.b));
}

/* The slowest route that is not explained yet. */
struct worst {
    uint64_t path;
    int64_t call_ns;
    struct ends ends;
};

/* One whose peers are all known tells more. */
static int64_t weight_of(const struct route *route) {
    return route->ends.has_more ? (route->excess_ns + 3) / 4 : route->excess_ns;
}

/* Collective. The caller frees its peers. */
static struct worst find_worst(const struct rs_graph *graph, const route_list *routes) {
    const struct route *own = NULL;
    RS_VECTOR_EACH (route, routes)
        own = weight_of(route) > (own ? weight_of(own) : 0) ? route : own;
    int64_t most_ns = own ? weight_of(own) : 0;
    rs_team_reduce(graph->team, &most_ns, 1, MPI_MAX);
    int64_t rank = own && weight_of(own) == most_ns ? own->ends.rank : INT64_MAX;
    rs_team_reduce(graph->team, &rank, 1, MPI_MIN);
    struct facts {
        RS_SUMMED(path, call_ns, joins, is_remote, has_more);
    } facts = {0};
    int64_t *is_peer = RS_NEW(int64_t, graph->rank_count);
    if (own && own->ends.rank == rank) {
        facts =
            (struct facts){(int64_t)own->path, rs_whole(own->time_ns / own->calls), own->ends.joins,
                           own->ends.is_remote, .has_more = own->ends.has_more};
        RS_VECTOR_EACH (peer, &own->ends.peers)
            is_peer[*peer] = true;
    }
    RS_TEAM_SUM(graph->team, &facts, 1);
    rs_team_sum(graph->team, is_peer, graph->rank_count);
    struct worst worst = {(uint64_t)facts.path,
                          facts.call_ns,
                          {rank, facts.joins, facts.is_remote, facts.has_more, {0}}};
    for (int32_t peer = 0; (size_t)peer < graph->rank_count; peer++)
        if (is_peer[peer])
            RS_PUSH(&worst.ends.peers, peer);
    free(is_peer);
    return worst;
}

/* The caller frees them. */
static struct place *list_places(const struct ends *ends, size_t *count) {
    struct place *places = RS_NEW(struct place, 3 * ends->peers.count + 2), *next = places;
    RS_VECTOR_EACH (peer, &ends->peers)
        *next++ = (struct place){LINK, ends->rank, *peer};
    for (enum place_kind kind = RANK; kind <= HOST; kind++) {
        *next++ = (struct place){kind, ends->rank, -1};
        RS_VECTOR_EACH (peer, &ends->peers)
            *next++ = (struct place){kind, *peer, -1};
    }
    *count = (size_t)(next - places);
    return places;
}

/* Collective. A wider place must explain clearly more. If all are refuted, it is the rank itself.
 */
static struct place choose_place(const struct rs_graph *graph, const route_list *routes,
                                 const struct worst *worst) {
    size_t count;
    struct place *places = list_places(&worst->ends, &count), best = {RANK, worst->ends.rank, -1};
    struct vote {
        RS_SUMMED(explained_ns, slow, sound, spared);
    } *votes = RS_NEW(struct vote, count);
    RS_VECTOR_EACH (route, routes) {
        bool refutes = route->exposed >= RS_LEAST_STEPS ||
                       route->flight_ns < route->calls * (double)worst->call_ns;
        for (size_t i = 0; i < count; i++) {
            if (route->excess_ns && may_lie_on(graph, places[i], &route->ends)) {
                votes[i].explained_ns += route->excess_ns;
                votes[i].slow++;
            } else if (!route->is_slow && route->path == worst->path &&
                       lies_on(graph, places[i], &route->ends)) {
                votes[i].sound += refutes;
                votes[i].spared++;
            }
        }
    }
    RS_TEAM_SUM(graph->team, votes, count);
    double most_ns = 0;
    int64_t spared = 0;
    for (size_t i = 0; i < count; i++) {
        /* Of two like places, one that would have slowed more routes must explain more too. */
        double lead = places[i].kind != best.kind || votes[i].spared > spared ? RS_WIDER_PLACE
                      : votes[i].spared < spared                              ? 1 / RS_WIDER_PLACE
                                                                              : 1;
        if (RS_SLOW_PER_SOUND_ROUTE * votes[i].sound <= votes[i].slow &&
            may_lie_on(graph, places[i], &worst->ends) &&
            (double)votes[i].explained_ns > lead * most_ns) {
            best = places[i];
            most_ns = (double)votes[i].explained_ns;
            spared = votes[i].spared;
        }
    }
    free(votes);
    free(places);
    return best;
}

/* Collective. Marks its routes as explained. */
static struct rs_suspect explain(const struct rs_graph *graph, route_list *routes,
                                 struct place place) {
    struct rs_suspect suspect = {0};
    RS_VECTOR_EACH (route, routes) {
        if (route->excess_ns && may_lie_on(graph, place, &route->ends)) {
            suspect.excess_ns += route->excess_ns;
            suspect.own += rs_whole(route->time_ns);
            suspect.typical += rs_whole(route->time_ns) - route->excess_ns;
            route->excess_ns = 0;
        }
    }
    RS_TEAM_SUM(graph->team, &suspect, 1);
    suspect.gpu = suspect.name = suspect.site = -1;
    suspect.detail = place.kind == LINK ? RS_ON_LINK : RS_PLAIN;
    return suspect;
}

struct rs_suspect *rs_find_slow_links(const struct rs_search *search, const struct rs_map *usual) {
    const struct rs_graph *graph = search->graph;
    const int64_t *hosts = RS_JOB(graph->trace, processes, host);
    struct rs_suspect *suspects = RS_NEW(struct rs_suspect, graph->rank_count);
    route_list routes = find_routes(search, usual);
    int64_t all_ns = 0, explained_ns = 0;
    size_t places = 0, named = 0;
    RS_VECTOR_EACH (route, &routes)
        all_ns += route->excess_ns;
    rs_team_sum(graph->team, &all_ns, 1);
    for (; places < MOST_PLACES && (double)explained_ns < RS_NEARLY_ALL * (double)all_ns;
         places++) {
        struct worst worst = find_worst(graph, &routes);
        struct place place = choose_place(graph, &routes, &worst);
        rs_vector_free(&worst.ends.peers);
        struct rs_suspect suspect = explain(graph, &routes, place);
        explained_ns += suspect.excess_ns;
        for (int64_t rank = 0; (size_t)rank < graph->rank_count; rank++)
            if (!suspects[rank].excess_ns && graph->ranks[rank].compared &&
                (rank == place.a || rank == place.b ||
                 (place.kind == HOST && hosts[rank] == hosts[place.a])))
                suspects[rank] = suspect;
    }
    for (size_t rank = 0; rank < graph->rank_count; rank++)
        named += suspects[rank].excess_ns > 0;
    bool is_local =
        2 * explained_ns >= all_ns && (places == 1 || 2 * named <= graph->compared_count);
    for (size_t rank = 0; (graph->team->rank || !is_local) && rank < graph->rank_count; rank++)
        suspects[rank] = (struct rs_suspect){0};
    RS_VECTOR_EACH (route, &routes)
        rs_vector_free(&route->ends.peers);
    rs_vector_free(&routes);
    return suspects;
}
