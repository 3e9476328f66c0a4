/* A long pass whose weights follow a spline, as a few taps and running sums that give the very same sums.
 *
 * For each output in turn, starting from zeros before the first window:
 *
 *     lagging += pairs, where `lagging` is the value that it had `lag` outputs earlier
 *     third   += lagging + edges
 *     second  += third
 *     sum     += second
 *
 * With a lag of 1 these are four plain running sums. All may wrap in 64 bits. */
#pragma once

#include "filter/pass.h"

enum { FEWEST_WIDE_TAPS = 33 }; /* the shortest filter that cpu/wide/wide.c takes */

enum { RUNNING_ORDER = 3 }; /* the number of plain running sums, and of edges */

/* Positions count from the output's first tap, and may lie before it. */
typedef struct {
    int near, far;
    int32_t weight;
} RunningTap;

/* First come the singles, weight * near; then the pairs, weight * (near + far); then the edges,
 * weight * (near - far). Singles count as pairs do. A pass with no lag is its singles and nothing more. */
typedef struct {
    int lag, singles, pairs;
    bool has_narrow_pairs; /* the pairs' weights fit 16 bits, and their sum fits 32 */
    RunningTap *taps;
} RunningSums;

static inline int running_tap_count(const RunningSums *sums) {
    return sums->singles + sums->pairs + (sums->lag ? RUNNING_ORDER : 0);
}

/* Counts a pass's taps, and lists them if sums->taps is set. False unless they, the sum of two samples and
 * the finished result all fit 32 bits, and the divisor is a power of two. */
bool running_sums_list(const Pass *pass, RunningSums *sums);
