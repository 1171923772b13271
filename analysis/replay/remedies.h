/* The factors by which remedies change the times of the work. The diagnosis works them out, and a
 * replay applies some of them. One thread. */
#pragma once

#include "analysis/structure/work.h"

/* What is applied to a rank. Those that are shifted by a sort of work apply to that alone. */
enum rs_fix {
    RS_FIX_CUT = 1, /* take its excess away */
    RS_FIX_CUT_RARE =
        RS_FIX_CUT << RS_SORTS,           /* likewise, in host code that runs only a few times */
    RS_FIX_SPREAD = RS_FIX_CUT_RARE << 1, /* even out the stretches in which some rank has one */
    RS_FIX_LEVEL = RS_FIX_SPREAD << RS_SORTS,  /* even out those that are uneven anew each time */
    RS_FIX_BALANCE = RS_FIX_LEVEL << RS_SORTS, /* even out all, over ranks and stages */
    RS_FIX_SPEED = RS_FIX_BALANCE << RS_SORTS,
    RS_FIX_STAGE = RS_FIX_SPEED << 1,
    RS_FIX_CUT_STAGE = RS_FIX_STAGE << 1,
    RS_FIX_NETWORK = RS_FIX_CUT_STAGE << 1,
    /* Among the GPUs of one rank. */
    RS_FIX_CUT_GPUS = RS_FIX_NETWORK << 1,
    RS_FIX_SPREAD_GPUS = RS_FIX_CUT_GPUS << 1,
    RS_FIX_OWN_CORE = RS_FIX_SPREAD_GPUS << 1
};

/* Of a stretch, and shifted by a sort of work. */
enum rs_mark { RS_MARK_UNEVEN = 1, RS_MARK_MOVING = RS_MARK_UNEVEN << RS_SORTS };

struct rs_remedies {
    const struct rs_work *work;
    struct rs_own_remedies {
        /* By cell, or NULL for all 1. The last two apply on top of the first. In a stretch that is
         * marked as moving, the last applies on top of both. */
        float *speed, *cut, *even;
        /* For its kernels, or without any for its host code: by category to spread its stage's
         * work, and to take that stage's excess away. */
        float stage_even[RS_MOST_CATEGORIES], stage_cut;
        /* With `has_shared_cores`: for its host code; and whether its transfers are waits for a
         * core. */
        float own_core;
        bool has_false_transfers;
    } * own;
    struct rs_family_remedies {
        uint16_t *marks; /* by stretch */
        /* For kernels and host code, by stretch, or NULL: what a balance multiplies all ranks'
         * times by, since it only deals out what the first two factors take away. */
        float *drag[RS_HOST_CODE + 1];
    } * families;
    struct rs_map usual_transfers; /* in ns, by rs_transfer_key(); for those that are slow */
    /* By activity, for the fixes among GPUs; NULL if no rank has several GPUs. */
    struct rs_gpu_factors {
        float cut, even;
    } * among_gpus;
    bool has_shared_cores;
};

static inline double rs_factor_among_gpus(const struct rs_remedies *remedies,
                                          const struct rs_node *kernel, uint32_t fixes) {
    if (!(fixes & (RS_FIX_CUT_GPUS | RS_FIX_SPREAD_GPUS)) || !remedies->among_gpus || !kernel->step)
        return 1;
    const struct rs_gpu_factors *factors = &remedies->among_gpus[kernel->activity];
    return fixes & RS_FIX_SPREAD_GPUS ? factors->even : factors->cut;
}

struct rs_remedies rs_remedies_of(const struct rs_work *work);
void rs_remedies_free(struct rs_remedies *remedies);

/* One of an own rank's lists, and one of a family's. Each is made if it is NULL. */
float *rs_factors_at(const struct rs_remedies *remedies, size_t own, float **factors);

float *rs_drag_of(const struct rs_remedies *remedies, const struct rs_family_work *family,
                  enum rs_sort sort);

/* All that can apply to one cell. */
struct rs_factors {
    bool changes; /* else the rest is not filled in */
    bool is_rare;
    uint8_t sort, marks; /* the marks are not shifted */
    float cut, even, speed, drag, stage_even, stage_cut;
};

/* `kernel` is the launch, or NULL for all of the cell. */
struct rs_factors rs_factors_of(const struct rs_graph *graph, const struct rs_remedies *remedies,
                                size_t own, const struct rs_stretch *stretch, int category,
                                const struct rs_node *kernel);

static inline double rs_factor_under(const struct rs_factors *factors, uint32_t fixes) {
    if (!factors->changes || !fixes)
        return 1;
    uint32_t own = fixes >> factors->sort;
    bool balances = own & RS_FIX_BALANCE, is_moving = factors->marks & RS_MARK_MOVING;
    bool cuts = factors->is_rare ? fixes & RS_FIX_CUT_RARE : own & RS_FIX_CUT;
    bool spreads = balances || (!factors->is_rare && (own & RS_FIX_SPREAD) &&
                                (factors->marks & RS_MARK_UNEVEN));
    double factor = balances || (spreads && is_moving) ? factors->drag : 1;
    if (is_moving ? cuts || spreads : cuts && !spreads)
        factor *= factors->cut;
    if (is_moving ? balances || (own & RS_FIX_LEVEL) : spreads)
        factor *= factors->even;
    if (balances || (fixes & RS_FIX_SPEED))
        factor *= factors->speed;
    return factor * (balances || (fixes & RS_FIX_STAGE) ? factors->stage_even
                     : fixes & RS_FIX_CUT_STAGE         ? factors->stage_cut
                                                        : 1);
}

/* The same for calls or kernels that move like data over a like path, whatever its size. */
uint64_t rs_path_key(const struct rs_graph *graph, const struct rs_node *node);

static inline uint64_t rs_transfer_key(uint64_t path, unsigned size, int32_t rank) {
    return (path + ((uint64_t)rank << 8 | size)) | UINT64_C(1) << 63;
}

/* The part of a transfer's own time that lies beyond the usual, if this rank's are slow. */
int64_t rs_slowness_ns(const struct rs_graph *graph, const struct rs_remedies *remedies,
                       const struct rs_node *node, int64_t own_ns);
