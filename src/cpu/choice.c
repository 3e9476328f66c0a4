/* Choosing a convolution's algorithm from the table, and running it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithms/algorithm.h"

struct CpuConvolution {
    const Convolution *convolution;
    const InstructionSet *set;
    const CpuAlgorithm *algorithm;
    void *state;
    CpuProfile profile;
    const Load *load;     /* the stage's, if the algorithm does it */
    const Ending *ending; /* likewise */
    Ending alpha;         /* only copies alpha, where the profile says that this is left to do */
};

/* Of two with the same estimate, the earlier is taken. */
#define ALGORITHMS(ROW)                                                                                      \
    ROW(direct)                                                                                              \
    ROW(separable)                                                                                           \
    ROW(ring_dense)                                                                                          \
    ROW(ring_split)                                                                                          \
    ROW(rings)                                                                                               \
    ROW(small_box)                                                                                           \
    ROW(sobel) ROW(running_box) ROW(wide) ROW(bank) ROW(fourier) ROW(two_passes) ROW(narrow) ROW(one_row)

#define DECLARE(name) extern const CpuAlgorithm cpu_##name;
#define ENTRY(name) {#name, &cpu_##name},

ALGORITHMS(DECLARE)

static const struct {
    const char *name;
    const CpuAlgorithm *algorithm;
} table[] = {ALGORITHMS(ENTRY)};

const char *cpu_algorithm_name(int index) {
    return (size_t)index < COUNT_OF(table) ? table[index].name : NULL;
}

bool cpu_algorithm_exists(int index, const InstructionSet *set) {
    return !table[index].algorithm->exists || table[index].algorithm->exists(set);
}

static double estimate_row(int row, const Convolution *convolution, const Stage *stage,
                           const InstructionSet *set) {
    const CpuAlgorithm *algorithm = table[row].algorithm;
    if (!cpu_algorithm_exists(row, set) ||
        (algorithm->takes_stage && !(stage && algorithm->takes_stage(stage, set)))) {
        return INFINITY;
    }
    const int height = last_pass(convolution)->out.height;
    const double waste = algorithm->makes_blocks ? padding_factor((size_t)height, BLOCK_ROWS) : 1;
    return algorithm->estimate(convolution, set) * waste +
           (algorithm->joins_rows ? 0 : ROW_NS / (double)row_samples(&last_pass(convolution)->out));
}

double cpu_estimate(const Convolution *convolution, const InstructionSet *set) {
    double lowest = INFINITY;
    for (int i = 0; cpu_algorithm_name(i); i++) {
        const double estimate = estimate_row(i, convolution, NULL, set);
        lowest = MIN(lowest, estimate);
    }
    return lowest;
}

static void share_out_steps(CpuConvolution *prepared, const Stage *stage) {
    const CpuAlgorithm *algorithm = prepared->algorithm;
    CpuProfile *profile = &prepared->profile;
    if (!stage) {
        return;
    }
    const bool follows = stage->ending.kind != END_PLAIN && stage->convolution_count == 1 &&
                         !algorithm->joins_rows && ending_suits_spans(&stage->ending);
    prepared->ending = follows || algorithm->takes_stage ? &stage->ending : NULL;
    prepared->load =
        prepared->ending && algorithm->takes_load && stage->load.kind != LOAD_PLAIN ? &stage->load : NULL;
    profile->has_steps = prepared->ending != NULL;
    profile->ends_stage = prepared->ending || stage->ending.kind == END_PLAIN;
    profile->begins_stage = profile->ends_stage && (prepared->load || stage->load.kind == LOAD_PLAIN);
    const Ending *ending = &stage->ending;
    if (ending->kind == END_PLAIN || (algorithm->takes_stage && !algorithm->prepare_stage)) {
        prepared->alpha = (Ending){END_PLAIN,        ending->source,   ending->out,
                                   ending->source_x, ending->source_y, .keep_alpha = ending->keep_alpha};
        profile->copies_alpha = ending->keep_alpha;
    }
}

static size_t table_bytes(int row, const Convolution *convolution, const InstructionSet *set) {
    return table[row].algorithm->table_bytes ? table[row].algorithm->table_bytes(convolution, set) : 0;
}

static CpuConvolution *prepare_row(int row, const Convolution *convolution, const Stage *stage,
                                   const InstructionSet *set, Error *error) {
    const CpuAlgorithm *algorithm = table[row].algorithm;
    CpuConvolution *prepared = allocate(1, sizeof *prepared, error);
    if (!prepared) {
        return NULL;
    }
    *prepared =
        (CpuConvolution){convolution, set, algorithm, allocate_zeroed(1, algorithm->state_size, error),
                         .profile = {.band_row_step = 1, .shared_bytes = table_bytes(row, convolution, set)}};
    share_out_steps(prepared, stage);
    CpuProfile *profile = &prepared->profile;
    if (!prepared->state ||
        !(algorithm->prepare_stage ? algorithm->prepare_stage(prepared->state, stage, set, profile, error)
                                   : algorithm->prepare(prepared->state, convolution, set, profile, error))) {
        cpu_release(prepared);
        return NULL;
    }
    const size_t used = strlen(profile->algorithm);
    snprintf(profile->algorithm + used, sizeof profile->algorithm - used, " (%s)", set->name);
    profile->efficient_band_rows = MIN(profile->efficient_band_rows, last_pass(convolution)->out.height);
    return prepared;
}

static int cheapest(const double *estimates) {
    int best = 0;
    for (int i = 1; cpu_algorithm_name(i); i++) {
        best = estimates[i] < estimates[best] ? i : best;
    }
    return best;
}

CpuConvolution *cpu_prepare(const Convolution *convolution, const Stage *stage, const InstructionSet *set,
                            CpuWishes wishes, Error *error) {
    double estimates[COUNT_OF(table)], untried[COUNT_OF(table)];
    int asked = -1;
    for (int i = 0; i < (int)COUNT_OF(table); i++) {
        untried[i] = estimates[i] = estimate_row(i, convolution, stage, set);
        asked = wishes.algorithm && strcmp(wishes.algorithm, table[i].name) == 0 && isfinite(estimates[i])
                    ? i
                    : asked;
    }
    for (;;) {
        const bool none_fits = !isfinite(untried[cheapest(untried)]);
        const int row = asked >= 0 ? asked : cheapest(none_fits ? estimates : untried);
        const bool is_last_resort = asked >= 0 || none_fits || !wishes.room;
        const size_t tables = table_bytes(row, convolution, set);
        untried[row] = INFINITY;
        if (!is_last_resort && tables > wishes.room) {
            continue;
        }
        const bool may_fit =
            !wishes.room || memory_check(size_sum(wishes.used, tables), wishes.memory, error);
        CpuConvolution *prepared = may_fit ? prepare_row(row, convolution, stage, set, error) : NULL;
        if (!prepared) {
            return NULL;
        }
        CpuProfile *profile = &prepared->profile;
        profile->nanoseconds = estimates[row];
        profile->is_as_asked = asked >= 0;
        profile->slowdown = asked >= 0 ? 1 : estimates[row] / estimates[cheapest(estimates)];
        if (is_last_resort || size_sum(profile->scratch_bytes, profile->shared_bytes) <= wishes.room) {
            return prepared;
        }
        cpu_release(prepared);
    }
}

CpuConvolution *cpu_prepare_inner(const Convolution *convolution, const InstructionSet *set, const char *name,
                                  CpuProfile *profile, Error *error) {
    CpuConvolution *inner = cpu_prepare(convolution, NULL, set, (CpuWishes){0}, error);
    if (inner) {
        const char *text = inner->profile.algorithm;
        snprintf(profile->algorithm, sizeof profile->algorithm, "%s, %.*s", name,
                 (int)MIN(strcspn(text, "(") - 1, sizeof profile->algorithm / 4 * 3), text);
        profile->shared_bytes = inner->profile.shared_bytes;
        scratch_add(&profile->scratch_bytes, 1, inner->profile.scratch_bytes);
    }
    return inner;
}

void cpu_release(CpuConvolution *prepared) {
    if (prepared && prepared->state) {
        prepared->algorithm->release(prepared->state);
        free(prepared->state);
    }
    free(prepared);
}

const CpuProfile *cpu_profile(const CpuConvolution *prepared) {
    return &prepared->profile;
}

void cpu_run(const CpuConvolution *prepared, const Rows *in, const Rows *source, const Rows *out,
             bool out_is_cold, uint8_t *scratch) {
    const ImageFormat *format =
        prepared->ending ? &prepared->ending->out : &last_pass(prepared->convolution)->out;
    /* Alpha is copied after each slice, while the slice is still in the cache. */
    const bool keep_alpha = prepared->profile.copies_alpha;
    const int slice_rows = keep_alpha && prepared->algorithm->is_cheap_in_slices
                               ? prepared->profile.efficient_band_rows
                               : format->height;
    for (int done = 0; done < out->count;) {
        const int first = (out->first + done) % format->height;
        const Rows slice = {out->data + (size_t)done * out->stride, out->stride, first,
                            MIN(MIN(out->count - done, format->height - first), slice_rows)};
        const CpuBand band = {in,
                              &slice,
                              out_is_cold,
                              scratch,
                              prepared->load,
                              prepared->ending,
                              source,
                              sample_size(format->type)};
        prepared->algorithm->run(prepared->state, &band);
        if (keep_alpha) {
            cpu_end(prepared->set, &prepared->alpha, in, NULL, &slice);
        }
        done += slice.count;
    }
}

bool cpu_convolve(const CpuConvolution *prepared, const Rows *in, const Rows *source, const Rows *out,
                  bool out_is_cold, Buffer *scratch, Error *error) {
    if (!buffer_reserve(scratch, prepared->profile.scratch_bytes, error)) {
        return false;
    }
    cpu_run(prepared, in, source, out, out_is_cold, scratch->data);
    return true;
}
