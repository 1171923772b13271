#include "job/worker_variables.h"

#include "base/hash.h"
#include "base/numbers.h"

#include <stdlib.h>

static int number_in(const char *variable) {
    const char *text = getenv(variable);
    char *end = NULL;
    long number = text ? strtol(text, &end, 10) : -1;
    return end != text && number >= 0 && number < RS_MOST_RANKS ? (int)number : -1;
}

/* The count of restarts is left out, since each node keeps its own. */
static uint64_t hash_rendezvous(void) {
    static const char *const names[] = {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT",
                                        "WORLD_SIZE"};
    uint64_t hash = 0;
    for (size_t i = 0; i < RS_COUNT_OF(names); i++)
        hash = rs_hash_text(hash, getenv(names[i]));
    return hash;
}

struct rs_rank_variables rs_worker_variables(void) {
    int size = number_in("WORLD_SIZE");
    return (struct rs_rank_variables){number_in("RANK"), number_in("NODE_RANK"),
                                      number_in("LOCAL_RANK"), size,
                                      size > 1 ? hash_rendezvous() : 0};
}

bool rs_torchrun_worker(struct rs_worker *worker) {
    *worker = (struct rs_worker){number_in("RANK"), number_in("WORLD_SIZE"),
                                 .rendezvous = hash_rendezvous()};
    worker->is_on_only_node = number_in("LOCAL_WORLD_SIZE") == worker->size;
    return getenv("TORCHELASTIC_RUN_ID") && worker->rank >= 0 && worker->rank < worker->size;
}
