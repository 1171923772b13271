/* Text. Results are allocated, and NULL when out of memory. Any thread may call these. */
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <stdio.h>

enum { RS_TEXT_WIDTH = 96 };

/* Breaks lines at spaces; the first begins with `lead`, and the others are indented as far. */
void rs_text_print_wrapped(const char *lead, const char *text, FILE *out);

char *rs_text_format(const char *format, ...) RS_PRINTF(1);

/* Allocates nothing. */
bool rs_text_begins_with_any(const char *text, const char *const *prefixes, size_t count);

/* The text without the bytes that are not UTF-8. */
char *rs_text_utf8(const char *text);

/* The text as one word of a shell command. */
char *rs_text_shell_word(const char *text);
