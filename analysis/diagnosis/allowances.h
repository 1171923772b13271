/* What a role has to do beyond the rest of its family, as a pipeline's last stage or a grid's inner
 * ranks have. It is taken off before ranks are compared. One thread. */
#pragma once

#include "analysis/diagnosis/cases.h"

/* Collective. By role and category: a share of the family's mean, which may be negative. It applies
 * in all but rare stretches without kernels. The caller frees it. */
double *rs_find_allowances(const struct rs_search *search);
