/* The weighted sums that back ends compute, with every number fixed. CUDA code includes this too. */
#pragma once

#include <math.h>

#include "filter/border.h"

/* How a sum becomes a sample. */
typedef struct {
    bool absolute; /* take the sum's magnitude first */
    /* Integer outputs: floor((sum + offset) / divisor), clamped to low..high. The offset holds the bias and
     * the half that rounds. The divisor is positive, and sum + offset cannot overflow. */
    int64_t offset, divisor, low, high;
    /* Float outputs: sum / real_divisor + real_bias. From a whole sum this is done in double precision and
     * in just these two operations, so that the bytes are the same everywhere. Real weights already hold the
     * divisor, so theirs is 1. */
    double real_divisor, real_bias;
} Finish;

SHARED_INLINE int64_t finish_whole(const Finish *finish, int64_t sum) {
    const int64_t numerator = (finish->absolute && sum < 0 ? -sum : sum) + finish->offset;
    const int64_t value = numerator / finish->divisor - (numerator % finish->divisor < 0);
    return value < finish->low ? finish->low : value > finish->high ? finish->high : value;
}

SHARED_INLINE double finish_real(const Finish *finish, double sum) {
    const double value = finish->absolute ? fabs(sum) : sum;
    return (finish->real_divisor == 1 ? value : value / finish->real_divisor) + finish->real_bias;
}

/* Rounds half up, and clamps. A NaN becomes 0. */
SHARED_INLINE int64_t round_into(int64_t low, int64_t high, double value) {
    const double rounded = isnan(value) ? 0 : floor(value + 0.5);
    return rounded <= (double)low ? low : rounded >= (double)high ? high : (int64_t)rounded;
}

static inline void finish_set_range(Finish *finish, const ImageFormat *out) {
    finish->low = format_low(out);
    finish->high = format_high(out);
}

/* out[y][x] = finish(sum over a, b of weight[a][b] * in[y - top + a * dilation][x - left + b * dilation]).
 * The output may be any size up to the input's. */
typedef struct {
    ImageFormat in, out;
    int width, height, left, top, dilation;
    Border border;
    /* A bank has weights [out.channels][in.channels][height][width] and sums over the input's channels.
     * Otherwise they are [height][width] and channels do not mix. */
    bool bank;
    /* Exactly one is set. `whole` goes with an integer input, and the sum is exact. `real` goes with an input
     * and an output of F32 or F64: F32 to F32 may be summed in single precision (within 1e-5 of sum |w x|),
     * all else in double. */
    int64_t *whole;
    double *real;
    /* With `whole`, these bound the size of a weight, of a sample, and of any partial sum (below 2^62).
     * With `real`, sample_bound is 0 unless the samples are whole numbers. */
    int64_t weight_bound, sample_bound, sum_bound;
    Finish finish;
    int lag; /* if not 0, the weights follow a spline, and running.h has a faster way to their sums */
    /* One line of real weights that are opposite on the two sides of the middle, as a first derivative's are.
     * Equal samples must then sum to exactly 0. So a back end subtracts mirrored samples, or sums the two
     * sides apart and in mirrored order, so that they round alike. */
    bool is_antisymmetric;
    /* No result needs clamping, because the pass completes an average of samples that have the output's type.
     */
    bool stays_in_range;
} Pass;

SHARED_INLINE size_t pass_weight_count(const Pass *pass) {
    const size_t planes = pass->bank ? (size_t)pass->out.channels * (size_t)pass->in.channels : 1;
    return planes * (size_t)pass->width * (size_t)pass->height;
}

/* This is 0 for a pass of real weights. */
SHARED_INLINE int64_t pass_weight_sum(const Pass *pass) {
    int64_t sum = 0;
    for (size_t i = 0; pass->whole && i < pass_weight_count(pass); i++) {
        sum += pass->whole[i];
    }
    return sum;
}

/* Looks at whole weights only. */
SHARED_INLINE bool has_negative_weight(const Pass *pass) {
    bool found = false;
    for (size_t i = 0; pass->whole && i < pass_weight_count(pass); i++) {
        found |= pass->whole[i] < 0;
    }
    return found;
}

/* Whether whole weights of both signs, on samples that are not negative, give results that fit 16 bits. */
SHARED_INLINE bool has_signed_word_sums(const Pass *pass) {
    int64_t above = 0, below = 0;
    for (size_t i = 0; pass->whole && sample_is_unsigned(pass->in.type) && i < pass_weight_count(pass); i++) {
        *(pass->whole[i] < 0 ? &below : &above) += pass->whole[i] * pass->sample_bound;
    }
    return below < 0 && finish_whole(&pass->finish, below) >= INT16_MIN &&
           finish_whole(&pass->finish, above) <= INT16_MAX;
}

/* The input pixels that one output pixel depends on. The members mean what they do in a Pass. */
typedef struct {
    int width, height, left, top, dilation;
    Border border;
} Window;

/* How a filter lies along the depth of a volume. The window is one column, and its rows are planes. */
typedef struct {
    Window window;
    int in, out; /* the planes of the input and of the output */
    int source;  /* the input plane under output plane 0 */
} Depth;

typedef struct Parts Parts;

/* One linear filter, in one or both of two forms. Where both are there, a back end takes either: on integer
 * samples they give the same bytes. */
typedef struct {
    bool has_dense, has_split;
    Pass dense;
    Pass across, down; /* the split form: a one-row pass, then a one-column pass over its output */
    bool down_first;   /* the passes swap places; only where one has a lag, and there is no dense form */
    /* An integer box without dilation: the split form, with every weight 1 and nothing rounded between the
     * passes. Small boxes have the dense form as well. */
    bool box;
    /* NULL unless the filter reaches into other planes. The members above then describe the first part. */
    Parts *parts;
} Convolution;

/* A convolution in three axes is a sum of parts. A part convolves whole planes, and then has a pass in depth,
 * which is a pass down over those planes. A part without that is one plane of a kernel, and reads the one
 * plane that lies under it. The formats of all passes here are those of a plane. */
struct Parts {
    int count, users; /* a mask's convolution shares the parts of its term */
    Pass total;       /* adds the parts, if there are several; it has a tap for each */
    Pass *last;       /* the pass that gives the convolution's result */
    struct Part {
        Convolution plane;
        Pass deep; /* has no weights in a plane of a kernel */
    } * list;
};

/* Pass 0 or 1 of the split form. */
SHARED_INLINE const Pass *split_pass(const Convolution *convolution, int index) {
    return (index == 1) == convolution->down_first ? &convolution->across : &convolution->down;
}

SHARED_INLINE const Pass *first_pass(const Convolution *convolution) {
    return convolution->has_dense ? &convolution->dense : split_pass(convolution, 0);
}

SHARED_INLINE const Pass *last_pass(const Convolution *convolution) {
    return convolution->parts       ? convolution->parts->last
           : convolution->has_dense ? &convolution->dense
                                    : split_pass(convolution, 1);
}

SHARED_INLINE bool has_antisymmetric_pass(const Convolution *convolution) {
    return convolution->across.is_antisymmetric || convolution->down.is_antisymmetric;
}

Window pass_window(const Pass *pass);

/* The input rows that output rows first..first+count-1 read, as the `first` and `count` of a Rows. They
 * always include the rows under the anchor. */
Rows window_input_rows(Window window, int height, int first, int count);
Rows pass_input_rows(const Pass *pass, int first, int count);

/* The same for planes. Where a border wraps round they are all taken, so they never run past the last. */
Planes depth_input_planes(const Depth *depth, Planes out);
