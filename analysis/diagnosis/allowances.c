#include "analysis/diagnosis/allowances.h"

#include "analysis/support/thresholds.h"
#include "base/statistics.h"

#include <math.h>

/* One family's roles, which follow each other. The lists are by role and category. */
struct table {
    const struct rs_search *search;
    const struct rs_family_work *family;
    size_t first, count;
    double *times_ns; /* of a typical rank of the role */
    struct counts {
        int64_t fewest, most;
    } * counts;
};

static size_t place_of(const struct table *table, size_t role, size_t category) {
    return role * table->search->work->categories + category;
}

/* A rank's time in the stretches that come again. A lone rank of a stage has nobody to show what is
 * a spike, so there its median step counts. */
static int64_t usual_total_ns(const struct rs_family_work *family, const float *times_ns,
                              int category, double *steps_ns) {
    size_t count = 0;
    for (size_t i = 0; i < family->count; i++) {
        const struct rs_stretch *stretch = &family->stretches[i];
        if ((stretch->categories >> category & 1) && !family->kinds.items[stretch->kind].is_rare)
            steps_ns[count++] = times_ns[rs_cell_of(stretch, category)];
    }
    struct rs_spread spread = rs_spread_of(steps_ns, count);
    bool is_lone = (size_t)family->family->stages == family->family->size;
    return rs_whole((double)count * (is_lone ? RS_MIN(spread.median, spread.mean) : spread.mean));
}

/* Collective. */
static void fill_table(const struct table *table) {
    const struct rs_search *search = table->search;
    const struct rs_family *family = table->family->family;
    size_t categories = search->work->categories;
    int64_t *totals_ns = RS_NEW(int64_t, search->graph->rank_count * categories);
    double *values = RS_NEW(double, RS_MAX(table->family->count, family->size));
    RS_VECTOR_EACH (own, &table->family->owns)
        for (size_t i = 0; i < categories; i++)
            totals_ns[(size_t)search->graph->own.items[*own].rank * categories + i] =
                usual_total_ns(table->family, search->work->own[*own].times_ns, (int)i, values);
    rs_team_sum(search->graph->team, totals_ns, search->graph->rank_count * categories);
    for (size_t role = 0; role < table->count; role++) {
        for (size_t i = 0; i < categories; i++) {
            struct counts counts = {INT64_MAX, 0};
            size_t size = 0;
            for (const int32_t *rank = family->ranks; rank < family->ranks + family->size; rank++) {
                if ((size_t)search->roles->role_of[*rank] != table->first + role)
                    continue;
                int64_t count = rs_totals_of(search->work, *rank)[i].count;
                counts = (struct counts){RS_MIN(counts.fewest, count), RS_MAX(counts.most, count)};
                values[size++] = (double)totals_ns[(size_t)*rank * categories + i];
            }
            table->times_ns[place_of(table, role, i)] = rs_spread_of(values, size).median;
            table->counts[place_of(table, role, i)] = counts;
        }
    }
    free(values);
    free(totals_ns);
}

/* In a grid, what is done for each neighbour or each open side comes equally often within a role,
 * and differently often in two. */
static bool follows_neighbours(const struct table *table, size_t category) {
    int64_t first = -1;
    bool differs = false;
    for (size_t role = 0; role < table->count; role++) {
        struct counts counts = table->counts[place_of(table, role, category)];
        if ((double)counts.most > RS_EQUAL_COUNTS * (double)counts.fewest)
            return false;
        if (table->search->roles->all.items[table->first + role].size < 2)
            continue;
        differs |= first >= 0 && fabs((double)(counts.most - first)) >
                                     (RS_EQUAL_COUNTS - 1) * (double)RS_MAX(counts.most, first);
        first = first < 0 ? counts.most : first;
    }
    return differs;
}

/* A stage has more or less of most kernels, or kernels of its own. Where its only rank has more of
 * just a few common ones, that is the rank's trouble. */
static bool differs_throughout(const struct table *table, size_t role, const double *usual_ns) {
    const struct rs_work *work = table->search->work;
    double own_ns = 0, all_ns = 0, moved_ns = 0;
    for (size_t i = work->first_kernel; i < work->categories; i++) {
        own_ns += usual_ns[i] > 0 ? table->times_ns[place_of(table, role, i)] : 0;
        all_ns += usual_ns[i];
    }
    for (size_t i = work->first_kernel; i < work->categories; i++)
        if (usual_ns[i] > 0 && table->times_ns[place_of(table, role, i)] / usual_ns[i] - 1 >
                                   RS_LEAST_BESIDE_WORST * (own_ns / all_ns - 1))
            moved_ns += usual_ns[i];
    return own_ns <= all_ns || moved_ns >= RS_NEARLY_ALL * all_ns;
}

static void allow(const struct table *table, double *allowances) {
    const struct rs_work *work = table->search->work;
    const struct rs_family_work *family = table->family;
    double usual_ns[RS_MOST_CATEGORIES], means_ns[RS_MOST_CATEGORIES] = {0};
    double *values = RS_NEW(double, table->count);
    for (size_t i = 0; i < work->categories; i++) {
        for (size_t role = 0; role < table->count; role++)
            values[role] = table->times_ns[place_of(table, role, i)];
        usual_ns[i] = rs_spread_of(values, table->count).median;
    }
    free(values);
    for (const struct rs_stretch *stretch = family->stretches;
         stretch < family->stretches + family->count; stretch++)
        RS_EACH_CELL (cell, category, stretch, UINT32_MAX)
            means_ns[category] +=
                family->kinds.items[stretch->kind].is_rare ? 0 : family->means_ns[cell];
    uint32_t staged = work->sorts[family->family->has_gpu ? RS_KERNELS : RS_HOST_CODE];
    for (size_t role = 0; role < table->count; role++) {
        bool is_whole =
            table->count < family->family->size || differs_throughout(table, role, usual_ns);
        for (size_t i = 0; i < work->categories; i++) {
            bool applies = family->family->stages
                               ? (staged >> i & 1) && (is_whole || usual_ns[i] <= 0)
                               : follows_neighbours(table, i);
            if (applies && means_ns[i] > 0)
                allowances[place_of(table, table->first + role, i)] =
                    (table->times_ns[place_of(table, role, i)] - usual_ns[i]) / means_ns[i];
        }
    }
}

double *rs_find_allowances(const struct rs_search *search) {
    const struct rs_roles *roles = search->roles;
    size_t categories = search->work->categories;
    double *allowances = RS_NEW(double, roles->all.count *categories);
    for (size_t first = 0, end = 0; first < roles->all.count; first = end) {
        int32_t family = roles->all.items[first].family;
        while (end < roles->all.count && roles->all.items[end].family == family)
            end++;
        if (end - first < 2)
            continue;
        struct table table = {search,
                              &search->work->families[family],
                              first,
                              end - first,
                              RS_NEW(double, (end - first) * categories),
                              RS_NEW(struct counts, (end - first) * categories)};
        fill_table(&table);
        allow(&table, allowances);
        free(table.times_ns);
        free(table.counts);
    }
    return allowances;
}
