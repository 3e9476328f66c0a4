#include "pipeline/stream.h"

#include "core/machine.h"
#include "core/threads.h"
#include "pipeline/layout.h"

enum { COLD_BYTES = 16 << 20 }; /* a result of this size does not stay in the processor's cache */

/* A lack of memory gets a note if it makes the work this many times slower, and longer than this. */
enum { NOTED_SLOWDOWN = 4, NOTED_MS = 500 };

/* With this much memory to spare, any CPU algorithm fits beside the GPU's bands. The CPU's program then need
 * not be prepared unless the GPU fails. */
static const size_t ROOMY_BYTES = (size_t)4 << 30;

typedef struct {
    const ImageRun *run;
    Layout layout;

    pthread_mutex_t read_lock; /* held while a sequential source is read */
    pthread_mutex_t lock;      /* guards the report, `appended_rows` and `failure` */
    pthread_cond_t appended;
    atomic_int next_band, finished_rows;
    atomic_bool failed;
    int appended_rows;
    Error failure;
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
    pthread_cond_broadcast(&stream->appended);
    pthread_mutex_unlock(&stream->lock);
}

static bool reserve_band(const Stream *stream, Workspace *workspace, Slot slot, const ImageFormat *format,
                         Rows *rows, Error *error) {
    rows->stride = row_bytes(format);
    return workspace_band_memory(workspace, slot, stream->layout.for_gpu, rows, error);
}

static bool read_input(Stream *stream, Workspace *workspace, int band, Rows *in, Error *error) {
    Source *source = stream->run->source;
    *in = layout_input(&stream->layout, band);
    if (stream->layout.input == INPUT_SLIDING) {
        return source_slide(source, in, error);
    }
    if (stream->layout.input == INPUT_COPIED) {
        return reserve_band(stream, workspace, SLOT_IN, &source->format, in, error) &&
               source_read(source, in, error);
    }
    *in = source->whole;
    return true;
}

/* Returns the band whose input is now in `in`, or -1 when there is none or the stream has failed. */
static int take_band(Stream *stream, Workspace *workspace, Rows *in, double *read_ms) {
    const bool in_order = source_is_sequential(stream->run->source);
    if (in_order) {
        pthread_mutex_lock(&stream->read_lock);
    }
    const double start = now_ms();
    int band = stream->failed ? stream->layout.band_count : atomic_fetch_add(&stream->next_band, 1);
    Error error;
    if (band >= stream->layout.band_count) {
        band = -1;
    } else if (!read_input(stream, workspace, band, in, &error)) {
        stop(stream, &error);
        band = -1;
    }
    *read_ms += now_ms() - start;
    if (in_order) {
        pthread_mutex_unlock(&stream->read_lock);
    }
    return band;
}

/* Gives the band's output its memory, and fills it. */
static bool filter_band(Stream *stream, Workspace *workspace, Band *band, BandTimes *times, Error *error) {
    const Sink *sink = stream->run->sink;
    Runner *runner = stream->run->runner;
    if (!runner) {
        band->out = rows_part(&band->in, band->out.first, band->out.count);
        return true;
    }
    band->is_untimed = runner->is_untimed;
    if (sink_is_direct(sink)) {
        band->out = rows_part(&sink->memory, band->out.first, band->out.count);
        band->out_is_cold = image_bytes(&sink->from) >= COLD_BYTES && !sink->checksum;
    } else if (!reserve_band(stream, workspace, SLOT_OUT, &sink->from, &band->out, error)) {
        return false;
    }
    return runner_run(runner, workspace, band, times, error);
}

/* Waits for all earlier rows first. Only one thread appends at a time, so its time counts in full. */
static bool append_in_order(Stream *stream, Workspace *workspace, const Rows *rows, double *busy_ms,
                            Error *error) {
    pthread_mutex_lock(&stream->lock);
    while (stream->appended_rows != rows->first && !stream->failed) {
        pthread_cond_wait(&stream->appended, &stream->lock);
    }
    pthread_mutex_unlock(&stream->lock);
    if (stream->failed) {
        return true;
    }
    const double start = now_ms();
    if (!sink_append(stream->run->sink, workspace, rows, error)) {
        return false;
    }
    *busy_ms += now_ms() - start;
    pthread_mutex_lock(&stream->lock);
    stream->appended_rows += rows->count;
    pthread_cond_broadcast(&stream->appended);
    pthread_mutex_unlock(&stream->lock);
    return true;
}

/* A filtered band on its way to the sink. */
typedef struct {
    Stream *stream;
    Workspace *owner;
    Rows rows;
    atomic_int next_piece;
} Delivery;

/* Encodes pieces of the band until none is left. The first encoder is the thread that filtered it. */
static void deliver_pieces(void *context, int encoder) {
    Delivery *delivery = context;
    Stream *stream = delivery->stream;
    const Layout *layout = &stream->layout;
    Workspace own = {0}, *workspace = encoder == 0 ? delivery->owner : &own;
    double busy_ms = 0;
    while (!stream->failed) {
        const int skipped = atomic_fetch_add(&delivery->next_piece, 1) * layout->piece_rows;
        if (skipped >= delivery->rows.count) {
            break;
        }
        Rows piece = rows_part(&delivery->rows, skipped, layout->piece_rows);
        Error error;
        const double start = now_ms();
        const bool encoded = sink_encode(stream->run->sink, workspace, &piece, &error);
        busy_ms += (now_ms() - start) / busy_threads(stream);
        if (!encoded || (sink_needs_order(stream->run->sink) &&
                         !append_in_order(stream, workspace, &piece, &busy_ms, &error))) {
            stop(stream, &error);
        }
    }
    workspace_free(&own);
    pthread_mutex_lock(&stream->lock);
    stream->run->report->ms.write += busy_ms;
    pthread_mutex_unlock(&stream->lock);
}

static bool run_bands(Stream *stream, Workspace *workspace, double *read_ms, BandTimes *times, Error *error) {
    const Layout *layout = &stream->layout;
    Band band = {0};
    for (int index; (index = take_band(stream, workspace, &band.in, read_ms)) >= 0;) {
        if (stream->run->job->tool.should_stop && stream->run->job->tool.should_stop()) {
            return FAIL(error, "interrupted");
        }
        band.out = layout_output(layout, index);
        if (!filter_band(stream, workspace, &band, times, error)) {
            return false;
        }
        run_in_parallel(MIN(layout->encoders, CEIL_DIV(band.out.count, layout->piece_rows)), deliver_pieces,
                        &(Delivery){.stream = stream, .owner = workspace, .rows = band.out});
        const int finished = atomic_fetch_add(&stream->finished_rows, band.out.count) + band.out.count;
        job_progress(stream->run->job, stream->run->unit, finished, layout->sink->from.height);
    }
    return true;
}

static void work(void *context, int thread) {
    (void)thread;
    Stream *stream = context;
    const ImageRun *run = stream->run;
    double read_ms = 0;
    BandTimes times = {0};
    Error error;
    Workspace *workspace = job_take_workspace(run->job, &error);
    if (!workspace || !run_bands(stream, workspace, &read_ms, &times, &error)) {
        stop(stream, &error);
    }
    if (workspace) {
        if (stream->layout.bytes > job_memory(run->job) / KEPT_PART) {
            workspace_free(workspace);
        }
        job_return_workspace(run->job, workspace);
    }
    times.filter /= run->runner && runner_expects_gpu(run->runner) ? 1 : stream->layout.threads;
    pthread_mutex_lock(&stream->lock);
    run->report->ms.read += read_ms / (source_is_sequential(run->source) ? 1 : stream->layout.threads);
    report_add_band_times(run->report, &times);
    pthread_mutex_unlock(&stream->lock);
}

/* The note comes before the work starts, so that the user can still stop it. */
static void note_slowdown(const Layout *layout, const Notes *notes) {
    const double least_ms = layout->host->ms_per_row * layout->sink->from.height / layout->most_threads;
    if (!layout->for_gpu && layout->slowdown >= NOTED_SLOWDOWN &&
        least_ms * layout->slowdown / MAX(layout->host->slowdown, 1) > NOTED_MS) {
        note(notes, "with so little memory this takes many times longer; raise --max-memory");
    }
}

/* Gives the layout the runner's plan and limits, and what the CPU's program needs if that may run. */
static bool describe_runner(const ImageRun *run, Layout *layout, Error *error) {
    const Runner *runner = run->runner;
    const BackendOptions *options = &runner->programs->options;
    layout->plan = runner->programs->plan;
    layout->for_gpu = runner_expects_gpu(runner);
    layout->most_threads = runner->threads;
    layout->most_memory = options->memory;
    const bool may_fall_back = !runner->no_fallback || options->backend->only_if_it_pays;
    if (layout->for_gpu && (!may_fall_back || options->memory >= size_sum(run->used_memory, ROOMY_BYTES))) {
        return true;
    }
    const Program *host = programs_host(runner->programs, error);
    layout->host = host ? &host->info : layout->host;
    return host != NULL;
}

bool stream_image(const ImageRun *run, Error *error) {
    static const ProgramInfo no_host;
    Source *source = run->source;
    const Plan no_filter = {.in = source->format, .out = source->format};
    Stream stream = {run,
                     {source, run->sink, &no_filter, &no_host, .most_threads = job_threads(run->job),
                      .most_memory = job_memory(run->job)},
                     .read_lock = PTHREAD_MUTEX_INITIALIZER,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .appended = PTHREAD_COND_INITIALIZER};
    Layout *layout = &stream.layout;
    if ((run->runner && !describe_runner(run, layout, error)) ||
        !layout_choose(layout, run->used_memory, error) ||
        (layout->history_rows && !source_keep_history(source, layout->history_rows, error))) {
        return false;
    }
    if (run->runner) {
        note_slowdown(layout, run->runner->notes);
        run->report->threads = MAX(run->report->threads, busy_threads(&stream));
    }
    if (run->sink->writer) {
        writer_share_memory(run->sink->writer, run->used_memory - sink_memory(run->sink) + layout->bytes);
    }
    run_in_parallel(layout->threads, work, &stream);
    pthread_mutex_destroy(&stream.read_lock);
    pthread_mutex_destroy(&stream.lock);
    pthread_cond_destroy(&stream.appended);
    if (stream.failed) {
        *error = stream.failure;
    }
    return !stream.failed;
}

void report_add_band_times(imgconv_report *report, const BandTimes *times) {
    report->ms.gpu_init += times->gpu_init;
    report->ms.upload += times->upload;
    report->ms.filter += times->filter;
    report->ms.download += times->download;
}
