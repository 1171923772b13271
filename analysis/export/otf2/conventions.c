#include "analysis/export/otf2/conventions.h"

#include <stdio.h>
#include <stdlib.h>

static char first_error[RS_MESSAGE_BYTES / 2];
static const char *output_name; /* if an error ends the command */

static __attribute__((format(printf, 6, 0))) OTF2_ErrorCode
keep_error(void *context, const char *file, uint64_t line, const char *function,
           OTF2_ErrorCode code, const char *format, va_list arguments) {
    (void)context, (void)file, (void)line, (void)function;
    if (*first_error || code == OTF2_WARNING || code == OTF2_DEPRECATED)
        return code;
    int length =
        snprintf(first_error, sizeof first_error, "%.100s: ", OTF2_Error_GetDescription(code));
    if (format)
        vsnprintf(first_error + length, sizeof first_error - (size_t)length, format, arguments);
    if (output_name) {
        rs_message("cannot write %s: %s", output_name, first_error);
        exit(EXIT_FAILURE);
    }
    return code;
}

void rs_otf2_catch_errors(void) {
    OTF2_Error_RegisterCallback(keep_error, NULL);
    *first_error = '\0';
}

void rs_otf2_exit_on_error(const char *name) {
    rs_otf2_catch_errors();
    output_name = name;
}

rs_status rs_otf2_status(void) {
    return *first_error ? rs_fail("%s", first_error) : RS_OK;
}
