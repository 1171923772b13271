/* Prints docs/tables.md from the table declarations. A test keeps that page equal to this. */
#include "format/schema.h"

#include <stdio.h>

int main(void) {
    static const char *const types[] = {"int8", "int32", "uint32", "int64", "float64"};
    printf("# Tables of format version %d\n\n"
           "Generated from `src/format/tables.h` by the build's `format_page` program.\n"
           "[The file](format.md) explains how the tables fit together.\n",
           RS_FORMAT_VERSION);
    for (const struct rs_table *table = rs_tables; table < rs_tables + RS_TABLE_COUNT; table++) {
        printf("\n## /%s\n\n%s%s\n\n| Column | Type | Unit | Meaning |\n|---|---|---|---|\n",
               table->name, table->description,
               table->layout == RS_LAYOUT_PROCESS ? " Has `offsets`." : "");
        for (size_t i = 0; i < table->column_count; i++) {
            const struct rs_column *column = &table->columns[i];
            printf("| `%s` | %s | %s | %s |\n", column->name,
                   column->role == RS_ROLE_STRING ? "name" : types[column->type], column->unit,
                   column->description);
        }
    }
    return 0;
}
