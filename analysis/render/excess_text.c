/* The sentences that say what a finding's ranks have in excess, and against whom. */
#include "analysis/render/activity_text.h"
#include "analysis/render/code_text.h"
#include "analysis/render/words.h"
#include "analysis/support/thresholds.h"
#include "base/statistics.h"

#include <inttypes.h>
#include <string.h>

#define TYPICAL_RANK "a typical rank"

struct shape {
    double launches, blocks;
};

static struct shape shape_of(const struct rs_kernel *kernel, int32_t rank) {
    struct shape own = {0};
    RS_VECTOR_EACH (share, &kernel->shares) {
        own.launches += share->activity->rank == rank ? (double)share->activity->count : 0;
        own.blocks += share->activity->rank == rank ? share->activity->blocks : 0;
    }
    return own;
}

/* Of the ranks in that one's role, or else of all.*/
static struct shape typical_shape(const struct rs_report *report, const struct rs_kernel *kernel,
                                  int32_t rank) {
    const int32_t *role_of = report->roles.role_of;
    size_t all = kernel->shares.count, count = 0;
    double *values = RS_NEW(double, 2 * all);
    RS_VECTOR_EACH (share, &kernel->shares) {
        if (role_of[share->activity->rank] == role_of[rank] ||
            report->roles.all.items[role_of[rank]].size == 1) {
            values[count] = (double)share->activity->count;
            values[all + count++] = share->activity->blocks;
        }
    }
    struct shape typical = {rs_spread_of(values, count).median,
                            rs_spread_of(values + all, count).median};
    free(values);
    return typical;
}

static void print_shape(const struct rs_report *report, const struct rs_finding *finding,
                        FILE *out) {
    const struct rs_kernel *kernel = rs_finding_kernel(report, finding);
    struct shape own = {1, 1}, typical = {1, 1};
    if (kernel) {
        own = shape_of(kernel, finding->worst_rank);
        typical = typical_shape(report, kernel, finding->worst_rank);
    }
    double own_grid = own.blocks / own.launches, typical_grid = typical.blocks / typical.launches;
    bool more_launches = own.launches > RS_EQUAL_COUNTS * typical.launches,
         larger = own_grid > RS_EQUAL_COUNTS * typical_grid;
    if (more_launches)
        fprintf(out, "\nIt is launched %.0f times against %.0f.", own.launches, typical.launches);
    if (larger)
        fprintf(out, "\nIts grids average %.0f blocks against %.0f.", own_grid, typical_grid);
    if (more_launches || larger)
        return;
    fputs(finding->suspects.items[0].detail == RS_MORE_BLOCKS
              ? "\nThe rank's kernels together have more blocks in those steps."
          : finding->suspects.items[0].detail == RS_OTHERS_EQUAL
              ? "\nLaunches and grids are no larger, and other kernels take their usual time."
              : "\nLaunches and grids are no larger, so a slower GPU would look the same.",
          out);
}

static void print_health(const struct rs_report *report, int64_t gpu, FILE *out) {
    const struct rs_gpu_health *health = gpu >= 0 ? &report->health.gpus[gpu] : NULL;
    if (!health || !health->samples)
        return;
    fprintf(out, "\nNVML shows it at %.0f MHz against the typical %.0f", rs_mean_clock_mhz(health),
            report->health.usual_clocks_mhz[gpu]);
    if (health->temperatures)
        fprintf(out, ", at %" PRId64 " C", health->temperature_c / health->temperatures);
    size_t most = 0;
    for (size_t i = 0; i < RS_THROTTLES; i++)
        most = health->throttled[i] > health->throttled[most] ? i : most;
    if (health->throttled[most])
        fprintf(out, ", throttled by %s in %" PRId64 " of %s", rs_throttle_names[most].label,
                health->throttled[most], rs_phrase_count(health->samples, "sample").text);
    fputc('.', out);
}

/* Of the finding's kernel, or else of the heaviest. */
static void print_kernel_metrics(const struct rs_report *report, const struct rs_finding *finding,
                                 FILE *out) {
    const struct rs_kernel_metrics *kernel_metrics = &report->kernel_metrics;
    const struct rs_kernel *kernel = rs_finding_kernel(report, finding);
    const struct rs_measured_kernel *measured =
        kernel ? rs_measured_kernel_of(kernel_metrics, kernel->symbol)
               : kernel_metrics->kernels.items;
    if (measured && measured->verdict > RS_ALIKE && measured->slow_rank == finding->worst_rank)
        fprintf(out, "\nFrom the %s of %s: %s", measured->metrics.count ? "counters" : "PC samples",
                rs_phrase_kernel(measured->short_name, 40).text, measured->sentence);
}

/* What most of the rank's transfers are. */
static void print_transfer(const struct rs_report *report, int64_t rank, FILE *out) {
    const struct rs_activity *most = NULL;
    RS_VECTOR_EACH (activity, &report->activities)
        if (activity->rank == rank && activity->transfers_ns > (most ? most->transfers_ns : 0))
            most = activity;
    if (!most)
        return;
    fprintf(out, "\nThe largest part is %s", rs_phrase_activity(report, most, RS_PART_OWN).text);
    if (most->bytes)
        fprintf(out, ", %s in all", rs_phrase_bytes((double)most->bytes).text);
    fputc('.', out);
}

/* Ends a sentence. A ratio against almost nothing would say little. */
static void print_ratio(const struct rs_suspect *suspect, const char *others, FILE *out) {
    if (suspect->typical * RS_MOST_TOLD_RATIO < suspect->own)
        fprintf(out, ", against %s on %s.",
                suspect->typical * RS_OWN_PER_NOTHING < suspect->own
                    ? "almost nothing"
                    : RS_TIME_TEXT(suspect->typical),
                others);
    else if (strcmp(others, TYPICAL_RANK) == 0)
        fprintf(out, ", %.2fx the typical %s.", (double)suspect->own / (double)suspect->typical,
                RS_TIME_TEXT(suspect->typical));
    else
        fprintf(out, ", %.2fx the %s of %s.", (double)suspect->own / (double)suspect->typical,
                RS_TIME_TEXT(suspect->typical), others);
}

/* What a rank was compared with. */
static struct rs_phrase phrase_peers(const struct rs_report *report,
                                     const struct rs_finding *finding) {
    const struct rs_family *family = rs_family_of(&report->roles, finding->worst_rank);
    if (finding->cause == RS_SLOWER_GPU && 2 * finding->ranks.count > family->size)
        return rs_phrase("the fast GPUs");
    return rs_phrase("%s", family->is_served ? "a typical worker"
                           : report->roles.all.count > 1 && (size_t)family->stages < family->size
                               ? "a typical rank of its role"
                               : TYPICAL_RANK);
}

int64_t rs_model_of_fast_gpus(const struct rs_report *report, const struct rs_finding *finding) {
    if (finding->gpu < 0)
        return -1;
    const int64_t *models = RS_JOB(report->trace, gpus, model);
    bool *is_named = RS_NEW(bool, report->graph.rank_count);
    RS_VECTOR_EACH (rank, &finding->ranks)
        is_named[*rank] = true;
    int64_t other = -1, same = 0;
    RS_VECTOR_EACH (kernel, &report->activities) {
        if (kernel->kind != RS_NODE_KERNEL || kernel->gpu < 0 || is_named[kernel->rank] ||
            report->roles.family_of[kernel->rank] != report->roles.family_of[finding->worst_rank])
            continue;
        same += models[kernel->gpu] == models[finding->gpu];
        other = models[kernel->gpu];
    }
    free(is_named);
    return same ? -1 : other;
}

static void print_models(const struct rs_report *report, const struct rs_finding *finding,
                         FILE *out) {
    int64_t own = RS_JOB(report->trace, gpus, model)[finding->gpu],
            other = rs_model_of_fast_gpus(report, finding);
    if (other >= 0)
        fprintf(out, "\nIts model is %s, and that of the fast ones %s.",
                rs_phrase_name(report->trace->strings[own], 40).text,
                rs_phrase_name(report->trace->strings[other], 40).text);
}

/* Ranks may be late in different stretches of a step. The first one's kernel is told already. */
static void print_places(const struct rs_report *report, const struct rs_finding *finding,
                         FILE *out) {
    enum { MOST_PLACES = 3 };
    const struct rs_suspect *told[MOST_PLACES];
    size_t count = 0;
    RS_VECTOR_EACH (suspect, &finding->suspects) {
        bool is_new = suspect->name >= 0 && count < MOST_PLACES;
        for (size_t i = 0; i < count; i++)
            is_new &= told[i]->name != suspect->name || told[i]->site != suspect->site;
        if (is_new)
            told[count++] = suspect;
    }
    for (size_t i = finding->cause == RS_MORE_WORK; i < count; i++) {
        struct rs_phrase whose =
            count > 1 ? rs_phrase("rank %" PRId64 "'s", told[i]->rank) : rs_phrase("the");
        const struct rs_kernel *kernel = rs_kernel_of(&report->kernels, (int32_t)told[i]->name);
        if (finding->cause == RS_HOST_WORK)
            fprintf(out, "\nMost of %s excess comes before %s.", whose.text,
                    rs_phrase_call(report, (int32_t)told[i]->name, (int32_t)told[i]->site).text);
        else if (kernel)
            fprintf(out, "\nMost of %s excess is in %s.", whose.text,
                    rs_phrase_kernel(kernel->short_name, 48).text);
    }
}

/* Returns false for an excess that is told in the usual way. */
static bool print_special(const struct rs_report *report, const struct rs_finding *finding,
                          FILE *out) {
    const struct rs_suspect *worst = finding->suspects.items;
    const char *work = worst->detail == RS_IN_HOST_CODE ? "Host code takes" : "Kernels take";
    if (finding->cause == RS_MOVING_WORK) {
        fprintf(out, "%s %s more than the mean on a step's busiest rank, and that rank changes.",
                work, RS_TIME_TEXT(finding->peak_ns));
        if (worst->detail == RS_MORE_BLOCKS)
            fputs("\nTheir grids differ too.", out);
    } else if (finding->cause == RS_STAGE) {
        fprintf(out, "%s %s on %s", work, RS_TIME_TEXT(worst->own),
                finding->ranks.count > 1 ? "each of these ranks" : "this rank");
        print_ratio(worst, "the other roles", out);
    } else if (finding->cause == RS_NETWORK) {
        fprintf(out, "Once all partners have come, these transfers take %s in all",
                RS_TIME_TEXT(worst->own));
        print_ratio(worst, "others of their size", out);
    } else if (worst->detail == RS_AMONG_OWN_GPUS) {
        fprintf(out, "%s %s on %s", finding->cause == RS_MORE_WORK ? "This kernel takes" : work,
                RS_TIME_TEXT(worst->own), rs_phrase_gpu(report->trace, (int32_t)worst->gpu).text);
        print_ratio(worst, "its rank's other GPUs", out);
        if (finding->cause == RS_SLOWER_GPU)
            print_health(report, worst->gpu, out);
    } else if (worst->detail == RS_MORE_BYTES) {
        fprintf(out,
                "Rank %d moves about %s, against %s on a typical rank.\nMPI may have other ranks "
                "do that for it, and the waiting is then charged to those.",
                finding->worst_rank, rs_phrase_bytes((double)worst->own).text,
                rs_phrase_bytes((double)worst->typical).text);
    } else if (worst->detail == RS_BUSY_MASTER) {
        fprintf(out, "The master's host code between its messages takes %s.",
                RS_TIME_TEXT(worst->own));
    } else if (worst->detail == RS_LONG_TASK) {
        fprintf(out,
                "That task takes %s, against %s for a typical one, and the other workers run out "
                "of tasks.",
                RS_TIME_TEXT(worst->own), RS_TIME_TEXT(worst->typical));
    } else {
        return false;
    }
    return true;
}

static void print_excess(const struct rs_report *report, const struct rs_finding *finding,
                         FILE *out) {
    static const char *const subjects[] = {[RS_MORE_WORK] = "This kernel takes",
                                           [RS_SLOWER_GPU] = "Kernels take",
                                           [RS_HOST_WORK] =
                                               "Host code, with no GPU work beside it, takes",
                                           [RS_TRANSFERS] = "Copies, paging and allocation take",
                                           [RS_IO] = "MPI's file calls take",
                                           [RS_SHARED_CORE] = NULL};
    RS_ASSERT_ALL_CAUSES(subjects);
    const struct rs_suspect *worst = finding->suspects.items;
    if (print_special(report, finding, out)) {
        rs_print_code(report, finding, out);
        return;
    }
    bool is_rest = finding->cause == RS_MORE_WORK && !rs_finding_kernel(report, finding);
    bool has_no_gpu = finding->cause == RS_HOST_WORK && !report->trace->gpu_count;
    fprintf(out, "%s %s on rank %d",
            is_rest                          ? "They take"
            : worst->detail == RS_HOLDS_LOCK ? "Host code under a window's lock takes"
            : has_no_gpu                     ? "Host code takes"
                                             : subjects[finding->cause],
            RS_TIME_TEXT(worst->own), finding->worst_rank);
    print_ratio(worst, phrase_peers(report, finding).text, out);
    if (finding->cause == RS_MORE_WORK)
        print_shape(report, finding, out);
    if (worst->detail == RS_IN_EACH_TASK)
        fputs("\nIt gets fewer tasks for that, so the loss is in throughput.", out);
    else if (finding->cause == RS_SLOWER_GPU)
        fputs(worst->detail == RS_UNEQUALLY_SLOWER
                  ? "\nWith equal grids, some kernels suffer much more than others, as under a low "
                    "clock."
                  : "\nAll its main kernels are slower by about that factor, with equal grids.",
              out);
    if (finding->cause == RS_SLOWER_GPU && finding->gpu >= 0) {
        print_models(report, finding, out);
        print_health(report, finding->gpu, out);
    }
    if (rs_is_in_kernels(finding->cause))
        print_kernel_metrics(report, finding, out);
    bool has_function = rs_print_code(report, finding, out);
    if ((finding->cause == RS_HOST_WORK && !has_function) || finding->cause == RS_MORE_WORK)
        print_places(report, finding, out);
    if (finding->cause == RS_TRANSFERS)
        print_transfer(report, finding->worst_rank, out);
}

static void print_crowding(const struct rs_report *report, const struct rs_finding *finding,
                           FILE *out) {
    int64_t gpu = finding->gpu, idle = finding->suspects.items[0].own;
    fprintf(out, "%s take turns on %s, while ",
            rs_phrase_count(report->graph.sharers[gpu], "rank").text,
            rs_phrase_gpu(report->trace, (int32_t)gpu).text);
    if (idle)
        fprintf(out, "%s that they can see %s no work.", rs_phrase_count(idle, "GPU").text,
                idle == 1 ? "has" : "have");
    else
        fputs("other GPUs have fewer ranks.", out);
}

void rs_print_excess(const struct rs_report *report, const struct rs_finding *finding, FILE *out) {
    (finding->cause == RS_SHARED_GPU    ? print_crowding
     : finding->cause == RS_SHARED_CORE ? rs_print_shared_cores
                                        : print_excess)(report, finding, out);
}
