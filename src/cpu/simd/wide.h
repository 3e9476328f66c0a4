/* The kernels of wide filters, which cpu/wide/spans.h describes. */
#pragma once

#include "cpu/simd/samples.h"

enum { PANEL_VECTORS = PANEL / INT_LANES };

ALWAYS_INLINE void transpose_square(size_t size, const uint8_t *from, size_t from_stride, uint8_t *to,
                                    size_t to_stride) {
    Uints rows[INT_LANES];
    UNROLLED (i, VECTOR_BYTES / size) {
        rows[i] = load(from + i * from_stride);
    }
    transpose_vectors(size, rows);
    UNROLLED (i, VECTOR_BYTES / size) {
        store(to + i * to_stride, rows[i]);
    }
}

static void transpose(size_t size, const uint8_t *from, size_t from_stride, uint8_t *to, size_t to_stride,
                      size_t rows, size_t columns) {
    const size_t side = size == 4 ? INT_LANES : LONG_LANES;
    for (size_t y = 0; y < rows; y += side) {
        for (size_t x = 0; x < columns; x += side) {
            const uint8_t *square = from + y * from_stride + x * size;
            if (size == 4) {
                transpose_square(4, square, from_stride, to + x * to_stride + 4 * y, to_stride);
            } else {
                transpose_square(8, square, from_stride, to + x * to_stride + 8 * y, to_stride);
            }
        }
    }
}

/* The 64-bit sums of the even lanes of a vector of ints, and then those of the odd lanes. All arithmetic
 * wraps. */
typedef Ulongs RunningLanes[2];

ALWAYS_INLINE void add_products(Ints samples, Longs weight, RunningLanes sums) {
    sums[0] += (Ulongs)multiply_halves((Longs)samples, weight);
    sums[1] += (Ulongs)multiply_halves((Longs)((Ulongs)samples >> 32), weight);
}

/* Adds taps to the sums. A tap's far row is added to its near row, subtracted or left out, as `sign` is 1, -1
 * or 0. Narrow taps are first summed in 32 bits. */
ALWAYS_INLINE void add_running_taps(SampleType type, size_t vectors, int sign, bool is_narrow,
                                    const RunningTap *tap, const RunningTap *end, const uint8_t *const *rows,
                                    size_t at, RunningLanes *sums) {
    Uints narrow[MAX(PANEL_VECTORS, BLOCK_VECTORS)] = {{0}};
    for (; tap != end; tap++) {
        const uint8_t *near = in_one_register(rows[tap->near] + at),
                      *far = in_one_register(rows[tap->far] + at);
        const Longs weight = (Longs)SPLAT(Ints, tap->weight);
        if (vectors * INT_LANES > PANEL) {
            __builtin_prefetch(rows[tap->near + 1] + at, 0, 2);
            __builtin_prefetch(rows[tap->far + 1] + at, 0, 2);
        }
        UNROLLED (v, vectors) {
            Ints samples = load_ints(near, type, v * INT_LANES);
            if (sign) {
                samples += sign * load_ints(far, type, v * INT_LANES);
            }
            if (is_narrow) {
                narrow[v] = type == IMGCONV_U8 ? dot_lanes(narrow[v], (Uints)samples, (Uints)weight)
                                               : narrow[v] + (Uints)samples * (Uints)weight;
            } else {
                add_products(samples, weight, sums[v]);
            }
        }
    }
    UNROLLED (v, vectors * is_narrow) {
        add_products((Ints)narrow[v], SPLAT(Longs, 1), sums[v]);
    }
}

ALWAYS_INLINE void accumulate(size_t vectors, uint8_t *totals, RunningLanes *sums) {
    UNROLLED (i, 2 * vectors) {
        sums[i / 2][i % 2] += (Ulongs)load(totals + i * VECTOR_BYTES);
        store(totals + i * VECTOR_BYTES, (Uints)sums[i / 2][i % 2]);
    }
}

/* The quotient fits 32 bits, so the part of the shift beyond those can wait until the lanes are joined. */
ALWAYS_INLINE Ints finish_running(const Finish *finish, RunningLanes sums) {
    const int shift = __builtin_ctzll((uint64_t)finish->divisor), early = MIN(shift, 32);
    UNROLLED (half, 2) {
        const Ulongs negative = finish->absolute ? (Ulongs)((Longs)sums[half] < 0) : (Ulongs){0};
        sums[half] =
            (finish->absolute ? (sums[half] ^ negative) - negative : sums[half]) + (uint64_t)finish->offset;
    }
    const Uints joined = choose((Uints)SPLAT(Ulongs, UINT32_MAX),
                                (Uints)(sums[0] >> (Ulongs)opaque((Uints)SPLAT(Ulongs, early))),
                                (Uints)(sums[1] << (Ulongs)opaque((Uints)SPLAT(Ulongs, 32 - early))));
    return (Ints)joined >> (Ints)shift_counts(shift - early);
}

ALWAYS_INLINE void run_sums_at(SampleType type, size_t vectors, const RunningSpan *span, const Finish *finish,
                               int step, uint8_t *lagging, size_t x) {
    const RunningSums *running = span->sums;
    const Columns *columns = &span->columns;
    const RunningTap *pairs = running->taps + running->singles, *edges = pairs + running->pairs;
    const uint8_t *const *rows = columns->rows + step;
    const size_t at = columns->skipped + x * sample_size(type);
    RunningLanes sums[MAX(PANEL_VECTORS, BLOCK_VECTORS)];
    UNROLLED (i, 2 * vectors) {
        sums[i / 2][i % 2] = (Ulongs){0};
    }
    add_running_taps(type, vectors, 0, false, running->taps, pairs, rows, at, sums);
    if (running->lag) {
        if (type != IMGCONV_I32 && running->has_narrow_pairs) {
            add_running_taps(type, vectors, 1, true, pairs, edges, rows, at, sums);
        } else {
            add_running_taps(type, vectors, 1, false, pairs, edges, rows, at, sums);
        }
        accumulate(vectors, lagging + 8 * x, sums);
        add_running_taps(type, vectors, -1, false, edges, edges + RUNNING_ORDER, rows, at, sums);
        UNROLLED (order, RUNNING_ORDER) {
            accumulate(vectors, columns->state + 8 * (order * columns->samples + x), sums);
        }
    }
    if (step >= 0) {
        uint8_t *out = columns->out + (size_t)(step - MAX(span->first, 0)) * columns->out_stride + 4 * x;
        UNROLLED (v, vectors) {
            store(out + v * VECTOR_BYTES, (Uints)finish_running(finish, sums[v]));
        }
    }
}

ALWAYS_INLINE void run_steps(SampleType type, size_t vectors, const RunningSpan *span, const Finish *finish,
                             size_t begin, size_t end) {
    const int lag = MAX(span->sums->lag, 1);
    int slot = (span->first % lag + lag) % lag;
    for (int step = span->first; step < span->first + span->count; step++) {
        uint8_t *lagging = span->columns.state + 8 * (size_t)(RUNNING_ORDER + slot) * span->columns.samples;
        slot = slot + 1 == lag ? 0 : slot + 1;
        for (size_t x = begin; x < end; x += vectors * INT_LANES) {
            run_sums_at(type, vectors, span, finish, step, lagging, x);
        }
    }
}

/* The transposed rows are taken one channel at a time, so that its window may stay in the first-level cache.
 */
ALWAYS_INLINE void run_sums_as(SampleType type, const RunningSpan *shared) {
    const RunningSpan span = *shared; /* copies that no store can alias */
    const Finish finish = *span.finish;
    const size_t samples = span.columns.samples, block = MAX(PANEL_VECTORS, BLOCK_VECTORS);
    const size_t in_blocks = samples > BLOCK_WIDTH ? samples / BLOCK_WIDTH * BLOCK_WIDTH : 0;
    if (in_blocks) {
        run_steps(type, block, &span, &finish, 0, in_blocks);
    }
    for (size_t x = in_blocks; x < samples; x += PANEL) {
        run_steps(type, PANEL_VECTORS, &span, &finish, x, x + PANEL);
    }
}

static void run_sums(const RunningSpan *span) {
    switch (span->columns.type) {
    case IMGCONV_U8: run_sums_as(IMGCONV_U8, span); break;
    case IMGCONV_U16: run_sums_as(IMGCONV_U16, span); break;
    case IMGCONV_I16: run_sums_as(IMGCONV_I16, span); break;
    default: run_sums_as(IMGCONV_I32, span); break;
    }
}

/* A load gives two vectors of doubles for each row of a slab. The registers have room for this many of the
 * two. */
enum { WAVE_VECTORS = BLOCK_VECTORS / 2 };

typedef Doubles SlabRows[SLAB][2];

/* Adds the slab's own rows to its outputs, by their plain weights. A `flip` of SLAB - 1 counts the rows from
 * the last. */
ALWAYS_INLINE void add_edge(size_t flip, const double *edge, SlabRows in, size_t half, size_t v,
                            Doubles sums[SLAB][WAVE_VECTORS]) {
    UNROLLED (j, SLAB) {
        UNROLLED (back, SLAB - j) {
            Doubles *sum = &sums[(j + back) ^ flip][v];
            *sum = multiply_add_doubles(in[j ^ flip][half + v], SPLAT(Doubles, edge[back]), *sum);
        }
    }
}

/* Makes a slab of outputs from the waves' sums. The first wave is flat, so its sum is an infinity or a NaN
 * just where the plain sum is. It is taken alone there, since the others have both signs and would make a NaN
 * of an infinity. */
ALWAYS_INLINE void read_waves(bool keeps_errors, const WaveSpan *span, const uint8_t *state, size_t half,
                              SlabRows in, SlabRows out) {
    const size_t row_bytes = 8 * span->columns.samples;
    Doubles sums[SLAB][WAVE_VECTORS], totals[WAVE_VECTORS] = {{0}};
    UNROLLED (i, (size_t)SLAB * WAVE_VECTORS) {
        sums[i / WAVE_VECTORS][i % WAVE_VECTORS] = (Doubles){0};
    }
    /* The faintest waves come first, while the sums are small and round less. */
    for (size_t done = 0; done < span->waves; done++) {
        const size_t wave = span->waves - 1 - done;
        UNROLLED (v, WAVE_VECTORS) {
            const uint8_t *at = state + wave * (1 + keeps_errors) * row_bytes + v * VECTOR_BYTES;
            totals[v] = keeps_errors ? (Doubles)load(at) + (Doubles)load(at + row_bytes) : (Doubles)load(at);
        }
        UNROLLED (i, (size_t)SLAB * WAVE_VECTORS) {
            Doubles *sum = &sums[i / WAVE_VECTORS][i % WAVE_VECTORS];
            *sum = multiply_add_doubles(totals[i % WAVE_VECTORS],
                                        SPLAT(Doubles, span->from[wave * SLAB + i / WAVE_VECTORS]), *sum);
        }
    }
    UNROLLED (v, WAVE_VECTORS) {
        const Doubles flat = (Doubles)load(state + v * VECTOR_BYTES) * span->from[0];
        const Uints is_finite = (Uints)(flat * 0 == 0);
        UNROLLED (i, SLAB) {
            sums[i][v] = (Doubles)choose(is_finite, (Uints)sums[i][v], (Uints)flat);
        }
        if (span->upwards) {
            add_edge(SLAB - 1, span->edge, in, half, v, sums);
        } else {
            add_edge(0, span->edge, in, half, v, sums);
        }
        UNROLLED (i, SLAB) {
            out[i][half + v] = sums[i][v];
        }
    }
}

/* Adds a slab of inputs to the waves' sums. */
ALWAYS_INLINE void feed_waves(bool keeps_errors, const WaveSpan *span, uint8_t *state, size_t half,
                              SlabRows in) {
    const size_t row_bytes = 8 * span->columns.samples;
    for (size_t wave = 0; wave < span->waves; wave++) {
        Doubles added[WAVE_VECTORS];
        uint8_t *at = state + wave * (1 + keeps_errors) * row_bytes;
        UNROLLED (v, WAVE_VECTORS) {
            added[v] = keeps_errors ? (Doubles){0} : (Doubles)load(at + v * VECTOR_BYTES);
        }
        UNROLLED (j, SLAB) {
            UNROLLED (v, WAVE_VECTORS) {
                added[v] = multiply_add_doubles(in[j][half + v], SPLAT(Doubles, span->into[wave * SLAB + j]),
                                                added[v]);
            }
        }
        UNROLLED (v, WAVE_VECTORS) {
            if (keeps_errors) {
                uint8_t *errors = at + row_bytes + v * VECTOR_BYTES;
                const Doubles before = (Doubles)load(at + v * VECTOR_BYTES), after = before + added[v];
                store(errors, (Uints)((Doubles)load(errors) + ((before - after) + added[v])));
                added[v] = after;
            }
            store(at + v * VECTOR_BYTES, (Uints)added[v]);
        }
    }
}

ALWAYS_INLINE void sum_waves_as(SampleType type, SampleType out_type, bool has_out, const WaveSpan *shared) {
    const bool keeps_errors = out_type == IMGCONV_F64;
    const WaveSpan span = *shared; /* a copy that no store can alias */
    const Columns *columns = &span.columns;
    for (size_t x = 0; x < columns->samples; x += INT_LANES) {
        SlabRows in, out;
        UNROLLED (j, SLAB) {
            load_doubles(columns->rows[j] + columns->skipped, type, x, in[j]);
            UNROLLED (line, CEIL_DIV(INT_LANES * 8, 64)) {
                __builtin_prefetch(span.upcoming[j] + columns->skipped + (x + 8 * line) * sample_size(type),
                                   0, 2);
            }
        }
        UNROLLED (part, 2 / WAVE_VECTORS) {
            uint8_t *state = columns->state + 8 * x + part * VECTOR_BYTES;
            if (has_out) {
                read_waves(keeps_errors, &span, state, part, in, out);
            }
            feed_waves(keeps_errors, &span, state, part, in);
        }
        UNROLLED (i, (size_t)SLAB * has_out) {
            if (span.earlier) {
                Doubles earlier[2];
                load_doubles(span.earlier + i * span.earlier_stride, out_type, x, earlier);
                out[i][0] += earlier[0];
                out[i][1] += earlier[1];
            }
            store_doubles(columns->out + i * columns->out_stride, out_type, x, out[i]);
        }
    }
}

static void sum_waves(const WaveSpan *span) {
    if (span->out_type == IMGCONV_F32 && span->columns.out) {
        sum_waves_as(IMGCONV_F32, IMGCONV_F32, true, span);
    } else if (span->out_type == IMGCONV_F32) {
        sum_waves_as(IMGCONV_F32, IMGCONV_F32, false, span);
    } else if (span->columns.out) {
        sum_waves_as(span->columns.type, IMGCONV_F64, true, span);
    } else {
        sum_waves_as(span->columns.type, IMGCONV_F64, false, span);
    }
}

static void sum_reals(const RealSpan *shared) {
    const RealSpan span = *shared;
    const Columns *columns = &span.columns;
    for (size_t i = 0; i < span.count; i++) {
        for (size_t x = 0; x < columns->samples; x += INT_LANES) {
            Doubles sums[2] = {{0}, {0}}, samples[2];
            for (size_t tap = 0; tap < span.taps; tap++) {
                load_doubles(columns->rows[i + tap] + columns->skipped, columns->type, x, samples);
                UNROLLED (half, 2) {
                    sums[half] =
                        multiply_add_doubles(samples[half], SPLAT(Doubles, span.weights[tap]), sums[half]);
                }
            }
            store_doubles(columns->out + i * columns->out_stride, span.out_type, x, sums);
        }
    }
}
