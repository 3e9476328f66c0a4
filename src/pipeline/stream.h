/* Moves an image from a source through a runner to a sink, in bands. Each thread reads, filters and writes a
 * band of its own, so the three overlap without queues. */
#pragma once

#include "pipeline/job.h"
#include "pipeline/sink.h"
#include "pipeline/source.h"

/* One image on its way from a source to a sink. */
typedef struct {
    Job *job;
    Source *source;
    Runner *runner; /* NULL to pass on, unfiltered, a source that is whole in memory */
    Sink *sink;
    imgconv_report *report; /* the run adds its times to this, and raises its `threads` */
    size_t used_memory;     /* the bytes held already; the bands get the rest of the job's memory */
    const Batch *batch;     /* NULL unless the source or the sink is in device memory */
    bool is_unreported;     /* nobody reads the report, so its texts are left empty */
    const char *unit;       /* what job_progress calls the finished rows, or NULL */
} ImageRun;

/* The time of a phase is its busy time divided by the threads that shared it. A GPU's times are summed. */
bool stream_image(const ImageRun *run, Error *error);

void report_add_band_times(imgconv_report *report, const BandTimes *times);
