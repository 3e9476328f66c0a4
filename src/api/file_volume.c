/* Filtering the volumes of a file. Their planes pass through a window in memory. Each filling of the window
 * is filtered as a volume of its own, and only the planes that its false ends cannot have reached are kept.
 */
#include <stdlib.h>

#include "api/file.h"
#include "backend/table.h"
#include "core/machine.h"
#include "pipeline/resident.h"
#include "pipeline/verify.h"
#include "pipeline/volume.h"

/* The window takes about this much, unless its halo would then be most of it. */
enum { WINDOW_BYTES = 32 << 20 };

/* A frame that has been read, and whose result is still to be written. */
typedef struct {
    Sink sink;
    ImageFormat stored;
    Metadata metadata;
} Waiting;

/* Some interleaved volumes on their way through the window. A plane here is one frame of each of them. */
typedef struct {
    FileRun *run;
    Checksum *checksum;
    imgconv_report *report;
    Volumes volumes;
    Reach reach;
    Prepared *prepared; /* of the first frame; the others must have the same */
    int room;           /* the planes that the window may hold */
    size_t bytes;       /* that it takes then, with their results */
    int first, end;     /* the planes that it holds */
    bool has_more;      /* the reader stands at a frame */
    Buffer in, out, waiting;
    int64_t stated_frames; /* of the whole file, or 1 if it does not say */
} Passage;

static const char *first_deep_filter(const Job *job) {
    const Filter *filter = job->filters;
    while (filter_depth(filter) == 1) {
        filter++;
    }
    return filter->name;
}

/* Channels are not offered as a depth, since they would be blurred together. */
static bool refuse_axes(const FileRun *run, const Stack *stack, Error *error) {
    char axes[200] = "";
    int long_axes = 0;
    const char *advice = "";
    for (int i = 0; i < stack->count; i++) {
        const char name = stack->names[i];
        if (stack->sides[i] > 1) {
            append_text(axes, sizeof axes, "%s%lld%s", long_axes++ ? " by " : "", (long long)stack->sides[i],
                        name == 'T'   ? " time points"
                        : name == 'C' ? " channels"
                                      : "");
            advice = long_axes > 1 ? "; write it to .npy, and name its axes with --layout"
                     : name == 'C' ? ""
                                   : "; --layout dhw takes its planes for one";
        }
    }
    const ImageInfo *info = reader_info(run->reader);
    const char *filter = first_deep_filter(run->job);
    if (long_axes > 0) {
        return FAIL(error, "%s reaches in depth, but this stack of %s has no Z axis%s", filter, axes, advice);
    }
    const bool may_be_volume =
        !*run->job->layout && (info->file_format->holds & HOLDS_STACKS) && info->format.channels > 1;
    return FAIL(error, "%s reaches in depth, but this is one plane and no stack%s", filter,
                may_be_volume ? "; --layout dhw takes an array of three axes for a volume" : "");
}

/* A stack's only axis is its depth if it has no name, or if the layout says that there is a depth. */
bool file_run_find_volumes(FileRun *run, Volumes *volumes, Error *error) {
    const Stack *stack = &reader_info(run->reader)->metadata.stack;
    if (!stack->is_stated) {
        return true;
    }
    if (stack->doubt) {
        return FAIL(error, "a filter reaches in depth, but this stack makes no volume: %s", stack->doubt);
    }
    const bool has_depth = job_layout_has_depth(run->job);
    int long_axes = 0, long_axis = -1, axis = -1;
    for (int i = 0; i < stack->count; i++) {
        long_axes += stack->sides[i] > 1;
        long_axis = stack->sides[i] > 1 ? i : long_axis;
        axis = stack->names[i] == 'Z' &&
                       (stack->sides[i] > 1 || reader_info(run->reader)->file_format->holds & HOLDS_DATA)
                   ? i
                   : axis;
    }
    axis = axis < 0 && long_axes == 1 && (has_depth || stack->names[long_axis] == '?') ? long_axis : axis;
    if (axis < 0) {
        return refuse_axes(run, stack, error);
    }
    size_t step = 1;
    for (int i = axis + 1; i < stack->count; i++) {
        step = size_product(step, (size_t)stack->sides[i]);
    }
    *volumes = (Volumes){(int)stack->sides[axis], (int)MIN(step, INT32_MAX)};
    run->depth_axis = axis;
    return true;
}

static size_t plane_bytes(const Passage *passage, const ImageFormat *format) {
    return size_product(image_bytes(format), (size_t)passage->volumes.step);
}

static size_t window_bytes(const Passage *passage, int room) {
    const Plan *plan = &passage->prepared->plan;
    const int depth = passage->volumes.depth, halo = passage->reach.halo;
    const int results = room == depth || passage->reach.wraps ? room : room - halo;
    const size_t of_plane =
        size_sum(plane_bytes(passage, &plan->in), (size_t)passage->volumes.step * sizeof(Waiting));
    return size_sum(
        size_product(of_plane, (size_t)room),
        size_product(plane_bytes(passage, &plan->out), (size_t)results << passage->run->job->verify));
}

/* The window leaves a quarter of the memory to the threads, if it can. A wrapping border needs all planes at
 * once. */
static bool choose_room(Passage *passage, Error *error) {
    const FileRun *run = passage->run;
    const int depth = passage->volumes.depth, halo = passage->reach.halo,
              most = depth ? depth : INT32_MAX / 2;
    const size_t memory = job_memory(run->job),
                 used = source_memory(&run->source) + plan_weight_bytes(&passage->prepared->plan);
    const size_t fitting = WINDOW_BYTES / (window_bytes(passage, 2 * halo + 2) / (2 * (size_t)halo + 2));
    const int least = passage->reach.wraps ? MAX(depth, 1) : MIN(2 * halo + 1, most);
    int room = passage->reach.wraps ? most : (int)MIN(MAX(fitting, 4 * (size_t)halo), (size_t)most);
    while (room > least && size_sum(used, window_bytes(passage, room)) > memory / 4 * 3) {
        room -= CEIL_DIV(room - least, 8);
    }
    passage->room = room;
    passage->bytes = size_sum(used, window_bytes(passage, room));
    return memory_check(passage->bytes, memory, error);
}

static Waiting *waiting_at(const Passage *passage, int plane, int volume) {
    return (Waiting *)(void *)passage->waiting.data +
           (size_t)(plane - passage->first) * (size_t)passage->volumes.step + volume;
}

/* Makes room for one more frame's item. A window that must hold an unknown number of planes grows as they
 * come. */
static void *extend(const Passage *passage, Buffer *buffer, size_t size, Error *error) {
    const size_t most = size_product(size, (size_t)passage->room * (size_t)passage->volumes.step);
    const bool grows = passage->reach.wraps && !passage->volumes.depth;
    if (buffer->size + size > buffer->capacity &&
        !buffer_reserve(buffer, grows ? MIN(2 * (buffer->size + size), most) : most, error)) {
        return NULL;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

/* Moves the reader's frame into the window, and the reader to the next. */
static bool read_frame(Passage *passage, Error *error) {
    FileRun *run = passage->run;
    const Plan *plan = &passage->prepared->plan;
    if (!keys_are_equal(&run->prepared->key, &passage->prepared->key)) {
        return FAIL(error,
                    "the planes of a volume are all alike, but frame %d differs from the first in size, "
                    "type, range, mask or no-data value",
                    run->frame_number + 1);
    }
    uint8_t *samples = extend(passage, &passage->in, image_bytes(&plan->in), error);
    Waiting *waiting = samples ? extend(passage, &passage->waiting, sizeof *waiting, error) : NULL;
    if (!waiting) {
        return false;
    }
    *waiting =
        (Waiting){.sink = {.from = plan->out, .checksum = run->job->checksum ? passage->checksum : NULL}};
    Source *source = &run->source;
    const Rows rows = {samples, row_bytes(&plan->in), 0, plan->in.height};
    bool done = file_run_prepare_output(run, &waiting->sink, &waiting->stored, error);
    choose_watches(run->job, source, plan, &waiting->sink);
    done = done &&
           (source->whole.data ? source_read(source, &rows, error) : holes_read(&run->holes, &rows, error));
    run->has_nan |= run->holes.met_nan;
    done = done && reader_finish_frame(run->reader, error);
    waiting->metadata = reader_take_metadata(run->reader);
    return done && file_run_next_frame(run, &passage->has_more, error);
}

static bool is_at_end(const Passage *passage) {
    return passage->volumes.depth ? passage->end == passage->volumes.depth : !passage->has_more;
}

static bool fill_window(Passage *passage, Error *error) {
    const double start = now_ms();
    bool done = true;
    for (; done && passage->end - passage->first < passage->room && !is_at_end(passage); passage->end++) {
        for (int volume = 0; done && volume < passage->volumes.step; volume++) {
            done = passage->has_more
                       ? read_frame(passage, error)
                       : FAIL(error, "the stack ends after %d frames, in the middle of a volume of %d planes",
                              passage->run->frame_number, passage->volumes.depth);
        }
    }
    passage->report->ms.read += now_ms() - start;
    if (done && passage->reach.wraps && !is_at_end(passage)) {
        return FAIL(error, "--border wrap holds all planes at once, and only %d fit; raise --max-memory",
                    passage->room);
    }
    return done &&
           (passage->end > 1 || passage->volumes.depth || refuse_axes(passage->run, &(Stack){0}, error));
}

/* Filters each volume's part of the window into `results`. */
static bool filter_window_once(const Passage *passage, Runner *runner, Planes planes, uint8_t *results,
                               imgconv_report *report, Error *error) {
    Job *job = passage->run->job;
    const Plan *plan = runner->programs->plan;
    VolumeRun run = {job,
                     runner,
                     {{plan->in, .strides = strides_of_rows(&plan->in, row_bytes(&plan->in), 0)},
                      {plan->out, .strides = strides_of_rows(&plan->out, row_bytes(&plan->out), 0)},
                      .count = planes.count},
                     passage->in.data,
                     results,
                     planes,
                     job_memory(job) - passage->bytes,
                     report,
                     passage->bytes / 2,
                     passage->has_more,
                     results == passage->out.data ? "planes" : "planes verified",
                     passage->report->frames,
                     passage->stated_frames};
    run.batch.in.strides.image = (ptrdiff_t)plane_bytes(passage, &plan->in);
    run.batch.out.strides.image = (ptrdiff_t)plane_bytes(passage, &plan->out);
    bool done = true;
    for (int volume = 0; done && volume < passage->volumes.step; volume++) {
        done = run_volume(&run, error);
        run.planes_before += planes.count;
        run.in += image_bytes(&plan->in);
        run.out += image_bytes(&plan->out);
    }
    return done;
}

/* With --repeat, the first run only warms up, and the median of the others counts. */
static bool filter_window_timed(const Passage *passage, Runner *runner, Planes planes, Error *error) {
    imgconv_report *report = passage->report;
    const int runs = passage->run->job->repeat;
    const double before = report->ms.filter;
    double *ms = allocate((size_t)runs + 1, sizeof *ms, error);
    bool done = ms && filter_window_once(passage, runner, planes, passage->out.data, report, error);
    const double start = now_ms();
    for (int i = 0; done && i < runs; i++) {
        imgconv_report own = {0};
        done = filter_window_once(passage, runner, planes, passage->out.data, &own, error);
        ms[i] = own.ms.filter;
    }
    if (done && runs) {
        const double warm_up = report->ms.filter - before, median = report_median(report, ms, runs);
        report->ms.filter = before + median;
        report->repeats_ms += warm_up + now_ms() - start - median;
    }
    free(ms);
    return done;
}

static bool verify_window(const Passage *passage, const Plan *plan, Planes planes, Error *error) {
    const double start = now_ms();
    Job *job = passage->run->job;
    BackendOptions options = job_backend(job);
    options.backend = backend_named("reference");
    Programs programs;
    programs_init(&programs, plan, &options);
    Runner runner = job_runner(job, &programs);
    const int rows = plan->out.height * planes.count * passage->volumes.step;
    const Rows in = {passage->in.data, row_bytes(&plan->in), 0,
                     (int)(passage->in.size / row_bytes(&plan->in))},
               out = {passage->out.data, row_bytes(&plan->out), 0, rows},
               expected = {allocate((size_t)rows, out.stride, error), out.stride, 0, rows};
    bool agreed = runner_begin(&runner, error) && expected.data &&
                  filter_window_once(passage, &runner, planes, expected.data, &(imgconv_report){0}, error);
    if (agreed) {
        agreed = results_agree(plan, &in, &out, &expected, error);
        passage->report->verified = agreed ? 1 : -1;
    }
    free(expected.data);
    runner_end(&runner);
    programs_free(&programs);
    passage->report->verify_ms += now_ms() - start;
    return agreed;
}

static bool write_frame(const Passage *passage, Runner *runner, Waiting *waiting, const uint8_t *samples,
                        Error *error) {
    FileRun *run = passage->run;
    Sink *sink = &waiting->sink;
    Source source =
        source_of_rows(&sink->from, (Rows){(uint8_t *)samples, row_bytes(&sink->from), 0, sink->from.height});
    ImageRun image = {run->job, &source, NULL, sink, .report = passage->report};
    double start = now_ms();
    if (run->writer) {
        writer_share_memory(run->writer, passage->bytes);
    }
    bool done = !run->writer || writer_begin_frame(run->writer, &waiting->stored, &waiting->metadata, error);
    passage->report->ms.write += now_ms() - start;
    image.used_memory = passage->bytes + sink_memory(sink);
    done = done && stream_image(&image, error);
    image.runner = runner;
    start = now_ms();
    done = done && report_image(&image, error) && file_run_end_output(run, sink, error);
    passage->report->ms.write += now_ms() - start;
    runner->gpu_init_ms = 0; /* which the report now has */
    return done;
}

/* Makes and writes the results that lie over the planes from `from` up to `to`. The first result of a volume
 * takes the metadata of its first plane if that describes the stack, even if --border valid takes that plane
 * off. */
static bool pass_on(Passage *passage, int from, int to, Error *error) {
    FileRun *run = passage->run;
    PlanKey key = passage->prepared->key;
    key.options.planes = passage->end - passage->first;
    Prepared *prepared = cache_take(run->job, &key, error);
    if (!prepared) {
        return false;
    }
    const Plan *plan = &prepared->plan;
    const Planes planes = {.first = from - passage->first - passage->reach.skipped, .count = to - from};
    Runner runner = job_runner(run->job, &prepared->programs);
    runner.notes = run->notes;
    bool done = runner_begin(&runner, error) &&
                buffer_reserve(&passage->out,
                               size_product(plane_bytes(passage, &plan->out), (size_t)planes.count), error) &&
                filter_window_timed(passage, &runner, planes, error) &&
                (!run->job->verify || verify_window(passage, plan, planes, error));
    const uint8_t *samples = passage->out.data;
    for (int z = from; done && z < to; z++) {
        for (int volume = 0; done && volume < passage->volumes.step;
             volume++, samples += image_bytes(&plan->out)) {
            const bool heads_stack =
                z == passage->reach.skipped && waiting_at(passage, 0, volume)->metadata.stack.is_stated;
            done = write_frame(passage, &runner, waiting_at(passage, heads_stack ? 0 : z, volume), samples,
                               error);
        }
    }
    runner_end(&runner);
    cache_return(run->job, prepared);
    return done;
}

/* Drops the first frames of the window. */
static void drop_frames(Passage *passage, size_t count) {
    Waiting *waiting = (Waiting *)(void *)passage->waiting.data;
    for (size_t i = 0; i < count; i++) {
        metadata_free(&waiting[i].metadata);
    }
    Buffer *buffers[] = {&passage->in, &passage->waiting};
    const size_t sizes[] = {image_bytes(&passage->prepared->plan.in), sizeof *waiting};
    for (int i = 0; count > 0 && i < 2; i++) {
        buffers[i]->size -= count * sizes[i];
        memmove(buffers[i]->data, buffers[i]->data + count * sizes[i], buffers[i]->size);
    }
}

static bool pass_through(Passage *passage, Error *error) {
    const Reach reach = passage->reach;
    for (int next = reach.skipped;;) {
        if (!fill_window(passage, error)) {
            return false;
        }
        const bool is_last = is_at_end(passage);
        const int end = passage->end - (is_last ? reach.dropped - reach.skipped : reach.halo);
        const bool done = pass_on(passage, next, end, error);
        if (!done || is_last) {
            return done;
        }
        next = end;
        drop_frames(passage, (size_t)(next - reach.halo - passage->first) * (size_t)passage->volumes.step);
        passage->first = next - reach.halo;
    }
}

bool file_run_filter_volumes(FileRun *run, Checksum *checksum, imgconv_report *report, Error *error) {
    Volumes volumes = {0, 1};
    const int64_t stated_frames = stack_frames(&reader_info(run->reader)->metadata.stack);
    bool done = true;
    for (bool has_more = true; done && has_more;) {
        done = file_run_find_volumes(run, &volumes, error);
        Passage passage = {run,
                           checksum,
                           report,
                           volumes,
                           job_reach(run->job),
                           done ? cache_take(run->job, &run->prepared->key, error) : NULL,
                           .has_more = true,
                           .stated_frames = stated_frames};
        if (!passage.prepared) {
            return false;
        }
        done = choose_room(&passage, error) && pass_through(&passage, error);
        has_more = passage.has_more;
        drop_frames(&passage, passage.waiting.size / sizeof(Waiting));
        buffer_free(&passage.in);
        buffer_free(&passage.out);
        buffer_free(&passage.waiting);
        cache_return(run->job, passage.prepared);
    }
    return done;
}
