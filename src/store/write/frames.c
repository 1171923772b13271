#include "store/write/frames.h"

#include "base/hash.h"
#include "symbols/module_symbols.h"

#include <string.h>

/* One writer reads debug information for so long, and then symbol tables alone. It takes less where
 * the write's budget is short. */
#define LINES_NS (2 * RS_SECOND)
#define SYMBOLS_NS (6 * RS_SECOND)

struct address {
    int64_t module, address, function;
};

/* These are equal in all writers. */
struct naming {
    struct rs_set modules;   /* a build id and a path, with a zero between them */
    struct rs_set addresses; /* struct address */
    /* An int64_t from those, and for each function there a line, a name and a file. */
    struct rs_set places;
    size_t *place_of; /* by address */
};

static const struct rs_frame_record *raw_frame(const struct rs_partition *partition,
                                               size_t member) {
    return rs_set_member(&partition->catalog.sets[RS_DEFINE_FRAME], member, NULL);
}

static bool append_text(rs_bytes *to, const char *text) {
    return rs_bytes_append(to, text, strlen(text) + 1) == RS_OK;
}

/* These two add what is new, and return its number or -1. */
static int64_t module_of(const struct rs_partition *partition, const struct rs_frame_record *frame,
                         struct naming *naming) {
    rs_bytes key = {0};
    int64_t number = append_text(&key, rs_catalog_text(&partition->catalog, frame->name)) &&
                             append_text(&key, rs_catalog_text(&partition->catalog, frame->path))
                         ? rs_set_add(&naming->modules, key.items, key.count)
                         : -1;
    rs_vector_free(&key);
    return number;
}

static int64_t address_of(const struct rs_partition *partition, const struct rs_frame_record *frame,
                          struct naming *naming) {
    struct address address = {module_of(partition, frame, naming), frame->address, frame->function};
    return address.module < 0 ? -1 : rs_set_add(&naming->addresses, &address, sizeof address);
}

static rs_status unite(const struct rs_partition *partition, struct naming *naming,
                       struct rs_set *set, __typeof__(module_of) *add) {
    rs_status status = RS_OK;
    for (size_t i = 0;
         i < rs_set_count(&partition->catalog.sets[RS_DEFINE_FRAME]) && status == RS_OK; i++)
        if (raw_frame(partition, i)->kind == RS_FRAME_NATIVE &&
            add(partition, raw_frame(partition, i), naming) < 0)
            status = RS_FAILED;
    return rs_team_agree(&partition->team, status) == RS_OK ? rs_team_unite(&partition->team, set)
                                                            : RS_FAILED;
}

/* By module; the low half is the writer that opens it. NULL on all after a failure. */
static int64_t *choose_openers(const struct rs_partition *partition, struct naming *naming) {
    const struct rs_team *team = &partition->team;
    size_t count = rs_set_count(&naming->modules);
    int64_t *openers = rs_allocate(count, sizeof *openers);
    rs_status status = openers ? RS_OK : RS_FAILED;
    for (size_t i = 0;
         i < rs_set_count(&partition->catalog.sets[RS_DEFINE_FRAME]) && status == RS_OK; i++) {
        if (raw_frame(partition, i)->kind != RS_FRAME_NATIVE)
            continue;
        int64_t module = module_of(partition, raw_frame(partition, i), naming);
        status = module < 0 ? RS_FAILED : RS_OK;
        if (module >= 0)
            openers[module] =
                (int64_t)(rs_hash_combine((uint64_t)module, (uint64_t)team->rank) >> 34 << 32) |
                team->rank;
    }
    if (rs_team_agree(team, status) != RS_OK) {
        free(openers);
        return NULL;
    }
    rs_team_reduce(team, openers, (int)count, MPI_MAX);
    return openers;
}

static rs_status add_places(struct naming *naming, int64_t number,
                            struct rs_module_symbols *symbols, const char *path, bool wants_lines) {
    const struct address *address = rs_set_member(&naming->addresses, (size_t)number, NULL);
    struct rs_code_places places =
        rs_name_frame(symbols, path, address->address, address->function, wants_lines);
    rs_bytes entry = {0};
    bool ok = places.count && rs_bytes_append(&entry, &number, sizeof number) == RS_OK;
    for (const struct rs_code_place *place = places.each; ok && place < places.each + places.count;
         place++)
        ok = rs_bytes_append(&entry, &place->line, sizeof place->line) == RS_OK &&
             append_text(&entry, place->function) &&
             append_text(&entry, place->file ? place->file : "");
    ok = ok && rs_set_add(&naming->places, entry.items, entry.count) >= 0;
    rs_vector_free(&entry);
    rs_code_places_free(&places);
    return ok ? RS_OK : rs_fail_memory();
}

static rs_status look_up_own(const struct rs_team *team, const int64_t *openers,
                             struct naming *naming) {
    int64_t start_ns = rs_clock_ns(CLOCK_MONOTONIC),
            left_ns = team->deadline_ns ? team->deadline_ns - start_ns : INT64_MAX;
    int64_t lines_until_ns = start_ns + RS_MIN(LINES_NS, left_ns / 8),
            symbols_until_ns = start_ns + RS_MIN(SYMBOLS_NS, left_ns / 4);
    rs_status status = RS_OK;
    for (size_t module = 0; module < rs_set_count(&naming->modules) && status == RS_OK; module++) {
        if ((int32_t)openers[module] != team->rank)
            continue;
        const char *build_id = rs_set_member(&naming->modules, module, NULL),
                   *path = build_id + strlen(build_id) + 1;
        struct rs_module_symbols *symbols =
            *build_id && rs_clock_ns(CLOCK_MONOTONIC) < symbols_until_ns
                ? rs_module_symbols_open(path, build_id)
                : NULL;
        for (size_t i = 0; i < rs_set_count(&naming->addresses) && status == RS_OK; i++)
            if (((const struct address *)rs_set_member(&naming->addresses, i, NULL))->module ==
                (int64_t)module)
                status = add_places(naming, (int64_t)i, symbols, path,
                                    rs_clock_ns(CLOCK_MONOTONIC) < lines_until_ns);
        rs_module_symbols_close(symbols);
    }
    return status;
}

static rs_status look_up(const struct rs_partition *partition, struct naming *naming) {
    const struct rs_team *team = &partition->team;
    if (unite(partition, naming, &naming->modules, module_of) != RS_OK ||
        unite(partition, naming, &naming->addresses, address_of) != RS_OK)
        return RS_FAILED;
    int64_t *openers = choose_openers(partition, naming);
    rs_status status =
        openers ? rs_team_agree(team, look_up_own(team, openers, naming)) : RS_FAILED;
    free(openers);
    return status == RS_OK ? rs_team_unite(team, &naming->places) : RS_FAILED;
}

static int32_t string_of(struct rs_partition *partition, const char *text) {
    return (int32_t)rs_set_add(&partition->catalog.sets[RS_DEFINE_STRING], text, strlen(text));
}

/* `row` has the caller's number in `named`. Returns its own, or -1 when out of memory. */
static int32_t add_named(const struct rs_partition *partition, struct rs_frames_record row,
                         struct rs_set *named) {
    if (row.function < 0 || row.file < 0)
        return -1;
    struct rs_named_frame frame = {.row = row};
    uint64_t halves[2] = {1, 2};
    if (row.caller >= 0)
        memcpy(halves, rs_set_member(named, (size_t)row.caller, NULL), sizeof halves);
    const int32_t strings[] = {row.function, row.file, row.module};
    for (size_t half = 0; half < RS_COUNT_OF(halves); half++)
        for (size_t i = 0; i < RS_COUNT_OF(strings); i++)
            halves[half] = rs_hash_text(rs_hash_combine(halves[half], (uint32_t)row.line),
                                        rs_catalog_text(&partition->catalog, strings[i]));
    frame.key = (struct rs_key){halves[0], halves[1]};
    return (int32_t)rs_set_add(named, &frame, sizeof frame);
}

static int32_t name_native(struct rs_partition *partition, struct naming *naming,
                           const struct rs_frame_record *raw, int32_t caller,
                           struct rs_set *named) {
    int64_t address = address_of(partition, raw, naming);
    if (address < 0)
        return -1;
    size_t size;
    const char *at = rs_set_member(&naming->places, naming->place_of[address], &size),
               *end = at + size;
    for (at += sizeof address; at < end;) {
        int32_t line;
        memcpy(&line, at, sizeof line);
        const char *function = at + sizeof line, *file = function + strlen(function) + 1;
        at = file + strlen(file) + 1;
        struct rs_frames_record row = {string_of(partition, function), 0, raw->path, line, caller};
        row.file = string_of(partition, file);
        if ((caller = add_named(partition, row, named)) < 0)
            break;
    }
    return caller;
}

static rs_status replace_frames(struct rs_partition *partition, struct naming *naming) {
    struct rs_set *frames = &partition->catalog.sets[RS_DEFINE_FRAME], named = {0};
    int32_t *numbers = rs_allocate(rs_set_count(frames), sizeof *numbers);
    naming->place_of = rs_allocate(rs_set_count(&naming->addresses), sizeof *naming->place_of);
    bool ok = numbers && naming->place_of;
    for (size_t i = 0; ok && i < rs_set_count(&naming->places); i++)
        naming->place_of[*(const int64_t *)rs_set_member(&naming->places, i, NULL)] = i;
    for (size_t i = 0; ok && i < rs_set_count(frames); i++) {
        const struct rs_frame_record *raw = raw_frame(partition, i);
        int32_t caller = raw->caller < 0 ? -1 : numbers[raw->caller];
        int32_t module = raw->kind == RS_FRAME_NAMED ? (int32_t)raw->function : 0;
        numbers[i] = raw->kind != RS_FRAME_NATIVE
                         ? add_named(partition,
                                     (struct rs_frames_record){raw->name, raw->path, module,
                                                               (int32_t)raw->address, caller},
                                     &named)
                         : name_native(partition, naming, raw, caller, &named);
        ok = numbers[i] >= 0;
    }
    for (size_t i = 0; ok && i < partition->count; i++)
        RS_VECTOR_EACH (number, &partition->processes[i].scan.numbers[RS_DEFINE_FRAME])
            *number = numbers[*number];
    free(numbers);
    rs_set_free(frames);
    *frames = named;
    return ok ? RS_OK : rs_fail_memory();
}

rs_status rs_frames_name(struct rs_partition *partition) {
    struct naming naming = {.place_of = NULL};
    rs_status status = look_up(partition, &naming);
    if (status == RS_OK)
        status = rs_team_agree(&partition->team, replace_frames(partition, &naming));
    rs_set_free(&naming.modules);
    rs_set_free(&naming.addresses);
    rs_set_free(&naming.places);
    free(naming.place_of);
    return status;
}
