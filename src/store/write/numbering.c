#include "store/write/numbering.h"

#include "store/write/frames.h"
#include "store/write/nccl_members.h"
#include "team/distinct.h"

#include <string.h>

/* A GPU is its UUID, and an attribute its name: the first with that string stands for all. */
static struct rs_key key_of(const struct rs_partition *partition, enum rs_definition kind,
                            size_t member) {
    size_t size;
    const void *bytes = rs_set_member(&partition->catalog.sets[kind], member, &size);
    if (kind == RS_DEFINE_FRAME)
        return ((const struct rs_named_frame *)bytes)->key;
    const int32_t *strings = bytes;
    bool is_named = kind == RS_DEFINE_GPU || kind == RS_DEFINE_ATTRIBUTE;
    size_t string_count = is_named ? 1 : rs_definition_strings(kind);
    uint64_t seed = 0;
    for (size_t i = 0; i < string_count; i++)
        seed = rs_hash_combine(
            seed, (uint64_t)partition->numberings[RS_DEFINE_STRING].numbers[strings[i]]);
    size = kind == RS_DEFINE_STRING ? strlen(bytes)
           : is_named               ? 0
                                    : size - string_count * sizeof *strings;
    return (struct rs_key){rs_hash_bytes(seed, strings + string_count, size),
                           rs_hash_bytes(~seed, strings + string_count, size)};
}

static rs_status place_members(struct rs_partition *partition, const struct rs_distinct *distinct) {
    partition->first_members = rs_allocate(distinct->count, sizeof *partition->first_members);
    if (rs_team_agree(&partition->team, partition->first_members ? RS_OK : RS_FAILED) != RS_OK)
        return RS_FAILED;
    for (size_t i = 0; i < distinct->count; i++) {
        const struct rs_communicator_definition *comm = rs_partition_communicator(partition, i);
        partition->first_members[i] = (int64_t)comm->size + comm->remote_size;
    }
    return rs_distinct_lay_out(distinct, partition->first_members, &partition->job_members);
}

static rs_status take_numbers(const struct rs_distinct *distinct, struct rs_numbering *numbering) {
    int64_t *values = rs_allocate(distinct->count, sizeof *values);
    numbering->numbers = rs_allocate(distinct->count, sizeof *numbering->numbers);
    rs_status status =
        rs_team_agree(distinct->team, values && numbering->numbers ? RS_OK : RS_FAILED);
    for (size_t i = 0; i < distinct->count && status == RS_OK; i++)
        values[i] = 1;
    if (status == RS_OK)
        status = rs_distinct_lay_out(distinct, values, &numbering->total);
    for (size_t i = 0; i < distinct->count && status == RS_OK; i++)
        numbering->numbers[i] = (int32_t)values[i];
    free(values);
    return numbering->total <= INT32_MAX ? status : rs_fail("the job has over two billion names");
}

static rs_status number_kind(struct rs_partition *partition, enum rs_definition kind) {
    struct rs_set *set = &partition->catalog.sets[kind];
    rs_map_free(&set->by_hash); /* nothing is looked up any more */
    struct rs_key *keys = rs_allocate(rs_set_count(set), sizeof *keys);
    for (size_t i = 0; keys && i < rs_set_count(set); i++)
        keys[i] = key_of(partition, kind, i);
    struct rs_distinct distinct = {0};
    rs_status status = rs_team_agree(&partition->team, keys ? RS_OK : RS_FAILED);
    if (status == RS_OK)
        status = rs_distinct_open(&partition->team, keys, rs_set_count(set), &distinct);
    free(keys);
    if (status == RS_OK)
        status = take_numbers(&distinct, &partition->numberings[kind]);
    if (status == RS_OK && kind == RS_DEFINE_COMMUNICATOR)
        status = place_members(partition, &distinct);
    partition->numberings[kind].is_first = distinct.is_first;
    distinct.is_first = NULL;
    rs_distinct_close(&distinct);
    return status;
}

rs_status rs_partition_number(struct rs_partition *partition) {
    bool has_empty = rs_set_add(&partition->catalog.sets[RS_DEFINE_STRING], "", 0) == 0;
    rs_status status = rs_team_agree(&partition->team, has_empty ? RS_OK : RS_FAILED);
    for (int kind = RS_DEFINE_STRING; kind < RS_DEFINITION_KINDS && status == RS_OK; kind++)
        status = number_kind(partition, kind);
    return status == RS_OK ? rs_nccl_members_fill(partition) : RS_FAILED;
}
