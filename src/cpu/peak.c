/* Measures the processor's peak arithmetic and bandwidth, for the command's rooflines. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/machine.h"
#include "core/threads.h"
#include "cpu/isa/kernels.h"
#include "imgconv_tool.h"

/* The copy must be much larger than the last cache. */
enum { TRIALS = 8, COPY_BYTES = 256 << 20 };

#ifdef SANITIZED
enum { ROUNDS = 1 << 16 }; /* a round is far slower, since a sanitized build keeps its sums in memory */
#else
enum { ROUNDS = 1 << 21 };
#endif

typedef double PeakLoop(int rounds);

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

static bool measure_bandwidth(int threads, const InstructionSet *set, double *bytes_per_second,
                              Error *error) {
    const size_t bytes = MIN(COPY_BYTES, machine_memory() / 8);
    Copy copy = {.share = ROUND_UP(bytes / (size_t)threads, BLOCK_WIDTH)};
    if (!(copy.memory = allocate(2 * (size_t)threads, copy.share, error))) {
        return false;
    }
    run_in_parallel(threads, touch_share, &copy);
    const double plain = fewest_seconds(threads, copy_share, &copy);
    copy.copy = set->copy_past_cache;
    const double streaming = fewest_seconds(threads, copy_share, &copy);
    *bytes_per_second = 2 * (double)copy.share * threads / MIN(plain, streaming);
    free(copy.memory);
    return true;
}

bool tool_measure_cpu(int threads, Machine *machine, Error *error) {
    const InstructionSet *set = cpu_default_instruction_set(error);
    if (!set) {
        return false;
    }
    *machine =
        (Machine){.operations_per_second = {[UNIT_F32] = operations_per_second(threads, set->peak_f32),
                                            [UNIT_F64] = operations_per_second(threads, set->peak_f64),
                                            [UNIT_DOT2] = operations_per_second(threads, set->peak_dot2),
                                            [UNIT_DOT4] = operations_per_second(threads, set->peak_dot4)}};
    snprintf(machine->name, sizeof machine->name, "CPU (%s, %d thread%s)", set->name, threads,
             threads == 1 ? "" : "s");
    return measure_bandwidth(threads, set, &machine->bytes_per_second, error);
}
