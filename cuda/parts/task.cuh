/* What an algorithm is asked to do. */
#pragma once

#include "runtime/runtime.cuh"

struct Task {
    const GpuDevice *device;
    const Stage *stage;
    const Convolution *convolution;
    const Pass *pass; /* for an algorithm that does more than one, the last */
    int block_side;
    int images; /* in a stack */
    bool on_callers_stream;
    bool lacks_frame; /* another launch then redoes the outputs whose windows reach beyond a zero border */
};
