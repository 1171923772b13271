/* In a farm that deals out tasks on demand, a slow worker just gets fewer, so the loss is in
 * throughput. And a long task that comes late leaves the others idle. The first process does
 * that reckoning. In any farm, the master may keep its workers waiting. */
#include "analysis/diagnosis/cases.h"
#include "analysis/diagnosis/tasks.h"
#include "analysis/support/thresholds.h"
#include "base/statistics.h"

#include <math.h>

enum { TAIL = RS_TASK_PARTS, LISTS, LEAST_TASKS = 3 };

struct farm {
    const struct rs_search *search;
    const struct rs_family *workers;
    rs_tasks tasks;
    struct rs_slowness *slowness;
    struct rs_suspect *suspects[LISTS];
    int64_t *gpus; /* by rank */
};

/* The logarithms of one worker's times, in which one long task counts little. */
struct sums {
    double count, sum, squares, time_ns;
};

static double mean_of(const struct sums *sums) {
    return sums->sum / sums->count;
}

/* By rank. Kernels are timed by the block, since tasks differ in size. */
static struct sums *sum_tasks(const struct farm *farm, enum rs_task_part part) {
    struct sums *all = RS_NEW(struct sums, farm->search->graph->rank_count);
    RS_VECTOR_EACH (task, &farm->tasks) {
        if (task->parts_ns[part] <= 0)
            continue;
        double value =
            log(task->parts_ns[part] / (part == RS_TASK_KERNELS ? RS_MAX(task->blocks, 1.0) : 1));
        struct sums *sums = &all[task->rank];
        *sums = (struct sums){sums->count + 1, sums->sum + value, sums->squares + value * value,
                              sums->time_ns + task->parts_ns[part]};
    }
    return all;
}

/* The mean over the workers that are not clearly slower than one of the fastest. */
static struct sums find_fast_group(const struct farm *farm, const struct sums *all,
                                   double deviation, double least) {
    const struct rs_family *workers = farm->workers;
    double *means = RS_NEW(double, workers->size);
    size_t count = 0;
    for (size_t i = 0; i < workers->size; i++)
        if (all[workers->ranks[i]].count >= LEAST_TASKS)
            means[count++] = mean_of(&all[workers->ranks[i]]);
    double fast = count ? rs_select(means, count, (count - 1) / RS_RANKS_PER_FASTEST) : 0;
    struct sums group = {0};
    for (size_t i = 0; count && i < workers->size; i++) {
        const struct sums *sums = &all[workers->ranks[i]];
        if (sums->count > 0 &&
            mean_of(sums) - fast <= least + RS_OUTLIER_DEVIATIONS * deviation / sqrt(sums->count)) {
            group.count += sums->count;
            group.sum += sums->sum;
        }
    }
    free(means);
    return group;
}

static void find_slow_workers(const struct farm *farm, enum rs_task_part part) {
    const struct rs_family *workers = farm->workers;
    struct sums *all = sum_tasks(farm, part);
    double squares = 0, freedom = 0;
    for (const int32_t *rank = workers->ranks; rank < workers->ranks + workers->size; rank++) {
        squares +=
            all[*rank].count > 0 ? all[*rank].squares - all[*rank].sum * mean_of(&all[*rank]) : 0;
        freedom += RS_MAX(all[*rank].count - 1, 0);
    }
    double deviation = sqrt(RS_MAX(squares, 0) / RS_MAX(freedom, 1)),
           least = log(1 + RS_LEAST_OTHER_EXCESS);
    struct sums fast = find_fast_group(farm, all, deviation, least / 2);
    for (const int32_t *rank = workers->ranks;
         fast.count > 0 && rank < workers->ranks + workers->size; rank++) {
        const struct sums *sums = &all[*rank];
        double lead = sums->count > 0 ? mean_of(sums) - mean_of(&fast) : 0;
        if (lead <= least || sums->count < 2)
            continue;
        /* One long task makes no slow worker. */
        double own = sqrt(RS_MAX(sums->squares - sums->sum * mean_of(sums), 0) / (sums->count - 1));
        if (lead <=
            RS_OUTLIER_DEVIATIONS * RS_MAX(deviation, own) * sqrt(1 / sums->count + 1 / fast.count))
            continue;
        double usual_ns = sums->time_ns / (farm->slowness[*rank].parts[part] = exp(lead));
        farm->suspects[part][*rank] =
            (struct rs_suspect){rs_whole(sums->time_ns - usual_ns),
                                .gpu = part == RS_TASK_KERNELS ? farm->gpus[*rank] : -1,
                                .detail = RS_IN_EACH_TASK,
                                .own = rs_whole(sums->time_ns),
                                .typical = rs_whole(usual_ns),
                                .name = -1,
                                .site = -1};
    }
    free(all);
}

/* The task that ends last, if it is far longer than the others' spread accounts for. */
static void find_tail(const struct farm *farm) {
    const struct rs_task *last = NULL;
    double *lengths_ns = RS_NEW(double, farm->tasks.count), end_ns = 0;
    size_t count = 0;
    RS_VECTOR_EACH (task, &farm->tasks) {
        double own_end_ns =
            (double)task->start_ns + task->parts_ns[RS_TASK_KERNELS] + task->parts_ns[RS_TASK_REST];
        last = !last || own_end_ns > end_ns ? task : last;
        end_ns = RS_MAX(end_ns, own_end_ns);
        lengths_ns[count++] = rs_task_length_ns(task, farm->slowness);
    }
    if (last) {
        double own_ns = rs_task_length_ns(last, farm->slowness);
        double long_ns = rs_select(lengths_ns, count, (count - 1) * 9 / 10);
        double usual_ns = rs_spread_of(lengths_ns, count).median;
        if (own_ns > RS_LONG_TASKS * long_ns)
            farm->suspects[TAIL][last->rank] = (struct rs_suspect){rs_whole(own_ns - usual_ns),
                                                                   .gpu = farm->gpus[last->rank],
                                                                   .remedy = RS_REORDER,
                                                                   .detail = RS_LONG_TASK,
                                                                   .own = rs_whole(own_ns),
                                                                   .typical = rs_whole(usual_ns),
                                                                   .name = -1,
                                                                   .site = -1};
    }
    free(lengths_ns);
}

/* Farms that run side by side save no more than the one that saves most. */
static void price_fixes(const struct farm *farm, int64_t *saved_ns) {
    size_t ranks = farm->search->graph->rank_count;
    struct rs_slowness *now = RS_NEW(struct rs_slowness, ranks);
    double measured_ns =
        rs_deal_tasks(&farm->tasks, ranks, farm->slowness, farm->slowness, false, true);
    for (unsigned fixes = 1; fixes < RS_FARM_FIXES; fixes++) {
        for (size_t rank = 0; rank < ranks; rank++)
            for (size_t part = 0; part < RS_TASK_PARTS; part++)
                now[rank].parts[part] = fixes >> part & 1 ? 1 : farm->slowness[rank].parts[part];
        double new_ns = rs_deal_tasks(&farm->tasks, ranks, farm->slowness, now,
                                      fixes & RS_FARM_ORDER, !(fixes & RS_FARM_MASTER));
        saved_ns[fixes] = RS_MAX(saved_ns[fixes], rs_whole(measured_ns - new_ns));
    }
    free(now);
}

/* The host code that a master runs again and again, between its messages. */
static struct rs_suspect cut_master(struct rs_search *search, size_t own) {
    const struct rs_work *work = search->work;
    const struct rs_family_work *family = work->own[own].family;
    const struct rs_total *totals = rs_totals_of(work, search->graph->own.items[own].rank);
    float *factors = rs_factors_at(&search->remedies, own, &search->remedies.own[own].cut);
    struct rs_suspect suspect = {.gpu = -1, .detail = RS_BUSY_MASTER, .name = -1, .site = -1};
    int64_t most_ns = 0;
    for (size_t i = 0; i < family->count; i++) {
        RS_EACH_CELL (cell, category, &family->stretches[i], work->sorts[RS_HOST_CODE]) {
            if (totals[category].count < RS_ENOUGH_STEPS)
                continue;
            factors[cell] = 0;
            suspect.own = suspect.excess_ns += rs_whole(work->own[own].times_ns[cell]);
            if (totals[category].time_ns > most_ns) {
                most_ns = totals[category].time_ns;
                suspect.name = work->names[category].name;
                suspect.site = work->names[category].site;
            }
        }
    }
    return suspect;
}

/* Workers on demand pause for their messages too, so that counts as the master's doing only if it
 * is busy for much of the time. */
static void find_busy_masters(struct rs_search *search, bool on_demand) {
    const struct rs_graph *graph = search->graph;
    struct rs_suspect *suspects = RS_NEW(struct rs_suspect, graph->rank_count);
    for (size_t own = 0; own < graph->own.count; own++) {
        const struct rs_family_work *family = search->work->own[own].family;
        if (!family || !family->family->is_master)
            continue;
        struct rs_suspect suspect = cut_master(search, own);
        if (!on_demand || (double)suspect.own > RS_LEAST_BUSY_MASTER * (double)graph->reported_ns)
            suspects[graph->own.items[own].rank] = suspect;
    }
    struct rs_case pattern = {.finding.cause = RS_HOST_WORK};
    if (on_demand)
        pattern.farm_fixes = RS_FARM_MASTER;
    else
        pattern.fixes[RS_REMOVE] = RS_FIX_CUT << RS_HOST_CODE | RS_FIX_CUT_RARE;
    rs_add_cases(search, suspects, pattern);
}

void rs_find_farm_troubles(struct rs_search *search) {
    _Static_assert(RS_FARM_GPUS == 1 << RS_TASK_KERNELS && RS_FARM_HOSTS == 1 << RS_TASK_REST,
                   "a fix for each part");
    const struct rs_graph *graph = search->graph;
    struct farm farm = {search, .slowness = RS_NEW(struct rs_slowness, graph->rank_count),
                        .gpus = RS_NEW(int64_t, graph->rank_count)};
    for (size_t i = 0; i < LISTS; i++)
        farm.suspects[i] = RS_NEW(struct rs_suspect, graph->rank_count);
    for (size_t rank = 0; rank < graph->rank_count; rank++)
        farm.slowness[rank] = (struct rs_slowness){{1, 1}};
    RS_VECTOR_EACH (own, &graph->own)
        farm.gpus[own->rank] = rs_main_gpu(graph, own);
    rs_team_sum(graph->team, farm.gpus, graph->rank_count);
    enum rs_cause tail_cause = RS_HOST_WORK;
    RS_VECTOR_EACH (workers, &search->roles->families) {
        if (!workers->is_on_demand)
            continue;
        farm.workers = workers;
        farm.tasks = rs_read_tasks(graph, search->roles, workers);
        find_slow_workers(&farm, RS_TASK_KERNELS);
        find_slow_workers(&farm, RS_TASK_REST);
        find_tail(&farm);
        price_fixes(&farm, search->farm_saved_ns);
        tail_cause = workers->has_gpu ? RS_MORE_WORK : tail_cause;
        rs_vector_free(&farm.tasks);
    }
    rs_team_sum(graph->team, search->farm_saved_ns, RS_FARM_FIXES);
    const enum rs_cause causes[LISTS] = {RS_SLOWER_GPU, RS_HOST_WORK, tail_cause};
    for (size_t i = 0; i < LISTS; i++)
        rs_add_cases(search, farm.suspects[i],
                     (struct rs_case){.finding.cause = causes[i], .farm_fixes = 1U << i});
    free(farm.gpus);
    free(farm.slowness);
    find_busy_masters(search, farm.workers != NULL);
}
