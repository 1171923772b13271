#include "analysis/waits/matrix.h"

#include "analysis/support/exchange.h"

enum { MOST_CELLS_A_SIDE = 64, HEAVIEST_PAIRS = 20 };

/* By rank: itself, or the first rank of its node; -1 if that is not known. */
static int32_t *members_by_rank(const struct rs_graph *graph, enum rs_level level) {
    int32_t *members = RS_NEW(int32_t, graph->rank_count);
    struct rs_map firsts = {0};
    for (int32_t rank = 0; (size_t)rank < graph->rank_count; rank++) {
        members[rank] = level == RS_AMONG_RANKS ? rank : -1;
        if (level == RS_AMONG_RANKS || !graph->ranks[rank].has_data)
            continue;
        union rs_word *first =
            rs_map_at(&firsts, rs_map_key32(RS_JOB(graph->trace, processes, host)[rank]));
        first->number = first->number ? first->number : (uint64_t)rank + 1;
        members[rank] = (int32_t)first->number - 1;
    }
    rs_map_free(&firsts);
    return members;
}

/* Returns each member's place among the selected ones, from 1; or 0. */
static size_t *place_members(const struct rs_graph *graph, const int32_t *members,
                             struct rs_matrix *matrix) {
    size_t *places = RS_NEW(size_t, graph->rank_count);
    for (size_t rank = 0; rank < graph->rank_count; rank++)
        if (graph->ranks[rank].selected && members[rank] >= 0)
            places[members[rank]] = 1;
    for (int32_t member = 0; (size_t)member < graph->rank_count; member++) {
        if (places[member]) {
            RS_PUSH(&matrix->members, member);
            places[member] = matrix->members.count;
        }
    }
    matrix->per_cell = (RS_MAX(matrix->members.count, 1) - 1) / MOST_CELLS_A_SIDE + 1;
    matrix->side = (matrix->members.count + matrix->per_cell - 1) / matrix->per_cell;
    return places;
}

struct merging {
    rs_pairs pairs;
    struct rs_map numbers;
};

static void merge(void *context, const void *item) {
    struct merging *merging = context;
    rs_pairs_add(&merging->pairs, &merging->numbers, *(const struct rs_pair *)item);
}

/* Collective. Afterwards each pair is in one process, and only once. */
static rs_pairs merge_pairs(const struct rs_graph *graph, const int32_t *members) {
    struct merging merging = {0};
    struct rs_exchange exchange = {graph->team, sizeof(struct rs_pair), merge, &merging, NULL, 0};
    RS_VECTOR_EACH (own, &graph->pairs) {
        struct rs_pair pair = *own;
        pair.from = members[own->from];
        pair.to = members[own->to];
        if (pair.from >= 0 && pair.to >= 0)
            rs_exchange_send(&exchange, graph->ranks[pair.from].owner, &pair);
        if (rs_exchange_is_full(&exchange))
            rs_exchange_flush(&exchange);
    }
    rs_exchange_drain(&exchange);
    rs_exchange_free(&exchange);
    rs_map_free(&merging.numbers);
    return merging.pairs;
}

static void add_amounts(int64_t *sums, const struct rs_pair *pair) {
    for (size_t i = 0; i < RS_PAIR_AMOUNTS; i++)
        sums[i] += pair->amounts[i];
}

/* Collective. */
static void sum_pairs(const struct rs_team *team, const size_t *places, struct rs_matrix *matrix) {
    size_t cells = matrix->side * matrix->side;
    matrix->cells = rs_non_null(rs_allocate(cells, sizeof *matrix->cells));
    RS_VECTOR_EACH (pair, &matrix->pairs) {
        size_t from = places[pair->from], to = places[pair->to];
        add_amounts(matrix->totals, pair);
        if (pair->from == pair->to)
            add_amounts(matrix->inner, pair);
        if (from && to)
            add_amounts(matrix->cells[(from - 1) / matrix->per_cell * matrix->side +
                                      (to - 1) / matrix->per_cell],
                        pair);
    }
    matrix->pair_count = (int64_t)matrix->pairs.count;
    rs_team_sum(team, &matrix->pair_count, 1);
    rs_team_sum(team, matrix->totals, RS_PAIR_AMOUNTS);
    rs_team_sum(team, matrix->inner, RS_PAIR_AMOUNTS);
    rs_team_sum(team, *matrix->cells, cells * RS_PAIR_AMOUNTS);
}

static int by_falling_amounts(const struct rs_pair *a, const struct rs_pair *b) {
    for (size_t i = 0; i < RS_PAIR_AMOUNTS; i++)
        if (a->amounts[i] != b->amounts[i])
            return RS_COMPARE(b->amounts[i], a->amounts[i]);
    return a->from != b->from ? RS_COMPARE(a->from, b->from) : RS_COMPARE(a->to, b->to);
}

static bool is_heavier(const struct rs_pair *a, const struct rs_pair *b, size_t amount) {
    return a->amounts[amount] != b->amounts[amount] ? a->amounts[amount] > b->amounts[amount]
                                                    : by_falling_amounts(a, b) < 0;
}

static void mark_heaviest(const rs_pairs *pairs, size_t amount, bool *marks) {
    const struct rs_pair *heaviest[HEAVIEST_PAIRS + 1];
    size_t count = 0;
    RS_VECTOR_EACH (pair, pairs) {
        if (!pair->amounts[amount])
            continue;
        size_t at = count;
        for (; at > 0 && is_heavier(pair, heaviest[at - 1], amount); at--)
            heaviest[at] = heaviest[at - 1];
        heaviest[at] = pair;
        count = RS_MIN(count + 1, HEAVIEST_PAIRS);
    }
    for (size_t i = 0; i < count; i++)
        marks[heaviest[i] - pairs->items] = true;
}

static void keep_heaviest(rs_pairs *pairs) {
    bool *marks = RS_NEW(bool, pairs->count);
    for (size_t amount = 0; amount < RS_PAIR_AMOUNTS; amount++)
        mark_heaviest(pairs, amount, marks);
    rs_pairs kept = {0};
    for (size_t i = 0; i < pairs->count; i++)
        if (marks[i])
            RS_PUSH(&kept, pairs->items[i]);
    free(marks);
    rs_vector_free(pairs);
    *pairs = kept;
}

struct rs_matrix rs_find_matrix(const struct rs_graph *graph, enum rs_level level,
                                bool with_all_pairs) {
    int32_t *members = members_by_rank(graph, level);
    struct rs_matrix matrix = {.pairs = merge_pairs(graph, members)};
    size_t *places = place_members(graph, members, &matrix);
    sum_pairs(graph->team, places, &matrix);
    free(places);
    free(members);
    if (!with_all_pairs)
        keep_heaviest(&matrix.pairs);
    RS_TEAM_JOIN(graph->team, &matrix.pairs);
    if (!with_all_pairs)
        keep_heaviest(&matrix.pairs);
    rs_vector_sort(&matrix.pairs, by_falling_amounts);
    return matrix;
}

void rs_matrix_free(struct rs_matrix *matrix) {
    rs_vector_free(&matrix->members);
    rs_vector_free(&matrix->pairs);
    free(matrix->cells);
}

const struct rs_pair *rs_heaviest_pair(const struct rs_matrix *matrix, enum rs_pair_amount amount) {
    const struct rs_pair *heaviest = NULL;
    RS_VECTOR_EACH (pair, &matrix->pairs)
        if (pair->amounts[amount] > (heaviest ? heaviest->amounts[amount] : 0))
            heaviest = pair;
    return heaviest;
}
