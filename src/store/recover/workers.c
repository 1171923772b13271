#include "store/recover/workers.h"

#include "base/map.h"
#include "base/numbers.h"
#include "format/scan.h"

/* A rank in the making. The processes of a rank have the same worker. */
struct worker {
    const struct rs_listed_spool *first;
    int64_t last_unix_ns; /* of any of them */
    int64_t place;        /* by which it is numbered */
    int rank;
};

struct numbering {
    rs_spool_list *spools;
    RS_VECTOR(struct worker) workers; /* never moves */
    struct worker **worker_of;        /* by spool */
    struct rs_map by_process;         /* to a spool's position, from 1 */
};

static uint64_t process_key(const struct rs_listed_spool *found, int pid) {
    return rs_hash_combine(found->host, (uint64_t)pid) | 1;
}

/* The position of a process's nearest ancestors that have spools, or -1. */
static int64_t ancestor_of(const struct numbering *numbering, const struct rs_listed_spool *found,
                           size_t generation) {
    const struct rs_map_slot *slot =
        rs_map_find(&numbering->by_process, process_key(found, found->claim.ancestors[generation]));
    return slot ? (int64_t)slot->value.number - 1 : -1;
}

static struct worker *ancestors_worker(const struct numbering *numbering,
                                       const struct rs_listed_spool *found) {
    for (size_t generation = 0; generation < RS_CLAIMED_ANCESTORS; generation++) {
        int64_t ancestor = ancestor_of(numbering, found, generation);
        if (ancestor >= 0 && numbering->worker_of[ancestor])
            return numbering->worker_of[ancestor];
    }
    return NULL;
}

bool rs_spool_is_idle(const struct rs_listed_spool *found) {
    struct rs_catalog catalog = {0};
    struct rs_scan scan;
    bool is_idle = rs_scan_spool(found->path, NULL, &catalog, &scan) == RS_OK &&
                   !scan.numbers[RS_DEFINE_GPU].count;
    rs_scan_free(&scan);
    rs_catalog_free(&catalog);
    return is_idle;
}

/* A launcher often counts the GPUs, which starts CUDA and so gives it a spool. */
static void find_launchers(const struct numbering *numbering) {
    RS_VECTOR_EACH (found, numbering->spools) {
        for (size_t i = 0; i < RS_CLAIMED_ANCESTORS && rs_claims_rank(&found->claim); i++) {
            int64_t ancestor = ancestor_of(numbering, found, i);
            if (ancestor >= 0)
                numbering->spools->items[ancestor].is_launcher = true;
        }
    }
    RS_VECTOR_EACH (found, numbering->spools)
        found->is_launcher =
            found->is_launcher && !rs_claimed_world(&found->claim) && rs_spool_is_idle(found);
}

static const struct rs_claimed_communicator *
same_communicator(const struct rs_rank_claim *claim, const struct rs_claimed_communicator *like) {
    RS_EACH_SHARED_COMMUNICATOR (own, claim)
        if (own->identity == like->identity && own->size == like->size)
            return own;
    return NULL;
}

static bool are_partners(const struct rs_rank_claim *a, const struct rs_rank_claim *b) {
    RS_EACH_SHARED_COMMUNICATOR (own, a) {
        const struct rs_claimed_communicator *other = same_communicator(b, own);
        if (other && other->place != own->place)
            return true;
    }
    return false;
}

static int by_variables(const struct rs_rank_variables *a, const struct rs_rank_variables *b) {
    return a->rank != b->rank             ? RS_COMPARE(a->rank, b->rank)
           : a->node_rank != b->node_rank ? RS_COMPARE(a->node_rank, b->node_rank)
                                          : RS_COMPARE(a->local_rank, b->local_rank);
}

/* A helper inherits its worker's variables, and a worker's successor has its place. */
static bool continues(const struct rs_listed_spool *found, const struct worker *worker,
                      const struct worker *ancestors) {
    const struct rs_rank_claim *claim = &found->claim, *first = &worker->first->claim;
    if (by_variables(&claim->variables, &first->variables) != 0)
        return false;
    const struct rs_claimed_communicator *world = rs_claimed_world(claim),
                                         *earlier = rs_claimed_world(first);
    if (!world || !earlier)
        return !world && (worker == ancestors || found->family == worker->first->family);
    return (worker == ancestors ||
            (claim->start_unix_ns > worker->last_unix_ns && world->place == earlier->place)) &&
           !are_partners(claim, first);
}

static void assign(struct numbering *numbering, const struct rs_listed_spool *found,
                   struct worker *worker) {
    if (!worker) {
        worker = &numbering->workers.items[numbering->workers.count++];
        *worker = (struct worker){.first = found};
    }
    worker->last_unix_ns = RS_MAX(worker->last_unix_ns, found->last_unix_ns);
    numbering->worker_of[found - numbering->spools->items] = worker;
}

/* First those that NCCL knows, and then those that only have variables. */
static void find_workers(struct numbering *numbering) {
    for (int in_nccl = 1; in_nccl >= 0; in_nccl--) {
        RS_VECTOR_EACH (found, numbering->spools) {
            if (found->is_launcher || !rs_claims_rank(&found->claim) ||
                (rs_claimed_world(&found->claim) != NULL) != in_nccl)
                continue;
            struct worker *ancestors = ancestors_worker(numbering, found), *own = NULL;
            RS_VECTOR_EACH (worker, &numbering->workers)
                if ((!own || worker == ancestors) && continues(found, worker, ancestors))
                    own = worker;
            assign(numbering, found, own);
        }
    }
}

/* A process tree without any worker is a rank after all those. */
static void place_helpers(struct numbering *numbering) {
    RS_VECTOR_EACH (found, numbering->spools) {
        if (numbering->worker_of[found - numbering->spools->items])
            continue;
        struct worker *own = ancestors_worker(numbering, found), *lowest = NULL;
        RS_VECTOR_EACH (worker, &numbering->workers)
            if (worker->first->family == found->family && (!lowest || worker->rank < lowest->rank))
                lowest = worker;
        assign(numbering, found, own ? own : lowest);
    }
}

/* Whether the workers are told apart by the launcher's own ranks, as those of srun's tasks are. */
static bool are_trees_ranks(const rs_spool_list *spools, const struct numbering *numbering) {
    struct rs_map families = {0};
    bool are_ranks = true;
    RS_VECTOR_EACH (found, spools) {
        const struct worker *worker =
            numbering ? numbering->worker_of[found - spools->items] : NULL;
        if (numbering ? !worker || worker->first != found : !rs_claims_rank(&found->claim))
            continue;
        struct rs_map_slot *count = rs_map_insert(&families, rs_map_key32(found->family));
        are_ranks &= count && !count->value.number++ && found->family < found->world_size;
    }
    rs_map_free(&families);
    return are_ranks;
}

/* Whether each worker has a place, and none the same. */
static bool have_places(const struct numbering *numbering) {
    struct rs_map taken = {0};
    bool have = true;
    RS_VECTOR_EACH (worker, &numbering->workers) {
        struct rs_map_slot *count = rs_map_insert(&taken, rs_map_key32(worker->place));
        have &= worker->place >= 0 && count && !count->value.number++;
    }
    rs_map_free(&taken);
    return have;
}

/* These two return the job's size, which may be 0 if it is not known; or -1 if they cannot tell.
 * Lightning sets no RANK, and its LOCAL_RANK is the rank only on the first node. */
static int place_by_variables(const struct numbering *numbering) {
    int size = 0;
    RS_VECTOR_EACH (worker, &numbering->workers) {
        const struct rs_rank_variables *variables = &worker->first->claim.variables;
        worker->place = variables->rank >= 0        ? variables->rank
                        : variables->node_rank <= 0 ? variables->local_rank
                                                    : -1;
        size = RS_MAX(size, variables->size);
    }
    return have_places(numbering) ? size : -1;
}

static int place_by_communicator(const struct numbering *numbering, bool *has_several_places) {
    RS_EACH_SHARED_COMMUNICATOR (world, &numbering->workers.items[0].first->claim) {
        *has_several_places = false;
        RS_VECTOR_EACH (worker, &numbering->workers) {
            const struct rs_claimed_communicator *own =
                same_communicator(&worker->first->claim, world);
            worker->place = own ? own->place : -1;
            *has_several_places |= own && own->places > 1;
        }
        if (have_places(numbering))
            return *has_several_places ? 0 : world->size;
    }
    return -1;
}

static int in_order(struct worker *const *one, struct worker *const *other) {
    const struct rs_listed_spool *a = (*one)->first, *b = (*other)->first;
    int order = RS_COMPARE((*one)->place, (*other)->place);
    order =
        order ? order : RS_COMPARE(a->claim.variables.rendezvous, b->claim.variables.rendezvous);
    order = order ? order : by_variables(&a->claim.variables, &b->claim.variables);
    order = order ? order : RS_COMPARE(a->family, b->family);
    order = order ? order : RS_COMPARE(a->birth, b->birth);
    return order ? order : RS_COMPARE(a->pid, b->pid);
}

static rs_status close_up(const struct numbering *numbering) {
    RS_VECTOR(struct worker *) order = {0};
    rs_status status = RS_OK;
    RS_VECTOR_EACH (worker, &numbering->workers)
        status = status == RS_OK ? rs_vector_push(&order, worker) : status;
    rs_vector_sort(&order, in_order);
    for (size_t i = 0; i < order.count; i++)
        order.items[i]->place = (int64_t)i;
    rs_vector_free(&order);
    return status;
}

static rs_status give_ranks(struct numbering *numbering, const char **source) {
    bool has_gaps = false;
    int size = place_by_variables(numbering);
    *source = RS_RANKS_FROM_VARIABLES;
    if (size < 0) {
        size = place_by_communicator(numbering, &has_gaps);
        *source = size < 0 ? RS_RANKS_FROM_ORDER : RS_RANKS_FROM_NCCL;
    }
    RS_VECTOR_EACH (worker, &numbering->workers)
        worker->place = size < 0 ? 0 : worker->place;
    if ((size < 0 || has_gaps) && close_up(numbering) != RS_OK)
        return RS_FAILED;
    RS_VECTOR_EACH (worker, &numbering->workers) {
        worker->rank = (int)RS_MIN(worker->place, RS_MOST_RANKS);
        size = RS_MAX(size, worker->rank + 1);
    }
    size_t numbered = numbering->workers.count;
    size = RS_MIN(size, RS_MOST_RANKS + 1);
    place_helpers(numbering);
    for (size_t i = numbered; i < numbering->workers.count; i++)
        numbering->workers.items[i].rank = size++;
    RS_VECTOR_EACH (found, numbering->spools) {
        const struct worker *worker = numbering->worker_of[found - numbering->spools->items];
        found->rank = worker->rank;
        found->is_root = worker->first == found;
        found->world_size = size;
    }
    return RS_OK;
}

static int by_start(const struct rs_listed_spool *a, const struct rs_listed_spool *b) {
    return a->claim.start_unix_ns != b->claim.start_unix_ns
               ? RS_COMPARE(a->claim.start_unix_ns, b->claim.start_unix_ns)
               : strcmp(a->path, b->path);
}

static rs_status number(struct numbering *numbering, const char **source) {
    rs_spool_list *spools = numbering->spools;
    numbering->worker_of = rs_allocate(spools->count, sizeof(struct worker *));
    if (!numbering->worker_of || rs_vector_reserve(&numbering->workers, spools->count) != RS_OK)
        return RS_FAILED;
    rs_vector_sort(spools, by_start);
    RS_VECTOR_EACH (found, spools) {
        struct rs_map_slot *slot =
            rs_map_insert(&numbering->by_process, process_key(found, found->pid));
        if (!slot)
            return rs_fail_memory();
        slot->value.number = found->pid ? (uint64_t)(found - spools->items) + 1 : 0;
    }
    find_launchers(numbering);
    find_workers(numbering);
    if (numbering->workers.count && !are_trees_ranks(spools, numbering))
        return give_ranks(numbering, source);
    RS_VECTOR_EACH (found, spools)
        found->is_launcher = false;
    return RS_OK;
}

rs_status rs_workers_number(rs_spool_list *spools, const char **source) {
    *source = NULL;
    if (are_trees_ranks(spools, NULL))
        return RS_OK;
    struct numbering numbering = {.spools = spools};
    rs_status status = number(&numbering, source);
    rs_vector_free(&numbering.workers);
    rs_map_free(&numbering.by_process);
    free((void *)numbering.worker_of);
    rs_spool_list_sort(spools);
    return status;
}
