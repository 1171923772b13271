#include "job/pmpi.h"

#include "base/numbers.h"
#include "system/libraries.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

struct rs_pmpi rs_pmpi;

static void *find_object(void *library, const char *name) {
    /* The global scope comes first, since a copy relocation moves data into the executable. */
    void *address = dlsym(RTLD_DEFAULT, name);
    return address ? address : dlsym(library, name);
}

/* The layout of a request depends on how Open MPI was configured, but the state of its empty
 * request is known. */
void rs_pmpi_find_status_offset(void) {
    enum { MOST_OFFSET = 128 };
    for (size_t offset = sizeof(void *); offset <= MOST_OFFSET && !rs_pmpi.status_offset;
         offset += sizeof(void *)) {
        const struct rs_request_state *found =
            (const void *)((const char *)rs_pmpi.ompi_request_empty + offset);
        if (found->status.MPI_SOURCE == MPI_PROC_NULL && found->status.MPI_TAG == MPI_ANY_TAG &&
            rs_request_has_ended(found))
            rs_pmpi.status_offset = offset;
    }
}

rs_status rs_pmpi_bind(void) {
#define FUNCTION(name) {"PMPI_" #name, &rs_pmpi.name},
    const struct rs_symbol functions[] = {RS_PMPI_FUNCTIONS(FUNCTION)};
    void *library = rs_library_with("PMPI_Init");
    bool whole = library && dlsym(library, "ompi_mpi_comm_world") &&
                 !rs_library_bind(library, functions, RS_COUNT_OF(functions));
    if (whole) {
#define OBJECT(name) rs_pmpi.name = find_object(library, #name);
#define REQUIRE(name) whole = whole && rs_pmpi.name;
        RS_PMPI_OBJECTS(OBJECT)
        RS_PMPI_FORTRAN_OBJECTS(OBJECT)
        RS_PMPI_OBJECTS(REQUIRE)
    }
    dlerror();
    if (!whole)
        return rs_fail("built for Open MPI %d.%d, but this program uses another MPI",
                       OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION);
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
