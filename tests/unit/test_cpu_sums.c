/* Direct sums at the limits of each accumulator and of each way of dividing. */
#include "cpu_job.h"

static ImageFormat matrix(int width, int height, int channels, SampleType type) {
    return (ImageFormat){.width = width, .height = height, .channels = channels, .type = type};
}

/* The weights sum to `total`, and the image has rows at its brightest and rows of zeros. */
static void check_total(SampleType type, int64_t total, int width, int height, const char *algorithm) {
    uint64_t seed = 1;
    const ImageFormat format = matrix(150, 12, 1, type);
    for (int sign = -1; sign <= 1; sign += 2) {
        Pass pass = whole_pass(format, IMGCONV_I64, width, height, BORDER_REPLICATE);
        pass.sample_bound = MIN(pass.sample_bound, INT32_MAX);
        const int64_t taps = (int64_t)width * height;
        for (int64_t i = 0; i < taps; i++) {
            pass.whole[i] = sign * (total / taps + (i < total % taps));
        }
        const Rows in = random_image(&format, pass.sample_bound, &seed);
        for (size_t i = 0; i < row_samples(&format) * 6; i++) {
            store_whole(in.data, type, i, pass.sample_bound);
        }
        memset(row_at(&in, 9, format.height), 0, 3 * in.stride);
        check_dense(pass, in, algorithm);
    }
}

static void accumulators_change_at_their_limits(void) {
    check_total(IMGCONV_U8, INT32_MAX / 255, 3, 3, "split 16-bit");
    check_total(IMGCONV_U8, INT32_MAX / 255 + 1, 3, 3, "float64");
    check_total(IMGCONV_U16, 32768, 3, 3, "16-bit");
    check_total(IMGCONV_U16, 32768, 1, 1, "16-bit");
    check_total(IMGCONV_U16, 32769, 3, 3, "widened");
    check_total(IMGCONV_U16, 65535, 3, 3, "widened");
    check_total(IMGCONV_U16, 65536, 3, 3, "widened");
    check_total(IMGCONV_U16, 65535 << 10, 15, 1, "widened");
    check_total(IMGCONV_U16, (int64_t)65535 << 15, 1, 3, "widened");
    check_total(IMGCONV_U16, (int64_t)65538 << 15, 1, 3, "float64");
    check_total(IMGCONV_U16, (((int64_t)1 << 53) - 1) / 65535, 3, 3, "float64");
    check_total(IMGCONV_U16, (((int64_t)1 << 53) - 1) / 65535 + 2, 3, 3, "int64");
    check_total(IMGCONV_I32, 1 << 22, 1, 5, "float64");
    check_total(IMGCONV_I64, INT32_MAX, 5, 1, "int64");
}

static void weights_change_width_at_their_limits(void) {
    static const int64_t weights[] = {127, 128, 129, 32767, 32768, 32769, 65536};
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        check_total(IMGCONV_U8, 15 * weights[i], 5, 3, "direct");
        check_total(IMGCONV_U8, 5 * weights[i], 5, 1, "direct");
    }
}

/* Sums fall on both sides of every step of the quotient. A 16-bit word and its neighbour make each sum. */
static void check_divisor(SampleType out_type, int64_t high, int64_t divisor, int64_t sum_limit) {
    const int64_t steps = MIN(MIN(high + 2, sum_limit / divisor), 400),
                  last = MIN(high + 1, sum_limit / divisor - 1);
    const bool in_words = sum_limit <= INT32_MAX;
    const ImageFormat format = matrix((int)steps * 2, 2, 1, in_words ? IMGCONV_U16 : IMGCONV_I64);
    Pass pass = whole_pass(format, out_type, 1, 2, BORDER_ZERO);
    pass.whole[0] = in_words ? 32767 : 0;
    pass.whole[1] = 1;
    pass.sample_bound = in_words ? UINT16_MAX : sum_limit;
    pass.finish = dividing_finish(out_type, divisor);
    pass.finish.high = high;
    pass.finish.offset = 0;
    const Rows in = blank_image(&format);
    for (size_t i = 0; i < (size_t)format.width; i++) {
        const int64_t sum = MAX((last - (int64_t)i / 2) * divisor - (int64_t)i % 2, 0);
        store_whole(in.data, format.type, i, in_words ? sum / 32767 : 0);
        store_whole(in.data + in.stride, format.type, i, in_words ? sum % 32767 : sum);
    }
    check_dense(pass, in, "direct");
}

static void divisions_are_exact_at_every_step(void) {
    const int64_t int_limit = (int64_t)65535 * 32767;
    for (int64_t divisor = 1; divisor < 8300; divisor += divisor < 300 || divisor > 8100 ? 1 : 97) {
        check_divisor(IMGCONV_U8, 255, divisor, int_limit);
        check_divisor(IMGCONV_U16, divisor % 2 ? 65535 : 4095, divisor, int_limit);
    }
    for (int bits = 2; bits < 50; bits++) {
        for (int64_t divisor = ((int64_t)1 << bits) - 1; divisor <= ((int64_t)1 << bits) + 1; divisor++) {
            if (bits < 30) {
                check_divisor(IMGCONV_U8, 255, divisor, int_limit);
                check_divisor(IMGCONV_U16, 65535, divisor, int_limit);
            }
            check_divisor(IMGCONV_I64, INT64_MAX - 2, divisor, ((int64_t)1 << 50) - 1);
            check_divisor(IMGCONV_I64, INT64_MAX - 2, divisor, ((int64_t)1 << 53) - 1);
        }
    }
}

/* Rows long enough for several chunks, and dilations and channel counts wider than a chunk. */
static void wide_rows_and_wide_steps(void) {
    static const SampleType types[] = {IMGCONV_U8,  IMGCONV_U8,  IMGCONV_U16,
                                       IMGCONV_I32, IMGCONV_I64, IMGCONV_F64};
    static const int dilations[] = {1, 1, 2, 5, 70, 700}, channels[] = {1, 2, 3, 4, 5, 17, 600};
    uint64_t seed = 2;
    for (int round = 0; round < 250; round++) {
        const int depth = channels[random_between(&seed, 0, COUNT_OF(channels) - 1)];
        const ImageFormat format =
            matrix(random_between(&seed, 1, 2400 / depth), random_between(&seed, 1, 11), depth,
                   types[random_between(&seed, 0, 4)]);
        const SampleType out_type = types[random_between(&seed, 0, 5)];
        const int width = random_between(&seed, 1, 6), height = random_between(&seed, 1, 6);
        Pass pass = whole_pass(format, out_type, width, height,
                               (Border)random_between(&seed, BORDER_ZERO, BORDER_WRAP));
        pass.dilation = dilations[random_between(&seed, 0, COUNT_OF(dilations) - 1)];
        pass.left = pass.dilation * random_between(&seed, 0, width - 1);
        pass.top = pass.dilation * random_between(&seed, 0, height - 1);
        pass.sample_bound = MIN(pass.sample_bound, INT32_MAX);
        const int64_t bound = (int64_t)1 << random_between(&seed, 0, 22);
        for (size_t i = 0; i < pass_weight_count(&pass); i++) {
            pass.whole[i] = random_within(&seed, bound);
        }
        pass.finish = dividing_finish(out_type, 1 + llabs(random_within(&seed, bound)));
        pass.finish.absolute = round % 3 == 0;
        if (!check_dense(pass, random_image(&format, pass.sample_bound, &seed), "direct")) {
            return;
        }
    }
}

/* One large term and then many of half its last bit: a plain float sum would lose them all. */
static void float_sums_of_many_taps_stay_accurate(void) {
    static const int sizes[][2] = {{12, 13}, {31, 31}, {65, 65}, {101, 101}, {1401, 1}, {1, 1401}, {4001, 1}};
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        const ImageFormat format = matrix(70, 5, 1, IMGCONV_F32);
        Pass pass = whole_pass(format, IMGCONV_F32, sizes[s][0], sizes[s][1], BORDER_WRAP);
        const size_t taps = pass_weight_count(&pass), samples = row_samples(&format) * (size_t)format.height;
        free(pass.whole);
        pass.whole = NULL;
        pass.real = must_allocate(taps, sizeof *pass.real);
        for (size_t i = 0; i < taps; i++) {
            pass.real[i] = i == 0 ? 1 : 0x1p-24;
        }
        const Rows in = blank_image(&format), out = blank_image(&format);
        for (size_t i = 0; i < samples; i++) {
            store_real(in.data, IMGCONV_F32, i, 1);
        }
        const double exact = 1 + (double)(taps - 1) * 0x1p-24;
        for (int set = 0; cpu_instruction_set(set); set++) {
            run_asked(cpu_instruction_set(set), "direct", &(Convolution){.has_dense = true, .dense = pass},
                      &in, &out, "direct");
            size_t accurate = 0;
            for (size_t i = 0; i < samples; i++) {
                accurate += fabs(load_real(out.data, IMGCONV_F32, i) - exact) <= 1e-5 * exact;
            }
            CHECK(accurate == samples);
        }
        free(pass.real);
        free(in.data);
        free(out.data);
    }
}

int main(void) {
    RUN(accumulators_change_at_their_limits);
    RUN(weights_change_width_at_their_limits);
    RUN(divisions_are_exact_at_every_step);
    RUN(wide_rows_and_wide_steps);
    RUN(float_sums_of_many_taps_stay_accurate);
    return check_summary();
}
