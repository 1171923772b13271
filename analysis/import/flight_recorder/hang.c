/* PyTorch's Flight Recorder: makes a killed job of the ranks' dumps. A dump lists only the last
 * operations, or only the unfinished ones. So where a rank has come to in a series is also stated
 * by a row without a function. */
#include "analysis/import/common/communicators.h"
#include "analysis/import/common/readers.h"
#include "analysis/import/flight_recorder/dump.h"
#include "analysis/support/allocation.h"
#include "analysis/support/progress.h"

/* Two ranks that number their messages alike are never further apart than this. */
enum { MOST_MESSAGE_LEAD = 1024 };

struct member {
    struct rs_flight_dump *dump;
    int32_t number; /* of the group, in that */
};

struct group {
    RS_VECTOR(int32_t) ranks;
    bool is_listed;
    struct rs_map places;             /* by rank */
    RS_VECTOR(struct member) members; /* by place; without a dump where it has none */
    int64_t fewest;                   /* collectives that a member with a dump has launched */
};

struct job {
    RS_VECTOR(struct group) groups;
    struct rs_map numbers;
    struct rs_span time;
};

static struct rs_dumped_group *view_of(const struct member *member) {
    return &member->dump->groups.items[member->number];
}

static int32_t add_rank(struct group *group, int32_t rank) {
    const int32_t *known = RS_ITEM_AT(&group->places, rs_map_key32(rank), &group->ranks, rank);
    while (group->members.count < group->ranks.count)
        RS_PUSH(&group->members, (struct member){0});
    return (int32_t)(known - group->ranks.items);
}

static struct group *group_of(struct job *job, const struct rs_dumped_group *view) {
    return RS_ITEM_AT(&job->numbers, view->identity, &job->groups, (struct group){0});
}

static rs_status join_groups(struct job *job, struct rs_flight_dump *dump) {
    int32_t rank = dump->process->rank;
    RS_VECTOR_EACH (view, &dump->groups) {
        struct group *group = group_of(job, view);
        for (size_t i = 0; !group->is_listed && i < view->ranks.count; i++)
            add_rank(group, view->ranks.items[i]);
        group->is_listed |= view->ranks.count > 0;
        rs_vector_free(&view->ranks);
        if (group->is_listed && !rs_map_find(&group->places, rs_map_key32(rank)))
            return rs_fail("its name ends with rank %d, which is not in its own groups", rank);
        int32_t place = add_rank(group, rank);
        group->members.items[place] = (struct member){dump, (int32_t)(view - dump->groups.items)};
    }
    return RS_OK;
}

static void state_place(const struct job *job, const struct member *member, int8_t event,
                        int32_t peer, int32_t tag, int64_t last) {
    struct rs_nccl_record row = {job->time.start - 1,
                                 .event = event,
                                 .flags = RS_CALL_HISTORY,
                                 .comm = member->number,
                                 .sequence = (int32_t)last,
                                 .bytes = -1,
                                 .peer = peer,
                                 .tag = tag};
    if (last >= 0)
        RS_SPOOL_ROW(&member->dump->process->spool, nccl, &row);
}

/* A member without entries has finished all that it launched. */
static void count_operations(const struct job *job, struct group *group) {
    int64_t most = 0, first_pending = INT64_MAX;
    bool ends_with_message = false;
    RS_VECTOR_EACH (member, &group->members) {
        const struct rs_dumped_group *view = member->dump ? view_of(member) : NULL;
        if (!view || !view->has_entries)
            continue;
        most = RS_MAX(most, view->collectives);
        first_pending =
            view->first_pending ? RS_MIN(first_pending, view->first_pending) : first_pending;
        ends_with_message |= view->ends_with_message;
    }
    group->fewest = most;
    RS_VECTOR_EACH (member, &group->members) {
        if (!member->dump)
            continue;
        struct rs_dumped_group *view = view_of(member);
        if (!view->has_entries) {
            bool counts = view->status >= 0 && !ends_with_message;
            view->collectives = RS_MIN(counts ? view->status : first_pending - 1, most);
            view->messages = ends_with_message ? view->status : -1;
        }
        group->fewest = RS_MIN(group->fewest, view->collectives);
        if (most && (!view->has_entries || view->ends_with_message))
            state_place(job, member, RS_EVENT_COLLECTIVE, -1, -1, view->collectives);
    }
}

struct end {
    const struct group *group;
    int32_t sender, receiver; /* places */
    struct rs_pending_message message;
};
typedef RS_VECTOR(struct end) end_list;

static int32_t own_place(const struct end *end) {
    return end->message.row.event == RS_EVENT_SENT ? end->sender : end->receiver;
}

static int by_channel(const struct end *a, const struct end *b) {
    return a->group != b->group         ? RS_COMPARE(a->group, b->group)
           : a->sender != b->sender     ? RS_COMPARE(a->sender, b->sender)
           : a->receiver != b->receiver ? RS_COMPARE(a->receiver, b->receiver)
                                        : RS_COMPARE(a->message.number, b->message.number);
}

/* Two ranks that talk only to each other give a message one number. Then it shows that the peer is
 * past it. */
static bool is_done_by_peer(const struct end *end) {
    const struct member *own = &end->group->members.items[own_place(end)];
    const struct member *peer = &end->group->members.items[end->message.row.peer];
    if (!peer->dump || view_of(own)->only_peer != end->message.row.peer ||
        (view_of(peer)->only_peer != own_place(end) && view_of(peer)->only_peer != RS_NO_PEER))
        return false;
    int64_t lead = view_of(peer)->messages - end->message.number;
    RS_VECTOR_EACH (other, &peer->dump->pending)
        if (other->row.comm == peer->number && other->number <= end->message.number)
            return false;
    return lead >= 0 && lead <= MOST_MESSAGE_LEAD;
}

static end_list list_ends(struct job *job, struct rs_flight_dump *dumps, size_t count) {
    end_list ends = {0};
    for (struct rs_flight_dump *dump = dumps; dump < dumps + count; dump++) {
        RS_VECTOR_EACH (message, &dump->pending) {
            struct group *group = group_of(job, &dump->groups.items[message->row.comm]);
            int32_t own = add_rank(group, dump->process->rank), peer = message->row.peer;
            bool sends = message->row.event == RS_EVENT_SENT;
            struct end end = {group, sends ? own : peer, sends ? peer : own, *message};
            if (group->is_listed && (size_t)peer < group->ranks.count &&
                group->members.items[own].dump == dump && !is_done_by_peer(&end))
                RS_PUSH(&ends, end);
            else
                RS_SPOOL_ROW(&dump->process->spool, nccl, &message->row);
        }
    }
    rs_vector_sort(&ends, by_channel);
    return ends;
}

/* A channel's unfinished sends and receives belong together in their order. */
static void number_messages(struct job *job, struct rs_flight_dump *dumps, size_t count) {
    end_list ends = list_ends(job, dumps, count);
    int64_t next[2] = {0};
    RS_VECTOR_EACH (end, &ends) {
        const struct member *members = end->group->members.items;
        struct rs_nccl_record *row = &end->message.row;
        row->tag = (int32_t)((end->sender * (int64_t)end->group->ranks.count + end->receiver) &
                             RS_COUNTER_MASK);
        if (end == ends.items || end[-1].group != end->group || end[-1].sender != end->sender ||
            end[-1].receiver != end->receiver) {
            next[0] = next[1] = end->message.number;
            if (members[end->sender].dump)
                state_place(job, &members[end->sender], RS_EVENT_SENT, end->receiver, row->tag,
                            next[0] - 1);
            if (members[end->receiver].dump)
                state_place(job, &members[end->receiver], RS_EVENT_RECEIVED, end->sender, row->tag,
                            next[0] - 1);
        }
        row->sequence = (int32_t)(next[row->event == RS_EVENT_SENT]++ & RS_COUNTER_MASK);
        RS_SPOOL_ROW(&members[own_place(end)].dump->process->spool, nccl, row);
    }
    rs_vector_free(&ends);
}

static void end_dump(struct job *job, struct rs_flight_dump *dump) {
    struct rs_imported_process *process = dump->process;
    RS_VECTOR_EACH (view, &dump->groups) {
        struct group *group = group_of(job, view);
        struct rs_membership membership = {view->identity, (int32_t)group->ranks.count,
                                           add_rank(group, process->rank), .is_nccl = true};
        rs_define_communicator(&process->spool, (int32_t)(view - dump->groups.items), &membership,
                               group->ranks.items);
    }
    /* A collective that a member has never launched can only have timed out. */
    RS_VECTOR_EACH (row, &dump->retired) {
        if (row->sequence > group_of(job, &dump->groups.items[row->comm])->fewest)
            row->flags |= RS_CALL_PENDING;
        RS_SPOOL_ROW(&process->spool, nccl, row);
    }
    if (dump->last_frame >= 0)
        RS_SPOOL_ROW(&process->spool, stacks,
                     &((struct rs_stacks_record){job->time.end, .frame = dump->last_frame}));
    rs_spool_cover(&process->spool, (struct rs_span){job->time.start - 1, job->time.end + 1});
    process->is_cut_short = true;
    process->lacks |= RS_LACKS_DUMP_TIME;
    rs_import_rest(process);
}

static void make_job(struct job *job, struct rs_flight_dump *dumps, size_t count) {
    int32_t world_size = 0;
    for (struct rs_flight_dump *dump = dumps; dump < dumps + count; dump++) {
        struct rs_spool_writer *spool = &dump->process->spool;
        RS_VECTOR_EACH (message, &dump->pending)
            rs_spool_cover(spool, (struct rs_span){message->row.start, message->row.start});
        RS_VECTOR_EACH (row, &dump->retired)
            rs_spool_cover(spool, (struct rs_span){row->start, row->start});
        job->time.start =
            spool->time.end ? RS_MIN(job->time.start, spool->time.start) : job->time.start;
        job->time.end = RS_MAX(job->time.end, spool->time.end);
    }
    job->time.start = RS_MAX(RS_MIN(job->time.start, job->time.end), 1);
    RS_VECTOR_EACH (group, &job->groups) {
        count_operations(job, group);
        RS_VECTOR_EACH (rank, &group->ranks)
            world_size = RS_MAX(world_size, *rank + (*rank < INT32_MAX));
    }
    number_messages(job, dumps, count);
    for (struct rs_flight_dump *dump = dumps; dump < dumps + count; dump++) {
        dump->process->world_size = world_size;
        end_dump(job, dump);
    }
}

rs_status rs_read_flight_recorder(struct rs_imported_job *imported, char *const *paths,
                                  size_t count) {
    struct rs_flight_dump *dumps = RS_NEW(struct rs_flight_dump, count);
    struct job job = {.time = {INT64_MAX, 1}};
    rs_status status = RS_OK;
    for (size_t i = 0; i < count && status == RS_OK; i++) {
        rs_progress("reading", i, count);
        if (rs_flight_dump_read(imported, paths[i], &dumps[i]) != RS_OK ||
            join_groups(&job, &dumps[i]) != RS_OK)
            status = rs_fail("cannot import %s: %s", paths[i], rs_failure());
    }
    if (status == RS_OK)
        make_job(&job, dumps, count);
    for (size_t i = 0; i < count; i++)
        rs_flight_dump_free(&dumps[i]);
    RS_VECTOR_EACH (group, &job.groups) {
        rs_vector_free(&group->ranks);
        rs_vector_free(&group->members);
        rs_map_free(&group->places);
    }
    rs_vector_free(&job.groups);
    rs_map_free(&job.numbers);
    free(dumps);
    return status;
}
