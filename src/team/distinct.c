#include "team/distinct.h"

#include <limits.h>
#include <string.h>

enum { SENT_COUNTS, SENT_STARTS, RECEIVED_COUNTS, RECEIVED_STARTS, TRAFFIC_LISTS };

static int *list_of(const struct rs_distinct *distinct, int list) {
    return distinct->traffic + (size_t)list * (size_t)distinct->team->size;
}

/* In words of 8 bytes: to the members that the keys belong to, or back from them. */
static void exchange(const struct rs_distinct *distinct, const void *from, void *to, int words,
                     bool back) {
    if (distinct->team->size == 1) {
        memcpy(to, from, distinct->count * (size_t)words * sizeof(int64_t));
        return;
    }
    MPI_Datatype item;
    MPI_Type_contiguous(words, MPI_INT64_T, &item);
    MPI_Type_commit(&item);
    int out = back ? RECEIVED_COUNTS : SENT_COUNTS, in = back ? SENT_COUNTS : RECEIVED_COUNTS;
    MPI_Alltoallv(from, list_of(distinct, out), list_of(distinct, out + 1), item, to,
                  list_of(distinct, in), list_of(distinct, in + 1), item, distinct->team->comm);
    MPI_Type_free(&item);
}

static int64_t sum_up(const int *counts, int *starts, int size) {
    int64_t total = 0;
    for (int i = 0; i < size; total += counts[i++])
        starts[i] = (int)RS_MIN(total, INT_MAX);
    return total;
}

/* Keeps the items' order within each member's part. */
static rs_status plan_traffic(struct rs_distinct *distinct, const struct rs_key *keys) {
    const struct rs_team *team = distinct->team;
    int *counts = list_of(distinct, SENT_COUNTS), *starts = list_of(distinct, SENT_STARTS);
    int *received = list_of(distinct, RECEIVED_COUNTS);
    for (size_t i = 0; i < distinct->count; i++)
        distinct->slots[i] = (uint32_t)counts[keys[i].high % (uint64_t)team->size]++;
    sum_up(counts, starts, team->size);
    for (size_t i = 0; i < distinct->count; i++)
        distinct->slots[i] += (uint32_t)starts[keys[i].high % (uint64_t)team->size];
    *received = *counts;
    if (team->size > 1)
        MPI_Alltoall(counts, 1, MPI_INT, received, 1, MPI_INT, team->comm);
    distinct->received = (size_t)sum_up(received, list_of(distinct, RECEIVED_STARTS), team->size);
    return distinct->received < INT_MAX ? RS_OK : rs_fail("the job has too many names");
}

/* An open table of places in `keys`, which takes a tenth of a map's memory. */
static rs_status find_firsts(struct rs_distinct *distinct, const struct rs_key *keys) {
    size_t capacity = 2 * distinct->received + 1;
    uint32_t *table = rs_allocate(capacity, sizeof *table);
    distinct->firsts = table ? rs_allocate(distinct->received, sizeof *distinct->firsts) : NULL;
    for (size_t i = 0; distinct->firsts && i < distinct->received; i++) {
        size_t at = keys[i].low % capacity;
        while (table[at] && memcmp(&keys[table[at] - 1], &keys[i], sizeof *keys) != 0)
            at = (at + 1) % capacity;
        table[at] = table[at] ? table[at] : (uint32_t)i + 1;
        distinct->firsts[i] = table[at] - 1;
    }
    free(table);
    return distinct->firsts ? RS_OK : RS_FAILED;
}

static rs_status send_keys(struct rs_distinct *distinct, const struct rs_key *keys) {
    rs_status status = plan_traffic(distinct, keys);
    struct rs_key *sent = status == RS_OK ? rs_allocate(distinct->count, sizeof *sent) : NULL;
    struct rs_key *received = sent ? rs_allocate(distinct->received, sizeof *received) : NULL;
    status = rs_team_agree(distinct->team, received ? RS_OK : RS_FAILED);
    if (status == RS_OK) {
        for (size_t i = 0; i < distinct->count; i++)
            sent[distinct->slots[i]] = keys[i];
        exchange(distinct, sent, received, 2, false);
        status = rs_team_agree(distinct->team, find_firsts(distinct, received));
    }
    free(received);
    free(sent);
    return status;
}

/* Each item gets the value of its first copy. */
static rs_status spread(const struct rs_distinct *distinct, int64_t *values) {
    int64_t *sent = rs_allocate(distinct->count, sizeof *sent);
    int64_t *received = sent ? rs_allocate(distinct->received, sizeof *received) : NULL;
    rs_status status = rs_team_agree(distinct->team, received ? RS_OK : RS_FAILED);
    if (status == RS_OK) {
        for (size_t i = 0; i < distinct->count; i++)
            sent[distinct->slots[i]] = values[i];
        exchange(distinct, sent, received, 1, false);
        for (size_t i = 0; i < distinct->received; i++)
            received[i] = received[distinct->firsts[i]];
        exchange(distinct, received, sent, 1, true);
        for (size_t i = 0; i < distinct->count; i++)
            values[i] = sent[distinct->slots[i]];
    }
    free(received);
    free(sent);
    return status;
}

rs_status rs_distinct_open(const struct rs_team *team, const struct rs_key *keys, size_t count,
                           struct rs_distinct *distinct) {
    *distinct = (struct rs_distinct){
        .team = team,
        .count = count,
        .slots = rs_allocate(count, sizeof *distinct->slots),
        .traffic = rs_allocate(TRAFFIC_LISTS * (size_t)team->size, sizeof(int)),
        .is_first = rs_allocate(count, sizeof(bool))};
    int64_t *origins = rs_allocate(count, sizeof *origins), own = (int64_t)team->rank << 32;
    bool has_room = distinct->slots && distinct->traffic && distinct->is_first && origins;
    rs_status status = rs_team_agree(team, has_room ? RS_OK : RS_FAILED);
    if (status == RS_OK)
        status = send_keys(distinct, keys);
    for (size_t i = 0; i < count && status == RS_OK; i++)
        origins[i] = own + (int64_t)i;
    if (status == RS_OK)
        status = spread(distinct, origins);
    for (size_t i = 0; i < count && status == RS_OK; i++)
        distinct->is_first[i] = origins[i] == own + (int64_t)i;
    free(origins);
    return status;
}

rs_status rs_distinct_lay_out(const struct rs_distinct *distinct, int64_t *values, int64_t *total) {
    *total = 0;
    for (size_t i = 0; i < distinct->count; i++)
        *total += distinct->is_first[i] ? values[i] : 0;
    int64_t start = *total;
    rs_team_sum_before(distinct->team, &start, 1);
    rs_team_reduce(distinct->team, total, 1, MPI_SUM);
    for (size_t i = 0; i < distinct->count; i++) {
        int64_t length = distinct->is_first[i] ? values[i] : 0;
        values[i] = start;
        start += length;
    }
    return spread(distinct, values);
}

void rs_distinct_close(struct rs_distinct *distinct) {
    free(distinct->slots);
    free(distinct->firsts);
    free(distinct->traffic);
    free(distinct->is_first);
}
