/* Tells the calls that began in a window, and their GPU work, from the rest, since CUPTI traces
 * beyond the windows. Work takes room in a buffer at its launch. So only in a buffer that
 * CUPTI held across an edge must each row be looked up among the calls. */
#pragma once

#include "base/status.h"
#include "format/schema.h"

/* Any thread, but one at a time. Until the first call, a window counts as open. */
void rs_edges_cross(bool opens, int64_t cupti_ns);

/* How many there have been. Any thread. */
uint32_t rs_edges_count(void);

/* Whether no window has been open since that count. Any thread. */
bool rs_edges_is_closed_since(uint32_t count);

/* The rest is for the control thread, one buffer at a time. */

/* Takes the counts from when CUPTI got and returned it. Returns false if none of its work was
 * launched in a window. */
bool rs_edges_begin_buffer(uint32_t count_when_lent, uint32_t count_when_returned);

/* Whether a call with these times began in a window. */
bool rs_edges_hold(int64_t start_ns, int64_t end_ns);

/* For one that did. */
void rs_edges_note_call(uint32_t correlation);

/* Returns whether the row of GPU work is in doubt. If so, it has been taken. */
bool rs_edges_defer(enum rs_table_id table, const void *record, size_t size, uint32_t correlation);

/* Gives `put` the rows whose calls have come, and adds those that it refuses to `invalid`. */
rs_status rs_edges_end_buffer(bool (*put)(enum rs_table_id, const void *, size_t),
                              int64_t *invalid);

/* For a new spool, in which the rows' strings have other numbers. */
void rs_edges_forget_rows(void);
