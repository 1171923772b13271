#include "wrappers/abi/library.h"

#include "base/numbers.h"
#include "system/libraries.h"

#include <dlfcn.h>

struct rs_pmpi rs_pmpi;

rs_status rs_pmpi_bind(void) {
#define FUNCTION(name) {"PMPI_" #name, &rs_pmpi.name},
    const struct rs_symbol functions[] = {RS_PMPI_FUNCTIONS(FUNCTION)};
    void *library = rs_library_with("PMPI_Init");
    bool is_whole = library && !rs_library_bind(library, functions, RS_COUNT_OF(functions)) &&
                    rs_abi_bind(library);
    dlerror();
    if (!is_whole)
        return rs_fail("this program's MPI lacks functions of MPI 3");
    rs_pmpi.library = library;
    return RS_OK;
}

bool rs_pmpi_wait_politely(MPI_Request *request, int64_t deadline_ns) {
    enum { TESTS_BETWEEN_NAPS = 20 };
    int done = 0;
    for (long tests = 1; rs_pmpi.Test(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;
         tests++) {
        if (tests % TESTS_BETWEEN_NAPS)
            continue;
        if (rs_clock_ns(CLOCK_MONOTONIC) > deadline_ns)
            break;
        rs_sleep_ns(RS_MIN(tests * RS_US, RS_MS));
    }
    return done;
}
