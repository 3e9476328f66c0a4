/* The weights of a family's images, which a small kernel works out on the GPU from their sigmas. */
#pragma once

#include "launch/geometry.cuh"

/* A sigma's row of the table has its two radii, room for the widest weights across and down, and one spare
 * number for reading ahead. */
constexpr int FAMILY_RADII = 2;

SHARED_INLINE int family_row_length(int width, int height) {
    return FAMILY_RADII + width + height + 1;
}

/* Fills the table, as numbers of `type`, for all of the stream's sigmas. queue_tiles then finds it. */
bool queue_family_weights(const Family &family, SampleType type, GpuStream *stream, Error *error);
