#include "analysis/import/nsight/database.h"

#include "analysis/support/printing.h"

static bool has(const struct rs_nsight *nsight, const char *table, const char *column) {
    return sqlite3_table_column_metadata(nsight->database, NULL, table, column, NULL, NULL, NULL,
                                         NULL, NULL) == SQLITE_OK;
}

static void fail(struct rs_nsight *nsight) {
    if (nsight->status == RS_OK)
        nsight->status = rs_fail("%s", sqlite3_errmsg(nsight->database));
}

sqlite3_stmt *rs_nsight_select(struct rs_nsight *nsight, const char *table, const char *columns,
                               const char *rest) {
    if (nsight->status != RS_OK || !has(nsight, table, NULL))
        return NULL;
    struct rs_printing printing;
    FILE *out = rs_printing_begin(&printing);
    char *names = rs_non_null(strdup(columns)), *left = names;
    for (const char *name; (name = strsep(&left, " "));)
        fprintf(out, "%s %s[%s]", name == names ? "SELECT" : ",",
                has(nsight, table, name) ? "" : "NULL AS ", name);
    fprintf(out, " FROM %s %s", table, rest);
    char *statement = rs_printing_end(&printing);
    sqlite3_stmt *rows = NULL;
    if (sqlite3_prepare_v2(nsight->database, statement, -1, &rows, NULL) != SQLITE_OK)
        fail(nsight);
    free(statement);
    free(names);
    return rows;
}

bool rs_nsight_next(struct rs_nsight *nsight, sqlite3_stmt **rows) {
    int result = *rows && nsight->status == RS_OK ? sqlite3_step(*rows) : SQLITE_DONE;
    if (result == SQLITE_ROW)
        return true;
    if (result != SQLITE_DONE)
        fail(nsight);
    sqlite3_finalize(*rows);
    *rows = NULL;
    return false;
}

int64_t rs_nsight_number(sqlite3_stmt *row, int column, int64_t otherwise) {
    return sqlite3_column_type(row, column) == SQLITE_NULL ? otherwise
                                                           : sqlite3_column_int64(row, column);
}

const char *rs_nsight_text(sqlite3_stmt *row, int column) {
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

const char *rs_nsight_string(struct rs_nsight *nsight, sqlite3_stmt *row, int column) {
    sqlite3_reset(nsight->string);
    sqlite3_bind_int64(nsight->string, 1, rs_nsight_number(row, column, -1));
    int result = sqlite3_step(nsight->string);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        fail(nsight);
    return result == SQLITE_ROW ? rs_nsight_text(nsight->string, 0) : "";
}

struct rs_span rs_nsight_time(const struct rs_nsight *nsight, sqlite3_stmt *row) {
    int64_t start_ns = rs_nsight_number(row, 0, 0);
    return (struct rs_span){nsight->start_unix_ns + start_ns,
                            nsight->start_unix_ns + rs_nsight_number(row, 1, start_ns)};
}

struct rs_nsight_process *rs_nsight_process(struct rs_nsight *nsight, int64_t id, bool adds) {
    int64_t pid = id >> RS_NSIGHT_THREAD_BITS;
    uint64_t key = (uint64_t)pid << 1 | 1;
    if (!adds && !rs_map_find(&nsight->process_numbers, key))
        return NULL;
    struct rs_nsight_process *found = RS_ITEM_AT(&nsight->process_numbers, key, &nsight->processes,
                                                 (struct rs_nsight_process){.pid = pid});
    if (!found->process) {
        found->process = found->cuda.process = rs_import_process(nsight->job, nsight->path);
        found->process->identity.pid = rs_nsight_thread(pid);
        found->process->identity.clock_key = rs_hash_text(0, nsight->path) | 1;
        found->process->order = found->process->identity.pid;
    }
    return found;
}
