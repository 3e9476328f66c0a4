/* A plan made ready for a batch of images in device memory, to be queued on the caller's streams. */
#pragma once

#include "backend/program.h"

typedef struct Queue Queue;

/* The plan must last until queue_close. */
Queue *queue_open(const Plan *plan, const Batch *batch, BackendOptions options, Error *error);

/* Any thread may call this. `in` and `out` point at the first samples. Only a family's queue reads `sigmas`.
 */
bool queue_run(Queue *queue, Sigmas sigmas, const uint8_t *in, uint8_t *out, void *stream, Error *error);

/* Opens a queue that has working memory but no plan. */
Queue *queue_open_memory(const Batch *batch, int device, size_t bytes, uint8_t **memory, Error *error);

/* Work that uses a queue's memory goes between queue_begin and queue_end, and waits on the GPU for the
 * queue's earlier work. Call queue_end only if queue_begin succeeds. It returns whether both it and the work
 * were queued. */
bool queue_begin(Queue *queue, const uint8_t *in, const uint8_t *out, void *stream, Error *error);
bool queue_end(Queue *queue, bool queued, Error *error);
bool queue_remap(Queue *queue, const Remap *remap, Error *error);

/* `queue` may be NULL. If queued work or a graph still needs the queue's memory, a later queue_open or
 * queue_close frees it. */
void queue_close(Queue *queue);
