/* The kernels of the running box. All arithmetic wraps, which is exact because every final sum fits its type.
 */
#pragma once

#include "cpu/simd/samples.h"

/* INT_LANES values of a - b as `result_type`, which is one vector of I32 or two of I64. */
ALWAYS_INLINE void load_difference(SampleType type, SampleType result_type, const uint8_t *a,
                                   const uint8_t *b, size_t i, Uints difference[2]) {
    if (type == IMGCONV_I64) {
        UNROLLED (half, 2) {
            const size_t at = 8 * i + half * VECTOR_BYTES;
            difference[half] = (Uints)((Ulongs)load(a + at) - (Ulongs)load(b + at));
        }
    } else if (result_type == IMGCONV_I64) {
        UNROLLED (half, 2) {
            difference[half] = (Uints)(half_to_longs(load_ints(a, type, i), half) -
                                       half_to_longs(load_ints(b, type, i), half));
        }
    } else {
        difference[0] = (Uints)load_ints(a, type, i) - (Uints)load_ints(b, type, i);
    }
}

/* Updates whole vectors of columns, and returns how many columns that is. */
ALWAYS_INLINE size_t box_columns_as(SampleType sample, SampleType column, uint8_t *columns,
                                    const uint8_t *entering, const uint8_t *leaving, size_t count) {
    const size_t size = sample_size(column);
    size_t i = 0;
    for (; i + INT_LANES <= count; i += INT_LANES) {
        Uints difference[2];
        load_difference(sample, column, entering, leaving, i, difference);
        UNROLLED (v, size / 4) {
            uint8_t *at = columns + size * i + v * VECTOR_BYTES;
            store(at, add_as(column, load(at), difference[v]));
        }
    }
    return i;
}

static void box_columns(const BoxShape *shape, uint8_t *columns, const uint8_t *entering,
                        const uint8_t *leaving, size_t count) {
    const SampleType sample = shape->sample, column = shape->column;
    size_t i = 0;
    if (column == IMGCONV_U16) {
        for (; i + WORD_LANES <= count; i += WORD_LANES) {
            const Words difference = load_bytes_as_words(entering + i) - load_bytes_as_words(leaving + i);
            store(columns + 2 * i, (Uints)((Words)load(columns + 2 * i) + difference));
        }
    } else if (column == IMGCONV_I64) {
        i = box_columns_as(sample, IMGCONV_I64, columns, entering, leaving, count);
    } else if (sample == IMGCONV_U8) {
        i = box_columns_as(IMGCONV_U8, IMGCONV_I32, columns, entering, leaving, count);
    } else if (sample == IMGCONV_I16) {
        i = box_columns_as(IMGCONV_I16, IMGCONV_I32, columns, entering, leaving, count);
    } else {
        i = box_columns_as(IMGCONV_U16, IMGCONV_I32, columns, entering, leaving, count);
    }
    for (; i < count; i++) {
        const int64_t difference = load_whole(entering, sample, i) - load_whole(leaving, sample, i);
        store_whole(columns, column, i, load_whole(columns, column, i) + difference);
    }
}

static void box_totals(const BoxShape *shape, const uint8_t *columns, size_t period, size_t periods,
                       uint8_t *totals) {
    for (size_t i = 0; i < period; i += INT_LANES) {
        if (shape->sum == IMGCONV_I32) {
            Ints total = {0};
            for (size_t k = 0; k < periods; k++) {
                total += load_ints(columns, shape->column, i + k * period);
            }
            store(totals + 4 * i, (Uints)total);
            continue;
        }
        Longs total[2] = {{0}, {0}}, values[2];
        for (size_t k = 0; k < periods; k++) {
            load_longs(columns, shape->column, i + k * period, values);
            total[0] += values[0];
            total[1] += values[1];
        }
        store(totals + 8 * i, (Uints)total[0]);
        store(totals + 8 * i + VECTOR_BYTES, (Uints)total[1]);
    }
}

enum { MAX_SCAN_STEPS = VECTOR_BYTES == 64 ? 4 : VECTOR_BYTES == 32 ? 3 : 2 };

/* The permutations for a prefix sum of each channel within a vector, where a pixel is `stride` 32-bit lanes.
 */
typedef struct {
    size_t stride;
    Uints from[MAX_SCAN_STEPS], keep[MAX_SCAN_STEPS];
    Uints last, last_twice; /* the lane of the same channel's last sum, one and two vectors back */
} Scan;

ALWAYS_INLINE Scan make_scan(size_t stride) {
    Scan scan = {.stride = stride};
    const Ints lane = (Ints)lane_numbers();
    const Floats pixel = (__builtin_convertvector(lane, Floats) + 0.5f) / (float)stride;
    const Ints channel = lane - __builtin_convertvector(pixel, Ints) * (int32_t)stride;
    scan.last = (Uints)channel + (uint32_t)(INT_LANES - stride);
    scan.last_twice = permute(scan.last, scan.last);
    UNROLLED (step, MAX_SCAN_STEPS) {
        const Ints from = lane - (int32_t)(stride << step);
        scan.keep[step] = (Uints)(from >= 0);
        scan.from[step] = (Uints)from & scan.keep[step];
    }
    return scan;
}

ALWAYS_INLINE Uints scan_vector(SampleType type, const Scan *scan, Uints values) {
    UNROLLED (step, MAX_SCAN_STEPS) {
        if (scan->stride << step < INT_LANES) {
            values = add_as(type, values, permute(values, scan->from[step]) & scan->keep[step]);
        }
    }
    return values;
}

/* Each step takes two vectors, so that only one permutation and one addition wait for the step before. */
ALWAYS_INLINE void box_slide_as(SampleType column, SampleType sum, BoxShape shape, const uint8_t *columns,
                                uint8_t *sums, size_t count, const uint8_t *const next[3]) {
    const size_t size = sample_size(sum), width = 2 * BYTE_LANES / size, stride = shape.channels * size / 4;
    const size_t in_size = sample_size(shape.sample);
    const uint8_t *entering = columns + shape.window * sample_size(column);
    const uint8_t *const ahead[3] = {next[0], next[1], next[2]};
    const Scan scan = make_scan(MIN(stride, INT_LANES));
    Uints previous = load(sums - VECTOR_BYTES);
    for (size_t i = 0; i < count; i += width) {
        UNROLLED (row, 3) {
            __builtin_prefetch(ahead[row] + i * in_size, 0, 2);
        }
        Uints difference[3];
        UNROLLED (v, width / INT_LANES) {
            load_difference(column, sum, entering, columns, i + v * INT_LANES, difference + v);
        }
        uint8_t *to = sums + size * i;
        if (stride > INT_LANES) {
            UNROLLED (v, 2) {
                const Uints before = load(to + v * VECTOR_BYTES - 4 * stride);
                store(to + v * VECTOR_BYTES, add_as(sum, difference[v], before));
            }
            continue;
        }
        const Uints first = scan_vector(sum, &scan, difference[0]);
        const Uints second = add_as(sum, scan_vector(sum, &scan, difference[1]), permute(first, scan.last));
        store(to, add_as(sum, first, permute(previous, scan.last)));
        previous = add_as(sum, second, permute(previous, scan.last_twice));
        store(to + VECTOR_BYTES, previous);
    }
}

static void box_slide(const BoxShape *shape, const uint8_t *columns, uint8_t *sums, size_t count,
                      const uint8_t *const next[3]) {
    if (shape->column == IMGCONV_U16) {
        box_slide_as(IMGCONV_U16, IMGCONV_I32, *shape, columns, sums, count, next);
    } else if (shape->sum == IMGCONV_I32) {
        box_slide_as(IMGCONV_I32, IMGCONV_I32, *shape, columns, sums, count, next);
    } else if (shape->column == IMGCONV_I32) {
        box_slide_as(IMGCONV_I32, IMGCONV_I64, *shape, columns, sums, count, next);
    } else {
        box_slide_as(IMGCONV_I64, IMGCONV_I64, *shape, columns, sums, count, next);
    }
}
