/* cuFFT, which is loaded on first use: forward transforms, in place, of a batch of tiles of complex doubles.
 */
#pragma once

#include "launch/task.cuh"

/* Why cuFFT cannot be used, or nullptr. */
const char *transform_load();

/* A plan of cuFFT, which all streams share. */
struct Transform {
    bool owns_plan;
    int plan;
    size_t work_bytes;
};

/* Fills a zeroed Transform, which is to be released even after a failure. */
bool transform_prepare(Transform &transform, const Task &task, int rows, int columns, int batch,
                       Error *error);
void transform_release(const Transform &transform);

/* Its work area is the stream's SLOT_WORK_B. */
bool transform_queue(const Transform &transform, GpuStream *stream, double2 *tiles, Error *error);
