#include "filter/drafting/draft.h"

#include "core/memory.h"
#include "filter/drafting/parts.h"
#include "filter/weights.h"

static bool fit_window(Draft *draft, Size crop, Error *error) {
    const Filter *filter = draft->stage->filter;
    Pass *shape = &draft->request.shape;
    shape->in = draft->stage->in;
    shape->in.type = sample_summed_as(shape->in.type);
    shape->out = shape->in;
    const Window window = filter_window(filter);
    shape->width = window.width;
    shape->height = window.height;
    shape->left = window.left;
    shape->top = window.top;
    shape->dilation = window.dilation;
    shape->border = window.border == BORDER_IGNORE ? BORDER_ZERO : window.border;
    if (shape->border == BORDER_VALID) {
        draft->source_x = shape->left;
        draft->source_y = shape->top;
        shape->left = shape->top = 0;
        shape->out.width -= (shape->width - 1) * shape->dilation;
        shape->out.height -= (shape->height - 1) * shape->dilation;
        if (shape->out.width < 1 || shape->out.height < 1) {
            return FAIL(error, "--border valid leaves nothing: %s is larger than the %dx%d image",
                        filter->name, shape->in.width, shape->in.height);
        }
    }
    if (crop.width) {
        if (crop.width > shape->out.width || crop.height > shape->out.height) {
            return FAIL(error, "--crop %dx%d is larger than the %dx%d result", crop.width, crop.height,
                        shape->out.width, shape->out.height);
        }
        shape->out.width = crop.width;
        shape->out.height = crop.height;
    }
    shape->bank = filter->kernel.outputs > 0;
    if (!shape->bank) {
        return true;
    }
    shape->out.channels = filter->kernel.outputs;
    shape->out.has_alpha = false;
    if (filter->kernel.inputs != shape->in.channels) {
        return FAIL(error, "the filter bank %s is for %d channels, but the image has %d", filter->name,
                    filter->kernel.inputs, shape->in.channels);
    }
    return image_check_size(shape->out.width, shape->out.height, shape->out.channels, error);
}

static bool fit_depth(Draft *draft, Error *error) {
    const Filter *filter = draft->stage->filter;
    Depth *depth = &draft->request.depth;
    Window *window = &depth->window;
    *depth = (Depth){filter_depth_window(filter), draft->options->planes, draft->options->planes, 0};
    window->border = window->border == BORDER_IGNORE ? BORDER_ZERO : window->border;
    if (window->border == BORDER_VALID) {
        depth->source = window->top;
        window->top = 0;
        depth->out -= (window->height - 1) * window->dilation;
    }
    draft->stage->depth = *depth;
    return window->height == 1 || depth->out > 0 ||
           FAIL(error, "--border valid leaves nothing: %s is deeper than the %d planes", filter->name,
                depth->in);
}

static AlphaMode resolve_alpha(const Draft *draft, AlphaMode mode, Gain gain) {
    const Filter *filter = draft->stage->filter;
    if (!draft->request.shape.out.has_alpha || mode == ALPHA_INDEPENDENT) {
        return ALPHA_INDEPENDENT;
    }
    if (filter->kind->blend) {
        return mode == ALPHA_KEEP || draft->stage->in.maxval == 0 ? ALPHA_KEEP : ALPHA_WEIGHTED;
    }
    /* Weighting divides by the filtered alpha, which means something for averages only. */
    const bool can_weight = gain.factor > 0 && filter_bias(filter) == 0 && !filter->modifiers.absolute &&
                            draft->stage->in.maxval > 0;
    const bool is_average = gain.is_nonnegative && fabs(gain.factor - 1) < UNIT_SUM_MARGIN;
    return can_weight && (mode == ALPHA_WEIGHTED || (mode == ALPHA_AUTO && is_average)) ? ALPHA_WEIGHTED
                                                                                        : ALPHA_KEEP;
}

static bool add_convolution(Draft *draft, Weigher *weigh, const LinearRequest *request, Error *error) {
    draft->added = (Linear){0};
    const bool built = weigh_in_depth(weigh, request, &draft->added, error);
    draft->sum_gains[draft->stage->convolution_count] = draft->added.sum_gain;
    draft->stage->convolutions[draft->stage->convolution_count++] = draft->added.convolution;
    draft->stage->exact = draft->added.exact;
    draft->stage->load = converting_load(&draft->stage->in, &first_pass(&draft->added.convolution)->in);
    return built;
}

/* An ending has one type for the sums of all its terms, so this gives them the widest. */
static SampleType widen_sums(Stage *stage) {
    const SampleType first = last_pass(stage->convolutions)->out.type,
                     second = last_pass(&stage->convolutions[stage->convolution_count - 1])->out.type;
    const bool second_is_wider = sample_is_float(first) == sample_is_float(second)
                                     ? sample_size(second) > sample_size(first)
                                     : sample_is_float(second);
    const SampleType type = second_is_wider ? second : first;
    for (int i = 0; i < stage->convolution_count; i++) {
        Pass *last = (Pass *)last_pass(&stage->convolutions[i]);
        if (last->out.type != type) {
            last->out.type = type;
            finish_set_range(&last->finish, &last->out);
        }
    }
    return type;
}

Ending *draft_ending(Draft *draft, EndingKind kind) {
    Stage *stage = draft->stage;
    const LinearRequest *request = &draft->request;
    const Modifiers *modifiers = &stage->filter->modifiers;
    stage->out = request->shape.out;
    if (request->result == RESULT_TYPED) {
        stage->out.type = request->type;
    } else if (request->result == RESULT_DATA || sample_is_float(stage->in.type)) {
        stage->out.type = sums_in_singles(request) && !stage->exact ? IMGCONV_F32 : IMGCONV_F64;
    }
    stage->out.maxval = request->result == RESULT_PICTURE ? stage->out.maxval : 0;
    /* --abs applies after the division, but a Finish applies it before, so the divisor's sign is dropped too.
     */
    const double divisor = filter_divisor(stage->filter);
    const bool weights_alpha = stage->alpha == ALPHA_WEIGHTED,
               is_weighted = weights_alpha || draft->has_masks;
    Ending *ending = &stage->ending;
    *ending =
        (Ending){kind,
                 stage->in,
                 stage->out,
                 draft->source_x,
                 draft->source_y,
                 .terms = stage->convolution_count,
                 .sum_type = widen_sums(stage),
                 .keep_alpha = stage->alpha == ALPHA_KEEP || (weights_alpha && stage->filter->kind->blend),
                 .weights_alpha = weights_alpha,
                 .finish = {.absolute = modifiers->absolute,
                            .divisor = 1,
                            .real_divisor = modifiers->absolute ? fabs(divisor) : divisor,
                            .real_bias = modifiers->bias}};
    for (int k = 0; k < MOST_TERMS; k++) {
        ending->gains[k] = is_weighted ? draft->unit : draft->sum_gains[k];
    }
    finish_set_range(&ending->finish, &stage->out);
    return ending;
}

static void premultiply(const ImageFormat *in, LinearRequest *request) {
    ImageFormat *premultiplied = &request->shape.in;
    if (!sample_is_float(in->type)) {
        request->shape.sample_bound *= in->maxval;
        premultiplied->type = request->shape.sample_bound <= UINT16_MAX ? IMGCONV_U16 : IMGCONV_I64;
        premultiplied->maxval = (int)MIN(request->shape.sample_bound, UINT16_MAX);
    } else if (request->in_doubles) {
        premultiplied->type = IMGCONV_F64;
    }
}

bool draft_sums(Draft *draft, Weigher *weigh, Error *error) {
    Stage *stage = draft->stage;
    LinearRequest request = draft->request;
    request.gives_sums = true;
    /* Terms that are subtracted cancel in their leading digits, and F32 leaves deep samples too few others.
     */
    request.in_singles &= !request.keeps_digits || request.shape.sample_bound <= UINT8_MAX;
    request.weights_alpha = stage->alpha == ALPHA_WEIGHTED;
    if (request.weights_alpha) {
        premultiply(&stage->in, &request);
    }
    if (draft->has_masks) {
        holes_adjust_request(draft, &request);
    }
    if (!add_convolution(draft, weigh, &request, error)) {
        return false;
    }
    /* Where sums are rounded, the weights of alpha or of the mask are scaled up to the size of samples, so
     * that they keep as many digits. */
    const Convolution *convolution = &draft->added.convolution;
    const bool needs_no_unit =
        draft->added.exact || convolution->dense.whole || (draft->has_masks && first_pass(convolution)->real);
    const int64_t largest = MIN(request.shape.sample_bound, sample_traits(stage->in.type).high);
    draft->unit = needs_no_unit ? 1 : stage->in.maxval ? stage->in.maxval : largest;
    if (request.weights_alpha || draft->has_masks) {
        stage->load =
            (Load){LOAD_PREMULTIPLY, stage->in, first_pass(convolution)->in, .weighting = {draft->unit}};
    }
    return true;
}

/* Dividing by the mask's sum cancels the filter's gain, so the ending puts the gain back. Where the result
 * must be exact, it does that as a fraction. */
static bool draft_average(Draft *draft, Weigher *weigh, Error *error) {
    enum { LARGEST_NUMERATOR = 1 << 30 };
    const Filter *filter = draft->stage->filter;
    if (!draft_sums(draft, weigh, error)) {
        return false;
    }
    const double gain = filter_gain(filter).factor,
                 whole_sum = floor(gain * (double)draft->added.sum_gain + 0.5);
    int64_t above, below;
    Ending *ending = draft_ending(draft, END_SUM);
    const bool is_fraction = draft->added.exact &&
                             as_fraction(whole_sum / (double)draft->added.sum_gain, &above, &below) &&
                             above < LARGEST_NUMERATOR;
    ending->gains[0] *= is_fraction ? above : 1;
    ending->finish.real_divisor = is_fraction ? (double)below : fabs(gain - 1) < 1e-14 ? 1 : 1 / gain;
    ending->finish.real_divisor *= draft->is_negated && !ending->finish.absolute ? -1 : 1;
    ending->finish.real_bias = filter_bias(filter);
    return true;
}

static bool draft_weighted(Draft *draft, Weigher *weigh, Error *error) {
    if (!draft_sums(draft, weigh, error)) {
        return false;
    }
    Ending *ending = draft_ending(draft, END_UNPREMULTIPLY);
    ending->finish.divisor = draft->added.sum_gain * ending->gains[0];
    ending->finish.offset = ending->finish.divisor / 2;
    ending->finish.real_divisor = (double)ending->finish.divisor;
    return true;
}

bool draft_linear(Draft *draft, Weigher *weigh, Error *error) {
    if (draft->has_masks || draft->stage->alpha == ALPHA_WEIGHTED) {
        return (draft->has_masks ? draft_average : draft_weighted)(draft, weigh, error);
    }
    if (!add_convolution(draft, weigh, &draft->request, error)) {
        return false;
    }
    Stage *stage = draft->stage;
    stage->out = last_pass(stage->convolutions)->out;
    stage->ending = (Ending){END_PLAIN,       stage->in,       stage->out,
                             draft->source_x, draft->source_y, .keep_alpha = stage->alpha == ALPHA_KEEP};
    draft->magnitude = draft->added.magnitude;
    return true;
}

static int64_t sample_bound(const ImageFormat *format, int64_t magnitude) {
    const SampleTraits traits = sample_traits(format->type);
    if (!sample_fits_int32(format->type)) {
        return magnitude ? magnitude : INT64_MAX;
    }
    return format->maxval ? format->maxval : magnitude ? magnitude : MAX(traits.high, -traits.low);
}

static bool build(Draft *draft, Filter *filter, Error *error) {
    Stage *stage = draft->stage;
    if (!fit_window(draft, draft->options->crop, error) || !fit_depth(draft, error)) {
        return false;
    }
    stage->window = pass_window(&draft->request.shape);
    const Gain gain = filter_gain(filter);
    const bool mixes_pixels =
        stage->window.width > 1 || stage->window.height > 1 || stage_is_deep(stage) || filter->kind->blend;
    const bool has_holes =
        draft->options->missing.is_marked || (mixes_pixels && filter_border(filter) == BORDER_IGNORE);
    stage->brightens = gain.factor > 1.001;
    stage->alpha = resolve_alpha(draft, draft->options->alpha, gain);
    draft->has_masks = has_holes && mixes_pixels && filter_averages(filter);
    if (has_holes && !draft->has_masks && stage->alpha == ALPHA_WEIGHTED) {
        stage->alpha = ALPHA_KEEP;
    }
    draft->is_negated = draft->has_masks && gain.factor < 0;
    filter->modifiers.divisor *= draft->is_negated ? -1 : 1;
    return filter->kind->build(draft, error) && (!has_holes || holes_complete(draft, error));
}

bool draft_stage(Stage *stage, const StageOptions *options, int64_t *magnitude, Error *error) {
    const Filter *given = stage->filter;
    Filter filter = *given;
    filter.modifiers.has_bias |= options->centre != 0;
    filter.modifiers.bias = (filter.modifiers.bias + options->centre) * options->level;
    filter.kernel.bias *= options->level;
    filter.threshold *= options->level;
    const bool is_data = options->result == RESULT_PICTURE && stage->in.maxval == 0;
    Draft draft = {stage, options,
                   .request = {.filter = &filter,
                               .shape = {.sample_bound = sample_bound(&stage->in, *magnitude)},
                               .result = is_data ? RESULT_DATA : options->result,
                               .type = options->type,
                               .in_doubles = options->in_doubles,
                               .in_singles = options->in_singles,
                               .gaussian = filter_gaussian(&filter, 0)}};
    stage->filter = &filter;
    const bool built = build(&draft, &filter, error);
    ending_classify(&stage->ending);
    stage->filter = given;
    *magnitude = draft.magnitude;
    return built;
}
