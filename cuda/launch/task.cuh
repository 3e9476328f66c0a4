/* What an algorithm is asked to do. */
#pragma once

#include "runtime/runtime.cuh"

struct Task {
    const GpuDevice *device;
    const Stage *stage;
    const Convolution *convolution; /* the first one, for a task that is a whole stage */
    const Pass *pass;               /* the last one, for a task that has several */
    /* Whether the launch reads the stage's input and writes its output, whatever the types of the passes. */
    bool is_whole_stage;
    /* The ending of a whole stage, unless that only changes the type. Otherwise it is END_PLAIN, and the
     * launch stores its finished sums. */
    EndingKind ending;
    int block_side;
    int images; /* that one launch filters */
    bool on_callers_stream;
    /* The strides of the caller's images, if the stage's convolution could read or write them directly. */
    const Strides *in_strides, *out_strides;
    const Family *family; /* as in GpuOptions */
};

/* Whether a stage sums the values of its input as they are, in any type. */
inline bool loads_values(const Stage &stage) {
    return stage.load.kind == LOAD_PLAIN ||
           (stage.load.kind == LOAD_CONVERT && only_changes_type(&stage.load.conversion));
}
