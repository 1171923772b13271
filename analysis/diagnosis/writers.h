/* In a collective read or write, MPI has a few ranks do the work of all. So the times do not show
 * whose data it is, but the bytes do. One thread. */
#pragma once

#include "analysis/diagnosis/cases.h"
#include "analysis/diagnosis/series.h"

/* Collective. Sets the cuts of all ranks in such stretches, and marks them. `suspects` is by rank.
 */
void rs_find_heavy_writers(struct rs_search *search, const struct rs_family_work *family,
                           struct rs_suspect *suspects);

/* Collective. Takes off the deviations, which have a row for each own rank, what the ranks that
 * write for others have in common; and all in the stretches that a heavy writer explains. */
void rs_allow_for_collectives(const struct rs_search *search, const struct rs_series *times,
                              float *deviations);
