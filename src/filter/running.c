#include "filter/running.h"

#include <stdlib.h>

static int64_t weight_at(const Pass *pass, int t) {
    return t >= 0 && t < pass->width * pass->height ? pass->whole[t] : 0;
}

static int64_t third_difference(const Pass *pass, int t) {
    return weight_at(pass, t) - 3 * weight_at(pass, t + 1) + 3 * weight_at(pass, t + 2) -
           weight_at(pass, t + 3);
}

/* The third differences away from the edges make a staircase, whose steps are the pairs. */
static int64_t stair(const Pass *pass, int t) {
    return t >= 0 && t < pass->width * pass->height - RUNNING_ORDER ? third_difference(pass, t) : 0;
}

static bool add_tap(RunningSums *sums, int *count, int near, int far, int64_t weight) {
    if (sums->taps) {
        sums->taps[*count] = (RunningTap){near, far, (int32_t)weight};
    }
    ++*count;
    return llabs(weight) <= INT32_MAX;
}

bool running_sums_list(const Pass *pass, RunningSums *sums) {
    const Finish *finish = &pass->finish;
    const int length = pass->width * pass->height, lag = sums->lag = pass->lag;
    bool fits = pass->in.type != IMGCONV_I64 && pass->sample_bound <= INT32_MAX / 2 &&
                (finish->divisor & (finish->divisor - 1)) == 0 &&
                (pass->sum_bound + llabs(finish->offset)) / finish->divisor < INT32_MAX;
    int count = 0;
    double magnitude = 0;
    sums->has_narrow_pairs = true;
    /* The pairs are symmetric about `middle`, and the edges antisymmetric about the middle of the stairs. */
    const int last = length - 1 - RUNNING_ORDER, middle = (last - lag) / 2;
    for (int t = lag ? middle : 0; t <= (lag ? last : length - 1); t++) {
        const int64_t weight = lag ? stair(pass, t) - stair(pass, t + lag) : pass->whole[t];
        if (weight != 0) {
            fits &= add_tap(sums, &count, t, lag ? 2 * middle - t : t, weight);
        }
        magnitude += fabs((double)weight);
        sums->has_narrow_pairs &=
            llabs(weight) <= INT16_MAX && 2 * magnitude * (double)pass->sample_bound < INT32_MAX;
        sums->singles = !lag || t == middle ? count : sums->singles;
    }
    sums->pairs = count - sums->singles;
    for (int t = last + 1; lag && t < length; t++) {
        fits &= add_tap(sums, &count, t, last - t, third_difference(pass, t));
    }
    return fits;
}
