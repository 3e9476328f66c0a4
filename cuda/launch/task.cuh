/* What an algorithm is asked to do. */
#pragma once

#include "runtime/runtime.cuh"

struct Task {
    const GpuDevice *device;
    const Stage *stage;
    const Convolution *convolution; /* the first one, for a task that is a whole stage */
    const Pass *pass;               /* the last one, for a task that has several */
    /* The stage's ending, if the task is the whole stage with its load. Otherwise it is END_PLAIN, and the
     * launch stores its finished sums. */
    EndingKind ending;
    int block_side;
    int images; /* that one launch filters */
    bool on_callers_stream;
};
