#include "analysis/import/common/completion.h"

#include "analysis/support/allocation.h"

#include <string.h>

static int by_rank(struct rs_imported_process *const *left,
                   struct rs_imported_process *const *right) {
    const struct rs_imported_process *a = *left, *b = *right;
    int by_source = strverscmp(a->source, b->source);
    return a->is_child != b->is_child           ? RS_COMPARE(a->is_child, b->is_child)
           : a->rank != b->rank && !a->is_child ? RS_COMPARE(a->rank, b->rank)
           : by_source                          ? by_source
                                                : RS_COMPARE(a->order, b->order);
}

static rs_status check_neighbours(const struct rs_imported_process *a,
                                  const struct rs_imported_process *b) {

    if (a->rank < 0 && b->rank >= 0)
        return rs_fail("%s names its rank and %s does not, so they are not of one job", b->source,
                       a->source);
    if (a->world_size && b->world_size && a->world_size != b->world_size)
        return rs_fail("%s is of a job with %d ranks, and %s of one with %d", a->source,
                       a->world_size, b->source, b->world_size);
    if (a->rank >= 0 && a->rank == b->rank && !b->is_child)
        return rs_fail("%s and %s are both of rank %d; name one file for each rank, all from the "
                       "same steps of one job",
                       a->source, b->source, a->rank);
    return RS_OK;
}

rs_status rs_number_ranks(struct rs_imported_job *job, int32_t *rank_count) {
    struct rs_imported_process **all = job->processes.items;
    size_t count = job->processes.count;
    rs_vector_sort(&job->processes, by_rank);
    for (size_t i = 1; i < count; i++)
        if (check_neighbours(all[i - 1], all[i]) != RS_OK)
            return RS_FAILED;
    if (count > 1 && all[0]->rank < 0)
        rs_spool_attribute(&all[0]->spool, RS_RANKS_FROM_ATTRIBUTE, RS_RANKS_FROM_ORDER);
    *rank_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct rs_imported_process *process = all[i];
        process->rank = process->rank < 0 ? (int32_t)i : process->rank;
        if (process->rank >= RS_MOST_IMPORTED_RANKS || process->world_size > RS_MOST_IMPORTED_RANKS)
            return rs_fail("%s is of a job with over %d ranks", process->source,
                           RS_MOST_IMPORTED_RANKS);
        *rank_count = RS_MAX(*rank_count, RS_MAX(process->rank + 1, process->world_size));
    }
    return RS_OK;
}
