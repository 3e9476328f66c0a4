#include "backend/table.h"

#include <string.h>

/* Each row of the GPU's table names its back end, so neighbouring rows may name the same. */
#define BACKEND_OF(algorithm, backend, tier, has_block) {backend, &gpu_engine, .takes_block = (has_block)},
#define NAME_OF(algorithm, backend, tier, has_block) #algorithm,

static const Backend backends[] = {{"auto", &gpu_engine, .only_if_it_pays = true, .chooses = true},
                                   {"reference", .engine = &reference_engine},
                                   {"cpu", .engine = &cpu_engine},
                                   {"gpu", &gpu_engine, .chooses = true},
                                   GPU_ALGORITHMS(BACKEND_OF)};

const Backend *backend_at(int index) {
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        if ((i == 0 || strcmp(backends[i].name, backends[i - 1].name) != 0) && index-- == 0) {
            return &backends[i];
        }
    }
    return NULL;
}

const Backend *backend_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        if (strcmp(backends[i].name, name) == 0) {
            return &backends[i];
        }
    }
    return NULL;
}

const char *algorithm_name(int index) {
    static const char *const on_gpu[] = {GPU_ALGORITHMS(NAME_OF)};
    const int gpu_count = (int)COUNT_OF(on_gpu);
    return index < gpu_count ? on_gpu[index] : cpu_algorithm_name(index - gpu_count);
}
