/* Adjoints, sigmas for each image, and volumes, on seeded random jobs, through the caller's plans. */
#include "plan_trial.h"

enum { ADJOINT_JOBS = 1500, SIGMA_JOBS = 300, VOLUME_JOBS = 150, MOST_WEIGHTS = 3 * 3 * 5 * 5 };

static const char *const borders[] = {"zero", "replicate", "symmetric", "reflect101",
                                      "wrap", "valid",     "ignore"};

#define PICK(state, list) (list)[random_between(state, 0, COUNT_OF(list) - 1)]

static bool one_in(uint64_t *state, int count) {
    return random_between(state, 1, count) == 1;
}

static double random_real(uint64_t *state, double low, double high) {
    return low + (high - low) * random_bits(state) / UINT32_MAX;
}

/* An average has weights of 0 too, so that some windows under an ignored border weigh nothing. */
static void add_kernel(imgconv_job *job, bool is_average, bool is_deep, int *channels, uint64_t *state) {
    const bool is_bank = !is_average && !is_deep && one_in(state, 3);
    const int shape[] = {random_between(state, 1, 3), is_bank ? *channels : random_between(state, 1, 4),
                         random_between(state, 1, 5), random_between(state, 1, 5)},
              axes = is_bank   ? 4
                     : is_deep ? 3
                               : 2;
    double weights[MOST_WEIGHTS];
    for (int i = 0; i < MOST_WEIGHTS; i++) {
        weights[i] = i && one_in(state, 3) ? 0 : random_real(state, is_average ? 0.1 : -1, 1);
    }
    CHECK(imgconv_set_kernel(job, weights, axes, shape + 4 - axes, NULL) == IMGCONV_OK);
    *channels = is_bank ? shape[0] : *channels;
    if (one_in(state, 2)) {
        const int x = random_between(state, 0, shape[3] - 1), y = random_between(state, 0, shape[2] - 1);
        set_option(job, "anchor", "%d,%d,%d", x, y, is_deep ? random_between(state, 0, shape[1] - 1) : 0);
    }
}

static void add_linear_filter(imgconv_job *job, bool is_deep, int *channels, uint64_t *state) {
    const char *border = PICK(state, borders);
    const bool is_average = strcmp(border, "ignore") == 0;
    const double sigma = random_real(state, 0.3, 1.3);
    const int kind = random_between(state, 0, is_average ? 6 : 8);
    switch (kind) {
    case 0: set_option(job, "blur", "%d", random_between(state, 1, 3)); break;
    case 1: set_option(job, "unsharp", "%g,%g", sigma, random_real(state, -1, 2)); break;
    case 2: set_option(job, "highpass", "%g", sigma); break;
    case 3: set_option(job, "dog", "%g,%g", sigma, sigma * random_real(state, 0.8, 1.3)); break;
    case 5:
    case 6: add_kernel(job, is_average, is_deep, channels, state); break;
    case 7: set_option(job, "log", "%g", sigma); break;
    default: set_option(job, "gaussian", "%g", sigma); break;
    }
    if (kind == 8) {
        const int across = random_between(state, 0, 2);
        set_option(job, "derivative", "%d,%d,%d", across, random_between(state, 0, 2), is_deep);
        set_option(job, "sigma-z", "%g", is_deep ? sigma : 0);
    }
    if (kind != 5 && kind != 6 && one_in(state, 4)) {
        set_option(job, "anchor", "1,2");
    }
    set_option(job, "border", "%s", border);
    set_option(job, "dilation", "%d", one_in(state, 4) ? 2 : 1);
    if (one_in(state, 3)) {
        set_option(job, "divisor", "%g", one_in(state, 2) ? 3 : -0.5);
    }
    CHECK(one_in(state, 2) || imgconv_set(job, "flip", NULL, NULL) == IMGCONV_OK);
}

/* Half of the sides are shorter than a window, and half long enough to have their edges done apart. */
static int random_side(uint64_t *state, int longest) {
    return one_in(state, 2) ? random_between(state, longest * 2 / 3, longest) : random_between(state, 1, 12);
}

static double dot(const Array *a, const Array *b) {
    double sum = 0;
    for (size_t i = 0; i < a->samples; i++) {
        sum += sample_of(a, i) * sample_of(b, i);
    }
    return sum;
}

/* Whether <Ax, y> = <x, A'y>, within the rounding of each sample. Counts the jobs that leave a result. */
static bool is_transpose(uint64_t seed, bool on_device, int *ran) {
    static const SampleType types[] = {IMGCONV_F64, IMGCONV_F64, IMGCONV_F64, IMGCONV_F32, IMGCONV_F16};
    uint64_t *state = &seed;
    const bool is_deep = one_in(state, 5), is_planar = one_in(state, 2), is_large = one_in(state, 3);
    const int longest = is_deep ? 45 : 120;
    imgconv_image image = {.type = PICK(state, types), .maxval = 1, .on_device = on_device}, result;
    image.width = is_large ? longest : random_side(state, longest);
    image.height = is_large ? longest - 1 : random_side(state, longest);
    image.channels = random_between(state, 1, 3 - is_deep);
    const int count = !is_deep   ? random_between(state, 1, 3)
                      : is_large ? longest
                                 : random_side(state, longest);
    imgconv_job *job = imgconv_new(NULL, NULL);
    set_option(job, "backend", on_device ? "gpu" : "cpu");
    set_option(job, "layout", is_deep ? "dhwc" : "nhwc");
    set_option(job, "type", "%s", sample_type_name(one_in(state, 4) ? PICK(state, types) : image.type));
    for (int i = random_between(state, 1, 3 - is_deep), channels = image.channels; i > 0; i--) {
        add_linear_filter(job, is_deep, &channels, state);
    }
    int halo, dropped;
    bool is_right = true;
    if (imgconv_result_shape(job, &image, &result, NULL) == IMGCONV_OK &&
        imgconv_depth(job, &halo, &dropped, NULL) == IMGCONV_OK && count > dropped) {
        result.stride = 0;
        Array x = new_array(image, count, is_planar, -1, 1, state),
              back = new_array(image, count, is_planar, 9, 9, state),
              y = new_array(result, count - dropped, one_in(state, 4) != is_planar, -1, 1, state), there = y;
        there.data = new_array(result, y.count, false, 9, 9, state).data;
        is_right = run_job(job, false, NULL, 0, &x, &there) && run_job(job, true, NULL, 0, &y, &back);
        const size_t size = MIN(sample_size(image.type), sample_size(result.type));
        const double scale = sqrt(dot(&there, &there) + dot(&back, &back) + 1e-4 * dot(&x, &x));
        is_right = is_right ? fabs(dot(&there, &y) - dot(&x, &back)) <= (size == 8   ? 1e-11
                                                                         : size == 4 ? 2e-5
                                                                                     : 1e-3) *
                                                                            scale
                            : strstr(trial_error.message, "next to no weight") != NULL;
        ++*ran;
        free(x.data), free(back.data), free(y.data), free(there.data);
    }
    imgconv_free(job);
    return is_right;
}

typedef bool Trial(uint64_t seed, bool on_device, int *ran);

static void run_trials(Trial *trial, int count, bool on_device) {
    const char *asked = getenv("TEST_JOBS");
    int ran = 0, wrong = 0;
    count = asked ? MIN(count, (int)strtol(asked, NULL, 10)) : count;
    for (int seed = 0; seed < count && wrong < 10; seed++) {
        if (!trial((uint64_t)seed * 7919, on_device, &ran)) {
            printf("job %d is wrong: %s\n", seed, trial_error.message);
            wrong++;
        }
    }
    CHECK(wrong == 0 && ran > count / 2);
}

/* A filter that has one sigma. `variety` is the same for the batch and for its single images. */
static imgconv_job *job_with_sigma(double sigma, uint64_t variety, bool on_device) {
    static const char *const others[] = {"unsharp", "highpass", "log"};
    uint64_t *state = &variety;
    imgconv_job *job = imgconv_new(NULL, NULL);
    const char *name = one_in(state, 5) ? PICK(state, others) : "gaussian", *border = PICK(state, borders);
    const bool is_valid = strcmp(border, "valid") == 0, has_radius = *name == 'g' && one_in(state, 3);
    const int radius = random_between(state, 0, 12);
    set_option(job, "backend", on_device ? "gpu" : "cpu");
    set_option(job, name, has_radius ? "%.17g,%d,%d" : "%.17g", sigma, radius, random_between(state, 0, 12));
    set_option(job, "border", "%s", (is_valid && !has_radius) || *name == 'l' ? "symmetric" : border);
    set_option(job, "dilation", "%d", one_in(state, 8) ? 2 : 1);
    return job;
}

static bool gives_single_calls(uint64_t seed, bool on_device, int *ran) {
    static const SampleType types[] = {IMGCONV_U8,  IMGCONV_U8,  IMGCONV_U16, IMGCONV_I16,
                                       IMGCONV_F32, IMGCONV_F32, IMGCONV_F64, IMGCONV_BF16};
    uint64_t *state = &seed;
    const uint64_t variety = random_bits(state);
    imgconv_image image = {.type = PICK(state, types), .on_device = on_device}, result;
    image.width = one_in(state, 8) ? 3 : random_between(state, 30, 150);
    image.height = one_in(state, 8) ? 2 : random_between(state, 30, 100);
    image.channels = random_between(state, 1, 4);
    image.maxval = sample_white(image.type);
    image.has_alpha = image.channels == 4 && image.maxval && one_in(state, 2);
    const bool is_planar = one_in(state, 2), is_float = sample_is_float(image.type);
    const double largest = one_in(state, 5) ? 10.3 : one_in(state, 9) ? 13 : 3;
    double sigmas[5];
    imgconv_job *job = job_with_sigma(largest, variety, on_device);
    if (image.type == IMGCONV_I16) {
        set_option(job, "type", "i16");
    }
    if (imgconv_result_shape(job, &image, &result, NULL) != IMGCONV_OK) {
        imgconv_free(job);
        return true;
    }
    result.stride = 0;
    Array in = new_array(image, COUNT_OF(sigmas), is_planar,
                         is_float ? 0 : (double)sample_traits(image.type).low,
                         is_float ? 1 : (double)sample_traits(image.type).high, state),
          out = new_array(result, in.count, is_planar, 0, 1, state),
          alone = new_array(result, 1, is_planar, 0, 1, state);
    for (int i = 0; i < in.count; i++) {
        sigmas[i] = i ? largest * random_real(state, 0.01, 1) / i : largest;
    }
    bool is_right = run_job(job, false, sigmas, in.count, &in, &out);
    for (int i = 0; is_right && i < in.count; i++) {
        Array one = in;
        one.data += i * in.steps.image;
        one.bytes = (size_t)in.steps.image;
        one.count = 1;
        imgconv_free(job);
        job = job_with_sigma(sigmas[i], variety, on_device);
        if (image.type == IMGCONV_I16) {
            set_option(job, "type", "i16");
        }
        is_right = run_job(job, false, NULL, 0, &one, &alone) &&
                   memcmp(alone.data, out.data + i * out.steps.image, alone.bytes) == 0;
        if (!is_right) {
            printf("%s, %dx%dx%d, sigma %g\n", sample_type_name(image.type), image.width, image.height,
                   image.channels, sigmas[i]);
        }
    }
    ++*ran;
    free(in.data), free(out.data), free(alone.data);
    imgconv_free(job);
    return is_right;
}

/* Grey floats under a short filter, which a GPU takes in one kernel. One NaN shows each window's reach. */
static bool gives_the_references_volume(uint64_t seed, bool on_device, int *ran) {
    uint64_t *state = &seed;
    imgconv_image image = {.channels = 1, .type = IMGCONV_F32, .maxval = 1}, result;
    image.width = random_between(state, 50, 140);
    image.height = random_between(state, 34, 70);
    const int count = random_between(state, 1, 50), radius = random_between(state, 0, 8);
    imgconv_job *job = imgconv_new(NULL, NULL);
    set_option(job, "gaussian", "%g", radius / 3.001);
    set_option(job, "sigma-y", "%g", random_real(state, 0.1, 2.6));
    set_option(job, "sigma-z", "%g", random_real(state, 0.1, 2.6));
    set_option(job, "border", "%s", borders[random_between(state, 0, 5)]);
    if (one_in(state, 3)) {
        set_option(job, "anchor", "%d,2,0", random_between(state, 0, 2 * radius));
    }
    set_option(job, "backend", "reference");
    int halo, dropped;
    bool is_right = imgconv_result_shape(job, &image, &result, NULL) == IMGCONV_OK &&
                    imgconv_depth(job, &halo, &dropped, NULL) == IMGCONV_OK;
    if (is_right && count > dropped) {
        Array in = new_array(image, count, false, 0, 1, state),
              expected = new_array(result, count - dropped, false, 9, 9, state),
              out = new_array(result, expected.count, false, 9, 9, state);
        store_real(in.data, IMGCONV_F32, random_bits(state) % in.samples, NAN);
        is_right = run_job(job, false, NULL, 0, &in, &expected);
        set_option(job, "backend", "gpu");
        in.image.on_device = on_device && one_in(state, 2);
        is_right = is_right && run_job(job, false, NULL, 0, &in, &out);
        for (size_t i = 0; is_right && i < out.samples; i++) {
            const double wanted = sample_of(&expected, i);
            is_right = isnan(wanted) ? isnan(sample_of(&out, i)) : fabs(sample_of(&out, i) - wanted) < 1e-5;
        }
        ++*ran;
        free(in.data), free(expected.data), free(out.data);
    }
    imgconv_free(job);
    return is_right;
}

static void adjoints_on_the_host(void) {
    run_trials(is_transpose, ADJOINT_JOBS, false);
}

static void sigmas_on_the_host(void) {
    run_trials(gives_single_calls, SIGMA_JOBS, false);
}

static void all_on_a_gpu(void) {
    if (!has_gpu("adjoints, sigmas and volumes on a GPU")) {
        return;
    }
    run_trials(is_transpose, ADJOINT_JOBS, true);
    run_trials(gives_single_calls, SIGMA_JOBS, true);
    run_trials(gives_the_references_volume, VOLUME_JOBS, true);
    for (int i = 0; !getenv("TEST_JOBS") && i < gpu_kernel_count; i++) {
        if (!CHECK(gpu_kernels[i].has_run || !is_only_for_plans(gpu_kernels[i].name))) {
            printf("never launched: %s\n", gpu_kernels[i].name);
        }
    }
}

static const imgconv_image three_floats = {.width = 3, .height = 1, .channels = 1, .type = IMGCONV_F32};

/* The filter gives a, a + 2b, b + 2c of a b c, with the first sample repeated, and then adds its bias. */
static void the_adjoint_gathers_the_border_and_drops_the_bias(void) {
    imgconv_job *job = imgconv_new(NULL, NULL);
    imgconv_plan *plan;
    float gradient[3] = {0};
    set_option(job, "kernel", "1 2 0;");
    set_option(job, "border", "replicate");
    set_option(job, "bias", "5");
    CHECK(imgconv_plan_new_adjoint(job, &three_floats, 1, NULL, NULL, &plan, NULL) == IMGCONV_OK);
    imgconv_free(job);
    CHECK(run_at(plan, NULL, 0, (float[]){1, 10, 100}, gradient));
    CHECK(gradient[0] == 13 && gradient[1] == 120 && gradient[2] == 200);
    imgconv_plan_free(plan);
}

static void what_is_not_linear_has_no_adjoint(void) {
    static const char *const cases[][3] = {{"sobel", NULL, "not linear"},       {"abs", NULL, "--abs"},
                                           {"unsharp", "1,1,0.1", "threshold"}, {"nodata", "nan", "--nodata"},
                                           {"type", "u8", "integers"},          {"crop", "1x1", "--crop"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        imgconv_job *job = imgconv_new(NULL, NULL);
        imgconv_plan *plan;
        set_option(job, "gaussian", "1");
        CHECK(imgconv_set(job, cases[i][0], cases[i][1], NULL) == IMGCONV_OK);
        CHECK(imgconv_plan_new_adjoint(job, &three_floats, 1, NULL, NULL, &plan, &trial_error) ==
                  IMGCONV_BAD_CALL &&
              !plan && strstr(trial_error.message, cases[i][2]));
        imgconv_free(job);
    }
}

static void wrong_sigmas_write_nothing(void) {
    const float samples[6] = {1, 2, 4, 8, 16, 32};
    float result[6] = {0};
    imgconv_job *job = imgconv_new(NULL, NULL);
    imgconv_plan *plan;
    set_option(job, "gaussian", "2");
    CHECK(imgconv_plan_new(job, &three_floats, 2, NULL, NULL, &plan, NULL) == IMGCONV_OK);
    CHECK(!run_at(plan, (double[]){1}, 1, samples, result) && strstr(trial_error.message, "1 sigmas for 2"));
    const double wrong[] = {-1, NAN, INFINITY, 2.5};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        CHECK(!run_at(plan, (double[]){1, wrong[i]}, 2, samples, result) &&
              strstr(trial_error.message, "image 1"));
    }
    CHECK(imgconv_plan_run_sigmas(plan, NULL, 2, samples, result, NULL, NULL) == IMGCONV_BAD_CALL);
    CHECK(result[0] == 0);
    CHECK(run_at(plan, (double[]){2, 0}, 2, samples, result) && result[0] > 1 && result[3] == 8 &&
          result[5] == 32);
    imgconv_plan_free(plan);
    set_option(job, "blur", "1");
    CHECK(imgconv_plan_new(job, &three_floats, 2, NULL, NULL, &plan, NULL) == IMGCONV_OK);
    CHECK(!run_at(plan, (double[]){1, 1}, 2, samples, result) && strstr(trial_error.message, "one filter"));
    imgconv_plan_free(plan);
    imgconv_free(job);
}

/* With a sigma of 0.5, the sixth weight from the middle is below 2^-100 and the seventh would be denormal. */
static void faint_weights_of_floats_are_zero(void) {
    const imgconv_image row = {.width = 23, .height = 1, .channels = 1, .type = IMGCONV_F32, .maxval = 1};
    float impulse[23] = {[11] = 1}, result[23];
    imgconv_job *job = imgconv_new(NULL, NULL);
    imgconv_plan *plan;
    set_option(job, "gaussian", "0.5,11,0");
    CHECK(imgconv_plan_new(job, &row, 1, NULL, NULL, &plan, NULL) == IMGCONV_OK);
    if (CHECK(run_at(plan, NULL, 0, impulse, result))) {
        CHECK(fabs(result[16] / result[11] / exp(-50) - 1) < 1e-5 && result[17] == 0 && result[18] == 0);
    }
    imgconv_plan_free(plan);
    imgconv_free(job);
}

/* Only the weight at the anchor, which is e^-50 or e^-200 of the middle's, lies inside the image at its last
 * pixel. */
static void faint_anchors_are_exact_or_refused(void) {
    const imgconv_image row = {.width = 3, .height = 1, .channels = 1, .type = IMGCONV_F64};
    for (int is_too_faint = 0; is_too_faint < 2; is_too_faint++) {
        imgconv_job *job = imgconv_new(NULL, NULL);
        imgconv_plan *plan;
        double gradient[3] = {0};
        set_option(job, "gaussian", "%g,1,0", is_too_faint ? 0.05 : 0.1);
        set_option(job, "border", "ignore");
        set_option(job, "anchor", "0,0");
        imgconv_plan_new_adjoint(job, &row, 1, NULL, NULL, &plan, &trial_error);
        CHECK(is_too_faint ? !plan && strstr(trial_error.message, "--anchor")
                           : run_at(plan, NULL, 0, (double[]){1, 10, 100}, gradient) &&
                                 fabs(gradient[2] - 110) < 1e-9);
        imgconv_plan_free(plan);
        imgconv_free(job);
    }
}

static void a_sigma_of_zero_copies_even_an_infinity(void) {
    float result[3] = {0};
    imgconv_job *job = imgconv_new(NULL, NULL);
    imgconv_plan *plan;
    set_option(job, "unsharp", "1");
    CHECK(imgconv_plan_new(job, &three_floats, 1, NULL, NULL, &plan, NULL) == IMGCONV_OK);
    CHECK(run_at(plan, (double[]){0}, 1, (float[]){1, INFINITY, 3}, result));
    CHECK(result[0] == 1 && result[1] == INFINITY && result[2] == 3);
    imgconv_plan_free(plan);
    imgconv_free(job);
}

static imgconv_job *gaussian_on_threads(double sigma, int threads) {
    imgconv_job *job = imgconv_new(NULL, NULL);
    set_option(job, "backend", "cpu");
    set_option(job, "threads", "%d", threads);
    set_option(job, "gaussian", "%g", sigma);
    return job;
}

/* A single call cuts each of these images into a band for each thread. */
static void wide_sigmas_give_single_calls_on_any_threads(void) {
    static const double sigmas[] = {40, 1, 25, 6, 13};
    uint64_t seed = 3;
    for (int round = 0; round < 6; round++) {
        const imgconv_image image = {.width = 120,
                                     .height = 260,
                                     .channels = 1,
                                     .maxval = 1,
                                     .type = round % 2 ? IMGCONV_F32 : IMGCONV_F64};
        const Array in = new_array(image, COUNT_OF(sigmas), false, 0, 1, &seed);
        Array out = new_array(image, in.count, false, 9, 9, &seed),
              alone = new_array(image, 1, false, 9, 9, &seed);
        const int threads = 2 + round / 2;
        imgconv_job *job = gaussian_on_threads(sigmas[0], threads);
        CHECK(run_job(job, false, sigmas, in.count, &in, &out));
        imgconv_free(job);
        for (int i = 0; i < in.count; i++) {
            Array one = alone;
            one.data = in.data + i * in.steps.image;
            job = gaussian_on_threads(sigmas[i], threads);
            CHECK(run_job(job, false, NULL, 0, &one, &alone) &&
                  memcmp(alone.data, out.data + i * out.steps.image, alone.bytes) == 0);
            imgconv_free(job);
        }
        free(in.data), free(out.data), free(alone.data);
    }
}

int main(void) {
    RUN(the_adjoint_gathers_the_border_and_drops_the_bias);
    RUN(what_is_not_linear_has_no_adjoint);
    RUN(wrong_sigmas_write_nothing);
    RUN(faint_weights_of_floats_are_zero);
    RUN(faint_anchors_are_exact_or_refused);
    RUN(a_sigma_of_zero_copies_even_an_infinity);
    RUN(adjoints_on_the_host);
    RUN(sigmas_on_the_host);
    RUN(wide_sigmas_give_single_calls_on_any_threads);
    RUN(all_on_a_gpu);
    return check_summary();
}
