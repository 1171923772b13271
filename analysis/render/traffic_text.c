#include "analysis/render/traffic_text.h"

#include <inttypes.h>

enum { MOST_ROWS = 4, MOST_CLASSES = 1000, OPERATION_WIDTH = 24 };

static const char *const amount_keys[RS_PAIR_AMOUNTS] = {"bytes", "messages", "waiting_ns"};

static const char *operation_of(const struct rs_report *report,
                                const struct rs_transfer_class *each) {
    return each->function == RS_MPI_MESSAGES          ? "MPI messages"
           : each->function == RS_NCCL_MESSAGES       ? "NCCL messages"
           : each->function == RS_ONE_SIDED_TRANSFERS ? "MPI one-sided"
                                                      : report->trace->strings[each->function];
}

static struct rs_phrase phrase_bandwidth(double bytes_per_s) {
    return bytes_per_s > 0 ? rs_phrase("%s/s", rs_phrase_bytes(bytes_per_s).text) : rs_phrase("-");
}

static void print_messages(const struct rs_report *report, FILE *out) {
    const struct rs_matrix *ranks = &report->matrices[RS_AMONG_RANKS],
                           *nodes = &report->matrices[RS_AMONG_NODES];
    enum rs_pair_amount amount = ranks->totals[RS_PAIR_BYTES] ? RS_PAIR_BYTES : RS_PAIR_MESSAGES;
    const struct rs_pair *pair = rs_heaviest_pair(ranks, amount);
    if (!pair)
        return;
    bool has_sizes = amount == RS_PAIR_BYTES;
    fprintf(out, "  %s", rs_phrase_count(ranks->totals[RS_PAIR_MESSAGES], "message").text);
    if (has_sizes)
        fprintf(out, " with %s", rs_phrase_bytes((double)ranks->totals[amount]).text);
    if (report->graph.host_count > 1)
        fprintf(out, ", %.0f%% of that between nodes",
                100 * (double)(nodes->totals[amount] - nodes->inner[amount]) /
                    (double)ranks->totals[amount]);
    fprintf(out, ".\n  Of all pairs, rank %d sends most to rank %d: %s.\n", pair->from, pair->to,
            has_sizes ? rs_phrase_bytes((double)pair->amounts[amount]).text
                      : rs_phrase_count(pair->amounts[amount], "message").text);
}

static void print_classes(const struct rs_report *report, FILE *out) {
    const rs_transfer_classes *all = &report->transfers;
    size_t rows = 0;
    while (rows < RS_MIN(all->count, MOST_ROWS) && all->items[rows].bytes)
        rows++;
    if (rows)
        fprintf(out, "  %-*s %6s %-7s %10s %9s %11s %11s\n", OPERATION_WIDTH, "operation", "ranks",
                "nodes", "count", "mean size", "bandwidth", "on the bus");
    for (size_t i = 0; i < rows; i++) {
        const struct rs_transfer_class *each = &all->items[i];
        fprintf(out, "  %-*s %6d %-7s %10" PRId64 " %9s %11s %11s\n", OPERATION_WIDTH,
                rs_phrase_name(operation_of(report, each), OPERATION_WIDTH).text, each->ranks,
                each->is_remote ? "several" : "one", each->count,
                rs_phrase_bytes((double)each->bytes / (double)each->count).text,
                phrase_bandwidth(rs_bandwidth_of(each)).text,
                phrase_bandwidth(each->bus_factor * rs_bandwidth_of(each)).text);
    }
    if (rows && all->count > rows)
        fprintf(out, "  --json has %zu more.\n", RS_MIN(all->count, MOST_CLASSES) - rows);
}

void rs_report_print_traffic(const struct rs_report *report, FILE *out) {
    const struct rs_matrix *ranks = &report->matrices[RS_AMONG_RANKS];
    if (!ranks->totals[RS_PAIR_MESSAGES] &&
        !(report->transfers.count && report->transfers.items->bytes))
        return;
    fputs("\nTraffic (summed over ranks)\n", out);
    print_messages(report, out);
    const struct rs_pair *pair = rs_heaviest_pair(ranks, RS_PAIR_WAITING_NS);
    if (pair)
        fprintf(out, "  Of all pairs, rank %d waits longest for rank %d: %s.\n", pair->to,
                pair->from, RS_TIME_TEXT(pair->amounts[RS_PAIR_WAITING_NS]));
    print_classes(report, out);
}

static json_t *member_of(const struct rs_report *report, enum rs_level level, int32_t member) {
    const struct rs_trace *trace = report->trace;
    return level == RS_AMONG_RANKS
               ? json_integer(member)
               : json_string(trace->strings[RS_JOB(trace, processes, host)[member]]);
}

static json_t *with_amounts(json_t *object, const int64_t *amounts) {
    for (size_t i = 0; i < RS_PAIR_AMOUNTS; i++)
        json_object_set_new(object, amount_keys[i], json_integer(amounts[i]));
    return object;
}

static json_t *cells_of(const struct rs_matrix *matrix, size_t amount) {
    json_t *rows = json_array();
    for (size_t from = 0; from < matrix->side; from++) {
        json_t *row = json_array();
        for (size_t to = 0; to < matrix->side; to++)
            row =
                rs_json_append(row, json_integer(matrix->cells[from * matrix->side + to][amount]));
        rows = rs_json_append(rows, row);
    }
    return rows;
}

static json_t *positive(double value) {
    return value > 0 ? json_real(value) : json_null();
}

/* A key and its value on each line. */
/* clang-format off */

static json_t *groups_of(const struct rs_report *report, enum rs_level level) {
    const struct rs_matrix *matrix = &report->matrices[level];
    json_t *array = json_array();
    for (size_t first = 0; first < matrix->members.count; first += matrix->per_cell) {
        size_t end = RS_MIN(first + matrix->per_cell, matrix->members.count);
        array = rs_json_append(array, json_pack("{so so sI}",
                                                "first", member_of(report, level, matrix->members.items[first]),
                                                "last", member_of(report, level, matrix->members.items[end - 1]),
                                                "count", (json_int_t)(end - first)));
    }
    return array;
}

static json_t *matrix_of(const struct rs_report *report, enum rs_level level) {
    const struct rs_matrix *matrix = &report->matrices[level];
    json_t *cells = json_object(), *pairs = json_array();
    for (size_t i = 0; i < RS_PAIR_AMOUNTS; i++)
        json_object_set_new(cells, amount_keys[i], cells_of(matrix, i));
    RS_VECTOR_EACH (pair, &matrix->pairs) {
        json_t *ends = json_pack("{so so}",
                                 "from", member_of(report, level, pair->from),
                                 "to", member_of(report, level, pair->to));
        pairs = rs_json_append(pairs, with_amounts(ends, pair->amounts));
    }
    return json_pack("{sI so so so}",
                     "pair_count", (json_int_t)matrix->pair_count,
                     "pairs", pairs,
                     "groups", groups_of(report, level),
                     "cells", cells);
}

static json_t *classes_of(const struct rs_report *report) {
    json_t *array = json_array();
    for (size_t i = 0; i < RS_MIN(report->transfers.count, MOST_CLASSES); i++) {
        const struct rs_transfer_class *each = &report->transfers.items[i];
        array = rs_json_append(array, json_pack("{ss sb si sb sI sI sI sI sI sI so so}",
                                                "operation", operation_of(report, each),
                                                "collective", each->function >= 0,
                                                "ranks", each->ranks,
                                                "between_nodes", each->is_remote,
                                                "min_bytes", (json_int_t)(UINT64_C(1) << each->size_bits >> 1),
                                                "count", (json_int_t)each->count,
                                                "bytes", (json_int_t)each->bytes,
                                                "timed", (json_int_t)each->timed,
                                                "timed_bytes", (json_int_t)each->timed_bytes,
                                                "transfer_ns", (json_int_t)each->time_ns,
                                                "bytes_per_s", positive(rs_bandwidth_of(each)),
                                                "bus_bytes_per_s", positive(each->bus_factor * rs_bandwidth_of(each))));
    }
    return array;
}

json_t *rs_json_traffic(const struct rs_report *report) {
    const struct rs_matrix *ranks = &report->matrices[RS_AMONG_RANKS],
                           *nodes = &report->matrices[RS_AMONG_NODES];
    if (!ranks->pair_count && !report->transfers.count)
        return json_null();
    int64_t remote[RS_PAIR_AMOUNTS];
    for (size_t i = 0; i < RS_PAIR_AMOUNTS; i++)
        remote[i] = nodes->totals[i] - nodes->inner[i];
    return json_pack("{so so so so so}",
                     "total", with_amounts(json_object(), ranks->totals),
                     "between_nodes", with_amounts(json_object(), remote),
                     "bandwidth", classes_of(report),
                     "ranks", matrix_of(report, RS_AMONG_RANKS),
                     "nodes", matrix_of(report, RS_AMONG_NODES));
}
/* clang-format on */
