#include <pthread.h>
#include <stdlib.h>

#include "backend/gpu_transfer.h"
#include "backend/queue.h"

/* A launch takes at most this much input, which bounds the working memory. More would be no faster. */
enum { STACK_BYTES = 1 << 30 };

struct Queue {
    Batch batch;
    Program program;      /* has only its device, in a queue without a plan */
    Workspace workspace;  /* its stream is detached between runs */
    pthread_mutex_t lock; /* held from queue_begin to queue_end */
    GpuCaller caller;
    Queue *next;
};

/* The queues that are closed, but perhaps still in use on the GPU. */
static Queue *retired;
static pthread_mutex_t retired_lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_idle(const Queue *queue) {
    GpuCaller caller;
    if (!gpu_enter(queue->program.device, &caller, NULL)) {
        return true;
    }
    const bool idle = gpu_stream_is_idle(queue->workspace.stream);
    gpu_leave(&caller);
    return idle;
}

static void destroy(Queue *queue) {
    workspace_free(&queue->workspace);
    program_release(&queue->program);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

/* Retires `queue`, which may be NULL, and destroys all retired queues that are idle. */
static void retire_and_tidy(Queue *queue) {
    pthread_mutex_lock(&retired_lock);
    if (queue) {
        queue->next = retired;
        retired = queue;
    }
    for (Queue **link = &retired, *each; (each = *link);) {
        if (is_idle(each)) {
            *link = each->next;
            destroy(each);
        } else {
            link = &each->next;
        }
    }
    pthread_mutex_unlock(&retired_lock);
}

/* In a child of fork(), what the parent held on a GPU does not exist. */
static bool is_inherited(const Queue *queue) {
    return !gpu_is_open(queue->program.device->index);
}

void queue_close(Queue *queue) {
    if (queue && !is_inherited(queue)) {
        retire_and_tidy(queue);
    }
}

static int images_per_launch(const Plan *plan, int count) {
    const size_t most =
        plan_can_stack(plan) ? STACK_BYTES / MAX(image_bytes(&plan->in), image_bytes(&plan->out)) : 1;
    return (int)MAX(MIN(MIN(most, GPU_MOST_STACKED), (size_t)count), 1);
}

static Queue *new_queue(const Batch *batch, int device, Error *error) {
    Queue *queue = allocate(1, sizeof *queue, error);
    if (queue) {
        *queue = (Queue){*batch, .lock = PTHREAD_MUTEX_INITIALIZER};
    }
    if (gpu_is_open(device)) {
        retire_and_tidy(NULL);
    }
    return queue;
}

/* Opens the stream of a queue that has its device. A dry run then reserves a plan's memory. A queue without a
 * plan gets `bytes` in `memory`. Destroys the queue if any of this fails. */
static Queue *open_stream(Queue *queue, bool has_device, size_t bytes, Rows *memory, Error *error) {
    const GpuDevice *device = queue->program.device;
    GpuCaller caller;
    bool ready = has_device && gpu_enter(device, &caller, error);
    if (ready) {
        workspace_enter_device(&queue->workspace, device);
        GpuStream *stream = queue->workspace.stream = gpu_stream_open_detached(device, error);
        ready = stream && (memory ? gpu_reserve_rows(stream, SLOT_EVEN, bytes, memory, error)
                                  : queue_batch_on_gpu(&queue->program, &queue->workspace, &queue->batch,
                                                       NULL, NULL, error));
        gpu_leave(&caller);
    }
    if (!ready) {
        destroy(queue);
    }
    return ready ? queue : NULL;
}

Queue *queue_open(const Plan *plan, const Batch *batch, BackendOptions options, Error *error) {
    Queue *queue = new_queue(batch, options.device, error);
    if (!queue) {
        return NULL;
    }
    options.queued_images = images_per_launch(plan, batch->count);
    options.queued_batch = &queue->batch;
    return open_stream(queue, program_prepare(&queue->program, plan, &options, error), 0, NULL, error);
}

Queue *queue_open_memory(const Batch *batch, int device, size_t bytes, uint8_t **memory, Error *error) {
    Queue *queue = new_queue(batch, device, error);
    Rows all = {.count = 1};
    if (queue) {
        queue->program.device = gpu_open(device, error);
        queue = open_stream(queue, queue->program.device != NULL, bytes, &all, error);
    }
    *memory = all.data;
    return queue;
}

bool queue_begin(Queue *queue, const uint8_t *in, const uint8_t *out, void *stream, Error *error) {
    const GpuDevice *device = queue->program.device;
    GpuCaller caller;
    if (is_inherited(queue)) {
        return FAIL_UNAVAILABLE(error, "CUDA does not survive fork(), and this plan was made before one");
    }
    if (!gpu_enter(device, &caller, error)) {
        return false;
    }
    pthread_mutex_lock(&queue->lock);
    queue->caller = caller;
    const bool attached = batch_check_memory(&queue->batch, device, in, out, error) &&
                          gpu_stream_attach(queue->workspace.stream, stream, error);
    if (!attached) {
        pthread_mutex_unlock(&queue->lock);
        gpu_leave(&caller);
    }
    return attached;
}

bool queue_end(Queue *queue, bool queued, Error *error) {
    const bool detached = gpu_stream_detach(queue->workspace.stream, queued ? error : NULL);
    const GpuCaller caller = queue->caller;
    pthread_mutex_unlock(&queue->lock);
    gpu_leave(&caller);
    return queued && detached;
}

bool queue_remap(Queue *queue, const Remap *remap, Error *error) {
    return gpu_remap(queue->workspace.stream, remap, error);
}

bool queue_run(Queue *queue, Sigmas sigmas, const uint8_t *in, uint8_t *out, void *stream, Error *error) {
    if (!queue_begin(queue, in, out, stream, error)) {
        return false;
    }
    gpu_set_sigmas(queue->workspace.stream, sigmas, sigmas.count ? queue->batch.count / sigmas.count : 0);
    return queue_end(
        queue, queue_batch_on_gpu(&queue->program, &queue->workspace, &queue->batch, in, out, error), error);
}
