#include "analysis/structure/step_loads.h"

struct loads {
    RS_SUMMED(time_ns[RS_LOADS]);
};

/* `loads` is by group of steps, and zeroed. */
static void total_rank(const struct rs_graph *graph, const struct rs_work *work,
                       const struct rs_steps *steps, size_t own, struct loads *loads) {
    const struct rs_own_work *cells = &work->own[own];
    for (size_t i = 0; i < cells->family->count; i++) {
        const struct rs_stretch *stretch = &cells->family->stretches[i];
        if (!stretch->step || stretch->step > steps->group_count)
            continue;
        int64_t *time_ns = loads[stretch->step - 1].time_ns;
        time_ns[RS_LOAD_WORK] += rs_whole(rs_sum_cells(cells->times_ns, stretch, UINT32_MAX));
        time_ns[RS_LOAD_KERNELS] +=
            rs_whole(rs_sum_cells(cells->times_ns, stretch, work->sorts[RS_KERNELS]));
    }
    const struct rs_own_rank *rank = &graph->own.items[own];
    int64_t since_ns = rank->steady.start;
    RS_EACH_CALL (call, graph, rank) {
        bool is_outside = !rs_is_mpi(call->kind) && call->kind != RS_NODE_FINISH;
        if (call->step)
            loads[call->step - 1].time_ns[RS_LOAD_OUTSIDE_MPI] +=
                RS_MAX(call->at[is_outside ? RS_END : RS_START] - since_ns, 0);
        since_ns = RS_MAX(since_ns, call->at[RS_END]);
    }
}

static void add_stretches(const struct rs_family_work *family, struct rs_steps *steps) {
    double *sums_ns = RS_NEW(double, steps->group_count + 2);
    for (size_t i = 0; i < family->count; i++)
        sums_ns[family->stretches[i].step] += family->stretches[i].imbalance_ns;
    for (size_t group = 0; group < steps->group_count; group++)
        steps->groups[group].imbalance_ns =
            RS_MAX(steps->groups[group].imbalance_ns, rs_whole(sums_ns[group + 1]));
    free(sums_ns);
}

struct rs_step_loads rs_find_step_loads(const struct rs_graph *graph, const struct rs_work *work,
                                        struct rs_steps *steps) {
    size_t count = steps->group_count;
    struct loads *own_loads = RS_NEW(struct loads, count), *most = RS_NEW(struct loads, count),
                 *sums = RS_NEW(struct loads, count);
    int64_t *busiest = RS_NEW(int64_t, count);
    for (size_t own = 0; own < graph->own.count; own++) {
        if (!work->own[own].family)
            continue;
        total_rank(graph, work, steps, own, own_loads);
        for (size_t group = 0; group < count; group++) {
            int64_t *time_ns = own_loads[group].time_ns;
            time_ns[RS_LOAD_WORK] *= graph->ranks[graph->own.items[own].rank].paced;
            if (time_ns[RS_LOAD_WORK] > most[group].time_ns[RS_LOAD_WORK])
                busiest[group] = graph->own.items[own].rank;
            for (size_t load = 0; load < RS_LOADS; load++) {
                most[group].time_ns[load] = RS_MAX(most[group].time_ns[load], time_ns[load]);
                sums[group].time_ns[load] += time_ns[load];
                time_ns[load] = 0;
            }
        }
    }
    for (size_t group = 0; group < count; group++)
        own_loads[group] = most[group];
    rs_team_reduce(graph->team, most->time_ns, (int)(count * RS_LOADS), MPI_MAX);
    RS_TEAM_SUM(graph->team, sums, count);
    for (size_t group = 0; group < count; group++)
        if (own_loads[group].time_ns[RS_LOAD_WORK] != most[group].time_ns[RS_LOAD_WORK])
            busiest[group] = INT64_MAX;
    rs_team_reduce(graph->team, busiest, (int)count, MPI_MIN);

    struct rs_step_loads result = {{0}, {0}};
    for (size_t group = 0; group < count; group++) {
        steps->groups[group].slowest_rank = busiest[group];
        steps->groups[group].imbalance_ns =
            most[group].time_ns[RS_LOAD_WORK] -
            sums[group].time_ns[RS_LOAD_WORK] / (int64_t)RS_MAX(graph->paced_count, 1);
        for (size_t load = 0; load < RS_LOADS; load++) {
            result.all_ns[load] += (double)sums[group].time_ns[load];
            result.most_ns[load] += (double)most[group].time_ns[load];
        }
    }
    for (size_t i = 0; i < work->family_count; i++)
        add_stretches(&work->families[i], steps);
    free(busiest);
    free(sums);
    free(most);
    free(own_loads);
    return result;
}
