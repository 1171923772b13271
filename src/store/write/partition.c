#include "store/write/partition.h"

void rs_share_free(struct rs_share *share) {
    for (size_t i = 0; i < share->count; i++) {
        rs_scan_free(&share->processes[i].scan);
        rs_gpu_time_free(&share->processes[i].gpu_time);
        rs_vector_free(&share->processes[i].clock_rows);
    }
    free(share->processes);
    rs_catalog_free(&share->catalog);
    for (size_t kind = 0; kind < RS_DEFINITION_KINDS; kind++) {
        free(share->numberings[kind].numbers);
        free(share->numberings[kind].is_first);
    }
    free(share->first_members);
    rs_vector_free(&share->knots);
}
