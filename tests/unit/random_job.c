#include "random_job.h"

#include <stdlib.h>
#include <string.h>

#include "backend/table.h"
#include "check.h"
#include "core/memory.h"
#include "filter/weights.h"

/* Keeps the reference quick: multiply-adds per job. */
static const double WORK_LIMIT = 1.2e7;

Error setup_error;

void *must(void *pointer) {
    if (!pointer) {
        printf("cannot set the test up: %s\n", setup_error.message);
        exit(1);
    }
    return pointer;
}

#define PICK(state, ...)                                                                                     \
    pick(state, (const int[]){__VA_ARGS__}, sizeof((const int[]){__VA_ARGS__}) / sizeof(int))

static int pick(uint64_t *state, const int *choices, size_t count) {
    return choices[random_between(state, 0, (int)count - 1)];
}

static bool one_in(uint64_t *state, int odds) {
    return random_between(state, 1, odds) == 1;
}

static int up_to(uint64_t *state, int most) {
    return one_in(state, 4) ? most : random_between(state, 1, most);
}

static ImageFormat random_format(uint64_t *state, int64_t *magnitude) {
    ImageFormat format = {.width = up_to(state, PICK(state, 1, 3, 17, 64, 130, 256, 700, 1400))};
    format.height = up_to(state, PICK(state, 1, 4, 33, 70, 150, 330));
    format.channels = PICK(state, 1, 1, 2, 3, 3, 3, 4, 4, 5);
    format.type = (SampleType)PICK(state, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 3, 4, 4, 5, 6, 6, 7, 8);
    const bool is_matrix = one_in(state, 8) || sample_is_signed_whole(format.type);
    const int white = format.type == IMGCONV_U8    ? PICK(state, 255, 255, 255, 255, 255, 100, 1)
                      : format.type == IMGCONV_U16 ? PICK(state, 65535, 65535, 1023, 256)
                                                   : 1;
    format.maxval = is_matrix ? 0 : white;
    format.has_alpha = !is_matrix && format.channels % 2 == 0 && !one_in(state, 4);
    *magnitude = format.type == IMGCONV_I16   ? -INT16_MIN
                 : format.type == IMGCONV_I32 ? PICK(state, 300, 100000, INT32_MAX)
                 : format.type == IMGCONV_I64 ? (int64_t)1 << PICK(state, 10, 33, 40)
                                              : white;
    return format;
}

/* Extremes come singly and in whole rows, so that sums reach their bounds. Some pictures have clear patches.
 */
static void fill_image(const ImageFormat *format, int64_t magnitude, const Rows *image, uint64_t *state) {
    const bool is_signed = format->type >= IMGCONV_I32 && format->maxval == 0;
    const int style = random_between(state, 0, 3);
    for (int y = 0; y < format->height; y++) {
        uint8_t *row = row_at(image, y, format->height);
        for (size_t i = 0; i < row_samples(format); i++) {
            double level = random_bits(state) / (double)UINT32_MAX;
            level = style == 0 && y % 64 < 48 ? 1 : style == 1 && one_in(state, 2) ? round(level) : level;
            const bool is_alpha = format->has_alpha && (int)i % format->channels == format->channels - 1;
            level = style == 2 && is_alpha && y % 24 < 14 && i % 400 < 300 ? 0 : level;
            level = is_signed ? 2 * level - 1 : level;
            if (sample_is_float(format->type)) {
                /* Dividing by an alpha near zero would magnify rounding past any fixed tolerance. */
                store_real(row, format->type, i, format->has_alpha ? 0.5 + level / 2 : level);
            } else {
                store_whole(row, format->type, i,
                            MIN(llround(level * (double)magnitude), sample_traits(format->type).high));
            }
        }
    }
}

static void fill_weights(KernelData *kernel, uint64_t *state) {
    const int top = PICK(state, 1, 4, 30, 127, 127, 127, 128, 255, 4000, 32767, 32767, 65535, 3000000);
    const int bottom = PICK(state, 0, -top / 4, -top / 4, -top, -top - 1);
    const int style = random_between(state, 0, 9), plane = kernel->width * kernel->height;
    const bool inexact = one_in(state, 6), separable = style <= 1 && !kernel->outputs;
    double factors[2 * MAX_KERNEL_SIDE];
    for (int i = 0; i < kernel->width + kernel->height; i++) {
        factors[i] = random_between(state, -(int)sqrt(-bottom), (int)sqrt(top)) +
                     (inexact ? random_bits(state) * 0x1p-32 : 0);
    }
    for (size_t i = 0; i < kernel_weight_count(kernel); i++) {
        const int column = (int)i % kernel->width, row = (int)i % plane / kernel->width;
        double weight = random_between(state, bottom, top) + (inexact ? random_bits(state) * 0x1p-32 : 0);
        weight = style == 2                        ? PICK(state, top, top, top, bottom)
                 : style == 3 && !one_in(state, 4) ? 0
                                                   : weight;
        kernel->weights[i] = separable ? factors[column] * factors[kernel->width + row] : weight;
    }
}

static KernelData random_kernel(uint64_t *state, int bank_inputs) {
    const int side = PICK(state, 1, 2, 3, 3, 3, 4, 5, 5, 5, 7, 9, 11, 11, 13, 17, 31, 63, 101, 150);
    KernelData kernel = {.width = side, .height = side, .divisor = 1, .anchor_x = -1, .anchor_y = -1};
    if (one_in(state, 3)) {
        kernel.width = up_to(state, side + 2);
        kernel.height = up_to(state, one_in(state, 8) ? 300 : side + 2);
    }
    if (bank_inputs) {
        kernel.inputs = bank_inputs;
        kernel.outputs = PICK(state, 1, 2, 3, 7, 16, 64, 70);
    }
    kernel.weights = must(allocate(kernel_weight_count(&kernel), sizeof(double), &setup_error));
    fill_weights(&kernel, state);
    return kernel;
}

static const FilterKind *kind_named(const char *name) {
    int i = 0;
    while (strcmp(filter_kind_at(i)->option.name, name) != 0) {
        i++;
    }
    return filter_kind_at(i);
}

static Filter random_filter(uint64_t *state, int channels) {
    static char name[] = "a random filter";
    static const char *const kinds[] = {"blur", "kernel", "gaussian", "unsharp", "sobel"};
    Filter filter = {.name = name,
                     .kind =
                         kind_named(kinds[PICK(state, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4)])};
    filter.radius = filter.kind == kind_named("sobel")
                        ? 1
                        : up_to(state, PICK(state, 1, 2, 3, 7, 9, 31, 70, 140, 400)) - one_in(state, 8);
    filter.sigma = MAX(filter.radius, 0.5) / PICK(state, 3, 3, 3, 1, 12);
    filter.amount = PICK(state, 10, 10, 7, 35) / 10.0;
    Modifiers *modifiers = &filter.modifiers;
    if (filter.kind == kind_named("kernel")) {
        filter.kernel = random_kernel(state, one_in(state, 10) ? channels : 0);
        modifiers->normalize = !one_in(state, 4);
    }
    modifiers->has_border = true;
    modifiers->border = (Border)random_between(state, 0, BORDER_VALID);
    modifiers->dilation = one_in(state, 6) ? PICK(state, 2, 2, 3, 7, 90) : 1;
    modifiers->divisor = one_in(state, 8) ? PICK(state, 1, 2, 3, -7, 255, 4096, 65537, 1 << 23, 99999989) : 0;
    modifiers->absolute = one_in(state, 10);
    modifiers->flip = one_in(state, 4);
    modifiers->has_bias = one_in(state, 8);
    modifiers->bias = modifiers->has_bias ? PICK(state, 256, -21, 1) / 2.0 : 0;
    modifiers->has_anchor = one_in(state, 5);
    modifiers->anchor_x = up_to(state, filter_width(&filter)) - 1;
    modifiers->anchor_y = random_between(state, 0, filter_height(&filter) - 1);
    return filter;
}

/* Turns a filter into one of those that measure, or gives it their modifiers. */
static void make_measuring(Filter *filter, uint64_t *state) {
    static const char *const kinds[] = {"gaussian", "log", "dog", "highpass"};
    Modifiers *modifiers = &filter->modifiers;
    if (!one_in(state, 3)) {
        free(filter->kernel.weights);
        *filter = (Filter){kind_named(kinds[PICK(state, 0, 0, 0, 0, 1, 2, 3)]), filter->name,
                           .reach = BLUR_REACH, .modifiers = *modifiers};
        filter->sigma = PICK(state, 5, 10, 13, 20, 20, 20, 26, 40, 100, 260) / 10.0;
        filter->second_sigma =
            filter->kind == kind_named("dog") ? filter->sigma * PICK(state, 0, 5, 8, 16) / 10 : 0;
        modifiers->normalize = false;
        modifiers->has_derivative = filter->kind == kind_named("gaussian") && one_in(state, 3);
    }
    modifiers->has_sigma_y = modifiers->has_radius_y = one_in(state, 4);
    modifiers->sigma_y = filter->sigma * PICK(state, 0, 1, 3) / 2;
    modifiers->radius_y = random_between(state, 0, 9);
    modifiers->orders[0] = random_between(state, 0, 2);
    modifiers->orders[1] = random_between(state, 0, 2);
    modifiers_keep(modifiers, filter->kind->takes);
    modifiers->border = filter_averages(filter) && one_in(state, 3) ? BORDER_IGNORE : modifiers->border;
    modifiers->anchor_x %= filter_width(filter);
    modifiers->anchor_y %= filter_height(filter);
}

static void choose_meaning(const ImageFormat *format, PlanOptions *options, uint64_t *state) {
    const double marks[] = {0, 0, format->maxval, 1, -9999, NAN, NAN};
    options->has_no_data = one_in(state, 2);
    options->no_data = marks[random_between(state, 0, sample_is_unsigned(format->type) ? 3 : 6)];
    options->fills = one_in(state, 4);
    options->in_linear_light =
        sample_is_unsigned(format->type) && one_in(state, options->has_no_data ? 12 : 3);
    options->unrounded = one_in(state, 4);
}

/* None, a few far apart, a patch, or so many that valid samples are rare. */
static void punch_holes(const RandomJob *job, uint64_t *state) {
    const ImageFormat *format = &job->plan.in;
    const double mark = job->plan.in_mark;
    const int style = random_between(state, 0, 4), odds = PICK(state, 200, 20000);
    for (int y = 0; y < format->height; y++) {
        uint8_t *row = row_at(&job->image, y, format->height);
        for (size_t i = 0; i < row_samples(format); i++) {
            const bool is_hole = style == 3   ? y % 90 > 50 && i % 900 < 300
                                 : style == 4 ? !one_in(state, 20)
                                              : style > 0 && one_in(state, odds);
            const bool is_alpha = format->has_alpha && (int)i % format->channels == format->channels - 1;
            if (!is_alpha && (is_hole || load_real(row, format->type, i) == mark)) {
                store_exactly(row, format->type, i, is_hole ? mark : mark == 0 && format->maxval);
            }
        }
    }
}

static double plan_work(const Plan *plan) {
    double work = 0;
    for (int i = 0; i < plan->count; i++) {
        const Convolution *convolution = plan->stages[i].convolutions;
        const Pass *first = first_pass(convolution), *last = last_pass(convolution);
        const int copies = plan->stages[i].convolution_count > 2 ? 2 : 1;
        const double taps = convolution->has_dense ? (double)first->width * first->height
                                                   : convolution->across.width + convolution->down.height;
        work += copies * (taps + 8) * (first->bank ? first->in.channels : 1) *
                (double)row_samples(&last->out) * first->in.height;
    }
    return work;
}

/* A share of sum |w x|, with every |x| at its bound. */
static double float_tolerance(const Plan *plan, int64_t magnitude) {
    const Stage *stage = plan->stages;
    const Pass *first = first_pass(stage->convolutions), *last = last_pass(stage->convolutions);
    if (!first->real) {
        return 0;
    }
    double bound = (double)magnitude * weights_magnitude(last->real, pass_weight_count(last)) /
                   (last->bank ? last->out.channels : 1);
    bound *= first == last ? 1 : MAX(weights_magnitude(first->real, pass_weight_count(first)), 1);
    bound = stage->ending.kind == END_PLAIN ? bound : 8 * MAX(bound, (double)magnitude);
    const bool single = first->out.type == IMGCONV_F32 || sample_summed_as(plan->in.type) == IMGCONV_F32 ||
                        sample_summed_as(plan->out.type) == IMGCONV_F32;
    return (single ? 1e-5 : 1e-12) * (bound + fabs(stage->filter->modifiers.bias)) + 1e-300;
}

/* Filtering a float sum again, encoding it, or keeping its rounded value off a mark has no simple tolerance.
 */
static bool is_comparable(const Plan *plan) {
    for (int i = 0; i < plan->count; i++) {
        const Stage *stage = &plan->stages[i];
        const bool only_converts = plan->count == 1 || (i == 0 && plan->count == 2 && !stage[1].filter &&
                                                        stage[1].load.conversion.curve == CURVE_NONE);
        const bool encodes =
            stage->ending.kind == END_CONVERT && stage->ending.conversion.curve != CURVE_NONE;
        if (first_pass(stage->convolutions)->real &&
            (!only_converts || encodes ||
             (!sample_is_float(plan->out.type) && (plan->out.maxval || plan->is_marked)))) {
            return false;
        }
    }
    return true;
}

static void describe(RandomJob *job) {
    const ImageFormat *in = &job->plan.in;
    int used = snprintf(job->description, sizeof job->description, "%dx%dx%d %s max %d", in->width,
                        in->height, in->channels, sample_type_name(in->type), in->maxval);
    for (int i = 0; i < job->plan.count; i++) {
        const Stage *stage = &job->plan.stages[i];
        if (!stage->filter) {
            continue;
        }
        const Pass *first = first_pass(stage->convolutions);
        used += snprintf(job->description + used, sizeof job->description - (size_t)used,
                         " | %s%s %dx%d at %d,%d d%d %s w%lld alpha %d step %d masks %d to %s",
                         stage->filter->kind->option.name, first->bank ? " bank" : "", stage->window.width,
                         stage->window.height, stage->window.left, stage->window.top, first->dilation,
                         border_name(first->border), (long long)first->weight_bound, stage->alpha,
                         stage->ending.kind, stage->ending.mask.count, sample_type_name(stage->out.type));
    }
}

/* Blurs of RGBA8 that are weighted by alpha have kernels of their own, which chance alone would seldom reach.
 */
static void make_translucent(ImageFormat *format, int64_t *magnitude, uint64_t *state) {
    *magnitude = PICK(state, 255, 255, 255, 100);
    *format = (ImageFormat){format->width, format->height, 4, IMGCONV_U8, (int)*magnitude, true};
}

static void make_blur(Filter *filter) {
    for (size_t i = 0; filter->kernel.weights && i < kernel_weight_count(&filter->kernel); i++) {
        filter->kernel.weights[i] = fabs(filter->kernel.weights[i]);
    }
    Modifiers *modifiers = &filter->modifiers;
    modifiers->normalize = filter->kernel.weights != NULL;
    modifiers->absolute = modifiers->has_bias = false;
    modifiers->divisor = modifiers->bias = 0;
}

typedef enum { ANYTHING, TRANSLUCENT_BLUR, MEASURING, USUAL_MEASURING } Flavour;

/* One filter on a picture, as the fused kernels take it. */
static void make_usual(RandomJob *job, uint64_t *state) {
    Filter *filter = job->filters;
    filter->modifiers.dilation = one_in(state, 8) ? 2 : 1;
    filter->modifiers.divisor = 0;
    job->options.as_data &= job->options.has_type;
    job->options.fills = false;
    job->options.no_data = job->options.no_data == 1 ? 0 : job->options.no_data;
    job->options.has_no_data = filter_averages(filter) && !filter->kind->blend && !one_in(state, 3);
    job->options.in_linear_light &= !job->options.has_no_data;
}

static bool try_job(RandomJob *job, Flavour flavour, uint64_t *state, int64_t *magnitude) {
    const bool translucent_blur = flavour == TRANSLUCENT_BLUR, measures = flavour >= MEASURING;
    ImageFormat format = random_format(state, magnitude);
    if (flavour == USUAL_MEASURING) {
        format.type = (SampleType)PICK(state, IMGCONV_U8, IMGCONV_U8, IMGCONV_U16, IMGCONV_U16, IMGCONV_F32,
                                       IMGCONV_I16, IMGCONV_F16);
        format.maxval = sample_white(format.type);
        *magnitude = format.maxval ? format.maxval : -INT16_MIN;
        format.has_alpha = false;
    }
    if (translucent_blur) {
        make_translucent(&format, magnitude, state);
    }
    *job =
        (RandomJob){.filter_count = flavour == USUAL_MEASURING ? 1 : PICK(state, 1, 1, 1, 1, 1, 1, 1, 2, 3)};
    for (int i = 0; i < job->filter_count; i++) {
        job->filters[i] = random_filter(state, format.channels);
        job->filters[i].threshold = sample_is_float(format.type) || !format.maxval ? 0 : PICK(state, 0, 0, 4);
        if (translucent_blur) {
            make_blur(&job->filters[i]);
        }
        if (measures) {
            if (one_in(state, 2)) {
                make_blur(&job->filters[i]);
            }
            make_measuring(&job->filters[i], state);
        }
    }
    PlanOptions options = {.alpha = one_in(state, 3) ? (AlphaMode)random_between(state, 1, 3) : ALPHA_AUTO};
    options.alpha =
        options.alpha == ALPHA_WEIGHTED && sample_is_float(format.type) ? ALPHA_AUTO : options.alpha;
    options.as_data = one_in(state, 3);
    options.has_type = options.as_data ? !one_in(state, 4) : sample_is_half(format.type);
    options.type =
        options.as_data ? (SampleType)random_between(state, IMGCONV_U8, IMGCONV_BF16) : format.type;
    if (one_in(state, 10)) {
        options.crop.width = up_to(state, format.width);
        options.crop.height = up_to(state, format.height);
    }
    if (measures) {
        choose_meaning(&format, &options, state);
    }
    job->options = options;
    job->magnitude = *magnitude;
    if (flavour == USUAL_MEASURING) {
        make_usual(job, state);
    }
    Error error;
    return plan_create(&job->plan, job->filters, job->filter_count, &format, *magnitude, &job->options,
                       &error) &&
           plan_work(&job->plan) <= WORK_LIMIT && is_comparable(&job->plan);
}

/* Gives a planned job its image, tolerance and description. */
static void complete_job(RandomJob *job, uint64_t *state) {
    const ImageFormat *format = &job->plan.in;
    job->image =
        (Rows){must(allocate(image_bytes(format), 1, &setup_error)), row_bytes(format), 0, format->height};
    fill_image(format, job->magnitude, &job->image, state);
    if (job->plan.is_marked) {
        punch_holes(job, state);
    }
    job->tolerance = float_tolerance(&job->plan, job->magnitude);
    describe(job);
}

/* Two blurs, not rounded in between, of a picture in a wider type whose holes lie one level above white. A
 * masked TIFF is filtered so. Its doubles are nudged off the ties, so every back end gives the same bytes. */
static void create_masked_chain(RandomJob *job, uint64_t *state) {
    static char name[] = "a blur of a masked picture";
    const bool is_deep = one_in(state, 2);
    const int white = is_deep ? UINT16_MAX : UINT8_MAX;
    const ImageFormat format = {up_to(state, 200), up_to(state, 90), PICK(state, 1, 3),
                                is_deep ? IMGCONV_I32 : IMGCONV_U16, .maxval = white};
    const Filter blur = {kind_named("blur"), name, .radius = 1,
                         .modifiers = {.has_border = true, .border = BORDER_REPLICATE}};
    *job = (RandomJob){{blur, blur},
                       2,
                       {.unrounded = true, .has_no_data = true, .mark_is_spare = true, .no_data = white + 1},
                       .magnitude = white};
    must(plan_create(&job->plan, job->filters, 2, &format, white, &job->options, &setup_error) ? job : NULL);
    complete_job(job, state);
}

void random_job_create(RandomJob *job, uint64_t seed) {
    static const Flavour flavours[8] = {
        [1] = USUAL_MEASURING, [2] = MEASURING, [5] = USUAL_MEASURING, [7] = TRANSLUCENT_BLUR};
    uint64_t state = seed * 0x9e3779b97f4a7c15u;
    if (seed % 64 == 3) {
        create_masked_chain(job, &state);
        return;
    }
    int64_t magnitude;
    while (!try_job(job, flavours[seed % COUNT_OF(flavours)], &state, &magnitude)) {
        random_job_free(job);
    }
    complete_job(job, &state);
}

bool random_job_create_everyday(RandomJob *job, int index) {
    static const struct {
        const char *kind;
        Modifiers modifiers;
        PlanOptions options;
        bool is_wide; /* enough for running sums, which then need a taller image */
        bool is_flat; /* one row of taps on a narrow image, so that a ring of doubles fits any card */
    } filters[EVERYDAY_FILTERS] = {
        {.kind = "gaussian"},
        {"gaussian", .options = {.has_no_data = true}},
        {"gaussian", .modifiers = {.has_border = true, .border = BORDER_IGNORE}},
        {"gaussian", .modifiers = {.has_derivative = true, .orders = {1, 0}}},
        {"gaussian", .is_wide = true},
        {.kind = "blur"},
        {"blur", .options = {.has_no_data = true}},
        {.kind = "unsharp"},
        {.kind = "log"},
        {.kind = "highpass"},
        {.kind = "sobel"},
        {"gaussian", .options = {.has_no_data = true, .fills = true}},
        {"gaussian", .options = {.has_no_data = true}, .is_flat = true},
        {"gaussian", .modifiers = {.has_border = true, .border = BORDER_IGNORE}, .is_flat = true},
        {"unsharp", .is_flat = true},
        {"highpass", .is_flat = true},
        {.kind = "kernel"}};
    static char name[] = "an everyday filter";
    static const int channel_counts[] = {1, 3, 4};
    static const double sigmas[] = {1, 2, 2.6};
    /* The first nine variants are the three channel counts in three sizes. The others each ask for a type. */
    const int which = index % EVERYDAY_FILTERS, variant = index / EVERYDAY_FILTERS / EVERYDAY_TYPES;
    const SampleType type = (SampleType)(index / EVERYDAY_FILTERS % EVERYDAY_TYPES);
    const bool is_wide = filters[which].is_wide;
    const ImageFormat format = {is_wide || filters[which].is_flat ? 8 : 70, is_wide ? 250 : 40,
                                channel_counts[variant % 3], type, .maxval = sample_white(type)};
    uint64_t state = (uint64_t)index + 1;
    *job =
        (RandomJob){{{kind_named(filters[which].kind), name, .sigma = is_wide ? 50 : sigmas[variant / 3 % 3],
                      .amount = 1, .modifiers = filters[which].modifiers}},
                    1,
                    filters[which].options,
                    .magnitude = format.maxval         ? format.maxval
                                 : type == IMGCONV_I16 ? -INT16_MIN
                                                       : INT32_MAX};
    job->filters->modifiers.has_sigma_y = filters[which].is_flat; /* of 0 */
    const bool is_box = job->filters->kind == kind_named("blur"),
               is_sobel = job->filters->kind == kind_named("sobel");
    job->filters->radius = is_box ? 1 + variant : is_sobel;
    job->filters->reach = is_box || is_sobel ? 0 : BLUR_REACH;
    job->options.as_data = job->options.has_type =
        variant >= 9 || sample_summed_as(type) != type || type == IMGCONV_I16;
    job->options.type = variant >= 9 ? (SampleType)(variant - 9) : type;
    job->options.marks_floats_with_nan = type % 2;
    job->options.no_data = type == IMGCONV_I16 && variant % 2 ? INT16_MIN : 0;
    if (job->filters->kind == kind_named("kernel")) {
        KernelData *bank = &job->filters->kernel;
        *bank = (KernelData){.width = 3,
                             .height = 3,
                             .inputs = format.channels,
                             .outputs = 2,
                             .divisor = 1,
                             .anchor_x = -1,
                             .anchor_y = -1};
        bank->weights = must(allocate(kernel_weight_count(bank), sizeof(double), &setup_error));
        fill_weights(bank, &state);
    }
    must(plan_create(&job->plan, job->filters, 1, &format, job->magnitude, &job->options, &setup_error)
             ? job
             : NULL);
    if (!is_comparable(&job->plan)) {
        random_job_free(job);
        return false;
    }
    complete_job(job, &state);
    return true;
}

void random_job_create_slope(RandomJob *job, uint64_t seed, bool is_flat) {
    static char name[] = "a random slope";
    uint64_t state = seed * 0x9e3779b97f4a7c15u;
    ImageFormat format = {.width = up_to(&state, PICK(&state, 3, 40, 300)),
                          .channels = PICK(&state, 1, 1, 3, 4, 9)};
    format.height = up_to(&state, format.width > 40 ? 12 : 150);
    format.type = (SampleType)PICK(&state, IMGCONV_F32, IMGCONV_F32, IMGCONV_F64, IMGCONV_U16);
    *job = (RandomJob){{{kind_named("gaussian"), name, .reach = BLUR_REACH}},
                       1,
                       .magnitude = 1000,
                       .options = {.as_data = true,
                                   .has_type = true,
                                   .type = (SampleType)PICK(&state, IMGCONV_F32, IMGCONV_F64)}};
    job->filters->sigma = PICK(&state, 2, 8, 17, 30, 60, 90, 150, 220, 450) / 10.0;
    Modifiers *modifiers = &job->filters->modifiers;
    const int axis = random_between(&state, 0, 1);
    *modifiers = (Modifiers){.has_border = true,
                             .has_derivative = true,
                             .flip = one_in(&state, 4),
                             .dilation = PICK(&state, 1, 1, 1, 2)};
    modifiers->border = (Border)random_between(&state, is_flat ? BORDER_REPLICATE : BORDER_ZERO, BORDER_WRAP);
    modifiers->has_sigma_y = axis == 0 && one_in(&state, 3); /* of 0 */
    modifiers->orders[axis] = 1;
    modifiers->orders[!axis] = modifiers->has_sigma_y ? 0 : PICK(&state, 0, 0, 0, 1, 2);
    must(plan_create(&job->plan, job->filters, 1, &format, job->magnitude, &job->options, &setup_error)
             ? job
             : NULL);
    complete_job(job, &state);
    const double level = random_between(&state, 1, 999) / (format.type == IMGCONV_U16 ? 1 : 7.0);
    for (size_t i = 0; is_flat && i < row_samples(&format) * (size_t)format.height; i++) {
        store_exactly(job->image.data, format.type, i, level);
    }
    job->gives_zeros = is_flat;
}

void random_job_create_column(RandomJob *job, uint64_t seed) {
    static char name[] = "a random column";
    uint64_t state = seed * 0x9e3779b97f4a7c15u;
    const SampleType type = (SampleType)PICK(&state, IMGCONV_U16, IMGCONV_I16, IMGCONV_F32, IMGCONV_F64);
    const bool is_whole = !sample_is_float(type), stays_in_range = is_whole && !one_in(&state, 3);
    const ImageFormat format = {4 * up_to(&state, PICK(&state, 5, 60, 200)), 2 + up_to(&state, 70), 1,
                                .type = is_whole            ? IMGCONV_I32
                                        : one_in(&state, 2) ? type
                                                            : IMGCONV_F64};
    *job = (RandomJob){{{kind_named("kernel"), .name = name}},
                       1,
                       .magnitude = (stays_in_range ? INT16_MAX : UINT16_MAX) << 14,
                       .options = {.as_data = true, .has_type = true, .type = type}};
    const int height = 1 + 2 * up_to(&state, PICK(&state, 8, 8, 60));
    KernelData *kernel = &job->filters->kernel;
    *kernel = (KernelData){.width = 1, .height = height, .divisor = 1, .anchor_x = -1, .anchor_y = -1};
    kernel->weights = must(allocate((size_t)height, sizeof(double), &setup_error));
    for (int i = 0; i <= height / 2; i++) {
        kernel->weights[i] = kernel->weights[height - 1 - i] = up_to(&state, (1 << 22) / height);
    }
    job->filters->modifiers = (Modifiers){.has_border = true,
                                          .border = (Border)random_between(&state, BORDER_ZERO, BORDER_WRAP),
                                          .divisor = is_whole ? 0x1p36 : 0x1p22,
                                          .dilation = PICK(&state, 1, 1, 1, 3)};
    must(plan_create(&job->plan, job->filters, 1, &format, job->magnitude, &job->options, &setup_error)
             ? job
             : NULL);
    complete_job(job, &state);
    job->plan.stages->convolutions->dense.stays_in_range = stays_in_range;
    int32_t *samples = (int32_t *)(void *)job->image.data;
    for (int i = 0; stays_in_range && type == IMGCONV_U16 && i < format.width * format.height; i++) {
        samples[i] = abs(samples[i]);
    }
}

/* Half of the kernels are separable, and some of those are boxes. One weight of the others takes whatever
 * magnitude the rest leave. */
static KernelData small_kernel(uint64_t *state) {
    KernelData kernel = {
        .width = PICK(state, 1, 2, 3, 3, 3, 3, 5, 5, 5, 7, 15), .divisor = 1, .anchor_x = -1, .anchor_y = -1};
    kernel.height = one_in(state, 4) ? up_to(state, 15) : kernel.width;
    const int count = kernel.width * kernel.height, top = MAX(PICK(state, 1, 257, 514) / count, 1);
    const bool is_box = one_in(state, 5), separable = is_box || one_in(state, 3),
               is_signed = one_in(state, 2);
    kernel.weights = must(allocate((size_t)count, sizeof(double), &setup_error));
    int factors[2][15];
    for (int i = 0; i < 30; i++) {
        const int most = (int)sqrt(top);
        factors[i % 2][i / 2] = is_box ? 1 : random_between(state, -most * is_signed, most);
    }
    for (int i = 0; i < count; i++) {
        kernel.weights[i] = separable ? factors[0][i % kernel.width] * factors[1][i / kernel.width]
                                      : random_between(state, -top * is_signed, top);
    }
    if (!separable && one_in(state, 2)) {
        double *filler = &kernel.weights[random_between(state, 0, count - 1)];
        *filler = 0;
        *filler =
            PICK(state, 128, 129, 256, 257, 257, 258) - weights_magnitude(kernel.weights, (size_t)count);
        *filler *= is_signed && one_in(state, 2) ? -1 : 1;
    }
    return kernel;
}

void random_job_create_small(RandomJob *job, uint64_t seed) {
    static char name[] = "a small kernel";
    uint64_t state = seed * 0x9e3779b97f4a7c15u;
    for (;; random_job_free(job)) {
        ImageFormat format = {up_to(&state, PICK(&state, 3, 70, 200, 200, 900)), up_to(&state, 18),
                              PICK(&state, 1, 1, 2, 3, 3, 4, 23), IMGCONV_U8,
                              .maxval = PICK(&state, 255, 255, 255, 100)};
        format.has_alpha = format.channels % 2 == 0 && one_in(&state, 2);
        *job = (RandomJob){
            {{kind_named("kernel"), name, .kernel = small_kernel(&state)}}, 1, .magnitude = format.maxval};
        Modifiers *modifiers = &job->filters->modifiers;
        *modifiers = (Modifiers){.has_border = true, .dilation = 1, .normalize = one_in(&state, 2)};
        modifiers->border = (Border)random_between(&state, 0, BORDER_VALID);
        modifiers->divisor = one_in(&state, 3) ? up_to(&state, PICK(&state, 8, 300, 65536)) : 0;
        modifiers->absolute = one_in(&state, 6);
        modifiers->has_bias = one_in(&state, 4);
        modifiers->bias = modifiers->has_bias ? PICK(&state, 256, -21, 1, -80000, 80000) / 2.0 : 0;
        modifiers->has_anchor = one_in(&state, 4);
        modifiers->anchor_x = up_to(&state, job->filters->kernel.width) - 1;
        modifiers->anchor_y = up_to(&state, job->filters->kernel.height) - 1;
        job->options.as_data = job->options.has_type = one_in(&state, 2);
        job->options.type =
            (SampleType)PICK(&state, IMGCONV_U8, IMGCONV_U16, IMGCONV_I16, IMGCONV_I32, IMGCONV_F32);
        Error error;
        if (plan_create(&job->plan, job->filters, 1, &format, job->magnitude, &job->options, &error) &&
            is_comparable(&job->plan)) {
            complete_job(job, &state);
            return;
        }
    }
}

void random_job_free(RandomJob *job) {
    plan_free(&job->plan);
    free(job->image.data);
    for (int i = 0; i < job->filter_count; i++) {
        free(job->filters[i].kernel.weights);
    }
}

bool random_job_agrees(const RandomJob *job, const uint8_t *got, const uint8_t *expected, size_t i) {
    const SampleType type = job->plan.out.type;
    if (job->gives_zeros) {
        return load_real(got, type, i) == 0;
    }
    if (job->tolerance == 0) {
        return memcmp(got + i * sample_size(type), expected + i * sample_size(type), sample_size(type)) == 0;
    }
    const double a = load_real(got, type, i), b = load_real(expected, type, i);
    /* Sums that differ may round to neighbouring values of a coarse type. Below 2^-14, F16 has equal steps.
     */
    const double step = type == IMGCONV_F16    ? 0x1p-10 * MAX(fabs(b), 0x1p-14)
                        : type == IMGCONV_BF16 ? 0x1p-7 * fabs(b)
                                               : !sample_is_float(type);
    return a == b || fabs(a - b) <= job->tolerance + step || (isnan(a) && isnan(b));
}

void random_job_expect(const RandomJob *job, Rows image, Rows result) {
    Program reference;
    Workspace workspace = {0};
    const bool done =
        program_prepare(&reference, &job->plan, &(BackendOptions){.backend = backend_named("reference")},
                        &setup_error) &&
        program_filter(&reference, &workspace, &(Band){.in = image, .out = result}, &setup_error);
    must(done ? result.data : NULL);
    workspace_free(&workspace);
    program_release(&reference);
}
