/* What the algorithms' costs have in common. They are per output sample, and a unit is the time of one 32-bit
 * multiply-add: 0.078 ps on an H100, where a byte read or written takes 4.5 of them. */
#pragma once

#include "launch/task.cuh"

/* The cost of a multiply-add of doubles. */
inline double double_cost(const GpuDevice &device) {
    return device.double_slowness / 2.0;
}

/* The cost of starting a kernel, which matters on small images. */
inline double launch_cost(const ImageFormat &out) {
    constexpr double LAUNCH = 3e7;
    return LAUNCH / ((double)row_samples(&out) * out.height);
}

/* The outputs that a block makes at a time, and how many blocks keep a multiprocessor busy. */
struct TileShape {
    int samples, rows, to_fill;
    int least_rows = 0; /* the fewest rows that a tile costs, if it skips those below a flat image */
};

/* A kernel pays for whole tiles, however thin the image, and for a full GPU, however small. */
inline double tiled_cost(const Task &task, double per_sample, TileShape tile, int launches = 2) {
    const Pass &pass = *task.pass;
    const size_t samples = row_samples(&pass.out);
    const int phases = MIN(pass.dilation, pass.out.height);
    const size_t tiles = CEIL_DIV(samples, tile.samples) * phases * task.images *
                         CEIL_DIV(CEIL_DIV(pass.out.height, pass.dilation), tile.rows);
    const auto paid = (double)MAX(tiles, (size_t)tile.to_fill * task.device->multiprocessors);
    const int rows = tile.least_rows ? MIN(MAX(pass.out.height, tile.least_rows), tile.rows) : tile.rows;
    return (per_sample * paid * tile.samples * rows / ((double)samples * pass.out.height) +
            launches * launch_cost(pass.out)) /
           task.images;
}

/* The cost of copying the caller's rows to and from aligned ones, over that of taking them where they lie. */
inline double aligning_cost(const Task &task) {
    constexpr double COPY = 8.5;
    const auto is_unaligned = [](const Strides *strides) { return strides && strides->row % 16 != 0; };
    return COPY * (is_unaligned(task.in_strides) + is_unaligned(task.out_strides));
}
