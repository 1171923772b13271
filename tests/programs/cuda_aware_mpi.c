/* Makes MPI behave as a CUDA-aware one, on the double: each MPI_Test copies for 3 ms, and polls for
 * the end of that. */
#include "double.h"

#include <mpi.h>

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status) {
    double_copy(0, 100, 3000000, false);
    double_record_event(1);
    while (!double_query_event(1))
        continue;
    return PMPI_Test(request, flag, status);
}
