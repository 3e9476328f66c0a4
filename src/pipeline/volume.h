/* Filters a volume that lies in host memory, in slabs that the threads share out. */
#pragma once

#include "pipeline/job.h"

typedef struct {
    Job *job;
    Runner *runner;
    Batch batch;            /* its images are the planes */
    const uint8_t *in;      /* plane 0 of the input */
    uint8_t *out;           /* the first of the planes to make */
    Planes planes;          /* which those are */
    size_t memory;          /* the bytes that the threads may take */
    imgconv_report *report; /* the run adds its times to this, and raises its `threads` */
    size_t modest_memory;   /* if not 0, the slabs take more than this only if that is four times as fast */
    bool keeps_buffers; /* even large ones, for the next window; malloc would not reuse them across threads */
} VolumeRun;

bool run_volume(const VolumeRun *run, Error *error);
