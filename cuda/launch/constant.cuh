/* Weights in a __constant__ array. A device has just one copy of such an array, so launches take turns at it.
 */
#pragma once

#include "launch/algorithm.cuh"

bool constant_begin(const Launch &launch, const void *array, GpuStream *stream, Error *error);
bool constant_end(bool begun, GpuStream *stream, Error *error);

/* The kernels that `queue` launches on the stream find launch.weights in `array`, whatever other jobs do. */
template <typename Queue>
bool with_constant_weights(const Launch &launch, const void *array, GpuStream *stream, Error *error,
                           Queue queue) {
    const bool begun = constant_begin(launch, array, stream, error);
    if (begun && !stream->is_dry_run) {
        queue();
    }
    return constant_end(begun, stream, error);
}
