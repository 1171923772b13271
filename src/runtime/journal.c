#include "runtime/journal.h"

#include "base/numbers.h"
#include "base/set.h"

#include <pthread.h>
#include <stdatomic.h>

/* Bounds the memory of a program that makes communicators while the disk stands still. */
#define MOST_PENDING_BYTES (8 * RS_MIB)

/* Past this much text, further names become one placeholder. */
enum { MOST_STRING_BYTES = 6 << 20 };

static struct journal {
    pthread_mutex_t lock;
    rs_bytes definitions, rows;
    struct rs_set strings;
    int32_t first_number;
    size_t journaled_strings;
    const char *_Atomic failure;
} journal = {.lock = PTHREAD_MUTEX_INITIALIZER, .first_number = RS_FIXED_STRINGS};

void rs_journal_fail(const char *reason) {
    const char *none = NULL;
    atomic_compare_exchange_strong(&journal.failure, &none, reason);
}

const char *rs_journal_failure(void) {
    return journal.failure;
}

static void append(rs_bytes *to, unsigned type, const void *head, size_t head_size,
                   const void *tail, size_t tail_size) {
    uint32_t size = (uint32_t)(head_size + tail_size);
    unsigned char header[RS_RECORD_HEADER_BYTES + sizeof size] = {
        (unsigned char)type, (unsigned char)RS_MIN(size, RS_RECORD_LONG)};
    memcpy(header + RS_RECORD_HEADER_BYTES, &size, sizeof size);
    size_t header_size = size < RS_RECORD_LONG ? RS_RECORD_HEADER_BYTES : sizeof header;
    if (to->count > MOST_PENDING_BYTES)
        rs_journal_fail("the spool's disk is too slow for this many names and communicators");
    else if (!journal.failure && rs_vector_reserve(to, to->count + header_size + size) != RS_OK)
        rs_journal_fail("out of memory");
    if (journal.failure)
        return;
    rs_bytes_append(to, header, header_size);
    rs_bytes_append(to, head, head_size);
    rs_bytes_append(to, tail, tail_size);
}

void rs_journal_put_parts(unsigned type, const void *head, size_t head_size, const void *tail,
                          size_t tail_size) {
    pthread_mutex_lock(&journal.lock);
    append(&journal.definitions, type, head, head_size, tail, tail_size);
    pthread_mutex_unlock(&journal.lock);
}

void rs_journal_put(unsigned type, const void *record, size_t size) {
    rs_journal_put_parts(type, record, size, NULL, 0);
}

void rs_journal_put_row(unsigned type, const void *record, size_t size) {
    pthread_mutex_lock(&journal.lock);
    append(&journal.rows, type, record, size, NULL, 0);
    pthread_mutex_unlock(&journal.lock);
}

void rs_journal_fixed_string(int32_t number, const char *text) {
    rs_journal_put_parts(RS_RECORD_STRING, &number, sizeof number, text, strlen(text));
}

static void define_new_strings(void) {
    for (; journal.journaled_strings < rs_set_count(&journal.strings);
         journal.journaled_strings++) {
        size_t size;
        const char *text = rs_set_member(&journal.strings, journal.journaled_strings, &size);
        int32_t number = journal.first_number + (int32_t)journal.journaled_strings;
        append(&journal.definitions, RS_RECORD_STRING, &number, sizeof number, text, size);
    }
}

int32_t rs_journal_string(const char *text) {
    if (!text || !*text)
        return 0;
    pthread_mutex_lock(&journal.lock);
    /* Each string also costs about this much in the set's index. */
    size_t used = journal.strings.packed.count + 48 * rs_set_count(&journal.strings);
    if (used > MOST_STRING_BYTES && rs_set_find(&journal.strings, text, strlen(text)) < 0)
        text = "(too many distinct names)";
    int64_t member = rs_set_add(&journal.strings, text, strlen(text));
    if (member < 0)
        rs_journal_fail("out of memory");
    define_new_strings();
    pthread_mutex_unlock(&journal.lock);
    return member < 0 ? 0 : journal.first_number + (int32_t)member;
}

void rs_journal_attribute(const char *name, const char *value) {
    struct rs_attribute_record record = {rs_journal_string(name), rs_journal_string(value)};
    rs_journal_put(RS_RECORD_ATTRIBUTE, &record, sizeof record);
}

void rs_journal_problem(enum rs_gap_kind kind, int64_t since_ticks, const char *reason) {
    struct rs_gaps_record gap = {
        .start = since_ticks, .reason = rs_journal_string(reason), .kind = (int8_t)kind};
    rs_journal_put(rs_table_gaps, &gap, sizeof gap);
}

static void exchange(rs_bytes *pending, rs_bytes *callers) {
    rs_bytes full = *pending;
    *pending = *callers;
    pending->count = 0;
    *callers = full;
}

void rs_journal_swap(rs_bytes *definitions, rs_bytes *rows) {
    pthread_mutex_lock(&journal.lock);
    exchange(&journal.definitions, definitions);
    exchange(&journal.rows, rows);
    pthread_mutex_unlock(&journal.lock);
}

bool rs_journal_sift_gpu_work(void) {
    bool found = false;
    pthread_mutex_lock(&journal.lock);
    const unsigned char *at = journal.rows.items;
    for (struct rs_record row;
         at && !found && rs_record_next(&at, journal.rows.items + journal.rows.count, &row);)
        found = row.type == rs_table_kernels || row.type == rs_table_copies ||
                row.type == rs_table_memsets;
    if (!found)
        journal.rows.count = 0;
    pthread_mutex_unlock(&journal.lock);
    return found;
}

void rs_journal_restart(void) {
    pthread_mutex_lock(&journal.lock);
    journal.journaled_strings = 0;
    pthread_mutex_unlock(&journal.lock);
}

/* If a thread was changing the strings, they are left behind, and their numbers stay unused. */
void rs_journal_after_fork(void) {
    struct journal fresh = {.lock = PTHREAD_MUTEX_INITIALIZER,
                            .first_number = journal.first_number};
    if (pthread_mutex_trylock(&journal.lock) == 0)
        fresh.strings = journal.strings;
    else
        fresh.first_number += (int32_t)rs_set_count(&journal.strings);
    journal = fresh;
}
