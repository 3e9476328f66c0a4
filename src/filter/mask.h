/* A mask is an image that says which samples are holes. It goes through the same weights as the samples, and
 * its sums tell an ending how much of each window was valid. CUDA code includes this too. */
#pragma once

#include "filter/missing.h"

/* A stage has up to two convolutions of its samples, which are its terms, and as many of its mask. */
enum { MOST_TERMS = 2, MOST_CONVOLUTIONS = 2 * MOST_TERMS };

/* Which samples a mask counts. Every mask is 0 beyond a zero border. So it counts the valid samples if that
 * border is to be ignored, and the holes if the zeros out there are valid. */
typedef enum {
    COUNTS_VALID,
    COUNTS_MISSING,
    COUNTS_HITS /* holes under weights that are not 0; one is enough to lose the result */
} Counting;

typedef struct {
    int count;       /* of the convolutions that sum the mask; 0 for a stage without one */
    SampleType type; /* of their sums */
    Counting counting;
    double fulls[MOST_TERMS]; /* what each term's window weighs where it has no hole */
    double slack;             /* the share of a full weight by which a sum of real weights may be off */
    /* Valid samples that weigh no more than this give no average. It is 0 unless some weights are negative,
     * since those can cancel the rest and leave a quotient of any size. */
    double least_weight;
    bool is_always_reached; /* every valid sample weighs something in its own window, and no hole is filled */
} Mask;

/* Whether the terms are divided by the mask's sums. */
SHARED_INLINE bool mask_averages(const Mask *mask) {
    return mask->count > 0 && mask->counting != COUNTS_HITS;
}

/* Beyond a zero border, a colour that is weighted by alpha is transparent and has no weight. So the mask of
 * such a colour always counts the valid samples. */
SHARED_INLINE bool counts_holes(Counting counting, bool by_alpha, bool is_last_channel) {
    return counting != COUNTS_VALID && (!by_alpha || is_last_channel);
}

/* What the valid samples under a term weigh, from the sum of its mask. */
SHARED_INLINE double valid_weight(const Mask *mask, int term, double sum, bool is_of_holes) {
    const double full = mask->fulls[term], weight = is_of_holes ? full - sum : sum,
                 slack = mask->slack * full;
    return fabs(weight - full) <= slack ? full : is_of_holes && weight <= slack ? 0 : weight;
}
