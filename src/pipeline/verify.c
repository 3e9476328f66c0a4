#include "pipeline/verify.h"

#include "core/memory.h"
#include "filter/weights.h"

typedef struct {
    double absolute;
    double relative; /* the rounding of a 16-bit float */
    bool allows_nan;
} Tolerance;

/* The most that a pass can multiply the magnitude of its samples by. */
static double amplification(const Pass *pass) {
    const size_t outputs = pass->bank ? (size_t)pass->out.channels : 1,
                 taps = pass_weight_count(pass) / outputs;
    double largest = 0;
    for (size_t k = 0; k < outputs; k++) {
        largest = MAX(largest, pass->real ? weights_magnitude(pass->real + k * taps, taps)
                                          : (double)pass->sum_bound / (double)MAX(pass->sample_bound, 1));
    }
    return largest / pass->finish.real_divisor;
}

static double convolution_gain(const Convolution *convolution) {
    const Parts *parts = convolution->parts;
    double gain = 0;
    for (int i = 0; parts && i < parts->count; i++) {
        const Pass *deep = &parts->list[i].deep;
        gain += convolution_gain(&parts->list[i].plane) * (deep->height ? amplification(deep) : 1) /
                (parts->count > 1 ? parts->total.finish.real_divisor : 1);
    }
    return parts                    ? gain
           : convolution->has_dense ? amplification(&convolution->dense)
                                    : amplification(&convolution->across) * amplification(&convolution->down);
}

/* Whole sums must match exactly. Float sums may differ by a share of sum |w x|, which is bounded here
 * through the largest sample. A zero weight may or may not pass a NaN on. */
static Tolerance tolerance_for(const Rows *input, const Plan *plan) {
    Tolerance tolerance = {0};
    double largest = 0;
    for (int y = 0; y < input->count; y++) {
        const uint8_t *row = row_at(input, y, input->count);
        for (size_t i = 0; i < row_samples(&plan->in); i++) {
            const double sample = load_real(row, plan->in.type, i);
            const double value = plan->is_marked && is_mark(plan->in_mark, sample) ? 0 : fabs(sample);
            tolerance.allows_nan = tolerance.allows_nan || !isfinite(value);
            largest = isfinite(value) ? MAX(largest, value) : largest;
        }
    }
    for (int i = 0; i < plan->count; i++) {
        const Stage *stage = &plan->stages[i];
        const Ending *ending = &stage->ending;
        /* The slope of sRGB's decoding is below 3, and that of its encoding below 15. */
        const Curve curve = ending->kind == END_CONVERT ? ending->conversion.curve
                            : stage->filter             ? CURVE_NONE
                                                        : stage->load.conversion.curve;
        double gain = curve == CURVE_NONE ? 1 : curve_decodes(curve) ? 3 : 15, sum = 0;
        for (int k = 0; k < stage->convolution_count - ending->mask.count; k++) {
            sum += convolution_gain(&stage->convolutions[k]);
        }
        if (stage->filter && ending->kind != END_PLAIN) {
            gain *= (2 + 2 * fabs(stage->filter->amount)) /
                    MIN(fabs(ending->finish.real_divisor ? ending->finish.real_divisor : 1), 1);
        }
        gain *= stage->filter ? sum : 1;
        largest = largest * gain + (stage->filter ? fabs(stage->filter->modifiers.bias) : 0);
        const bool single = sample_summed_as(stage->in.type) == IMGCONV_F32 ||
                            sample_summed_as(stage->out.type) == IMGCONV_F32;
        const bool is_exact =
            stage->filter ? first_pass(stage->convolutions)->whole != NULL : tolerance.absolute == 0;
        tolerance.absolute = tolerance.absolute * gain + (is_exact ? 0 : single ? 1e-5 : 1e-12) * largest;
    }
    /* Sums that differ may round to neighbouring values of a coarse type. */
    if (tolerance.absolute > 0 && !sample_is_float(plan->out.type)) {
        tolerance.absolute += 1;
    } else if (tolerance.absolute > 0 && sample_is_half(plan->out.type)) {
        tolerance.absolute += plan->out.type == IMGCONV_F16 ? 0x1p-24 : 0;
        tolerance.relative = plan->out.type == IMGCONV_F16 ? 0x1p-10 : 0x1p-7;
    }
    return tolerance;
}

static bool agrees(SampleType type, const uint8_t *got, const uint8_t *expected, size_t i,
                   const Tolerance *tolerance) {
    if (!sample_is_float(type) && tolerance->absolute == 0) {
        return load_whole(got, type, i) == load_whole(expected, type, i);
    }
    double a = load_real(got, type, i), b = load_real(expected, type, i);
    /* The infinity of F16 counts as the step after its largest value. */
    if (type == IMGCONV_F16 && !isnan(a) && !isnan(b)) {
        a = MAX(MIN(a, 0x1p16), -0x1p16);
        b = MAX(MIN(b, 0x1p16), -0x1p16);
    }
    return isfinite(a) && isfinite(b) ? fabs(a - b) <= tolerance->absolute + tolerance->relative * fabs(b)
                                      : is_mark(a, b) || (tolerance->allows_nan && (isnan(a) || isnan(b)));
}

bool results_agree(const Plan *plan, const Rows *input, const Rows *result, const Rows *reference,
                   Error *error) {
    const ImageFormat *format = &plan->out;
    const Tolerance tolerance =
        sample_is_float(format->type) || !format->maxval ? tolerance_for(input, plan) : (Tolerance){0};
    const size_t channels = (size_t)format->channels;
    for (int y = 0; y < result->count; y++) {
        const uint8_t *got = row_at(result, y, result->count),
                      *expected = row_at(reference, y, result->count);
        for (size_t i = 0; i < row_samples(format); i++) {
            if (!agrees(format->type, got, expected, i, &tolerance)) {
                return FAIL(error,
                            "the result has %.17g where the reference has %.17g, at x %zu, y %d, channel %zu",
                            load_real(got, format->type, i), load_real(expected, format->type, i),
                            i / channels, y % format->height, i % channels);
            }
        }
    }
    return true;
}
