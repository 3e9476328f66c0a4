/* An average that skips holes, or ignores what lies beyond the border, sums a mask beside the samples. That
 * takes over twice as long, and most windows do not need it. So the stage runs as up to three launches:
 *
 * 1. An algorithm does the plain filter. If the image may have holes, a block gives up when it meets one.
 * 2. The same algorithm, with its mask, does the tiles that were given up.
 * 3. Beside a zero border neither is right, so edges.cu does the outputs whose windows cross it. */
#pragma once

#include "parts/staging.cuh"

/* These take the place of an algorithm's own functions, for a task whose ending is END_AVERAGE. If the
 * algorithm has a masked kernel for that ending, its plain kernel must use walk_down or await_hole, and its
 * masked one for_own_tiles or needs_mask. */
double average_cost(const Task &task, const GpuAlgorithm &algorithm);
bool prepare_average(Launch &launch, const GpuAlgorithm &algorithm, Error *error);

__device__ inline bool has_nothing_to_repair(const Geometry &geometry) {
    return geometry.repair.has_cells && !geometry.repair.cells[-1];
}

/* A whole warp calls this. */
__device__ inline bool needs_mask(const Geometry &geometry, const Tile &tile) {
    if (!geometry.repair.has_cells) {
        return true;
    }
    bool is_undone = false;
    for_each_cell(geometry, tile, 0, [&](uint8_t cell) { is_undone |= cell != 0; });
    return __any_sync(ALL_LANES, is_undone);
}

/* Calls filter(tile) for the block's own tile, or with a mask, for the block's share of the tiles that need
 * it. */
template <bool HAS_MASK, typename Filter>
__device__ __forceinline__ void for_own_tiles(const Geometry &geometry, Filter filter) {
    if constexpr (HAS_MASK) {
        const int count = has_nothing_to_repair(geometry) ? 0 : geometry.tiles_across * geometry.tile_lines;
        for (int i = (int)blockIdx.x; i < count; i += (int)gridDim.x) {
            const Tile tile = locate_tile(geometry, i % geometry.tiles_across, i / geometry.tiles_across);
            if (tile.rows > 0 && needs_mask(geometry, tile)) {
                filter(tile);
            }
        }
    } else if (const Tile tile = locate_tile(geometry); tile.rows > 0) {
        filter(tile);
    }
}
