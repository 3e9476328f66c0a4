/* A filter bank. Each input sample is multiplied by a vector of weights, one lane per output channel. */
#include <string.h>

#include "cpu/algorithm.h"
#include "cpu/parts/staging.h"

enum { CHUNK_SAMPLES = 2048 };

typedef struct {
    const Pass *pass;
    BankProgram program;
    Staging staging;
    Finisher finisher;
    size_t chunk;             /* the pixels that are staged and summed at once */
    size_t spare_at, sums_at; /* offsets in the scratch, which begins with the staged rows */
} Bank;

static SampleType sum_type(const Pass *pass) {
    return pass->whole && pass->sum_bound >= DOUBLE_SUM_LIMIT ? IMGCONV_I64 : IMGCONV_F64;
}

static double estimate(const CpuTask *task) {
    const Pass *pass = &task->convolution->dense;
    const InstructionSet *set = task->set;
    if (!task->convolution->has_dense || !pass->bank) {
        return INFINITY;
    }
    const int vectors = CEIL_DIV(pass->out.channels, set->vector_bytes / 8);
    const double taps = (double)pass->width * pass->height * pass->in.channels;
    const double per_vector = sum_type(pass) == IMGCONV_I64 ? set->long_nanoseconds : set->float_nanoseconds;
    return BANK_STORE_NS + taps * vectors * per_vector / pass->out.channels;
}

static void pack_weights(Bank *bank, size_t lanes) {
    const Pass *pass = bank->pass;
    const BankProgram *program = &bank->program;
    const size_t width = (size_t)pass->width;
    const size_t area = width * (size_t)pass->height;
    for (size_t tap = 0; tap < program->taps; tap++) {
        const size_t channel = tap / area, a = tap % area / width, b = tap % width;
        program->offsets[tap] = a * bank->staging.bytes / 8 + b * bank->staging.pitch + channel;
        for (size_t k = 0; k < program->out_channels; k++) {
            const size_t from = k * program->taps + tap,
                         to = (k / lanes * program->taps + tap) * lanes + k % lanes;
            if (program->in_longs) {
                store_whole(program->weights, IMGCONV_I64, to, pass->whole[from]);
            } else {
                store_real(program->weights, IMGCONV_F64, to, weight_of(pass, from));
            }
        }
    }
}

static bool prepare(void *state, const CpuTask *task, Setup *setup) {
    Bank *bank = state;
    const Pass *pass = &task->convolution->dense;
    const size_t in_channels = (size_t)pass->in.channels, out_channels = (size_t)pass->out.channels;
    const size_t taps = pass_weight_count(pass) / out_channels, lanes = (size_t)task->set->vector_bytes / 8;
    const size_t chunk = ROUND_UP(CEIL_DIV(CHUNK_SAMPLES, MAX(in_channels, out_channels)), BANK_PIXELS);
    const BankProgram program = {taps,
                                 in_channels,
                                 out_channels,
                                 setup_table(setup, taps, sizeof *program.offsets),
                                 setup_table(setup, taps, 8 * ROUND_UP(out_channels, lanes)),
                                 sum_type(pass) == IMGCONV_I64};
    *bank = (Bank){.pass = pass,

                   .program = program,
                   .staging = make_staging(pass, sum_type(pass), chunk * in_channels),
                   .finisher = choose_finisher(pass, sum_type(pass)),
                   .chunk = chunk};
    if (!program.offsets || !program.weights) {
        return false;
    }
    pack_weights(bank, lanes);
    setup_scratch(setup, (size_t)pass->height, bank->staging.bytes);
    bank->spare_at = setup_scratch(setup, 1, bank->staging.bytes);
    bank->sums_at = setup_scratch(setup, chunk * out_channels + BLOCK_WIDTH, 8);
    SETUP_DESCRIBE(setup, "filter bank, %s sums", program.in_longs ? "int64" : "float64");
    setup->profile->efficient_band_rows = 1;
    return true;
}

static void run_chunk(const Bank *bank, const CpuBand *band, int n, size_t x, size_t pixels) {
    const Pass *pass = bank->pass;
    const size_t channels = bank->program.in_channels, sample = x * bank->program.out_channels;
    const int y = band->out->first + n;
    for (int a = 0; a < pass->height; a++) {
        const uint8_t *row = bordered_row(pass, band->in, y - pass->top + a * pass->dilation, NULL);
        uint8_t *to = band->scratch + (size_t)a * bank->staging.bytes;
        if (row) {
            stage_row(&bank->staging, band->set, row, x * channels, pixels * channels, to,
                      band->scratch + bank->spare_at);
        } else {
            memset(to, 0, bank->staging.bytes);
        }
    }
    const bool in_place = bank->finisher.method == FINISH_COPY && !band->ending &&
                          pixels % BANK_PIXELS == 0 &&
                          8 * bank->program.out_channels % (size_t)band->set->vector_bytes == 0;
    uint8_t *sums = in_place ? band_output(band, n, sample) : band->scratch + bank->sums_at;
    band->set->bank(&bank->program, band->scratch, sums, ROUND_UP(pixels, BANK_PIXELS));
    if (!in_place) {
        band_deliver(band, &bank->finisher, sums, n, sample, pixels * bank->program.out_channels);
    }
}

static void run(const void *state, const CpuBand *band) {
    const Bank *bank = state;
    const size_t width = (size_t)bank->pass->out.width;
    for (int n = 0; n < band->out->count; n++) {
        for (size_t x = 0; x < width; x += bank->chunk) {
            run_chunk(bank, band, n, x, MIN(width - x, bank->chunk));
        }
    }
}

const CpuAlgorithm cpu_bank = {estimate, sizeof(Bank), prepare, .run = run};
