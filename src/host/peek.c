#include "host/peek.h"

#include "system/descriptor.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct rs_descriptor memory;
static _Atomic int number = -1;
static _Atomic int64_t total_bytes;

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
    total_bytes += count > 0 ? count : 0;
    return count > 0 ? (size_t)count : 0;
}

int64_t rs_peek_total_bytes(void) {
    return total_bytes;
}

uintptr_t rs_peek_word(uintptr_t address) {
    uintptr_t word = 0;
    return rs_peek(address, &word, sizeof word) == sizeof word ? word : 0;
}
