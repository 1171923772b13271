#include "analysis/replay/remedies.h"

#include "base/hash.h"

struct rs_remedies rs_remedies_of(const struct rs_work *work) {
    struct rs_remedies remedies = {work, RS_NEW(struct rs_own_remedies, work->own_count),
                                   RS_NEW(struct rs_family_remedies, work->family_count),
                                   .among_gpus = NULL};
    for (size_t own = 0; own < work->own_count; own++) {
        remedies.own[own].stage_cut = 1;
        for (size_t i = 0; i < RS_MOST_CATEGORIES; i++)
            remedies.own[own].stage_even[i] = 1;
    }
    for (size_t i = 0; i < work->family_count; i++)
        remedies.families[i].marks = RS_NEW(uint16_t, work->families[i].count);
    return remedies;
}

void rs_remedies_free(struct rs_remedies *remedies) {
    for (size_t own = 0; remedies->work && own < remedies->work->own_count; own++) {
        free(remedies->own[own].speed);
        free(remedies->own[own].cut);
        free(remedies->own[own].even);
    }
    for (size_t i = 0; remedies->work && i < remedies->work->family_count; i++) {
        free(remedies->families[i].marks);
        free(remedies->families[i].drag[RS_KERNELS]);
        free(remedies->families[i].drag[RS_HOST_CODE]);
    }
    free(remedies->own);
    free(remedies->families);
    free(remedies->among_gpus);
    rs_map_free(&remedies->usual_transfers);
    *remedies = (struct rs_remedies){0};
}

static float *ones_at(float **factors, size_t count) {
    if (!*factors) {
        *factors = RS_NEW(float, count);
        for (size_t i = 0; i < count; i++)
            (*factors)[i] = 1;
    }
    return *factors;
}

float *rs_factors_at(const struct rs_remedies *remedies, size_t own, float **factors) {
    return ones_at(factors, remedies->work->own[own].family->cell_count);
}

float *rs_drag_of(const struct rs_remedies *remedies, const struct rs_family_work *family,
                  enum rs_sort sort) {
    return ones_at(&remedies->families[family - remedies->work->families].drag[sort],
                   family->count);
}

static float factor_in(const float *factors, size_t cell) {
    return factors ? factors[cell] : 1;
}

/* A pipeline's microbatches are all in one stretch, and are evened out among themselves. */
static float level_of(const struct rs_graph *graph, const struct rs_node *kernel) {
    const struct rs_activity *all = rs_activity_of(graph, kernel);
    return (float)(all->ns_per_block * all->blocks / (double)RS_MAX(all->count, 1) /
                   RS_MAX(rs_kernel_own_ns(graph, kernel), 1));
}

struct rs_factors rs_factors_of(const struct rs_graph *graph, const struct rs_remedies *remedies,
                                size_t own, const struct rs_stretch *stretch, int category,
                                const struct rs_node *kernel) {
    const struct rs_work *work = remedies->work;
    uint8_t sort = 0;
    while (sort < RS_SORTS && !(work->sorts[sort] >> category & 1))
        sort++;
    if (sort == RS_SORTS || !(stretch->categories >> category & 1))
        return (struct rs_factors){.changes = false};
    const struct rs_family_work *family = work->own[own].family;
    const struct rs_family_remedies *shared = &remedies->families[family - work->families];
    const struct rs_own_remedies *lists = &remedies->own[own];
    size_t number = (size_t)(stretch - family->stretches), cell = rs_cell_of(stretch, category);
    uint8_t marks = (uint8_t)(shared->marks[number] >> sort);
    bool is_rare = sort == RS_HOST_CODE && family->kinds.items[stretch->kind].is_rare;
    bool is_staged = !is_rare && sort == (family->family->has_gpu ? RS_KERNELS : RS_HOST_CODE);
    struct rs_factors factors = {
        .is_rare = is_rare,
        .sort = sort,
        .marks = marks,
        .cut = factor_in(lists->cut, cell),
        .even = (marks & RS_MARK_MOVING) && kernel && family->family->stages
                    ? level_of(graph, kernel)
                    : factor_in(lists->even, cell),
        .speed = factor_in(lists->speed, cell),
        .drag = sort <= RS_HOST_CODE ? factor_in(shared->drag[sort], number) : 1,
        .stage_even = is_staged ? lists->stage_even[category] : 1,
        .stage_cut = is_staged ? lists->stage_cut : 1};
    factors.changes = factors.cut != 1 || factors.even != 1 || factors.speed != 1 ||
                      factors.drag != 1 || factors.stage_even != 1 || factors.stage_cut != 1;
    return factors;
}

uint64_t rs_path_key(const struct rs_graph *graph, const struct rs_node *node) {
    struct rs_traffic traffic = node->traffic;
    uint64_t members =
        traffic.joins && traffic.partner ? rs_members_of(graph, traffic.partner - 1).count : 0;
    return rs_hash_combine(graph->labels.items[rs_activity_of(graph, node)->label],
                           members << 3 | (uint64_t)(traffic.is_remote << 2 | traffic.joins << 1 |
                                                     (traffic.partner == 0)));
}

int64_t rs_slowness_ns(const struct rs_graph *graph, const struct rs_remedies *remedies,
                       const struct rs_node *node, int64_t own_ns) {
    const struct rs_map_slot *usual =
        rs_shows_network(graph, node)
            ? rs_map_find(&remedies->usual_transfers,
                          rs_transfer_key(rs_path_key(graph, node), node->traffic.size,
                                          rs_activity_of(graph, node)->rank))
            : NULL;
    return usual ? RS_MAX(own_ns - (int64_t)usual->value.number, 0) : 0;
}
