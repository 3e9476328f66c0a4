/* END_UNPREMULTIPLY for RGBA8 pixels with 32-bit sums: the same bytes, without its 64-bit divisions. */
#pragma once

#include "runtime/runtime.cuh"

struct Unpremultiplier {
    unsigned gain, divisor, high;
    float reciprocal; /* of the divisor */
};

inline bool is_rgba8(const ImageFormat &format) {
    return format.type == IMGCONV_U8 && format.channels == 4;
}

inline bool unpremultiplier_accepts(const Ending &ending) {
    return ending.kind == END_UNPREMULTIPLY && is_rgba8(ending.source) && ending.out.type == IMGCONV_U8 &&
           ending.sum_type == IMGCONV_I32 && ending.finish.divisor <= INT32_MAX;
}

inline Unpremultiplier make_unpremultiplier(const Ending &ending) {
    return {(unsigned)ending.gains[0], (unsigned)ending.finish.divisor, (unsigned)ending.finish.high,
            1 / (float)ending.finish.divisor};
}

/* Returns sum * gain / divisor, rounded and clamped; `scale` is about gain / divisor. The estimate errs low,
 * by less than one, so its remainder is below twice the divisor and comes out right in wrapping arithmetic.
 */
__device__ inline unsigned rounded_quotient(int sum, unsigned gain, unsigned divisor, float scale,
                                            unsigned high) {
    const auto positive = (unsigned)max(sum, 0);
    const auto estimate = (unsigned)fminf(fmaf((float)(int)positive, scale, 0.49F), 256);
    return min(estimate + (positive * gain + divisor / 2 - estimate * divisor >= divisor), high);
}

/* Ends a pixel whose sum of alpha is positive. For any other pixel the result means nothing. */
__device__ inline unsigned unpremultiply_visible(const Unpremultiplier &how, int4 sums) {
    const float scale = __fdividef((float)how.gain, (float)sums.w);
    const auto colour = [&](int sum) { return rounded_quotient(sum, how.gain, sums.w, scale, how.high); };
    return colour(sums.x) + (colour(sums.y) << 8) + (colour(sums.z) << 16) +
           (rounded_quotient(sums.w, 1, how.divisor, how.reciprocal, how.high) << 24);
}

/* A pixel that nothing opaque reached keeps its colour. */
__device__ inline unsigned clear_pixel(const unsigned *source) {
    return *source & 0xffffff;
}

__device__ inline unsigned unpremultiply(const Unpremultiplier &how, int4 sums, const unsigned *source) {
    return sums.w <= 0 ? clear_pixel(source) : unpremultiply_visible(how, sums);
}
