/* A finding's title and advice, and the making of all of a report's words. */
#include "analysis/render/activity_text.h"
#include "analysis/render/structure_text.h"
#include "analysis/render/words.h"
#include "analysis/support/printing.h"

#include <ctype.h>

enum { NAME_WIDTH = 48 };

/* Returns whether it is a plural. */
static bool print_subject(const struct rs_report *report, const struct rs_finding *finding,
                          FILE *out) {
    struct rs_phrase ranks = rs_phrase_ranks(finding->ranks.items, finding->ranks.count);
    struct rs_phrase host = rs_phrase_host(report->trace, finding->ranks.items[0]);
    const struct rs_rank_role *role =
        &report->roles.all.items[RS_MAX(report->roles.role_of[finding->worst_rank], 0)];
    bool names_gpu = finding->gpu >= 0 && (rs_has_uuid(report->trace, finding->gpu) ||
                                           report->trace->gpu_count > report->trace->rank_count);
    if (finding->cause == RS_STAGE && role->stage >= 0 &&
        (size_t)role->size == finding->ranks.count)
        fprintf(out, "stage %d (%s)", role->stage, ranks.text);
    else if (finding->ranks.count == 1 && !*host.text && !names_gpu)
        fputs(ranks.text, out);
    else if (finding->ranks.count == 1)
        fprintf(out, "%s (%s%s%s)", ranks.text, host.text, names_gpu && *host.text ? ", " : "",
                names_gpu ? rs_phrase_gpu(report->trace, finding->gpu).text : "");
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

/* Or NULL. */
static const char *special_verb(const struct rs_finding *finding, bool is_plural) {
    switch (finding->suspects.items[0].detail) {
    case RS_HOLDS_LOCK:
        return is_plural ? "work while they hold a lock" : "works while it holds a lock";
    case RS_MORE_BYTES:
        return is_plural ? "move more data in a collective file access"
                         : "moves more data in a collective file access";
    case RS_LONG_TASK:
        return "runs one long task at the end";
    case RS_BUSY_MASTER:
        return is_plural ? "are too busy to serve their workers"
                         : "is too busy to serve its workers";
    case RS_ON_LINK:
        return is_plural ? "have a slow link between them" : NULL;
    case RS_IN_EACH_TASK:
        return is_plural ? "take longer for each task" : "takes longer for each task";
    default:
        return NULL;
    }
}

static void print_title(const struct rs_report *report, const struct rs_finding *finding,
                        FILE *out) {
    static const char *const verbs[][2] = {
        [RS_MORE_WORK] = {"has more work in ", "have more work in "},
        [RS_SLOWER_GPU] = {"is slower on the same work", "are slower on the same work"},
        [RS_SHARED_GPU] = {"is overcrowded", "queue for shared GPUs"},
        [RS_HOST_WORK] = {"is late because of host code", "are late because of host code"},
        [RS_TRANSFERS] = {"is late because of transfers", "are late because of transfers"},
        [RS_NETWORK] = {"has slow messages", "have slow messages"},
        [RS_STAGE] = {"has more work than the other roles", "have more work than the other roles"},
        [RS_MOVING_WORK] = {"", ""},
        [RS_IO] = {"is late because of file access", "are late because of file access"},
        [RS_GC] = {"is late because of garbage collection",
                   "are late because of garbage collection"},
        [RS_SHARED_CORE] = {"has to share its core", "have to share their cores"}};
    RS_ASSERT_ALL_CAUSES(verbs);
    if (!finding->ranks.count) {
        fputs("messages and collectives take long on all ranks", out);
        return;
    }
    if (finding->cause == RS_SHARED_CORE && finding->ranks.count > 1) {
        const struct rs_core_use *use = &report->cores[finding->worst_rank];
        fprintf(out, "%s %s", rs_phrase_ranks(finding->ranks.items, finding->ranks.count).text,
                use->sharing == RS_OWN_THREADS ? "have more busy threads than cores"
                : use->core_count == 1 && (size_t)use->sharers == finding->ranks.count
                    ? "share a core"
                    : "share too few cores");
        return;
    }
    if (finding->cause == RS_MOVING_WORK) {
        fputs("the work is uneven anew in each step", out);
        return;
    }
    bool is_plural = print_subject(report, finding, out);
    const char *special = special_verb(finding, is_plural);
    fprintf(out, " %s", special ? special : verbs[rs_code_of(report, finding)->cause][is_plural]);
    const struct rs_kernel *kernel = rs_finding_kernel(report, finding);
    if (finding->cause == RS_MORE_WORK && !special)
        fputs(kernel ? rs_phrase_kernel(kernel->short_name, NAME_WIDTH).text : "many small kernels",
              out);
}

static const char *advice_on_work(const struct rs_report *report,
                                  const struct rs_finding *finding) {
    if (rs_is_shared(&report->graph, finding->gpu))
        return "Cut the extra work, or even it out once each rank has its own GPU.";
    if (finding->suspects.items[0].detail == RS_AMONG_OWN_GPUS)
        return "Even out the work over the process's GPUs. If the delay stays with this GPU when "
               "their order is changed, the GPU is the cause.";
    if (finding->pattern == RS_MOVING)
        return "Even out the work in every step; a fixed partition will not help.";
    if (finding->suspects.items[0].detail == RS_PLAIN)
        return "Run again with this rank on another GPU. If the delay follows the rank, even out "
               "this kernel's input.";
    return finding->remedy == RS_SPREAD ? "Spread the work evenly over the ranks."
                                        : "Cut the extra work, or spread it evenly over the ranks.";
}

static const char *advice_on_host_code(const struct rs_finding *finding, bool has_function) {
    if (finding->suspects.items[0].detail == RS_HOLDS_LOCK)
        return "Do that work before taking the lock, or after releasing it.";
    if (finding->suspects.items[0].detail == RS_BUSY_MASTER)
        return "Leave that work to the workers, hand out larger tasks, or add masters.";
    if (has_function)
        return finding->remedy == RS_SPREAD ? "Spread that work evenly over the ranks."
                                            : "Shorten that code, run it beside the other work, or "
                                              "spread it over the ranks.";
    if (finding->pattern == RS_STEADY)
        return finding->remedy == RS_SPREAD
                   ? "Spread the CPU work evenly over the ranks."
                   : "Cut or even out the CPU work, and check that this rank has a core to itself.";
    if (finding->pattern == RS_MOVING)
        return "If the work wanders between ranks, rebalance it during the run. Else look for file "
               "access, data loading, garbage collection or other processes.";
    return finding->steps ? "Look for file access, data loading, garbage collection or other "
                            "processes in those steps."
                          : "Shorten that part, or share it among the ranks.";
}

static struct rs_phrase phrase_node(const struct rs_report *report,
                                    const struct rs_finding *finding) {
    return rs_has_host(report->trace, finding->worst_rank)
               ? rs_phrase_host(report->trace, finding->worst_rank)
               : rs_phrase("its node");
}

static void advise_on_network(const struct rs_report *report, const struct rs_finding *finding,
                              FILE *out) {
    const int64_t *hosts = RS_JOB(report->trace, processes, host);
    const struct rs_suspect *first = finding->suspects.items;
    bool is_link = finding->suspects.count > 1 && first->detail == RS_ON_LINK;
    if (!first)
        fputs(report->graph.host_count != 1
                  ? "Send less or in fewer messages, or overlap them with work. Check that they "
                    "take the fast network, and that each rank has a core."
                  : "Send less or in fewer messages, or overlap them with work. Check that each "
                    "rank has a core.",
              out);
    else if (report->graph.host_count == 1 ||
             (is_link && hosts[first[0].rank] == hosts[first[1].rank]))
        fputs("Check that these ranks have cores of their own, and how their memory and GPUs are "
              "connected.",
              out);
    else if (is_link)
        fprintf(out, "Check the network between %s and %s.",
                rs_phrase_host(report->trace, (int32_t)first[0].rank).text,
                rs_phrase_host(report->trace, (int32_t)first[1].rank).text);
    else
        fprintf(out, "Check the network adapter and the cable of %s, or exclude it.",
                rs_phrase_host(report->trace, finding->worst_rank).text);
}

static void advise_on_slower_gpu(const struct rs_report *report, const struct rs_finding *finding,
                                 FILE *out) {
    if (rs_model_of_fast_gpus(report, finding) >= 0)
        fputs("Ask for GPUs of one model, or give the slower ones less work.", out);
    else if (finding->pattern == RS_MOVING)
        fputs("Check the GPUs' cooling and power limits. If a run with locked clocks has the "
              "delay too, the data is the cause.",
              out);
    else if (finding->ranks.count > 1 && finding->node < 0)
        fputs("Check these GPUs' clocks and cooling, or exclude their nodes. If the delay follows "
              "the ranks to other GPUs, their data is the cause.",
              out);
    else
        fprintf(out,
                "Check this GPU's clocks and cooling, or exclude %s. If the delay follows "
                "the rank to another GPU, its data is the cause.",
                phrase_node(report, finding).text);
}

static void print_advice(const struct rs_report *report, const struct rs_finding *finding,
                         FILE *out) {
    if (finding->cause == RS_NETWORK) {
        advise_on_network(report, finding, out);
        return;
    }
    if (finding->remedy == RS_REORDER) {
        fputs("Hand out the longest tasks first, or split them.", out);
        return;
    }
    struct rs_phrase host = phrase_node(report, finding);
    const struct rs_family *family = rs_family_of(&report->roles, finding->worst_rank);
    switch (rs_code_of(report, finding)->cause) {
    case RS_MORE_WORK:
        fputs(advice_on_work(report, finding), out);
        break;
    case RS_SLOWER_GPU:
        advise_on_slower_gpu(report, finding, out);
        break;
    case RS_SHARED_GPU:
        fputs("Spread the ranks evenly over the GPUs, as by cudaSetDevice(local rank) or srun "
              "--gpus-per-task=1.",
              out);
        break;
    case RS_SHARED_CORE:
        fputs(report->cores[finding->worst_rank].sharing == RS_TOO_FEW_CORES
                  ? "Start fewer ranks on each node, or ask for more cores."
              : report->cores[finding->worst_rank].sharing == RS_OWN_THREADS
                  ? "Give each rank a core for each busy thread, as by mpirun --map-by slot:PE=N "
                    "or srun --cpus-per-task=N."
                  : "Bind each rank to cores of its own, as by mpirun --bind-to core or srun "
                    "--cpu-bind=cores.",
              out);
        break;
    case RS_GC:
        fputs("Call gc.freeze() once the long-lived objects are built, or collect on all ranks in "
              "the same steps.",
              out);
        break;
    case RS_HOST_WORK:
        if (finding->node >= 0 && finding->remedy == RS_REMOVE)
            fprintf(out, "Look for other processes on %s, and check its CPU clocks and binding.",
                    host.text);
        else
            fputs(advice_on_host_code(finding, rs_code_of(report, finding)->culprits.count), out);
        break;
    case RS_TRANSFERS:
        fputs("Copy less on this rank, pin its host memory or overlap its copies; prefetch managed "
              "memory, and allocate outside the loop.",
              out);
        break;
    case RS_STAGE:
        fputs(finding->remedy == RS_REMOVE ? "Even out the stages once each rank has its own GPU."
              : family && family->stages   ? "Move layers to the other stages."
                                         : "Give this role more ranks, or move work to the others.",
              out);
        break;
    case RS_MOVING_WORK:
        fputs("Even out the work within each step, as by packing or sorting samples by length; a "
              "fixed partition will not help.",
              out);
        break;
    case RS_IO:
        fputs(finding->suspects.items[0].detail == RS_MORE_BYTES || finding->cause == RS_HOST_WORK
                  ? "Write or read less on this rank, or do it beside the work."
                  : "Compare this rank's bytes with the others', and check its way to the file "
                    "system.",
              out);
        break;
    case RS_NETWORK:
        break;
    }
}

static char *text_of(void (*print)(const struct rs_report *, const struct rs_finding *, FILE *),
                     const struct rs_report *report, const struct rs_finding *finding) {
    struct rs_printing printing;
    print(report, finding, rs_printing_begin(&printing));
    return rs_printing_end(&printing);
}

static struct rs_finding_words word_finding(const struct rs_report *report,
                                            const struct rs_finding *finding) {
    char *title = text_of(print_title, report, finding);
    title[0] = (char)toupper(title[0]);
    return (struct rs_finding_words){title, text_of(rs_print_evidence, report, finding),
                                     text_of(print_advice, report, finding)};
}

rs_status rs_word_report(struct rs_report *report) {
    report->words.findings = RS_NEW(struct rs_finding_words, report->diagnosis.findings.count);
    RS_VECTOR_EACH (finding, &report->diagnosis.findings)
        report->words.findings[rs_finding_number(report, finding)] = word_finding(report, finding);
    return rs_word_ending(report) == RS_OK ? rs_word_warnings(report) : RS_FAILED;
}
