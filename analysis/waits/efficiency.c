#include "analysis/waits/efficiency.h"

#include <math.h>

const struct rs_named rs_efficiency_names[RS_EFFICIENCY_COUNT] = {
    [RS_LOAD_BALANCE] = {"load_balance", "load balance"},
    [RS_STEPWISE_LOAD_BALANCE] = {"stepwise_load_balance", "  step by step"},
    [RS_COMMUNICATION_EFFICIENCY] = {"communication_efficiency", "communication efficiency"},
    [RS_SERIALISATION_EFFICIENCY] = {"serialisation_efficiency", "  serialisation"},
    [RS_TRANSFER_EFFICIENCY] = {"transfer_efficiency", "  transfer"},
    [RS_GPU_LOAD_BALANCE] = {"gpu_load_balance", "GPU load balance"},
    [RS_GPU_LOAD_BALANCE_BY_RANK] = {"gpu_load_balance_by_rank", "  by rank"},
    [RS_STEPWISE_GPU_LOAD_BALANCE] = {"stepwise_gpu_load_balance", "  by rank, step by step"},
    [RS_GPU_COMMUNICATION_EFFICIENCY] = {"gpu_communication_efficiency",
                                         "GPU communication efficiency"},
    [RS_ORCHESTRATION] = {"orchestration", "orchestration"},
};

struct tally {
    double sum, most, count;
};

static void add(struct tally *tally, int64_t value) {
    tally->sum += (double)value;
    tally->most = RS_MAX(tally->most, (double)value);
    tally->count++;
}

static double ratio(double part, double whole) {
    return whole > 0 ? RS_MIN(part / whole, 1) : NAN;
}

static double balance(struct tally tally) {
    return tally.count > 0 ? ratio(tally.sum / tally.count, tally.most) : NAN;
}

/* Totals hide a straggler that moves from rank to rank; every step still waits for one. */
static double balance_by_step(const struct rs_graph *graph, const struct rs_steps *steps,
                              struct rs_step_loads loads, double ranks) {
    if (steps->source == RS_NO_STEPS || graph->compared_count < 2 || ranks <= 0)
        return NAN;
    return balance((struct tally){loads.all_ns, loads.most_ns, ranks});
}

struct rs_efficiencies rs_find_efficiencies(const struct rs_graph *graph,
                                            const struct rs_steps *steps,
                                            struct rs_step_loads outside_mpi_by_step,
                                            struct rs_step_loads kernels_by_step,
                                            const struct rs_times *times, int64_t network_ns) {
    struct rs_efficiencies result;
    struct tally outside_mpi = {0}, rank_kernels = {0}, kernels = {0}, kernels_and_copies = {0};
    double compared_with_gpu = 0;
    for (size_t i = 0; i < RS_EFFICIENCY_COUNT; i++)
        result.values[i] = NAN;
    if (graph->windows.state != RS_COMPARABLE)
        return result;
    for (size_t i = 0; i < graph->rank_count; i++) {
        if (times->ranks[i].has_mpi)
            add(&outside_mpi, times->ranks[i].outside_mpi_ns);
        if (times->ranks[i].has_gpu)
            add(&rank_kernels, times->rank_gpus[i].kernels_ns);
        compared_with_gpu += times->ranks[i].has_gpu && graph->ranks[i].compared;
    }
    for (const struct rs_gpu_time_split *gpu = times->gpus;
         gpu < times->gpus + graph->trace->gpu_count; gpu++) {
        if (graph->has_rank_selection && gpu->idle_ns == graph->reported_ns)
            continue;
        add(&kernels, gpu->kernels_ns);
        add(&kernels_and_copies, gpu->kernels_ns + gpu->copies_ns);
    }
    double run_ns = (double)graph->reported_ns, *efficiency = result.values;
    bool has_mpi = outside_mpi.count > 0;
    double ideal_ns = run_ns - (double)network_ns;
    efficiency[RS_LOAD_BALANCE] = balance(outside_mpi);
    efficiency[RS_STEPWISE_LOAD_BALANCE] = balance_by_step(
        graph, steps, outside_mpi_by_step, has_mpi ? (double)graph->compared_count : 0);
    efficiency[RS_COMMUNICATION_EFFICIENCY] = has_mpi ? ratio(outside_mpi.most, run_ns) : NAN;
    efficiency[RS_SERIALISATION_EFFICIENCY] = has_mpi ? ratio(outside_mpi.most, ideal_ns) : NAN;
    efficiency[RS_TRANSFER_EFFICIENCY] =
        has_mpi ? ratio(RS_MAX(ideal_ns, outside_mpi.most), run_ns) : NAN;
    efficiency[RS_GPU_LOAD_BALANCE] = balance(kernels);
    efficiency[RS_GPU_LOAD_BALANCE_BY_RANK] = balance(rank_kernels);
    efficiency[RS_STEPWISE_GPU_LOAD_BALANCE] =
        balance_by_step(graph, steps, kernels_by_step, compared_with_gpu);
    efficiency[RS_GPU_COMMUNICATION_EFFICIENCY] = ratio(kernels.most, kernels_and_copies.most);
    efficiency[RS_ORCHESTRATION] = kernels.count > 0 ? ratio(kernels_and_copies.most, run_ns) : NAN;
    return result;
}
