/* The script that comes with a grid: paraview_view.py, with the grid's name filled in. */
#include "analysis/export/export.h"

#include <ctype.h>
#include <string.h>

__asm__(".pushsection .rodata\nrs_view_script:\n.incbin \"" RS_VIEW_SCRIPT
        "\"\n.byte 0\n.popsection");
extern const char rs_view_script[] __attribute__((visibility("hidden")));

void rs_export_view_script(const char *grid_path, FILE *out) {
    static const char mark[] = "EXPORT = b\"";
    const char *rest = strstr(rs_view_script, mark) + strlen(mark);
    fwrite(rs_view_script, 1, (size_t)(rest - rs_view_script), out);
    for (const char *at = basename(grid_path); *at; at++) {
        unsigned char byte = (unsigned char)*at;
        fprintf(out, isalnum(byte) || strchr("._-", byte) ? "%c" : "\\x%02x", byte);
    }
    fputs(rest, out);
}
