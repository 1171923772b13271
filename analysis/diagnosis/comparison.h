/* The state in which one family's work is compared, one sort at a time. One thread. */
#pragma once

#include "analysis/diagnosis/allowances.h"
#include "analysis/diagnosis/series.h"

/* The lists of suspects beyond one for each sort. */
enum {
    RS_RARE_HOST_CODE = RS_SORTS,
    RS_HEAVY_WRITERS,
    RS_FIRST_MOVING,
    RS_SUSPECT_LISTS = RS_FIRST_MOVING + RS_HOST_CODE + 1
};

/* One family's times in one set of categories. */
struct rs_measure {
    struct rs_series series;
    float *deviations; /* a row for each own rank */
    float *norms_ns;   /* the median, or the mean if that is lower, as where one rank has less */
};

struct rs_comparison {
    struct rs_search *search;
    const double *allowances; /* or NULL */
    struct rs_suspect *suspects[RS_SUSPECT_LISTS];

    const struct rs_family_work *family;
    uint16_t *marks;
    struct rs_measure all;
    uint32_t *places; /* by stretch: its place in that */

    enum rs_sort sort;
    uint32_t categories;
    struct rs_measure one;
    double least;           /* excess, as a share of the norm */
    bool *is_moving;        /* by kind */
    struct rs_series sizes; /* of the kernels, if they differ among the ranks */
};

static inline const struct rs_own_rank *rs_rank_at(const struct rs_comparison *c, size_t row) {
    return &c->search->graph->own.items[c->family->owns.items[row]];
}

/* uneven_work.c. */

/* Collective. The mean of `rows` in each stretch, over the ranks that have such work there. */
float *rs_means_of_rows(const struct rs_comparison *c, const struct rs_series *series,
                        const float *rows);

/* Changes a rank's time in one stretch. `before` has factors that these go on top of, or is NULL.
 */
void rs_set_factors(const struct rs_comparison *c, size_t row, size_t place, double change_ns,
                    const float *before, float **factors);

/* spreading.c. All are collective, and `excess_ns` has a row for each own rank. */
void rs_find_moving(const struct rs_comparison *c);
/* Moving work is evened out after a cut, so a balance must deal that back out. */
void rs_keep_cut_work(const struct rs_comparison *c, const float *excess_ns);
/* Sets the factors that spread the work, and overwrites `excess_ns`. */
void rs_spread_work(const struct rs_comparison *c, float *excess_ns);
