/* The collector of how the process's main thread fares on its cores: once a second, the time that
 * it ran, the time that it waited for a core, and the cores that it may use. Any thread. */
#pragma once

/* On that thread. */
void rs_cpu_use_begin(void);

/* The next flush gives the last row. */
void rs_cpu_use_end(void);

/* The process has given work to the GPU with that id. */
void rs_cpu_use_note_gpu(const char *pci_bus);
