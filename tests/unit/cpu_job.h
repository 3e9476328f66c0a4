/* Convolutions built by hand, to reach limits that a planned filter seldom does, checked on every
 * instruction set against the reference. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "backend/program.h"
#include "check.h"

static inline void *must_allocate(size_t count, size_t size) {
    Error error;
    void *block = allocate_zeroed(count, size, &error);
    if (!block) {
        printf("%s\n", error.message);
        exit(1);
    }
    return block;
}

static inline Rows blank_image(const ImageFormat *format) {
    return (Rows){must_allocate(image_bytes(format), 1), row_bytes(format), 0, format->height};
}

/* From -bound to bound. */
static inline int64_t random_within(uint64_t *seed, int64_t bound) {
    const uint64_t high = random_bits(seed), bits = high << 32 | random_bits(seed);
    return (int64_t)(bits % (2 * (uint64_t)bound + 1)) - bound;
}

/* Integer samples up to `bound` in size, half of them at an extreme. */
static inline Rows random_image(const ImageFormat *format, int64_t bound, uint64_t *seed) {
    const Rows image = blank_image(format);
    const bool is_signed = sample_size(format->type) > 2;
    for (size_t i = 0; i < row_samples(format) * (size_t)format->height; i++) {
        const int choice = random_between(seed, 0, 3);
        const int64_t value = choice == 0   ? bound
                              : choice == 1 ? -bound * is_signed
                                            : random_within(seed, bound);
        store_whole(image.data, format->type, i, is_signed ? value : llabs(value));
    }
    return image;
}

static inline int64_t type_limit(SampleType type) {
    return type == IMGCONV_U8    ? UINT8_MAX
           : type == IMGCONV_U16 ? UINT16_MAX
           : type == IMGCONV_I32 ? INT32_MAX
                                 : INT64_MAX;
}

/* Rounds sum / divisor to the whole range of the type. */
static inline Finish dividing_finish(SampleType type, int64_t divisor) {
    const int64_t high = type_limit(type);
    return (Finish){.offset = divisor / 2,
                    .divisor = divisor,
                    .low = sample_size(type) > 2 ? -high - 1 : 0,
                    .high = high,
                    .real_divisor = (double)divisor};
}

/* A centred pass with whole weights of zero, to be filled in and measured. */
static inline Pass whole_pass(ImageFormat in, SampleType out_type, int width, int height, Border border) {
    Pass pass = {.in = in,
                 .out = in,
                 .width = width,
                 .height = height,
                 .left = width / 2,
                 .top = height / 2,
                 .dilation = 1,
                 .border = border,
                 .sample_bound = type_limit(in.type),
                 .finish = dividing_finish(out_type, 1)};
    pass.out.type = out_type;
    pass.whole = must_allocate(pass_weight_count(&pass), sizeof *pass.whole);
    return pass;
}

static inline void measure_pass(Pass *pass) {
    pass->weight_bound = pass->sum_bound = 0;
    for (size_t i = 0; i < pass_weight_count(pass); i++) {
        pass->weight_bound = MAX(pass->weight_bound, llabs(pass->whole[i]));
        pass->sum_bound += llabs(pass->whole[i]) * pass->sample_bound;
    }
}

/* Runs one instruction set in two bands. Its algorithm's name must contain `algorithm`. */
static inline bool run_asked(const InstructionSet *set, const char *asked, const Convolution *convolution,
                             const Rows *in, const Rows *out, const char *algorithm) {
    Error error;
    CpuConvolution *prepared =
        cpu_prepare((CpuTask){convolution, NULL, set}, (CpuOptions){.algorithm = asked}, &error);
    if (!CHECK(prepared)) {
        return false;
    }
    const int cut = out->count / 3;
    const Rows bands[2] = {{out->data, out->stride, 0, cut},
                           {out->data + (size_t)cut * out->stride, out->stride, cut, out->count - cut}};
    Buffer scratch = {0};
    const bool ran = CHECK(cpu_convolve(prepared, in, NULL, &bands[0], false, &scratch, &error)) &&
                     CHECK(cpu_convolve(prepared, in, NULL, &bands[1], true, &scratch, &error));
    const bool as_meant = CHECK(strstr(cpu_profile(prepared)->algorithm, algorithm));
    if (!as_meant) {
        printf("ran %s\n", cpu_profile(prepared)->algorithm);
    }
    buffer_free(&scratch);
    cpu_release(prepared);
    return ran && as_meant;
}

static inline bool run_set(const InstructionSet *set, const Convolution *convolution, const Rows *in,
                           const Rows *out, const char *algorithm) {
    return run_asked(set, NULL, convolution, in, out, algorithm);
}

static inline bool sets_give(const Convolution *convolution, const Rows *in, const Rows *expected,
                             const char *algorithm) {
    const Pass *pass = last_pass(convolution);
    const Rows out = blank_image(&pass->out);
    bool same = true;
    for (int i = 0; same && cpu_instruction_set(i); i++) {
        memset(out.data, 0xA5, image_bytes(&pass->out));
        same = run_set(cpu_instruction_set(i), convolution, in, &out, algorithm) &&
               CHECK(memcmp(out.data, expected->data, image_bytes(&pass->out)) == 0);
        if (!same) {
            printf("%s: %dx%d kernel on %dx%dx%d %s to %s, border %d, dilation %d, divisor %lld\n",
                   cpu_instruction_set_name(i), first_pass(convolution)->width, pass->height, pass->in.width,
                   pass->in.height, pass->in.channels, sample_type_name(first_pass(convolution)->in.type),
                   sample_type_name(pass->out.type), pass->border, pass->dilation,
                   (long long)pass->finish.divisor);
        }
    }
    free(out.data);
    return same;
}

static inline bool sets_match_reference(const Convolution *convolution, const Rows *in,
                                        const char *algorithm) {
    Error error;
    Workspace workspace = {0};
    const Stage stage = {.convolutions = {*convolution}};
    const StageRun run = {.workspace = &workspace, .stage = &stage, .error = &error};
    const Rows expected = blank_image(&last_pass(convolution)->out);
    const bool same = CHECK(reference_engine.convolve(&run, 0, in, &expected)) &&
                      sets_give(convolution, in, &expected, algorithm);
    workspace_free(&workspace);
    free(expected.data);
    return same;
}

/* Measures a dense pass, checks it on `in`, and frees both. */
static inline bool check_dense(Pass pass, Rows in, const char *algorithm) {
    measure_pass(&pass);
    const bool same = sets_match_reference(&(Convolution){.has_dense = true, .dense = pass}, &in, algorithm);
    free(pass.whole);
    free(in.data);
    return same;
}
