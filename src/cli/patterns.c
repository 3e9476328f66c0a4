#include "cli/patterns.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/machine.h"
#include "core/memory.h"
#include "core/threads.h"
#include "imgconv_tool.h"

const char *const pattern_names[PATTERN_COUNT] = {"checkerboard", "noise", "card",
                                                  "rand",         "ramp",  "ramp-bank"};

typedef struct {
    double red, green, blue, alpha;
} Colour;

static double clamp_unit(double value) {
    return value < 0 ? 0 : value > 1 ? 1 : value;
}

static double triangle_wave(double phase) {
    return fabs(2 * (phase - floor(phase)) - 1);
}

static Colour grey(double level) {
    return (Colour){level, level, level, 1};
}

static Colour rainbow(double hue, double light) {
    const double phases[3] = {hue, hue + 2.0 / 3, hue + 1.0 / 3};
    double parts[3];
    for (int c = 0; c < 3; c++) {
        parts[c] = light * (0.15 + 0.85 * clamp_unit(3 * triangle_wave(phases[c]) - 1));
    }
    return (Colour){parts[0], parts[1], parts[2], 1};
}

/* Colour bars above, grey steps below, and between them a ruled rainbow behind rings that grow finer. */
static Colour card_at(const Pattern *pattern, int x, int y) {
    const double u = (x + 0.5) / pattern->width, v = (y + 0.5) / pattern->height;
    const int side = MIN(pattern->width, pattern->height), rule = MAX(side / 12, 2);
    const double dx = (u - 0.5) * pattern->width / side, dy = (v - 0.5) * pattern->height / side;
    const double radius_squared = dx * dx + dy * dy;
    Colour colour;
    if (radius_squared < 0.09) {
        colour = grey(0.15 + 0.7 * clamp_unit(2 * triangle_wave(radius_squared * side / 3) - 0.5));
    } else if (v < 0.14) {
        const int bar = 7 - (int)(u * 8);
        colour = (Colour){0.1 + 0.75 * (bar >> 1 & 1), 0.1 + 0.75 * (bar >> 2), 0.1 + 0.75 * (bar & 1), 1};
    } else if (v > 0.86) {
        colour = grey(floor(u * 11) / 10);
    } else {
        colour = x % rule == 0 || y % rule == 0 ? grey(0.9) : rainbow(u, 1 - 0.7 * v);
    }
    colour.alpha = clamp_unit(6 * MIN(u, 1 - u) - 0.2);
    return colour;
}

static double channel_of(const Pattern *pattern, Colour colour, int channel) {
    if (pattern->channels <= 2) {
        return channel ? colour.alpha : 0.299 * colour.red + 0.587 * colour.green + 0.114 * colour.blue;
    }
    return (double[]){colour.red, colour.green, colour.blue, colour.alpha}[channel % 4];
}

uint32_t noise_at(int seed, size_t index) {
    uint64_t bits = (index + ((uint64_t)seed << 40) + 1) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
    return (uint32_t)((bits ^ bits >> 32) * 0xd6e8feb86659fd93u >> 32);
}

static void draw_noise_row(const Pattern *pattern, int y, void *row) {
    const SampleType type = pattern->type;
    const size_t count = (size_t)pattern->width * (size_t)pattern->channels;
    const int seed = pattern->seed, shift = type == IMGCONV_U16 ? 16 : 24;
    for (size_t i = 0; i < count; i++) {
        const uint32_t bits = noise_at(seed, (size_t)y * count + i);
        if (sample_is_float(type)) {
            store_real(row, type, i, bits * 0x1p-32);
        } else {
            store_whole(row, type, i, bits >> shift);
        }
    }
}

static void draw_picture_row(const Pattern *pattern, int y, void *row) {
    const double white = pattern->type == IMGCONV_U16 ? UINT16_MAX : UINT8_MAX;
    size_t i = 0;
    for (int x = 0; x < pattern->width; x++) {
        const Colour colour = pattern->kind == PATTERN_CARD
                                  ? card_at(pattern, x, y)
                                  : grey((x / pattern->cell + y / pattern->cell + 1) % 2);
        for (int c = 0; c < pattern->channels; c++, i++) {
            const double level = channel_of(pattern, colour, c);
            store_exactly(row, pattern->type, i,
                          sample_is_float(pattern->type) ? level : level * white + 0.5);
        }
    }
}

static void draw_ramp_row(const Pattern *pattern, int y, void *row) {
    size_t i = 0;
    for (int x = 0; x < pattern->width; x++) {
        for (int c = 0; c < pattern->channels; c++, i++) {
            store_exactly(row, pattern->type, i, (double)c * (x + y));
        }
    }
}

/* The sequence of glibc's rand(): each word is the sum of those 3 and 31 before it, less its lowest bit. */
static void draw_rand(const Pattern *pattern, void *samples, size_t count) {
    enum { SHORT_LAG = 3, LONG_LAG = 31, RING = 32, DISCARDED = 344 };
    uint32_t ring[RING] = {pattern->seed ? (uint32_t)pattern->seed : 1};
    for (size_t i = 1; i < LONG_LAG; i++) {
        ring[i] = (uint32_t)(16807 * (uint64_t)ring[i - 1] % INT32_MAX);
    }
    const SampleType type = pattern->type;
    for (size_t i = LONG_LAG; i < DISCARDED + count; i++) {
        const uint32_t word =
            ring[(i - LONG_LAG) % RING] + (i < LONG_LAG + SHORT_LAG ? 0 : ring[(i - SHORT_LAG) % RING]);
        ring[i % RING] = word;
        if (i >= DISCARDED) {
            store_exactly(samples, type, i - DISCARDED, (word >> 1) % 256);
        }
    }
}

typedef struct {
    const Pattern *pattern;
    uint8_t *pixels;
    size_t stride;
    int threads;
} Drawing;

static void draw_share(void *context, int index) {
    const Drawing *drawing = context;
    const Pattern *pattern = drawing->pattern;
    const int first = (int)((int64_t)pattern->height * index / drawing->threads);
    const int end = (int)((int64_t)pattern->height * (index + 1) / drawing->threads);
    for (int y = first; y < end; y++) {
        uint8_t *row = drawing->pixels + (size_t)y * drawing->stride;
        if (pattern->kind == PATTERN_NOISE) {
            draw_noise_row(pattern, y, row);
        } else if (pattern->kind == PATTERN_RAMP) {
            draw_ramp_row(pattern, y, row);
        } else if (pattern->kind == PATTERN_CHECKERBOARD && y > first && y % pattern->cell) {
            memcpy(row, row - drawing->stride, drawing->stride);
        } else {
            draw_picture_row(pattern, y, row);
        }
    }
}

bool pattern_draw(const Pattern *pattern, Buffer *memory, imgconv_image *image, Error *error) {
    const SampleType type = pattern->type;
    const bool matrix = pattern->kind >= PATTERN_RAND;
    const int maxval = matrix ? 0 : sample_white(type);
    const ImageFormat format = {pattern->width, pattern->height, pattern->channels, type, maxval, false};
    if (!image_check_size(format.width, format.height, format.channels, error) ||
        !buffer_reserve(memory, image_bytes(&format), error)) {
        return false;
    }
    *image = (imgconv_image){.pixels = memory->data,
                             .width = format.width,
                             .height = format.height,
                             .channels = format.channels,
                             .type = type,
                             .maxval = maxval,
                             .has_alpha = !matrix && (format.channels == 2 || format.channels == 4)};
    if (pattern->kind == PATTERN_RAND) {
        draw_rand(pattern, memory->data, row_samples(&format) * (size_t)format.height);
    } else {
        Drawing drawing = {pattern, memory->data, row_bytes(&format), MIN(machine_threads(), format.height)};
        run_in_parallel(drawing.threads, draw_share, &drawing);
    }
    return true;
}

bool pattern_save_bank(const Pattern *pattern, int filters, const char *path, Error *error) {
    enum { PREFIX_BYTES = 10, HEADER_BYTES = 128, MOST_WEIGHTS = 1 << 27 };
    const size_t width = (size_t)pattern->width, height = (size_t)pattern->height;
    const size_t channels = (size_t)pattern->channels, taps = width * height;
    const size_t count = size_product(taps, (size_t)filters * channels);
    if (count > MOST_WEIGHTS) {
        return FAIL(error, "%s: the bank is over the limit of %d weights", path, MOST_WEIGHTS);
    }
    const size_t bytes = HEADER_BYTES + count * sizeof(double);
    char *file = allocate(bytes, 1, error);
    if (!file) {
        return false;
    }
    char fields[HEADER_BYTES - PREFIX_BYTES];
    snprintf(fields, sizeof fields, "{'descr': '%cf8', 'fortran_order': False, 'shape': (%d, %d, %d, %d), }",
             __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<', filters, pattern->channels, pattern->height,
             pattern->width);
    snprintf(file, bytes, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, HEADER_BYTES - PREFIX_BYTES, 0,
             HEADER_BYTES - PREFIX_BYTES - 1, fields);
    for (size_t i = 0; i < count; i++) {
        const size_t k = i / taps / channels, c = i / taps % channels, y = i / width % height, x = i % width;
        store_real(file + HEADER_BYTES, IMGCONV_F64, i, (double)((c + k) * (x + y)));
    }
    const bool saved = tool_write_file(path, file, bytes, error);
    free(file);
    return saved;
}
