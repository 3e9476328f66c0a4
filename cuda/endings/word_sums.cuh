/* How a separable tensor-core kernel is made of a main loop and an ending. The loop gathers a lane's sums
 * into a WordSums, the ending turns those into words of output samples, and the loop stores the words. */
#pragma once

#include "parts/bytes.cuh"
#include "parts/mma.cuh"
#include "parts/terms.cuh"

/* The operands and the results of ROWS x COLUMNS words. Sums are in the order of the words' samples. */
template <typename SampleOfOutput, int ROWS, int COLUMNS>
struct WordSums {
    using Sample = SampleOfOutput;
    static constexpr int PER_WORD = 4 / sizeof(Sample), WORDS = ROWS * COLUMNS, SAMPLES = WORDS * PER_WORD;
    WordPlace place;
    int first[SAMPLES], second[SAMPLES]; /* of the first term, and of the second or the mask */
    unsigned sources[ROWS][COLUMNS];     /* the input under the words, if the ending reads_source */
    unsigned words[ROWS][COLUMNS];

    __device__ __forceinline__ unsigned source_word(int w) const {
        return sources[w / COLUMNS][w % COLUMNS];
    }

    __device__ __forceinline__ unsigned &word(int w) {
        return words[w / COLUMNS][w % COLUMNS];
    }

    /* Makes the words from `first`, clamped to the range of their type. */
    __device__ __forceinline__ void pack() {
#pragma unroll
        for (int w = 0; w < WORDS; w++) {
            const int *own = first + w * PER_WORD;
            word(w) = PER_WORD == 4 ? pack_word(own[0], own[1], own[2], own[3]) : pack_pair(own[0], own[1]);
        }
    }

    /* Also clamps 16-bit samples to `high`. For bytes, store_words does that. */
    __device__ __forceinline__ void pack(int high) {
        pack();
#pragma unroll
        for (int w = 0; PER_WORD == 2 && w < WORDS; w++) {
            word(w) = __vminu2(word(w), high * 0x10001U);
        }
    }
};

/* The members that a main loop reads of every ending. An ending overrides the defaults that differ. */
struct WordEnding {
    static constexpr LoadKind LOAD = LOAD_PLAIN; /* the load that goes with the ending */
    static constexpr Signed WEIGHTS = SIGNED_NONE;
    static constexpr int MOST_RINGS = 1;
    int high = UINT16_MAX; /* the largest output sample */

    __device__ bool reads_source() const {
        return false;
    }
};

/* A main loop's arguments, followed by those of an ending. */
template <typename Layout, typename End>
struct WithEnding : Layout {
    End ending;
};

/* The row of the table for a main loop and the endings that it is built with. Loop<End> has `cost` and
 * `prepare`. */
template <template <typename> class Loop, typename... Ends>
struct TensorAlgorithm {
    static double cost(const Task &task) {
        double cost = INFINITY;
        ((cost = task.ending == Ends::KIND && Ends::accepts(*task.stage) ? Loop<Ends>::cost(task) : cost),
         ...);
        return cost;
    }

    static bool prepare(Launch &launch, Error *error) {
        return ((launch.ending == Ends::KIND && Loop<Ends>::prepare(launch, error)) || ...);
    }

    static constexpr GpuAlgorithm ROW = {BOTH_PASSES | WHOLE_STAGE, prepare, cost, nullptr, nullptr,
                                         lacks_tensor_cores};
};
