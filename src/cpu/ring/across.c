/* Which kernel suits a pass across into a ring, what it costs, and the loads and weights that it takes. */
#include "cpu/ring/across.h"

#include <stdlib.h>
#include <string.h>

enum { FARTHEST_SHARING = 3 }; /* the most vectors between the two that share loads */

static bool has_limbs(AcrossKind kind) {
    return kind == ACROSS_BYTE_LIMBS || kind == ACROSS_WORD_LIMBS;
}

/* Limb 0 is the lower. */
static int64_t limb_of(const AcrossProgram *program, int64_t weight, int limb) {
    return has_limbs(program->kind) ? weight_limb(weight, program->limb_bits, limb == 1) : limb ? 0 : weight;
}

/* The higher limb's sums are unsigned if the weights are, and the lower's signed. */
static bool word_limbs_fit(const Pass *pass, const AcrossProgram *program) {
    int64_t magnitude = 0;
    for (int b = 0; b < pass->width; b++) {
        magnitude += llabs(limb_of(program, pass->whole[b], 0));
    }
    return limb_of(program, pass->weight_bound, 1) <= INT16_MAX &&
           magnitude * pass->sample_bound + ((int64_t)1 << program->limb_bits) < INT_SUM_LIMIT &&
           (pass->sum_bound + pass->finish.offset) >> program->limb_bits <=
               (program->is_signed ? INT32_MAX : UINT32_MAX);
}

/* The higher limb's sums are offset to fit a signed 16 bits, so that one dot product joins the two. */
static bool byte_limbs_fit(const Pass *pass, const AcrossProgram *program) {
    int64_t magnitude = 0;
    for (int b = 0; b < pass->width; b++) {
        magnitude += llabs(limb_of(program, pass->whole[b], 1));
    }
    return pass->in.type == IMGCONV_U8 && column_stride(pass) <= WIDEST_SHUFFLED_STRIDE &&
           limb_of(program, pass->weight_bound, 1) <= INT8_MAX &&
           magnitude * pass->sample_bound <= (program->is_signed ? INT16_MAX : UINT16_MAX);
}

/* Whether the finish is only a rounding shift. The kernels do not clamp, and a row of zeros must give zeros,
 * as it does beyond a zero border. */
static bool only_rounds(const Pass *pass) {
    const Finish *finish = &pass->finish;
    return !finish->absolute && finish->offset >= 0 && finish->offset < finish->divisor &&
           is_power_of_two(finish->divisor) &&
           (pass->sum_bound + finish->offset) / finish->divisor <= finish->high;
}

/* Chooses the kind and the rounding for whole weights. Returns false if no kind is exact. */
static bool choose_whole(const Pass *pass, DownKind down, const InstructionSet *set, AcrossProgram *program) {
    program->is_signed = pass->in.type == IMGCONV_I16 || has_negative_weight(pass);
    const bool is_narrow = sample_size(pass->in.type) <= 2, is_unsigned = is_narrow && !program->is_signed;
    if (!only_rounds(pass) ||
        (!is_unsigned && pass->finish.low > -pass->sum_bound / pass->finish.divisor - 1)) {
        return false;
    }
    const int shift = program->shift = __builtin_ctzll((uint64_t)pass->finish.divisor);
    if (down == DOWN_STACKED) {
        program->kind = ACROSS_BYTE_LIMBS;
        program->limb_bits = BYTE_LIMB_BITS;
        if (!is_narrow || !set->sum[SUM_BYTE_QUADS] || !byte_limbs_fit(pass, program)) {
            program->kind = ACROSS_PAIRS;
        }
        return is_narrow && pass->out.type == (program->is_signed ? IMGCONV_I16 : IMGCONV_U16) &&
               pass->weight_bound <= INT16_MAX && shift <= 16;
    }
    program->kind = ACROSS_WORD_LIMBS;
    /* If the low limb takes all the bits that are dropped, joining the limbs needs no second shift. */
    for (program->limb_bits = MIN(shift, 15);
         is_narrow && pass->out.type != IMGCONV_I64 && program->limb_bits >= 0; program->limb_bits--) {
        if (word_limbs_fit(pass, program)) {
            program->shift -= program->limb_bits;
            return program->shift < 32;
        }
    }
    *program = (AcrossProgram){ACROSS_DOUBLES, .rounds = shift > 0,
                               .nudge = (double)pass->finish.offset / (double)pass->finish.divisor};
    return pass->sum_bound + pass->finish.offset < DOUBLE_SUM_LIMIT;
}

/* Packs the weights of one group of taps. Real weights are halved, so that the pass down can add any two of
 * their sums without overflow. */
static void pack_weights(const AcrossPass *across, size_t group, uint8_t *to) {
    const Pass *pass = across->pass;
    const AcrossKind kind = across->program.kind;
    const size_t taps = across->program.packing.taps, first = group * taps;
    if (kind == ACROSS_FLOATS || kind == ACROSS_DOUBLES) {
        const double weight =
            pass->real ? pass->real[first] / 2 : (double)pass->whole[first] / (double)pass->finish.divisor;
        store_real(to, kind == ACROSS_FLOATS ? IMGCONV_F32 : IMGCONV_F64, 0, weight);
        return;
    }
    uint32_t lanes[2] = {0, 0};
    for (size_t tap = 0, bits = 32 / taps; tap < taps && first + tap < (size_t)pass->width; tap++) {
        for (int limb = 0; limb < 2; limb++) {
            const uint32_t weight = (uint32_t)limb_of(&across->program, pass->whole[first + tap], limb);
            lanes[limb] |= (weight & ((1U << bits) - 1)) << tap * bits;
        }
    }
    memcpy(to, lanes, sizeof lanes);
}

/* Sets where the program's runs of loads end. The two vectors cannot share `lag` loads of a line of taps, or
 * of each side of an antisymmetric one, whose middle tap is not shared either. */
static void divide_loads(AcrossPass *across, size_t groups, size_t lag) {
    AcrossProgram *program = &across->program;
    const bool has_sides = across->pass->is_antisymmetric,
               has_two_sums = has_sides || (program->kind == ACROSS_FLOATS && groups > FLOAT_ROUNDINGS / 2);
    across->lone_loads = has_sides ? MIN(2 * lag + 1, groups) : lag;
    program->load_count = groups;
    program->run_ends[0] = has_two_sums ? across->lone_loads / 2 : across->lone_loads;
    program->run_ends[2] = program->run_ends[0] + groups - across->lone_loads;
    program->run_ends[1] = has_two_sums ? (program->run_ends[0] + program->run_ends[2]) / 2 : groups;
}

/* The group of taps that each of the two vectors takes at load i. */
static void choose_groups(const AcrossPass *across, size_t i, size_t groups[2]) {
    const size_t count = across->program.load_count, *ends = across->program.run_ends;
    if (!across->pass->is_antisymmetric) {
        groups[0] = (i + across->lone_loads - ends[0]) % count;
        groups[1] = (i + count - ends[0]) % count;
        return;
    }
    /* Each sum takes one side from its end inwards. The first vector leads on the first side, and the second
     * on the other. The middle tap comes last. */
    const size_t last = count - 1, half = count / 2, lead = ends[0];
    groups[0] = i < half ? i : last - (i - half);
    groups[1] = i < lead ? last - i : i < half ? i - lead : i < ends[2] ? last - (i - half + lead) : i - half;
}

/* Fills in all but the loads, or returns false. Groups of taps lie `stride` samples apart, so at any address
 * the second vector finds the group that the first found `lag` groups earlier. */
static bool lay_out(AcrossPass *across, const Pass *pass, DownKind down, const InstructionSet *set) {
    AcrossProgram *program = &across->program;
    program->kind = down == DOWN_FLOATS ? ACROSS_FLOATS : ACROSS_DOUBLES;
    if (pass->whole ? !choose_whole(pass, down, set, program)
                    : down == DOWN_FLOATS && choose_arithmetic(pass, set).kind != SUM_FLOATS) {
        return false;
    }
    const size_t taps = program->kind == ACROSS_BYTE_LIMBS ? 4 : program->kind >= ACROSS_FLOATS ? 1 : 2;
    const size_t lanes = (size_t)set->vector_bytes / (program->kind == ACROSS_DOUBLES ? 8 : 4);
    const size_t stride = taps * column_stride(pass), groups = CEIL_DIV((size_t)pass->width, taps);
    across->pass = pass;
    across->is_short = set->sum_short_across && taps == 2 && is_short(groups) &&
                       column_stride(pass) <= WIDEST_SHUFFLED_STRIDE;
    across->has_short_floats = program->kind == ACROSS_FLOATS && stride == 1 && groups % 2 == 1 &&
                               is_short(groups / 2 + 1) && !pass->is_antisymmetric;
    across->sum = across->has_short_floats ? set->sum_short_floats
                  : across->is_short       ? set->sum_short_across
                                           : set->sum_across;
    program->is_mirrored = across->is_short && program->kind == ACROSS_PAIRS && pass->in.type == IMGCONV_U8 &&
                           groups <= MIRRORED_PAIRS && pass->width % 2 == 1;
    for (int b = 0; program->is_mirrored && b < pass->width / 2; b++) {
        program->is_mirrored = pass->whole[b] == pass->whole[pass->width - 1 - b];
    }
    across->has_lines =
        (taps == 2 && !across->is_short) || (program->kind == ACROSS_DOUBLES && pass->in.type != IMGCONV_F64);
    across->program.packing = (Packing){pass->in.type, taps, .stride = column_stride(pass)};
    across->reach = (groups - 1) * stride;
    program->distance = lanes;
    for (size_t distance = FARTHEST_SHARING * lanes;
         taps < 4 && across->sum == set->sum_across && distance > 0; distance -= lanes) {
        program->distance =
            distance % stride == 0 && distance <= across->reach ? distance : program->distance;
    }
    const size_t lag =
        taps == 4 || program->distance % stride ? groups : MIN(program->distance / stride, groups);
    divide_loads(across, groups, lag);
    program->lead = taps == 4 && column_stride(pass) == 3 ? BLOCK_WIDTH : 0;
    for (across->multiple = BLOCK_WIDTH; across->multiple % (2 * program->distance);) {
        across->multiple += BLOCK_WIDTH;
    }
    return program->kind != ACROSS_FLOATS || groups < FLOAT_ROUNDINGS;
}

double across_nanoseconds(const Pass *pass, DownKind down, const InstructionSet *set) {
    AcrossPass across = {0};
    if (!lay_out(&across, pass, down, set)) {
        return INFINITY;
    }
    const AcrossProgram *program = &across.program;
    const double loads = program->packing.taps == 4 && program->packing.stride % 2
                             ? (double)(program->load_count + 3) / 4
                             : (double)(program->load_count + across.lone_loads) / 2;
    const double products = (double)program->load_count * (has_limbs(program->kind) ? 2 : 1);
    const double vectors =
        MAX(products + (program->packing.taps == 4 ? loads : 0), loads * set->straddling_load) +
        PACK_AND_STORE;
    return vectors * (program->packing.taps > 1 ? set->stacked_nanoseconds : set->float_nanoseconds) *
           (program->kind == ACROSS_DOUBLES ? 8 : 4) / set->vector_bytes *
           padding_factor(row_samples(&pass->out), across.multiple);
}

/* The sums start from a bias. It rounds them, makes up for the offset of U16 samples, and gives stacked
 * results their own offset. */
static void set_biases(AcrossProgram *program, const Pass *pass) {
    const int64_t offset = pass->finish.offset;
    const bool in_words = program->kind == ACROSS_WORD_LIMBS;
    const int64_t high = in_words ? offset >> program->limb_bits
                         : program->kind == ACROSS_BYTE_LIMBS && !program->is_signed ? INT16_MIN
                                                                                     : 0;
    int64_t biases[2] = {offset - high * (1 << program->limb_bits) +
                             (in_words || program->is_signed ? 0 : 0x8000LL << program->shift),
                         high};
    for (int limb = 0; limb < 2; limb++) {
        for (int b = 0; pass->in.type == IMGCONV_U16 && b < pass->width; b++) {
            biases[limb] += limb_of(program, pass->whole[b], limb) * 0x8000;
        }
        program->bias[limb] = (uint32_t)biases[limb];
    }
}

/* The shuffle that packs each lane's taps. An index of 128 gives a zero byte. */
static void set_places(Packing *packing) {
    const size_t size = sample_size(packing->type), slot = 4 / packing->taps;
    for (size_t i = 0; i < sizeof packing->places; i++) {
        const size_t sample = i % 16 / 4 + i % 4 / slot * packing->stride;
        packing->places[i] = (uint8_t)(i % slot < size ? sample * size + i % slot : 128);
    }
}

bool across_prepare(AcrossPass *across, const Pass *pass, DownKind down, Setup *setup) {
    lay_out(across, pass, down, setup->set);
    AcrossProgram *program = &across->program;
    if (!(program->loads = setup_table(setup, program->load_count, sizeof *program->loads))) {
        return false;
    }
    const size_t stride = program->packing.taps * program->packing.stride;
    const size_t size = program->kind == ACROSS_DOUBLES ? 8 : 4;
    for (size_t i = 0; i < program->load_count; i++) {
        size_t groups[2];
        choose_groups(across, i, groups);
        for (size_t v = 0; v < 2; v++) {
            program->loads[i].offsets[v] = (uint32_t)((groups[v] * stride + v * program->distance) * size);
            pack_weights(across, groups[v], program->loads[i].weights[v]);
        }
    }
    if (program->packing.taps > 1) {
        set_biases(program, pass);
        set_places(&program->packing);
    }
    return true;
}

const char *across_name(const AcrossPass *across) {
    static const char *const names[] = {[ACROSS_BYTE_LIMBS] = "split 8-bit dot products",
                                        [ACROSS_PAIRS] = "16-bit dot products",
                                        [ACROSS_WORD_LIMBS] = "split 16-bit dot products",
                                        [ACROSS_FLOATS] = "float32 sums",
                                        [ACROSS_DOUBLES] = "float64 sums"};
    return names[across->program.kind];
}

void across_fill_line(const AcrossPass *across, const InstructionSet *set, const uint8_t *window,
                      size_t count, uint8_t *line) {
    if (across->program.kind == ACROSS_DOUBLES) {
        set->widen(window, across->pass->in.type, line, IMGCONV_F64, ROUND_UP(count + across->reach, 16));
    } else {
        set->pack_line(&across->program.packing, window, line, count + across->reach);
    }
}
