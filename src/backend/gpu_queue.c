#include <pthread.h>
#include <stdlib.h>

#include "backend/queue.h"

/* A launch takes at most this much input, which bounds the working memory. More would be no faster. */
enum { STACK_BYTES = 1 << 30 };

struct Queue {
    Plan plan;
    Batch batch;
    Program program;
    Workspace workspace;
    GpuStack stack; /* the largest */
    pthread_mutex_t lock;
    Queue *next;
};

/* Closed, but perhaps still in use on the GPU. */
static Queue *retired;
static pthread_mutex_t retired_lock = PTHREAD_MUTEX_INITIALIZER;

static bool free_if_idle(Queue *queue) {
    GpuCaller caller;
    Error ignored;
    if (queue->workspace.stream && gpu_enter(queue->program.device, &caller, &ignored)) {
        const bool is_idle = gpu_guest_is_idle(queue->workspace.stream);
        gpu_lock(queue->program.device);
        gpu_stream_close(is_idle ? queue->workspace.stream : NULL);
        gpu_unlock(queue->program.device);
        gpu_leave(&caller);
        if (!is_idle) {
            return false;
        }
    }
    program_release(&queue->program);
    plan_free(&queue->plan);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
    return true;
}

/* `queue` may be NULL. */
static void retire_and_tidy(Queue *queue) {
    pthread_mutex_lock(&retired_lock);
    if (queue) {
        queue->next = retired;
        retired = queue;
    }
    for (Queue **link = &retired; *link;) {
        Queue *next = (*link)->next;
        if (free_if_idle(*link)) {
            *link = next;
        } else {
            link = &(*link)->next;
        }
    }
    pthread_mutex_unlock(&retired_lock);
}

/* In a child of fork(), what the parent held on a GPU does not exist. */
static bool is_inherited(const Queue *queue) {
    return queue->program.device && !gpu_is_open(queue->program.device->index);
}

void queue_close(Queue *queue) {
    if (queue && !queue->workspace.stream) {
        free_if_idle(queue);
    } else if (queue && !is_inherited(queue)) {
        retire_and_tidy(queue);
    }
}

static GpuStack choose_stack(const Plan *plan, int count) {
    const size_t most = STACK_BYTES / MAX(image_bytes(&plan->in), image_bytes(&plan->out));
    int images = (int)MAX(MIN(MIN(most, GPU_MOST_STACKED), (size_t)count), 1);
    /* A stack cannot hold rows from both ends of an image, which a crop under a wrapping border reads. Nor
     * has it room for the margin of a padded mask. */
    for (int i = 0; i < plan->count; i++) {
        const bool wraps = plan_input_rows(plan, i, (Rows){.count = plan->out.height}).first != 0;
        images = wraps || plan->stages[i].pads_mask ? 1 : images;
    }
    return (GpuStack){images, plan->in.height};
}

/* The caller's own images, if the kernels can use them where they are; else rows without data. */
static Rows rows_in_place(const Queue *queue, const uint8_t *data, const Strides *strides,
                          const ImageFormat *format) {
    const Rows rows = {(uint8_t *)data, (size_t)strides->row, 0, format->height};
    const bool suit = strides_are_rows(strides, format) && gpu_rows_aligned(&rows) &&
                      (queue->stack.images == 1 || (format->height == queue->stack.rows &&
                                                    strides->image == strides->row * format->height));
    return suit ? rows : (Rows){.count = format->height};
}

static bool queue_stack(Queue *queue, const uint8_t *in, uint8_t *out, int images, Error *error) {
    const Plan *plan = &queue->plan;
    const Batch *batch = &queue->batch;
    GpuStream *stream = queue->workspace.stream;
    const Conversion change = conversion_between(&plan->out, &batch->out, plan_mark(plan));
    const bool converts = change.from.type != change.to.type;
    Band band = {.in = rows_in_place(queue, in, &batch->in_strides, &plan->in),
                 .out = rows_in_place(queue, converts ? NULL : out, &batch->out_strides, &plan->out)};
    const bool gathers = !band.in.data, scatters = !band.out.data;
    gpu_set_stack(stream, queue->stack);
    if ((gathers && !gpu_reserve_rows(stream, SLOT_IN, row_bytes(&plan->in), &band.in, error)) ||
        (scatters && !gpu_reserve_rows(stream, SLOT_OUT, row_bytes(&plan->out), &band.out, error))) {
        return false;
    }
    const Strides gathered = strides_of_rows(&plan->in, band.in.stride, queue->stack.rows),
                  filtered = strides_of_rows(&plan->out, band.out.stride, queue->stack.rows);
    gpu_set_stack(stream, (GpuStack){images, queue->stack.rows});
    return (!gathers ||
            gpu_rearrange(stream, &plan->in, band.in.data, &gathered, in, &batch->in_strides, NULL, error)) &&
           program_filter(&queue->program, &queue->workspace, &band, error) &&
           (!scatters || gpu_rearrange(stream, &plan->out, out, &batch->out_strides, band.out.data, &filtered,
                                       converts ? &change : NULL, error));
}

/* Reserves the memory and loads the kernels that a run on aligned images needs. */
static bool dry_run(Queue *queue, Error *error) {
    static _Alignas(16) uint8_t stand_in[1];
    gpu_set_dry_run(queue->workspace.stream, true);
    const bool done = queue_stack(queue, stand_in, stand_in, queue->stack.images, error);
    gpu_set_dry_run(queue->workspace.stream, false);
    return done;
}

Queue *queue_open(Plan *plan, const Batch *batch, BackendOptions options, Error *error) {
    Queue *queue = allocate(1, sizeof *queue, error);
    if (!queue) {
        plan_free(plan);
        return NULL;
    }
    *queue =
        (Queue){*plan, *batch, .stack = choose_stack(plan, batch->count), .lock = PTHREAD_MUTEX_INITIALIZER};
    options.queued_images = queue->stack.images;
    if (gpu_is_open(options.device)) {
        retire_and_tidy(NULL);
    }
    GpuCaller caller;
    bool ready = program_prepare(&queue->program, &queue->plan, &options, error) &&
                 gpu_enter(queue->program.device, &caller, error);
    if (ready) {
        ready =
            (queue->workspace.stream = gpu_guest_open(queue->program.device, error)) && dry_run(queue, error);
        gpu_leave(&caller);
    }
    if (!ready) {
        queue_close(queue);
    }
    return ready ? queue : NULL;
}

static bool check_memory(const Queue *queue, const uint8_t *data, Span span, Error *error) {
    return gpu_check_memory(queue->program.device, data + span.start, (size_t)(span.end - span.start), error);
}

static bool visit(Queue *queue, const uint8_t *in, uint8_t *out, void *stream, Error *error) {
    const Batch *batch = &queue->batch;
    if (!gpu_guest_arrive(queue->workspace.stream, stream, error)) {
        return false;
    }
    bool queued = true;
    for (ptrdiff_t done = 0; queued && done < batch->count; done += queue->stack.images) {
        queued =
            queue_stack(queue, in + done * batch->in_strides.image, out + done * batch->out_strides.image,
                        (int)MIN(batch->count - done, queue->stack.images), error);
    }
    Error later;
    return gpu_guest_depart(queue->workspace.stream, queued ? error : &later) && queued;
}

bool queue_run(Queue *queue, const uint8_t *in, uint8_t *out, void *stream, Error *error) {
    GpuCaller caller;
    if (is_inherited(queue)) {
        return FAIL_UNAVAILABLE(error, "CUDA does not survive fork(), and this plan was made before one");
    }
    if (!gpu_enter(queue->program.device, &caller, error)) {
        return false;
    }
    pthread_mutex_lock(&queue->lock);
    const bool queued = check_memory(queue, in, queue->batch.in_span, error) &&
                        check_memory(queue, out, queue->batch.out_span, error) &&
                        visit(queue, in, out, stream, error);
    pthread_mutex_unlock(&queue->lock);
    gpu_leave(&caller);
    return queued;
}
