/* What counters and samples say of the inside of kernels. They are taken from all of the selected
 * time, since they come from just the time that the rest of the report leaves out. One thread. */
#pragma once

#include "analysis/graph/graph.h"

struct rs_metric_total {
    int32_t kernel, rank, metric; /* string numbers, but for the rank */
    int64_t count;
    double least, sum, most;
};

/* Of one kernel. A rank of -1 stands for all. */
struct rs_stall_total {
    int32_t kernel, rank, reason;
    int64_t samples;
};

/* A source line, or else an instruction; over all ranks. */
struct rs_hot_spot {
    int32_t kernel, file, line;
    int32_t reason;  /* the commonest */
    int64_t address; /* of its hottest instruction */
    int64_t samples;
};

struct rs_gpu_activity {
    int64_t samples;
    double time_ns, active_ns, read_bytes, written_bytes, peak_bytes_per_s;
};

/* Of the rank on which a launch takes longest, beside a typical rank. */
enum rs_verdict {
    RS_NO_VERDICT,
    RS_ALIKE,
    RS_EXECUTES_MORE,
    RS_STALLS_MORE,
    RS_DOES_BOTH,
    RS_DOES_NEITHER
};

struct rs_measured_kernel {
    int32_t symbol;
    char *name, *short_name;
    double weight; /* its measured time, or its samples */
    int64_t samples;

    /* Its parts of the lists below. */
    struct {
        size_t first, count;
    } metrics, stalls, hot_spots;

    const char *bound; /* "memory", "compute", "synchronisation", or NULL */
    enum rs_verdict verdict;
    int32_t slow_rank, typical_rank;
    double time_ratio, work_ratio;
    char *reason;   /* of the stalls that grew most, or NULL */
    char *sentence; /* the verdict in words, or NULL */
};

struct rs_kernel_metrics {
    RS_VECTOR(struct rs_measured_kernel) kernels; /* the heaviest first */
    RS_VECTOR(struct rs_metric_total) metrics;    /* by kernel, metric and rank */
    RS_VECTOR(struct rs_stall_total) stalls;      /* by kernel and rank, the commonest first */
    RS_VECTOR(struct rs_hot_spot) hot_spots;      /* by kernel, the hottest first */
    struct rs_map sampled_launches;               /* by rs_label_key() of kernel and rank */
    struct rs_gpu_activity *gpus;                 /* NULL without PM samples */
};

static inline double rs_metric_mean(const struct rs_metric_total *total) {
    return total->sum / (double)total->count;
}

/* Free them after a failure too. */
rs_status rs_kernel_metrics_read(const struct rs_trace *trace, const struct rs_selection *selection,
                                 struct rs_kernel_metrics *kernel_metrics);
void rs_kernel_metrics_free(struct rs_kernel_metrics *kernel_metrics);

/* bottlenecks.c */
void rs_find_bottleneck(const struct rs_trace *trace,
                        const struct rs_kernel_metrics *kernel_metrics,
                        struct rs_measured_kernel *kernel);
const char *rs_verdict_key(enum rs_verdict verdict); /* NULL for none */
const char *rs_stall_meaning(const char *reason);

/* NULL for a kernel that was neither measured nor sampled. */
const struct rs_measured_kernel *
rs_measured_kernel_of(const struct rs_kernel_metrics *kernel_metrics, int32_t symbol);
