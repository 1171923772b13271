#include "runtime/own_claim.h"

#include "base/numbers.h"
#include "job/worker_variables.h"
#include "system/process.h"

#include <pthread.h>
#include <unistd.h>

static struct own_claim {
    pthread_mutex_t lock;
    struct rs_rank_claim claim; /* without a start until it has begun */
} own = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A launcher may remove its variables when the work is done. */
static void read_variables(void) {
    struct rs_rank_variables variables = rs_worker_variables();
    if (own.claim.start_unix_ns && rs_variables_name_rank(&variables))
        own.claim.variables = variables;
}

void rs_own_claim_begin(void) {
    struct rs_rank_claim claim = RS_NO_RANK_CLAIM;
    claim.start_unix_ns = rs_clock_ns(CLOCK_REALTIME);
    for (int i = 0, pid = getppid(); i < RS_CLAIMED_ANCESTORS && pid > 0; i++) {
        claim.ancestors[i] = pid;
        pid = rs_process_parent(pid);
    }
    pthread_mutex_lock(&own.lock);
    if (!own.claim.start_unix_ns)
        own.claim = claim;
    read_variables();
    pthread_mutex_unlock(&own.lock);
}

void rs_own_claim_renew(void) {
    if (pthread_mutex_trylock(&own.lock) != 0)
        return;
    read_variables();
    pthread_mutex_unlock(&own.lock);
}

void rs_own_claim_join(uint64_t identity, int size, int place) {
    rs_own_claim_begin();
    pthread_mutex_lock(&own.lock);
    struct rs_claimed_communicator *at = own.claim.communicators,
                                   *end = at + RS_CLAIMED_COMMUNICATORS;
    while (at < end && at->size >= size && (at->size != size || at->identity != identity))
        at++;
    if (at < end && at->size == size) {
        at->place = RS_MIN(at->place, place);
        at->places++;
    } else if (at < end) {
        memmove(at + 1, at, (size_t)(end - at - 1) * sizeof *at);
        *at = (struct rs_claimed_communicator){identity, size, place, .places = 1};
    }
    pthread_mutex_unlock(&own.lock);
}

struct rs_rank_claim rs_own_claim(void) {
    pthread_mutex_lock(&own.lock);
    struct rs_rank_claim claim = own.claim.start_unix_ns ? own.claim : RS_NO_RANK_CLAIM;
    pthread_mutex_unlock(&own.lock);
    return claim;
}

int rs_own_claim_size(void) {
    struct rs_rank_claim claim = rs_own_claim();
    const struct rs_claimed_communicator *world = rs_claimed_world(&claim);
    return RS_MAX(claim.variables.size, world ? world->size / world->places : 1);
}

void rs_own_claim_after_fork(void) {
    own = (struct own_claim){.lock = PTHREAD_MUTEX_INITIALIZER};
}
