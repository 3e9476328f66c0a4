#include "pipeline/stream.h"

#include "core/machine.h"
#include "core/threads.h"
#include "pipeline/layout.h"

enum { COLD_BYTES = 16 << 20, NOTED_SLOWDOWN = 4, NOTED_MS = 500 };

/* With this much memory, any CPU algorithm fits beside the GPU's bands, so it need not be prepared in
 * advance. */
static const size_t ROOMY_BYTES = (size_t)4 << 30;

typedef struct Stream {
    Job *job;
    Source *source;
    Runner *runner;
    bool (*make_band)(struct Stream *stream, Worker *worker, Band *band, StreamTimes *busy, Error *error);
    Sink *sink;
    Layout layout;

    pthread_mutex_t read_lock, lock;
    pthread_cond_t turn_changed;
    atomic_int next_band;
    atomic_bool failed;
    int turn; /* the first row that is not yet appended */
    Error failure;
    StreamTimes busy;
} Stream;

static int busy_threads(const Stream *stream) {
    return MAX(stream->layout.threads, stream->layout.encoders);
}

static void stop(Stream *stream, const Error *error) {
    pthread_mutex_lock(&stream->lock);
    if (!stream->failed) {
        stream->failure = *error;
        stream->failed = true;
    }
    pthread_cond_broadcast(&stream->turn_changed);
    pthread_mutex_unlock(&stream->lock);
}

static bool reserve_band(const Stream *stream, Worker *worker, Slot slot, const ImageFormat *format,
                         Rows *rows, Error *error) {
    rows->stride = row_bytes(format);
    return workspace_band_memory(&worker->workspace, slot, stream->layout.for_gpu, rows, error);
}

static bool read_input(Stream *stream, Worker *worker, int band, Rows *in, Error *error) {
    Source *source = stream->source;
    *in = layout_input(&stream->layout, band);
    if (stream->layout.input == INPUT_SLIDING) {
        return source_slide(source, in, error);
    }
    if (stream->layout.input == INPUT_COPIED) {
        return reserve_band(stream, worker, SLOT_IN, &source->format, in, error) &&
               source_read(source, in, error);
    }
    *in = source->whole;
    return true;
}

/* Returns the band whose input is now in `in`, or -1 when there is none or the stream has failed. */
static int take_band(Stream *stream, Worker *worker, Rows *in, StreamTimes *busy) {
    const bool in_order = source_is_sequential(stream->source);
    if (in_order) {
        pthread_mutex_lock(&stream->read_lock);
    }
    const double start = now_ms();
    int band = stream->failed ? stream->layout.band_count : atomic_fetch_add(&stream->next_band, 1);
    Error error;
    if (band >= stream->layout.band_count) {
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
    band->is_untimed = stream->runner->options.is_untimed;
    if (sink_is_direct(sink)) {
        band->out.data = row_at(&sink->memory, band->out.first, sink->from.height);
        band->out.stride = sink->memory.stride;
        band->out_is_cold = image_bytes(&sink->from) >= COLD_BYTES && !sink->checksum;
    } else if (!reserve_band(stream, worker, SLOT_OUT, &sink->from, &band->out, error)) {
        return false;
    }
    return runner_run(stream->runner, &worker->workspace, band, &busy->band, error);
}

static bool view_band(Stream *stream, Worker *worker, Band *band, StreamTimes *busy, Error *error) {
    (void)stream, (void)worker, (void)busy, (void)error;
    band->out = rows_part(&band->in, band->out.first, band->out.count);
    return true;
}

static bool append_in_turn(Stream *stream, Worker *worker, const Rows *rows, double *busy_ms, Error *error) {
    pthread_mutex_lock(&stream->lock);
    while (stream->turn != rows->first && !stream->failed) {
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
    *busy_ms += now_ms() - start;
    pthread_mutex_lock(&stream->lock);
    stream->turn += rows->count;
    pthread_cond_broadcast(&stream->turn_changed);
    pthread_mutex_unlock(&stream->lock);
    return true;
}

/* A filtered band on its way to the sink. */
typedef struct {
    Stream *stream;
    Worker *owner;
    Rows rows;
    atomic_int next_piece;
} Delivery;

static void deliver_pieces(void *context, int encoder) {
    Delivery *delivery = context;
    Stream *stream = delivery->stream;
    const Layout *layout = &stream->layout;
    Worker helper = {0}, *worker = encoder == 0 ? delivery->owner : &helper;
    double busy_ms = 0;
    while (!stream->failed) {
        const int skipped = atomic_fetch_add(&delivery->next_piece, 1) * layout->piece_rows;
        if (skipped >= delivery->rows.count) {
            break;
        }
        Rows piece = rows_part(&delivery->rows, skipped, layout->piece_rows);
        Error error;
        const double start = now_ms();
        const bool encoded = sink_encode(stream->sink, worker, &piece, &error);
        busy_ms += (now_ms() - start) / busy_threads(stream); /* appending is not shared */
        if (!encoded ||
            (sink_needs_order(stream->sink) && !append_in_turn(stream, worker, &piece, &busy_ms, &error))) {
            stop(stream, &error);
        }
    }
    worker_release(&helper);
    pthread_mutex_lock(&stream->lock);
    stream->busy.write += busy_ms;
    pthread_mutex_unlock(&stream->lock);
}

static bool run_bands(Stream *stream, Worker *worker, StreamTimes *busy, Error *error) {
    const Layout *layout = &stream->layout;
    Band band = {0};
    for (int index; (index = take_band(stream, worker, &band.in, busy)) >= 0;) {
        if (stream->job->should_stop && stream->job->should_stop()) {
            return FAIL(error, "interrupted");
        }
        band.out = layout_output(layout, index);
        if (!stream->make_band(stream, worker, &band, busy, error)) {
            return false;
        }
        run_in_parallel(MIN(layout->encoders, CEIL_DIV(band.out.count, layout->piece_rows)), deliver_pieces,
                        &(Delivery){.stream = stream, .owner = worker, .rows = band.out});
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
        if (stream->layout.bytes > job_memory(stream->job) / KEPT_PART) {
            worker_release(worker);
        }
        job_return_worker(stream->job, worker);
    }
    pthread_mutex_lock(&stream->lock);
    stream->busy.read += busy.read;
    stream->busy.band.gpu_init += busy.band.gpu_init;
    stream->busy.band.upload += busy.band.upload;
    stream->busy.band.filter += busy.band.filter;
    stream->busy.band.download += busy.band.download;
    pthread_mutex_unlock(&stream->lock);
}

/* Said before the work starts, so that the user can still stop it. */
static void note_slowdown(const Stream *stream) {
    const Layout *layout = &stream->layout;
    const double least_ms = layout->host->ms_per_row * stream->sink->from.height / layout->most_threads;
    if (!layout->for_gpu && layout->slowdown >= NOTED_SLOWDOWN &&
        least_ms * layout->slowdown / MAX(layout->host->slowdown, 1) > NOTED_MS) {
        note(stream->runner->options.notes,
             "with so little memory this takes many times longer; raise --max-memory");
    }
}

static bool run_stream(Stream *stream, size_t used_memory, Error *error) {
    Layout *layout = &stream->layout;
    Sink *sink = stream->sink;
    layout->source = stream->source;
    layout->sink = sink;
    if (!layout_choose(layout, used_memory, error) ||
        (layout->history_rows && !source_keep_history(stream->source, layout->history_rows, error))) {
        return false;
    }
    note_slowdown(stream);
    if (sink->writer) {
        writer_share_memory(sink->writer, used_memory - sink_memory(sink) + layout->bytes);
    }
    stream->read_lock = stream->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    stream->turn_changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    run_in_parallel(layout->threads, work, stream);
    pthread_mutex_destroy(&stream->read_lock);
    pthread_mutex_destroy(&stream->lock);
    pthread_cond_destroy(&stream->turn_changed);
    if (stream->failed) {
        *error = stream->failure;
    }
    return !stream->failed;
}

bool stream_image(Job *job, Source *source, Runner *runner, Sink *sink, size_t used_memory,
                  StreamTimes *times, Error *error) {
    Stream stream = {job,
                     source,
                     runner,
                     filter_band,
                     sink,
                     .layout = {.plan = runner->plan,
                                .host = &runner->host.info,
                                .for_gpu = runner_expects_gpu(runner),
                                .most_threads = runner->options.threads,
                                .most_memory = runner->options.backend.memory}};
    const Layout *layout = &stream.layout;
    const bool needs_host = !layout->for_gpu || (!runner->options.no_fallback &&
                                                 layout->most_memory < size_sum(used_memory, ROOMY_BYTES));
    if ((needs_host && !runner_host(runner, error)) || !run_stream(&stream, used_memory, error)) {
        return false;
    }
    *times = stream.busy;
    times->threads = busy_threads(&stream);
    times->read /= source_is_sequential(source) ? 1 : layout->threads;
    times->band.filter /= runner_expects_gpu(runner) ? 1 : layout->threads;
    return true;
}

bool stream_unfiltered(Job *job, Source *source, Sink *sink, size_t used_memory, double *write_ms,
                       Error *error) {
    const Plan nothing = {.in = source->format, .out = source->format};
    Stream stream = {job,
                     source,
                     NULL,
                     view_band,
                     sink,
                     .layout = {.plan = &nothing,
                                .host = &(ProgramInfo){0},
                                .most_threads = job_threads(job),
                                .most_memory = job_memory(job)}};
    const bool done = run_stream(&stream, used_memory, error);
    *write_ms += stream.busy.write;
    return done;
}

void stream_add_times(const StreamTimes *times, imgconv_report *report) {
    report->ms.read += times->read;
    report->ms.gpu_init += times->band.gpu_init;
    report->ms.upload += times->band.upload;
    report->ms.filter += times->band.filter;
    report->ms.download += times->band.download;
    report->ms.write += times->write;
    report->threads = MAX(report->threads, times->threads);
}
