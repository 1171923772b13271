#include "analysis/structure/step_loads.h"

/* The lists are by group of steps. */
struct tally {
    size_t count;
    int64_t *own_ns; /* of the current rank */
    int64_t *sums_ns, *most_ns, *busiest;
};

static struct tally tally_of(const struct rs_steps *steps) {
    size_t count = steps->group_count;
    int64_t *lists = RS_NEW(int64_t, 4 * count);
    return (struct tally){count, lists, lists + count, lists + 2 * count, lists + 3 * count};
}

static void end_rank(const struct tally *tally, int32_t rank) {
    for (size_t group = 0; group < tally->count; group++) {
        tally->busiest[group] =
            tally->own_ns[group] > tally->most_ns[group] ? rank : tally->busiest[group];
        tally->most_ns[group] = RS_MAX(tally->most_ns[group], tally->own_ns[group]);
        tally->sums_ns[group] += tally->own_ns[group];
        tally->own_ns[group] = 0;
    }
}

static struct rs_step_loads join_tallies(const struct rs_team *team, const struct tally *tally) {
    for (size_t group = 0; group < tally->count; group++)
        tally->own_ns[group] = tally->most_ns[group];
    rs_team_reduce(team, tally->most_ns, (int)tally->count, MPI_MAX);
    rs_team_sum(team, tally->sums_ns, tally->count);
    struct rs_step_loads loads = {0, 0};
    for (size_t group = 0; group < tally->count; group++) {
        if (tally->own_ns[group] != tally->most_ns[group])
            tally->busiest[group] = INT64_MAX;
        loads.all_ns += (double)tally->sums_ns[group];
        loads.most_ns += (double)tally->most_ns[group];
    }
    rs_team_reduce(team, tally->busiest, (int)tally->count, MPI_MIN);
    return loads;
}

struct rs_step_loads rs_loads_outside_mpi(const struct rs_graph *graph,
                                          const struct rs_steps *steps) {
    struct tally tally = tally_of(steps);
    RS_VECTOR_EACH (own, &graph->own) {
        int64_t since_ns = own->steady.start;
        RS_EACH_CALL (call, graph, own) {
            bool is_outside = !rs_is_mpi(call->kind) && call->kind != RS_NODE_FINISH;
            if (call->step)
                tally.own_ns[call->step - 1] +=
                    RS_MAX(call->at[is_outside ? RS_END : RS_START] - since_ns, 0);
            since_ns = RS_MAX(since_ns, call->at[RS_END]);
        }
        end_rank(&tally, own->rank);
    }
    struct rs_step_loads loads = join_tallies(graph->team, &tally);
    free(tally.own_ns);
    return loads;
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
    struct tally all = tally_of(steps), kernels = tally_of(steps);
    for (size_t own = 0; own < graph->own.count; own++) {
        const struct rs_own_work *cells = &work->own[own];
        int32_t rank = graph->own.items[own].rank;
        for (size_t i = 0; cells->family && i < cells->family->count; i++) {
            const struct rs_stretch *stretch = &cells->family->stretches[i];
            if (!rs_is_in_steps(steps, stretch))
                continue;
            if (graph->ranks[rank].paced)
                all.own_ns[stretch->step - 1] +=
                    rs_whole(rs_sum_cells(cells->times_ns, stretch, UINT32_MAX));
            if (stretch->categories & work->sorts[RS_KERNELS])
                kernels.own_ns[stretch->step - 1] +=
                    rs_whole(rs_sum_cells(cells->times_ns, stretch, work->sorts[RS_KERNELS]));
        }
        end_rank(&all, rank);
        end_rank(&kernels, rank);
    }
    join_tallies(graph->team, &all);
    for (size_t group = 0; group < steps->group_count; group++) {
        steps->groups[group].slowest_rank = all.busiest[group];
        steps->groups[group].imbalance_ns =
            all.most_ns[group] - all.sums_ns[group] / (int64_t)RS_MAX(graph->paced_count, 1);
    }
    for (size_t i = 0; i < work->family_count; i++)
        add_stretches(&work->families[i], steps);
    struct rs_step_loads loads = join_tallies(graph->team, &kernels);
    free(all.own_ns);
    free(kernels.own_ns);
    return loads;
}
