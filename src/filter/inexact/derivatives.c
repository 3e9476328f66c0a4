/* Derivatives of a Gaussian. */
#include <stdlib.h>

#include "core/memory.h"
#include "filter/drafting/draft.h"
#include "filter/inexact/inexact.h"
#include "filter/inexact/smoothing.h"
#include "filter/weights.h"

/* Scaling weights up any further would gain nothing but longer shifts. */
enum { MOST_SPARE_BITS = 6 };

/* The variance is that of the Gaussian as it is cut, so that the second derivative of a flat image is 0. */
static void fill_derivative(const LinearRequest *request, int axis, int order, double *weights) {
    const double sigma = request->gaussian.sigmas[axis], square = sigma * sigma;
    const int radius = request->gaussian.radii[axis];
    weights_gaussian(sigma, radius, weights);
    double variance = 0;
    for (int x = radius; x > 0; x--) {
        variance += 2.0 * x * x * weights[radius + x];
    }
    const int direction = request->filter->modifiers.flip ? -1 : 1;
    for (int x = -radius; order > 0 && x <= radius; x++) {
        double *weight = &weights[radius + x];
        const double above = *weight * (order == 1 ? direction * x : (double)x * x - variance);
        *weight = above == 0 ? 0 : order == 1 ? above / square : above / square / square;
    }
}

static void scale_line(double *weights, int count, double factor) {
    for (int i = 0; i < count; i++) {
        weights[i] *= factor;
    }
}

/* How often the weights can be doubled before their sizes sum to more than 1. */
static int spare_bits(const double *weights, int count) {
    const double magnitude = weights_magnitude(weights, (size_t)count);
    return magnitude > 0x1p-60 ? ilogb(1.0001 / MIN(magnitude, 0x1p60)) : 60;
}

/* Writes a term's weights across, down and in depth. The weights down hold the filter's divisor. */
static void fill_term(const LinearRequest *request, const int orders[AXES], double *across) {
    const Pass *shape = &request->shape;
    double *down = across + shape->width, *deep = down + shape->height;
    fill_derivative(request, 0, orders[0], across);
    fill_derivative(request, 1, orders[1], down);
    fill_derivative(request, 2, orders[2], deep);
    const int bits = spare_bits(across, shape->width),
              deep_bits = spare_bits(deep, request->depth.window.height);
    scale_line(across, shape->width, ldexp(1, bits));
    scale_line(deep, request->depth.window.height, ldexp(1, deep_bits));
    scale_line(down, shape->height, ldexp(1, -bits - deep_bits) / filter_divisor(request->filter));
}

static bool weigh(const LinearRequest *request, Linear *linear, Error *error) {
    return build_smoothing(request, request->lines, request->lines + request->shape.width, (double[]){0, 0},
                           linear, error);
}

/* Whole weights are scaled to fill their bits, and the ending undoes that. In a volume there may be three
 * terms, so there they become the parts of one convolution. */
static bool add_terms(Draft *draft, double *lines, int count, Error *error) {
    LinearRequest *request = &draft->request;
    const int width = request->shape.width, height = request->shape.height;
    const size_t length = request_line_length(request);
    int bits = MOST_SPARE_BITS;
    for (size_t i = 0; i < (size_t)count; i++) {
        bits = MIN(bits, spare_bits(lines + i * length + width, height));
    }
    request->lines = lines;
    request->parts = request->depth.window.height > 1 ? count : 1;
    request->magnification = ldexp(count, -bits);
    request->keeps_digits = true;
    const bool in_reals = needs_reals(request, request->magnification, WIDEST_SPLIT_BITS);
    if (in_reals && count == request->parts) {
        request->in_singles &= count == 1 || request->shape.sample_bound <= UINT8_MAX; /* as in draft_sums */
        return draft_linear(draft, weigh, error);
    }
    bits = in_reals ? 0 : bits;
    for (size_t i = 0; i < (size_t)count; i++) {
        scale_line(lines + i * length + width, height, ldexp(1, bits));
    }
    for (int i = 0; i < count; i += request->parts, request->lines += length) {
        if (!draft_sums(draft, weigh, error)) {
            return false;
        }
    }
    draft_ending(draft, END_SUM)->finish.real_divisor = ldexp(1, bits);
    return true;
}

bool draft_derivatives(Draft *draft, const int *orders, int count, Error *error) {
    const size_t length = request_line_length(&draft->request);
    double *lines = allocate((size_t)count * length, sizeof *lines, error);
    for (size_t i = 0; lines && i < (size_t)count; i++) {
        fill_term(&draft->request, orders + i * AXES, lines + i * length);
    }
    const bool built = lines && add_terms(draft, lines, count, error);
    free(lines);
    return built;
}
