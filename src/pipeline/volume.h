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
    /* If not 0, the slabs take more bytes than this only where that is four times as fast. */
    size_t modest_memory;
    /* Another window follows, so the threads keep even large buffers. malloc would not give one thread what
     * another has freed, and the process would grow. */
    bool keeps_buffers;
    /* For job_progress: what it calls finished planes, or NULL; and how many there were before, and are in
     * all. */
    const char *unit;
    int64_t planes_before, planes_in_all;
} VolumeRun;

bool run_volume(const VolumeRun *run, Error *error);
