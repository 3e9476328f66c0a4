#include "pipeline/layout.h"

/* A CPU band stays in the second-level cache between its read, filter and write. A GPU band takes longer to
 * filter than to launch, yet is cheap to pin. Bands of an image in memory need no buffers and can be long,
 * unless the sink reads their results again. */
enum { CPU_BAND_BYTES = 512 << 10, GPU_BAND_BYTES = 16 << 20, GPU_PIECE_BYTES = 1 << 20 };
enum { GPU_THREADS = 3 }; /* a GPU is kept busy by one thread each to read, filter and write */
enum { ROWS_PER_HALO_ROW = 5, BANDS_PER_THREAD = 4 };
enum { LONGEST_BAND_MS = 250 }; /* a run can be interrupted only between bands */
enum { STACK_BYTES_IN_USE = 64 << 10, USUAL_ENCODING_COPIES = 4 };

Rows layout_output(const Layout *layout, int band) {
    const int first = band * layout->band_rows;
    return (Rows){.first = first, .count = MIN(layout->band_rows, layout->sink->from.height - first)};
}

Rows layout_input(const Layout *layout, int band) {
    return plan_input_rows(layout->plan, 0, layout_output(layout, band));
}

/* The bytes of a row in its largest form. Text can take many times the bytes of its samples. */
static size_t widest_row(const Layout *layout) {
    const size_t samples = MAX(row_bytes(&layout->source->format), row_bytes(&layout->sink->from));
    return MAX(samples, sink_encoding_bytes(layout->sink, 1) / USUAL_ENCODING_COPIES);
}

static size_t between_bytes(const Layout *layout, int rows) {
    return layout->host->holds_no_rows ? 0 : workspace_bytes(layout->plan, rows);
}

static int preferred_band_rows(const Layout *layout) {
    const int height = layout->sink->from.height;
    const size_t widest = widest_row(layout);
    int64_t rows = MAX((int64_t)((layout->for_gpu ? GPU_BAND_BYTES : CPU_BAND_BYTES) / widest),
                       (int64_t)ROWS_PER_HALO_ROW * plan_halo_rows(layout->plan));
    if (layout->for_gpu) {
        rows = CEIL_DIV(height, CEIL_DIV(height, MAX(rows, 1)));
    } else {
        const ProgramInfo *host = layout->host;
        rows = MAX(rows, host->efficient_band_rows);
        if (layout->input == INPUT_IN_PLACE && sink_is_direct(layout->sink) &&
            !layout->sink->watches_limits && between_bytes(layout, 1) == 0) {
            rows = MAX(rows, height / (layout->threads * BANDS_PER_THREAD));
        }
        if (between_bytes(layout, 1) == 0 && (double)rows * host->ms_per_row > LONGEST_BAND_MS) {
            rows = MIN(rows,
                       MAX((int64_t)(LONGEST_BAND_MS / host->ms_per_row), 2LL * host->efficient_band_rows));
        }
        /* All threads get equally many bands, unless the image is too small to be worth sharing. */
        const int64_t rounds = CEIL_DIV((int64_t)height, MAX(rows, 1) * layout->threads);
        rows = MAX(CEIL_DIV((int64_t)height, rounds * layout->threads), (int64_t)(LEAST_BAND_BYTES / widest));
        rows = ROUND_UP(rows, MAX(host->band_row_multiple, 1));
    }
    return (int)MAX(MIN(rows, height), 1);
}

/* Counts the rows that a band needs from those read before it. A sliding history also holds the band. */
static int count_history_rows(const Layout *layout) {
    int furthest = 0, rows = 1;
    for (int band = 0; band < layout->band_count; band++) {
        const Rows in = layout_input(layout, band);
        const int end = MAX(furthest, in.first + in.count);
        rows = MAX(rows, (layout->input == INPUT_SLIDING ? end : furthest) - in.first);
        furthest = end;
    }
    return rows;
}

static void set_band_rows(Layout *layout, int rows) {
    const int multiple = writer_needs(layout->sink->writer).row_multiple, height = layout->sink->from.height;
    layout->band_rows = MIN(ROUND_UP(rows, multiple), height);
    layout->band_count = CEIL_DIV(height, layout->band_rows);
    const int piece_rows = ROUND_UP((int)CEIL_DIV(GPU_PIECE_BYTES, widest_row(layout)), multiple);
    layout->piece_rows = layout->for_gpu ? MIN(piece_rows, layout->band_rows) : layout->band_rows;
    layout->history_rows = source_is_sequential(layout->source) ? count_history_rows(layout) : 0;
}

static size_t thread_bytes(const Layout *layout) {
    const ImageFormat *in = &layout->source->format;
    const int rows = layout->band_rows;
    const int in_rows =
        layout->input == INPUT_COPIED ? MIN(rows + plan_halo_rows(layout->plan), in->height) : 0;
    const int out_rows = sink_is_direct(layout->sink) ? 0 : rows;
    size_t bytes = (size_t)in_rows * row_bytes(in) + (size_t)out_rows * row_bytes(&layout->sink->from);
    bytes = size_sum(bytes, size_sum(between_bytes(layout, rows), layout->host->scratch_bytes));
    return size_sum(bytes, sink_encoding_bytes(layout->sink, layout->piece_rows));
}

/* The memory that one thread needs. Its stack and its writer's tables are not counted against the limit. */
static size_t least_bytes(const Layout *layout) {
    return size_sum(size_sum(layout->host->shared_bytes, thread_bytes(layout)),
                    (size_t)layout->history_rows * row_bytes(&layout->source->format));
}

/* Adds up to `wanted` threads that need `bytes` each, and returns how many fit. */
static int add_threads(Layout *layout, int wanted, size_t bytes, size_t spare) {
    const WriterNeeds writing = writer_needs(layout->sink->writer);
    bytes = size_sum(bytes, STACK_BYTES_IN_USE + writing.per_thread);
    const size_t taken = size_sum(layout->bytes, writing.growth);
    const size_t added = MIN((size_t)wanted, (spare - MIN(taken, spare)) / bytes);
    layout->bytes += added * bytes;
    return (int)added;
}

static void fit_threads(Layout *layout, int wanted, size_t spare) {
    layout->bytes = least_bytes(layout);
    layout->threads =
        1 + add_threads(layout, MIN(wanted, layout->band_count) - 1, thread_bytes(layout), spare);
}

/* The time that a row takes, in units of one thread's time in a tall band. A short band still costs at
 * least band_row_multiple rows, and begins with work that the band before it had done already. */
static double time_per_row(const Layout *layout) {
    const ProgramInfo *host = layout->host;
    const double rows = layout->band_rows;
    return (MAX(rows, host->band_row_multiple) + host->efficient_band_rows / 16.0) / rows /
           MIN(layout->threads, layout->band_count);
}

/* Gives up threads, then the second copy of a sequential source's rows, then band height, until all fits. */
bool layout_choose(Layout *layout, size_t used, Error *error) {
    const Source *source = layout->source;
    const Sink *sink = layout->sink;
    const size_t spare = layout->most_memory - MIN(used, layout->most_memory);
    layout->input =
        source->whole.data && !source->strides && !layout->for_gpu ? INPUT_IN_PLACE : INPUT_COPIED;
    layout->threads = layout->for_gpu ? MIN(layout->most_threads, GPU_THREADS) : layout->most_threads;
    set_band_rows(layout, preferred_band_rows(layout));
    const double best_time = time_per_row(layout);
    fit_threads(layout, layout->threads, spare);
    if (layout->threads == 1 && source_is_sequential(source) && (!layout->for_gpu || layout->bytes > spare)) {
        layout->input = INPUT_SLIDING;
        set_band_rows(layout, layout->band_rows);
    }
    while (least_bytes(layout) > spare && layout->band_rows > writer_needs(sink->writer).row_multiple) {
        set_band_rows(layout, layout->band_rows / 2);
    }
    fit_threads(layout, layout->threads, spare);
    layout->slowdown = MAX(layout->host->slowdown, 1) * time_per_row(layout) / best_time;
    layout->encoders = 1;
    if (layout->for_gpu && writer_needs(sink->writer).order) {
        /* Pieces are appended in order, so only the encoders of the earliest band can be busy. Each band
         * therefore gets enough of them to fill the processor. */
        const int further = (layout->most_threads - 1) * layout->threads;
        layout->encoders +=
            add_threads(layout, further, sink_encoding_bytes(sink, layout->piece_rows), spare) /
            layout->threads;
    }
    return memory_check(size_sum(used, layout->bytes), layout->most_memory, error);
}
