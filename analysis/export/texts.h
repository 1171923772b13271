/* What the numbers in a trace's columns stand for, in words. One thread. */
#pragma once

#include "analysis/trace/source_locations.h"

/* Zeroed but for the trace at first. Each text is made when it is first asked for. */
struct rs_texts {
    const struct rs_trace *trace;
    struct rs_source_location *locations;
    char **demangled, **sites;
};

const char *rs_text_of_symbol(struct rs_texts *texts, int64_t string);

/* Empty for no site. */
const char *rs_text_of_site(struct rs_texts *texts, int64_t site);

void rs_texts_free(struct rs_texts *texts);
