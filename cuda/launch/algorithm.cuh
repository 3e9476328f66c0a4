/* What each file in cuda/kernels defines: a GpuAlgorithm, which says what it is for and prepares a Launch. */
#pragma once

#include <string.h>

#include "launch/cost.cuh"
#include "parts/finish.cuh"

/* Kernel arguments live in constant memory, up to 4 KB. Weights that fit are passed in the arguments. */
constexpr size_t ARGUMENT_BYTES = 4096, CONSTANT_WEIGHT_BYTES = 3600;

/* A kernel and what each of its blocks needs. */
struct KernelShape {
    const void *kernel;
    dim3 block;
    size_t shared_bytes;
    int pitch = 0;       /* the bytes of a tile's row in shared memory; 0 for a kernel that stages no tiles */
    int copy_bytes = 16; /* that one instruction stages: 8 or 16 */
    /* For a kernel that uses walk_down: the rows of one step, and the steps that its ring holds. */
    int step_rows = 0, ring_slots = 0;
};

/* A task made ready to run. `prepare` fills in `name`, `run` and whatever else its `run` needs. */
struct Launch : Task, KernelShape {
    char name[96]; /* for people */
    bool (*run)(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error);
    void (*release)(const Launch &launch); /* frees anything but `weights`; may be nullptr */
    bool keeps_alpha;                      /* it also copies alpha, which is all that END_PLAIN asks for */
    bool takes_stacks;                     /* if not, `run` is called for each image of the stream's stack */
    bool persistent;                       /* the grid is one wave of blocks, which share out the tiles */
    int resident_blocks;                   /* the blocks of one wave */
    GpuAccess reads, writes;
    size_t unaligned_bytes; /* unaligned rows take these in place of shared_bytes and resident_blocks */
    int unaligned_blocks;
    Launch *first; /* the launch whose result this one repairs, or nullptr; freed with this one */
    void *weights; /* on the device; freed with the launch */
    size_t weight_bytes;
    uint64_t serial; /* tells this upload of weights from every other */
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

/* What one launch can do: any one pass, both passes of the split form, or a stage with its load and ending.
 * With CONVERTING, the first two also do a load and an ending that only change the type. THREE_PASSES is a
 * whole deep stage. With FAMILY, each image may have weights of its own. */
enum Scope { ONE_PASS = 1, BOTH_PASSES = 2, WHOLE_STAGE = 4, CONVERTING = 8, THREE_PASSES = 16, FAMILY = 32 };

struct GpuAlgorithm {
    int scopes;
    bool (*prepare)(Launch &launch, Error *error);
    /* The cost of one output sample, in the unit of cost.cuh, or INFINITY for a task that the algorithm is
     * not made for. An algorithm without this function is the last resort. */
    double (*cost)(const Task &task) = nullptr;
    const char *merit = nullptr; /* why --gpu takes it, if there is more to say than for its tier */
    /* Why it declines a task, or nullptr. A back end that has just one algorithm tells users this. */
    const char *(*objection)(const Task &task) = nullptr;
    const char *(*absence)(const GpuDevice &device) = nullptr; /* why it declines all tasks, or nullptr */
    /* Loads a library, or says why it cannot. That is slow, so it waits until the algorithm is chosen. */
    const char *(*load)() = nullptr;
};

#define DECLARE_ALGORITHM(name, backend, tier, has_block) extern const GpuAlgorithm gpu_##name;
GPU_ALGORITHMS(DECLARE_ALGORITHM)

void launch_release(const Launch &launch);

/* Copies a table to launch.weights, and frees it. A NULL table stands for an allocation that failed. */
bool launch_upload(Launch &launch, void *table, size_t bytes, Error *error);

/* Makes launch.weights from a table of zeros that fill(table) has written to. */
template <typename Element, typename Fill>
bool launch_upload(Launch &launch, size_t count, Fill fill, Error *error) {
    auto *table = (Element *)allocate_zeroed(count, sizeof(Element), error);
    if (table) {
        fill(table);
    }
    return launch_upload(launch, table, count * sizeof(Element), error);
}

template <typename Weight>
Weight weight_as(const Pass &pass, size_t i) {
    return pass.whole ? (Weight)pass.whole[i] : (Weight)pass.real[i];
}

/* Makes launch.weights from the weights of the launch's pass, in their own order. */
template <typename Weight>
bool launch_upload_weights(Launch &launch, Error *error) {
    const size_t count = pass_weight_count(launch.pass);
    const auto fill = [&](Weight *table) {
        for (size_t i = 0; i < count; i++) {
            table[i] = weight_as<Weight>(*launch.pass, i);
        }
    };
    return launch_upload<Weight>(launch, count, fill, error);
}

/* Loads a kernel's code, and lets it have all the shared memory of a multiprocessor rather than 48 KB. */
bool load_with_shared_memory(const void *kernel, const GpuDevice &device, Error *error);
