/* An average that skips holes takes two launches. The first is the plain filter, at its full speed, and a
 * block of it gives up when it meets a hole. The second sums a mask too, but only for the tiles that were
 * left undone or that reach beyond an ignored border. */
#pragma once

#include "parts/staging.cuh"

/* Whether the algorithm takes the plain filter of a stage that has a shortcut. */
bool takes_plain_part(const Task &task, const GpuAlgorithm &plain);

/* Call this last, for a launch whose kernel uses needs_repair. The algorithm's uses walk_down or await_hole.
 */
bool launch_after_plain(Launch &launch, const GpuAlgorithm &plain, Error *error);

__device__ inline bool any_is_undone(const Geometry &geometry) {
    return geometry.watch.cells && geometry.watch.cells[-1];
}

/* Each warp finds the answer for itself. */
__device__ inline bool needs_repair(const Geometry &geometry, const Tile &tile, bool any_undone) {
    const int first = tile.x - geometry.left_bytes,
              end = first + geometry.tile_bytes + (geometry.width - 1) * geometry.tap_bytes;
    const int last_row = tile.y + (tile.rows + geometry.height - 2) * geometry.dilation;
    if (geometry.border == BORDER_ZERO &&
        (first < 0 || end > geometry.in_row_bytes || tile.y < 0 || last_row >= geometry.in_height)) {
        return true;
    }
    bool is_undone = false;
    if (any_undone) {
        for_each_cell(geometry, tile, 0, (int)threadIdx.x, WARP,
                      [&](uint8_t cell) { is_undone |= cell != 0; });
    }
    return any_undone && __any_sync(ALL_LANES, is_undone);
}

/* Calls filter(tile) for the block's own tile; or, in a launch that repairs, for its share of those that need
 * it. */
template <bool REPAIRS, typename Filter>
__device__ __forceinline__ void for_own_tiles(const Geometry &geometry, Filter filter) {
    if constexpr (REPAIRS) {
        const bool any_undone = any_is_undone(geometry);
        const int count =
            any_undone || geometry.border == BORDER_ZERO ? geometry.tiles_across * geometry.tile_lines : 0;
        for (int i = (int)blockIdx.x; i < count; i += (int)gridDim.x) {
            const Tile tile = locate_tile(geometry, i % geometry.tiles_across, i / geometry.tiles_across);
            if (tile.rows > 0 && needs_repair(geometry, tile, any_undone)) {
                filter(tile);
            }
        }
    } else if (const Tile tile = locate_tile(geometry); tile.rows > 0) {
        filter(tile);
    }
}
