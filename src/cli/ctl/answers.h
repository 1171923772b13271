/* Puts a job's answers into words, or into JSON. One thread. */
#pragma once

#include "cli/ctl/request.h"

#include <stdio.h>

void rs_answers_print_text(const struct rs_ctl_request *request, FILE *out);
void rs_answers_print_json(const struct rs_ctl_request *request, FILE *out);

/* Fails if a member did not answer, or the command had no effect. */
rs_status rs_answers_judge(const struct rs_ctl_request *request);
