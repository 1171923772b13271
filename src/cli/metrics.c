/* `rankscope metrics` reads its options, and becomes the helper that may load CUPTI. */
#include "cli/subcommands.h"
#include "system/libraries.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void help(void) {
    puts("Usage: rankscope metrics [TEXT] [--check LIST] [--chip NAME]\n\n"
         "Lists the presets and the metrics for 'rankscope run --metrics': all, or those whose\n"
         "name or description holds the text.\n\n"
         "  --check LIST  show the full names for a list, and over how many launches it is spread\n"
         "  --chip NAME   for that chip, such as GH100 or GA100, not for the first GPU here\n\n"
         "Example:\n  rankscope metrics dram");
}

static int run(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'},
                                            {"check", required_argument, NULL, 'k'},
                                            {"chip", required_argument, NULL, 'c'},
                                            {0}};
    const char *chip = "", *list = "";
    for (int code;
         (code = rs_next_option(&rs_subcommand_metrics, argc, argv, ":h", options)) != -1;)
        *(code == 'c' ? &chip : &list) = optarg;
    if (argc - optind > !*list)
        rs_usage_error(&rs_subcommand_metrics, "metrics takes one text, or --check");
    char *helper = rs_library_neighbour("../lib/rankscope/metrics");
    if (helper)
        execl(helper, helper, chip, optind < argc ? argv[optind] : "", list, NULL);
    if (helper && errno != ENOENT)
        rs_failure_set("cannot run %s: %s", helper, strerror(errno));
    else
        rs_failure_set(
            "this rankscope was built without CUPTI's counters, which need CUDA 12.8 or later");
    free(helper);
    return rs_exit_status(RS_FAILED);
}

const struct rs_subcommand rs_subcommand_metrics = {"metrics", "list the GPU's hardware metrics",
                                                    help, run};
