/* Choosing the arithmetic of a pass, and packing its weights into a TapProgram. */
#include "cpu/parts/taps.h"

#include <stdlib.h>
#include <string.h>

enum { WIDEST_UNSTAGED = 3 }; /* under a wider kernel, I32 samples are converted once and not for each tap */
enum { FLOAT_PART_TAPS = 40, LIMB_BITS = 15, TWO_LIMB_LIMIT = 1 << 29 };

/* A pass of one row or column may be half of a separable filter. */
static size_t float_roundings(const Pass *pass) {
    return pass->width == 1 || pass->height == 1 ? FLOAT_ROUNDINGS / 2 : FLOAT_ROUNDINGS;
}

/* Whether single precision keeps the promised accuracy, if the taps are summed in parts of FLOAT_PART_TAPS.
 */
static bool floats_are_enough(const Pass *pass) {
    const size_t block_taps =
        (size_t)pass->width * (size_t)(pass->height == 1 ? 1 : pass->height + BLOCK_ROWS - 1);
    if (pass->in.type != IMGCONV_F32 || pass->out.type != IMGCONV_F32 ||
        FLOAT_PART_TAPS + CEIL_DIV(block_taps, FLOAT_PART_TAPS) > float_roundings(pass)) {
        return false;
    }
    for (size_t i = 0; i < pass_weight_count(pass); i++) {
        const double size = fabs(pass->real[i]);
        if (size != 0 && (size < 1e-36 || size > 1e18)) {
            return false;
        }
    }
    return true;
}

/* Limb 0 is the higher of two. */
static int64_t limb_of(const Arithmetic *arithmetic, int64_t weight, int limb) {
    return arithmetic->limbs == 1 ? weight : weight_limb(weight, arithmetic->limb_bits, limb == 0);
}

/* Whether each limb fits 16 bits and its sums of signed 16-bit samples fit 32. */
static bool limbs_fit(const Pass *pass, const Arithmetic *arithmetic) {
    int64_t magnitudes[2] = {0, 0};
    for (size_t i = 0; i < pass_weight_count(pass); i++) {
        for (int limb = 0; limb < arithmetic->limbs; limb++) {
            const int64_t size = llabs(limb_of(arithmetic, pass->whole[i], limb));
            magnitudes[limb] += size;
            if (size > INT16_MAX || magnitudes[limb] > UINT16_MAX) {
                return false;
            }
        }
    }
    return true;
}

static Arithmetic choose_for_long_sums(const Pass *pass, SumKind in_doubles) {
    for (int bits = 0; sample_size(pass->in.type) == 2 && bits <= LIMB_BITS; bits++) {
        const Arithmetic wide = {.kind = SUM_WIDE_PAIRS, .limbs = bits ? 2 : 1, .limb_bits = bits};
        if (limbs_fit(pass, &wide)) {
            return wide;
        }
    }
    return (Arithmetic){.kind = pass->sum_bound < DOUBLE_SUM_LIMIT ? in_doubles : SUM_LONGS, .limbs = 1};
}

static Arithmetic choose_kind(const Pass *pass, const InstructionSet *set, size_t *used_taps) {
    const SampleType type = pass->in.type;
    const SumKind in_doubles = type == IMGCONV_I32 && pass->height > 1 && pass->width <= WIDEST_UNSTAGED
                                   ? SUM_INTS_AS_DOUBLES
                                   : SUM_DOUBLES;
    if (pass->real) {
        *used_taps = pass_weight_count(pass);
        return (Arithmetic){.kind = floats_are_enough(pass) ? SUM_FLOATS : in_doubles, .limbs = 1};
    }
    int64_t lowest = 0, highest = 0;
    for (size_t i = 0; i < pass_weight_count(pass); i++) {
        lowest = MIN(lowest, pass->whole[i]);
        highest = MAX(highest, pass->whole[i]);
        *used_taps += pass->whole[i] != 0;
    }
    if (sample_size(type) > 2 || pass->sum_bound >= INT_SUM_LIMIT ||
        MAX(highest, -lowest) >= TWO_LIMB_LIMIT) {
        return choose_for_long_sums(pass, in_doubles);
    }
    if (type == IMGCONV_U8 && set->sum[SUM_BYTE_QUADS] && lowest >= INT8_MIN && highest <= INT8_MAX) {
        return (Arithmetic){.kind = SUM_BYTE_QUADS, .limbs = 1};
    }
    return (Arithmetic){.kind = type == IMGCONV_U8 ? SUM_BYTE_PAIRS : SUM_WORD_PAIRS,
                        .limbs = lowest >= INT16_MIN && highest <= INT16_MAX ? 1 : 2,
                        .limb_bits = LIMB_BITS};
}

Arithmetic choose_arithmetic(const Pass *pass, const InstructionSet *set) {
    size_t used_taps = 0;
    Arithmetic arithmetic = choose_kind(pass, set, &used_taps);
    const SumShape shape = sum_shape(arithmetic.kind);
    const double per_vector = shape.group_taps > 1       ? set->dot_nanoseconds
                              : shape.sum == IMGCONV_I64 ? set->long_nanoseconds
                                                         : set->float_nanoseconds;
    /* Loads are shared among the rows of a block only where the kernel is tall. */
    const double loads =
        pass->height == 1 ? 1 : (pass->height + BLOCK_ROWS - 1.0) / BLOCK_ROWS / pass->height;
    const double groups = ceil((double)used_taps / shape.group_taps) * arithmetic.limbs;
    const double straddling = pass->height == 1 && shape.group_taps == 1 ? set->straddling_load : 0;
    const double vectors = groups * MAX(1 + LOAD * loads, straddling) + CLEAR_AND_STORE;
    arithmetic.nanoseconds = vectors * per_vector * (double)lane_size(shape) / set->vector_bytes;
    return arithmetic;
}

const char *arithmetic_name(Arithmetic arithmetic) {
    const SumShape shape = sum_shape(arithmetic.kind);
    if (shape.group_taps == 1) {
        return shape.sum == IMGCONV_F32   ? "float32 sums"
               : shape.sum == IMGCONV_F64 ? "float64 sums"
                                          : "int64 sums";
    }
    return shape.group_taps == 4               ? "8-bit dot products"
           : arithmetic.kind == SUM_WIDE_PAIRS ? "widened 16-bit dot products"
           : arithmetic.limbs == 1             ? "16-bit dot products"
                                               : "split 16-bit dot products";
}

int64_t word_bias(const Pass *pass) {
    return pass->in.type == IMGCONV_U16 ? 32768 * pass_weight_sum(pass) : 0;
}

typedef struct {
    const Pass *pass;
    SumShape shape;
    const Arithmetic *arithmetic;
    int limb;
    Taps *taps;
    ptrdiff_t first, last; /* the weights that are being packed */
} Packer;

/* The index of the weight that a place has for output row r, or -1. */
static ptrdiff_t weight_index(const Pass *pass, TapPlace place, int r) {
    const int a = place.row - r;
    return place.column < 0 || a < 0 || a >= pass->height ? -1 : (ptrdiff_t)a * pass->width + place.column;
}

static int64_t packed_weight(const Packer *packer, ptrdiff_t index) {
    return limb_of(packer->arithmetic, packer->pass->whole[index], packer->limb);
}

/* Whether a place has a weight for output row r. A real weight of zero counts, so that it meets a NaN as it
 * does in the plain sum. */
static bool feeds(const Packer *packer, TapPlace place, int r) {
    const ptrdiff_t index = weight_index(packer->pass, place, r);
    return index >= packer->first && index <= packer->last &&
           (packer->pass->real || packed_weight(packer, index) != 0);
}

static unsigned rows_fed(const Packer *packer, TapPlace place) {
    unsigned rows = 0;
    for (int r = 0; r < BLOCK_ROWS; r++) {
        rows |= (unsigned)feeds(packer, place, r) << r;
    }
    return rows;
}

static void store_weight(const Packer *packer, ptrdiff_t index, uint8_t *to, size_t slot) {
    if (packer->shape.group_taps == 1 && sample_is_float(packer->shape.sum)) {
        store_real(to, packer->shape.sum, 0, weight_of(packer->pass, (size_t)index));
        return;
    }
    const int group_taps = packer->shape.group_taps;
    store_whole(to,
                group_taps == 4   ? IMGCONV_U8
                : group_taps == 2 ? IMGCONV_U16
                                  : IMGCONV_I64,
                slot, packed_weight(packer, index));
}

/* Appends a group, moved down by `rows`. */
static void add_group(const Packer *packer, const TapPlace *group, int rows) {
    Taps *taps = packer->taps;
    const size_t g = taps->program.groups++, size = lane_size(packer->shape);
    for (size_t slot = 0; slot < (size_t)packer->shape.group_taps; slot++) {
        const TapPlace place = {group[slot].row + rows, group[slot].column};
        if (slot < group_addresses(packer->arithmetic->kind)) {
            const int stack = is_stacked(packer->arithmetic->kind) ? packer->shape.group_taps : 1;
            taps->places[taps->count++] = (TapPlace){place.row / stack, place.column};
        }
        for (int r = 0; r < BLOCK_ROWS; r++) {
            if (feeds(packer, place, r)) {
                taps->program.rows_fed[g] |= (uint8_t)(1 << r);
                store_weight(packer, weight_index(packer->pass, place, r),
                             taps->program.weights + (g * BLOCK_ROWS + (size_t)r) * size, slot);
            }
        }
    }
}

/* Fills up a group and appends it. A kernel of one row gets a copy for each row of the block. */
static void close_group(const Packer *packer, TapPlace *group, int filled) {
    for (int slot = filled; slot < packer->shape.group_taps; slot++) {
        group[slot] = (TapPlace){0, -1};
    }
    for (int r = 0; r < (packer->taps->program.one_row ? BLOCK_ROWS : 1); r++) {
        add_group(packer, group, r);
    }
}

/* Finds the runs of groups that feed the same rows. To make them long, a group also feeds any row between two
 * that it feeds, and a group between two that feed every row does so too. A zero weight does no harm to whole
 * numbers, and real weights leave no such gaps. */
static void find_runs(TapProgram *program, size_t begin, size_t end) {
    uint8_t *fed = program->rows_fed;
    for (size_t g = begin, last_full = end; g < end; g++) {
        const unsigned rows = fed[g];
        fed[g] = rows ? (uint8_t)((2U << (31 - __builtin_clz(rows))) - (rows & -rows)) : 0;
        if (fed[g] == ALL_ROWS) {
            last_full = MIN(last_full, g);
            memset(fed + last_full, ALL_ROWS, g - last_full);
            last_full = g;
        }
    }
    for (size_t g = end; g-- > begin;) {
        program->run_ends[g] = g + 1 < end && fed[g + 1] == fed[g] ? program->run_ends[g + 1] : g + 1;
    }
}

static void add_limb(const Packer *packer) {
    const Pass *pass = packer->pass;
    const size_t groups_before = packer->taps->program.groups;
    const int rows = packer->taps->program.one_row ? 1 : pass->height + BLOCK_ROWS - 1;
    TapPlace group[4];
    int filled = 0;
    for (TapPlace place = {0, 0}; place.row < rows; place.row++) {
        for (place.column = 0; place.column < pass->width; place.column++) {
            if (rows_fed(packer, place)) {
                group[filled++] = place;
            }
            if (filled == packer->shape.group_taps) {
                close_group(packer, group, filled);
                filled = 0;
            }
        }
    }
    if (filled > 0 || packer->taps->program.groups == groups_before) {
        close_group(packer, group, filled);
    }
    find_runs(&packer->taps->program, groups_before, packer->taps->program.groups);
}

/* Packs the taps of an antisymmetric pass: a part of the first side and then its mirror image, both from the
 * end inwards. On equal samples the two parts cancel before the next is added. All parts must be equally
 * long, so groups without weights fill up the last two. */
static void add_sides(Packer *packer) {
    TapProgram *program = &packer->taps->program;
    const int middle = (int)pass_weight_count(packer->pass) / 2,
              parts = CEIL_DIV(middle + 1, FLOAT_PART_TAPS);
    const int length = CEIL_DIV(middle + 1, parts), extra_rows = program->one_row ? 0 : BLOCK_ROWS - 1;
    for (int part = 0; part < 2 * parts; part++) {
        const int outer = part / 2 * length, inner = MIN(outer + length - 1, middle);
        const size_t groups_before = program->groups;
        packer->first = part % 2 ? 2 * middle - inner : outer;
        packer->last = part % 2 ? 2 * middle - outer : inner;
        for (int i = outer; i < outer + length + extra_rows; i++) {
            const int inwards = program->one_row ? MIN(i, middle) : i;
            const int at = part % 2 ? 2 * middle + extra_rows - inwards : inwards;
            TapPlace group[4] = {program->one_row ? (TapPlace){0, at} : (TapPlace){at, 0}};
            close_group(packer, group, 1);
        }
        find_runs(program, groups_before, program->groups);
        program->first_groups = program->later_groups = program->groups - groups_before;
    }
}

/* Packs the taps of a stacked kind, where a group is one column of a stack of rows. */
static void add_stacks(const Packer *packer) {
    const Pass *pass = packer->pass;
    const SumKind kind = packer->arithmetic->kind;
    const int stack = packer->shape.group_taps;
    TapPlace group[4];
    for (size_t run = 0; run < STACKED_RUNS; run++) {
        for (int i = 0; i < CEIL_DIV(pass->height + BLOCK_ROWS - 1, stack) * pass->width; i++) {
            unsigned rows = 0;
            for (int slot = 0; slot < stack; slot++) {
                group[slot] = (TapPlace){i / pass->width * stack + slot, i % pass->width};
                rows |= rows_fed(packer, group[slot]);
            }
            size_t fitting = 0;
            while (rows & ~stacked_rows_fed(kind, fitting)) {
                fitting++;
            }
            if (rows && fitting == run) {
                add_group(packer, group, 0);
            }
        }
        packer->taps->program.run_ends[run] = packer->taps->program.groups;
    }
}

size_t dense_taps_bytes(const CpuTask *task) {
    const Pass *pass = &task->convolution->dense;
    const Arithmetic arithmetic = choose_arithmetic(pass, task->set);
    const SumShape shape = sum_shape(arithmetic.kind);
    const size_t group_bytes = 1 + BLOCK_ROWS * lane_size(shape) + sizeof(size_t);
    return pass_weight_count(pass) * (size_t)arithmetic.limbs *
           (CEIL_DIV(group_bytes, (size_t)shape.group_taps) + sizeof(TapPlace));
}

bool pack_taps(Taps *taps, const Pass *pass, const Arithmetic *arithmetic, Setup *setup) {
    Packer packer = {pass, sum_shape(arithmetic->kind), arithmetic, 0, taps, 0, PTRDIFF_MAX};
    const size_t group_taps = (size_t)packer.shape.group_taps;
    const size_t block_taps =
        (size_t)pass->width * (size_t)ROUND_UP(pass->height + BLOCK_ROWS - 1, BLOCK_ROWS);
    const size_t most_groups =
        (block_taps / group_taps + BLOCK_ROWS) * (size_t)(pass->is_antisymmetric ? 2 : arithmetic->limbs);
    TapProgram *program = &taps->program;
    program->one_row = pass->height == 1;
    program->limb_bits = arithmetic->limb_bits;
    program->rows_fed = setup_table(setup, most_groups, 1);
    program->weights = setup_table(setup, most_groups, BLOCK_ROWS * lane_size(packer.shape));
    taps->places = setup_table(setup, most_groups, group_taps * sizeof *taps->places);
    program->run_ends = setup_table(setup, most_groups, sizeof *program->run_ends);
    if (!program->rows_fed || !program->run_ends || !program->weights || !taps->places) {
        return false;
    }
    if (pass->is_antisymmetric) {
        add_sides(&packer);
        return true;
    }
    for (; packer.limb < arithmetic->limbs; packer.limb++) {
        (is_stacked(arithmetic->kind) ? add_stacks : add_limb)(&packer);
        program->first_groups = packer.limb == 0 ? program->groups : program->first_groups;
    }

    program->later_groups = program->groups;
    if (arithmetic->kind == SUM_FLOATS && pass_weight_count(pass) > float_roundings(pass)) {
        program->first_groups = program->later_groups =
            (size_t)FLOAT_PART_TAPS * (program->one_row ? BLOCK_ROWS : 1);
    }
    program->flip = flip_to_signed(pass->in.type);
    program->word_bias = packer.shape.group_taps == 2 ? word_bias(pass) : 0;
    return true;
}

void locate_taps(const Taps *taps, const uint8_t *const *rows, size_t stride, const uint8_t **addresses) {
    for (size_t i = 0; i < taps->count; i++) {
        addresses[i] = rows[taps->places[i].row] + (size_t)MAX(taps->places[i].column, 0) * stride;
    }
}
