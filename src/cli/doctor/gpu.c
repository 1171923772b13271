/* Checks the CUDA driver, CUPTI, and the permission to read hardware counters. */
#include "cli/doctor/checks.h"
#include "cli/doctor/trial.h"
#include "store/read/reader.h"
#include "system/libraries.h"

#include <dlfcn.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool check_driver(void) {
    enum { NO_DEVICE = 100, STUB_LIBRARY = 34, OLDEST = 12000 };
    int (*start)(unsigned), (*get_version)(int *), (*get_count)(int *);
    const struct rs_symbol symbols[] = {
        {"cuInit", &start}, {"cuDriverGetVersion", &get_version}, {"cuDeviceGetCount", &get_count}};
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int error =
        !driver || rs_library_bind(driver, symbols, RS_COUNT_OF(symbols)) ? STUB_LIBRARY : start(0);
    if (error == NO_DEVICE || error == STUB_LIBRARY)
        return rs_doctor_say("driver", RS_CHECK_WARNING,
                             "For GPU work, run this on a GPU node: srun --gpus=1 rankscope doctor",
                             "there is no %s here, so only MPI can be recorded",
                             error == NO_DEVICE ? "visible GPU" : "CUDA driver");
    int version = 0, count = 0;
    if (error || get_version(&version) || get_count(&count))
        return rs_doctor_say("driver", RS_CHECK_FAULT,
                             "See what nvidia-smi says; a driver that was upgraded needs a reboot.",
                             "CUDA does not start (error %d)", error);
    return rs_doctor_say("driver", version < OLDEST ? RS_CHECK_FAULT : RS_CHECK_OK,
                         version < OLDEST ? "Install a driver for CUDA 12 or later." : NULL,
                         "CUDA %d.%d, %d GPU%s", version / 1000, version % 1000 / 10, count,
                         count == 1 ? "" : "s");
}

static void try_cupti(const char *folder) {
    struct rs_trial trial;
    struct rs_trace trace;
    rs_trial_profile(folder, false, &trial);
    bool recorded = rs_trace_open(trial.file, &trace) == RS_OK && trace.row_count[rs_table_memsets];
    rs_trace_close(&trace);
    char *version = rs_trace_attribute(trial.file, "cupti_version");
    if (recorded && version)
        rs_doctor_say("CUPTI", RS_CHECK_OK, NULL, "API version %s recorded GPU work", version);
    else if (trial.exit_status != 0)
        rs_doctor_say("CUPTI", RS_CHECK_FAULT,
                      "See in nvidia-smi whether the first GPU is full, or kept for one process.",
                      "a small GPU program failed: %s", trial.said);
    else
        rs_doctor_say("CUPTI", RS_CHECK_FAULT,
                      "Set RANKSCOPE_CUPTI to a libcupti.so from CUDA 12 or later, but no newer "
                      "than the driver. The toolkit has one in lib64/ or extras/CUPTI/lib64/.",
                      "no GPU work was recorded: %s", trial.said);
    free(version);
}

static void check_cupti(const char *folder, bool has_driver) {
    char *injection = rs_library_neighbour("../lib/librankscope_cuda.so");
    const char *other = getenv("CUDA_INJECTION64_PATH");
    if (!injection || access(injection, R_OK) != 0)
        rs_doctor_say("CUPTI", has_driver ? RS_CHECK_FAULT : RS_CHECK_WARNING,
                      "Build it where the CUDA toolkit is: cmake -DRANKSCOPE_CUDA=ON.",
                      "this rankscope was built without CUDA");
    else if (other && strcmp(basename(other), basename(injection)) != 0)
        rs_doctor_say("CUPTI", RS_CHECK_FAULT, "Unset CUDA_INJECTION64_PATH.",
                      "another tool is injected: %s", other);
    else if (!folder || !has_driver)
        rs_doctor_say("CUPTI", RS_CHECK_UNTESTED, NULL, "not tested");
    else
        try_cupti(folder);
    free(injection);
}

/* The hexadecimal number after `key` in a file of "key: value" lines, or -1. */
static long long read_setting(const char *path, const char *key) {
    FILE *file = fopen(path, "re");
    long long value = -1;
    for (char line[256]; file && fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0)
            value = strtoll(line + strlen(key), NULL, 16);
    if (file)
        fclose(file);
    return value;
}

static void check_counters(void) {
    long long restricted = read_setting("/proc/driver/nvidia/params", "RmProfilingAdminOnly:");
    long long capabilities = RS_MAX(read_setting("/proc/self/status", "CapEff:"), 0);
    if (restricted < 0)
        rs_doctor_say("counters", RS_CHECK_UNTESTED, NULL, "the driver's settings are not visible");
    else if (!restricted)
        rs_doctor_say("counters", RS_CHECK_OK, NULL, "the driver lets all users read them");
    else if (capabilities >> CAP_SYS_ADMIN & 1)
        rs_doctor_say("counters", RS_CHECK_OK, NULL, "for administrators only, such as this user");
    else
        rs_doctor_say("counters", RS_CHECK_WARNING,
                      "An administrator can load the nvidia module with the option "
                      "NVreg_RestrictProfilingToAdminUsers=0.",
                      "for administrators only; tracing does not need them");
}

void rs_doctor_check_gpu(const char *folder) {
    check_cupti(folder, check_driver());
    check_counters();
}
