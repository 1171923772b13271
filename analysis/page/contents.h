/* What the page's scripts draw. It is no interface: they are built in with it. One thread. */
#pragma once

#include "analysis/render/diff_text.h"

json_t *rs_page_run(const struct rs_report *report);
json_t *rs_page_diff(const struct rs_diff *comparison);
