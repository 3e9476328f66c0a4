/* With real weights, the FFTs of the CPU and the GPU keep the promises of float results at every sample. */
#include <float.h>

#include "cpu_job.h"
#include "filter/plain_sum.h"
#include "gpu_fourier.h"

typedef struct {
    Pass pass;
    Rows in;
    size_t samples; /* of the whole input */
    uint64_t seed;
} Job;

static double random_real(Job *job) {
    const double high = random_bits(&job->seed);
    return (high + random_bits(&job->seed) * 0x1p-32) * 0x1p-32;
}

/* Positive noise under positive weights, over several tiles each way. */
static Job make_job(SampleType in, SampleType out, int channels) {
    const ImageFormat format = {.width = 170 / channels, .height = 90, .channels = channels, .type = in};
    Job job = {whole_pass(format, out, 13, 11, BORDER_REFLECT101), blank_image(&format),
               row_samples(&format) * (size_t)format.height, 9};
    free(job.pass.whole);
    job.pass.whole = NULL;
    job.pass.real = must_allocate(pass_weight_count(&job.pass), sizeof(double));
    for (size_t i = 0; i < pass_weight_count(&job.pass); i++) {
        job.pass.real[i] = random_real(&job) / 70;
    }
    for (size_t i = 0; i < job.samples; i++) {
        if (sample_is_float(in)) {
            store_real(job.in.data, in, i, random_real(&job));
        } else {
            store_whole(job.in.data, in, i, (int64_t)(random_real(&job) * (double)type_limit(in)));
        }
    }
    return job;
}

static void fill(const Job *job, int left, int top, int width, int height, double value) {
    const ImageFormat *format = &job->pass.in;
    for (int y = top; y < top + height; y++) {
        uint8_t *row = row_at(&job->in, y, format->height);
        for (int i = left * format->channels; i < (left + width) * format->channels; i++) {
            if (sample_is_float(format->type)) {
                store_real(row, format->type, (size_t)i, value);
            } else {
                store_whole(row, format->type, (size_t)i, (int64_t)value);
            }
        }
    }
}

static void sprinkle(Job *job, int count, double value) {
    for (int i = 0; i < count; i++) {
        store_real(job->in.data, job->pass.in.type, random_bits(&job->seed) % job->samples, value);
    }
}

static double *plain_sums(Pass pass, const Rows *in) {
    pass.out.type = IMGCONV_F64;
    const Rows out = blank_image(&pass.out);
    for (int y = 0; y < pass.out.height; y++) {
        for (int i = 0; i < pass.out.width * pass.out.channels; i++) {
            plain_sum(&pass, in, row_at(&out, y, out.count), i / pass.out.channels, y, i % pass.out.channels);
        }
    }
    return (double *)(void *)out.data;
}

/* Sum |w x| of each window. */
static double *window_magnitudes(const Job *job) {
    Pass pass = job->pass;
    pass.in.type = IMGCONV_F64;
    pass.finish = dividing_finish(IMGCONV_F64, 1);
    pass.real = must_allocate(pass_weight_count(&pass), sizeof(double));
    for (size_t i = 0; i < pass_weight_count(&pass); i++) {
        pass.real[i] = fabs(job->pass.real[i]);
    }
    const Rows in = blank_image(&pass.in);
    for (size_t i = 0; i < job->samples; i++) {
        store_real(in.data, IMGCONV_F64, i, fabs(load_real(job->in.data, job->pass.in.type, i)));
    }
    double *magnitudes = plain_sums(pass, &in);
    free(pass.real);
    free(in.data);
    return magnitudes;
}

/* In two bands. */
static void run_fft(const Job *job, int set, const Ending *ending, const Rows *out) {
    Error error;
    const Stage stage = {.convolution_count = 1,
                         .convolutions = {{.has_dense = true, .dense = job->pass}},
                         .ending = ending ? *ending : (Ending){0}};
    CpuConvolution *prepared = cpu_prepare((CpuTask){stage.convolutions, &stage, cpu_instruction_set(set)},
                                           (CpuOptions){.algorithm = "fourier"}, &error);
    const int cut = out->count / 4;
    const Rows bands[2] = {{out->data, out->stride, 0, cut},
                           {out->data + (size_t)cut * out->stride, out->stride, cut, out->count - cut}};
    Buffer scratch = {0};
    memset(out->data, 0xA5, out->stride * (size_t)out->count);
    for (int i = 0; i < 2 && CHECK(prepared && cpu_profile(prepared)->is_as_asked); i++) {
        CHECK(cpu_convolve(prepared, &job->in, &job->in, &bands[i], false, &scratch, &error));
    }
    buffer_free(&scratch);
    cpu_release(prepared);
}

static bool is_as_promised(const Pass *pass, double got, double expected, double magnitude) {
    if (!isfinite(expected)) {
        return isnan(expected) ? isnan(got) : got == expected;
    }
    const double tolerance = pass->out.type == IMGCONV_F32 ? 1e-5 : 1e-12;
    return fabs(got - expected) <= tolerance * (magnitude + fabs(pass->finish.real_bias));
}

static void check_result(const Pass *pass, const char *subject, const Rows *out, const double *expected,
                         const double *magnitudes) {
    for (size_t i = 0; i < row_samples(&pass->out) * (size_t)out->count; i++) {
        const double got = load_real(out->data, pass->out.type, i);
        if (!CHECK(is_as_promised(pass, got, expected[i], magnitudes[i]))) {
            printf("%s, %s to %s: sample %zu is %.17g, not %.17g\n", subject, sample_type_name(pass->in.type),
                   sample_type_name(pass->out.type), i, got, expected[i]);
            return;
        }
    }
}

/* Also frees the job. */
static void check_job(const Job *job) {
    const Pass *pass = &job->pass;
    double *expected = plain_sums(*pass, &job->in), *magnitudes = window_magnitudes(job);
    const Rows out = blank_image(&pass->out);
    for (int set = 0; cpu_instruction_set(set); set++) {
        run_fft(job, set, NULL, &out);
        check_result(pass, cpu_instruction_set_name(set), &out, expected, magnitudes);
    }
    if (has_gpu_fourier && pass->dilation == 1 && CHECK(run_gpu_fourier(pass, &job->in, &out))) {
        check_result(pass, "gpu", &out, expected, magnitudes);
    }
    free(expected);
    free(magnitudes);
    free(out.data);
    free(pass->real);
    free(job->in.data);
}

static void check_floats(void (*change)(Job *job)) {
    const SampleType types[][2] = {
        {IMGCONV_F32, IMGCONV_F32}, {IMGCONV_F64, IMGCONV_F64}, {IMGCONV_F32, IMGCONV_F64}};
    for (int i = 0; i < (int)COUNT_OF(types); i++) {
        Job job = make_job(types[i][0], types[i][1], 1 + i / 2);
        change(&job);
        check_job(&job);
    }
}

#define RUN_ON_FLOATS(change) (check_floats(change), check_count(#change))

static void outliers_stay_in_their_windows(Job *job) {
    sprinkle(job, 4, 1e30);
    sprinkle(job, 2, -1e30);
}

/* Somewhere along the slope, sums pass from certain to doubtful. */
static void a_slope_of_thirty_decades(Job *job) {
    for (size_t i = 0; i < job->samples; i++) {
        const double fall = pow(10, -30.0 * (double)(i % row_samples(&job->pass.in)) / 170);
        store_real(job->in.data, job->pass.in.type, i, (random_real(job) - 0.5) * fall);
    }
}

static void nans_stay_in_their_windows(Job *job) {
    job->pass.real[5] = 0;
    sprinkle(job, 6, NAN);
    fill(job, 0, 60, 20, 30, NAN);
}

static void infinities_add_as_in_the_plain_sum(Job *job) {
    job->pass.real[5] = 0;
    job->pass.real[40] = -0.1;
    sprinkle(job, 15, INFINITY);
    sprinkle(job, 15, -INFINITY);
    sprinkle(job, 2, NAN);
}

static void windows_of_zeros_give_zero(Job *job) {
    job->pass.real[0] = 0;
    fill(job, 10, 5, 70, 50, 0);
    fill(job, 30, 77, 13, 11, 0);
    fill(job, 40, 30, 1, 1, 1e-20);
}

static void flats_under_weights_that_sum_to_zero(Job *job) {
    double total = 0;
    for (size_t i = 1; i < pass_weight_count(&job->pass); i++) {
        total += job->pass.real[i] -= 0.007;
    }
    job->pass.real[0] = -total;
    fill(job, 0, 0, 50, 90, 1000.1);
    fill(job, 50, 0, 30, 40, 1e-9);
}

static void stars_on_black_under_faint_tails(Job *job) {
    for (size_t i = 0; i < pass_weight_count(&job->pass); i++) {
        job->pass.real[i] *= i % 7 ? pow(10, -fabs((double)i - 71) / 4) : 0;
    }
    fill(job, 0, 0, job->pass.in.width, job->pass.in.height, 0);
    sprinkle(job, 30, 12345.678);
    sprinkle(job, 30, -0.001);
    sprinkle(job, 2, INFINITY);
    sprinkle(job, 1, NAN);
}

static void bias_and_magnitude_follow_every_kind_of_sum(Job *job) {
    job->pass.finish.absolute = true;
    job->pass.finish.real_bias = -0.25;
    fill(job, 0, 0, 40, 30, 0);
    fill(job, 0, 50, 40, 30, -3);
    sprinkle(job, 1, 1e30);
    sprinkle(job, 2, NAN);
}

static void huge_and_tiny_doubles(void) {
    const double scales[][2] = {{1e300, 1e-5}, {1e89, 1e80}, {1e-89, 1e-80}, {1e-160, 1}, {1e-290, 1e80}};
    for (size_t s = 0; s < COUNT_OF(scales); s++) {
        Job job = make_job(IMGCONV_F64, IMGCONV_F64, 1);
        for (size_t i = 0; i < job.samples; i++) {
            store_real(job.in.data, IMGCONV_F64, i, random_real(&job) * scales[s][0]);
        }
        for (size_t i = 0; i < pass_weight_count(&job.pass); i++) {
            job.pass.real[i] *= scales[s][1];
        }
        sprinkle(&job, 1, -DBL_MAX);
        check_job(&job);
    }
}

static void integer_samples(void) {
    const SampleType types[] = {IMGCONV_U8, IMGCONV_U16, IMGCONV_I32, IMGCONV_I64};
    for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
        Job job = make_job(types[i / 2], i % 2 ? IMGCONV_F32 : IMGCONV_F64, 1);
        fill(&job, 20, 10, 60, 40, 0);
        fill(&job, 50, 30, 60, 40, 1);
        check_job(&job);
    }
}

static void every_border_anchor_and_dilation(void) {
    for (int i = 0; i < 3 * (BORDER_VALID + 1); i++) {
        const SampleType type = i % 2 ? IMGCONV_F32 : IMGCONV_F64;
        Job job = make_job(type, type, 1 + i % 4);
        Pass *pass = &job.pass;
        job.seed += (uint64_t)i;
        pass->border = (Border)(i / 3);
        pass->dilation = 1 + i % 3;
        pass->left = pass->dilation * random_between(&job.seed, 0, pass->width - 1);
        pass->top = pass->dilation * random_between(&job.seed, 0, pass->height - 1);
        if (pass->border == BORDER_VALID) {
            pass->left = pass->top = 0;
            pass->out.width -= pass->dilation * (pass->width - 1);
            pass->out.height -= pass->dilation * (pass->height - 1);
        }
        fill(&job, 0, 0, 40, 45, 0);
        fill(&job, pass->in.width - 1, 89, 1, 1, 1e30);
        sprinkle(&job, 2, NAN);
        sprinkle(&job, 1, INFINITY);
        if (i % 5 == 0) {
            stars_on_black_under_faint_tails(&job);
        }
        check_job(&job);
    }
}

/* Blocks that are summed directly pass through the ending a second time. */
static void a_step_follows_every_kind_of_sum(void) {
    Job job = make_job(IMGCONV_F32, IMGCONV_F32, 2);
    const ImageFormat format = job.pass.out;
    const Ending ending = {
        END_UNSHARP,        format,       format,          .sum_type = IMGCONV_F32, .terms = 1,
        .keep_alpha = true, .gains = {1}, .unsharp = {1.5}};
    fill(&job, 0, 0, 40, 30, 0);
    sprinkle(&job, 2, 1e30);
    const Rows sums = blank_image(&format), expected = blank_image(&format), out = blank_image(&format);
    for (int set = 0; cpu_instruction_set(set); set++) {
        run_fft(&job, set, NULL, &sums);
        cpu_end(cpu_instruction_set(set), &ending, &job.in, &sums, &expected);
        run_fft(&job, set, &ending, &out);
        CHECK(memcmp(out.data, expected.data, image_bytes(&format)) == 0);
    }
    free(sums.data);
    free(expected.data);
    free(out.data);
    check_job(&job);
}

int main(void) {
    look_for_gpu_fourier();
    RUN_ON_FLOATS(outliers_stay_in_their_windows);
    RUN_ON_FLOATS(a_slope_of_thirty_decades);
    RUN_ON_FLOATS(nans_stay_in_their_windows);
    RUN_ON_FLOATS(infinities_add_as_in_the_plain_sum);
    RUN_ON_FLOATS(windows_of_zeros_give_zero);
    RUN_ON_FLOATS(flats_under_weights_that_sum_to_zero);
    RUN_ON_FLOATS(stars_on_black_under_faint_tails);
    RUN_ON_FLOATS(bias_and_magnitude_follow_every_kind_of_sum);
    RUN(huge_and_tiny_doubles);
    RUN(integer_samples);
    RUN(every_border_anchor_and_dilation);
    RUN(a_step_follows_every_kind_of_sum);
    return check_summary();
}
