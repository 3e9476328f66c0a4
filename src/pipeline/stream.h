/* Moves an image from a source through a runner to a sink, in bands. Each thread takes a band through every
 * step, so reading, filtering and writing overlap without queues. */
#pragma once

#include "pipeline/sink.h"
#include "pipeline/source.h"

/* Each stage's busy time divided by the threads that shared it, except a GPU's, which is summed. */
typedef struct {
    double read, write;
    BandTimes band;
    int threads;
} StreamTimes;

/* `used_memory` is what the source, the sink and the
 * caller hold already; the bands get the rest of the job's. */
bool stream_image(Job *job, Source *source, Runner *runner, Sink *sink, size_t used_memory,
                  StreamTimes *times, Error *error);

/* The same for a source that is whole in memory, and no filter. Adds to `write_ms`. */
bool stream_unfiltered(Job *job, Source *source, Sink *sink, size_t used_memory, double *write_ms,
                       Error *error);

void stream_add_times(const StreamTimes *times, imgconv_report *report);
