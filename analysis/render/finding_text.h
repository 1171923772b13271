/* Puts a finding into words: what, how we know, and what to do. One thread. */
#pragma once

#include "analysis/diagnosis/suspects.h"

struct rs_story {
    const struct rs_report *report;
    const struct rs_suspects *suspects;
    const struct rs_suspect *worst; /* NULL if the finding names no rank */
    struct rs_finding *finding;
};

/* Fills in the finding's title, evidence and advice. */
void rs_word_finding(const struct rs_story *story);

void rs_print_evidence(const struct rs_story *story, FILE *out);
