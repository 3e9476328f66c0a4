#include "filter/plan.h"

#include <stdlib.h>

#include "core/memory.h"
#include "filter/gain.h"
#include "filter/linear.h"
#include "filter/weights.h"

/* A stage while it is being built. */
typedef struct {
    Stage *stage;
    LinearRequest request;
    int source_x, source_y; /* the input pixel under output pixel 0,0 */
    int64_t magnitude;      /* bound on the stage's integer results */
} Draft;

static int anchor_on_axis(const Filter *filter, int given, int from_file, int side) {
    if (filter->modifiers.has_anchor) {
        return given;
    }
    if (filter->kind == FILTER_KERNEL && from_file >= 0) {
        return filter->modifiers.flip ? side - 1 - from_file : from_file;
    }
    return side / 2;
}

static bool fit_window(Draft *draft, const PlanOptions *last, Error *error) {
    const Filter *filter = draft->stage->filter;
    Pass *shape = &draft->request.shape;
    shape->in = shape->out = draft->stage->in;
    shape->width = filter_width(filter);
    shape->height = filter_height(filter);
    shape->dilation = MAX(filter->modifiers.dilation, 1);
    shape->border = filter_border(filter);
    shape->left = shape->dilation *
                  anchor_on_axis(filter, filter->modifiers.anchor_x, filter->kernel.anchor_x, shape->width);
    shape->top = shape->dilation *
                 anchor_on_axis(filter, filter->modifiers.anchor_y, filter->kernel.anchor_y, shape->height);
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
    if (last && last->crop_width) {
        if (last->crop_width > shape->out.width || last->crop_height > shape->out.height) {
            return FAIL(error, "--crop %dx%d is larger than the %dx%d result", last->crop_width,
                        last->crop_height, shape->out.width, shape->out.height);
        }
        shape->out.width = last->crop_width;
        shape->out.height = last->crop_height;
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
    if (filter->kind == FILTER_UNSHARP) { /* whose Gaussian is an average, whatever the modifiers */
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

static bool add_convolution(Draft *draft, const LinearRequest *request, Linear *linear, Error *error) {
    if (!linear_build(request, linear, error)) {
        return false;
    }
    draft->stage->convolutions[draft->stage->convolution_count++] = linear->convolution;
    draft->stage->exact = linear->exact;
    return true;
}

/* Sets up the step that turns the last convolution's sums into the stage's output. */
static Pointwise *add_closing_step(Draft *draft, PointOperation operation) {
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
    const double divisor = modifiers->absolute ? fabs(modifiers->divisor) : modifiers->divisor;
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
                                          .real_divisor = divisor != 0 ? divisor : 1,
                                          .real_bias = modifiers->bias}};
    finish_set_range(&stage->after.finish, &stage->out);
    return &stage->after;
}

static bool build_plain(Draft *draft, Error *error) {
    Linear linear;
    if (!add_convolution(draft, &draft->request, &linear, error)) {
        return false;
    }
    Convolution *convolution = &draft->stage->convolutions[0];
    convolution->keep_alpha = draft->stage->alpha == ALPHA_KEEP;
    convolution->alpha_x = draft->source_x;
    convolution->alpha_y = draft->source_y;
    draft->stage->out = last_pass(convolution)->out;
    draft->magnitude = linear.magnitude;
    return true;
}

/* Adds the step that multiplies by alpha, and the convolution of its products. */
static bool add_weighted_convolution(Draft *draft, LinearRequest request, Linear *linear, Error *error) {
    Stage *stage = draft->stage;
    ImageFormat *premultiplied = &request.shape.in;
    if (!sample_is_float(stage->in.type)) {
        request.shape.sample_bound *= stage->in.maxval;
        premultiplied->type = request.shape.sample_bound <= UINT16_MAX ? IMGCONV_U16 : IMGCONV_I64;
        premultiplied->maxval = (int)MIN(request.shape.sample_bound, UINT16_MAX);
    } else if (request.in_doubles) {
        premultiplied->type = IMGCONV_F64;
    }
    request.gives_sums = request.weights_alpha = true;
    if (!add_convolution(draft, &request, linear, error)) {
        return false;
    }
    /* Where sums are rounded, alpha is scaled up like the colours so that it keeps as many digits. */
    const int64_t gain = linear->exact || linear->convolution.has_dense ? 1 : stage->in.maxval;
    stage->before =
        (Pointwise){.operation = POINT_PREMULTIPLY, .source = stage->in, .out = *premultiplied, .gain = gain};
    return true;
}

static bool build_alpha_weighted(Draft *draft, Error *error) {
    Linear linear;
    if (!add_weighted_convolution(draft, draft->request, &linear, error)) {
        return false;
    }
    const int64_t gain = draft->stage->before.gain;
    Pointwise *after = add_closing_step(draft, POINT_UNPREMULTIPLY);
    after->gain = gain;
    after->finish.divisor = linear.sum_gain * gain;
    after->finish.offset = after->finish.divisor / 2;
    after->finish.real_divisor = (double)after->finish.divisor;
    return true;
}

static bool build_unsharp(Draft *draft, Error *error) {
    const Filter *filter = draft->stage->filter;
    LinearRequest request = draft->request;
    const double divisor = filter->modifiers.divisor;
    request.magnification = fabs(filter->amount / (divisor != 0 ? divisor : 1));
    request.gives_sums = true;
    const bool weighted = draft->stage->alpha == ALPHA_WEIGHTED;
    Linear linear;
    if (!(weighted ? add_weighted_convolution(draft, request, &linear, error)
                   : add_convolution(draft, &request, &linear, error))) {
        return false;
    }
    Pointwise *after = add_closing_step(draft, POINT_UNSHARP);
    after->gain = weighted ? draft->stage->before.gain : linear.sum_gain;
    after->weights_alpha = weighted;
    after->keep_alpha = after->keep_alpha || weighted;
    after->amount = filter->amount;
    after->threshold = filter->threshold;
    return true;
}

static bool build_sobel(Draft *draft, Error *error) {
    double gradients[2][9] = {{-1, 0, 1, -2, 0, 2, -1, 0, 1}, {-1, -2, -1, 0, 0, 0, 1, 2, 1}};
    for (int i = 0; i < 2; i++) {
        const Filter gradient = {.kind = FILTER_KERNEL,
                                 .name = draft->stage->filter->name,
                                 .kernel = {.width = 3, .height = 3, .weights = gradients[i], .divisor = 1}};
        LinearRequest request = draft->request;
        request.filter = &gradient;
        request.gives_sums = true;
        Linear linear;
        if (!add_convolution(draft, &request, &linear, error)) {
            return false;
        }
    }
    add_closing_step(draft, POINT_MAGNITUDE);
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

static bool build_stage(Stage *stage, const PlanOptions *options, bool is_last, int64_t *magnitude,
                        Error *error) {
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
    bool nonnegative;
    const double gain = filter_gain(filter, &nonnegative);
    stage->brightens = gain > 1.001 && draft.request.result == RESULT_PICTURE;
    stage->alpha = resolve_alpha(&draft, options->alpha, gain, nonnegative);
    const bool built = filter->kind == FILTER_SOBEL     ? build_sobel(&draft, error)
                       : filter->kind == FILTER_UNSHARP ? build_unsharp(&draft, error)
                       : stage->alpha == ALPHA_WEIGHTED ? build_alpha_weighted(&draft, error)
                                                        : build_plain(&draft, error);
    *magnitude = draft.magnitude;
    return built;
}

bool plan_create(Plan *plan, const Filter *filters, int count, const ImageFormat *in, int64_t magnitude,
                 const PlanOptions *options, Error *error) {
    *plan = (Plan){.in = *in, .out = *in, .stages = allocate_zeroed((size_t)count, sizeof(Stage), error)};
    if (!plan->stages) {
        return false;
    }
    while (plan->count < count) {
        Stage *stage = &plan->stages[plan->count];
        stage->filter = &filters[plan->count++];
        stage->in = plan->out;
        if (!build_stage(stage, options, plan->count == count, &magnitude, error)) {
            plan_free(plan);
            return false;
        }
        plan->out = stage->out;
    }
    return true;
}

void plan_free(Plan *plan) {
    for (int i = 0; i < plan->count; i++) {
        for (int j = 0; j < plan->stages[i].convolution_count; j++) {
            convolution_free(&plan->stages[i].convolutions[j]);
        }
    }
    free(plan->stages);
    *plan = (Plan){0};
}

static const Pass *vertical_pass(const Stage *stage) {
    return last_pass(&stage->convolutions[0]);
}

Rows stage_input_rows(const Stage *stage, Rows out) {
    const Pass *pass = vertical_pass(stage);
    const int wrapped = out.first + out.count - stage->out.height;
    if (wrapped <= 0 || pass->border == BORDER_WRAP) {
        return pass_input_rows(pass, out.first, out.count);
    }
    const Rows bottom = pass_input_rows(pass, out.first, out.count - wrapped);
    const int count = bottom.count + pass_input_rows(pass, 0, wrapped).count;
    return count < stage->in.height ? (Rows){.first = bottom.first, .count = count}
                                    : (Rows){.count = stage->in.height};
}

Rows plan_input_rows(const Plan *plan, int from_stage, Rows out) {
    Rows rows = {.first = out.first, .count = out.count};
    for (int i = plan->count - 1; i >= from_stage; i--) {
        rows = stage_input_rows(&plan->stages[i], rows);
    }
    return rows;
}

int plan_halo_rows(const Plan *plan) {
    int64_t rows = 0;
    for (int i = 0; i < plan->count; i++) {
        const Pass *pass = vertical_pass(&plan->stages[i]);
        rows += (int64_t)(pass->height - 1) * pass->dilation;
    }
    return (int)MIN(rows, plan->in.height);
}

bool plan_wraps(const Plan *plan) {
    for (int i = 0; i < plan->count; i++) {
        if (vertical_pass(&plan->stages[i])->border == BORDER_WRAP) {
            return true;
        }
    }
    return false;
}
