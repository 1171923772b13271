/* A ranked fleet, in words and as JSON. One thread. */
#pragma once

#include "analysis/queries/fleet.h"

void rs_fleet_print_text(const struct rs_fleet *fleet, FILE *out);
void rs_fleet_print_json(const struct rs_fleet *fleet, FILE *out);
