#include "store/hdf5/mpi_io.h"

#include "system/path.h"
#include "system/timed_call.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Open MPI 4 overruns a buffer of 256 bytes with a longer name. */
enum { MOST_PATH_BYTES = 210 };

/* ROMIO's defaults, which HDF5 is made for. With romio_no_indep_rw, for one, only some ranks open
 * the file, and the others' reads hang. */
static const char *const hints[][2] = {
    {"romio_no_indep_rw", "false"},  {"romio_cb_read", "automatic"},
    {"romio_cb_write", "automatic"}, {"romio_ds_read", "automatic"},
    {"romio_ds_write", "automatic"}, {"cb_config_list", "*:1"},
    {"cb_buffer_size", "16777216"},  {"ind_rd_buffer_size", "4194304"},
    {"ind_wr_buffer_size", "524288"}};

MPI_Info rs_mpi_io_hints(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    for (size_t i = 0; i < RS_COUNT_OF(hints); i++)
        MPI_Info_set(info, hints[i][0], hints[i][1]);
    return info;
}

static bool is_overridden(const char *key) {
    for (size_t i = 0; i < RS_COUNT_OF(hints); i++)
        if (strcmp(key, hints[i][0]) == 0)
            return true;
    return false;
}

static rs_status check_site_hints(void) {
    if (getenv("ROMIO_FSTYPE_FORCE"))
        return rs_fail("ROMIO_FSTYPE_FORCE is set");
    const char *named = getenv("ROMIO_HINTS");
    const char *path = named && access(named, R_OK) == 0 ? named : "/etc/romio-hints";
    FILE *file = fopen(path, "re");
    if (!file)
        return RS_OK;
    rs_status status = RS_OK;
    for (char line[1024], key[128]; status == RS_OK && fgets(line, sizeof line, file);)
        if (sscanf(line, "%127s", key) == 1 && *key != '#' && !is_overridden(key))
            status = rs_fail("%s sets the hint %s", path, key);
    fclose(file);
    return status;
}

/* Their clients cache what they write, and may write back a neighbour's bytes with their own. */
static const char *caching_file_system(int file) {
    static const struct {
        uint32_t type;
        const char *name;
    } kinds[] = {{0x6969, "NFS"}, {0xff534d42, "SMB"}, {0xfe534d42, "SMB"}, {0x65735546, "FUSE"}};
    struct statfs facts;
    if (fstatfs(file, &facts) != 0)
        return NULL;
    for (size_t i = 0; i < RS_COUNT_OF(kinds); i++)
        if ((uint32_t)facts.f_type == kinds[i].type)
            return kinds[i].name;
    return NULL;
}

struct trial {
    char path[MOST_PATH_BYTES + 1];
    int writer;
};

/* Each writer locks a byte of its own, in the way that MPI-IO will. */
static rs_status try_file(void *argument) {
    const struct trial *trial = argument;
    int file = rs_path_exists(trial->path) ? open(trial->path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0)
        return rs_fail("rank %d cannot open it (%s)", trial->writer, strerror(errno));
    const char *kind = caching_file_system(file);
    struct flock lock = {.l_type = F_WRLCK, .l_start = trial->writer, .l_len = 1};
    rs_status status = kind ? rs_fail("it lies on %s", kind)
                       : fcntl(file, F_SETLKW, &lock) != 0
                           ? rs_fail("its file system has no locks (%s)", strerror(errno))
                           : check_site_hints();
    close(file);
    return status;
}

static rs_status check(const char *path, int writer) {
    struct trial trial = {.writer = writer};
    /* ROMIO takes what precedes a colon for the name of a file system. */
    if (strlen(path) > MOST_PATH_BYTES || strchr(path, ':'))
        return rs_fail("its path is too long for MPI-IO, or has a colon");
    snprintf(trial.path, sizeof trial.path, "%s", path);
    return rs_timed_call(try_file, &trial, sizeof trial, RS_DISK_TIMEOUT_NS);
}

rs_status rs_mpi_io_check(const struct rs_team *team, const char *path) {
    return rs_team_agree(team, check(path, team->rank));
}

rs_status rs_mpi_io_check_alone(const char *path) {
    return check(path, 0);
}
