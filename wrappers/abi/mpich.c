#include "wrappers/abi/library.h"

bool rs_abi_bind(void *library) {
    return library;
}

void rs_abi_after_init(void) {
}
