/* Records that do not come from the hot path. Definitions are never dropped or overwritten:
 * strings, communicators, sites and problems. Rows are all else, and the spool's cap may
 * overwrite them. Any thread may add; each call takes a short lock. After a failure nothing is
 * taken, since later records might refer to a lost one. */
#pragma once

#include "base/vector.h"
#include "format/spool.h"

/* The definition is `head` followed by `tail`, which may be empty. */
void rs_journal_put_parts(unsigned type, const void *head, size_t head_size, const void *tail,
                          size_t tail_size);
void rs_journal_put(unsigned type, const void *record, size_t size);
void rs_journal_put_row(unsigned type, const void *record, size_t size);

/* The string's number, which is the same for good; NULL and "" are 0. For strings of which a
 * program has few. */
int32_t rs_journal_string(const char *text);

/* The same for names, of which it may make any number. Past the first few MiB, a name is forgotten
 * after a while, and then gets another number; the writer joins those. With `may_refuse`, it is -1
 * while the disk is far behind. */
int32_t rs_journal_name(const char *text, bool may_refuse);

/* Rises whenever names must be looked up anew, so that a new spool defines them. */
uint32_t rs_journal_generation(void);

/* Whether enough definitions wait for the control thread to be woken. */
bool rs_journal_is_filling(void);

/* Defines one of the numbers below RS_FIXED_STRINGS. */
void rs_journal_fixed_string(int32_t number, const char *text);

void rs_journal_attribute(const char *name, const char *value);

/* Notes in the file that something is missing, and why. */
void rs_journal_problem(enum rs_gap_kind kind, int64_t since_ticks, const char *reason);

/* The rest is for the control thread. */

/* Exchanges the pending records for the caller's, which are emptied. */
void rs_journal_swap(rs_bytes *definitions, rs_bytes *rows);

/* Whether a kernel, copy or fill waits. If not, the pending rows are thrown away. */
bool rs_journal_sift_gpu_work(void);

/* For a new spool: the next string defines all others again, so that their numbers stay valid. */
void rs_journal_restart(void);

/* In a forked child, before anything else. */
void rs_journal_after_fork(void);
