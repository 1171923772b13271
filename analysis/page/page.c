#include "analysis/page/page.h"

#include "analysis/page/contents.h"

#include <string.h>

/* Each is the text of its files, with a 0 after it. */
#define FILE_TEXT(name) ".incbin \"" RS_PAGE_FOLDER name "\"\n"
#define EMBED(symbol, files) \
    __asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection"); \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(rs_page_frame, FILE_TEXT("page.html"));
EMBED(rs_page_style, FILE_TEXT("page.css"));
EMBED(rs_page_script,
      FILE_TEXT("drawing.js") FILE_TEXT("ranks.js") FILE_TEXT("heat_map.js") FILE_TEXT("kernels.js")
          FILE_TEXT("steps.js") FILE_TEXT("scene.js") FILE_TEXT("structure.js")
              FILE_TEXT("flames.js") FILE_TEXT("traffic.js") FILE_TEXT("bandwidth.js")
                  FILE_TEXT("comparison.js") FILE_TEXT("page.js"));

/* Without a "<", nothing in the data can end its element or begin a comment. */
static int print_data(const char *bytes, size_t size, void *out) {
    for (size_t i = 0; i < size; i++)
        if (bytes[i] == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(bytes[i], out);
    return 0;
}

/* Returns what follows the mark. */
static const char *print_until(const char *text, const char *mark, FILE *out) {
    const char *at = strstr(text, mark);
    fwrite(text, 1, (size_t)(at - text), out);
    return at + strlen(mark);
}

static void print_page(json_t *data, FILE *out) {
    const char *rest = print_until(rs_page_frame, "/* style */", out);
    fputs(rs_page_style, out);
    rest = print_until(rest, "/* data */", out);
    json_dump_callback(rs_non_null(data), print_data, out, JSON_COMPACT | JSON_REAL_PRECISION(6));
    json_decref(data);
    rest = print_until(rest, "/* script */", out);
    fputs(rs_page_script, out);
    fputs(rest, out);
}

void rs_page_print_report(const struct rs_report *report, FILE *out) {
    print_page(json_pack("{ss s[o]}", "version", RS_VERSION, "runs", rs_page_run(report)), out);
}

void rs_page_print_diff(const struct rs_diff *diff, FILE *out) {
    print_page(json_pack("{ss s[oo] so}", "version", RS_VERSION, "runs",
                         rs_page_run(diff->runs[RS_BEFORE]), rs_page_run(diff->runs[RS_AFTER]),
                         "diff", rs_page_diff(diff)),
               out);
}
