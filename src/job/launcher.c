#include "job/launcher.h"

#include "base/hash.h"
#include "clock/ticks.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool rs_launcher_present(void) {
    return getenv("PMIX_NAMESPACE") || getenv("PMI_RANK") || getenv("SLURM_STEP_ID");
}

const char *rs_launcher_step(void) {
    return getenv("OMPI_COMM_WORLD_SIZE") ? NULL : getenv("SLURM_STEP_ID");
}

static uint64_t hash_variable(uint64_t seed, const char *name) {
    return rs_hash_text(seed, getenv(name));
}

static const char *const size_variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                             "SLURM_STEP_NUM_TASKS"};

/* A step of one task is often a shell, in which each run is a job of its own. */
bool rs_launcher_gives_job_id(void) {
    bool size_known = false;
    for (size_t i = 0; i < RS_COUNT_OF(size_variables); i++)
        size_known |= getenv(size_variables[i]) != NULL;
    return size_known
               ? rs_launcher_size() > 1 && (getenv("PMIX_NAMESPACE") || getenv("SLURM_STEP_ID"))
               : getenv("PMIX_NAMESPACE") != NULL;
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
    } else if (getenv("PMIX_NAMESPACE")) {
        /* Open MPI 4's namespaces repeat, but it also hands out a random key per launch. Slurm's
         * step is left out here: it differs between mpirun's own node and the others. */
        hash = hash_variable(hash, "PMIX_NAMESPACE");
        hash = hash_variable(hash, "OMPI_MCA_orte_precondition_transports");
    } else {
        hash = hash_variable(hash, "SLURM_STEP_ID");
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
    uint64_t hash = hash_variable((uint64_t)rs_launcher_rank(), "PMIX_NAMESPACE");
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
