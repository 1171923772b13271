#include "store/write/partition.h"

void rs_partition_free(struct rs_partition *partition) {
    for (size_t i = 0; i < partition->count; i++) {
        rs_scan_free(&partition->processes[i].scan);
        rs_gpu_time_free(&partition->processes[i].gpu_time);
        rs_vector_free(&partition->processes[i].clock_rows);
    }
    free(partition->processes);
    rs_catalog_free(&partition->catalog);
    for (size_t kind = 0; kind < RS_DEFINITION_KINDS; kind++) {
        free(partition->numberings[kind].numbers);
        free(partition->numberings[kind].is_first);
    }
    free(partition->first_members);
    rs_vector_free(&partition->knots);
}
