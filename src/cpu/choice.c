/* The table of algorithms, and how one of them is chosen, prepared and run. */
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithm.h"

struct CpuConvolution {
    CpuTask task;
    const CpuAlgorithm *algorithm;
    void *state;
    CpuProfile profile;
    Buffer tables; /* as in Setup; those of an inner algorithm belong to the outer one */
};

extern const CpuAlgorithm cpu_direct, cpu_separable, cpu_ring, cpu_small, cpu_running_box, cpu_wide, cpu_bank,
    cpu_fourier, cpu_two_passes, cpu_stretches, cpu_column;

/* Of two with the same estimate, the earlier is taken. */
static const struct {
    const char *name;
    const CpuAlgorithm *algorithm;
} table[] = {{"direct", &cpu_direct},
             {"separable", &cpu_separable},
             {"ring", &cpu_ring},
             {"small", &cpu_small},
             {"running_box", &cpu_running_box},
             {"wide", &cpu_wide},
             {"bank", &cpu_bank},
             {"fourier", &cpu_fourier},
             {"two_passes", &cpu_two_passes},
             {"stretches", &cpu_stretches},
             {"column", &cpu_column}};

enum { ALGORITHMS = COUNT_OF(table) };

const char *cpu_algorithm_name(int index) {
    return (size_t)index < ALGORITHMS ? table[index].name : NULL;
}

static int cheapest(const double estimates[ALGORITHMS]) {
    int best = 0;
    for (int i = 1; i < ALGORITHMS; i++) {
        best = estimates[i] < estimates[best] ? i : best;
    }
    return best;
}

/* Fills in the estimates, and returns the index of the lowest. A delegating algorithm's estimate already
 * holds the time to begin a row. */
static int estimate_all(const CpuTask *task, double estimates[ALGORITHMS]) {
    const ImageFormat *out = &last_pass(task->convolution)->out;
    /* A block holds only rows that lie a dilation apart. */
    const int rows = CEIL_DIV(out->height, row_dilation(last_pass(task->convolution)));
    for (int i = 0; i < ALGORITHMS; i++) {
        const CpuAlgorithm *algorithm = table[i].algorithm;
        const double waste = algorithm->makes_blocks ? padding_factor((size_t)rows, BLOCK_ROWS) : 1;
        estimates[i] = algorithm->estimate(task) * waste +
                       (algorithm->delegates ? 0 : ROW_NS / (double)row_samples(out));
    }
    return cheapest(estimates);
}

void *setup_table(Setup *setup, size_t count, size_t size) {
    void *block = allocate_zeroed(count, size, setup->error);
    if (block && !buffer_append(setup->tables, (const void *)&block, sizeof block, setup->error)) {
        free(block);
        return NULL;
    }
    return block;
}

size_t setup_scratch(Setup *setup, size_t count, size_t size) {
    const size_t offset = setup->profile->scratch_bytes;
    setup->profile->scratch_bytes = size_sum(offset, size_sum(size_product(count, size), 63) & ~(size_t)63);
    return offset;
}

void cpu_release(CpuConvolution *prepared) {
    if (prepared) {
        for (size_t i = 0; i < prepared->tables.size / sizeof(void *); i++) {
            free(((void **)(void *)prepared->tables.data)[i]);
        }
        buffer_free(&prepared->tables);
    }
    free(prepared);
}

static size_t table_bytes(const CpuAlgorithm *algorithm, const CpuTask *task) {
    return algorithm->table_bytes ? algorithm->table_bytes(task) : 0;
}

/* What an algorithm does of a stage if it only sums one convolution and delivers the sums. */
static CpuScope delivered_scope(const CpuAlgorithm *algorithm, const Stage *stage) {
    if (!stage || stage->convolution_count > 1 ||
        (stage->ending.kind != END_PLAIN && (algorithm->delegates || !ending_suits_spans(&stage->ending)))) {
        return CPU_SUMS;
    }
    return stage->load.kind == LOAD_PLAIN ? CPU_WHOLE_STAGE : CPU_SUMS_AND_ENDING;
}

static bool prepare(CpuConvolution *prepared, const CpuAlgorithm *algorithm, const CpuTask *task,
                    Buffer *tables, Error *error) {
    CpuProfile *profile = &prepared->profile;
    Setup setup = {task->set, profile, tables, error};
    *prepared = (CpuConvolution){*task, algorithm,
                                 .profile = {.scope = delivered_scope(algorithm, task->stage),
                                             .shared_bytes = table_bytes(algorithm, task),
                                             .band_row_multiple = 1}};
    prepared->state = setup_table(&setup, 1, algorithm->state_size);
    const bool is_ready = prepared->state && algorithm->prepare(prepared->state, task, &setup);
    profile->efficient_band_rows =
        MIN(profile->efficient_band_rows, last_pass(task->convolution)->out.height);
    return is_ready;
}

CpuConvolution *cpu_prepare(CpuTask task, CpuOptions options, Error *error) {
    double estimates[ALGORITHMS], untried[ALGORITHMS];
    const int fastest = estimate_all(&task, estimates);
    int asked = -1;
    for (int i = 0; i < ALGORITHMS; i++) {
        const bool is_named = options.algorithm && strcmp(options.algorithm, table[i].name) == 0;
        asked = is_named && isfinite(estimates[i]) ? i : asked;
        untried[i] = estimates[i];
    }
    /* Algorithms are tried from the cheapest until one fits the room. If none does, the cheapest is taken. */
    for (CpuTask tried = task;;) {
        const bool none_fits = !isfinite(untried[cheapest(untried)]);
        const int row = asked >= 0 ? asked : none_fits ? fastest : cheapest(untried);
        const bool must_fit = options.room && asked < 0 && !none_fits;
        tried = none_fits ? task : tried;
        const size_t tables = table_bytes(table[row].algorithm, &tried);
        const double nanoseconds = none_fits ? estimates[row] : untried[row];
        untried[row] = INFINITY;
        if (must_fit && tables > options.room) {
            continue;
        }
        const bool may_fit =
            !options.room || memory_check(size_sum(options.used, tables), options.memory, error);
        CpuConvolution *prepared = may_fit ? allocate(1, sizeof *prepared, error) : NULL;
        if (!prepared || !prepare(prepared, table[row].algorithm, &tried, &prepared->tables, error)) {
            cpu_release(prepared);
            return NULL;
        }
        CpuProfile *profile = &prepared->profile;
        append_text(profile->algorithm, sizeof profile->algorithm, " (%s)", task.set->name);
        profile->nanoseconds = nanoseconds;
        profile->is_as_asked = asked >= 0;
        profile->slowdown = asked >= 0 ? 1 : nanoseconds / estimates[fastest];
        if (!must_fit || size_sum(profile->scratch_bytes, profile->shared_bytes) <= options.room) {
            return prepared;
        }
        /* There may be room for one of the stage's convolutions at a time. */
        if (profile->scope != CPU_SUMS && task.stage->convolution_count > 1) {
            tried.stage = NULL;
            estimate_all(&tried, untried);
        }
        cpu_release(prepared);
    }
}

const CpuProfile *cpu_profile(const CpuConvolution *prepared) {
    return &prepared->profile;
}

bool cpu_convolve(const CpuConvolution *prepared, const Rows *in, const Rows *source, const Rows *out,
                  bool out_is_cold, Buffer *scratch, Error *error) {
    const CpuProfile *profile = &prepared->profile;
    if (!buffer_reserve(scratch, profile->scratch_bytes, error)) {
        return false;
    }
    const Ending *ending = profile->scope == CPU_SUMS ? NULL : &prepared->task.stage->ending;
    const bool is_plain = !ending || ending->kind == END_PLAIN;
    /* Under a plain ending the algorithm writes the output itself. Alpha is then copied over each slice of
     * it, while the slice is still in the cache. */
    const bool copies_alpha = is_plain && ending && ending->keep_alpha;
    const int slice_rows =
        copies_alpha && profile->is_cheap_in_slices ? profile->efficient_band_rows : out->count;
    const SampleType type = is_plain ? last_pass(prepared->task.convolution)->out.type : ending->out.type;
    for (int done = 0; done < out->count; done += slice_rows) {
        const Rows slice = rows_part(out, done, slice_rows);
        const CpuBand band = {prepared->task.set,       in,          &slice,
                              sample_size(type),        out_is_cold, scratch->data,
                              is_plain ? NULL : ending, source};
        prepared->algorithm->run(prepared->state, &band);
        if (copies_alpha) {
            cpu_end(band.set, ending, source, NULL, &slice);
        }
    }
    return true;
}

double inner_nanoseconds(const Convolution *convolution, const InstructionSet *set) {
    double estimates[ALGORITHMS];
    return estimates[estimate_all(&(CpuTask){convolution, NULL, set}, estimates)];
}

const CpuConvolution *inner_prepare(const Convolution *convolution, Setup *setup) {
    const CpuTask task = {convolution, NULL, setup->set};
    double estimates[ALGORITHMS];
    const CpuAlgorithm *algorithm = table[estimate_all(&task, estimates)].algorithm;
    CpuConvolution *inner = setup_table(setup, 1, sizeof *inner);
    if (!inner || !prepare(inner, algorithm, &task, setup->tables, setup->error)) {
        return NULL;
    }
    setup->profile->shared_bytes += inner->profile.shared_bytes;
    setup->profile->scratch_bytes = MAX(setup->profile->scratch_bytes, inner->profile.scratch_bytes);
    return inner;
}

void inner_run(const CpuConvolution *inner, const Rows *in, const Rows *out, uint8_t *scratch) {
    const ImageFormat *format = &last_pass(inner->task.convolution)->out;
    Rows pieces[2];
    for (int i = 0, count = rows_cut_at_end(out, format->height, pieces); i < count; i++) {
        const CpuBand band = {inner->task.set, in, &pieces[i], sample_size(format->type), .scratch = scratch};
        inner->algorithm->run(inner->state, &band);
    }
}
