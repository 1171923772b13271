#include "runtime/journal.h"

#include "base/numbers.h"
#include "base/set.h"
#include "runtime/state.h"

#include <pthread.h>
#include <stdatomic.h>

/* Bounds the memory of a program that makes communicators while the disk stands still. */
#define MOST_PENDING_BYTES (8 * RS_MIB)

/* Names leave the rest to the definitions that cannot be refused. */
#define MOST_PENDING_NAME_BYTES (6 * RS_MIB)
#define FILLING_BYTES (512 * RS_KIB)

/* The memory for names that are remembered for good, and again for the recent ones of the rest. */
enum { MOST_NAME_BYTES = 3 << 20 };

static struct journal {
    pthread_mutex_t lock;
    rs_bytes definitions, rows;
    struct rs_set strings, recent_names;
    int32_t first_number, first_recent_number;
    size_t journaled_strings;
    atomic_bool is_filling;
    _Atomic uint32_t generation;
} journal = {.lock = PTHREAD_MUTEX_INITIALIZER,
             .first_number = RS_FIXED_STRINGS,
             .first_recent_number = RS_FIRST_PASSING_STRING};

static void append(rs_bytes *to, unsigned type, const void *head, size_t head_size,
                   const void *tail, size_t tail_size) {
    uint32_t size = (uint32_t)(head_size + tail_size);
    unsigned char header[RS_RECORD_HEADER_BYTES + sizeof size] = {
        (unsigned char)type, (unsigned char)RS_MIN(size, RS_RECORD_LONG)};
    memcpy(header + RS_RECORD_HEADER_BYTES, &size, sizeof size);
    size_t header_size = size < RS_RECORD_LONG ? RS_RECORD_HEADER_BYTES : sizeof header;
    if (to->count > MOST_PENDING_BYTES)
        rs_state_fail("the spool's disk is too slow for this many names and communicators");
    else if (rs_state_is_running() &&
             rs_vector_reserve(to, to->count + header_size + size) != RS_OK)
        rs_state_fail("out of memory");
    if (!rs_state_is_running())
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

static int32_t add_lasting(const char *text, size_t size) {
    int64_t member = rs_set_add(&journal.strings, text, size);
    if (member < 0)
        rs_state_fail("out of memory");
    define_new_strings();
    return member < 0 ? 0 : journal.first_number + (int32_t)member;
}

int32_t rs_journal_string(const char *text) {
    if (!text || !*text)
        return 0;
    pthread_mutex_lock(&journal.lock);
    int32_t number = add_lasting(text, strlen(text));
    pthread_mutex_unlock(&journal.lock);
    return number;
}

static bool is_full(const struct rs_set *names) {
    enum { INDEX_BYTES_EACH = 48 };
    return names->packed.count + INDEX_BYTES_EACH * rs_set_count(names) > MOST_NAME_BYTES;
}

static void forget_recent_names(void) {
    journal.first_recent_number += (int32_t)rs_set_count(&journal.recent_names);
    rs_set_free(&journal.recent_names);
}

static int32_t add_passing(const char *text, size_t size, bool may_refuse) {
    int64_t member = rs_set_find(&journal.recent_names, text, size);
    if (member >= 0)
        return journal.first_recent_number + (int32_t)member;
    if (may_refuse && journal.definitions.count + size > MOST_PENDING_NAME_BYTES)
        return -1;
    if (is_full(&journal.recent_names))
        forget_recent_names();
    if (journal.first_recent_number > INT32_MAX - MOST_NAME_BYTES)
        rs_state_fail("the program has made two billion names");
    if (!rs_state_is_running() || (member = rs_set_add(&journal.recent_names, text, size)) < 0) {
        rs_state_fail("out of memory");
        return 0;
    }
    int32_t number = journal.first_recent_number + (int32_t)member;
    append(&journal.definitions, RS_RECORD_STRING, &number, sizeof number, text, size);
    journal.is_filling = journal.definitions.count > FILLING_BYTES;
    return number;
}

int32_t rs_journal_name(const char *text, bool may_refuse) {
    if (!text || !*text)
        return 0;
    size_t size = strlen(text);
    pthread_mutex_lock(&journal.lock);
    int32_t number = !is_full(&journal.strings) || rs_set_find(&journal.strings, text, size) >= 0
                         ? add_lasting(text, size)
                         : add_passing(text, size, may_refuse);
    pthread_mutex_unlock(&journal.lock);
    return number;
}

uint32_t rs_journal_generation(void) {
    return journal.generation;
}

bool rs_journal_is_filling(void) {
    return journal.is_filling;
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
    journal.is_filling = false;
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
    journal.is_filling = false;
    pthread_mutex_unlock(&journal.lock);
    return found;
}

void rs_journal_restart(void) {
    pthread_mutex_lock(&journal.lock);
    journal.journaled_strings = 0;
    journal.generation++;
    forget_recent_names();
    pthread_mutex_unlock(&journal.lock);
}

/* If a thread was changing the strings, they are left behind, and their numbers stay unused. */
void rs_journal_after_fork(void) {
    struct journal fresh = {.lock = PTHREAD_MUTEX_INITIALIZER,
                            .generation = journal.generation + 1,
                            .first_number = journal.first_number,
                            .first_recent_number = journal.first_recent_number +
                                                   (int32_t)rs_set_count(&journal.recent_names) +
                                                   1};
    if (pthread_mutex_trylock(&journal.lock) == 0)
        fresh.strings = journal.strings;
    else
        fresh.first_number += (int32_t)rs_set_count(&journal.strings);
    journal = fresh;
}
