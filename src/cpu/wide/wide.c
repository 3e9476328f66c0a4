/* Wide separable filters, at a cost that does not grow with their size. The pass down comes first, so that no
 * row is summed across twice and only a panel of PANEL rows lies between the passes. The panel is transposed,
 * which makes the pass across another pass down. */
#include <string.h>

#include "cpu/algorithm.h"
#include "cpu/wide/line.h"

enum { CHUNK = 256, SPAN_SAMPLES = 768, SHORTEST_RUN = 8192, RUN_WINDOWS = 8 };

typedef struct {
    LineFilter down, across;
    Finisher finisher;
    int strip, slice; /* the sums start afresh after this many pixels across, and rows down */
    int span;         /* the pixels that are transposed back at once */
    size_t size;      /* of the samples between the passes and after them */
    size_t chunk_stride, back_stride;
    uint8_t *zeros;
    size_t rows_at, pixels_at, down_state_at, across_state_at, chunk_at, transposed_at, span_at, back_at;
} Wide;

/* Real passes may go in either order; whole ones only if the plan says so. */
static bool choose(Wide *wide, const CpuTask *task) {
    const Convolution *convolution = task->convolution;
    const Pass *across = &convolution->across, *down = &convolution->down;
    const Pass *first = split_pass(convolution, 0), *last = split_pass(convolution, 1);
    if (!convolution->has_split || (across->whole && !convolution->down_first) || across->dilation > 1 ||
        has_antisymmetric_pass(convolution) || row_samples(&first->in) < PANEL ||
        MAX(across->width, down->height) < FEWEST_WIDE_TAPS) {
        return false;
    }
    return line_choose(&wide->down, down, last->out.height, last->out.type, task->set) &&
           line_choose(&wide->across, across, last->out.width, last->out.type, task->set);
}

static double estimate(const CpuTask *task) {
    Wide wide;
    if (!choose(&wide, task)) {
        return INFINITY;
    }
    const ImageFormat *out = &split_pass(task->convolution, 1)->out;
    const double transposing =
        TRANSPOSE_VECTOR_NS * (double)sample_size(wide.down.out) / task->set->vector_bytes;
    return WIDE_ROW_NS / (double)row_samples(out) + line_nanoseconds(&wide.down, CEIL_DIV(out->height, 2)) +
           (line_nanoseconds(&wide.across, out->width) + transposing) *
               padding_factor((size_t)out->height, PANEL);
}

/* Running sums round their own quotients, which are then only clamped. */
static Finisher finisher_for(const Pass *last, SampleType sums) {
    Pass rest = *last;
    if (last->whole) {
        rest.sum_bound = INT32_MAX;
        rest.finish = (Finish){.divisor = 1, .low = last->finish.low, .high = last->finish.high};
    }
    return choose_finisher(&rest, sums);
}

static void lay_out(Wide *wide, const ImageFormat *in, const ImageFormat *out, Setup *setup) {
    const size_t channels = (size_t)in->channels, size = wide->size;
    const int longest = MAX(SHORTEST_RUN, RUN_WINDOWS * wide->across.taps);
    wide->strip = ROUND_UP(CEIL_DIV(out->width, CEIL_DIV(out->width, longest)), PANEL);
    wide->slice = MIN(MAX(SHORTEST_RUN, RUN_WINDOWS * wide->down.taps), out->height);
    wide->span = ROUND_UP(CEIL_DIV(SPAN_SAMPLES, in->channels), PANEL);
    const size_t samples =
        (size_t)MIN(wide->strip + wide->across.taps + 1, in->width) * channels + (size_t)4 * PANEL;
    wide->rows_at = setup_scratch(
        setup, (size_t)wide->slice + (size_t)wide->down.taps + 2 * (size_t)line_padding(&wide->down),
        sizeof(uint8_t *));
    wide->pixels_at = setup_scratch(
        setup, (size_t)wide->strip + (size_t)wide->across.taps + 2 * (size_t)line_padding(&wide->across),
        sizeof(uint8_t *));
    wide->down_state_at = setup_scratch(setup, samples, wide->down.state_size);
    wide->across_state_at = setup_scratch(setup, channels * PANEL, wide->across.state_size);
    wide->transposed_at = setup_scratch(setup, samples, PANEL * size);
    wide->chunk_stride = CHUNK * size + 64;
    wide->back_stride = ROUND_UP((size_t)wide->span * channels, BLOCK_WIDTH) * size + 64;
    wide->chunk_at = setup_scratch(setup, PANEL, wide->chunk_stride);
    wide->span_at = setup_scratch(setup, (size_t)wide->span * channels, PANEL * size);
    wide->back_at = setup_scratch(setup, PANEL, wide->back_stride);
}

static bool prepare(void *state, const CpuTask *task, Setup *setup) {
    Wide *wide = state;
    const Pass *first = split_pass(task->convolution, 0), *last = split_pass(task->convolution, 1);
    choose(wide, task);

    wide->size = sample_size(wide->across.out);
    wide->finisher = finisher_for(last, wide->across.out);
    lay_out(wide, &first->in, &last->out, setup);
    SETUP_DESCRIBE(setup, "separable, %s",
                   first->whole ? "running sums of a spline" : "block sums of cosines");
    setup->profile->band_row_multiple = PANEL;
    setup->profile->efficient_band_rows = 4 * wide->down.taps;
    wide->zeros =
        setup_table(setup, MAX(row_bytes(&first->in), (size_t)first->in.channels * PANEL * wide->size), 1);
    return wide->zeros && line_prepare(&wide->down, setup) && line_prepare(&wide->across, setup);
}

/* A rectangle of the output, and the input columns that it needs. */
typedef struct {
    const Wide *wide;
    const CpuBand *band;
    ImageFormat in;
    int row, height, x, width;
    Rows transposed; /* each of these is one of those columns, and holds PANEL rows of each channel */
    const uint8_t *const *rows, *const *pixels;
} Part;

/* Lists the addresses of a line's inputs from position `start`, with rows of zeros before and after them. */
static const uint8_t *const *list_inputs(const Part *part, const LineFilter *line, const Rows *inputs,
                                         int extent, int start, int outputs, size_t at) {
    const int padding = line_padding(line), count = outputs + line->taps - 1;
    const uint8_t **list = addresses_at(part->band->scratch, at) + padding;
    for (int i = -padding; i < count + padding; i++) {
        const int index = i < 0 || i >= count ? -1 : border_index(start + i, extent, line->pass->border);
        list[i] = index < 0 ? part->wide->zeros : row_at(inputs, index, extent);
    }
    return list;
}

/* Sums a panel of rows down, and transposes it. The last samples of a row overlap those before them. */
static void sum_down(const Part *part, int first, int count) {
    const Wide *wide = part->wide;
    uint8_t *scratch = part->band->scratch;
    const size_t channels = (size_t)part->in.channels, row = row_samples(&part->in),
                 column = PANEL * wide->size;
    Columns columns = {part->rows, part->in.type, .state = scratch + wide->down_state_at,
                       .out = scratch + wide->chunk_at, .out_stride = wide->chunk_stride};
    Rows pieces[2];
    const int piece_count = rows_cut_at_end(&part->transposed, part->in.width, pieces);
    for (const Rows *piece = pieces; piece < pieces + piece_count; piece++) {
        const size_t start = (size_t)piece->first * channels, end = start + (size_t)piece->count * channels;
        for (size_t x = start; x < end; x += columns.samples) {
            x = MIN(x, row - PANEL);
            columns.samples = MIN(MIN(ROUND_UP(end - x, PANEL), CHUNK), (row - x) / PANEL * PANEL);
            columns.skipped = x * sample_size(part->in.type);
            line_run(&wide->down, columns, first, count, part->height);
            part->band->set->transpose(wide->size, columns.out, columns.out_stride,
                                       piece->data + ((ptrdiff_t)x - (ptrdiff_t)start) * (ptrdiff_t)column,
                                       column, PANEL, columns.samples);
            columns.state += columns.samples * wide->down.state_size;
        }
    }
}

/* Sums the transposed panel along the image's rows, transposes it back and delivers it. */
static void sum_across(const Part *part, int first, int count) {
    const Wide *wide = part->wide;
    uint8_t *scratch = part->band->scratch, *back = scratch + wide->back_at;
    const size_t channels = (size_t)part->in.channels;
    const Columns columns = {part->pixels,
                             wide->down.out,
                             0,
                             channels * PANEL,
                             scratch + wide->across_state_at,
                             scratch + wide->span_at,
                             part->transposed.stride};
    for (int x = 0; x < part->width; x += wide->span) {
        const int pixels = MIN(wide->span, part->width - x);
        const size_t samples = (size_t)pixels * channels;
        line_run(&wide->across, columns, x, pixels, part->width);
        part->band->set->transpose(wide->size, columns.out, PANEL * wide->size, back, wide->back_stride,
                                   ROUND_UP(samples, PANEL), PANEL);
        for (int r = 0; r < count; r++) {
            band_deliver(part->band, &wide->finisher, back + (size_t)r * wide->back_stride,
                         part->row + first + r, (size_t)(part->x + x) * channels, samples);
        }
    }
}

static void run_part(Part *part) {
    const Wide *wide = part->wide;
    const Pass *across = wide->across.pass;
    const Window sideways = {
        .height = across->width, .top = across->left, .dilation = 1, .border = across->border};
    part->transposed = window_input_rows(sideways, part->in.width, part->x, part->width);
    part->transposed.data = part->band->scratch + wide->transposed_at + (size_t)PANEL * PANEL * wide->size;
    part->transposed.stride = (size_t)part->in.channels * PANEL * wide->size;
    part->pixels = list_inputs(part, &wide->across, &part->transposed, part->in.width, part->x - across->left,
                               part->width, wide->pixels_at);
    for (int first = 0; first < part->height; first += PANEL) {
        sum_down(part, first, MIN(PANEL, part->height - first));
        sum_across(part, first, MIN(PANEL, part->height - first));
    }
}

static void run(const void *state, const CpuBand *band) {
    const Wide *wide = state;
    const Pass *down = wide->down.pass, *across = wide->across.pass;
    Part part = {wide, band, .in = down->whole ? down->in : across->in};
    /* Lanes past the last row or column are summed and dropped; stale bits there could be slow denormals. */
    memset(band->scratch + wide->chunk_at, 0, wide->back_at + PANEL * wide->back_stride - wide->chunk_at);
    for (; part.row < band->out->count; part.row += wide->slice) {
        part.height = MIN(wide->slice, band->out->count - part.row);
        part.rows = list_inputs(&part, &wide->down, band->in, part.in.height,
                                band->out->first + part.row - down->top, part.height, wide->rows_at);
        for (part.x = 0; part.x < across->out.width; part.x += wide->strip) {
            part.width = MIN(wide->strip, across->out.width - part.x);
            run_part(&part);
        }
    }
}

const CpuAlgorithm cpu_wide = {estimate, sizeof(Wide), prepare, .run = run};
