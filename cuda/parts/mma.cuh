/* The tensor-core instructions in use. Code for older cards traps in their place, so that a kernel that is
 * chosen by mistake fails rather than gives zeros.
 *
 * A warp multiplies bytes: sums (16 x 8) += A (16 x 32) B (32 x 8). The axis of 32 is called k. Lane 4g + t
 * holds these parts, a register each:
 *
 *                       k from 4t   k from 16 + 4t                     column 2t   column 2t + 1
 *     A, row g           .x             .z             sums, row g         [0]           [1]
 *     A, row g + 8       .y             .w             sums, row g + 8     [2]           [3]
 *     B, column g        b0             b1 */
#pragma once

#include "runtime/runtime.cuh"

constexpr int MMA_DEPTH = 32, TENSOR_CAPABILITY = 80;

inline const char *lacks_tensor_cores(const GpuDevice &device) {
    return device.code_capability >= TENSOR_CAPABILITY ? nullptr
           : device.capability < TENSOR_CAPABILITY
               ? "this card has no int8 tensor cores of the kind needed (compute capability 8.0)"
               : "this build has no tensor-core code for this card; rebuild with CUDA_ARCHS set to it";
}

/* The k of one byte of a lane's register, in the lower (0) or upper (1) half of that axis. */
inline int fragment_k(int lane, int half, int byte) {
    return 16 * half + 4 * (lane % 4) + byte;
}

constexpr size_t OPERAND_BYTES = WARP * sizeof(uint4); /* of one A operand, or of two B operands */

/* Writes an A operand whose element in row m and column k is element(m, k). */
template <typename Element>
void fill_operand_a(uint8_t *bytes, Element element) {
    for (int i = 0; i < (int)OPERAND_BYTES; i++) {
        const int lane = i / 16, reg = i / 4 % 4;
        bytes[i] = (uint8_t)element(reg % 2 * 8 + lane / 4, fragment_k(lane, reg / 2, i % 4));
    }
}

/* Results and transposed loads give a lane rows in pairs, 8 apart. When two pairs are packed into a register
 * of B, this is the row that stands at k. */
inline int paired_row(int k) {
    return k / 16 * 16 + k / 2 % 2 * 8 + k / 4 % 4 * 2 + k % 2;
}

#define IMGCONV_LDMATRIX(form)                                                                               \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"                  \
                 : "=r"(matrices.x), "=r"(matrices.y), "=r"(matrices.z), "=r"(matrices.w)                    \
                 : "r"(address)                                                                              \
                 : "memory")

/* Loads four matrices of 8 rows of 16 bytes. Lanes 8i to 8i + 7 give the addresses of the rows of matrix i.
 * Transposing moves pairs of bytes. */
template <bool TRANSPOSED = false>
__device__ __forceinline__ uint4 load_matrices([[maybe_unused]] unsigned address) {
    uint4 matrices = {};
#if __CUDA_ARCH__ >= 800
    if constexpr (TRANSPOSED) {
        IMGCONV_LDMATRIX(".trans");
    } else {
        IMGCONV_LDMATRIX("");
    }
#else
    __trap();
#endif
    return matrices;
}

/* Reads a table of operands in order, one ahead. The table ends with its first operand again, so that a block
 * that starts over for its next tile has that one in hand already. */
class WeightReader {
  public:
    __device__ explicit WeightReader(const uint4 *table)
        : address(table + threadIdx.x), ahead(__ldg(address)) {
    }

    __device__ uint4 next() {
        const uint4 operand = ahead;
        ahead = __ldg(address += WARP);
        return operand;
    }

    /* Gives the i-th operand of a run whose length is not known yet; skip() ends the run. */
    __device__ uint4 next(int i) {
        const uint4 operand = ahead;
        ahead = __ldg(address + (i + 1) * WARP);
        return operand;
    }

    __device__ void skip(int count) {
        address += count * WARP;
    }

    __device__ void start_over(const uint4 *table) {
        address = table + threadIdx.x;
    }

  private:
    const uint4 *address;
    uint4 ahead;
};

#define IMGCONV_MMA(types)                                                                                   \
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32." types                                              \
                 ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                      \
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                                \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))

enum Signed { SIGNED_NONE, SIGNED_A, SIGNED_B };

/* sums += A B. At most one of the two has signed bytes. */
template <Signed SIGNED>
__device__ __forceinline__ void multiply_add([[maybe_unused]] int (&sums)[4], [[maybe_unused]] const uint4 &a,
                                             [[maybe_unused]] unsigned b0, [[maybe_unused]] unsigned b1) {
#if __CUDA_ARCH__ >= 800
    if constexpr (SIGNED == SIGNED_A) {
        IMGCONV_MMA("s8.u8");
    } else if constexpr (SIGNED == SIGNED_B) {
        IMGCONV_MMA("u8.s8");
    } else {
        IMGCONV_MMA("u8.u8");
    }
#else
    __trap();
#endif
}

/* Newer cards reach their full speed only with the form that CUDA 12.5 and later have. */
#if CUDART_VERSION >= 12050
#define IMGCONV_SPARSE "mma.sp::ordered_metadata"
#else
#define IMGCONV_SPARSE "mma.sp"
#endif

#define IMGCONV_SPARSE_MMA(types)                                                                            \
    asm volatile(IMGCONV_SPARSE                                                                              \
                 ".sync.aligned.m16n8k64.row.col.s32." types                                                 \
                 ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, 0;"    \
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                                \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y), "r"(b.z), "r"(b.w),           \
                   "r"(picks))

/* The sparse product is twice as deep. Element (m, k) of A multiplies row 2k of B if picks_second(m, k) is
 * false, and otherwise row 2k + 1. This returns the lane's share of those choices. */
template <typename PicksSecond>
__device__ __forceinline__ unsigned sparse_picks(PicksSecond picks_second) {
    const int lane = (int)threadIdx.x, m = lane / 4 + lane % 2 * 8;
    unsigned picks = 0;
    for (int i = 0; i < MMA_DEPTH / 2; i++) {
        picks |= (i % 2 * 2U + picks_second(m, lane / 2 % 2 * (MMA_DEPTH / 2) + i)) << 2 * i;
    }
    return picks;
}

template <Signed SIGNED>
__device__ __forceinline__ void
multiply_add_sparse([[maybe_unused]] int (&sums)[4], [[maybe_unused]] const uint4 &a,
                    [[maybe_unused]] const uint4 &b, [[maybe_unused]] unsigned picks) {
#if __CUDA_ARCH__ >= 800
    if constexpr (SIGNED == SIGNED_A) {
        IMGCONV_SPARSE_MMA("s8.u8");
    } else {
        IMGCONV_SPARSE_MMA("u8.u8");
    }
#else
    __trap();
#endif
}
