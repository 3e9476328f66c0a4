/* The vector forms of the loads and endings, on operands that sit at the ties of their rounding. */
#include "backend/table.h"
#include "cpu_job.h"

extern const FilterKind kernel_filter, sobel_filter;

static ImageFormat picture(int channels, SampleType type) {
    return (ImageFormat){.width = 259,
                         .height = 64,
                         .channels = channels,
                         .type = type,
                         .maxval = (int)type_limit(type),
                         .has_alpha = channels % 2 == 0};
}

static ImageFormat retyped(ImageFormat format, SampleType type) {
    format.type = type;
    return format;
}

/* Frees a and b. */
static void check_ending(const Ending *given, Rows a, Rows b) {
    Stage stage = {.ending = *given};
    stage.ending.terms = 1 + (b.data != NULL);
    ending_classify(&stage.ending);
    const Ending *ending = &stage.ending;
    const Rows sums[] = {a, b};
    uint64_t seed = 9;
    const Rows source = random_image(&ending->source, ending->source.maxval, &seed);
    const Rows expected = blank_image(&ending->out), out = blank_image(&ending->out);
    reference_engine.end(&(StageRun){.stage = &stage}, &source, sums, &expected);
    for (int i = 0; cpu_instruction_set(i); i++) {
        memset(out.data, 0xA5, image_bytes(&ending->out));
        cpu_end(cpu_instruction_set(i), ending, &source, sums, &out);
        if (!CHECK(memcmp(out.data, expected.data, image_bytes(&ending->out)) == 0)) {
            printf("%s: %d channels of %s, sums of %s, gain %lld\n", cpu_instruction_set_name(i),
                   ending->out.channels, sample_type_name(ending->source.type),
                   sample_type_name(ending->sum_type), (long long)ending->gains[0]);
        }
    }
    void *const blocks[] = {source.data, expected.data, out.data, a.data, b.data};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        free(blocks[i]);
    }
}

/* Frees `in`. */
static void check_load(const Load *load, Rows in) {
    const Rows expected = blank_image(&load->out), out = blank_image(&load->out);
    reference_engine.load(NULL, load, &in, &expected);
    for (int i = 0; cpu_instruction_set(i); i++) {
        memset(out.data, 0xA5, image_bytes(&load->out));
        cpu_load(cpu_instruction_set(i), load, &in, &out);
        if (!CHECK(memcmp(out.data, expected.data, image_bytes(&load->out)) == 0)) {
            printf("%s: load %d, %d channels, %s to %s\n", cpu_instruction_set_name(i), load->kind,
                   load->out.channels, sample_type_name(load->in.type), sample_type_name(load->out.type));
        }
    }
    free(in.data);
    free(expected.data);
    free(out.data);
}

static void premultiply(void) {
    uint64_t seed = 9;
    for (int i = 0; i < 4; i++) {
        const ImageFormat in = picture(i % 2 ? 4 : 2, i / 2 ? IMGCONV_U16 : IMGCONV_U8);
        const Load load = {LOAD_PREMULTIPLY, in, retyped(in, i / 2 ? IMGCONV_I64 : IMGCONV_U16),
                           .weighting = {in.maxval}};
        check_load(&load, random_image(&in, in.maxval, &seed));
    }
}

/* Every pair of types, with and without alpha and a mark. Floats hold ties, NaN and both infinities. */
static void conversions(void) {
    static const double specials[] = {NAN, INFINITY, -INFINITY, 0.5, -0.5, 1.5, 1e30, -1e30, -0.0};
    uint64_t seed = 14;
    for (int i = 0; sample_type_name((SampleType)(i / 4)); i++) {
        const SampleType type = (SampleType)(i / 4);
        const ImageFormat in = {259, 3, 3 + i % 2, type, sample_white(type), i % 2};
        const double mark = 1;
        for (SampleType to = 0; sample_type_name(to); to++) {
            const ImageFormat out = {in.width, in.height, in.channels, to, sample_white(to), in.has_alpha};
            const Load load = {LOAD_CONVERT, in, out,
                               .conversion = conversion_between(&in, &out, i & 2 ? &mark : NULL)};
            const Rows image = blank_image(&in);
            for (size_t at = 0; at < row_samples(&in) * (size_t)in.height; at++) {
                const double whole =
                    random_between(&seed, sample_is_unsigned(type) ? 0 : -UINT8_MAX, UINT8_MAX);
                const double real = at % 5 ? whole / 128 : specials[at % COUNT_OF(specials)];
                store_exactly(image.data, type, at,
                              at % 7 == 0             ? mark
                              : sample_is_float(type) ? real
                                                      : whole);
            }
            check_load(&load, image);
        }
    }
}

/* Colour sums within one of a tie, under alpha sums of every size, some of them not positive. */
static Rows sums_at_ties(const Ending *ending, int64_t limit, uint64_t *seed) {
    const ImageFormat format = retyped(ending->out, ending->sum_type);
    const Rows sums = blank_image(&format);
    const size_t channels = (size_t)format.channels;
    for (size_t pixel = 0; pixel < row_samples(&format) * (size_t)format.height; pixel += channels) {
        const int64_t size = llabs(random_within(seed, limit >> random_between(seed, 0, 30)));
        store_whole(sums.data, format.type, pixel + channels - 1,
                    random_between(seed, 0, 9) ? size : -(size % 3));
        for (size_t i = pixel; i < pixel + channels - 1; i++) {
            const double tie =
                (random_between(seed, -3, format.maxval + 3) + 0.5) * (double)size / (double)ending->gains[0];
            const int64_t sum = fabs(tie) < (double)limit - 1024 ? (int64_t)tie + random_between(seed, -1, 1)
                                                                 : random_within(seed, limit);
            store_whole(sums.data, format.type, i, sum);
        }
    }
    return sums;
}

static void unpremultiply(void) {
    uint64_t seed = 10;
    for (int i = 0; i < 16; i++) {
        const ImageFormat source = picture(i & 1 ? 4 : 2, i & 2 ? IMGCONV_U16 : IMGCONV_U8);
        const int64_t gain = i & 4 ? source.maxval : 1;
        const int64_t limit = i & 8 ? ((int64_t)1 << 61) / gain : INT32_MAX;
        const Ending ending = {.kind = END_UNPREMULTIPLY,
                               .source = source,
                               .out = source,
                               .sum_type = i & 8 ? IMGCONV_I64 : IMGCONV_I32,
                               .gains = {gain},
                               .finish = dividing_finish(source.type, limit / source.maxval / 3)};
        check_ending(&ending, sums_at_ties(&ending, limit, &seed), (Rows){0});
    }
}

/* Every pair of gradients whose length a byte can hold, and some beyond. */
static void magnitude(void) {
    for (int i = 0; i < 3; i++) {
        ImageFormat source = picture(1, i == 1 ? IMGCONV_U16 : IMGCONV_U8);
        source.height = source.width;
        Ending ending = {.kind = END_MAGNITUDE,
                         .source = source,
                         .out = source,
                         .sum_type = IMGCONV_I32,
                         .finish = dividing_finish(source.type, i == 2 ? 3 : 1)};
        const ImageFormat sums = retyped(source, IMGCONV_I32);
        const Rows a = blank_image(&sums), b = blank_image(&sums);
        for (int n = 0; n < source.width * source.height; n++) {
            const int x = n % source.width, y = n / source.width;
            store_whole(a.data, IMGCONV_I32, (size_t)n, x == 256 ? INT32_MIN : x);
            store_whole(b.data, IMGCONV_I32, (size_t)n, -y);
        }
        check_ending(&ending, a, b);
    }
}

static void unsharp(void) {
    uint64_t seed = 11;
    for (int i = 0; i < 4; i++) {
        const ImageFormat source = picture(3 + i % 2, i / 2 ? IMGCONV_U16 : IMGCONV_U8);
        const Ending ending = {.kind = END_UNSHARP,
                               .source = source,
                               .out = source,
                               .sum_type = i / 2 ? IMGCONV_I32 : IMGCONV_U16,
                               .keep_alpha = source.has_alpha,
                               .gains = {i % 2 ? 256 : 255},
                               .unsharp = {0.7, 3},
                               .finish = dividing_finish(source.type, 1)};
        const ImageFormat blurred = retyped(source, ending.sum_type);
        check_ending(&ending, random_image(&blurred, source.maxval * ending.gains[0], &seed), (Rows){0});
    }
}

/* Details of every size, by amounts at the ends of their range. */
static void unsharp_in_whole_numbers(void) {
    static const int amounts[] = {8192, 16384, -16383, 6554, 1, 0};
    uint64_t seed = 12;
    for (size_t i = 0; i < 2 * COUNT_OF(amounts); i++) {
        const ImageFormat source = picture(3, IMGCONV_U8), blurred = retyped(source, IMGCONV_U16);
        const int amount = amounts[i / 2];
        const Ending ending = {.kind = END_UNSHARP,
                               .source = source,
                               .out = source,
                               .sum_type = IMGCONV_U16,
                               .gains = {256},
                               .unsharp = {ldexp(amount, -AMOUNT_BITS), i % 2 ? 40.3 : 0},
                               .finish = dividing_finish(source.type, 1)};
        check_ending(&ending, random_image(&blurred, source.maxval * ending.gains[0], &seed), (Rows){0});
    }
}

/* Every 16-bit number, as a term. */
static Rows all_words(const ImageFormat *format) {
    const ImageFormat words = retyped(*format, IMGCONV_U16);
    const Rows rows = blank_image(&words);
    for (size_t i = 0; i < row_samples(format) * (size_t)format->height; i++) {
        store_whole(rows.data, IMGCONV_U16, i, (int64_t)(i / (size_t)format->channels));
    }
    return rows;
}

static void linear_light_of_bytes(void) {
    uint64_t seed = 9;
    for (int i = 0; i < 3; i++) {
        ImageFormat bytes = picture(i == 2 ? 4 : 1, IMGCONV_U8);
        bytes.height = bytes.width;
        bytes.maxval = i == 1 ? 100 : UINT8_MAX;
        ImageFormat light = retyped(bytes, IMGCONV_U16);
        light.maxval = SHALLOW_LIGHT;
        Load load = {LOAD_CONVERT, bytes, light, .conversion = conversion_between(&bytes, &light, NULL)};
        Ending ending = {END_CONVERT, bytes, bytes, .sum_type = IMGCONV_U16,
                         .conversion = conversion_between(&light, &bytes, NULL)};
        load.conversion.curve = CURVE_DECODE_BYTES;
        ending.conversion.curve = CURVE_ENCODE_BYTES;
        check_load(&load, random_image(&bytes, bytes.maxval, &seed));
        check_ending(&ending, all_words(&bytes), (Rows){0});
    }
}

/* A bank's output has no alpha, so its last channel is encoded too. This bank copies grey into both. */
static void a_bank_in_linear_light(void) {
    enum { WIDTH = 70 };
    double weights[] = {1, 0, 1, 0};
    const Filter bank = {
        &kernel_filter, "a bank",
        .kernel = {.width = 1, .height = 1, .inputs = 2, .outputs = 2, .weights = weights, .divisor = 1}};
    const ImageFormat format = {WIDTH, 1, 2, IMGCONV_U8, UINT8_MAX, true};
    uint8_t in[2 * WIDTH], out[2 * WIDTH];
    memset(in, 128, sizeof in);
    Plan plan;
    Workspace workspace = {0};
    Error error;
    CHECK(plan_create(&plan, &bank, 1, &format, 0, &(PlanOptions){.in_linear_light = true}, &error));
    for (int set = -1; set < 0 || cpu_instruction_set(set); set++) {
        const BackendOptions options = {backend_named(set < 0 ? "reference" : "cpu"),
                                        .instruction_set = cpu_instruction_set(set)};
        const Band band = {{in, sizeof in, 0, 1}, .out = {memset(out, 0, sizeof out), sizeof out, 0, 1}};
        Program program;
        CHECK(program_prepare(&program, &plan, &options, &error) &&
              program_filter(&program, &workspace, &band, &error) && memcmp(in, out, sizeof in) == 0);
        program_release(&program);
    }
    workspace_free(&workspace);
    plan_free(&plan);
}

/* Against the C library's powers. */
static void curves_are_those_of_srgb(void) {
    double worst_share = 0, worst_level = 0;
    for (int i = 1; i <= 3 * SHALLOW_LIGHT; i++) {
        const double light = i / (double)SHALLOW_LIGHT,
                     share = light <= 0.04045 / 12.92 ? 12.92 * light : 1.055 * pow(light, 1 / 2.4) - 0.055;
        const double level =
            i <= SHALLOW_LIGHT ? encode_byte((float)i, sqrtf((float)i), UINT8_MAX) : share * UINT8_MAX;
        worst_share = MAX(worst_share,
                          MAX(fabs(encode_share(light) / share - 1), fabs(decode_share(share) / light - 1)));
        worst_level = MAX(worst_level, fabs(level - share * UINT8_MAX));
    }
    CHECK(worst_share < 1e-13);
    CHECK(worst_level < 0.51);
}

/* Faint noise meets every tie of the short gradients, and strong noise those that a divisor brings in range.
 */
static void fused_sobel(void) {
    uint64_t seed = 13;
    for (int i = 0; i < 8; i++) {
        const ImageFormat format = {700, 60, 1 + i % 4, IMGCONV_U8, UINT8_MAX, i % 2};
        const Filter sobel = {&sobel_filter, "sobel", 1, .modifiers = {.divisor = 1 << i / 2}};
        const Rows image = blank_image(&format), expected = blank_image(&format), out = blank_image(&format);
        for (size_t at = 0; at < image_bytes(&format); at++) {
            image.data[at] = (uint8_t)random_between(&seed, 0, i < 2 ? 110 : UINT8_MAX);
        }
        Plan plan;
        Workspace workspace = {0};
        Error error;
        CHECK(plan_create(&plan, &sobel, 1, &format, 0, &(PlanOptions){0}, &error));
        for (int set = -1; set < 0 || cpu_instruction_set(set); set++) {
            const BackendOptions options = {backend_named(set < 0 ? "reference" : "cpu"),
                                            .instruction_set = cpu_instruction_set(set)};
            Program program;
            CHECK(program_prepare(&program, &plan, &options, &error) &&
                  program_filter(&program, &workspace, &(Band){image, .out = set < 0 ? expected : out},
                                 &error));
            CHECK(set < 0 || (strstr(program.info.algorithm, "fused") &&
                              memcmp(out.data, expected.data, image_bytes(&format)) == 0));
            program_release(&program);
        }
        workspace_free(&workspace);
        plan_free(&plan);
        free(image.data);
        free(expected.data);
        free(out.data);
    }
}

int main(void) {
    RUN(premultiply);
    RUN(conversions);
    RUN(unpremultiply);
    RUN(magnitude);
    RUN(unsharp);
    RUN(unsharp_in_whole_numbers);
    RUN(linear_light_of_bytes);
    RUN(a_bank_in_linear_light);
    RUN(curves_are_those_of_srgb);
    RUN(fused_sobel);
    return check_summary();
}
