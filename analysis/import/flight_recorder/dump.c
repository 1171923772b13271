#include "analysis/import/flight_recorder/dump.h"

#include "analysis/import/common/nccl_names.h"
#include "analysis/import/common/stream.h"
#include "analysis/import/flight_recorder/pickle.h"
#include "analysis/support/allocation.h"

#include <ctype.h>

enum { MOST_BYTES = 256 << 20, MOST_FRAMES = 512, MOST_DIMENSIONS = 64, MOST_TENSORS = 4096 };

struct reading {
    struct rs_flight_dump *dump;
    struct rs_spool_writer *spool;
    struct rs_map by_name, by_id; /* to the groups' positions */
    struct rs_map completed;      /* the batches that are */
};

static const char *text_of(const json_t *value) {
    return json_is_string(value) ? json_string_value(value) : "";
}

/* In JSON, some numbers are text. */
static int64_t number_at(const json_t *object, const char *key, int64_t otherwise) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value)
           : *text_of(value)      ? strtoll(text_of(value), NULL, 10)
                                  : otherwise;
}

static struct rs_dumped_group *group_named(struct reading *reading, const char *name) {
    uint64_t identity = rs_hash_text(0, name) | 1;
    return RS_ITEM_AT(&reading->by_name, identity, &reading->dump->groups,
                      (struct rs_dumped_group){identity, .status = -1, .only_peer = RS_NO_PEER});
}

/* Such as "[0, 4, 8]". */
static rs_status read_ranks(const char *text, struct rs_dumped_group *group) {
    for (char *end; *(text += strcspn(text, "0123456789")); text = end) {
        long rank = strtol(text, &end, 10);
        if (rank >= RS_MOST_IMPORTED_RANKS || group->ranks.count >= RS_MOST_IMPORTED_RANKS)
            return rs_fail("it is of a job with over %d ranks", RS_MOST_IMPORTED_RANKS);
        RS_PUSH(&group->ranks, (int32_t)rank);
        group->identity = rs_hash_combine(group->identity, (uint64_t)rank) | 1;
    }
    return RS_OK;
}

static struct rs_dumped_group *group_of(struct reading *reading, const json_t *entry) {
    const json_t *name = json_array_get(json_object_get(entry, "process_group"), 0);
    char digits[24];
    int64_t id = number_at(entry, "pg_id", 0);
    snprintf(digits, sizeof digits, "%lld", (long long)id);
    struct rs_dumped_group *group = group_named(reading, name ? text_of(name) : digits);
    rs_map_at(&reading->by_id, rs_map_key32(id))->number =
        (uint64_t)(group - reading->dump->groups.items) + 1;
    return group;
}

static int64_t bytes_of(const json_t *entry, const char *sizes_key, const char *types_key) {
    const json_t *sizes = json_object_get(entry, sizes_key),
                 *types = json_object_get(entry, types_key);
    int64_t total = 0;
    for (size_t i = 0; i < RS_MIN(json_array_size(sizes), MOST_TENSORS); i++) {
        int64_t bytes = rs_torch_type_bytes(text_of(json_array_get(types, i)));
        const json_t *shape = json_array_get(sizes, i);
        for (size_t j = 0; j < RS_MIN(json_array_size(shape), MOST_DIMENSIONS); j++)
            bytes *= json_integer_value(json_array_get(shape, j));
        total += bytes;
    }
    return total;
}

static int32_t frame_of(struct rs_spool_writer *spool, const json_t *frames) {
    int32_t number = -1;
    for (size_t i = RS_MIN(json_array_size(frames), MOST_FRAMES); i-- > 0;) {
        const json_t *frame = json_array_get(frames, i);
        struct rs_frame_record record = {.caller = number,
                                         .kind = RS_FRAME_PYTHON,
                                         .address = (int32_t)number_at(frame, "line", 0)};
        record.name = rs_spool_string(spool, text_of(json_object_get(frame, "name")));
        record.path = rs_spool_string(spool, text_of(json_object_get(frame, "filename")));
        number = rs_spool_frame(spool, record);
    }
    return number;
}

static int64_t collectives_at(const json_t *entry) {
    return number_at(entry, "collective_seq_id", number_at(entry, "seq_id", 0)) & RS_COUNTER_MASK;
}

static int64_t messages_at(const json_t *entry) {
    return number_at(entry, "p2p_seq_id", number_at(entry, "seq_id", 0)) & RS_COUNTER_MASK;
}

/* The operations of a batch have its numbers, and only its last entry has a true state. */
static uint64_t batch_of(const json_t *entry) {
    const int64_t numbers[] = {number_at(entry, "pg_id", 0), collectives_at(entry),
                               messages_at(entry)};
    return rs_hash_bytes(0, numbers, sizeof numbers) | 1;
}

/* Gloo's entries stay "scheduled" for ever. They retire when they end, whether well or not. */
static bool is_retired_by_gloo(const json_t *entry) {
    return strncmp(text_of(json_object_get(entry, "profiling_name")), "gloo:", 5) == 0 &&
           json_is_true(json_object_get(entry, "retired"));
}

/* A name such as "nccl:recv 1<-0" ends with the peer's place. */
static void read_message(struct reading *reading, struct rs_dumped_group *group, const char *name,
                         struct rs_nccl_record row) {
    const char *digits = name + strlen(name);
    while (digits > name && isdigit((unsigned char)digits[-1]))
        digits--;
    row.peer = *digits ? (int32_t)(strtol(digits, NULL, 10) & RS_COUNTER_MASK) : -1;
    group->only_peer = group->only_peer == RS_NO_PEER || group->only_peer == row.peer
                           ? row.peer
                           : RS_SEVERAL_PEERS;
    if ((row.flags & RS_CALL_PENDING) && row.peer >= 0)
        RS_PUSH(&reading->dump->pending, (struct rs_pending_message){row, group->messages});
    else
        RS_SPOOL_ROW(reading->spool, nccl, &row);
}

/* Returns whether it is unfinished. */
static bool read_entry(struct reading *reading, const json_t *entry) {
    const char *name = text_of(json_object_get(entry, "profiling_name"));
    const struct rs_nccl_kind *kind = rs_nccl_kind_of(name);
    struct rs_dumped_group *group = group_of(reading, entry);
    bool is_message = kind->event != RS_EVENT_COLLECTIVE;
    bool repeats = group->has_entries && group->collectives == collectives_at(entry);
    bool is_pending = !rs_map_find(&reading->completed, batch_of(entry));
    if (!is_message && (repeats || json_is_true(json_object_get(entry, "is_p2p"))))
        return is_pending;
    group->has_entries = true;
    group->ends_with_message = is_message;
    group->collectives = collectives_at(entry);
    group->messages = messages_at(entry);

    struct rs_nccl_record row = RS_RECORD_DEFAULTS(nccl);
    row.start = number_at(entry, "time_created_ns", -1);
    row.function =
        rs_spool_string(reading->spool, strncmp(name, "nccl:", 5) ? name : kind->function);
    row.event = kind->event;
    row.flags = (int8_t)(RS_CALL_HISTORY | (is_pending ? RS_CALL_PENDING : 0) |
                         (kind->is_synchronising ? RS_CALL_SYNCHRONISING : 0));
    row.comm = (int32_t)(group - reading->dump->groups.items);
    /* Members that differ in it would seem to be in different collectives. */
    row.bytes = kind->has_one_size || is_message
                    ? rs_operation_bytes(kind, bytes_of(entry, "input_sizes", "input_dtypes"),
                                         bytes_of(entry, "output_sizes", "output_dtypes"), 0)
                    : -1;
    if (is_message) {
        read_message(reading, group, name, row);
        return is_pending;
    }
    row.sequence = (int32_t)group->collectives;
    group->first_pending =
        is_pending && !group->first_pending ? row.sequence : group->first_pending;
    if (is_retired_by_gloo(entry))
        RS_PUSH(&reading->dump->retired, row);
    else
        RS_SPOOL_ROW(reading->spool, nccl, &row);
    return is_pending;
}

static void read_entries(struct reading *reading, const json_t *entries) {
    size_t i;
    const json_t *entry, *shown = NULL;
    json_array_foreach (entries, i, entry) {
        if (strcmp(text_of(json_object_get(entry, "state")), "completed") == 0 ||
            is_retired_by_gloo(entry))
            rs_map_at(&reading->completed, batch_of(entry));
    }
    bool has_pending = false;
    json_array_foreach (entries, i, entry) {
        shown = has_pending ? shown : entry;
        has_pending |= read_entry(reading, entry);
    }
    reading->dump->last_frame = frame_of(reading->spool, json_object_get(shown, "frames"));
}

static int by_number(const char *const *a, const char *const *b) {
    return strverscmp(*a, *b);
}

/* A status goes by the rank's own id of the group, and only entries tie that to its name. But both
 * count up as groups are made; that order is believed if it fits every entry. */
static void read_statuses(struct reading *reading, json_t *statuses, json_t *configurations) {
    RS_VECTOR(const char *) ids = {0}, names = {0};
    const char *key;
    json_t *value;
    json_object_foreach (statuses, key, value)
        RS_PUSH(&ids, key);
    json_object_foreach (configurations, key, value)
        RS_PUSH(&names, key);
    rs_vector_sort(&ids, by_number);
    rs_vector_sort(&names, by_number);
    bool fits = ids.count == names.count;
    for (size_t i = 0; fits && i < ids.count; i++) {
        const struct rs_map_slot *known =
            rs_map_find(&reading->by_id, rs_map_key32(strtoll(ids.items[i], NULL, 10)));
        const char *name = names.items[i];
        fits = strlen(name) < 8 && !name[strspn(name, "0123456789")] &&
               (!known || group_named(reading, name) ==
                              &reading->dump->groups.items[known->value.number - 1]);
    }
    for (size_t i = 0; fits && i < ids.count; i++)
        group_named(reading, names.items[i])->status =
            number_at(json_object_get(statuses, ids.items[i]), "last_enqueued_collective", -1);
    rs_vector_free(&ids);
    rs_vector_free(&names);
}

static rs_status read_tree(json_t *root, struct rs_flight_dump *dump) {
    json_t *configurations = json_object_get(root, "pg_config"), *configuration;
    if (!json_object_get(root, "version") || !(configurations || json_object_get(root, "entries")))
        return rs_fail("it is no dump of the Flight Recorder");
    struct reading reading = {.dump = dump, .spool = &dump->process->spool};
    rs_status status = RS_OK;
    const char *name;
    json_object_foreach (configurations, name, configuration) {
        if (status == RS_OK)
            status = read_ranks(text_of(json_object_get(configuration, "ranks")),
                                group_named(&reading, name));
    }
    if (status == RS_OK) {
        read_entries(&reading, json_object_get(root, "entries"));
        read_statuses(&reading, json_object_get(root, "pg_status"), configurations);
    }
    rs_map_free(&reading.by_name);
    rs_map_free(&reading.by_id);
    rs_map_free(&reading.completed);
    return status;
}

static rs_status read_bytes(const char *path, rs_bytes *bytes) {
    gzFile stream = rs_stream_open(path);
    if (!stream)
        return RS_FAILED;
    rs_status status = RS_OK;
    for (size_t size = 1; size && status == RS_OK; bytes->count += size) {
        size = 1 << 16;
        rs_require(rs_vector_reserve(bytes, bytes->count + size));
        status = bytes->count > MOST_BYTES
                     ? rs_fail("it is larger than %d MiB", MOST_BYTES >> 20)
                     : rs_stream_read(stream, bytes->items + bytes->count, &size);
    }
    gzclose(stream);
    return status;
}

static rs_status parse(const rs_bytes *bytes, struct rs_flight_dump *dump) {
    enum { PICKLE_START = 0x80 };
    if (bytes->count && *bytes->items == PICKLE_START) {
        struct rs_pickle pickle;
        rs_status status = rs_pickle_read(bytes->items, bytes->count, &pickle);
        if (status == RS_OK)
            status = read_tree(pickle.value, dump);
        rs_pickle_free(&pickle);
        return status;
    }
    size_t mark = rs_byte_order_mark(bytes->items, bytes->count);
    json_error_t error;
    json_t *root = json_loadb((const char *)bytes->items + mark, bytes->count - mark, 0, &error);
    rs_status status =
        root ? read_tree(root, dump)
        : json_error_code(&error) == json_error_premature_end_of_input
            ? rs_fail("it is cut short")
            : rs_fail("its JSON is damaged at byte %d: %s", error.position, error.text);
    json_decref(root);
    return status;
}

/* PyTorch puts the rank at the end of the name, and nowhere in the dump. */
static int32_t rank_in(const char *name) {
    long rank = -1;
    for (char *end; *(name += strcspn(name, "0123456789")); name = end)
        rank = strtol(name, &end, 10);
    return (int32_t)RS_MIN(rank, INT32_MAX);
}

rs_status rs_flight_dump_read(struct rs_imported_job *job, const char *path,
                              struct rs_flight_dump *dump) {
    *dump = (struct rs_flight_dump){rs_import_process(job, path), .last_frame = -1};
    dump->process->rank = rank_in(basename(path));
    rs_bytes bytes = {0};
    rs_status status = read_bytes(path, &bytes);
    if (status == RS_OK)
        status = parse(&bytes, dump);
    rs_vector_free(&bytes);
    rs_import_rest(dump->process);
    return status == RS_OK && dump->process->rank < 0
               ? rs_fail("a dump's rank is the last number in its name, and this name has none")
               : status;
}

void rs_flight_dump_free(struct rs_flight_dump *dump) {
    RS_VECTOR_EACH (group, &dump->groups)
        rs_vector_free(&group->ranks);
    rs_vector_free(&dump->groups);
    rs_vector_free(&dump->pending);
    rs_vector_free(&dump->retired);
}
