/* One line on standard error that says how far long work has come. One thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Until this is called nothing is shown. Unless `at_once`, short work shows nothing either. */
void rs_progress_start(bool at_once);

/* Cheap enough for once a rank. `total` is 0 where the work cannot be counted. */
void rs_progress(const char *stage, size_t done, size_t total);

/* Erases the line. */
void rs_progress_end(void);
