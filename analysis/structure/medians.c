#include "analysis/structure/medians.h"

#include "base/hash.h"
#include "base/statistics.h"

/* There is one from each run of ranks, but at no fixed stride, which could fall in with the job's
 * layout. */
struct rs_sample rs_sample_of(const struct rs_graph *graph, const struct rs_family_work *family,
                              const bool *chosen) {
    const int32_t *ranks = family->family->ranks;
    size_t count = 0;
    for (size_t i = 0; i < family->family->size; i++)
        count += !chosen || chosen[ranks[i]];
    struct rs_sample sample = {graph->team, RS_MIN(count, RS_MOST_SAMPLED), {0}};
    for (size_t i = 0, passed = 0, place = 0, row = 0; place < sample.size; i++) {
        size_t first = place * count / sample.size;
        size_t length = (place + 1) * count / sample.size - first;
        bool is_own = graph->ranks[ranks[i]].owner == graph->team->rank;
        if ((!chosen || chosen[ranks[i]]) && passed++ == first + rs_hash_combine(0, place) % length)
            sample.rows[place++] = is_own ? (int64_t)row : -1;
        row += is_own;
    }
    return sample;
}

void rs_find_medians(const struct rs_sample *sample, const float *values, size_t count,
                     bool takes_upper, float *medians) {
    enum { AT_ONCE = 512 };
    union rs_real *table = RS_NEW(union rs_real, AT_ONCE * sample->size);
    for (size_t first = 0; first < count; first += AT_ONCE) {
        size_t width = RS_MIN(count - first, AT_ONCE);
        for (size_t place = 0; place < sample->size; place++) {
            int64_t row = sample->rows[place];
            for (size_t i = 0; i < width; i++)
                table[i * sample->size + place].value =
                    row < 0 ? 0 : values[(size_t)row * count + first + i];
        }
        rs_team_sum(sample->team, &table->bits, width * sample->size);
        for (size_t i = 0; i < width; i++)
            medians[first + i] = (float)rs_select(&table[i * sample->size].value, sample->size,
                                                  (sample->size - !takes_upper) / 2);
    }
    free(table);
}
