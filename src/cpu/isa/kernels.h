/* The row kernels that each instruction set provides, and what they take. The algorithms deal with geometry
 * and borders, and the kernels hold the inner loops. A "program" is a pass's weights, packed for one kernel.
 * A "span" is the run of samples that one call works on. */
#pragma once

#include "cpu/cpu.h"
#include "cpu/isa/fourier_kernels.h"
#include "cpu/wide/spans.h"

/* The row kernels are fast because they are inlined and unrolled for each case. A sanitizer takes minutes to
 * instrument all those copies, and checks the same accesses in one. */
#ifdef SANITIZED
#define ALWAYS_INLINE static inline
#define UNROLL_FULLY
#else
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLL_FULLY _Pragma("GCC unroll 20")
#endif

enum {
    BLOCK_WIDTH = 64, /* samples; every kernel's vectors divide this many evenly */
    BLOCK_ROWS = 4,   /* output rows summed at once, so that each load is used up to four times */
    ALL_ROWS = (1 << BLOCK_ROWS) - 1,
    BANK_PIXELS = 8 /* pixels that a bank kernel sums at once */
};

/* The samples from one column of a pass to the next. */
static inline size_t column_stride(const Pass *pass) {
    return (size_t)pass->in.channels * (size_t)pass->dilation;
}

/* How far apart the output rows lie that are summed together. Under one row of taps, any rows will do. */
static inline int row_dilation(const Pass *pass) {
    return pass->height > 1 ? pass->dilation : 1;
}

/* The samples from the first column of a pass to the last. */
static inline size_t column_reach(const Pass *pass) {
    return (size_t)(pass->width - 1) * column_stride(pass);
}

/* This must be inlined, because GCC drops a call to a function that only prefetches. */
ALWAYS_INLINE void prefetch_bytes(const uint8_t *from, size_t bytes) {
    for (size_t at = 0; at < bytes; at += 64) {
        __builtin_prefetch(from + at, 0, 2);
    }
}

/* Flipping these bits moves a 16-bit sample between the signed and the unsigned range. Dot products take
 * signed samples, and narrowing stores saturate to unsigned ones. */
ALWAYS_INLINE uint16_t flip_to_signed(SampleType type) {
    return type == IMGCONV_U16 ? 0x8000 : 0;
}

ALWAYS_INLINE uint16_t flip_to_unsigned(SampleType type) {
    return type == IMGCONV_I16 ? 0x8000 : 0;
}

/* Whether the kernels can read and write a type through single precision, and lose nothing more. */
ALWAYS_INLINE bool suits_floats(SampleType type) {
    return type == IMGCONV_F32 || sample_size(type) <= 2;
}

/* A float loses only those digits of an I32 that lie beyond the range of a shorter integer. */
ALWAYS_INLINE bool converts_in_floats(const Conversion *conversion) {
    const SampleType from = conversion->from.type, to = conversion->to.type;
    return only_changes_type(conversion) && conversion->nudge == 0 && suits_floats(to) &&
           (suits_floats(from) || (from == IMGCONV_I32 && sample_is_short_whole(to)));
}

/* How a TapProgram multiplies samples by weights. */
typedef enum {
    SUM_BYTE_QUADS,      /* four u8 x s8 into i32 */
    SUM_BYTE_PAIRS,      /* two u8 x s16 into i32 */
    SUM_WORD_PAIRS,      /* two i16, or u16 - 32768, x s16 into i32 */
    SUM_WIDE_PAIRS,      /* as SUM_WORD_PAIRS for each limb, and the limbs are joined in f64 */
    SUM_FLOATS,          /* f32 x f32 */
    SUM_INTS_AS_DOUBLES, /* i32 x f64 */
    SUM_DOUBLES,         /* f64 x f64 */
    SUM_LONGS,           /* i64 x i64 */
    SUM_STACKED_QUADS,   /* as SUM_BYTE_QUADS, from lanes that already hold a sample of each of four rows */
    SUM_STACKED_PAIRS,   /* as SUM_WORD_PAIRS, from lanes that hold two */
} SumKind;

enum { SUM_KINDS = SUM_STACKED_PAIRS + 1 };

typedef struct {
    SampleType sample, sum;
    int group_taps; /* taps that one multiply instruction takes */
} SumShape;

ALWAYS_INLINE SumShape sum_shape(SumKind kind) {
    switch (kind) {
    case SUM_BYTE_QUADS: return (SumShape){IMGCONV_U8, IMGCONV_I32, 4};
    case SUM_BYTE_PAIRS: return (SumShape){IMGCONV_U8, IMGCONV_I32, 2};
    case SUM_WORD_PAIRS: return (SumShape){IMGCONV_U16, IMGCONV_I32, 2};
    case SUM_WIDE_PAIRS: return (SumShape){IMGCONV_U16, IMGCONV_F64, 2};
    case SUM_FLOATS: return (SumShape){IMGCONV_F32, IMGCONV_F32, 1};
    case SUM_INTS_AS_DOUBLES: return (SumShape){IMGCONV_I32, IMGCONV_F64, 1};
    case SUM_DOUBLES: return (SumShape){IMGCONV_F64, IMGCONV_F64, 1};
    case SUM_STACKED_QUADS: return (SumShape){IMGCONV_I32, IMGCONV_I32, 4};
    case SUM_STACKED_PAIRS: return (SumShape){IMGCONV_I32, IMGCONV_I32, 2};
    case SUM_LONGS: break;
    }
    return (SumShape){IMGCONV_I64, IMGCONV_I64, 1};
}

ALWAYS_INLINE bool is_stacked(SumKind kind) {
    return kind == SUM_STACKED_QUADS || kind == SUM_STACKED_PAIRS;
}

ALWAYS_INLINE size_t group_addresses(SumKind kind) {
    return is_stacked(kind) ? 1 : (size_t)sum_shape(kind).group_taps;
}

/* Bytes of one lane of weights or of sums in a register. */
ALWAYS_INLINE size_t lane_size(SumShape shape) {
    return shape.group_taps > 1 ? 4 : sample_size(shape.sum);
}

/* The groups of a stacked kind are sorted into runs, which feed fixed sets of rows. A group is in the first
 * run whose set holds its own rows, and `run_ends` has one entry for each run. */
enum { STACKED_RUNS = 4 };

ALWAYS_INLINE unsigned stacked_rows_fed(SumKind kind, size_t run) {
    return run == 0 ? 0x8 : run == 1 ? 0xC : run == 3 ? ALL_ROWS : kind == SUM_STACKED_QUADS ? 0xE : 0x3;
}

/* The taps under a block of output rows, in groups that one instruction multiplies. */
typedef struct {
    size_t groups;
    uint8_t *rows_fed; /* for each group, a bit for each output row that it feeds, with no gaps */
    size_t *run_ends;  /* for each group, the next that feeds other rows */
    uint8_t *weights;  /* for each group and output row, one lane of weights */
    bool one_row;      /* the kernel has one row, so group g feeds only output row g % BLOCK_ROWS */
    /* The groups are summed in parts of these sizes. For floats that bounds the rounding error. For pairs the
     * first of two parts holds high limbs. An antisymmetric pass has its two sides in alternate parts. */
    size_t first_groups, later_groups;
    int limb_bits;     /* of the low limbs */
    uint16_t flip;     /* makes 16-bit samples signed */
    int64_t word_bias; /* 32768 * the sum of the weights, which makes up for offset samples */
} TapProgram;

typedef enum {
    FINISH_COPY,
    FINISH_SHIFT,      /* i32 to 8 or 16 bits: the divisor is a power of two */
    FINISH_RECIPROCAL, /* i32 to 8 or 16 bits, by a float multiplication */
    FINISH_MAGIC,      /* i32 to 8 or 16 bits, by the upper half of a 64-bit product */
    FINISH_LONG_SHIFT, /* i64 to i64, unclamped: the divisor is a power of two */
    FINISH_FLOATS,     /* i32 or f32 to f32, in floats */
    FINISH_DOUBLES,    /* any type to any other, in doubles */
    FINISH_SCALAR      /* by the definition */
} FinishMethod;

typedef struct {
    FinishMethod method;
    SampleType sum, out;
    Finish finish;
    uint16_t flip; /* for I16, `finish` gives the results as U16, and this flips them back */
    uint32_t multiplier;
    int shift;
    double scale, nudge; /* the quotient is floor(x * scale + nudge); in doubles the nudge has the offset */
} Finisher;

ALWAYS_INLINE bool finishes_in_ints(FinishMethod method) {
    return method == FINISH_SHIFT || method == FINISH_RECIPROCAL || method == FINISH_MAGIC;
}

/* Rows that are needed soon, which a kernel prefetches as it works. */
typedef struct {
    const uint8_t *rows[BLOCK_ROWS];
    size_t sample_size; /* 0 for none */
} Upcoming;

/* A span of BLOCK_ROWS output rows. */
typedef struct {
    const uint8_t *const *taps; /* the addresses that the taps read; group_addresses for each group */
    size_t first, count;        /* in samples from each address; the count is a multiple of BLOCK_WIDTH */
    uint8_t *sums[BLOCK_ROWS];
    Upcoming next_in, next_out;
    /* If set, a stacked or folded kernel stores samples instead of sums. down.c says when it can. */
    const Finisher *finisher;
} SumSpan;

/* Separable filters of 2 to this many pairs of taps have a loop for each length. */
enum { SHORT_PAIRS = 9 };

/* Up to this many pairs of taps across, it is faster to add mirrored bytes than to pack a line. */
enum { MIRRORED_PAIRS = 4 };

static inline bool is_short(size_t pairs) {
    return pairs >= 2 && pairs <= SHORT_PAIRS;
}

/* A short column of 16-bit weights. A SumSpan's taps are then its rows of stacked pairs. */
typedef struct {
    size_t pairs;
    int16_t weights[SHORT_PAIRS][2][2]; /* [stack][even or odd output row][upper or lower sample] */
    uint32_t bias;                      /* where the sums start */
} ColumnProgram;

/* Real weights of one column that read the same from both ends, or do but for their sign. A SumSpan's taps
 * are then its rows. */
typedef struct {
    SampleType type; /* F32 or F64: of the weights, the samples and the sums */
    size_t height;
    uint8_t *weights; /* up to the middle one */
    double nudge;     /* rounds the sums, if the span has a finisher */
    bool subtracts;   /* the lower rows from the upper */
    bool reads_ints;  /* the rows hold I32 in the place of F64 */
} FoldedProgram;

/* How the pass across a row multiplies, and what it leaves for the pass down. */
typedef enum {
    ACROSS_BYTE_LIMBS, /* four u8 to a lane, by two limbs of s8, into stacked pairs */
    ACROSS_PAIRS,      /* two 16-bit samples to a lane, by s16, into stacked pairs */
    ACROSS_WORD_LIMBS, /* as ACROSS_PAIRS, but by two limbs and into f64 */
    ACROSS_FLOATS,
    ACROSS_DOUBLES
} AcrossKind;

/* How a line is packed: each lane gets `taps` samples that lie `stride` apart. U16 samples are offset to be
 * signed. */
typedef struct {
    SampleType type;
    size_t taps, stride;
    uint8_t places[64]; /* the index for shuffle_bytes, if the stride is at most WIDEST_SHUFFLED_STRIDE */
} Packing;

enum { WIDEST_SHUFFLED_STRIDE = 4, BYTE_LIMB_BITS = 8 };

/* A load across a row mostly straddles two cache lines, and then takes as long as three multiplications. So
 * two vectors of sums are made at once, and where they read one address at different taps they share it. */
typedef struct {
    uint32_t offsets[2];   /* in bytes, for each of the two */
    uint8_t weights[2][8]; /* a real number, or the lanes of the low and the high limb */
} AcrossLoad;

typedef struct {
    AcrossKind kind;
    Packing packing;
    /* The loads come in four runs. In runs 0 and 3 each vector loads its own samples, and in runs 1 and 2 the
     * two vectors share them. Most passes use only runs 0 and 1. A pass that uses all four gives each vector
     * two sums and adds them at the end. That halves the rounding error of a long float pass, and keeps the
     * two sides of an antisymmetric pass apart. */
    AcrossLoad *loads;
    size_t run_ends[3], load_count;
    size_t lead;      /* samples by which a line begins before its window */
    size_t distance;  /* in samples, between the two vectors */
    uint32_t bias[2]; /* where each limb's sums start */
    int limb_bits, shift;
    bool is_signed;   /* some weights or samples are negative */
    bool is_mirrored; /* a short ACROSS_PAIRS on bytes, of up to MIRRORED_PAIRS, reads the same from both ends
                       */
    bool keeps_ints;  /* ACROSS_WORD_LIMBS leaves I32 in the place of F64 */
    bool rounds;      /* whole sums in doubles become floor(sum + nudge) */
    double nudge;
} AcrossProgram;

typedef struct {
    const uint8_t *lines[BLOCK_ROWS];
    uint8_t *const *to; /* BLOCK_ROWS rows, or half as many of stacked pairs */
    size_t count;       /* a multiple of twice the distance */
    Upcoming next_in;
} AcrossSpan;

/* The sums of bytes fit 16 bits only if the magnitudes of the weights add up to at most SMALL_WEIGHTS. */
enum { SMALL_WEIGHTS = UINT16_MAX / UINT8_MAX, SMALL_SIDE = 15, SMALL_PIECE = 32 * BLOCK_WIDTH };

/* How a sum in a 16-bit lane becomes a sample. The sum begins at `start`, so that it is not negative. Its
 * quotient loses `low`, is clamped to 0..range, and gains `base`. */
typedef struct {
    SampleType out;
    bool absolute;       /* the sum begins at 0 instead, and `start` is added to its magnitude */
    bool clamps;         /* false if no quotient needs it */
    bool is_final;       /* sums that begin at 0 are already the 16-bit samples */
    uint16_t multiplier; /* the quotient is sum * multiplier >> (16 + shift); 0 if the divisor is 1 */
    uint16_t start, shift, low, range;
    int32_t base;
    float real_divisor; /* of an F32 sample, or of a gradient's magnitude */
} SmallFinish;

/* A kernel on bytes whose sums fit 16 bits. The pairs are its taps. If it has `columns` it is separable, and
 * the pairs are only the taps down. */
typedef struct {
    size_t pairs, columns;
    size_t stride;                           /* the samples from one column to the next */
    uint32_t weights[SMALL_WEIGHTS / 2 + 1]; /* for each pair, its two signed bytes, twice over */
    uint32_t column_weights[SMALL_SIDE];     /* for each column, its 16-bit weight, twice over */
    bool is_box;                             /* every weight is 1 */
    SmallFinish finish;
    float reals[9]; /* the weights of a 3x3 kernel on F32, whose `finish` has only `out` and `range` */
} SmallProgram;

/* A span of one output row. */
typedef struct {
    const uint8_t *const *taps;        /* the address that each tap reads for the first sample */
    const uint8_t *next_in, *next_out; /* to prefetch */
    uint8_t *out;
    uint8_t *down; /* room for the sums down of a separable kernel, under SMALL_PIECE samples */
    size_t count;  /* a multiple of BLOCK_WIDTH */
    bool stream;   /* `out` is aligned to 64, and should bypass the cache */
} SmallSpan;

typedef void SmallKernel(const SmallProgram *program, const SmallSpan *span);

/* The types of a running box: of its samples, of the sums of its columns, and of the sums of whole windows.
 */
typedef struct {
    SampleType sample, column, sum;
    size_t channels, window; /* the samples of a pixel, and of a row of the box */
} BoxShape;

typedef struct {
    size_t taps, in_channels, out_channels;
    size_t *offsets;  /* of each tap among the staged samples */
    uint8_t *weights; /* [out channel / lanes][tap][lanes], as f64 or i64 */
    bool in_longs;
} BankProgram;

struct InstructionSet {
    const char *name;
    int vector_bytes;
    /* Rough nanoseconds to multiply one vector of taps into one vector of sums. */
    double dot_nanoseconds, stacked_nanoseconds, float_nanoseconds, long_nanoseconds;
    double straddling_load; /* the time of a load that is not aligned, in multiplications */

    void (*sum[SUM_KINDS])(const TapProgram *program, const SumSpan *span); /* quads may be NULL */
    /* Fills one row of quads or two of pairs from BLOCK_ROWS rows, for a multiple of BLOCK_WIDTH samples. */
    void (*stack_rows)(SumKind kind, SampleType type, const uint8_t *const *rows, uint8_t *const *to,
                       size_t count);
    /* Packs `count` lanes, rounded up to whole vectors. It may read BLOCK_WIDTH samples more than they hold.
     */
    void (*pack_line)(const Packing *packing, const uint8_t *from, uint8_t *to, size_t count);
    void (*sum_across)(const AcrossProgram *program, const AcrossSpan *span);
    void (*sum_folded)(const FoldedProgram *program, const SumSpan *span);
    /* The kernels for short filters. The first packs its own line, and the second finishes by a shift or not
     * at all. Those two are NULL in a set that has no instruction for dot products. */
    void (*sum_short_across)(const AcrossProgram *program, const AcrossSpan *span);
    void (*sum_short_down)(const ColumnProgram *program, const SumSpan *span);
    void (*sum_short_floats)(const AcrossProgram *program, const AcrossSpan *span);
    void (*sum_short_reals)(const FoldedProgram *program, const SumSpan *span);
    /* Finishes a multiple of BLOCK_WIDTH sums, by any method but FINISH_COPY and FINISH_SCALAR. */
    void (*finish)(const Finisher *finisher, const uint8_t *sums, uint8_t *out, size_t count);
    /* Copies any number of samples into F64 or I64, in which they are to be summed. */
    void (*widen)(const uint8_t *from, SampleType from_type, uint8_t *to, SampleType to_type, size_t count);
    /* `pixels` is a multiple of BANK_PIXELS. Writes up to a vector past the last sum. */
    void (*bank)(const BankProgram *program, const uint8_t *samples, uint8_t *sums, size_t pixels);

    SmallKernel *sum_small, *nine_floats;
    SmallKernel *mean_of_nine, *sobel; /* these take all nine taps, and no weights */
    void (*end_streaming)(void);
    /* columns += entering - leaving, for any count. */
    void (*box_columns)(const BoxShape *shape, uint8_t *columns, const uint8_t *entering,
                        const uint8_t *leaving, size_t count);
    /* totals[i] = the sum of columns[i + k * period] for k below `periods`. The period is whole vectors. */
    void (*box_totals)(const BoxShape *shape, const uint8_t *columns, size_t period, size_t periods,
                       uint8_t *totals);
    /* sums[i] = sums[i - channels] + columns[i + window] - columns[i], for a multiple of BLOCK_WIDTH. Reads a
     * vector before `sums`. Prefetches `count` samples at each of `next`. */
    void (*box_slide)(const BoxShape *shape, const uint8_t *columns, uint8_t *sums, size_t count,
                      const uint8_t *const next[3]);

    void (*run_sums)(const RunningSpan *span);
    void (*sum_waves)(const WaveSpan *span);
    void (*sum_reals)(const RealSpan *span);
    /* Transposes `rows` x `columns` samples of 4 or 8 bytes. Both counts are multiples of PANEL. */
    void (*transpose)(size_t size, const uint8_t *from, size_t from_stride, uint8_t *to, size_t to_stride,
                      size_t rows, size_t columns);

    /* These two take a multiple of BLOCK_WIDTH samples, and return false if they have no kernel for the case.
     * `end` ignores keep_alpha. */
    bool (*load)(const Load *load, const uint8_t *from, uint8_t *to, size_t count);
    bool (*end)(const Ending *ending, const EndingRows *rows, size_t count);
    /* Whether all samples are from `low` to `high`, for a multiple of BLOCK_WIDTH of any type but I64. */
    bool (*lie_within)(SampleType type, const uint8_t *row, size_t count, double low, double high);
    /* Copies the last sample of each pixel, for the leading bytes of a row, and returns how many. */
    size_t (*copy_alpha)(const uint8_t *from, uint8_t *to, size_t bytes, size_t pixel, size_t sample);

    const FourierKernels *fourier;

    /* These measure the processor's ceilings. The loops return how many multiply-adds they did. */
    double (*peak_f32)(int rounds), (*peak_f64)(int rounds), (*peak_dot2)(int rounds),
        (*peak_dot4)(int rounds);
    void (*copy_past_cache)(uint8_t *to, const uint8_t *from,
                            size_t bytes); /* all multiples of BLOCK_WIDTH */
};

extern const InstructionSet cpu_portable, cpu_avx2, cpu_avx512, cpu_neon;
