#include "job/launcher.h"

#include "base/hash.h"
#include "clock/ticks.h"
#include "system/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool rs_launcher_present(void) {
    return getenv("PMIX_NAMESPACE") || getenv("PMI_RANK") || getenv("SLURM_STEP_ID");
}

bool rs_launcher_is_mpirun(void) {
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("MPI_LOCALRANKID");
}

const char *rs_launcher_step(void) {
    return rs_launcher_is_mpirun() ? NULL : getenv("SLURM_STEP_ID");
}

static uint64_t hash_variable(uint64_t seed, const char *name) {
    return rs_hash_text(seed, getenv(name));
}

static const char *const size_variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                             "SLURM_STEP_NUM_TASKS"};

/* MPICH's Hydra has no variable for it. But its proxy on each node is told the launcher's address,
 * and the number of the world. */
static uint64_t ask_hydra(void) {
    enum { MOST_ANCESTORS = 16 };
    for (int i = 0, pid = getppid(); i < MOST_ANCESTORS && pid > 1;
         i++, pid = rs_process_parent(pid)) {
        uint64_t address = rs_process_hash_option(pid, "--control-port");
        if (address)
            return rs_hash_combine(address, rs_process_hash_option(pid, "--pgid")) | 1;
    }
    return 0;
}

/* What tells this launch from the others of its batch job, or 0. A launcher's own id comes before
 * Slurm's step, which it may have inherited, and which differs between mpirun's node and the
 * others. */
static uint64_t hash_launch(void) {
    /* Open MPI 4's namespaces repeat, but it also hands out a random key per launch. */
    static const char *const variables[][2] = {
        {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"},
        {"I_MPI_HYDRA_UUID", ""},
        {"PALS_APID", ""}};
    for (size_t i = 0; i < RS_COUNT_OF(variables); i++)
        if (getenv(variables[i][0]))
            return hash_variable(hash_variable(0, variables[i][0]), variables[i][1]) | 1;
    uint64_t hydra = getenv("MPI_LOCALRANKID") ? ask_hydra() : 0;
    return hydra ? hydra : getenv("SLURM_STEP_ID") ? hash_variable(0, "SLURM_STEP_ID") | 1 : 0;
}

/* A step of one task is often a shell, in which each run is a job of its own. */
bool rs_launcher_gives_job_id(void) {
    bool size_known = false;
    for (size_t i = 0; i < RS_COUNT_OF(size_variables); i++)
        size_known |= getenv(size_variables[i]) != NULL;
    return size_known ? rs_launcher_size() > 1 && hash_launch()
                      : getenv("PMIX_NAMESPACE") || getenv("PALS_APID");
}

static char *put_number(char *at, const char *before, const char *digits) {
    return digits ? at + sprintf(at, "%s%" PRIu32, before, (uint32_t)strtoul(digits, NULL, 10))
                  : at;
}

void rs_launcher_job_id(char id[RS_JOB_ID_BYTES]) {
    uint64_t hash = hash_variable(hash_variable(0, "SLURM_JOB_ID"), "SLURM_RESTART_COUNT");
    if (!rs_launcher_gives_job_id()) {
        hash = rs_hash_combine(rs_ticks_key(), (uint64_t)getpid());
        hash = rs_hash_combine(hash, (uint64_t)rs_clock_ns(CLOCK_REALTIME));
    } else {
        hash = rs_hash_combine(hash, hash_launch());
    }
    char *at = id;
    if (getenv("SLURM_JOB_ID")) {
        const char *array = getenv("SLURM_ARRAY_JOB_ID");
        at = put_number(at, "", array ? array : getenv("SLURM_JOB_ID"));
        at = put_number(at, "_", array ? getenv("SLURM_ARRAY_TASK_ID") : NULL);
        at = put_number(at, ".", rs_launcher_step());
        *at++ = '-';
    }
    sprintf(at, "%010" PRIx64, hash >> 24);
}

uint64_t rs_launcher_task(void) {
    uint64_t hash =
        hash_variable(hash_variable((uint64_t)rs_launcher_rank(), "PMIX_NAMESPACE"), "PMI_RANK");
    return hash_variable(hash_variable(hash, "SLURM_JOB_ID"), "SLURM_STEP_ID");
}

static int first_number(const char *const names[3], int least) {
    for (size_t i = 0; i < 3; i++) {
        const char *text = getenv(names[i]);
        if (text)
            return RS_MAX((int)strtol(text, NULL, 10), least);
    }
    return least;
}

const char *rs_launcher_family(void) {
    bool has_pmix = getenv("PMIX_NAMESPACE") && !getenv("MPI_LOCALRANKID");
    const char *rank = has_pmix ? "PMIX_RANK" : "PMI_RANK";
    return !getenv(rank) || !rs_launcher_gives_job_id() || rs_process_inherits(rank) ? NULL
           : has_pmix                                                                ? "openmpi"
                                                                                     : "mpich";
}

int rs_launcher_rank(void) {
    return first_number((const char *[]){"PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}, 0);
}

int rs_launcher_size(void) {
    return first_number(size_variables, 1);
}

int rs_launcher_local_size(int size) {
    int local = first_number(
        (const char *[]){"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}, 0);
    const char *nodes = rs_launcher_step() ? getenv("SLURM_STEP_NUM_NODES") : NULL;
    int hosts = nodes ? RS_MAX((int)strtol(nodes, NULL, 10), 1) : 1;
    return local ? local : (size + hosts - 1) / hosts;
}
