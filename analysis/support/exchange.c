#include "analysis/support/exchange.h"

#include <limits.h>
#include <string.h>

void rs_exchange_queue(struct rs_exchange *exchange, int member, const void *item) {
    if (!exchange->outboxes)
        exchange->outboxes = RS_NEW(rs_bytes, (size_t)exchange->team->size);
    rs_require(rs_bytes_append(&exchange->outboxes[member], item, exchange->item_size));
    exchange->queued += exchange->item_size;
}

/* Fills in where each member's items begin, and returns the bytes of all. */
static size_t lay_out(const int *counts, int *starts, size_t members, size_t item_size) {
    size_t total = 0;
    for (size_t i = 0; i < members; i++) {
        starts[i] = (int)total;
        total += (size_t)counts[i];
        rs_require(total <= INT_MAX ? RS_OK : RS_FAILED);
    }
    return total * item_size;
}

static MPI_Datatype type_of(size_t item_size) {
    MPI_Datatype type;
    MPI_Type_contiguous((int)item_size, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* `numbers` has four lists by member, and the first two say how many items go out and come in. */
static void swap_items(struct rs_exchange *exchange, int *numbers) {
    size_t members = (size_t)exchange->team->size, size = exchange->item_size;
    int *out = numbers, *in = out + members, *out_starts = in + members;
    int *in_starts = out_starts + members;
    size_t in_bytes = lay_out(in, in_starts, members, size);
    char *outbox = RS_NEW(char, lay_out(out, out_starts, members, size));
    for (size_t i = 0; exchange->outboxes && i < members; i++) {
        if (out[i])
            memcpy(outbox + (size_t)out_starts[i] * size, exchange->outboxes[i].items,
                   exchange->outboxes[i].count);
        rs_vector_free(&exchange->outboxes[i]);
    }
    exchange->queued = 0;
    char *inbox = RS_NEW(char, in_bytes);
    MPI_Datatype type = type_of(size);
    MPI_Alltoallv(outbox, out, out_starts, type, inbox, in, in_starts, type, exchange->team->comm);
    MPI_Type_free(&type);
    free(outbox);
    for (size_t at = 0; at < in_bytes; at += size)
        exchange->deliver(exchange->context, inbox + at);
    free(inbox);
}

bool rs_exchange_flush(struct rs_exchange *exchange) {
    size_t members = (size_t)exchange->team->size;
    if (members == 1)
        return false;
    int *numbers = RS_NEW(int, 4 * members), *out = numbers, *in = out + members;
    bool any = false;
    for (size_t i = 0; exchange->outboxes && i < members; i++) {
        out[i] = (int)RS_MIN(exchange->outboxes[i].count / exchange->item_size, INT_MAX);
        any |= out[i] > 0;
    }
    /* A member with nothing for anyone says -1, which spares a round to agree on the end. */
    for (size_t i = 0; !any && i < members; i++)
        out[i] = -1;
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, exchange->team->comm);
    for (size_t i = 0; i < 2 * members; i++) {
        any |= numbers[i] >= 0;
        numbers[i] = RS_MAX(numbers[i], 0);
    }
    if (any)
        swap_items(exchange, numbers);
    free(numbers);
    return any;
}

void rs_exchange_drain(struct rs_exchange *exchange) {
    while (rs_exchange_flush(exchange))
        continue;
}

void rs_exchange_free(struct rs_exchange *exchange) {
    for (int i = 0; exchange->outboxes && i < exchange->team->size; i++)
        rs_vector_free(&exchange->outboxes[i]);
    free(exchange->outboxes);
    exchange->outboxes = NULL;
}

void rs_exchange_join(const struct rs_team *team, void *items, size_t *count, size_t item_size) {
    if (team->size == 1)
        return;
    size_t members = (size_t)team->size;
    int own = (int)RS_MIN(*count, INT_MAX), *counts = RS_NEW(int, 2 * members);
    MPI_Gather(&own, 1, MPI_INT, counts, 1, MPI_INT, 0, team->comm);
    size_t bytes = lay_out(counts, counts + members, members, item_size);
    void *all = RS_NEW(char, bytes), *mine;
    memcpy(&mine, items, sizeof mine);
    MPI_Datatype type = type_of(item_size);
    MPI_Gatherv(mine, own, type, all, counts, counts + members, type, 0, team->comm);
    MPI_Type_free(&type);
    free(counts);
    free(mine);
    memcpy(items, &all, sizeof all);
    *count = bytes / item_size;
}
