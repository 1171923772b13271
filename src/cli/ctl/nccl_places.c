#include "cli/ctl/nccl_places.h"

#include "analysis/support/allocation.h"
#include "analysis/support/thresholds.h"

#include <stdio.h>

/* By communicator, among its members that have been quiet. Others' counts are soon out of date. */
struct counts {
    int64_t least, most;
};
typedef RS_VECTOR(struct counts) count_list;

#define EACH_SERIES(series, member) \
    for (const struct rs_answered_series *(series) = (member)->answer.nccl.collectives; \
         (series) < (member)->answer.nccl.collectives + RS_ANSWERED_SERIES && \
         (series)->communicator; \
         (series)++)

static bool is_quiet(const struct rs_member *member) {
    return member->answered &&
           (!*member->answer.nccl.function || member->answer.nccl.quiet_ns >= RS_LEAST_STUCK_NS);
}

static struct counts *counts_of(struct rs_map *numbers, count_list *all,
                                const struct rs_answered_series *series) {
    return RS_ITEM_AT(numbers, series->communicator, all,
                      (struct counts){series->count, series->count});
}

/* `awaited` is a series in which the member has launched what a partner has not; or NULL. */
static void place(struct rs_member *member, const struct rs_answered_series *awaited,
                  int64_t number) {
    struct rs_answer *answer = &member->answer;
    const struct rs_nccl_answer *nccl = &answer->nccl;
    if (!*nccl->function ||
        (*answer->function && !awaited && (answer->in_call || answer->for_ns < nccl->quiet_ns)))
        return;
    const char *name = !awaited                       ? nccl->function
                       : awaited->count == number + 1 ? awaited->function
                                                      : "an NCCL operation";
    snprintf(answer->function, sizeof answer->function, "%.31s", name);
    answer->in_call = awaited;
    answer->for_ns = nccl->quiet_ns;
    answer->peer = -1;
    member->is_in_nccl = true;
    member->sequence = awaited ? number : nccl->sequence;
}

void rs_find_nccl_places(struct rs_ctl_request *request) {
    struct rs_map numbers = {0};
    count_list all = {0};
    RS_VECTOR_EACH (member, &request->members) {
        EACH_SERIES (series, member) {
            if (!is_quiet(member))
                break;
            struct counts *counts = counts_of(&numbers, &all, series);
            *counts = (struct counts){RS_MIN(counts->least, series->count),
                                      RS_MAX(counts->most, series->count)};
        }
    }
    RS_VECTOR_EACH (member, &request->members) {
        const struct rs_answered_series *awaited = NULL;
        int64_t number = 0;
        bool lags = false;
        EACH_SERIES (series, member) {
            if (!is_quiet(member))
                break;
            struct counts counts = *counts_of(&numbers, &all, series);
            lags |= series->count == counts.least && counts.most > counts.least;
            awaited = series->count > counts.least ? series : awaited;
            number = series->count > counts.least ? counts.least : number;
        }
        member->is_awaited = lags && !awaited;
        if (member->answered)
            place(member, awaited, number);
    }
    rs_map_free(&numbers);
    rs_vector_free(&all);
}
