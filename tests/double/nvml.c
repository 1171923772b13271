/* NVML for the driver's double. The GPU whose digit is DOUBLE_HOT_GPU is throttled by heat. With
 * DOUBLE_NO_THERMOMETER, none has a temperature. */
#include <stdlib.h>
#include <string.h>

enum { SM_CLOCK = 1, THERMAL_SLOWDOWN = 0x20, NOT_SUPPORTED = 3, NOT_FOUND = 6 };

static char devices[2]; /* the cool ones, and the hot one */

int nvmlInit_v2(void) {
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **device) {
    const char *hot = getenv("DOUBLE_HOT_GPU");
    if (strlen(bus) != strlen("0000:00:00.0"))
        return NOT_FOUND;
    *device = &devices[hot && *hot == bus[strlen("0000:0")]];
    return 0;
}

int nvmlDeviceGetClockInfo(const void *device, int which, unsigned *mhz) {
    *mhz = which != SM_CLOCK ? 2619 : device == devices ? 1980 : 1320;
    return 0;
}

int nvmlDeviceGetTemperature(const void *device, int sensor, unsigned *celsius) {
    *celsius = device == devices ? 55 : 91;
    return getenv("DOUBLE_NO_THERMOMETER") ? NOT_SUPPORTED : sensor;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(const void *device, unsigned long long *reasons) {
    *reasons = device == devices ? 0 : THERMAL_SLOWDOWN;
    return 0;
}
