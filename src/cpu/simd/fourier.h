/* What moves data into, between and out of Fourier transforms. The transforms themselves are a library's. */
#pragma once

#include "cpu/simd/samples.h"

enum { SQUARES_AHEAD = 256 / VECTOR_BYTES }; /* they lie too far apart for the processor to prefetch */

typedef struct {
    Doubles part[2]; /* real, imaginary */
} Complexes;

/* Reads INT_LANES samples of each row, and keeps the first half. */
ALWAYS_INLINE void load_line_as(SampleType type, const uint8_t *const planes[2], size_t stride,
                                Complexes *line, size_t length) {
    UNROLLED (part, 2) {
        const uint8_t *plane = planes[part];
        for (size_t i = 0; i < length; i++) {
            Doubles values[2];
            load_doubles(plane + i * stride, type, 0, values);
            line[i].part[part] = values[0];
        }
    }
}

static void load_line(const uint8_t *const planes[2], SampleType type, size_t stride, void *line,
                      size_t length) {
    if (type == IMGCONV_U8) {
        load_line_as(IMGCONV_U8, planes, stride, line, length);
    } else {
        load_line_as(type, planes, stride, line, length);
    }
}

static void store_line(const void *line, size_t length, double scale, double carry, uint8_t *const planes[2],
                       size_t stride) {
    const Complexes *elements = line;
    uint8_t *const to[2] = {planes[0], planes[1]};
    for (size_t i = 0; i < length; i++) {
        UNROLLED (part, 2) {
            uint8_t *at = to[part] + i * stride;
            Doubles sum = floor_doubles(
                multiply_add_doubles(elements[i].part[1 - part], SPLAT(Doubles, scale), SPLAT(Doubles, 0.5)));
            if (carry != 0) {
                sum += (Doubles)load(at) * carry;
            }
            store(at, (Uints)sum);
        }
    }
}

/* Zipping the two halves of a square's rows, once for each bit of an index, transposes it. */
ALWAYS_INLINE void transpose(Doubles rows[LONG_LANES]) {
    UNROLLED (round, (size_t)__builtin_ctz(LONG_LANES)) {
        Doubles zipped[LONG_LANES];
        UNROLLED (i, LONG_LANES / 2) {
            zip_doubles(rows[i], rows[i + LONG_LANES / 2], zipped + 2 * i);
        }
        UNROLLED (i, LONG_LANES) {
            rows[i] = zipped[i];
        }
    }
}

static void squares_to_line(const void *squares, size_t stride, size_t count, const uint32_t *order,
                            void *line) {
    for (size_t s = 0; s < count; s++) {
        const uint8_t *ahead =
            (const uint8_t *)squares + MIN(s + SQUARES_AHEAD, count - 1) * stride * sizeof(Complexes);
        UNROLLED (i, LONG_LANES * sizeof(Complexes) / 64) {
            __builtin_prefetch(ahead + 64 * i);
        }
        UNROLLED (part, 2) {
            Doubles rows[LONG_LANES];
            UNROLLED (i, LONG_LANES) {
                rows[i] = ((const Complexes *)squares)[s * stride + i].part[part];
            }
            transpose(rows);
            UNROLLED (i, LONG_LANES) {
                ((Complexes *)line)[order[s * LONG_LANES + i]].part[part] = rows[i];
            }
        }
    }
}

static void line_to_squares(void *squares, size_t stride, size_t count, const uint32_t *order,
                            const void *line) {
    for (size_t s = 0; s < count; s++) {
        UNROLLED (part, 2) {
            Doubles rows[LONG_LANES];
            UNROLLED (i, LONG_LANES) {
                rows[i] = ((const Complexes *)line)[order[s * LONG_LANES + i]].part[part];
            }
            transpose(rows);
            UNROLLED (i, LONG_LANES) {
                ((Complexes *)squares)[s * stride + i].part[part] = rows[i];
            }
        }
    }
}

static void multiply_line(const void *line, const void *spectrum, void *product, size_t length) {
    for (size_t i = 0; i < length; i++) {
        const Complexes x = ((const Complexes *)line)[i], w = ((const Complexes *)spectrum)[i];
        Complexes *swapped = (Complexes *)product + i;
        swapped->part[0] = multiply_add_doubles(x.part[1], w.part[0], -(x.part[0] * w.part[1]));
        swapped->part[1] = multiply_add_doubles(x.part[0], w.part[0], x.part[1] * w.part[1]);
    }
}
