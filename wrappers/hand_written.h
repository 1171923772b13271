/* For the wrappers that do not fit the table. The wrapper of MPI_Init is rs_wrap_MPI_Init. */
#pragma once

#include "hand_written_list.h"
#include "wrappers/call.h"

/* Declares `next`, the function that the wrapper hides. */
#define RS_NEXT(function) \
    static void *_Atomic hidden; \
    __typeof__(function) *next = rs_next(&hidden, #function)
#define RS_NEXT_IN_FORTRAN(function) \
    static void *_Atomic hidden; \
    __typeof__(rs_wrap_##function) *next = rs_next(&hidden, #function)

/* mpi_f08 may leave out the error argument. */
static inline void rs_set_error(MPI_Fint *error, MPI_Fint result) {
    if (error)
        *error = result;
}
