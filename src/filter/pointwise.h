/* The steps of a filter that look at one pixel only. CUDA code includes this too. These functions define the
 * results, so they must be compiled without fused multiply-adds. */
#pragma once

#include "filter/light.h"
#include "filter/missing.h"

/* A stage has up to two convolutions of its samples, its terms, and as many of its mask. */
enum { MOST_TERMS = 2, MOST_CONVOLUTIONS = 2 * MOST_TERMS };

typedef enum {
    POINT_NONE,
    POINT_PREMULTIPLY,   /* source: colour * alpha, and alpha * gain */
    POINT_UNPREMULTIPLY, /* the term is a sum of premultiplied samples */
    POINT_MAGNITUDE,     /* of the gradient whose parts are the terms */
    POINT_UNSHARP,       /* the term is the blurred source */
    POINT_KEEP_ALPHA,    /* source's last channel into an output that is otherwise complete */
    POINT_SUM,           /* of the terms, and with `adds_source` the source */
    POINT_CLEAR_HOLES,   /* source, times its weight: 0 where it is missing */
    POINT_MASK,          /* that weight, times `gain` */
    /* These take the term if there is one, and else the source. */
    POINT_CONVERT,
    POINT_DECODE, /* to linear light */
    POINT_ENCODE
} PointOperation;

/* What a mask counts. Beyond a zero border every mask is 0, so that decides between the first two. */
typedef enum {
    COUNTS_VALID,
    COUNTS_MISSING,
    COUNTS_HITS /* missing samples under weights that are not 0; one is enough to lose the result */
} Counting;

/* Makes out[y][x] from source[y + source_y][x + source_x], and from sample [y][x] of each convolution's sums.
 */
typedef struct {
    PointOperation operation;
    ImageFormat source, out;
    SampleType sum_type, mask_type; /* of the terms' sums and the masks', which are as large as the output */
    int terms, masks;
    int source_x, source_y;
    bool keep_alpha;    /* the last channel is copied from the source */
    bool weights_alpha; /* each colour counts by its alpha */
    bool adds_source;
    /* A SUM is just what finish_whole makes of its terms, each with the sign of its gain, and of the source
     * times the gain. They add up within 32 bits. The divisor is a power of two from 4, and the offset a
     * multiple of its half. */
    bool in_whole_numbers;
    /* A term's sum is divided by its gain. If it is divided by a weight instead, that of its mask or its
     * alpha, it is multiplied by its gain. */
    int64_t gain, second_gain;
    double amount, threshold;
    Finish finish;
    Missing missing;
    Counting counting;
    double fulls[MOST_TERMS]; /* each term's weight where nothing is missing */
    bool is_always_reached; /* each sample that is not missing weighs something in its own window, and none is
                               filled */
    double slack;           /* the share of that by which real weights may be off */
    /* Valid samples that weigh no more than this give no average. It is 0 unless some weights are negative,
     * since those can cancel the rest and leave a quotient of any size. */
    double least_weight;
    int white, light_white; /* of DECODE and ENCODE */
    bool clamps;            /* CONVERT does, even a float */
} Pointwise;

enum { AMOUNT_BITS = 13 }; /* after the point, in the amount by which bytes are sharpened */

/* One row of each operand; `source` already points at column source_x. */
typedef struct {
    const uint8_t *source, *sums[MOST_CONVOLUTIONS]; /* the terms, and then the masks */
    uint8_t *out;
} PointRows;

/* The rows for output row y. Without `sums`, those are left to the caller. */
SHARED_INLINE PointRows point_rows(const Pointwise *step, const Rows *source, const Rows *sums,
                                   const Rows *out, int y) {
    const size_t skipped = (size_t)step->source_x * step->source.channels * sample_size(step->source.type);
    PointRows rows = {row_at(source, y + step->source_y, step->source.height) + skipped,
                      {NULL},
                      row_at(out, y, step->out.height)};
    for (int k = 0; sums && k < MOST_CONVOLUTIONS; k++) {
        rows.sums[k] = k < step->terms + step->masks ? row_at(&sums[k], y, step->out.height) : NULL;
    }
    return rows;
}

SHARED_INLINE void point_store(const Pointwise *step, uint8_t *out, size_t i, double value) {
    if (sample_is_float(step->out.type)) {
        store_real(out, step->out.type, i, value);
    } else {
        store_whole(out, step->out.type, i, round_into_range(&step->finish, value));
    }
}

SHARED_INLINE void point_copy(const Pointwise *step, const PointRows *rows, size_t i) {
    if (sample_is_float(step->out.type)) {
        store_real(rows->out, step->out.type, i, load_real(rows->source, step->source.type, i));
    } else {
        store_whole(rows->out, step->out.type, i, load_whole(rows->source, step->source.type, i));
    }
}

SHARED_INLINE void point_premultiply(const Pointwise *step, const PointRows *rows, size_t i, size_t alpha) {
    const SampleType type = step->source.type;
    const double factor = i == alpha ? (double)step->gain : load_real(rows->source, type, i);
    const double product = factor * load_real(rows->source, type, alpha);
    if (sample_is_float(step->out.type)) {
        store_real(rows->out, step->out.type, i, product);
    } else {
        store_whole(rows->out, step->out.type, i, (int64_t)product);
    }
}

/* A pixel that nothing opaque reached keeps its own colour. */
SHARED_INLINE void point_unpremultiply(const Pointwise *step, const PointRows *rows, size_t i, size_t alpha) {
    const double weight = load_real(rows->sums[0], step->sum_type, alpha);
    if (i != alpha && weight <= 0) {
        point_copy(step, rows, i);
    } else if (sample_is_float(step->out.type) || sample_is_float(step->sum_type)) {
        const double sum = load_real(rows->sums[0], step->sum_type, i);
        point_store(step, rows->out, i,
                    i == alpha ? finish_real(&step->finish, sum) : sum * (double)step->gain / weight);
    } else {
        Finish finish = step->finish;
        int64_t sum = load_whole(rows->sums[0], step->sum_type, i);
        if (i != alpha) {
            const int64_t opacity = load_whole(rows->sums[0], step->sum_type, alpha);
            finish.divisor = opacity > 0 ? opacity : 1;
            finish.offset = finish.divisor / 2;
            sum *= step->gain;
        }
        store_whole(rows->out, step->out.type, i, finish_whole(&finish, sum));
    }
}

/* Squares of numbers beyond 2^500, or below its inverse, could overflow or vanish. Scaling by a power of two
 * changes no digit. */
#define SQUARE_LIMIT 0x1p500
#define SQUARE_SCALE 0x1p600

SHARED_INLINE void point_magnitude(const Pointwise *step, const PointRows *rows, size_t i) {
    double x = load_real(rows->sums[0], step->sum_type, i), y = load_real(rows->sums[1], step->sum_type, i),
           undo = 1;
    const double size = fabs(x) + fabs(y);
    if (step->sum_type == IMGCONV_F64 && (size > SQUARE_LIMIT || size < 1 / SQUARE_LIMIT)) {
        undo = size > 1 ? SQUARE_SCALE : 1 / SQUARE_SCALE;
        x /= undo;
        y /= undo;
    }
    point_store(step, rows->out, i, finish_real(&step->finish, sqrt(x * x + y * y) * undo));
}

SHARED_INLINE bool step_averages(const Pointwise *step) {
    return step->masks > 0 && step->counting != COUNTS_HITS;
}

/* One term over its weight and nothing more, in an image without alpha. */
SHARED_INLINE bool is_plain_average(const Pointwise *step) {
    return step->operation == POINT_SUM && step_averages(step) && step->terms == 1 && !step->adds_source &&
           !step->source.has_alpha && !step->finish.absolute && step->finish.real_divisor == 1 &&
           step->finish.real_bias == 0 && step->least_weight == 0;
}

/* Whether a SUM only adds or subtracts two floats, and finishes that. */
SHARED_INLINE bool sums_in_floats(const Pointwise *step) {
    return step->operation == POINT_SUM && step->source.type == IMGCONV_F32 &&
           step->sum_type == IMGCONV_F32 && step->out.type == IMGCONV_F32 && !step->masks &&
           !step->weights_alpha && (step->terms > 1 || step->adds_source) && step->finish.real_divisor == 1;
}

SHARED_INLINE bool point_is_missing(const Pointwise *step, const PointRows *rows, size_t i, size_t alpha) {
    return step->missing.is_marked && !(step->source.has_alpha && i == alpha) &&
           is_mark(step->missing.in, load_real(rows->source, step->source.type, i));
}

/* Beyond a zero border a colour that is weighted by alpha is clear, so it has no weight there. */
SHARED_INLINE bool counts_missing(const Pointwise *step, size_t i, size_t alpha) {
    return step->counting != COUNTS_VALID && (!step->weights_alpha || i == alpha);
}

/* CLEAR_HOLES and MASK. */
SHARED_INLINE void point_weigh(const Pointwise *step, const PointRows *rows, size_t i, size_t alpha) {
    const SampleType type = step->source.type;
    const bool is_missing = point_is_missing(step, rows, i, alpha), is_mask = step->operation == POINT_MASK;
    const double weight = !step->weights_alpha ? 1
                          : i == alpha         ? step->source.maxval
                                               : load_real(rows->source, type, alpha);
    if (is_missing != (is_mask && counts_missing(step, i, alpha))) {
        store_exactly(rows->out, step->out.type, i, 0);
    } else if (is_mask || step->weights_alpha) {
        store_exactly(rows->out, step->out.type, i,
                      weight * (is_mask ? (double)step->gain : load_real(rows->source, type, i)));
    } else {
        point_copy(step, rows, i);
    }
}

/* What the valid samples under term k weigh. */
SHARED_INLINE double point_weight(const Pointwise *step, const PointRows *rows, int k, size_t i,
                                  size_t alpha) {
    const double counted = load_real(rows->sums[step->terms + k], step->mask_type, i), full = step->fulls[k];
    const bool is_rest = counts_missing(step, i, alpha);
    const double weight = is_rest ? full - counted : counted, slack = step->slack * full;
    return fabs(weight - full) <= slack ? full : is_rest && weight <= slack ? 0 : weight;
}

/* Term k in levels. If nothing valid and opaque reached it, this returns false and gives the source's sample.
 */
SHARED_INLINE bool point_term(const Pointwise *step, const PointRows *rows, int k, size_t i, size_t alpha,
                              double *term) {
    const double sum = load_real(rows->sums[k], step->sum_type, i),
                 gain = (double)(k ? step->second_gain : step->gain);
    if (!step_averages(step) && !step->weights_alpha) {
        *term = sum / gain;
        return true;
    }
    const double weight = step_averages(step) ? point_weight(step, rows, k, i, alpha)
                                              : load_real(rows->sums[k], step->sum_type, alpha);
    const bool is_reached = weight > step->least_weight;
    *term = is_reached ? sum * gain / weight
                       : (gain < 0 ? -1 : 1) * load_real(rows->source, step->source.type, i);
    return is_reached;
}

/* This and the next return whether their terms were reached. A sample that is filled has no detail. */
SHARED_INLINE bool point_unsharp(const Pointwise *step, const PointRows *rows, size_t i, size_t alpha) {
    double blurred;
    const bool is_reached = point_term(step, rows, 0, i, alpha, &blurred);
    const double value =
        point_is_missing(step, rows, i, alpha) ? blurred : load_real(rows->source, step->source.type, i);
    const double detail = value - blurred;
    const double sharpened = fabs(detail) < step->threshold ? value : value + step->amount * detail;
    point_store(step, rows->out, i, finish_real(&step->finish, sharpened));
    return is_reached;
}

SHARED_INLINE bool point_sum(const Pointwise *step, const PointRows *rows, size_t i, size_t alpha) {
    double total, second = 0;
    bool is_reached = point_term(step, rows, 0, i, alpha, &total);
    if (step->terms > 1) {
        is_reached &= point_term(step, rows, 1, i, alpha, &second);
    } else if (step->adds_source) {
        second =
            point_is_missing(step, rows, i, alpha) ? -total : load_real(rows->source, step->source.type, i);
    }
    point_store(step, rows->out, i, finish_real(&step->finish, total + second));
    return is_reached;
}

SHARED_INLINE bool has_shallow_light(const Pointwise *step) {
    return step->light_white == SHALLOW_LIGHT && step->white <= UINT8_MAX;
}

/* CONVERT, DECODE and ENCODE. Alpha is only scaled. */
SHARED_INLINE void point_convert(const Pointwise *step, const PointRows *rows, size_t i, size_t alpha) {
    const uint8_t *row = step->terms ? rows->sums[0] : rows->source;
    const SampleType type = step->terms ? step->sum_type : step->source.type;
    double value = load_real(row, type, i);
    if (step->operation == POINT_CONVERT && type == step->out.type && !sample_is_float(type)) {
        store_whole(rows->out, type, i, load_whole(row, type, i));
        return;
    }
    if (step->operation != POINT_CONVERT) {
        const bool decodes = step->operation == POINT_DECODE;
        const double white = decodes ? step->white : step->light_white,
                     new_white = decodes ? step->light_white : step->white;
        value = step->source.has_alpha && i == alpha ? value * (new_white / white)
                : !has_shallow_light(step) ? new_white * (decodes ? decode_share(value * (1 / white))
                                                                  : encode_share(value * (1 / white)))
                : decodes                  ? decode_byte((float)value, step->white)
                                           : encode_byte((float)value, sqrtf((float)value), step->white);
    }
    value += step->finish.real_bias;
    const double low = (double)step->finish.low, high = (double)step->finish.high;
    point_store(step, rows->out, i, !step->clamps ? value : value < low ? low : value > high ? high : value);
}

/* Sample i of a row, where `alpha` is the index of the last channel of the same pixel. */
SHARED_INLINE void point_sample(const Pointwise *step, const PointRows *rows, size_t i, size_t alpha) {
    if (i == alpha && (step->keep_alpha || step->operation == POINT_KEEP_ALPHA)) {
        point_copy(step, rows, i);
        return;
    }
    bool is_reached = true;
    switch (step->operation) {
    case POINT_PREMULTIPLY: point_premultiply(step, rows, i, alpha); return;
    case POINT_UNPREMULTIPLY: point_unpremultiply(step, rows, i, alpha); return;
    case POINT_CLEAR_HOLES:
    case POINT_MASK: point_weigh(step, rows, i, alpha); return;
    case POINT_MAGNITUDE: point_magnitude(step, rows, i); break;
    case POINT_UNSHARP: is_reached = point_unsharp(step, rows, i, alpha); break;
    case POINT_SUM: is_reached = point_sum(step, rows, i, alpha); break;
    case POINT_CONVERT:
    case POINT_DECODE:
    case POINT_ENCODE: point_convert(step, rows, i, alpha); break;
    default: return;
    }
    if (step->missing.is_marked && !(step->out.has_alpha && i == alpha)) {
        const bool is_hit = step->masks && !step_averages(step) &&
                            load_whole(rows->sums[step->terms], step->mask_type, i) > 0;
        /* A valid colour that nothing opaque reached keeps its own value. */
        const bool is_lost = is_hit || (!is_reached && !step->weights_alpha) ||
                             (!(step->missing.fills && is_reached) && point_is_missing(step, rows, i, alpha));
        missing_settle(&step->missing, is_lost, rows->out, step->out.type, i);
    }
}
