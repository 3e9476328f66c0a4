/* A plan made ready for a batch of images in device memory, to be queued on the caller's streams. */
#pragma once

#include "backend/program.h"

typedef struct Queue Queue;

/* The plan must last until queue_close. */
Queue *queue_open(const Plan *plan, const Batch *batch, BackendOptions options, Error *error);

/* Any thread may call this. `in` and `out` point at the first samples. */
bool queue_run(Queue *queue, const uint8_t *in, uint8_t *out, void *stream, Error *error);

/* `queue` may be NULL. If queued work or a graph still needs the queue's memory, a later queue_open or
 * queue_close frees it. */
void queue_close(Queue *queue);
