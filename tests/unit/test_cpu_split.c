/* Boxes up to the largest radius, and separable filters wide enough for several strips. */
#include "cpu_job.h"

/* Weights of 1, and nothing rounded between the passes. */
static Convolution split_of_ones(ImageFormat in, int width, int height, Border border) {
    Convolution convolution = {.has_split = true};
    Pass *across = &convolution.across, *down = &convolution.down;
    *across = whole_pass(in, IMGCONV_I64, width, 1, border);
    *down = whole_pass(across->out, in.type, 1, height, border);
    for (int i = 0; i < width; i++) {
        across->whole[i] = 1;
    }
    for (int i = 0; i < height; i++) {
        down->whole[i] = 1;
    }
    across->sample_bound = MIN(across->sample_bound, UINT32_MAX);
    measure_pass(across);
    down->sample_bound = across->sum_bound;
    down->finish = dividing_finish(in.type, (int64_t)width * height);
    measure_pass(down);
    return convolution;
}

static void free_convolution(const Convolution *convolution) {
    free(convolution->dense.whole);
    free(convolution->across.whole);
    free(convolution->down.whole);
}

static void check_box(ImageFormat format, int side, Border border, bool white, const char *algorithm) {
    uint64_t seed = (uint64_t)side;
    Convolution box = split_of_ones(format, side, side, border);
    box.box = true;
    if (side <= 5) {
        box.has_dense = true;
        box.dense = whole_pass(format, format.type, side, side, border);
        for (int i = 0; i < side * side; i++) {
            box.dense.whole[i] = 1;
        }
        box.dense.finish = box.down.finish;
        measure_pass(&box.dense);
    }
    const Rows in = random_image(&format, box.across.sample_bound, &seed);
    for (size_t i = 0; white && i < row_samples(&format) * (size_t)format.height; i++) {
        store_whole(in.data, format.type, i, box.across.sample_bound);
    }
    sets_match_reference(&box, &in, algorithm);
    free(in.data);
    free_convolution(&box);
}

/* On each side of the sizes at which column sums outgrow 16 bits and box sums outgrow 31. */
static void huge_boxes(void) {
    static const int sides[] = {181, 183, 257, 259, 2901, 2903, 8193};
    static const SampleType types[] = {IMGCONV_U8, IMGCONV_U16, IMGCONV_I64};
    for (size_t i = 0; i < COUNT_OF(sides) * COUNT_OF(types); i++) {
        const ImageFormat format = {
            .width = 23, .height = 4, .channels = 3, .type = types[i % COUNT_OF(types)]};
        const int side = sides[i / COUNT_OF(types)];
        check_box(format, side, BORDER_REPLICATE, true, "running box");
        for (Border border = BORDER_ZERO; border <= BORDER_WRAP; border++) {
            check_box(format, side, border, false, "running box");
        }
    }
}

static void boxes_on_every_channel_count(void) {
    for (int channels = 1; channels <= 18; channels++) {
        const Border border = (Border)(channels % BORDER_VALID);
        ImageFormat format = {
            .width = 2200 / channels, .height = 5, .channels = channels, .type = IMGCONV_U8};
        check_box(format, 3, border, false, "3x3 box");
        check_box(format, 5, border, false, "");
        check_box(format, 41, border, false, "running box");
        format.type = IMGCONV_U16;
        check_box(format, 201, border, false, "running box, 64");
    }
}

/* Dilates the passes, joins them through 16 bits, checks them on a random image, and frees them. */
static void check_separable(Convolution split, int dilation, const int64_t divisors[2], uint64_t *seed) {
    Pass *const passes[2] = {&split.across, &split.down};
    split.across.out.type = split.down.in.type = IMGCONV_U16;
    split.down.sample_bound = UINT16_MAX;
    for (int p = 0; p < 2; p++) {
        passes[p]->dilation = dilation;
        passes[p]->left *= dilation;
        passes[p]->top *= dilation;
        passes[p]->finish = dividing_finish(passes[p]->out.type, divisors[p]);
        measure_pass(passes[p]);
    }
    const Rows in = random_image(&split.across.in, split.across.sample_bound, seed);
    sets_match_reference(&split, &in, "separable");
    free(in.data);
    free_convolution(&split);
}

static void separable_strips_and_dilations(void) {
    uint64_t seed = 3;
    for (Border border = BORDER_ZERO; border <= BORDER_WRAP; border++) {
        const ImageFormat format = {
            .width = 900, .height = 14, .channels = 3, .type = border % 2 ? IMGCONV_U8 : IMGCONV_U16};
        Convolution split = split_of_ones(format, 9, 61, border);
        Pass *const passes[2] = {&split.across, &split.down};
        for (int p = 0; p < 2; p++) {
            for (size_t i = 0; i < pass_weight_count(passes[p]); i++) {
                passes[p]->whole[i] = random_between(&seed, 0, 500);
            }
        }
        const int64_t divisors[2][2] = {{4096, 15000}, {16, 1 << 22}};
        check_separable(split, 1 + (int)border / 2, divisors[format.type == IMGCONV_U8], &seed);
    }
}

/* Odd and even sides, zero weights, and taps so far apart that a strip cannot hold them. These passes across
 * are clamped, which the ring does only tap by tap. */
static void separable_shapes(void) {
    static const int dilations[] = {1, 1, 2, 3, 40, 300};
    uint64_t seed = 4;
    for (int round = 0; round < 300; round++) {
        const ImageFormat format = {.width = random_between(&seed, 1, 1300),
                                    .height = random_between(&seed, 1, 12),
                                    .channels = random_between(&seed, 1, 4),
                                    .type = round % 2 ? IMGCONV_U8 : IMGCONV_U16};
        const int width = random_between(&seed, 1, round % 3 ? 8 : 60), height = random_between(&seed, 1, 8);
        const int dilation = dilations[random_between(&seed, 0, COUNT_OF(dilations) - 1)];
        Convolution split =
            split_of_ones(format, width, height, (Border)random_between(&seed, BORDER_ZERO, BORDER_WRAP));
        Pass *const passes[2] = {&split.across, &split.down};
        for (int p = 0; p < 2; p++) {
            for (size_t i = 0; i < pass_weight_count(passes[p]); i++) {
                passes[p]->whole[i] = random_between(&seed, 0, 2) ? random_between(&seed, -1000, 4000) : 0;
            }
        }
        const int64_t divisors[4][2] = {{12800, 9000}, {50, 1 << 21}, {16384, 9000}, {64, 1 << 21}};
        check_separable(split, dilation, divisors[round % 4], &seed);
    }
}

int main(void) {
    RUN(huge_boxes);
    RUN(boxes_on_every_channel_count);
    RUN(separable_strips_and_dilations);
    RUN(separable_shapes);
    return check_summary();
}
