/* What the command line cannot show of text: exact values, and the type that a matrix is held in. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "codec/text/number.h"
#include "codec_files.h"

static void numbers_are_correctly_rounded(void) {
    static const struct {
        const char *text;
        double value;
    } cases[] = {{"0.1", 0.1},
                 {"1/9", 1.0 / 9},
                 {"-3/-4", 0.75},
                 {"6.250000000000000000e-02", 0.0625},
                 {"1.5D+2", 150},
                 {"1e23", 1e23},
                 {"4.9e-324", 0x1p-1074},
                 {"1e-999", 0},
                 {"0e999999999999999999999", 0},
                 {"1.7976931348623157e308", 0x1.fffffffffffffp1023},
                 {"9007199254740993.0", 0x1p53},
                 {"9007199254740993.00000000000000000000001", 0x1p53 + 2},
                 {"18446744073709551616", 0x1p64}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Number number;
        const char *end = number_parse(cases[i].text, '.', &number);
        if (!CHECK(end && !*end && number.real == cases[i].value)) {
            printf("%s\n", cases[i].text);
        }
    }
    Number number;
    CHECK(!number_parse("1e309", '.', &number) && !number_parse("1/0", '.', &number) &&
          !number_parse(".", '.', &number));
}

static void decimals_agree_with_strtod(void) {
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++) {
        char text[64];
        const unsigned whole = random_bits(&seed) >> i % 32, fraction = random_bits(&seed) >> i % 29;
        snprintf(text, sizeof text, "%u.%ue%d", whole, fraction, random_between(&seed, -30, 30));
        Number number;
        if (!CHECK(number_parse(text, '.', &number) && number.real == strtod(text, NULL))) {
            return;
        }
    }
}

static void printed_doubles_read_back(void) {
    uint64_t seed = 2;
    char text[NUMBER_TEXT_SIZE + 1];
    for (int i = 0; i < 20000; i++) {
        const double fraction = random_bits(&seed) / 3.0;
        const double value = ldexp(fraction, random_between(&seed, -1100, 990));
        *number_print_real(text, value) = '\0';
        if (!CHECK(strtod(text, NULL) == value)) {
            return;
        }
    }
    *number_print_real(text, 0.1) = '\0';
    CHECK(strcmp(text, "0.1") == 0);
    *number_print_whole(text, INT64_MIN) = '\0';
    CHECK(strcmp(text, "-9223372036854775808") == 0);
}

static void matrices_take_the_narrowest_type(void) {
    static const struct {
        const char *text;
        SampleType type;
        int64_t magnitude, last;
    } cases[] = {{"0 0\n0 0\n", IMGCONV_U8, 1, 0},
                 {"1.0 2e1\n3 255\n", IMGCONV_U8, 255, 255},
                 {"1 3 1000 5000\n1\n2\n3\n", IMGCONV_U8, 3, 3}, /* the header does not count */
                 {"1 2 3\n4 5 256\n", IMGCONV_U16, 256, 256},
                 {"1 2 3\n4 5 -7\n", IMGCONV_I32, 7, -7},
                 {"65536 2 3\n4 5 6\n", IMGCONV_I32, 65536, 6},
                 {"1 2 3\n4 300 9007199254740993\n", IMGCONV_I64, 9007199254740993, 9007199254740993},
                 {"1 2 3\n4 5 -9223372036854775808\n", IMGCONV_I64, 0, INT64_MIN},
                 {"1 2 3 4\n5 70000 nan 8\n", IMGCONV_F64, 0, 8}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Picture matrix;
        Error error;
        put_file("m.txt", cases[i].text, strlen(cases[i].text));
        if (!CHECK(load_picture("m.txt", &matrix, &error))) {
            continue;
        }
        const ImageFormat *format = &matrix.format;
        const size_t last = (size_t)format->width * (size_t)format->height - 1;
        CHECK(format->type == cases[i].type && format->maxval == 0 && matrix.magnitude == cases[i].magnitude);
        CHECK(sample_is_float(format->type)
                  ? load_real(matrix.pixels, format->type, last) == (double)cases[i].last
                  : load_whole(matrix.pixels, format->type, last) == cases[i].last);
        free(matrix.pixels);
    }
}

/* Rows are longer than the reader's buffer, and numbers of every length go in and out of its fast path. */
static void long_rows_of_any_whole_numbers(void) {
    enum { WIDTH = 70001, HEIGHT = 3 };
    static int64_t values[WIDTH * HEIGHT];
    uint64_t seed = 3;
    Buffer text = {0};
    Error error;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        const int64_t bits = (int32_t)random_bits(&seed);
        values[i] = bits / ((int64_t)1 << random_between(&seed, 0, 31));
        char number[32];
        const int size =
            snprintf(number, sizeof number, "%" PRId64 "%s", values[i], (i + 1) % WIDTH ? " " : "\r\n");
        CHECK(buffer_append(&text, number, (size_t)size, &error));
    }
    put_file("m.txt", text.data, text.size);
    Picture expected = {.format = {WIDTH, HEIGHT, 1, IMGCONV_I64, 0, false}, .pixels = (uint8_t *)values},
            matrix;
    CHECK(load_picture("m.txt", &matrix, &error) && same_picture(&expected, &matrix));
    free(matrix.pixels);
    buffer_free(&text);
}

int main(void) {
    enter_scratch_folder();
    RUN(numbers_are_correctly_rounded);
    RUN(decimals_agree_with_strtod);
    RUN(printed_doubles_read_back);
    RUN(matrices_take_the_narrowest_type);
    RUN(long_rows_of_any_whole_numbers);
    return check_summary();
}
