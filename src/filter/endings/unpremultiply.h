/* The ending of an average that is weighted by alpha. Its one term sums premultiplied samples, so each colour
 * is divided by the sum of alpha, which must be positive. CUDA code includes this too. */
#pragma once

#include "filter/pass.h"

/* `unit` is what the load multiplied alpha by. Alpha itself is finished like any other sum. */
SHARED_INLINE double unpremultiplied_real(const Finish *finish, int64_t unit, double sum, double alpha_sum,
                                          bool is_alpha) {
    return is_alpha ? finish_real(finish, sum) : sum * (double)unit / alpha_sum;
}

SHARED_INLINE int64_t unpremultiplied_whole(Finish finish, int64_t unit, int64_t sum, int64_t alpha_sum,
                                            bool is_alpha) {
    if (!is_alpha) {
        finish.divisor = alpha_sum > 0 ? alpha_sum : 1;
        finish.offset = finish.divisor / 2;
        sum *= unit;
    }
    return finish_whole(&finish, sum);
}
