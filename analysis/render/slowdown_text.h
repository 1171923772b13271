/* The verdict of `diff --fail-above`, in words and as JSON. One thread. */
#pragma once

#include "analysis/queries/slowdown.h"
#include "analysis/support/json.h"

struct rs_phrase rs_phrase_verdict(const struct rs_slowdown *slowdown);
json_t *rs_slowdown_json(const struct rs_slowdown *slowdown);
