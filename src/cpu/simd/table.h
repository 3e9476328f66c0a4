/* Compiles every kernel over the operations that the including file has defined, and lists them for its
 * table. */
#pragma once

#include "cpu/simd/across.h"
#include "cpu/simd/box.h"
#include "cpu/simd/down.h"
#include "cpu/simd/finish.h"
#include "cpu/simd/fourier.h"
#include "cpu/simd/peak.h"
#include "cpu/simd/pointwise/endings.h"
#include "cpu/simd/pointwise/loads.h"
#include "cpu/simd/short.h"
#include "cpu/simd/small.h"
#include "cpu/simd/sum.h"
#include "cpu/simd/wide.h"

#ifdef HAS_BYTE_QUADS
#define QUAD_KERNEL(name) name
#else
#define QUAD_KERNEL(name) NULL
#endif

#ifdef WORKS_LANE_BY_LANE
#define SHORT_DOT_KERNEL(name) NULL
#else
#define SHORT_DOT_KERNEL(name) name
#endif

#define KERNEL_TABLE                                                                                         \
    .vector_bytes = VECTOR_BYTES,                                                                            \
    .sum = {[SUM_BYTE_QUADS] = QUAD_KERNEL(sum_byte_quads),                                                  \
            [SUM_BYTE_PAIRS] = sum_byte_pairs,                                                               \
            [SUM_WORD_PAIRS] = sum_word_pairs,                                                               \
            [SUM_WIDE_PAIRS] = sum_wide_pairs,                                                               \
            [SUM_FLOATS] = sum_floats,                                                                       \
            [SUM_INTS_AS_DOUBLES] = sum_ints_as_doubles,                                                     \
            [SUM_DOUBLES] = sum_doubles,                                                                     \
            [SUM_LONGS] = sum_longs,                                                                         \
            [SUM_STACKED_QUADS] = QUAD_KERNEL(sum_stacked_quads),                                            \
            [SUM_STACKED_PAIRS] = sum_stacked_pairs},                                                        \
    .stack_rows = stack_rows, .pack_line = pack_line, .sum_across = sum_across, .sum_folded = sum_folded,    \
    .sum_short_across = SHORT_DOT_KERNEL(sum_short_across),                                                  \
    .sum_short_down = SHORT_DOT_KERNEL(sum_short_down), .sum_short_reals = sum_short_reals,                  \
    .sum_short_floats = sum_short_floats, .run_sums = run_sums, .sum_waves = sum_waves,                      \
    .sum_reals = sum_reals, .transpose = transpose, .sobel = sobel, .finish = finish_sums,                   \
    .widen = widen_samples, .bank = sum_bank, .sum_small = sum_small, .nine_floats = nine_floats,            \
    .mean_of_nine = mean_of_nine, .end_streaming = end_streaming, .box_columns = box_columns,                \
    .box_totals = box_totals, .box_slide = box_slide, .load = try_load, .end = try_end,                      \
    .lie_within = lie_within, .copy_alpha = copy_alpha, .fourier = &fourier_kernels, .peak_f32 = peak_f32,   \
    .peak_f64 = peak_f64, .peak_dot2 = peak_dot2, .peak_dot4 = peak_dot4, .copy_past_cache = copy_past_cache
