#include "wrappers/spawn.h"

#include "base/text.h"
#include "wrappers/comms.h"

#include <stdio.h>

static char *preload_line;

/* An info is too short for paths, so options travel in variables that Open MPI passes on. */
void rs_spawn_prepare(void) {
    const char *preload = getenv("LD_PRELOAD");
    preload_line =
        preload && RS_SPAWN_VARIABLES_KEY ? rs_text_format("LD_PRELOAD=%s", preload) : NULL;
    for (size_t i = 0; i < RS_OPTION_COUNT && RS_SPAWN_VARIABLES_KEY; i++) {
        const char *value = getenv(rs_option_table[i].variable);
        char *name = rs_text_format(RS_SPAWN_PREFIX "%s", rs_option_table[i].variable);
        if (value && name)
            setenv(name, value, 1);
        free(name);
    }
}

/* The application's own variables come last, and so win. */
static MPI_Info with_preload(MPI_Info info) {
    MPI_Info copy;
    if (info == MPI_INFO_NULL ? rs_pmpi.Info_create(&copy) : rs_pmpi.Info_dup(info, &copy))
        return MPI_INFO_NULL;
    char own[MPI_MAX_INFO_VAL + 1] = "", all[MPI_MAX_INFO_VAL];
    int has_own = 0;
    rs_pmpi.Info_get(copy, RS_SPAWN_VARIABLES_KEY, MPI_MAX_INFO_VAL, own, &has_own);
    if (snprintf(all, sizeof all, "%s\n%s", preload_line, own) < (int)sizeof all)
        rs_pmpi.Info_set(copy, RS_SPAWN_VARIABLES_KEY, all);
    else
        rs_message("a spawned world may run unrecorded: LD_PRELOAD is too long to pass on");
    return copy;
}

static struct rs_spawn copy_infos(const struct rs_call *call, const int *count, const void *infos) {
    struct rs_spawn spawn = {0};
    if (call->row.peer != rs_world_rank || !preload_line || !infos || *count < 1 ||
        !(spawn.infos = calloc((size_t)*count, sizeof(MPI_Info) + sizeof(MPI_Fint))))
        return spawn;
    spawn.fortran_infos = (MPI_Fint *)(spawn.infos + *count);
    while (spawn.count < *count) {
        int i = spawn.count;
        MPI_Info info = call->fortran ? RS_FROM_FORTRAN(Info, ((const MPI_Fint *)infos)[i])
                                      : ((const MPI_Info *)infos)[i];
        if (!info || (spawn.infos[i] = with_preload(info)) == MPI_INFO_NULL) {
            rs_spawn_end(&spawn);
            break;
        }
        spawn.fortran_infos[spawn.count++] = RS_INFO_TO_FORTRAN(spawn.infos[i]);
    }
    return spawn;
}

struct rs_spawn rs_spawn_many(const struct rs_call *call, const int *count, void *parameter) {
    const void *infos;
    memcpy(&infos, parameter, sizeof infos);
    struct rs_spawn spawn = copy_infos(call, count, infos);
    if (spawn.count)
        memcpy(parameter, call->fortran ? (void *)&spawn.fortran_infos : &spawn.infos,
               sizeof infos);
    return spawn;
}

struct rs_spawn rs_spawn_one(const struct rs_call *call, void *parameter) {
    static const int one = 1;
    if (call->fortran)
        return rs_spawn_many(call, &one, parameter);
    struct rs_spawn spawn = copy_infos(call, &one, parameter);
    if (spawn.count)
        *(MPI_Info *)parameter = spawn.infos[0];
    return spawn;
}

void rs_spawn_end(struct rs_spawn *spawn) {
    for (int i = 0; i < spawn->count; i++)
        rs_pmpi.Info_free(&spawn->infos[i]);
    free(spawn->infos);
    *spawn = (struct rs_spawn){0};
}
