#include "wrappers/consensus.h"

#include "base/numbers.h"

#define TIMEOUT_NS (10 * RS_SECOND)

enum { MOST_CHILDREN = 16, MOST_ROUNDS = 2 };

struct message {
    MPI_Request request; /* 0 until posted */
    int says_yes;
};

/* Static, since a receive may outlive its round. */
static struct round {
    MPI_Comm comm;
    int tag;
    struct message invitation, verdict, votes[MOST_CHILDREN];
} rounds[MOST_ROUNDS];
static size_t round_count;

static int64_t next_deadline_ns(void) {
    return rs_clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS;
}

static void expect(const struct round *round, int from, struct message *message) {
    rs_pmpi.Irecv(&message->says_yes, 1, MPI_INT, from, round->tag, round->comm, &message->request);
}

static bool says_yes(struct message *message, int64_t deadline_ns) {
    return rs_pmpi_wait_politely(&message->request, deadline_ns) && message->says_yes;
}

/* To `count` ranks from `first` on. Even a small send can wait for its receiver. */
static void tell(const struct round *round, int first, int count, bool yes) {
    static const int words[] = {false, true};
    MPI_Request requests[MOST_CHILDREN];
    for (int i = 0; i < count; i++)
        rs_pmpi.Isend(&words[yes], 1, MPI_INT, first + i, round->tag, round->comm, &requests[i]);
    int64_t deadline_ns = next_deadline_ns();
    for (int i = 0; i < count; i++)
        if (!rs_pmpi_wait_politely(&requests[i], deadline_ns))
            rs_pmpi.Request_free(&requests[i]);
}

bool rs_consensus_reach(MPI_Comm comm, int tag, bool (*will_listen)(int rank)) {
    int rank = 0, size = 1;
    rs_pmpi.Comm_rank(comm, &rank);
    rs_pmpi.Comm_size(comm, &size);
    struct round *round = &rounds[round_count++];
    *round = (struct round){.comm = comm, .tag = tag};
    int64_t deadline_ns = next_deadline_ns(), first_child = (int64_t)rank * MOST_CHILDREN + 1;
    int parent = (rank - 1) / MOST_CHILDREN, invited = 0;
    int children = (int)RS_MAX(RS_MIN(size - first_child, MOST_CHILDREN), 0);
    if (rank > 0) {
        expect(round, parent, &round->invitation);
        expect(round, parent, &round->verdict);
    }
    while (invited < children && (!will_listen || will_listen((int)first_child + invited)))
        invited++;
    if (rank > 0 && !says_yes(&round->invitation, deadline_ns))
        return false;

    bool yes = invited == children;
    for (int i = 0; i < invited; i++)
        expect(round, (int)first_child + i, &round->votes[i]);
    tell(round, (int)first_child, invited, true);
    deadline_ns = next_deadline_ns();
    for (int i = 0; i < invited && yes; i++)
        yes = says_yes(&round->votes[i], deadline_ns);
    if (rank > 0) {
        tell(round, parent, 1, yes);
        yes = says_yes(&round->verdict, INT64_MAX);
    }
    tell(round, (int)first_child, invited, yes);
    return yes;
}

static void withdraw(struct message *message) {
    if (!message->request || message->request == MPI_REQUEST_NULL)
        return;
    rs_pmpi.Cancel(&message->request);
    rs_pmpi_wait_politely(&message->request, next_deadline_ns());
}

void rs_consensus_withdraw(void) {
    for (struct round *round = rounds; round < rounds + round_count; round++) {
        withdraw(&round->invitation);
        withdraw(&round->verdict);
        for (size_t i = 0; i < MOST_CHILDREN; i++)
            withdraw(&round->votes[i]);
    }
}
