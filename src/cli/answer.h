/* How `report`, `diff` and `scaling` go from their picture to their printed answer. One thread. */
#pragma once

#include "cli/analysis_options.h"

/* The file is closed first, since printing into a closed pipe would end the command. Returns
 * whether this process is to print the answer. */
static inline bool rs_close_picture(struct rs_analysis_options *analysis, rs_status *status) {
    *status = rs_output_close(&analysis->output, *status);
    return *status == RS_OK && analysis->team.rank == 0 && analysis->output.file != stdout;
}
