#include "wrappers/clock_probe.h"

#include "base/map.h"
#include "clock/ticks.h"

#include <sched.h>
#include <unistd.h>

enum { PROBE_TAG = 1, LEAST_TRIPS = 8, MOST_TRIPS = 200, TESTS_BETWEEN_YIELDS = 64 };
enum { TRIPS_BETWEEN_NAPS = 25 };
#define TIME_LIMIT_NS (20 * RS_MS)

/* In a binomial tree, round k has each of the first 2^k members serve the one 2^k further on. In a
 * star, the first serves all in turn. */
static rs_status join(struct rs_probe_tree *tree, const int *members, size_t count, int rank,
                      bool star) {
    for (size_t child = 1, step = 1; child < count; child++) {
        step *= child == 2 * step ? 2 : 1;
        int parent = members[star ? 0 : child - step];
        if (members[child] == rank)
            tree->parent = parent;
        if (parent == rank && rs_vector_push(&tree->children, members[child]) != RS_OK)
            return RS_FAILED;
    }
    return RS_OK;
}

rs_status rs_probe_tree_build(const uint64_t *keys, int size, int rank,
                              struct rs_probe_tree *tree) {
    struct rs_map hosts = {0};
    RS_VECTOR(int) leaders = {0}, neighbours = {0};
    rs_status status = RS_OK;
    for (int other = 0; other < size && status == RS_OK; other++) {
        if (!keys[other])
            continue;
        if (!rs_map_insert(&hosts, keys[other]))
            status = RS_FAILED;
        else if (hosts.count > leaders.count)
            status = rs_vector_push(&leaders, other);
        if (status == RS_OK && keys[other] == keys[rank])
            status = rs_vector_push(&neighbours, other);
    }
    *tree = (struct rs_probe_tree){.parent = -1};
    /* Pairs that compete for cores measure the scheduler, so on a crowded host they take turns. */
    bool crowded = (long)neighbours.count > sysconf(_SC_NPROCESSORS_ONLN);
    if (status == RS_OK)
        status = join(tree, leaders.items, leaders.count, rank, false);
    if (status == RS_OK)
        status = join(tree, neighbours.items, neighbours.count, rank, crowded);
    rs_vector_free(&neighbours);
    rs_vector_free(&leaders);
    rs_map_free(&hosts);
    return status;
}

static void send_word(MPI_Comm comm, int peer, int64_t word) {
    rs_pmpi.Send(&word, sizeof word, MPI_BYTE, peer, PROBE_TAG, comm);
}

static int64_t receive_word(MPI_Comm comm, int peer, bool urgent) {
    int64_t word = 0;
    MPI_Request request;
    if (rs_pmpi.Irecv(&word, sizeof word, MPI_BYTE, peer, PROBE_TAG, comm, &request) != MPI_SUCCESS)
        return 0;
    if (!urgent) {
        rs_pmpi_wait_politely(&request, INT64_MAX);
        return word;
    }
    /* Yields now and then, since the peer may be waiting for this very core. */
    int done = 0;
    for (long tests = 1; rs_pmpi.Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;
         tests++)
        if (tests % TESTS_BETWEEN_YIELDS == 0)
            sched_yield();
    return word;
}

static struct rs_clock_probe_record ask(MPI_Comm comm, int parent) {
    struct rs_clock_probe_record best = {0};
    receive_word(comm, parent, false); /* our turn */
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + TIME_LIMIT_NS;
    for (int trip = 0; trip < MOST_TRIPS; trip++) {
        if (trip >= LEAST_TRIPS && rs_clock_ns(CLOCK_MONOTONIC) > deadline_ns)
            break;
        /* On one core, trips are slow and lopsided. Waking up moves us to an idle one. */
        if (trip % TRIPS_BETWEEN_NAPS == 1)
            rs_sleep_ns(20 * RS_US);
        struct rs_clock_probe_record probe = {.sent_ticks = rs_ticks_ordered(),
                                              .peer_rank = parent};
        send_word(comm, parent, true);
        probe.peer_ticks = receive_word(comm, parent, true);
        probe.returned_ticks = rs_ticks_ordered();
        if (trip == 0 ||
            probe.returned_ticks - probe.sent_ticks < best.returned_ticks - best.sent_ticks)
            best = probe;
    }
    send_word(comm, parent, false);
    return best;
}

static void answer(MPI_Comm comm, int child) {
    send_word(comm, child, true);
    for (bool first = true; receive_word(comm, child, !first); first = false)
        send_word(comm, child, rs_ticks_ordered());
}

bool rs_probe_run(MPI_Comm comm, const struct rs_probe_tree *tree,
                  struct rs_clock_probe_record *probe) {
    if (tree->parent >= 0)
        *probe = ask(comm, tree->parent);
    RS_VECTOR_EACH (child, &tree->children)
        answer(comm, *child);
    MPI_Request everyone_done;
    if (rs_pmpi.Ibarrier(comm, &everyone_done) == MPI_SUCCESS)
        rs_pmpi_wait_politely(&everyone_done, INT64_MAX);
    return tree->parent >= 0;
}
