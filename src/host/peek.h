/* Reads the process's own memory at addresses that may be wrong, or gone by now. It goes through
 * /proc, so a bad address is an error and no fault. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The sampler's thread. The first is repeated, since the program may close the file. */
bool rs_peek_open(void);
void rs_peek_close(void);

/* Safe in a signal handler, but for errno. The first returns how many bytes there were; the second
 * gives 0 for a bad address. */
size_t rs_peek(uintptr_t address, void *to, size_t size);
uintptr_t rs_peek_word(uintptr_t address);

/* Of an object that has been copied. */
static inline uintptr_t rs_word_in(const unsigned char *object, size_t offset) {
    uintptr_t word;
    __builtin_memcpy(&word, object + offset, sizeof word);
    return word;
}

/* The kernel counts a peek as a read of a file. So that it can be told from the program's, these
 * give the id of the thread that has called the first, or 0, and what all others have peeked. */
void rs_peek_claim(void);
int rs_peek_own_thread(void);
int64_t rs_peek_bytes_of_other_threads(void);
