#include "analysis/export/otf2/messages.h"

#include "analysis/support/allocation.h"
#include "base/hash.h"

#include <fnmatch.h>
#include <string.h>

struct rs_otf2_message rs_otf2_message_in(const struct rs_scanner *rows, int32_t rank,
                                          int32_t function) {
    struct rs_message_columns at = rs_message_columns_of(rows->table);
    return (struct rs_otf2_message){rs_scanner_get(rows, at.event),
                                    rs_scanner_get(rows, at.comm),
                                    rs_scanner_get(rows, at.sequence),
                                    rs_scanner_get(rows, at.peer),
                                    rs_scanner_get(rows, at.tag),
                                    rs_scanner_get(rows, at.bytes),
                                    rs_scanner_get(rows, rows->table == rs_table_mpi
                                                             ? (int)rs_mpi_request
                                                             : rs_requests_request),
                                    rank,
                                    function};
}

static uint64_t key_of(const struct rs_otf2_message *message) {
    bool sends = message->event == RS_EVENT_SENT, joins = message->event == RS_EVENT_COLLECTIVE;
    const int64_t parts[] = {message->comm, message->sequence, joins ? -1 : message->tag,
                             joins   ? -1
                             : sends ? message->rank
                                     : message->peer,
                             joins   ? -1
                             : sends ? message->peer
                                     : message->rank};
    return rs_hash_bytes(0, parts, sizeof parts) | 1;
}

static const int64_t *members_of(const struct rs_trace *trace, int64_t comm, int64_t *size) {
    *size = RS_JOB(trace, communicators, size)[comm];
    return RS_JOB(trace, members, rank) + RS_JOB(trace, communicators, first_member)[comm];
}

/* Windows, files and intercommunicators have no such events. */
static bool is_plain(const struct rs_trace *trace, int64_t comm, bool *is_world) {
    int64_t size;
    const int64_t *members = members_of(trace, comm, &size);
    const char *kind = trace->strings[RS_JOB(trace, communicators, kind)[comm]];
    bool ok = !RS_JOB(trace, communicators, remote_size)[comm] && strcmp(kind, "window") != 0 &&
              strcmp(kind, "file") != 0 && strcmp(kind, RS_NCCL_COMMUNICATOR) != 0;
    *is_world = ok && (size_t)size == trace->rank_count;
    for (int64_t i = 0; i < size; i++) {
        ok &= members[i] >= 0;
        *is_world &= members[i] == i;
    }
    return ok;
}

static void number_communicators(struct rs_otf2_messages *messages) {
    struct rs_otf2_archive *archive = messages->archive;
    RS_PUSH(&archive->comms, -1);
    for (int64_t comm = 0, size; comm < archive->trace->row_count[rs_table_communicators]; comm++) {
        bool is_world;
        if (!is_plain(archive->trace, comm, &is_world))
            continue;
        is_world &= *archive->comms.items < 0;
        if (is_world)
            *archive->comms.items = comm;
        else
            RS_PUSH(&archive->comms, comm);
        rs_map_at(&archive->comm_numbers, rs_map_key32(comm))->number =
            is_world ? 0 : archive->comms.count - 1;
        const int64_t *members = members_of(archive->trace, comm, &size);
        for (int64_t place = 0; place < size; place++)
            rs_map_at(&messages->places, rs_map_key32(comm) << 32 | (uint32_t)members[place])
                ->number = (uint64_t)place;
    }
}

void rs_otf2_messages_open(struct rs_otf2_archive *archive, struct rs_otf2_messages *messages) {
    *messages = (struct rs_otf2_messages){.archive = archive};
    number_communicators(messages);
    const enum rs_table_id tables[] = {rs_table_mpi, rs_table_requests};
    for (size_t i = 0; i < RS_COUNT_OF(tables); i++) {
        struct rs_scanner rows =
            rs_scanner_of(archive->trace, tables[i], RS_ALL_BITS, &archive->status);
        for (size_t rank = 0; rank < archive->trace->rank_count; rank++) {
            RS_SCAN (&rows, rank) {
                struct rs_otf2_message message = rs_otf2_message_in(&rows, (int32_t)rank, 0);
                if (message.sequence >= 0 && message.event != RS_EVENT_POSTED && message.event &&
                    message.event <= RS_EVENT_COLLECTIVE)
                    rs_map_at(&messages->ends, key_of(&message))->number++;
            }
        }
        rs_scanner_free(&rows);
    }
}

struct envelope {
    OTF2_CommRef comm;
    uint32_t place, members;
};

/* False if the operation is left out. */
static bool address(const struct rs_otf2_messages *messages, const struct rs_otf2_message *message,
                    struct envelope *envelope) {
    const struct rs_otf2_archive *archive = messages->archive;
    const struct rs_map_slot *comm =
        rs_map_find(&archive->comm_numbers, rs_map_key32(message->comm));
    const struct rs_map_slot *ends = rs_map_find(&messages->ends, key_of(message));
    if (message->comm < 0 || !comm || !ends)
        return false;
    const struct rs_map_slot *place =
        rs_map_find(&messages->places, rs_map_key32(message->comm) << 32 | (uint32_t)message->peer);
    *envelope =
        (struct envelope){(uint32_t)comm->value.number,
                          place ? (uint32_t)place->value.number : OTF2_COLLECTIVE_ROOT_NONE,
                          (uint32_t)RS_JOB(archive->trace, communicators, size)[message->comm]};
    return message->event == RS_EVENT_COLLECTIVE ? ends->value.number == envelope->members
                                                 : ends->value.number == 2 && place;
}

/* OTF2's sizes are sums over all partners. */
enum spread { NONE, FROM_ROOT, TO_ROOT, TO_ALL, AS_IS };

struct collective {
    const char *pattern;
    OTF2_CollectiveOp operation;
    enum spread spread;
};

static const struct collective *collective_of(const struct rs_otf2_messages *messages,
                                              const struct rs_otf2_message *message) {
    static const struct collective all[] = {
        {"MPI_?(I)Allreduce", OTF2_COLLECTIVE_OP_ALLREDUCE, TO_ALL},
        {"MPI_?(I)Barrier", OTF2_COLLECTIVE_OP_BARRIER, NONE},
        {"MPI_?(I)Bcast", OTF2_COLLECTIVE_OP_BCAST, FROM_ROOT},
        {"MPI_?(I)Reduce", OTF2_COLLECTIVE_OP_REDUCE, TO_ROOT},
        {"MPI_?(I)Gather", OTF2_COLLECTIVE_OP_GATHER, TO_ROOT},
        {"MPI_?(I)Gatherv", OTF2_COLLECTIVE_OP_GATHERV, TO_ROOT},
        {"MPI_?(I)Scatter", OTF2_COLLECTIVE_OP_SCATTER, FROM_ROOT},
        {"MPI_?(I)Scatterv", OTF2_COLLECTIVE_OP_SCATTERV, FROM_ROOT},
        {"MPI_?(I)Allgather", OTF2_COLLECTIVE_OP_ALLGATHER, TO_ALL},
        {"MPI_?(I)Allgatherv", OTF2_COLLECTIVE_OP_ALLGATHERV, TO_ALL},
        {"MPI_?(I)Alltoall", OTF2_COLLECTIVE_OP_ALLTOALL, AS_IS},
        {"MPI_?(I)Alltoallv", OTF2_COLLECTIVE_OP_ALLTOALLV, AS_IS},
        {"MPI_?(I)Alltoallw", OTF2_COLLECTIVE_OP_ALLTOALLW, AS_IS},
        {"MPI_?(I)Reduce_scatter", OTF2_COLLECTIVE_OP_REDUCE_SCATTER, AS_IS},
        {"MPI_?(I)Reduce_scatter_block", OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK, AS_IS},
        {"MPI_?(I)Scan", OTF2_COLLECTIVE_OP_SCAN, AS_IS},
        {"MPI_?(I)Exscan", OTF2_COLLECTIVE_OP_EXSCAN, AS_IS},
        {"MPI_@(Comm_@(dup*|split*|create)|Cart_*|*raph_create*)", OTF2_COLLECTIVE_OP_CREATE_HANDLE,
         NONE},
        {"MPI_Comm_free", OTF2_COLLECTIVE_OP_DESTROY_HANDLE, NONE}};
    const char *function = messages->archive->trace->strings[message->function];
    for (size_t i = 0; i < RS_COUNT_OF(all); i++)
        if (fnmatch(all[i].pattern, function, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return &all[i];
    return NULL;
}

static void end_collective(const struct rs_otf2_messages *messages, OTF2_EvtWriter *out,
                           OTF2_TimeStamp time, const struct rs_otf2_message *message) {
    struct envelope to;
    const struct collective *kind = collective_of(messages, message);
    if (!kind || !address(messages, message, &to))
        return;
    uint64_t own = kind->spread == NONE ? 0 : (uint64_t)RS_MAX(message->bytes, 0);
    uint64_t all = own * to.members, of_root = message->peer == message->rank ? all : 0;
    uint64_t sent = kind->spread == TO_ALL ? all : kind->spread == FROM_ROOT ? of_root : own;
    uint64_t received = kind->spread == TO_ALL ? all : kind->spread == TO_ROOT ? of_root : own;
    if (message->request < 0)
        OTF2_EvtWriter_MpiCollectiveEnd(out, NULL, time, kind->operation, to.comm, to.place, sent,
                                        received);
    else
        OTF2_EvtWriter_NonBlockingCollectiveComplete(out, NULL, time, kind->operation, to.comm,
                                                     to.place, sent, received,
                                                     (uint64_t)message->request);
}

static uint64_t request_key(const struct rs_otf2_message *message) {
    return rs_map_key32(message->request);
}

void rs_otf2_begin_message(struct rs_otf2_messages *messages, OTF2_EvtWriter *out,
                           OTF2_TimeStamp time, const struct rs_otf2_message *message) {
    struct envelope to;
    uint64_t request = (uint64_t)message->request, bytes = (uint64_t)RS_MAX(message->bytes, 0);
    bool is_later = message->request >= 0;
    if (message->event == RS_EVENT_POSTED && is_later) {
        OTF2_EvtWriter_MpiIrecvRequest(out, NULL, time, request);
    } else if (message->event == RS_EVENT_SENT && address(messages, message, &to)) {
        if (is_later)
            OTF2_EvtWriter_MpiIsend(out, NULL, time, to.place, to.comm, (uint32_t)message->tag,
                                    bytes, request);
        else
            OTF2_EvtWriter_MpiSend(out, NULL, time, to.place, to.comm, (uint32_t)message->tag,
                                   bytes);
    } else if (message->event == RS_EVENT_COLLECTIVE && collective_of(messages, message) &&
               address(messages, message, &to)) {
        if (is_later)
            OTF2_EvtWriter_NonBlockingCollectiveRequest(out, NULL, time, request);
        else
            OTF2_EvtWriter_MpiCollectiveBegin(out, NULL, time);
    } else {
        return;
    }
    if (is_later)
        *RS_ITEM_AT(&messages->open_numbers, request_key(message), &messages->open, *message) =
            *message;
}

void rs_otf2_end_message(struct rs_otf2_messages *messages, OTF2_EvtWriter *out,
                         OTF2_TimeStamp time, const struct rs_otf2_message *message) {
    bool ends_request = message->event == RS_EVENT_RECEIVED || message->event > RS_EVENT_COLLECTIVE;
    const struct rs_map_slot *slot =
        ends_request && message->request >= 0
            ? rs_map_find(&messages->open_numbers, request_key(message))
            : NULL;
    struct rs_otf2_message begun = {.event = RS_EVENT_NONE};
    if (slot && messages->open.items[slot->value.number - 1].rank == message->rank) {
        begun = messages->open.items[slot->value.number - 1];
        messages->open.items[slot->value.number - 1].event = RS_EVENT_NONE;
    }
    struct envelope from;
    uint64_t request = (uint64_t)message->request, bytes = (uint64_t)RS_MAX(message->bytes, 0);
    if (message->event == RS_EVENT_RECEIVED && address(messages, message, &from)) {
        if (begun.event == RS_EVENT_POSTED)
            OTF2_EvtWriter_MpiIrecv(out, NULL, time, from.place, from.comm, (uint32_t)message->tag,
                                    bytes, request);
        else
            OTF2_EvtWriter_MpiRecv(out, NULL, time, from.place, from.comm, (uint32_t)message->tag,
                                   bytes);
    } else if (begun.event == RS_EVENT_POSTED) {
        OTF2_EvtWriter_MpiRequestCancelled(out, NULL, time, request);
    } else if (begun.event == RS_EVENT_SENT) {
        OTF2_EvtWriter_MpiIsendComplete(out, NULL, time, request);
    } else if (begun.event == RS_EVENT_COLLECTIVE) {
        end_collective(messages, out, time, &begun);
    } else if (message->event == RS_EVENT_COLLECTIVE && message->request < 0) {
        end_collective(messages, out, time, message);
    }
}

void rs_otf2_messages_close(struct rs_otf2_messages *messages) {
    rs_map_free(&messages->ends);
    rs_map_free(&messages->places);
    rs_map_free(&messages->open_numbers);
    rs_vector_free(&messages->open);
}
