#include "wrappers/abi/families.h"

#include "base/numbers.h"

#include <dlfcn.h>

__attribute__((weak, visibility("hidden"))) extern const struct rs_family rs_family_openmpi,
    rs_family_mpich;

/* Each mark is a symbol that the family's mpi.h makes programs use. */
const struct rs_family *rs_family_of(void *library) {
    const struct {
        const struct rs_family *family;
        const char *mark, *name, *option;
    } known[] = {{&rs_family_openmpi, "ompi_mpi_comm_world", "Open MPI", "RANKSCOPE_OPENMPI"},
                 {&rs_family_mpich, "MPIR_Dup_fn", "an MPI of MPICH's family", "RANKSCOPE_MPICH"}};
    for (size_t i = 0; i < RS_COUNT_OF(known); i++) {
        if (!dlsym(library, known[i].mark))
            continue;
        if (!known[i].family)
            (void)rs_fail("this program uses %s, which this rankscope was built without; build it "
                          "with cmake -D%s=PATH/mpicc",
                          known[i].name, known[i].option);
        return known[i].family;
    }
    (void)rs_fail("this program's MPI has the binary interface of neither Open MPI nor MPICH; link "
                  "it to one that has");
    return NULL;
}
