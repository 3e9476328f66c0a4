/* The steps of a filter that look at one pixel only. CUDA code includes this too. These functions define the
 * results, so they must be compiled without fused multiply-adds. */
#pragma once

#include "filter/pass.h"

typedef enum {
    POINT_NONE,
    POINT_PREMULTIPLY,   /* source: colour * alpha, and alpha * gain */
    POINT_UNPREMULTIPLY, /* a holds sums of premultiplied samples */
    POINT_MAGNITUDE,     /* of the gradient (a, b) */
    POINT_UNSHARP,       /* a holds the blurred source times `gain` */
    POINT_KEEP_ALPHA     /* source's last channel into an output that is otherwise complete */
} PointOperation;

/* Makes out[y][x] from source[y + source_y][x + source_x], a[y][x] and b[y][x]. */
typedef struct {
    PointOperation operation;
    ImageFormat source, out;
    SampleType sum_type; /* of a and b, which are as large as the output */
    int source_x, source_y;
    bool keep_alpha;    /* MAGNITUDE and UNSHARP copy the last channel from the source */
    bool weights_alpha; /* UNSHARP: a holds sums of premultiplied samples instead, with alpha times `gain` */
    int64_t gain;
    double amount, threshold;
    Finish finish;
} Pointwise;

enum { AMOUNT_BITS = 13 }; /* after the point, in the amount by which bytes are sharpened */

/* One row of each operand; `source` already points at column source_x. */
typedef struct {
    const uint8_t *source, *a, *b;
    uint8_t *out;
} PointRows;

/* The rows for output row y. `a` and `b` are NULL where the operation has none, and are then not read. */
SHARED_INLINE PointRows point_rows(const Pointwise *step, const Rows *source, const Rows *a, const Rows *b,
                                   const Rows *out, int y) {
    const size_t skipped = (size_t)step->source_x * step->source.channels * sample_size(step->source.type);
    const PointRows rows = {row_at(source, y + step->source_y, step->source.height) + skipped,
                            row_at(a ? a : out, y, step->out.height),
                            row_at(b ? b : out, y, step->out.height), row_at(out, y, step->out.height)};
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
    const double weight = load_real(rows->a, step->sum_type, alpha);
    if (i != alpha && weight <= 0) {
        point_copy(step, rows, i);
    } else if (sample_is_float(step->out.type) || sample_is_float(step->sum_type)) {
        const double sum = load_real(rows->a, step->sum_type, i);
        point_store(step, rows->out, i,
                    i == alpha ? finish_real(&step->finish, sum) : sum * (double)step->gain / weight);
    } else {
        Finish finish = step->finish;
        int64_t sum = load_whole(rows->a, step->sum_type, i);
        if (i != alpha) {
            const int64_t opacity = load_whole(rows->a, step->sum_type, alpha);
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
    double x = load_real(rows->a, step->sum_type, i), y = load_real(rows->b, step->sum_type, i), undo = 1;
    const double size = fabs(x) + fabs(y);
    if (step->sum_type == IMGCONV_F64 && (size > SQUARE_LIMIT || size < 1 / SQUARE_LIMIT)) {
        undo = size > 1 ? SQUARE_SCALE : 1 / SQUARE_SCALE;
        x /= undo;
        y /= undo;
    }
    point_store(step, rows->out, i, finish_real(&step->finish, sqrt(x * x + y * y) * undo));
}

SHARED_INLINE void point_unsharp(const Pointwise *step, const PointRows *rows, size_t i, size_t alpha) {
    const double value = load_real(rows->source, step->source.type, i);
    const double sum = load_real(rows->a, step->sum_type, i), gain = (double)step->gain;
    const double weight = step->weights_alpha ? load_real(rows->a, step->sum_type, alpha) : 0;
    /* A pixel that nothing opaque reached has no detail. */
    const double blurred = !step->weights_alpha ? sum / gain : weight > 0 ? sum * gain / weight : value;
    const double detail = value - blurred;
    const double sharpened = fabs(detail) < step->threshold ? value : value + step->amount * detail;
    point_store(step, rows->out, i, finish_real(&step->finish, sharpened));
}

/* Sample i of a row, where `alpha` is the index of the last channel of the same pixel. */
SHARED_INLINE void point_sample(const Pointwise *step, const PointRows *rows, size_t i, size_t alpha) {
    if (i == alpha && (step->keep_alpha || step->operation == POINT_KEEP_ALPHA)) {
        point_copy(step, rows, i);
        return;
    }
    switch (step->operation) {
    case POINT_PREMULTIPLY: point_premultiply(step, rows, i, alpha); break;
    case POINT_UNPREMULTIPLY: point_unpremultiply(step, rows, i, alpha); break;
    case POINT_MAGNITUDE: point_magnitude(step, rows, i); break;
    case POINT_UNSHARP: point_unsharp(step, rows, i, alpha); break;
    default: break;
    }
}
