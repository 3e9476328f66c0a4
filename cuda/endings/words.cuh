/* The endings of the separable tensor-core kernels, but for that of average.cuh. Each gives the bytes of its
 * definition in filter/ending.h, for the stages that it accepts. */
#pragma once

#include "endings/unpremultiply.cuh"
#include "endings/word_sums.cuh"

/* The main loop has divided the sums of 16-bit samples already, but not those of bytes. */
struct PlainWords : WordEnding {
    static constexpr EndingKind KIND = END_PLAIN;

    static bool accepts(const Stage &) {
        return true;
    }

    explicit PlainWords(const Task &task) : WordEnding{(int)MIN(task.pass->finish.high, UINT16_MAX)} {
    }

    template <typename Sums>
    __device__ __forceinline__ void apply(const Geometry &geometry, Sums &sums) const {
        if constexpr (Sums::PER_WORD == 4) {
            for_all(sums.first, [&](int &sum) { sum = divide_narrow(geometry.finisher, sum); });
        }
        sums.pack(high);
    }
};

/* Sharpens bytes. The blur and the threshold are in 256ths of a level. */
struct UnsharpWords : WordEnding {
    static constexpr EndingKind KIND = END_UNSHARP;
    int amount, threshold;

    static bool accepts(const Stage &stage) {
        return stage.ending.unsharp.in_whole_numbers && has_plain_splits(stage);
    }

    explicit UnsharpWords(const Task &task)
        : WordEnding{(int)task.stage->ending.finish.high},
          amount((int)ldexp(task.stage->ending.unsharp.amount, AMOUNT_BITS)),
          threshold((int)ceil(MIN(task.stage->ending.unsharp.threshold, 256) * 256)) {
    }

    __device__ bool reads_source() const {
        return true;
    }

    template <typename Sums>
    __device__ __forceinline__ void apply(const Geometry &, Sums &sums) const {
        constexpr int SHIFT = AMOUNT_BITS + 8;
#pragma unroll
        for (int i = 0; i < Sums::SAMPLES; i++) {
            const int value = (int)__byte_perm(sums.source_word(i / 4), 0, 0x4404 + (i % 4 << 4)),
                      detail = value - sums.first[i], same = (value << AMOUNT_BITS) + (1 << (SHIFT - 1));
            sums.first[i] = (abs(detail) < threshold ? same : same + amount * detail) >> SHIFT;
        }
        sums.pack(high);
    }
};

/* Adds the terms, to which the main loop has given their signs. */
struct SumWords : WordEnding {
    static constexpr EndingKind KIND = END_SUM;
    static constexpr Signed WEIGHTS = SIGNED_A; /* every byte of a weight is a signed digit */
    static constexpr int MOST_RINGS = 2;
    Finisher finisher = {};
    int source_gain;
    unsigned source_signs; /* the sign bits in a word of sources */

    static bool accepts(const Stage &stage) {
        return stage.ending.sum.in_whole_numbers && has_plain_splits(stage);
    }

    explicit SumWords(const Task &task) : WordEnding{(int)task.stage->ending.finish.high} {
        const Ending &ending = task.stage->ending;
        source_gain = ending.sum.adds_source ? (int)-ending.gains[0] : 0;
        source_signs = ending.source.type == IMGCONV_I16 ? FLIP * 0x10001U : 0;
        finisher.exact = ending.finish;
        finisher.factor = 1;
        finisher.addend = ending.finish.offset;
        finisher.shift = __builtin_ctzll(ending.finish.divisor);
    }

    __device__ bool reads_source() const {
        return source_gain != 0;
    }

    template <typename Sums>
    __device__ __forceinline__ void apply(const Geometry &, Sums &sums) const {
#pragma unroll
        for (int i = 0; i < Sums::SAMPLES; i++) {
            sums.first[i] += sums.second[i];
        }
        if (reads_source()) {
#pragma unroll
            for (int i = 0; i < Sums::SAMPLES; i++) {
                const unsigned signs = Sums::PER_WORD == 4 ? 0 : source_signs,
                               flipped = Sums::sample_of(sums.source_word(i / Sums::PER_WORD) ^ signs, i);
                sums.first[i] += (int)(flipped - (signs & FLIP)) * source_gain;
            }
        }
        apply_absolute(finisher, sums.first);
        for_all(sums.first, [&](int &sum) { sum = divide_narrow(finisher, sum); });
        sums.pack(high);
    }
};

/* Divides RGBA8 pixels, a word each, by alpha. A pixel's source is read only if nothing opaque reached it,
 * which is rare. */
struct UnpremultiplyWords : WordEnding {
    static constexpr EndingKind KIND = END_UNPREMULTIPLY;
    static constexpr LoadKind LOAD = LOAD_PREMULTIPLY;
    static constexpr bool CONVERTS = false;
    Unpremultiplier how;
    int source_x, source_y;

    static bool accepts(const Stage &stage) {
        return unpremultiplier_accepts(stage.ending);
    }

    explicit UnpremultiplyWords(const Task &task)
        : how(make_unpremultiplier(task.stage->ending)), source_x(task.stage->ending.source_x),
          source_y(task.stage->ending.source_y) {
    }

    __device__ __forceinline__ void apply(const Geometry &geometry, WordSums<uint8_t, 2, 2> &sums) const {
        const WordPlace &place = sums.place;
        bool has_clear = false;
#pragma unroll
        for (int w = 0; w < 4; w++) {
            const int *pixel = sums.first + 4 * w;
            sums.word(w) = unpremultiply_visible(how, {pixel[0], pixel[1], pixel[2], pixel[3]});
            has_clear |= pixel[3] == 0;
        }
        if (has_clear) {
#pragma unroll
            for (int w = 0; w < 4; w++) {
                const int y = geometry.out.first + place.first + w / 2 * place.row_gap,
                          x = place.x + w % 2 * 4;
                if (sums.first[4 * w + 3] == 0 && w / 2 < place.rows && x < geometry.out_samples) {
                    const uint8_t *source = row_at(&geometry.in, y + source_y, geometry.in_height) + x;
                    sums.word(w) = clear_pixel((const unsigned *)source + source_x);
                }
            }
        }
    }
};

/* Encodes 16-bit linear light as bytes, in an image without alpha. */
struct EncodeWords : WordEnding {
    static constexpr EndingKind KIND = END_CONVERT;
    static constexpr LoadKind LOAD = LOAD_CONVERT;
    static constexpr bool CONVERTS = false;
    int white;

    static bool accepts(const Stage &stage) {
        return stage.ending.conversion.curve == CURVE_ENCODE_BYTES && !stage.in.has_alpha;
    }

    explicit EncodeWords(const Task &task) : white((int)task.stage->ending.conversion.new_white) {
    }

    /* The square root is the usual one of CUDA, less its tests for numbers that cannot occur here. */
    __device__ __forceinline__ unsigned encode(int sum) const {
        const auto light = (float)min(sum, (int)SHALLOW_LIGHT);
        float inverse;
        asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(light));
        const float root = __fmul_rn(light, inverse);
        return encode_byte(light, fmaf(fmaf(-root, root, light), inverse / 2, root), white);
    }

    template <typename Sums>
    __device__ __forceinline__ void apply(const Geometry &, Sums &sums) const {
#pragma unroll
        for (int w = 0; w < Sums::WORDS; w++) {
            const int *own = sums.first + 4 * w;
            sums.word(w) = __byte_perm(__byte_perm(encode(own[0]), encode(own[1]), 0x40),
                                       __byte_perm(encode(own[2]), encode(own[3]), 0x40), 0x5410);
        }
    }
};
