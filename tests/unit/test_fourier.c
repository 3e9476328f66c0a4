/* The FFTs of the CPU and the GPU give the exact sums. */
#include "cpu_job.h"

#include "filter/plain_sum.h"
#include "gpu_fourier.h"

enum { CHECKED_SAMPLES = 1500 };

/* The plain sum of a whole image would take minutes. It checks the corners and a sample of the first set's
 * output, and the other sets, which tile differently, must then agree with that everywhere. */
static void check_large(Pass pass, Rows in, const char *algorithm) {
    measure_pass(&pass);
    const Convolution convolution = {.has_dense = true, .dense = pass};
    const Rows out = blank_image(&pass.out), expected = blank_image(&pass.out);
    run_set(cpu_instruction_set(0), &convolution, &in, &out, algorithm);
    memcpy(expected.data, out.data, image_bytes(&pass.out));
    uint64_t seed = 4;
    for (int i = 0; i < CHECKED_SAMPLES; i++) {
        const int x = i < 4 ? i % 2 * (pass.out.width - 1) : random_between(&seed, 0, pass.out.width - 1);
        const int y = i < 4 ? i / 2 * (pass.out.height - 1) : random_between(&seed, 0, pass.out.height - 1);
        plain_sum(&pass, &in, row_at(&expected, y, pass.out.height), x, y, i % pass.out.channels);
    }
    sets_give(&convolution, &in, &expected, algorithm);
    const bool ran = run_gpu_fourier(&pass, &in, &out);
    CHECK(ran == (has_gpu_fourier && pass.dilation == 1 && strcmp(algorithm, "direct") != 0));
    CHECK(!ran || memcmp(out.data, expected.data, image_bytes(&pass.out)) == 0);
    free(pass.whole);
    free(in.data);
    free(out.data);
    free(expected.data);
}

static void fill_weights(const Pass *pass, int64_t bound, uint64_t *seed) {
    for (size_t i = 0; i < pass_weight_count(pass); i++) {
        pass->whole[i] = random_within(seed, bound);
    }
}

static void every_border_anchor_and_dilation(void) {
    uint64_t seed = 5;
    for (Border border = BORDER_ZERO; border <= BORDER_VALID; border++) {
        const ImageFormat format = {
            .width = 431, .height = 277, .channels = 1 + (int)border % 4, .type = IMGCONV_U8};
        Pass pass = whole_pass(format, border % 2 ? IMGCONV_I32 : IMGCONV_U8, 90, 81, border);
        pass.dilation = border == BORDER_WRAP ? 2 : 1;
        pass.left = pass.dilation * random_between(&seed, 0, pass.width - 1);
        pass.top = pass.dilation * random_between(&seed, 0, pass.height - 1);
        if (border == BORDER_VALID) {
            pass.left = pass.top = 0;
            pass.out.width -= pass.width - 1;
            pass.out.height -= pass.height - 1;
        }
        fill_weights(&pass, 1000, &seed);
        pass.finish = dividing_finish(pass.out.type, border % 2 ? 1 : 30001);
        check_large(pass, random_image(&format, UINT8_MAX, &seed), "FFT");
    }
}

static void large_weights_are_split_into_limbs(void) {
    uint64_t seed = 6;
    const ImageFormat words = {.width = 300, .height = 200, .channels = 2, .type = IMGCONV_U16};
    Pass pass = whole_pass(words, IMGCONV_I64, 75, 75, BORDER_REFLECT101);
    fill_weights(&pass, 1 << 25, &seed);
    check_large(pass, random_image(&words, UINT16_MAX, &seed), "limbs");

    const ImageFormat ints = {.width = 300, .height = 200, .channels = 1, .type = IMGCONV_I32};
    pass = whole_pass(ints, IMGCONV_F64, 75, 75, BORDER_SYMMETRIC);
    pass.sample_bound = 1 << 24;
    fill_weights(&pass, 1 << 12, &seed);
    check_large(pass, random_image(&ints, pass.sample_bound, &seed), "limbs");
}

/* Nearly flat samples under nearly flat weights put all the energy in one frequency, where errors add up
 * most. The sizes pass through the largest that one limb takes. */
static void sums_are_exact_at_the_error_bound(void) {
    uint64_t seed = 7;
    const ImageFormat format = {.width = 200, .height = 150, .channels = 1, .type = IMGCONV_U16};
    for (int64_t weight = 1 << 10; weight <= 1 << 17; weight *= 2) {
        const Pass pass = whole_pass(format, IMGCONV_I64, 64, 64, BORDER_WRAP);
        for (size_t i = 0; i < pass_weight_count(&pass); i++) {
            pass.whole[i] = weight - random_between(&seed, 0, 1);
        }
        const Rows in = blank_image(&format);
        for (size_t i = 0; i < row_samples(&format) * (size_t)format.height; i++) {
            store_whole(in.data, format.type, i, UINT16_MAX - random_between(&seed, 0, 1));
        }
        check_large(pass, in, "FFT");
    }
}

/* Colour times alpha at 16 bits, and signed samples whose sums come close to 2^62. */
static void sums_beyond_a_double_stay_exact(void) {
    uint64_t seed = 8;
    const ImageFormat format = {.width = 150, .height = 120, .channels = 2, .type = IMGCONV_I64};
    for (int bits = 12; bits <= 42; bits += 10) {
        Pass pass = whole_pass(format, IMGCONV_I64, 75, 75, BORDER_REPLICATE);
        pass.sample_bound = ((int64_t)1 << bits) - 1;
        fill_weights(&pass, (int64_t)1 << (50 - bits), &seed);
        check_large(pass, random_image(&format, pass.sample_bound, &seed), "limbs");
    }
}

static void samples_beyond_a_double_fall_back(void) {
    uint64_t seed = 9;
    const ImageFormat format = {.width = 70, .height = 40, .channels = 1, .type = IMGCONV_I64};
    Pass pass = whole_pass(format, IMGCONV_I64, 15, 15, BORDER_REPLICATE);
    pass.sample_bound = ((int64_t)1 << 54) - 1;
    fill_weights(&pass, 1, &seed);
    check_large(pass, random_image(&format, pass.sample_bound, &seed), "direct");
}

/* A kernel of one row or column that needs the whole of a tile's side, for each way of cutting it in stages.
 */
static void every_length_of_transform(void) {
    uint64_t seed = 10;
    const int sides[] = {32, 64, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 1024, 1280, 1536, 2048};
    const ImageFormat format = {.width = 6, .height = 5, .channels = 1, .type = IMGCONV_U8};
    for (size_t i = 0; i < 2 * COUNT_OF(sides); i++) {
        const int side = sides[i / 2] - 6;
        Pass pass = whole_pass(format, IMGCONV_I32, i % 2 ? side : 4, i % 2 ? 4 : side, BORDER_WRAP);
        fill_weights(&pass, 100, &seed);
        measure_pass(&pass);
        const Convolution convolution = {.has_dense = true, .dense = pass};
        const Rows in = random_image(&format, UINT8_MAX, &seed);
        const Rows out = blank_image(&pass.out), expected = blank_image(&pass.out);
        for (int at = 0; at < format.width * format.height; at++) {
            const int y = at / format.width;
            plain_sum(&pass, &in, row_at(&expected, y, format.height), at % format.width, y, 0);
        }
        for (int set = 0; cpu_instruction_set(set); set++) {
            run_asked(cpu_instruction_set(set), "fourier", &convolution, &in, &out, "FFT");
            CHECK(memcmp(out.data, expected.data, image_bytes(&pass.out)) == 0);
        }
        free(pass.whole);
        free(in.data);
        free(out.data);
        free(expected.data);
    }
}

int main(void) {
    look_for_gpu_fourier();
    RUN(every_border_anchor_and_dilation);
    RUN(every_length_of_transform);
    RUN(large_weights_are_split_into_limbs);
    RUN(sums_are_exact_at_the_error_bound);
    RUN(sums_beyond_a_double_stay_exact);
    RUN(samples_beyond_a_double_fall_back);
    return check_summary();
}
