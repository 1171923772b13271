#include "base/text.h"
#include "cli/doctor/checks.h"

#include <stdarg.h>
#include <stdio.h>

static int faults;

bool rs_doctor_say(const char *subject, enum rs_check_result result, const char *remedy,
                   const char *format, ...) {
    static const char *const labels[] = {[RS_CHECK_OK] = "ok",
                                         [RS_CHECK_UNTESTED] = "-",
                                         [RS_CHECK_WARNING] = "warning",
                                         [RS_CHECK_FAULT] = "FAULT"};
    char text[RS_MESSAGE_BYTES], lead[32];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    int indent = snprintf(lead, sizeof lead, "%-8s %-10s ", labels[result], subject);
    rs_text_print_wrapped(lead, text, stdout);
    snprintf(lead, sizeof lead, "%*s", indent, "-> ");
    rs_text_print_wrapped(lead, remedy ? remedy : "", stdout);
    fflush(stdout);
    faults += result == RS_CHECK_FAULT;
    return result == RS_CHECK_OK;
}

rs_status rs_doctor_status(void) {
    return faults ? rs_fail("%d fault%s to mend", faults, faults == 1 ? "" : "s") : RS_OK;
}
