/* Predicts the run's length after a change. One thread. */
#pragma once

#include "analysis/diagnosis/findings.h"

struct rs_kernel_scale {
    const char *kernel;
    double factor;
};

/* A kernel is named by its symbol or its demangled name, which may lack the parameters, the
 * template's arguments and the namespaces. */
struct rs_question {
    bool balance;
    const char *balanced_kernel; /* or NULL for all host code and kernels */
    RS_VECTOR(struct rs_kernel_scale) scales;
    bool ideal_network;
};

/* By string number, the kernel to balance, which the work must keep apart from others; or NULL.
 * The caller frees it. */
bool *rs_balanced_kernels(const struct rs_trace *trace, const struct rs_question *question);

/* Collective. It finds the input's work itself, if it needs that. */
rs_status rs_predict(const struct rs_diagnosis_input *input, const struct rs_question *question,
                     const bool *balanced, int64_t *saved_ns);
