#include "filter/family.h"

#include "filter/weights.h"

static const Convolution *convolution_of(const Plan *plan) {
    return plan->stages->convolutions;
}

/* Whether the plan is one stage with one Gaussian that is neither shortened nor fitted by a spline. */
static bool is_plain_gaussian(const Plan *plan) {
    const Stage *stage = plan->stages;
    const Convolution *convolution = convolution_of(plan);
    return plan->count == 1 && stage->convolution_count == 1 && !convolution->parts &&
           !convolution->down_first && convolution->across.width == stage->window.width &&
           convolution->down.height == stage->window.height;
}

static int weight_bits(const Pass *pass) {
    const int64_t sum = pass_weight_sum(pass);
    return sum ? __builtin_ctzll((uint64_t)sum) : 0;
}

/* Whether a pass rounds as the widest member's does, once its weights are shifted up to as many bits. */
static bool rounds_alike(const Pass *own, const Pass *widest) {
    const int shift = weight_bits(widest) - weight_bits(own);
    return !own->whole == !widest->whole && own->in.type == widest->in.type &&
           own->out.type == widest->out.type && shift >= 0 &&
           own->finish.divisor << shift == widest->finish.divisor &&
           own->finish.offset * ((int64_t)1 << shift) == widest->finish.offset;
}

static bool is_member(const Plan *own, const Plan *widest) {
    const Convolution *a = convolution_of(own), *b = convolution_of(widest);
    return is_plain_gaussian(own) && own->stages->ending.kind == widest->stages->ending.kind &&
           own->stages->ending.gains[0] == widest->stages->ending.gains[0] &&
           rounds_alike(&a->across, &b->across) && rounds_alike(&a->down, &b->down);
}

/* The bits and the rounding depend on the radius alone, so one sigma of each radius stands for the others. */
bool family_find(const Plan *plan, int64_t magnitude, const PlanOptions *options, Family *family) {
    if (!is_plain_gaussian(plan)) {
        return false;
    }
    Filter filter = *plan->stages->filter;
    const Gaussian widest = filter_gaussian(&filter, 0);
    const Modifiers *modifiers = &filter.modifiers;
    bool exists = filter_gain(&filter).factor == 1 && !modifiers->has_sigma_y && !modifiers->has_derivative &&
                  !modifiers->has_anchor && filter.sigma > 0 &&
                  MAX(widest.radii[0], widest.radii[1]) <= MOST_FAMILY_RADIUS;
    *family = (Family){filter.reach,
                       {widest.radii[0], widest.radii[1]},
                       .widest_bits = (uint8_t)weight_bits(&convolution_of(plan)->across)};
    for (int radius = -1; exists && radius <= widest.radii[0]; radius++) {
        filter.sigma = radius < 0 ? 0 : filter.reach ? MAX(radius - 0.5, 0) / filter.reach : widest.sigmas[0];
        Plan own;
        exists = plan_create(&own, &filter, 1, &plan->in, magnitude, options, &(Error){0}) &&
                 is_member(&own, plan);
        family->bits[1 + radius] = (uint8_t)(exists ? weight_bits(&convolution_of(&own)->across) : 0);
        plan_free(&own);
    }
    return exists;
}
