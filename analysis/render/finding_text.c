/* A finding's title and advice. */
#include "analysis/render/activity_text.h"
#include "analysis/render/words.h"
#include "analysis/support/printing.h"
#include "analysis/support/thresholds.h"

#include <ctype.h>

enum { NAME_WIDTH = 48 };

/* Returns whether it is a plural. */
static bool print_subject(const struct rs_report *report, const struct rs_finding *finding,
                          FILE *out) {
    struct rs_phrase ranks = rs_phrase_ranks(finding->ranks.items, finding->ranks.count);
    struct rs_phrase host = rs_phrase_host(report->trace, finding->ranks.items[0]);
    if (finding->ranks.count == 1)
        fprintf(out, "%s (%s%s%s)", ranks.text, host.text, finding->gpu >= 0 ? ", " : "",
                finding->gpu >= 0 ? rs_phrase_gpu(report->trace, finding->gpu).text : "");
    else if (finding->pattern == RS_MOVING ||
             (finding->pattern == RS_SPIKES &&
              finding->ranks.count == report->graph.compared_count))
        fputs("one rank after another", out);
    else if (finding->one_gpu && finding->cause != RS_MORE_WORK)
        fprintf(out, "%s (%s, %s)", rs_phrase_gpu(report->trace, finding->gpu).text, host.text,
                ranks.text);
    else if (finding->node >= 0)
        fprintf(out, "node %s (%s)", host.text, ranks.text);
    else {
        fputs(ranks.text, out);
        return true;
    }
    return false;
}

static void print_title(const struct rs_report *report, const struct rs_finding *finding,
                        FILE *out) {
    static const char *const verbs[][2] = {
        [RS_MORE_WORK] = {"has more work in ", "have more work in "},
        [RS_SLOWER_GPU] = {"is slower on the same work", "are slower on the same work"},
        [RS_SHARED_GPU] = {"is overcrowded", "queue for shared GPUs"},
        [RS_HOST_WORK] = {"is late because of host code", "are late because of host code"},
        [RS_TRANSFERS] = {"is late because of transfers", "are late because of transfers"},
        [RS_NETWORK] = {"has slow messages", "have slow messages"}};
    RS_ASSERT_ALL_CAUSES(verbs);
    if (!finding->ranks.count) {
        fputs("messages and collectives take long on all ranks", out);
        return;
    }
    bool is_plural = print_subject(report, finding, out);
    fprintf(out, " %s", verbs[finding->cause][is_plural]);
    const struct rs_kernel *kernel = rs_finding_kernel(report, finding);
    if (finding->cause == RS_MORE_WORK)
        fputs(kernel ? rs_phrase_kernel(kernel->short_name, NAME_WIDTH).text : "many small kernels",
              out);
}

static const char *advice_on_work(const struct rs_report *report,
                                  const struct rs_finding *finding) {
    if (rs_is_shared(&report->graph, finding->gpu))
        return "Cut the extra work, or even it out once each rank has its own GPU.";
    if (finding->pattern == RS_MOVING)
        return "Even out the work in every step; a fixed partition will not help.";
    if (!finding->evidence.more_blocks && !finding->evidence.others_equal)
        return "Run again with this rank on another GPU. If the delay follows the rank, even out "
               "this kernel's input.";
    return "Cut the extra work, or spread it evenly over the ranks.";
}

static void print_advice(const struct rs_report *report, const struct rs_finding *finding,
                         FILE *out) {
    if (!finding->ranks.count) {
        fputs("Send less or in fewer messages, or overlap them with work. Check that they take the "
              "fast network, and that each rank has a core.",
              out);
        return;
    }
    struct rs_phrase host = rs_phrase_host(report->trace, finding->ranks.items[0]);
    bool moves = finding->pattern == RS_MOVING;
    switch (finding->cause) {
    case RS_MORE_WORK:
        fputs(advice_on_work(report, finding), out);
        break;
    case RS_SLOWER_GPU:
        if (moves)
            fputs("Check the GPUs' cooling and power limits. If a run with locked clocks has the "
                  "delay too, the data is the cause.",
                  out);
        else
            fprintf(out,
                    "Check this GPU's clocks and cooling, or exclude %s. If the delay follows "
                    "the rank to another GPU, its data is the cause.",
                    host.text);
        break;
    case RS_SHARED_GPU:
        fputs("Spread the ranks evenly over the GPUs, as by cudaSetDevice(local rank) or srun "
              "--gpus-per-task=1.",
              out);
        break;
    case RS_HOST_WORK:
        if (finding->node >= 0)
            fprintf(out, "Look for other processes on %s, and check its CPU clocks and binding.",
                    host.text);
        else
            fputs(finding->pattern == RS_STEADY
                      ? "Even out the CPU work, and check that this rank has a core to itself."
                  : moves
                      ? "If the work wanders between ranks, rebalance it during the run. Else "
                        "look for file access, data loading, garbage collection or other processes."
                      : "Look for file access, data loading, garbage collection or other processes "
                        "in those steps.",
                  out);
        break;
    case RS_TRANSFERS:
        fputs("Copy less on this rank, pin its host memory or overlap its copies; prefetch managed "
              "memory, and allocate outside the loop.",
              out);
        break;
    case RS_NETWORK:
        fprintf(out,
                "Check the network between %s and its neighbours. If the delay follows the rank to "
                "another node, its "
                "messages are larger.",
                host.text);
        break;
    }
    const struct rs_graph *graph = &report->graph;
    if (graph->compared_count <= RS_FEW_RANKS &&
        (finding->cause == RS_HOST_WORK ||
         (finding->cause == RS_MORE_WORK && !rs_is_shared(graph, finding->gpu))))
        fputs(" Moving the work to so few other ranks saves less than removing it; see whatif "
              "--balance.",
              out);
}

static char *text_of(void (*print)(const struct rs_report *, const struct rs_finding *, FILE *),
                     const struct rs_report *report, const struct rs_finding *finding) {
    struct rs_printing printing;
    print(report, finding, rs_printing_begin(&printing));
    return rs_printing_end(&printing);
}

struct rs_finding_words rs_word_finding(const struct rs_report *report,
                                        const struct rs_finding *finding) {
    char *title = text_of(print_title, report, finding);
    title[0] = (char)toupper(title[0]);
    return (struct rs_finding_words){title, text_of(rs_print_evidence, report, finding),
                                     text_of(print_advice, report, finding)};
}
