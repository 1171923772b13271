/* libFuzzer's entry to the import of Kineto's JSON and of the Flight Recorder's dumps, up to spools
 * that the writer accepts. An input is the files of two ranks, with SEPARATOR between them. */
#include "analysis/import/import.h"
#include "format/scan.h"
#include "system/path.h"

#include <stdio.h>
#include <sys/stat.h>

#define SEPARATOR "<rank 1>"

static void save(const char *path, const uint8_t *data, const uint8_t *end) {
    FILE *file = fopen(path, "we");
    if (!file || fwrite(data, 1, (size_t)(end - data), file) != (size_t)(end - data) ||
        fclose(file) != 0)
        abort();
}

static void scan(const char *path) {
    struct rs_catalog catalog = {0};
    struct rs_scan found;
    if (rs_scan_spool(path, NULL, &catalog, &found) != RS_OK || found.dropped)
        abort();
    rs_scan_free(&found);
    rs_catalog_free(&catalog);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *middle = memmem(data, size, SEPARATOR, strlen(SEPARATOR));
    char *paths[] = {"rank_0", "rank_1"};
    save(paths[0], data, middle ? middle : data + size);
    if (middle)
        save(paths[1], middle + strlen(SEPARATOR), data + size);
    struct rs_inputs inputs = {0};
    struct rs_imported_spools spools = {0};
    if (mkdir("spools", 0700) == 0 && rs_find_inputs(paths, middle ? 2 : 1, &inputs) == RS_OK &&
        rs_import(&inputs, "spools", &spools) == RS_OK)
        RS_VECTOR_EACH (spool, &spools.all)
            if (spool->path)
                scan(spool->path);
    rs_imported_spools_free(&spools);
    rs_inputs_free(&inputs);
    rs_path_remove_all("spools");
    return 0;
}
