/* The wrappers that begin and end MPI 4's sessions. A process that has only those is recorded like
 * one without MPI: it has a rank by its launcher, and the last one to exit has the file written. */
#include "system/libraries.h"
#include "wrappers/channels.h"
#include "wrappers/comms.h"
#include "wrappers/hand_written.h"
#include "wrappers/lifecycle.h"

#include <pthread.h>

#ifdef MPI_SESSION_NULL

static struct {
    pthread_mutex_t lock;
    RS_VECTOR(MPI_Session) open;
    bool gives_world; /* the first of those does */
} sessions = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void give_world(void) {
    __typeof__(PMPI_Group_from_session_pset) *group_of =
        rs_library_next("PMPI_Group_from_session_pset");
    MPI_Group world;
    sessions.gives_world = sessions.open.count && rs_lifecycle.stage == RS_LIFECYCLE_UNSTARTED &&
                           group_of &&
                           group_of(sessions.open.items[0], "mpi://WORLD", &world) == MPI_SUCCESS;
    if (sessions.gives_world)
        rs_comms_set_world(world);
}

static void note_beginning(MPI_Session session, int64_t start_ticks, const void *site) {
    pthread_mutex_lock(&sessions.lock);
    if (rs_vector_push(&sessions.open, session) != RS_OK)
        rs_callers_out_of_memory();
    if (!sessions.gives_world)
        give_world();
    if (sessions.gives_world)
        rs_lifecycle_start_without_world();
    pthread_mutex_unlock(&sessions.lock);
    rs_lifecycle_record_call(RS_MPI_Session_init, site, start_ticks);
}

/* A session must not end while we hold a group of its. */
static void note_ending(MPI_Session session) {
    pthread_mutex_lock(&sessions.lock);
    RS_VECTOR_EACH (each, &sessions.open) {
        if (*each != session)
            continue;
        bool gave_world = each == sessions.open.items && sessions.gives_world;
        *each = sessions.open.items[--sessions.open.count];
        if (gave_world && rs_lifecycle.stage == RS_LIFECYCLE_UNSTARTED) {
            rs_comms_set_world(0);
            give_world();
        }
        break;
    }
    if (!sessions.open.count && rs_lifecycle.stage == RS_LIFECYCLE_UNSTARTED && rs_callers_record())
        rs_comms_each(rs_channels_flush);
    pthread_mutex_unlock(&sessions.lock);
}

int rs_wrap_MPI_Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session) {
    RS_NEXT(MPI_Session_init);
    const void *site = RS_CALL_SITE();
    bool is_wanted = rs_lifecycle_prepare();
    int64_t start_ticks = is_wanted ? rs_ticks() : 0;
    int result = next(info, handler, session);
    if (is_wanted && result == MPI_SUCCESS)
        note_beginning(*session, start_ticks, site);
    return result;
}

int rs_wrap_MPI_Session_finalize(MPI_Session *session) {
    RS_NEXT(MPI_Session_finalize);
    const void *site = RS_CALL_SITE();
    int64_t start_ticks = rs_callers_record() ? rs_ticks() : 0;
    if (session)
        note_ending(*session);
    int result = next(session);
    rs_lifecycle_record_call(RS_MPI_Session_finalize, site, start_ticks);
    return result;
}

#if RS_WRAPS_FORTRAN
static MPI_Session from_fortran(const MPI_Fint *session) {
    return ((__typeof__(PMPI_Session_f2c) *)rs_library_next("PMPI_Session_f2c"))(*session);
}

#define DEFINE_FORTRAN(ending) \
    void rs_wrap_mpi_session_init##ending(MPI_Fint *info, MPI_Fint *handler, MPI_Fint *session, \
                                          MPI_Fint *error) { \
        RS_NEXT_IN_FORTRAN(mpi_session_init##ending); \
        MPI_Fint result = MPI_SUCCESS; \
        bool is_wanted = rs_lifecycle_prepare(); \
        int64_t start_ticks = is_wanted ? rs_ticks() : 0; \
        next(info, handler, session, &result); \
        if (is_wanted && result == MPI_SUCCESS) \
            note_beginning(from_fortran(session), start_ticks, __builtin_return_address(0)); \
        rs_set_error(error, result); \
    } \
    void rs_wrap_mpi_session_finalize##ending(MPI_Fint *session, MPI_Fint *error) { \
        RS_NEXT_IN_FORTRAN(mpi_session_finalize##ending); \
        int64_t start_ticks = rs_callers_record() ? rs_ticks() : 0; \
        note_ending(from_fortran(session)); \
        next(session, error); \
        rs_lifecycle_record_call(RS_MPI_Session_finalize, __builtin_return_address(0), \
                                 start_ticks); \
    }

DEFINE_FORTRAN(_)
DEFINE_FORTRAN(_f08_)
#endif

#endif
