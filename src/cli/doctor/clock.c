/* Checks the clock that processes would record with. */
#include "cli/doctor/checks.h"
#include "clock/ticks.h"
#include "system/options.h"

#include <sched.h>
#include <stdio.h>
#include <sys/timex.h>

/* A thread that moves between cores must never see time go back. */
static bool cores_agree(void) {
    cpu_set_t allowed, one;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return true;
    bool agree = true;
    int64_t last = rs_ticks_ordered();
    for (int turn = 0; turn < 4 * CPU_SETSIZE; turn++) {
        CPU_ZERO(&one);
        CPU_SET(turn % CPU_SETSIZE, &one);
        if (!CPU_ISSET(turn % CPU_SETSIZE, &allowed) || sched_setaffinity(0, sizeof one, &one) != 0)
            continue;
        int64_t now = rs_ticks_ordered();
        agree &= now >= last;
        last = now;
    }
    sched_setaffinity(0, sizeof allowed, &allowed);
    return agree;
}

static double reading_cost_ns(void) {
    enum { ROUNDS = 20, READINGS = 1000 };
    int64_t least_ns = INT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        int64_t start_ns = rs_clock_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < READINGS; i++)
            (void)rs_ticks();
        int64_t taken_ns = rs_clock_ns(CLOCK_MONOTONIC) - start_ns;
        least_ns = RS_MIN(least_ns, taken_ns);
    }
    return (double)least_ns / READINGS;
}

/* The kernel falls back on these slow timers only when it has caught the counter going wrong. */
static bool kernel_distrusts_counter(void) {
    char source[32] = "";
    FILE *file = fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re");
    bool known = file && fscanf(file, "%31s", source) == 1;
    if (file)
        fclose(file);
    return known && (strcmp(source, "hpet") == 0 || strcmp(source, "acpi_pm") == 0);
}

void rs_doctor_check_clock(void) {
    enum { SLOW_NS = 200 };
    struct rs_options options;
    (void)rs_options_from_environment(&options);
    rs_ticks_choose(options.monotonic_clock);
    const char *name = rs_ticks_use_counter ? "the CPU's counter" : "the monotonic clock";
    double cost_ns = reading_cost_ns();
    if (rs_ticks_use_counter && (kernel_distrusts_counter() || !cores_agree()))
        rs_doctor_say("clock", RS_CHECK_FAULT, "Set RANKSCOPE_CLOCK=monotonic.",
                      "the CPU's counter is not reliable here");
    else if (cost_ns > SLOW_NS)
        rs_doctor_say("clock", RS_CHECK_WARNING,
                      "Have the kernel use the tsc clock source; a virtual machine must be offered "
                      "an invariant one.",
                      "%s takes %.0f ns to read, twice for each MPI call", name, cost_ns);
    else
        rs_doctor_say("clock", RS_CHECK_OK, NULL, "%s, %.0f ns a reading", name, cost_ns);

    if (adjtimex(&(struct timex){0}) == TIME_ERROR)
        rs_doctor_say("wall time", RS_CHECK_WARNING,
                      "Run chrony or another NTP client on each node.",
                      "it is not synchronised; nodes that exchange no messages may be misaligned");
    else
        rs_doctor_say("wall time", RS_CHECK_OK, NULL, "it is synchronised");
}
