/* `rankscope import` */
#include "analysis/import/import.h"

#include "analysis/support/allocation.h"
#include "analysis/support/progress.h"
#include "cli/output.h"
#include "store/hdf5/calls.h"
#include "store/read/reader.h"
#include "store/write/publish.h"
#include "system/path.h"

#include <string.h>
#include <unistd.h>

static void help(void) {
    puts("Usage: rankscope import PATH... -o FILE\n\n"
         "Makes a file from another tool's traces of one job. A folder stands for the traces in "
         "it.\n"
         "The format is known by the content:\n\n"
         "  - PyTorch's profiler: one JSON file for each rank, plain or gzipped\n"
         "  - PyTorch's Flight Recorder: one dump for each rank, as a pickle or JSON\n"
         "  - Nsight Systems: the files of 'nsys export --type sqlite'\n"
         "  - OTF2, as from Score-P and EZTrace: the .otf2 file, or its folder\n\n"
         "  -o, --output FILE  the file to write; an earlier trace of that name is replaced\n\n"
         "Example:\n  rankscope import traces/ -o job.h5\n  rankscope report job.h5");
}

static rs_status write_file(const struct rs_imported_spools *spools, const char *output) {
    struct rs_spool_source *sources = RS_NEW(struct rs_spool_source, spools->all.count);
    for (size_t i = 0; i < spools->all.count; i++)
        sources[i] =
            (struct rs_spool_source){spools->all.items[i].path, spools->all.items[i].parent, false};
    struct rs_write_request request = {.team = rs_team_of(MPI_COMM_NULL),
                                       .output = output,
                                       .writer = "import",
                                       .job = spools->job,
                                       .replaces = output,
                                       .spools = sources,
                                       .spool_count = spools->all.count};
    char *written = NULL;
    rs_progress("writing", 0, 0);
    rs_status status = rs_write_file(&request, &written);
    rs_progress_end();
    if (status == RS_OK)
        rs_write_announce(output, written, true);
    free(written);
    free(sources);
    return status;
}

static rs_status import(const struct rs_inputs *inputs, const char *output) {
    if (rs_path_check_output(output) != RS_OK)
        return rs_fail("cannot write %s: %s", output, rs_failure());
    if (rs_is_foreign_file(output))
        return rs_fail("%s is not a rankscope trace, and would be lost; name another file to write",
                       output);
    char *folder = rs_scratch_folder_make(output);
    if (!folder)
        return RS_FAILED;
    struct rs_imported_spools spools;
    if (isatty(STDERR_FILENO))
        rs_progress_start(false);
    rs_status status = rs_import(inputs, folder, &spools);
    if (status == RS_OK)
        status = write_file(&spools, output);
    rs_progress_end();
    rs_imported_spools_free(&spools);
    rs_scratch_folder_remove(folder);
    return status;
}

static int run(int argc, char **argv) {
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'}, {"output", required_argument, NULL, 'o'}, {0}};
    const struct rs_subcommand *self = &rs_subcommand_import;
    const char *output = NULL;
    while (rs_next_option(self, argc, argv, ":ho:", options) != -1)
        output = rs_output_argument(self, "--output", optarg);
    if (optind == argc)
        rs_usage_error(self, "import needs traces, or a folder of them");
    if (!output || strcmp(output, "-") == 0)
        rs_usage_error(self, "import needs a file to write, as in -o job.h5");
    rs_hdf5_silence();
    struct rs_inputs inputs;
    rs_status status = rs_find_inputs(argv + optind, (size_t)(argc - optind), &inputs);
    if (status == RS_OK)
        status = import(&inputs, output);
    rs_inputs_free(&inputs);
    return rs_exit_status(status);
}

const struct rs_subcommand rs_subcommand_import = {
    "import", "make a file from the traces of PyTorch, Nsight Systems or OTF2", help, run};
