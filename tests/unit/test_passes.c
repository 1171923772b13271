/* The passes of the analysis, each alone, on a job that can be worked out by hand. In ms:
 *
 *   rank 0:  host code until 100 | send until 101    | host code until 120 | waits for rank 1's end
 *   rank 1:  host code until 10  | receive until 110 | host code until 130 */
#include "unit.h"

#include "analysis/diagnosis/findings.h"
#include "analysis/graph/nodes/builder.h"
#include "analysis/kernels/totals.h"
#include "analysis/queries/whatif.h"
#include "analysis/replay/replay.h"
#include "analysis/waits/blame.h"
#include "analysis/waits/call_sites.h"
#include "analysis/waits/costs.h"
#include "analysis/waits/efficiency.h"

enum { INIT = 1, SEND, RECEIVE, SOLVE };
enum { ROUNDING_NS = 2 }; /* blame is rounded down */
enum { LATE_SENDER = RS_EDGE_LATE_SENDER - RS_FIRST_WAIT, AT_END = RS_EDGE_FINISH - RS_FIRST_WAIT };

static const struct rs_team team = {.size = 1};
static char *strings[] = {"", "MPI_Init", "MPI_Send", "MPI_Recv", "solve"};
static int64_t hosts[2];
static struct rs_trace trace = {.strings = strings,
                                .string_count = RS_COUNT_OF(strings),
                                .rank_count = 2,
                                .complete = true,
                                .job[rs_table_processes].column[rs_processes_host] = hosts};
static struct rs_graph graph;

/* Each call is an activity of its own. */
static uint32_t add_call(struct rs_own_rank *own, enum rs_node_kind kind, int32_t name,
                         int64_t start_ms, int64_t end_ms) {
    uint32_t activity = (uint32_t)graph.activities.count,
             before = own->first_node ? own->end_node - 1 : 0;
    RS_PUSH(&graph.activities,
            (struct rs_activity){
                own->rank, -1, name, -1, rs_graph_label(&graph, rs_label_key(kind, name, -1)),
                activity, (uint8_t)kind, .count = 1, .time_ns = (end_ms - start_ms) * RS_MS});
    uint32_t node = rs_add_node(
        &graph,
        (struct rs_node){{start_ms * RS_MS, end_ms * RS_MS},
                         .previous = before ? rs_point(before, RS_END) : 0,
                         .activity = activity,
                         .amount = (float)(start_ms * RS_MS - graph.nodes.items[before].at[RS_END]),
                         .step = 1,
                         .kind = (uint8_t)kind,
                         .flags = RS_NODE_MAIN});
    if (before)
        graph.nodes.items[before].next = node;
    own->end_node = node + 1;
    own->end_activity = activity + 1;
    return node;
}

/* Returns the node of its message. */
static uint32_t add_rank(int32_t rank, int32_t call, int64_t start_ms, int64_t end_ms,
                         int64_t finish_ms) {
    struct rs_own_rank own = {rank, .first_activity = (uint32_t)graph.activities.count,
                              .has_mpi = true, .lifetime = {0, finish_ms * RS_MS},
                              .mpi_ns = (end_ms - start_ms) * RS_MS};
    own.first_node = own.first_call = add_call(&own, RS_NODE_OTHER_MPI, INIT, 0, 0);
    uint32_t message = add_call(&own, RS_NODE_MESSAGE, call, start_ms, end_ms);
    own.finish = add_call(&own, RS_NODE_FINISH, -1, finish_ms, 130);
    RS_PUSH(&own.reported, own.lifetime);
    RS_PUSH(&graph.own, own);
    graph.ranks[rank] = (struct rs_rank){0, (uint32_t)rank, true, true, true, true, true};
    return message;
}

static int build(void **state) {
    (void)state;
    graph = (struct rs_graph){&trace,
                              &team,
                              {0, 130 * RS_MS},
                              130 * RS_MS,
                              .clock_known = true,
                              .all_whole = true,
                              .events = 6,
                              .ranks = RS_NEW(struct rs_rank, 2),
                              .rank_count = 2,
                              .compared_count = 2,
                              .windows.state = RS_COMPARABLE};
    RS_PUSH(&graph.nodes, (struct rs_node){.kind = RS_NODE_GHOST});
    RS_PUSH(&graph.edges, (struct rs_edge){0});
    uint32_t send = add_rank(0, SEND, 100, 101, 120), receive = add_rank(1, RECEIVE, 10, 110, 130);
    rs_add_edge(&graph, receive, rs_point(send, RS_START), RS_EDGE_LATE_SENDER);
    rs_add_edge(&graph, send + 1, rs_point(receive + 1, RS_START), RS_EDGE_FINISH);
    rs_pack_edges(&graph);
    return 0;
}

static int destroy(void **state) {
    (void)state;
    rs_graph_free(&graph);
    return 0;
}

static void assert_cost(const struct rs_cost *cost, int32_t rank, int32_t name, enum rs_part part,
                        int64_t cost_ms) {
    assert_int_equal(cost->activity->rank, rank);
    assert_int_equal(cost->activity->name, name);
    assert_int_equal(cost->part, part);
    assert_in_range(rs_whole(cost->cost_ns), cost_ms * RS_MS - ROUNDING_NS, cost_ms * RS_MS);
}

static void a_late_sender_is_blamed_for_its_extra_host_code(void **state) {
    (void)state;
    rs_find_blame(&graph, NULL);
    struct rs_times times = rs_split_times(&graph);
    assert_int_equal(times.ranks[1].waits_ns[LATE_SENDER], 90 * RS_MS);
    assert_int_equal(times.ranks[0].waits_ns[AT_END], 10 * RS_MS);
    struct rs_waiting waiting = rs_total_waiting(&graph, &times, &graph.activities);
    assert_int_equal(rs_whole(waiting.total_ns), 100 * RS_MS);
    assert_in_range(rs_whole(waiting.unexplained_ns), 0, ROUNDING_NS);
    /* Rank 1 ends late only because it had waited, so the wait for its end passes back too. */
    assert_cost(waiting.blame.items, 0, SEND, RS_PART_HOST, 90 + 10);
    rs_vector_free(&waiting.blame);
    rs_times_free(&times);
}

static void the_critical_path_crosses_from_the_sender_to_the_receiver(void **state) {
    (void)state;
    rs_find_critical_path(&graph);
    struct rs_critical_path path = rs_total_critical_path(&graph, &graph.activities);
    assert_int_equal(path.length_ns, 130 * RS_MS);
    assert_int_equal(path.costs.count, 3);
    assert_cost(&path.costs.items[0], 0, SEND, RS_PART_HOST, 100);
    assert_cost(&path.costs.items[1], 1, -1, RS_PART_HOST, 20);
    assert_cost(&path.costs.items[2], 1, RECEIVE, RS_PART_OWN, 10);
    rs_vector_free(&path.costs);
}

static void an_ideal_network_saves_the_transfer_alone(void **state) {
    (void)state;
    int64_t saved_ns[2];
    rs_replay(&graph, (struct rs_change[]){{0}, {.ideal_network = true}}, 2, saved_ns);
    assert_int_equal(saved_ns[0], 0);
    assert_int_equal(saved_ns[1], 10 * RS_MS);
}

static void call_sites_come_by_falling_time(void **state) {
    (void)state;
    rs_find_blame(&graph, NULL);
    rs_call_sites sites = rs_total_call_sites(&graph, &graph.activities);
    assert_int_equal(sites.count, 3);
    assert_int_equal(sites.items[0].function, RECEIVE);
    assert_int_equal(rs_whole(sites.items[0].waiting_ns), 90 * RS_MS);
    assert_int_equal(sites.items[2].calls, 2);
    rs_vector_free(&sites);
}

/* The ranks are outside MPI for 119 and 30 ms. */
static void the_efficiencies_follow_their_definitions(void **state) {
    (void)state;
    struct rs_times times = rs_split_times(&graph);
    struct rs_efficiencies found =
        rs_find_efficiencies(&graph, &(struct rs_steps){0}, (struct rs_step_loads){0},
                             (struct rs_step_loads){0}, &times, 10 * RS_MS);
    assert_float_equal(found.values[RS_LOAD_BALANCE], (119 + 30) / 2.0 / 119, 1e-6);
    assert_float_equal(found.values[RS_COMMUNICATION_EFFICIENCY], 119 / 130.0, 1e-6);
    assert_float_equal(found.values[RS_TRANSFER_EFFICIENCY], 120 / 130.0, 1e-6);
    rs_times_free(&times);
}

static void a_kernel_is_totalled_over_its_placements(void **state) {
    (void)state;
    struct rs_activity work[2];
    for (int32_t rank = 0; rank < 2; rank++)
        work[rank] = (struct rs_activity){rank,
                                          rank,
                                          SOLVE,
                                          -1,
                                          .kind = RS_NODE_KERNEL,
                                          .is_kernel = true,
                                          .timed = true,
                                          .count = 3,
                                          .blocks = 10,
                                          .ns_per_block = 7 + rank};
    trace.gpu_count = 2;
    struct rs_kernel_totals totals = rs_total_kernels(&graph, &(rs_activities){work, 2, 2});
    trace.gpu_count = 0;
    const struct rs_kernel *kernel = rs_kernel_of(&totals, SOLVE);
    assert_int_equal(kernel->launches, 6);
    assert_int_equal(rs_whole(kernel->total_ns), 150);
    assert_int_equal(kernel->slowest_rank, 1);
    assert_null(rs_kernel_of(&totals, SEND));
    rs_kernel_totals_free(&totals);
}

static struct rs_roles roles;
static struct rs_steps steps;
static struct rs_work work;
static struct rs_health health;
static struct rs_core_use cores[8];
static const struct rs_diagnosis_input input = {&graph, &roles, &steps, &work, &health, cores};

/* Slows the job down, so that its losses are more than a scheduler's noise. */
static void find_steps(int64_t slowdown) {
    RS_VECTOR_EACH (node, &graph.nodes) {
        node->at[RS_START] *= slowdown;
        node->at[RS_END] *= slowdown;
    }
    RS_VECTOR_EACH (own, &graph.own)
        own->reported.items[0].end = own->lifetime.end *= slowdown;
    graph.reported_ns = graph.run.end *= slowdown;
    assert_int_equal(rs_find_steps(&graph, &roles, &steps), RS_OK);
}

static void free_work(void) {
    rs_work_free(&work);
    rs_roles_free(&roles);
    free(steps.groups);
}

/* Rank 0 works 119 ms and rank 1 works 30. */
static void of_two_ranks_the_busier_one_is_named_and_its_work_is_spread(void **state) {
    (void)state;
    find_steps(100);
    rs_find_work(&graph, &roles, &steps, NULL, &work);
    rs_find_step_loads(&graph, &work, &steps);
    assert_int_equal(steps.groups->slowest_rank, 0);
    struct rs_diagnosis diagnosis = rs_diagnose(&input);
    assert_int_equal(diagnosis.findings.count, 1);
    const struct rs_finding *finding = diagnosis.findings.items;
    assert_int_equal(finding->cause, RS_HOST_WORK);
    assert_int_equal(finding->remedy, RS_SPREAD);
    assert_int_equal(finding->worst_rank, 0);
    assert_int_equal(finding->suspects.items[0].name, SEND);
    assert_in_range(finding->other_ns, 8 * RS_SECOND, 9 * RS_SECOND); /* at most the late send */
    assert_in_range(finding->lost_ns, RS_SECOND / 2, finding->other_ns);
    assert_int_equal(diagnosis.balanced_ns, finding->lost_ns);
    rs_diagnosis_free(&diagnosis);
    free_work();
}

static void a_stretch_of_many_hours_is_of_one_kind(void **state) {
    (void)state;
    find_steps(1000000);
    rs_find_work(&graph, &roles, &steps, NULL, &work);
    assert_in_range(work.families->kinds.count, 1, work.families->count);
    free_work();
}

static void a_question_about_an_unknown_kernel_fails(void **state) {
    (void)state;
    find_steps(100);
    int64_t saved_ns;
    struct rs_question question = {.ideal_network = true};
    assert_int_equal(rs_predict(&input, &question, NULL, &saved_ns), RS_OK);
    assert_int_equal(saved_ns, RS_SECOND);
    RS_PUSH(&question.scales, (struct rs_kernel_scale){"solve", 0.5});
    assert_int_equal(rs_predict(&input, &question, NULL, &saved_ns), RS_FAILED);
    rs_vector_free(&question.scales);
    free_work();
}

#define ON_THE_JOB(test) cmocka_unit_test_setup_teardown(test, build, destroy)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_THE_JOB(a_late_sender_is_blamed_for_its_extra_host_code),
        ON_THE_JOB(the_critical_path_crosses_from_the_sender_to_the_receiver),
        ON_THE_JOB(an_ideal_network_saves_the_transfer_alone),
        ON_THE_JOB(call_sites_come_by_falling_time),
        ON_THE_JOB(the_efficiencies_follow_their_definitions),
        ON_THE_JOB(a_kernel_is_totalled_over_its_placements),
        ON_THE_JOB(of_two_ranks_the_busier_one_is_named_and_its_work_is_spread),
        ON_THE_JOB(a_stretch_of_many_hours_is_of_one_kind),
        ON_THE_JOB(a_question_about_an_unknown_kernel_fails)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
