/* Samples each GPU's clocks, temperature and throttle reasons with NVML, which is opened at run
 * time. Of the job's processes on a GPU, the first to claim it does. Without NVML there are no
 * samples, and nothing else changes. Control thread only. */
#pragma once

#include <stdint.h>

/* `number` is the process's own for the GPU. */
void rs_health_watch(int16_t number, const char *uuid, const char *pci_bus);

/* Takes the samples if they are due. */
void rs_health_sample(void);

/* The numbers are void; the claims are given up. */
void rs_health_forget(void);
