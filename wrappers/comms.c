#include "wrappers/comms.h"

#include "runtime/journal.h"
#include "wrappers/call_sums.h"
#include "wrappers/channels.h"

#include <pthread.h>

/* World ranks. An intercommunicator's groups are in an order on which both sides agree. */
struct rs_members {
    atomic_int references;
    int32_t first_size, second_size;
    int32_t ranks[];
};

atomic_uint_fast64_t rs_comms_epoch = 1;
int32_t rs_world_rank;

static struct rs_comm nothing = {.number = -1, .rank = -1, .references = 1};

/* The lock is never held across an MPI call. */
static struct {
    pthread_mutex_t lock;
    struct rs_map by_handle, uses;
    int32_t count;
    MPI_Group world_group;
    bool has_world;
} comms = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int group_size(MPI_Group group) {
    int size = 0;
    if (group)
        rs_pmpi.Group_size(group, &size);
    return size;
}

/* MPI_UNDEFINED for a process that is not there. Open MPI searches `within` from its start. */
static int rank_within(MPI_Group within, MPI_Group group, int rank) {
    int found = MPI_UNDEFINED;
    rs_pmpi.Group_translate_ranks(group, 1, &rank, within, &found);
    return found;
}

static bool is_world_rank(MPI_Group group, int rank, int guess) {
    MPI_Group alone = 0;
    if (guess < 0 || guess >= group_size(comms.world_group) ||
        rs_pmpi.Group_incl(comms.world_group, 1, &guess, &alone) != MPI_SUCCESS)
        return false;
    bool is_right = rank_within(alone, group, rank) == 0;
    rs_pmpi.Group_free(&alone);
    return is_right;
}

/* Members mostly follow each other at a stride, and checking that spares a search of the world. */
static void translate(MPI_Group group, int32_t *world_ranks) {
    for (int i = 0, size = group_size(group); i < size; i++) {
        int guess = i < 2 ? i : 2 * world_ranks[i - 1] - world_ranks[i - 2];
        int found = group == comms.world_group || is_world_rank(group, i, guess)
                        ? guess
                        : rank_within(comms.world_group, group, i);
        world_ranks[i] = found == MPI_UNDEFINED ? -1 : found;
    }
}

/* Another world's comes last. */
static uint32_t leader(MPI_Group group) {
    return (uint32_t)(group_size(group) ? rank_within(comms.world_group, group, 0) : MPI_UNDEFINED);
}

/* Fills in everything that follows from the groups. */
static bool read_members(MPI_Comm handle, struct rs_comm *comm) {
    MPI_Group local = 0, remote = 0;
    int inter = 0;
    rs_pmpi.Comm_test_inter(handle, &inter);
    rs_pmpi.Comm_rank(handle, &comm->rank);
    rs_pmpi.Comm_group(handle, &local);
    if (inter)
        rs_pmpi.Comm_remote_group(handle, &remote);
    bool remote_first = inter && leader(remote) < leader(local);
    MPI_Group first = remote_first ? remote : local, second = remote_first ? local : remote;

    size_t count = (size_t)group_size(first) + (size_t)group_size(second);
    struct rs_members *members =
        rs_callers_check(malloc(sizeof *members + count * sizeof(int32_t)));
    if (members) {
        translate(first, members->ranks);
        translate(second, members->ranks + group_size(first));
        atomic_init(&members->references, 1);
        members->first_size = group_size(first);
        members->second_size = group_size(second);
        comm->members = members;
        comm->inter = inter;
        comm->size = group_size(local);
        comm->peer_count = group_size(inter ? remote : local);
        comm->peers = members->ranks + (inter && !remote_first ? members->first_size : 0);
    }
    if (remote)
        rs_pmpi.Group_free(&remote);
    if (local)
        rs_pmpi.Group_free(&local);
    return members != NULL;
}

static size_t member_bytes(const struct rs_members *members) {
    return ((size_t)members->first_size + (size_t)members->second_size) * sizeof(int32_t);
}

static uint64_t hash_members(uint64_t seed, const struct rs_members *members) {
    return rs_hash_bytes(rs_hash_combine(seed, (uint64_t)members->first_size), members->ranks,
                         member_bytes(members));
}

/* Journals the object, and files it under its handle if it has one. */
static struct rs_comm *publish(struct rs_comm *comm, const void *handle, const char *kind) {
    comm->references = 1;
    comm->neighbours = -1;
    rs_call_sums_note_group(comm->members->first_size);
    struct rs_communicator_definition definition = {.identity = comm->identity,
                                                    .kind = rs_journal_string(kind),
                                                    .size = comm->members->first_size,
                                                    .remote_size = comm->members->second_size};
    pthread_mutex_lock(&comms.lock);
    comm->number = comms.count++;
    rs_journal_put_parts(RS_RECORD_COMMUNICATOR, &definition, sizeof definition,
                         comm->members->ranks, member_bytes(comm->members));
    struct rs_map_slot *slot =
        handle ? rs_callers_check(rs_map_insert(&comms.by_handle, (uintptr_t)handle)) : NULL;
    struct rs_comm *stale = slot ? slot->value.pointer : NULL;
    if (slot)
        slot->value.pointer = comm;
    pthread_mutex_unlock(&comms.lock);
    if (handle)
        rs_comms_epoch++;
    if (stale)
        rs_comm_drop(stale);
    return comm;
}

static struct rs_comm *inspect(MPI_Comm handle) {
    struct rs_comm *comm = rs_is_comm(handle) ? rs_callers_check(calloc(1, sizeof *comm)) : NULL;
    if (comm && read_members(handle, comm))
        return comm;
    free(comm);
    return NULL;
}

int64_t rs_comms_count_use(uint64_t key) {
    pthread_mutex_lock(&comms.lock);
    struct rs_map_slot *slot = rs_callers_check(rs_map_insert(&comms.uses, key | 1));
    int64_t before = slot ? (int64_t)slot->value.number++ : -1;
    pthread_mutex_unlock(&comms.lock);
    return before;
}

/* Every member takes part in each creation with these members and this salt, so all count alike. */
static struct rs_comm *create_among(MPI_Comm handle, uint64_t salt, bool identified) {
    struct rs_comm *comm = inspect(handle);
    if (!comm)
        return &nothing;
    uint64_t key = hash_members(rs_hash_combine(salt, identified), comm->members);
    comm->identity = rs_hash_combine(key, (uint64_t)rs_comms_count_use(key));
    comm->identified = identified;
    return publish(comm, RS_KEY(handle), "communicator");
}

void rs_comm_create_among(MPI_Comm handle, uint64_t salt) {
    create_among(handle, salt, true);
}

void rs_comm_create(struct rs_comm *parent, MPI_Comm handle, int32_t sequence) {
    struct rs_comm *comm = inspect(handle);
    if (!comm)
        return;
    comm->identity =
        hash_members(rs_hash_combine(parent->identity, (uint64_t)sequence), comm->members);
    comm->identified = parent->identified;
    publish(comm, RS_KEY(handle), "communicator");
}

struct rs_comm *rs_comm_derive(struct rs_comm *parent, const void *handle, const char *kind,
                               int64_t salt) {
    struct rs_comm *comm = parent->members ? rs_callers_check(malloc(sizeof *comm)) : NULL;
    if (!comm) {
        rs_comm_hold(&nothing);
        return &nothing;
    }
    *comm = (struct rs_comm){
        .identity = rs_hash_text(rs_hash_combine(parent->identity, (uint64_t)salt), kind),
        .rank = parent->rank,
        .size = parent->size,
        .peer_count = parent->peer_count,
        .peers = parent->peers,
        .members = parent->members,
        .inter = parent->inter,
        .identified = parent->identified};
    comm->members->references++;
    return publish(comm, handle, kind);
}

void rs_comms_set_world(MPI_Group world) {
    if (comms.world_group)
        rs_pmpi.Group_free(&comms.world_group);
    comms.world_group = world;
    if (world)
        rs_pmpi.Group_rank(world, &rs_world_rank);
}

void rs_comms_start(void) {
    MPI_Group world = 0;
    rs_pmpi.Comm_group(MPI_COMM_WORLD, &world);
    rs_comms_set_world(world);
    comms.has_world = true;
    rs_comm_create_among(MPI_COMM_WORLD, 0);
    /* MPI_COMM_SELF and a spawned world's parent are registered when first used. */
}

struct rs_comm *rs_comm_find(const void *handle, bool is_communicator) {
    pthread_mutex_lock(&comms.lock);
    struct rs_map_slot *slot = handle ? rs_map_find(&comms.by_handle, (uintptr_t)handle) : NULL;
    struct rs_comm *comm = slot ? slot->value.pointer : NULL;
    pthread_mutex_unlock(&comms.lock);
    if (comm || !is_communicator)
        return comm ? comm : &nothing;

    /* Two threads that meet the same new handle must end up with one object. */
    static pthread_mutex_t discovery = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&discovery);
    comm = rs_comm_find(handle, false);
    if (comm == &nothing) {
        MPI_Comm parent = 0, own = RS_COMM_OF_KEY(handle);
        if (comms.has_world)
            rs_pmpi.Comm_get_parent(&parent);
        comm = create_among(own, 1, own == MPI_COMM_SELF || own == parent);
    }
    pthread_mutex_unlock(&discovery);
    return comm;
}

void rs_comms_each(void (*visit)(struct rs_comm *comm)) {
    pthread_mutex_lock(&comms.lock);
    for (size_t i = 0; i < comms.by_handle.capacity; i++)
        if (comms.by_handle.slots[i].key)
            visit(comms.by_handle.slots[i].value.pointer);
    pthread_mutex_unlock(&comms.lock);
}

struct rs_comm *rs_comm_with_number(int32_t number) {
    struct rs_comm *found = &nothing;
    pthread_mutex_lock(&comms.lock);
    for (size_t i = 0; i < comms.by_handle.capacity; i++) {
        struct rs_comm *comm = comms.by_handle.slots[i].value.pointer;
        found = comms.by_handle.slots[i].key && comm->number == number ? comm : found;
    }
    pthread_mutex_unlock(&comms.lock);
    return found;
}

int rs_comm_neighbours(struct rs_comm *comm, MPI_Comm handle) {
    if (comm->neighbours >= 0)
        return comm->neighbours;
    int topology = MPI_UNDEFINED, count = 0, unused;
    rs_pmpi.Topo_test(handle, &topology);
    if (topology == MPI_CART && rs_pmpi.Cartdim_get(handle, &count) == MPI_SUCCESS)
        count *= 2;
    else if (topology == MPI_GRAPH)
        rs_pmpi.Graph_neighbors_count(handle, comm->rank, &count);
    else if (topology == MPI_DIST_GRAPH)
        rs_pmpi.Dist_graph_neighbors_count(handle, &unused, &count, &unused);
    return comm->neighbours = count;
}

/* Another thread may already have been given the same handle for a new object. */
void rs_comm_forget(struct rs_comm *comm, const void *handle) {
    pthread_mutex_lock(&comms.lock);
    struct rs_map_slot *slot = handle ? rs_map_find(&comms.by_handle, (uintptr_t)handle) : NULL;
    bool registered = slot && slot->value.pointer == comm;
    if (registered)
        rs_map_remove(&comms.by_handle, slot);
    pthread_mutex_unlock(&comms.lock);
    rs_comms_epoch++;
    if (registered)
        rs_comm_drop(comm);
}

void rs_comm_hold(struct rs_comm *comm) {
    rs_shared_take(&comm->lock);
    comm->references++;
    rs_shared_release(&comm->lock);
}

void rs_comm_drop(struct rs_comm *comm) {
    rs_shared_take(&comm->lock);
    bool last = --comm->references == 0;
    rs_shared_release(&comm->lock);
    if (last)
        rs_comm_destroy(comm);
}

void rs_comm_destroy(struct rs_comm *comm) {
    if (--comm->members->references == 0)
        free(comm->members);
    rs_channels_free(comm);
    free(comm);
}
