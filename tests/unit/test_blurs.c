/* Blurs against float64 sums that are worked out here, on every instruction set. */
#include "backend/table.h"
#include "cpu_job.h"
#include "filter/running.h"

typedef struct {
    Filter filter;
    Plan plan;
    Rows image;
} Blur;

/* `kind` is "gaussian" or "blur". The image is black. */
static void plan_blur(Blur *blur, const char *kind, double size, ImageFormat format, Modifiers modifiers) {
    int index = 0;
    while (strcmp(filter_kind_at(index)->option.name, kind) != 0) {
        index++;
    }
    char text[32];
    snprintf(text, sizeof text, "%g", size);
    Error error;
    *blur = (Blur){0};
    const bool parsed = filter_parse(&blur->filter, filter_kind_at(index), text, &error);
    blur->filter.modifiers = modifiers;
    blur->filter.modifiers.has_border = true;
    if (!parsed || !plan_create(&blur->plan, &blur->filter, 1, &format, 0, &(PlanOptions){0}, &error)) {
        printf("%s\n", error.message);
        exit(1);
    }
    blur->image = blank_image(&format);
}

static void free_blur(Blur *blur) {
    plan_free(&blur->plan);
    filter_free(&blur->filter);
    free(blur->image.data);
}

static ImageFormat picture(int width, int height, int channels, SampleType type) {
    return (ImageFormat){width, height, channels, type, sample_white(type), channels == 4};
}

static size_t sample_count(const ImageFormat *format) {
    return row_samples(format) * (size_t)format->height;
}

static double *true_weights(const Filter *filter) {
    const int count = filter_width(filter), radius = count / 2;
    double *weights = must_allocate((size_t)count, sizeof *weights);
    long double sum = 0;
    for (int i = 0; i < count; i++) {
        sum += weights[i] = filter->sigma ? exp(-pow((i - radius) / filter->sigma, 2) / 2) : 1;
    }
    for (int i = 0; i < count; i++) {
        weights[i] = (double)(weights[i] / sum);
    }
    return weights;
}

/* Of a picture without alpha; with `of_sizes`, the sums of |w x|. */
static double *true_blur(const Blur *blur, bool of_sizes) {
    const ImageFormat *format = &blur->plan.in;
    const Modifiers *given = &blur->filter.modifiers;
    const int radius = filter_width(&blur->filter) / 2, extents[2] = {format->width, format->height};
    const int anchors[2] = {given->has_anchor ? given->anchor_x : radius,
                            given->has_anchor ? given->anchor_y : radius};
    const ptrdiff_t strides[2] = {format->channels, (ptrdiff_t)row_samples(format)};
    double *weights = true_weights(&blur->filter), *from = must_allocate(sample_count(format), sizeof *from);
    for (size_t i = 0; i < sample_count(format); i++) {
        const double value = load_real(blur->image.data, format->type, i);
        from[i] = of_sizes ? fabs(value) : value;
    }
    for (int axis = 0; axis < 2; axis++) {
        double *to = must_allocate(sample_count(format), sizeof *to);
        for (ptrdiff_t i = 0; i < (ptrdiff_t)sample_count(format); i++) {
            const int place = (int)(i / strides[axis] % extents[axis]);
            for (int tap = 0; tap <= 2 * radius; tap++) {
                const int other = border_index(place + (tap - anchors[axis]) * MAX(given->dilation, 1),
                                               extents[axis], given->border);
                to[i] += other < 0 ? 0 : weights[tap] * from[i + (other - place) * strides[axis]];
            }
        }
        free(from);
        from = to;
    }
    free(weights);
    return from;
}

/* In two bands, by the reference if `set` is NULL. The algorithm's description must hold `named`. */
static Rows run_blur(const Blur *blur, const InstructionSet *set, const char *asked, const char *named) {
    const Rows out = blank_image(&blur->plan.out);
    const BackendOptions options = {backend_named(set ? "cpu" : "reference"), set, .algorithm = asked};
    Program program;
    Workspace workspace = {0};
    Error error;
    if (CHECK(program_prepare(&program, &blur->plan, &options, &error))) {
        const int cut = CEIL_DIV(out.count, 20);
        CHECK(program_filter(&program, &workspace, &(Band){blur->image, .out = rows_part(&out, 0, cut)},
                             &error));
        CHECK(cut == out.count ||
              program_filter(&program, &workspace,
                             &(Band){blur->image, .out = rows_part(&out, cut, out.count)}, &error));
        CHECK(strstr(program.info.algorithm, named));
    }
    program_release(&program);
    workspace_free(&workspace);
    return out;
}

/* Within a level, and at 8 bits 98% equal; and the same bytes from every set. */
static void check_picture(const Blur *blur, const char *named) {
    const ImageFormat *format = &blur->plan.out;
    double *expected = true_blur(blur, false), worst = 0;
    const Rows first = run_blur(blur, cpu_instruction_set(0), NULL, named);
    size_t equal = 0;
    for (size_t i = 0; i < sample_count(format); i++) {
        const double got = load_real(first.data, format->type, i);
        worst = MAX(worst, fabs(got - expected[i]));
        equal += got == floor(expected[i] + 0.5);
    }
    const double share = (double)equal / (double)sample_count(format);
    if (!CHECK(worst <= 1 && (format->type != IMGCONV_U8 || share >= 0.98))) {
        printf("%s on %dx%d, border %d: %g off, %g equal\n", blur->filter.name, format->width, format->height,
               blur->filter.modifiers.border, worst, share);
    }
    for (int i = 1; cpu_instruction_set(i); i++) {
        const Rows other = run_blur(blur, cpu_instruction_set(i), NULL, named);
        CHECK(memcmp(other.data, first.data, image_bytes(format)) == 0);
        free(other.data);
    }
    free(first.data);
    free(expected);
}

static void check_bytes(const Blur *blur, const char *asked, const char *named) {
    const Rows expected = run_blur(blur, NULL, NULL, "");
    for (int i = 0; cpu_instruction_set(i); i++) {
        const Rows got = run_blur(blur, cpu_instruction_set(i), asked, named);
        CHECK(memcmp(got.data, expected.data, image_bytes(&blur->plan.out)) == 0);
        free(got.data);
    }
    free(expected.data);
}

static void fill_with_noise(const Blur *blur, uint64_t *seed) {
    const ImageFormat *format = &blur->plan.in;
    for (size_t i = 0; i < sample_count(format); i++) {
        store_whole(blur->image.data, format->type, i, random_between(seed, 0, format->maxval));
    }
}

/* The most that any image can be off before the last rounding, in parts of white. */
static double worst_error(const Blur *blur) {
    const Convolution *convolution = blur->plan.stages->convolutions;
    const Pass *passes[2] = {first_pass(convolution), last_pass(convolution)};
    double *weights = true_weights(&blur->filter), error = 0;
    for (int p = 0; p < 2; p++) {
        const double sum = (double)passes[p]->sum_bound / (double)passes[p]->sample_bound;
        const double scale = exp2(round(log2(sum)));
        double sides[2] = {0, 0};
        for (size_t i = 0; i < pass_weight_count(passes[p]); i++) {
            const double off = (double)passes[p]->whole[i] / scale - weights[i];
            sides[off > 0] += fabs(off);
        }
        error += MAX(sides[0], sides[1]);
    }
    free(weights);
    return error + 0.5 / (double)passes[1]->sample_bound;
}

/* An image so large that no window is shortened is only planned. */
static void every_wide_gaussian_has_a_close_spline_of_few_taps(void) {
    for (int i = 0; i < 3 * 24; i++) {
        const int step = i / 3;
        const double sigma = floor(34 * pow(1365 / 34.0, step / 23.0) + 0.01);
        const ImageFormat format =
            picture(800, 800, i % 3 == 2 ? 4 : 1, i % 3 == 1 ? IMGCONV_U16 : IMGCONV_U8);
        Blur blur;
        plan_blur(&blur, "gaussian", sigma, format, (Modifiers){.border = BORDER_REPLICATE});
        const Convolution *convolution = blur.plan.stages->convolutions;
        RunningSums across = {0}, down = {0};
        if (!CHECK(convolution->across.lag && convolution->down.lag &&
                   running_sums_list(&convolution->across, &across) &&
                   running_sums_list(&convolution->down, &down) &&
                   running_tap_count(&across) + running_tap_count(&down) <= 80 &&
                   worst_error(&blur) * format.maxval < (format.type == IMGCONV_U8 ? 0.035 : 0.5))) {
            printf("sigma %g, kind %d\n", sigma, i % 3);
        }
        free_blur(&blur);
    }
}

/* The most by which the weights of a set that holds a fiftieth of their sum can be off, as a share of it. The
 * worst set is that of the weights that are off by the largest share. */
static double worst_share(const Pass *pass, const Filter *filter) {
    double *weights = true_weights(filter), sum = 0, error = 0;
    const double scale = exp2(round(log2((double)pass->sum_bound / (double)pass->sample_bound)));
    while (sum < 0.02) {
        size_t worst = 0;
        double most = 0;
        for (size_t i = 0; i < pass_weight_count(pass); i++) {
            const double share = weights[i] > 0 ? fabs((double)pass->whole[i] / scale / weights[i] - 1) : 0;
            worst = share > most ? i : worst;
            most = MAX(most, share);
        }
        sum += weights[worst];
        error += most * weights[worst];
        weights[worst] = 0;
    }
    free(weights);
    return error / sum;
}

static void deep_gaussians_that_skip_holes_have_close_splines(void) {
    for (int sigma = 24; sigma < 350; sigma += sigma / 6) {
        Blur blur;
        Plan plan;
        plan_blur(&blur, "gaussian", sigma, picture(800, 800, 1, IMGCONV_U16),
                  (Modifiers){.border = BORDER_REPLICATE});
        if (CHECK(plan_create(&plan, &blur.filter, 1, &blur.plan.in, 0, &(PlanOptions){.has_no_data = true},
                              &(Error){0}))) {
            for (int i = 0; i < 2; i++) {
                const Pass *pass = split_pass(plan.stages->convolutions, i);
                CHECK(pass->lag && worst_share(pass, &blur.filter) * UINT16_MAX / 2 < 0.75);
            }
            plan_free(&plan);
        }
        free_blur(&blur);
    }
}

static void stripes_and_checkerboards_keep_their_accuracy(void) {
    static const int periods[] = {1, 8, 50};
    for (size_t n = 0; n < 3 * COUNT_OF(periods); n++) {
        const int period = periods[n / 3], style = (int)n % 3;
        const ImageFormat format =
            picture(style == 1 ? 60 : 210, style == 0 ? 60 : 210, 1, n % 4 == 3 ? IMGCONV_U16 : IMGCONV_U8);
        Blur blur;
        plan_blur(&blur, "gaussian", 34, format, (Modifiers){.border = BORDER_REPLICATE});
        for (int i = 0; i < format.width * format.height; i++) {
            const int cell =
                (style != 1) * (i % format.width / period) + (style != 0) * (i / format.width / period);
            store_whole(blur.image.data, format.type, (size_t)i, (int64_t)(cell % 2) * format.maxval);
        }
        check_picture(&blur, "running sums");
        free_blur(&blur);
    }
}

/* Lines that are long enough to be restarted, and sigmas whose sums lag. The short side's window is
 * shortened. */
static void running_sums_give_the_plain_sums(void) {
    static const struct {
        int length, breadth;
        double sigma;
    } cases[] = {{8300, 2, 24}, {8300, 17, 24}, {420, 1, 400}, {500, 5, 120}};
    uint64_t seed = 1;
    for (size_t n = 0; n < 3 * COUNT_OF(cases); n++) {
        const int length = cases[n / 3].length, breadth = cases[n / 3].breadth;
        const bool is_tall = breadth == 17 || (n > 5 && n % 2);
        const bool has_alpha = n >= 9;
        const ImageFormat format = picture(is_tall ? breadth : length, is_tall ? length : breadth,
                                           has_alpha ? 4 : 1, has_alpha ? IMGCONV_U8 : IMGCONV_U16);
        Blur blur;
        plan_blur(&blur, "gaussian", cases[n / 3].sigma, format,
                  (Modifiers){.border = (Border)((n + 2) % BORDER_VALID)});
        fill_with_noise(&blur, &seed);
        check_bytes(&blur, "wide", "running sums");
        free_blur(&blur);
    }
}

static void windows_beyond_a_small_image_are_shortened(void) {
    uint64_t seed = 2;
    for (int n = 0; n < 120; n++) {
        const int sigma = random_between(&seed, 3, 90);
        const ImageFormat format = picture(n < 5 ? 1 : random_between(&seed, 1, 4 + n % 60 / 2),
                                           n < 5 ? 1 : random_between(&seed, 1, 4), 3, IMGCONV_U16);
        const Modifiers modifiers = {.border = (Border)(n % BORDER_VALID),
                                     .has_anchor = n % 2,
                                     .anchor_x = random_between(&seed, 0, 6 * sigma),
                                     .anchor_y = n % 4 == 1 ? 0 : 6 * sigma,
                                     .dilation = n < 60 ? 1 : random_between(&seed, 2, 7)};
        Blur blur;
        plan_blur(&blur, "gaussian", sigma, format, modifiers);
        CHECK(blur.plan.stages->convolutions->down.height <= 2 * format.height);
        fill_with_noise(&blur, &seed);
        check_picture(&blur, "");
        free_blur(&blur);
    }
}

static void check_floats(const Blur *blur, const char *asked, const char *named) {
    const ImageFormat *format = &blur->plan.out;
    double *expected = true_blur(blur, false), *sizes = true_blur(blur, true);
    for (int set = 0; cpu_instruction_set(set); set++) {
        const Rows out = run_blur(blur, cpu_instruction_set(set), asked, named);
        for (size_t i = 0; i < sample_count(format); i++) {
            const double got = load_real(out.data, format->type, i);
            const double allowed = sizes[i] * (format->type == IMGCONV_F32 ? 1e-5 : 1e-12);
            if (!CHECK(isfinite(expected[i]) ? fabs(got - expected[i]) <= allowed
                                             : got == expected[i] || (isnan(got) && isnan(expected[i])))) {
                printf("%s, %s: sample %zu is %.17g, not %.17g\n", blur->filter.name,
                       cpu_instruction_set_name(set), i, got, expected[i]);
                break;
            }
        }
        free(out.data);
    }
    free(expected);
    free(sizes);
}

/* Along a line lie a huge sample on a faint ground, zeros, a NaN and both infinities, each alone in some
 * windows.
 */
static void float_errors_stay_in_their_windows(void) {
    uint64_t seed = 3;
    for (int n = 0; n < 12; n++) {
        const bool is_box = n % 3 == 0, is_tall = n % 2;
        const int length = 900, breadth = n < 8 ? 17 : 70, unit = is_tall ? breadth : 1;
        const ImageFormat format = picture(is_tall ? breadth : length, is_tall ? length : breadth, 1,
                                           n % 4 < 2 ? IMGCONV_F32 : IMGCONV_F64);
        Blur blur;
        plan_blur(&blur, is_box ? "blur" : "gaussian", is_box ? 40 : 14, format,
                  (Modifiers){.border = (Border)(n % BORDER_VALID)});
        for (int i = 0; i < length * breadth; i++) {
            const int place = i / unit % length;
            const double ground = place < 200 ? 1e-3 : place < 400 ? 0 : random_bits(&seed) * 0x1p-31 - 1;
            store_real(blur.image.data, format.type, (size_t)i, ground);
        }
        const double oddities[][2] = {{100, 1e30}, {500, NAN}, {690, INFINITY}, {750, -INFINITY}};
        for (size_t i = 0; i < COUNT_OF(oddities); i++) {
            store_real(blur.image.data, format.type, (size_t)oddities[i][0] * (size_t)unit, oddities[i][1]);
        }
        check_floats(&blur, "wide", "cosines");
        free_blur(&blur);
    }
}

/* Maps mark their holes with the lowest float, of which two cannot be added. */
static void folding_does_not_overflow(void) {
    Blur blur;
    plan_blur(&blur, "gaussian", 3, picture(70, 20, 1, IMGCONV_F32), (Modifiers){.border = BORDER_REPLICATE});
    for (size_t i = 0; i < sample_count(&blur.plan.in); i++) {
        store_real(blur.image.data, IMGCONV_F32, i, -3.4e38);
    }
    check_floats(&blur, "ring", "folded");
    free_blur(&blur);
}

/* Each short length has kernels of its own. The last radius is the first that has not. */
static void short_gaussians_of_every_length(void) {
    static const SampleType types[] = {IMGCONV_U8, IMGCONV_U16, IMGCONV_F32, IMGCONV_F64};
    uint64_t seed = 4;
    for (int n = 0; n < 9 * 5; n++) {
        const int radius = 1 + n / 5, channels = n % 5 == 4 ? 4 : 1 + n % 3;
        const ImageFormat format = picture(1700 / channels, 18, channels, types[n % 5 % 4]);
        Blur blur;
        plan_blur(&blur, "gaussian", radius / 3.01, format, (Modifiers){.border = (Border)(n % 4)});
        CHECK(filter_width(&blur.filter) / 2 == radius);
        if (sample_is_float(format.type)) {
            for (size_t i = 0; i < sample_count(&format); i++) {
                store_real(blur.image.data, format.type, i, random_bits(&seed) * 0x1p-31 - 1);
            }
            check_floats(&blur, "ring", radius < 9 ? "short" : "folded");
        } else {
            fill_with_noise(&blur, &seed);
            check_bytes(&blur, "ring", "separable");
        }
        free_blur(&blur);
    }
}

/* Colour times alpha leaves 16-bit blurs no bits for a spline. The long tiles are the largest there are. */
static void the_fft_takes_long_passes_one_by_one(void) {
    static const struct {
        int width, height;
        double sigma;
    } cases[] = {{90, 900, 25}, {100, 100, 25}, {260, 400, 20}, {5000, 1, 700}, {1, 9000, 1365}};
    uint64_t seed = 5;
    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        Blur blur;
        plan_blur(&blur, "gaussian", cases[n].sigma, picture(cases[n].width, cases[n].height, 4, IMGCONV_U16),
                  (Modifiers){.border = (Border)(BORDER_WRAP - n)});
        fill_with_noise(&blur, &seed);
        check_bytes(&blur, "two_passes", "pass by pass");
        free_blur(&blur);
    }
}

int main(void) {
    RUN(the_fft_takes_long_passes_one_by_one);
    RUN(short_gaussians_of_every_length);
    RUN(every_wide_gaussian_has_a_close_spline_of_few_taps);
    RUN(deep_gaussians_that_skip_holes_have_close_splines);
    RUN(stripes_and_checkerboards_keep_their_accuracy);
    RUN(running_sums_give_the_plain_sums);
    RUN(windows_beyond_a_small_image_are_shortened);
    RUN(float_errors_stay_in_their_windows);
    RUN(folding_does_not_overflow);
    return check_summary();
}
