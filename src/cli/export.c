/* `rankscope export` */
#include "analysis/export/export.h"

#include "analysis/export/otf2/otf2.h"
#include "base/text.h"
#include "cli/analysis_options.h"
#include "store/write/vtk.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static void help(void) {
    puts(
        "Usage: rankscope export FILE --perfetto OUT | --paraview OUT.hdf | --otf2 FOLDER\n"
        "                             | --csv TABLE [OPTIONS]\n\n"
        "Writes the trace for another program.\n\n"
        "  --perfetto OUT    a timeline for Perfetto: ranks, threads and streams, with arrows for\n"
        "                    messages and launches\n"
        "  --paraview OUT    a grid of ranks by time, with the shares of GPU compute, copies, MPI\n"
        "                    and idle, waiting and blame; ParaView knows it by the ending .hdf.\n"
        "                    Beside it, the script OUT.py shows it with axes and a legend\n"
        "  --otf2 FOLDER     the whole trace for Vampir or Scalasca, as FOLDER/traces.otf2\n"
        "  --csv TABLE       one table, such as kernels or mpi, with its names as text\n"
        "  -o, --output OUT  where the table goes (default: the standard output)\n"
        "  --time FROM:TO    only this part of the run, such as 1.5s:2s, 30s: or :500ms\n"
        "  --ranks LIST      for a timeline or a table, only these ranks, such as 0-3,8\n"
        "  --bins N          the grid's cells along time (default: 256; fewer above 1,024 ranks)\n"
        "  --shares-only     leave out waiting and blame, which take a report's time and memory\n\n"
        "Example:\n  rankscope export job.h5 --perfetto job.pftrace --ranks 0-3 --time 30s:31s");
}

enum format { PERFETTO = 'P', PARAVIEW = 'V', OTF2 = 'O', CSV = 'C' };

struct request {
    int format;
    enum rs_table_id table;
    const char *output, *table_output, *folder;
    size_t bins;
    bool shares_only;
};

static enum rs_table_id table_argument(const char *text) {
    const char *name = text + strspn(text, "/ ");
    size_t length = strcspn(name, "/ ");
    char known[RS_MESSAGE_BYTES] = "";
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++) {
        const char *each = rs_tables[table].name;
        if (strlen(each) == length && strncasecmp(name, each, length) == 0 &&
            !name[length + strspn(name + length, "/ ")])
            return table;
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s", table ? ", " : "",
                 each);
    }
    rs_usage_error(&rs_subcommand_export, "--csv: '%.100s' is none of the tables: %s", text, known);
}

static void take_option(struct request *request, int code) {
    const struct rs_subcommand *self = &rs_subcommand_export;
    if (code == PERFETTO || code == PARAVIEW || code == OTF2 || code == CSV) {
        if (request->format)
            rs_usage_error(self, "export writes one thing at a time");
        request->format = code;
    }
    if (code == PERFETTO || code == PARAVIEW)
        request->output =
            rs_output_argument(self, code == PERFETTO ? "--perfetto" : "--paraview", optarg);
    if (code == OTF2)
        request->folder = rs_output_argument(self, "--otf2", optarg);
    if (code == CSV)
        request->table = table_argument(optarg);
    if (code == 'o')
        request->table_output = rs_output_argument(self, "--output", optarg);
    if (code == 'b')
        request->bins = (size_t)rs_count_argument(self, "--bins", optarg, RS_OVERVIEW_MOST_CELLS);
    request->shares_only |= code == 's';
}

static void check_request(struct request *request, const struct rs_analysis_options *analysis) {
    const struct rs_subcommand *self = &rs_subcommand_export;
    bool has_ranks = analysis->ranks.count,
         has_time = rs_span_length(analysis->time) < rs_span_length(RS_ALL_TIME);
    if (!request->format)
        rs_usage_error(self,
                       "export needs --paraview OUT, --perfetto OUT, --otf2 FOLDER or --csv TABLE");
    if (request->format == OTF2 && (has_ranks || has_time))
        rs_usage_error(self, "--otf2 writes the whole trace, so it takes no --ranks or --time");
    if (request->format != PARAVIEW && (request->bins || request->shares_only))
        rs_usage_error(self, "--bins and --shares-only go with --paraview");
    if (request->format == PARAVIEW && has_ranks)
        rs_usage_error(self, "--ranks goes with --perfetto or --csv; the grid has all ranks");
    if (request->format == PARAVIEW && strcmp(request->output, "-") == 0)
        rs_usage_error(self, "--paraview needs a file to write");
    if (request->format == OTF2 && strcmp(request->folder, "-") == 0)
        rs_usage_error(self, "--otf2 needs a folder to write");
    if (request->format != CSV && request->table_output)
        rs_usage_error(self, "--output goes with --csv");
    if (request->format == CSV && rs_tables[request->table].layout == RS_LAYOUT_JOB &&
        (has_ranks || has_time))
        rs_usage_error(self, "%s is one list for the whole job, so it takes no --ranks or --time",
                       rs_tables[request->table].name);
    if (request->format == CSV)
        request->output = request->table_output ? request->table_output : "-";
}

/* Closes the grid first, so that no script is left without one. A device gets none. */
static rs_status add_view_script(struct rs_output *grid) {
    if (!grid->temporary)
        return RS_OK;
    if (rs_output_close(grid, RS_OK) != RS_OK)
        return RS_FAILED;
    char *path = rs_non_null(rs_text_format("%s.py", grid->path));
    struct rs_output script = {.path = path};
    rs_status status = rs_output_open(&script);
    if (status == RS_OK)
        rs_export_view_script(grid->path, script.file);
    status = rs_output_close(&script, status);
    free(path);
    return status;
}

static rs_status write_grid(const struct request *request, const struct rs_team *team,
                            const struct rs_input *input, struct rs_output *output) {
    struct rs_overview overview;
    rs_status status = rs_export_grid(&input->trace, team, input->selection.time, request->bins,
                                      !request->shares_only, &overview);
    if (status == RS_OK && team->rank == 0 &&
        rs_vtk_write(output->temporary ? output->temporary : output->path, true, &overview) !=
            RS_OK)
        status = rs_fail("cannot write %s: %s", output->path, rs_failure());
    rs_overview_free(&overview);
    return status == RS_OK && team->rank == 0 ? add_view_script(output) : status;
}

/* The folder gets its name once it is whole, so that must be free or an empty folder's. */
static rs_status write_archive(const char *name, const struct rs_trace *trace) {
    char *target = rs_non_null(strdup(name));
    for (size_t length = strlen(target); length > 1 && target[length - 1] == '/';)
        target[--length] = '\0';
    char *folder = NULL;
    rs_status status = RS_FAILED;
    if (rmdir(target) != 0 && errno != ENOENT)
        rs_failure_set("cannot write %s: %s; name a new folder", name, strerror(errno));
    else if ((folder = rs_scratch_folder_make(target)))
        status = rs_export_otf2(trace, folder, name) != RS_OK
                     ? rs_fail("cannot write %s: %s", name, rs_failure())
                 : rename(folder, target) != 0
                     ? rs_fail("cannot write %s: %s", name, strerror(errno))
                     : RS_OK;
    rs_scratch_folder_remove(folder);
    free(target);
    return status;
}

static rs_status write_export(const struct request *request, const struct rs_team *team,
                              const struct rs_input *input, struct rs_output *output) {
    struct rs_span extent = rs_trace_extent(&input->trace);
    if (rs_selects_time(&input->selection) &&
        !rs_span_length(rs_span_clip(input->selection.time, extent)))
        return rs_fail("--time lies outside the run, which ends at %.3f s",
                       (double)extent.end / 1e9);
    if (request->format == OTF2)
        return write_archive(request->folder, &input->trace);
    if (request->format == PARAVIEW)
        return write_grid(request, team, input, output);
    return request->format == CSV
               ? rs_export_csv(&input->trace, &input->selection, request->table, output->file)
               : rs_export_perfetto(&input->trace, &input->selection, output->file);
}

static int run(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'},
                                            {"perfetto", required_argument, NULL, PERFETTO},
                                            {"paraview", required_argument, NULL, PARAVIEW},
                                            {"otf2", required_argument, NULL, OTF2},
                                            {"csv", required_argument, NULL, CSV},
                                            {"output", required_argument, NULL, 'o'},
                                            {"time", required_argument, NULL, 't'},
                                            {"ranks", required_argument, NULL, 'r'},
                                            {"bins", required_argument, NULL, 'b'},
                                            {"shares-only", no_argument, NULL, 's'},
                                            {0}};
    struct rs_analysis_options analysis = rs_analysis_options_of(&rs_subcommand_export);
    struct request request = {0};
    for (int code;
         (code = rs_next_option(&rs_subcommand_export, argc, argv, ":ho:", options)) != -1;) {
        take_option(&request, code);
        rs_analysis_option(&analysis, code);
    }
    const char *path = rs_file_argument(&rs_subcommand_export, argc, argv);
    check_request(&request, &analysis);

    analysis.output.path = request.output;
    analysis.alone = request.format != PARAVIEW || request.shares_only;
    if (rs_analysis_start(&analysis) != RS_OK)
        return rs_analysis_end(&analysis, RS_FAILED);
    struct rs_input input;
    rs_status status = rs_input_open(&analysis, path, &input);
    if (status == RS_OK)
        status = write_export(&request, &analysis.team, &input, &analysis.output);
    rs_input_close(&input);
    return rs_analysis_end(&analysis, status);
}

const struct rs_subcommand rs_subcommand_export = {
    "export", "write a trace for Perfetto, ParaView, Vampir or a spreadsheet", help, run};
