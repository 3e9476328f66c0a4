/* imgconv selftest: every back end that is present against the reference, on random samples. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "cli/patterns.h"
#include "cli/study/trial.h"

/* The image spans several tiles and vectors, and is not a multiple of any of their sizes. */
enum { WIDTH = 331, HEIGHT = 197 };
enum { MOST_SETTINGS = 4, BANK_FILTERS = 5, FLOAT_SIDE = 5, FLOAT_TAPS = 25, FLOAT_DIVISOR = 1000 };

typedef struct {
    const char *name;
    SampleType type;
    int channels;
    RandomKernel kernel; /* none if the width is 0 */
    const char *settings[MOST_SETTINGS][2];
    bool matrix, bank;
} Case;

static const Case cases[] = {
    {"random 5x5 on floats",
     IMGCONV_F32,
     1,
     {FLOAT_SIDE, FLOAT_SIDE, -999, 999},
     {{"divisor", "1000"}},
     .matrix = true},
    {"asymmetric bank on doubles",
     IMGCONV_F64,
     3,
     {3, 3, 0, 0},
     {{"flip", NULL}},
     .matrix = true,
     .bank = true},
    {"oblong bank on floats", IMGCONV_F32, 2, {4, 3, 0, 0}, .matrix = true, .bank = true},
    {"dilated 13x13 on integers",
     IMGCONV_U8,
     1,
     {13, 13, 0, 255},
     {{"dilation", "2"}, {"border", "wrap"}, {"anchor", "0,0"}},
     .matrix = true},
    {"8-bit 3x3 box", IMGCONV_U8, 3, .settings = {{"blur", "1"}}},
    {"8-bit 19x19 box", IMGCONV_U8, 3, .settings = {{"blur", "9"}, {"border", "symmetric"}}},
    {"8-bit random 5x5", IMGCONV_U8, 3, {5, 5, -9, 20}, .settings = {{"normalize", NULL}}},
    {"8-bit random 11x8",
     IMGCONV_U8,
     1,
     {11, 8, -300, 900},
     .settings = {{"normalize", NULL}, {"border", "reflect101"}}},
    {"8-bit Gaussian with alpha", IMGCONV_U8, 4, .settings = {{"gaussian", "1.7"}}},
    {"8-bit unsharp mask, then Sobel", IMGCONV_U8, 3, .settings = {{"unsharp", "1.2"}, {"sobel", NULL}}},
    {"8-bit Gaussian around holes", IMGCONV_U8, 3,
     .settings = {{"gaussian", "1.7"}, {"nodata", "0"}, {"border", "ignore"}}},
    {"8-bit Gaussian in linear light", IMGCONV_U8, 3, .settings = {{"gaussian", "1.7"}, {"linear", NULL}}},
    {"16-bit Laplacian of Gaussian", IMGCONV_U16, 1, .settings = {{"log", "1.5"}, {"bias", "32768"}}},
    {"16-bit random 7x7",
     IMGCONV_U16,
     1,
     {7, 7, -40, 90},
     .settings = {{"normalize", NULL}, {"border", "replicate"}}},
};

enum { CASES = COUNT_OF(cases) };

typedef struct {
    int device;
    Buffer samples, result;
    imgconv_image in;
    bool declined; /* the back end declined the case that ran last */
} Scratch;

/* The weights are noise from 0 to 1. They are drawn as an image with one row for each kernel. */
static bool set_bank(imgconv_job *job, const Case *test, Scratch *scratch, Error *error) {
    const int shape[] = {BANK_FILTERS, test->channels, test->kernel.height, test->kernel.width};
    const Pattern noise = {PATTERN_NOISE, shape[2] * shape[3], shape[0] * shape[1], 1, IMGCONV_F64, 2, 1};
    imgconv_image weights;
    return pattern_draw(&noise, &scratch->samples, &weights, error) &&
           imgconv_set_kernel(job, weights.pixels, COUNT_OF(shape), shape, error) == IMGCONV_OK;
}

static bool set_filter(imgconv_job *job, const Case *test, Scratch *scratch, Error *error) {
    bool set = test->bank ? set_bank(job, test, scratch, error)
                          : !test->kernel.width || set_random_kernel(job, &test->kernel, error);
    for (int i = 0; set && i < MOST_SETTINGS && test->settings[i][0]; i++) {
        set = set_option(job, test->settings[i][0], test->settings[i][1], error);
    }
    return set;
}

static bool filter_noise(imgconv_job *job, const Case *test, Scratch *scratch, imgconv_report *report,
                         Error *error) {
    const Pattern noise = {PATTERN_NOISE, WIDTH, HEIGHT, test->channels, test->type, 1, 1};
    if (!pattern_draw(&noise, &scratch->samples, &scratch->in, error)) {
        return false;
    }
    if (test->matrix) {
        scratch->in.maxval = scratch->in.has_alpha = 0;
    }
    imgconv_image out;
    if (imgconv_result_shape(job, &scratch->in, &out, error) != IMGCONV_OK ||
        !buffer_reserve(&scratch->result, out.stride * (size_t)out.height, error)) {
        return false;
    }
    out.pixels = memset(scratch->result.data, 0, out.stride * (size_t)out.height);
    return imgconv_filter_buffer(job, &scratch->in, &out, report, error) == IMGCONV_OK;
}

static bool run_case(const Case *test, const char *backend, Scratch *scratch, imgconv_report *report,
                     Error *error) {
    imgconv_job *job;
    const bool done = open_forced_job(backend, scratch->device, &job, error) &&
                      set_option(job, "verify", NULL, error) && set_filter(job, test, scratch, error) &&
                      filter_noise(job, test, scratch, report, error);
    scratch->declined = job && tool_was_declined(job);
    imgconv_free(job);
    return done;
}

/* The reference judges the others, so it is itself held to P(i,j) = sum M[a][b] N[i+a-2][j+b-2]. */
static bool reference_follows_formula(Scratch *scratch, Error *error) {
    imgconv_report report;
    if (!run_case(&cases[0], "reference", scratch, &report, error)) {
        return false;
    }
    double weights[FLOAT_TAPS];
    for (int tap = 0; tap < FLOAT_TAPS; tap++) {
        weights[tap] = (double)random_weight(&cases[0].kernel, tap) / FLOAT_DIVISOR;
    }
    const float *in = scratch->in.pixels;
    for (int i = 0; i < WIDTH * HEIGHT; i++) {
        double sum = 0, magnitude = 0;
        for (int tap = 0; tap < FLOAT_TAPS; tap++) {
            const int y = i / WIDTH + tap / FLOAT_SIDE - 2, x = i % WIDTH + tap % FLOAT_SIDE - 2;
            const double term =
                x >= 0 && x < WIDTH && y >= 0 && y < HEIGHT ? weights[tap] * in[y * WIDTH + x] : 0;
            sum += term;
            magnitude += fabs(term);
        }
        const double got = load_real(scratch->result.data, report.type, (size_t)i);
        if (!(fabs(got - sum) <= 1e-5 * magnitude)) {
            return FAIL(error, "the reference has %.9g where the formula gives %.9g, at x %d, y %d", got, sum,
                        i % WIDTH, i / WIDTH);
        }
    }
    return true;
}

static bool test_backend(const char *backend, Scratch *scratch) {
    Error errors[CASES];
    bool excused[CASES];
    char device[sizeof((imgconv_report *)0)->device] = "";
    int passed = 0, declined = 0, unavailable = 0;
    for (int i = 0; i < CASES; i++) {
        imgconv_report report;
        if (run_case(&cases[i], backend, scratch, &report, &errors[i])) {
            errors[i].status = IMGCONV_OK;
            memcpy(device, report.device, sizeof device);
            passed++;
        }
        declined += excused[i] = scratch->declined;
        unavailable += errors[i].status == IMGCONV_UNAVAILABLE;
    }
    if (unavailable == CASES) {
        printf("%-11s skipped: %s\n", backend, refusal_reason(&errors[0]));
        return true;
    }
    printf("%-11s passed %d of %d%s%s\n", backend, passed, CASES, passed ? " on " : "", device);
    for (int i = 0; i < CASES; i++) {
        if (errors[i].status != IMGCONV_OK) {
            printf("  %s %s: %s\n", excused[i] ? "declined" : "FAILED", cases[i].name,
                   refusal_reason(&errors[i]));
        }
    }
    return passed + declined == CASES;
}

static int run_tests(Scratch *scratch) {
    Error error;
    bool passed = reference_follows_formula(scratch, &error);
    printf("%-11s %s%s\n", "reference",
           passed ? "passed the 5x5 formula, and judges the rest" : "FAILED: ", passed ? "" : error.message);
    for (int i = 0; tool_backend(i).name; i++) {
        const char *name = tool_backend(i).name;
        passed = (strcmp(name, "reference") == 0 || test_backend(name, scratch)) && passed;
    }
    puts(passed ? "Test PASSED" : "Test FAILED");
    return passed ? IMGCONV_OK : IMGCONV_FAILED;
}

int selftest_command(int argc, char **argv) {
    Scratch scratch = {0};
    const CommandOption options[] = {
        {.help = "Options:"},
        {"device", 0, "N", "GPU number", set_int, &scratch.device, 0, .high = MAX_TRIAL_DEVICE},
        {0}};
    const Command command = {
        "imgconv selftest",
        "Usage: imgconv selftest [--device N]\n"
        "\n"
        "Checks every available back end against the reference code, with many filters.\n",
        options, .refusal = "selftest takes no files; to check one, run 'imgconv %s FILTER --verify'"};
    Error error;
    const int status =
        options_parse(&command, argc, argv, &error) ? run_tests(&scratch) : console_fail(&error);
    buffer_free(&scratch.samples);
    buffer_free(&scratch.result);
    return status;
}
