#include "store/recover/collect.h"

#include "format/liveness.h"
#include "format/spool_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* A spool travels as its path, the answer whether it is wanted, and pieces up to an empty one. An
 * empty path ends a writer's turn. */
enum { PATH_TAG = 1, WANTED_TAG, PIECE_TAG, PIECE_BYTES = 1 << 20 };

static char piece[PIECE_BYTES];

static rs_status send_spool(MPI_Comm comm, struct rs_listed_spool *found, rs_spool_list *sent) {
    int wanted = 0;
    MPI_Sendrecv(found->path, (int)strlen(found->path) + 1, MPI_CHAR, 0, PATH_TAG, &wanted, 1,
                 MPI_INT, 0, WANTED_TAG, comm, MPI_STATUS_IGNORE);
    if (!wanted)
        return RS_OK;
    /* Resolved now, since writer 0 is about to replace the link. */
    char *data = realpath(found->path, NULL);
    int file = data ? open(data, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t size = -1;
    while (file >= 0 && (size = read(file, piece, sizeof piece)) > 0)
        MPI_Send(piece, (int)size, MPI_BYTE, 0, PIECE_TAG, comm);
    rs_status status = size == 0 ? rs_vector_push(sent, (struct rs_listed_spool){.path = data})
                                 : rs_fail("cannot read %s: %s", found->path, strerror(errno));
    MPI_Send(piece, 0, MPI_BYTE, 0, PIECE_TAG + (status != RS_OK), comm);
    if (status != RS_OK)
        free(data);
    if (file >= 0)
        close(file);
    return status;
}

static rs_status receive_spool(MPI_Comm comm, int from, const char *path) {
    char copy[PATH_MAX + 16];
    snprintf(copy, sizeof copy, "%s.copy", path);
    int file = rs_spool_make_folders(path) == RS_OK
                   ? open(copy, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
                   : -1;
    int error = file < 0 ? errno : 0, size;
    MPI_Status status;
    do {
        MPI_Recv(piece, sizeof piece, MPI_BYTE, from, MPI_ANY_TAG, comm, &status);
        MPI_Get_count(&status, MPI_BYTE, &size);
        errno = ENOSPC; /* for a short write */
        if (!error && write(file, piece, (size_t)size) != size)
            error = errno;
    } while (size);
    if (!error && fdatasync(file) != 0)
        error = errno; /* the original is about to go */
    if (file >= 0 && close(file) != 0 && !error)
        error = errno;
    if (!error && status.MPI_TAG == PIECE_TAG && rename(copy, path) != 0)
        error = errno;
    unlink(copy);
    if (!error && status.MPI_TAG == PIECE_TAG)
        rs_liveness_mark_ended(path); /* the sender has seen that */
    return error ? rs_fail("cannot collect %s: %s", path, strerror(error)) : RS_OK;
}

static rs_status receive_all(const struct rs_team *team) {
    rs_status status = RS_OK;
    for (int from = 1; from < team->size;) {
        char path[PATH_MAX];
        MPI_Recv(path, sizeof path, MPI_CHAR, from, PATH_TAG, team->comm, MPI_STATUS_IGNORE);
        if (!*path) {
            from++;
            continue;
        }
        int wanted = status == RS_OK && access(path, F_OK) != 0;
        MPI_Send(&wanted, 1, MPI_INT, from, WANTED_TAG, team->comm);
        if (wanted)
            status = receive_spool(team->comm, from, path);
    }
    return status;
}

/* Leaves in `spools` what writer 0 cannot see. */
static rs_status find_offers(const struct rs_team *team, rs_spool_list *spools) {
    struct rs_set seen = {0};
    rs_status status = RS_OK;
    RS_VECTOR_EACH (found, spools)
        if (team->rank == 0 && access(found->path, F_OK) == 0 &&
            rs_set_add(&seen, found->path, strlen(found->path)) < 0)
            status = RS_FAILED;
    status = rs_team_agree(team, status) == RS_OK ? rs_team_unite(team, &seen) : RS_FAILED;
    size_t kept = 0;
    RS_VECTOR_EACH (found, spools) {
        if (team->rank > 0 && rs_set_find(&seen, found->path, strlen(found->path)) < 0)
            spools->items[kept++] = *found;
        else
            free(found->path);
    }
    spools->count = kept;
    rs_set_free(&seen);
    return status;
}

rs_status rs_collect_spools(const struct rs_team *team, const char *job_folder,
                            rs_spool_list *sent) {
    if (team->size == 1)
        return RS_OK;
    rs_spool_list spools = {0};
    (void)rs_spool_list_read(job_folder, &spools); /* this node may have no such folder */
    rs_status status = find_offers(team, &spools);
    rs_spool_list_examine(&spools, false);
    const struct rs_listed_spool *running = rs_spool_list_first_live(&spools, false);
    if (running)
        status = rs_fail("rank %d of the job is still running", running->rank);
    status = rs_team_agree(team, status);

    if (status == RS_OK && team->rank == 0) {
        status = receive_all(team);
    } else if (status == RS_OK) {
        RS_VECTOR_EACH (found, &spools)
            if (status == RS_OK && found->has_ended)
                status = send_spool(team->comm, found, sent);
        MPI_Send("", 1, MPI_CHAR, 0, PATH_TAG, team->comm);
    }
    rs_spool_list_free(&spools);
    return rs_team_agree(team, status);
}
