#include "analysis/diagnosis/timelines.h"

#include "analysis/support/exchange.h"

#include <string.h>

/* Pieces are merged into bars of up to this part of the timeline. */
enum { GRAINS = 400 };

/* Collective: every member gets the greatest key, by its first place that differs. */
static void choose(const struct rs_team *team, int64_t *key, size_t places) {
    bool leads = true;
    for (size_t i = 0; i < places; i++) {
        int64_t most = leads ? key[i] : INT64_MIN;
        rs_team_reduce(team, &most, 1, MPI_MAX);
        leads &= key[i] == most;
        key[i] = most;
    }
}

static void offer(int64_t *best, const int64_t *key, size_t places) {
    size_t i = 0;
    while (i < places && key[i] == best[i])
        i++;
    if (i < places && key[i] > best[i])
        memcpy(best, key, places * sizeof *key);
}

/* Collective. Returns the time of its nodes where the finding has its usual size. */
static struct rs_span choose_late_rank(const struct rs_diagnosis_input *input,
                                       const struct rs_finding *finding,
                                       struct rs_timeline *timeline, const bool *named) {
    const struct rs_graph *graph = input->graph;
    int32_t rank = finding->usual_rank >= 0 && named[finding->usual_rank] ? finding->usual_rank
                   : finding->ranks.count                                 ? finding->worst_rank
                                          : input->roles->members[0];
    const struct rs_own_rank *late = rs_own_rank_of(graph, rank);
    size_t stretch = rank == finding->usual_rank ? finding->usual_stretch : 0;
    timeline->ranks[RS_LATE] = rank;

    int64_t latest_ns[2] = {-graph->run.end, graph->run.start}; /* the start is negated */
    if (late) {
        RS_EACH_NODE (node, graph, late) {
            if (node->kind < RS_NODE_JUNCTION &&
                (stretch ? node->stretch == stretch : node->step == finding->usual_group + 1)) {
                latest_ns[RS_START] = RS_MAX(latest_ns[RS_START], -node->at[RS_START]);
                latest_ns[RS_END] = RS_MAX(latest_ns[RS_END], node->at[RS_END]);
            }
        }
    }
    rs_team_reduce(graph->team, latest_ns, 2, MPI_MAX);
    struct rs_span time = {-latest_ns[RS_START], latest_ns[RS_END]};
    return time.start < time.end ? time : graph->run;
}

/* The time for which other ranks held the point back; and which did last, or -1. */
static struct rs_span hold_up(const struct rs_graph *graph, uint32_t point, int32_t *rank) {
    struct rs_binding last = rs_binding_of(graph, point, RS_ALL_EDGES);
    bool is_held = (RS_TURNS | RS_WAITS) >> last.kind & 1;
    *rank = is_held ? (int32_t)rs_origin_of(graph, last.source).rank : -1;
    unsigned local = point % 2 == RS_END ? 0 : RS_ALL_EDGES & ~RS_TURNS;
    return (struct rs_span){is_held ? rs_binding_of(graph, point, local).ready_ns : last.ready_ns,
                            last.ready_ns};
}

/* Collective. Returns its longest wait that ends in the time: one for the late rank if there is
 * any, and of a rank that is not itself named. */
static struct rs_span choose_waiting_rank(const struct rs_graph *graph,
                                          struct rs_timeline *timeline, const bool *named,
                                          struct rs_span time) {
    enum { DIRECT, UNNAMED, LENGTH, LESS_RANK, END, PLACES };
    int64_t best[PLACES] = {-1};
    RS_VECTOR_EACH (own, &graph->own) {
        if (own->rank == timeline->ranks[RS_LATE] || !graph->ranks[own->rank].compared)
            continue;
        offer(best, (int64_t[]){false, !named[own->rank], 0, -own->rank, 0}, PLACES);
        for (uint32_t point = 2 * own->first_node; point < 2 * own->end_node; point++) {
            const struct rs_node *node = rs_node_of(graph, point);
            if (node->kind >= RS_NODE_JUNCTION || !node->edges || node->at[point % 2] <= time.start)
                continue;
            int32_t late;
            struct rs_span wait = hold_up(graph, point, &late);
            if (wait.end > wait.start && wait.end > time.start && wait.end <= time.end)
                offer(best,
                      (int64_t[]){late == timeline->ranks[RS_LATE], !named[own->rank],
                                  rs_span_length(wait), -own->rank, wait.end},
                      PLACES);
        }
    }
    choose(graph->team, best, PLACES);
    timeline->ranks[RS_WAITING] = best[DIRECT] < 0 ? -1 : (int32_t)-best[LESS_RANK];
    timeline->waits = best[LENGTH] > 0;
    return (struct rs_span){best[END] - best[LENGTH], best[END]};
}

/* The wait ends at three quarters, after the step that led to it. */
static void choose_moment(const struct rs_diagnosis_input *input, const struct rs_finding *finding,
                          struct rs_timeline *timeline, const bool *named) {
    const struct rs_steps *steps = input->steps;
    struct rs_span group = choose_late_rank(input, finding, timeline, named);
    int64_t left = steps->first + steps->count - rs_first_step_of(steps, finding->usual_group);
    int64_t step_ns =
        steps->groups[finding->usual_group].duration_ns / RS_MAX(RS_MIN(steps->per_group, left), 1);
    struct rs_span wait = choose_waiting_rank(
        input->graph, timeline, named,
        (struct rs_span){group.start,
                         finding->usual_stretch ? input->graph->run.end : group.end + step_ns / 2});
    if (timeline->waits && steps->source == RS_NO_STEPS)
        step_ns = RS_MIN(step_ns, 4 * rs_span_length(wait));
    step_ns = RS_MAX(step_ns, rs_span_length(wait) / 4 * 5);
    int64_t end_ns = timeline->waits ? wait.end : group.start + step_ns;
    timeline->time = rs_span_clip(
        (struct rs_span){end_ns - step_ns / 5 * 6, end_ns + step_ns / 5 * 2}, input->graph->run);
}

static enum rs_bar_kind bar_kind_of(const struct rs_node *node) {
    static const uint8_t bar_kinds[] = {[RS_NODE_MESSAGE] = RS_BAR_KIND_COMMUNICATION,
                                        [RS_NODE_OTHER_MPI] = RS_BAR_KIND_COMMUNICATION,
                                        [RS_NODE_CUDA_CALL] = RS_BAR_KIND_CUDA_CALL,
                                        [RS_NODE_COPY_CALL] = RS_BAR_KIND_CUDA_CALL,
                                        [RS_NODE_ALLOCATION] = RS_BAR_KIND_CUDA_CALL,
                                        [RS_NODE_PAUSE] = RS_BAR_KIND_UNRECORDED,
                                        [RS_NODE_FINISH] = RS_BAR_KIND_COMMUNICATION,
                                        [RS_NODE_KERNEL] = RS_BAR_KIND_KERNEL,
                                        [RS_NODE_COPY] = RS_BAR_KIND_COPY,
                                        [RS_NODE_COMMUNICATION] = RS_BAR_KIND_COMMUNICATION};
    return bar_kinds[node->kind];
}

struct drawing {
    const struct rs_diagnosis_input *input;
    const struct rs_finding *finding;
    struct rs_timeline *timeline;
    uint8_t side;
    RS_VECTOR(struct rs_bar) pieces;
};

/* Whether it is the sort of thing that the finding is about, on either rank. */
static bool is_cause(const struct drawing *drawing, const struct rs_node *node,
                     enum rs_bar_kind bar_kind) {
    const struct rs_activity *activity = rs_activity_of(drawing->input->graph, node);
    const struct rs_category_name *names = drawing->input->work->names;
    switch (drawing->finding->cause) {
    case RS_MORE_WORK:
        return bar_kind == RS_BAR_KIND_KERNEL &&
               names[activity->category[RS_PART_OWN]].name == drawing->finding->symbol;
    case RS_SLOWER_GPU:
        return bar_kind == RS_BAR_KIND_KERNEL;
    case RS_STAGE:
    case RS_MOVING_WORK:
        return bar_kind == (drawing->finding->suspects.items[0].detail == RS_IN_HOST_CODE
                                ? RS_BAR_KIND_HOST_CODE
                                : RS_BAR_KIND_KERNEL);
    case RS_IO:
        return bar_kind == RS_BAR_KIND_COMMUNICATION && activity->is_file_access;
    case RS_SHARED_GPU:
        return bar_kind == RS_BAR_KIND_QUEUE;
    case RS_HOST_WORK:
    case RS_GC:
        return bar_kind == RS_BAR_KIND_HOST_CODE && node->amount > 0;
    case RS_TRANSFERS:
        return bar_kind == RS_BAR_KIND_HOST_CODE
                   ? node->flags & RS_NODE_PAGING
                   : bar_kind == bar_kind_of(node) && rs_is_transfer(node);
    case RS_NETWORK:
    case RS_SHARED_CORE:
        return bar_kind == RS_BAR_KIND_COMMUNICATION;
    }
    return false;
}

static void add_piece(struct drawing *drawing, const struct rs_node *node,
                      enum rs_bar_kind bar_kind, struct rs_span time, bool is_critical,
                      int32_t awaited) {
    const struct rs_activity *activity = rs_activity_of(drawing->input->graph, node);
    time = rs_span_clip(time, drawing->timeline->time);
    uint8_t lane = rs_is_gpu(node->kind)        ? RS_LANE_GPU
                   : node->flags & RS_NODE_MAIN ? RS_LANE_MAIN
                                                : RS_LANE_OTHER_THREADS;
    if (rs_span_length(time))
        RS_PUSH(&drawing->pieces,
                (struct rs_bar){time, rs_span_length(time), 1, activity->name, activity->site,
                                awaited, drawing->side, lane, (uint8_t)bar_kind, node->kind,
                                activity->is_kernel, is_critical,
                                is_cause(drawing, node, bar_kind)});
}

/* Each of its two points has a time in which it was held back, and then one of its own. */
static void add_node(struct drawing *drawing, const struct rs_node *node) {
    const struct rs_graph *graph = drawing->input->graph;
    uint32_t start = rs_point(rs_node_number(graph, node), RS_START);
    bool start_on_path = rs_is_on_path(graph, start);
    int32_t late;
    struct rs_span held = hold_up(graph, start, &late);
    if (node->flags & RS_NODE_MAIN)
        add_piece(drawing, node, RS_BAR_KIND_HOST_CODE,
                  (struct rs_span){rs_binding_of(graph, start, 0).ready_ns, held.end}, false, -1);
    else
        add_piece(drawing, node, RS_BAR_KIND_QUEUE, held, false, late);
    if (start_on_path || (node->flags & RS_NODE_MAIN))
        add_piece(drawing, node,
                  rs_is_gpu(node->kind) ? RS_BAR_KIND_LATENCY : RS_BAR_KIND_HOST_CODE,
                  (struct rs_span){held.end, node->at[RS_START]}, start_on_path, -1);

    held = hold_up(graph, start + 1, &late);
    enum rs_bar_kind bar_kind = late < 0 ? RS_BAR_KIND_BLOCKED
                                : bar_kind_of(node) == RS_BAR_KIND_COMMUNICATION
                                    ? RS_BAR_KIND_WAITING
                                    : RS_BAR_KIND_QUEUE;
    add_piece(drawing, node, bar_kind, (struct rs_span){node->at[RS_START], held.end}, false, late);
    add_piece(drawing, node, bar_kind_of(node), (struct rs_span){held.end, node->at[RS_END]},
              rs_is_on_path(graph, start + 1), -1);
}

static int by_side_and_time(const struct rs_bar *a, const struct rs_bar *b) {
    return a->side != b->side               ? RS_COMPARE(a->side, b->side)
           : a->time.start != b->time.start ? RS_COMPARE(a->time.start, b->time.start)
           : a->time.end != b->time.end     ? RS_COMPARE(a->time.end, b->time.end)
                                            : RS_COMPARE(a->lane, b->lane);
}

/* What a lane already covers is cut off a piece, so the bars are few whatever comes. */
static void merge_pieces(struct drawing *drawing) {
    struct rs_timeline *timeline = drawing->timeline;
    int64_t grain_ns = rs_span_length(timeline->time) / GRAINS, free_ns[RS_LANES];
    size_t last[RS_LANES] = {0}; /* bars, from 1 */
    for (size_t lane = 0; lane < RS_LANES; lane++)
        free_ns[lane] = RS_ALL_TIME.start;
    rs_vector_sort(&drawing->pieces, by_side_and_time);
    RS_VECTOR_EACH (piece, &drawing->pieces) {
        int end = piece->lane == RS_LANE_GPU ? RS_LANES : RS_LANE_GPU;
        end -= piece->is_critical ? 0 : piece->is_cause ? 1 : 2;
        while (piece->lane != RS_LANE_MAIN && piece->lane + 1 < end &&
               free_ns[piece->lane] > piece->time.start + grain_ns)
            piece->lane++;
        struct rs_bar *bar =
            last[piece->lane] ? &timeline->bars.items[last[piece->lane] - 1] : NULL;
        piece->time.start = RS_MAX(piece->time.start, free_ns[piece->lane]);
        if (piece->time.end <= piece->time.start)
            continue;
        free_ns[piece->lane] = piece->time.end;
        if (bar && piece->time.end <= bar->time.start + grain_ns) {
            struct rs_span time = {bar->time.start, piece->time.end};
            int32_t pieces = bar->pieces + 1;
            bool is_critical = bar->is_critical || piece->is_critical;
            *bar = piece->longest_ns > bar->longest_ns ? *piece : *bar;
            bar->time = time;
            bar->pieces = pieces;
            bar->is_critical = is_critical;
        } else {
            RS_PUSH(&timeline->bars, *piece);
            last[piece->lane] = timeline->bars.count;
        }
    }
}

static void draw_side(const struct rs_diagnosis_input *input, const struct rs_finding *finding,
                      struct rs_timeline *timeline, uint8_t side) {
    const struct rs_graph *graph = input->graph;
    int32_t rank = timeline->ranks[side];
    const struct rs_own_rank *own = rank < 0 ? NULL : rs_own_rank_of(graph, rank);
    if (!own)
        return;
    struct drawing drawing = {input, finding, timeline, side, {0}};
    RS_EACH_NODE (node, graph, own)
        if (node->kind < RS_NODE_JUNCTION && node->at[RS_END] > timeline->time.start)
            add_node(&drawing, node);
    merge_pieces(&drawing);
    rs_vector_free(&drawing.pieces);
}

struct rs_timeline rs_timeline_of(const struct rs_diagnosis_input *input,
                                  const struct rs_finding *finding) {
    struct rs_timeline timeline = {0};
    bool *named = RS_NEW(bool, input->graph->rank_count);
    RS_VECTOR_EACH (rank, &finding->ranks)
        named[*rank] = true;
    choose_moment(input, finding, &timeline, named);
    free(named);
    draw_side(input, finding, &timeline, RS_LATE);
    draw_side(input, finding, &timeline, RS_WAITING);
    RS_TEAM_JOIN(input->graph->team, &timeline.bars);
    rs_vector_sort(&timeline.bars, by_side_and_time);
    return timeline;
}
