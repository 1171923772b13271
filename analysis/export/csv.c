/* One table as RFC 4180 text. A number that stands for something is followed by that, in words. */
#include "analysis/export/export.h"
#include "analysis/export/texts.h"
#include "analysis/trace/scanner.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { SPREADSHEET_ROWS = 1 << 20 };

struct sheet {
    enum rs_table_id table;
    struct rs_texts texts;
    FILE *out;
    int64_t rows;
};

/* Spreadsheets also take the full-width forms of these signs, and skip spaces before them. */
static bool begins_formula(const char *text) {
    static const char *const signs[] = {"=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20"};
    return rs_text_begins_with_any(text + strspn(text, " \""), signs, RS_COUNT_OF(signs));
}

/* One that expects semicolons or tabs sees no quotes here, so a cell may begin after any of
 * those. */
static void print_text(const char *text, FILE *out) {
    fputs(",\"", out);
    for (const char *at = text; *at; at++) {
        if ((at == text || strchr(";\t\r\n", at[-1])) && begins_formula(at))
            putc_unlocked('\'', out);
        if (*at == '"')
            putc_unlocked('"', out);
        putc_unlocked(*at, out);
    }
    putc_unlocked('"', out);
}

static bool is_symbol(enum rs_table_id table, const struct rs_column *column) {
    return table != rs_table_nvtx && strcmp(column->name, "name") == 0;
}

static void print_heading(const struct sheet *sheet) {
    const struct rs_table *table = &rs_tables[sheet->table];
    fputs(table->layout == RS_LAYOUT_JOB ? "row" : "process,rank", sheet->out);
    for (const struct rs_column *column = table->columns;
         column < table->columns + table->column_count; column++)
        fprintf(sheet->out, ",%s%s", column->name,
                is_symbol(sheet->table, column) ? ",symbol"
                : column->role == RS_ROLE_GPU   ? ",gpu_uuid"
                : column->role == RS_ROLE_SITE  ? ",called_from"
                                                : "");
    fputs(sheet->table == rs_table_sites ? ",called_from\r\n" : "\r\n", sheet->out);
}

static void print_value(struct sheet *sheet, const struct rs_column *column, int64_t value) {
    const struct rs_trace *trace = sheet->texts.trace;
    double real = (union rs_real){.bits = value}.value;
    if (is_symbol(sheet->table, column))
        print_text(rs_text_of_symbol(&sheet->texts, value), sheet->out);
    if (column->role == RS_ROLE_STRING)
        print_text(trace->strings[value], sheet->out);
    else if (column->type != RS_TYPE_F64)
        fprintf(sheet->out, ",%" PRId64, value);
    else if (isfinite(real))
        fprintf(sheet->out, ",%.17g", real);
    else
        fputc(',', sheet->out);
    if (column->role == RS_ROLE_GPU)
        print_text(value < 0 ? "" : trace->strings[RS_JOB(trace, gpus, uuid)[value]], sheet->out);
    if (column->role == RS_ROLE_SITE)
        print_text(rs_text_of_site(&sheet->texts, value), sheet->out);
}

static void print_row(struct sheet *sheet, const struct rs_rows *rows, size_t row) {
    const struct rs_table *table = &rs_tables[sheet->table];
    for (size_t i = 0; i < table->column_count; i++)
        print_value(sheet, &table->columns[i], rows->column[i][row]);
    if (sheet->table == rs_table_sites)
        print_text(rs_text_of_site(&sheet->texts, (int64_t)row), sheet->out);
    fputs("\r\n", sheet->out);
    sheet->rows++;
}

static rs_status print_by_process(struct sheet *sheet, const struct rs_selection *selection) {
    const struct rs_trace *trace = sheet->texts.trace;
    rs_status status = RS_OK;
    struct rs_scanner rows = rs_scanner_of(trace, sheet->table, RS_ALL_BITS, &status);
    for (size_t process = 0; process < trace->process_count && !ferror(sheet->out); process++) {
        if (!rs_selects_process(trace, selection, process))
            continue;
        RS_SCAN (&rows, process) {
            int64_t start = rs_scanner_get(&rows, RS_COLUMN_START);
            if (start >= selection->time.end)
                break;
            if (start < selection->time.start)
                continue;
            fprintf(sheet->out, "%zu,%" PRId64, process, RS_JOB(trace, processes, rank)[process]);
            print_row(sheet, &rows.rows, (size_t)(rows.next - rows.first));
        }
    }
    rs_scanner_free(&rows);
    return status;
}

rs_status rs_export_csv(const struct rs_trace *trace, const struct rs_selection *selection,
                        enum rs_table_id table, FILE *out) {
    struct sheet sheet = {table, {.trace = trace}, out, 0};
    rs_status status = RS_OK;
    print_heading(&sheet);
    if (rs_tables[table].layout == RS_LAYOUT_PROCESS)
        status = print_by_process(&sheet, selection);
    for (size_t row = 0; row < trace->job[table].count; row++) {
        fprintf(out, "%zu", row);
        print_row(&sheet, &trace->job[table], row);
    }
    if (status == RS_OK && sheet.rows >= SPREADSHEET_ROWS)
        rs_message("the table has %" PRId64 " rows, and spreadsheets show only the first %d; "
                   "--ranks and --time choose fewer",
                   sheet.rows, SPREADSHEET_ROWS - 1);
    rs_texts_free(&sheet.texts);
    return status;
}
