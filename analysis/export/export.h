/* A trace in the forms that other programs read. One thread. */
#pragma once

#include "analysis/graph/graph.h"
#include "store/read/overview.h"

#include <stdio.h>

/* These two stream the selection's time and ranks, and leave the file's errors to the caller. */
rs_status rs_export_csv(const struct rs_trace *trace, const struct rs_selection *selection,
                        enum rs_table_id table, FILE *out);
rs_status rs_export_perfetto(const struct rs_trace *trace, const struct rs_selection *selection,
                             FILE *out);

/* Collective. With 0 bins it takes the usual number. Free the overview after a failure too. */
rs_status rs_export_grid(const struct rs_trace *trace, const struct rs_team *team,
                         struct rs_span time, size_t bins, bool with_waits,
                         struct rs_overview *overview);

/* A script for ParaView that shows the grid at that path, if it lies in the same folder. */
void rs_export_view_script(const char *grid_path, FILE *out);
