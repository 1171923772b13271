/* Writes a table's rows as compressed columns, in bounded slices. One thread. */
#pragma once

#include "store/hdf5/calls.h"
#include "team/team.h"

/* One writer's consecutive rows of a table. */
struct rs_portion_of_table {
    enum rs_table_id table;
    int64_t first, count, total;
    uint64_t checksums[RS_MOST_COLUMNS]; /* rs_column_sum(), set by the write */
};

/* Gives the next rows, with a value per column: at least one, and at most `*count`, which it
 * sets. */
struct rs_row_source {
    rs_status (*next)(void *state, const int64_t **rows, int64_t *count);
    void *state;
};

/* Collective over the team that has the file open. Creates the table's group and datasets. */
rs_status rs_columns_write(const struct rs_team *team, hid_t file, struct rs_row_source source,
                           struct rs_portion_of_table *portion);
