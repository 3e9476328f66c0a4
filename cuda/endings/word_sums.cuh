/* How a separable tensor-core kernel is made of a main loop and an ending. The loop gathers a lane's sums
 * into a WordSums, the ending turns those into words of output samples, and the loop stores the words. An
 * ending that CONVERTS also leaves its results in `first`. */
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

    /* Makes the words from `first`, clamped from 0 to `high`. For bytes, store_words clamps to `high`. */
    __device__ __forceinline__ void pack(int high) {
#pragma unroll
        for (int w = 0; w < WORDS; w++) {
            const int *own = first + w * PER_WORD;
            word(w) = PER_WORD == 4 ? pack_word(own[0], own[1], own[2], own[3])
                                    : __vminu2(pack_pair(own[0], own[1]), high * 0x10001U);
        }
    }

    /* Gives sample i, without a sign, from the word that holds it. */
    static __device__ __forceinline__ unsigned sample_of(unsigned word, int i) {
        return __byte_perm(word, 0, PER_WORD == 4 ? 0x4440 + i % 4 : 0x4410 + i % 2 * 0x22);
    }

    __device__ __forceinline__ void unpack() {
#pragma unroll
        for (int i = 0; i < SAMPLES; i++) {
            first[i] = (int)sample_of(word(i / PER_WORD), i);
        }
    }
};

/* The members that a main loop reads of every ending. An ending overrides the defaults that differ. */
struct WordEnding {
    static constexpr LoadKind LOAD = LOAD_PLAIN; /* the load that goes with the ending */
    static constexpr Signed WEIGHTS = SIGNED_NONE;
    static constexpr int MOST_RINGS = 1;
    static constexpr bool CONVERTS = true; /* it takes I16, and outputs of another type than the input */
    int high = UINT16_MAX;                 /* the largest output sample */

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
    template <typename End>
    static bool takes(const Task &task) {
        return task.ending == End::KIND && End::accepts(*task.stage);
    }

    /* Both functions use the first ending that takes the task. */
    static double cost(const Task &task) {
        double cost = INFINITY;
        (void)((takes<Ends>(task) && (cost = Loop<Ends>::cost(task), true)) || ...);
        return cost;
    }

    static bool prepare(Launch &launch, Error *error) {
        bool is_ready = false;
        (void)((takes<Ends>(launch) && (is_ready = Loop<Ends>::prepare(launch, error), true)) || ...);
        return is_ready;
    }

    static constexpr GpuAlgorithm ROW = {BOTH_PASSES | WHOLE_STAGE, prepare, cost, nullptr, nullptr,
                                         lacks_tensor_cores};
};
