#include "store/write/definitions.h"

#include "store/write/frames.h"

#include <string.h>

enum { PIECE_BYTES = 256 << 10, VERIFIED_AT_ONCE = 4096 };

/* Goes through the members of one kind that this writer supplies. */
struct supply {
    const struct rs_partition *partition;
    enum rs_definition kind;
    enum rs_table_id table; /* for rows */
    rs_status (*append)(const struct supply *supply, rs_bytes *piece);
    size_t member;
};

static const void *member_of(const struct supply *supply, size_t *size) {
    return rs_set_member(&supply->partition->catalog.sets[supply->kind], supply->member, size);
}

static rs_status produce(void *state, rs_bytes *piece) {
    struct supply *supply = state;
    size_t count = rs_set_count(&supply->partition->catalog.sets[supply->kind]);
    for (; supply->member < count && piece->count < PIECE_BYTES; supply->member++)
        if (supply->partition->numberings[supply->kind].is_first[supply->member] &&
            supply->append(supply, piece) != RS_OK)
            return RS_FAILED;
    return RS_OK;
}

static rs_status append_text(const struct rs_partition *partition, int64_t member,
                             rs_bytes *piece) {
    const char *text = rs_catalog_text(&partition->catalog, member);
    return rs_bytes_append(piece, text, strlen(text) + 1);
}

static rs_status append_string(const struct supply *supply, rs_bytes *piece) {
    return append_text(supply->partition, (int64_t)supply->member, piece);
}

static rs_status append_attribute(const struct supply *supply, rs_bytes *piece) {
    const struct rs_attribute_record *attribute = member_of(supply, NULL);
    return append_text(supply->partition, attribute->name, piece) == RS_OK
               ? append_text(supply->partition, attribute->value, piece)
               : RS_FAILED;
}

static rs_status append_row(const struct supply *supply, int64_t *row, rs_bytes *piece) {
    for (size_t i = 0; i < rs_definition_strings(supply->kind); i++)
        row[i] = supply->partition->numberings[RS_DEFINE_STRING].numbers[row[i]];
    return rs_bytes_append(piece, row, rs_tables[supply->table].column_count * sizeof *row);
}

static rs_status append_record(const struct supply *supply, rs_bytes *piece) {
    size_t size;
    const void *record = member_of(supply, &size);
    int64_t row[RS_MOST_COLUMNS];
    rs_record_unpack(&rs_tables[supply->table], record, size, 0, row);
    return append_row(supply, row, piece);
}

static rs_status append_frame(const struct supply *supply, rs_bytes *piece) {
    const struct rs_frames_record *frame =
        &((const struct rs_named_frame *)member_of(supply, NULL))->row;
    const struct rs_numbering *numberings = supply->partition->numberings;
    const int32_t *strings = numberings[RS_DEFINE_STRING].numbers;
    const int64_t row[rs_frames_columns] = {
        [rs_frames_function] = strings[frame->function],
        [rs_frames_file] = strings[frame->file],
        [rs_frames_module] = strings[frame->module],
        [rs_frames_line] = frame->line,
        [rs_frames_caller] =
            frame->caller < 0 ? -1 : numberings[RS_DEFINE_FRAME].numbers[frame->caller]};
    return rs_bytes_append(piece, row, sizeof row);
}

static rs_status append_communicator(const struct supply *supply, rs_bytes *piece) {
    const struct rs_communicator_definition *comm = member_of(supply, NULL);
    int64_t row[RS_MOST_COLUMNS] = {[rs_communicators_kind] = comm->kind,
                                    [rs_communicators_size] = comm->size,
                                    [rs_communicators_remote_size] = comm->remote_size,
                                    [rs_communicators_first_member] =
                                        supply->partition->first_members[supply->member]};
    return append_row(supply, row, piece);
}

static rs_status append_members(const struct supply *supply, rs_bytes *piece) {
    struct rs_communicator_definition *comm =
        rs_partition_communicator(supply->partition, supply->member);
    rs_status status = RS_OK;
    for (int64_t i = 0; i < (int64_t)comm->size + comm->remote_size && status == RS_OK; i++)
        status =
            rs_bytes_append(piece, &(int64_t){rs_communicator_members(comm)[i]}, sizeof(int64_t));
    return status;
}

struct arriving_rows {
    struct rs_gatherer *gatherer;
    size_t row_bytes, taken_bytes;
};

static rs_status next_rows(void *state, const int64_t **rows, int64_t *count) {
    struct arriving_rows *arriving = state;
    const rs_bytes *piece = &arriving->gatherer->piece;
    if (arriving->taken_bytes == piece->count) {
        arriving->taken_bytes = 0;
        if (rs_gatherer_next(arriving->gatherer) != RS_OK)
            return RS_FAILED;
    }
    *count =
        RS_MIN(*count, (int64_t)((piece->count - arriving->taken_bytes) / arriving->row_bytes));
    *rows = *count ? (const int64_t *)(piece->items + arriving->taken_bytes) : NULL;
    arriving->taken_bytes += (size_t)*count * arriving->row_bytes;
    return RS_OK;
}

static rs_status write_rows(hid_t file, struct rs_gatherer *gatherer,
                            struct rs_portion_of_table *portion) {
    const struct supply *supply = gatherer->state;
    int64_t total = supply->table == rs_table_members
                        ? supply->partition->job_members
                        : supply->partition->numberings[supply->kind].total;
    *portion = (struct rs_portion_of_table){.table = supply->table, .count = total, .total = total};
    struct arriving_rows arriving = {gatherer,
                                     rs_tables[supply->table].column_count * sizeof(int64_t), 0};
    struct rs_team alone = rs_team_of(MPI_COMM_NULL);
    return rs_columns_write(&alone, file, (struct rs_row_source){next_rows, &arriving}, portion);
}

typedef RS_VECTOR(const char *) text_list;

/* `texts` is empty at the end. */
static rs_status next_texts(struct rs_gatherer *gatherer, text_list *texts) {
    rs_status status = rs_gatherer_next(gatherer);
    const char *piece = (const char *)gatherer->piece.items;
    texts->count = 0;
    for (size_t at = 0; status == RS_OK && at < gatherer->piece.count; at += strlen(piece + at) + 1)
        status = rs_vector_push(texts, piece + at);
    return status;
}

static rs_status write_strings(hid_t file, struct rs_gatherer *gatherer, hsize_t total) {
    hid_t type = rs_hdf5_text_type(), space = H5Screate_simple(1, &total, NULL);
    hid_t creation = rs_hdf5_creation(1, NULL);
    hid_t dataset = H5Dcreate2(file, "strings", type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    rs_status status = rs_hdf5_check(dataset);
    text_list texts = {0};
    for (int64_t first = 0;
         status == RS_OK && (status = next_texts(gatherer, &texts)) == RS_OK && texts.count;
         first += (int64_t)texts.count)
        status = rs_hdf5_write(dataset, type, first, (int64_t)texts.count, texts.items);
    rs_vector_free(&texts);
    rs_hdf5_release(dataset);
    rs_hdf5_release(creation);
    rs_hdf5_release(space);
    rs_hdf5_release(type);
    return status;
}

static rs_status write_attributes(hid_t file, struct rs_gatherer *gatherer) {
    text_list texts = {0};
    rs_status status = RS_OK;
    while (status == RS_OK && (status = next_texts(gatherer, &texts)) == RS_OK && texts.count)
        for (size_t i = 0; i + 1 < texts.count && status == RS_OK; i += 2)
            status = rs_hdf5_set_text(file, texts.items[i], texts.items[i + 1]);
    rs_vector_free(&texts);
    return status;
}

rs_status rs_definitions_write(const struct rs_partition *partition, hid_t file, rs_status status,
                               struct rs_portion_of_table portions[RS_TABLE_COUNT]) {
    struct supply supplies[] = {
        {partition, RS_DEFINE_GPU, rs_table_gpus, .append = append_record},
        {partition, RS_DEFINE_COMMUNICATOR, rs_table_communicators, .append = append_communicator},
        {partition, RS_DEFINE_COMMUNICATOR, rs_table_members, .append = append_members},
        {partition, RS_DEFINE_SITE, rs_table_sites, .append = append_record},
        {partition, RS_DEFINE_FRAME, rs_table_frames, .append = append_frame},
        {partition, RS_DEFINE_STRING, .append = append_string},
        {partition, RS_DEFINE_ATTRIBUTE, .append = append_attribute}};
    for (struct supply *supply = supplies; supply < supplies + RS_COUNT_OF(supplies); supply++) {
        if (rs_team_agree(&partition->team, status) != RS_OK)
            return RS_FAILED;
        struct rs_gatherer gatherer = {&partition->team, produce, .state = supply};
        if (partition->team.rank == 0)
            status = supply->kind == RS_DEFINE_STRING
                         ? write_strings(file, &gatherer,
                                         (hsize_t)partition->numberings[supply->kind].total)
                     : supply->kind == RS_DEFINE_ATTRIBUTE
                         ? write_attributes(file, &gatherer)
                         : write_rows(file, &gatherer, &portions[supply->table]);
        rs_gatherer_close(&gatherer);
    }
    return rs_team_agree(&partition->team, status);
}

int64_t rs_definitions_size(const struct rs_partition *partition) {
    int64_t bytes = 0;
    for (size_t kind = 0; kind < RS_DEFINITION_KINDS; kind++)
        bytes += (int64_t)partition->catalog.sets[kind].packed.count;
    return bytes;
}

/* Takes each string's hash off the sum. */
static rs_status read_strings_back(const struct rs_partition *partition, hid_t file,
                                   uint64_t *sum) {
    hid_t type = rs_hdf5_text_type(), dataset = H5Dopen2(file, "strings", H5P_DEFAULT);
    rs_status status = rs_hdf5_check(dataset);
    int64_t total = partition->numberings[RS_DEFINE_STRING].total;
    for (int64_t first = 0; first < total && status == RS_OK; first += VERIFIED_AT_ONCE) {
        char *texts[VERIFIED_AT_ONCE] = {0};
        int64_t count = RS_MIN(total - first, VERIFIED_AT_ONCE);
        status = rs_hdf5_read(dataset, type, first, count, texts);
        for (int64_t i = 0; i < count && status == RS_OK; i++) {
            *sum -= rs_hash_text((uint64_t)(first + i), texts[i]);
            H5free_memory(texts[i]);
        }
    }
    rs_hdf5_release(dataset);
    rs_hdf5_release(type);
    return status;
}

rs_status rs_definitions_verify(const struct rs_partition *partition, hid_t file,
                                rs_status status) {
    const struct rs_numbering *strings = &partition->numberings[RS_DEFINE_STRING];
    uint64_t sum = 0;
    for (size_t i = 0; i < rs_set_count(&partition->catalog.sets[RS_DEFINE_STRING]); i++)
        sum += strings->is_first[i] ? rs_hash_text((uint64_t)strings->numbers[i],
                                                   rs_catalog_text(&partition->catalog, (int64_t)i))
                                    : 0;
    rs_team_reduce(&partition->team, (int64_t *)&sum, 1, MPI_SUM);
    if (status == RS_OK && partition->team.rank == 0 &&
        (read_strings_back(partition, file, &sum) != RS_OK || sum))
        status = rs_fail("/strings" RS_NOT_AS_WRITTEN);
    return rs_team_agree(&partition->team, status);
}
