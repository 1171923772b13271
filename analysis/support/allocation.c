#include "analysis/support/allocation.h"

void rs_too_large(void) {
    rs_message("out of memory. Analyse a part of the run with --time, or spread the work over "
               "several nodes: mpirun -n K rankscope ...");
    exit(1);
}
