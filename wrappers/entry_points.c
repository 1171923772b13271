/* The wrappers that do not fit the table. */
#include "runtime/windows.h"
#include "wrappers/finalize.h"
#include "wrappers/hand_written.h"
#include "wrappers/lifecycle.h"

#include <stdarg.h>

int rs_wrap_MPI_Init(int *argc, char ***argv) {
    RS_NEXT(MPI_Init);
    const void *site = RS_CALL_SITE();
    rs_lifecycle_before_init();
    int result = next(argc, argv);
    rs_lifecycle_after_init(RS_MPI_Init, site, result);
    return result;
}

int rs_wrap_MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    RS_NEXT(MPI_Init_thread);
    const void *site = RS_CALL_SITE();
    rs_lifecycle_before_init();
    int result = next(argc, argv, required, provided);
    rs_lifecycle_after_init(RS_MPI_Init_thread, site, result);
    return result;
}

static int finalize_in_c(void *next) {
    return ((__typeof__(MPI_Finalize) *)next)();
}

int rs_wrap_MPI_Finalize(void) {
    RS_NEXT(MPI_Finalize);
    return rs_finalize(finalize_in_c, next, RS_CALL_SITE());
}

int rs_wrap_MPI_Finalized(int *flag) {
    RS_NEXT(MPI_Finalized);
    int result = next(flag);
    if (rs_finalize_was_cut_short())
        *flag = true;
    return result;
}

int rs_wrap_MPI_Comm_create_errhandler(MPI_Comm_errhandler_function *handler,
                                       MPI_Errhandler *made) {
    RS_NEXT(MPI_Comm_create_errhandler);
    return next(rs_callers_record() ? rs_unwinding_wrap_handler(handler) : handler, made);
}

static void record_moment(enum rs_function function, int tag, const void *return_address) {
    struct rs_call call;
    if (!rs_call_open(&call, function, false, return_address))
        return;
    call.row.tag = tag;
    call.row.start = rs_ticks();
    if (function == RS_MPI_Abort)
        rs_call_close_always(&call);
    else
        rs_call_close(&call);
    if (call.caller->outer_count)
        rs_unwinding_return(call.caller, NULL);
}

/* By the MPI standard, level 0 turns profiling off and level 1 turns it on. */
static void control_profiling(int level, const void *return_address) {
    if (level == 1 && rs_callers_record())
        rs_windows_trigger(RS_TRIGGER_MPI, true);
    record_moment(RS_MPI_Pcontrol, level, return_address);
    if (level == 0 && rs_callers_record())
        rs_windows_trigger(RS_TRIGGER_MPI, false);
}

/* Further arguments are for other tools, such as the name of a region for IPM. Nothing tells how
 * many there are, so five words are passed on, which registers hold whether they are set or not. */
int rs_wrap_MPI_Pcontrol(const int level, ...) {
    RS_NEXT(MPI_Pcontrol);
    void *words[5];
    va_list rest;
    va_start(rest, level);
    for (size_t i = 0; i < RS_COUNT_OF(words); i++)
        words[i] = va_arg(rest, void *); // NOLINT(clang-analyzer-valist.Uninitialized)
    va_end(rest);
    control_profiling(level, RS_CALL_SITE());
    return next(level, words[0], words[1], words[2], words[3], words[4]);
}

int rs_wrap_MPI_Abort(MPI_Comm comm, int code) {
    RS_NEXT(MPI_Abort);
    record_moment(RS_MPI_Abort, code, RS_CALL_SITE());
    rs_lifecycle_before_abort();
    return next(comm, code);
}

#if RS_WRAPS_FORTRAN
static int finalize_in_fortran(void *next) {
    MPI_Fint result = MPI_SUCCESS;
    ((void (*)(MPI_Fint *))next)(&result);
    return result;
}

#define DEFINE_FORTRAN(ending) \
    void rs_wrap_mpi_init##ending(MPI_Fint *error) { \
        RS_NEXT_IN_FORTRAN(mpi_init##ending); \
        MPI_Fint result = MPI_SUCCESS; \
        rs_lifecycle_before_init(); \
        next(&result); \
        rs_lifecycle_after_init(RS_MPI_Init, __builtin_return_address(0), result); \
        rs_set_error(error, result); \
    } \
    void rs_wrap_mpi_init_thread##ending(MPI_Fint *required, MPI_Fint *provided, \
                                         MPI_Fint *error) { \
        RS_NEXT_IN_FORTRAN(mpi_init_thread##ending); \
        MPI_Fint result = MPI_SUCCESS; \
        rs_lifecycle_before_init(); \
        next(required, provided, &result); \
        rs_lifecycle_after_init(RS_MPI_Init_thread, __builtin_return_address(0), result); \
        rs_set_error(error, result); \
    } \
    void rs_wrap_mpi_finalize##ending(MPI_Fint *error) { \
        RS_NEXT_IN_FORTRAN(mpi_finalize##ending); \
        rs_set_error(error, rs_finalize(finalize_in_fortran, next, __builtin_return_address(0))); \
    } \
    void rs_wrap_mpi_pcontrol##ending(MPI_Fint *level, MPI_Fint *a, MPI_Fint *b, MPI_Fint *c, \
                                      MPI_Fint *d, MPI_Fint *e) { \
        RS_NEXT_IN_FORTRAN(mpi_pcontrol##ending); \
        control_profiling(*level, __builtin_return_address(0)); \
        next(level, a, b, c, d, e); \
    } \
    void rs_wrap_mpi_abort##ending(MPI_Fint *comm, MPI_Fint *code, MPI_Fint *error) { \
        RS_NEXT_IN_FORTRAN(mpi_abort##ending); \
        record_moment(RS_MPI_Abort, *code, __builtin_return_address(0)); \
        rs_lifecycle_before_abort(); \
        next(comm, code, error); \
    }

DEFINE_FORTRAN(_)
DEFINE_FORTRAN(_f08_)
#endif
