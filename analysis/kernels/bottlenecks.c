/* Says of a kernel what bounds it, and whether it executes more or stalls more where it is slow.
 * Counters and PC samples both come down to a launch's time, its instructions and its stalls. */
#include "analysis/kernels/kernel_metrics.h"
#include "analysis/support/thresholds.h"
#include "base/text.h"

#include <string.h>

enum { MOST_REASONS = 32, REASON_BYTES = 48 };

enum bound { MEMORY, COMPUTE, SYNCHRONISATION, OTHER, BOUNDS };

static const char issued[] = "selected";

/* The names are those of NVIDIA's warp scheduler states. */
static const struct reason {
    const char *name, *meaning;
    enum bound bound;
} reasons[] = {{"long_scoreboard", "waiting for global or local memory", MEMORY},
               {"lg_throttle", "too many global or local accesses in flight", MEMORY},
               {"tex_throttle", "too many texture accesses in flight", MEMORY},
               {"mio_throttle", "too many shared-memory or special operations in flight", MEMORY},
               {"drain", "waiting for its last stores", MEMORY},
               {"imc_miss", "waiting for constants", MEMORY},
               {"short_scoreboard", "waiting for shared memory or a special function", COMPUTE},
               {issued, "issuing an instruction", COMPUTE},
               {"not_selected", "ready, while another warp issues", COMPUTE},
               {"wait", "waiting for an arithmetic result", COMPUTE},
               {"math_pipe_throttle", "waiting for a busy arithmetic pipe", COMPUTE},
               {"dispatch_stall", "held by the dispatcher", COMPUTE},
               {"gmma", "waiting for the tensor cores", COMPUTE},
               {"barrier", "waiting for the rest of its block", SYNCHRONISATION},
               {"membar", "waiting at a memory fence", SYNCHRONISATION},
               {"sleeping", "asleep", SYNCHRONISATION},
               {"branch_resolving", "waiting for a branch", OTHER},
               {"no_instruction", "waiting for instructions", OTHER},
               {"no_instructions", "waiting for instructions", OTHER}};

static struct reason reason_named(const char *name) {
    for (size_t i = 0; i < RS_COUNT_OF(reasons); i++)
        if (strcmp(reasons[i].name, name) == 0)
            return reasons[i];
    return (struct reason){name, "", OTHER};
}

const char *rs_stall_meaning(const char *reason) {
    return reason_named(reason).meaning;
}

const char *rs_verdict_key(enum rs_verdict verdict) {
    static const char *const keys[] = {[RS_ALIKE] = "alike",
                                       [RS_EXECUTES_MORE] = "executes_more",
                                       [RS_STALLS_MORE] = "stalls_more",
                                       [RS_DOES_BOTH] = "both",
                                       [RS_DOES_NEITHER] = "neither"};
    return keys[verdict];
}

/* One rank's mean launch. Work and stalls have one unit: a warp's cycle, or a sample. */
struct profile {
    int32_t rank;
    double time, work, stalls[MOST_REASONS];
};

struct profiles {
    RS_VECTOR(struct profile) ranks;
    struct rs_map numbers;
    char reasons[MOST_REASONS][REASON_BYTES];
    size_t reason_count;
};

static struct profile *profile_of(struct profiles *profiles, int32_t rank) {
    return RS_ITEM_AT(&profiles->numbers, rs_map_key32(rank), &profiles->ranks,
                      (struct profile){.rank = rank});
}

static void add_stall(struct profiles *profiles, int32_t rank, const char *reason, double amount) {
    char name[REASON_BYTES];
    snprintf(name, sizeof name, "%.*s", (int)strspn(reason, "abcdefghijklmnopqrstuvwxyz_"), reason);
    size_t number = 0;
    while (number < profiles->reason_count && strcmp(profiles->reasons[number], name) != 0)
        number++;
    if (number == MOST_REASONS || strcmp(name, issued) == 0)
        return;
    profiles->reason_count = RS_MAX(profiles->reason_count, number + 1);
    memcpy(profiles->reasons[number], name, sizeof name);
    profile_of(profiles, rank)->stalls[number] += amount;
}

static void add_counters(const struct rs_trace *trace, const struct rs_metric_total *total,
                         struct profiles *profiles) {
    const char *metric = trace->strings[total->metric], *ending = strchr(metric, '.');
    double mean = rs_metric_mean(total);
    if (strcmp(metric, RS_TIME_METRIC) == 0)
        profile_of(profiles, total->rank)->time = mean;
    else if (strcmp(metric, RS_INSTRUCTION_METRIC) == 0)
        profile_of(profiles, total->rank)->work = mean;
    else if (strncmp(metric, RS_STALL_METRIC, strlen(RS_STALL_METRIC)) == 0 && ending &&
             strcmp(ending, ".sum") == 0)
        add_stall(profiles, total->rank, metric + strlen(RS_STALL_METRIC), mean);
}

static void add_samples(const struct rs_trace *trace,
                        const struct rs_kernel_metrics *kernel_metrics,
                        const struct rs_stall_total *total, struct profiles *profiles) {
    const struct rs_map_slot *launches =
        total->rank < 0 ? NULL
                        : rs_map_find(&kernel_metrics->sampled_launches,
                                      rs_label_key(0, total->kernel, total->rank));
    if (!launches)
        return;
    const char *reason = trace->strings[total->reason];
    double mean = (double)total->samples / (double)launches->value.number;
    profile_of(profiles, total->rank)->time += mean;
    add_stall(profiles, total->rank, reason, mean);
    if (strcmp(reason, issued) == 0 && total->samples >= RS_LEAST_ISSUED_SAMPLES)
        profile_of(profiles, total->rank)->work = mean;
}

/* From samples alone: a choice of counters need not cover all stalls. */
static const char *find_bound(const struct rs_trace *trace, const struct rs_stall_total *totals,
                              size_t count) {
    static const char *const words[BOUNDS] = {"memory", "compute", "synchronisation"};
    int64_t samples[BOUNDS] = {0}, all = 0;
    for (const struct rs_stall_total *total = totals; total < totals + count && total->rank < 0;
         total++) {
        samples[reason_named(trace->strings[total->reason]).bound] += total->samples;
        all += total->samples;
    }
    for (size_t bound = 0; bound < BOUNDS && all >= RS_LEAST_PC_SAMPLES; bound++)
        if (samples[bound] > all / 2)
            return words[bound];
    return NULL;
}

static int by_time(const struct profile *a, const struct profile *b) {
    return a->time != b->time ? RS_COMPARE(a->time, b->time) : RS_COMPARE(b->rank, a->rank);
}

static void compare(const struct profiles *profiles, const struct profile *slow,
                    const struct profile *typical, struct rs_measured_kernel *kernel) {
    kernel->slow_rank = slow->rank;
    kernel->typical_rank = typical->rank;
    kernel->time_ratio = slow->time / typical->time;
    kernel->work_ratio = slow->work / typical->work;
    double slowness = kernel->time_ratio - 1, explained = (kernel->work_ratio - 1) / slowness;
    if (!(slowness >= RS_LEAST_SLOWNESS) || explained >= RS_MOSTLY_EXPLAINED) {
        kernel->verdict = slowness >= RS_LEAST_SLOWNESS ? RS_EXECUTES_MORE : RS_ALIKE;
        return;
    }
    /* Beyond the stalls that its extra instructions bring with them. */
    double most = 0, excess = 0, usual = typical->work;
    const char *reason = NULL;
    for (size_t i = 0; i < profiles->reason_count; i++) {
        double own = slow->stalls[i] - kernel->work_ratio * typical->stalls[i];
        reason = own > most ? profiles->reasons[i] : reason;
        most = RS_MAX(most, own);
        excess += own;
        usual += typical->stalls[i];
    }
    bool stalls = !profiles->reason_count ||
                  excess > RS_HARDLY_EXPLAINED * (1 - explained) * slowness * usual;
    kernel->reason = stalls && reason ? rs_non_null(strdup(reason)) : NULL;
    kernel->verdict = explained > RS_HARDLY_EXPLAINED ? (stalls ? RS_DOES_BOTH : RS_EXECUTES_MORE)
                      : stalls                        ? RS_STALLS_MORE
                                                      : RS_DOES_NEITHER;
}

static char *word_verdict(const struct rs_measured_kernel *kernel) {
    if (kernel->verdict == RS_ALIKE)
        return rs_text_format("A launch takes about equally long on all ranks that were measured.");
    char stalls[192] = " and no more of the stalls that were measured, so look at its GPU's clock";
    const char *meaning = kernel->reason ? rs_stall_meaning(kernel->reason) : "";
    if (kernel->reason)
        snprintf(stalls, sizeof stalls, " %s stalls more, mostly on %s%s%s%s",
                 kernel->verdict == RS_DOES_BOTH ? "and" : "but", kernel->reason,
                 *meaning ? " (" : "", meaning, *meaning ? ")" : "");
    else if (kernel->verdict != RS_DOES_NEITHER)
        snprintf(stalls, sizeof stalls,
                 ", so it %sstalls more or has a lower clock; --metrics stalls tells which",
                 kernel->verdict == RS_DOES_BOTH ? "also " : "");
    return rs_text_format("On rank %d a launch takes %.2fx as long as on rank %d. It executes "
                          "%s%.2fx the instructions%s.",
                          kernel->slow_rank, kernel->time_ratio, kernel->typical_rank,
                          kernel->verdict == RS_EXECUTES_MORE ? "more: " : "", kernel->work_ratio,
                          kernel->verdict == RS_EXECUTES_MORE ? "" : stalls);
}

void rs_find_bottleneck(const struct rs_trace *trace,
                        const struct rs_kernel_metrics *kernel_metrics,
                        struct rs_measured_kernel *kernel) {
    struct profiles profiles = {.reason_count = 0};
    for (size_t i = 0; i < kernel->metrics.count; i++)
        add_counters(trace, &kernel_metrics->metrics.items[kernel->metrics.first + i], &profiles);
    for (size_t i = 0; !kernel->metrics.count && i < kernel->stalls.count; i++)
        add_samples(trace, kernel_metrics, &kernel_metrics->stalls.items[kernel->stalls.first + i],
                    &profiles);
    if (kernel->stalls.count)
        kernel->bound = find_bound(trace, kernel_metrics->stalls.items + kernel->stalls.first,
                                   kernel->stalls.count);
    size_t count = 0;
    RS_VECTOR_EACH (profile, &profiles.ranks)
        if (profile->time > 1e-9 && profile->work > 1e-9)
            profiles.ranks.items[count++] = *profile;
    profiles.ranks.count = count;
    rs_vector_sort(&profiles.ranks, by_time);
    if (count >= 2) {
        compare(&profiles, &profiles.ranks.items[count - 1], &profiles.ranks.items[(count - 1) / 2],
                kernel);
        kernel->sentence = rs_non_null(word_verdict(kernel));
    }
    rs_vector_free(&profiles.ranks);
    rs_map_free(&profiles.numbers);
}
