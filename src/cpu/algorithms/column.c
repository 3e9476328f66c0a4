/* A short column of mirrored weights that turns 32-bit sums into 16-bit samples, as a Gaussian's pass in
 * depth does. It uses the kernel of the ring's pass down, but reads the input rows in place. */
#include "cpu/parts/dilated.h"
#include "cpu/ring/down.h"

typedef struct {
    DownPass down;
    uint8_t *zeros;
    size_t spare_at; /* in the scratch: takes the rows of a block that lie past the band */
} Column;

static double estimate(const CpuTask *task) {
    const Pass *pass = &task->convolution->dense;
    const bool suits = task->convolution->has_dense && pass->in.type == IMGCONV_I32 &&
                       row_samples(&pass->out) >= BLOCK_WIDTH && down_can_read_ints(pass);
    return suits ? down_nanoseconds(pass, DOWN_DOUBLES, task->set) / 2 : INFINITY;
}

static bool prepare(void *state, const CpuTask *task, Setup *setup) {
    Column *column = state;
    const Pass *pass = &task->convolution->dense;
    SETUP_DESCRIBE(setup, "column, short float64 sums");
    setup->profile->band_row_multiple = BLOCK_ROWS * row_dilation(pass);
    column->zeros = setup_table(setup, row_samples(&pass->in), sizeof(int32_t));
    column->spare_at = setup_scratch(setup, 1, row_bytes(&pass->out));
    return column->zeros && down_prepare(&column->down, pass, DOWN_DOUBLES, pass, setup) &&
           down_switch_to_ints(&column->down);
}

/* Sums `count` samples from x of the block of rows from `index`. */
static void sum_block(const Column *column, const DilatedRows *dilated, int index, size_t x, size_t count) {
    const uint8_t *rows[2 * SHORT_PAIRS + BLOCK_ROWS];
    SumSpan span = {rows, x, count, .next_out.sample_size = 2, .finisher = &column->down.finisher};
    for (int i = 0; i < dilated->pass->height + BLOCK_ROWS - 1; i++) {
        rows[i] = dilated_input(dilated, index + i, column->zeros);
    }
    for (int r = 0; r < BLOCK_ROWS; r++) {
        span.sums[r] = index + r < dilated->count ? dilated_output(dilated, index + r, x)
                                                  : dilated->band->scratch + column->spare_at;
        span.next_out.rows[r] = dilated_output(dilated, index + BLOCK_ROWS + r, x);
    }
    down_sum(&column->down, dilated->band->set, &span);
}

/* The last block of a row overlaps the one before it. */
static void run(const void *state, const CpuBand *band) {
    const Column *column = state;
    const Pass *pass = column->down.pass;
    const size_t samples = row_samples(&pass->out);
    for (int first = 0; first < MIN(row_dilation(pass), band->out->count); first++) {
        const DilatedRows dilated = dilated_rows(pass, band, first);
        for (int index = 0; index < dilated.count; index += BLOCK_ROWS) {
            sum_block(column, &dilated, index, 0, samples / BLOCK_WIDTH * BLOCK_WIDTH);
            if (samples % BLOCK_WIDTH) {
                sum_block(column, &dilated, index, samples - BLOCK_WIDTH, BLOCK_WIDTH);
            }
        }
    }
}

const CpuAlgorithm cpu_column = {estimate, sizeof(Column),       prepare,
                                 run,      .makes_blocks = true, .delegates = true};
