/* Samples each GPU's clocks, temperature and throttle reasons with NVML, which is opened at run
 * time. Of the job's processes on a GPU, the first to lock it does. Without NVML there are no
 * samples, and nothing else changes. Control thread only. */
#pragma once

#include "format/watch.h"

#include <stdint.h>

/* `number` is the process's own for the GPU. */
void rs_nvml_add_gpu(int16_t number, const char *uuid, const char *pci_bus);

/* Takes the samples if they are due. */
void rs_nvml_sample(void);

/* The numbers are void; the locks are given up. */
void rs_nvml_forget(void);

void rs_nvml_add_latest(struct rs_raw_reading *to);
