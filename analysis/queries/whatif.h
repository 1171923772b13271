/* Predicts the run's length after a change. One thread. */
#pragma once

#include "analysis/report/report.h"

struct rs_scaling {
    const char *kernel;
    double factor;
};

/* A kernel is named by its symbol or its demangled name, which may lack the parameters, the
 * template's arguments and the namespaces. */
struct rs_question {
    bool balance;
    const char *balanced_kernel; /* or NULL for all host code and kernels */
    RS_VECTOR(struct rs_scaling) scalings;
    bool ideal_network;
};

/* Collective; the first process prints. */
rs_status rs_whatif(const struct rs_trace *trace, const struct rs_team *team,
                    const struct rs_selection *selection, const struct rs_question *question,
                    bool json, FILE *out);
