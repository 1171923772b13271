#include "analysis/export/texts.h"

#include "analysis/support/allocation.h"
#include "analysis/trace/descriptions.h"
#include "analysis/trace/symbols.h"

#include <string.h>

const char *rs_text_of_symbol(struct rs_texts *texts, int64_t string) {
    if (!texts->demangled)
        texts->demangled = RS_NEW(char *, texts->trace->string_count);
    if (!texts->demangled[string])
        texts->demangled[string] = rs_symbol_demangle(texts->trace->strings[string]);
    return texts->demangled[string];
}

const char *rs_text_of_site(struct rs_texts *texts, int64_t site) {
    const struct rs_trace *trace = texts->trace;
    if (site < 0)
        return "";
    if (!texts->sites) {
        texts->locations = rs_source_locations_find(trace);
        texts->sites = RS_NEW(char *, (size_t)trace->row_count[rs_table_sites]);
    }
    if (!texts->sites[site])
        texts->sites[site] =
            rs_non_null(strdup(rs_phrase_site(trace, texts->locations, (int32_t)site).text));
    return texts->sites[site];
}

void rs_texts_free(struct rs_texts *texts) {
    for (size_t i = 0; texts->demangled && i < texts->trace->string_count; i++)
        free(texts->demangled[i]);
    for (int64_t i = 0; texts->sites && i < texts->trace->row_count[rs_table_sites]; i++)
        free(texts->sites[i]);
    free(texts->demangled);
    free(texts->sites);
    rs_source_locations_free(texts->trace, texts->locations);
}
