#include "pipeline/stream.h"

#include <stdlib.h>

#include "core/machine.h"
#include "core/threads.h"

/* A CPU band stays in the second-level cache between its read, filter and write. A GPU band is worth a copy
 * and a launch, yet cheap to pin. Bands of an image in memory need no buffers and can be long. */
enum { CPU_BAND_BYTES = 512 << 10, GPU_BAND_BYTES = 4 << 20, COLD_BYTES = 16 << 20 };
enum { ROWS_PER_HALO_ROW = 5, BANDS_PER_THREAD = 4, LEAST_SHARE_BYTES = 64 << 10, GPU_LANES = 4 };

typedef struct {
    Job *job;
    Source *source;
    Runner *runner;
    Sink *sink;
    int band_rows, band_count, threads;
    bool reads_in_place; /* bands use the source's own memory */

    pthread_mutex_t read_lock, lock;
    pthread_cond_t turn_changed;
    atomic_int next_band;
    atomic_bool failed;
    int turn; /* the band that may append */
    Error failure;
    StreamTimes busy;
} Stream;

static Rows band_output(const Stream *stream, int band) {
    const int first = band * stream->band_rows;
    return (Rows){.first = first, .count = MIN(stream->band_rows, stream->sink->from.height - first)};
}

static Rows band_input(const Stream *stream, int band) {
    const Rows out = band_output(stream, band);
    return stream->runner ? plan_input_rows(stream->runner->plan, 0, out) : out;
}

/* ---- Cutting the image into bands ---- */

static int halo_rows(const Stream *stream) {
    return stream->runner ? plan_halo_rows(stream->runner->plan) : 0;
}

static size_t thread_bytes(const Stream *stream, int band_rows) {
    const Sink *sink = stream->sink;
    const int in_rows =
        stream->reads_in_place ? 0 : MIN(band_rows + halo_rows(stream), stream->source->format.height);
    const size_t out_bytes =
        sink_is_direct(sink) ? 0 : row_bytes(&sink->from) + (sink->writer ? 2 : 1) * row_bytes(&sink->to);
    size_t bytes = (size_t)in_rows * row_bytes(&stream->source->format) + (size_t)band_rows * out_bytes;
    if (stream->runner) {
        bytes = size_sum(bytes, lane_bytes(stream->runner->plan, band_rows));
        bytes = size_sum(bytes, program_info(stream->runner->host)->scratch_bytes);
    }
    return bytes;
}

static int preferred_band_rows(const Stream *stream, bool on_gpu) {
    const int height = stream->sink->from.height, halo = halo_rows(stream);
    const size_t widest = MAX(row_bytes(&stream->source->format), row_bytes(&stream->sink->from));
    if (stream->source->on_device || stream->sink->on_device) {
        return height;
    }
    int64_t rows = MAX((int64_t)((on_gpu ? GPU_BAND_BYTES : CPU_BAND_BYTES) / widest),
                       (int64_t)ROWS_PER_HALO_ROW * halo);
    if (stream->runner && !on_gpu) {
        rows = MAX(rows, program_info(stream->runner->host)->efficient_band_rows);
        if (stream->reads_in_place && sink_is_direct(stream->sink) &&
            lane_bytes(stream->runner->plan, 1) == 0) {
            rows = MAX(rows, height / (stream->threads * BANDS_PER_THREAD));
        }
        /* Every thread gets as many bands as the others, unless the image is too small to be worth sharing.
         */
        const int64_t rounds = CEIL_DIV((int64_t)height, MAX(rows, 1) * stream->threads);
        rows =
            MAX(CEIL_DIV((int64_t)height, rounds * stream->threads), (int64_t)(LEAST_SHARE_BYTES / widest));
        rows = ROUND_UP(rows, MAX(program_info(stream->runner->host)->band_row_step, 1));
    }
    return (int)MAX(MIN(rows, height), 1);
}

/* Gives up threads, then band height, until the buffers fit. */
static bool cut_into_bands(Stream *stream, size_t max_memory, Error *error) {
    const bool on_gpu = stream->runner && runner_wants_gpu(stream->runner);
    const int multiple = sink_row_multiple(stream->sink), height = stream->sink->from.height;
    stream->threads = job_threads(stream->job);
    if (on_gpu && !(stream->sink->writer && writer_needs_order(stream->sink->writer))) {
        stream->threads = MIN(stream->threads, GPU_LANES);
    }
    stream->reads_in_place = stream->source->whole.data && (!on_gpu || stream->source->on_device);
    int rows = ROUND_UP(preferred_band_rows(stream, on_gpu), multiple);
    const size_t shared = stream->runner ? program_info(stream->runner->host)->shared_bytes : 0;
    const size_t spare = max_memory - MIN(shared, max_memory);
    while (rows > multiple && thread_bytes(stream, MIN(rows, height)) > spare) {
        rows = ROUND_UP(rows / 2, multiple);
    }
    stream->band_rows = MIN(rows, height);
    stream->band_count = CEIL_DIV(height, stream->band_rows);
    const size_t bytes = MAX(thread_bytes(stream, stream->band_rows), 1);
    stream->threads = (int)MIN((size_t)MIN(stream->threads, stream->band_count), spare / bytes);
    return memory_check(size_sum(bytes, shared), max_memory, error);
}

static bool keep_overlap(Stream *stream, Error *error) {
    int furthest = 0, overlap = 1;
    for (int band = 0; band < stream->band_count; band++) {
        const Rows in = band_input(stream, band);
        overlap = MAX(overlap, furthest - in.first);
        furthest = MAX(furthest, in.first + in.count);
    }
    return source_keep_history(stream->source, overlap, error);
}

/* ---- One thread's work ---- */

static void stop(Stream *stream, const Error *error) {
    pthread_mutex_lock(&stream->lock);
    if (!stream->failed) {
        stream->failure = *error;
        stream->failed = true;
    }
    pthread_cond_broadcast(&stream->turn_changed);
    pthread_mutex_unlock(&stream->lock);
}

static bool read_input(Stream *stream, Worker *worker, int band, Rows *in, Error *error) {
    Source *source = stream->source;
    *in = band_input(stream, band);
    if (stream->reads_in_place) {
        if (stream->runner) {
            *in = source->whole;
        } else {
            in->data = row_at(&source->whole, in->first, source->format.height);
            in->stride = source->whole.stride;
        }
        return true;
    }
    return runner_band_memory(stream->runner, &worker->lane, SLOT_IN, &source->format, in, error) &&
           source_read(source, in, error);
}

/* Returns the band whose input is now in `in`, or -1 when there is none or the stream has failed. */
static int take_band(Stream *stream, Worker *worker, Rows *in, StreamTimes *busy) {
    const bool in_order = source_is_sequential(stream->source);
    if (in_order) {
        pthread_mutex_lock(&stream->read_lock);
    }
    const double start = now_ms();
    int band = stream->failed ? stream->band_count : atomic_fetch_add(&stream->next_band, 1);
    Error error;
    if (band >= stream->band_count) {
        band = -1;
    } else if (!read_input(stream, worker, band, in, &error)) {
        stop(stream, &error);
        band = -1;
    }
    busy->read += now_ms() - start;
    if (in_order) {
        pthread_mutex_unlock(&stream->read_lock);
    }
    return band;
}

static bool filter_band(Stream *stream, Worker *worker, Band *band, StreamTimes *busy, Error *error) {
    const Sink *sink = stream->sink;
    band->in_on_device = stream->source->on_device;
    band->out_on_device = sink->on_device;
    if (sink_is_direct(sink)) {
        band->out.data = row_at(&sink->memory, band->out.first, sink->from.height);
        band->out.stride = sink->memory.stride;
        band->out_is_cold = image_bytes(&sink->from) >= COLD_BYTES && !sink->checksum;
    } else if (!runner_band_memory(stream->runner, &worker->lane, SLOT_OUT, &sink->from, &band->out, error)) {
        return false;
    }
    return runner_run(stream->runner, &worker->lane, band, &busy->band, error);
}

static bool append_in_turn(Stream *stream, Worker *worker, int band, const Rows *rows, StreamTimes *busy,
                           Error *error) {
    pthread_mutex_lock(&stream->lock);
    while (stream->turn != band && !stream->failed) {
        pthread_cond_wait(&stream->turn_changed, &stream->lock);
    }
    pthread_mutex_unlock(&stream->lock);
    if (stream->failed) {
        return true;
    }
    const double start = now_ms();
    if (!sink_append(stream->sink, worker, rows, error)) {
        return false;
    }
    busy->write += (now_ms() - start) * stream->threads; /* not shared: one thread appends at a time */
    pthread_mutex_lock(&stream->lock);
    stream->turn++;
    pthread_cond_broadcast(&stream->turn_changed);
    pthread_mutex_unlock(&stream->lock);
    return true;
}

static bool run_bands(Stream *stream, Worker *worker, StreamTimes *busy, Error *error) {
    Band band = {0};
    for (int index; (index = take_band(stream, worker, &band.in, busy)) >= 0;) {
        band.out = stream->runner ? band_output(stream, index) : band.in;
        if (stream->runner && !filter_band(stream, worker, &band, busy, error)) {
            return false;
        }
        const double start = now_ms();
        if (!sink_encode(stream->sink, worker, &band.out, error)) {
            return false;
        }
        busy->write += now_ms() - start;
        if (sink_needs_order(stream->sink) &&
            !append_in_turn(stream, worker, index, &band.out, busy, error)) {
            return false;
        }
    }
    return true;
}

static void work(void *context, int thread) {
    (void)thread;
    Stream *stream = context;
    StreamTimes busy = {0};
    Error error;
    Worker *worker = job_take_worker(stream->job, &error);
    if (!worker || !run_bands(stream, worker, &busy, &error)) {
        stop(stream, &error);
    }
    if (worker) {
        job_return_worker(stream->job, worker);
    }
    pthread_mutex_lock(&stream->lock);
    stream->busy.read += busy.read;
    stream->busy.write += busy.write;
    stream->busy.band.upload += busy.band.upload;
    stream->busy.band.filter += busy.band.filter;
    stream->busy.band.download += busy.band.download;
    pthread_mutex_unlock(&stream->lock);
}

bool stream_image(Job *job, Source *source, Runner *runner, Sink *sink, size_t max_memory, StreamTimes *times,
                  Error *error) {
    Stream stream = {.job = job,
                     .source = source,
                     .runner = runner,
                     .sink = sink,
                     .read_lock = PTHREAD_MUTEX_INITIALIZER,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .turn_changed = PTHREAD_COND_INITIALIZER};
    if (!cut_into_bands(&stream, max_memory, error) ||
        (source_is_sequential(source) && !keep_overlap(&stream, error))) {
        return false;
    }
    run_in_parallel(stream.threads, work, &stream);
    pthread_mutex_destroy(&stream.read_lock);
    pthread_mutex_destroy(&stream.lock);
    pthread_cond_destroy(&stream.turn_changed);
    *times = stream.busy;
    times->threads = stream.threads;
    times->read /= source_is_sequential(source) ? 1 : stream.threads;
    times->write /= stream.threads;
    times->band.filter /= runner && runner_wants_gpu(runner) ? 1 : stream.threads;
    if (stream.failed) {
        *error = stream.failure;
    }
    return !stream.failed;
}
