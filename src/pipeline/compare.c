#include "pipeline/compare.h"

#include "core/memory.h"
#include "filter/weights.h"

typedef struct {
    double absolute;
    bool allows_nan;
} Tolerance;

static double amplification(const Pass *pass) {
    const size_t outputs = pass->bank ? (size_t)pass->out.channels : 1,
                 taps = pass_weight_count(pass) / outputs;
    double largest = 0;
    for (size_t k = 0; k < outputs; k++) {
        largest = MAX(largest, pass->real ? weights_magnitude(pass->real + k * taps, taps)
                                          : (double)pass->sum_bound / (double)pass->sample_bound);
    }
    return largest / pass->finish.real_divisor;
}

/* Whole sums must match exactly. Float sums may differ by a share of sum |w x|, here bounded through the
 * largest sample, and a zero weight may or may not pass a NaN on. */
static Tolerance tolerance_for(const Rows *input, const Plan *plan) {
    Tolerance tolerance = {0};
    double largest = 0;
    for (int y = 0; y < plan->in.height; y++) {
        const uint8_t *row = row_at(input, y, plan->in.height);
        for (size_t i = 0; i < row_samples(&plan->in); i++) {
            const double value = fabs(load_real(row, plan->in.type, i));
            tolerance.allows_nan = tolerance.allows_nan || !isfinite(value);
            largest = isfinite(value) ? MAX(largest, value) : largest;
        }
    }
    for (int i = 0; i < plan->count; i++) {
        const Stage *stage = &plan->stages[i];
        const Convolution *convolution = &stage->convolutions[0];
        double gain = convolution->has_dense
                          ? amplification(&convolution->dense)
                          : amplification(&convolution->across) * amplification(&convolution->down);
        if (stage->after.operation != POINT_NONE) {
            gain *= (2 + 2 * fabs(stage->after.amount)) / MIN(fabs(stage->after.finish.real_divisor), 1);
        }
        largest = largest * gain + fabs(stage->filter->modifiers.bias);
        const bool single = stage->in.type == IMGCONV_F32 || stage->out.type == IMGCONV_F32;
        const double share = first_pass(convolution)->whole ? 0 : single ? 1e-5 : 1e-12;
        tolerance.absolute = tolerance.absolute * gain + share * largest;
    }
    return tolerance;
}

static bool agrees(SampleType type, const uint8_t *got, const uint8_t *expected, size_t i,
                   const Tolerance *tolerance) {
    if (!sample_is_float(type)) {
        return load_whole(got, type, i) == load_whole(expected, type, i);
    }
    const double a = load_real(got, type, i), b = load_real(expected, type, i);
    return isfinite(a) && isfinite(b) ? fabs(a - b) <= tolerance->absolute
                                      : a == b || (tolerance->allows_nan && (isnan(a) || isnan(b)));
}

bool results_agree(const Plan *plan, const Rows *input, const Rows *result, const Rows *reference,
                   Error *error) {
    const ImageFormat *format = &plan->out;
    const Tolerance tolerance = sample_is_float(format->type) ? tolerance_for(input, plan) : (Tolerance){0};
    const size_t channels = (size_t)format->channels;
    for (int y = 0; y < format->height; y++) {
        const uint8_t *got = row_at(result, y, format->height),
                      *expected = row_at(reference, y, format->height);
        for (size_t i = 0; i < row_samples(format); i++) {
            if (!agrees(format->type, got, expected, i, &tolerance)) {
                return FAIL(error,
                            "the result has %.17g where the reference has %.17g, at x %zu, y %d, channel %zu",
                            load_real(got, format->type, i), load_real(expected, format->type, i),
                            i / channels, y, i % channels);
            }
        }
    }
    return true;
}
