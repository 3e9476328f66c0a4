/* The processor's ceilings, for the command's rooflines. */
#include "cpu/cpu.h"

#include <stdlib.h>
#include <string.h>

#include "core/machine.h"
#include "core/threads.h"
#include "cpu/cpu.h"
#include "cpu/isa/peak_loops.h"

/* The copy must be much larger than the last cache. */
enum { TRIALS = 8, ROUNDS = 1 << 21, COPY_BYTES = 256 << 20 };

typedef float Floats __attribute__((vector_size(16)));
typedef double Doubles __attribute__((vector_size(16)));
typedef uint16_t Words __attribute__((vector_size(16)));

DEFINE_PEAK_LOOP(floats, Floats, 4, (sum * weight) + weight)
DEFINE_PEAK_LOOP(doubles, Doubles, 2, (sum * weight) + weight)
DEFINE_PEAK_LOOP(words, Words, 8, (sum * weight) + weight)

static const PeakLoops peak_portable = {"portable", floats, doubles, words, words, NULL};

static const PeakLoops *loops_for(const char *instruction_set) {
    static const PeakLoops *const all[] = {
#if defined(__x86_64__)
        &peak_avx2,
        &peak_avx512,
#elif defined(__aarch64__)
        &peak_neon,
#endif
        NULL
    };
    for (const PeakLoops *const *loops = all; *loops; loops++) {
        if (strcmp((*loops)->instruction_set, instruction_set) == 0) {
            return *loops;
        }
    }
    return &peak_portable;
}

/* The best trial, since other work on the machine can only slow one down. */
static double fewest_seconds(int threads, void (*work)(void *context, int index), void *context) {
    double best = INFINITY;
    for (int trial = 0; trial < TRIALS; trial++) {
        const double start = now_ms();
        run_in_parallel(threads, work, context);
        const double seconds = (now_ms() - start) / 1e3;
        best = MIN(best, seconds);
    }
    return best;
}

static void spin(void *context, int index) {
    (void)index;
    (*(PeakLoop **)context)(ROUNDS);
}

static double operations_per_second(int threads, PeakLoop *loop) {
    return 2 * loop(1) * ROUNDS * threads / fewest_seconds(threads, spin, &loop);
}

/* Each thread has two shares of the memory, and copies its first to its second. */
typedef struct {
    uint8_t *memory;
    size_t share;
    void (*copy)(uint8_t *to, const uint8_t *from, size_t bytes);
} Copy;

static void touch_share(void *context, int index) {
    const Copy *copy = context;
    memset(copy->memory + 2 * (size_t)index * copy->share, 1, 2 * copy->share);
}

static void copy_share(void *context, int index) {
    const Copy *copy = context;
    uint8_t *from = copy->memory + 2 * (size_t)index * copy->share;
    if (copy->copy) {
        copy->copy(from + copy->share, from, copy->share);
    } else {
        memcpy(from + copy->share, from, copy->share);
    }
}

static bool measure_bandwidth(int threads, const PeakLoops *loops, double *bytes_per_second, Error *error) {
    const size_t bytes = MIN(COPY_BYTES, machine_memory() / 8);
    Copy copy = {.share = ROUND_UP(bytes / (size_t)threads, PEAK_COPY_STEP)};
    if (!(copy.memory = allocate(2 * (size_t)threads, copy.share, error))) {
        return false;
    }
    run_in_parallel(threads, touch_share, &copy);
    const double plain = fewest_seconds(threads, copy_share, &copy);
    copy.copy = loops->copy;
    const double streaming = copy.copy ? fewest_seconds(threads, copy_share, &copy) : plain;
    *bytes_per_second = 2 * (double)copy.share * threads / MIN(plain, streaming);
    free(copy.memory);
    return true;
}

bool cpu_measure_peaks(int threads, CpuPeaks *peaks, Error *error) {
    const InstructionSet *set = cpu_default_instruction_set(error);
    if (!set) {
        return false;
    }
    const PeakLoops *loops = loops_for(cpu_instruction_set_name(set));
    *peaks = (CpuPeaks){.instruction_set = loops->instruction_set,
                        .f32 = operations_per_second(threads, loops->f32),
                        .f64 = operations_per_second(threads, loops->f64),
                        .dot2 = operations_per_second(threads, loops->dot2),
                        .dot4 = operations_per_second(threads, loops->dot4)};
    return measure_bandwidth(threads, loops, &peaks->bytes_per_second, error);
}
