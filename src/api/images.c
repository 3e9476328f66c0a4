#include "api/images.h"

#include "backend/table.h"
#include "core/threads.h"
#include "pipeline/result.h"
#include "pipeline/run.h"
#include "pipeline/volume.h"

enum { LEAST_SHARE_BYTES = 128 << 10 }; /* less input than this is not worth a thread */
enum { IMAGES_PER_THREAD = 4 };         /* this many whole images for each thread balance the work */

/* Beginning a row takes longer than copying this many pixels in and out. Images that are no wider are joined
 * into rows of about JOINED_SAMPLES, unless they are so tall that the copy would leave the cache. */
enum { WIDEST_JOINED = 96, TALLEST_JOINED = 256, JOINED_SAMPLES = 512 };

bool placement_of_shape(const imgconv_image *image, Placement *placement, Error *error) {
    if (!image_check_size(image->width, image->height, image->channels, error)) {
        error->status = IMGCONV_BAD_CALL;
        return false;
    }
    if (!sample_type_name(image->type)) {
        return FAIL_CALL(error, "%d is not a sample type", (int)image->type);
    }
    const int most = sample_white(image->type);
    if (image->maxval < 0 || image->maxval > most) {
        return FAIL_CALL(error, "the maxval of %s samples is 0 to %d, not %d", sample_type_name(image->type),
                         most, image->maxval);
    }
    if (image->has_alpha && image->channels < 2) {
        return FAIL_CALL(error, "an image with alpha has at least 2 channels");
    }
    *placement = (Placement){
        {image->width, image->height, image->channels, image->type, image->maxval, image->has_alpha != 0},
        .on_device = image->on_device};
    return true;
}

bool placement_of_buffer(const imgconv_image *image, Placement *placement, Error *error) {
    if (!placement_of_shape(image, placement, error)) {
        return false;
    }
    const ImageFormat *format = &placement->format;
    const size_t stride = image->stride ? image->stride : row_bytes(format);
    if (!image->pixels || stride < row_bytes(format) ||
        ((uintptr_t)image->pixels | stride) % sample_size(format->type)) {
        return FAIL_CALL(error,
                         "an image needs pixels and a stride of at least a row, both aligned to a sample");
    }
    if (stride > PTRDIFF_MAX / (size_t)format->height) {
        return FAIL_CALL(error, "a stride of %zu is too large; rows must run forwards in memory", stride);
    }
    placement->strides = strides_of_rows(format, stride, format->height);
    return strides_span(&placement->strides, format, 1, &placement->span, error);
}

Images images_of(Job *job, const Placement *in) {
    Images images = {job, {*in, .count = 1}, .joined = 1};
    ImageFormat *format = &images.batch.in.format;
    images.checked_maxval = format->maxval < sample_white(format->type) ? format->maxval : 0;
    /* Samples are not checked against the tool's white, since the mark of a hole lies above it. */
    format->maxval = job->tool.white ? job->tool.white : format->maxval;
    return images;
}

static bool has_whole_pixels(const Placement *side) {
    return side->format.channels == 1 || side->strides.channel == (ptrdiff_t)sample_size(side->format.type);
}

/* Whether the planes of all images follow each other at one stride, as if each were a grey image. */
static bool are_planes(const Placement *side, int count) {
    const Strides *strides = &side->strides;
    const int channels = side->format.channels;
    return channels > 1 && strides->pixel == (ptrdiff_t)sample_size(side->format.type) &&
           (count == 1 || (strides->image % channels == 0 && strides->image / channels == strides->channel));
}

static bool mixes_channels(const Job *job, const ImageFormat *format) {
    bool mixes = format->has_alpha;
    for (int i = 0; i < job->filter_count; i++) {
        mixes |= job->filters[i].kernel.outputs > 0;
    }
    return mixes;
}

/* Where channels do not mix, planes are filtered where they lie, as images of their own. */
static void take_planes_as_images(Batch *batch) {
    Placement *in = &batch->in, *out = &batch->out;
    if (batch->count <= INT32_MAX / in->format.channels && are_planes(in, batch->count) &&
        are_planes(out, batch->count)) {
        batch->count *= in->format.channels;
        in->format.channels = out->format.channels = 1;
        in->strides.image = in->strides.channel;
        out->strides.image = out->strides.channel;
    }
}

/* Joins images that are small and in host memory. */
static void join_small(Images *images) {
    const Batch *batch = &images->batch;
    const ImageFormat *format = &batch->in.format;
    if (batch->count > 1 && format->width <= WIDEST_JOINED && format->height <= TALLEST_JOINED &&
        !batch_uses_device(batch) && has_whole_pixels(&batch->in) && has_whole_pixels(&batch->out)) {
        const int64_t groups =
            CEIL_DIV((int64_t)batch->count, CEIL_DIV(JOINED_SAMPLES, (int)row_samples(format)));
        images->joined = (int)CEIL_DIV(batch->count, groups);
    }
}

void images_arrange(Images *images) {
    if (!job_is_deep(images->job) && !mixes_channels(images->job, &images->batch.in.format)) {
        take_planes_as_images(&images->batch);
        join_small(images);
    }
}

static ImageFormat joined_format(const Images *images, const Placement *side) {
    ImageFormat format = side->format;
    format.channels *= images->joined;
    return format;
}

int images_at_once(const Images *images) {
    const Batch *batch = &images->batch;
    const int threads = job_threads(images->job);
    const size_t bytes = image_bytes(&batch->in.format),
                 shares = size_product(bytes, (size_t)batch->count) / LEAST_SHARE_BYTES;
    const bool takes_bands =
        batch->count < IMAGES_PER_THREAD * threads && bytes >= (size_t)threads * LEAST_SHARE_BYTES;
    return takes_bands || batch_uses_device(batch) || job_is_deep(images->job)
               ? 1
               : (int)MAX(MIN(shares, (size_t)MIN(batch->count / images->joined, threads)), 1);
}

static Source image_at(const Placement *side, const uint8_t *first, ptrdiff_t index) {
    return source_at_strides(&side->format, first + index * side->strides.image, &side->strides);
}

/* Sums get just enough bits for the samples. So a picture must stay within its maxval, and an i64 matrix is
 * planned for the `magnitude` of its own numbers, unless the caller has promised a bound. */
static bool bound_samples(const Images *images, const uint8_t *in, int64_t *magnitude, Error *error) {
    const Placement *side = &images->batch.in;
    const int maxval = images->checked_maxval;
    const bool is_unbounded = side->format.type == IMGCONV_I64 && !images->job->tool.sample_bound;
    if (is_unbounded && side->on_device) {
        return FAIL_CALL(error, "an i64 matrix must be in host memory, where its range can be checked");
    }
    int64_t largest = 0;
    const bool scans = in && !side->on_device && (is_unbounded || maxval);
    for (int i = 0; scans && i < images->batch.count && (!maxval || largest <= maxval); i++) {
        const Source source = image_at(side, in, i);
        const int64_t own = source_magnitude(&source);
        largest = MAX(largest, own);
    }
    *magnitude = is_unbounded ? MAX(largest, -(int64_t)INT32_MIN) : images->job->tool.sample_bound;
    return !maxval || largest <= maxval ||
           FAIL_CALL(error, "a sample is %d, above the maxval of %d", (int)largest, maxval);
}

Prepared *images_take_plan(const Images *images, const uint8_t *in, Error *error) {
    Job *job = images->job;
    const ImageFormat format = joined_format(images, &images->batch.in);
    PlanKey key = {format, .options = result_options(job, &format), .backend = job_backend(job)};
    key.options.planes = job_is_deep(job) ? images->batch.count : 0;
    key.backend.memory /= (size_t)images_at_once(images);
    if (batch_uses_device(&images->batch) && key.backend.backend->only_if_it_pays) {
        key.backend.backend = backend_named("gpu");
    }
    Prepared *prepared =
        bound_samples(images, in, &key.magnitude, error) ? cache_take(job, &key, error) : NULL;
    if (prepared) {
        job_remark_on_plan(job, &prepared->plan, &job->notes);
    }
    return prepared;
}

bool images_result(const Images *images, const uint8_t *in, ImageFormat *result, Error *error) {
    Prepared *prepared = images_take_plan(images, in, error);
    if (!prepared) {
        return false;
    }
    *result = result_wanted_format(images->job, &prepared->plan.out);
    cache_return(images->job, prepared);
    return true;
}

/* What the threads of one call share. */
typedef struct {
    const Images *images;
    const uint8_t *in;
    uint8_t *out;
    imgconv_report *report;
    Runner *runner;
    Checksum checksum;
} Call;

static bool filter_image(Call *call, Source source, Source target, Error *error) {
    Job *job = call->images->job;
    const Batch *batch = &call->images->batch;
    Sink sink = {.from = call->runner->programs->plan->out,
                 .to = target.format,
                 .memory = target.whole,
                 .strides = target.strides,
                 .checksum = job->checksum ? &call->checksum : NULL};
    ImageRun run = {job,
                    &source,
                    call->runner,
                    &sink,
                    call->report ? call->report : &(imgconv_report){0},
                    .batch = batch_uses_device(batch) ? batch : NULL,
                    .is_unreported = !call->report};
    return run_image(&run, error);
}

/* Filters the images from `first` on as the channels of one. Past the end of the batch, its last image fills
 * the channels that are left. */
static bool filter_joined(Call *call, ptrdiff_t first, Buffer *buffer, Error *error) {
    const Images *images = call->images;
    const Placement *from = &images->batch.in, *to = &images->batch.out;
    const ImageFormat formats[2] = {joined_format(images, from), joined_format(images, to)};
    const size_t out_at = ROUND_UP(image_bytes(&formats[0]), 64);
    if (!buffer_reserve(buffer, out_at + image_bytes(&formats[1]), error)) {
        return false;
    }
    const Rows in = {buffer->data, row_bytes(&formats[0]), 0, formats[0].height},
               out = {buffer->data + out_at, row_bytes(&formats[1]), 0, formats[1].height};
    const ptrdiff_t count = MIN(images->joined, images->batch.count - first);
    size_t pixel = pixel_size(&from->format);
    for (int y = 0; y < in.count; y++) {
        for (ptrdiff_t i = 0; i < images->joined; i++) {
            strides_copy(row_at(&in, y, in.count) + (size_t)i * pixel, (ptrdiff_t)pixel_size(&formats[0]),
                         call->in + (first + MIN(i, count - 1)) * from->strides.image + y * from->strides.row,
                         from->strides.pixel, (size_t)formats[0].width, pixel);
        }
    }
    if (!filter_image(call, source_of_rows(&formats[0], in), source_of_rows(&formats[1], out), error)) {
        return false;
    }
    pixel = pixel_size(&to->format);
    for (int y = 0; y < out.count; y++) {
        for (ptrdiff_t i = 0; i < count; i++) {
            strides_copy(call->out + (first + i) * to->strides.image + y * to->strides.row, to->strides.pixel,
                         row_at(&out, y, out.count) + (size_t)i * pixel, (ptrdiff_t)pixel_size(&formats[1]),
                         (size_t)formats[1].width, pixel);
        }
    }
    return true;
}

static bool take_images(void *context, Items *items, Error *error) {
    Call *call = context;
    const Batch *batch = &call->images->batch;
    const int joined = call->images->joined;
    Buffer buffer = {0};
    bool done = true;
    for (ptrdiff_t i; done && (i = next_item(items)) >= 0;) {
        done = joined > 1 ? filter_joined(call, i * joined, &buffer, error)
                          : filter_image(call, image_at(&batch->in, call->in, i),
                                         image_at(&batch->out, call->out, i), error);
    }
    buffer_free(&buffer);
    return done;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): `out` is written through `call` */
bool images_filter(const Images *images, Prepared *prepared, const uint8_t *in, uint8_t *out,
                   imgconv_report *report, Error *error) {
    const int at_once = images_at_once(images);
    Runner runner = job_runner(images->job, &prepared->programs);
    runner.threads /= at_once;
    runner.is_untimed = !report;
    runner.no_fallback |= batch_uses_device(&images->batch);
    Call call = {images, in, out, report, .runner = &runner};
    bool done = runner_begin(&runner, error) && runner_program(&runner, error);
    if (done && in && prepared->plan.in_planes) {
        const VolumeRun run = {images->job,
                               &runner,
                               images->batch,
                               in,
                               out,
                               {.count = prepared->plan.out_planes},
                               job_memory(images->job),
                               .report = &(imgconv_report){0}};
        done = run_volume(&run, error);
    } else if (done && in) {
        done = share_items(at_once, CEIL_DIV((int64_t)images->batch.count, images->joined), take_images,
                           &call, error);
    }
    runner_end(&runner);
    if (done && report && images->job->checksum) {
        checksum_format(&call.checksum, report->checksum, sizeof report->checksum);
    }
    return done;
}
