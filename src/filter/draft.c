#include "filter/draft.h"

#include "core/memory.h"

static bool fit_window(Draft *draft, const PlanOptions *last, Error *error) {
    const Filter *filter = draft->stage->filter;
    Pass *shape = &draft->request.shape;
    shape->in = shape->out = draft->stage->in;
    const Window window = filter_window(filter);
    shape->width = window.width;
    shape->height = window.height;
    shape->left = window.left;
    shape->top = window.top;
    shape->dilation = window.dilation;
    shape->border = window.border;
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
    if (last && last->crop.width) {
        if (last->crop.width > shape->out.width || last->crop.height > shape->out.height) {
            return FAIL(error, "--crop %dx%d is larger than the %dx%d result", last->crop.width,
                        last->crop.height, shape->out.width, shape->out.height);
        }
        shape->out.width = last->crop.width;
        shape->out.height = last->crop.height;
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

static AlphaMode resolve_alpha(const Draft *draft, AlphaMode wanted, double gain, bool nonnegative) {
    const Filter *filter = draft->stage->filter;
    if (!draft->request.shape.out.has_alpha || wanted == ALPHA_INDEPENDENT) {
        return ALPHA_INDEPENDENT;
    }
    if (filter->kind->always_averages) {
        return wanted == ALPHA_KEEP || draft->stage->in.maxval == 0 ? ALPHA_KEEP : ALPHA_WEIGHTED;
    }
    /* Weighting divides by the filtered alpha, which means something for averages only. */
    const bool can_weight =
        gain > 0 && filter_bias(filter) == 0 && !filter->modifiers.absolute && draft->stage->in.maxval > 0;
    /* Printed weights seldom sum to just 1. Within this margin an opaque 8-bit pixel stays opaque. */
    const bool is_average = nonnegative && fabs(gain - 1) < 1.5e-3;
    return can_weight && (wanted == ALPHA_WEIGHTED || (wanted == ALPHA_AUTO && is_average)) ? ALPHA_WEIGHTED
                                                                                            : ALPHA_KEEP;
}

static bool add_convolution(Draft *draft, Weigher *weigh, const LinearRequest *request, Error *error) {
    draft->added = (Linear){0};
    const bool built = weigh(request, &draft->added, error);
    draft->stage->convolutions[draft->stage->convolution_count++] = draft->added.convolution;
    draft->stage->exact = draft->added.exact;
    return built;
}

Pointwise *draft_close(Draft *draft, PointOperation operation) {
    Stage *stage = draft->stage;
    const LinearRequest *request = &draft->request;
    const Modifiers *modifiers = &stage->filter->modifiers;
    const bool from_floats = sample_is_float(stage->in.type);
    stage->out = request->shape.out;
    stage->out.type = from_floats && request->in_doubles ? IMGCONV_F64 : stage->in.type;
    if (request->result != RESULT_PICTURE) {
        const bool typed =
            request->result == RESULT_TYPED && (!from_floats || sample_is_float(request->type));
        stage->out.type = typed ? request->type : from_floats ? stage->out.type : IMGCONV_F64;
        stage->out.maxval = 0;
    }
    /* The sign goes after the division, but a finish drops it first. */
    const double divisor = filter_divisor(stage->filter);
    stage->after = (Pointwise){.operation = operation,
                               .source = stage->in,
                               .out = stage->out,
                               .sum_type = last_pass(&stage->convolutions[0])->out.type,
                               .source_x = draft->source_x,
                               .source_y = draft->source_y,
                               .keep_alpha = stage->alpha == ALPHA_KEEP,
                               .gain = 1,
                               .finish = {.absolute = modifiers->absolute,
                                          .divisor = 1,
                                          .real_divisor = modifiers->absolute ? fabs(divisor) : divisor,
                                          .real_bias = modifiers->bias}};
    finish_set_range(&stage->after.finish, &stage->out);
    return &stage->after;
}

bool draft_sums(Draft *draft, Weigher *weigh, Error *error) {
    Stage *stage = draft->stage;
    LinearRequest request = draft->request;
    request.gives_sums = true;
    request.weights_alpha = stage->alpha == ALPHA_WEIGHTED;
    if (!request.weights_alpha) {
        return add_convolution(draft, weigh, &request, error);
    }
    ImageFormat *premultiplied = &request.shape.in;
    if (!sample_is_float(stage->in.type)) {
        request.shape.sample_bound *= stage->in.maxval;
        premultiplied->type = request.shape.sample_bound <= UINT16_MAX ? IMGCONV_U16 : IMGCONV_I64;
        premultiplied->maxval = (int)MIN(request.shape.sample_bound, UINT16_MAX);
    } else if (request.in_doubles) {
        premultiplied->type = IMGCONV_F64;
    }
    if (!add_convolution(draft, weigh, &request, error)) {
        return false;
    }
    /* Where sums are rounded, alpha is scaled up like the colours so that it keeps as many digits. */
    const int64_t gain = draft->added.exact || draft->added.convolution.dense.whole ? 1 : stage->in.maxval;
    stage->before =
        (Pointwise){.operation = POINT_PREMULTIPLY, .source = stage->in, .out = *premultiplied, .gain = gain};
    return true;
}

static bool draft_weighted(Draft *draft, Weigher *weigh, Error *error) {
    if (!draft_sums(draft, weigh, error)) {
        return false;
    }
    Pointwise *after = draft_close(draft, POINT_UNPREMULTIPLY);
    after->gain = draft->stage->before.gain;
    after->finish.divisor = draft->added.sum_gain * after->gain;
    after->finish.offset = after->finish.divisor / 2;
    after->finish.real_divisor = (double)after->finish.divisor;
    return true;
}

bool draft_linear(Draft *draft, Weigher *weigh, Error *error) {
    if (draft->stage->alpha == ALPHA_WEIGHTED) {
        return draft_weighted(draft, weigh, error);
    }
    if (!add_convolution(draft, weigh, &draft->request, error)) {
        return false;
    }
    Convolution *convolution = &draft->stage->convolutions[0];
    convolution->keep_alpha = draft->stage->alpha == ALPHA_KEEP;
    convolution->alpha_x = draft->source_x;
    convolution->alpha_y = draft->source_y;
    draft->stage->out = last_pass(convolution)->out;
    draft->magnitude = draft->added.magnitude;
    return true;
}

static int64_t sample_bound(const ImageFormat *format, int64_t magnitude) {
    switch (format->type) {
    case IMGCONV_U8: return format->maxval ? format->maxval : magnitude ? magnitude : UINT8_MAX;
    case IMGCONV_U16: return format->maxval ? format->maxval : magnitude ? magnitude : UINT16_MAX;
    case IMGCONV_I32: return magnitude ? magnitude : -(int64_t)INT32_MIN;
    default: return magnitude ? magnitude : INT64_MAX;
    }
}

bool draft_stage(Stage *stage, const PlanOptions *options, bool is_last, int64_t *magnitude, Error *error) {
    const Filter *filter = stage->filter;
    const bool as_data = is_last && options->as_data;
    Draft draft = {
        .stage = stage,
        .request = {.filter = filter,
                    .shape = {.sample_bound = sample_bound(&stage->in, *magnitude)},
                    .result = as_data && options->has_type       ? RESULT_TYPED
                              : as_data || stage->in.maxval == 0 ? RESULT_DATA
                                                                 : RESULT_PICTURE,
                    .type = options->type,
                    .in_doubles = options->as_data && options->has_type && options->type == IMGCONV_F64}};
    if (!fit_window(&draft, is_last ? options : NULL, error)) {
        return false;
    }
    stage->window = pass_window(&draft.request.shape);
    bool nonnegative;
    const double gain = filter->kind->gain(filter, &nonnegative);
    stage->brightens = gain > 1.001 && draft.request.result == RESULT_PICTURE;
    stage->alpha = resolve_alpha(&draft, options->alpha, gain, nonnegative);
    const bool built = filter->kind->build(&draft, error);
    *magnitude = draft.magnitude;
    return built;
}
