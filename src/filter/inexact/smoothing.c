#include "filter/inexact/smoothing.h"

#include <string.h>

#include "core/memory.h"
#include "filter/drafting/shorten.h"
#include "filter/inexact/spline.h"
#include "filter/running.h"
#include "filter/weights.h"

/* With more taps than these, 15-bit weights no longer keep 98% of 8-bit samples equal to the float64 answer.
 */
enum { FAST_SMOOTHING_TAPS = 201, FAST_FRACTION_BITS = 8 };
enum {
    DOUBLE_BITS = 53,
    SUM_BITS = 61,
    FINE_WEIGHT_BITS = 18,
    FEWEST_FINE_BITS = 20,
    MOST_WEIGHT_BITS = 30,
    MOST_FRACTION_BITS = 14
};
enum { FEWEST_SPLINE_TAPS = 140, RUNNING_SAMPLE_BITS = 30 };

/* Sums that keep their digits have KEPT_BITS, which leaves room to add two of them. Fewer bits after the
 * point than FEWEST_KEPT_FRACTION_BITS are not worth having. Sums that are divided by a small weight need
 * HOLE_BITS more between the passes. */
enum { KEPT_BITS = 30, FEWEST_KEPT_FRACTION_BITS = 10, HOLE_BITS = 4 };

/* A filled sample may rest on the smallest weights alone. */
static const double FILL_MAGNIFICATION = 1024;

/* The error that a spline may add in each pass, in levels. With the rounding between the passes, that stays
 * below half a level. */
static const double DEEP_SPLINE_TOLERANCE = 0.18;

/* Dividing by alpha cancels an error that all weights have in common. What counts then is the share by which
 * each weight is off, which may be this many times the tolerance. */
static const double SHARE_PER_TOLERANCE = 8;

/* An average that skips holes keeps its accuracy while the valid samples hold this share of its weight. */
static const double LEAST_VALID_WEIGHT = 1.0 / 50;

static int bits_of(int64_t value) {
    return value > 0 ? 64 - __builtin_clzll((uint64_t)value) : 0;
}

static int bits_above_one(double factor) {
    return factor > 1.001 ? bits_of((int64_t)MIN(factor, 0x1p40)) : 0;
}

/* Quantised weights are right to a part of a level. A float result must be closer than that: within a share
 * of its own window's sum. And wide whole results need more digits than 64-bit sums leave for the weights. */
bool needs_reals(const LinearRequest *request, double magnification, int widest_bits) {
    const ImageFormat *in = &request->shape.in;
    const int bits =
        bits_of(in->maxval ? in->maxval : request->shape.sample_bound) + bits_above_one(magnification);
    return sample_is_float(in->type) || request->has_faint_weights || wants_floats(request) ||
           (request->result == RESULT_TYPED && bits > widest_bits);
}

void quantise_evenly(const double *weights, int bits, Pass *pass) {
    weights_quantise_evenly(weights, pass_weight_count(pass), bits, pass->whole);
}

typedef struct {
    const LinearRequest *request;
    const double *weights[2]; /* across and down */
    double sigmas[2];         /* 0 for weights that are no longer a Gaussian */
    double gain, magnification;
} Smoothing;

/* The lowest bits of the sums are dropped without rounding. Rounding the result later then gives what the
 * full sums would. */
static void give_long_sums(const Smoothing *smoothing, int fraction_bits, Pass *last, Linear *linear) {
    const int sample_bits = bits_of(smoothing->request->shape.sample_bound);
    const int fitting = (sample_bits <= 8 ? FAST_WEIGHT_BITS + FAST_FRACTION_BITS : KEPT_BITS - sample_bits) -
                        bits_above_one(smoothing->gain);
    const bool drops = !smoothing->request->keeps_all_digits &&
                       fitting >= FEWEST_KEPT_FRACTION_BITS + bits_above_one(smoothing->magnification / 2);
    const int kept = drops ? MIN(fitting, fraction_bits) : fraction_bits;
    linear->sum_gain = (int64_t)1 << kept;
    linear->magnitude = give_sums(last, fraction_bits - kept, false);
    last->finish.offset = 0;
}

/* The passes' weights are scaled by `bits`, and `fraction_bits` of the first one's are kept. */
static bool join_and_finish(const Smoothing *smoothing, const int bits[2], int fraction_bits,
                            Linear *linear) {
    const LinearRequest *request = smoothing->request;
    Convolution *convolution = &linear->convolution;
    Pass *last = convolution->down_first ? &convolution->across : &convolution->down;
    if (!join_whole_passes(convolution, bits[0] - fraction_bits)) {
        return false;
    }
    if (request->keeps_digits) {
        give_long_sums(smoothing, bits[1] + fraction_bits, last, linear);
        return true;
    }
    if (request->gives_sums) {
        linear->sum_gain = (int64_t)1 << fraction_bits;
        linear->magnitude = give_sums(last, bits[1], true);
        return true;
    }
    return finish_sums(request, (int64_t)1 << (bits[1] + fraction_bits), last, linear);
}

static bool fit_pass(const Smoothing *smoothing, int axis, int most_bits, Pass *pass, int *bits,
                     Error *error) {
    const LinearRequest *request = smoothing->request;
    const ImageFormat *in = &request->shape.in;
    const double bound = (double)request->shape.sample_bound;
    const bool may_be_signed = in->type == IMGCONV_I32 || in->maxval == 0;
    const double levels = (request->weights_alpha ? sqrt(bound) : bound) * (may_be_signed ? 2 : 1);
    /* The gain is in the weights down, so it magnifies only the errors of those across. */
    const double tolerance = (levels <= UINT8_MAX ? BYTE_TOLERANCE : DEEP_SPLINE_TOLERANCE) /
                             MAX(levels, UINT8_MAX) /
                             MAX(axis ? request->magnification : smoothing->magnification, 1);
    if (smoothing->sigmas[axis] == 0) {
        const int wanted = FINE_WEIGHT_BITS + bits_of((int64_t)pass_weight_count(pass)) +
                           bits_above_one(smoothing->magnification / 2);
        *bits = MIN(MIN(wanted, most_bits), MOST_WEIGHT_BITS - bits_above_one(smoothing->gain));
        quantise_evenly(smoothing->weights[axis], *bits, pass);
        *bits = *bits >= MIN(wanted, 26) ? *bits : 0;
        return true;
    }
    const SplineTarget target = {
        smoothing->sigmas[axis],
        smoothing->weights[axis],
        tolerance,
        request->weights_alpha || request->skips_holes ? SHARE_PER_TOLERANCE * tolerance : 0,
        most_bits,
        request->weights_alpha ? 0 : LEAST_VALID_WEIGHT * (axis ? smoothing->gain : 1)};
    return spline_fit(&target, pass, bits, error);
}

/* Sets `built` if splines are close enough and running sums can take them. Bytes get many fraction bits if
 * they can, since a wide blur of fine stripes lies very near a tie. */
static bool try_splines(const Smoothing *smoothing, Linear *linear, bool *built, Error *error) {
    static const int byte_choices[] = {12, 7}, alpha_choices[] = {8, 2}, deep_choices[] = {3, 2};
    const LinearRequest *request = smoothing->request;
    const int sample_bits = bits_of(request->shape.sample_bound) + bits_above_one(smoothing->gain);
    /* Few fraction bits spoil only the colours of nearly transparent pixels. Those show if the input's alpha
     * is kept. */
    static const int kept_alpha_choices[] = {8, 8};
    const int *choices = request->weights_alpha && request->magnification > 0 ? kept_alpha_choices
                         : request->weights_alpha                             ? alpha_choices
                         : sample_bits <= 8                                   ? byte_choices
                                                                              : deep_choices;
    const int room = SUM_BITS + 1 - sample_bits;
    const int extra = bits_above_one(request->magnification) +
                      (request->gives_sums && !request->weights_alpha) +
                      (request->skips_holes ? HOLE_BITS : 0);
    Convolution *convolution = &linear->convolution;
    int bits[2] = {0, 0}, least = 0;
    if (!begin_split(&request->shape, true, convolution, error)) {
        return false;
    }
    put_down_first(convolution);
    bool done = fit_pass(smoothing, 1, room - 1, &convolution->down, &bits[0], error);
    for (int i = 0; done && bits[0] && !bits[1] && i < 2; i++) {
        least = MIN(choices[i] + extra, MOST_FRACTION_BITS);
        done = fit_pass(smoothing, 0, room - least, &convolution->across, &bits[1], error);
    }
    const int fraction_bits =
        MIN(MIN(MOST_FRACTION_BITS, RUNNING_SAMPLE_BITS - sample_bits), MIN(bits[0], room - bits[1]));
    *built = done && bits[1] && fraction_bits >= choices[1] + extra && bits[1] + fraction_bits <= SUM_BITS &&
             join_and_finish(smoothing, bits, fraction_bits, linear) &&
             running_sums_list(&convolution->down, &(RunningSums){0}) &&
             running_sums_list(&convolution->across, &(RunningSums){0});
    if (!*built) {
        convolution_free(convolution);
    }
    return done;
}

static bool build_fine(const Smoothing *smoothing, Linear *linear, Error *error) {
    const LinearRequest *request = smoothing->request;
    const int sample_bits = bits_of(request->shape.sample_bound),
              taps = MAX(request->shape.width, request->shape.height);
    const int room = SUM_BITS - sample_bits - bits_above_one(smoothing->gain),
              extra = bits_above_one(smoothing->magnification / 2);
    /* Errors that will be magnified need `extra` bits in both places, as far as there is room. Colour times
     * alpha has many units to a level, so there the weights come first. */
    const int least_fraction_bits = request->weights_alpha ? MAX(5 - extra, 0) : 5 + extra;
    const int most_weight_bits =
        MAX(MIN(MOST_WEIGHT_BITS, room - least_fraction_bits), MIN(FEWEST_FINE_BITS, room - 5));
    const int weight_bits = MIN(FINE_WEIGHT_BITS + bits_of(MAX(taps, 2)) + extra, most_weight_bits);
    /* Sums that fit a double's 53 bits can use the floating-point units and stay exact. */
    const int in_doubles =
        MAX(5 + extra, MIN(MOST_FRACTION_BITS + extra, DOUBLE_BITS - sample_bits - weight_bits));
    if (weight_bits < FEWEST_FINE_BITS) {
        return refuse_large_sums(request, error);
    }
    quantise_evenly(smoothing->weights[0], weight_bits, &linear->convolution.across);
    quantise_evenly(smoothing->weights[1], weight_bits, &linear->convolution.down);
    return join_and_finish(smoothing, (int[]){weight_bits, weight_bits},
                           MIN(in_doubles, MIN(weight_bits, room - weight_bits)), linear) ||
           refuse_large_sums(request, error);
}

/* Sums of bytes that fit 16 bits go with the short weights that made them. */
int bits_in_depth(const LinearRequest *request, const Pass *pass) {
    const int extra = bits_above_one(request->magnification / 2),
              room = SUM_BITS - bits_of(pass->sample_bound);
    const bool is_fast = pass->in.type == IMGCONV_U16 && pass->height <= FAST_SMOOTHING_TAPS;
    const int bits =
        is_fast ? FAST_WEIGHT_BITS : MIN(FINE_WEIGHT_BITS + bits_of(pass->height) + extra, MOST_WEIGHT_BITS);
    return bits <= room ? bits : room >= FEWEST_FINE_BITS ? room : 0;
}

bool build_smoothing(const LinearRequest *given, double *across, double *down, const double sigmas[2],
                     Linear *linear, Error *error) {
    LinearRequest request = *given;
    Pass *shape = &request.shape;
    Convolution *convolution = &linear->convolution;
    const double gain = weights_magnitude(down, (size_t)shape->height);
    Smoothing smoothing = {
        &request, {across, down}, .gain = gain, .magnification = MAX(gain, request.magnification)};
    const bool in_reals = needs_reals(&request, smoothing.magnification, WIDEST_SPLIT_BITS);
    /* The sums of real weights that are antisymmetric must still cancel after shortening. */
    const bool cancels_across = in_reals && weights_mirror_sign(across, (size_t)shape->width) < 0,
               cancels_down = in_reals && weights_mirror_sign(down, (size_t)shape->height) < 0;
    smoothing.sigmas[0] =
        shorten_line(shape, 0, across, cancels_across) || shape->dilation > 1 ? 0 : sigmas[0];
    smoothing.sigmas[1] = shorten_line(shape, 1, down, cancels_down) || shape->dilation > 1 ? 0 : sigmas[1];
    const size_t width = (size_t)shape->width, height = (size_t)shape->height, taps = MAX(width, height);
    smoothing.magnification *= request.keeps_all_digits ? FILL_MAGNIFICATION : 1;
    const bool fast = !request.keeps_all_digits && shape->sample_bound <= UINT8_MAX &&
                      !request.weights_alpha && request.magnification <= 2 && taps <= FAST_SMOOTHING_TAPS &&
                      gain < 1.001;
    bool built = false;
    if (!in_reals && !fast && !request.keeps_all_digits && taps >= FEWEST_SPLINE_TAPS &&
        smoothing.sigmas[0] + smoothing.sigmas[1] > 0 && !try_splines(&smoothing, linear, &built, error)) {
        return false;
    }
    if (built || !begin_split(shape, !in_reals, convolution, error)) {
        return built;
    }
    if (in_reals) {
        memcpy(convolution->across.real, across, width * sizeof *across);
        memcpy(convolution->down.real, down, height * sizeof *down);
        convolution->across.is_antisymmetric = cancels_across;
        convolution->down.is_antisymmetric = cancels_down;
        join_real_passes(&request, linear);
        return true;
    }
    if (!fast) { /* without running sums, shortening pays on larger images too */
        return build_fine(&smoothing, linear, error) && shorten_convolution(convolution, error);
    }
    weights_quantise(across, width, ldexp(1, FAST_WEIGHT_BITS), convolution->across.whole);
    weights_quantise(down, height, ldexp(1, FAST_WEIGHT_BITS), convolution->down.whole);
    return join_and_finish(&smoothing, (int[]){FAST_WEIGHT_BITS, FAST_WEIGHT_BITS}, FAST_FRACTION_BITS,
                           linear) ||
           refuse_large_sums(&request, error);
}
