/* An average that skips holes takes two launches. The first is the plain filter, at its full speed, and a
 * block of it gives up when it meets a hole. The second sums a mask too, but only for the tiles that were
 * left undone. Beside a zero border neither is right, and frame.cu follows them. */
#pragma once

#include "parts/staging.cuh"

/* Of an algorithm that goes before another in a stage with a shortcut. One for both passes does the plain
 * filter, which is enough if nothing is marked. One for a whole stage does all but the frame. */
double inner_cost(const Task &task, const GpuAlgorithm &inner);
bool launch_add_inner(Launch &launch, const GpuAlgorithm &inner, Error *error);

/* Whether a launch that repairs can follow this algorithm, whose kernel uses walk_down or await_hole. */
bool can_repair(const Task &task, const GpuAlgorithm &plain);

/* Call this last, for a launch whose kernel uses needs_repair. */
bool launch_after_plain(Launch &launch, const GpuAlgorithm &plain, Error *error);

__device__ inline bool any_is_undone(const Geometry &geometry) {
    return geometry.watch.cells[-1];
}

/* Each warp finds the answer for itself. */
__device__ inline bool needs_repair(const Geometry &geometry, const Tile &tile) {
    bool is_undone = false;
    for_each_cell(geometry, tile, 0, [&](uint8_t cell) { is_undone |= cell != 0; });
    return __any_sync(ALL_LANES, is_undone);
}

/* Calls filter(tile) for the block's own tile; or, in a launch that repairs, for its share of those that need
 * it. */
template <bool REPAIRS, typename Filter>
__device__ __forceinline__ void for_own_tiles(const Geometry &geometry, Filter filter) {
    if constexpr (REPAIRS) {
        const int count = any_is_undone(geometry) ? geometry.tiles_across * geometry.tile_lines : 0;
        for (int i = (int)blockIdx.x; i < count; i += (int)gridDim.x) {
            const Tile tile = locate_tile(geometry, i % geometry.tiles_across, i / geometry.tiles_across);
            if (tile.rows > 0 && needs_repair(geometry, tile)) {
                filter(tile);
            }
        }
    } else if (const Tile tile = locate_tile(geometry); tile.rows > 0) {
        filter(tile);
    }
}
