/* Turns the texts of ranges into string numbers. Each thread remembers its recent ones, so that
 * only a text that is new to it takes the journal's lock. Any thread. */
#pragma once

#include <stdint.h>
#include <wchar.h>

/* NULL is 0. The result is -1 while the disk is far behind. */
int32_t rs_range_name(const char *text);
int32_t rs_range_wide_name(const wchar_t *text);

/* For domains, of which a program has few. These are never refused. */
int32_t rs_domain_name(const char *text);
int32_t rs_domain_wide_name(const wchar_t *text);
