#include "system/libraries.h"
#include "wrappers/abi/library.h"

#include <dlfcn.h>

struct rs_abi rs_abi;

static void *find_object(void *library, const char *name) {
    /* The global scope comes first, since a copy relocation moves data into the executable. */
    void *address = dlsym(RTLD_DEFAULT, name);
    return address ? address : dlsym(library, name);
}

bool rs_abi_bind(void *library) {
#define FUNCTION(name) {"PMPI_" #name, &rs_abi.name},
#define OBJECT(name) rs_abi.name = find_object(library, #name);
#define REQUIRE(name) is_whole = is_whole && rs_abi.name;
    const struct rs_symbol functions[] = {RS_ABI_FUNCTIONS(FUNCTION)};
    bool is_whole = !rs_library_bind(library, functions, RS_COUNT_OF(functions));
    RS_ABI_OBJECTS(OBJECT)
    RS_ABI_FORTRAN_OBJECTS(OBJECT)
    RS_ABI_OBJECTS(REQUIRE)
    return is_whole;
}

/* The layout of a request depends on how Open MPI was configured, but the state of its empty
 * request is known. */
void rs_abi_after_init(void) {
    enum { MOST_OFFSET = 128 };
    for (size_t offset = sizeof(void *); offset <= MOST_OFFSET && !rs_abi.status_offset;
         offset += sizeof(void *)) {
        const struct rs_request_state *found =
            (const void *)((const char *)rs_abi.ompi_request_empty + offset);
        if (found->status.MPI_SOURCE == MPI_PROC_NULL && found->status.MPI_TAG == MPI_ANY_TAG &&
            rs_request_has_ended(found))
            rs_abi.status_offset = offset;
    }
}
