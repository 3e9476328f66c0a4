/* What a file in this folder defines: a GpuAlgorithm, which says what it is for and prepares a Launch. */
#pragma once

#include <string.h>

#include "parts/cost.cuh"
#include "parts/finish.cuh"

/* Kernel arguments live in constant memory, up to 4 KB; weights that fit travel in them. */
constexpr size_t ARGUMENT_BYTES = 4096, CONSTANT_WEIGHT_BYTES = 3664;

/* A task made ready to run. `prepare` fills in `name`, `run` and whatever else its `run` needs. */
struct Launch : Task {
    char name[96]; /* for people */
    bool (*run)(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error);
    void (*release)(const Launch &launch); /* of anything but `weights`; or nullptr */
    bool keeps_alpha;                      /* it also copies alpha, which is all that END_PLAIN asks for */
    bool takes_stacks;                     /* else `run` is called for each image of the stream's stack */
    Launch *inner;                         /* that goes first, if this one only repairs its result */
    void *weights;                         /* on the device; freed with the launch */
    size_t weight_bytes;
    uint64_t serial; /* of the upload, unlike any other's */
    const void *kernel;
    dim3 block;
    size_t shared_bytes;
    int resident_blocks, step_rows, ring_slots;
    bool persistent, starts_early;
    alignas(16) uint8_t arguments[ARGUMENT_BYTES];

    template <typename Arguments>
    Arguments &as() {
        static_assert(sizeof(Arguments) <= ARGUMENT_BYTES, "too much for a kernel's arguments");
        return *(Arguments *)arguments;
    }

    template <typename Arguments>
    const Arguments &as() const {
        return *(const Arguments *)arguments;
    }
};

/* What one launch does: any one pass, both passes of the split form, or a stage with its pointwise steps. */
enum Scope { ONE_PASS, BOTH_PASSES, WHOLE_STAGE };

struct GpuAlgorithm {
    Scope scope;
    bool (*prepare)(Launch &launch, Error *error);
    /* Per output sample, in units of one 32-bit multiply-add; INFINITY for a task that it is not made for.
     * Without this function it is the last resort. */
    double (*cost)(const Task &task) = nullptr;
    const char *merit = nullptr; /* why --gpu takes it, if there is more to say than for its tier */
    /* Why it declines a task, or nullptr. A back end that has just one algorithm tells users this. */
    const char *(*objection)(const Task &task) = nullptr;
    const char *(*absence)(const GpuDevice &device) = nullptr; /* likewise for all tasks */
    /* Loads a library, or says why it cannot. That is slow, so it waits until the algorithm is chosen. */
    const char *(*load)() = nullptr;
};

#define DECLARE_ALGORITHM(name, backend, tier, has_block) extern const GpuAlgorithm gpu_##name;
GPU_ALGORITHMS(DECLARE_ALGORITHM)

void launch_release(const Launch &launch);

/* Copies a table to launch.weights, and frees it. A NULL table is a failed allocation. */
bool launch_upload(Launch &launch, void *table, size_t bytes, Error *error);

/* The same for the weights of the launch's pass, in their own order. */
template <typename Weight>
bool launch_upload_weights(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    const size_t count = pass_weight_count(&pass);
    auto *table = (Weight *)allocate(count, sizeof(Weight), error);
    for (size_t i = 0; table && i < count; i++) {
        table[i] = pass.whole ? (Weight)pass.whole[i] : (Weight)pass.real[i];
    }
    return launch_upload(launch, table, count * sizeof(Weight), error);
}

/* Loads a kernel's code, and lets it have all the shared memory of a multiprocessor rather than 48 KB. */
bool load_with_shared_memory(const void *kernel, const GpuDevice &device, Error *error);
