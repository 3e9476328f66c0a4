/* A family is the stages that one Gaussian filter gives for all sigmas up to its own. They fit one window and
 * share one rounding, so a GPU can run them in one launch. CUDA code includes this too. */
#pragma once

#include "filter/plan.h"

/* With a larger radius, a single call on a GPU may sum its taps in pieces, and so round floats differently.
 */
enum { MOST_FAMILY_RADIUS = 31 };

/* A sigma for each image of a batch. */
typedef struct {
    const double *values;
    int count;
} Sigmas;

typedef struct {
    int reach, radii[2]; /* as in Filter; the radii are those of the widest member */
    /* A member's whole weights sum to 2^bits[1 + its horizontal radius], or to 2^bits[0] if its sigma is 0. A
     * kernel scales them all up to 2^widest_bits, which changes no result. Real weights have 0 here. */
    uint8_t bits[1 + MOST_FAMILY_RADIUS + 1], widest_bits;
} Family;

/* Returns whether the plan's one filter makes a family, and false too if memory is short. `magnitude` and
 * `options` are those that made the plan. */
bool family_find(const Plan *plan, int64_t magnitude, const PlanOptions *options, Family *family);
