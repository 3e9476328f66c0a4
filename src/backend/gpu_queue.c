#include <pthread.h>
#include <stdlib.h>

#include "backend/gpu_transfer.h"
#include "backend/queue.h"

/* A launch takes at most this much input, which bounds the working memory. More would be no faster. */
enum { STACK_BYTES = 1 << 30 };

struct Queue {
    Batch batch;
    Program program;
    Workspace workspace; /* its stream is detached between runs */
    pthread_mutex_t lock;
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

/* Opens the stream, and makes a dry run. */
static bool open_stream(Queue *queue, Error *error) {
    const GpuDevice *device = queue->program.device;
    GpuCaller caller;
    if (!gpu_enter(device, &caller, error)) {
        return false;
    }
    workspace_enter_device(&queue->workspace, device);
    const bool ready =
        (queue->workspace.stream = gpu_stream_open_detached(device, error)) &&
        queue_batch_on_gpu(&queue->program, &queue->workspace, &queue->batch, NULL, NULL, error);
    gpu_leave(&caller);
    return ready;
}

Queue *queue_open(const Plan *plan, const Batch *batch, BackendOptions options, Error *error) {
    Queue *queue = allocate(1, sizeof *queue, error);
    if (!queue) {
        return NULL;
    }
    *queue = (Queue){*batch, .lock = PTHREAD_MUTEX_INITIALIZER};
    options.queued_images = images_per_launch(plan, batch->count);
    options.queued_batch = &queue->batch;
    if (gpu_is_open(options.device)) {
        retire_and_tidy(NULL);
    }
    if (!program_prepare(&queue->program, plan, &options, error) || !open_stream(queue, error)) {
        destroy(queue);
        return NULL;
    }
    return queue;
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
    bool queued = gpu_stream_attach(queue->workspace.stream, stream, error);
    if (queued) {
        queued = queue_batch_on_gpu(&queue->program, &queue->workspace, &queue->batch, in, out, error);
        queued = gpu_stream_detach(queue->workspace.stream, queued ? error : NULL) && queued;
    }
    pthread_mutex_unlock(&queue->lock);
    gpu_leave(&caller);
    return queued;
}
