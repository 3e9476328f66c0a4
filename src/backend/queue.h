/* A plan made ready for a batch of images in GPU memory, to be queued on the caller's streams. */
#pragma once

#include "backend/program.h"

/* Images of one shape, and where their results go. */
typedef struct {
    ImageFormat in, out; /* `out` may be of another depth than the plan gives */
    int count;
    Strides in_strides, out_strides;
    Span in_span, out_span;
} Batch;

typedef struct Queue Queue;

/* Takes over the plan, even if it fails. The plan's filters are not used again. */
Queue *queue_open(Plan *plan, const Batch *batch, BackendOptions options, Error *error);

/* From any thread. */
bool queue_run(Queue *queue, const uint8_t *in, uint8_t *out, void *stream, Error *error);

/* Takes NULL too. If work or a graph still needs the queue's memory, a later call of these frees it. */
void queue_close(Queue *queue);
