/* The fused and the wide kernels on images of many tiles, with the options that the random jobs seldom put
 * together. The CPU back end supplies the expected samples. */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "gpu_rows.h"
#include "random_job.h"

typedef struct {
    const char *algorithm, *described_as;
    SampleType type;
    int channels;
    const char
        *settings[11]; /* names and values in turn; each case runs with five borders unless it names one */
} Case;

static char heavy_kernel[2048], tall_kernel[4096];

static const Case cases[] = {
    {"tensor_short", "short", IMGCONV_U8, 3, {"gaussian", "2"}},
    {"tensor_short", "short", IMGCONV_U8, 1, {"gaussian", "0.5", "dilation", "3"}},
    {"tensor_short", "short", IMGCONV_U8, 4, {"blur", "8", "alpha", "keep"}},
    {"tensor_short", "short", IMGCONV_U8, 3, {"unsharp", "1.5,2"}},
    {"tensor_short", "short", IMGCONV_U8, 1, {"unsharp", "2.5,-1.99,30.3"}},
    {"tensor_split", "unsharp", IMGCONV_U8, 3, {"unsharp", "7,0.7,4"}},
    {"tensor_deep", "24-bit", IMGCONV_U16, 1, {"gaussian", "0.5"}},
    {"tensor_deep", "24-bit", IMGCONV_U16, 3, {"gaussian", "10"}},
    {"tensor_deep", "24-bit", IMGCONV_U8, 4, {"gaussian", "2"}},
    {"tensor_deep", "24-bit", IMGCONV_U8, 4, {"gaussian", "11", "dilation", "2"}},
    {"tensor_deep", "24-bit", IMGCONV_U8, 4, {"blur", "25"}},
    {"tensor_columns", "columns", IMGCONV_U8, 3, {"kernel", heavy_kernel, "divisor", "32767"}},
    {"tensor_columns", "columns", IMGCONV_U8, 3, {"kernel", heavy_kernel, "divisor", "3", "bias", "-999999"}},
    {"tensor_pairs", "pairs", IMGCONV_U8, 3, {"kernel", heavy_kernel, "normalize", NULL}},
    {"tensor_pairs", "pairs", IMGCONV_U8, 2, {"kernel", "sharpen11"}},
    {"tensor_sparse", "sparse", IMGCONV_U8, 3, {"kernel", tall_kernel, "normalize", NULL}},
    {"shared_sobel", "halves", IMGCONV_U8, 3, {"sobel", NULL}},
    {"shared_sobel", "halves", IMGCONV_U8, 4, {"sobel", NULL}},
    {"shared_gradient", "gradients", IMGCONV_U16, 4, {"sobel", NULL, "divisor", "3"}},
    {"shared_gradient", "gradients", IMGCONV_F32, 1, {"sobel", NULL}},
    {"shared_separable", "ring", IMGCONV_U16, 3, {"gaussian", "6"}},
    {"shared_separable", "ring", IMGCONV_F32, 1, {"gaussian", "9"}},
    {"shared_separable", "ring", IMGCONV_U8, 4, {"blur", "20"}},
    {"shared_separable", "ring", IMGCONV_U8, 4, {"unsharp", "2,1.5,3"}},
    {"shared_separable", "ring", IMGCONV_U16, 1, {"unsharp", "2,3"}},
    {"shared_separable", "ring", IMGCONV_F32, 3, {"unsharp", "2"}},
    {"tensor_short", "sum", IMGCONV_U8, 3, {"gaussian", "2", "derivative", "1,0", "bias", "128"}},
    {"tensor_short", "sum", IMGCONV_U8, 1, {"log", "1.3", "abs", NULL}},
    {"tensor_short", "sum", IMGCONV_U8, 3, {"dog", "1,2", "bias", "100.5"}},
    {"tensor_short", "sum", IMGCONV_U8, 3, {"highpass", "2", "bias", "128"}},
    {"tensor_short", "mask", IMGCONV_U8, 3, {"gaussian", "2", "nodata", "0"}},
    {"tensor_short", "mask", IMGCONV_U8, 1, {"blur", "4", "radius-y", "2", "nodata", "255"}},
    {"tensor_split", "sum", IMGCONV_U8, 3, {"log", "5", "bias", "128", "divisor", "0.1"}},
    {"tensor_split", "sum", IMGCONV_U8, 1, {"dog", "7,3", "abs", NULL}},
    {"tensor_split", "sum", IMGCONV_U8, 3, {"highpass", "10", "bias", "128"}},
    {"tensor_split", "mask", IMGCONV_U8, 3, {"gaussian", "10", "nodata", "255"}},
    {"tensor_split", "mask", IMGCONV_U8, 1, {"gaussian", "1", "dilation", "3", "nodata", "0"}},
    {"tensor_deep", "sum", IMGCONV_U16, 1, {"gaussian", "2", "derivative", "1,2", "abs", NULL}},
    {"tensor_deep", "sum", IMGCONV_U16, 3, {"log", "4", "bias", "32768"}},
    {"tensor_deep", "sum", IMGCONV_U16, 1, {"dog", "2,3.2", "bias", "32768"}},
    {"tensor_deep", "sum", IMGCONV_U16, 3, {"highpass", "2", "bias", "32768"}},
    {"tensor_deep", "mask", IMGCONV_U16, 1, {"gaussian", "2", "nodata", "0"}},
    {"tensor_deep", "mask", IMGCONV_U16, 3, {"gaussian", "7", "nodata", "65535"}},
    {"tensor_deep", "light", IMGCONV_U8, 3, {"gaussian", "2", "linear", NULL}},
    {"tensor_deep", "light", IMGCONV_U8, 1, {"gaussian", "9", "linear", NULL}},
    {"shared_separable", "sum", IMGCONV_F32, 1, {"log", "2"}},
    {"shared_separable", "sum", IMGCONV_F32, 3, {"dog", "1,3", "abs", NULL}},
    {"shared_separable", "sum", IMGCONV_F32, 1, {"highpass", "4", "divisor", "3"}},
    {"shared_separable", "mask", IMGCONV_F32, 1, {"gaussian", "2", "nodata", "0"}},
    {"shared_separable", "mask", IMGCONV_F32, 3, {"gaussian", "5", "nodata", "1", "fill", NULL}},
    {"tensor_short", "edges", IMGCONV_U8, 3, {"gaussian", "2", "border", "ignore"}},
    {"tensor_split",
     "edges",
     IMGCONV_U8,
     1,
     {"blur", "20", "dilation", "2", "anchor", "3,30", "border", "ignore"}},
    {"tensor_deep", "edges", IMGCONV_U16, 3, {"gaussian", "12", "border", "ignore"}},
    {"shared_separable", "edges", IMGCONV_F32, 2, {"gaussian", "3", "sigma-y", "9", "border", "ignore"}},
    {"shared_separable", "edges", IMGCONV_U8, 3, {"gaussian", "4", "border", "ignore"}},
    /* An average could equal these marks, so every tile gets the mask. */
    {"tensor_short", "mask", IMGCONV_U8, 3, {"gaussian", "1", "nodata", "128"}},
    {"tensor_split", "mask", IMGCONV_U8, 1, {"gaussian", "6", "nodata", "15"}},
    {"tensor_deep", "mask", IMGCONV_U16, 1, {"gaussian", "2", "nodata", "4095"}},
    /* The zeros beyond this border are valid, even where 0 is the mark. */
    {"tensor_short", "mask", IMGCONV_U8, 3, {"blur", "3", "nodata", "0", "border", "zero"}},
    {"tensor_split", "mask", IMGCONV_U8, 1, {"blur", "20", "nodata", "255", "border", "zero"}},
    /* These convert their samples as they load or store them. */
    {"tensor_rows", "rows", IMGCONV_U8, 3, {"kernel", "sobel-x", "type", "i16"}},
    {"tensor_rows", "rows", IMGCONV_I16, 1, {"kernel", heavy_kernel, "normalize", NULL, "type", "i16"}},
    {"tensor_split", "fused", IMGCONV_U8, 3, {"gaussian", "2", "type", "u16"}},
    {"tensor_split", "sum", IMGCONV_U8, 1, {"highpass", "3", "type", "i16"}},
    {"tensor_deep", "24-bit", IMGCONV_I16, 1, {"gaussian", "10", "type", "i16"}},
    {"tensor_deep", "24-bit", IMGCONV_U16, 3, {"gaussian", "2", "divisor", "200", "type", "u8"}},
    {"tensor_deep", "sum", IMGCONV_I16, 3, {"highpass", "2", "type", "i16"}},
    {"tensor_deep", "mask", IMGCONV_I16, 1, {"gaussian", "2", "nodata", "-32768", "type", "i16"}},
    {"tensor_deep", "mask", IMGCONV_U16, 1, {"gaussian", "2", "nodata", "255", "type", "u8"}},
    {"tensor_split", "mask", IMGCONV_U8, 3, {"gaussian", "2", "nodata", "255", "type", "i16"}},
    {"shared_separable", "exact", IMGCONV_I32, 3, {"blur", "9", "type", "i32"}},
    {"shared_separable", "sum", IMGCONV_U16, 3, {"log", "2", "type", "f32"}},
    {"shared_box", "running", IMGCONV_I16, 3, {"blur", "90", "type", "f32"}},
    {"shared_spline", "spline", IMGCONV_I16, 1, {"gaussian", "60", "type", "i16"}},
    {"shared_gradient", "gradients", IMGCONV_I16, 1, {"sobel", NULL, "type", "f32"}},
    {"shared_gradient", "gradients", IMGCONV_I32, 1, {"sobel", NULL, "type", "i32"}},
    {"shared_tile", "tiles", IMGCONV_I16, 3, {"kernel", "sharpen11", "type", "i16"}},
    {"shared_tile", "tiles", IMGCONV_F16, 3, {"kernel", tall_kernel, "normalize", NULL, "type", "f32"}},
    {"shared_separable", "unsharp", IMGCONV_I16, 3, {"unsharp", "2", "type", "u8"}},
    {"shared_separable", "unsharp", IMGCONV_U8, 3, {"unsharp", "2", "type", "f32"}},
    {"shared_separable", "sum", IMGCONV_I32, 1, {"highpass", "2", "type", "f64"}},
    {"shared_separable", "mask", IMGCONV_I16, 1, {"gaussian", "2", "nodata", "-32768", "type", "f32"}},
    {"shared_spline", "spline", IMGCONV_U8, 3, {"gaussian", "50"}},
    {"shared_spline", "spline", IMGCONV_U16, 1, {"gaussian", "130"}},
    {"shared_spline", "spline", IMGCONV_U8, 4, {"gaussian", "130"}}, /* with a lag above 1 */
    {"shared_spline", "running", IMGCONV_U16, 3, {"blur", "300"}},
    {"cufft", "cuFFT", IMGCONV_U16, 3, {"kernel", tall_kernel, "normalize", NULL}},
    {"cufft", "cuFFT", IMGCONV_F32, 1, {"gaussian", "40"}},
};

static void write_kernel(char *text, int width, int height, int low, int high) {
    uint64_t seed = 1;
    for (int i = 0; i < width * height; i++) {
        text += sprintf(text, "%s%d", i == 0 ? "" : i % width ? " " : ";", random_between(&seed, low, high));
    }
}

static size_t sample_count(const imgconv_image *image) {
    return (size_t)image->width * (size_t)image->height * (size_t)image->channels;
}

/* Noise, with a white patch, a smooth one and a black or clear one. The far corner has no black or white.
 * Signed samples go from -32768 to 32767. */
static imgconv_image patchwork(const Case *test, int width, int height) {
    const int white = sample_white(test->type);
    imgconv_image image = {NULL, 0, width, height, test->channels, test->type, white, test->channels == 4, 0};
    image.pixels = must(allocate(sample_count(&image), sample_size(test->type), &setup_error));
    uint64_t seed = 2;
    for (size_t i = 0; i < sample_count(&image); i++) {
        const size_t pixel = i / (size_t)test->channels,
                     patch = pixel % (size_t)width / 100 + pixel / (size_t)width / 100;
        const double noise = random_bits(&seed) / (double)UINT32_MAX;
        const double level = patch == 1                 ? 1
                             : patch == 3               ? noise / 8
                             : patch == 5 && i % 4 == 3 ? 0
                             : patch == 7               ? 0
                             : patch > 9                ? (1 + 14 * noise) / 16
                                                        : noise;
        if (sample_is_float(test->type)) {
            store_real(image.pixels, test->type, i, level);
        } else {
            store_whole(image.pixels, test->type, i,
                        white ? llround(level * white) : llround(level * UINT16_MAX) + INT16_MIN);
        }
    }
    return image;
}

static imgconv_image filter(const Case *test, const char *border, const char *backend,
                            const imgconv_image *in, imgconv_report *report) {
    imgconv_job *job = must(imgconv_new(NULL, NULL));
    for (int i = 0; test->settings[i]; i += 2) {
        CHECK(imgconv_set(job, test->settings[i], test->settings[i + 1], NULL) == IMGCONV_OK);
        border = border && strcmp(test->settings[i], "border") != 0 ? border : NULL;
    }
    CHECK(!border || imgconv_set(job, "border", border, NULL) == IMGCONV_OK);
    imgconv_image out;
    CHECK(imgconv_result_shape(job, in, &out, NULL) == IMGCONV_OK);
    out.pixels = must(allocate_zeroed(sample_count(in), sample_size(out.type), &setup_error));
    if (!CHECK(!imgconv_set(job, "backend", backend, NULL) && !imgconv_set(job, "no-fallback", NULL, NULL) &&
               !imgconv_filter_buffer(job, in, &out, report, &setup_error))) {
        printf("%s\n", setup_error.message);
    }
    imgconv_free(job);
    return out;
}

static bool agree(const imgconv_image *in, const imgconv_image *got, const imgconv_image *expected) {
    const double tolerance = sample_is_float(got->type) ? 4e-5 * (in->maxval ? in->maxval : INT16_MAX) : 0;
    for (size_t i = 0; i < sample_count(got); i++) {
        const double a = load_real(got->pixels, got->type, i), b = load_real(expected->pixels, got->type, i);
        if (!(fabs(a - b) <= tolerance || (isnan(a) && isnan(b)))) {
            return false;
        }
    }
    return true;
}

static void run_case(const Case *test) {
    const char *const borders[] = {"replicate", strcmp(test->described_as, "mask") == 0 ? "ignore" : "zero",
                                   "wrap", "symmetric", "reflect101"};
    CHECK(setenv("IMGCONV_ALGORITHM", test->algorithm, 1) == 0);
    for (int i = 0; i < (int)COUNT_OF(borders); i++) {
        const imgconv_image in = patchwork(test, 1101 + 53 * i, 1023 - 47 * i);
        imgconv_report report = {0};
        const imgconv_image expected = filter(test, borders[i], "cpu", &in, NULL),
                            got = filter(test, borders[i], "gpu", &in, &report);
        if (!CHECK(strstr(report.algorithm, test->described_as) && agree(&in, &got, &expected))) {
            printf("%s %.20s with border %s, by %s\n", test->settings[0],
                   test->settings[1] ? test->settings[1] : "", borders[i], report.algorithm);
        }
        free(in.pixels);
        free(expected.pixels);
        free(got.pixels);
    }
}

int main(void) {
    write_kernel(heavy_kernel, 16, 16, 110, 127);
    write_kernel(tall_kernel, 21, 32, -40, 127);
    Error no_gpu;
    for (const Case *test = cases; test < cases + COUNT_OF(cases); test++) {
        const char *absence = gpu_row_absence(test->algorithm, &no_gpu);
        if (absence) {
            check_skip(test->algorithm, absence);
        } else {
            run_case(test);
        }
        check_count(test->algorithm);
    }
    return check_summary();
}
