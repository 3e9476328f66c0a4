/* A family is the stages that one Gaussian filter gives for all sigmas up to its own. They fit one window and
 * share one rounding, so a GPU can run them in one launch. CUDA code includes this too. */
#pragma once

#include "filter/plan.h"

enum {
    MOST_FAMILY_RADIUS = 31
}; /* a single call may sum more taps in pieces, which rounds floats otherwise */

/* A sigma for each image of a batch. */
typedef struct {
    const double *values;
    int count;
} Sigmas;

typedef struct {
    int reach, radii[2]; /* as in Filter; the radii are those of the widest member */
    /* The bits of a member's whole weights, for a sigma of 0 and then by its radius across. Shifting them up
     * to the bits of the widest member changes no result. */
    uint8_t bits[1 + MOST_FAMILY_RADIUS + 1], widest_bits;
} Family;

/* Returns whether the plan's one filter makes a family, and false too if memory is short. `magnitude` and
 * `options` are those that made the plan. */
bool family_find(const Plan *plan, int64_t magnitude, const PlanOptions *options, Family *family);
