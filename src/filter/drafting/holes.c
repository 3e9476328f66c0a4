/* What a stage needs where samples may be missing. An average is weighted by a mask of the valid samples, as
 * it is by alpha. Any other filter loses each result that a missing sample would have gone into. */
#include <stdlib.h>

#include "core/memory.h"
#include "filter/drafting/draft.h"
#include "filter/drafting/linear.h"
#include "filter/drafting/parts.h"
#include "filter/drafting/shorten.h"
#include "filter/weights.h"

/* These are a little more than the rounding error in the sum of a mask. */
static const double FLOAT_SLACK = 2e-6, DOUBLE_SLACK = 2e-13;

static Counting counting_of(const Draft *draft) {
    const bool has_zeros = filter_border(draft->stage->filter) == BORDER_ZERO && !draft->stage->pads_mask;
    return !draft->has_masks ? COUNTS_HITS : has_zeros ? COUNTS_MISSING : COUNTS_VALID;
}

/* A filled sample may rest on the smallest weight alone. This says whether whole weights would hold too few
 * of its digits. */
static bool has_faint_weights(const Filter *filter, int64_t sample_bound) {
    const double least = MAX((double)sample_bound * 0x1p-30, 2e-5);
    bool is_faint = false;
    for (int i = 0; i < 4; i++) {
        const Gaussian gaussian = filter_gaussian(filter, i / 2);
        const double sigma = gaussian.sigmas[i % 2], reach = sigma > 0 ? gaussian.radii[i % 2] / sigma : 0;
        is_faint |= weights_decay(reach * reach / 2) < least * (2.5 * sigma + 1);
    }
    return is_faint;
}

/* Under an ignored border, an image much smaller than the window meets only a faint part of the weights. */
static bool dwarfs_image(const Filter *filter, const Window *window, const ImageFormat *image) {
    enum { MOST_TIMES_THE_AREA = 32 };
    const int dilation = window->dilation;
    const double across = (double)window->width * dilation / MAX(image->width, dilation),
                 down = (double)window->height * dilation / MAX(image->height, dilation);
    return filter_border(filter) == BORDER_IGNORE && MAX(across, 1) * MAX(down, 1) > MOST_TIMES_THE_AREA;
}

void holes_adjust_request(const Draft *draft, LinearRequest *request) {
    const Missing *missing = &draft->options->missing;
    request->keeps_digits = true;
    request->keeps_all_digits = missing->is_marked && missing->fills;
    request->skips_holes = missing->is_marked;
    /* Sums with all their digits leave no room for a third pass. */
    request->has_faint_weights =
        (request->keeps_all_digits &&
         (stage_is_deep(draft->stage) || has_faint_weights(request->filter, request->shape.sample_bound))) ||
        dwarfs_image(request->filter, &draft->stage->window, &draft->stage->in);
    /* What is left of the full weight may be a small part of it, which floats would not hold. */
    if (counting_of(draft) == COUNTS_MISSING) {
        request->in_singles = false;
        request->shape.in.type =
            sample_is_float(request->shape.in.type) ? IMGCONV_F64 : request->shape.in.type;
    }
}

/* What a term's window weighs where it has no hole. A window much longer than the image has been shortened,
 * and has lost the weights that only meet a zero border, so they are added back. */
static double full_weight(const Draft *draft, int term) {
    const Stage *stage = draft->stage;
    const Convolution *convolution = &stage->convolutions[term];
    const Pass *first = first_pass(convolution),
               *last = convolution->has_dense ? first : split_pass(convolution, 1);
    const int64_t weight = draft->unit * (stage->ending.weights_alpha ? stage->in.maxval : 1);
    const double gain = filter_gain(stage->filter).factor;
    if (first->real) {
        return (double)weight * (fabs(gain - 1) < DOUBLE_SLACK ? 1 : gain);
    }
    const bool may_be_shortened = first->border == BORDER_ZERO &&
                                  (MAX(first->width, last->width) * first->dilation >= first->in.width ||
                                   MAX(first->height, last->height) * first->dilation >= first->in.height);
    const double flat = convolution_flat_sum(convolution, weight),
                 ideal = (double)weight * gain * (double)draft->sum_gains[term];
    return may_be_shortened && flat < ideal * (1 - 1e-6) ? floor(ideal + 0.5) : flat;
}

/* The index of the weight that lies over the output's own sample. */
static size_t own_tap(const Pass *pass, const Draft *draft) {
    const int x = pass->width > 1 ? pass->left + draft->source_x : 0,
              y = pass->height > 1 ? pass->top + draft->source_y : 0;
    return (size_t)(y / pass->dilation) * (size_t)pass->width + (size_t)(x / pass->dilation);
}

/* Whether a sample's share of its own window's weight is large enough to outlast the rounding of the sums. */
static bool weighs_own_sample(const Convolution *convolution, const Draft *draft) {
    double share = 1;
    for (int i = 0; i < (convolution->has_dense ? 1 : 2); i++) {
        const Pass *pass = i ? last_pass(convolution) : first_pass(convolution);
        const int64_t own = pass->whole ? pass->whole[own_tap(pass, draft)] : 0;
        share *= own > 0 ? (double)own * (double)pass->sample_bound / (double)pass->sum_bound : 0;
    }
    return share > 0x1p-14;
}

/* The least share of a convolution's real weights that a result can rest on: that of its own sample, or that
 * of the faintest tap if the sample is filled or weighs nothing. */
static double least_share(const Convolution *convolution, const Draft *draft) {
    double own = 1, faintest = 1;
    for (int i = 0; i < (convolution->has_dense ? 1 : 2); i++) {
        const Pass *pass = i ? last_pass(convolution) : first_pass(convolution);
        const double total = weights_magnitude(pass->real, pass_weight_count(pass));
        double least = total;
        for (size_t tap = 0; tap < pass_weight_count(pass); tap++) {
            least = pass->real[tap] != 0 ? MIN(least, fabs(pass->real[tap])) : least;
        }
        own *= fabs(pass->real[own_tap(pass, draft)]) / total;
        faintest *= least / total;
    }
    return draft->options->missing.fills || own == 0 ? faintest : own;
}

/* Under a zero border the mask counts the missing samples, and the valid weight is what that leaves of the
 * whole. In doubles such a difference has too few digits where very little is left. A window that is longer
 * than twice the image always meets valid zeros, and may be shortened. */
static bool needs_padded_mask(const Draft *draft) {
    const Stage *stage = draft->stage;
    const Window *window = &stage->window;
    const double least = stage->out.type == IMGCONV_F64 ? 1e-3 : 1e-8;
    if (counting_of(draft) != COUNTS_MISSING || stage->ending.weights_alpha || stage_is_deep(stage) ||
        !first_pass(stage->convolutions)->real ||
        (window->width - 1) * window->dilation >= 2 * stage->in.width - 1 ||
        (window->height - 1) * window->dilation >= 2 * stage->in.height - 1) {
        return false;
    }
    return least_share(&stage->convolutions[0], draft) < least ||
           least_share(&stage->convolutions[stage->ending.terms - 1], draft) < least;
}

/* Makes a mask's convolution read an image that has a margin for its whole window. */
static void read_padded_mask(Convolution *convolution, const Window *window) {
    Pass *passes[] = {&convolution->dense, &convolution->across, &convolution->down};
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        passes[i]->in.width += passes[i] == &convolution->down ? 0 : (window->width - 1) * window->dilation;
        passes[i]->in.height += (window->height - 1) * window->dilation;
        passes[i]->left = passes[i]->top = 0;
        passes[i]->border = BORDER_VALID;
    }
    convolution->across.out.height = convolution->across.in.height;
}

static bool add_weights_of_masks(Draft *draft, Error *error) {
    Stage *stage = draft->stage;
    Ending *ending = &stage->ending;
    ending->mask.type = ending->sum_type;
    ending->finish.real_bias +=
        ending->sum_type == IMGCONV_F64 && !sample_is_float(ending->out.type) ? TIE_NUDGE : 0;
    ending->mask.is_always_reached = ending->terms == 1 && !stage_is_deep(stage) &&
                                     !(draft->options->missing.is_marked && draft->options->missing.fills) &&
                                     !ending->weights_alpha && weighs_own_sample(stage->convolutions, draft);
    ending->mask.slack = ending->sum_type == IMGCONV_F32   ? FLOAT_SLACK
                         : ending->sum_type == IMGCONV_F64 ? DOUBLE_SLACK
                                                           : 0;
    stage->pads_mask = needs_padded_mask(draft);
    for (; ending->mask.count < ending->terms; ending->mask.count++) {
        ending->mask.fulls[ending->mask.count] = full_weight(draft, ending->mask.count);
        Convolution *mask = &stage->convolutions[stage->convolution_count++];
        if (!convolution_copy(&stage->convolutions[ending->mask.count], mask, error)) {
            return false;
        }
        if (stage->pads_mask) {
            read_padded_mask(mask, &stage->window);
        }
    }
    ending->mask.least_weight = filter_negative_share(stage->filter) * ending->mask.fulls[0];
    return true;
}

static bool weigh_kernels_taps(const LinearRequest *request, Linear *linear, Error *error) {
    const Filter *filter = request->filter;
    const size_t count = kernel_weight_count(&filter->kernel);
    Filter taps = {.name = filter->name, .kernel = filter->kernel, .modifiers.flip = filter->modifiers.flip};
    taps.kernel.divisor = 1;
    if (!(taps.kernel.weights = allocate(count, sizeof(double), error))) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        taps.kernel.weights[i] = filter->kernel.weights[i] != 0;
    }
    LinearRequest of_taps = *request;
    of_taps.filter = &taps;
    const bool weighed = weigh_kernel(&of_taps, linear, error);
    free(taps.kernel.weights);
    return weighed;
}

/* The only weight of a named filter that is 0 is the middle one of a first derivative. */
static bool weigh_named_taps(const LinearRequest *request, Linear *linear, Error *error) {
    const Modifiers *modifiers = &request->filter->modifiers;
    Convolution *convolution = &linear->convolution;
    if (!begin_split(&request->shape, true, convolution, error)) {
        return false;
    }
    convolution->box = request->shape.dilation == 1;
    for (int axis = 0; axis < 2; axis++) {
        const Pass *pass = split_pass(convolution, axis);
        const bool has_gap = modifiers->has_derivative && modifiers->orders[axis] == 1;
        for (size_t i = 0; i < pass_weight_count(pass); i++) {
            pass->whole[i] = !has_gap || i != pass_weight_count(pass) / 2;
        }
        convolution->box &= !has_gap;
    }
    linear->exact = true;
    return join_whole_passes(convolution, 0) && finish_sums(request, 1, &convolution->down, linear) &&
           shorten_convolution(convolution, error);
}

/* A convolution that made the result by itself hands it to an ending that only marks the holes. */
static bool add_count_of_hits(Draft *draft, Error *error) {
    Stage *stage = draft->stage;
    Ending *ending = &stage->ending;
    if (ending->kind == END_PLAIN) {
        ending->kind = END_MARK_HOLES;
        ending->terms = 1;
        ending->sum_type = stage->out.type;
        finish_set_range(&ending->finish, &stage->out);
    }
    stage->load =
        (Load){.in = stage->in, .out = first_pass(stage->convolutions)->in, .weighting = {.unit = 1}};
    LinearRequest request = {stage->filter, draft->request.shape, RESULT_DATA, .gives_sums = true,
                             .depth = stage->depth};
    request.shape.in.type = IMGCONV_U8;
    request.shape.in.maxval = 0;
    request.shape.sample_bound = 1;
    Linear linear = {0};
    const bool weighed = weigh_in_depth(stage->filter->kernel.weights ? weigh_kernels_taps : weigh_named_taps,
                                        &request, &linear, error);
    stage->convolutions[stage->convolution_count++] = linear.convolution;
    ending->mask.count = 1;
    ending->mask.type = last_pass(&linear.convolution)->out.type;
    return weighed;
}

/* Between filters, a result that has the room is marked by a value that no valid result can have. Float
 * samples may hold a NaN that is not missing, so they keep their mark. */
static double wanted_mark(const Draft *draft) {
    const StageOptions *options = draft->options;
    if (sample_is_float(draft->stage->out.type)) {
        const bool wants_nan =
            options->is_final ? options->marks_floats_with_nan : !sample_is_float(draft->stage->in.type);
        return wants_nan ? NAN : options->missing.out;
    }
    return options->is_final || draft->stage->out.maxval ? options->missing.out : -INFINITY;
}

bool holes_complete(Draft *draft, Error *error) {
    Stage *stage = draft->stage;
    const Missing *marks = &draft->options->missing;
    Ending *ending = &stage->ending;
    if (!(draft->has_masks ? add_weights_of_masks : add_count_of_hits)(draft, error)) {
        return false;
    }
    if (marks->is_marked) {
        ending->missing = missing_between(marks->in, wanted_mark(draft), &stage->out);
        /* The channels that come out of a bank are not those that went in, so none can stay missing. */
        ending->missing.fills = draft->has_masks ? marks->fills : stage->filter->kernel.outputs > 0;
    }
    ending->mask.counting = counting_of(draft);
    stage->load.kind = LOAD_CLEAR_HOLES;
    stage->load.weighting = (Weighting){stage->load.weighting.unit, ending->weights_alpha,
                                        ending->mask.counting, ending->missing};
    stage->mask_load = stage->load;
    stage->mask_load.kind = LOAD_MASK;
    stage->mask_load.out = first_pass(&stage->convolutions[ending->terms])->in;
    stage->mask_load.out.width = stage->in.width;
    stage->mask_load.out.height = stage->in.height;
    return true;
}
