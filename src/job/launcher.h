/* What the launcher's environment says about the job. Call before MPI_Init, which changes that
 * environment in a program started without a launcher. One thread at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { RS_JOB_ID_BYTES = 48 };

bool rs_launcher_present(void);

/* Open MPI's, or Hydra. */
bool rs_launcher_is_mpirun(void);

/* The number of the step that srun has started, or NULL. Under mpirun or Hydra there is none: only
 * the ranks on other nodes than mpirun's are in a step. */
const char *rs_launcher_step(void);

/* If not, each call of the next function makes up a new id. */
bool rs_launcher_gives_job_id(void);

/* Equal in all processes of one launch, different between launches, and safe in a file name:
 * [SLURM_JOB[_ARRAY_TASK][.STEP]-]HASH. */
void rs_launcher_job_id(char id[RS_JOB_ID_BYTES]);

/* Equal only in the processes of one task of one launch. */
uint64_t rs_launcher_task(void);

/* The family of MPI, by the name of its folder, that can join the tasks of this process's launcher.
 * NULL unless that has started this very process, as one of several. */
const char *rs_launcher_family(void);

/* 0 and 1 without a launcher. */
int rs_launcher_rank(void);
int rs_launcher_size(void);

/* How many of a job's `size` ranks are on this host; all of them, unless a launcher says. */
int rs_launcher_local_size(int size);
