#include "host/peek.h"

#include "system/descriptor.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct rs_descriptor memory;
static _Atomic int number = -1;
static _Atomic int own_id;
static _Atomic pthread_t own_thread;
static _Atomic int64_t others_bytes;

bool rs_peek_open(void) {
    if (rs_descriptor_number(&memory) < 0)
        memory = rs_descriptor_of(open("/proc/self/mem", O_RDONLY | O_CLOEXEC));
    number = memory.is_open ? memory.number : -1;
    return memory.is_open;
}

void rs_peek_close(void) {
    number = -1;
    rs_descriptor_close(&memory);
}

/* Not pread(), which a sanitizer or an I/O profiler may have replaced. */
size_t rs_peek(uintptr_t address, void *to, size_t size) {
    long count = address ? syscall(SYS_pread64, number, to, size, address) : 0;
    if (count > 0 && !pthread_equal(pthread_self(), own_thread))
        others_bytes += count;
    return count > 0 ? (size_t)count : 0;
}

void rs_peek_claim(void) {
    own_thread = pthread_self();
    own_id = gettid();
}

int rs_peek_own_thread(void) {
    return own_id;
}

int64_t rs_peek_bytes_of_other_threads(void) {
    return others_bytes;
}

uintptr_t rs_peek_word(uintptr_t address) {
    uintptr_t word = 0;
    return rs_peek(address, &word, sizeof word) == sizeof word ? word : 0;
}
