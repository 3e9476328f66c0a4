/* The kernels that move rows into and out of the FFT, and that check the sums which come out. */
#pragma once

#include "cpu/simd/butterflies.h"
#include "cpu/simd/samples.h"

ALWAYS_INLINE double load_part_as(SampleType type, bool tame, const uint8_t *samples, uint8_t *row,
                                  size_t count) {
    Doubles squares[2] = {{0}, {0}};
    for (size_t i = 0; i < count; i += INT_LANES) {
        Doubles values[2];
        load_doubles(samples, type, i, values);
        UNROLLED (half, 2) {
            const Doubles all = values[half];
            const Doubles value = tame ? (Doubles)((Longs)all & (abs_doubles(all) < WILD_SIZE)) : all;
            squares[half] = multiply_add_doubles(value, value, squares[half]);
            store(row + 16 * i + half * sizeof(Complexes), (Uints)value);
        }
    }
    const Doubles both = squares[0] + squares[1];
    double total = 0;
    UNROLLED (lane, LONG_LANES) {
        total += both[lane];
    }
    return total;
}

static double load_part(const uint8_t *samples, SampleType type, bool tame, uint8_t *row, size_t count) {
    return tame ? load_part_as(type, true, samples, row, count)
                : WITH_SAMPLE_TYPE(type, load_part_as, false, samples, row, count);
}

static void split_row(uint8_t *row, double unit, size_t count) {
    const size_t bytes = count * sizeof(Complexes);
    for (size_t at = 0; at < bytes; at += VECTOR_BYTES) {
        const Doubles value = (Doubles)load(row + at), high = value + rounder(unit) - rounder(unit);
        store(row + at, (Uints)high);
        store(row + bytes + at, (Uints)(value - high));
    }
}

ALWAYS_INLINE bool join_doubles(size_t results, ResultRow row, double least) {
    double rounders[MOST_RESULTS];
    for (size_t r = 0; r < results; r++) {
        rounders[r] = rounder(row.units[r]);
    }
    Longs small = {0};
    for (size_t i = 0; i < row.count; i += LONG_LANES) {
        Doubles sum = -(Doubles){0};
        for (size_t r = 0; r < results; r++) {
            sum += (Doubles)load(row.row + r * row.result_bytes + 16 * i) + rounders[r] - rounders[r];
        }
        small |= (Longs)(abs_doubles(sum) - least); /* negative where the sum is too small */
        store(row.sums + 8 * i, (Uints)sum);
    }
    return any_lane(small & INT64_MIN);
}

/* Once the rounder is added, a double's low bits count the units. */
ALWAYS_INLINE void join_longs(ResultRow row) {
    for (size_t r = 0; r < row.results; r++) {
        const Doubles added = SPLAT(Doubles, rounder(row.units[r]));
        const uint64_t shift = (uint64_t)ilogb(row.units[r]);
        for (size_t i = 0; i < row.count; i += LONG_LANES) {
            const Doubles result = (Doubles)load(row.row + r * row.result_bytes + 16 * i);
            const Ulongs whole = ((Ulongs)(result + added) - (Ulongs)added) << shift;
            store(row.sums + 8 * i, (Uints)(r ? whole + (Ulongs)load(row.sums + 8 * i) : whole));
        }
    }
}

static bool join_results(const ResultRow *row, double least) {
    if (row->type == IMGCONV_I64) {
        join_longs(*row);
        return false;
    }
    return row->results == 1   ? join_doubles(1, *row, least)
           : row->results == 2 ? join_doubles(2, *row, least)
                               : join_doubles(row->results, *row, least);
}

/* The only wild floats are those that are not finite. */
ALWAYS_INLINE void flag_floats(const uint8_t *samples, uint8_t *flags, size_t count) {
    const int32_t infinity = 0x7F800000;
    for (size_t i = 0; i < count; i += INT_LANES) {
        const Ints size = (Ints)load(samples + 4 * i) & INT32_MAX;
        store_ints_as_bytes(flags + i, ((size != 0) & HOLDS_NONZERO) | ((size == infinity) & HOLDS_WILD) |
                                           ((size > infinity) & HOLDS_NAN));
    }
}

static void flag_samples(const uint8_t *samples, SampleType type, uint8_t *flags, size_t count) {
    if (type == IMGCONV_F32) {
        flag_floats(samples, flags, count);
        return;
    }
    for (size_t i = 0; i < count; i += INT_LANES) {
        Doubles values[2];
        load_doubles(samples, type, i, values);
        UNROLLED (half, 2) {
            const Doubles size = abs_doubles(values[half]);
            const Longs nonzero = (Longs)SPLAT(Doubles, (double)HOLDS_NONZERO) & (size != 0);
            const Longs wild = (Longs)SPLAT(Doubles, (double)HOLDS_WILD) & (size >= WILD_SIZE);
            const Longs nan = (Longs)SPLAT(Doubles, (double)HOLDS_NAN) & ~(size >= 0);
            values[half] = (Doubles)nonzero + (Doubles)(wild | nan);
        }
        store_ints_as_bytes(flags + i, doubles_to_ints(values[0], values[1]));
    }
}

static void spread_flags(uint8_t *flags, size_t distance, size_t count) {
    for (size_t i = 0; i < count; i += VECTOR_BYTES) {
        store(flags + i, load(flags + i) | load(flags + i + distance));
    }
}

static bool settle_sums(const DoubtfulSums *shared) {
    const DoubtfulSums row = *shared;
    Doubles index;
    UNROLLED (lane, LONG_LANES) {
        index[lane] = (double)lane;
    }
    Longs doubts = {0};
    for (size_t i = 0; i < row.count; i += INT_LANES) {
        Doubles peaks[2], flags[2];
        load_doubles(row.peaks, row.type, i, peaks);
        load_doubles(row.flags, IMGCONV_U8, i, flags);
        UNROLLED (half, 2) {
            uint8_t *at = row.sums + 8 * i + half * VECTOR_BYTES;
            const Doubles sum = (Doubles)load(at);
            const Longs nonzero = flags[half] != 0, nan = flags[half] >= (double)HOLDS_NAN;
            const Longs small =
                (abs_doubles(sum) < row.least_sum) & (abs_doubles(peaks[half]) < row.least_peak);
            const Longs wild = flags[half] >= (double)HOLDS_WILD;
            doubts |= (small | wild) & nonzero & ~nan & (index < (double)row.count);
            store(at, choose((Uints)nan, (Uints)SPLAT(Doubles, (double)NAN), (Uints)((Longs)sum & nonzero)));
            index += VECTOR_BYTES / 8.0;
        }
    }
    return !any_lane(doubts);
}

static const FourierKernels fourier_kernels = {.butterflies = run_butterflies,
                                               .rows_to_lines = rows_to_lines,
                                               .lines_to_rows = lines_to_rows,
                                               .multiply = multiply_line,
                                               .end_spectrum = end_spectrum,
                                               .load_part = load_part,
                                               .split = split_row,
                                               .join = join_results,
                                               .flag = flag_samples,
                                               .spread = spread_flags,
                                               .settle = settle_sums};
