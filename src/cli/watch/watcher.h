/* The state of `rankscope watcher`, of which the ranks start one on each node; see format/watch.h.
 * It has no standard output, so that it can never keep a launcher waiting. One thread. */
#pragma once

#include "analysis/watch/judge.h"
#include "base/set.h"

struct rs_watcher_client {
    int socket;
    struct rs_reading reading; /* its time is 0 until there is one */
};

struct rs_told_alarm {
    int32_t number;
    char *line;
};

struct rs_watcher {
    const char *output, *folder;
    const char *on_alarm, *prometheus; /* each may be empty */
    int64_t interval_ns;
    char host[256];

    RS_VECTOR(struct rs_watcher_client) clients;

    /* Only in the one that judges. */
    bool judges;
    struct rs_judge judge;
    struct rs_set hosts;
    RS_VECTOR(int32_t) host_of;           /* by rank */
    RS_VECTOR(struct rs_told_alarm) told; /* and not over */
    int32_t considered, alarms_told;      /* the first is the highest number so far */
    int64_t next_window_ns, window_pause_ns;
    bool has_failed_metrics;
};

/* Has a rank on this node print the notice, and note it in the file. */
void rs_watcher_notify(const struct rs_watcher *watcher, const struct rs_notice *notice);
void rs_watcher_say(const struct rs_watcher *watcher, const char *format, ...) RS_PRINTF(2);

static inline const char *rs_watcher_host_of(const struct rs_watcher *watcher, int32_t rank) {
    return (size_t)rank < watcher->host_of.count && watcher->host_of.items[rank] >= 0
               ? rs_set_member(&watcher->hosts, (size_t)watcher->host_of.items[rank], NULL)
               : "";
}

/* After each round of the judge. */
void rs_watcher_announce(struct rs_watcher *watcher, int64_t now_ns);
void rs_watcher_write_metrics(struct rs_watcher *watcher, int64_t now_ns);

void rs_watcher_remove_metrics(const struct rs_watcher *watcher);

/* Or NULL. */
struct rs_told_alarm *rs_watcher_find_told(const struct rs_watcher *watcher, int32_t number);
