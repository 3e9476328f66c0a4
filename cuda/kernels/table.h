/* The GPU's algorithms. C includes this too, so that a build without CUDA knows the same back ends.
 *
 * A row names the GpuAlgorithm that a file in this folder defines, less its "gpu_". Then come the back end
 * that it belongs to, its tier, and whether it obeys --block. The first row of a back end says that for the
 * studies. A name that is new makes a new back end. Rows of one back end stand together, and of two with the
 * same cost the earlier is taken. */
#pragma once

/* --gpu chooses among all tiers but TIER_ALONE. A back end uses lower tiers for what its own cannot do,
 * except the FFT's, whose time would then not be an FFT's. */
typedef enum { TIER_ALONE, TIER_GLOBAL, TIER_SHARED, TIER_TENSOR, TIER_FOURIER } GpuTier;

#define GPU_ALGORITHMS(ROW)                                                                                  \
    ROW(global, "gpu-global", TIER_GLOBAL, true)                                                             \
    ROW(tiled, "gpu-tiled", TIER_ALONE, true)                                                                \
    ROW(shared_tile, "gpu-shared", TIER_SHARED, true)                                                        \
    ROW(shared_line, "gpu-shared", TIER_SHARED, false)                                                       \
    ROW(shared_column, "gpu-shared", TIER_SHARED, false)                                                     \
    ROW(shared_dot, "gpu-shared", TIER_SHARED, true)                                                         \
    ROW(shared_bank, "gpu-shared", TIER_SHARED, false)                                                       \
    ROW(shared_box, "gpu-shared", TIER_SHARED, false)                                                        \
    ROW(shared_spline, "gpu-shared", TIER_SHARED, false)                                                     \
    ROW(shared_alpha, "gpu-shared", TIER_SHARED, false)                                                      \
    ROW(shared_separable, "gpu-shared", TIER_SHARED, false)                                                  \
    ROW(shared_volume, "gpu-shared", TIER_SHARED, false)                                                     \
    ROW(shared_gradient, "gpu-shared", TIER_SHARED, false)                                                   \
    ROW(shared_sobel, "gpu-shared", TIER_SHARED, false)                                                      \
    ROW(tensor_rows, "gpu-tensor", TIER_TENSOR, false)                                                       \
    ROW(tensor_columns, "gpu-tensor", TIER_TENSOR, false)                                                    \
    ROW(tensor_pairs, "gpu-tensor", TIER_TENSOR, false)                                                      \
    ROW(tensor_sparse, "gpu-tensor", TIER_TENSOR, false)                                                     \
    ROW(tensor_short, "gpu-tensor", TIER_TENSOR, false)                                                      \
    ROW(tensor_split, "gpu-tensor", TIER_TENSOR, false)                                                      \
    ROW(tensor_deep, "gpu-tensor", TIER_TENSOR, false)                                                       \
    ROW(cufft, "cufft", TIER_FOURIER, false)                                                                 \
    ROW(cudnn, "cudnn", TIER_ALONE, false)
