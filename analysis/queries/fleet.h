/* Counts, over many jobs, how often each GPU and node was the late one. One thread. */
#pragma once

#include "analysis/report/report.h"

struct rs_fleet_part {
    char *node, *gpu; /* the second is a UUID, or NULL for the node itself */
    int64_t jobs, slow_jobs;
    int64_t lost_ns;
    /* A program's own imbalance comes again on the same rank, wherever that runs. */
    uint64_t first_setting;
    bool is_to_blame; /* the cause lay in hardware, or the program or the rank differed */
    char *cause;      /* the latest */

    int64_t seen_in, slow_in; /* the latest such jobs, from 1 */
};

struct rs_fleet {
    int64_t jobs, left_out;
    RS_VECTOR(struct rs_fleet_part) parts;
    struct rs_map numbers, known_jobs;
};

/* A second file of the same job is passed over. Fails for a trace that names no nodes. */
rs_status rs_fleet_add(struct rs_fleet *fleet, const struct rs_report *report);

/* Keeps those that were slow in several jobs, the worst first. Nothing can be added afterwards. */
void rs_fleet_rank(struct rs_fleet *fleet);

bool rs_fleet_is_to_exclude(const struct rs_fleet_part *part);
void rs_fleet_free(struct rs_fleet *fleet);
