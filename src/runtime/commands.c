#include "runtime/commands.h"

#include "base/hash.h"
#include "format/spool_folder.h"
#include "runtime/control.h"
#include "runtime/heartbeat.h"
#include "runtime/spool_file.h"
#include "runtime/windows.h"
#include "system/host_lock.h"
#include "system/path.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* Orders often come in series, so the looks are close after one, and then grow apart. */
#define SHORTEST_PAUSE_NS (5 * RS_MS)
#define LONGEST_PAUSE_NS (250 * RS_MS)
/* The others look too, now and then, since the one that watches may have been stopped. */
#define OWN_LOOK_NS (3 * RS_SECOND)
/* Sampling begins with the next launch, and ends between two. The answer waits this long for it. */
#define SAMPLING_PATIENCE_NS (2 * RS_SECOND)

enum { COPY_PIECE_BYTES = 4 << 20 };

static const char purpose[] = "orders";

static struct {
    const char *_Atomic job_folder, *_Atomic entry;
    const char *watched;                 /* the folder that the rest is about */
    struct rs_descriptor claim, awaited; /* at most one is open */
    int64_t due_ns, looked_ns, taken_ns;
    struct rs_order order; /* the latest */
    bool owes_answer;
    struct rs_descriptor original, copy;
    int copy_error;
} orders;

static int own_rank(void) {
    int rank = rs_spool_entry_rank(basename(orders.entry));
    char *folder = rank < 0 ? rs_path_folder(orders.entry) : NULL;
    rank = folder ? rs_spool_family_rank(basename(folder)) : rank;
    free(folder);
    return rank;
}

static bool may_have_news(int64_t now_ns) {
    struct pollfd watcher = {rs_descriptor_number(&orders.awaited), POLLIN, 0};
    if (watcher.fd >= 0 && poll(&watcher, 1, 0) == 0)
        return now_ns - orders.looked_ns > OWN_LOOK_NS;
    if (rs_descriptor_number(&orders.claim) < 0) {
        uint64_t key = rs_hash_text(0, orders.watched);
        rs_descriptor_close(&orders.awaited);
        orders.claim = rs_claim(purpose, key);
        if (orders.claim.is_open)
            rs_claim_show(&orders.claim);
        else
            orders.awaited = rs_claim_await(purpose, key);
    }
    return true;
}

/* Only a spool that is a link lies on this node's own disk. */
static void begin_copy(void) {
    char target;
    if (readlink(orders.entry, &target, 1) <= 0)
        return;
    char *path = rs_copy_path(orders.entry);
    if (path)
        orders.original = rs_descriptor_of(open(orders.entry, O_RDONLY | O_CLOEXEC));
    if (path && orders.original.is_open)
        orders.copy = rs_descriptor_of(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    if (!orders.copy.is_open)
        orders.copy_error = errno;
    free(path);
}

/* A piece at a time, so that spooling goes on. Returns whether more is left. */
static bool go_on_copying(void) {
    ssize_t size = orders.copy.is_open
                       ? sendfile(rs_descriptor_number(&orders.copy),
                                  rs_descriptor_number(&orders.original), NULL, COPY_PIECE_BYTES)
                       : 0;
    if (size == COPY_PIECE_BYTES)
        return true;
    orders.copy_error = size < 0 ? errno : orders.copy_error;
    rs_descriptor_close(&orders.original);
    rs_descriptor_close(&orders.copy);
    return false;
}

static unsigned accept_order(const struct rs_order *order, bool is_old, int64_t now_ns) {
    rs_descriptor_close(&orders.claim); /* which wakes the others */
    rs_descriptor_close(&orders.original);
    rs_descriptor_close(&orders.copy);
    orders.order = *order;
    orders.taken_ns = now_ns;
    orders.owes_answer = true;
    orders.copy_error = 0;
    if (order->version != RS_ORDER_VERSION)
        return 0;
    bool is_for_us = rs_order_is_for(order, own_rank()) && !(is_old && order->duration_ns);
    rs_windows_obey(order, is_for_us);
    if (order->wants_copies && !is_old)
        begin_copy();
    return order->standing == RS_DETACHED ? RS_REQUEST_END : RS_REQUEST_BEAT;
}

void rs_orders_place(const char *job_folder, const char *entry) {
    orders.entry = entry;
    orders.job_folder = job_folder;
}

unsigned rs_orders_take(void) {
    int64_t now_ns = rs_clock_ns(CLOCK_MONOTONIC);
    const char *folder = orders.job_folder;
    bool is_first = folder != orders.watched;
    if (!folder || (!is_first && now_ns < orders.due_ns))
        return 0;
    if (is_first) {
        rs_orders_leave();
        orders.watched = folder;
        orders.order.serial = 0;
    }
    struct rs_order order = {0};
    if (may_have_news(now_ns)) {
        char *path = rs_order_path(folder);
        rs_letter_read(path, &order, sizeof order);
        free(path);
        orders.looked_ns = now_ns;
    }
    bool is_new = order.serial && order.serial != orders.order.serial;
    unsigned requests = is_new ? accept_order(&order, is_first, now_ns) : 0;
    int64_t pause_ns = RS_MAX((now_ns - orders.taken_ns) / 4, SHORTEST_PAUSE_NS);
    orders.due_ns = now_ns + RS_MIN(pause_ns, LONGEST_PAUSE_NS);
    return requests;
}

void rs_orders_answer(void) {
    if (!orders.owes_answer || go_on_copying())
        return;
    if (orders.order.verb == RS_VERB_SNAPSHOT)
        rs_spool_sync();
    struct rs_answer answer = {RS_ORDER_VERSION, orders.order.serial, .peer = -1};
    rs_pulse_answer(&answer);
    bool is_starting = orders.order.verb == RS_VERB_SAMPLE && rs_windows_samples_on_order() &&
                       answer.has_gpu && !answer.sampled_gpus && !*answer.trouble;
    bool is_stopping = orders.order.verb == RS_VERB_STOP && answer.sampled_gpus;
    if ((is_starting || is_stopping) &&
        rs_clock_ns(CLOCK_MONOTONIC) < orders.taken_ns + SAMPLING_PATIENCE_NS)
        return;
    if (orders.order.verb != RS_VERB_SAMPLE)
        snprintf(answer.trouble, sizeof answer.trouble, "%s",
                 orders.copy_error ? strerror(orders.copy_error) : "");
    char *path = rs_answer_path(orders.entry);
    if (path)
        rs_letter_write(path, &answer, sizeof answer); /* the command tells of a missing answer */
    free(path);
    orders.owes_answer = false;
}

int64_t rs_orders_due_ns(void) {
    return orders.copy.is_open ? 0 : orders.watched ? orders.due_ns : INT64_MAX;
}

void rs_orders_leave(void) {
    rs_descriptor_close(&orders.claim);
    rs_descriptor_close(&orders.awaited);
    rs_descriptor_close(&orders.original);
    rs_descriptor_close(&orders.copy);
    orders.watched = NULL;
    orders.owes_answer = false;
}

void rs_orders_after_fork(void) {
    rs_orders_leave();
    orders.job_folder = NULL;
}
