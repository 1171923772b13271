#include "store/write/orderings.h"

#include "base/map.h"
#include "store/write/cursor.h"

enum { SAMPLE_BUDGET = 1 << 20 };

#define UNTIMED INT64_MIN

/* One end of a message, or one member of a collective. */
struct sample {
    uint64_t key; /* equal at both ends, so they agree on what to sample without talking */
    int64_t entry_ns, exit_ns;
    int32_t domain, event;
    uint64_t kernel; /* the key of NCCL's; else 0 */
};
typedef RS_VECTOR(struct sample) sample_list;

/* False if the row says nothing about two domains. */
static bool make_sample(const struct rs_cursor *cursor, const int64_t *row,
                        const struct rs_clock_fit *fits, struct sample *sample) {
    bool is_nccl = cursor->table == rs_table_nccl;
    int64_t flags = is_nccl                         ? row[rs_nccl_flags]
                    : cursor->table == rs_table_mpi ? row[rs_mpi_flags]
                                                    : 0;
    struct rs_message_columns at = rs_message_columns_of(cursor->table);
    int64_t event = row[at.event], peer = row[at.peer];
    int64_t process = cursor->partition->first_process + (int64_t)cursor->process;
    int64_t rank = rs_partition_rank(cursor->partition, cursor->process);
    int64_t key[] = {row[at.comm], row[at.sequence], row[at.tag], -1, -1};
    if (row[at.comm] < 0 || row[at.sequence] < 0 ||
        (is_nccl && (!row[rs_nccl_bytes] || (flags & (RS_CALL_SPREAD | RS_CALL_HISTORY)))))
        return false;
    if (event == RS_EVENT_SENT || event == RS_EVENT_RECEIVED) {
        if (peer < 0 || peer >= cursor->partition->job_processes ||
            fits[peer].domain == fits[process].domain)
            return false;
        key[3] = event == RS_EVENT_SENT ? rank : peer;
        key[4] = event == RS_EVENT_SENT ? peer : rank;
    } else if ((flags & (RS_CALL_SYNCHRONISING | RS_CALL_FAILED | RS_CALL_UNFINISHED)) !=
               RS_CALL_SYNCHRONISING) {
        return false;
    }
    *sample = (struct sample){rs_hash_bytes(0, key, sizeof key),
                              row[RS_COLUMN_START],
                              is_nccl ? UNTIMED : row[RS_COLUMN_START] + row[RS_COLUMN_DURATION],
                              fits[process].domain,
                              (int32_t)event,
                              0};
    return true;
}

static uint64_t kernel_key(const struct rs_cursor *cursor, int64_t correlation, int64_t node) {
    return rs_hash_combine(rs_hash_combine(cursor->process, (uint64_t)correlation),
                           (uint64_t)node) |
           1;
}

/* NCCL's operations take place in their kernels. `kernels` leads from one to its first sample. */
static rs_status time_by_kernels(const struct rs_partition *partition, const struct rs_map *kernels,
                                 sample_list *samples) {
    struct rs_cursor cursor;
    rs_cursor_open(partition, rs_table_kernels, &cursor);
    const int64_t *row;
    rs_status status = RS_OK;
    while (kernels->count && (status = rs_cursor_next(&cursor, &row)) == RS_OK && row) {
        uint64_t key = kernel_key(&cursor, row[rs_kernels_correlation], row[rs_kernels_graph_node]);
        const struct rs_map_slot *first = rs_map_find(kernels, key);
        for (size_t i = first ? first->value.number - 1 : samples->count;
             i < samples->count && samples->items[i].kernel == key &&
             samples->items[i].exit_ns == UNTIMED;
             i++) {
            samples->items[i].entry_ns = row[RS_COLUMN_START] - RS_GPU_TOLERANCE_NS;
            samples->items[i].exit_ns =
                row[RS_COLUMN_START] + row[RS_COLUMN_DURATION] + RS_GPU_TOLERANCE_NS;
        }
    }
    rs_cursor_close(&cursor);
    size_t kept = 0;
    RS_VECTOR_EACH (sample, samples)
        if (sample->exit_ns != UNTIMED)
            samples->items[kept++] = *sample;
    samples->count = kept;
    return status;
}

static rs_status sample_table(const struct rs_partition *partition, enum rs_table_id table,
                              const struct rs_clock_fit *fits, uint64_t stride,
                              sample_list *samples) {
    struct rs_map kernels = {0};
    struct rs_cursor cursor;
    rs_cursor_open(partition, table, &cursor);
    const int64_t *row;
    rs_status status;
    while ((status = rs_cursor_next(&cursor, &row)) == RS_OK && row) {
        struct sample sample;
        if (!make_sample(&cursor, row, fits, &sample) || sample.key % stride)
            continue;
        if (table == rs_table_nccl)
            sample.kernel = kernel_key(&cursor, row[rs_nccl_correlation], row[rs_nccl_graph_node]);
        if ((sample.kernel && rs_map_position(&kernels, sample.kernel, samples->count) < 0) ||
            rs_vector_push(samples, sample) != RS_OK) {
            status = RS_FAILED;
            break;
        }
    }
    rs_cursor_close(&cursor);
    if (status == RS_OK && table == rs_table_nccl)
        status = time_by_kernels(partition, &kernels, samples);
    rs_map_free(&kernels);
    return status;
}

static int by_key_then_event(const void *left, const void *right) {
    const struct sample *a = left, *b = right;
    return a->key != b->key ? RS_COMPARE(a->key, b->key) : RS_COMPARE(a->event, b->event);
}

static rs_status add(rs_orderings *orderings, const struct sample *cause,
                     const struct sample *effect) {
    if (cause->domain == effect->domain)
        return RS_OK;
    return rs_vector_push(orderings, (struct rs_ordering){cause->domain, effect->domain,
                                                          cause->entry_ns, effect->exit_ns});
}

static rs_status add_group(rs_orderings *orderings, const struct sample *first,
                           const struct sample *end) {
    if (first->event != RS_EVENT_COLLECTIVE) {
        bool matched = end - first == 2 && first[0].event == RS_EVENT_SENT &&
                       first[1].event == RS_EVENT_RECEIVED;
        return matched ? add(orderings, &first[0], &first[1]) : RS_OK;
    }
    /* Of all pairs, those with the last to enter or the first to leave are the tightest. */
    const struct sample *last_in = first, *first_out = first;
    for (const struct sample *member = first; member < end; member++) {
        last_in = member->entry_ns > last_in->entry_ns ? member : last_in;
        first_out = member->exit_ns < first_out->exit_ns ? member : first_out;
    }
    /* The first member is joined both ways too, in case the clocks are too far apart to tell. */
    const struct sample *hubs[][2] = {{last_in, first_out}, {first, first}};
    for (const struct sample *member = first; member < end; member++)
        for (size_t i = 0; i < RS_COUNT_OF(hubs); i++)
            if (add(orderings, hubs[i][0], member) != RS_OK ||
                add(orderings, member, hubs[i][1]) != RS_OK)
                return RS_FAILED;
    return RS_OK;
}

static rs_status add_groups(struct sample *samples, size_t count, rs_orderings *orderings) {
    if (count)
        qsort(samples, count, sizeof *samples, by_key_then_event);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && samples[end].key == samples[first].key)
            end++;
        if (add_group(orderings, samples + first, samples + end) != RS_OK)
            return RS_FAILED;
    }
    return RS_OK;
}

rs_status rs_partition_orderings(const struct rs_partition *partition,
                                 const struct rs_clock_fit *fits, rs_orderings *orderings) {
    int64_t rows = 0;
    for (size_t i = 0; i < partition->count; i++)
        rows += partition->processes[i].scan.rows[rs_table_mpi] +
                partition->processes[i].scan.rows[rs_table_nccl];
    rs_team_reduce(&partition->team, &rows, 1, MPI_SUM);
    uint64_t stride = (uint64_t)rows / SAMPLE_BUDGET + 1;

    sample_list samples = {0};
    rs_bytes all = {0};
    rs_status status = sample_table(partition, rs_table_mpi, fits, stride, &samples);
    if (status == RS_OK)
        status = sample_table(partition, rs_table_requests, fits, stride, &samples);
    if (status == RS_OK)
        status = sample_table(partition, rs_table_nccl, fits, stride, &samples);
    status = rs_team_agree(&partition->team, status);
    if (status == RS_OK)
        status = rs_team_gather(&partition->team, samples.items,
                                samples.count * sizeof(struct sample), &all);
    rs_vector_free(&samples);
    if (status == RS_OK)
        status =
            add_groups((struct sample *)all.items, all.count / sizeof(struct sample), orderings);
    rs_vector_free(&all);
    return rs_team_agree(&partition->team, status);
}
